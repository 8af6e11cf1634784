"""Distinguishes runs that left the domain of a symbolic problem from runs that diverged.

The engine records only the step at which a run stopped being finite. A seed fixes its run, so a few such runs are
replayed to recover their last iterates. That works for loaded results too.
"""

import weakref
from typing import NamedTuple

import numpy as np

from ..engine import Ensemble, Output
from ..exceptions import PartError
from ..problems.symbolic.problems import SymbolicProblem
from ..stats.reasons import Reason, format_reasons
from ..study.cell import Cell
from ..study.program_builder import build_program
from ..study.run_data import RunData
from ..study.study import Study

_MAX_REPLAYED_RUNS = 16
_MAX_SEARCHED_SEEDS = 1024  # for a result that has only a summary, which does not record which runs diverged
_MAX_REPLAYED_VALUES = 2**22


class DomainExit(NamedTuple):
    """A run whose iterate at `step` has the coordinates `point`, where `subexpression` has no real value."""

    seed: int
    step: int
    point: str
    subexpression: str


class Diagnosis(NamedTuple):
    """The earliest exit that was found. `is_conclusive` is False if there is none, but some runs were not replayed."""

    domain_exit: DomainExit | None = None
    is_conclusive: bool = True


_DIAGNOSES: weakref.WeakKeyDictionary[RunData, list[Diagnosis]] = weakref.WeakKeyDictionary()


def diagnose_cells(result: RunData) -> list[Diagnosis]:
    if result not in _DIAGNOSES:
        _DIAGNOSES[result] = [_diagnose_cell(result, index) for index in range(len(result.study.cells))]
    return _DIAGNOSES[result]


def format_cell_reasons(result: RunData, reasons: np.ndarray, suggest_splitting: bool = False) -> np.ndarray:
    """As `format_reasons`, but distinguishes domain exits from divergence. The first axes are (cell, checkpoint)."""
    texts = format_reasons(reasons, suggest_splitting)
    if not result.diverged_count.any():
        return texts
    for row, has_diverged, diagnosis in zip(texts, reasons == Reason.DIVERGED, diagnose_cells(result), strict=True):
        if domain_exit := diagnosis.domain_exit:
            has_diverged[: np.searchsorted(result.study.at, domain_exit.step)] = False
            row[has_diverged] = (
                f"some runs reached a point where F is undefined, since {domain_exit.subexpression} has no real value"
            )
        elif not diagnosis.is_conclusive:
            row[has_diverged] = Reason.DIVERGED_OR_UNDEFINED.value
    return texts


def _diagnose_cell(result: RunData, index: int) -> Diagnosis:
    study, cell, counts = result.study, result.study.cells[index], result.diverged_count[index]
    problem = cell.problem
    if not (counts.any() and isinstance(problem, SymbolicProblem) and problem.is_defined_by_text):
        return Diagnosis()
    if not problem.compiled.has_restricted_domain:
        return Diagnosis()
    try:
        if result.has_runs:
            steps = result.values["diverged_at"][index]
        else:
            seed_indices = np.arange(min(len(study.seeds), _MAX_SEARCHED_SEEDS))
            # The first checkpoint by which the searched seeds probably include a diverged run.
            checkpoints = study.at[[np.argmax(counts >= min(counts.max(), len(study.seeds) / 100))]]
            steps = _replay_runs(study, cell, seed_indices, checkpoints, "diverged_at")[0, 0]
        run_count = max(1, min(_MAX_REPLAYED_RUNS, int((_MAX_REPLAYED_VALUES / problem.dim) ** 0.5)))
        seed_indices = np.argsort(steps, kind="stable")[: min(run_count, np.isfinite(steps).sum())]
        if not len(seed_indices):
            return Diagnosis(is_conclusive=False)
        checkpoints, rows = np.unique(steps[seed_indices].astype(np.int64), return_inverse=True)
        iterates = _replay_runs(study, cell, seed_indices, checkpoints, "w")[rows, :, np.arange(len(seed_indices))]
    except PartError:  # a loaded result has no code for user-defined parts
        return Diagnosis(is_conclusive=False)
    for seed_index, iterate in zip(seed_indices, iterates, strict=True):
        if undefined := problem.find_undefined_point(iterate):
            return Diagnosis(DomainExit(int(study.seeds[seed_index]), int(steps[seed_index]), *undefined))
    return Diagnosis(is_conclusive=len(seed_indices) == counts.max())


def _replay_runs(study: Study, cell: Cell, seed_indices: np.ndarray, checkpoints: np.ndarray, name: str) -> np.ndarray:
    """The output `name`, with axes (checkpoint, row, run), even where a run has diverged."""
    program = build_program(cell, ["w"], checkpoints, seed_indices, study.python)  # type: ignore[arg-type]
    rows = program.outputs[name].rows
    program.outputs = {name: Output(rows, keeps_value=True)}
    values = np.empty((len(checkpoints), rows.count or 1, len(seed_indices)))
    seeds = np.array([study.seeds[seed_index] for seed_index in seed_indices], np.uint64)
    Ensemble([program], seeds, [{name: values}], threads=1, pausable=True).advance(int(checkpoints[-1]))
    return values
