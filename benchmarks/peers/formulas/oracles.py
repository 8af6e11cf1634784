"""The oracles: their noise distributions, and g as a function of the noise."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks.peers.workload import Workload


class Oracle(NamedTuple):
    """g = apply_noise(p, gradF, z, compute_scale(xp, p, |gradF|^2, xi)), with scalar noise xi and vector noise z."""

    compute_scale: Callable
    apply_noise: Callable
    xi_distribution: str | None = None
    z_distribution: str | None = None


def compute_affine_std(xp, p, grad_sq, xi):
    return xp.sqrt((p.sigma0**2 + p.sigma1**2 * grad_sq) * (1 / p.dim))


def compute_gaussian_multiplier(xp, p, grad_sq, xi):
    return 1 + p.sigma1 * xi


def compute_two_point_multiplier(xp, p, grad_sq, xi):
    return (xi < 1 / (1 + p.sigma1**2)) * (1 + p.sigma1**2)


def add_noise(p, gradient, z, std):
    return gradient + std * z


def multiply_gradient(p, gradient, z, multiplier):
    return multiplier * gradient + p.sigma0 / p.dim**0.5 * z


def sample_student_t(xp, df, u, v):
    """Bailey's formula, scaled to unit variance, for u and v uniform on [0, 1)."""
    one, two_pi = np.float32(1), np.float32(2 * np.pi)
    return xp.sqrt(np.float32(df - 2) * (xp.exp(np.float32(-2 / df) * xp.log(one - u)) - one)) * xp.cos(two_pi * v)


EXACT = Oracle(lambda xp, p, grad_sq, xi: 0.0, lambda p, gradient, z, scale: gradient)
ORACLES = {
    "Gaussian": Oracle(compute_affine_std, add_noise, z_distribution="normal"),
    "Sphere": Oracle(compute_affine_std, add_noise, z_distribution="sphere"),
    "StudentT": Oracle(compute_affine_std, add_noise, z_distribution="student"),
    "Multiplicative": Oracle(
        compute_gaussian_multiplier, multiply_gradient, xi_distribution="normal", z_distribution="normal"
    ),
    "TwoPoint": Oracle(
        compute_two_point_multiplier, multiply_gradient, xi_distribution="uniform", z_distribution="normal"
    ),
    "Minibatch": EXACT._replace(z_distribution="rows"),  # the problem computes g from the sampled rows
}


def build_oracle(workload: Workload) -> Oracle:
    if workload.oracle.name == "Gaussian" and not any(p.sigma0 or p.sigma1 for p in workload.cells):
        return EXACT
    return ORACLES[workload.oracle.name]
