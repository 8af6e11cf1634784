"""An emulator of the GPU that runs the optimised IR of its kernels on the host, one thread at a time."""

import contextlib
import ctypes
import re

import llvmlite.binding as llvm
import numpy as np

from noisygrad.engine.compiler.gpu import ptx
from noisygrad.engine.kernels.gpu_plan import BLOCK_SIZE, KERNEL_NAME

# The float64 estimates are as the PTX manual describes them: subnormals count as 0, and the low 32 bits are 0.
# The float32 estimates are correctly rounded, which is within their documented error.
NVVM_FUNCTIONS = f"""
@tid = internal global i32 0
@ctaid = internal global i32 0
define i32 @nvvm.read.ptx.sreg.tid.x() {{ %x = load i32, ptr @tid  ret i32 %x }}
define i32 @nvvm.read.ptx.sreg.ctaid.x() {{ %x = load i32, ptr @ctaid  ret i32 %x }}
define double @truncate(double %x) {{
  %bits = bitcast double %x to i64
  %exponent = and i64 %bits, {0x7FF << 52}
  %is_subnormal = icmp eq i64 %exponent, 0
  %mask = select i1 %is_subnormal, i64 {-(2**63)}, i64 {-(2**32)}
  %kept = and i64 %bits, %mask
  %y = bitcast i64 %kept to double
  ret double %y
}}
define double @nvvm.rcp.approx.ftz.d(double %x) {{
  %high = call double @truncate(double %x)
  %exact = fdiv double 1.0, %high
  %y = call double @truncate(double %exact)
  ret double %y
}}
define double @nvvm.rsqrt.approx.ftz.d(double %x) {{
  %high = call double @truncate(double %x)
  %root = call double @llvm.sqrt.f64(double %high)
  %exact = fdiv double 1.0, %root
  %y = call double @truncate(double %exact)
  ret double %y
}}
define float @nvvm.rcp.approx.ftz.f(float %x) {{ %y = fdiv float 1.0, %x  ret float %y }}
define float @nvvm.rsqrt.approx.ftz.f(float %x) {{
  %root = call float @llvm.sqrt.f32(float %x)
  %y = fdiv float 1.0, %root
  ret float %y
}}
define void @run_thread(i32 %block, i32 %thread, i64 %argument) {{
  store i32 %block, ptr @ctaid
  store i32 %thread, ptr @tid
  call void @{KERNEL_NAME}(i64 %argument)
  ret void
}}
"""
THREAD_FUNCTION = ctypes.CFUNCTYPE(None, ctypes.c_int32, ctypes.c_int32, ctypes.c_int64)


class EmulatedDevice:
    """Has the interface of CudaDevice. New memory is filled with NaN, and every copy is bounds-checked."""

    name = "the emulated GPU"
    multiprocessor_count = 2

    def __init__(self):
        self.kernels = {}
        self.modules = {}
        self.free_bytes = 2**30
        self.memory = None
        self._engines = []

    def activate_context(self):
        return contextlib.nullcontext()

    def edit_assembly(self, assembly):
        return assembly

    def load_kernel(self, plan, packers):
        self.modules[plan] = module = ptx.build_module(plan, packers)
        assembly = re.sub(r"(?m)^(declare .*@llvm\.nvvm\.|target (triple|datalayout)).*$", "", str(module))
        assembly = assembly.replace("@llvm.nvvm.", "@nvvm.").replace("ptx_kernel ", "")
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
            cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), opt=0, jit=True
        )
        host_module = llvm.parse_assembly(self.edit_assembly(assembly + NVVM_FUNCTIONS))
        host_module.triple = machine.triple
        self._engines.append(engine := llvm.create_mcjit_compiler(host_module, machine))
        engine.finalize_object()
        return THREAD_FUNCTION(engine.get_function_address("run_thread"))

    def get_free_bytes(self):
        return self.free_bytes

    @contextlib.contextmanager
    def allocate_memory(self, byte_count):
        assert self.memory is None
        assert byte_count <= self.free_bytes
        guard_bytes = 4096
        padded = np.full(byte_count + 2 * guard_bytes, 0xFF, np.uint8)
        self.memory = padded[guard_bytes:-guard_bytes]
        try:
            yield self.memory.ctypes.data
        finally:
            self.memory = None
            assert (padded[:guard_bytes] == 0xFF).all() and (padded[-guard_bytes:] == 0xFF).all()

    def _check_copy(self, address, array):
        assert array.flags.c_contiguous
        assert 0 <= address - self.memory.ctypes.data <= self.memory.nbytes - array.nbytes

    def upload_array(self, address, array):
        self._check_copy(address, array)
        ctypes.memmove(address, array.ctypes.data, array.nbytes)

    def download_array(self, address, array):
        self._check_copy(address, array)
        ctypes.memmove(array.ctypes.data, address, array.nbytes)

    def launch_kernel(self, kernel, grid_size, argument):
        for block, thread in np.ndindex(grid_size, BLOCK_SIZE):
            kernel(block, thread, argument)
