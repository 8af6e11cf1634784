"""A mergeable quantile sketch: a few values of a distribution ("knots") with their ranks.

Knots are finite and ranks run from 0 to 1. Both have shape (rows, len(LEVELS)), and the rows are independent.
"""

import numpy as np

_TAIL_LEVELS = np.array([0, 0.001, 0.0025, 0.005, 0.01])
LEVELS = np.concatenate([_TAIL_LEVELS, np.arange(1, 40) / 40, 1 - _TAIL_LEVELS[::-1]])
RANK_ERROR = 0.05
_LEVEL_TOLERANCE = 0.3 * np.gradient(LEVELS)


def interpolate_quantile(knots: np.ndarray, ranks: np.ndarray, level: float) -> np.ndarray:
    """Each row's quantile at one level."""
    rank = np.float32(level)
    upper = np.minimum((ranks <= rank).sum(axis=1), len(LEVELS) - 1)
    rows = np.arange(len(knots))
    left, right = knots[rows, upper - 1], knots[rows, upper]
    fraction = _compute_fraction(rank, ranks[rows, upper - 1], ranks[rows, upper]).astype(float)
    with np.errstate(all="ignore"):
        geometric = left ** (1 - fraction) * right**fraction
        linear = left * (1 - fraction) + right * fraction
    interpolated = np.clip(np.where(_is_logarithmic(knots[:, 0], left), geometric, linear), left, right)
    return knots[:, -1] if level == 1 else knots[:, 0] if level == 0 else interpolated


def merge_sketches(knots: np.ndarray, ranks: np.ndarray, first_weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Knots and ranks for a mixture of two sketches, given side by side; the first has `first_weight`.

    The heavier side's knots are kept while they stay near LEVELS, because their ranks are more accurate. Choosing
    new knots at every merge would accumulate rank errors next to the gaps of a distribution.
    """
    rows, size = len(knots), len(LEVELS)
    order = np.lexsort((ranks, knots), axis=1)
    row_start = 2 * size * np.arange(rows)[:, None]
    values, own_rank = knots.take(row_start + order), ranks.take(row_start + order)

    # A knot's rank in the other sketch lies between the ranks of its two neighbours there.
    in_first = order < size
    preceding_count = np.arange(2 * size) - np.where(in_first, order, order - size)
    other_start = row_start + size * in_first
    below, above = other_start + np.maximum(preceding_count - 1, 0), other_start + np.minimum(preceding_count, size - 1)
    with np.errstate(all="ignore"):
        logs, halves = np.log(knots), knots / 2
        fraction = np.where(
            _is_logarithmic(values[:, :1], knots.take(below)),
            _compute_fraction(logs.take(row_start + order), logs.take(below), logs.take(above)),
            _compute_fraction(values / 2, halves.take(below), halves.take(above)),
        )
    other_rank = (1 - fraction) * ranks.take(below) + fraction * ranks.take(above)
    is_tied = (knots.take(below) == values) & (values == knots.take(above))
    other_rank = np.where(is_tied, np.clip(own_rank, ranks.take(below), ranks.take(above)), other_rank)
    weight = np.where(in_first, first_weight[:, None], 1 - first_weight[:, None])
    merged_ranks = np.maximum.accumulate(weight * own_rank + (1 - weight) * other_rank, axis=1)

    # A row-wise searchsorted: the knot nearest to a level comes after every midpoint that lies below the level.
    midpoints = (merged_ranks[:, :-1] + merged_ranks[:, 1:]) / 2
    bins = np.searchsorted(LEVELS, midpoints, side="right") + (size + 1) * np.arange(rows)[:, None]
    nearest = np.bincount(bins.ravel(), minlength=rows * (size + 1)).reshape(rows, size + 1).cumsum(axis=1)[:, :size]
    heavier = np.nonzero(in_first == (first_weight[:, None] >= 0.5))[1].reshape(rows, size)
    chosen = np.where(np.abs(merged_ranks.take(row_start + heavier) - LEVELS) <= _LEVEL_TOLERANCE, heavier, nearest)
    chosen[:, 0], chosen[:, -1] = 0, 2 * size - 1
    chosen = row_start + np.sort(chosen, axis=1)
    return values.take(chosen), merged_ranks.take(chosen).astype(np.float32)


def _is_logarithmic(minimum: np.ndarray, left: np.ndarray) -> np.ndarray:
    # Neighbouring knots of a positive quantity can be many orders of magnitude apart.
    return (minimum >= 0) & (left > 0)


def _compute_fraction(values: np.ndarray | np.floating, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.clip((values - left) / np.where(right > left, right - left, np.inf), 0, 1)
