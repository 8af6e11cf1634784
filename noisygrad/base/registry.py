"""Looking up part classes by name, and building parts from the specs of study files and the command line."""

import inspect
import re
from annotationlib import Format
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from ..exceptions import InputError, make_unknown_name_error
from ..system.built_in import is_built_in_module
from .aliases import PartLike

PART_CLASSES: list[type[Any]] = []
"""The concrete part classes, in order of definition."""


def normalize_name(name: str) -> str:
    """The lookup key of a name, which is the same for `AdaGradNorm`, `adagrad-norm` and `adagrad_norm`."""
    return re.sub(r"[-_ ]", "", name).casefold()


class Registered:
    """The class methods of `Part` that use the registry."""

    kind: ClassVar[str] = "part"

    @classmethod
    def is_built_in(cls) -> bool:
        """Whether this class is defined in noisygrad.

        :meta private:
        """
        return is_built_in_module(cls.__module__)

    @classmethod
    def get_catalogue(cls) -> dict[str, type[Self]]:
        """The built-in subclasses of this class, by name.

        :meta private:
        """
        return {part.__name__: part for part in PART_CLASSES if issubclass(part, cls) and part.is_built_in()}

    @classmethod
    def find_class(cls, name: str) -> type[Self]:
        """The built-in subclass with this name, or else the latest user-defined one.

        :meta private:
        """
        classes = {part.__name__: part for part in PART_CLASSES if issubclass(part, cls)} | cls.get_catalogue()
        by_key = {normalize_name(class_name): part for class_name, part in classes.items()}
        if not isinstance(name, str) or normalize_name(name) not in by_key:
            raise make_unknown_name_error(cls.kind, name, classes)
        return by_key[normalize_name(name)]

    @classmethod
    def from_spec(cls, spec: PartLike[Self] | type) -> Self:
        """Build a part from its description, as a study file gives it.

        Parameters
        ----------
        spec : Part, str or dict
            A class name, or `{"name": ..., parameter: value, ...}`. A part is returned unchanged.

        Returns
        -------
        Part
            An instance of a subclass of this class.

        Raises
        ------
        InputError
            If the name or a parameter is unknown, or a value is missing or invalid.
        """
        if isinstance(spec, cls):
            return spec
        if isinstance(spec, type) and issubclass(spec, cls):
            raise InputError(f"The {cls.kind} must be an instance: write {spec.__name__}(...), with parentheses.")
        if isinstance(spec, str):
            spec = {"name": spec}
        if not isinstance(spec, Mapping) or "name" not in spec:
            allowed = f"one of {', '.join(cls.get_catalogue())} or a user-defined {cls.kind}, or a table with its name"
            raise InputError(f"The {cls.kind} must be {allowed}; not {spec!r}.")
        return cls.find_class(spec["name"])._from_parameters({key: spec[key] for key in spec if key != "name"})

    @classmethod
    def _from_parameters(cls, parameters: dict[str, Any]) -> Self:
        """Like `cls(**parameters)`, but an unknown or missing parameter raises InputError."""
        try:
            return cls(**parameters)
        except TypeError:
            accepted = inspect.signature(cls, annotation_format=Format.FORWARDREF).parameters
            for name in parameters:
                if name not in accepted:
                    raise make_unknown_name_error(f"parameter of {cls.__name__}", name, accepted) from None
            for name, parameter in accepted.items():
                if parameter.default is parameter.empty and name not in parameters:
                    raise InputError(f"{cls.__name__} needs a value for {name}.") from None
            raise
