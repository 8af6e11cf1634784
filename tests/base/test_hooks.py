import pydoc

import pytest

import noisygrad as ng
from noisygrad.optimizers import SGD, Optimizer, PerCoordinate, Projection, Schedule
from noisygrad.oracles import Gaussian, Oracle
from noisygrad.problems import Coordinatewise, FiniteSum, Problem, Quadratic


def simulate_two_steps(**changes):
    arguments = {"problem": Quadratic(), "oracle": Gaussian(0, 0), "optimizer": SGD(0.5), "record": ["w"]} | changes
    return ng.simulate(**arguments, steps=2, seeds=1, python=True)


@pytest.mark.parametrize(
    ("base", "method", "make_arguments"),
    [
        (Optimizer, "step", lambda part: {"optimizer": part}),
        (PerCoordinate, "coordinate", lambda part: {"optimizer": part}),
        (Oracle, "sample", lambda part: {"oracle": part}),
        (Problem, "grad", lambda part: {"problem": part}),
        (Coordinatewise, "term", lambda part: {"problem": part}),
        (FiniteSum, "loss", lambda part: {"problem": part}),
        (Projection, "project", lambda part: {"optimizer": SGD(projection=part)}),
        (Schedule, "factor", lambda part: {"optimizer": SGD(schedule=part)}),
        (ng.starts.Start, "draw", lambda part: {"start": part}),
        (ng.Metric, "measure", lambda part: {"record": [part]}),
    ],
)
def test_required_method_is_in_help_and_its_absence_raises_part_error(base, method, make_arguments):
    class Incomplete(base, abstract=True):
        dim = 1

    assert f" {method}(self, " in pydoc.plaintext.document(base)
    with pytest.raises(ng.PartError, match=f"Incomplete needs a method `{method}`"):
        simulate_two_steps(**make_arguments(Incomplete()))


def test_mixin_after_the_base_class_provides_hooks():
    class Mixin:
        def init(self, state):
            state.distance = 0.25

        def step(self, w, state):
            w[0] -= state.distance
            return state.distance

    class Mixed(Optimizer, Mixin, abstract=True):
        scalars = ("distance",)

    assert simulate_two_steps(optimizer=Mixed()).data["w"].values.ravel().tolist() == [1.0, 0.75]


def test_subclass_of_a_user_defined_oracle_does_not_inherit_needs_gradient():
    class Constant(Oracle, abstract=True):
        needs_gradient = False

    class Derived(Constant, abstract=True):
        pass

    assert (Constant().needs_gradient, Derived().needs_gradient) == (False, True)
