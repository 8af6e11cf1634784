"""Gaussian noise that differs between coordinates."""

from typing import ClassVar

import numpy as np

from ..base.parameters import ConvertedNumbers
from ..engine import Vector
from ..exceptions import InputError
from ..problems import Problem
from .base import Oracle, Variance
from .noise_model import NoiseModel


class Anisotropic(Oracle):
    """Normal noise with unequal variances: g_i = dF/dw_i + sqrt(variances_i) z_i, so sigma0^2 is their sum.

    Parameters
    ----------
    variances : array_like
        The nonnegative noise variance of each coordinate. The length must equal the problem's `dim`.

    Examples
    --------
    >>> ng.oracles.Anisotropic([9, 16, 0]).variance(ng.problems.Quadratic(dim=3))
    Variance(sigma0=5.0, sigma1=0.0, kind='exact')
    """

    variances: ConvertedNumbers

    sigma1 = 0.0
    _example_parameters: ClassVar = {"variances": [1.0, 0.25, 0.0]}

    def validate(self) -> None:
        if self.variances.min() < 0:
            raise InputError(f"Anisotropic: variances must be nonnegative, but one is {self.variances.min()}.")

    @property
    def sigma0(self) -> float:
        """The square root of the total variance."""
        return float(np.sqrt(self.variances.sum()))

    @property
    def is_noise_free(self) -> bool:
        return self.sigma0 == 0

    @property
    def deviations(self) -> np.ndarray:
        """The standard deviation of each coordinate."""
        return np.sqrt(self.variances)

    def variance(self, problem: Problem) -> Variance:
        return Variance(self.sigma0, 0.0, "exact")

    def resolve(self, problem: Problem) -> Oracle:
        if len(self.variances) != problem.dim:
            raise InputError(f"Anisotropic has {len(self.variances)} variances, but {problem!r} needs {problem.dim}.")
        return self

    def describe_noise(self) -> NoiseModel:
        return NoiseModel(float(self.variances.sum()), additive_fractions=self.variances / self.variances.sum())

    def build_batch_equivalent(self, size: int) -> Oracle:
        return self.replace(variances=self.variances / size)

    def sample(self, g: Vector, z: Vector) -> None:
        for i in range(len(g)):
            g[i] += self.deviations[i] * z[i]
