"""Python's unbounded integers on 64-bit hardware.

A result that is used only as a real number is computed in float64, where it cannot wrap around. Every other integer
operation is checked when it runs, and raises if its result does not fit or if Python would raise.
"""

import enum
import math
import operator
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir as llvm_ir
from numba.core import cgutils, ir, types
from numba.extending import intrinsic

from ...kernels.introspection import CodeLocation
from ..llvm.vector import F64, I64, call_external, raise_if
from ..types.simd_scalar import SimdFloat
from ..types.struct import Struct
from .typed_function import Operation, TypedFunction


class Demand(enum.IntEnum):
    """The precision that the uses of an integer require."""

    REAL = 0  # only its value as a float
    UNKNOWN = 1  # it escapes from this function, or is tested for equality
    EXACT = 2  # every bit, as for an index or a remainder


_POWERS = (operator.pow, pow, np.power)
_ROUNDINGS = {int: np.trunc, math.trunc: np.trunc, math.floor: np.floor, math.ceil: np.ceil, round: np.rint}
# These have the same value on integers and on floats, so their operands inherit the demand on their result.
_POLYMORPHIC = (operator.add, operator.sub, operator.mul, operator.neg, operator.pos, abs, min, max, *_ROUNDINGS)
_ORDERINGS = (operator.lt, operator.le, operator.gt, operator.ge)
_DIVISIONS = (operator.floordiv, operator.mod, divmod)
_SHIFTS = (operator.lshift, operator.rshift)
_EXACT = (*_DIVISIONS, *_SHIFTS, operator.and_, operator.or_, operator.xor, operator.invert, range, slice, math.gcd)

_OVERFLOW_MESSAGE = (
    "the integer result does not fit in 64 bits. If it is used as a real number, convert an operand with float()"
)


def _is_real(type_: types.Type) -> bool:
    return isinstance(type_.dtype if isinstance(type_, types.Array) else type_, types.Float | SimdFloat)


def _get_operand_demand(function: TypedFunction, operation: Operation, index: int, result: ir.Var) -> Demand | ir.Var:
    """The demand that an operation makes of an operand, or the variable whose demand the operand inherits."""
    callee, result_type = operation.function, function.get_type(result)
    is_integer = isinstance(result_type, types.Integer)
    if callee in _POWERS and index == 1:
        return Demand.UNKNOWN  # the parity of an exponent decides the sign
    if callee in _EXACT:
        return Demand.REAL if _is_real(result_type) else Demand.EXACT
    if callee in (*_POLYMORPHIC, *_POWERS) and is_integer:
        return result
    takes_reals = callee in (*_POLYMORPHIC, *_POWERS, operator.truediv) or (
        all(isinstance(function.get_type(operand), types.Number | SimdFloat) for operand in operation.operands)
        and (isinstance(callee, np.ufunc) or getattr(callee, "__module__", None) == "math")
        and callee not in (math.ldexp, np.ldexp)
    )
    is_real = callee in (*_ORDERINGS, float) or (takes_reals and _is_real(result_type))
    return Demand.REAL if is_real else Demand.UNKNOWN


def _list_demands(function: TypedFunction, statement: ir.Stmt, returns_real: bool) -> list[tuple[ir.Var, Any]]:
    """Each variable that a statement reads, with its demand or with the variable whose demand it inherits."""
    variables = statement.list_vars()
    match statement:
        case ir.SetAttr() if isinstance(function.get_type(statement.target), Struct):
            return [(statement.value, Demand.REAL)]
        case ir.SetItem() | ir.StaticSetItem():
            target = function.get_type(statement.target)
            holds_reals = _is_real(target) or not isinstance(target, types.IterableType | types.Array)
            indices = [(variable, Demand.EXACT) for variable in variables if variable is not statement.value]
            return [*indices, (statement.value, Demand.REAL if holds_reals else Demand.UNKNOWN)]
        case ir.Return():
            return [(statement.value, Demand.REAL if returns_real else Demand.UNKNOWN)]
        case ir.Assign(target=target, value=value):
            if operation := function.parse_operation(value):
                operands = enumerate(operation.operands)
                return [(operand, _get_operand_demand(function, operation, k, target)) for k, operand in operands]
            variables = [variable for variable in variables if variable is not target]
            if isinstance(value, ir.Var) or getattr(value, "op", None) in ("phi", "cast"):
                demand = Demand.REAL if _is_real(function.get_type(target)) else target
                return [(variable, demand) for variable in variables]
            if getattr(value, "op", None) == "getitem":
                return [(value.index, Demand.EXACT)]
    return [(variable, Demand.UNKNOWN) for variable in variables]


def _compute_demands(function: TypedFunction, returns_real: bool) -> dict[str, Demand]:
    uses = [use for _, node in function.list_statements() for use in _list_demands(function, node, returns_real)]
    demands: dict[str, Demand] = defaultdict(lambda: Demand.REAL)
    has_changed = True
    while has_changed:
        has_changed = False
        for variable, use in uses:
            demand = use if isinstance(use, Demand) else demands[use.name]
            if demand > demands[variable.name]:
                demands[variable.name], has_changed = demand, True
    return demands


def promote_integers(function: TypedFunction) -> None:
    """Compute in float64 the products and roundings that are used as reals, and the powers that need not be exact."""
    demands = _compute_demands(function, returns_real=function.state.func_id.func.is_entry)
    for block, statement, (callee, operands) in function.iterate_operations():
        if not operands or not isinstance(function.get_type(statement.target), types.Integer):
            continue
        first, *others = operands
        demand = demands[statement.target.name]
        if callee in _POWERS:
            exponent = getattr(function.get_type(others[0]), "literal_value", None)
            is_float = demand < (Demand.UNKNOWN if exponent == 2 else Demand.EXACT) or (exponent or 0) < 0
        else:
            is_float = callee is operator.mul and demand == Demand.REAL
        if is_float:
            function.replace_operand(statement.value, 0, function.insert_call(block, statement, float, first))
        elif callee in _ROUNDINGS and demand == Demand.REAL and not others and _is_real(function.get_type(first)):
            statement.value = function.insert_call(block, statement, _ROUNDINGS[callee], first)


def _detect_overflow(builder: llvm_ir.IRBuilder, instruction: str, x: llvm_ir.Value, y: llvm_ir.Value) -> llvm_ir.Value:
    return builder.extract_value(getattr(builder, f"s{instruction}_with_overflow")(x, y), 1)


def _detect_negation_overflow(builder: llvm_ir.IRBuilder, x: llvm_ir.Value) -> llvm_ir.Value:
    return _detect_overflow(builder, "sub", I64(0), x)


def _exceeds_int64(builder: llvm_ir.IRBuilder, real: llvm_ir.Value) -> llvm_ir.Value:
    """Also true for NaN. The bound allows for the rounding error of `real`."""
    return builder.fcmp_unordered(">", call_external(builder, "llvm.fabs.f64", F64, [real]), F64(2.0**63 - 2.0**12))


def _detect_power_overflow(builder: llvm_ir.IRBuilder, x: llvm_ir.Value, y: llvm_ir.Value) -> llvm_ir.Value:
    real = call_external(builder, "llvm.pow.f64", F64, [builder.sitofp(x, F64), builder.sitofp(y, F64)])
    return builder.or_(builder.icmp_signed("<", y, I64(0)), _exceeds_int64(builder, real))


def _is_invalid_shift(builder: llvm_ir.IRBuilder, _: llvm_ir.Value, y: llvm_ir.Value) -> llvm_ir.Value:
    return builder.icmp_unsigned(">=", y, I64(64))


def _detect_shift_overflow(builder: llvm_ir.IRBuilder, x: llvm_ir.Value, y: llvm_ir.Value) -> llvm_ir.Value:
    loses_bits = builder.icmp_signed("!=", builder.ashr(builder.shl(x, y), y), x)
    return builder.select(_is_invalid_shift(builder, x, y), cgutils.true_bit, loses_bits)


def _is_invalid_division(builder: llvm_ir.IRBuilder, x: llvm_ir.Value, y: llvm_ir.Value) -> llvm_ir.Value:
    wraps = builder.and_(builder.icmp_signed("==", y, I64(-1)), _detect_negation_overflow(builder, x))
    return builder.or_(builder.icmp_signed("==", y, I64(0)), wraps)


# For each operation on integers, the condition under which int64 does not give Python's result.
_FAILURE_CONDITIONS: dict[Any, Callable[..., llvm_ir.Value]] = {
    operator.add: lambda builder, x, y: _detect_overflow(builder, "add", x, y),
    operator.sub: lambda builder, x, y: _detect_overflow(builder, "sub", x, y),
    operator.mul: lambda builder, x, y: _detect_overflow(builder, "mul", x, y),
    operator.lshift: _detect_shift_overflow,
    operator.rshift: _is_invalid_shift,
    operator.neg: _detect_negation_overflow,
    abs: _detect_negation_overflow,
    **dict.fromkeys(_POWERS, _detect_power_overflow),
    **dict.fromkeys(_DIVISIONS, _is_invalid_division),
}


def _make_check(condition: Callable[..., llvm_ir.Value], operand_type: types.Type, location: CodeLocation) -> Any:
    """A function of a tuple of operands, which raises where `condition` holds."""

    def lower_call(context: Any, builder: llvm_ir.IRBuilder, signature: Any, values: list) -> None:
        operands = zip(cgutils.unpack_tuple(builder, values[0]), signature.args[0], strict=True)
        failed = condition(builder, *(context.cast(builder, value, type_, operand_type) for value, type_ in operands))
        raise_if(context, builder, failed, OverflowError, _OVERFLOW_MESSAGE, *location)

    @intrinsic
    def check_integer_operation(_: Any, operands: types.Type) -> tuple:
        return types.none(operands), lower_call

    return check_integer_operation


def insert_integer_checks(function: TypedFunction) -> None:
    for _, statement in function.list_statements():
        is_constant = isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Const | ir.Global)
        if is_constant and types.unliteral(function.get_type(statement.target)) == types.uint64:
            raise function.make_error(statement, "has an integer that does not fit in 64 bits. Write it as a float.")
    for block, statement, (callee, operands) in function.iterate_operations():
        result_type, *arg_types = map(function.get_type, [statement.target, *operands])
        are_integers = all(isinstance(type_, types.Integer | types.Boolean) for type_ in arg_types)
        if callee in _ROUNDINGS and isinstance(result_type, types.Integer) and _is_real(arg_types[0]):
            check = _make_check(_exceeds_int64, types.float64, function.get_location(statement))
        elif callee in _FAILURE_CONDITIONS and are_integers:
            check = _make_check(_FAILURE_CONDITIONS[callee], types.int64, function.get_location(statement))
        else:
            continue
        operand_tuple = function.insert_value(block, statement, ir.Expr.build_tuple(operands, statement.loc))
        function.insert_call(block, statement, check, operand_tuple)
