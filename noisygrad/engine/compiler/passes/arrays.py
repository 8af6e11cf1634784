"""NumPy's rules for operations that write to an array or index it with a mask, which Numba does not apply."""

import inspect
from typing import Any

import numpy as np
from llvmlite import ir as llvm_ir
from numba.core import cgutils, imputils, ir, types
from numba.extending import intrinsic
from numba.np import arrayobj

from ..llvm.vector import I64, raise_if
from .typed_function import Operation, TypedFunction


def _unpack_array(context: Any, builder: llvm_ir.IRBuilder, type_: types.Array, value: llvm_ir.Value) -> tuple:
    """An array's structure, shape and strides."""
    array = context.make_array(type_)(context, builder, value)
    return array, cgutils.unpack_tuple(builder, array.shape), cgutils.unpack_tuple(builder, array.strides)


def _require_shape(context: Any, builder: llvm_ir.IRBuilder, condition: llvm_ir.Value) -> None:
    """The message is never shown: the call is repeated in Python, where NumPy raises its own."""
    raise_if(context, builder, builder.not_(condition), ValueError, "shape mismatch")


@intrinsic
def _check_broadcast(_: Any, output: types.Array, source: types.Array) -> tuple:
    def lower_call(context: Any, builder: llvm_ir.IRBuilder, signature: Any, values: list) -> None:
        shapes = [_unpack_array(context, builder, *pair)[1][::-1] for pair in zip(signature.args, values, strict=True)]
        _require_shape(context, builder, cgutils.bool_t(source.ndim <= output.ndim))
        for size, source_size in zip(*shapes, strict=False):
            is_equal, is_broadcast = (builder.icmp_signed("==", source_size, other) for other in (size, I64(1)))
            _require_shape(context, builder, builder.or_(is_equal, is_broadcast))

    return types.none(output, source), lower_call


@intrinsic
def _copy_if_overlapping(_: Any, output: types.Array, source: types.Array) -> tuple:
    """Return `source`, or a copy of it if writing to `output` could change it."""

    def lower_call(context: Any, builder: llvm_ir.IRBuilder, signature: Any, values: list) -> llvm_ir.Value:
        extents = []
        for type_, value in zip(signature.args, values, strict=True):
            array, shape, strides = _unpack_array(context, builder, type_, value)
            extents += arrayobj.get_array_memory_extents(context, builder, type_, array, shape, strides, array.data)
        result = cgutils.alloca_once_value(builder, values[1])
        with builder.if_else(arrayobj.extents_may_overlap(context, builder, *extents), likely=False) as (copy, borrow):
            with copy:
                copy_signature = source.copy(layout=source.layout.replace("A", "C"))(source)
                builder.store(arrayobj.array_copy(context, builder, copy_signature, values[1:]), result)
            with borrow:
                imputils.impl_ret_borrowed(context, builder, source, values[1])
        return builder.load(result)

    return source(output, source), lower_call


def _is_mask(type_: types.Type) -> bool:
    return isinstance(type_, types.Array) and type_.dtype == types.boolean


def _list_indices(index: types.Type) -> list[types.Type]:
    return list(index) if isinstance(index, types.BaseTuple) else [index]


@intrinsic
def _check_masks(_: Any, array: types.Array, index: types.Type) -> tuple:
    """Each boolean array in an index must have the shape of the axes that it indexes."""

    def count_axes(type_: types.Type) -> int:
        return type_.ndim if _is_mask(type_) else 0 if type_ in (types.none, types.ellipsis) else 1

    def lower_call(context: Any, builder: llvm_ir.IRBuilder, _: Any, values: list) -> None:
        shape, arg_types, axis = _unpack_array(context, builder, array, values[0])[1], _list_indices(index), 0
        indices = cgutils.unpack_tuple(builder, values[1]) if isinstance(index, types.BaseTuple) else values[1:]
        for type_, value in zip(arg_types, indices, strict=True):
            if _is_mask(type_):
                _, mask_shape, _ = _unpack_array(context, builder, type_, value)
                for size, mask_size in zip(shape[axis:], mask_shape, strict=False):
                    _require_shape(context, builder, builder.icmp_signed("==", size, mask_size))
            axis += array.ndim - sum(map(count_axes, arg_types)) if type_ == types.ellipsis else count_axes(type_)

    return types.none(array, index), lower_call


def _find_output_index(expression: ir.Expr, operation: Operation) -> int | None:
    """The index of the operand that an in-place operator or a NumPy function writes to."""
    callee = operation.function
    if expression.op != "call":
        return 0 if expression.op == "inplace_binop" else None
    if isinstance(callee, np.ufunc):
        return callee.nin if len(operation.operands) > callee.nin else None
    if getattr(callee, "__module__", None) != "numpy":
        return None
    names = [*list(inspect.signature(callee).parameters)[: len(expression.args)], *dict(expression.kws)]
    return names.index("out") if "out" in names else None


def insert_array_checks(function: TypedFunction) -> None:
    def is_array(variable: ir.Var) -> bool:
        return isinstance(function.get_type(variable), types.Array)

    def is_new_temporary(variable: ir.Var) -> bool:
        definitions = function.get_definitions(variable)
        return variable.is_temp and all(getattr(definition, "op", None) == "binop" for definition in definitions)

    for block, statement, operation in function.iterate_operations():
        if not any(map(is_array, operation.operands)):
            continue
        output_index = _find_output_index(statement.value, operation)
        if output_index is None or not is_array(output := operation.operands[output_index]):
            continue
        for operand_index, operand in enumerate(operation.operands):
            if operand_index == output_index or not is_array(operand):
                continue
            if operation.function is not np.dot:
                function.insert_call(block, statement, _check_broadcast, output, operand)
            if not is_new_temporary(operand):
                source = function.insert_call(block, statement, _copy_if_overlapping, output, operand)
                function.replace_operand(statement.value, operand_index, source)
    for block, statement, array, index in function.iterate_subscripts():
        if is_array(array) and any(map(_is_mask, _list_indices(function.get_type(index)))):
            function.insert_call(block, statement, _check_masks, array, index)


def prevent_fusion_across_calls(function: TypedFunction) -> None:
    """Numba evaluates `(w + g) * helper(w)` in one loop after the call, so it would read what `helper` wrote to w.

    It fuses only through temporaries that have one assignment, so a second assignment keeps the order.
    """
    pending: list[ir.Assign] = []
    current_block = None
    for block, statement, operation in function.iterate_operations():
        if block is not current_block:
            current_block, pending = block, []
        read_names = {variable.name for variable in operation.operands}
        pending = [earlier for earlier in pending if earlier.target.name not in read_names]
        is_helper = statement.value.op == "call" and operation.function is None
        if is_helper or _find_output_index(statement.value, operation) is not None:
            for earlier in pending:
                earlier.value = function.insert_value(block, earlier, earlier.value)
            pending = []
        elif statement.target.is_temp and isinstance(function.get_type(statement.target), types.Array):
            pending.append(statement)
