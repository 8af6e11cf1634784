"""Bounds whose constants were derived for this project. Their proofs are in docs/bounds.md."""

from typing import NamedTuple

import numpy as np

from ...optimizers import SGD, AdaGradNorm, DelayedAdaGradNorm
from ..linear_system import get_noise_model
from .assumptions import STANDARD, Assumption, method, require_assumptions
from .base import Bound, FailureProbability, Statistic
from .setting import Setting


class TunedSGDBound(Bound):
    """Bounds the mean of avg_grad_sq by 2 Delta / (eta T) + L eta sigma0^2, for SGD with eta <= 1 / (L (1 + sigma1^2)).

    Examples
    --------
    >>> parts = ng.problems.Quadratic(), ng.oracles.Gaussian(1, 1), ng.optimizers.TunedSGD()
    >>> print(*(f"{value:.3g}" for value in ng.theory.TunedSGDBound().value(*parts, steps=[1e4, 1e6])))
    0.02 0.002
    """

    title = "the SGD bound"
    source = "noisygrad, extending Ghadimi and Lan (2013) to affine variance"
    assumptions = (
        *STANDARD,
        *method(SGD),
        Assumption(
            "η ≤ 1/(L(1 + σ₁²))",
            lambda s: s.eta * s.L * s.D1 <= 1 + 1e-12,  # TunedSGD can equal the limit, up to rounding
            "η = {s.eta:g}, L = {s.L:g} and σ₁ = {s.sigma1:g}",
        ),
    )

    def formula(self, s: Setting) -> float:
        return 2 * s.Delta / (s.eta * s.T) + s.L * s.eta * s.sigma0**2


class Terms(NamedTuple):
    """E sum ||gradF||^2 / b_{t-1} <= S, and E b_T <= B."""

    S: float
    B: float


class SelfBounding(Bound, abstract=True):
    """(E sqrt M_T)^2 <= S B / T. With `delta`, M_T <= S B / (T delta^2) with probability at least 1 - delta."""

    delta: FailureProbability | None = None

    def _compute_constants(self, s: Setting) -> tuple[float, float]:
        """The A and k in S = A + k ln(B / b0)."""
        raise NotImplementedError

    @property
    def statistic(self) -> Statistic:
        if self.delta is None:
            return Statistic("avg_grad_sq", "root_mean")
        return Statistic("avg_grad_sq", "quantile", 1 - self.delta)

    def terms(self, s: Setting) -> Terms:
        """Compute the two factors of the bound S B / T.

        Parameters
        ----------
        s : Setting
            The parts, the horizon and the constants.

        Returns
        -------
        Terms
            S, which bounds E sum ||gradF||^2 / b_{t-1}, and B, which bounds E b_T.
        """
        require_assumptions(self.title, self.assumptions, s)
        A, k = self._compute_constants(s)
        noise_term = np.hypot(s.b0, s.sigma0 * np.sqrt(s.T))
        # B solves x = noise_term + D1 (A + k ln(x / b0)). The right side is concave, so Newton iterates
        # that start above the root stay above it.
        B = 2 * (noise_term + s.D1 * (A + k * np.log(1 + 2 * s.D1 * k / s.b0))) + 2 * s.D1 * k
        for _ in range(100):
            next_B = B - (B - noise_term - s.D1 * (A + k * np.log(B / s.b0))) / (1 - s.D1 * k / B)
            if not next_B < B:
                break
            B = next_B
        return Terms(A + k * np.log(B / s.b0), B)

    def formula(self, s: Setting) -> float:
        S, B = self.terms(s)
        return S * B / s.T / np.square(self.delta or 1.0)


class TheoremA(SelfBounding):
    """Bounds AdaGrad-Norm under affine variance, for any eta and b0: of order ln T / sqrt T, or 1 / T if sigma0 = 0.

    Parameters
    ----------
    delta : float, optional
        If given, the bound holds for avg_grad_sq with probability at least 1 - delta. By default it bounds
        (E sqrt avg_grad_sq)^2.

    Examples
    --------
    >>> parts = ng.problems.Quadratic(), ng.oracles.Gaussian(1, 1), ng.optimizers.AdaGradNorm()
    >>> print(*(f"{value:.3g}" for value in ng.theory.TheoremA().value(*parts, steps=[1e4, 1e6])))
    1.38 0.0774
    """

    title = "Theorem A"
    source = "noisygrad, with the telescoping idea of Wang, Zhang, Ma and Chen (2023)"
    assumptions = (*STANDARD, *method(AdaGradNorm))

    def _compute_constants(self, s: Setting) -> tuple[float, float]:
        A = 4 * s.Delta / s.eta + (2 * s.sigma0**2 + 2 * s.D1 * s.G1**2 + 8 * (s.D1 * s.L * s.eta) ** 2) / s.b0
        return A, 4 * s.L * s.eta


class TheoremB(SelfBounding):
    """Bounds the delayed form of AdaGrad-Norm, provided that b0 >= 2 eta L (1 + sigma1^2).

    Parameters
    ----------
    delta : float, optional
        If given, the bound holds for avg_grad_sq with probability at least 1 - delta. By default it bounds
        (E sqrt avg_grad_sq)^2.

    Examples
    --------
    >>> parts = ng.problems.Quadratic(), ng.oracles.Gaussian(1, 1), ng.optimizers.DelayedAdaGradNorm(b0=4)
    >>> print(*(f"{value:.3g}" for value in ng.theory.TheoremB().value(*parts, steps=[1e4, 1e6])))
    0.159 0.0199
    """

    title = "Theorem B"
    source = "noisygrad, for the method of Li and Orabona (2019)"
    assumptions = (
        *STANDARD,
        *method(DelayedAdaGradNorm),
        Assumption(
            "b₀ ≥ 2ηL(1 + σ₁²)",
            lambda s: s.b0 >= 2 * s.eta * s.L * s.D1 * (1 - 1e-12),
            "b₀ = {s.b0:g}, η = {s.eta:g}, L = {s.L:g} and σ₁ = {s.sigma1:g}",
        ),
    )

    def _compute_constants(self, s: Setting) -> tuple[float, float]:
        return 2 * s.Delta / s.eta + 2 * s.L * s.eta * _bound_max_noise_sq(s) / s.b0**2, 2 * s.L * s.eta


def _bound_max_noise_sq(s: Setting) -> float:
    """A bound on E max_t ||n_t||^2, where n_t is the part of the noise that sigma0 accounts for."""
    family = noise.family if (noise := get_noise_model(s.oracle)) else None
    if family == "sphere":
        return s.sigma0**2
    if family == "normal":
        return s.sigma0**2 * (2 * np.log(2) + 4 * np.log(s.T) / s.problem.dim)
    return s.sigma0**2 * s.T
