"""Time the main functions with a warm cache on a small and a large study, in seconds and relative to `simulate`."""

import io
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import noisygrad as ng
from benchmarks.timing import describe_machine, format_table, measure_best_time

SIZES = {"small": (2, 256, 300), "large": (30, 8192, 4000)}  # dim, seeds, steps


def build_calls(dim: int, seeds: int, steps: int, directory: Path) -> dict[str, Callable]:
    parts = ng.problems.DoubleWell(dim), ng.oracles.Gaussian(1, 1), ng.optimizers.TunedSGD()
    simulate = partial(ng.simulate, *parts, start=1.8, seeds=seeds, steps=steps, progress=False)
    result, path = simulate(), directory / f"{dim}.nc"

    def copy_result() -> ng.Result:
        return ng.Result(result.study, result.values, result.paths)  # the copy has no cached estimates

    def render_plot() -> None:
        _, ax = ng.plots.figure()
        copy_result().plot(ax=ax).figure.savefig(io.BytesIO(), format="png")

    def call_bound_oracle() -> None:
        oracle, w = parts[1].bind(parts[0], seeds), [1.8] * dim
        for _ in range(100):
            oracle(w)

    horizons = [steps // 16, steps // 4, steps]
    return {
        "`simulate`": simulate,
        '`simulate(keep="summary")`': partial(simulate, keep="summary"),
        "`estimate`": lambda: copy_result().estimate(),
        "`table`": lambda: copy_result().table(),
        "`plot`, to PNG": render_plot,
        "`save`": partial(result.save, path, overwrite=True),
        "`load`": partial(ng.load, path),
        "`rate`, three horizons": partial(ng.rate, *parts, horizons=horizons, start=1.8, seeds=seeds, progress=False),
        "`splitting_estimate`": partial(ng.splitting_estimate, *parts, start=1.8, seeds=seeds, steps=steps),
        "`check`": partial(ng.check, *parts[:2]),
        "100 draws of `bind`": call_bound_oracle,
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        columns = []
        for size in SIZES.values():
            times = {
                name: measure_best_time(call, 4, budget=3)[0]
                for name, call in build_calls(*size, Path(directory)).items()
            }
            columns.append([f"{seconds:.2g} s ({seconds / times['`simulate`']:.2g}x)" for seconds in times.values()])
        headers = [f"d = {dim}, {seeds:,} seeds, {steps:,} steps" for dim, seeds, steps in SIZES.values()]
        print(format_table([list(row) for row in zip(times, *columns, strict=True)], ["call", *headers]), end="\n\n")

        rows = []
        for flags, repeat in (["verify", "--quick"], 2), (["verify"], 1):
            command = [sys.executable, "-m", "noisygrad", *flags, "--out", directory]
            seconds, _ = measure_best_time(partial(subprocess.run, command, check=True, capture_output=True), repeat)
            rows.append([f"`noisygrad {' '.join(flags)}`", f"{seconds:.0f} s"])
    print(format_table(rows, ["command", "time"]), end="\n\n")
    print(describe_machine())


if __name__ == "__main__":
    main()
