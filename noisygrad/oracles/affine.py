"""Synthetic noise with E||g - gradF||^2 = sigma0^2 + sigma1^2 ||gradF||^2 exactly."""

from math import copysign, cos, exp, expm1, hypot, inf, log, pi, sqrt
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from ..engine import Number, Vector, is_any_lane_set, multiply_add, norm_sq, rsqrt, where
from ..engine.linalg import MIN_ACCURATE_SUM, choose_scale, invert_scale, sum_scaled_squares
from ..problems import Problem
from ..validation.fields import NonNegative
from .base import Oracle, Variance
from .noise_model import NoiseModel


class Affine(Oracle, abstract=True):
    """Base class of the oracles whose variance is exactly sigma0^2 + sigma1^2 ||gradF||^2.

    Parameters
    ----------
    sigma0 : float, default 1.0
        Noise level at a stationary point. sigma0^2 is the total variance over all coordinates.
    sigma1 : float, default 0.0
        Noise level relative to ||gradF||.
    """

    sigma0: NonNegative = 1.0
    sigma1: NonNegative = 0.0

    _example_parameters: ClassVar = {"sigma0": 1.0, "sigma1": 1.5}

    @property
    def is_noise_free(self) -> bool:
        return self.sigma0 == self.sigma1 == 0

    def variance(self, problem: Problem) -> Variance:
        return Variance(self.sigma0, self.sigma1, "exact")

    @property
    def _squared_sigmas(self) -> tuple[float, float]:
        return self.sigma0 * self.sigma0, self.sigma1 * self.sigma1  # ** raises on overflow

    def compute_coordinate_variance(self, grad_sq: Number, dim: int) -> Number:
        """Compute (sigma0^2 + sigma1^2 ||gradF||^2) / dim in a kernel function.

        :meta private:
        """
        return self.sigma0 * self.sigma0 / dim + self.sigma1 * self.sigma1 / dim * grad_sq

    def compute_fast_deviation(self, grad_sq: Number, dim: int) -> Number:
        """Compute the noise's standard deviation, provided that no square overflows or underflows.

        :meta private:
        """
        return sqrt(self.compute_coordinate_variance(grad_sq, dim))

    @property
    def min_accurate_grad_sq(self) -> float:
        """Below this `grad_sq`, the underflow of a square may change `compute_fast_deviation`."""
        if self.sigma0 > 1e-130 * max(1.0, self.sigma1):
            return 0.0
        return MIN_ACCURATE_SUM / min(1.0, max(self.sigma1, 1e-150)) ** 2 if self.sigma1 else inf

    @property
    def max_accurate_grad_sq(self) -> float:
        """Above this `grad_sq`, a square may overflow. It is negative if the square of a sigma is out of range."""
        if max(self.sigma0, self.sigma1) > 1e140 or 0 < self.sigma1 < 1e-140:
            return -1.0
        return 1e307 / max(1.0, self.sigma1) ** 2

    def compute_deviation(self, gradient: Vector, grad_sq: Number, dim: int) -> Number:
        """Compute the noise's standard deviation over the whole range of float64.

        :meta private:
        """
        low, high = self.min_accurate_grad_sq, self.max_accurate_grad_sq
        if not ((low and is_any_lane_set(grad_sq < low)) or is_any_lane_set(grad_sq > high)):
            return self.compute_fast_deviation(grad_sq, dim)
        is_out_of_range = (grad_sq < low) | (grad_sq > high)
        # Runs that have converged with sigma0 = 0 stay on this path, so all SIMD lanes share one square root.
        scale = choose_scale(grad_sq)
        mean_square = sum_scaled_squares(gradient, scale) * (1 / len(gradient))
        root = sqrt(where(is_out_of_range, mean_square, self.compute_coordinate_variance(grad_sq, dim)))
        rescaled = self.sigma1 * sqrt(len(gradient) / dim) * (root * invert_scale(scale))
        if self.sigma0:
            rescaled = _compute_hypot(rescaled, self.sigma0 / sqrt(dim))
        return where(is_out_of_range, rescaled, root)


def _compute_hypot(a: Number, b: float) -> Number:
    """sqrt(a^2 + b^2). `math.hypot` would process one SIMD lane at a time."""
    scale = choose_scale(a * a + b * b)
    return sqrt((scale * a) ** 2 + (scale * b) ** 2) * invert_scale(scale)


class Gaussian(Affine):
    """Normal noise: g = gradF + sqrt(sigma0^2 + sigma1^2 ||gradF||^2) z / sqrt(d), with z standard normal.

    Parameters
    ----------
    sigma0 : float, default 1.0
        Noise level at a stationary point. sigma0^2 is the total variance over all coordinates.
    sigma1 : float, default 0.0
        Noise level relative to ||gradF||.

    Examples
    --------
    At w = 2 on F = w^2 / 2, the mean is 2 and the standard deviation is sqrt(3^2 + 2^2 2^2) = 5.

    >>> g = ng.oracles.Gaussian(sigma0=3, sigma1=2).bind(ng.problems.Quadratic(), seeds=10_000)([2.0])
    >>> round(g.mean()), round(g.std())
    (2, 5)
    """

    def describe_noise(self) -> NoiseModel:
        return NoiseModel(*self._squared_sigmas, family="normal")

    def build_batch_equivalent(self, size: int) -> Oracle:
        return self.replace(sigma0=self.sigma0 / sqrt(size), sigma1=self.sigma1 / sqrt(size))

    def sample(self, g: Vector, grad_sq: Number, z: Vector) -> None:
        deviation = self.compute_deviation(g, grad_sq, len(g))
        for i in range(len(g)):
            g[i] = multiply_add(deviation, z[i], g[i])


class Sphere(Affine):
    """Adds noise of norm sqrt(sigma0^2 + sigma1^2 ||gradF||^2) in a uniformly random direction.

    Parameters
    ----------
    sigma0 : float, default 1.0
        Noise level at a stationary point. sigma0^2 is the total variance over all coordinates.
    sigma1 : float, default 0.0
        Noise level relative to ||gradF||.

    Examples
    --------
    The noise has the same norm on every draw, here sqrt(12^2 + ||(3, 4)||^2).

    >>> g = ng.oracles.Sphere(sigma0=12, sigma1=1).bind(ng.problems.Quadratic(dim=2), seeds=3)([3.0, 4.0])
    >>> np.linalg.norm(g - [3, 4], axis=1).round(6)
    array([13., 13., 13.])
    """

    def describe_noise(self) -> NoiseModel:
        return NoiseModel(*self._squared_sigmas, z_sphere_weight=1.0, family="sphere")

    def bound_draw_norm(self, problem: Problem) -> float:
        gamma = problem.gradient_bound
        return inf if gamma is None else gamma + hypot(self.sigma0, self.sigma1 * gamma)

    def sample(self, g: Vector, grad_sq: Number, z: Vector) -> None:
        z_norm_sq = norm_sq(z)
        scale = where(z_norm_sq > 0, self.compute_deviation(g, grad_sq, 1) * rsqrt(z_norm_sq), 0.0)
        for i in range(len(g)):
            g[i] += scale * z[i]


class StudentT(Affine):
    """As Gaussian, with independent Student t coordinates scaled to variance 1.

    Parameters
    ----------
    sigma0 : float, default 1.0
        Noise level at a stationary point. sigma0^2 is the total variance over all coordinates.
    sigma1 : float, default 0.0
        Noise level relative to ||gradF||.
    df : float, default 5.0
        Degrees of freedom, greater than 2. Moments of order `df` and higher are infinite.

    Examples
    --------
    >>> ng.oracles.StudentT(sigma0=2, sigma1=0.5, df=3).variance(ng.problems.Quadratic())
    Variance(sigma0=2.0, sigma1=0.5, kind='exact')
    """

    df: Annotated[float, Meta(gt=2, le=1e12, description="a finite number above 2, so that the variance exists")] = 5.0

    def describe_noise(self) -> NoiseModel:
        return NoiseModel(*self._squared_sigmas, z_excess_kurtosis=6 / (self.df - 4) if self.df > 4 else inf)

    def uniforms(self, dim: int) -> int:
        return 2 * dim

    def sample(self, g: Vector, grad_sq: Number, u: Vector) -> None:
        deviation = self.compute_deviation(g, grad_sq, len(g))
        for i in range(len(g)):
            # The Box-Muller method for Student's t distribution: a radius and an angle, with no rejection.
            radius = sqrt((self.df - 2) * expm1(-2 / self.df * log(u[2 * i])))
            g[i] += deviation * radius * cos(pi * u[2 * i + 1])


class Pareto(Affine):
    """As Gaussian, with independent coordinates of random sign and P(|x| > s) = s^-alpha for s >= 1.

    For alpha > 2 they are scaled to variance 1. Otherwise the variance is infinite, and the sigmas only set the scale.

    Parameters
    ----------
    sigma0 : float, default 1.0
        Noise level at a stationary point. sigma0^2 is the total variance over all coordinates.
    sigma1 : float, default 0.0
        Noise level relative to ||gradF||.
    alpha : float, default 1.5
        Tail index, greater than 1. Moments of order `alpha` and higher are infinite.

    Examples
    --------
    >>> [ng.oracles.Pareto(alpha=alpha).variance(ng.problems.Quadratic()).kind for alpha in (1.5, 2, 3)]
    ['infinite', 'infinite', 'exact']
    """

    alpha: Annotated[float, Meta(gt=1, le=1e12, description="a finite number above 1, so that the mean exists")] = 1.5

    _example_parameters: ClassVar = {"sigma0": 1.0, "sigma1": 1.5, "alpha": 6.0}

    @property
    def pareto_scale(self) -> float:
        """The minimum magnitude of a coordinate of z, which gives it variance 1 if alpha > 2."""
        return sqrt(1 - 2 / self.alpha) if self.alpha > 2 else 1.0

    def variance(self, problem: Problem) -> Variance:
        return Variance(self.sigma0, self.sigma1, "exact" if self.alpha > 2 or self.is_noise_free else "infinite")

    def describe_noise(self) -> NoiseModel | None:
        kurtosis = self.pareto_scale**4 * self.alpha / (self.alpha - 4) if self.alpha > 4 else inf
        return NoiseModel(*self._squared_sigmas, z_excess_kurtosis=kurtosis - 3) if self.alpha > 2 else None

    def sample(self, g: Vector, grad_sq: Number, u: Vector) -> None:
        scale = self.pareto_scale * self.compute_deviation(g, grad_sq, len(g))
        for i in range(len(g)):
            v = 2 * u[i] - 1
            g[i] += scale * copysign(exp(-1 / self.alpha * log(abs(v))), v)


class Rescaling(Affine, abstract=True):
    """g = X gradF + sigma0 z / sqrt(d), where the scalar X has mean 1 and variance sigma1^2."""

    def normals(self, dim: int) -> int:
        return dim if self.sigma0 else 0

    def uniforms(self, dim: int) -> int:
        return 1

    def describe_noise(self) -> NoiseModel:
        sigma0_sq, sigma1_sq = self._squared_sigmas
        return NoiseModel(sigma0_sq, multiplicative_variance=sigma1_sq, family="normal")

    def bound_draw_norm(self, problem: Problem) -> float:
        outcomes = self.describe_noise().factor_outcomes
        if self.is_noise_free or self.sigma0 or outcomes is None or problem.gradient_bound is None:
            return super().bound_draw_norm(problem)
        return problem.gradient_bound * max(abs(factor) for _, factor in outcomes)

    def _rescale_gradient(self, g: Vector, factor: Number, z: Vector, offset: int) -> None:
        deviation = self.sigma0 / sqrt(len(g))
        for i in range(len(g)):
            g[i] = factor * g[i] + deviation * z[offset + i] if self.sigma0 else factor * g[i]


class Multiplicative(Rescaling):
    """Multiplicative noise: g = (1 + sigma1 xi) gradF + sigma0 z / sqrt(d), with a scalar xi of mean 0 and variance 1.

    Parameters
    ----------
    sigma0 : float, default 1.0
        Noise level at a stationary point. sigma0^2 is the total variance over all coordinates.
    sigma1 : float, default 0.0
        Noise level relative to ||gradF||.
    law : {"gaussian", "sign"}, default "gaussian"
        The distribution of xi: standard normal, or -1 and 1 with equal probability.

    Examples
    --------
    >>> oracle = ng.oracles.Multiplicative(sigma0=0, sigma1=0.5, law="sign")
    >>> np.unique(oracle.bind(ng.problems.Quadratic(), seeds=100)([2.0]))
    array([1., 3.])
    """

    law: Literal["gaussian", "sign"] = "gaussian"

    @property
    def is_sign(self) -> bool:
        """Whether xi is a random sign."""
        return self.law == "sign"

    def describe_noise(self) -> NoiseModel:
        model, outcomes = super().describe_noise(), ((0.5, 1 + self.sigma1), (0.5, 1 - self.sigma1))
        return model._replace(xi_excess_kurtosis=-2.0, factor_outcomes=outcomes) if self.is_sign else model

    def normals(self, dim: int) -> int:
        return 1 + super().normals(dim)

    def sample(self, g: Vector, z: Vector) -> None:
        xi = copysign(1.0, z[0]) if self.is_sign else z[0]
        self._rescale_gradient(g, 1 + self.sigma1 * xi, z, 1)


class TwoPoint(Rescaling):
    """A two-valued factor: g = X gradF + sigma0 z / sqrt(d), where X is rarely large and mostly -e.

    X = 1 + sigma1^2 / (1 + e) with probability p = 1 / (1 + sigma1^2 / (1 + e)^2), otherwise X = -e.
    From Faw et al. (2023), Proposition 13.

    Parameters
    ----------
    sigma0 : float, default 1.0
        Noise level at a stationary point. sigma0^2 is the total variance over all coordinates.
    sigma1 : float, default 0.0
        Noise level relative to ||gradF||.
    e : float, default 0.0
        The magnitude of the negative outcome of X.

    Examples
    --------
    >>> oracle = ng.oracles.TwoPoint(sigma0=0, sigma1=3, e=0.5)
    >>> np.unique(oracle.bind(ng.problems.Quadratic(), seeds=100)([1.0])), oracle.p
    (array([-0.5,  7. ]), 0.2)
    """

    e: NonNegative = 0.0

    @property
    def p(self) -> float:
        """The probability of the large outcome of X."""
        odds_root = self.sigma1 / (1 + self.e)
        return 1 / (1 + odds_root * odds_root)

    @property
    def large_factor(self) -> float:
        """The large outcome of X."""
        excess = self.sigma1 * self.sigma1 / (1 + self.e)
        return 1 + (excess if excess < inf else self.sigma1 / (1 + self.e) * self.sigma1)

    def describe_noise(self) -> NoiseModel:
        model, odds_root = super().describe_noise(), self.sigma1 / (1 + self.e) or 1.0
        skewness = odds_root - 1 / odds_root
        return model._replace(
            xi_skewness=skewness,
            xi_excess_kurtosis=skewness * skewness - 2,
            rare_event_probability=self.p,
            factor_outcomes=((self.p, self.large_factor), (1 - self.p, -self.e)),
        )

    def sample(self, g: Vector, z: Vector, u: Vector) -> None:
        self._rescale_gradient(g, where(u[0] < self.p, self.large_factor, -self.e), z, 0)
