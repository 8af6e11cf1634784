"""The GPU, through NVIDIA's driver API. Only this module imports the packages of the `cuda` extra."""

import functools
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ...exceptions import DeviceError
from ..kernels.gpu_plan import BLOCK_SIZE, KERNEL_NAME, MIN_COMPUTE_CAPABILITY, KernelPlan
from ..kernels.signature import ArgumentPacker
from ..loader import load_ptx

_MIN_DRIVER_VERSION = 13000  # 1000 major + 10 minor
_MISSING_PACKAGE = "device='cuda' needs the package {}. In a checkout of noisygrad, run: pip install '.[cuda]'"


@functools.cache
def read_libdevice() -> bytes:
    """NVIDIA's implementation of the C maths library, as LLVM bitcode."""
    from cuda import pathfinder

    try:
        return Path(pathfinder.find_bitcode_lib("device")).read_bytes()
    except pathfinder.BitcodeLibNotFoundError as error:
        raise DeviceError(_MISSING_PACKAGE.format("nvidia-nvvm")) from error


class CudaDevice:
    """The first GPU in CUDA_VISIBLE_DEVICES. Its methods block, and must be called inside `activate_context`.

    `kernels` holds the loaded kernels that have passed the self-check.
    """

    def __init__(self) -> None:
        try:
            from cuda.bindings import driver
            from cuda.pathfinder import DynamicLibNotFoundError
        except ImportError as error:
            raise DeviceError(_MISSING_PACKAGE.format("cuda-bindings")) from error
        self._driver, self._process_id = driver, os.getpid()
        try:
            version = self._call_driver("cuDriverGetVersion")
        except DynamicLibNotFoundError as error:
            raise DeviceError("device='cuda' needs an NVIDIA driver, and none is installed.") from error
        if version < _MIN_DRIVER_VERSION:
            raise DeviceError(
                f"device='cuda' needs an NVIDIA driver for CUDA {_MIN_DRIVER_VERSION // 1000} or later, "
                f"but the installed driver supports CUDA {version // 1000}.{version % 1000 // 10}."
            )
        self._call_driver("cuInit", 0)
        self._handle = self._call_driver("cuDeviceGet", 0)
        self.name: str = self._call_driver("cuDeviceGetName", 256, self._handle).partition(b"\0")[0].decode()
        capability = self._get_attribute("COMPUTE_CAPABILITY_MAJOR"), self._get_attribute("COMPUTE_CAPABILITY_MINOR")
        if capability < MIN_COMPUTE_CAPABILITY:
            needed, actual = ("{}.{}".format(*pair) for pair in (MIN_COMPUTE_CAPABILITY, capability))
            raise DeviceError(
                f"device='cuda' needs compute capability {needed} or later, but {self.name} has {actual}."
            )
        self.multiprocessor_count = self._get_attribute("MULTIPROCESSOR_COUNT")
        self._context = self._call_driver("cuDevicePrimaryCtxRetain", self._handle)
        self.kernels: dict[KernelPlan, Any] = {}

    def _call_driver(self, name: str, *arguments: Any) -> Any:
        status, *values = getattr(self._driver, name)(*arguments)
        if status == self._driver.CUresult.CUDA_ERROR_NO_DEVICE:
            visible = os.environ.get("CUDA_VISIBLE_DEVICES")
            setting = "" if visible is None else f" CUDA_VISIBLE_DEVICES is {visible!r}."
            raise DeviceError(f"device='cuda' needs an NVIDIA GPU, and the driver finds none.{setting}")
        if status != self._driver.CUresult.CUDA_SUCCESS:
            _, description = self._driver.cuGetErrorString(status)
            raise DeviceError(
                f"The CUDA driver call {name} failed with {status.name}: {(description or b'').decode()}."
            )
        return values[0] if len(values) == 1 else values

    def _get_attribute(self, name: str) -> int:
        attribute = getattr(self._driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return self._call_driver("cuDeviceGetAttribute", attribute, self._handle)

    @contextmanager
    def activate_context(self) -> Iterator[None]:
        """Make the device's context current in this thread, and then restore that of any other library."""
        if os.getpid() != self._process_id:
            raise DeviceError(
                "device='cuda' cannot be used in a process that was forked after its parent had used the GPU. "
                "Start workers with the 'spawn' or 'forkserver' method."
            )
        self._call_driver("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            self._driver.cuCtxPopCurrent()

    def load_kernel(self, plan: KernelPlan, packers: Sequence[ArgumentPacker]) -> Any:
        module = self._call_driver("cuModuleLoadData", load_ptx(plan, packers, read_libdevice()) + b"\0")
        return self._call_driver("cuModuleGetFunction", module, KERNEL_NAME.encode())

    def get_free_bytes(self) -> int:
        free_bytes, _ = self._call_driver("cuMemGetInfo")
        return free_bytes

    @contextmanager
    def allocate_memory(self, byte_count: int) -> Iterator[int]:
        """Yield the address of uninitialised device memory."""
        address = self._call_driver("cuMemAlloc", byte_count)
        try:
            yield int(address)
        finally:
            self._driver.cuMemFree(address)  # unchecked: after a kernel fault, its error would hide the first one

    def upload_array(self, address: int, array: np.ndarray) -> None:
        """Copy a C-contiguous array to the device."""
        self._call_driver("cuMemcpyHtoD", address, array.ctypes.data, array.nbytes)

    def download_array(self, address: int, array: np.ndarray) -> None:
        """Fill a C-contiguous array from the device."""
        self._call_driver("cuMemcpyDtoH", array.ctypes.data, address, array.nbytes)

    def launch_kernel(self, kernel: Any, grid_size: int, argument: int) -> None:
        """Run `kernel(argument)` in `grid_size` blocks."""
        value = np.array([argument], np.uint64)
        pointers = np.array([value.ctypes.data], np.uint64)
        self._call_driver("cuLaunchKernel", kernel, grid_size, 1, 1, BLOCK_SIZE, 1, 1, 0, 0, pointers.ctypes.data, 0)
        self._call_driver("cuStreamSynchronize", 0)


_create_device = functools.cache(CudaDevice)
_LOCK = threading.Lock()


def open_device() -> CudaDevice:
    """The process's device. Raises DeviceError if a package, the driver or a suitable GPU is missing."""
    with _LOCK:
        return _create_device()
