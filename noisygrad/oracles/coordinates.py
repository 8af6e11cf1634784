"""Oracles that act on a subset of the coordinates."""

import reprlib
from collections.abc import Iterable
from math import copysign, sqrt

import numpy as np

from ..base.parameters import Converted, declare_parameter
from ..engine import Vector, where
from ..exceptions import InputError
from ..problems import Problem
from ..validation.fields import Dimension, NonNegative, validate_value
from .affine import Gaussian
from .base import Oracle, Variance


class RandomK(Oracle):
    """Keeps k of the d coordinates, chosen uniformly, and multiplies them by d / k, so sigma1^2 = d / k - 1.

    Parameters
    ----------
    k : int, default 1
        The number of coordinates to keep, at most the problem's `dim`.

    Examples
    --------
    >>> g = ng.oracles.RandomK(k=1).bind(ng.problems.Quadratic(dim=2), seeds=100)([1.0, 3.0])
    >>> np.unique(g, axis=0).tolist()
    [[0.0, 6.0], [2.0, 0.0]]
    """

    k: Dimension = 1

    def variance(self, problem: Problem) -> Variance:
        self.resolve(problem)
        return Variance(0.0, sqrt(problem.dim / self.k - 1), "exact")

    def resolve(self, problem: Problem) -> Oracle:
        if self.k > problem.dim:
            raise InputError(f"RandomK: k must be at most dim={problem.dim} for {problem!r}, not {self.k}.")
        return self if self.k < problem.dim else Gaussian(0.0, 0.0)

    def sample(self, g: Vector, u: Vector) -> None:
        # Selection sampling: each coordinate is kept with probability (left to select) / (left to visit).
        remaining = float(self.k)
        for i in range(len(g)):
            is_selected = u[i] * (len(g) - i) < remaining
            g[i] = where(is_selected, len(g) / self.k * g[i], 0.0)
            remaining -= where(is_selected, 1.0, 0.0)


class SignNoise(Oracle):
    """Adds an independent +-sigma0 / sqrt(m) to each of m `coordinates`; by default, only to the last.

    Parameters
    ----------
    sigma0 : float, default 1.0
        The norm of the noise.
    coordinates : int or sequence of int, default (-1,)
        Distinct zero-based indices. Negative indices count from the end.

    Examples
    --------
    >>> g = ng.oracles.SignNoise(sigma0=0.5).bind(ng.problems.Quadratic(dim=2), seeds=100)([1.0, 3.0])
    >>> np.unique(g, axis=0).tolist()
    [[1.0, 2.5], [1.0, 3.5]]
    """

    sigma0: NonNegative = 1.0
    coordinates: Converted[int | Iterable[int], tuple[int, ...]] = declare_parameter(default=(-1,))

    sigma1 = 0.0

    def validate(self) -> None:
        indices = self.coordinates if np.iterable(self.coordinates) else [self.coordinates]
        vars(self)["coordinates"] = tuple(validate_value("SignNoise: each of coordinates", i, int) for i in indices)
        if not self.coordinates:
            raise InputError("SignNoise: coordinates must contain at least one index, not ().")

    @property
    def is_noise_free(self) -> bool:
        return self.sigma0 == 0

    def variance(self, problem: Problem) -> Variance:
        return Variance(self.sigma0, 0.0, "exact")

    def resolve(self, problem: Problem) -> Oracle:
        dim = problem.dim
        if len({i % dim for i in self.coordinates if -dim <= i < dim}) < len(self.coordinates):
            allowed = f"distinct, and from {-dim} to {dim - 1} for {problem!r}"
            raise InputError(f"SignNoise: coordinates must be {allowed}; not {reprlib.repr(self.coordinates)}.")
        return self

    def uniforms(self, dim: int) -> int:
        return len(self.coordinates)

    def sample(self, g: Vector, u: Vector) -> None:
        magnitude = self.sigma0 / sqrt(len(u))
        for k in range(len(u)):
            g[self.coordinates[k]] += copysign(magnitude, u[k] - 0.5)
