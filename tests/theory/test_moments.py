import subprocess
import sys

import numpy as np
import pytest

import noisygrad as ng
from noisygrad.optimizers import SGD, Adam, Cosine, InverseSqrt, Momentum, TunedSGD
from noisygrad.oracles import Anisotropic, Batch, Gaussian, Multiplicative, Pareto, TwoPoint
from noisygrad.problems import PLSine, Quadratic

QUADRATIC = Quadratic([1, 0.5, 0.1])


def iterate_second_moments(oracle, eta, beta, steps):
    """E grad_sq at each step, from w_{t+1} = (1 + beta) w_t - beta w_{t-1} - eta g_t, for sigma0 = sigma1 = 1."""
    curvatures, history = QUADRATIC.eigenvalues, []
    current = cross = previous = np.ones(3)  # E w_t^2, E w_t w_{t-1} and E w_{t-1}^2
    for _ in range(steps):
        grad_sq = curvatures**2 * current
        history.append(grad_sq.sum())
        variance = 1 / 3 + (grad_sq.mean() if isinstance(oracle, Gaussian) else grad_sq)
        a = 1 + beta - eta * curvatures
        following = a**2 * current - 2 * a * beta * cross + beta**2 * previous + eta**2 * variance
        current, cross, previous = following, a * current - beta * cross, current
    return history


@pytest.mark.parametrize("oracle", [Gaussian(1, 1), Multiplicative(1, 1), TwoPoint(1, 1)], ids=repr)
@pytest.mark.parametrize(("optimizer", "beta"), [(SGD(0.2), 0), (Momentum(0.2, 0.5), 0.5)])
def test_means_match_the_two_iterate_recursion(oracle, optimizer, beta):
    expected = iterate_second_moments(oracle, 0.2, beta, steps=1000)
    exact = ng.theory.exact(QUADRATIC, oracle, optimizer, start=1, steps=21, at=range(1, 22))
    np.testing.assert_allclose(exact["grad_sq"], expected[:21], rtol=1e-12)
    assert ng.theory.stationary(QUADRATIC, oracle, optimizer)["grad_sq"] == pytest.approx(expected[-1], rel=1e-12)


def test_a_long_run_matches_the_closed_form():
    eta, t = 1e-6, np.array([1, 2**20, 2**20 + 1, 3_000_000])
    exact = ng.theory.exact(Quadratic(1, dim=4), Gaussian(1, 2), SGD(eta), start=1, steps=t[-1], at=t)
    growth, limit = (1 - eta) ** 2 + 4 * eta**2, eta / (2 - 5 * eta)
    np.testing.assert_allclose(exact["grad_sq"], limit + (4 - limit) * growth ** (t - 1), rtol=1e-8)
    np.testing.assert_allclose(exact["avg_grad_sq"], limit + (4 - limit) * (1 - growth**t) / t / (1 - growth), 1e-8)


@pytest.mark.parametrize(
    ("oracle", "optimizer", "start"),
    [
        (Anisotropic([1, 0, 4, 2]), Momentum(0.3, 0.7, nesterov=True, schedule=Cosine()), [1, -2, 3, 1]),
        (Batch(Multiplicative(2, 1), 2), SGD(0.5, schedule=InverseSqrt()), ng.starts.Normal(1, 2)),
        (Gaussian(1, 1), TunedSGD(), ng.starts.Uniform(-1, 3)),
    ],
)
def test_means_match_simulation(oracle, optimizer, start):
    problem, options = Quadratic([1, 0.3, 0.3, 0]), {"start": start, "steps": 30, "at": [2, 7, 30]}
    exact = ng.theory.exact(problem, oracle, optimizer, **options)
    runs = ng.simulate(problem, oracle, optimizer, seeds=40_000, record=list(exact), **options).data
    errors = (runs.mean("seed") - exact) / (runs.std("seed") / 200)
    assert abs(errors.to_dataarray()).max() < 4


@pytest.mark.parametrize("oracle", [Gaussian(1, 1), Multiplicative(1, 1), Anisotropic([1, 0, 4])])
def test_the_recursion_converges_to_the_stationary_limit(oracle):
    optimizer = Momentum(0.15, 0.6, nesterov=True)
    late = ng.theory.exact(QUADRATIC, oracle, optimizer, steps=5000, at=[5000])
    limit = ng.theory.stationary(QUADRATIC, oracle, optimizer)
    assert [late["grad_sq"].item(), late["gap"].item()] == pytest.approx([limit["grad_sq"].item(), limit["gap"].item()])


def test_an_unstable_mean_overflows_to_inf():
    parts = QUADRATIC, Multiplicative(1, 2), Momentum(0.9, 0.5)
    assert ng.theory.exact(*parts, steps=5000).isel(step=-1).to_dataarray().min(skipna=False) == np.inf
    assert ng.theory.stationary(*parts)["gap"] == np.inf


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ((PLSine(), Gaussian(), SGD()), "need a Quadratic"),
        ((QUADRATIC, Pareto(), SGD()), "finite variance"),
        ((QUADRATIC, Gaussian(), Adam()), "need SGD"),
        ((QUADRATIC, Gaussian(), SGD(clip=1)), "no clip"),
    ],
)
def test_parts_without_exact_theory_are_rejected(parts, message):
    with pytest.raises(ng.InputError, match=message):
        ng.theory.exact(*parts)


@pytest.mark.parametrize("index", range(4), ids=["problem", "oracle", "optimizer", "start"])
def test_a_user_defined_subclass_does_not_inherit_the_exact_theory(index):
    classes = [Quadratic, Gaussian, SGD, ng.starts.Normal]

    class Subclass(classes[index], abstract=True):
        pass

    classes[index] = Subclass
    *parts, start = (cls() for cls in classes)
    with pytest.raises(ng.InputError, match="not Subclass"):
        ng.theory.exact(*parts, start=start)


def test_the_recursion_loads_from_the_kernel_cache_without_numba():
    expected = ng.theory.exact("Quadratic", "Gaussian", "SGD")["gap"][-1].item()
    script = """
import sys, noisygrad as ng
print(ng.theory.exact("Quadratic", "Gaussian", "SGD")["gap"][-1].item(), "numba" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120) == f"{expected} False\n"
