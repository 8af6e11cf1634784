"""A seed keeps its draws across versions, so that a published study can be rerun. The literals are from 0.1.0."""

import numpy as np
import pytest

import noisygrad as ng

SEEDS = [0, 2**63 + 12345]


def copy_draws(target, z, u):
    for i in range(3):
        target[i] = z[i]
        target[3 + i] = u[i]


class DrawingOracle(ng.oracles.Oracle):
    def sample(self, g, z, u):
        copy_draws(g, z, u)


class DrawingStart(ng.starts.Start):
    def draw(self, w, z, u):
        copy_draws(w, z, u)


class DrawingOptimizer(ng.optimizers.Optimizer):
    def step(self, w, z, u):
        copy_draws(w, z, u)
        return 1.0


class CopyGradient(ng.optimizers.Optimizer):
    def step(self, w, g):
        for i in range(len(w)):
            w[i] = g[i]
        return 1.0


class DrawingMetric(ng.Metric):
    scalars = outputs = ("normal", "uniform")

    def measure(self, state, z, u):
        state.normal, state.uniform = z[0], u[0]


def simulate_draws(role):
    """The first draws of a role's streams, with a row for each seed."""
    result = ng.simulate(
        ng.problems.Quadratic(1.0, 6),
        DrawingOracle(),
        DrawingOptimizer() if role == "optimizer" else CopyGradient(),
        start=DrawingStart(),
        steps=3,
        seeds=SEEDS,
        record=["w", DrawingMetric()],
    )
    if role == "metric":
        return np.hstack([result.data["normal"].values, result.data["uniform"].values])
    return result.data["w"].sel(step=[1] if role == "start" else [2, 3]).values.reshape(len(SEEDS), -1)


# fmt: off
EXPECTED_DRAWS = {
    "start": [
        [-1.02125132, -0.43787029, -1.42545664, 0.28946236, 0.95432807, 0.00966667],
        [0.78336883, -0.76467192, 1.67351449, 0.95080082, 0.61764860, 0.50107048],
    ],
    "oracle": [
        [0.96317685, -0.47099590, -0.28038424, 0.19276064, 0.96276554, 0.87036265,
         -0.90065241, -1.40945864, -0.01985074, 0.49471791, 0.05520557, 0.11097245],
        [-0.48682675, -0.09507228, 0.10807782, 0.33986396, 0.10368357, 0.20755372,
         -1.17506230, 1.04432738, 0.97614574, 0.33609227, 0.20644476, 0.62208264],
    ],
    "optimizer": [
        [-0.76895458, -0.44922262, -0.23814589, 0.57640145, 0.04555546, 0.64538978,
         1.24190497, -1.33650696, 1.54195201, 0.51182365, 0.11940882, 0.29160210],
        [-0.04501500, -1.53898180, -0.36258030, 0.90787798, 0.48937219, 0.13492935,
         -0.37951794, 1.13587999, 0.72793871, 0.00404200, 0.08613266, 0.59013365],
    ],
    "metric": [
        [1.05815291, -0.57208389, -0.86327243, 0.37216935, 0.82748500, 0.97715886],
        [-0.35522452, -0.10375094, 1.22385538, 0.37387696, 0.06362443, 0.03779805],
    ],
}
# fmt: on


@pytest.mark.parametrize("role", EXPECTED_DRAWS)
def test_first_draws_equal_the_released_values(role):
    np.testing.assert_allclose(simulate_draws(role), EXPECTED_DRAWS[role], rtol=0, atol=1e-6)
