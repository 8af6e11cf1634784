import math

import numpy as np
import pytest
from scipy import integrate, stats

import noisygrad as ng
from noisygrad.optimizers import AdaGradNorm, DelayedAdaGradNorm
from noisygrad.oracles import Gaussian, Multiplicative, Sphere, TwoPoint
from noisygrad.problems import DoubleWell, Quadratic
from noisygrad.theory.conditional import compute_exact_rho


def integrate_normal(function, mean, std):
    return integrate.quad(lambda g: function(g) * stats.norm.pdf(g, mean, std), mean - 9 * std, mean + 9 * std)[0]


@pytest.mark.parametrize("b_sq", [1e-2, 1.0, 30.0, 1e8])
@pytest.mark.parametrize("dim", [1, 7])
def test_quadrature_matches_the_noncentral_chi_square(b_sq, dim):
    variance = (1 + 4 * 3.0) / dim
    expected = stats.ncx2(dim, 3.0 / variance, scale=variance).expect(lambda y: y / (b_sq + y), epsabs=0)
    assert compute_exact_rho(Gaussian(1, 2), dim, np.array(3.0), np.array(b_sq)) == pytest.approx(expected, rel=1e-6)


def test_finite_sums_match_closed_forms():
    one = np.ones(1)
    assert compute_exact_rho(Multiplicative(0, 2, "sign"), 3, one, one) == pytest.approx(
        (9 / 10 + 1 / 2) / 2, rel=1e-14
    )
    assert compute_exact_rho(TwoPoint(0, 2), 3, one, one) == pytest.approx(25 / 26 / 5, rel=1e-14)
    assert compute_exact_rho(Gaussian(0, 0), 3, one, 3 * one) == 0.25


@pytest.mark.parametrize(
    "oracle", [Multiplicative(1, 2), Multiplicative(1, 2, "sign"), TwoPoint(1, 2, e=0.5)], ids=repr
)
def test_exact_rho_is_the_mean_of_the_oracles_own_draws(oracle):
    g = oracle.bind(Quadratic(1.0, dim=3), 100_000)([1.0, 0.0, -1.0])
    ratios = (g**2).sum(axis=1) / (5 + (g**2).sum(axis=1))
    assert abs(compute_exact_rho(oracle, 3, np.array(2.0), np.array(5.0)) - ratios.mean()) < 4 * stats.sem(ratios)


def test_inner_sampling_agrees_with_the_finite_sum_and_leaves_the_runs_unchanged():
    # In one dimension, Sphere is the gradient plus a random sign times the standard deviation.
    parts, run = (Quadratic(), Sphere(1, 2), AdaGradNorm()), {"start": 5.0, "steps": 50}
    trace = ng.trace_proof(*parts, seeds=8, draws=4096, **run)
    data, simulated = trace.data, ng.simulate(*parts, seeds=8, at=range(1, 51), **run).data
    np.testing.assert_array_equal(data.grad_sq, simulated.grad_sq)
    draws = np.sqrt(data.grad_sq.values) + np.multiply.outer([1, -1], np.sqrt(1 + 4 * data.grad_sq.values))
    ratios = draws**2 / (data.b_sq.values + draws**2)
    z = (data.rho.values - ratios.mean(axis=0)) / (ratios.std(axis=0) / 64)
    assert not trace.is_exact and abs(z).max() < 4.5
    assert abs(z.std() - 1) < 4 / math.sqrt(2 * z.size)  # the draws at different points are independent
    single_seed = ng.trace_proof(*parts, seeds=[5], draws=4096, **run).data
    np.testing.assert_array_equal(single_seed.rho[0], data.rho[5])


def test_trace_matches_a_reference_loop():
    problem, oracle, eta = DoubleWell(dim=2), Multiplicative(1, 1), 0.7
    data = ng.trace_proof(problem, oracle, AdaGradNorm(eta, 2.0), start=4.0, steps=30, seeds=4).data
    draw, w, b_sq, weighted = oracle.bind(problem, 4), np.full((4, 2), 4.0), np.full(4, 4.0), 0
    for t in range(1, 31):
        row, g, grad_sq = data.sel(step=t), draw(w), (problem.gradient(w) ** 2).sum(axis=1)
        np.testing.assert_allclose(row.b_sq, b_sq)
        np.testing.assert_allclose(row.proxy_step, eta / np.sqrt(b_sq + 2 * grad_sq + 1))
        b_sq = b_sq + (g**2).sum(axis=1)
        weighted += eta / np.sqrt(b_sq) * grad_sq
        np.testing.assert_allclose(row.weighted_sum, weighted)
        w = w - eta * g / np.sqrt(b_sq)[:, None]
    np.testing.assert_allclose(data.grad_sq_sum, data.grad_sq.cumsum("step"))
    np.testing.assert_array_equal(data.is_good, data.rho <= 1 / 64)
    np.testing.assert_array_equal(data.bad_times[:, -1], (~data.is_good).sum("step"))


@pytest.mark.parametrize("optimizer", [AdaGradNorm(1, 3), DelayedAdaGradNorm(1, 3)], ids=repr)
def test_one_step_matches_integration(optimizer):
    def compute_step_size(g):
        return 1 / math.sqrt(9 + g**2 * (type(optimizer) is AdaGradNorm))

    def compute_mean(function):
        return integrate_normal(function, 2, math.sqrt(17))

    step = ng.trace_proof(Quadratic(), Gaussian(1, 2), optimizer, start=2.0, steps=1, seeds=1).one_step(draws=200_000)
    rho = compute_mean(lambda g: g**2 / (9 + g**2))
    assert step.descent_left.item() == pytest.approx((1 - 8 * math.sqrt(rho)) * 2 / math.sqrt(30))
    assert (
        abs(step.descent_right - compute_mean(lambda g: 2 - (2 - compute_step_size(g) * g) ** 2 / 2) - 2.5 * rho)
        < 4 * step.descent_stderr
    )
    assert abs(step.step_bias - compute_mean(lambda g: compute_step_size(g) * (g - 2))) < 4 * step.step_bias_stderr


def test_compensation_sets_contain_earlier_good_times():
    trace = ng.trace_proof(DoubleWell(), Multiplicative(0, 0.5), AdaGradNorm(0.25), start=1e-15, steps=250, seeds=[7])
    sets, is_good = trace.compensation(7), trace.data.is_good.sel(seed=7)
    assert len(sets) == trace.data.bad_times[0, -1] > 0
    for t, good_times in sets.items():
        assert len(good_times) == trace.n_comp == 8 and max(good_times) < t and is_good.sel(step=good_times).all()
    with pytest.raises(ng.InputError, match="seed"):
        trace.compensation(0)


class TimeDependent(Gaussian, abstract=True):
    def sample(self, g, z, t):
        g[0] += z[0] / t


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"optimizer": "SGD"}, "AdaGradNorm"),
        ({"optimizer": AdaGradNorm(clip=1)}, "clip"),
        ({"oracle": ng.oracles.Pareto()}, "infinite"),
        ({"oracle": TimeDependent()}, "depends only on w"),
        ({"oracle": ng.oracles.Batch(TimeDependent(), 2)}, "depends only on w"),
        ({"problem": "Quartic"}, "no global L"),
        ({"draws": 1}, "draws"),
        ({"steps": 1e12}, "memory"),
    ],
)
def test_invalid_arguments_are_rejected(change, message):
    with pytest.raises(ng.InputError, match=message):
        ng.trace_proof(**{"problem": Quadratic(), "oracle": Gaussian()} | change)
