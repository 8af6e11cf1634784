"""95% intervals that hold for every distribution, because they only count runs."""

import bisect
import functools

import numpy as np
from numpy.typing import ArrayLike

from . import quantile_sketch
from .quantiles import interpolate_sorted, validate_runs
from .summary import Summary

_TAIL_PROBABILITY = 0.025

type IntervalEstimate = tuple[np.ndarray, np.ndarray, np.ndarray]  # estimate, low, high


def estimate_proportion(successes: ArrayLike, count: int) -> IntervalEstimate:
    """A probability, from `successes` among `count` runs, with the Clopper-Pearson interval."""
    from scipy.special import betaincinv

    distinct, index = np.unique(successes, return_inverse=True)
    low = np.where(distinct == 0, 0, betaincinv(distinct, count - distinct + 1, _TAIL_PROBABILITY))
    high = np.where(distinct == count, 1, betaincinv(distinct + 1, count - distinct, 1 - _TAIL_PROBABILITY))
    return np.divide(successes, count), low[index], high[index]


@functools.cache
def find_bounding_ranks(count: int, q: float) -> tuple[int, int]:
    """The indices of the q-quantile's confidence limits among the sorted runs: -1 or `count` if unbounded."""
    from scipy.special import betainc

    def compute_cdf(k: int) -> float:
        """The probability that at most k runs lie below the quantile."""
        return betainc(count - k, k + 1, 1 - q)

    lower = bisect.bisect_left(range(count), _TAIL_PROBABILITY, key=compute_cdf) - 1
    upper = bisect.bisect_left(range(count), 1 - _TAIL_PROBABILITY, key=compute_cdf)
    return lower, upper


def estimate_quantile_interval(runs: ArrayLike | Summary, q: float) -> IntervalEstimate:
    """The q-quantile over the last axis. A Summary's interval is wider, by the sketch's maximum rank error."""
    if isinstance(runs, Summary):
        count = int(runs.count.max())
        lower, upper = find_bounding_ranks(count, q)
        ranks = np.array([lower, upper]) / max(count - 1, 1) + quantile_sketch.RANK_ERROR * np.array([-1, 1])
        estimate, low, high = runs.quantile([q, *ranks.clip(0, 1)])
    else:
        sorted_runs = np.sort(validate_runs(runs), axis=-1)
        count = sorted_runs.shape[-1]
        lower, upper = find_bounding_ranks(count, q)
        estimate = interpolate_sorted(sorted_runs, np.array([q]))[..., 0]
        low, high = sorted_runs[..., max(lower, 0)], sorted_runs[..., min(upper, count - 1)]
    low, high = np.where(lower < 0, -np.inf, np.minimum(low, estimate)), np.where(upper == count, np.inf, high)
    is_nan = np.isnan(estimate)
    return estimate, np.where(is_nan, np.nan, low), np.where(is_nan, np.nan, np.maximum(high, estimate))
