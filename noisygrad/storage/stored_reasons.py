"""How a result file stores a `Reason`: as its name. Earlier files have English text, which is still read."""

import numpy as np
from numpy.typing import ArrayLike

from ..stats.reasons import Reason

_REASONS_BY_KEY = dict(Reason.__members__) | {
    "": Reason.NONE,
    "this noise gives the metric an infinite variance": Reason.INFINITE_VARIANCE,
    "the oracle's rare outcome is expected in fewer than 3 runs a step": Reason.RARE_OUTCOME,
}


def encode_reasons(reasons: ArrayLike) -> np.ndarray:
    return np.array([reason.name for reason in np.ravel(reasons)]).reshape(np.shape(reasons))


def decode_reasons(keys: np.ndarray) -> np.ndarray:
    distinct_keys, indices = np.unique(keys, return_inverse=True)
    return np.array([_REASONS_BY_KEY[key] for key in distinct_keys], object)[indices]
