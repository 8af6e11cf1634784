"""Python mode: calls a kernel function on NumPy arrays, for one run at a time."""

import copy
import ctypes
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...base.part import Part
from ..layout import CALL, DIVERGED_AT, Rows
from .capture import CapturedFunction
from .introspection import get_parameter_names
from .signature import Scheduled, StepNumber


class RunState:
    """The `state` of one run. As in compiled code, no vector shares memory with `shared_arrays` or another vector."""

    def __init__(self, members: dict[str, Any], writable_names: set[str], shared_arrays: list[np.ndarray]) -> None:
        vars(self).update(_members=members, _writable_names=writable_names, _shared_arrays=shared_arrays)

    def __getattr__(self, name: str) -> Any:
        if name not in self._members:
            raise AttributeError(f"state has no {name!r}: name it in the part's `scalars` or `vectors`")
        return self._members[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if value is (current := getattr(self, name)):
            return
        if name not in self._writable_names:
            raise AttributeError(f"{name!r} belongs to another part's state, so it cannot be assigned")
        if np.ndim(value) and np.shape(value) != np.shape(current):
            raise ValueError(f"state.{name} has shape {np.shape(current)}, but is assigned shape {np.shape(value)}")
        others = [*self._shared_arrays, *(other for key, other in self._members.items() if key != name)]
        is_vector = isinstance(value, np.ndarray) and value.ndim and value.dtype == float and value.flags.carray
        is_private = is_vector and not any(np.may_share_memory(value, other) for other in others)
        self._members[name] = value if is_private else np.full(np.shape(current), value, float)[()]

    def __repr__(self) -> str:
        return f"state({', '.join(f'{name}={value}' for name, value in self._members.items())})"


def _find_arrays(value: Any) -> Iterator[np.ndarray]:
    """The arrays that a part, or its class, holds."""
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, Scheduled):
        yield from _find_arrays(value.part)
    elif isinstance(value, Part):
        for owner in (value, *type(value).__mro__):
            for member in vars(owner).values():
                yield from _find_arrays(member)


def read_call(call_address: int) -> np.void:
    return np.frombuffer(ctypes.string_at(call_address, CALL.itemsize), CALL)[0]


def view_rows(call: np.void, block: int, rows: Rows) -> np.ndarray:
    """The memory of some rows of a block, with a column for each lane."""
    address = int(call["base"][rows.buffer_index] + block * call["stride"][rows.buffer_index])
    width = int(call["width"])
    end = rows.first + (1 if rows.count is None else rows.count)
    memory = ((ctypes.c_float if rows.is_float32 else ctypes.c_double) * (end * width)).from_address(address)
    return np.ctypeslib.as_array(memory).reshape(end, width)[rows.first :]


class _Run(NamedTuple):
    """One lane of a block. `shared_arrays` has the constants, and receives each vector that is loaded."""

    call: np.void
    block: int
    lane: int
    shared_arrays: list[np.ndarray]

    def load_argument(self, argument: Any) -> Any:
        match argument:
            case Rows():
                vector = view_rows(self.call, self.block, argument)[:, self.lane].astype(float)
                vector.flags.writeable = argument.writable
                self.shared_arrays.append(vector)
                return vector[0] if argument.count is None else vector
            case StepNumber():
                return int(self.call["t"])
            case Scheduled(part):
                scaled = copy.copy(part)
                object.__setattr__(scaled, "eta", vars(part)["eta"] * self.call["schedule_factor"])
                return scaled
            case types.SimpleNamespace():
                writable = {name for name, rows in vars(argument).items() if rows.writable}
                members = {name: self.load_argument(rows) for name, rows in vars(argument).items()}
                return RunState(members, writable, self.shared_arrays)
        return argument

    def store_argument(self, argument: Any, value: Any) -> None:
        if isinstance(argument, types.SimpleNamespace):
            for name, rows in vars(argument).items():
                self.store_argument(rows, getattr(value, name))
        elif isinstance(argument, Rows) and argument.writable:
            view_rows(self.call, self.block, argument)[:, self.lane] = value

    def call_function(self, function: types.FunctionType, arguments: list[Any], result: Rows | None) -> None:
        values, positional_count = list(map(self.load_argument, arguments)), function.__code__.co_argcount
        keywords = dict(zip(get_parameter_names(function)[positional_count:], values[positional_count:], strict=True))
        returned = function(*values[:positional_count], **keywords)
        for argument, value in zip(arguments, values, strict=True):
            self.store_argument(argument, value)
        if result is not None:
            self.store_argument(result.as_writable(), float(returned))
        elif returned is not None:
            raise TypeError(f"{function.__name__} must write its result in place, and return nothing")


@np.errstate(all="ignore")
def interpret_bundle(capture: CapturedFunction, arguments: list[Any], result: Rows | None, call_address: int) -> None:
    """Apply a kernel function to every run of a bundle that has not diverged."""
    call = read_call(call_address)
    constants = [array for other in capture.captures.values() for array in other.arrays]
    constants += [array for argument in arguments for array in _find_arrays(argument)]
    for block in range(call["block_count"]):
        for lane in np.flatnonzero(view_rows(call, block, Rows(DIVERGED_AT))[0] == np.inf).tolist():
            _Run(call, block, lane, list(constants)).call_function(capture.function, arguments, result)
