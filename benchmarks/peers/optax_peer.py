"""optax: one run's step under vmap and scan, on every core, with the closed-form gradient and one key for all seeds."""

import jax
import jax.numpy as jnp
import optax

from benchmarks.peers.formulas.model import Model
from benchmarks.peers.formulas.optimizers import OPTIMIZERS
from benchmarks.peers.implementation import Implementation
from benchmarks.peers.jax_peer import compile_loop
from benchmarks.peers.jax_random import Threefry
from benchmarks.peers.workload import Workload

# name: (the transformation, the step size that it has just used)
BUILT_IN = {
    "SGD": (lambda p: optax.sgd(p.eta), lambda p, state, t: p.eta),
    "SignSGD": (lambda p: optax.sign_sgd(p.eta), lambda p, state, t: p.eta),
    "Momentum": (lambda p: optax.sgd(p.eta, p.beta, p.nesterov), lambda p, state, t: p.eta),
    "Lion": (lambda p: optax.lion(p.eta, p.beta1, p.beta2, weight_decay=0.0), lambda p, state, t: p.eta),
    "AdaGrad": (
        lambda p: optax.adagrad(p.eta, initial_accumulator_value=0.0, eps=p.eps**2),
        lambda p, state, t: p.eta / jnp.sqrt(state[0].sum_of_squares + p.eps**2),
    ),
    "RMSProp": (
        lambda p: optax.rmsprop(p.eta, p.beta, p.eps, eps_in_sqrt=False),
        lambda p, state, t: p.eta / (jnp.sqrt(state[0].nu) + p.eps),
    ),
    "Adam": (
        lambda p: optax.adam(p.eta, p.beta1, p.beta2, p.eps),
        lambda p, state, t: p.eta / (jnp.sqrt(state[0].nu / (1 - p.beta2**t)) + p.eps),
    ),
}


def build_scalar_step_optimizer(name: str):
    """Build a `BUILT_IN` entry for a method with a scalar step size, which optax does not provide."""

    def build_transformation(p):
        def update(g, state, params=None):
            total, eta = OPTIMIZERS[name].update_run(jnp, p, None, state[0], optax.tree.norm(g, squared=True))
            return -eta * g, (total, eta)

        return optax.GradientTransformation(lambda w: (jnp.zeros(()), jnp.zeros(())), update)

    return build_transformation, lambda p, state, t: state[1]


class SeedsFirst(Threefry):
    """Draws laid out as vmap lays out the runs, which is faster once a run's coordinates fill a few SIMD vectors."""

    def normal(self, shape):
        return super().normal((shape[0], *shape[:0:-1])).swapaxes(1, -1)


class OptaxModel(Model):
    def __init__(self, workload: Workload) -> None:
        super().__init__(jnp, workload)
        name = workload.optimizer.name
        self.transformation, self.step_size = BUILT_IN.get(name) or build_scalar_step_optimizer(name)

    def create_optimizer_state(self, p, w):
        return self.transformation(p).init(w)

    def update(self, p, t, w, g, state):
        updates, state = self.transformation(p).update(g, state, w)
        return optax.apply_updates(w, updates), state, self.step_size(p, state, t)


def prepare_workload(workload: Workload) -> Implementation:
    model = OptaxModel(workload)

    def create_state(p, w):
        return jax.vmap(lambda w: model.create_state(p, w))(w.T)

    def step(p, t, state, xi, z, record):
        seed_axes = (0, *(-1 if draws.ndim else None for draws in (xi, z)))
        return jax.vmap(lambda state, xi, z: model.step(p, t, state, xi, z, record), seed_axes)(state, xi, z)

    source = SeedsFirst if workload.dim >= 32 else Threefry
    return compile_loop(model, create_state, step, source, max_block_seeds=workload.seeds)
