"""Noisy trajectories against plain NumPy loops that follow the papers' formulas, fed the same draws.

Each loop takes the start and a function that draws a gradient, and yields w_2, w_3, ...
"""

from functools import partial
from itertools import count, islice

import numpy as np
import pytest
from numpy.linalg import norm

import noisygrad as ng
from noisygrad import optimizers as M

PROBLEM, ORACLE = ng.problems.DoubleWell(3), ng.oracles.Gaussian(1, 1)
START, STEPS = np.array([0.9, -0.5, 0.2]), 40


def iterate_descent(w, draw, compute_update, project=lambda w: w):
    for t in count(1):
        yield (w := project(w - compute_update(draw(w), t)))


def clip_norm(g, max_norm):
    return g * min(1, max_norm / norm(g))


def iterate_adagrad_norm(w, draw, eta, b0, delayed=False, power=0.5, max_norm=np.inf):
    squares = [b0**2]
    while True:
        g = clip_norm(draw(w), max_norm)
        squares.append(g @ g)
        yield (w := w - eta * g / sum(squares[:-1] if delayed else squares) ** power)


def iterate_defossez(w, draw, alpha, beta1, beta2, eps):
    m = v = 0
    for t in count(1):
        g = draw(w)
        m, v = beta1 * m + g, beta2 * v + g**2
        alpha_t = alpha if beta2 == 1 else alpha * (1 - beta1) * np.sqrt((1 - beta2**t) / (1 - beta2))
        yield (w := w - alpha_t * m / np.sqrt(eps + v))


def iterate_reddi(w, draw, alpha, beta1, beta2, keeps_maximum):
    m = v = v_hat = 0
    for t in count(1):
        g = draw(w)
        m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g**2
        v_hat = np.maximum(v_hat, v) if keeps_maximum else v
        yield (w := np.clip(w - alpha / np.sqrt(t) * m / np.sqrt(v_hat), -1, 1))


def iterate_savarese(w, draw, alpha, beta1, beta2, eps, normalised):
    m, v = 0, np.zeros(len(w))
    for t in count(1):
        g = draw(w)
        m, h = beta1 * m + (1 - beta1) * g, 1 / (np.sqrt(v) + eps)
        factor = h / norm(h / np.sqrt(len(w))) if normalised else h * (t > 1)
        v = beta2 * v + (1 - beta2) * g**2
        yield (w := w - alpha * factor * m)


def iterate_unixgrad(y, draw, project, diameter):
    draw(y)  # every step of the engine begins with a draw at w_t; the first is not used
    y, weighted, squares = project(y), 0, 0
    for t in count(1):
        A, eta = t * (t + 1) / 2, 2 * (diameter / np.sqrt(2)) / np.sqrt(1 + squares)
        M_t = draw((t * y + weighted) / A)
        weighted = weighted + t * project(y - t * eta * M_t)
        g = draw(weighted / A)
        y, squares = project(y - t * eta * g), squares + t**2 * norm(g - M_t) ** 2
        yield weighted / A


def make_scheduled_descent(factor):
    return partial(iterate_descent, compute_update=lambda g, t: 0.3 * factor(t) * g)


def project_onto_box(w):
    return np.clip(w, -0.6, 1)


def project_onto_ball(w):
    return clip_norm(w, 1.5)


BOX, INVERSE_SQRT = M.Box(-0.6, 1), M.InverseSqrt()
ADAM = {"alpha": 0.2, "beta1": 0.6, "beta2": 0.8}
REFERENCES = {
    M.TunedSGD(0.5): partial(iterate_descent, compute_update=lambda g, t: 0.5 / np.sqrt(STEPS) * g),
    M.TunedSGD(50, L=3, sigma1=2): partial(iterate_descent, compute_update=lambda g, t: g / 15),
    M.ClippedSGD(0.3, 1.1): partial(iterate_descent, compute_update=lambda g, t: 0.3 * clip_norm(g, 1.1)),
    M.SGD(0.3, clip=1.1): partial(iterate_descent, compute_update=lambda g, t: 0.3 * clip_norm(g, 1.1)),
    M.NormalizedSGD(0.3, 0.2): partial(iterate_descent, compute_update=lambda g, t: 0.3 * g / (0.2 + norm(g))),
    M.SignSGD(0.3): partial(iterate_descent, compute_update=lambda g, t: 0.3 * np.sign(g)),
    M.SGD(0.3, schedule=INVERSE_SQRT): make_scheduled_descent(lambda t: t**-0.5),
    M.SGD(0.3, schedule=M.Power(0.7)): make_scheduled_descent(lambda t: t**-0.7),
    M.SGD(0.3, schedule=M.Cosine()): make_scheduled_descent(lambda t: np.cos(np.pi / 2 * (t - 1) / STEPS) ** 2),
    M.SGD(0.3, schedule=lambda t, T: 1 if t < T / 2 else 0.1): make_scheduled_descent(lambda t: 1 if t < 20 else 0.1),
    M.SGD(0.3, projection=BOX): partial(iterate_descent, compute_update=lambda g, t: 0.3 * g, project=project_onto_box),
    M.SGD(0.9, schedule=INVERSE_SQRT, clip=1.1, projection=M.Ball(1.5)): partial(
        iterate_descent, compute_update=lambda g, t: 0.9 * clip_norm(g, 1.1) / np.sqrt(t), project=project_onto_ball
    ),
    M.AdaGradNorm(0.7, 2): partial(iterate_adagrad_norm, eta=0.7, b0=2),
    M.DelayedAdaGradNorm(0.7, 2): partial(iterate_adagrad_norm, eta=0.7, b0=2, delayed=True),
    M.LiOrabona(0.7, 2, 0.2): partial(iterate_adagrad_norm, eta=0.7, b0=2, delayed=True, power=0.7),
    M.ClippedAdaGradNorm(0.7, 2, 1.1): partial(iterate_adagrad_norm, eta=0.7, b0=2, max_norm=1.1),
    M.DefossezAdaGrad(0.2, 0.6, 0.1): partial(iterate_defossez, **ADAM | {"beta2": 1}, eps=0.1),
    M.DefossezAdam(0.2, 0.6, 0.8, 0.1): partial(iterate_defossez, **ADAM, eps=0.1),
    M.ReddiAdam(0.2, 0.6, 0.8, projection=M.Box()): partial(iterate_reddi, **ADAM, keeps_maximum=False),
    M.ReddiAMSGrad(0.2, 0.6, 0.8, projection=M.Box()): partial(iterate_reddi, **ADAM, keeps_maximum=True),
    M.DelayedAdam(0.2, 0.6, 0.8, 0.1): partial(iterate_savarese, **ADAM, eps=0.1, normalised=False),
    M.AvaGrad(0.2, 0.6, 0.8, 0.1): partial(iterate_savarese, **ADAM, eps=0.1, normalised=True),
    M.UniXGrad(projection=BOX): partial(iterate_unixgrad, project=project_onto_box, diameter=1.6 * np.sqrt(3)),
    M.UniXGrad(projection=M.Ball(1.5)): partial(iterate_unixgrad, project=project_onto_ball, diameter=3),
}


@pytest.mark.parametrize("optimizer", REFERENCES, ids=lambda optimizer: type(optimizer).__name__)
def test_trajectory(optimizer):
    draw = ORACLE.bind(PROBLEM, [5])
    expected = [START, *islice(REFERENCES[optimizer](START, lambda w: draw(w)[0]), STEPS - 1)]
    result = ng.simulate(PROBLEM, ORACLE, optimizer, start=START, steps=STEPS, seeds=[5], record="w")
    np.testing.assert_allclose(result.data["w"][0], expected, rtol=0, atol=1e-10)


def test_unixgrad_counts_two_calls_and_is_accelerated():
    problem = ng.problems.Quadratic(np.geomspace(1e-4, 1, 20))
    methods = {"unixgrad": M.UniXGrad(projection=M.Ball(5)), "sgd": M.SGD(1)}
    data = ng.simulate(problem, ng.oracles.Gaussian(0, 0), methods, steps=2001, at=2001, seeds=1).data.squeeze()
    assert data["calls"].values.tolist() == [4002, 2001]
    unixgrad_gap, sgd_gap = data["gap"].values
    assert unixgrad_gap <= 20 * np.sqrt(7) * 50 / 2000**2 and unixgrad_gap < sgd_gap / 10
