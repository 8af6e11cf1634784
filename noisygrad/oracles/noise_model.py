"""The description of an oracle's distribution that `noisygrad.theory` reads."""

import math
from typing import Literal, NamedTuple

import numpy as np


class NoiseModel(NamedTuple):
    """The distribution of g up to its fourth moments, in the form

        g = (1 + sqrt(multiplicative_variance) xi) gradF + sqrt(additive_variance + isotropic_variance G^2) z / sqrt(d)

    where G = ||gradF||. The scalar xi and the coordinates of z have mean 0 and variance 1, and z is symmetric.
    At most one of `isotropic_variance` and `multiplicative_variance` is nonzero.
    """

    additive_variance: float
    isotropic_variance: float = 0.0
    multiplicative_variance: float = 0.0
    xi_skewness: float = 0.0
    xi_excess_kurtosis: float = 0.0
    z_excess_kurtosis: float = 0.0
    """For independent coordinates of z."""
    z_sphere_weight: float = 0.0
    """The fourth cumulants of z, as a multiple of those of a uniform direction."""
    rare_event_probability: float = 1.0
    """The probability that a draw includes the oracle's large outcome, or 1 if there is no such outcome."""
    additive_fractions: np.ndarray | None = None
    """Each coordinate's fraction of `additive_variance`, unless they are equal."""
    family: Literal["normal", "sphere"] | None = None
    """The full distribution, if known. "normal": z is standard normal, and so is xi unless `factor_outcomes` is set.
    "sphere": z / sqrt(d) is a uniform direction."""
    factor_outcomes: tuple[tuple[float, float], tuple[float, float]] | None = None
    """(probability, value) of the larger and the smaller factor on gradF, if that factor has two values."""

    def build_batch_model(self, count: int) -> NoiseModel:
        """The model of the mean of `count` independent draws."""
        return NoiseModel(
            self.additive_variance / count,
            self.isotropic_variance / count,
            self.multiplicative_variance / count,
            self.xi_skewness / math.sqrt(count),
            self.xi_excess_kurtosis / count,
            self.z_excess_kurtosis / count,
            self.z_sphere_weight / count,
            1 - (1 - self.rare_event_probability) ** count,
            self.additive_fractions,
        )

    def split_additive_variance(self, dim: int) -> np.ndarray:
        """The variance of each coordinate of g at a stationary point."""
        fractions = np.full(dim, 1 / dim) if self.additive_fractions is None else self.additive_fractions
        return self.additive_variance * fractions
