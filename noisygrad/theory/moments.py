"""Exact expectations for SGD and momentum on a quadratic."""

import math

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..base.aliases import CountLike, PartLike
from ..engine.loader import load_array_function
from ..exceptions import InputError
from ..optimizers import Optimizer
from ..oracles import Oracle
from ..problems import Problem
from ..problems.starts import Start, validate_start
from ..validation.checkpoints import validate_checkpoints
from ..validation.fields import Count, validate_value
from .linear_system import build_linear_system, compute_start_mean_square, count_start_rows, is_mean_square_stable

_METRICS = ("grad_sq", "avg_grad_sq", "gap")
# The compiled loop returns after this many block updates, so that Python can compute the schedule and handle Ctrl-C.
_UPDATES_PER_CALL = 2**20


def exact(
    problem: PartLike[Problem],
    oracle: PartLike[Oracle],
    optimizer: PartLike[Optimizer],
    *,
    start: PartLike[Start] | ArrayLike | None = None,
    steps: CountLike = 1000,
    at: ArrayLike | None = None,
) -> xr.Dataset:
    """Compute the exact means of grad_sq, avg_grad_sq and gap for SGD or momentum on a quadratic.

    The time is proportional to `steps` times the number of distinct eigenvalues.

    Parameters
    ----------
    problem : Problem, str or dict
        A `Quadratic`.
    oracle : Oracle, str or dict
        A built-in synthetic oracle of finite variance.
    optimizer : Optimizer, str or dict
        `SGD`, `TunedSGD` or `Momentum`, with no `clip` or `projection`. Any schedule is allowed.
    start : array_like, Start or dict, optional
        A fixed, `Normal` or `Uniform` start, as in `simulate`. The default is the problem's.
    steps : int, default 1000
        The horizon.
    at : int or sequence of int, optional
        The checkpoints, as in `simulate`.

    Returns
    -------
    xarray.Dataset
        The variables `grad_sq`, `avg_grad_sq` and `gap`, indexed by `step`. A mean that overflows is inf.

    Raises
    ------
    InputError
        If a part or the start has no exact theory.

    Examples
    --------
    Here E w_{t+1}^2 = E w_t^2 / 4 + 1 / 4.

    >>> parts = ng.problems.Quadratic(), ng.oracles.Gaussian(sigma0=1), ng.optimizers.SGD(0.5)
    >>> ng.theory.exact(*parts, start=1, steps=3)["grad_sq"].values
    array([1.   , 0.5  , 0.375])
    """
    problem, horizon = Problem.from_spec(problem), validate_value("steps", steps, Count)
    eigenvalues, noise, rule, schedule = build_linear_system(problem, oracle, optimizer, horizon)
    checkpoints = validate_checkpoints(at, [horizon])
    start = validate_start(start, problem, count_start_rows(start))
    if (start_sq := compute_start_mean_square(start, problem.dim)) is None:
        raise InputError(f"Exact results need a fixed, Normal or Uniform start, not {start!r}.")

    # Coordinates of equal curvature form a block. Those of zero curvature contribute to no metric.
    is_curved = eigenvalues > 0
    curvatures, block = np.unique(eigenvalues[is_curved], return_inverse=True)
    additive = np.bincount(block, noise.split_additive_variance(problem.dim)[is_curved])
    variances = additive, noise.isotropic_variance * (np.bincount(block) / problem.dim), noise.multiplicative_variance
    weights = rule.beta, rule.gradient_weight, rule.momentum_weight
    moments = np.zeros((3, len(curvatures)))
    moments[0] = curvatures**2 * np.bincount(block, start_sq[is_curved])

    advance_moments = load_array_function(_advance_moments)
    means, grad_sq_sum, span = np.empty((len(checkpoints), 3)), 0.0, max(1, _UPDATES_PER_CALL // len(curvatures))
    for first in range(1, checkpoints[-1] + 1, span):
        t = np.arange(first, min(first + span, checkpoints[-1] + 1))
        etas = rule.eta * (np.ones(len(t)) if schedule is None else schedule.compute_factors(t, horizon))
        history = np.empty((len(t), 3))
        advance_moments(len(curvatures), len(t), curvatures, etas, *weights, *variances, grad_sq_sum, *moments, history)
        in_span = slice(*np.searchsorted(checkpoints, [first, first + span]))
        means[in_span], grad_sq_sum = history[checkpoints[in_span] - first], history[-1, 1]
    means[:, 1] /= checkpoints
    means[np.isnan(means)] = np.inf
    return xr.Dataset({name: ("step", means[:, k]) for k, name in enumerate(_METRICS)}, {"step": checkpoints})


def stationary(
    problem: PartLike[Problem], oracle: PartLike[Oracle], optimizer: PartLike[Optimizer], *, steps: CountLike = 1000
) -> xr.Dataset:
    """Compute the limits of the means that `exact` returns, for a constant step size.

    Parameters
    ----------
    problem : Problem, str or dict
        A `Quadratic`.
    oracle : Oracle, str or dict
        A built-in synthetic oracle of finite variance.
    optimizer : Optimizer, str or dict
        `SGD`, `TunedSGD` or `Momentum`, with no `schedule`, `clip` or `projection`.
    steps : int, default 1000
        The horizon for which `TunedSGD` chooses its step size.

    Returns
    -------
    xarray.Dataset
        The scalars `grad_sq`, `avg_grad_sq` and `gap`. They are inf unless the method is mean-square stable.

    Raises
    ------
    InputError
        If a part has no exact theory, or the optimizer has a schedule.

    Examples
    --------
    For SGD with L = 1, the limit of grad_sq is eta sigma0^2 / (2 - eta).

    >>> limit = ng.theory.stationary(ng.problems.Quadratic(), ng.oracles.Gaussian(sigma0=3), ng.optimizers.SGD(0.5))
    >>> round(limit["grad_sq"].item(), 9)
    3.0
    """
    horizon = validate_value("steps", steps, Count)
    eigenvalues, noise, rule, schedule = build_linear_system(problem, oracle, optimizer, horizon)
    if schedule is not None:
        raise InputError(f"A stationary limit needs schedule=None, not {schedule!r}. `exact` accepts a schedule.")
    grad_sq = gap = math.inf
    if is_mean_square_stable(eigenvalues, noise, rule):
        gain = rule.compute_gain(eigenvalues)
        uncoupled = gain * noise.split_additive_variance(len(gain)) / (1 - noise.multiplicative_variance * gain)
        grad_sq = uncoupled.sum() / (1 - noise.isotropic_variance * gain.mean())
        by_coordinate = uncoupled + gain * noise.isotropic_variance * grad_sq / len(gain)
        gap = np.sum(by_coordinate[eigenvalues > 0] / eigenvalues[eigenvalues > 0]) / 2
    return xr.Dataset({"grad_sq": grad_sq, "avg_grad_sq": grad_sq, "gap": gap})


def _advance_moments(
    block_count: int,
    step_count: int,
    curvatures: np.ndarray,
    etas: np.ndarray,
    beta: float,
    gradient_weight: float,
    momentum_weight: float,
    additive: np.ndarray,
    isotropic: np.ndarray,
    multiplicative: float,
    grad_sq_sum: float,
    moments_pp: np.ndarray,
    moments_pm: np.ndarray,
    moments_mm: np.ndarray,
    history: np.ndarray,
) -> None:
    """Advance E p^2, E p m and E m^2 of each block in place, where p is the true gradient and m the momentum.

    Row t of `history`, whose shape is (step_count, 3), receives grad_sq, its cumulative sum and gap.
    """
    for t in range(step_count):
        grad_sq = gap = 0.0
        for i in range(block_count):
            grad_sq += moments_pp[i]
            gap += moments_pp[i] / (2 * curvatures[i])
        grad_sq_sum += grad_sq
        history[3 * t], history[3 * t + 1], history[3 * t + 2] = grad_sq, grad_sq_sum, gap
        for i in range(block_count):
            pp, pm, mm = moments_pp[i], moments_pm[i], moments_mm[i]
            variance = additive[i] + isotropic[i] * grad_sq + multiplicative * pp
            # With n the noise: p <- a p - b m - c n, and m <- p + beta m + n.
            b, c = etas[t] * curvatures[i] * momentum_weight, etas[t] * curvatures[i] * gradient_weight
            a = 1 - c
            moments_pp[i] = a * a * pp - 2 * a * b * pm + b * b * mm + c * c * variance
            if beta:
                moments_pm[i] = a * pp + (a * beta - b) * pm - b * beta * mm - c * variance
                moments_mm[i] = pp + 2 * beta * pm + beta * beta * mm + variance
