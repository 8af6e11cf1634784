"""The `noisygrad` command.

Each command is a module with `add_arguments(parser)` and `run_command(args) -> int`. Its docstring is its help text,
and it imports heavy modules only inside `run_command`.
"""

import _thread
import argparse
import importlib
import io
import os
import re
import signal
import sys
import threading
from collections.abc import Sequence
from types import FrameType
from typing import Any

from .. import __version__

_REPEAT_DELAY_SECONDS = 0.01

# Command: (module, summary).
COMMANDS = {
    "run": ("run", "simulate a study, print its estimates and plot them"),
    "show": ("show", "print, plot or export a saved result"),
    "list": ("list_parts", "list the problems, oracles, optimizers and their parameters"),
    "verify": ("verify", "test the claims of the theory on new runs, and write a report"),
    "animate": ("animate", "animate the iterates of the runs as a GIF or an HTML page"),
    "demo": ("demo", "open an interactive page for teaching, with sliders and lessons"),
}


def _build_parser(argv: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="noisygrad", description="Monte Carlo studies of stochastic-gradient methods.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"noisygrad {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (module_name, summary) in COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        if name in argv[:1]:
            module = importlib.import_module(f"{__name__}.{module_name}")
            command.description = module.__doc__
            command.set_defaults(run=module.run_command)
            module.add_arguments(command)
    return parser


def _join_negative_values(argv: Sequence[str]) -> list[str]:
    """Rewrite `--start -1,2` as `--start=-1,2`, because argparse would parse the value as a flag."""
    tokens: list[str] = []
    for token in argv:
        if tokens and re.fullmatch(r"--[\w-]+", tokens[-1]) and re.match(r"-\.?\d", token):
            tokens[-1] += f"={token}"
        else:
            tokens.append(token)
    return tokens


def main(argv: Sequence[str] | None = None) -> int:
    """Return the exit status: 2 for invalid input, 1 for a system error, 130 after Ctrl-C.

    With no `argv` it is the entry point of the process: it handles SIGINT, and may exit without returning.
    """
    if argv is None and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        return _run_process(sys.argv[1:])
    return _run_command(sys.argv[1:] if argv is None else argv)


def _run_process(argv: Sequence[str]) -> int:
    """Run a command so that SIGINT gives status 130 wherever it arrives."""
    is_interrupted = False
    default_hook = sys.unraisablehook

    def handle_sigint(_signal_number: int, _frame: FrameType | None) -> None:
        nonlocal is_interrupted
        is_interrupted = True
        raise KeyboardInterrupt

    def handle_unraisable(unraisable: Any) -> None:
        """Python discards an exception in a finalizer or a weakref callback, so repeat the signal after it."""
        if unraisable.exc_type is KeyboardInterrupt:
            threading.Timer(_REPEAT_DELAY_SECONDS, _thread.interrupt_main).start()
        else:
            default_hook(unraisable)

    sys.unraisablehook = handle_unraisable
    signal.signal(signal.SIGINT, handle_sigint)
    try:
        status = _run_command(argv)
    except Exception as error:
        if not is_interrupted:
            raise
        status = _report_error(error, 130, "Interrupted.")  # extension modules turn KeyboardInterrupt into ImportError
    finally:
        sys.unraisablehook = default_hook
        signal.signal(signal.SIGINT, signal.SIG_IGN if is_interrupted else signal.default_int_handler)
    if not is_interrupted:
        return status
    interrupts = sys.modules.get("noisygrad.system.interrupts")
    if interrupts and interrupts.has_live_workers():
        sys.stdout.flush()
        os._exit(130)  # a normal exit would wait for the native calls that are still running
    return 130


def _run_command(argv: Sequence[str]) -> int:
    argv = argv or ["--help"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the code page may not encode every label
    try:
        args = _build_parser(argv).parse_args(_join_negative_values(argv))
        from ..exceptions import InputError  # after parsing, so that --help does not import it

        try:
            status = args.run(args)
            sys.stdout.flush()
            return status
        except InputError as error:
            return _report_error(error, 2)
    except BrokenPipeError:
        # The reader, such as `head`, has closed the pipe. Python would raise again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return _report_error(error, 1)
    except MemoryError as error:
        return _report_error(error, 1, "Out of memory.")
    except KeyboardInterrupt as interruption:
        return _report_error(interruption, 130, "Interrupted.")


def _report_error(error: BaseException, status: int, message: str = "") -> int:
    print("noisygrad:", message or error, *getattr(error, "__notes__", ()), file=sys.stderr)
    return status
