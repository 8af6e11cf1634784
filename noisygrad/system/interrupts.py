"""Ctrl-C during native calls.

Python runs signal handlers in the main thread, between bytecodes. A long native call therefore runs in a worker thread
while the main thread waits. Code that an asynchronous exception would corrupt defers the handler instead.
"""

import atexit
import contextvars
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, wait
from contextlib import contextmanager
from typing import Any

import numpy as np

POLL_SECONDS = 0.1
"""The timeout of each wait. An untimed wait misses `_thread.interrupt_main`, and Ctrl-C on Windows."""

_JOIN_TIMEOUT_SECONDS = 0.25

# A decomposition of a matrix with this many elements takes tens of milliseconds.
_MAX_INLINE_ELEMENTS = 2**16

_live_workers: set[threading.Thread] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_live_workers.clear)


class DaemonExecutor(Executor):
    """A thread pool whose `with` block, on an exception, does not wait for the calls in progress.

    Such a call continues in the background, so its arguments must own all the memory that it accesses.
    `ThreadPoolExecutor` cannot be used: the interpreter joins its threads at exit, even after Ctrl-C.
    """

    def __init__(self, max_workers: int) -> None:
        self._max_workers = max_workers
        self._workers: list[threading.Thread] = []
        self._tasks: queue.SimpleQueue[tuple[Future, Callable[[], Any]] | None] = queue.SimpleQueue()
        self._is_cancelled = False

    def submit[T](self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        self._tasks.put((future, lambda: function(*args, **kwargs)))
        if len(self._workers) < self._max_workers:
            self._workers.append(threading.Thread(target=self._run_worker, name="noisygrad", daemon=True))
            with defer_interrupts():
                self._workers[-1].start()
        return future

    def _run_worker(self) -> None:
        _live_workers.add(worker := threading.current_thread())
        while task := self._tasks.get():
            self._run_task(*task)
            del task
        _live_workers.discard(worker)

    def _run_task(self, future: Future, call: Callable[[], Any]) -> None:
        if self._is_cancelled:
            future.cancel()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)

    def __exit__(self, error_type: type[BaseException] | None, *_: Any) -> None:
        self._is_cancelled = error_type is not None
        for _worker in self._workers:
            self._tasks.put(None)
        deadline = time.monotonic() + _JOIN_TIMEOUT_SECONDS
        for worker in filter(threading.Thread.is_alive, self._workers):
            worker.join(max(0.0, deadline - time.monotonic()) if self._is_cancelled else None)


def call_interruptibly[T](function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Call a NumPy or SciPy function that has no side effects and releases the GIL, such as `np.linalg.svd`.

    If `args` has a large array, Ctrl-C raises KeyboardInterrupt at once, and the call finishes in the background.
    """
    if all(argument.size <= _MAX_INLINE_ELEMENTS for argument in args if isinstance(argument, np.ndarray)):
        return function(*args, **kwargs)
    context = contextvars.copy_context()  # includes np.errstate
    with DaemonExecutor(1) as executor:
        future = executor.submit(lambda: context.run(function, *args, **kwargs))
        while not wait([future], POLL_SECONDS).done:
            pass
    return future.result()


@contextmanager
def defer_interrupts() -> Iterator[Callable[[], None]]:
    """Defer the SIGINT handler until the block exits, or until the yielded function is called in this thread."""
    handler, thread = signal.getsignal(signal.SIGINT), threading.current_thread()
    if thread is not threading.main_thread() or not callable(handler):
        yield lambda: None
        return
    is_pending = False

    def record_interrupt(*_: Any) -> None:
        nonlocal is_pending
        is_pending = True

    def raise_pending_interrupt() -> None:
        nonlocal is_pending
        if is_pending and threading.current_thread() is thread:
            is_pending = False
            handler(signal.SIGINT, None)

    signal.signal(signal.SIGINT, record_interrupt)
    try:
        yield raise_pending_interrupt
    finally:
        signal.signal(signal.SIGINT, handler)
        raise_pending_interrupt()


def has_live_workers() -> bool:
    return bool(_live_workers)


@atexit.register
def _join_live_workers() -> None:
    """The C library's `exit` frees the BLAS buffers that a background call still uses, so wait for that call.

    After an uncaught KeyboardInterrupt, a script terminates by SIGINT and never calls `exit`.
    """
    is_interrupted = isinstance(getattr(sys, "last_exc", None), KeyboardInterrupt) and not hasattr(sys, "ps1")
    if not (is_interrupted and os.name == "posix"):
        for worker in list(_live_workers):
            worker.join()
