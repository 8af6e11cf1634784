"""The cores and memory that this process may use, given its affinity, rlimits and control groups."""

import functools
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..exceptions import InputError

_PROC_DIRECTORY = Path("/proc/self")

# Reading the limits takes longer than a job that needs less than this.
_MAX_UNCHECKED_BYTES = 64 * 2**20
# The remainder is for thread stacks, temporary arrays and other processes.
_USABLE_FRACTION = 0.8


class MemoryLimit(NamedTuple):
    name: str
    free_bytes: int
    counts_untouched_pages: bool = False


def count_available_cores() -> int:
    return min([os.process_cpu_count() or 1, *_read_cpu_quotas()])


def require_memory(size: int, description: str, advice: str = "", untouched_bytes: int = 0) -> None:
    """Raise InputError unless `size` more bytes fit. `untouched_bytes` are already allocated but not yet written."""
    if size + untouched_bytes <= _MAX_UNCHECKED_BYTES:
        return
    for limit in sorted(read_memory_limits(), key=lambda limit: limit.free_bytes):
        free_bytes = max(0, limit.free_bytes + untouched_bytes * limit.counts_untouched_pages)
        if size + untouched_bytes > _USABLE_FRACTION * free_bytes:
            raise InputError(
                f"{description} would need {(size + untouched_bytes) / 1e9:,.2f} GB of memory. "
                f"{free_bytes / 1e9:,.2f} GB is free {limit.name}, of which {_USABLE_FRACTION:.0%} may be used. "
                f"{advice}".strip()
            )


def read_memory_limits() -> Iterator[MemoryLimit]:
    import psutil

    yield MemoryLimit("on this machine", psutil.virtual_memory().available)
    if sys.platform != "linux":
        return
    process = psutil.Process()
    usage = process.memory_info()
    for resource, flag, used_bytes in [
        (psutil.RLIMIT_AS, "-v", usage.vms),
        (psutil.RLIMIT_DATA, "-d", usage.data),
        (psutil.RLIMIT_RSS, "-m", usage.rss),  # not enforced by Linux, but batch schedulers set it to the job's limit
    ]:
        if (soft_limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
            yield MemoryLimit(f"under ulimit {flag}", soft_limit - used_bytes, resource != psutil.RLIMIT_RSS)
    yield from _read_cgroup_memory_limits()


def _read_cgroup_memory_limits() -> Iterator[MemoryLimit]:
    for directory in _list_cgroup_directories("memory"):
        tokens = _read_tokens(directory, "memory.stat")
        statistics = dict(zip(tokens[::2], tokens[1::2], strict=True))
        # Version 2 has the first two files. Version 1 reports the lowest limit among the group and its ancestors.
        limits = _read_tokens(directory, "memory.max", "memory.high")
        limits.append(statistics.get("hierarchical_memory_limit", ""))
        if finite_limits := [int(limit) for limit in limits if limit.isdigit()]:
            used_bytes = sum(map(int, _read_tokens(directory, "memory.current", "memory.usage_in_bytes")))
            # The usage includes the page cache, which the kernel reclaims before it kills a process.
            for name in ("active_file", "inactive_file"):
                used_bytes -= int(statistics.get(f"total_{name}", statistics.get(name, 0)))
            yield MemoryLimit(f"in the cgroup {directory}", min(finite_limits) - max(0, used_bytes))


@functools.cache
def _read_cpu_quotas() -> list[int]:
    """The quota of each enclosing cgroup, in cores, rounded up. No quota reads "max" in version 2 and -1 in 1."""
    files = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
    settings = [_read_tokens(directory, *files) for directory in _list_cgroup_directories("cpu")]
    quotas = [tokens for tokens in settings if len(tokens) == 2 and tokens[0].isdigit()]
    return [math.ceil(int(quota) / int(period)) for quota, period in quotas]


def _list_cgroup_directories(controller: str) -> Iterator[Path]:
    """This process's cgroup and its visible ancestors, whose limits apply too. The formats are in cgroups(7)."""
    entries = [line.split(":", 2) for line in _read_text(_PROC_DIRECTORY / "cgroup").splitlines()]
    groups = {name: Path(path) for _, names, path in entries for name in names.split(",")}
    for line in _read_text(_PROC_DIRECTORY / "mountinfo").splitlines():
        mount, _, filesystem = (part.split(" ") for part in line.partition(" - "))
        if filesystem[0] == "cgroup2" or (filesystem[0] == "cgroup" and controller in filesystem[-1].split(",")):
            root, mount_point = mount[3:5]
            group = groups.get("" if filesystem[0] == "cgroup2" else controller)
            if group is not None and group.is_relative_to(root):
                relative = group.relative_to(root)
                yield from (mount_point / path for path in (relative, *relative.parents))


def _read_tokens(directory: Path, *names: str) -> list[str]:
    return [token for name in names for token in _read_text(directory / name).split()]


def _read_text(path: Path) -> str:
    """The file's text, or "" if this system does not provide it."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
