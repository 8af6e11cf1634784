"""ng.check detects false claims, with no false positives."""

from math import sin

import numpy as np
import pytest

import noisygrad as ng
from noisygrad.analysis.audit.oracle import NoiseSample, audit_mean, audit_variance, fit_sigmas
from noisygrad.analysis.audit.problem import Region
from noisygrad.oracles import Gaussian, Pareto, StudentT, TwoPoint
from noisygrad.problems import DoubleWell, PLSine, Quadratic


class WrongGradient(PLSine):
    def derivative(self, x):
        return 2 * x + 3.01 * sin(2 * x)


class MisstatedNoise(Gaussian):
    """Gaussian noise around `factor` gradF + `shift`, which states the variance `claim`."""

    claim: tuple = (1.0, 1.0, "bound")
    factor: float = 1.0
    shift: float = 0.0

    def variance(self, problem):
        return ng.oracles.Variance(*self.claim)

    def sample(self, g, grad_sq, z):
        for i in range(len(g)):
            g[i] = self.factor * g[i] + self.shift + self.compute_fast_deviation(grad_sq, len(g)) * z[i]


def override_constants(problem, **claims):
    return type(type(problem).__name__, (type(problem),), claims)(**problem.get_parameters())


def test_wrong_gradient():
    assert "gradient" in ng.check(WrongGradient(10)).failed


@pytest.mark.parametrize(
    ("claims", "failed"),
    [
        ({"L": 7.9}, "L"),
        ({"minimum": 0.01}, "lower bound"),
        ({"gradient_bound": 10.0}, "gradient bound"),
        ({"convex": True}, "convex"),
    ],
)
@pytest.mark.parametrize("dim", [1, 10])
def test_false_constants(claims, failed, dim):
    audit = ng.check(override_constants(PLSine(dim), **claims))
    assert audit.failed == [failed] and not audit
    assert f"FAILED {failed}" in repr(audit) and f"FAILED {failed}" in audit._repr_html_()


@pytest.mark.parametrize(
    ("oracle", "failed"),
    [
        (MisstatedNoise(1, 1, (1, 1.01, "bound"), factor=1.05), ["unbiased"]),
        (MisstatedNoise(1, 1, (1, 1, "exact"), factor=0.95), ["unbiased"]),
        (MisstatedNoise(1, 1, (1.01, 1, "bound"), shift=0.02), ["unbiased"]),
        (MisstatedNoise(1, 1, (1, 0.95, "bound")), ["variance"]),
        (MisstatedNoise(1, 1, (0.95, 1, "bound")), ["variance"]),
        (MisstatedNoise(1, 1, (1, 1.05, "exact")), ["variance"]),
        (MisstatedNoise(1, 1, (1, 1.05, "bound")), []),
    ],
    ids=["5% more", "5% less", "shifted", "sigma1 low", "sigma0 low", "not exact", "loose bound"],
)
@pytest.mark.parametrize("dim", [1, 10])
def test_false_noise(oracle, failed, dim):
    assert ng.check(DoubleWell(dim), oracle).failed == failed


@np.errstate(all="ignore")
def test_fitted_intervals_cover_and_the_noise_passes():
    repeats, oracle, problem = 60, Gaussian(0.5, 2), Quadratic(1, 2)
    region = Region(problem, np.ones(2), 3.0, np.random.default_rng(0))
    samples, stated = [NoiseSample(oracle, region, 1000) for _ in range(repeats)], oracle.variance(problem)
    assert {audit_mean(noise, stated).verdict for noise in samples} == {"ok"}
    assert {audit_variance(noise, stated, False).verdict for noise in samples} == {"ok"}
    for k, expected in enumerate([0.5, 2]):
        estimates, lows, highs = np.array([fit_sigmas(noise, False)[k] for noise in samples]).T
        assert np.mean((lows <= expected) & (expected <= highs)) >= 0.95 - 4 * np.sqrt(0.95 * 0.05 / repeats)
        assert np.mean(highs - lows) / 4 == pytest.approx(estimates.std(ddof=1), rel=4 / np.sqrt(2 * repeats))


@pytest.mark.parametrize("oracle", [TwoPoint(1, 300), StudentT(1, 1, df=2.2), Pareto(alpha=1.5)], ids=repr)
def test_rare_draws_give_an_unbounded_interval_and_no_failure(oracle):
    audit = ng.check(DoubleWell(3), oracle)
    assert audit.ok and audit.sigma0.high == audit.sigma1.high == np.inf


def test_noise_free_oracle():
    audit = ng.check(DoubleWell(3), Gaussian(0, 0))
    assert audit.ok and audit.sigma0 == audit.sigma1 == (0, 0, 0)


def test_a_non_affine_variance_is_reported():
    audit = ng.check(ng.problems.LeastSquares.make_example(), ng.oracles.Minibatch())
    assert not audit.is_affine and "is not a bound" in repr(audit)


def test_plot_shows_the_measured_stated_and_fitted_variance():
    ax = ng.check(DoubleWell(3), Gaussian(1, 2)).plot(ng.plots.figure()[1])
    dots, labels = ax.get_legend_handles_labels()[0][0], [text.get_text() for text in ax.get_legend().get_texts()]
    assert [label.split(":")[0] for label in labels] == ["mean of 8,192 draws, 95% interval", "stated", "fitted"]
    np.testing.assert_allclose(dots.get_ydata(), 1 + 4 * dots.get_xdata(), rtol=5 * np.sqrt(2 / 3 / 8192))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"draws": 5}, "draws"), ({"radius": 0}, "radius"), ({"start": ng.starts.Normal()}, "fixed start")],
)
def test_invalid_options_raise(options, message):
    with pytest.raises(ng.InputError, match=message):
        ng.check(Quadratic(), **options)
