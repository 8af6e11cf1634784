"""Immutable copies of arguments, so that the values that ran are the values that are saved."""

import copy
import functools
from collections.abc import Callable
from typing import Any, NoReturn
from weakref import WeakValueDictionary

import numpy as np

# Arrays to which no caller holds a writable reference. The `writeable` flag alone does not show that: the owner of
# an array can set it again, and views that were created earlier stay writable.
_FROZEN_ARRAYS: WeakValueDictionary[int, np.ndarray] = WeakValueDictionary()


def freeze_array(array: np.ndarray) -> np.ndarray:
    """Make a newly allocated array read-only, and register it so that `take_snapshot` does not copy it."""
    array.flags.writeable = False
    _FROZEN_ARRAYS[id(array)] = array
    return array


def is_frozen_array(value: Any) -> bool:
    return id(value) in _FROZEN_ARRAYS and not value.flags.writeable


def freeze_returned_arrays(getter: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Wrap a getter so that the array that it returns, or each array in the tuple that it returns, is read-only."""

    @functools.wraps(getter)
    def get_frozen(instance: Any) -> Any:
        value = getter(instance)
        for item in value if isinstance(value, tuple) else [value]:
            if isinstance(item, np.ndarray):
                item.flags.writeable = False
        return value

    return get_frozen


def _reject_mutation(self: Any, *arguments: Any, **options: Any) -> NoReturn:
    raise TypeError("A list or dict parameter is an immutable copy. Use .replace(name=value), or modify its .copy().")


class FrozenList(list):
    append = clear = extend = insert = pop = remove = reverse = sort = _reject_mutation
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _reject_mutation

    def __reduce__(self) -> tuple:
        return FrozenList, (list(self),)


class FrozenDict(dict):
    clear = pop = popitem = setdefault = update = __setitem__ = __delitem__ = __ior__ = _reject_mutation

    def __reduce__(self) -> tuple:
        return FrozenDict, (dict(self),)


def take_snapshot(value: Any) -> Any:
    """Copy arrays and containers recursively. Other objects, such as functions and parts, are returned as they are."""
    if not isinstance(value, (np.ndarray, list, dict, tuple, set)):
        return value
    if isinstance(value, np.ndarray):
        return value if is_frozen_array(value) else freeze_array(value.copy("K"))
    if type(value) is list:
        return FrozenList(map(take_snapshot, value))
    if type(value) is dict:
        return FrozenDict({key: take_snapshot(item) for key, item in value.items()})
    if type(value) is tuple:
        return tuple(map(take_snapshot, value))
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(take_snapshot, value))
    if type(value) is set:
        return frozenset(value)
    if isinstance(value, list | dict) and not isinstance(value, FrozenList | FrozenDict):
        # A subclass, such as defaultdict, keeps its type and behaviour.
        duplicate = copy.copy(value)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            duplicate[key] = take_snapshot(item)
        return duplicate
    return value
