from functools import reduce

import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

from noisygrad.exceptions import InputError
from noisygrad.stats import Summary, quantile
from noisygrad.stats.quantile_sketch import RANK_ERROR

inf = np.inf


def summarize_in_chunks(values, chunks):
    return reduce(Summary.merge, map(Summary.of, np.array_split(values, chunks, axis=-1)))


def test_quantile_against_numpy():
    values = np.random.default_rng(0).normal(size=(2, 3, 101))
    for levels in (0.5, [0, 0.123, 0.9, 1]):
        np.testing.assert_allclose(quantile(values, levels), np.quantile(values, levels, axis=-1), rtol=1e-12)


@pytest.mark.parametrize("chunks", [1, 2, 5])
def test_diverged_runs_stay_in_every_statistic(chunks):
    values = np.array([1, inf, 2, inf, 3])
    summary = summarize_in_chunks(values, chunks)
    assert (summary.mean, summary.stderr, summary.posinf_count, summary.count, summary.finite_mean) == (
        inf,
        inf,
        2,
        5,
        2,
    )
    assert summary.quantile([0, 0.5, 0.75]).tolist() == quantile(values, [0, 0.5, 0.75]).tolist() == [1, 3, inf]


def test_a_level_on_the_last_finite_run_is_finite():
    values = np.r_[np.arange(8.0), np.full(93, inf)]
    assert quantile(values, 0.07) == 7
    assert Summary.of(values).quantile(0.07) <= 7


@pytest.mark.parametrize("scale", [1, 1e300, 1e-300, -1e300])
@pytest.mark.parametrize("chunks", [1, 7])
def test_moments_against_scipy(scale, chunks):
    values = np.random.default_rng(1).lognormal(size=(3, 1000))
    summary = summarize_in_chunks(values * scale, chunks)
    np.testing.assert_allclose(summary.mean / scale, values.mean(axis=1), rtol=1e-13)
    np.testing.assert_allclose(summary.stderr / abs(scale), scipy.stats.sem(values, axis=1), rtol=1e-13)
    np.testing.assert_allclose(summary.skewness * np.sign(scale), scipy.stats.skew(values, axis=1), rtol=1e-12)
    np.testing.assert_allclose(summary.kurtosis, scipy.stats.kurtosis(values, axis=1, fisher=False), rtol=1e-12)


@pytest.mark.parametrize("value", [0.0, 0.1, 1.7e308, 5e-324])
def test_equal_values_have_zero_variance(value):
    summary = summarize_in_chunks(np.full(100, value), 3)
    assert (summary.mean, summary.stderr, summary.quantile(0.51)) == (value, 0, value)


def test_rows_of_nan_or_inf_do_not_affect_the_others():
    summary = summarize_in_chunks(
        np.array([[np.nan] * 4, [inf] * 4, [1, 2, 3, 6], [1, 2, 3, np.nan], [-inf, 1, 2, 3]]), 2
    )
    np.testing.assert_equal(summary.mean, [np.nan, inf, 3, np.nan, -inf])
    np.testing.assert_equal(summary.quantile(0), [np.nan, inf, 1, np.nan, -inf])


@pytest.mark.parametrize("count", [33, 4096, 20_001])
def test_a_cell_has_the_same_bits_alone_and_in_any_layout(count):
    values = np.random.default_rng(2).lognormal(size=(2, count, 5)).swapaxes(1, 2)
    values[1, 2, :3] = inf
    together, alone = summarize_in_chunks(values, 2)[1, 3], summarize_in_chunks(values[1, 3].copy(), 2)
    np.testing.assert_equal(together.to_arrays(), Summary(**alone.to_arrays()).to_arrays())


DISTRIBUTIONS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "600 orders of magnitude": lambda rng, size: 10 ** rng.uniform(-300, 300, size),
    "atoms": lambda rng, size: rng.poisson(1.5, size).astype(float),
    "two clusters": lambda rng, size: rng.normal(size=size) + np.where(rng.random(size) < 0.49, 10, 1e6),
    "a third diverged": lambda rng, size: np.where(rng.random(size) < 0.33, inf, rng.exponential(size=size)),
    "in rising order": lambda rng, size: np.sort(rng.exponential(size=size)),
}


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_rank_error_after_many_merges(distribution):
    values = DISTRIBUTIONS[distribution](np.random.default_rng(3), 100 * 1024)
    levels = np.linspace(0, 1, 201)
    quantiles, sorted_values = summarize_in_chunks(values, 100).quantile(levels), np.sort(values)
    assert np.all(np.searchsorted(sorted_values, quantiles, "left") / values.size <= levels + RANK_ERROR)
    assert np.all(np.searchsorted(sorted_values, quantiles, "right") / values.size >= levels - RANK_ERROR)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(*[st.lists(st.floats(allow_nan=False), min_size=1, max_size=8)] * 2)
def test_merging_equals_summarising_the_union(first, second):
    union, merged = Summary.of(first + second), Summary.of(first).merge(Summary.of(second))
    size = max(abs(union.min), abs(union.max))
    assert merged.finite_mean == pytest.approx(union.finite_mean, rel=0, abs=1e-14 * size + 1e-322)
    assert merged.std == pytest.approx(union.std, rel=0, abs=1e-14 * size + 1e-322)
    assert merged.quantile([0, 1]).tolist() == [min(first + second), max(first + second)]
    assert np.all(merged.knots[:-1] <= merged.knots[1:])


def test_invalid_input_raises():
    with pytest.raises(InputError, match="between 0 and 1"):
        quantile([1, 2], 95)
    with pytest.raises(InputError, match="at least one run"):
        Summary.of([])
    with pytest.raises(InputError, match="must have this summary's shape"):
        Summary.of([[1.0]]).merge(Summary.of([1.0]))
