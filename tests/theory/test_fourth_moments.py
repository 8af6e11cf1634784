import numpy as np
import pytest

import noisygrad as ng
from noisygrad.optimizers import SGD, InverseSqrt, Momentum
from noisygrad.oracles import Batch, Gaussian, Multiplicative, Pareto, Sphere, StudentT, TwoPoint
from noisygrad.problems import Quadratic
from noisygrad.stats import Summary
from noisygrad.theory import fourth_moments
from noisygrad.theory.fourth_moments import BlockModel, Blocks, compute_relative_variance
from noisygrad.theory.linear_system import LinearRule

ROUNDING_RTOL = 0.005


def build_model(problem, oracle, optimizer, start, steps):
    blocks = Blocks.from_eigenvalues(problem.eigenvalues, np.full(problem.dim, start**2), max_count=4)
    return BlockModel(blocks, oracle.describe_noise(), LinearRule.from_optimizer(optimizer), optimizer.schedule, steps)


@pytest.mark.parametrize(
    ("oracle", "optimizer"),
    [
        (Gaussian(1, 1), SGD(0.5)),
        (Sphere(3, 1), SGD(0.9)),
        (Batch(Sphere(3, 2), 2), Momentum(0.5, 0.5)),
        (StudentT(3, 0.5, df=12), SGD(0.9)),
        (Pareto(3, 0.5, alpha=12), Momentum(0.7, 0.3, nesterov=True)),
        (Multiplicative(1, 0.7), Momentum(0.2, 0.6, nesterov=True)),
        (Multiplicative(0, 0.7, "sign"), SGD(0.6, schedule=InverseSqrt())),
        (Batch(TwoPoint(1, 3, e=0.5), 3), Momentum(0.1, 0.5)),
    ],
)
def test_relative_variance_matches_simulation(oracle, optimizer):
    problem, steps, metrics = Quadratic([1, 1, 0.4, 0]), np.array([2, 3, 6]), ["grad_sq", "avg_grad_sq", "gap"]
    runs = ng.simulate(problem, oracle, optimizer, start=1, steps=6, at=steps, seeds=200_000, record=metrics)
    for metric in metrics:
        batches = Summary.of(runs.values[metric].reshape(3, 40, -1))
        measured = Summary.of((batches.std / batches.mean) ** 2)
        exact = compute_relative_variance([build_model(problem, oracle, optimizer, 1, 6)], metric, steps)[0]
        assert np.all(abs(measured.mean - exact) < 4.5 * measured.stderr + ROUNDING_RTOL * exact)


def test_moments_beyond_the_range_of_float64():
    # After 1e7 steps the mean is 1e-8682 and its square smaller still.
    x, sigma1, steps = 1e-3, 0.2, np.array([10, 10**7])
    second = (1 - x) ** 2 + (x * sigma1) ** 2
    fourth = (1 - x) ** 4 + 6 * ((1 - x) * x * sigma1) ** 2 + 3 * (x * sigma1) ** 4
    actual = compute_relative_variance(
        [build_model(Quadratic(1), Multiplicative(0, sigma1), SGD(x), 1e100, 10**7)], "gap", steps
    )
    np.testing.assert_allclose(actual[0], (fourth / second**2) ** (steps - 1) - 1, rtol=ROUNDING_RTOL)


def test_powers_are_correct_across_blocks_of_exponents(monkeypatch):
    monkeypatch.setattr(fourth_moments, "_BLOCK_ENTRIES", 1)
    rng = np.random.default_rng(0)
    operator, vector, exponents = rng.random((2, 3, 3)), rng.random((2, 3)), np.arange(200)
    vectors, logs = fourth_moments._apply_powers(operator, vector, exponents)
    expected = np.stack([np.matvec(np.linalg.matrix_power(operator, exponent), vector) for exponent in exponents], 1)
    np.testing.assert_allclose(vectors * np.exp(logs)[..., None], expected, rtol=1e-11)
