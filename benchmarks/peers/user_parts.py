"""User-defined parts, written without regard to the engine."""

import numpy as np

import noisygrad as ng


class Lion(ng.optimizers.Optimizer):
    eta: float
    beta1: float
    beta2: float

    vectors = ("m",)

    def step(self, w, g, state):
        for i in range(len(w)):
            w[i] -= self.eta * np.sign(self.beta1 * state.m[i] + (1 - self.beta1) * g[i])
            state.m[i] = self.beta2 * state.m[i] + (1 - self.beta2) * g[i]
        return self.eta


class BranchingHuber(ng.problems.Coordinatewise):
    """The Huber function, with data-dependent branches that are hard to vectorise."""

    minimum = 0.0

    def term(self, x):
        if abs(x) <= 1:
            return x * x / 2
        return abs(x) - 0.5

    def derivative(self, x):
        if abs(x) <= 1:
            return x
        return 1.0 if x > 0 else -1.0


def build_softplus_problem(dim: int):
    return ng.problems.Separable("log(1 + exp(x)) + x**2/2", dim)


USER_PARTS = {"Lion": Lion, "Huber": BranchingHuber, "Softplus": build_softplus_problem}
