"""Linear algebra for kernel functions."""

from math import inf, sqrt

import numpy as np

from .primitives import Number, Vector, add_matvec, is_any_lane_set, multiply_add, reciprocal, where

# From this sum of squares upwards, up to 1e7 squares that underflowed change the sum by less than one ulp.
MIN_ACCURATE_SUM = 2.0**-940
# Exact factors that bring every vector whose squared norm is out of range into range.
UPSCALE, DOWNSCALE = 2.0**600, 2.0**-600


def dot(x: Vector, y: Vector) -> Number:
    """Compute the inner product of two vectors, in a part or in plain Python.

    Parameters
    ----------
    x : numpy.ndarray
        The first vector.
    y : numpy.ndarray
        The second vector, at least as long as `x`.

    Returns
    -------
    float
        The sum of ``x[i] * y[i]`` over the indices of `x`.

    Examples
    --------
    >>> print(ng.dot(np.array([1.0, 2.0]), np.array([3.0, 4.0])))
    11.0
    """
    # Two independent accumulators hide the latency of the additions.
    even = odd = 0.0
    for pair in range(len(x) // 2):
        even = multiply_add(x[2 * pair], y[2 * pair], even)
        odd = multiply_add(x[2 * pair + 1], y[2 * pair + 1], odd)
    if len(x) % 2:
        even = multiply_add(x[len(x) - 1], y[len(x) - 1], even)
    return even + odd


def norm_sq(x: Vector) -> Number:
    """Compute the squared Euclidean norm of a vector, in a part or in plain Python.

    Parameters
    ----------
    x : numpy.ndarray
        The vector.

    Returns
    -------
    float
        The sum of the squared elements.

    Examples
    --------
    >>> print(ng.norm_sq(np.array([3.0, 4.0])))
    25.0
    """
    return dot(x, x)


def norm(x: Vector) -> Number:
    """Compute the Euclidean norm of a vector, in a part or in plain Python.

    Unlike ``sqrt(norm_sq(x))``, it is accurate when the squared norm overflows or underflows.

    Parameters
    ----------
    x : numpy.ndarray
        The vector.

    Returns
    -------
    float
        The square root of the sum of the squared elements.

    Examples
    --------
    >>> print(f"{ng.norm(np.array([3e-200, 4e-200])):.6g}")
    5e-200
    """
    total = norm_sq(x)
    length = sqrt(total)
    is_out_of_range = (total < MIN_ACCURATE_SUM) | (total == inf)
    if is_any_lane_set(is_out_of_range):
        scale = choose_scale(total)
        length = where(is_out_of_range, sqrt(sum_scaled_squares(x, scale)) * invert_scale(scale), length)
    return length


def choose_scale(total: Number) -> Number:
    """A power of two that keeps the squares of a vector in range, given `total`, its squared norm in float64."""
    return where(total < MIN_ACCURATE_SUM, UPSCALE, where(total == inf, DOWNSCALE, 1.0))


def invert_scale(scale: Number) -> Number:
    """1 / scale for a result of `choose_scale`, without a division."""
    return where(scale > 1, DOWNSCALE, where(scale < 1, UPSCALE, 1.0))


def sum_scaled_squares(x: Vector, scale: Number) -> Number:
    """||scale x||^2."""
    total = 0.0
    for i in range(len(x)):
        scaled = scale * x[i]
        total = multiply_add(scaled, scaled, total)
    return total


def normalize_where(condition: bool | np.bool_, x: Vector) -> None:
    """x /= ||x|| in the runs where `condition` holds. ||x|| itself may overflow, but must not be 0."""
    scale = choose_scale(norm_sq(x))
    inverse = reciprocal(sqrt(sum_scaled_squares(x, scale)))
    for i in range(len(x)):
        x[i] = where(condition, scale * x[i] * inverse, x[i])


def copy_vector(target: Vector, source: Vector) -> None:
    for i in range(len(target)):
        target[i] = source[i]


def fill_vector(target: Vector, value: Number) -> None:
    for i in range(len(target)):
        target[i] = value


def matvec(matrix: np.ndarray, x: Vector, out: Vector) -> None:
    """out = matrix @ x. The vectors may be longer than needed."""
    for i in range(len(matrix)):
        out[i] = 0.0
    add_matvec(matrix, x, out)
