"""Clipping the norm of a vector, over the whole range of float64."""

from math import inf

from ..engine import Number, Vector, is_any_lane_set, norm, norm_sq, rsqrt, where
from ..engine.linalg import MIN_ACCURATE_SUM, normalize_where

# A factor below this may have underflowed. The vector is then normalized first, and multiplied by `max_norm`.
MIN_SAFE_FACTOR = 1e-300


def compute_clip_factor(x: Vector, max_norm: float) -> Number:
    """min(1, max_norm / ||x||)."""
    x_norm_sq = norm_sq(x)
    factor = min(max_norm * rsqrt(x_norm_sq), 1.0)
    is_out_of_range = (x_norm_sq == inf) | (max(x_norm_sq, max_norm * max_norm) < MIN_ACCURATE_SUM)
    if is_any_lane_set(is_out_of_range):
        factor = where(is_out_of_range, max_norm / max(norm(x), max_norm), factor)
    return factor


def clip_by_norm(x: Vector, max_norm: float) -> None:
    """x *= min(1, max_norm / ||x||)."""
    factor = compute_clip_factor(x, max_norm)
    underflows = factor < MIN_SAFE_FACTOR
    if is_any_lane_set(underflows):
        normalize_where(underflows, x)
        factor = where(underflows, max_norm, factor)
    for i in range(len(x)):
        x[i] *= factor
