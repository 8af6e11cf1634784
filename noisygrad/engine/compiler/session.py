"""The context in which Numba compiles. Enter it before importing the rest of the compiler."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import config, event

from ...exceptions import InputError


class _PassListener(event.Listener):
    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback = callback

    def on_start(self, _: event.Event) -> None:
        self._callback()

    def on_end(self, _: event.Event) -> None:
        pass


@contextmanager
def open_session(before_pass: Callable[[], None]) -> Iterator[None]:
    """`before_pass` is called before each compiler pass. No llvmlite call is in progress there, so it may raise."""
    config.reload_config()
    if config.DISABLE_JIT:
        raise InputError(
            "noisygrad needs Numba's compiler, which is disabled by NUMBA_DISABLE_JIT or by disable_jit in "
            ".numba_config.yaml. Remove that setting. To debug parts as plain Python, pass python=True (--python)."
        )
    with event.install_listener("numba:run_pass", _PassListener(before_pass)):
        yield
