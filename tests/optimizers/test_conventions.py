"""Small cases, worked by hand, on which libraries and papers differ."""

import numpy as np
import pytest

import noisygrad as ng
from noisygrad.optimizers import AdaGradNorm, AvaGrad, DelayedAdaGradNorm, Momentum, RMSProp
from noisygrad.oracles import Gaussian
from noisygrad.problems import HuberRamp, Quadratic


def compute_updates(problem, optimizer, start, updates=1, oracle=Gaussian(0, 0)):  # noqa: B008
    result = ng.simulate(problem, oracle, optimizer, start=start, steps=updates + 1, seeds=1, record="w")
    return -np.diff(result.data["w"].values[0], axis=0)


def test_rmsprop_adds_eps_after_the_root():
    assert compute_updates(Quadratic(), RMSProp(1, 0.9, 0.01), 0.01).item() == pytest.approx(0.75975, abs=5e-6)


@pytest.mark.parametrize(("optimizer", "b"), [(AdaGradNorm(1, 12), 13), (DelayedAdaGradNorm(1, 12), 12)], ids=repr)
def test_b0_is_squared_and_only_the_delayed_form_leaves_out_the_current_gradient(optimizer, b):
    np.testing.assert_allclose(compute_updates(Quadratic([1, 1]), optimizer, [3, 4]), [[3 / b, 4 / b]], rtol=1e-14)


def test_step_size_stays_out_of_the_momentum_buffer():
    unit_slope = HuberRamp(H=10, Delta=10.5)
    optimizer = Momentum(1, 0.9, schedule=lambda t: 1 if t == 1 else 0.1)
    np.testing.assert_allclose(compute_updates(unit_slope, optimizer, None, updates=2)[:, 0], [1, 0.19])


def test_avagrad_in_one_dimension_is_averaged_momentum():
    avagrad, momentum = (
        compute_updates(Quadratic(), m, 1, 30, Gaussian()) for m in (AvaGrad(0.5, 0.8), Momentum(0.1, 0.8))
    )
    np.testing.assert_allclose(avagrad, momentum, atol=1e-13)


def test_tuned_sgd_takes_its_step_from_each_horizon():
    options = {"over": {"steps": [100, 10_000]}, "at": 100, "seeds": 1, "record": "step_size"}
    result = ng.simulate(Quadratic(), Gaussian(), ng.optimizers.TunedSGD(), **options)
    np.testing.assert_allclose(result.data["step_size"].sel(step=100).squeeze(), [0.1, 0.01])
