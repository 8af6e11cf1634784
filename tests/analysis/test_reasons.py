from pathlib import Path

import numpy as np

import noisygrad as ng
from noisygrad.stats.reasons import Reason, format_reasons, get_short_reason
from noisygrad.storage.stored_reasons import decode_reasons, encode_reasons

# Version 0.1.0 wrote this file from STUDY. It stores reasons as English text, and must never be regenerated.
FORMAT_1_FILE = Path(__file__).with_name("format1_reasons.nc")
STUDY = {
    "problem": ng.problems.DoubleWell(2),
    "oracle": "Gaussian",
    "optimizer": ng.optimizers.SGD(0.01),
    "over": {"oracle": [ng.oracles.Gaussian(1, 0), ng.oracles.TwoPoint(1, 30), ng.oracles.Pareto(1, 1, 1.5)]},
    "steps": 3,
    "seeds": 32,
    "record": "grad_sq",
}
EXPECTED_REASONS = ["", Reason.RARE_OUTCOME.value, Reason.INFINITE_VARIANCE.value]


def test_reasons_stored_as_text_are_decoded():
    assert ng.load(FORMAT_1_FILE).final()["reason"].values.tolist() == EXPECTED_REASONS


def test_reasons_survive_saving(tmp_path):
    ng.simulate(**STUDY).save(tmp_path / "result.nc")
    assert ng.load(tmp_path / "result.nc").final()["reason"].values.tolist() == EXPECTED_REASONS


def test_stored_keys_are_stable():
    reasons, keys = (
        [Reason.NONE, Reason.RARE_OUTCOME, Reason.INFINITE_VARIANCE],
        ["NONE", "RARE_OUTCOME", "INFINITE_VARIANCE"],
    )
    assert encode_reasons(np.array(reasons)).tolist() == keys
    assert decode_reasons(np.array(keys)).tolist() == reasons


def test_short_form_omits_only_the_advice():
    texts = format_reasons(np.array(list(Reason)), suggest_splitting=True)
    assert len(set(texts)) == len(Reason) and any("splitting_estimate" in text for text in texts)
    assert [get_short_reason(text) for text in texts] == [reason.value for reason in Reason]
    assert get_short_reason("user text; try this") == "user text; try this"
