"""The update rules, each split into what is computed once for a run and what is computed for each coordinate."""

from collections.abc import Callable
from typing import NamedTuple


class Optimizer(NamedTuple):
    """`update_run` returns (total, shared); `update_coordinate`, (m, v, step size, direction). State starts at 0."""

    update_run: Callable
    update_coordinate: Callable
    uses_norm: bool = False


def get_constant_step(xp, p, t, total, g_sq):
    return total, p.eta


def compute_tuned_step(xp, p, t, total, g_sq):
    return total, min(1 / (p.L * (1 + p.sigma1**2)), p.c / (p.sigma0 * p.steps**0.5))


def compute_adagrad_norm_step(xp, p, t, total, g_sq):
    total = total + g_sq
    return total, p.eta / xp.sqrt(p.b0**2 + total)


def compute_delayed_step(xp, p, t, total, g_sq):
    return total + g_sq, p.eta / xp.sqrt(p.b0**2 + total)


def compute_clipped_step(xp, p, t, total, g_sq):
    return total, p.eta * xp.minimum(1.0, p.threshold / xp.sqrt(g_sq))


def compute_normalized_step(xp, p, t, total, g_sq):
    return total, p.eta / xp.sqrt(g_sq)


def compute_bias_corrections(xp, p, t, total, g_sq):
    return total, (1 / (1 - p.beta1**t), 1 / (1 - p.beta2**t))


def update_sgd(xp, p, g, m, v, eta):
    return m, v, eta, g


def update_sign_sgd(xp, p, g, m, v, eta):
    return m, v, eta, xp.sign(g)


def update_momentum(xp, p, g, m, v, eta):
    m = p.beta * m + g
    return m, v, eta, g + p.beta * m if p.nesterov else m


def update_lion(xp, p, g, m, v, eta):
    return p.beta2 * m + (1 - p.beta2) * g, v, eta, xp.sign(p.beta1 * m + (1 - p.beta1) * g)


def update_adagrad(xp, p, g, m, v, eta):
    v = v + g * g
    return m, v, eta / (xp.sqrt(v) + p.eps), g


def update_rmsprop(xp, p, g, m, v, eta):
    v = p.beta * v + (1 - p.beta) * g * g
    return m, v, eta / (xp.sqrt(v) + p.eps), g


def update_adam(xp, p, g, m, v, corrections):
    m = p.beta1 * m + (1 - p.beta1) * g
    v = p.beta2 * v + (1 - p.beta2) * g * g
    return m, v, p.eta / (xp.sqrt(v * corrections[1]) + p.eps), m * corrections[0]


OPTIMIZERS = {
    "SGD": Optimizer(get_constant_step, update_sgd),
    "TunedSGD": Optimizer(compute_tuned_step, update_sgd),
    "AdaGradNorm": Optimizer(compute_adagrad_norm_step, update_sgd, uses_norm=True),
    "DelayedAdaGradNorm": Optimizer(compute_delayed_step, update_sgd, uses_norm=True),
    "ClippedSGD": Optimizer(compute_clipped_step, update_sgd, uses_norm=True),
    "NormalizedSGD": Optimizer(compute_normalized_step, update_sgd, uses_norm=True),
    "SignSGD": Optimizer(get_constant_step, update_sign_sgd),
    "Momentum": Optimizer(get_constant_step, update_momentum),
    "Lion": Optimizer(get_constant_step, update_lion),
    "AdaGrad": Optimizer(get_constant_step, update_adagrad),
    "RMSProp": Optimizer(get_constant_step, update_rmsprop),
    "Adam": Optimizer(compute_bias_corrections, update_adam),
}
