import numpy as np
import pytest

import noisygrad as ng
from noisygrad.plots.artists import get_curves

PARTS = ng.problems.DoubleWell(dim=2), ng.oracles.Gaussian(1.0)


@pytest.fixture(scope="module")
def result():
    optimizers = {"sgd": "TunedSGD", "adagrad": "AdaGradNorm"}
    return ng.simulate(*PARTS, optimizers, over={"sigma1": [0, 1]}, steps=4000, seeds=128)


def test_each_bound_is_compared_with_its_statistic(result):
    average, lowest = result.data.avg_grad_sq, result.data.min_grad_sq
    for bound, expected in [
        (ng.theory.TunedSGDBound(), average.mean("seed")),
        (ng.theory.TheoremA(), np.sqrt(average).mean("seed") ** 2),
        (ng.theory.TheoremA(delta=0.1), average.quantile(0.9, "seed")),
        (ng.theory.WangBound(delta=0.25), lowest.quantile(0.75, "seed")),
    ]:
        data = ng.compare(result, bound).data
        np.testing.assert_allclose(data["measured"], expected)
        assert not (data["measured"] > data["bound"]).any()


def test_cells_that_break_an_assumption_get_no_bound(result):
    comparison = ng.compare(result, "TheoremA")
    sgd, adagrad = (comparison.data.sel(optimizer=label) for label in ("sgd", "adagrad"))
    assert sgd["bound"].isnull().all() and "optimizer is AdaGradNorm" in sgd["unmet"][0].item()
    expected = ng.theory.TheoremA().value(*PARTS, "AdaGradNorm", steps=result.study.at)
    np.testing.assert_allclose(adagrad["bound"].sel(sigma1=0), expected)
    assert "holds" in repr(comparison) and "assumes" in repr(comparison)
    with pytest.raises(ng.theory.AssumptionError, match="is bounded"):
        ng.compare(result, ng.theory.WardBound())


def test_a_prefix_of_a_tuned_run_keeps_the_step_that_it_ran_with(result):
    bound = ng.compare(result, ng.theory.TunedSGDBound()).data["bound"].sel(optimizer="sgd", sigma1=0)
    eta, Delta = 4000**-0.5, PARTS[0].value([3.0, 3.0])
    np.testing.assert_allclose(bound, 2 * Delta / (eta * result.study.at) + eta)


def test_vacuous_means_at_least_the_initial_error(result):
    data = ng.compare(result, ng.theory.TheoremA()).data.sel(optimizer="adagrad", sigma1=0)
    np.testing.assert_array_equal(data["vacuous"], data["bound"] >= result.data.grad_sq[0, 0, 0, 0].item())
    assert data["vacuous"][0] and not data["vacuous"][-1]
    assert "vacuous" in repr(ng.compare(result, ng.theory.FawBound()))


def test_a_bound_is_drawn_only_over_the_curves_that_it_covers(result):
    comparison = ng.compare(result, ng.theory.TheoremA())
    ax = comparison.plot(ng.plots.figure()[1], where={"sigma1": 0})
    (adagrad,) = [curve for curve in get_curves(ax) if curve.name == "adagrad"]
    drawn = [curve for curve in get_curves(ax) if curve.is_theory]
    assert {curve.get_color() for curve in drawn} == {adagrad.get_color()}
    expected = comparison.data["bound"].sel(optimizer="adagrad", sigma1=0)
    np.testing.assert_allclose(np.fmax.reduce([curve.y for curve in drawn]), expected)
    assert "Theorem A (vacuous where dotted)" in [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_false_user_defined_bound_is_reported_as_violated(result):
    class FalseBound(ng.theory.Bound, abstract=True):
        statistic = ng.theory.Statistic("gap")

        def formula(self, s):
            return s.Delta / s.T

    comparison = ng.compare(result, FalseBound())
    assert "violated" in repr(comparison) and "<td>violated" in comparison._repr_html_()


def test_steps_past_a_horizon_have_no_bound():
    result = ng.simulate(*PARTS, "TunedSGD", over={"steps": [100, 10]}, at=[10, 100], seeds=32)
    comparison = ng.compare(result, ng.theory.TunedSGDBound())
    np.testing.assert_array_equal(comparison.data["bound"].isnull(), [[False, False], [False, True]])
    drawn = get_curves(comparison.plot(ng.plots.figure()[1]))[-1]
    np.testing.assert_allclose(drawn.y, ng.theory.TunedSGDBound().value(*PARTS, "TunedSGD", steps=[10, 100]))
