"""The Markdown tables of times and of mean speed-ups."""

from collections.abc import Sequence
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.peers.workload import Workload
from benchmarks.timing import format_table

NOISYGRAD = "noisygrad"
JAX_CUSTOM_RNG = "JAX, own RNG"
MIN_HEADLINE_SEEDS = 256


class Row(NamedTuple):
    workload: Workload
    ns: dict[str, float]  # for each implementation, per coordinate-step

    def compute_speed_up(self, peers: Sequence[str]) -> float:
        return min(self.ns[peer] for peer in peers) / self.ns[NOISYGRAD]

    @property
    def is_large(self) -> bool:
        return self.workload.seeds >= MIN_HEADLINE_SEEDS


def format_report(rows: list[Row]) -> str:
    implementations = list(rows[0].ns)
    peers = [name for name in implementations if name != NOISYGRAD]
    baselines = {
        "the fastest peer": peers,
        "the fastest with a library's RNG": [peer for peer in peers if peer != JAX_CUSTOM_RNG],
        "optax": ["optax"],
    }
    baselines = baselines if peers else {}
    headers = ["workload", "d", "seeds", "steps", *implementations, *(f"against {label}" for label in baselines)]
    table_rows = [
        [
            *(workload.name, f"{workload.dim:,}", f"{workload.seeds:,}", f"{workload.steps:,}"),
            *(f"{ns[name]:.2f}{'*' * (name in workload.step_limits)}" for name in implementations),
            *(f"{Row(workload, ns).compute_speed_up(names):.1f}x" for names in baselines.values()),
        ]
        for workload, ns in rows
    ]
    paragraphs = ["Nanoseconds per coordinate-step, and noisygrad's speed-up.", format_table(table_rows, headers)]
    if peers:
        if any(row.workload.step_limits for row in rows):
            paragraphs.append("\\* Timed on the first steps only.")
        paragraphs.append(format_summary(rows, baselines))
    return "\n\n".join(paragraphs)


def format_summary(rows: list[Row], baselines: dict[str, list[str]]) -> str:
    groups = {
        f"{MIN_HEADLINE_SEEDS} seeds or more": [row for row in rows if row.is_large],
        "fewer seeds": [row for row in rows if not row.is_large],
        "all": rows,
    }
    table_rows = []
    for label, names in baselines.items():
        for group, members in groups.items():
            if ratios := {row.workload.name: row.compute_speed_up(names) for row in members}:
                slowest = min(ratios, key=ratios.get)
                minimum = f"{ratios[slowest]:.1f}x ({slowest})"
                mean = geometric_mean(ratios.values())
                table_rows.append(
                    [label, f"{group} ({len(ratios)})", f"{mean:.1f}x", minimum, f"{max(ratios.values()):.1f}x"]
                )
    return format_table(table_rows, ["against", "workloads", "geometric mean", "minimum", "maximum"], text_columns=2)
