"""with_noisygrad.py as an optax user would write it. It computes only the number that is printed."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import optax

DIM, STEPS, SEEDS = 10, 1000, 4096
DEVICES = 1 << os.cpu_count().bit_length() - 1  # a power of two divides the seeds
jax.config.update("jax_num_cpu_devices", DEVICES)
jax.config.update("jax_enable_x64", True)


def build_adagrad_norm(eta, b0):
    def update(g, b_sq, params=None):
        b_sq += g @ g
        return -eta / jnp.sqrt(b_sq) * g, b_sq

    return optax.GradientTransformation(lambda w: jnp.asarray(b0**2), update)


optimizer = build_adagrad_norm(eta=1.0, b0=1.0)


def step(carry, key):
    w, state, total = carry
    gradient = w * (1 - 2 / jnp.sqrt(1 + w * w))
    grad_sq = gradient @ gradient
    g = gradient + jnp.sqrt((1 + grad_sq) / DIM) * jax.random.normal(key, (DIM,), jnp.float32)
    updates, state = optimizer.update(g, state)
    return (optax.apply_updates(w, updates), state, total + grad_sq), None


def compute_avg_grad_sq(key):
    w = jnp.full(DIM, 1.8)
    (_, _, total), _ = jax.lax.scan(step, (w, optimizer.init(w), 0.0), jax.random.split(key, STEPS))
    return total / STEPS


keys = jax.random.split(jax.random.key(0), (DEVICES, SEEDS // DEVICES))
values = np.asarray(jax.pmap(jax.vmap(compute_avg_grad_sq))(keys))
print(values.mean(), values.std(ddof=1) / np.sqrt(SEEDS))
