"""The Numba type of `self` and `state` in a kernel function."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils, imputils, types
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.extending import lower_builtin, lower_getattr_generic, lower_setattr_generic, models, register_model
from numba.np import arrayobj

from ..llvm.vector import I64, raise_if, to_pointer


class Slot(types.Opaque):
    """A pointer to a number in a frame. As a struct member it is dereferenced on every read and assignment."""

    def __init__(self, target: types.Type) -> None:
        self.target = target
        super().__init__(f"slot({target})")


class VectorSlot(Slot):
    """A pointer to an array structure. As in Python, assignment rebinds it and leaves aliases unchanged."""


register_model(Slot)(models.OpaqueModel)
register_model(VectorSlot)(models.OpaqueModel)


class Struct(types.Type):
    """Named members, passed by value so that parameters stay in registers, and methods."""

    def __init__(self, name: str, members: dict[str, types.Type], methods: dict[str, Any]) -> None:
        self.members, self.methods = members, methods
        super().__init__(name)

    @property
    def key(self) -> tuple:
        return self.name, tuple(self.members.items()), tuple(self.methods.items())


@register_model(Struct)
class _StructModel(models.StructModel):
    def __init__(self, manager: Any, type_: Struct) -> None:
        super().__init__(manager, type_, list(type_.members.items()))


def call_compiled(context: Any, builder: ir.IRBuilder, compiled: Any, values: list) -> ir.Value:
    context.add_linking_libs([compiled.library])
    return context.call_internal(builder, compiled.fndesc, compiled.signature, values)


@functools.cache
def _get_method_type(struct: Struct, dispatcher: Any) -> types.BoundFunction:
    class Method(AbstractTemplate):
        key = dispatcher

        def generic(self, arg_types: tuple, keywords: dict) -> Any:
            signature = types.Dispatcher(dispatcher).get_call_type(self.context, (struct, *arg_types), keywords)
            return signature.as_method()

    @lower_builtin(dispatcher, struct, types.VarArg(types.Any))
    def lower_call(context: Any, builder: ir.IRBuilder, signature: Any, values: list) -> ir.Value:
        result = call_compiled(context, builder, dispatcher.overloads[signature.args], values)
        return imputils.impl_ret_new_ref(context, builder, signature.return_type, result)

    return types.BoundFunction(Method, struct)


@infer_getattr
class _Members(AttributeTemplate):
    key = Struct

    def generic_resolve(self, struct: Struct, name: str) -> types.Type | None:
        if name in struct.methods:
            return _get_method_type(struct, struct.methods[name])
        member = struct.members.get(name)
        return member.target if isinstance(member, Slot) else member


@lower_getattr_generic(Struct)
def _lower_getattr(context: Any, builder: ir.IRBuilder, struct: Struct, value: ir.Value, name: str) -> ir.Value:
    type_, member = struct.members[name], builder.extract_value(value, list(struct.members).index(name))
    if isinstance(type_, Slot):
        type_ = type_.target
        member = builder.load(to_pointer(builder, member, context.get_value_type(type_)), align=8)
    return imputils.impl_ret_borrowed(context, builder, type_, member)


def _copy_entries(context: Any, builder: ir.IRBuilder, arg_types: tuple, target: Any, source: Any) -> None:
    """Numba's own slice assignment takes a second to compile."""
    with cgutils.for_range(builder, target.nitems) as loop:
        destination, origin = (
            cgutils.get_item_pointer(context, builder, type_, array, [loop.index])
            for type_, array in zip(arg_types, (target, source), strict=True)
        )
        entry = arrayobj.load_item(context, builder, arg_types[1], origin)
        builder.store(context.cast(builder, entry, arg_types[1].dtype, types.float64), destination)


def _view_slot(context: Any, builder: ir.IRBuilder, type_: VectorSlot, slot: ir.Value) -> Any:
    reference = to_pointer(builder, slot, context.get_value_type(type_.target))
    return context.make_array(type_.target)(context, builder, ref=reference)


@contextmanager
def open_vector_slot(context: Any, builder: ir.IRBuilder, type_: VectorSlot, stored: ir.Value) -> Iterator[ir.Value]:
    """A slot that starts as the array `stored`. On exit, any array that has replaced it is copied there."""
    slot = cgutils.alloca_once_value(builder, stored)
    yield to_pointer(builder, slot, cgutils.int8_t)
    current = _view_slot(context, builder, type_, slot)
    with builder.if_then(cgutils.is_not_null(builder, current.meminfo)):
        target = context.make_array(type_.target)(context, builder, stored)
        _copy_entries(context, builder, (type_.target, type_.target), target, current)
        context.nrt.decref(builder, type_.target, current._getvalue())


def _bind_vector(context: Any, builder: ir.IRBuilder, signature: Any, values: list, name: str) -> None:
    """Bind a state vector to an array that the function allocated, or else to a copy.

    A state vector outlives the call, so it must not share memory with an argument, a constant or another state vector.
    """
    struct, value_type = signature.args
    if not isinstance(value_type, types.Array) or value_type.ndim != 1:
        raise TypeError(f"Cannot cast {value_type} to array")
    slots = {
        member: _view_slot(context, builder, type_, builder.extract_value(values[0], index))
        for index, (member, type_) in enumerate(struct.members.items())
        if isinstance(type_, VectorSlot)
    }
    type_, current = struct.members[name].target, slots.pop(name)
    source = context.make_array(value_type)(context, builder, values[1])
    raise_if(context, builder, builder.icmp_signed("!=", source.nitems, current.nitems), ValueError, "length mismatch")
    previous, stride = current._getvalue(), builder.extract_value(source.strides, 0)
    can_bind = cgutils.false_bit
    if value_type.dtype == types.float64 and value_type.mutable:
        can_bind = builder.and_(cgutils.is_not_null(builder, source.meminfo), builder.icmp_signed("==", stride, I64(8)))
        for other in slots.values():
            can_bind = builder.and_(can_bind, builder.icmp_unsigned("!=", source.meminfo, other.meminfo))
        has_same_stride = builder.icmp_signed("==", stride, builder.extract_value(current.strides, 0))
        is_same = builder.and_(builder.icmp_unsigned("==", source.data, current.data), has_same_stride)
        can_bind = builder.or_(can_bind, is_same)  # as after `state.m += g`
    with builder.if_else(can_bind) as (bind, copy):
        with bind:
            if value_type.dtype == types.float64:
                current._setvalue(imputils.impl_ret_borrowed(context, builder, value_type, values[1]))
        with copy:
            contiguous = type_.copy(layout="C")
            target = arrayobj._empty_nd_impl(context, builder, contiguous, [source.nitems])
            _copy_entries(context, builder, (contiguous, value_type), target, source)
            current._setvalue(target._getvalue())
    context.nrt.decref(builder, type_, previous)


@lower_setattr_generic(Struct)
def _lower_setattr(context: Any, builder: ir.IRBuilder, signature: Any, values: list, name: str) -> None:
    struct, value_type = signature.args
    type_, member = struct.members[name], builder.extract_value(values[0], list(struct.members).index(name))
    if isinstance(type_, VectorSlot):
        _bind_vector(context, builder, signature, values, name)
    elif isinstance(type_, Slot):
        number = context.cast(builder, values[1], value_type, type_.target)
        builder.store(number, to_pointer(builder, member, number.type), align=8)
    else:
        raise TypeError(f"{struct.name}.{name} cannot be assigned; declare mutable values in `scalars` and use `state`")


def make_struct(context: Any, builder: ir.IRBuilder, struct: Struct, members: list[ir.Value]) -> ir.Value:
    return cgutils.make_anonymous_struct(builder, members, context.get_value_type(struct))
