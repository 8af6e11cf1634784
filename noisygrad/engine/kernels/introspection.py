"""Inspection of bytecode and function signatures."""

import dis
import functools
import itertools
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from .hashing import hash_content


class CodeInfo(NamedTuple):
    """The names that a code object and its nested functions refer to, and a digest of their bytecode."""

    globals: tuple[str, ...]
    attributes: frozenset[str]
    digest: str


@functools.lru_cache(maxsize=4096)
def inspect_code(code: types.CodeType) -> CodeInfo:
    instructions = list(dis.get_instructions(code))
    nested = [inspect_code(constant) for constant in code.co_consts if isinstance(constant, types.CodeType)]
    global_names = {i.argval for i in instructions if i.opname == "LOAD_GLOBAL"}
    attributes = frozenset(i.argval for i in instructions if i.opname == "LOAD_ATTR")
    for info in nested:
        global_names.update(info.globals)
        attributes |= info.attributes
    constants = list(map(_normalize_constant, code.co_consts))
    text = repr((code.co_code, constants, code.co_names, code.co_varnames, code.co_argcount, code.co_exceptiontable))
    return CodeInfo(tuple(sorted(global_names)), attributes, hash_content(text))


def _normalize_constant(constant: Any) -> Any:
    """Convert to a value whose repr is the same in every process. A frozenset's depends on string hashing."""
    if isinstance(constant, frozenset):
        return {"frozenset": sorted(repr(_normalize_constant(item)) for item in constant)}
    return inspect_code(constant).digest if isinstance(constant, types.CodeType) else constant


class CodeLocation(NamedTuple):
    """A line number that stays valid for cached machine code after its function has moved."""

    code_digest: str
    line_offset: int  # from the first line of the function


class References(NamedTuple):
    """The values that a function reads from outside its body, by name. A name that is not yet bound is omitted."""

    globals: dict[str, Any]
    closure: dict[str, Any]
    defaults: dict[str, Any]


def find_references(function: types.FunctionType) -> References:
    code, scope = function.__code__, function.__globals__
    global_values = {name: scope[name] for name in inspect_code(code).globals if name in scope}
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    closure = {name: cell.cell_contents for name, cell in cells if cell != types.CellType()}
    return References(global_values, closure, get_defaults(function))


def get_defaults(function: types.FunctionType) -> dict[str, Any]:
    names, values = function.__code__.co_varnames[: function.__code__.co_argcount], function.__defaults__ or ()
    return dict(zip(names[len(names) - len(values) :], values, strict=True)) | (function.__kwdefaults__ or {})


def get_parameter_names(function: Callable) -> tuple[str, ...]:
    code = function.__code__
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def describe_definition(function: types.FunctionType) -> str:
    return f"{function.__qualname__} ({function.__code__.co_filename}, line {function.__code__.co_firstlineno})"


@functools.lru_cache(maxsize=4096)
def find_used_names(code: types.CodeType) -> frozenset[str]:
    """The local names that the code, or a function nested in it, mentions."""
    operands = [i.argval for i in dis.get_instructions(code) if i.opcode in dis.haslocal]
    return frozenset(code.co_cellvars).union(*([names] if isinstance(names, str) else names for names in operands))


@functools.lru_cache(maxsize=4096)
def find_rebindings(code: types.CodeType) -> dict[str, int | None]:
    """The local names that plain assignment binds, each with a line where it does. `x -= 1` is not counted."""
    rebound: dict[str, int | None] = {}
    for previous, store in itertools.pairwise(dis.get_instructions(code)):
        # A fused instruction, such as STORE_FAST_STORE_FAST or STORE_FAST_LOAD_FAST, has a name for each half.
        names = store.argval if isinstance(store.argval, tuple) else (store.argval,)
        stored = names[: store.opname.count("STORE_FAST") + store.opname.count("STORE_DEREF")]
        is_in_place = previous.opname == "BINARY_OP" and previous.argrepr.endswith("=")
        rebound |= dict.fromkeys(stored[is_in_place:], store.positions and store.positions.lineno)
    return rebound
