"""Each oracle's distribution, against closed forms and SciPy."""

import itertools

import numpy as np
import pytest
from scipy import stats

import noisygrad as ng
from noisygrad import oracles as O
from noisygrad import problems as P

DRAW_COUNT = 20_000
MIN_P_VALUE = 1e-6
AFFINE = [part.make_example() for part in O.Affine.get_catalogue().values()]


def draw_gradients(oracle, problem, w):
    w = np.broadcast_to(w, problem.dim)
    return oracle.bind(problem, DRAW_COUNT)(w), problem.gradient(w)


def assert_mean(samples, expected):
    stderr = samples.std(axis=0) / np.sqrt(len(samples))
    assert (abs(samples.mean(axis=0) - expected) <= 5 * stderr + 1e-10 * (1 + np.abs(expected))).all()


@pytest.mark.parametrize("oracle", [*AFFINE, O.Multiplicative(1, 1.5, "sign"), O.TwoPoint(1, 1.5, e=0.7)], ids=repr)
@pytest.mark.parametrize("dim", [1, 2, 33])
def test_variance_is_the_total_in_every_dimension(oracle, dim):
    g, gradient = draw_gradients(oracle.replace(sigma0=0.5), P.Quadratic(1, dim), 0.4 / np.sqrt(dim))
    assert_mean(g, gradient)
    assert_mean(np.sum((g - gradient) ** 2, axis=1), 0.5**2 + 1.5**2 * 0.4**2)


@pytest.mark.parametrize(
    ("oracle", "magnitude_cdf"),
    [
        (O.Gaussian(), stats.halfnorm.cdf),
        (O.StudentT(df=3), lambda x: 2 * stats.t(3, scale=np.sqrt(1 / 3)).cdf(x) - 1),
        (O.Pareto(alpha=1.5), stats.pareto(1.5).cdf),
        (O.Pareto(alpha=4), stats.pareto(4, scale=np.sqrt(0.5)).cdf),
    ],
    ids=["normal", "student", "pareto 1.5", "pareto 4"],
)
def test_shape_matches_scipy(oracle, magnitude_cdf):
    noise = draw_gradients(oracle, P.Quadratic(), 0.0)[0][:, 0]
    assert stats.kstest(abs(noise), magnitude_cdf).pvalue > MIN_P_VALUE
    assert_mean(np.sign(noise), 0)


def test_sphere_is_affine_on_every_draw():
    g, gradient = draw_gradients(O.Sphere(1, 2), P.Quadratic(1, 3), 1.0)
    np.testing.assert_allclose(np.sum((g - gradient) ** 2, axis=1), 1 + 4 * 3)


def test_two_point_has_its_two_values():
    factors = draw_gradients(O.TwoPoint(0, 3, e=0.5), P.Quadratic(), 1.0)[0]
    assert set(factors.flat) == {-0.5, 7}
    assert_mean(factors == 7, 0.2)


def test_infinite_variance_is_reported_and_rejected_by_tuned_sgd():
    assert O.Batch(O.Pareto(alpha=2), 4).variance(P.Quadratic()).kind == "infinite"
    with pytest.raises(ng.InputError, match="infinite"):
        ng.simulate(P.Quadratic(), O.Pareto(alpha=2), ng.optimizers.TunedSGD())


def test_random_k_draws_every_subset_equally():
    g, _ = draw_gradients(O.RandomK(2), P.Quadratic(1, 5), 1.0)
    subsets, counts = np.unique(g, axis=0, return_counts=True)
    assert set(map(tuple, subsets)) == set(itertools.permutations([2.5, 2.5, 0, 0, 0]))
    assert stats.chisquare(counts).pvalue > MIN_P_VALUE
    assert O.RandomK(5).resolve(P.Quadratic(1, 5)).is_noise_free


def test_sign_noise_affects_only_the_listed_coordinates():
    g, _ = draw_gradients(O.SignNoise(np.sqrt(2), [0, -1]), P.Quadratic(1, 3), 0.0)
    patterns, counts = np.unique(g, axis=0, return_counts=True)
    np.testing.assert_allclose(patterns, [[-1, 0, -1], [-1, 0, 1], [1, 0, -1], [1, 0, 1]])
    assert stats.chisquare(counts).pvalue > MIN_P_VALUE


@pytest.mark.parametrize("oracle", [O.Minibatch(3), O.Batch(O.Minibatch(), 3)], ids=repr)
def test_minibatch_samples_with_replacement(oracle):
    g, _ = draw_gradients(oracle, P.LeastSquares(np.eye(2), [-3, -3]), 0.0)  # g counts the draws of each example
    counts = np.bincount(np.rint(g[:, 0]).astype(int))
    assert stats.chisquare(counts, DRAW_COUNT * np.array([1, 3, 3, 1]) / 8).pvalue > MIN_P_VALUE


def test_minibatch_runs_do_not_depend_on_what_is_recorded():
    arguments = P.Logistic.make_example(), O.Minibatch(), ng.optimizers.SGD(0.1)
    all_metrics, one_metric = (
        ng.simulate(*arguments, steps=200, seeds=2, record=record, at=200) for record in (None, "value")
    )
    np.testing.assert_array_equal(all_metrics.data["value"], one_metric.data["value"])


# With d = 3, noise 1/2, weights (1, -2, 0) and w = (2, 0, 1): ||w*||^2 = ||w||^2 = 5 and ||w - w*||^2 = 6.
MODEL = {"dim": 3, "noise": 0.5, "weights": [1, -2, 0]}


@pytest.mark.parametrize(
    ("oracle", "problem", "variance"),
    [
        (O.CleanFeatures(), P.LinearModel(**MODEL, variances=[1, 2, 4]), 0.25 * 7 + 7 * 13 + 33),
        (O.MissingFeatures(), P.MissingLinearModel(**MODEL, p=0.25), 0.25 * (0.75 + 2 * 0.75 * 5) + 13 * 6 / 16),
        (O.NoisyFeatures(), P.NoisyLinearModel(**MODEL, tau=2), 3 * (5 * 0.25 + 4 * 5) + 4 * 110),
        (O.DebiasedNoisyFeatures(2), P.LinearModel(**MODEL), 3 * (5 * 0.25 + 4 * 5) + 4 * 110),
        (O.DebiasedMissingFeatures(0.25), P.LinearModel(**MODEL), 0.75 * 4 + 19 * 6 + 2 * 0.75 * 16 * 5),
    ],
    ids=lambda value: type(value).__name__,
)
def test_features_match_closed_forms(oracle, problem, variance):
    g, gradient = draw_gradients(oracle, problem, [2.0, 0.0, 1.0])
    sigma0, sigma1, kind = oracle.variance(problem)
    declared = sigma0**2 + sigma1**2 * gradient @ gradient
    assert_mean(g, gradient)
    assert_mean(np.sum((g - gradient) ** 2, axis=1), variance)
    assert declared == pytest.approx(variance) if kind == "exact" else declared > variance


def test_counterexamples_match_the_published_constants():
    assert O.SavareseSpikes().variance(P.SavareseQuadratic())[:2] == pytest.approx([998**0.5] * 2)
    assert O.ReddiSpikes().variance(P.ReddiLinear()).sigma0 ** 2 == pytest.approx(10299.96)
    draw = O.ReddiSpikes(cyclic=True).bind(P.ReddiLinear(spike=3, drift=1, period=3))
    assert [draw([0.0]).item() for _ in range(7)] == [3, -1, -1, 3, -1, -1, 3]


def test_zero_chain_noise_masks_only_the_coordinates_after_the_last_large_one():
    g, gradient = draw_gradients(O.ZeroChainNoise(0.25), P.ZeroChain(4), [0.1, -1.0, 0.2, 0.0])
    assert (g[:, :2] == gradient[:2]).all() and not g[:, 3].any()
    assert set(g[:, 2]) == {0, 4 * gradient[2]}
    assert_mean(g, gradient)


@pytest.mark.parametrize(
    ("oracle", "problem", "message"),
    [
        (O.RandomK(3), P.Quadratic(1, 2), "at most dim=2"),
        (O.SignNoise(1, 2), P.Quadratic(1, 2), "from -2 to 1"),
        (O.SignNoise(1, [1, -1]), P.Quadratic(1, 2), "distinct"),
        (O.Batch(O.Minibatch()), P.Quadratic(), "needs a FiniteSum"),
        (O.DebiasedNoisyFeatures(), P.LinearModel(variances=2), "variance 1"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_unsupported_problem_is_rejected(oracle, problem, message):
    with pytest.raises(ng.InputError, match=message):
        ng.simulate(problem, oracle, ng.optimizers.TunedSGD())
