"""Defines, for a GPU thread, the functions that portable IR only declares, and branch-free roots and quotients.

NVIDIA's assembler expands an IEEE square root or division to a fast path and a branch to a slow path. That branch
ends the basic block, so the dependency chains of different coordinates cannot overlap.
"""

import math
import re
from collections.abc import Callable

from llvmlite import ir
from numba.core import cgutils

from ...layout import GPU_WIDTH
from ..llvm import elementary
from ..llvm.vector import F32, F64, I64, ROW_PITCH, Vec, call_external

SCALAR_POWER = "gpu_power"

_SMALLEST_NORMAL = 2.0**-1022


def _apply_nvvm(name: str, x: Vec) -> Vec:
    return Vec.broadcast(
        x.builder, call_external(x.builder, f"llvm.nvvm.{name}", x.element, [x.extract_lane(0)]), GPU_WIDTH
    )


def _estimate_rsqrt(x: Vec) -> Vec:
    """The instruction reads a subnormal as 0, but other float64 instructions do not, so a subnormal is scaled first."""
    scale = x.to_vector(1.0).replace(x < _SMALLEST_NORMAL, 2.0**54)
    return _apply_nvvm("rsqrt.approx.ftz.d", x * x.to_vector(1.0).replace(x < _SMALLEST_NORMAL, 2.0**108)) * scale


def _estimate_reciprocal(x: Vec) -> Vec:
    return _apply_nvvm("rcp.approx.ftz.d", x)


def _refine_sqrt(x: Vec, inverse_root: Vec) -> Vec:
    """Markstein's last step: one correction by the exact residual."""
    root = x * inverse_root
    return root.multiply_add(-root, x).multiply_add(inverse_root * 0.5, root)


def _compute_sqrt_f64(x: Vec) -> Vec:
    y = _estimate_rsqrt(x)
    error = (x * y).multiply_add(-y, 1.0)
    y = (y * error).multiply_add(error.evaluate_polynomial([1 / 2, 3 / 8]), y)
    return _refine_sqrt(x, y).replace(x.compare("==", 0.0) | x.compare("==", math.inf), x)


def _compute_sqrt_f32(x: Vec) -> Vec:
    """For the squared radius of Box-Muller, which is 0 or from 1e-7 to 45."""
    return _refine_sqrt(x, _apply_nvvm("rsqrt.approx.ftz.f", x.call_intrinsic("maxnum", 1e-30)))


def _divide_f32(x: Vec, y: Vec) -> Vec:
    """For the logarithm of Box-Muller, where `y` is from 1.7 to 2.5."""
    inverse = _apply_nvvm("rcp.approx.ftz.f", y)
    inverse = y.multiply_add(-inverse, 1.0).multiply_add(inverse, inverse)
    quotient = x * inverse
    return y.multiply_add(-quotient, x).multiply_add(inverse, quotient)


def _emit_scalar_power(builder: ir.IRBuilder) -> None:
    """pow, with a short path for a high power of a decay factor, such as Adam's beta^t.

    On a CPU all lanes share one call, but here each thread computes it, and libdevice's takes longer than a small step.
    LLVM hoists the logarithm out of the step loop. The error is about 2 + |y ln x| ulp.
    """
    x, y = (Vec.broadcast(builder, argument, GPU_WIDTH) for argument in builder.function.args)
    _, logarithm = elementary.split_log(x)  # the first part is 0 for such x
    is_decay = (x > 0.75) & (x < 1.0) & (y > 64.0)
    builder.ret(
        elementary.call_libm("pow", x, y, mask=~is_decay, otherwise=elementary.exp(y * logarithm)).extract_lane(0)
    )


_FUNCTIONS: dict[str, tuple[Callable[..., Vec], ir.Type]] = {
    "gpu_rsqrt14": (_estimate_rsqrt, F64),
    "gpu_rcp14": (_estimate_reciprocal, F64),
    "gpu_sqrt_f64": (_compute_sqrt_f64, F64),
    "gpu_sqrt_f32": (_compute_sqrt_f32, F32),
    "gpu_divide_f32": (_divide_f32, F32),
}
DEFINED_SYMBOLS = frozenset([*_FUNCTIONS, ROW_PITCH])


def _define_function(module: ir.Module, name: str, result: ir.Type, arguments: list[ir.Type]) -> ir.IRBuilder:
    function = cgutils.get_or_insert_function(module, ir.FunctionType(result, arguments), name)
    function.attributes.add("alwaysinline")
    return ir.IRBuilder(function.append_basic_block())


def define_gpu_functions(module: ir.Module, row_pitch: int) -> None:
    """Add `DEFINED_SYMBOLS` to `module`. `row_pitch` is the distance between the rows of a vector, in elements."""
    _define_function(module, ROW_PITCH, I64, []).ret(I64(row_pitch))
    _emit_scalar_power(_define_function(module, SCALAR_POWER, F64, [F64, F64]))
    for name, (emit, element) in _FUNCTIONS.items():
        type_ = ir.VectorType(element, GPU_WIDTH)
        builder = _define_function(module, name, type_, [type_] * emit.__code__.co_argcount)
        builder.ret(emit(*(Vec(builder, argument) for argument in builder.function.args)).value)


def substitute_gpu_functions(assembly: str) -> str:
    """Replace the square roots and float32 divisions of width `GPU_WIDTH` in LLVM assembly."""
    assembly = re.sub(r"(call [^@\n]*)@llvm\.sqrt\.v1(f32|f64)\(", r"\1@gpu_sqrt_\2(", assembly)
    return re.sub(r"fdiv (<1 x float>) (%\S+), (%\S+)", r"call \1 @gpu_divide_f32(\1 \2, \1 \3)", assembly)
