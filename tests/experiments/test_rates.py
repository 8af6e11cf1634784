import numpy as np
import pytest

import noisygrad as ng
from noisygrad.optimizers import SGD, AdaGradNorm, Cosine, TunedSGD
from noisygrad.oracles import Gaussian
from noisygrad.problems import DoubleWell, Quadratic

HORIZONS = [1000, 4000, 16_000]
BOTH = {"sgd": TunedSGD(), "adagrad": AdaGradNorm()}
QUADRATIC, NOISE, NO_NOISE = Quadratic([1.0]), Gaussian(1, 0), Gaussian(0, 0)


def assert_unreliable(fit, message):
    assert (fit.low, fit.high, fit.confident) == (-np.inf, np.inf, False)
    assert message in fit.reason and fit.reason in repr(fit)


def test_tuned_sgd_and_adagrad_norm_fall_like_one_over_root_t():
    fits = ng.rate(DoubleWell(10), Gaussian(1, 2), BOTH, horizons=HORIZONS, start=1.8, seeds=1024)
    assert list(fits) == ["sgd", "adagrad"]
    for label, fit in fits.items():
        assert -0.55 < fit.low < fit.slope < fit.high < -0.45
        assert (fit.reason, fit.note, fit.window) == ("", "", (1000, 16_000))
        assert fits.slope.sel(optimizer=label) == fit.slope
        assert f"{fit.slope:.3f}" in repr(fits)


def test_adagrad_norm_falls_like_one_over_t_without_additive_noise():
    fit = ng.rate(DoubleWell(10), Gaussian(0, 2), AdaGradNorm(), horizons=HORIZONS, start=1.8, seeds=1024)
    assert -1.05 < fit.low <= fit.high < -0.95


@pytest.mark.parametrize(
    ("dim", "seeds", "documented"),
    [
        (1, 4096, [-2.59, -2.52]),
        (2, 1024, [-1.56, -1.54]),
        (4, 512, [-1.06, -1.02]),
        (10, 256, [-0.69, -0.68]),
        (100, 64, [-0.55, -0.43]),
    ],
)
def test_the_documented_slopes_of_min_grad_sq_hold_on_other_seeds(dim, seeds, documented):
    """The manual's heuristic is asymptotic, and lies outside most of these intervals, so it is not the reference."""
    options = {"horizons": HORIZONS, "metric": "min_grad_sq", "seeds": range(10**6, 10**6 + seeds)}
    fits = ng.rate(Quadratic([1.0], dim), NOISE, BOTH, **options)
    for fit, expected in zip(fits.values(), documented, strict=True):
        stderr = (fit.high - fit.low) / 4
        assert fit.confident and stderr < 0.05
        assert abs(fit.slope - expected) < 3 * np.sqrt(2) * stderr + 0.005  # two estimates, one rounded to 0.01


def test_the_slope_of_min_grad_sq_against_a_numpy_loop():
    dim, seeds, horizons, generator = 10, 512, [100, 400, 1600], np.random.default_rng(0)
    minima = np.full((len(horizons), seeds), np.inf)
    for row, T in zip(minima, horizons, strict=True):
        w = np.ones((seeds, dim))
        for _ in range(T):
            np.minimum(row, np.sum(w**2, axis=1), out=row)
            w -= T**-0.5 * (w + generator.standard_normal(w.shape) / np.sqrt(dim))
    weights = np.polyfit(np.log(horizons), np.eye(len(horizons)), 1)[0]
    expected = weights @ np.log(minima.mean(axis=1))
    expected_stderr = np.linalg.norm(weights * minima.std(axis=1) / minima.mean(axis=1)) / np.sqrt(seeds)
    options = {"horizons": horizons, "metric": "min_grad_sq", "start": 1, "seeds": seeds}
    fit = ng.rate(Quadratic([1.0], dim), NOISE, lambda T: SGD(T**-0.5), **options)
    assert abs(fit.slope - expected) < 4 * np.hypot(expected_stderr, (fit.high - fit.low) / 4) < 0.1


def compute_exact_average(eta, initial_grad_sq, horizons):
    """E avg_grad_sq of SGD on x^2 / 2, with sigma0 = 1."""
    decay, limit = (1 - eta) ** 2, eta / (2 - eta)
    return limit + (initial_grad_sq - limit) * (1 - decay**horizons) / (horizons * (1 - decay))


def test_a_dominant_transient_is_reported():
    horizons = np.array([100, 400, 1600])
    fit = ng.rate(QUADRATIC, NOISE, SGD(0.1), horizons=horizons, start=100, seeds=256)
    expected = np.polyfit(np.log(horizons), np.log(compute_exact_average(0.1, 100**2, horizons)), 1)[0]
    assert abs(fit.slope - expected) < fit.high - fit.low < 0.01
    assert "transient dominates" in fit.short_note and fit.note in repr(fit)
    assert 'metric="grad_sq"' in fit.note and "metric=" not in fit.short_note


@pytest.mark.parametrize("keep", ["runs", "summary"])
def test_functions_of_the_horizon_against_the_closed_form(keep):
    horizons = np.array([100, 400, 1600])
    exact = compute_exact_average(horizons**-0.5, horizons**-0.5, horizons)
    parts = lambda T: QUADRATIC, lambda T: NOISE, {"sgd": lambda T: SGD(T**-0.5)}
    fit = ng.rate(*parts, horizons=horizons, start=lambda T: T**-0.25, seeds=2048, keep=keep)["sgd"]
    assert abs(fit.slope - np.polyfit(np.log(horizons), np.log(exact), 1)[0]) < fit.high - fit.low < 0.05
    assert (abs(fit.local["slope"] - np.diff(np.log(exact)) / np.log(4)) < fit.local["high"] - fit.local["low"]).all()


@pytest.mark.parametrize("statistic", ["root_mean", "median", 0.9])
def test_other_statistics_of_a_scaled_normal(statistic):
    # With eta = 1, w_T is the last draw, so grad_sq is exactly sigma0^2 times a chi-square.
    options = {"horizons": [4, 16, 64], "metric": "grad_sq", "statistic": statistic, "seeds": 4096}
    fit = ng.rate(QUADRATIC, lambda T: Gaussian(T**-0.75, 0), SGD(1), **options)
    assert abs(fit.slope + 1.5) < fit.high - fit.low < 0.2


def test_an_existing_sweep_gives_the_same_fits_as_horizons():
    over = {"steps": [400, 100, 1600], "sigma0": [1, 2]}
    from_result = ng.rate(ng.simulate(QUADRATIC, NOISE, BOTH, over=over, seeds=256))
    direct = ng.rate(QUADRATIC, NOISE, BOTH, horizons=over["steps"], over={"sigma0": [1, 2]}, seeds=256)
    alone = ng.rate(QUADRATIC, Gaussian(2, 0), TunedSGD(), horizons=over["steps"], seeds=256)
    assert from_result.slope.identical(direct.slope) and from_result.high.identical(direct.high)
    assert (from_result["sgd", 2].slope, from_result["sgd", 2].low) == (alone.slope, alone.low)


def test_one_long_run_is_fitted_over_its_last_decade_or_a_window():
    result = ng.simulate(QUADRATIC, NO_NOISE, SGD(0.5), steps=1000, at=[1, 2, 4, 100, 200, 1000], seeds=2)
    assert ng.rate(result).window == (100, 1000)
    assert ng.rate(result).slope == pytest.approx(-1)
    assert ng.rate(result, window=(2, 4)).slope == pytest.approx(np.log2((85 / 64 / 4) / (5 / 4 / 2)))
    assert "two horizons" in ng.rate(result, window=(2, 4)).note


@pytest.mark.parametrize("optimizer", [TunedSGD(), SGD(0.1, schedule=Cosine()), SGD(0.1, schedule=lambda t, T: 1 / T)])
def test_prefixes_of_a_horizon_tuned_run_raise(optimizer):
    with pytest.raises(ng.InputError, match="depend on their horizon"):
        ng.rate(ng.simulate(QUADRATIC, NOISE, optimizer, steps=200, seeds=32))


def test_no_reliable_slope_for_a_curve_that_changes_slope():
    assert_unreliable(
        ng.rate(QUADRATIC, NOISE, SGD(0.1), horizons=[10, 100, 1000, 10_000], start=3, seeds=128), "slope changes"
    )
    assert_unreliable(
        ng.rate(QUADRATIC, NO_NOISE, SGD(0.1), horizons=[10, 20, 40], metric="grad_sq", seeds=1), "slope changes"
    )


def test_no_reliable_slope_for_runs_that_diverge():
    assert_unreliable(
        ng.rate(QUADRATIC, NOISE, SGD(3), horizons=[10, 100, 1100], seeds=32), "32 of 32 runs had diverged"
    )


def test_no_reliable_slope_for_an_unbounded_interval():
    fit = ng.rate(QUADRATIC, Gaussian(1, 2), SGD(0.5), horizons=[50, 100, 200], metric="grad_sq", seeds=1024)
    assert_unreliable(fit, "unbounded interval")
    assert_unreliable(ng.rate(QUADRATIC, NOISE, TunedSGD(), horizons=[50, 100, 200], seeds=1), "one run")


@pytest.mark.parametrize(
    ("problem", "metric"), [(QUADRATIC, "grad_sq"), (DoubleWell(10), "grad_sq"), (QUADRATIC, "gap")]
)
def test_no_reliable_slope_at_the_precision_limit(problem, metric):
    fit = ng.rate(problem, NO_NOISE, SGD(0.1), horizons=[4000, 8000, 16_000], metric=metric, seeds=1)
    assert_unreliable(fit, "precision limit")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizons": None}, "horizons must list"),
        ({"horizons": [100]}, "two or more"),
        ({"horizons": [100, 100]}, "different"),
        ({"horizons": [10.5, 100]}, "an integer"),
        ({"window": (11, 99)}, "in the window"),
        ({"window": 5}, "a pair"),
        ({"statistic": "mode"}, "statistic must be"),
        ({"statistic": 1}, "between 0 and 1"),
        ({"metric": "loss"}, "Unknown metric"),
        ({"steps": 5}, "derives steps from horizons"),
        ({"over": 3}, "over must map"),
    ],
)
def test_invalid_input_raises(options, message):
    with pytest.raises(ng.InputError, match=message):
        ng.rate(QUADRATIC, NOISE, SGD(0.1), **{"horizons": [10, 100]} | options)
