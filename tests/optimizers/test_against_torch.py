import json
from pathlib import Path

import numpy as np
import pytest

import noisygrad as ng

TABLE = json.loads(Path(__file__).with_name("torch_table.json").read_text())


@pytest.mark.parametrize("case", TABLE["cases"], ids=lambda case: " ".join(map(str, case["optimizer"].values())))
def test_noise_free_trajectory(case):
    steps = np.add(TABLE["updates"], 1)
    parts = ng.problems.PLSine(3), ng.oracles.Gaussian(0, 0), case["optimizer"]
    result = ng.simulate(*parts, start=TABLE["start"], steps=steps[-1], at=steps, seeds=1, record="w")
    np.testing.assert_allclose(result.data["w"][0], case["w"], rtol=0, atol=1e-10)
