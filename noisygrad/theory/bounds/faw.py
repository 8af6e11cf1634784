"""Faw, Tziotis, Caramanis, Mokhtari, Shakkottai and Ward (COLT 2022). Numbering follows the COLT version."""

import math
from dataclasses import dataclass

import numpy as np

from ...optimizers import AdaGradNorm
from .assumptions import STANDARD, Assumption, method, require_assumptions
from .base import MinimumBound
from .setting import Setting

PAPER = "Faw, Tziotis, Caramanis, Mokhtari, Shakkottai and Ward (2022)"
ASSUMPTIONS = (*STANDARD, *method(AdaGradNorm))


@dataclass(frozen=True)
class FawLemmas:
    """The constants in the proof of Faw et al., and the intermediate bounds of its lemmas.

    Parameters
    ----------
    s : Setting
        AdaGrad-Norm on a smooth problem under affine variance.

    References
    ----------
    .. [1] Faw, Tziotis, Caramanis, Mokhtari, Shakkottai and Ward, "The Power of Adaptivity in SGD", COLT 2022.

    Examples
    --------
    >>> lemmas = ng.theory.FawLemmas(ng.theory.Setting.of("Quadratic", ng.oracles.Gaussian(1, 1), "AdaGradNorm"))
    >>> print(lemmas.c0, lemmas.n_comp)
    2.5 24.0
    """

    s: Setting

    def __post_init__(self) -> None:
        require_assumptions("The proof of Faw et al.", ASSUMPTIONS, self.s)

    @property
    def c0(self) -> float:
        """The coefficient of rho_t in the descent lemma, 2 sigma0 eta + L eta^2 / 2."""
        return 2 * self.s.sigma0 * self.s.eta + self.s.L * self.s.eta**2 / 2

    @property
    def n_comp(self) -> float:
        """The number of good times that compensate for each bad time."""
        return max(8 * np.ceil(4 * self.s.sigma1 - 1), 0)

    @property
    def log_f(self) -> float:
        """The paper's ln f(T), which bounds the expected sum of ||g_t||^2 / b_t^2."""
        s = self.s
        return np.log(math.e + s.T * (s.sigma0**2 + s.D1 * (s.G1 + s.eta * s.L * s.T) ** 2) / s.b0**2)

    @property
    def ell(self) -> float:
        """The logarithmic factor 2 ln T + `log_f`."""
        return 2 * np.log(self.s.T) + self.log_f

    @property
    def c1(self) -> float:
        """The constant c1, which is `c0` plus the cost of compensating for bad times."""
        s, n = self.s, self.n_comp
        ca = self.c0 + 128 * s.eta * s.sigma1**2 * s.G1 * (s.sigma1 > 1 / 8)
        return ca + s.L * s.eta**2 * n * (n / 8 + 2) * (64 * s.sigma1**2 + 8192 * s.sigma1**4 + 2)

    @property
    def c2(self) -> float:
        """The leading constant of `grad_sq_sum`."""
        s = self.s
        initial_term = s.b0**2 + s.sigma0**2 + self._gradient_factor * (s.G1**2 + (s.eta * s.L) ** 2)
        return max(initial_term, 512 * ((s.Delta + self.c1) / s.eta) ** 2)

    @property
    def J(self) -> float:
        """The term of the final bounds that depends on G1 + eta L."""
        return np.sqrt(self._gradient_factor) * (self.s.G1 + self.s.eta * self.s.L)

    @property
    def _gradient_factor(self) -> float:
        return 32 * (1 + 8 * (self.n_comp + 1) * self.s.sigma1**2)

    @property
    def bad_times(self) -> float:
        """Lemma 26: a bound on the expected number of bad times."""
        return 64 * self.s.sigma1**2 * self.log_f

    def grad_sq_sum(self, rounds: float = np.inf) -> float:
        """Compute the bound c2 T^x ell^y on E sum ||gradF||^2, from Lemmas 13 and 31.

        Each round of recursive improvement maps (x, y) to ((x + 2) / 3, (y + 5) / 3), from (2, 1) towards (1, 5/2).

        Parameters
        ----------
        rounds : int or float, default inf
            The number of rounds.

        Returns
        -------
        float
            The bound after that many rounds.
        """
        remainder = 3.0**-rounds
        return self.c2 * self.s.T ** (1 + remainder) * self.ell ** (2.5 - 1.5 * remainder)


class FawBound(MinimumBound):
    """Bounds AdaGrad-Norm by 1 / sqrt T up to logarithms, for any sigma1. It is vacuous at any T that can be simulated.

    Parameters
    ----------
    delta : float, default 0.5
        The failure probability: the bound holds for min_grad_sq with probability at least 1 - delta.

    References
    ----------
    .. [1] Faw, Tziotis, Caramanis, Mokhtari, Shakkottai and Ward, "The Power of Adaptivity in SGD", COLT 2022,
       Theorem 35, equation 46.

    Examples
    --------
    >>> parts = ng.problems.Quadratic(), ng.oracles.Gaussian(1, 1), ng.optimizers.AdaGradNorm()
    >>> print(*(f"{value:.3g}" for value in ng.theory.FawBound().value(*parts, steps=[1e4, 1e6])))
    3.8e+18 1.4e+18
    """

    title = "the bound of Faw et al."
    source = f"{PAPER}, Theorem 35, equation 46"
    assumptions = ASSUMPTIONS

    def formula(self, s: Setting) -> float:
        c, delta = FawLemmas(s), np.float64(self.delta)
        K1 = (s.Delta + c.c1) / s.eta
        scale = 16 * np.sqrt(s.D1) * K1 * (s.b0 + 2 * s.sigma0 + c.J + 16 * np.sqrt(2) * K1)
        bad_time_term = np.sqrt(2) * (128 * s.sigma1**2 * (c.n_comp + 1) * c.log_f / (delta * s.T)) ** 1.5 * s.G1**2
        return scale * c.ell**3.25 / np.sqrt(delta**3 * s.T) + bad_time_term * (s.sigma1 > 1 / 8)


class FawSmallNoiseBound(MinimumBound):
    """Bounds AdaGrad-Norm by 1 / T up to logarithms, if sigma0 and sigma1 are of order 1 / sqrt T.

    Parameters
    ----------
    delta : float, default 0.5
        The failure probability: the bound holds for min_grad_sq with probability at least 1 - delta.

    References
    ----------
    .. [1] Faw, Tziotis, Caramanis, Mokhtari, Shakkottai and Ward, "The Power of Adaptivity in SGD", COLT 2022,
       Theorem 35, equation 47.

    Examples
    --------
    >>> parts = ng.problems.Quadratic(), ng.oracles.Gaussian(0, 0), ng.optimizers.AdaGradNorm()
    >>> print(*(f"{value:.3g}" for value in ng.theory.FawSmallNoiseBound().value(*parts, steps=[1e4, 1e6])))
    5.29 0.116
    """

    title = "the small-noise bound of Faw et al."
    source = f"{PAPER}, Theorem 35, equation 47"
    assumptions = (*ASSUMPTIONS, Assumption("σ₁ ≤ 1/8", lambda s: s.sigma1 <= 1 / 8, "σ₁ = {s.sigma1:g}"))

    def formula(self, s: Setting) -> float:
        c = FawLemmas(s)
        K0, Kf = (s.Delta + c.c0) / s.eta, (s.Delta + c.c0 * c.log_f) / s.eta
        noise = s.sigma0 + s.sigma1 * (s.b0 + s.sigma0 + c.J + 16 * np.sqrt(2) * K0)
        noise_term = 8 * np.sqrt(2) * K0 * noise * c.ell**2.25 / np.sqrt(s.T)
        noise_free_term = 8 * Kf * (s.b0 + 4 * (2 + s.sigma1**2) * Kf) / s.T
        return (noise_term + noise_free_term) / self.delta**2
