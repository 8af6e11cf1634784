import numpy as np
import pytest

import noisygrad as ng
from noisygrad.optimizers import SGD, Momentum
from noisygrad.oracles import Gaussian, Multiplicative, Sphere, StudentT, TwoPoint
from noisygrad.problems import Quadratic


@pytest.mark.parametrize(
    ("sigma1", "expected"),
    [(0, (2, 2, 2)), (0.25, (1.7331, 1.8824, 2.1642)), (1, (0.7023, 1, 1.7309)), (5, (0.0268, 0.0769, 0.3536))],
)
def test_gaussian_factor_matches_quadrature(sigma1, expected):
    for problem, oracle in [(Quadratic([2, 1]), Multiplicative(1, sigma1)), (Quadratic(2), Gaussian(1, sigma1))]:
        assert 2 * np.array(ng.theory.thresholds(problem, oracle)) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("sigma1", [0.3, 0.7, 0.71, 0.9, 1, 2])
def test_sign_factor_matches_the_closed_form(sigma1):
    expected = 2 / (1 + np.sqrt(2 * sigma1**2 - 1)) if sigma1**2 > 0.5 else 2 / (1 - sigma1**2)
    thresholds = ng.theory.thresholds(Quadratic(1), Multiplicative(0, sigma1, "sign"))
    assert thresholds.almost_sure == pytest.approx(expected)


@pytest.mark.parametrize("oracle", [Gaussian(0, 2), Sphere(0, 2), TwoPoint(0, 2, e=0.5)])
def test_runs_have_zero_log_growth_at_the_almost_sure_threshold(oracle):
    problem = Quadratic(1, dim=3)
    eta = ng.theory.thresholds(problem, oracle).almost_sure
    runs = ng.simulate(problem, oracle, SGD(eta), start=3**-0.5, steps=50, at=[50], seeds=10_000, record="grad_sq")
    logs = np.log(runs.values["grad_sq"])
    assert abs(logs.mean()) < 4 * logs.std() / 100


@pytest.mark.parametrize("optimizer", [SGD(), Momentum(beta=0.8), Momentum(beta=0.8, nesterov=True)])
@pytest.mark.parametrize("oracle", [Gaussian(0, 2), TwoPoint(0, 0.5)])
def test_the_exact_mean_starts_to_diverge_at_the_mean_square_threshold(oracle, optimizer):
    problem = Quadratic([1, 0.5, 0.1])
    thresholds = ng.theory.thresholds(problem, oracle, optimizer)
    below, above = (
        ng.theory.exact(problem, oracle, optimizer.replace(eta=factor * thresholds.mean_square), steps=4000)["gap"][-1]
        for factor in (0.98, 1.02)
    )
    assert below < 1e-3 and above > 1e3
    assert 0 < thresholds.fourth_moment < thresholds.mean_square


def test_thresholds_without_a_formula_are_none():
    thresholds = ng.theory.thresholds(Quadratic(np.linspace(0.1, 1, 50)), Gaussian(1, 2))
    assert (thresholds.fourth_moment, thresholds.almost_sure) == (None, None)
    assert ng.theory.thresholds(Quadratic(1), StudentT(1, 1, df=3)).fourth_moment == 0
