"""The greedy assignment of good times to the bad times that they compensate: Faw et al. (2022), Lemma 11."""

import numpy as np


def assign_compensation_sets(is_good: np.ndarray, n_comp: float) -> np.ndarray:
    """For each step of one run, the bad time whose compensation set it is in, or 0. Steps count from 1.

    From the last bad time to the first, each takes the `n_comp` latest good times before it that are unassigned.
    """
    good, bad = np.flatnonzero(is_good), np.flatnonzero(~is_good)
    compensated_time = np.zeros(len(is_good), int)
    unassigned_count = len(good)
    for index, earlier_count in zip(bad[::-1].tolist(), np.searchsorted(good, bad)[::-1].tolist(), strict=True):
        stop = min(unassigned_count, earlier_count)
        if not stop:
            break
        unassigned_count = int(max(stop - n_comp, 0))
        compensated_time[good[unassigned_count:stop]] = index + 1
    return compensated_time
