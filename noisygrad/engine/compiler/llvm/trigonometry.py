"""sin and cos on vectors, for arguments of any size: diverging runs spend most of their steps at large ones."""

import functools
import math
from fractions import Fraction

import mpmath
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from .elementary import ROUNDING_SHIFT, call_libm, has_features, split_constant, truncate_series
from .vector import F64, Variable, Vec, gather_lanes, locate_element

with mpmath.workprec(1300):
    _PI = Fraction(int(mpmath.ldexp(mpmath.pi, 1280)), 2**1280)

# Below this, a multiple of pi/2 has 20 bits, so its products with the 33-bit pieces of pi are exact.
_MAX_SMALL_ARGUMENT = 1e6
_PI_TERMS = split_constant(_PI, 4, bits=33)
_SINE = truncate_series(lambda k: (-1) ** (k + 1) / math.factorial(2 * k + 3), 8, 0, 2.47)  # (sin r - r) / r^3, in r^2


def sin(x: Vec) -> Vec:
    k = x.multiply_add(1 / math.pi, ROUNDING_SHIFT)
    return _emit_sine("sin", x, k - ROUNDING_SHIFT, k)


def cos(x: Vec) -> Vec:
    k = x.multiply_add(1 / math.pi, 0.5) + ROUNDING_SHIFT
    return _emit_sine("cos", x, (k - ROUNDING_SHIFT) - 0.5, k)


def _emit_sine(name: str, x: Vec, multiple: Vec, parity: Vec) -> Vec:
    """(-1)^parity sin(x - multiple * pi), which is the function `name` of x."""
    r = x
    for term in _PI_TERMS:
        r = multiple.multiply_add(-term, r)
    result, is_large = Variable(_emit_signed_sine(r, parity)), abs(x) > _MAX_SMALL_ARGUMENT
    with x.builder.if_then(is_large.any(), likely=False):
        large_result = Vec(x.builder, x.builder.call(_get_large_sine_function(name, x), [x.value]))
        result.set(result.get().replace(is_large, large_result))
    return result.get()


def _emit_signed_sine(r: Vec, parity: Vec) -> Vec:
    square = r * r
    sine = (r * square).multiply_add(square.evaluate_polynomial(_SINE), r)
    return (sine.as_bits() ^ (parity.as_bits() << 63)).as_float()


def _get_large_sine_function(name: str, x: Vec) -> ir.Function:
    """The slow path for large arguments, which is not inlined."""
    signature = ir.FunctionType(x.value.type, [x.value.type])
    function = cgutils.get_or_insert_function(x.builder.module, signature, f"large_{name}_{x.count}")
    if function.is_declaration:
        function.linkage = "internal"
        function.attributes.add("noinline")
        builder = ir.IRBuilder(function.append_basic_block())
        builder.ret(_emit_large_sine(name, Vec(builder, function.args[0])).value)
    return function


@functools.cache
def _build_reduction_table() -> bytes:
    """2^(e - 52) / pi modulo 2, for e from 0 to 1023, as three floats. The first is a multiple of 2^-50."""
    rows = []
    for exponent in range(1024):
        exact = Fraction(2) ** (exponent - 52) / _PI % 2
        first = Fraction(round(exact * 2**50), 2**50)
        second = Fraction(float(exact - first))
        rows.append([first, second, exact - first - second])
    return np.array(rows, float).tobytes()


def _emit_large_sine(name: str, x: Vec) -> Vec:
    """Payne-Hanek reduction: x is a 53-bit integer times a power of 2, and only x / pi modulo 2 matters."""
    builder, is_large = x.builder, (abs(x) > _MAX_SMALL_ARGUMENT) & (abs(x) < math.inf)
    result = x - x  # NaN where x is infinite
    if not (has_features("fma") or has_features("neon")):
        return call_libm(name, x, mask=is_large, otherwise=result)
    content = cgutils.make_bytearray(_build_reduction_table())
    table = cgutils.global_constant(builder.module, f"reduction_table_{name}_{x.count}", content)
    table.align = 8
    index = (((x.as_bits() >> 52) + 1) & 1023) * 3
    rows = [locate_element(builder, table, F64, index.extract_lane(lane)) for lane in range(x.count)]
    first, second, third = (gather_lanes(builder, rows, column) for column in range(3))
    mantissa = ((x.as_bits() & ~(2047 << 52)) | ((1023 + 52) << 52)).as_float()

    product = mantissa * first
    # Each of these terms is a small multiple of 2^-50, so their sum is exact.
    half_periods = product - (product * 0.5).call_intrinsic("trunc") * 2.0
    half_periods += mantissa.call_intrinsic("fma", first, -product)
    half_periods += 0.5 if name == "cos" else 0.0
    k = mantissa.multiply_add(second, half_periods) + ROUNDING_SHIFT
    fraction = mantissa.multiply_add(third, mantissa.call_intrinsic("fma", second, half_periods - (k - ROUNDING_SHIFT)))
    result = result.replace(is_large, _emit_signed_sine(fraction * math.pi, k))
    return call_libm(name, x, mask=is_large & (abs(fraction) < 2.0**-45), otherwise=result)
