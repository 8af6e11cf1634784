"""Operations that differ between Python's built-in types and NumPy's, which compiled code cannot distinguish."""

import operator

from numba.core import ir, types

from ..types.sequence import Sequence
from ..types.simd_scalar import SimdMask
from ..types.struct import Struct
from .typed_function import Operation, TypedFunction

_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)


def _is_python_scalar(function: TypedFunction, variable: ir.Var, visited: frozenset[str] = frozenset()) -> bool:
    """Whether plain Python would certainly hold a bool, int or float here, and not a NumPy scalar."""

    def is_python_value(value: object) -> bool:
        operation = function.parse_operation(value)
        match value:
            case ir.Const() | ir.Global() | ir.FreeVar():
                return type(value.value) in (bool, int, float)
            case ir.Expr(op="getattr"):
                owner = function.get_type(value.value)
                return isinstance(owner, Struct) and owner.members.get(value.attr) == function.get_type(variable)
            case ir.Expr(op="getitem" | "static_getitem"):
                return isinstance(function.get_type(value.value), Sequence)
            case ir.Expr(op="call") if operation:
                module = getattr(operation.function, "__module__", None)
                return module == "math" or operation.function in (bool, int, float, len)
            case ir.Var() | ir.Expr(op="phi" | "binop" | "inplace_binop" | "unary"):
                sources = [value] if isinstance(value, ir.Var) else value.list_vars()
                return all(_is_python_scalar(function, source, visited | {variable.name}) for source in sources)
        return isinstance(function.get_type(variable), types.Integer)  # t, steps or a loop index

    return variable.name in visited or all(map(is_python_value, function.get_definitions(variable)))


def _find_ambiguity(function: TypedFunction, operation: Operation) -> str | None:
    callee, arg_types = operation.function, [function.get_type(operand) for operand in operation.operands]
    are_booleans = all(isinstance(type_, types.Boolean | SimdMask) for type_ in arg_types)
    if callee in (operator.add, operator.invert) and are_booleans:
        are_python_bools = all(_is_python_scalar(function, operand) for operand in operation.operands)
        if callee is operator.add and not are_python_bools:
            return (
                "adds two truth values. True + True is 2 in Python and True in NumPy: "
                "write `1.0 * a + b` to count them, or `a | b`."
            )
        if callee is operator.invert and are_python_bools:
            return "applies ~ to a Python bool, which gives -1 or -2. Write `not`."
    has_array = any(isinstance(type_, types.Array) and not isinstance(type_, Sequence) for type_ in arg_types)
    if any(isinstance(type_, Sequence) for type_ in arg_types) and not has_array:
        concatenates = callee is operator.add and not any(isinstance(type_, types.Number) for type_ in arg_types)
        repeats = callee is operator.mul and any(isinstance(type_, types.Integer) for type_ in arg_types)
        if concatenates or repeats or callee in _COMPARISONS:
            return "applies an operator to a whole list or tuple, which is not elementwise. Pass a NumPy array."
    return None


def convert_sequence_truth_tests(function: TypedFunction) -> None:
    """A list or tuple is true unless it is empty, whereas an array's truth value is that of its only entry."""
    for block, statement, (callee, operands) in function.iterate_operations():
        if callee is bool and isinstance(function.get_type(operands[0]), Sequence):
            function.replace_operand(statement.value, 0, function.insert_call(block, statement, len, operands[0]))


def reject_ambiguous_operations(function: TypedFunction) -> None:
    for _, statement, array, index in function.iterate_subscripts():
        is_tuple = isinstance(type_ := function.get_type(index), Sequence) and type_.container == "tuple"
        if is_tuple and getattr(function.get_type(array), "ndim", 1) > 1:
            reason = "indexes a matrix with a tuple parameter. Index it with the tuple's entries."
            raise function.make_error(statement, reason)
    for _, statement, operation in function.iterate_operations():
        if ambiguity := _find_ambiguity(function, operation):
            raise function.make_error(statement, ambiguity)
