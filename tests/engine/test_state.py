"""State of a stated size, the optimizer's state as metrics see it, and `problem.grad` in other parts."""

import numpy as np
import pytest

import noisygrad as ng
from noisygrad.engine import copy_vector
from noisygrad.optimizers import SGD, AdaGradNorm, Optimizer
from noisygrad.oracles import Gaussian
from noisygrad.problems import Problem, Quadratic

NO_NOISE = Gaussian(0, 0)


class Halving(Optimizer):
    """Halves w, and keeps w[0] in a scalar and in the last entry of a table."""

    size: int = 50
    overflow_step: int = 0

    scalars = ("x",)

    @property
    def vectors(self):
        return {"table": self.size, "iterate": None}

    def init(self, w, state):
        state.x = state.table[self.size - 1] = w[0]
        copy_vector(state.iterate, w)

    def step(self, w, state, t):
        for i in range(len(w)):
            state.iterate[i] = w[i] = w[i] / 2
        state.x = state.table[self.size - 1] = w[0]
        if t == self.overflow_step:
            state.table[self.size - 2] = np.inf
        return len(state.table)


class StateSum(ng.Metric):
    def measure(self, optimizer_state):
        return optimizer_state.x + optimizer_state.table[-1] + optimizer_state.iterate[3]


class RunningStateSum(ng.Metric):
    scalars = ("total",)

    def measure(self, state, optimizer_state):
        state.total += optimizer_state.x
        return state.total


def run_halving(optimizer, **options):
    return ng.simulate(Quadratic(dim=4), NO_NOISE, optimizer, **{"start": 8, "steps": 4, "seeds": 20} | options)


@pytest.mark.parametrize("python", [False, True])
def test_optimizer_state_describes_the_same_step_as_w(python):
    data = run_halving(Halving(), record=["w", StateSum()], python=python).data
    assert (data["w"][:, :, 0] == [8, 4, 2, 1]).all() and (data["state_sum"] == [24, 12, 6, 3]).all()
    sparse = run_halving(Halving(), record=[RunningStateSum()], at=[2, 4], python=python).data
    assert (sparse["running_state_sum"] == [12, 15]).all()


def test_adagrad_norm_state_excludes_the_current_gradient():
    class NormSum(ng.Metric):
        def measure(self, optimizer_state):
            return optimizer_state.b_sq

    result = ng.simulate(Quadratic(), NO_NOISE, AdaGradNorm(b0=4), start=3, steps=2, seeds=1, record=[NormSum()])
    assert result.data["norm_sum"].values.tolist() == [[16, 25]]


@pytest.mark.parametrize("size", [2, 50])
def test_a_stated_size_is_allocated_and_checked_for_divergence(size):
    assert (run_halving(Halving(size), record="step_size").data["step_size"] == size).all()
    assert (run_halving(Halving(size)).diverged_at == np.inf).all()
    assert (run_halving(Halving(size, overflow_step=2)).diverged_at == 3).all()


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ({"vectors": {"table": -1}}, r"vectors\['table'\] must be an integer .* not -1"),
        ({"vectors": {"table": 2.5}}, "not 2.5"),
        ({"vectors": {"table": (2, 3)}}, r"not \(2, 3\)"),
        ({"vectors": {"table": True}}, "not True"),
        ({"vectors": (("table", 3),)}, "vectors must be a tuple of identifiers, or a dict"),
        ({"vectors": 3}, "not 3"),
        ({"scalars": {"total": 1.0}}, "scalars must be a tuple of identifiers, not"),
        ({"scalars": ("m",), "vectors": ("m",)}, "'m' in both"),
    ],
)
def test_an_invalid_state_declaration_is_rejected(declaration, message):
    with pytest.raises(ng.PartError, match=message):
        run_halving(type("Declared", (SGD,), declaration | {"__module__": __name__})())


class GradientError(ng.Metric):
    def measure(self, w, gradient, problem, scratch):
        for i in range(len(w)):
            scratch[i] = 7.0  # `grad` must overwrite it
        problem.grad(w, scratch)
        error = 0.0
        for i in range(len(w)):
            error += abs(scratch[i] - gradient[i])
        return error


# Compiling is slow, so only one problem is compiled for each implementation of `grad`.
GRAD_CASES = [(name, True) for name in Problem.get_catalogue()]
GRAD_CASES += [(name, False) for name in ("Quadratic", "Griewank", "RobustRegression")]


@pytest.mark.parametrize(("name", "python"), GRAD_CASES)
def test_grad_of_every_built_in_is_callable_from_a_part(name, python):
    problem = Problem.find_class(name).make_example()
    start = np.random.default_rng(0).normal(size=(3, problem.dim))
    options = {"start": start, "steps": 1, "seeds": 3, "record": ["grad_sq", GradientError()], "python": python}
    result = ng.simulate(problem, NO_NOISE, SGD(), **options)
    assert python or result.paths["GradientError"] == "lanes"
    assert result.data["gradient_error"].max() <= 1e-13 * np.sqrt(result.data["grad_sq"].max())


def test_a_subclass_can_call_the_grad_of_its_parent():
    class Tilted(Quadratic):
        def grad(self, w, g):
            Quadratic.grad(self, w, g)
            g[0] += 1.0

    assert Tilted([2.0, 3.0]).gradient([1.0, 1.0]).tolist() == [3.0, 3.0]
