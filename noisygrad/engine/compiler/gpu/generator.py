"""Emits a GPU thread's draws, which are made just before the stage that uses them, in the CPU's order."""

from collections.abc import Callable

from llvmlite import ir
from numba.core import cgutils

from ...layout import GPU_WIDTH
from ..llvm import random
from ..llvm.vector import F32, I64, Variable, Vec, locate_row


class Generator:
    """One stream's generator in registers, and the second normal of a pair if only the first has been used."""

    def __init__(self, builder: ir.IRBuilder, next_bits: Callable[[], Vec], spare: Vec, has_spare: ir.Value) -> None:
        self.builder, self.next_bits, self.spare = builder, next_bits, Variable(spare)
        self.has_spare = cgutils.alloca_once_value(builder, has_spare)

    def draw_uniforms(self, buffer: ir.Value, count: ir.Value) -> None:
        with cgutils.for_range(self.builder, count) as loop:
            random.to_uniform(self.next_bits()).store(locate_row(self.builder, buffer, GPU_WIDTH, loop.index))

    def draw_normals(self, buffer: ir.Value, count: ir.Value) -> None:
        """A spare shifts the values, not the indices, which stay constant so that `buffer` can be in registers."""
        builder = self.builder
        has_spare = builder.load(self.has_spare)
        is_shifted = Vec.broadcast(builder, has_spare, GPU_WIDTH)

        def store_normal(value: Vec, index: ir.Value) -> None:
            value.store(locate_row(builder, buffer, GPU_WIDTH, index, F32))

        with cgutils.for_range(builder, builder.lshr(count, I64(1))) as loop:
            first, second = random.to_normal_pair(self.next_bits())
            index = builder.shl(loop.index, I64(1))
            store_normal(first.replace(is_shifted, self.spare.get()), index)
            store_normal(second.replace(is_shifted, first), builder.add(index, I64(1)))
            self.spare.set(second)
        with builder.if_then(builder.trunc(count, cgutils.bool_t)):
            last = Variable(self.spare.get())
            with builder.if_then(builder.not_(has_spare)):
                first, second = random.to_normal_pair(self.next_bits())
                last.set(first)
                self.spare.set(second)
            store_normal(last.get(), builder.sub(count, I64(1)))
            builder.store(builder.not_(has_spare), self.has_spare)
