"""Random streams: one xoshiro256++ generator in each lane, seeded by SplitMix64."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from llvmlite import ir
from numba.core import cgutils

from .elementary import has_features, truncate_series
from .vector import F32, I64, Variable, Vec, locate_row

_GOLDEN_GAMMA = 0x9E3779B97F4A7C15
_ONE, _SQRT_HALF = 0x3F800000, 0x3F3504F3  # as float32

_MINUS_TWO_LOG = truncate_series(lambda k: -4 / (2 * k + 1), 3, 0, 0.0295)  # -2 ln((1 + s) / (1 - s)) / s, in s^2
_SINE = truncate_series(lambda k: (-1) ** k * (math.pi / 2) ** (2 * k + 1) / math.factorial(2 * k + 1), 5, 0, 1)
_COSINE = truncate_series(lambda k: (-1) ** k * (math.pi / 2) ** (2 * k) / math.factorial(2 * k), 5, 0, 1)


def _mix_bits(x: Vec) -> Vec:
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB
    return x ^ (x >> 31)


def seed_generator(builder: ir.IRBuilder, width: int, generator: ir.Value, seeds: ir.Value, key: ir.Value) -> None:
    """Store four outputs of SplitMix64, whose initial state is the hashed seed xor the stream's key."""
    counter = _mix_bits(Vec.load(builder, seeds, width, I64) + _GOLDEN_GAMMA) ^ Vec.broadcast(builder, key, width)
    for word in range(4):
        counter += _GOLDEN_GAMMA
        _mix_bits(counter).store(locate_row(builder, generator, width, word))


@contextmanager
def open_generator(builder: ir.IRBuilder, width: int, address: ir.Value) -> Iterator[Callable[[], Vec]]:
    """Holds the state in registers while the body emits draws."""
    addresses = [locate_row(builder, address, width, word) for word in range(4)]
    state = [Variable(Vec.load(builder, row, width, I64)) for row in addresses]

    def generate_bits() -> Vec:
        a, b, c, d = (word.get() for word in state)
        bits = (a + d).rotate_left(23) + a
        c ^= a
        d ^= b
        for word, value in zip(state, (a ^ d, b ^ c, c ^ (b << 17), d.rotate_left(45)), strict=True):
            word.set(value)
        return bits

    yield generate_bits
    for word, row in zip(state, addresses, strict=True):
        word.get().store(row)


def to_uniform(bits: Vec) -> Vec:
    """(k + 1/2) / 2^52, from the top 52 bits: never 0 or 1."""
    return ((bits >> 12) | 0x3FF0000000000000).as_float() - (1.0 - 2.0**-53)


def to_normal_pair(bits: Vec) -> tuple[Vec, Vec]:
    """Box-Muller in float32. The top 31 bits give the radius, up to 6.66, and the low 32 the angle."""
    halves = Vec(bits.builder, bits.builder.bitcast(bits.value, ir.VectorType(F32, 2 * bits.count)))
    low, high = (halves.shuffle(range(half, halves.count, 2)).as_bits() for half in (0, 1))

    u = (high | 1).cast("uitofp", F32)  # times 2^-32
    shifted = u.as_bits() + (_ONE - _SQRT_HALF)
    exponent = ((shifted >> 23) - (127 + 32)).cast("sitofp", F32)
    mantissa = ((shifted & 0x7FFFFF) + _SQRT_HALF).as_float()
    s = (mantissa - 1.0) / (mantissa + 1.0)
    radius_sq = exponent.multiply_add(-2 * math.log(2), s * (s * s).evaluate_polynomial(_MINUS_TWO_LOG))
    radius = radius_sq.call_intrinsic("sqrt")

    x = low.cast("sitofp", F32) * 2.0**-31  # the angle over pi/2; the lowest bit picks the half plane
    square = x * x
    sine, cosine = x * square.evaluate_polynomial(_SINE), square.evaluate_polynomial(_COSINE)
    signed_radius = (radius.as_bits() ^ (low << 31)).as_float()
    return radius * sine, signed_radius * cosine


def fill_uniform(builder: ir.IRBuilder, width: int, generator: ir.Value, out: ir.Value, rows: ir.Value) -> None:
    with open_generator(builder, width, generator) as generate_bits, cgutils.for_range(builder, rows) as loop:
        to_uniform(generate_bits()).store(locate_row(builder, out, width, loop.index))


def fill_normal_pairs(builder: ir.IRBuilder, width: int, generator: ir.Value, out: ir.Value, count: ir.Value) -> None:
    # Several rows are computed together to hide the latency of their polynomials, as far as the registers allow.
    unrolled_rows = (64 if has_features("avx512f") else 32) // width
    unrolled_count = builder.and_(count, I64(-unrolled_rows))
    with open_generator(builder, width, generator) as generate_bits:
        for first, last, unroll in (I64(0), unrolled_count, unrolled_rows), (unrolled_count, count, 1):
            with cgutils.for_range_slice(builder, first, last, I64(unroll)) as (pair, _):
                rows = locate_row(builder, out, 2 * width, pair, F32)
                pair_values = to_normal_pair(Vec.concatenate([generate_bits() for _ in range(unroll)]))
                for row in range(2 * unroll):
                    normals = pair_values[row % 2].shuffle(range(row // 2 * width, (row // 2 + 1) * width))
                    normals.store(locate_row(builder, rows, width, row, F32))
