"""The interface that noisygrad and each peer provide to the benchmark."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Implementation(NamedTuple):
    """`run` is precompiled and is timed. `arrange_output` converts its output to (cell, metric, step, seed)."""

    run: Callable[[], Any]
    arrange_output: Callable[[Any], np.ndarray]
