"""Test functions whose coordinates interact."""

import functools
from math import cos, sin, sqrt
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from ..engine import Number, Vector, multiply_add, norm_sq, rsqrt
from ..validation.fields import Dimension, Positive
from .base import Problem
from .stable_math import clamp_magnitude


class SoftHat(Problem):
    """F = (sqrt(1 + ||w||^2) - 2)^2 / 2, with L = 1.

    The minima form a sphere of radius sqrt 3, and the origin is a local maximum.

    Parameters
    ----------
    dim : int, default 2
        The number of coordinates.

    Examples
    --------
    >>> problem = ng.problems.SoftHat()
    >>> print(problem.value([2, 2]).round(4), problem.gradient([2, 2]).round(4))
    0.5 [0.6667 0.6667]
    """

    dim: Dimension = 2

    L = 1.0
    minimum = 0.0
    start = 3.0

    def f(self, w: Vector) -> Number:
        return 0.5 * (sqrt(1 + norm_sq(w)) - 2) ** 2

    def compute_grad_and_norm_sq(self, w: Vector, g: Vector) -> Number:
        radius_sq = norm_sq(w)
        factor = 1 - 2 * rsqrt(1 + radius_sq)
        for i in range(len(w)):
            g[i] = factor * w[i]
        return factor**2 * radius_sq


class Griewank(Problem):
    """F = sum w_i^2 / 4000 + 1 - prod cos(w_i / sqrt i), with L = 1.0005. It has many local minima.

    Parameters
    ----------
    dim : int, default 2
        The number of coordinates.

    Examples
    --------
    >>> problem = ng.problems.Griewank(dim=1)
    >>> print(problem.value([2 * np.pi]).round(4), problem.gradient([2 * np.pi]).round(4))
    0.0099 [0.0031]
    """

    dim: Dimension = 2

    L = 1.0005
    minimum = 0.0
    start = 10.0

    @functools.cached_property
    def frequencies(self) -> np.ndarray:
        """1 / sqrt(i) for each coordinate."""
        return 1 / np.sqrt(np.arange(1, self.dim + 1))

    def f(self, w: Vector) -> Number:
        one_minus_product = 0.0  # subtracting the product from 1 would cancel near the minimum
        for i in range(len(w)):
            one_minus_product += (1 - one_minus_product) * 2 * sin(0.5 * self.frequencies[i] * w[i]) ** 2
        return norm_sq(w) / 4000 + one_minus_product

    def grad(self, w: Vector, g: Vector) -> None:
        # Other parts call this without a scratch vector, so each cosine is computed twice.
        prefix_product, suffix_product = 1.0, 1.0
        for i in range(len(w)):
            g[i] = self.frequencies[i] * sin(self.frequencies[i] * w[i]) * prefix_product
            prefix_product *= cos(self.frequencies[i] * w[i])
        for i in range(len(w) - 1, -1, -1):
            g[i] = multiply_add(g[i], suffix_product, 0.0005 * w[i])
            suffix_product *= cos(self.frequencies[i] * w[i])

    def compute_grad_and_norm_sq(self, w: Vector, g: Vector, scratch: Vector) -> Number:  # type: ignore[override]
        # Prefix and suffix products of the cosines avoid dividing by a cosine, which may be 0.
        prefix_product, suffix_product, total = 1.0, 1.0, 0.0
        for i in range(len(w)):
            angle = self.frequencies[i] * w[i]
            g[i] = self.frequencies[i] * sin(angle) * prefix_product
            scratch[i] = cos(angle)
            prefix_product *= scratch[i]
        for i in range(len(w) - 1, -1, -1):
            g[i] = slope = multiply_add(g[i], suffix_product, 0.0005 * w[i])
            suffix_product *= scratch[i]
            total = multiply_add(slope, slope, total)
        return total


class SineValley(Problem):
    """F(x, y) = k (sqrt(1 + (y - sin x)^2) - 1) + mu x^2 / 2, with L = 2.09 k + mu.

    It has a curved valley like Rosenbrock's function, but a global L.

    Parameters
    ----------
    k : float, default 10.0
        The curvature across the valley.
    mu : float, default 0.1
        The curvature of the term in x.

    Examples
    --------
    >>> problem = ng.problems.SineValley(k=10)
    >>> print(problem.value([0, 0.75]).round(4), problem.gradient([0, 0.75]).round(4))
    2.5 [-6.  6.]
    """

    k: Positive = 10.0
    mu: Positive = 0.1

    dim = 2
    minimum = 0.0
    start = (4.0, 1.0)

    @property
    def L(self) -> float:
        return 2.09 * self.k + self.mu

    def f(self, w: Vector) -> Number:
        offset = w[1] - sin(w[0])
        u = clamp_magnitude(offset)
        return self.k * offset * (u / (sqrt(1 + u**2) + 1)) + 0.5 * self.mu * w[0] ** 2

    def compute_grad_and_norm_sq(self, w: Vector, g: Vector) -> Number:
        u = clamp_magnitude(w[1] - sin(w[0]))
        g[1] = self.k * u * rsqrt(1 + u**2)
        g[0] = self.mu * w[0] - g[1] * cos(w[0])
        return g[0] ** 2 + g[1] ** 2


class Rosenbrock(Problem):
    """F = sum_{i<d} 100 (w_{i+1} - w_i^2)^2 + (1 - w_i)^2. It has no global L.

    Parameters
    ----------
    dim : int, default 2
        The number of coordinates d, 2 or more.

    Examples
    --------
    >>> problem = ng.problems.Rosenbrock()
    >>> print(problem.value([0, 1]).round(4), problem.gradient([0, 1]).round(4))
    101.0 [ -2. 200.]
    """

    dim: Annotated[int, Meta(ge=2, le=10**7, description="an integer from 2 to 1e7")] = 2

    minimum = 0.0
    _example_parameters: ClassVar = {"dim": 3}

    @property
    def start(self) -> np.ndarray:
        return np.resize([-1.2, 1.0], self.dim)

    def f(self, w: Vector) -> Number:
        total = 0.0
        for i in range(len(w) - 1):
            total += 100 * (w[i + 1] - w[i] ** 2) ** 2 + (1 - w[i]) ** 2
        return total

    def compute_grad_and_norm_sq(self, w: Vector, g: Vector) -> Number:
        coupling, total = 0.0, 0.0
        for i in range(len(w) - 1):
            next_coupling = 200 * (w[i + 1] - w[i] ** 2)
            g[i] = slope = coupling + 2 * (w[i] - 1 - w[i] * next_coupling)
            total = multiply_add(slope, slope, total)
            coupling = next_coupling
        g[len(w) - 1] = coupling
        return total + coupling**2
