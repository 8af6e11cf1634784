"""Theory reads an oracle only through the NoiseModel that the oracle returns."""

import math

import numpy as np
import pytest

import noisygrad as ng
from noisygrad.optimizers import SGD
from noisygrad.oracles import Batch, Gaussian, Multiplicative, Oracle, TwoPoint
from noisygrad.oracles.noise_model import NoiseModel
from noisygrad.problems import Quadratic
from noisygrad.theory.conditional import compute_exact_rho


class Dropout(Oracle, abstract=True):
    """g is 2 gradF or 0, with equal probability. The theory package does not know this class."""

    sigma0, sigma1 = 0.0, 1.0

    def describe_noise(self):
        shape = {"xi_excess_kurtosis": -2.0, "family": "normal", "factor_outcomes": ((0.5, 2.0), (0.5, 0.0))}
        return NoiseModel(0.0, multiplicative_variance=1.0, **shape)

    def sample(self, g, u):
        g[0] *= ng.where(u[0] < 0.5, 2.0, 0.0)


def test_a_new_oracle_gets_exact_theory_from_its_noise_model():
    # Each step multiplies w by 1 - 2 eta or by 1.
    exact = ng.theory.exact(Quadratic(), Dropout(), SGD(0.25), start=1, steps=3)
    np.testing.assert_allclose(exact["grad_sq"], 0.625 ** np.arange(3), rtol=1e-15)
    assert ng.theory.thresholds(Quadratic(), Dropout()) == pytest.approx((1, 1, 1))
    assert ng.theory.thresholds(Quadratic(), Batch(Dropout(), 4)).mean_square == pytest.approx(2 / 1.25)
    assert compute_exact_rho(Dropout(), 1, np.ones(1), np.ones(1)) == pytest.approx(0.5 * 4 / 5)
    assert Dropout().describe_noise() == Multiplicative(0, 1, "sign").describe_noise()


@pytest.mark.parametrize("parent", [Gaussian, TwoPoint, Dropout])
@pytest.mark.parametrize("batch_size", [1, 2])
def test_a_subclass_that_changes_the_draws_does_not_inherit_the_model(parent, batch_size):
    class Doubled(parent, abstract=True):
        def sample(self, g):
            g[0] *= 2

    oracle = Batch(Doubled(), batch_size).resolve(Quadratic())
    assert oracle.describe_noise() is None
    assert oracle.bound_draw_norm(ng.problems.Cauchy()) == math.inf
    assert compute_exact_rho(oracle, 1, np.ones(1), np.ones(1)) is None
    with pytest.raises(ng.InputError, match="Doubled"):
        ng.theory.thresholds(Quadratic(), oracle)
