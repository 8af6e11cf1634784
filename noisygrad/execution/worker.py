"""Sending a study to the process that computes its tasks."""

import functools
import io
import pickle
import sys
import threading
import time
import types
import uuid
from annotationlib import Format, ForwardRef, get_annotations
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any, NamedTuple

import cloudpickle
import msgspec

from .. import __version__
from ..base.part import Part, resolve_annotations
from ..engine.kernels.fingerprint import CodeFingerprint, is_installed
from ..exceptions import InputError
from ..study.study import Study
from ..system.package_digest import compute_package_digest
from .task import Task, compute_task

_MAX_CACHED_CONTEXTS = 4


class TaskContext(NamedTuple):
    study: Study
    threads: int
    pause_seconds: float


# The contexts that this process registered. Its threads use them without pickling: unpickling a class where it was
# defined would replace its methods with copies that no longer see the user's globals.
_LOCAL_CONTEXTS: dict[str, TaskContext] = {}
_CACHED_CONTEXTS: dict[str, TaskContext] = {}
_CACHE_LOCK = threading.Lock()


@contextmanager
def register_context(context: TaskContext) -> Iterator[str]:
    """Yield a token for the context. On exit, its tasks that run in this process are cancelled."""
    token = uuid.uuid4().hex
    _LOCAL_CONTEXTS[token] = context
    try:
        yield token
    finally:
        del _LOCAL_CONTEXTS[token]


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, msgspec.Meta):  # in the annotations of parameters
            return functools.partial(msgspec.Meta, **dict(value.__rich_repr__())), ()
        if isinstance(value, ForwardRef):  # it references the namespaces of its module and class
            return ForwardRef, (value.__forward_arg__,)
        try:
            return super().reducer_override(value)
        except NameError:  # cloudpickle evaluates annotations, which may name imports made under TYPE_CHECKING
            if not isinstance(value, types.FunctionType):
                raise
            return super().reducer_override(_copy_without_annotations(value))


def _copy_without_annotations(function: types.FunctionType) -> types.FunctionType:
    defaults, closure = function.__defaults__, function.__closure__
    duplicate = types.FunctionType(function.__code__, function.__globals__, function.__name__, defaults, closure)
    for name in ("__kwdefaults__", "__module__", "__qualname__", "__doc__", "__dict__"):
        setattr(duplicate, name, getattr(function, name))
    return duplicate


def serialise_context(context: TaskContext) -> bytes:
    """Pickle user-defined code by value, so that workers need no copy of its files and cannot use a stale one."""
    definitions = [item for entry in context.study.code for item in CodeFingerprint(entry.definition).user_definitions]
    names = {item.__name__ if isinstance(item, types.ModuleType) else item.__module__ for item in definitions}
    names -= {"__main__", *cloudpickle.list_registry_pickle_by_value()}
    modules = [sys.modules[name] for name in names if name in sys.modules and not is_installed(name)]
    for cls in definitions:
        if isinstance(cls, type) and issubclass(cls, Part):
            # String annotations cannot be resolved outside their module.
            hints = resolve_annotations(cls)
            cls.__annotations__ = {name: hints[name] for name in get_annotations(cls, format=Format.FORWARDREF)}
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickle.dump(context.study.package_digest, payload := io.BytesIO())  # verified before the context is unpickled
        _Pickler(payload).dump(context)
        return payload.getvalue()
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(f"A part of the study cannot be sent to workers: {error}.") from error
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def run_task(token: str, version: str, payload: bytes | None, task: Task) -> tuple[Task, float] | None:
    """Return the advanced task and the elapsed seconds, or None if this process needs the payload."""
    start_time = time.monotonic()
    if version != __version__:
        raise InputError(f"A worker has noisygrad {__version__}, and this process {version}. Install the same on both.")
    local_context = _LOCAL_CONTEXTS.get(token)
    if (context := local_context or _load_context(token, payload)) is None:
        return None

    def raise_if_cancelled(_steps: int) -> None:
        if local_context and token not in _LOCAL_CONTEXTS:
            raise CancelledError

    task = compute_task(context.study, task, context.threads, context.pause_seconds, raise_if_cancelled)
    return task, time.monotonic() - start_time


def _deserialise_context(payload: bytes) -> TaskContext:
    stream = io.BytesIO(payload)
    if (expected := pickle.load(stream)) != (actual := compute_package_digest()):
        raise InputError(
            f"A worker runs another build of noisygrad {__version__}: its source digest is {actual}, and the calling "
            f"process has {expected}. Install the same on both, and restart both."
        )
    return pickle.load(stream)


def _load_context(token: str, payload: bytes | None) -> TaskContext | None:
    with _CACHE_LOCK:
        if token not in _CACHED_CONTEXTS and payload is not None:
            _CACHED_CONTEXTS[token] = _deserialise_context(payload)
            for oldest in list(_CACHED_CONTEXTS)[:-_MAX_CACHED_CONTEXTS]:
                del _CACHED_CONTEXTS[oldest]
        return _CACHED_CONTEXTS.get(token)
