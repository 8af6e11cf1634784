"""Writing HDF5 so that a full disk or Ctrl-C is an ordinary error.

HDF5 crashes the process when it closes a file after a failed write. So it writes to a file object that defers errors,
in a thread that receives no signals, and the error is raised between its calls.
"""

import io
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any


class DeferredErrorFile(io.FileIO):
    error: BaseException | None = None

    def write(self, data: Any) -> int:
        remaining = buffer = memoryview(data).cast("B")
        try:
            while remaining and not self.error:
                remaining = remaining[super().write(remaining) :]
        except OSError as error:
            self.error = error.with_traceback(None)  # its frames would keep a view of HDF5's memory
        return len(buffer)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return 0

    def raise_deferred_error(self) -> None:
        if self.error:
            raise self.error


def write_in_thread(path: Path, write: Callable[[DeferredErrorFile], None]) -> None:
    """`write` must call the file's `raise_deferred_error` often."""
    with DeferredErrorFile(path, "w+") as stream, ThreadPoolExecutor(1) as pool:
        try:
            future = pool.submit(write, stream)
            while wait([future], 0.1).not_done:
                pass
        except KeyboardInterrupt:
            stream.error = InterruptedError()
            raise
        stream.raise_deferred_error()
        future.result()
