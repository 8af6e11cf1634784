"""The directory that stores the tasks of an unfinished study, so that it can resume.

It contains the identity of each study that has written to it, and numbered segments, which are files of tasks. Every
file is written atomically, and a segment is deleted only when later ones supersede all its tasks. An identity file is
named by its digest, and a segment ends with its checksum.
"""

import errno
import functools
import json
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import filelock
import msgspec
import numpy as np

from ..engine.kernels.hashing import hash_content
from ..exceptions import InputError
from ..storage.checksum import append_checksum, verify_checksum
from ..storage.identity import Identity, StudyMismatchError, map_cell_indices
from ..storage.stored_keys import TASK_KEYS, convert_to_field_names, convert_to_stored_keys
from ..system.atomic_write import replace_atomically, write_atomically
from .accumulator import ResultAccumulator
from .task import Task

FLUSH_SECONDS = 1.5
_MAX_UNWRITTEN_BYTES = 2**27
_FLOCK_UNAVAILABLE_ERRNOS = (errno.ENOLCK, errno.EOPNOTSUPP)


class Journal:
    def __init__(self, directory: Path, accumulator: ResultAccumulator) -> None:
        self.directory, self.accumulator = directory, accumulator
        self._identity = msgspec.json.encode(Identity.from_study(accumulator.study))
        self._identity_digest = hash_content(self._identity)
        self._segments: dict[Path, list[Task]] = {}  # without their arrays
        self._unwritten: list[Task] = []
        self._flushed_at = time.monotonic()
        self._segment_number = 0
        self._is_identity_written = False

    def replay_segments(self, overwrite: bool) -> None:
        """Add the tasks of earlier attempts. Those of a different study raise InputError, unless `overwrite`."""
        map_cells = functools.cache(self._map_cells)
        for file in sorted(self.directory.glob("[0-9]*-*.npz")):
            number, digest = file.stem.split("-", 1)
            self._segment_number = int(number)
            cells = map_cells(digest, overwrite)
            stored = _read_segment(file) if cells else ()  # a damaged segment is recomputed
            tasks = [replace(task, cells=tuple(cells[k][0] for k in task.cells)) for task in stored]
            for task in tasks:
                self.accumulator.add_task(task)
            self._segments[file] = [replace(task, arrays={}) for task in tasks]
        for file in [*self.directory.glob(".*.tmp"), *(file for file, tasks in self._segments.items() if not tasks)]:
            file.unlink()

    def _map_cells(self, digest: str, overwrite: bool) -> list[list[int]]:
        """The `map_cell_indices` of the identity with this digest, or [] for a different study if `overwrite`."""
        try:
            saved = msgspec.json.decode(self._read_identity(digest), type=Identity)
            return map_cell_indices(saved, Identity.from_study(self.accumulator.study, saved.seed_count))
        except StudyMismatchError as mismatch:
            if overwrite:
                return []
            raise mismatch.to_input_error(f"{self.directory} contains unfinished work for") from None

    def _read_identity(self, digest: str) -> bytes:
        if digest == self._identity_digest:  # needs no file, so the same study resumes even if that is damaged
            return self._identity
        path = self.directory / f"{digest}.json"
        if path.is_file() and hash_content(content := path.read_bytes()) == digest:
            return content
        raise StudyMismatchError(
            f"its description, {path.name}, is missing or damaged, so only that study can resume it"
        )

    def append_tasks(self, tasks: list[Task]) -> None:
        self._unwritten += tasks
        size = sum(array.nbytes for task in self._unwritten for array in task.arrays.values())
        if time.monotonic() - self._flushed_at >= FLUSH_SECONDS or size > _MAX_UNWRITTEN_BYTES:
            self.flush_tasks()

    def flush_tasks(self) -> None:
        self._flushed_at = time.monotonic()
        # If a write fails, a later flush must not delete the segments that it would have superseded.
        segments, self._segments = self._segments, {}
        tasks, self._unwritten = self._unwritten + self.accumulator.compact_tasks(), []
        tasks = [task for task in tasks if self.accumulator.is_task_needed(task)]
        # A paused task is soon superseded, so it gets a segment of its own.
        paused = [[task] for task in tasks if task.status == "unfinished"]
        for segment in filter(None, [[task for task in tasks if task.status != "unfinished"], *paused]):
            segments[self._write_segment(segment)] = [replace(task, arrays={}) for task in segment]
        for file, stored in list(segments.items()):
            if tasks and not any(map(self.accumulator.is_task_needed, stored)):
                del segments[file]
                file.unlink(missing_ok=True)
        self._segments = segments

    def flush_after_failure(self) -> bool:
        """Write the pending tasks if possible, and delete nothing. Return whether the journal has a segment."""
        self._segments = {}
        with suppress(OSError):
            self.flush_tasks()
        return any(self.directory.glob("*.npz"))

    def _write_segment(self, tasks: list[Task]) -> Path:
        if not self._is_identity_written:
            write_atomically(self.directory / f"{self._identity_digest}.json", self._identity)
            self._is_identity_written = True
        self._segment_number += 1
        path = self.directory / f"{self._segment_number:09}-{self._identity_digest}.npz"
        headers = [convert_to_stored_keys(vars(task) | {"arrays": list(task.arrays)}, TASK_KEYS) for task in tasks]
        arrays = [array for task in tasks for array in task.arrays.values()]
        with replace_atomically(path) as temporary:
            with temporary.open("wb") as file:
                np.savez(file, *arrays, headers=np.frombuffer(json.dumps(headers).encode(), np.uint8))
            append_checksum(temporary)
        return path


def _read_segment(path: Path) -> Iterator[Task]:
    """The tasks of a segment, or none if it is damaged."""
    if verify_checksum(path) != "valid":
        return
    with path.open("rb") as stream, np.load(stream, allow_pickle=False) as file:
        arrays = (file[f"arr_{k}"] for k in range(len(file) - 1))
        for header in json.loads(file["headers"].tobytes()):
            header["arrays"] = {name: next(arrays) for name in header["arrays"]}
            yield Task(**convert_to_field_names(header, TASK_KEYS))


def _acquire_lock(directory: Path, path: Path) -> filelock.BaseFileLock:
    lock: filelock.BaseFileLock = filelock.FileLock(directory / "lock", blocking=False)
    try:
        try:
            lock.acquire()
        except OSError as error:
            if error.errno not in _FLOCK_UNAVAILABLE_ERRNOS:
                raise
            # Some network file systems have no flock. This lock is held for as long as its file exists.
            lock = filelock.SoftFileLock(directory / "soft-lock", blocking=False)
            lock.acquire()
    except filelock.Timeout:
        message = f"Another process is writing {path}. Wait for it, or choose another path."
        if isinstance(lock, filelock.SoftFileLock):  # a process on another host may have died while it held the lock
            message += f" If that process has exited, delete {lock.lock_file}."
        raise InputError(message) from None
    except OSError as error:
        raise InputError(f"Cannot lock {lock.lock_file}: {error.strerror}. Choose a path on a local disk.") from None
    return lock


@contextmanager
def open_journal(path: Path, accumulator: ResultAccumulator) -> Iterator[Journal]:
    """Lock the journal next to a result file. It is deleted if the block exits without an exception."""
    directory = path.resolve().with_name(f"{path.resolve().name}.unfinished")
    directory.mkdir(exist_ok=True)
    lock = _acquire_lock(directory, path)
    is_finished = False
    try:
        yield Journal(directory, accumulator)
        is_finished = True
    finally:
        lock.release()
        if is_finished or not any(directory.glob("*.npz")):
            shutil.rmtree(directory, ignore_errors=True)
