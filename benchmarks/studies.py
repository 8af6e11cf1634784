"""Measure the costs of long studies: Dask, scaling, killed processes, Ctrl-C, summary mode and sweeps."""

import argparse
import itertools
import json
import logging
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import noisygrad as ng
from benchmarks.timing import CORES, describe_machine, format_table, measure_best_time

PARTS = ng.problems.DoubleWell(10), ng.oracles.Gaussian(1, 1), ng.optimizers.AdaGradNorm()

MEMORY_SCRIPT = """
import sys, time, noisygrad as ng
parts = ng.problems.DoubleWell(2), ng.oracles.Gaussian(1, 1), ng.optimizers.AdaGradNorm()
start_time = time.perf_counter()
ng.simulate(*parts, steps=1000, seeds=int(sys.argv[1]), keep="summary").estimate()
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.perf_counter() - start_time, peak.split()[1])
"""
# Prints the number of steps that each task computes, from which the parent derives the remaining fraction.
RESUME_SCRIPT = """
import json, sys, noisygrad as ng
from noisygrad.execution import worker
compute = worker.compute_task
def compute_and_count(study, task, *options):
    updated_task = compute(study, task, *options)
    print(updated_task.count_steps(study) - task.count_steps(study), flush=True)
    return updated_task
worker.compute_task = compute_and_count
ng.simulate({"name": "DoubleWell", "dim": 10}, "Gaussian", "AdaGradNorm", **json.loads(sys.argv[1]))
"""
# Prints a line when the command is about to start.
COMMAND = "import sys; from noisygrad.cli import main; print(flush=True); sys.exit(main())"

Row = tuple[str, str, str]


def estimate_step_count(seconds: float, seeds: int) -> int:
    """Return the horizon at which simulating `PARTS` takes about `seconds`."""
    steps = 10**9 // seeds // 10
    return max(
        100, int(steps * seconds / measure_best_time(partial(ng.simulate, *PARTS, steps=steps, seeds=seeds), 3)[0])
    )


def compare_bits(first: ng.Result, second: ng.Result) -> str:
    first_arrays, second_arrays = (result.get_summary("avg_grad_sq").to_arrays() for result in (first, second))
    return (
        "bit-identical"
        if all(np.array_equal(first_arrays[name], second_arrays[name]) for name in first_arrays)
        else "NOT BIT-IDENTICAL"
    )


def measure_dask(scale: float) -> Iterator[Row]:
    from distributed import Client, LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    scheduler_options = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    simulate = partial(ng.simulate, *PARTS, steps=estimate_step_count(30 * scale, 32768), seeds=32768)
    with (
        LocalCluster(n_workers=CORES, threads_per_worker=1, scheduler_kwargs=scheduler_options, **loopback) as cluster,
        Client(cluster) as client,
    ):
        simulate(steps=1000, executor=client.get_executor())
        for keep in ("runs", "summary"):
            local_seconds, local_result = measure_best_time(partial(simulate, keep=keep), 1)
            remote_seconds, remote_result = measure_best_time(
                partial(simulate, keep=keep, executor=client.get_executor()), 1
            )
            times = f"{remote_seconds:.1f} s against {local_seconds:.1f} s"
            comparison = compare_bits(local_result, remote_result)
            measured = f"{remote_seconds / local_seconds - 1:+.1%} ({times}), {comparison}"
            yield f"Dask with {CORES} workers against threads, {keep}", measured, "under +15%"


def measure_growth(scale: float) -> Iterator[Row]:
    base = {"seeds": 16384, "steps": estimate_step_count(3 * scale, 16384)}
    with tempfile.TemporaryDirectory() as directory:
        for keep in ("runs", "summary"):
            simulate = partial(ng.simulate, *PARTS, **base, keep=keep, path=Path(directory, "r.nc"), overwrite=True)
            base_seconds = measure_best_time(simulate, 2)[0]
            for name in base:
                scaled_seconds = measure_best_time(partial(simulate, **{name: 10 * base[name]}), 1)[0]
                yield f"Ten times the {name}, saved, {keep}", f"{scaled_seconds / base_seconds:.1f}x", "at most 11x"


def measure_kills(scale: float) -> Iterator[Row]:
    for seeds, keep in [(64, "runs"), (65536, "summary")]:
        steps, kill_times = estimate_step_count(50 * scale, seeds), [7.3 * scale, 10.9 * scale, 14.1 * scale]
        total_seconds, expected = measure_best_time(
            partial(ng.simulate, PARTS[0], "Gaussian", PARTS[2], steps=steps, seeds=seeds, keep=keep), 1
        )
        with tempfile.TemporaryDirectory() as directory:
            options = {"steps": steps, "seeds": seeds, "keep": keep, "path": str(Path(directory, "r.nc"))}
            command = [sys.executable, "-c", RESUME_SCRIPT, json.dumps(options)]
            for kill_time in kill_times:
                with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
                    time.sleep(kill_time)
                    process.kill()
            remaining_fraction = sum(map(int, subprocess.check_output(command).split())) / (steps * seeds)
            lost_seconds = (sum(kill_times) - (1 - remaining_fraction) * total_seconds) / len(kill_times)
            measured = f"{lost_seconds:.1f} s with start-up, {compare_bits(expected, ng.load(options['path']))}"
        yield f"Time lost to each of three kills, {seeds:,} seeds, {keep}", measured, "at most 10 s"


def measure_memory(scale: float) -> Iterator[Row]:
    for seeds in (int(1e6 * scale), int(1e7 * scale)):
        seconds, peak = map(float, subprocess.check_output([sys.executable, "-c", MEMORY_SCRIPT, str(seeds)]).split())
        yield (
            f"Peak memory, {seeds:,} seeds at d = 2, summary",
            f"{peak * 1024 / 1e6:.0f} MB ({seconds:.0f} s)",
            "under 500 MB",
        )


def measure_sweep(scale: float) -> Iterator[Row]:
    problem, options = PARTS[0], {"steps": 1000, "seeds": max(16, int(4096 * scale)), "keep": "summary"}
    over = {"eta": np.geomspace(1e-3, 0.05, 32), "sigma1": np.linspace(0.1, 3, 32)}
    ng.simulate(problem, "Gaussian", "SGD", **options)
    sweep_seconds, swept = measure_best_time(partial(ng.simulate, problem, "Gaussian", "SGD", over=over, **options), 1)
    separate_seconds, equal_count = 0.0, 0
    for cell, (eta, sigma1) in enumerate(itertools.product(*over.values())):
        parts = problem, ng.oracles.Gaussian(1, sigma1), ng.optimizers.SGD(eta)
        seconds, single = measure_best_time(partial(ng.simulate, *parts, **options), 1)
        separate_seconds += seconds
        equal_count += all(
            np.array_equal(array[0], swept.get_summary(metric).to_arrays()[name][cell])
            for metric in single.study.metrics
            for name, array in single.get_summary(metric).to_arrays().items()
        )
    measured = (
        f"{sweep_seconds / separate_seconds:.2f}x ({sweep_seconds:.1f} s), bit-identical in {equal_count} of 1024"
    )
    yield "A 32 x 32 sweep against its cells run separately", measured, "under 1x"


def measure_summarising(scale: float) -> Iterator[Row]:
    for steps in (1000, 10_000):
        simulate = partial(ng.simulate, *PARTS, steps=steps, seeds=max(4096, int(65536 * scale)))
        runs, summary = (measure_best_time(partial(simulate, keep=keep), 3)[0] for keep in ("runs", "summary"))
        yield f"Extra time for a summary, against simulating {steps:,} steps", f"{summary / runs - 1:.2f}x", "under 1x"
        estimate_seconds = min(measure_best_time(simulate().estimate, 1)[0] for _ in range(3))
        yield (
            f"An estimate from every run, against simulating {steps:,} steps",
            f"{estimate_seconds / runs:.2f}x",
            "under 1x",
        )


def interrupt_command(flags: list[str], delay: float, environment: dict[str, str]) -> tuple[bool, float]:
    """Send SIGINT to `noisygrad run` after `delay` seconds. Returns whether it exited cleanly, and the latency."""
    command = [sys.executable, "-c", COMMAND, "run", "--no-plot", "--steps", "1e12", *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as process:
        try:
            process.stdout.readline()
            time.sleep(delay)
            process.send_signal(signal.SIGINT)
            signal_time = time.perf_counter()
            message = process.communicate(timeout=60)[1]
        except subprocess.TimeoutExpired:
            message = ""
        finally:
            process.kill()
    return (process.returncode, message) == (130, "noisygrad: Interrupted.\n"), time.perf_counter() - signal_time


def measure_interrupts(scale: float) -> Iterator[Row]:
    outcomes = []
    for delay in np.linspace(0.2, 8 * scale, 29):
        with tempfile.TemporaryDirectory() as cache_directory:
            outcomes.append(interrupt_command([], delay, {"NOISYGRAD_CACHE_DIR": cache_directory}))
    is_clean, latencies = zip(*outcomes, strict=True)
    measured = f"{sum(is_clean)} of 29, median {np.median(latencies):.1f} s, at most {max(latencies):.1f} s"
    yield "Ctrl-C during the first compilation exits with 130", measured, "every time"
    for problem in ("LeastSquares(examples=4000, dim=4000)", "DoubleWell(dim=1e7)"):
        flags = ["--problem", problem, "--optimizer", "SGD", "--seeds", "1"]
        is_clean, latency = interrupt_command(flags, 15 * scale, {})
        yield f"Ctrl-C in {problem}", f"{latency:.1f} s{'' if is_clean else ', NOT CLEAN'}", "under 2 s"


def measure_scaling(scale: float) -> Iterator[Row]:
    """Each sweep has new values: a repeated small sweep reuses its stages, which hides part of the cost."""
    rng, count = np.random.default_rng(0), max(10, int(1000 * scale))
    simulate = partial(ng.simulate, *PARTS[:2], ng.optimizers.Momentum(0.01), seeds=16, record="avg_grad_sq")
    simulate().estimate()

    def time_sweep(name: str, cell_count: int) -> float:
        values = rng.uniform(0.001, 0.1, cell_count).tolist()
        values = values if name == "eta" else [lambda t, factor=factor: factor for factor in values]
        return measure_best_time(partial(simulate, steps=20, over={name: values}), 1)[0]

    def time_estimate(checkpoint_count: int) -> float:
        at = np.linspace(1, 10 * count, checkpoint_count).round()
        result = simulate(steps=10 * count, at=at, over={"eta": np.linspace(0.001, 0.1, 20)})
        return measure_best_time(result.estimate, 1)[0]

    for label, measure in [
        ("cells, over eta", partial(time_sweep, "eta")),
        ("cells, over schedules", partial(time_sweep, "schedule")),
        ("checkpoints in an estimate", time_estimate),
    ]:
        yield f"Ten times {count:,} {label}", f"{measure(10 * count) / measure(count):.1f}x", "about 10x"


MEASUREMENTS = {
    measure.__name__.removeprefix("measure_"): measure
    for measure in (
        measure_dask,
        measure_growth,
        measure_kills,
        measure_memory,
        measure_sweep,
        measure_summarising,
        measure_interrupts,
        measure_scaling,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(MEASUREMENTS)} (default: all)")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the sizes; the expected values are for 1")
    args = parser.parse_args()
    if unknown := set(args.names) - set(MEASUREMENTS):
        parser.error(f"unknown names: {', '.join(sorted(unknown))}")
    rows = [list(row) for name in args.names or MEASUREMENTS for row in MEASUREMENTS[name](args.scale)]
    print(format_table(rows, ["Measurement", "Value", "Expected"], 3), describe_machine("distributed"), sep="\n\n")


if __name__ == "__main__":
    main()
