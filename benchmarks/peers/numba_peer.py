"""A plain Numba loop: one run after another in each thread, with fast-math and the dimension fixed at compile time."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.peers.formulas import oracles
from benchmarks.peers.formulas.model import Model
from benchmarks.peers.formulas.optimizers import OPTIMIZERS
from benchmarks.peers.implementation import Implementation
from benchmarks.peers.numba_problems import build_evaluator, build_minibatch_gradient, dot, jit
from benchmarks.peers.workload import Workload
from benchmarks.timing import CORES

METRICS = ("grad_sq", "avg_grad_sq", "min_grad_sq", "value", "step_size")
sample_student_t = jit(oracles.sample_student_t)


def compile_sampler(distribution: str | None, model: Model):
    """Compile a function that draws one number from a generator."""
    df, rows = getattr(model.parameters, "df", None), len(getattr(model.problem, "targets", ()))
    distributions = {
        None: lambda rng: 0.0,
        "normal": lambda rng: rng.standard_normal(),
        "sphere": lambda rng: rng.standard_normal(),
        "uniform": lambda rng: rng.random(),
        "student": lambda rng: sample_student_t(np, df, rng.random(dtype=np.float32), rng.random(dtype=np.float32)),
        "rows": lambda rng: int(rng.random() * rows),
    }
    return jit(distributions[distribution])


def compile_runs(model: Model):
    workload, oracle, optimizer = model.workload, model.oracle, OPTIMIZERS[model.workload.optimizer.name]
    dim, at, cell_count, gradient_every_step = workload.dim, workload.at, len(workload.cells), model.gradient_every_step
    minibatch, sphere = oracle.z_distribution == "rows", oracle.z_distribution == "sphere"
    draws, draw_type = (model.parameters.size, np.int64) if minibatch else (dim, np.float64)
    draw_xi, draw_z = compile_sampler(oracle.xi_distribution, model), compile_sampler(oracle.z_distribution, model)
    evaluate, compute_scale, apply_noise = (
        jit(build_evaluator(model.problem, dim)),
        jit(oracle.compute_scale),
        jit(oracle.apply_noise),
    )
    update_run, update_coordinate = jit(optimizer.update_run), jit(optimizer.update_coordinate)

    def add_noise(p, w, g, grad_sq, xi, z):
        scale = compute_scale(np, p, grad_sq, xi) * (np.sqrt(dim / dot(z, z, dim)) if sphere else 1.0)
        for j in range(dim):
            g[j] = apply_noise(p, g[j], z[j], scale)

    compute_mean_gradient = jit(build_minibatch_gradient(model.problem, dim)) if minibatch else None
    query_oracle = jit((lambda p, w, g, grad_sq, xi, z: compute_mean_gradient(w, z, g)) if minibatch else add_noise)

    @jit
    def simulate_runs(rng, cells, starts, out):
        iterates, m, v = np.empty((cell_count, dim)), np.empty((cell_count, dim)), np.empty((cell_count, dim))
        totals, sums, minima = np.empty(cell_count), np.empty(cell_count), np.empty(cell_count)
        g, z = np.empty(dim), np.empty(draws, draw_type)
        for seed in range(len(starts)):
            for c in range(cell_count):
                totals[c], sums[c], minima[c] = 0.0, 0.0, np.inf
                for j in range(dim):
                    iterates[c, j], m[c, j], v[c, j] = starts[seed, j], 0.0, 0.0
            checkpoint = 0
            for t in range(1, at[-1] + 1):
                record = t == at[checkpoint]
                xi = draw_xi(rng)
                for j in range(draws):
                    z[j] = draw_z(rng)
                for c in range(cell_count):
                    p, w = cells[c], iterates[c]
                    value = grad_sq = step_sizes = 0.0
                    if record or gradient_every_step:
                        value = evaluate(w, g, record)
                        grad_sq = dot(g, g, dim)
                        sums[c] += grad_sq
                        minima[c] = np.fmin(minima[c], grad_sq)
                    query_oracle(p, w, g, grad_sq, xi, z)
                    totals[c], shared = update_run(np, p, t, totals[c], dot(g, g, dim))
                    for j in range(dim):
                        m[c, j], v[c, j], step_size, direction = update_coordinate(
                            np, p, g[j], m[c, j], v[c, j], shared
                        )
                        w[j] -= step_size * direction
                        step_sizes += step_size
                    if record:
                        for index, metric in enumerate((grad_sq, sums[c] / t, minima[c], value, step_sizes / dim)):
                            out[seed, checkpoint, c, index] = metric
                checkpoint += record

    return simulate_runs


def prepare_workload(workload: Workload) -> Implementation:
    simulate_runs, cells = compile_runs(Model(np, workload)), workload.cells
    shape = (len(workload.at), len(cells), len(METRICS))
    thread_starts = np.array_split(np.array(workload.starts, order="C"), CORES)

    def run_thread(index: int, starts: np.ndarray) -> np.ndarray:
        out = np.empty((len(starts), *shape))
        simulate_runs(np.random.Generator(np.random.SFC64([1, index])), cells, starts, out)
        return out

    def run() -> list[np.ndarray]:
        with ThreadPoolExecutor(CORES) as pool:
            return list(pool.map(run_thread, range(CORES), thread_starts))

    run_thread(0, thread_starts[0][:0])  # compiles
    recorded = [METRICS.index("value" if name == "gap" else name) for name in workload.record]
    return Implementation(run, lambda outputs: np.concatenate(outputs).transpose(2, 3, 1, 0)[:, recorded])
