"""Atomic file replacement. Every output file is written through this module."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replace_atomically(path: Path, directory: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds. Otherwise `path` is unchanged.

    The temporary file is created in `directory`, which must be on the same file system; by default, beside `path`.
    An OSError names `path`, not the temporary file.
    """
    target = path.resolve()
    temporary = (directory or target.parent) / f".{uuid.uuid4().hex[:12]}.tmp"
    # A rename would succeed on a read-only file or a device node, where opening it for writing would not replace it.
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "Not a writable regular file", str(path))
    try:
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        if error.filename is not None and str(error.filename) != str(temporary):
            raise
        raise OSError(error.errno, os.strerror(error.errno) if error.errno else str(error), str(path)) from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace the file at `path` with `content`, or leave it unchanged and raise an OSError that names it."""
    with replace_atomically(Path(path)) as temporary:
        temporary.write_bytes(content)
