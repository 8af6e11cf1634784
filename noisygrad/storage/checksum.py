"""A checksum of a whole file, stored in a trailer so that it can be verified before any parser reads the file.

HDF5 and ZIP readers both ignore trailing bytes. An HDF5 user block would displace the signature at offset 0, by which
xarray detects the format.
"""

import hashlib
import os
from pathlib import Path
from typing import BinaryIO, Literal

_MARKER = b"\nnoisygrad sha256 "
TRAILER_SIZE = len(_MARKER) + 2 * hashlib.sha256().digest_size
_BLOCK_SIZE = 2**20


def _compute_trailer(file: BinaryIO, size: int) -> bytes:
    checksum = hashlib.sha256()
    file.seek(0)
    for offset in range(0, size, _BLOCK_SIZE):
        checksum.update(file.read(min(_BLOCK_SIZE, size - offset)))
    return _MARKER + checksum.hexdigest().encode()


def append_checksum(path: Path) -> None:
    with path.open("r+b") as file:
        file.write(_compute_trailer(file, file.seek(0, os.SEEK_END)))


def verify_checksum(path: Path) -> Literal["valid", "invalid", "missing"]:
    """Compare the trailer with the bytes before it. A truncated file or a damaged marker gives "missing"."""
    with path.open("rb") as file:
        size = file.seek(max(0, file.seek(0, os.SEEK_END) - TRAILER_SIZE))
        if not (trailer := file.read()).startswith(_MARKER):
            return "missing"
        return "valid" if trailer == _compute_trailer(file, size) else "invalid"
