"""An override in a subclass of a built-in part takes effect, or is rejected."""

import numpy as np
import pytest

import noisygrad as ng
from noisygrad.optimizers import SGD, Adam, Cosine, TunedSGD
from noisygrad.oracles import Batch, Gaussian
from noisygrad.problems import DoubleWell, LeastSquares, LinearModel, Quadratic


def record_first_steps(problem, optimizer, record):
    result = ng.simulate(problem, Gaussian(0, 0), optimizer, start=2.0, steps=2, seeds=1, record=record)
    return result.data[record].values.ravel().tolist()


@pytest.mark.parametrize("parent", [Quadratic, DoubleWell, LinearModel])
def test_overriding_f_and_grad_disables_inherited_fast_paths(parent):
    class Cubic(parent):
        minimum = 1.0

        def f(self, w):
            return w[0] ** 3

        def grad(self, w, g):
            g[0] = 3 * w[0] ** 2

    assert record_first_steps(Cubic(dim=1), SGD(0.25), "gap") == [7.0, -2.0]


def test_an_override_can_call_the_parent_method():
    class Decayed(SGD):
        def step(self, w, g):
            g[0] += 2 * w[0]
            return SGD.step(self, w, g)

    assert record_first_steps(Quadratic(), Decayed(0.25), "w") == [2.0, 0.5]


def test_a_new_sample_runs_without_noise_and_for_each_draw_of_a_batch():
    class Drifting(Gaussian):
        scalars = ("bias",)

        def init(self, state):
            state.bias += 10.0

        def sample(self, g, state):
            state.bias += 1.0
            g[0] += state.bias

    assert Drifting(0, 0).bind(Quadratic())([2.0]).item() == 13.0
    draw = Batch(Drifting(), 2).bind(Quadratic())
    assert [draw([2.0]).item() for _ in range(2)] == [13.5, 15.5]


def test_an_attribute_or_property_overrides_an_inherited_parameter():
    class Faster(Adam):
        eta = 0.5
        schedule = Cosine()

    class Stiff(Quadratic):
        eigenvalues = [1.0, 9.0]  # noqa: RUF012

    class Shifted(DoubleWell):
        centre: np.ndarray

        @property
        def dim(self):
            return len(self.centre)

    assert Faster().get_parameters() == Adam(0.5, schedule=Cosine()).get_parameters()
    assert (Faster(0.1).eta, Stiff().L, Shifted(np.ones(3)).dim) == (0.1, 9.0, 3)


def test_overrides_that_would_never_run_are_rejected():
    class Absolute(LeastSquares):
        def loss_slope(self, prediction, target):
            return np.sign(prediction - target)

    class Lazy(TunedSGD):
        def step(self):
            return 0.0

    with pytest.raises(ng.PartError, match="Subclass FiniteSum"):
        Absolute()
    with pytest.raises(ng.PartError, match="Subclass SGD"):
        record_first_steps(Quadratic(), Lazy(), "w")
