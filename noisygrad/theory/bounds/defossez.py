"""Coordinate-wise AdaGrad and Adam, in the forms that Défossez, Bottou, Bach and Usunier analyse."""

import numpy as np

from ...optimizers import DefossezAdaGrad, DefossezAdam
from .assumptions import BOUNDED_DRAWS, STANDARD, Assumption, method
from .base import Bound
from .setting import Setting


class DefossezBound(Bound):
    """Bounds the mean of avg_grad_sq for `DefossezAdaGrad` and `DefossezAdam`, if every draw is bounded.

    For AdaGrad it is of order ln T / sqrt T. For Adam it converges to a positive constant that depends on beta2.

    Examples
    --------
    >>> parts = ng.problems.Cauchy(), ng.oracles.Sphere(1, 1), ng.optimizers.DefossezAdaGrad()
    >>> print(*(f"{value:.3g}" for value in ng.theory.DefossezBound().value(*parts, steps=[1e4, 1e6])))
    7.77 0.887
    """

    title = "the bound after Défossez et al."
    source = "noisygrad, following the analysis of Défossez, Bottou, Bach and Usunier"
    assumptions = (
        *STANDARD,
        BOUNDED_DRAWS,
        *method(DefossezAdaGrad, DefossezAdam),
        Assumption("there is no momentum", lambda s: s.optimizer.beta1 == 0, "β₁ = {s.optimizer.beta1:g}"),
    )

    def formula(self, s: Setting) -> float:
        d, eps = s.problem.dim, s.optimizer.eps
        R = s.oracle.bound_draw_norm(s.problem) + np.sqrt(eps)
        if isinstance(s.optimizer, DefossezAdaGrad):
            noise_term = (4 * d * R**2 + s.eta * d * R * s.L) * np.log1p(s.T * R**2 / eps)
            return (2 * R * s.Delta / s.eta + noise_term) / np.sqrt(s.T)
        decay_rate = 1 - s.optimizer.beta2
        C = 4 * d * R**2 / np.sqrt(decay_rate) + s.eta * d * R * s.L / decay_rate
        constant_term = -np.log(s.optimizer.beta2)
        return 2 * R * s.Delta / (s.eta * s.T) + C * (np.log1p(R**2 / (decay_rate * eps)) / s.T + constant_term)
