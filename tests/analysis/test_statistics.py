"""With eta = 1 on x^2 / 2, each w_t after the first is an independent normal draw, so grad_sq is exactly chi-square.

An interval's whole width is about four standard errors, and serves as the tolerance.
"""

import numpy as np
import pytest
from scipy import stats

import noisygrad as ng
from noisygrad.optimizers import SGD
from noisygrad.oracles import Gaussian
from noisygrad.problems import Quadratic

QUADRATIC, NOISE = Quadratic([1.0]), Gaussian(1, 0)
PAIR = {"full": SGD(1), "half": SGD(0.5)}


@pytest.fixture(scope="module")
def chi_square_result():
    return ng.simulate(QUADRATIC, NOISE, SGD(1), start=10, steps=40, seeds=8192)


@pytest.fixture(scope="module")
def partly_diverged():
    starts = np.repeat([[1.0], [1.0], [1.0], [1e300], [1e300]], 100, axis=0)
    optimizers = {"up": SGD(3), "faster": SGD(4), "down": SGD(1)}
    return ng.simulate(QUADRATIC, NOISE, optimizers, start=starts, steps=40, seeds=500)


def assert_agrees(final, expected, relative_width):
    assert abs(final["estimate"] - expected) <= final["high"] - final["low"] < relative_width * abs(expected)


def test_quantile_root_mean_and_tail_against_chi_square(chi_square_result):
    assert_agrees(chi_square_result.final(chi_square_result.quantile(0.9, "grad_sq")), stats.chi2.ppf(0.9, 1), 0.12)
    assert_agrees(chi_square_result.final(chi_square_result.root_mean("grad_sq")), 2 / np.pi, 0.12)
    assert_agrees(chi_square_result.final(chi_square_result.tail(2, "grad_sq")), stats.chi2.sf(2, 1), 0.12)


def test_deterministic_values_have_zero_width():
    result = ng.simulate(QUADRATIC, Gaussian(0, 0), SGD(0.5), steps=3, seeds=2)
    for data, expected in [
        (result.quantile(0.99, "grad_sq"), [1, 1 / 4, 1 / 16]),
        (result.root_mean("grad_sq"), [1, 1 / 4, 1 / 16]),
        (result.tail(0.5, "grad_sq"), [1, 0, 0]),
        (result.diverged(), [0, 0, 0]),
    ]:
        assert data["low"].values.tolist() == data["high"].values.tolist() == expected


def test_late_average_drops_the_transient_and_equals_the_direct_average(chi_square_result):
    late = chi_square_result.final(chi_square_result.late_average(0.25))
    assert late["after"] == 30 and chi_square_result.final()["mean"] > 3
    assert late["estimate"] == pytest.approx(
        float(chi_square_result.data["grad_sq"].sel(step=slice(31, 40)).mean()), rel=1e-12
    )
    assert_agrees(late, 1, 0.05)


def test_late_average_allows_for_terms_lost_to_rounding():
    result = ng.simulate(QUADRATIC, Gaussian(0, 0), SGD(0.5), steps=100, at=[50, 100], seeds=2)
    late = result.final(result.late_average())
    assert late["low"] <= (0.25 ** np.arange(50, 100)).mean() <= late["high"] < 1e-14


def test_late_average_needs_a_checkpoint_where_it_starts():
    with pytest.raises(ng.InputError, match="after step 50"):
        ng.simulate(QUADRATIC, NOISE, SGD(1), steps=100, at=[1, 100], seeds=2).late_average()


def test_time_to_a_target_against_the_geometric_distribution(chi_square_result):
    probability = stats.chi2.cdf(0.003, 1)
    times = chi_square_result.time_to(0.003)
    assert times["low"] <= 1 + stats.geom.median(probability) <= times["high"] <= times["low"] + 2
    censored = (1 - probability) ** 39
    assert abs(times["censored"] - censored) < 4 * np.sqrt(censored * (1 - censored) / 8192)
    assert times["censored"] == np.isinf(times["time"]).mean()
    late = chi_square_result.time_to(0.003, q=0.95)
    assert (late["estimate"], late["low"], late["high"]) == (np.inf, 41, np.inf)
    assert "had not reached" in late["reason"].item()


def test_time_to_a_target_sees_between_checkpoints_and_widens_for_them(chi_square_result):
    sparse = ng.simulate(QUADRATIC, NOISE, SGD(1), start=10, steps=40, at=[10, 20, 30, 40], seeds=8192).time_to(0.003)
    assert (sparse["time"] == 10 * np.ceil(chi_square_result.time_to(0.003)["time"] / 10)).all()
    assert (sparse["low"], sparse["high"]) == (11, 20)


def test_paired_difference_and_ratio_against_stationary_moments():
    result = ng.simulate(QUADRATIC, NOISE, PAIR, start=ng.starts.Normal(), steps=40, seeds=8192)
    difference, ratio = result.difference("full", "half", "grad_sq"), result.ratio("full", "half", "grad_sq")
    assert_agrees(result.final(difference), 1 - 1 / 3, 0.12)
    assert_agrees(result.final(ratio), 3, 0.08)
    assert (difference["low"][0], difference["high"][0], ratio["low"][0], ratio["high"][0]) == (0, 0, 1, 1)
    unpaired = 4 * np.sqrt((result.final("grad_sq")["stderr"] ** 2).sum())
    assert difference["high"][-1] - difference["low"][-1] < 0.9 * unpaired


def test_a_difference_in_few_seeds_is_bounded_by_the_two_means():
    pair = {"plain": SGD(1), "clipped": SGD(1, clip=3)}
    result = ng.simulate(QUADRATIC, NOISE, pair, start=0, steps=2, seeds=1000)
    difference = result.final(result.difference("plain", "clipped", "grad_sq"))
    expected = stats.chi2(1).expect(lambda x: x - 9, lb=9)
    assert -np.inf < difference["low"] < expected < difference["high"] < np.inf
    assert difference["reason"] == ""


def test_the_root_mean_is_bounded_wherever_the_mean_is():
    over = {"eta": np.geomspace(0.5, 4, 8)}
    result = ng.simulate(QUADRATIC, Gaussian(1, 2), ng.optimizers.AdaGradNorm(), over=over, steps=4000, seeds=200)
    assert (np.isfinite(result.root_mean()["high"]) >= np.isfinite(result.estimate()["high"])).all()


def test_a_statistic_without_steps_is_its_own_final_value(chi_square_result):
    assert chi_square_result.final(chi_square_result.time_to(0.1)).identical(chi_square_result.time_to(0.1))


def test_coverage_of_ratio_intervals():
    result = ng.simulate(QUADRATIC, NOISE, PAIR, start=0, steps=4000, at=range(20, 4001, 20), seeds=512)
    ratio = result.ratio("full", "half", "grad_sq")  # 20 steps apart, the checkpoints are practically independent
    assert np.isfinite(ratio["high"]).all()
    assert ((ratio["low"] <= 3) & (ratio["high"] >= 3)).mean() >= 0.95 - 3 * np.sqrt(0.95 * 0.05 / 200)


def test_diverged_runs_stay_in_every_statistic(partly_diverged):
    result = partly_diverged

    def select_final(data):
        return result.final(data).sel(optimizer="up")

    assert np.isfinite(select_final(result.quantile(0.5))["high"])
    for data in (result.quantile(0.75), result.root_mean(), result.late_average()):
        assert (select_final(data)["estimate"], select_final(data)["high"], select_final(data)["diverged"]) == (
            np.inf,
            np.inf,
            0.4,
        )
        assert "diverged" in select_final(data)["reason"].item()
    assert select_final(result.tail(1e300))["estimate"] == select_final(result.diverged())["estimate"] == 0.4
    assert result.time_to(1e-9).sel(optimizer="up")["diverged"] == 0.4


def test_diverged_runs_stay_in_comparisons(partly_diverged):
    result = partly_diverged
    for first, second, estimate in [("up", "down", np.inf), ("down", "up", -np.inf), ("up", "faster", np.nan)]:
        final = result.final(result.difference(first, second, "grad_sq"))
        np.testing.assert_equal(
            [final[name].item() for name in ("estimate", "low", "high", "diverged")], [estimate, -np.inf, np.inf, 0.4]
        )
        assert "diverged" in final["reason"].item()
    assert result.final(result.difference("down", "up", "grad_sq"))["wins"] == 1
    assert result.final(result.ratio("up", "down", "grad_sq"))["high"] == np.inf


def test_statistics_derived_from_an_unbounded_mean_are_unbounded():
    result = ng.simulate(QUADRATIC, Gaussian(1, 2), {"unstable": SGD(0.5), "stable": SGD(0.02)}, steps=201, seeds=1024)
    for data in (result.difference("unstable", "stable"), result.ratio("unstable", "stable")):
        assert result.final(data)["high"] == np.inf and result.final(data)["reason"].item()
    assert np.isfinite(result.final(result.late_average())["high"]).values.tolist() == [False, True]


def test_nothing_is_reported_past_a_horizon():
    result = ng.simulate(QUADRATIC, NOISE, PAIR, over={"steps": [10, 20]}, seeds=256)
    compared = result.difference("full", "half"), result.ratio("full", "half")
    for data in (result.quantile(0.5), result.tail(1), result.root_mean(), result.late_average(), *compared):
        for name in ("estimate", "low", "high", "diverged"):
            assert (data[name].isnull() == (data["step"] > data["steps"])).all()
        assert (data["reason"].sel(steps=10, step=20) == "").all()
    assert result.time_to(-1)["low"].values.tolist() == [[11, 21]] * 2


def test_a_summary_supports_quantiles_and_rejects_per_run_statistics():
    result = ng.simulate(QUADRATIC, NOISE, PAIR, steps=40, seeds=8192, keep="summary")
    assert_agrees(result.final(result.quantile(0.5, "grad_sq")).sel(optimizer="full"), stats.chi2.median(1), 0.7)
    assert (result.diverged()["estimate"] == 0).all() and (result.spread()["high"] >= result.spread()["low"]).all()
    pair = ("full", "half")
    calls = {"root_mean": (), "tail": (1,), "late_average": (), "time_to": (1,), "difference": pair, "ratio": pair}
    for name, arguments in calls.items():
        with pytest.raises(ng.InputError, match=r'every run.*keep="summary".*keep="runs"'):
            getattr(result, name)(*arguments)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("quantile", (95,), "q must be a number between 0 and 1"),
        ("quantile", (0.5, "loss"), "Unknown recorded metric"),
        ("tail", (np.nan,), "threshold must be"),
        ("late_average", (0,), "fraction must be"),
        ("time_to", ("small",), "target must be"),
        ("difference", ("up", "dwn"), "Did you mean 'down'"),
        ("ratio", ("up", "up"), "two different"),
    ],
)
def test_invalid_input_raises(partly_diverged, name, arguments, message):
    with pytest.raises(ng.InputError, match=message):
        getattr(partly_diverged, name)(*arguments)
