"""The step sizes at which SGD and momentum on a quadratic lose each kind of stability."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..base.aliases import PartLike
from ..optimizers import SGD, Optimizer
from ..oracles import Oracle
from ..oracles.noise_model import NoiseModel
from ..problems import Problem
from .fourth_moments import BlockModel, Blocks, compute_fourth_moment_growth
from .linear_system import build_linear_system, is_mean_square_stable

# The fourth moments of this many distinct curvatures, without and with momentum, make a matrix of about 100 rows.
_MAX_BLOCK_COUNT, _MAX_MOMENTUM_BLOCK_COUNT = 12, 4


class Thresholds(NamedTuple):
    """The step size eta at which each kind of stability is first lost, or None where no formula is known.

    Parameters
    ----------
    fourth_moment : float or None
        From this step size, the variance of grad_sq grows without bound, and confidence intervals fail.
    mean_square : float
        From this step size, E grad_sq grows without bound.
    almost_sure : float or None
        From this step size, the runs themselves diverge.

    Examples
    --------
    >>> ng.theory.thresholds(ng.problems.Quadratic(4), ng.oracles.Gaussian())
    Thresholds(fourth_moment=0.5, mean_square=0.5, almost_sure=0.5)
    """

    fourth_moment: float | None
    mean_square: float
    almost_sure: float | None


def thresholds(
    problem: PartLike[Problem], oracle: PartLike[Oracle], optimizer: PartLike[Optimizer] | None = None
) -> Thresholds:
    """Compute the step sizes at which SGD or momentum on a quadratic loses stability.

    The almost-sure threshold is known for SGD under `Multiplicative` and `TwoPoint`, and under `Gaussian` and `Sphere`
    if the eigenvalues are equal. Under isotropic noise, the fourth-moment threshold needs at most 12 distinct
    eigenvalues (4 with momentum).

    Parameters
    ----------
    problem : Problem, str or dict
        A `Quadratic`.
    oracle : Oracle, str or dict
        A built-in synthetic oracle of finite variance.
    optimizer : Optimizer, str or dict, optional
        `SGD`, which is the default, or `Momentum`. Its `eta` is ignored.

    Returns
    -------
    Thresholds
        The fourth-moment, mean-square and almost-sure thresholds.

    Raises
    ------
    InputError
        If a part has no exact theory.

    Examples
    --------
    The mean-square threshold of SGD is 2 / (L (1 + sigma1^2)).

    >>> limits = ng.theory.thresholds(ng.problems.Quadratic(), ng.oracles.Multiplicative(sigma1=1))
    >>> [round(eta, 3) for eta in limits]
    [0.702, 1.0, 1.731]
    """
    eigenvalues, noise, rule, _ = build_linear_system(problem, oracle, optimizer or SGD(), steps=1)
    L, has_heavy_tails = float(eigenvalues.max()), noise.z_excess_kurtosis == math.inf
    noise_free = rule.noise_free_limit / L
    if not (noise.multiplicative_variance or noise.isotropic_variance):
        return Thresholds(0.0 if has_heavy_tails and noise.additive_variance else noise_free, noise_free, noise_free)
    mean_square = _locate_threshold(
        lambda eta: not is_mean_square_stable(eigenvalues, noise, rule._replace(eta=eta)), 0, noise_free
    )

    # Multiplicative noise leaves the coordinates uncoupled, so only the largest eigenvalue matters.
    critical = np.array([L]) if noise.multiplicative_variance else eigenvalues
    max_count = _MAX_MOMENTUM_BLOCK_COUNT if rule.beta else _MAX_BLOCK_COUNT
    blocks = Blocks.from_eigenvalues(critical, np.ones(len(critical)), max_count)

    def is_fourth_moment_unstable(eta: float) -> bool:
        return compute_fourth_moment_growth(BlockModel(blocks, noise, rule._replace(eta=eta))) >= 1

    fourth_moment = 0.0 if has_heavy_tails else None
    if blocks.is_exact and not has_heavy_tails:
        fourth_moment = _locate_threshold(is_fourth_moment_unstable, 0, mean_square)

    almost_sure = None
    if noise.family and not rule.beta and np.ptp(critical) == 0:
        almost_sure = _find_almost_sure_threshold(noise, len(critical), mean_square * L) / L
    return Thresholds(fourth_moment, mean_square, almost_sure)


def _find_almost_sure_threshold(noise: NoiseModel, dim: int, stable: float) -> float:
    """The first x = eta L above `stable` at which E ln ||w_{t+1}|| / ||w_t|| reaches 0, far from the minimum."""
    sigma1 = math.sqrt(noise.isotropic_variance + noise.multiplicative_variance)
    if noise.factor_outcomes:
        (p, high), (_, low) = noise.factor_outcomes
        return _find_two_point_threshold(high, low, p)
    if noise.family == "sphere" and dim == 1:
        return _find_two_point_threshold(1 + sigma1, 1 - sigma1, 0.5)
    compute_growth = _compute_sphere_log_growth if noise.family == "sphere" else _compute_normal_log_growth
    return _scan_threshold(lambda x: not compute_growth(1 - x, x * sigma1, dim) < 0, stable)


def _find_two_point_threshold(high: float, low: float, p: float) -> float:
    @np.errstate(divide="ignore")
    def is_unstable(x: float) -> bool:
        return bool(p * np.log(abs(1 - x * high)) + (1 - p) * np.log(abs(1 - x * low)) >= 0)

    # The growth is concave between the poles 1 / high and 1 / low, and can rise above 0 there only to fall again.
    if low > 0 and is_unstable(peak := p / low + (1 - p) / high):
        return _locate_threshold(is_unstable, 1 / high, peak)
    return _scan_threshold(is_unstable, 1 / low if low > 0 else 1 / high)


def _compute_normal_log_growth(mean: float, std: float, dim: int) -> float:
    """E ln ||mean e + std z / sqrt(dim)||^2 for a unit vector e, from ln y = integral of (exp(-s) - exp(-s y)) / s."""
    mean_square = mean**2 + std**2
    s = np.exp(np.arange(-40, 80, 0.2))
    variance_term = 2 * s * std**2 / (mean_square * dim)
    transform = np.exp(-dim / 2 * np.log1p(variance_term) - s * mean**2 / mean_square / (1 + variance_term))
    return math.log(mean_square) + 0.2 * float(np.sum(np.exp(-s) - transform))


def _compute_sphere_log_growth(mean: float, std: float, dim: int) -> float:
    """E ln ||mean e + std u||^2 for a uniform direction u, by the midpoint rule in the angle between e and u."""
    angle = np.pi * (np.arange(2**14) + 0.5) / 2**14
    weight = np.sin(angle) ** (dim - 2)
    return float(np.average(np.log(mean**2 + std**2 + 2 * mean * std * np.cos(angle)), weights=weight))


def _scan_threshold(is_unstable: Callable[[float], bool], stable: float) -> float:
    """Search upward from `stable` in steps of 5%, and then bisect."""
    while not is_unstable(1.05 * stable):
        stable *= 1.05
    return _locate_threshold(is_unstable, stable, 1.05 * stable)


def _locate_threshold(is_unstable: Callable[[float], bool], stable: float, unstable: float) -> float:
    from scipy.optimize import bisect

    # The signs at the endpoints are known, and evaluating there could hit a pole or a tie.
    def get_sign(x: float) -> float:
        return -1 if x == stable else 1 if x == unstable or is_unstable(x) else -1

    return bisect(get_sign, stable, unstable, xtol=1e-300, rtol=1e-13, maxiter=1200)
