"""Validation of the seeds of a study."""

import reprlib
from typing import Any

import numpy as np

from ..exceptions import InputError
from .fields import Count, validate_value
from .snapshots import freeze_array

Seeds = range | np.ndarray


def validate_seeds(seeds: Any) -> Seeds:
    """Accept a count n, meaning seeds 0 to n - 1, or a sequence of distinct seeds. A range is not expanded."""
    if isinstance(seeds, range) and seeds and min(seeds[0], seeds[-1]) >= 0 and max(seeds[0], seeds[-1]) < 2**63:
        return seeds
    if isinstance(seeds, str) or not hasattr(seeds, "__len__") or getattr(seeds, "ndim", 1) == 0:
        return range(validate_value("seeds", seeds, Count))
    is_integer_array = isinstance(seeds, np.ndarray) and seeds.dtype.kind in "iu" and seeds.ndim == 1
    integers = seeds.tolist() if is_integer_array else [validate_value("each of seeds", seed, int) for seed in seeds]  # type: ignore[attr-defined]
    if not integers or min(integers) < 0 or max(integers) >= 2**64:
        raise InputError(f"seeds must be a count, or integers from 0 to 2**64 - 1; not {reprlib.repr(seeds)}.")
    array = np.array(integers, np.int64 if max(integers) < 2**63 else np.uint64)
    ordered = np.sort(array)
    if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        raise InputError(f"seeds must be distinct, but {repeated[0]} is repeated: equal seeds give the same run.")
    return freeze_array(array)


def to_seed_array(seeds: Seeds) -> np.ndarray:
    return np.arange(seeds.start, seeds.stop, seeds.step, dtype=np.int64) if isinstance(seeds, range) else seeds
