"""A statistical test that the independent runs of two implementations have the same distribution.

The statistic is the mean logarithm of each metric at each checkpoint. It has a standard error even where rare
events dominate the mean of the metric itself. A diverged run counts as a very large value.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

from benchmarks.peers.workload import Workload

FALSE_POSITIVE_RATE = 1e-5  # for one pair of implementations, over all cells, metrics and checkpoints
ROUNDING_TOLERANCE = 1e-6  # the allowed difference between deterministic values
CLIP_RANGE = (1e-250, 1e250)  # beyond this, results depend on how subnormals and overflow are handled


class Summary(NamedTuple):
    """The mean logarithm and its squared standard error, as (cell, metric, step)."""

    mean: np.ndarray
    variance: np.ndarray


def summarise_metrics(workload: Workload, metrics: np.ndarray) -> Summary:
    """Summarise an array of (cell, metric, step, seed)."""
    logs = np.log(np.fmin(np.maximum(metrics, CLIP_RANGE[0]), CLIP_RANGE[1]))
    if "avg_grad_sq" in workload.record:
        # The running sum stays infinite after an overflow, even if a peer's iterate becomes finite again.
        diverged = ~np.isfinite(metrics[:, workload.record.index("avg_grad_sq")])
        for index, name in enumerate(workload.record):
            if name != "min_grad_sq":
                logs[:, index][diverged] = np.log(CLIP_RANGE[1])
    return Summary(logs.mean(-1), logs.var(-1, ddof=1) / workload.seeds)


def describe_disagreement(workload: Workload, first: Summary, second: Summary) -> str | None:
    """Describe the largest difference, or return None if it is within the sampling error."""
    shared = np.s_[..., : min(first.mean.shape[-1], second.mean.shape[-1])]  # a slow peer may have stopped early
    difference = np.abs(first.mean[shared] - second.mean[shared])
    stderr = np.sqrt(first.variance[shared] + second.variance[shared])
    tolerance = (
        stats.t.isf(FALSE_POSITIVE_RATE / (2 * difference.size), workload.seeds - 1) * stderr + ROUNDING_TOLERANCE
    )
    worst_index = cell, metric, step = np.unravel_index(np.argmax(difference / tolerance), difference.shape)
    if difference[worst_index] <= tolerance[worst_index]:
        return None
    return (
        f"the geometric mean of {workload.record[metric]} at step {workload.at[step]} of cell {cell} is "
        f"{np.exp(first.mean[worst_index]):.6g} against {np.exp(second.mean[worst_index]):.6g}, "
        f"where sampling error allows a factor of {np.exp(tolerance[worst_index]):.6g}"
    )
