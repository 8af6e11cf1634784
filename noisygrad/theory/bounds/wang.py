"""Wang, Zhang, Ma and Chen (COLT 2023). Their D0 is sigma0^2, their D1 is 1 + sigma1^2, and their nu_0 is b0^2."""

import math

import numpy as np

from ...optimizers import AdaGradNorm
from .assumptions import STANDARD, Assumption, method
from .base import MinimumBound
from .setting import Setting


def _compute_C1(s: Setting) -> float:
    # The paper has the gradient at w_0 here, which is read as w_1.
    numerator = s.D1 * s.G1**2 / 2 + (2 * s.D1**2 + s.D1) * (s.L * s.eta) ** 2 + s.sigma0**2 / 2
    return 4 * (s.Delta / s.eta + numerator / s.b0 - s.L * s.eta * np.log(s.b0))


class WangBound(MinimumBound):
    """Bounds AdaGrad-Norm by ln T / sqrt T for any sigma1, and by 1 / T if sigma0 = 0.

    Parameters
    ----------
    delta : float, default 0.5
        The failure probability: the bound holds for min_grad_sq with probability at least 1 - delta.

    References
    ----------
    .. [1] Wang, Zhang, Ma and Chen, COLT 2023, Theorem 2.

    Examples
    --------
    >>> parts = ng.problems.Quadratic(), ng.oracles.Gaussian(1, 1), ng.optimizers.AdaGradNorm()
    >>> print(*(f"{value:.3g}" for value in ng.theory.WangBound().value(*parts, steps=[1e4, 1e6])))
    37.7 1.22
    """

    title = "the bound of Wang et al."
    source = "Wang, Zhang, Ma and Chen (2023), Theorem 2"
    assumptions = (
        *STANDARD,
        *method(AdaGradNorm),
        Assumption("its constant C₁ is positive", lambda s: _compute_C1(s) > 0, "b₀ = {s.b0:g} is too large for that"),
    )

    def formula(self, s: Setting) -> float:
        C1, C2 = _compute_C1(s), 2 * s.L * s.eta
        C3 = 4 * s.D1 * C1 + 48 * C2 * s.D1 * np.log(4 * C2 * s.D1 + math.e) + 2 * s.b0
        R = 2 * s.sigma0 * np.sqrt(2 * s.T) + C3
        return R * (C1 + 2 * C2 * np.log(R)) / (s.T * self.delta**2)
