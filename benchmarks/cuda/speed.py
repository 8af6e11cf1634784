"""Times `ng.simulate(device="cuda")` and the JAX peer on the same workloads."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import numpy as np

import noisygrad as ng
from benchmarks.cuda.jax_peer import Variant, compile_peer
from benchmarks.timing import CORES, measure_best_time

STEPS, START = 4096, 2.0
PARTS = {"DoubleWell": ng.optimizers.AdaGradNorm(), "PLSine": ng.optimizers.Adam(0.01)}
DIMS, SEED_COUNTS = (1, 10, 100), (4096, 131_072)

# The peer's time is that of its fastest variant for each workload.
VARIANTS = {
    1: [Variant("split", 8), Variant("split", 32), Variant("split", 64, draws_ahead=True)],
    10: [Variant("split", 1), Variant("split", 4), Variant("split", 8, draws_ahead=True), Variant("columns", 8)],
    100: [Variant("columns", 1), Variant("columns", 8), Variant("rows", 1), Variant("rows", 8)],
}
VARIANTS = {dim: [*variants, Variant("rows", 16, "Threefry", draws_ahead=True)] for dim, variants in VARIANTS.items()}

REPEAT_COUNT, BUDGET_SECONDS = 5, 1.0
MAX_STANDARD_ERRORS = 5.0  # between our mean and the peer's, whose draws differ


class Workload(NamedTuple):
    problem: str
    dim: int
    seed_count: int

    @property
    def optimizer(self) -> str:
        return type(PARTS[self.problem]).__name__

    def simulate(self, device: str) -> np.ndarray:
        parts = getattr(ng.problems, self.problem)(self.dim), ng.oracles.Gaussian(1.0, 1.0), PARTS[self.problem]
        options = {"start": START, "steps": STEPS, "seeds": self.seed_count, "record": ["avg_grad_sq"], "at": [STEPS]}
        return ng.simulate(*parts, device=device, progress=False, **options).values["avg_grad_sq"].ravel()


class Timing(NamedTuple):
    workload: Workload
    seconds: float
    peer_seconds: float
    peer_variant: Variant

    @property
    def speedup(self) -> float:
        return self.peer_seconds / self.seconds


def require_same_mean(actual: np.ndarray, expected: np.ndarray, label: object) -> None:
    standard_error = math.sqrt(actual.var() / len(actual) + expected.var() / len(expected))
    if not abs(actual.mean() - expected.mean()) <= MAX_STANDARD_ERRORS * standard_error:
        raise AssertionError(f"{label}: the mean is {actual.mean()} in noisygrad and {expected.mean()} in JAX")


def time_all_workloads() -> list[Timing]:
    """Everything is compiled, and called once, before its clock starts."""
    if jax.default_backend() != "gpu":
        raise RuntimeError(f"JAX runs on {jax.default_backend()}. Install its GPU plugin: pip install 'jax[cuda13]'")
    workloads = list(itertools.starmap(Workload, itertools.product(PARTS, DIMS, SEED_COUNTS)))
    with ThreadPoolExecutor(CORES) as pool:
        peers = {
            (w, variant): pool.submit(compile_peer, w.problem, w.optimizer, w.dim, w.seed_count, STEPS, START, variant)
            for w in workloads
            for variant in VARIANTS[w.dim]
        }
    timings = []
    for workload in workloads:
        values = workload.simulate("cuda")
        seconds, _ = measure_best_time(
            lambda workload=workload: workload.simulate("cuda"), REPEAT_COUNT, BUDGET_SECONDS
        )
        peer_times = []
        for variant in VARIANTS[workload.dim]:
            run_peer = peers[workload, variant].result()
            require_same_mean(values, run_peer(), (workload, variant))
            peer_times.append((measure_best_time(run_peer, REPEAT_COUNT, BUDGET_SECONDS)[0], variant))
        timings.append(Timing(workload, seconds, *min(peer_times)))
    return timings
