"""The function that gives the lower bound for zero-respecting methods."""

import functools
from math import copysign, e, erfc, exp, pi, sqrt
from typing import Self

import numpy as np

from ..engine import Number, Vector, multiply_add, reciprocal, where
from ..validation.fields import Dimension, Positive, validate_value
from .base import Problem

_UNSCALED_L = 152
_MAX_DECREASE_PER_TERM = 12
_PHI_LIMIT = sqrt(2 * pi * e)

# Mills' ratio is fitted as a polynomial in 1 / (|u| + _POLE), up to where the normal density underflows.
_POLE, _MAX_ARGUMENT, _DEGREE = 5.0, 37.0, 20
_MAX_INVERSE, _MIN_INVERSE = 1 / _POLE, 1 / (_MAX_ARGUMENT + _POLE)
_SCALE = 2 / (_MAX_INVERSE - _MIN_INVERSE)
_SHIFT = 1 - _SCALE * _MAX_INVERSE


class ZeroChain(Problem):
    """F(w) = epsilon lam F_K(w / lam), with lam = 152 epsilon / L and K = dim.

    F_K(x) = sum_i Psi(-x_{i-1}) Phi(-x_i) - Psi(x_{i-1}) Phi(x_i), with x_0 = 1, Phi = sqrt(2 pi e) NormalCDF, and
    Psi(u) = exp(1 - 1 / (2 u - 1)^2) above 1/2 and 0 below. Until the last coordinate reaches lam, ||gradF|| > epsilon.
    Its oracle is `ZeroChainNoise`. From Carmon, Duchi, Hinder and Sidford.

    Parameters
    ----------
    dim : int, default 8
        The number of coordinates.
    L : float, default 152.0
        The Lipschitz constant of the gradient.
    epsilon : float, default 1.0
        The lower bound on ||gradF||.

    Examples
    --------
    >>> problem = ng.problems.ZeroChain(dim=3)
    >>> abs(problem.gradient([0, 0, 0])).round(4)  # sqrt(e) in the first coordinate only
    array([1.6487, 0.    , 0.    ])
    """

    dim: Dimension = 8
    L: Positive = float(_UNSCALED_L)
    epsilon: Positive = 1.0

    start = 0.0

    @classmethod
    def scaled(cls, dim: int, L: float = 1.0, Delta: float = 1.0) -> Self:
        """Build the chain with epsilon^2 = L Delta / (1824 dim).

        Parameters
        ----------
        dim : int
            The number of coordinates.
        L : float, default 1.0
            The Lipschitz constant of the gradient.
        Delta : float, default 1.0
            A bound on F at the start, above its infimum.

        Returns
        -------
        ZeroChain
            The scaled problem.
        """
        L, Delta = validate_value("L", L, Positive), validate_value("Delta", Delta, Positive)
        epsilon_sq = L * Delta / validate_value("dim", dim, Dimension) / (_UNSCALED_L * _MAX_DECREASE_PER_TERM)
        return cls(dim, L, sqrt(epsilon_sq))

    @property
    def horizon(self) -> int:
        """K (K - 1) / 2. Under `ZeroChainNoise()`, a run is unfinished until then with probability 1 - 1/e or more."""
        return max(1, self.dim * (self.dim - 1) // 2)

    @property
    def length_scale(self) -> float:
        """lam = 152 epsilon / L."""
        return _UNSCALED_L * self.epsilon / self.L

    @property
    def lower_bound(self) -> float:
        return -e * _PHI_LIMIT * self.dim * self.epsilon * self.length_scale

    @property
    def gradient_bound(self) -> float:
        return 23 * self.epsilon * sqrt(self.dim)

    @property
    def _mills_coefficients(self) -> np.ndarray:
        return _fit_mills_ratio()

    def _compute_phi(self, u: Number) -> tuple[Number, Number]:
        """Phi(u) and Phi'(u). The C library's erfc is not vectorised."""
        slope = exp(0.5 - 0.5 * u * u)
        y = multiply_add(_SCALE, reciprocal(min(abs(u), _MAX_ARGUMENT) + _POLE), _SHIFT)
        ratio = 0.0
        for k in range(_DEGREE + 1):
            ratio = multiply_add(ratio, y, self._mills_coefficients[k])
        return where(u < 0, slope * ratio, _PHI_LIMIT - slope * ratio), slope

    def f(self, w: Vector) -> Number:
        previous, total = 1.0, 0.0
        for i in range(len(w)):
            x, sign = w[i] / self.length_scale, copysign(1.0, previous)
            total -= sign * _compute_psi(abs(previous))[0] * self._compute_phi(sign * x)[0]
            previous = x
        return self.epsilon * self.length_scale * total

    def compute_grad_and_norm_sq(self, w: Vector, g: Vector) -> Number:
        # Only one of Psi(x) and Psi(-x) is nonzero. Term i contributes to g[i - 1] and g[i].
        sign, psi, psi_slope, partial_slope, total = 1.0, 1.0, 0.0, 0.0, 0.0
        for i in range(len(w)):
            x = w[i] * (1 / self.length_scale)
            phi, phi_slope = self._compute_phi(sign * x)
            if i:
                g[i - 1] = slope = partial_slope - self.epsilon * psi_slope * phi
                total = multiply_add(slope, slope, total)
            partial_slope = -self.epsilon * psi * phi_slope
            sign = copysign(1.0, x)
            psi, psi_slope = _compute_psi(abs(x))
        g[len(w) - 1] = partial_slope
        return total + partial_slope**2


def _compute_psi(u: Number) -> tuple[Number, Number]:
    """Psi(u) and Psi'(u)."""
    inverse = reciprocal(max(2 * u - 1, 0.01))  # below that, the exponential is 0 already
    psi = exp(1 - inverse**2)
    return psi, 4 * psi * inverse**3


@functools.cache
def _fit_mills_ratio() -> np.ndarray:
    """NormalCDF(-u) / NormalPDF(u) as a polynomial on [-1, 1], highest power first."""

    def compute_ratio(y: float) -> float:
        u = _SCALE / (y - _SHIFT) - _POLE
        return sqrt(pi / 2) * erfc(u / sqrt(2)) * exp(u * u / 2)

    chebyshev = np.polynomial.chebyshev
    return chebyshev.cheb2poly(chebyshev.chebinterpolate(np.vectorize(compute_ratio), _DEGREE))[::-1].copy()
