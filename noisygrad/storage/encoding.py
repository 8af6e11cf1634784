"""Parts and their parameters as JSON data, with large arrays stored separately."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ..base.part import Part
from ..engine.kernels.fingerprint import CodeDigest, CodeFingerprint
from ..engine.kernels.hashing import hash_array, hash_content
from ..exceptions import InputError
from ..validation.snapshots import freeze_array
from .placeholders import BASE_CLASSES, create_placeholder
from .stored_keys import PART_ATTRIBUTE_KEYS, convert_to_field_names

_MAX_INLINE_SIZE = 64

# The constants needed to display a result. They are stored for built-in parts too, which a later version may remove.
_ESSENTIAL_CONSTANTS = ("dim", "calls_per_step", "names")


def _list_constant_names(part: Part) -> Iterable[str]:
    if part.is_built_in():
        return _ESSENTIAL_CONSTANTS
    return [name for name in PART_ATTRIBUTE_KEYS if name == "dim" or hasattr(BASE_CLASSES.get(part.kind, Part), name)]


class Encoder:
    """`code` has the digests of user-defined code when the study ran. `arrays` collects the large arrays."""

    def __init__(self, code: Iterable[CodeDigest], with_constants: bool = True) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._code, self._with_constants = {id(entry.definition): entry for entry in code}, with_constants
        self._cache: dict[int, tuple[Any, Any]] = {}

    def compute_key(self, value: Any) -> str:
        return hash_content(json.dumps(self.encode_value(value)))

    def encode_value(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if id(value) not in self._cache:
            self._cache[id(value)] = value, self._encode_object(value)
        return self._cache[id(value)][1]

    def _encode_object(self, value: Any) -> Any:
        if isinstance(value, Part):
            return self._encode_part(value)
        if isinstance(value, np.ndarray) and value.dtype.kind in "bU":
            labels, codes = np.unique(value, return_inverse=True)
            return {"labels": labels.tolist(), "codes": self.encode_value(codes.reshape(value.shape).astype(np.int32))}
        if isinstance(value, np.ndarray) and value.dtype.kind in "iuf":
            if value.size <= _MAX_INLINE_SIZE:
                return {"array": value.tolist(), "dtype": value.dtype.name}
            self.arrays[name := f"array_{hash_array(value)}"] = value
            return {"stored": name}
        if isinstance(value, list | tuple):
            items = [self.encode_value(item) for item in value]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, dict):
            return {"dict": [[self.encode_value(key), self.encode_value(item)] for key, item in value.items()]}
        if isinstance(value, range):
            return {"range": [value.start, value.stop, value.step]}
        name = getattr(value, "__name__", type(value).__name__)
        return {"object": str(name), "code": self._get_code_digest(value)}

    def _encode_part(self, part: Part) -> dict[str, Any]:
        parameters = {name: self.encode_value(value) for name, value in part.get_parameters().items()}
        encoded: dict[str, Any] = {"part": type(part).__name__, "kind": part.kind, "parameters": parameters}
        if not part.is_built_in():
            encoded["code"] = self._get_code_digest(type(part))
        if self._with_constants:
            encoded["constants"] = {}
            for name in _list_constant_names(part):
                # A constant that the study never needed must not prevent saving it.
                with suppress(Exception):
                    if parameters.get(name) is None:
                        encoded["constants"][PART_ATTRIBUTE_KEYS[name]] = self.encode_value(getattr(part, name))
        return encoded

    def _get_code_digest(self, definition: Any) -> str:
        if id(definition) not in self._code:
            self._code[id(definition)] = CodeDigest(definition, CodeFingerprint(definition).digest)
        return self._code[id(definition)].digest


class Decoder:
    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._arrays = arrays
        for array in arrays.values():
            freeze_array(array)  # so that a part does not copy it
        self._parts: dict[str, Part] = {}

    def decode_value(self, data: Any) -> Any:
        match data:
            case list():
                return [self.decode_value(item) for item in data]
            case {"part": str()}:
                if (key := json.dumps(data)) not in self._parts:
                    self._parts[key] = self._decode_part(data)
                return self._parts[key]
            case {"array": values, "dtype": dtype}:
                return np.array(values, dtype)
            case {"labels": labels, "codes": codes}:
                return np.array(labels, object if str in map(type, labels) else bool)[self.decode_value(codes)]
            case {"stored": name}:
                return self._arrays[name]
            case {"tuple": items}:
                return tuple(self.decode_value(items))
            case {"dict": items}:
                return dict(self.decode_value(items))
            case {"range": bounds}:
                return range(*bounds)
            case {"object": name}:
                return f"<{name}>"
            case dict():
                raise ValueError(f"no value is stored as {sorted(data)}")
        return data

    def _decode_part(self, data: dict[str, Any]) -> Part:
        kind, name = data["kind"], data["part"]
        parameters = {key: self.decode_value(value) for key, value in data["parameters"].items()}
        if "code" not in data and name in (base := BASE_CLASSES.get(kind, Part)).get_catalogue():
            with suppress(InputError):
                return base.get_catalogue()[name]._from_parameters(parameters)
        constants = {key: self.decode_value(value) for key, value in data["constants"].items()}
        return create_placeholder(kind, name, parameters, convert_to_field_names(constants, PART_ATTRIBUTE_KEYS))
