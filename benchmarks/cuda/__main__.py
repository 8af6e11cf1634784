"""Check every built-in part on the GPU against the CPU, and time the GPU beside JAX. Exits with 1 if a check fails."""

import argparse
import statistics
import sys
import time

import noisygrad as ng
from benchmarks.cuda import agreement
from benchmarks.timing import describe_machine, format_table
from noisygrad.engine.cuda.device import open_device


def report_agreement() -> bool:
    results = agreement.compare_all_cases()
    verdicts = [result.meets_criteria(len(results)) for result in results]
    lines = [
        [name, "ok" if passes else "FAILED", f"{noise_free:.1e}", f"{noisy:.1e}", f"{p_value:.3f}"]
        for (name, noise_free, noisy, p_value), passes in zip(results, verdicts, strict=True)
    ]
    headers = ["parts", "verdict", "noise-free error", "noisy error", "p of long runs"]
    print(format_table(lines, headers, text_columns=2), end="\n\n", flush=True)
    return all(verdicts)


def report_speed() -> None:
    from benchmarks.cuda import speed  # imports JAX

    timings = speed.time_all_workloads()
    lines = [
        [
            f"{timing.workload.problem}, {timing.workload.optimizer}",
            str(timing.peer_variant),
            str(timing.workload.dim),
            f"{timing.workload.seed_count:,}",
            f"{1e3 * timing.seconds:.1f}",
            f"{1e3 * timing.peer_seconds:.1f}",
            f"{timing.speedup:.1f}x",
        ]
        for timing in timings
    ]
    print(
        format_table(lines, ["parts", "fastest JAX variant", "d", "seeds", "ms", "JAX, ms", "speedup"], text_columns=2)
    )
    speedups = [timing.speedup for timing in timings]
    print(f"\nGeometric mean {statistics.geometric_mean(speedups):.1f}x, minimum {min(speedups):.1f}x.\n")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.cuda", description=__doc__)
    parser.add_argument("--only", choices=["agreement", "speed"], help="speed needs JAX with its CUDA plugin")
    only, start_time = parser.parse_args().only, time.perf_counter()
    try:
        device = open_device()
    except ng.InputError as error:
        sys.exit(str(error))
    agrees = only == "speed" or report_agreement()
    if only != "agreement":
        report_speed()
    packages = ["llvmlite", "cuda-bindings", *(["jax"] if only != "agreement" else [])]
    print(f"{device.name}; {describe_machine(*packages)} This took {time.perf_counter() - start_time:.0f} s.")
    sys.exit(not agrees)


if __name__ == "__main__":
    main()
