"""Functions on which the worst-case rate 1 / sqrt T is attained. Their oracle is `SignNoise`."""

from math import sqrt
from typing import Annotated, Self

import numpy as np
from msgspec import Meta

from ..engine import Number, Vector, fill_vector
from ..validation.fields import Count, Dimension, NonNegative, Positive, validate_value
from .base import Problem
from .stable_math import clamp_magnitude

_MAX_SUMMED_TERMS = 10**6


class SlowTail(Problem):
    """F = (1 + x^2)^(-a/2) / a, where x is the first coordinate. Its infimum, 0, is not attained.

    With dim=2 and `SignNoise` in the unused coordinate, AdaGrad-Norm's metrics tend to the log-log slope
    -(a + 1) / (a + 2).

    Parameters
    ----------
    a : float, default 0.1
        The decay exponent, above 0 and at most 1.
    dim : int, default 1
        The number of coordinates.

    Examples
    --------
    >>> problem = ng.problems.SlowTail(a=1)
    >>> print(problem.value([0.75]).round(4), problem.gradient([0.75]).round(4))
    0.8 [-0.384]
    """

    a: Annotated[float, Meta(ge=1e-100, le=1, description="a number above 0 and at most 1")] = 0.1
    dim: Dimension = 1

    L = 1.0
    minimum = 0.0

    @property
    def gradient_bound(self) -> float:
        """The largest magnitude of the derivative, at x^2 = 1 / (1 + a)."""
        return (1 + 1 / (1 + self.a)) ** (-self.a / 2 - 1) / sqrt(1 + self.a)

    def f(self, w: Vector) -> Number:
        return max(abs(w[0]), sqrt(1 + clamp_magnitude(w[0]) ** 2)) ** -self.a / self.a

    def compute_grad_and_norm_sq(self, w: Vector, g: Vector) -> Number:
        fill_vector(g, 0.0)
        x = clamp_magnitude(w[0])
        g[0] = slope = -x * (1 + x**2) ** (-0.5 * self.a - 1)
        return slope**2


class HuberRamp(Problem):
    """F(x, y) = L x^2 / 2 for |x| <= e / L, and e |x| - e^2 / (2 L) beyond, with e^2 = Delta / (H + 1 / (2 L)).

    It starts at F = Delta, from where step sizes that sum to at most H do not leave the linear region. With `SignNoise`
    in y, ||gradF||^2 is then e^2 at every step of every run. `for_sgd` and `for_adagrad_norm` compute H for a horizon.

    Parameters
    ----------
    H : float, default 10.0
        A bound on the sum of the step sizes.
    L : float, default 1.0
        The Lipschitz constant of the gradient.
    Delta : float, default 1.0
        F at the start.

    Examples
    --------
    >>> problem = ng.problems.HuberRamp(H=3.5)
    >>> print(problem.value(problem.start).round(4), problem.gradient(problem.start).round(4))
    1.0 [0.5 0. ]
    """

    H: NonNegative = 10.0
    L: Positive = 1.0
    Delta: Positive = 1.0

    dim = 2
    minimum = 0.0
    convex = True

    @classmethod
    def for_sgd(cls, steps: int, eta: float, *, L: float = 1.0, Delta: float = 1.0) -> Self:
        """Build the ramp for SGD with a constant step size. With a schedule, pass H = eta_1 + ... + eta_{T-1} instead.

        Parameters
        ----------
        steps : int
            The horizon T.
        eta : float
            The step size.
        L : float, default 1.0
            The Lipschitz constant of the gradient.
        Delta : float, default 1.0
            F at the start, above its infimum.

        Returns
        -------
        HuberRamp
            The problem on which no run leaves the linear region within `steps`.
        """
        return cls((validate_value("steps", steps, Count) - 1) * validate_value("eta", eta, Positive), L, Delta)

    @classmethod
    def for_adagrad_norm(
        cls, steps: int, sigma0: float = 1.0, eta: float = 1.0, b0: float = 1.0, *, L: float = 1.0, Delta: float = 1.0
    ) -> Self:
        """Build the ramp for AdaGrad-Norm, whose step size at t is at most eta / sqrt(b0^2 + t sigma0^2).

        Parameters
        ----------
        steps : int
            The horizon T.
        sigma0 : float, default 1.0
            The oracle's noise level.
        eta, b0 : float, default 1.0
            The optimizer's parameters.
        L : float, default 1.0
            The Lipschitz constant of the gradient.
        Delta : float, default 1.0
            F at the start, above its infimum.

        Returns
        -------
        HuberRamp
            The problem on which no run leaves the linear region within `steps`.
        """
        update_count = validate_value("steps", steps, Count) - 1
        noise_ratio = (validate_value("sigma0", sigma0, NonNegative) / validate_value("b0", b0, Positive)) ** 2
        summed_count = min(update_count, _MAX_SUMMED_TERMS)
        total = (1 / np.sqrt(1 + noise_ratio * np.arange(1, summed_count + 1))).sum()
        # The terms are convex in t, so the integral from t - 1/2 to t + 1/2 is a tight upper bound on each.
        root_sum = sqrt(1 + noise_ratio * (update_count + 0.5)) + sqrt(1 + noise_ratio * (summed_count + 0.5))
        total += 2 * (update_count - summed_count) / root_sum
        return cls(validate_value("eta", eta, Positive) / b0 * total, L, Delta)

    @property
    def gradient_bound(self) -> float:
        """e, the slope of the ramp."""
        return sqrt(self.Delta / (self.H + 0.5 / self.L))

    @property
    def start(self) -> tuple[float, float]:
        return self.gradient_bound * (1 / self.L + self.H), 0.0

    def f(self, w: Vector) -> Number:
        slope = clamp_magnitude(self.L * w[0], self.gradient_bound)
        return slope * (w[0] - 0.5 * slope / self.L)

    def compute_grad_and_norm_sq(self, w: Vector, g: Vector) -> Number:
        g[0] = slope = clamp_magnitude(self.L * w[0], self.gradient_bound)
        g[1] = 0.0
        return slope**2
