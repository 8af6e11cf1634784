"""The slow path of symbolic problems: a register machine whose numbers neither overflow nor underflow.

A number is m * 2^(960 k), with 2^-480 <= |m| <= 2^480 and k an integer (Fukushima's X-numbers). It is stored as three
floats (m, high, low), with k = high + low, so that small changes to k survive beside the huge k of exp(1e100). Zero has
high = -inf, and an infinity has high = inf.

The formula is run-time data, a tape, so the machine is compiled once for all formulas.
"""

import functools
import math
from collections.abc import Callable
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np

from ...engine import Number, State, Vector, norm_sq, where
from ...engine.primitives import allocate_vector, is_any_lane_set

OPERATIONS = ["constant", "input", "output", "select", "add", "multiply", "reciprocal", "sqrt", "exp", "log"]
OPERATIONS += ["sin", "cos", "atan"]
_CONSTANT, _INPUT, _OUTPUT, _SELECT, _ADD, _MULTIPLY, _RECIPROCAL, _SQRT, _EXP, _LOG, _SIN, _COS, _ATAN = range(13)

_RADIX = 2.0**960
_MAX_MANTISSA = 2.0**480
# ln _RADIX in two terms. The first has 36 significant bits, so that its small multiples are exact.
_LOG_RADIX_HIGH, _LOG_RADIX_LOW = 960 * 6.93147180369123816490e-01, 960 * 1.90821492927058770002e-10
_LOG_RADIX = 960 * math.log(2)
_HIGH_UNIT = 2.0**30
_MIN_REGISTER_CAPACITY = 64

type Extended = tuple[Number, Number, Number]


class Tape(NamedTuple):
    """Each row of `code` is an index into OPERATIONS, the destination register and three operand registers.

    The first operand of "constant" indexes `constants`. That of "input", and the destination of "output", index the
    formula's variables.
    """

    code: np.ndarray
    constants: np.ndarray
    register_count: int


def _convert_to_float(m: Number, k: Number) -> Number:
    scale = where(k > 0, _RADIX, 1 / _RADIX)
    return where(k == 0, m, m * scale * where(abs(k) == 1, 1.0, scale))


def _align_mantissa(m: Number, deficit: Number) -> Number:
    """m at an exponent that is higher by `deficit`, if that is positive."""
    return m * where(deficit <= 0, 1.0, where(deficit == 1, 1 / _RADIX, 0.0))


def _add_numbers(a: Extended, b: Extended) -> Extended:
    (a_m, a_high, a_low), (b_m, b_high, b_low) = a, b
    exponent_difference = where(a_high == b_high, 0.0, a_high - b_high) + (a_low - b_low)
    m = _align_mantissa(a_m, -exponent_difference) + _align_mantissa(b_m, exponent_difference)
    return m, where(exponent_difference > 0, a_high, b_high), where(exponent_difference > 0, a_low, b_low)


def _apply_unary(operation: int, number: Extended, zero: Number) -> Extended:
    """`zero` is 0 in every lane."""
    m, high, low = number
    if operation == _RECIPROCAL:
        return 1.0 / m, -high, -low
    if operation == _SQRT:
        half = np.floor(0.5 * low)
        return np.sqrt(m) * where(low > 2 * half, _MAX_MANTISSA, 1.0), 0.5 * high, half
    k = high + low
    if operation == _LOG:
        return k * _LOG_RADIX_HIGH + (k * _LOG_RADIX_LOW + np.log(m)), zero, zero
    x = _convert_to_float(m, k)
    if operation == _EXP:
        k = np.floor(x * (1 / _LOG_RADIX) + 0.5)
        remainder = (x - k * _LOG_RADIX_HIGH) - k * _LOG_RADIX_LOW
        # A larger remainder is the rounding error of a huge x.
        remainder = where(abs(remainder) < 0.6 * _LOG_RADIX, remainder, 0.0)
        high = np.trunc(k * (1 / _HIGH_UNIT)) * _HIGH_UNIT
        return np.exp(where(abs(x) < inf, remainder, x)), high, k - high
    # No digit of an angle above 1e308 is significant, so any finite angle will do.
    angle = where(abs(x) < inf, x, m)
    if operation == _COS:
        return np.cos(angle), zero, zero
    result = np.sin(angle) if operation == _SIN else np.arctan(x)
    return where(k < 0, m, result), where(k < 0, high, 0.0), where(k < 0, low, 0.0)


def _normalize_number(number: Extended) -> Extended:
    """Requires a mantissa that is a float, so that one shift brings it into range."""
    m, high, low = number
    shift = where(abs(m) > _MAX_MANTISSA, 1.0, where(abs(m) < 1 / _MAX_MANTISSA, -1.0, 0.0))
    m *= where(shift > 0, 1 / _RADIX, where(shift < 0, _RADIX, 1.0))
    high = where(m == 0, -inf, where(abs(m) == inf, inf, high))
    return where(high == high, m, nan), high, where(abs(high) < inf, low + shift, 0.0)


def _load_register(registers: Vector, index: int) -> Extended:
    return registers[3 * index], registers[3 * index + 1], registers[3 * index + 2]


def run_tape(
    code: np.ndarray, constants: np.ndarray, registers: Vector, w: Vector, g: Vector, offset: int, mask: bool
) -> Number:
    """Evaluate at w[offset:], write each output to g[offset:] where `mask` is set, and return the last result.

    `registers` has three entries for each register.
    """
    zero = where(mask, 0.0, 0.0)
    number = zero, zero, zero
    for row in range(len(code)):
        operation, target, first = code[row, 0], code[row, 1], code[row, 2]
        if operation == _CONSTANT:
            number = zero + constants[first], zero, zero
        elif operation == _INPUT:
            number = where(mask, w[offset + first], 1.0), zero, zero
        else:
            a, b = _load_register(registers, first), _load_register(registers, code[row, 3])
            if operation == _OUTPUT:
                g[offset + target] = where(mask, _convert_to_float(a[0], a[1] + a[2]), g[offset + target])
                continue
            if operation == _SELECT:
                c, takes_b = _load_register(registers, code[row, 4]), a[0] > 0
                number = where(takes_b, b[0], c[0]), where(takes_b, b[1], c[1]), where(takes_b, b[2], c[2])
            elif operation == _ADD:
                number = _add_numbers(a, b)
            elif operation == _MULTIPLY:
                number = a[0] * b[0], a[1] + b[1], a[2] + b[2]
            else:
                number = _apply_unary(operation, a, zero)
        number = _normalize_number(number)
        registers[3 * target], registers[3 * target + 1], registers[3 * target + 2] = number
    return _convert_to_float(number[0], number[1] + number[2])


def get_repair_stage(tape: Tape) -> Callable:
    return _build_repair_stage(max(_MIN_REGISTER_CAPACITY, 1 << (tape.register_count - 1).bit_length()))


@functools.cache
def _build_repair_stage(register_capacity: int) -> Callable:
    length = 3 * register_capacity

    def repair_result(task: Any, w: Vector, g: Vector, run: State) -> None:
        """Recompute `run.result` in each live run where it is not finite.

        If `task.is_gradient`, that is the squared norm of g, which is recomputed too. Otherwise it is the sum of the
        formula over consecutive groups of `task.arity` coordinates, minus `task.baseline`.
        """
        is_pending = run.result - run.result != 0
        if not is_any_lane_set(is_pending):
            return
        is_pending &= run.diverged_at == inf
        if not is_any_lane_set(is_pending):
            return
        registers = allocate_vector(w, length)
        total = 0.0
        for offset in range(0, len(w), task.arity):
            mask = is_pending
            if task.is_gradient:
                check = 0.0
                for index in range(offset, offset + task.arity):
                    check += 0.0 * g[index]
                mask = is_pending & (check != 0)
            if is_any_lane_set(mask):
                total += run_tape(task.code, task.constants, registers, w, g, offset, mask)
        run.result = where(is_pending, norm_sq(g) if task.is_gradient else total - task.baseline, run.result)

    return repair_result
