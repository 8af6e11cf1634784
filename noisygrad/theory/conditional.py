"""Expectations over the next draw, given the point w_t and AdaGrad-Norm's accumulator b_{t-1}^2."""

import numpy as np

from ..oracles import Oracle

# The trapezoid rule in v = ln u. Its discretisation and truncation errors are below 1e-8.
_SPACING = 0.5
_NODES = np.exp(np.arange(-20.0, 3.75, _SPACING))


def compute_exact_rho(oracle: Oracle, dim: int, grad_sq: np.ndarray, b_sq: np.ndarray) -> np.ndarray | None:
    """E[||g||^2 / (b_sq + ||g||^2)] by a finite sum or by quadrature, or None if the noise model allows neither.

    The "normal" family consists of Gaussian mixtures centred on multiples of gradF, for which M(s) = E exp(-s ||g||^2)
    is known. The expectation is the integral over u > 0 of exp(-u) (1 - M(u / b_sq)).
    """
    if oracle.is_noise_free:
        return grad_sq / (b_sq + grad_sq)
    if (noise := oracle.describe_noise()) is None or noise.family != "normal":
        return None
    signal = grad_sq / b_sq
    # The variance along gradF and in each orthogonal direction, in units of b_sq.
    parallel = orthogonal = noise.additive_variance / dim / b_sq
    if noise.isotropic_variance:
        parallel = orthogonal = orthogonal + noise.isotropic_variance / dim * signal
    elif noise.multiplicative_variance and not noise.factor_outcomes:
        parallel = parallel + noise.multiplicative_variance * signal

    rho = np.zeros_like(signal)
    for probability, factor in noise.factor_outcomes or [(1.0, 1.0)]:
        mean_sq = factor**2 * signal
        if not np.any(parallel):
            rho += probability * mean_sq / (1 + mean_sq)
            continue
        for u in _NODES:
            log_M = -u * mean_sq / (1 + 2 * u * parallel) - np.log1p(2 * u * parallel) / 2
            if dim > 1:
                log_M -= (dim - 1) / 2 * np.log1p(2 * u * orthogonal)
            rho -= probability * _SPACING * u * np.exp(-u) * np.expm1(log_M)
    return rho
