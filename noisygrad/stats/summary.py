"""Mergeable summary statistics of a sample."""

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import ArrayLike

from ..exceptions import InputError
from ..system.resources import require_memory
from .quantile_sketch import LEVELS, interpolate_quantile, merge_sketches
from .quantiles import interpolate_sorted, move_levels_first, validate_levels, validate_runs

# Values processed at a time, so that every pass after the first hits the CPU cache.
_VALUES_PER_BLOCK = 2**17
_ROWS_PER_MERGE = 512

_POSITION_BYTES = 9 * 8 + len(LEVELS) * (8 + 4)


@dataclass(frozen=True, eq=False)
class Summary:
    """Mergeable statistics of a sample: 660 bytes for each index of the leading axes, for any number of runs.

    Create one with `Summary.of`. Every field has the shape of the leading axes; `knots` and `ranks` have one more axis.
    Moments are standardised, so values near 1e300 or 1e-300 neither overflow nor underflow. A NaN among the values
    makes every statistic NaN.

    Parameters
    ----------
    count, posinf_count, neginf_count : numpy.ndarray
        The number of values, of those that are +inf, and of those that are -inf.
    finite_mean, std : numpy.ndarray
        The mean and the standard deviation (with ddof=0) of the finite values.
    skewness, kurtosis : numpy.ndarray
        Of the finite values. A normal distribution has kurtosis 3. Both are 0 where `std` is.
    min, max : numpy.ndarray
        The range of the finite values.
    knots, ranks : numpy.ndarray
        49 sorted values, clipped to that range, and the fraction of all values below each.
    """

    count: np.ndarray
    posinf_count: np.ndarray
    neginf_count: np.ndarray
    finite_mean: np.ndarray
    std: np.ndarray
    skewness: np.ndarray
    kurtosis: np.ndarray
    min: np.ndarray
    max: np.ndarray
    knots: np.ndarray
    ranks: np.ndarray

    @classmethod
    def of(cls, values: ArrayLike) -> Summary:
        """Summarise a sample over its last axis.

        Parameters
        ----------
        values : array_like
            The sample, with runs on the last axis.

        Returns
        -------
        Summary
            The statistics at each index of the leading axes. They do not depend on the rest of the array.

        Examples
        --------
        >>> ng.stats.Summary.of([[1, 2, 6], [1, 2, np.inf]]).mean.tolist()
        [3.0, inf]
        """
        runs = validate_runs(values)
        count = runs.shape[-1]
        # The fields exist twice while the blocks are concatenated, and `scratch` has at least two rows.
        position_count = runs.size // count
        require_memory(
            2 * position_count * _POSITION_BYTES + 16 * count,
            f"The statistics of {position_count:,} (cell, checkpoint) pairs",
            "Use fewer steps in at, or fewer cells.",
        )
        matrices = runs.reshape(1, 1, count) if runs.ndim == 1 else runs.reshape(-1, *runs.shape[-2:])
        if matrices.flags.c_contiguous:
            matrices = matrices.reshape(1, -1, count)
        row_count = max(1, _VALUES_PER_BLOCK // count)
        blocks = [matrix[row : row + row_count] for matrix in matrices for row in range(0, len(matrix) or 1, row_count)]
        scratch = np.empty((2, min(row_count, matrices.shape[1]), count))
        return cls._from_rows([_summarize_rows(block, scratch) for block in blocks], runs.shape[:-1])

    def merge(self, other: Summary) -> Summary:
        """Combine two summaries. The same merges in the same order give the same bits.

        Parameters
        ----------
        other : Summary
            A summary of other runs, with the same shape.

        Returns
        -------
        Summary
            The summary of both samples together.

        Examples
        --------
        >>> print(ng.stats.Summary.of([1, 2]).merge(ng.stats.Summary.of([3, 10])).mean)
        4.0
        """
        if self.shape != other.shape:
            raise InputError(f"other must have this summary's shape, {self.shape}, not {other.shape}.")
        first, second = self._flatten(), other._flatten()
        blocks = [slice(row, row + _ROWS_PER_MERGE) for row in range(0, len(first.count) or 1, _ROWS_PER_MERGE)]
        return self._from_rows([_merge_rows(first[rows], second[rows]) for rows in blocks], self.shape)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the fields.

        Returns
        -------
        dict of str to numpy.ndarray
            The fields by name. `Summary(**arrays)` restores the summary.
        """
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __getitem__(self, index: int | slice | np.ndarray | tuple[int | slice | np.ndarray, ...]) -> Summary:
        return self._map(lambda array: np.asarray(array[index]))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the leading axes."""
        return self.count.shape

    @property
    def finite_count(self) -> np.ndarray:
        """The number of finite values."""
        return self.count - self.posinf_count - self.neginf_count

    @property
    def mean(self) -> np.ndarray:
        """The mean of all runs: infinite if one of them is."""
        with np.errstate(invalid="ignore"):
            return self.finite_mean + np.where(self.posinf_count, np.inf, 0) - np.where(self.neginf_count, np.inf, 0)

    @property
    def stderr(self) -> np.ndarray:
        """The standard error of the mean: inf if a run is infinite, NaN for a single run."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.std / np.sqrt(self.count - 1) + np.where(self.finite_count < self.count, np.inf, 0)

    def quantile(self, q: ArrayLike) -> np.ndarray:
        """Approximate quantiles.

        The result's rank is within 0.05 of `q` (plus one run's fraction of a merged chunk), and much closer for a
        smooth distribution. Before any merge it is exact at multiples of 0.025 and at 0.001, 0.0025, 0.005 and 0.01
        from either end. Whether a quantile is infinite is always exact.

        Parameters
        ----------
        q : array_like of float
            One or more levels from 0 to 1.

        Returns
        -------
        numpy.ndarray
            The axes of `q`, followed by those of the summary.

        Examples
        --------
        >>> ng.stats.Summary.of(np.arange(101)).quantile([0.5, 0.9]).round().tolist()
        [50.0, 90.0]
        """
        levels = validate_levels(q)
        flat = self._flatten()
        quantiles = np.stack([interpolate_quantile(flat.knots, flat.ranks, level) for level in levels.ravel()], axis=1)
        count, posinf, neginf = flat.count[:, None], flat.posinf_count[:, None], flat.neginf_count[:, None]
        position = np.round(levels.ravel() * (count - 1), 6)
        with np.errstate(invalid="ignore"):
            quantiles += np.where(position > count - 1 - posinf, np.inf, 0) - np.where(position < neginf, np.inf, 0)
        return move_levels_first(quantiles.reshape(*self.shape, levels.size), levels)

    def _map(self, transform: Callable[[np.ndarray], np.ndarray]) -> Summary:
        return Summary(**{name: transform(array) for name, array in self.to_arrays().items()})

    def _flatten(self) -> Summary:
        return self._map(lambda array: array.reshape(self.count.size, *array.shape[self.count.ndim :]))

    @classmethod
    def _from_rows(cls, blocks: list[tuple[np.ndarray, ...]], shape: tuple[int, ...]) -> Summary:
        columns = [np.concatenate(column) for column in zip(*blocks, strict=True)]
        return cls(*(column.reshape(shape + column.shape[1:]) for column in columns))


def _summarize_rows(block: np.ndarray, scratch: np.ndarray) -> tuple[np.ndarray, ...]:
    """Summary's fields for each row of a small two-dimensional block."""
    rows, count = block.shape
    sorted_values, square = scratch[:, :rows]
    sorted_values[...] = block
    sorted_values.sort(axis=1)
    posinf, neginf = np.zeros(rows, int), np.zeros(rows, int)
    is_infinite = None
    if not (np.isfinite(sorted_values[:, 0]).all() and np.isfinite(sorted_values[:, -1]).all()):
        sorted_values[np.isnan(sorted_values[:, -1])] = np.nan
        is_infinite = np.isinf(sorted_values)
        posinf, neginf = (sorted_values == np.inf).sum(axis=1), (sorted_values == -np.inf).sum(axis=1)
        ends = np.take_along_axis(sorted_values, np.stack([neginf, count - 1 - posinf], axis=1) % count, axis=1)
        ends[posinf + neginf == count] = 0
        np.clip(sorted_values, ends[:, :1], ends[:, 1:], out=sorted_values)
    finite_count = np.maximum(count - posinf - neginf, 1)
    minimum, maximum = sorted_values[:, 0].copy(), sorted_values[:, -1].copy()
    knots = interpolate_sorted(sorted_values, LEVELS)
    ranks = np.tile(LEVELS.astype(np.float32), (rows, 1))

    # Scaling by a power of two is exact. Centring on the median gives equal values a variance of exactly 0.
    scale = _compute_scale(minimum, maximum)
    deviation = np.multiply(sorted_values, 1 / scale[:, None], out=sorted_values)
    median = deviation[np.arange(rows), (neginf + count - 1 - posinf).clip(0) // 2]
    deviation -= median[:, None]
    if is_infinite is not None:
        deviation[is_infinite] = 0
    offset = deviation.sum(axis=1) / finite_count
    np.multiply(deviation, deviation, out=square)
    # Unlike einsum and BLAS, sum adds a row in the same order whatever the other rows and the thread count.
    raw2 = square.sum(axis=1) / finite_count
    raw3 = np.multiply(deviation, square, out=deviation).sum(axis=1) / finite_count
    raw4 = np.multiply(square, square, out=square).sum(axis=1) / finite_count
    # The mean is within one standard deviation of the median, so these differences lose few digits.
    second = raw2 - offset**2
    third = raw3 - 3 * offset * raw2 + 2 * offset**3
    fourth = raw4 - 4 * offset * raw3 + 6 * offset**2 * raw2 - 3 * offset**4
    moments = _standardize_moments(median + offset, second, third, fourth, scale)
    return np.full(rows, count), posinf, neginf, *moments, minimum, maximum, knots, ranks


def _merge_rows(a: Summary, b: Summary) -> tuple[np.ndarray, ...]:
    """Summary's fields for the union of two one-dimensional summaries."""
    # A side with no finite value takes the other's range, so that its placeholder zeros have no effect.
    minimum = np.minimum(np.where(a.finite_count, a.min, b.min), np.where(b.finite_count, b.min, a.min))
    maximum = np.maximum(np.where(a.finite_count, a.max, b.max), np.where(b.finite_count, b.max, a.max))
    is_nan = np.isnan(a.finite_mean) | np.isnan(b.finite_mean)
    scale = _compute_scale(minimum, maximum)
    b_weight = b.finite_count / np.maximum(a.finite_count + b.finite_count, 1)
    shift = b.finite_mean / scale - a.finite_mean / scale
    second, third, fourth = np.zeros((3, len(scale)))
    for side, weight, offset in [(a, 1 - b_weight, -b_weight * shift), (b, b_weight, (1 - b_weight) * shift)]:
        std = side.std / scale
        m2, m3, m4 = std**2, side.skewness * std**3, side.kurtosis * std**4
        second += weight * (m2 + offset**2)
        third += weight * (m3 + 3 * offset * m2 + offset**3)
        fourth += weight * (m4 + 4 * offset * m3 + 6 * offset**2 * m2 + offset**4)
    moments = _standardize_moments(a.finite_mean / scale + b_weight * shift, second, third, fourth, scale)

    def clip_knots(side: Summary) -> np.ndarray:
        count = side.count[:, None]
        knots = np.where(1 - side.posinf_count[:, None] / count <= side.ranks, maximum[:, None], side.knots)
        knots = np.where(side.neginf_count[:, None] / count > side.ranks, minimum[:, None], knots)
        knots[:, -1] = np.where(side.posinf_count, maximum, np.where(side.finite_count, side.max, minimum))
        return np.where(is_nan[:, None], 0, knots)

    knots, ranks = np.hstack([clip_knots(a), clip_knots(b)]), np.hstack([a.ranks, b.ranks])
    knots, ranks = merge_sketches(knots, ranks, a.count / (a.count + b.count))
    knots[is_nan] = np.nan
    counts = a.count + b.count, a.posinf_count + b.posinf_count, a.neginf_count + b.neginf_count
    return *counts, *moments, minimum, maximum, knots, ranks


def _compute_scale(minimum: np.ndarray, maximum: np.ndarray) -> np.ndarray:
    """A power of two near the largest magnitude, with a finite reciprocal."""
    exponent = np.frexp(np.maximum(np.abs(minimum), np.abs(maximum)))[1]
    return np.ldexp(1.0, np.clip(exponent, -1022, 1022))


def _standardize_moments(
    mean: np.ndarray, second: np.ndarray, third: np.ndarray, fourth: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, ...]:
    variance = np.where(second == 0, 1, second)
    return mean * scale, np.sqrt(second) * scale, third / (variance * np.sqrt(variance)), fourth / variance**2
