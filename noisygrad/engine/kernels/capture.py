"""A snapshot of a kernel function and of every value that it references, with a digest for the kernel cache."""

import functools
import types
from typing import Any, NamedTuple

import numpy as np

from ...base.part import PartMeta
from ...exceptions import PartError
from .. import primitives
from .hashing import hash_content
from .introspection import describe_definition, find_references, inspect_code

# An id identifies an object only while that object is alive.
_KEPT_ALIVE: dict[int, Any] = {}

_LIBRARIES = {"builtins", "cmath", "math", "numba", "numpy", "operator", "_operator"}


class CapturedNamespace(NamedTuple):
    """The members of a user's module, or of a part's class, that a function may read."""

    name: str
    members: dict[str, Any]


class CapturedFunction:
    """A function with the current values of its globals, closure and defaults.

    Functions among those values are captured recursively. `captures` maps each function to its snapshot.
    """

    def __init__(self, function: types.FunctionType, captures: dict[Any, CapturedFunction]) -> None:
        captures[function] = self
        self.function = function
        self.digest = function.__qualname__  # a placeholder for recursive calls
        self.is_portable = True  # whether the digest is valid in another process
        self._info = info = inspect_code(function.__code__)
        self.attributes = set(info.attributes)
        # Whether a call as plain Python has no side effect, and reads the same values as the compiled code.
        self.is_interpretable = "print" not in info.globals
        self.arrays: list[np.ndarray] = []  # those among the globals, closure and defaults
        self.captures, self._descriptions = captures, [info.digest, _format_line_offsets(function.__code__)]
        self.globals, self.closure, self.defaults = map(self._capture_all, find_references(function))
        self.digest = hash_content(repr(self._descriptions))

    def _capture_all(self, values: dict[str, Any], enclosing: tuple = ()) -> dict[str, Any]:
        self._descriptions.append(repr(list(values)))
        return {name: self._capture(value, enclosing) for name, value in values.items()}

    def _capture(self, value: Any, enclosing: tuple) -> Any:
        # A dispatcher may have frozen older values of its globals, so use the Python function that it wraps.
        if type(value).__name__ == "CPUDispatcher":
            value, self.is_interpretable = value.py_func, False
        is_module = isinstance(value, types.ModuleType)
        owner = getattr(value, "__self__", value)  # `random.random` is a method, and has no `__module__`
        module_name = value.__name__ if is_module else getattr(value, "__module__", None) or type(owner).__module__
        self._reject_unseeded_randomness(module_name, is_module)
        is_primitive = module_name == primitives.__name__ and not is_module
        is_library = module_name.partition(".")[0] in _LIBRARIES or is_primitive
        is_namespace = (is_module and not is_library) or isinstance(value, PartMeta)  # as in `SGD.step(self, w, g)`
        if is_namespace and value not in enclosing:
            members = {name: getattr(value, name) for name in sorted(self._info.attributes) if hasattr(value, name)}
            return CapturedNamespace(module_name, self._capture_all(members, (*enclosing, value)))
        if isinstance(value, types.FunctionType) and not is_library:
            helper = capture_function(value, self.captures)
            self._descriptions.append(helper.digest)
            self.attributes |= helper.attributes
            self.is_portable &= helper.is_portable
            return helper
        self._descriptions.append(self._describe_value(value, module_name))
        return value

    def _describe_value(self, value: Any, module_name: str) -> str:
        if isinstance(value, np.ndarray):
            self.arrays.append(value)
            return repr((value.dtype, value.shape, hash_content(value.tobytes())))
        if isinstance(value, tuple):
            return repr((getattr(value, "_fields", ()), [self._describe_value(item, "") for item in value]))
        if value is None or isinstance(value, int | float | complex | str | np.generic):
            return repr((type(value), value))
        if isinstance(value, types.ModuleType):
            return value.__name__
        is_named = isinstance(value, types.BuiltinFunctionType | np.ufunc | type | types.FunctionType)
        if is_named and (module_name in _LIBRARIES or module_name == primitives.__name__):
            return f"{module_name}.{value.__name__}"
        self.is_portable = False
        _KEPT_ALIVE[id(value)] = value
        return f"object {id(value)}"

    def _reject_unseeded_randomness(self, module_name: str, is_module: bool) -> None:
        uses_numpy_random = is_module and module_name == "numpy" and "random" in self._info.attributes
        if uses_numpy_random or module_name in ("random", "_random") or module_name.startswith("numpy.random"):
            raise PartError(
                f"{describe_definition(self.function)} draws its own random numbers, which do not depend on the seed. "
                "Take them as arguments: `z` holds standard normals and `u` uniforms."
            )


@functools.lru_cache(maxsize=4096)
def _format_line_offsets(code: types.CodeType) -> str:
    """Machine code contains a CodeLocation for each check, so these offsets are part of its digest."""
    return repr([line and line - code.co_firstlineno for _, _, line in code.co_lines()])


def capture_function(function: types.FunctionType, captures: dict[Any, CapturedFunction]) -> CapturedFunction:
    return captures.get(function) or CapturedFunction(function, captures)
