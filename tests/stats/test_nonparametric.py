import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from noisygrad.stats import Summary
from noisygrad.stats.nonparametric import estimate_proportion, estimate_quantile_interval, find_bounding_ranks


@pytest.mark.parametrize("successes", [0, 1, 17, 199, 200])
def test_proportion_against_scipy(successes):
    expected = stats.binomtest(successes, 200).proportion_ci(method="exact")
    assert estimate_proportion(successes, 200) == pytest.approx(
        (successes / 200, expected.low, expected.high), abs=1e-9
    )


@pytest.mark.parametrize("q", [0.05, 0.5, 0.9])
def test_quantile_interval_against_scipy(q):
    runs = np.random.default_rng(0).standard_cauchy(300)
    assert estimate_quantile_interval(runs, q)[1:] == tuple(stats.quantile_test(runs, p=q).confidence_interval())


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(1, 10**7), st.floats(0.001, 0.999))
def test_ranks_have_at_least_the_nominal_coverage(count, q):
    lower, upper = find_bounding_ranks(count, q)
    assert stats.binom.cdf(upper, count, q) - stats.binom.cdf(lower, count, q) >= 0.95


def test_too_few_runs_leave_a_side_unbounded():
    # 0.99^50 is 0.6, so the largest of 50 runs usually lies below the 99% quantile.
    assert estimate_quantile_interval(np.arange(50.0), 0.99)[2] == np.inf
    assert estimate_quantile_interval(np.arange(50.0), 0.01)[1] == -np.inf


def test_diverged_runs_count():
    runs = np.repeat([1, 2, 3, np.inf, np.inf], 100)
    assert estimate_quantile_interval(runs, 0.5) == (3, 3, 3)
    assert estimate_quantile_interval(runs, 0.75) == (np.inf, np.inf, np.inf)


def test_a_merged_summary_gives_an_interval_around_the_exact_one():
    runs = np.random.default_rng(1).lognormal(0, 3, (20, 2000))
    summary = Summary.of(runs[:, :700]).merge(Summary.of(runs[:, 700:]))
    for q in (0.1, 0.5, 0.99):
        (_, low, high), (_, wide_low, wide_high) = (
            estimate_quantile_interval(runs, q),
            estimate_quantile_interval(summary, q),
        )
        assert (wide_low <= low).all() and (high <= wide_high).all() and np.isfinite(wide_high).all()
