"""The description of one simulation, as plain data that noisygrad and every peer can read."""

from collections import namedtuple
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np


class Part(NamedTuple):
    """A problem, oracle or optimizer, by noisygrad's name for it and its constructor's arguments."""

    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Workload:
    name: str
    problem: Part
    oracle: Part
    optimizer: Part
    seeds: int
    steps: int
    start: float | np.ndarray = 1.8
    record: tuple[str, ...] = ("grad_sq", "avg_grad_sq", "min_grad_sq", "gap", "step_size")
    checkpoints: int = 60
    sweep: tuple[str, tuple[float, ...]] | None = None
    step_limits: dict[str, int] = field(default_factory=dict)  # the number of steps to time, for slow peers
    last_step: int | None = None  # checkpoints after this step are omitted, so the run ends early

    @property
    def dim(self) -> int:
        arguments = self.problem.arguments
        return arguments.get("dim") or arguments.get("features", arguments.get("eigenvalues")).shape[-1]

    @property
    def at(self) -> np.ndarray:
        """The steps at which to record. The run ends at the last of them."""
        spacing = np.linspace if self.checkpoints >= self.steps else np.geomspace
        at = np.unique(spacing(1, self.steps, self.checkpoints).round().astype(int))
        return at[at <= (self.last_step or self.steps)]

    @property
    def starts(self) -> np.ndarray:
        return np.broadcast_to(self.start, (self.seeds, self.dim))

    @property
    def cells(self) -> tuple[Any, ...]:
        """The oracle's and the optimizer's parameters as a named tuple, for each value of the sweep."""
        values = {"dim": self.dim, "steps": self.steps} | self.oracle.arguments | self.optimizer.arguments
        cell = namedtuple("Cell", values)(**values)
        if self.sweep is None:
            return (cell,)
        name, swept = self.sweep
        return tuple(cell._replace(**{name: value}) for value in swept)

    @property
    def coordinate_steps(self) -> int:
        return len(self.cells) * self.seeds * int(self.at[-1]) * self.dim

    def truncate_for_peer(self, peer: str) -> Workload:
        return replace(self, last_step=self.step_limits.get(peer))
