"""Oracles that draw one new example of a linear model per call, which gives them affine variance."""

from ..engine import Number, Vector, multiply_add, where
from ..exceptions import InputError
from ..problems import LinearModel, MissingLinearModel, NoisyLinearModel, Problem
from ..problems.linear_models import PopulationModel
from ..validation.fields import NonNegative, Probability
from .base import Oracle, ProblemSpecificOracle


class LinearModelOracle(ProblemSpecificOracle, abstract=True):
    """z[0] is the label noise, and the remaining normal draws generate the features."""

    def normals(self, dim: int) -> int:
        return 1 + dim


class CleanFeatures(LinearModelOracle):
    """For `LinearModel`: g = x (x.w - y). The variance is exactly affine if the features' variances are equal.

    Examples
    --------
    >>> variance = ng.oracles.CleanFeatures().variance(ng.problems.LinearModel(dim=3, noise=2))
    >>> round(variance.sigma0**2, 6), round(variance.sigma1**2, 6), variance.kind
    (12.0, 4.0, 'exact')
    """

    problem_type = LinearModel

    def _compute_variance_terms(self, problem: LinearModel) -> tuple[float, float, str]:
        trace, min_curvature = problem.curvatures.sum(), problem.curvatures.min()
        return problem.noise**2 * trace, 1 + trace / min_curvature, "exact" if min_curvature == problem.L else "bound"

    def sample(self, w: Vector, g: Vector, problem: LinearModel, z: Vector) -> None:
        residual = -problem.noise * z[0]
        for i in range(len(g)):
            g[i] = x = problem.feature_stds[i] * z[1 + i]
            residual = multiply_add(x, w[i] - problem.true_weights[i], residual)
        for i in range(len(g)):
            g[i] *= residual


class MissingFeatures(LinearModelOracle):
    """For `MissingLinearModel`: g = z (z.w - y), where z_i is x_i with the problem's probability p, otherwise 0.

    Examples
    --------
    >>> variance = ng.oracles.MissingFeatures().variance(ng.problems.MissingLinearModel(dim=3, p=0.5))
    >>> round(variance.sigma0**2, 6), round(variance.sigma1**2, 6), variance.kind
    (3.0, 7.0, 'exact')
    """

    problem_type = MissingLinearModel

    def _compute_variance_terms(self, problem: MissingLinearModel) -> tuple[float, float, str]:
        d, p = problem.dim, problem.p
        return p * (d * problem.noise**2 + (d - 1) * (1 - p) * problem.true_weights_norm_sq), d - 2 + 3 / p, "exact"

    def sample(self, w: Vector, g: Vector, problem: MissingLinearModel, z: Vector, u: Vector) -> None:
        residual = _draw_missing_features(w, g, problem, z, u, problem.p, 1.0)
        for i in range(len(g)):
            g[i] *= residual


class NoisyFeatures(LinearModelOracle):
    """For `NoisyLinearModel`: g = z (z.w - y), where z is x plus noise with the problem's standard deviation tau.

    Examples
    --------
    >>> variance = ng.oracles.NoisyFeatures().variance(ng.problems.NoisyLinearModel(dim=2, tau=1))
    >>> round(variance.sigma0**2, 6), round(variance.sigma1**2, 6), variance.kind
    (8.0, 3.0, 'exact')
    """

    problem_type = NoisyLinearModel

    def normals(self, dim: int) -> int:
        return 1 + 2 * dim

    def _compute_variance_terms(self, problem: NoisyLinearModel) -> tuple[float, float, str]:
        return _compute_noisy_sigma0_sq(problem, problem.tau), problem.dim + 1, "exact"

    def sample(self, w: Vector, g: Vector, problem: NoisyLinearModel, z: Vector) -> None:
        residual = _draw_noisy_features(w, g, problem, z, problem.tau)
        for i in range(len(g)):
            g[i] *= residual


class Debiased(LinearModelOracle, abstract=True):
    """Corrupted features, with a correction that makes g unbiased for the uncorrupted problem.

    The variance is not exactly affine. Its bound uses ||a + b||^2 <= 2 ||a||^2 + 2 ||b||^2.
    """

    problem_type = LinearModel

    def resolve(self, problem: Problem) -> Oracle:
        super().resolve(problem)
        if (problem.get_parameters()["variances"] != 1).any():
            raise InputError(f"{type(self).__name__} needs features of variance 1, not those of {problem!r}.")
        return self


class DebiasedMissingFeatures(Debiased):
    """For `LinearModel`: g = z (z.w - y) - (1 - p) z^2 w, where z_i is x_i / p with probability p, otherwise 0.

    The features must have variance 1. The last term makes g unbiased.

    Parameters
    ----------
    p : float, default 0.5
        The probability that a feature is observed.

    Examples
    --------
    >>> variance = ng.oracles.DebiasedMissingFeatures(p=0.5).variance(ng.problems.LinearModel(dim=2))
    >>> round(variance.sigma0**2, 6), round(variance.sigma1**2, 6), variance.kind
    (12.0, 11.0, 'bound')
    """

    p: Probability = 0.5

    def _compute_variance_terms(self, problem: LinearModel) -> tuple[float, float, str]:
        d, p = problem.dim, self.p
        w_factor = (d - 1) * (1 - p) / p**2  # the coefficient of ||w||^2
        sigma0_sq = d * problem.noise**2 / p + 2 * w_factor * problem.true_weights_norm_sq
        return sigma0_sq, (d + 2) / p - 1 + 2 * w_factor, "bound"

    def sample(self, w: Vector, g: Vector, problem: LinearModel, z: Vector, u: Vector) -> None:
        residual = _draw_missing_features(w, g, problem, z, u, self.p, 1 / self.p)
        for i in range(len(g)):
            g[i] *= residual - (1 - self.p) * g[i] * w[i]


class DebiasedNoisyFeatures(Debiased):
    """For `LinearModel`: g = z (z.w - y) - tau^2 w, where z is x plus normal noise with standard deviation tau.

    The features must have variance 1. The last term makes g unbiased.

    Parameters
    ----------
    tau : float, default 0.5
        The standard deviation of the noise on each feature.

    Examples
    --------
    >>> variance = ng.oracles.DebiasedNoisyFeatures(tau=1).variance(ng.problems.LinearModel(dim=2))
    >>> round(variance.sigma0**2, 6), round(variance.sigma1**2, 6), variance.kind
    (20.0, 24.0, 'bound')
    """

    tau: NonNegative = 0.5

    def normals(self, dim: int) -> int:
        return 1 + 2 * dim

    def _compute_variance_terms(self, problem: LinearModel) -> tuple[float, float, str]:
        factor = 2 * (problem.dim + 1)
        sigma0_sq = _compute_noisy_sigma0_sq(problem, self.tau) + factor * self.tau**4 * problem.true_weights_norm_sq
        return sigma0_sq, factor * (1 + self.tau**2) ** 2, "bound"

    def sample(self, w: Vector, g: Vector, problem: LinearModel, z: Vector) -> None:
        residual = _draw_noisy_features(w, g, problem, z, self.tau)
        for i in range(len(g)):
            g[i] = g[i] * residual - self.tau**2 * w[i]


def _compute_noisy_sigma0_sq(problem: PopulationModel, tau: float) -> float:
    return problem.dim * ((1 + tau**2) * problem.noise**2 + tau**2 * problem.true_weights_norm_sq)


def _draw_missing_features(
    w: Vector, features: Vector, problem: PopulationModel, z: Vector, u: Vector, p: float, scale: float
) -> Number:
    """Write the observed features to `features`, and return their residual."""
    residual = -problem.noise * z[0]
    for i in range(len(w)):
        mask = where(u[i] < p, scale, 0.0)
        features[i] = mask * z[1 + i]
        residual = multiply_add(z[1 + i], mask * w[i] - problem.true_weights[i], residual)
    return residual


def _draw_noisy_features(w: Vector, features: Vector, problem: PopulationModel, z: Vector, tau: float) -> Number:
    """Write the observed features to `features`, and return their residual."""
    residual = -problem.noise * z[0]
    for i in range(len(w)):
        x, error = z[1 + 2 * i], tau * z[2 + 2 * i]
        features[i] = x + error
        residual += multiply_add(x, w[i] - problem.true_weights[i], error * w[i])
    return residual
