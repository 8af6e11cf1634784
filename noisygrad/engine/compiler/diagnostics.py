"""Converts a Numba compilation error to a short message that points to the user's source line."""

import dis
import linecache
import re
from collections.abc import Iterator
from pathlib import Path

import numba

from ...exceptions import PartError
from ...system.built_in import is_built_in_file
from ..kernels.capture import CapturedFunction
from ..kernels.introspection import describe_definition

_NUMBA_DIRECTORY = Path(numba.__file__).parent

_HEADINGS = ("Failed in", "- Resolution failure")
_UNDEFINED_NAME = r"name '(\w+)' is not defined"
_MESSAGE_TEMPLATES = {
    _UNDEFINED_NAME: "`{}` is not defined",
    r"(?:Unknown attribute '|Cannot resolve setattr: \(state\)\.)(\w+)(?:' of type state| =)": (
        "`state` has no `{}`; name it in the part's `scalars` or `vectors`"
    ),
    r"Unknown attribute '(\w+)' of type (?:Module\(<module ')?([\w.]+)": "{1} has no `{0}` that compiled code can use",
    r"Untyped global name 'super'": "`super()` is not available; name the class, as in `SGD.step(self, w, g)`",
    r"Untyped global name 'Program'": "`value` and `gradient` work only from Python; call `problem.f(w)`",
    r"must all have the same dtype|only supported on float": "`@` and `np.dot` need both arrays to hold floats",
    r"reflected list.* variable '(\w+)' in globals": "`{}` is a list; make it a tuple or an array",
    r"Cannot cast (?:float|int|Literal)\S* to array": "a number is assigned to a vector; fill it with `[:] = ...`",
    r"Untyped global name '(\w+)'": "`{}` is of a type that cannot be compiled; use a number, tuple, array or function",
    r"setitem\(readonly|Cannot modify readonly": "it writes to an array that it may only read",
    r">>> (\w+\(.*\))": "there is no compiled form of {}",
    r"(\S+ cannot be assigned.*)": "{}",
}


def convert_error(error: Exception, capture: CapturedFunction) -> PartError:
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    locations = list(_find_user_locations(text))
    if undefined := re.search(_UNDEFINED_NAME, text):  # Numba reports no location for this error
        locations = _find_global_reads(list(capture.captures.values()), undefined[1])
    location = describe_definition(capture.function)
    if locations:
        location = f"{locations[0][0]}, line {locations[0][1]}: {linecache.getline(*locations[0]).strip()}"
    return PartError(
        f"A part cannot be compiled: {_extract_reason(text)}.\n  in {location}\n"
        "To run it as plain Python, with print and a debugger, pass python=True."
    )


def _find_user_locations(text: str) -> Iterator[tuple[str, int]]:
    for file, line in re.findall(r'File "([^"]+)", line (\d+)', text) + re.findall(r" at (\S.*) \((\d+)\)", text):
        path = Path(file).resolve() if Path(file).exists() else Path(file)
        if not is_built_in_file(str(path)) and not path.is_relative_to(_NUMBA_DIRECTORY):
            yield str(path), int(line)


def _find_global_reads(captures: list[CapturedFunction], name: str) -> list[tuple[str, int]]:
    """The locations at which an undefined global is read."""
    return [
        (capture.function.__code__.co_filename, instruction.positions.lineno)
        for capture in captures
        for instruction in dis.get_instructions(capture.function)
        if instruction.opname == "LOAD_GLOBAL" and instruction.argval == name and name not in capture.globals
        if instruction.positions and instruction.positions.lineno
    ]


def _extract_reason(text: str) -> str:
    for pattern, template in _MESSAGE_TEMPLATES.items():
        if match := re.search(pattern, text):
            return template.format(*match.groups())
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.startswith(_HEADINGS)]
    return lines[0].rstrip(".") if lines else "Numba gives no reason"
