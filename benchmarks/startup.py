"""Time whole processes, tiny calls and threads, and measure peak memory against the number of steps."""

import argparse
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import CORES, describe_machine, format_table, measure_best_time, parse_positive_int

SCRIPTS = Path(__file__).parent / "scripts"
COMMAND = ("-m", "noisygrad")
PEAK_MEMORY = """
import resource, sys
import noisygrad as ng
parts = ng.problems.DoubleWell(10), ng.oracles.Gaussian(1, 1), ng.optimizers.AdaGradNorm()
ng.simulate(*parts, steps=int(sys.argv[1]), seeds=256)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def run_python(*arguments: object, cache_directory: Path) -> str:
    """Return the output of a new interpreter, run in an empty directory with bytecode caching enabled."""
    environment = os.environ | {
        "PYTHONDONTWRITEBYTECODE": "",
        "NOISYGRAD_CACHE_DIR": str(cache_directory / "noisygrad"),
        "JAX_COMPILATION_CACHE_DIR": str(cache_directory / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(
            command, cwd=directory, env=environment, stdout=subprocess.PIPE, text=True, check=True
        ).stdout


def time_warm_process(*arguments: object, cache_directory: Path, repeat: int) -> tuple[float, str]:
    run_python(*arguments, cache_directory=cache_directory)
    return measure_best_time(lambda: run_python(*arguments, cache_directory=cache_directory), repeat)


def time_command_line(cache_directory: Path, repeat: int) -> Iterator[list[str]]:
    yield [
        "`noisygrad --help`",
        f"{time_warm_process(*COMMAND, '--help', cache_directory=cache_directory, repeat=repeat)[0]:.2f} s",
    ]
    warm_seconds, _ = time_warm_process(*COMMAND, "run", cache_directory=cache_directory, repeat=repeat)
    cold_seconds, _ = measure_best_time(
        lambda: run_python(*COMMAND, "run", cache_directory=cache_directory / "empty"), 1
    )
    yield ["`noisygrad run`, with nothing compiled", f"{cold_seconds:.1f} s"]
    yield ["`noisygrad run` again", f"{warm_seconds:.1f} s"]


def time_scripts(cache_directory: Path, repeat: int) -> Iterator[list[str]]:
    noisygrad_seconds, noisygrad_output = time_warm_process(
        SCRIPTS / "with_noisygrad.py", cache_directory=cache_directory, repeat=repeat
    )
    optax_seconds, optax_output = time_warm_process(
        SCRIPTS / "with_optax.py", cache_directory=cache_directory, repeat=repeat
    )
    means, stderrs = zip(*(map(float, output.split()) for output in (noisygrad_output, optax_output)), strict=True)
    if not abs(means[0] - means[1]) <= 5 * math.hypot(*stderrs):
        sys.exit(f"The two scripts disagree: their means are {means}, with standard errors {stderrs}.")
    yield ["A whole script, 4096 seeds x 1000 steps at d = 10, warm cache", f"{noisygrad_seconds:.2f} s"]
    yield ["The same with optax, warm cache", f"{optax_seconds:.2f} s"]
    yield ["noisygrad's time relative to optax's", f"{noisygrad_seconds / optax_seconds:.2f}"]


def measure_peak_memory(cache_directory: Path) -> Iterator[list[str]]:
    run_python("-c", PEAK_MEMORY, 2, cache_directory=cache_directory)  # compiles, which takes more memory than any run
    for steps in (1000, 1_000_000):
        peak = int(run_python("-c", PEAK_MEMORY, steps, cache_directory=cache_directory))
        yield [f"Peak memory, 256 seeds x {steps:,} steps at d = 10", f"{peak / 1e6:.0f} MB"]


def time_warm_calls(repeat: int) -> Iterator[list[str]]:
    import noisygrad as ng  # deferred, because a child process inherits its parent's peak memory

    parts = ng.problems.DoubleWell(10), ng.oracles.Gaussian(1, 1), ng.optimizers.AdaGradNorm()

    def time_simulation(call_count: int, **options: int) -> float:
        return measure_best_time(lambda: ng.simulate(*parts, progress=False, **options), call_count)[0]

    yield [
        "A tiny warm `simulate`, 8 seeds x 10 steps",
        f"{time_simulation(50 * repeat, steps=10, seeds=8) * 1e3:.2f} ms",
    ]
    if CORES >= 2:
        one_thread, two_threads = (
            time_simulation(repeat, steps=10_000, seeds=4096, threads=threads) for threads in (1, 2)
        )
        yield ["Two threads against one, 4096 seeds x 10,000 steps at d = 10", f"{one_thread / two_threads:.2f}x"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.startup", description=__doc__)
    parser.add_argument("--repeat", type=parse_positive_int, default=3, help="take the best of this many (default: 3)")
    repeat = parser.parse_args().repeat
    with tempfile.TemporaryDirectory() as directory:
        cache_directory = Path(directory)
        rows = [
            *time_command_line(cache_directory, repeat),
            *time_scripts(cache_directory, repeat),
            *measure_peak_memory(cache_directory),
            *time_warm_calls(repeat),
        ]
    print(format_table(rows, ["measurement", "value"]), describe_machine("jax", "optax"), sep="\n\n")


if __name__ == "__main__":
    main()
