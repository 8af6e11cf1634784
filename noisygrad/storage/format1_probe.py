"""A script that parses the HDF5 metadata of a file with no checksum trailer. It exits with status 0 if that is intact.

HDF5 can loop forever or crash on damaged metadata, so this runs in a subprocess. It imports nothing from the package.
"""

import faulthandler
import itertools
import math
import sys
from collections.abc import Callable

import h5py

_FLETCHER32_SIZE = 4


def _verify_chunk_index(dataset: h5py.Dataset, restart_watchdog: Callable[[], None]) -> None:
    """The index has no checksum, and HDF5 reads a storage chunk that is missing from it as zeros."""
    chunks: list = []
    dataset.id.chunk_iter(chunks.append)
    offsets = itertools.product(*map(range, itertools.repeat(0), dataset.shape, dataset.chunks))
    size = math.prod(dataset.chunks) * dataset.dtype.itemsize + _FLETCHER32_SIZE
    if [(chunk.chunk_offset, chunk.filter_mask, chunk.size) for chunk in chunks] != [(o, 0, size) for o in offsets]:
        raise ValueError(f"the chunk index of {dataset.name} is inconsistent")
    for chunk in chunks:
        restart_watchdog()
        # A lookup compares index keys that the iteration does not report. This one raises if it finds no chunk.
        dataset.id.read_direct_chunk(chunk.chunk_offset)


def probe_file(path: str, timeout: float) -> None:
    def restart_watchdog() -> None:
        faulthandler.dump_traceback_later(timeout, exit=True)  # its thread needs no GIL

    restart_watchdog()
    with h5py.File(path, "r", locking=False) as file:
        if "noisygrad_format" not in file.attrs or file.attrs["noisygrad_format"] != 1:
            return
        for group in (file, file["internal"]):
            dict(group.attrs)
            for item in group.values():
                restart_watchdog()
                if not isinstance(item, h5py.Dataset):
                    continue
                if not item.is_scale:
                    _verify_chunk_index(item, restart_watchdog)
                elif item.dtype.hasobject:
                    item[...]


if __name__ == "__main__":
    try:
        probe_file(sys.argv[1], float(sys.argv[2]))
    except Exception as error:
        print(error)
        sys.exit(1)
