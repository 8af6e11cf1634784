"""Kernel functions that do not overflow for large arguments."""

from numpy import exp, log1p

from ..engine import Number, reciprocal, where

_MAX_SQUARABLE = 1e150


def clamp_magnitude(x: Number, limit: float = _MAX_SQUARABLE) -> Number:
    """x clamped to [-limit, limit]. With the default limit its square is finite. NaN stays NaN."""
    return min(max(x, -limit), limit)


def log1p_square(x: Number) -> Number:
    """ln(1 + x^2)."""
    square_overflows = abs(x) > _MAX_SQUARABLE
    return where(square_overflows, 2.0, 1.0) * log1p(where(square_overflows, abs(x), clamp_magnitude(x) ** 2))


def softplus(x: Number) -> Number:
    """ln(1 + e^x)."""
    return max(x, 0.0) + log1p(exp(-abs(x)))


def sigmoid(x: Number) -> Number:
    """1 / (1 + e^-x)."""
    return reciprocal(1 + exp(min(-x, 709.0)))  # exp overflows beyond this
