"""Tuned JAX on the GPU: float64 state and float32 normals, as in noisygrad. It does not track divergence."""

import os
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks.peers.jax_random import SplitMix, Threefry

# XLA reads these when it first runs. The second replays the loop body as one CUDA graph, however few its kernels.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("XLA_FLAGS", "--xla_gpu_graph_min_graph_size=1")
jax.config.update("jax_enable_x64", True)

GRADIENTS = {
    "DoubleWell": lambda x: x * (1 - 2 * lax.rsqrt(1 + x * x)),
    "PLSine": lambda x: 2 * x + 3 * jnp.sin(2 * x),
}
SOURCES = {"SplitMix": SplitMix, "Threefry": Threefry}


class Variant(NamedTuple):
    """One iteration of the loop takes `unroll` steps. With `draws_ahead`, it first makes all their draws at once.

    `layout` is "columns" for state of shape (dim, seeds), "rows" for (seeds, dim), or "split" for one array for each
    coordinate, which turns the sums over coordinates into element-wise operations that XLA can fuse.
    """

    layout: str
    unroll: int
    source: str = "SplitMix"
    draws_ahead: bool = False

    def __str__(self) -> str:
        return f"{self.layout}, unroll {self.unroll}, {self.source}{', ahead' * self.draws_ahead}"


def compile_peer(
    problem: str, optimizer: str, dim: int, seed_count: int, steps: int, start: float, variant: Variant
) -> Callable[[], np.ndarray]:
    """A function that returns each seed's final avg_grad_sq under Gaussian(1, 1), in host memory."""
    shape = {"columns": (dim, seed_count), "rows": (seed_count, dim), "split": (seed_count,)}[variant.layout]
    array_count = dim if variant.layout == "split" else 1

    def sum_squares(arrays: list) -> jax.Array:
        if variant.layout == "split":
            return sum(x * x for x in arrays)
        return (arrays[0] * arrays[0]).sum(int(variant.layout == "rows"), keepdims=True)

    def take_step(state: tuple, z: list, corrections: jax.Array) -> tuple:
        w, b_sq, m, v, total = state
        gradient = list(map(GRADIENTS[problem], w))
        grad_sq = sum_squares(gradient)
        spread = jnp.sqrt((1 + grad_sq) * (1 / dim))
        g = [x + spread * noise for x, noise in zip(gradient, z, strict=True)]
        if optimizer == "Adam":
            m = [0.9 * old + 0.1 * x for old, x in zip(m, g, strict=True)]
            v = [0.999 * old + 0.001 * x * x for old, x in zip(v, g, strict=True)]
            moves = [corrections[0] * a / (jnp.sqrt(b * corrections[1]) + 1e-8) for a, b in zip(m, v, strict=True)]
        else:
            b_sq += sum_squares(g)
            moves = [x * lax.rsqrt(b_sq) for x in g]
        return [x - move for x, move in zip(w, moves, strict=True)], b_sq, m, v, total + grad_sq

    def take_steps(state: tuple, inputs: tuple) -> tuple:
        index, corrections = inputs
        source = SOURCES[variant.source](0, index)
        if variant.draws_ahead:
            z = lax.optimization_barrier(source.normal((variant.unroll, array_count, *shape)))
        for k in range(variant.unroll):
            noise = [z[k, i] if variant.draws_ahead else source.normal(shape) for i in range(array_count)]
            state = take_step(state, noise, corrections[k])
        return state, None

    # Adam's bias corrections are computed once, on the host.
    t = np.arange(1, steps + 1).reshape(-1, variant.unroll)
    corrections = np.stack([0.01 / (1 - 0.9**t), 1 / (1 - 0.999**t)], axis=-1)

    def run(start: jax.Array) -> jax.Array:
        w = [jnp.full(shape, start, float)] * array_count
        moments = [jnp.zeros(shape)] * array_count if optimizer == "Adam" else []
        total = jnp.zeros_like(sum_squares(w))
        inputs = np.arange(len(t), dtype=np.uint32), corrections
        return lax.scan(take_steps, (w, total + 1, moments, moments, total), inputs)[0][-1].ravel() / steps

    compiled = jax.jit(run).lower(start).compile()
    return lambda: np.asarray(compiled(start))
