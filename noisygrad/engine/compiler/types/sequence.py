"""The Numba type of a list or tuple parameter: a read-only array that records which container it came from."""

import operator
from collections.abc import Callable

from numba.core import types
from numba.extending import models, overload, register_model


class Sequence(types.Array):
    def __init__(self, dtype: types.Type, ndim: int, container: str) -> None:
        self.container = container
        super().__init__(dtype, ndim, "C", readonly=True, name=f"{container} of {dtype}")

    @property
    def key(self) -> tuple:
        return *super().key, self.container


register_model(Sequence)(models.ArrayModel)


@overload(operator.not_, strict=False)
def _overload_not(sequence: types.Type) -> Callable | None:
    return (lambda sequence: len(sequence) == 0) if isinstance(sequence, Sequence) else None
