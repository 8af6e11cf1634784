"""F and its gradient. `value` is F - F* wherever F* is known."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks.peers.workload import Part


@dataclass
class Separable:
    """F is the sum of `term` over the coordinates, and `derivative` is the derivative of `term`."""

    term: Callable
    derivative: Callable

    def compute_value(self, xp, w):
        return self.term(xp, w).sum(0)

    def compute_gradient(self, xp, w):
        return self.derivative(xp, w)


@dataclass
class Quadratic:
    eigenvalues: np.ndarray

    def compute_value(self, xp, w):
        return (w * self.compute_gradient(xp, w)).sum(0) / 2

    def compute_gradient(self, xp, w):
        return broadcast_rows(self.eigenvalues, w) * w


@dataclass
class SoftHat:
    dim: int

    def compute_value(self, xp, w):
        return (xp.sqrt(1 + (w * w).sum(0)) - 2) ** 2 / 2

    def compute_gradient(self, xp, w):
        return w * (1 - 2 / xp.sqrt(1 + (w * w).sum(0)))


class Griewank:
    def __init__(self, dim: int) -> None:
        self.frequencies = 1 / np.sqrt(np.arange(1, dim + 1))

    def compute_value(self, xp, w):
        return (w * w).sum(0) / 4000 + 1 - xp.cos(broadcast_rows(self.frequencies, w) * w).prod(0)

    def compute_gradient(self, xp, w):
        frequencies = broadcast_rows(self.frequencies, w)
        angles = frequencies * w
        return w * (1 / 2000) + frequencies * xp.tan(angles) * xp.cos(angles).prod(0)


@dataclass
class LinearModel:
    """F is the mean of loss(a.w, b) over the rows, plus penalty * sum w^2 / (1 + w^2)."""

    features: np.ndarray
    targets: np.ndarray
    penalty: float = 0.0

    @staticmethod
    def penalty_derivative(x):
        return 2 * x / (1 + x * x) ** 2

    def add_penalty_gradient(self, gradient, w):
        return gradient + self.penalty * self.penalty_derivative(w) if self.penalty else gradient

    def compute_value(self, xp, w):
        losses = self.loss(xp, self.features @ w, broadcast_rows(self.targets, w))
        return losses.mean(0) + self.penalty * (w * w / (1 + w * w)).sum(0)

    def compute_gradient(self, xp, w):
        derivatives = self.loss_derivative(xp, self.features @ w, broadcast_rows(self.targets, w))
        return self.add_penalty_gradient(self.features.T @ derivatives * (1 / len(self.targets)), w)

    def compute_minibatch_gradient(self, xp, w, rows):
        features, targets = (xp.take(data, rows, axis=0, mode="clip") for data in (self.features, self.targets))
        derivatives = self.loss_derivative(xp, xp.einsum("b...d,...d->b...", features, w.T), targets)
        return self.add_penalty_gradient(xp.einsum("b...d,b...->...d", features, derivatives).T * (1 / len(rows)), w)


class Logistic(LinearModel):
    @staticmethod
    def loss(xp, prediction, label):
        return xp.log1p(xp.exp(-label * prediction))

    @staticmethod
    def loss_derivative(xp, prediction, label):
        return -label / (1 + xp.exp(label * prediction))


class RobustRegression(LinearModel):
    @staticmethod
    def loss(xp, prediction, target):
        return xp.log1p((prediction - target) ** 2) / 2

    @staticmethod
    def loss_derivative(xp, prediction, target):
        residual = prediction - target
        return residual / (1 + residual * residual)


class LeastSquares(LinearModel):
    def __init__(self, features: np.ndarray, targets: np.ndarray) -> None:
        super().__init__(features, targets)
        self.gram = features.T @ features / len(targets)
        self.solution = np.linalg.lstsq(features, targets)[0]

    @staticmethod
    def loss_derivative(xp, prediction, target):
        return prediction - target

    def compute_value(self, xp, w):
        return ((w - broadcast_rows(self.solution, w)) * self.compute_gradient(xp, w)).sum(0) / 2

    def compute_gradient(self, xp, w):
        return self.gram @ (w - broadcast_rows(self.solution, w))


def broadcast_rows(constants: np.ndarray, w) -> np.ndarray:
    return constants if w.ndim == 1 else constants[:, None]


SEPARABLE = {
    "Cauchy": Separable(lambda xp, x: xp.log1p(x * x), lambda xp, x: 2 * x / (1 + x * x)),
    "DoubleWell": Separable(
        lambda xp, x: (xp.sqrt(1 + x * x) - 2) ** 2 / 2, lambda xp, x: x * (1 - 2 / xp.sqrt(1 + x * x))
    ),
    "EggCrate": Separable(lambda xp, x: 1 - xp.cos(x), lambda xp, x: xp.sin(x)),
    "GemanMcClure": Separable(lambda xp, x: x * x / (1 + x * x), lambda xp, x: 2 * x / (1 + x * x) ** 2),
    "Huber": Separable(
        lambda xp, x: xp.minimum(abs(x), 1.0) * (abs(x) - xp.minimum(abs(x), 1.0) / 2),
        lambda xp, x: xp.minimum(xp.maximum(x, -1.0), 1.0),
    ),
    "PLSine": Separable(lambda xp, x: x * x + 3 * xp.sin(x) ** 2, lambda xp, x: 2 * x + 3 * xp.sin(2 * x)),
    "Rastrigin": Separable(
        lambda xp, x: x * x + 10 * (1 - xp.cos(2 * np.pi * x)), lambda xp, x: 2 * x + 20 * np.pi * xp.sin(2 * np.pi * x)
    ),
    "Softplus": Separable(lambda xp, x: xp.log1p(xp.exp(x)) + x * x / 2, lambda xp, x: 1 / (1 + xp.exp(-x)) + x),
}
COUPLED = {
    problem_class.__name__: problem_class
    for problem_class in (Quadratic, SoftHat, Griewank, Logistic, RobustRegression, LeastSquares)
}


def build_problem(part: Part):
    return SEPARABLE.get(part.name) or COUPLED[part.name](**part.arguments)
