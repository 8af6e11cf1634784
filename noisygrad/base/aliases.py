"""Type aliases for the arguments of public functions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

type PartLike[P] = P | str | Mapping[str, Any]
"""A part, the name of its class, or a mapping with the key "name" and its parameters."""

type CountLike = int | float | np.integer
"""A positive integer. A float such as 1e6 is accepted if its value is integral."""
