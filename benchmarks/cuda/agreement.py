"""Compares the GPU's runs with the CPU's, for every built-in part."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import NamedTuple

from scipy.stats import ks_2samp

import noisygrad as ng
from benchmarks.cuda.cases import compute_max_error, list_cases
from benchmarks.timing import CORES

SHORT_STEPS, SHORT_SEEDS = 100, 250
LONG_STEPS, LONG_SEEDS = 5000, 2048
NOISE_FREE_TOLERANCE, NOISY_TOLERANCE = 1e-10, 1e-4
FALSE_ALARM_RATE = 1e-3  # over all cases

MAX_WORKERS = 8  # each has a CUDA context of its own


class Agreement(NamedTuple):
    name: str
    noise_free_error: float
    noisy_error: float
    p_value: float

    def meets_criteria(self, case_count: int) -> bool:
        is_close = self.noise_free_error <= NOISE_FREE_TOLERANCE and self.noisy_error <= NOISY_TOLERANCE
        return is_close and self.p_value >= FALSE_ALARM_RATE / case_count


def compare_case(index: int) -> Agreement:
    """Long runs use disjoint seeds on the two devices, so that the Kolmogorov-Smirnov test has independent samples."""
    case = list_cases()[index]
    optimizer = case.optimizer.resolve(case.problem, case.oracle, SHORT_STEPS)
    noise_free = case._replace(oracle=ng.oracles.Gaussian(0.0, 0.0), optimizer=optimizer, start=None)
    errors = [
        compute_max_error(*(study.simulate(device, steps=SHORT_STEPS, seeds=SHORT_SEEDS) for device in ("cuda", "cpu")))
        for study in (noise_free, case)
    ]
    samples = [
        case.simulate(device, steps=LONG_STEPS, at=[LONG_STEPS], seeds=range(first, first + LONG_SEEDS), threads=1)
        .data["avg_grad_sq"]
        .values.ravel()
        for device, first in (("cuda", 0), ("cpu", LONG_SEEDS))
    ]
    return Agreement(case.name, *errors, float(ks_2samp(*samples, method="asymp").pvalue))


def compare_all_cases() -> list[Agreement]:
    with ProcessPoolExecutor(min(CORES, MAX_WORKERS), get_context("spawn")) as pool:
        return list(pool.map(compare_case, range(len(list_cases()))))
