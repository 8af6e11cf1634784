"""Weighted particles in independent groups. Arrays have the axes (group, particle), and weights are kept as logs."""

import numpy as np
from numpy.typing import ArrayLike

from .intervals import Interval, compute_critical_value
from .reasons import Reason, add_reasons
from .summary import Summary

# A group's estimate is close to lognormal. Above this variance of its log, unsampled groups dominate the mean.
_MAX_LOG_VARIANCE = 2.0


def compute_weighted_mean(log_weights: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log of each group's mean of weight times value, and the products as multiples of that mean."""
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = log_weights + np.log(np.maximum(values, 0))
        max_log = np.maximum(logs.max(axis=-1, keepdims=True), -1e300)
        products = np.exp(logs - max_log)
        mean = products.mean(axis=-1, keepdims=True)
        return (max_log + np.log(mean))[..., 0], products / mean


def resample_parents(weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Systematic resampling: a particle with a relative weight s has floor(s) or ceil(s) children, and s on average."""
    group_count, size = weights.shape
    edges = np.minimum(np.floor(weights.cumsum(axis=1) + offsets[:, None]), size).astype(int)
    edges[:, -1] = size
    children = np.diff(edges, axis=1, prepend=0)
    return np.repeat(np.arange(group_count * size), children.ravel()).reshape(group_count, size)


@np.errstate(all="ignore")
def compute_group_interval(
    estimates: np.ndarray, resampling_variance: np.ndarray, reasons: ArrayLike = Reason.NONE
) -> Interval:
    """A 95% interval from unbiased estimates, one for each group on the last axis.

    `resampling_variance` is the variance of a group's log that its weights imply. It is used where the sample
    variance of the groups is lower. The interval is unbounded where `reasons` is not `Reason.NONE`.
    """
    summary, group_count = Summary.of(estimates), estimates.shape[-1]
    lognormal_variance = np.log1p(group_count * (summary.stderr / summary.mean) ** 2)
    log_variance = np.max([np.log(estimates).var(axis=-1, ddof=1), lognormal_variance, resampling_variance], axis=0)
    mean_variance = np.log1p(np.expm1(log_variance) / group_count)
    half_width = compute_critical_value(group_count) * np.sqrt(mean_variance)
    conditions = {Reason.CONSTANT_SAMPLE: summary.std == 0, Reason.GROUP_VARIANCE: ~(log_variance <= _MAX_LOG_VARIANCE)}
    reason = add_reasons(reasons, conditions)
    # By Markov's inequality, a nonnegative unbiased estimate exceeds 40 times the mean with probability at most 2.5%.
    low = np.where(reason == Reason.NONE, summary.mean * np.exp(-half_width), summary.finite_mean / 40)
    high = np.where(reason == Reason.NONE, summary.mean * np.exp(half_width + mean_variance), np.inf)
    return Interval(low, high, reason)
