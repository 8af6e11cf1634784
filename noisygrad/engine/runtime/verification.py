"""Compares compiled user-defined code with the interpreter on the first steps, and rejects it if they disagree.

This catches differences that the compiler passes miss. Each call is compared on the same inputs, so rounding errors do
not accumulate from step to step.
"""

import contextlib
import copy
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...exceptions import PartError
from ..kernels.interpreter import interpret_bundle, read_call, view_rows
from ..kernels.introspection import describe_definition, get_parameter_names
from ..layout import DIVERGED_AT, Rows
from ..program import Program
from ..stage import Stage
from .ensemble import Ensemble

_STEP_COUNT = 4
_MAX_INTERPRETED_SIZE = 5000  # of the frame and the constant arrays, beyond which one interpreted call takes too long
_TOLERANCE = 1e-6
_PERTURBATION_COUNT, _PERTURBATION = 8, 2.0**-48

_VERIFIED_ADDRESSES: set[int] = set()


class _ComparingStage(Stage):
    """Runs a compiled stage, after the interpreter has run it on the same frame."""

    def __init__(self, compiled: Stage, row_count: int) -> None:
        super().__init__(compiled.capture, compiled.arguments, compiled.result, target=None)
        self._compiled, self._frame_rows = compiled, Rows(0, row_count)
        self.disagreement: PartError | None = None

    def _run_python(self, call: int) -> int:
        frame = view_rows(read_call(call), 0, self._frame_rows)[:, 0]
        initial = frame.copy()
        if self._compiled.run_kernel(call) is not None:
            return 1
        actual = frame.copy()
        if initial[DIVERGED_AT] == np.inf and (expected := self._interpret(call, frame, initial)) is not None:
            rows = dict(self._list_outputs())
            differing = [name for name in rows if not _are_close(rows[name], actual, expected, initial)]
            if differing and not self._is_rounding_sensitive(call, frame, initial, expected, actual):
                self._set_disagreement(differing[0], rows[differing[0]], actual, expected, int(read_call(call)["t"]))
        frame[:] = actual
        return 0

    def _interpret(self, call: int, frame: np.ndarray, inputs: np.ndarray) -> np.ndarray | None:
        """None if Python raises, as `math` does where compiled code gives inf or NaN."""
        frame[:] = inputs
        with contextlib.suppress(Exception):
            interpret_bundle(self.capture, self.arguments, self.result, call)
            return frame.copy()
        return None

    def _is_rounding_sensitive(
        self, call: int, frame: np.ndarray, initial: np.ndarray, expected: np.ndarray, actual: np.ndarray
    ) -> bool:
        """Whether perturbing the last bits of the inputs changes the result as much, as it does at a discontinuity."""
        generator = np.random.default_rng(0)
        for _ in range(_PERTURBATION_COUNT):
            perturbed = initial * (1 + _PERTURBATION * generator.uniform(-1, 1, len(initial)))
            other = self._interpret(call, frame, perturbed)
            if other is None or 100 * _compute_distance(other, expected) >= _compute_distance(actual, expected):
                return True
        return False

    def _list_outputs(self) -> Iterator[tuple[str, slice]]:
        outputs: dict[str, Any] = {"the returned value": self.result and self.result.as_writable()}
        for name, argument in zip(get_parameter_names(self.function), self.arguments, strict=True):
            if isinstance(argument, types.SimpleNamespace):
                outputs |= {f"`{name}.{member}`": rows for member, rows in vars(argument).items()}
            else:
                outputs[f"`{name}`"] = argument
        for name, rows in outputs.items():
            if isinstance(rows, Rows) and rows.writable:
                yield name, slice(rows.first, rows.first + (1 if rows.count is None else rows.count))

    def _set_disagreement(self, name: str, rows: slice, actual: np.ndarray, expected: np.ndarray, step: int) -> None:
        locations = " or ".join(map(describe_definition, self._compiled.user_functions))
        compiled, interpreted = (np.array2string(values[rows], threshold=8) for values in (actual, expected))
        self.disagreement = self.disagreement or PartError(
            f"{locations} gives different results compiled and as plain Python. "
            f"At step {step}, {name} is {compiled} compiled, and {interpreted} in Python.\n"
            "Rewrite it with loops over float64 values, or pass python=True."
        )


@np.errstate(all="ignore")
def _compute_distance(first: np.ndarray, second: np.ndarray) -> float:
    """The largest difference. All values that are not finite count as one, since each means divergence."""
    differences = abs(np.where(np.isfinite(first) | np.isfinite(second), first - second, 0.0))
    return float(np.nan_to_num(differences, nan=np.inf, posinf=np.inf).max(initial=0.0))


def _are_close(rows: slice, actual: np.ndarray, expected: np.ndarray, initial: np.ndarray) -> bool:
    magnitudes = abs(np.concatenate([expected[rows], initial[rows]]))
    scale = magnitudes[np.isfinite(magnitudes)].max(initial=1e-300)  # compiled code flushes subnormal numbers
    return _compute_distance(actual[rows], expected[rows]) <= _TOLERANCE * scale


def verify_program(program: Program) -> None:
    """Compare each stage that has user-defined code, once per kernel and process."""
    comparing = {
        stage: _ComparingStage(stage, program.row_count)
        for stage, _ in program.setup + program.stages
        if stage.user_functions
        and stage.kernel.address not in _VERIFIED_ADDRESSES
        and program.row_count + stage.array_size <= _MAX_INTERPRETED_SIZE
    }
    if not comparing or not all(capture.is_interpretable for capture in program.captures.values()):
        return
    trial = copy.copy(program)
    trial.python, trial.checkpoints = True, np.arange(1, min(program.steps, _STEP_COUNT) + 1)
    trial.start = None if program.start is None else np.atleast_2d(program.start)[0]
    trial.setup, trial.stages = (
        [entry._replace(stage=comparing.get(entry.stage, entry.stage)) for entry in entries]
        for entries in (program.setup, program.stages)
    )
    # An error in a part is left to the study, whose seeds may not trigger it.
    with contextlib.suppress(PartError), np.errstate(all="ignore"):
        Ensemble([trial], range(1), pausable=True).advance(_STEP_COUNT)
    for stage, comparison in comparing.items():
        if comparison.disagreement:
            raise comparison.disagreement
        _VERIFIED_ADDRESSES.add(stage.kernel.address)
