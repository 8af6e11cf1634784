"""Tuned JAX: pmap over host devices, blocks of seeds along the last axis, float32 noise, vmap over a sweep."""

import os

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks.peers.formulas.model import Model
from benchmarks.peers.implementation import Implementation
from benchmarks.peers.workload import Workload
from benchmarks.timing import CORES

# XLA reads these when it first runs. The second compiles a loop over small arrays into one kernel.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_cpu_prefer_vector_width=512 --xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000",
)
jax.config.update("jax_num_cpu_devices", CORES)
jax.config.update("jax_enable_x64", True)

BLOCK_SIZE = 32_768  # coordinates
MIN_DRAW_SIZE = 512  # numbers; smaller blocks draw for several steps at a time


def prepare_workload(workload: Workload, source: type) -> Implementation:
    model = Model(jnp, workload)
    return compile_loop(
        model, model.create_state, model.step, source, max_block_seeds=max(1, BLOCK_SIZE // workload.dim)
    )


def compile_loop(model: Model, create_state, step, source: type, max_block_seeds: int) -> Implementation:
    """Loop over blocks of seeds, checkpoints and steps, around `create_state` and `step`, as in `Model`."""
    workload, cells = model.workload, model.workload.cells
    blocks = -(-workload.seeds // (CORES * max_block_seeds))  # for each device
    seeds = -(-workload.seeds // (CORES * blocks))  # for each block
    chunk = max(1, MIN_DRAW_SIZE // (seeds * workload.dim))

    def map_cells(function, *states):
        if workload.sweep is None:
            return function(cells[0], *states)
        name, values = workload.sweep
        swept = jax.vmap(lambda value, *state: function(cells[0]._replace(**{name: value}), *state))
        return swept(jnp.array(values), *states)

    def run_block(block, starts):
        def advance(t, states, xi, z, record):
            return map_cells(lambda p, state: step(p, t.astype(float), state, xi, z, record), states)

        def run_to_checkpoint(states, segment):
            first, last = segment

            def run_chunk(index, states):
                t = first + index * chunk
                xi, z = model.draw_noise(source(block, t), chunk, seeds)
                if chunk == 1:
                    return advance(t, states, xi[0], z[0], False)[0]
                count = jnp.minimum(chunk, last - t)
                return lax.fori_loop(0, count, lambda i, states: advance(t + i, states, xi[i], z[i], False)[0], states)

            states = lax.fori_loop(0, (last - first + chunk - 1) // chunk, run_chunk, states)
            xi, z = model.draw_noise(source(block, last), 1, seeds)
            return advance(last, states, xi[0], z[0], True)

        states = map_cells(lambda p: create_state(p, jnp.broadcast_to(starts, (seeds, workload.dim)).T))
        return lax.scan(run_to_checkpoint, states, (np.r_[1, workload.at[:-1] + 1], workload.at))[1]

    def arrange_output(metrics) -> np.ndarray:
        shape = (len(metrics), CORES * blocks, len(workload.at), len(cells), seeds)
        out = np.reshape(np.array(metrics), shape).transpose(3, 0, 2, 1, 4)
        return out.reshape(*out.shape[:3], -1)[..., : workload.seeds]

    start_shape = (seeds, workload.dim) if np.ndim(workload.start) else ()
    inputs = np.arange(CORES * blocks).reshape(CORES, blocks), np.resize(workload.start, (CORES, blocks, *start_shape))
    compiled = jax.pmap(lambda *inputs: lax.map(lambda one: run_block(*one), inputs)).lower(*inputs).compile()
    return Implementation(lambda: jax.block_until_ready(compiled(*inputs)), arrange_output)
