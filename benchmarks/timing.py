"""Timing and table formatting for the benchmarks."""

import importlib.metadata
import os
import platform
import time
from collections.abc import Callable

from tabulate import tabulate

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def measure_best_time[Output](
    call: Callable[[], Output], repeat: int, budget: float = float("inf")
) -> tuple[float, Output]:
    """Return the shortest time of `repeat` calls, and the last output. No call starts after `budget` seconds."""
    times: list[float] = []
    while len(times) < repeat and sum(times) < budget:
        start_time = time.perf_counter()
        latest_output = call()
        times.append(time.perf_counter() - start_time)
        output = latest_output  # frees the previous output outside the timed region
    return min(times), output


def format_table(rows: list[list[str]], headers: list[str], text_columns: int = 1) -> str:
    alignment = ["left"] * text_columns + ["right"] * (len(headers) - text_columns)
    return tabulate(rows, headers, "pipe", disable_numparse=True, colalign=alignment)


def describe_machine(*packages: str) -> str:
    from llvmlite.binding import get_host_cpu_name  # deferred: child processes inherit the parent's peak memory

    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in ("noisygrad", "numba", *packages))
    hardware = f"{CORES} cores of {get_host_cpu_name()} ({platform.machine()}), {platform.system()}"
    return f"{hardware}; Python {platform.python_version()}, {versions}."


def parse_positive_int(text: str) -> int:
    """Parse a command-line argument."""
    if int(text) < 1:
        raise ValueError(text)
    return int(text)
