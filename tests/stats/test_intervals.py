import functools

import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

from noisygrad.stats import Summary, TailProperties, mean_interval, particles
from noisygrad.stats.intervals import MAX_RELATIVE_HALF_WIDTH
from noisygrad.stats.reasons import Reason

REPLICATES = 2000
# If each of this file's 37 checks has the nominal coverage of 95%, all exceed this with probability 99%.
MIN_COVERAGE = scipy.stats.binom.ppf(0.01 / 37, REPLICATES, 0.95) / REPLICATES
# Calibration starts at 100 runs. With 10 runs of a standard lognormal, the coverage is about 93%.
MIN_SMALL_SAMPLE_COVERAGE = 0.9
NONNEGATIVE = TailProperties(nonnegative=True)


@functools.cache
def summarize_samples(distribution, count):
    return Summary.of(distribution.rvs((REPLICATES, count), random_state=0))


@pytest.mark.parametrize("has_finite_variance", [False, True])
@pytest.mark.parametrize("count", [10, 100, 1000])
@pytest.mark.parametrize(
    "distribution", [scipy.stats.chi2(1), *map(scipy.stats.lognorm, [1, 2, 4]), scipy.stats.lomax(2.2)]
)
def test_coverage_for_skewed_distributions(distribution, count, has_finite_variance):
    low, high, _ = mean_interval(
        summarize_samples(distribution, count),
        TailProperties(nonnegative=True, has_finite_variance=has_finite_variance),
    )
    mean, variance, excess_kurtosis = distribution.stats("mvk")
    assert np.mean((low <= mean) & (mean <= high)) >= (MIN_COVERAGE if count >= 100 else MIN_SMALL_SAMPLE_COVERAGE)
    # [0, inf) always covers. Most intervals must be bounded where the exact moments pass the documented tests.
    assert np.any(low > 0)
    has_small_error = 2 * np.sqrt(variance / count) / mean < MAX_RELATIVE_HALF_WIDTH / 2
    if has_small_error and (has_finite_variance or excess_kurtosis < count / 10):
        assert np.mean(np.isfinite(high)) > 0.5


@pytest.mark.parametrize(
    "distribution", [scipy.stats.chi2(0.71), scipy.stats.lognorm(0.69), scipy.stats.bernoulli(0.0455)]
)
def test_a_kurtosis_of_20_keeps_the_interval_tight(distribution):
    summary = summarize_samples(distribution, 1000)
    low, high, _ = mean_interval(summary, NONNEGATIVE)
    assert distribution.stats("k") + 3 == pytest.approx(20, abs=0.2)
    assert np.mean((low <= distribution.mean()) & (distribution.mean() <= high)) >= MIN_COVERAGE
    assert np.mean(high - low <= 1.3 * 3.92 * summary.stderr) >= 0.95


def test_few_symmetric_values_get_students_interval():
    values = [-3.0, -1, 0, 1, 3]
    assert mean_interval(Summary.of(values))[:2] == pytest.approx(
        scipy.stats.ttest_1samp(values, 0).confidence_interval()
    )


@pytest.mark.parametrize(
    ("values", "properties", "expected"),
    [
        ([2.0], NONNEGATIVE, (0, np.inf, Reason.SINGLE_RUN.value)),
        ([2.0], TailProperties(is_deterministic=True), (2, 2, "")),
        (
            [0.0] * 100,
            TailProperties(nonnegative=True, trust_constant_samples=True),
            (0, np.inf, Reason.CONSTANT_SAMPLE.value),
        ),
        ([1.0] * 100, TailProperties(nonnegative=True, upper_bound=2), (0.963, 1.037, "")),
        ([1.0, -1, np.inf], TailProperties(), (-np.inf, np.inf, Reason.DIVERGED.value)),
        (
            [1.0, -1] * 50,
            TailProperties(unreliability_reason=Reason.RARE_OUTCOME),
            (-np.inf, np.inf, Reason.RARE_OUTCOME.value),
        ),
    ],
)
def test_edge_cases(values, properties, expected):
    low, high, reason = mean_interval(Summary.of(values), properties)
    assert (low, high) == pytest.approx(expected[:2])
    assert reason == expected[2]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0, np.inf), min_size=1, max_size=30), st.booleans())
def test_the_mean_is_inside_and_only_an_unbounded_interval_has_a_reason(values, nonnegative):
    summary = Summary.of(values)
    low, high, reason = mean_interval(summary, TailProperties(nonnegative=nonnegative))
    assert low <= summary.mean <= high
    assert (high == np.inf) == (reason != "")


def test_the_mean_number_of_children_is_the_weight():
    weights, offsets = np.array([0.0, 2.5, 0.25, 1.25]), (np.arange(400) + 0.5) / 400
    parents = particles.resample_parents(np.tile(weights, (400, 1)), offsets)
    assert np.all(parents // 4 == np.arange(400)[:, None])
    assert (np.bincount(parents.ravel() % 4) / 400).tolist() == weights.tolist()


@pytest.mark.parametrize("log_variance", [0.01, 1, 2, 6])
def test_lognormal_groups_are_covered(log_variance):
    estimates = np.random.default_rng(0).lognormal(-log_variance / 2, log_variance**0.5, (REPLICATES, 8))
    low, high, _ = particles.compute_group_interval(estimates, np.zeros(REPLICATES))
    assert np.mean((low <= 1) & (high >= 1)) >= MIN_COVERAGE
    assert np.all(low > 0)
    assert (np.mean(np.isfinite(high)) > 0.5) == (log_variance <= 2)
