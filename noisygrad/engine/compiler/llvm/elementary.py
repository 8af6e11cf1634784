"""Vectorised exp, log, powers and roots. The result in each lane depends only on that lane."""

import math
import struct
from collections.abc import Callable
from fractions import Fraction

import numpy as np
from numba.core import cgutils
from numba.core.registry import cpu_target
from numpy.polynomial import Chebyshev, Polynomial

from ...layout import GPU_WIDTH
from .vector import F64, I64, Variable, Vec, call_external

_LN2 = Fraction("0.693147180559945309417232121458176568075500134360255254120680009")

# Adding this rounds to an integer, and leaves that integer in the low bits.
ROUNDING_SHIFT = 1.5 * 2.0**52
_MIN_NORMAL = 2.0**-1022


def split_constant(constant: Fraction, count: int, bits: int) -> list[float]:
    """Split `constant` into `count` floats that sum to it. All but the last have `bits` significant bits."""
    terms = []
    for _ in range(count - 1):
        mantissa, exponent = math.frexp(constant)
        terms.append(math.ldexp(round(mantissa * 2**bits), exponent - bits))
        constant -= Fraction(terms[-1])
    return [*terms, float(constant)]


def truncate_series(coefficient: Callable[[int], float], terms: int, low: float, high: float) -> list[float]:
    """Truncate a power series to `terms` terms by Chebyshev economisation on the interval [low, high]."""
    taylor = np.array([coefficient(k) for k in range(terms + 8)])
    tail = Polynomial(np.where(np.arange(len(taylor)) < terms, 0.0, taylor))
    economized = tail.convert(kind=Chebyshev, domain=[low, high]).truncate(terms).convert(kind=Polynomial)
    return list(taylor[:terms] + economized.coef)


def _to_bits(number: float) -> int:
    return struct.unpack("q", struct.pack("d", number))[0]


_LN2_HIGH, _LN2_LOW = split_constant(_LN2, 2, bits=21)
_EXP = truncate_series(lambda k: 1 / math.factorial(k + 2), 11, -0.347, 0.347)  # (e^r - 1 - r) / r^2
_ATANH = truncate_series(lambda k: 2 / (2 * k + 3), 7, 0, 0.0295)  # (2 atanh s - 2 s) / s^3, in s^2


def call_libm(name: str, *operands: Vec, mask: Vec | None = None, otherwise: Vec | None = None) -> Vec:
    """Call a C library function for each lane, or only for the lanes in `mask`, with `otherwise` in the rest."""
    builder = operands[0].builder
    result = Variable(otherwise or operands[0])
    mask = mask or operands[0].to_vector(0.0) < 1.0
    with (
        builder.if_then(mask.any(), likely=False),
        cgutils.for_range(builder, I64(mask.count)) as loop,
        builder.if_then(mask.extract_lane(loop.index)),
    ):
        value = call_external(builder, name, F64, [operand.extract_lane(loop.index) for operand in operands])
        result.set(Vec(builder, builder.insert_element(result.get().value, value, loop.index)))
    return result.get()


def _reduce_exp(x: Vec, lowest: float) -> tuple[Vec, Vec]:
    """Return n + ROUNDING_SHIFT and p, where e^x = 2^n (1 + p)."""
    x = x.replace(x > 710.0, 710.0)
    x = x.replace(x < lowest, lowest)
    rounded = x.multiply_add(1 / math.log(2), ROUNDING_SHIFT)
    n = rounded - ROUNDING_SHIFT
    r = n.multiply_add(-_LN2_LOW, n.multiply_add(-_LN2_HIGH, x))
    return rounded, (r * r).multiply_add(r.evaluate_polynomial(_EXP), r)


def _make_power_of_two(n: Vec) -> Vec:
    return ((n + 1023) << 52).as_float()


def exp(x: Vec) -> Vec:
    rounded, p = _reduce_exp(x, -746.0)
    # 2^n in two halves, so that neither leaves the range of normal numbers.
    half = rounded.as_bits() >> 1
    return (p + 1.0) * _make_power_of_two(half) * _make_power_of_two(rounded.as_bits() - half)


def expm1(x: Vec) -> Vec:
    rounded, p = _reduce_exp(x, -40.0)
    half_scale = _make_power_of_two(rounded.as_bits() - 1)
    return (half_scale.multiply_add(p, half_scale - 0.5) * 2.0).replace(abs(x) < 1e-17, x)


def tanh(x: Vec) -> Vec:
    e = expm1(abs(x) * -2.0)
    return (e / (e + 2.0)).call_intrinsic("copysign", x)


def split_log(x: Vec) -> tuple[Vec, Vec]:
    """Return high and low with ln x = high + low, for positive normal x. `high` is exact and has at most 32 bits."""
    shifted = x.as_bits() + (_to_bits(1.0) - _to_bits(math.sqrt(0.5)))
    exponent = ((shifted >> 52) | _to_bits(2.0**52)).as_float() - (2.0**52 + 1023)
    f = ((shifted & (2**52 - 1)) + _to_bits(math.sqrt(0.5))).as_float() - 1.0
    # ln(1 + f) = 2 atanh s, and 2 s = f - s f.
    s = f / (f + 2.0)
    square = s * s
    log_mantissa = s.multiply_add(square.multiply_add(square.evaluate_polynomial(_ATANH), -f), f)
    return exponent * _LN2_HIGH, exponent.multiply_add(_LN2_LOW, log_mantissa)


def _is_special(x: Vec) -> Vec:
    """Whether x is not a positive normal number. NaN is excluded, so that diverged runs do not take the slow path."""
    return (x < _MIN_NORMAL) | x.compare("==", math.inf)


def log(x: Vec) -> Vec:
    high, low = split_log(x)
    return call_libm("log", x, mask=_is_special(x), otherwise=(high + low).replace(x.compare("!=", x), x))


def log1p(x: Vec) -> Vec:
    y = x + 1.0
    high, low = split_log(y)
    return call_libm("log1p", x, mask=_is_special(y), otherwise=high + (low + (x - (y - 1.0)) / y))


def power(x: Vec, y: Vec) -> Vec:
    """exp(y ln x), carrying the rounding errors of the exponent. The error is about 2 + |y| ulp."""
    high, low = split_log(x)
    y_high = (y.as_bits() & -(2**32)).as_float()
    leading = y_high * high  # exact: 21 bits times 32
    remainder = y.multiply_add(low, (y - y_high) * high)
    exponent = leading + remainder
    approximation = exp(exponent)
    result = approximation.multiply_add((leading - exponent) + remainder, approximation).replace(x.compare("!=", x), x)
    is_special = _is_special(x) | (abs(exponent) > 700.0) | ~(abs(y) <= 16.0) | y.compare("==", 0.0)
    return call_libm("pow", x, y, mask=is_special, otherwise=result)


def integer_power(x: Vec, exponent: object) -> Vec:
    """By repeated squaring. For a constant exponent LLVM unrolls the loop to plain products."""
    builder = x.builder
    negative = builder.icmp_signed("<", exponent, I64(0))
    magnitude = builder.select(negative, builder.neg(exponent), exponent)
    bit_count = builder.sub(I64(64), builder.ctlz(magnitude, cgutils.false_bit))
    result, square = Variable(x.to_vector(1.0)), Variable(x)
    with cgutils.for_range(builder, bit_count) as loop:
        with builder.if_then(builder.trunc(builder.lshr(magnitude, loop.index), cgutils.bool_t)):
            result.set(result.get() * square.get())
        square.set(square.get() * square.get())
    with builder.if_then(negative):
        result.set(1.0 / result.get())
    return result.get()


def has_features(*features: str) -> bool:
    _, _, enabled = cpu_target.target_context.codegen().magic_tuple()
    return {f"+{feature}" for feature in features} <= set(enabled.split(","))


def _has_estimates(x: Vec) -> bool:
    return x.count == GPU_WIDTH or has_features("avx512f", "avx512vl")


def _emit_estimate(name: str, x: Vec) -> Vec:
    """AVX-512's or a GPU's estimate, of at least 14 bits. Refining it is several times faster than the divider."""
    if x.count == GPU_WIDTH:
        return Vec(x.builder, call_external(x.builder, f"gpu_{name}", x.value.type, [x.value]))
    count = min(x.count, 8)
    registers = [x.shuffle(range(first, first + count)).value for first in range(0, x.count, count)]
    intrinsic, all_lanes = f"llvm.x86.avx512.{name}.pd.{64 * count}", cgutils.int8_t(-1)
    estimates = [call_external(x.builder, intrinsic, r.type, [r, r, all_lanes]) for r in registers]
    return Vec.concatenate([Vec(x.builder, estimate) for estimate in estimates])


def rsqrt(x: Vec) -> Vec:
    if not _has_estimates(x):
        return 1.0 / x.call_intrinsic("sqrt")
    y = _emit_estimate("rsqrt14", x)
    e = (x * y).multiply_add(-y, 1.0)  # 1 / sqrt x = y / sqrt(1 - e); e is NaN where y is already exact
    return y.replace(e.compare("==", e), (y * e).multiply_add(e.evaluate_polynomial([1 / 2, 3 / 8, 5 / 16]), y))


def reciprocal(x: Vec) -> Vec:
    if not _has_estimates(x):
        return 1.0 / x
    y = _emit_estimate("rcp14", x)
    e = x.multiply_add(-y, 1.0)  # 1 / x = y / (1 - e)
    return y.replace(abs(e) < 1.0, y.multiply_add(e.multiply_add(e.multiply_add(e, e), e), y))
