"""NumPy over seeds: blocks that fit the cache, spread over threads where they are large enough to gain from it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.peers.formulas.model import Model
from benchmarks.peers.implementation import Implementation
from benchmarks.peers.workload import Workload
from benchmarks.timing import CORES

MAX_BLOCK_SIZE = 50_000  # coordinates
MIN_THREADED_BLOCK_SIZE = 5000  # below this, GIL contention outweighs the gain from threads


class RandomSource:
    def __init__(self, seed: int) -> None:
        self.rng = np.random.Generator(np.random.SFC64(seed))

    def normal(self, shape):
        return self.rng.standard_normal(shape, np.float32)

    def uniform(self, shape):
        return self.rng.random(shape, np.float32)

    def integers(self, shape, count):
        return self.rng.integers(count, size=shape)


class NumPyModel(Model):
    def norm_sq(self, x):
        return np.einsum("ij,ij->j", x, x)


def prepare_workload(workload: Workload) -> Implementation:
    model, cells, at = NumPyModel(np, workload), workload.cells, workload.at
    coordinates = workload.seeds * workload.dim
    threads = max(1, min(CORES, coordinates // MIN_THREADED_BLOCK_SIZE))
    blocks = min(workload.seeds, threads * -(-coordinates // (threads * MAX_BLOCK_SIZE)))

    @np.errstate(all="ignore")
    def run_block(index: int, starts: np.ndarray) -> np.ndarray:
        source, checkpoint = RandomSource(index), 0
        states = [model.create_state(p, starts.T.copy()) for p in cells]
        out = np.empty((len(cells), len(workload.record), len(at), len(starts)))
        for t in range(1, at[-1] + 1):
            xi, z = model.draw_noise(source, 1, len(starts))
            record = t == at[checkpoint]
            for cell, p in enumerate(cells):
                states[cell], metrics = model.step(p, t, states[cell], xi[0], z[0], record)
                if record:
                    out[cell, :, checkpoint] = metrics
            checkpoint += record
        return out

    def run() -> list[np.ndarray]:
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(run_block, range(blocks), np.array_split(workload.starts, blocks)))

    return Implementation(run, lambda outputs: np.concatenate(outputs, axis=-1))
