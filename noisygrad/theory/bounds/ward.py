"""Ward, Wu and Bottou. Numbering follows the version in JMLR 21 (2020)."""

import numpy as np

from ...optimizers import AdaGradNorm
from .assumptions import BOUNDED_GRADIENT, NO_NOISE, SMOOTH, STANDARD, method
from .base import Bound, MinimumBound, Statistic
from .setting import Setting


class WardBound(MinimumBound):
    """Bounds AdaGrad-Norm by ln T / sqrt T, if ||gradF|| <= gamma everywhere.

    The paper's variance bound is taken to be sigma0^2 + sigma1^2 gamma^2.

    Parameters
    ----------
    delta : float, default 0.5
        The failure probability: the bound holds for min_grad_sq with probability at least 1 - delta.

    References
    ----------
    .. [1] Ward, Wu and Bottou, JMLR 21, 2020, Theorem 2.1.

    Examples
    --------
    >>> parts = ng.problems.Cauchy(), ng.oracles.Gaussian(1, 1), ng.optimizers.AdaGradNorm()
    >>> print(*(f"{value:.3g}" for value in ng.theory.WardBound().value(*parts, steps=[1e4, 1e6])))
    14.4 1.92
    """

    title = "the bound of Ward et al."
    source = "Ward, Wu and Bottou (2020), Theorem 2.1"
    assumptions = (*STANDARD, BOUNDED_GRADIENT, *method(AdaGradNorm))

    def formula(self, s: Setting) -> float:
        gamma, delta = np.float64(s.problem.gradient_bound), self.delta
        sigma = np.hypot(s.sigma0, s.sigma1 * gamma)
        Q = s.Delta / s.eta + (4 * sigma + s.eta * s.L) / 2 * np.log(20 * s.T * (gamma**2 + sigma**2) / s.b0**2 + 10)
        return min(
            (2 * s.b0 / s.T + 4 * (gamma + sigma) / np.sqrt(s.T)) * Q / delta**1.5,
            (8 * Q / delta + 2 * s.b0) * 4 * Q / (s.T * delta) + 8 * Q * sigma / (delta**1.5 * np.sqrt(s.T)),
        )


class WardNoiseFreeBound(Bound):
    """Bounds min_grad_sq of AdaGrad-Norm by 1 / T without noise, for any eta and b0 and for unbounded gradients.

    References
    ----------
    .. [1] Ward, Wu and Bottou, JMLR 21, 2020, Theorem 2.2.

    Examples
    --------
    >>> parts = ng.problems.Quadratic(), ng.oracles.Gaussian(0, 0), ng.optimizers.AdaGradNorm()
    >>> print(*(f"{value:.3g}" for value in ng.theory.WardNoiseFreeBound().value(*parts, steps=[1e4, 1e6])))
    0.0002 2e-06
    """

    title = "the noise-free bound of Ward et al."
    source = "Ward, Wu and Bottou (2020), Theorem 2.2"
    statistic = Statistic("min_grad_sq")
    assumptions = (*SMOOTH, NO_NOISE, *method(AdaGradNorm))

    def formula(self, s: Setting) -> float:
        if s.b0 >= (eta_L := s.eta * s.L):
            K = 4 * (s.Delta / s.eta) ** 2 + 2 * s.b0 * s.Delta / s.eta
        else:
            C = 1 + 2 * np.log(eta_L / s.b0)
            K = 2 * s.L * s.Delta + (2 * s.Delta / s.eta + eta_L * C) ** 2 + eta_L**2 * (1 + C) - s.b0**2
        return K / (s.T - 2) if s.T > 2 else np.inf
