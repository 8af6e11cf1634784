"""Values and gradients against the textbook definitions, evaluated and differentiated to hundreds of digits."""

from itertools import pairwise

import mpmath as mp
import numpy as np
import pytest

import noisygrad as ng
from noisygrad import problems as P

A = np.array([[1.0, -2.0], [0.5, 0.25], [-3.0, 1.0]])
B = np.array([1.0, -1.0, 1.0])


def compute_hypot(u):
    return mp.sqrt(1 + u**2)


def list_predictions(w):
    return [(mp.fdot(row, w), target) for row, target in zip(A.tolist(), B.tolist(), strict=True)]


def evaluate_chain(w, length_scale=152 * 0.5 / 100):
    def compute_psi(u):
        return mp.exp(1 - 1 / (2 * u - 1) ** 2) if u > 0.5 else 0

    def compute_phi(u):
        return mp.sqrt(2 * mp.pi * mp.e) * (mp.ncdf(u) if abs(u) < 40 else int(u > 0))

    x = [mp.mpf(1), *(value / length_scale for value in w)]
    return (
        0.5
        * length_scale
        * sum(compute_psi(-a) * compute_phi(-b) - compute_psi(a) * compute_phi(b) for a, b in pairwise(x))
    )


def evaluate_ramp(w, L=2, e=(3 / (5 + 1 / 4)) ** 0.5):
    return L * w[0] ** 2 / 2 if abs(w[0]) <= e / L else e * abs(w[0]) - e**2 / (2 * L)


DEFINITIONS = {
    P.PLSine(2): lambda w: sum(x**2 + 3 * mp.sin(x) ** 2 for x in w),
    P.DoubleWell(2): lambda w: sum((compute_hypot(x) - 2) ** 2 / 2 for x in w),
    P.Cauchy(2): lambda w: sum(mp.log(1 + x**2) for x in w),
    P.GemanMcClure(2): lambda w: sum(x**2 / (1 + x**2) for x in w),
    P.EggCrate(2): lambda w: sum(1 - mp.cos(x) for x in w),
    P.Rastrigin(2, A=3): lambda w: sum(x**2 + 3 * (1 - mp.cos(2 * mp.pi * x)) for x in w),
    P.SoftHat(3): lambda w: (compute_hypot(mp.norm(w)) - 2) ** 2 / 2,
    P.Griewank(3): lambda w: mp.fdot(w, w) / 4000 + 1 - mp.fprod(mp.cos(x / mp.sqrt(i)) for i, x in enumerate(w, 1)),
    P.SineValley(4, 0.5): lambda w: 4 * (compute_hypot(w[1] - mp.sin(w[0])) - 1) + w[0] ** 2 / 4,
    P.Rosenbrock(3): lambda w: sum(100 * (w[i + 1] - w[i] ** 2) ** 2 + (1 - w[i]) ** 2 for i in range(2)),
    P.SlowTail(0.125, 2): lambda w: 8 * compute_hypot(w[0]) ** -0.125,
    P.HuberRamp(5, 2, 3): evaluate_ramp,
    P.ZeroChain(3, 100, 0.5): evaluate_chain,
    P.LeastSquares(A, B): lambda w: sum((p - b) ** 2 for p, b in list_predictions(w)) / 6,
    P.RobustRegression(A, B): lambda w: sum(mp.log(1 + (p - b) ** 2) for p, b in list_predictions(w)) / 6,
    P.Logistic(A, B, 0.25): lambda w: (
        sum(max(-b * p, 0) + mp.log(1 + mp.exp(-min(abs(p), 2000))) for p, b in list_predictions(w)) / 3
        + sum(x**2 / (1 + x**2) for x in w) / 4
    ),
    P.SavareseQuadratic(): lambda w: 0.999 * w[0] ** 2 - 0.998 * w[0],
    P.ReddiLinear(): lambda w: 0.2 * w[0],
    P.LinearModel(2, 3, [1, -2], [4, 9]): lambda w: (4 * (w[0] - 1) ** 2 + 9 * (w[1] + 2) ** 2 + 9) / 2,
    P.NoisyLinearModel(1, 3, 2, tau=0.5): lambda w: ((w[0] - 2) ** 2 + w[0] ** 2 / 4 + 9) / 2,
    P.MissingLinearModel(1, 3, 2, p=0.25): lambda w: (0.25 * (w[0] - 2) ** 2 + 0.75 * 4 + 9) / 2,
}


@pytest.mark.parametrize("problem", DEFINITIONS, ids=lambda problem: type(problem).__name__)
@pytest.mark.parametrize("scale", [2.0, 30.0, 1e70, 1e200])
def test_value_and_gradient(problem, scale):
    F = DEFINITIONS[problem]
    for w in scale * np.random.default_rng(1).uniform(-1, 1, (6 if scale < 100 else 2, problem.dim)):
        with mp.workdps(60 + 4 * int(np.log10(scale))):
            point, offsets = mp.matrix(w), mp.eye(problem.dim) * mp.mpf(10) ** -20
            value = float(F(point))
            slopes = [(F(point + offsets[:, i]) - F(point - offsets[:, i])) * 5e19 for i in range(problem.dim)]
        gradient = np.array(slopes, float)
        assert problem.value(w) == pytest.approx(value, rel=1e-12, abs=1e-14)
        if np.isfinite(gradient).all():
            np.testing.assert_allclose(problem.gradient(w), gradient, rtol=0, atol=1e-12 * max(1, *abs(gradient)))
        else:
            assert not np.isfinite(problem.gradient(w)).all()


@pytest.mark.parametrize("problem", [P.Griewank(3), P.SineValley(4, 0.5), P.EggCrate(2)], ids=repr)
def test_value_does_not_cancel_near_the_minimum(problem):
    w = 1e-12 * np.arange(1, problem.dim + 1)
    with mp.workdps(60):
        assert problem.value(w) == pytest.approx(float(DEFINITIONS[problem](mp.matrix(w))), rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: P.Rosenbrock(1), "an integer from 2"),
        (lambda: P.SlowTail(a=2), "at most 1"),
        (lambda: P.ReddiLinear(spike=5), "must exceed"),
        (lambda: P.LinearModel(3, weights=[1, 2]), "dim is 3, but there are 2 weights"),
        (lambda: P.LinearModel(variances=0), "above 0"),
        (lambda: P.HuberRamp.for_sgd(10.5, 0.1), "steps must be an integer"),
    ],
)
def test_errors_name_the_invalid_parameter(build, message):
    with pytest.raises(ng.InputError, match=message):
        build()
