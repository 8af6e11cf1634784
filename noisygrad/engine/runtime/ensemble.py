"""Runs programs over seeds, on threads."""

import functools
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, wait
from typing import ClassVar

import numpy as np

from ...system.interrupts import POLL_SECONDS, DaemonExecutor
from ...system.resources import count_available_cores, require_memory
from ...validation.seeds import Seeds, to_seed_array
from .. import loader
from ..layout import DEFAULT_WIDTH, NARROW_WIDTH, Rows, allocate_zeroed
from ..program import Program
from .job import Group, Job, Shard

# A group has enough cells to amortise its draws, and few enough for their frames to fit in the CPU cache.
_MAX_GROUP_CELLS = 32
_MAX_GROUP_BYTES = 512 * 1024

_MIN_NARROW_DIM, _MIN_NARROW_WORK = 64, 5_000_000

# Work up to this amount is done in the calling thread, because starting threads would take longer.
_MAX_INLINE_WORK = 4_000_000

# Ctrl-C cannot stop the calling thread, and `Program.work_per_step` does not count loops in user-defined code. Such
# code therefore runs there only up to the amount of work that a worker thread has finished within one poll interval.
_measured_inline_work: dict[tuple, float] = {}
_MAX_MEASUREMENT_COUNT = 1024

# Schedule factors are computed for one span of steps at a time. The span shrinks as the distinct schedules increase.
_MIN_SPAN_STEPS, _MAX_SPAN_STEPS = 2**10, 2**16
_MAX_FACTOR_COUNT = 2**19

# Runs store their state between spans, so they advance in batches with this much state for each thread. Each batch
# computes the factors again, which costs little next to a step over this much state.
_BATCH_BYTES = 2 * 2**20

type ProgressCallback = Callable[[int], object]


def choose_simd_width(run_count: int, dim: int, steps: int, threads: int | None) -> int:
    """Narrow blocks are faster for a few high-dimensional runs, but need separate kernels, so the job must be long."""
    has_few_runs = run_count <= DEFAULT_WIDTH // 2 * (threads or count_available_cores())
    is_large = dim >= _MIN_NARROW_DIM and dim * steps >= _MIN_NARROW_WORK
    return NARROW_WIDTH if has_few_runs and is_large else DEFAULT_WIDTH


class Ensemble:
    """The runs of some programs over some seeds.

    `outputs[k][name]` receives what program k records, indexed by (checkpoint, row, seed). If `pausable`, the
    state of every run is kept, so that `advance` can be called again; otherwise memory does not grow with the seeds.

    InputError is raised if it does not fit in memory. That check includes `untouched_bytes` of outputs, which the
    caller has allocated but not written, and `snapshot_count` snapshots.
    """

    preferred_run_count: ClassVar[int] = 0

    def __init__(
        self,
        programs: Sequence[Program],
        seeds: Seeds,
        outputs: Sequence[Mapping[str, np.ndarray]] | None = None,
        threads: int | None = None,
        pausable: bool = False,
        untouched_bytes: int = 0,
        snapshot_count: int = 0,
    ) -> None:
        self.programs = programs
        require_memory(16 * len(seeds), f"An array of {len(seeds):,} seeds", "Use fewer seeds.")
        self.seeds = np.ascontiguousarray(to_seed_array(seeds), np.uint64)
        self.threads = 1 if any(program.python for program in programs) else threads or count_available_cores()
        self.steps = max(program.steps for program in programs)
        self.steps_done = 0
        self._is_pausable = pausable
        schedules = {(program.schedule, program.steps) for program in programs if program.schedule is not None}
        self._span = self.steps
        if schedules:
            self._span = min(self.steps, _MAX_SPAN_STEPS, max(_MIN_SPAN_STEPS, _MAX_FACTOR_COUNT // len(schedules)))
        self._keeps_state = pausable or self._span < self.steps
        self._work_per_step = max(len(self.seeds), DEFAULT_WIDTH) * sum(program.work_per_step for program in programs)
        if self._work_per_step * self.steps <= _MAX_INLINE_WORK:
            self.threads = 1  # so that its blocks are not split into smaller bundles
        self._loop = loader.load_step_loop()
        self._shards: list[Shard] = []
        self._locations: dict[int, tuple[Shard, int]] = {}
        for indices in self._group_by_streams():
            group = Group([programs[k] for k in indices], [outputs[k] if outputs else {} for k in indices], self.seeds)
            self._shards.append(shard := Shard(group, 0, group.block_count, self.threads, self._keeps_state))
            self._locations |= {k: (shard, int(row)) for k, row in zip(indices, group.cells["first_row"], strict=True)}
        workspace_bytes = self._count_workspace_bytes(snapshot_count) + 8 * len(schedules) * self._span
        advice = "Use a smaller dim or batch, or fewer seeds or threads."
        require_memory(workspace_bytes, "The runs in progress", advice, untouched_bytes)
        if pausable:
            self._run(self._shards, 1, 0, None)  # initialises every run

    def _count_workspace_bytes(self, snapshot_count: int) -> int:
        """The peak size of the frames, generators and draw buffers."""
        jobs = [shard.job_bytes for shard in self._shards for _ in range(min(self.threads, shard.bundle_count))]
        job_bytes = sum(sorted(jobs)[-self.threads :])
        if not self._keeps_state:
            return job_bytes
        state_bytes = sum(shard.block_count * shard.group.block_bytes for shard in self._shards)
        if self._is_pausable:
            return job_bytes + (1 + snapshot_count) * state_bytes
        batch_bytes = self.threads * max(_BATCH_BYTES, *(shard.group.block_bytes for shard in self._shards))
        return job_bytes + min(state_bytes, batch_bytes)

    def _iterate_batches(self) -> Iterator[list[Shard]]:
        """The shards that advance together. Unless the ensemble is pausable, each batch must run to the horizon."""
        if self._is_pausable or not self._keeps_state:
            yield self._shards
            return
        batch: list[Shard] = []
        capacity = self.threads * _BATCH_BYTES
        for group in (shard.group for shard in self._shards):
            # A divisor of _BATCH_BYTES, so that every thread gets the same number of blocks, and at least one.
            block_cost = _BATCH_BYTES // max(1, _BATCH_BYTES // group.block_bytes)
            first_block = 0
            while first_block < group.block_count:
                if capacity < block_cost:
                    yield batch
                    batch, capacity = [], self.threads * _BATCH_BYTES
                block_count = min(group.block_count - first_block, capacity // block_cost)
                batch.append(Shard(group, first_block, block_count, self.threads, keeps_state=True))
                first_block += block_count
                capacity -= block_count * block_cost
        yield batch

    def _group_by_streams(self) -> list[list[int]]:
        indices_by_streams = defaultdict(list)
        for k, program in enumerate(self.programs):
            indices_by_streams[program.width, program.dim, tuple(program.streams)].append(k)
        groups = []
        for (width, _, _), indices in indices_by_streams.items():
            cache_limit = _MAX_GROUP_BYTES // (self.programs[indices[0]].row_count * width * 8)
            parallelism_limit = len(indices) * -(-len(self.seeds) // width) // self.threads
            size = max(1, min(_MAX_GROUP_CELLS, max(cache_limit, 2), parallelism_limit))
            groups += [indices[first : first + size] for first in range(0, len(indices), size)]
        return groups

    def advance(self, last_step: int | None = None, progress: ProgressCallback | None = None) -> None:
        """Run all steps up to `last_step`, by default the horizon. `progress` receives each increment of steps."""
        last_step = self.steps if last_step is None else min(last_step, self.steps)
        if last_step < self.steps and not self._is_pausable:
            raise ValueError(f"last_step must be {self.steps} unless pausable=True, not {last_step}.")
        if last_step <= self.steps_done:
            return
        for shards in self._iterate_batches():
            if self._keeps_state and not self._is_pausable:
                self._run(shards, 1, 0, None)
            for first_step in range(self.steps_done + 1, last_step + 1, self._span):
                self._run(shards, first_step, min(last_step, first_step + self._span - 1), progress)
        self.steps_done = last_step

    def _run(self, shards: list[Shard], first_step: int, last_step: int, progress: ProgressCallback | None) -> None:
        stop = allocate_zeroed(np.int64)
        work = self._work_per_step * max(1, last_step - first_step + 1)
        is_inline = work <= _MAX_INLINE_WORK
        threads = 1 if is_inline else self.threads
        factors: dict[tuple, np.ndarray] = {}

        def get_factors(program: Program) -> np.ndarray:
            if (key := (program.schedule, program.steps)) not in factors:
                t = np.arange(first_step, min(last_step, program.steps) + 1)
                factors[key] = np.ascontiguousarray(program.schedule.compute_factors(t, program.steps), float)
            return factors[key]

        jobs = [job for shard in shards for job in shard.create_jobs(first_step, last_step, threads, stop, get_factors)]
        reported_steps = 0

        def report_progress() -> None:
            nonlocal reported_steps
            if progress:
                total = sum(int(job.record["steps_done"][0]) for job in jobs)
                progress(total - reported_steps)
                reported_steps = total

        if is_inline and (not self._user_code_key or work <= _measured_inline_work.get(self._user_code_key, 0)):
            for job in jobs:
                self._run_job(job, stop)
            return report_progress()
        # Compiled code cannot handle SIGINT, so this thread only waits, and sets the stop flag. A worker that is in the
        # middle of a long step finishes that step in the background.
        start_time = time.monotonic()
        with DaemonExecutor(threads) as pool:
            try:
                pending = {pool.submit(self._run_job, job, stop) for job in jobs}
                while pending:
                    done, pending = wait(pending, POLL_SECONDS, FIRST_EXCEPTION)
                    for future in done:
                        future.result()
                    report_progress()
            finally:
                stop[0] = 1
        if is_inline and last_step and time.monotonic() - start_time < POLL_SECONDS:
            if len(_measured_inline_work) >= _MAX_MEASUREMENT_COUNT:
                _measured_inline_work.clear()
            _measured_inline_work[self._user_code_key] = work

    @functools.cached_property
    def _user_code_key(self) -> tuple:
        """User-defined kernels and their integer arguments, which bound their loops. Floats and addresses saturate."""
        return tuple(
            (stage.kernel.address, program.dim, np.minimum(stage.argument_buffer.view(np.uint64), 2**40).tobytes())
            for program in self.programs
            for stage, _ in program.setup + program.stages
            if not stage.is_built_in
        )

    def _run_job(self, job: Job, stop: np.ndarray) -> None:
        if not stop[0]:
            job.run(self._loop)

    def _view_rows(self, program: int, rows: Rows) -> np.ndarray:
        shard, first_row = self._locations[program]
        frames, _ = shard.state
        first = first_row + rows.first
        return frames[:, first : first + (rows.count or 1)].transpose(0, 2, 1)

    def _get_generators(self, program: int) -> np.ndarray:
        _, generators = self._locations[program][0].state
        return generators

    def read(self, rows: Rows, program: int = 0) -> np.ndarray:
        """A copy of some rows of a paused ensemble, of shape (seeds,) or (seeds, count)."""
        values = self._view_rows(program, rows).copy().reshape(-1, rows.count or 1)[: len(self.seeds)]
        return values[:, 0] if rows.count is None else values

    def write(self, rows: Rows, values: np.ndarray, program: int = 0) -> None:
        view = self._view_rows(program, rows)
        width = view.shape[1]
        full_blocks, remainder = divmod(len(self.seeds), width)
        values = values.reshape(len(self.seeds), -1)
        view[:full_blocks] = values[: full_blocks * width].reshape(full_blocks, width, view.shape[2])
        view[full_blocks : full_blocks + 1, :remainder] = values[full_blocks * width :]

    def resample(self, parents: np.ndarray, program: int = 0) -> None:
        """Give run k the state of run `parents[k]`. Each run keeps its own random streams."""
        frame = Rows(0, self.programs[program].row_count)
        self.write(frame, self.read(frame, program)[parents], program)

    def snapshot(self) -> dict[str, np.ndarray]:
        """The state of a paused ensemble as plain arrays, indexed by seed first, whatever the threads."""
        state = {"steps_done": np.array(self.steps_done)}
        for k, program in enumerate(self.programs):
            state[f"frame{k}"] = self.read(Rows(0, program.row_count), k)
            generators = np.moveaxis(self._get_generators(k), -1, 1)
            state[f"generators{k}"] = np.concatenate(generators)[: len(self.seeds)]
        return state

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Resume from a snapshot of the same programs and seeds."""
        self.steps_done = int(state["steps_done"])
        # A group's generators advance until its longest program ends, so that program is restored last.
        for k, program in sorted(enumerate(self.programs), key=lambda item: item[1].steps):
            self._view_rows(k, Rows(0, program.row_count))[...] = 0.0  # lanes with no seed count as diverged
            self.write(Rows(0, program.row_count), state[f"frame{k}"], k)
            block, lane = np.divmod(np.arange(len(self.seeds)), program.width)
            self._get_generators(k)[block, ..., lane] = state[f"generators{k}"]
