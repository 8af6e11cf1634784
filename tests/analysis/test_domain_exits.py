"""Results report runs that left the domain of a symbolic problem."""

import pytest

import noisygrad as ng
from noisygrad.optimizers import SGD
from noisygrad.oracles import Gaussian
from noisygrad.problems import Separable
from noisygrad.stats.reasons import Reason

REASON = "some runs reached a point where F is undefined, since x^(4/3) has no real value"


@pytest.mark.parametrize("options", [{}, {"keep": "summary"}, {"python": True}])
def test_result_names_the_point_and_the_subexpression(options, tmp_path):
    # With eta = 1, w_2 = 1 - 4/3.
    arguments = {"start": 1, "steps": 5, "seeds": [7, 9], "over": {"eta": [0.01, 1]}} | options
    result = ng.simulate(Separable("x^(4/3)"), Gaussian(0), SGD(1.0), **arguments)
    result.save(tmp_path / "result.nc")
    for each in (result, ng.load(tmp_path / "result.nc")):
        assert each.estimate()["reason"].values.tolist() == [[""] * 5, ["", *[REASON] * 4]]
        assert each.final(each.quantile(0.5))["reason"].sel(eta=1) == REASON
        note = "F is undefined at x = -0.3333, where x^(4/3) has no real value (seed 7, step 2, eta=1)"
        assert note in each.table("min_grad_sq")


def test_replay_follows_each_seed_and_its_start():
    starts = [[1.0, 50.0]] * 40 + [[50.0, 0.1]]
    arguments = {"start": starts, "steps": 3, "seeds": 41}
    result = ng.simulate(Separable("x^(4/3)", 2), Gaussian(0.01), SGD(0.3), **arguments)
    assert "(seed 40, step 2)" in result.table()


def test_overflow_is_still_reported_as_divergence():
    result = ng.simulate(
        Separable("x^4 + sqrt(x^2 - 1)"), Gaussian(0), SGD(1.0), start=3, steps=9, seeds=2, python=True
    )
    assert result.final()["reason"] == Reason.DIVERGED.value
    assert "undefined" not in result.table()


def test_loaded_result_without_the_users_code_names_both_causes(tmp_path):
    class Descent(ng.optimizers.Optimizer):
        def step(self, w, g):
            w[0] -= g[0]
            return 1.0

    options = {"start": 1, "steps": 3, "seeds": 2, "python": True, "path": tmp_path / "result.nc"}
    ng.simulate(Separable("x^(4/3)"), Gaussian(0), Descent(), **options)
    assert ng.load(tmp_path / "result.nc").final()["reason"] == Reason.DIVERGED_OR_UNDEFINED.value
