"""Annotations for parameters that a constructor converts, so that type checkers see both types."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..validation.fields import Numbers


class Converted[Argument, Attribute]:
    """A parameter that is passed as `Argument` and stored as `Attribute`. At run time it is the type `Attribute`."""

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: type | None = None) -> Attribute: ...
        def __set__(self, instance: object, value: Argument) -> None: ...

    def __class_getitem__(cls, types: tuple) -> Any:
        return types[1]


type NumbersLike = float | Sequence[float] | np.ndarray

ConvertedNumbers = Converted[NumbersLike, Numbers]


def declare_parameter(*, default: Any, kw_only: bool = False) -> Any:
    """`dataclasses.field` for a `Converted` parameter, whose default does not have the annotated type."""
    return dataclasses.field(default=default, kw_only=kw_only)
