"""One step of a workload on whole arrays, for the NumPy, JAX and optax peers."""

from typing import Any, NamedTuple

from benchmarks.peers.formulas import oracles, problems
from benchmarks.peers.formulas.optimizers import OPTIMIZERS
from benchmarks.peers.workload import Workload


class State(NamedTuple):
    w: Any
    optimizer: Any
    sum_grad_sq: Any
    min_grad_sq: Any


class Model:
    def __init__(self, xp, workload: Workload) -> None:
        self.xp, self.workload = xp, workload
        self.problem = problems.build_problem(workload.problem)
        self.oracle = oracles.build_oracle(workload)
        self.parameters = workload.cells[0]
        self.gradient_every_step = self.oracle.z_distribution != "rows" or "avg_grad_sq" in workload.record

    def draw_noise(self, source, steps: int, seeds: int):
        """(xi, z) for several steps, which every cell shares. Shapes are (steps, seeds) and (steps, dim, seeds)."""
        return (
            self.sample_distribution(source, self.oracle.xi_distribution, (steps, seeds)),
            self.sample_distribution(source, self.oracle.z_distribution, (steps, self.parameters.dim, seeds)),
        )

    def sample_distribution(self, source, distribution: str | None, shape: tuple[int, ...]):
        match distribution:
            case "normal":
                return source.normal(shape)
            case "uniform":
                return source.uniform(shape)
            case "sphere":
                z = source.normal(shape)
                return z * self.xp.sqrt(shape[1] / (z * z).sum(1, keepdims=True))
            case "student":
                return oracles.sample_student_t(
                    self.xp, self.parameters.df, source.uniform(shape), source.uniform(shape)
                )
            case "rows":
                return source.integers((shape[0], self.parameters.size, shape[2]), len(self.problem.targets))
        return self.xp.zeros(shape[0])

    def create_state(self, p, w) -> State:
        zero = self.xp.zeros(w.shape[1:])
        return State(w, self.create_optimizer_state(p, w), zero, zero + self.xp.inf)

    def create_optimizer_state(self, p, w):
        return self.xp.zeros(w.shape[1:]), self.xp.zeros_like(w), self.xp.zeros_like(w)

    def update(self, p, t, w, g, state):
        """The next iterate, the optimizer's next state, and the step size."""
        optimizer = OPTIMIZERS[self.workload.optimizer.name]
        total, m, v = state
        total, shared = optimizer.update_run(self.xp, p, t, total, self.norm_sq(g) if optimizer.uses_norm else None)
        m, v, step_size, direction = optimizer.update_coordinate(self.xp, p, g, m, v, shared)
        return w - step_size * direction, (total, m, v), step_size

    def norm_sq(self, x):
        return (x * x).sum(0)

    def step(self, p, t, state: State, xi, z, record: bool):
        """The state after step t, and the list of that step's metrics if `record`."""
        xp = self.xp
        w, optimizer, sum_grad_sq, min_grad_sq = state
        if record or self.gradient_every_step:
            gradient = self.problem.compute_gradient(xp, w)
            grad_sq = self.norm_sq(gradient)
            sum_grad_sq, min_grad_sq = sum_grad_sq + grad_sq, xp.fmin(min_grad_sq, grad_sq)
        if self.oracle.z_distribution == "rows":
            g = self.problem.compute_minibatch_gradient(xp, w, z)
        else:
            g = self.oracle.apply_noise(p, gradient, z, self.oracle.compute_scale(xp, p, grad_sq, xi))
        next_w, optimizer, step_size = self.update(p, t, w, g, optimizer)
        state = State(next_w, optimizer, sum_grad_sq, min_grad_sq)
        if not record:
            return state, None
        value = self.problem.compute_value(xp, w)
        metrics = {
            "grad_sq": grad_sq,
            "avg_grad_sq": sum_grad_sq / t,
            "min_grad_sq": min_grad_sq,
            "gap": value,
            "value": value,
            "step_size": step_size.mean(0) if xp.ndim(step_size) == w.ndim else xp.broadcast_to(step_size, value.shape),
        }
        return state, [metrics[name] for name in self.workload.record]
