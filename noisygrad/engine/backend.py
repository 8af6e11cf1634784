"""The interface through which a study runs its programs, and its implementation for each device."""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, Literal, Protocol

import numpy as np

from ..validation.seeds import Seeds
from .program import Program
from .runtime.ensemble import Ensemble

type Device = Literal["cpu", "cuda"]


class Backend(Protocol):
    """The runs of some programs over some seeds, as `Ensemble` documents them."""

    preferred_run_count: ClassVar[int]  # with fewer runs, part of the device is idle
    programs: Sequence[Program]
    seeds: np.ndarray
    steps: int
    steps_done: int

    def __init__(
        self,
        programs: Sequence[Program],
        seeds: Seeds,
        outputs: Sequence[Mapping[str, np.ndarray]],
        threads: int | None,
        pausable: bool,
        untouched_bytes: int,
        snapshot_count: int,
    ) -> None: ...

    def advance(self, last_step: int | None = None, progress: Callable[[int], object] | None = None) -> None: ...

    def snapshot(self) -> dict[str, np.ndarray]: ...

    def restore(self, state: Mapping[str, np.ndarray]) -> None: ...


def get_backend(device: Device) -> type[Backend]:
    if device == "cpu":
        return Ensemble
    from .cuda.ensemble import CudaEnsemble

    return CudaEnsemble
