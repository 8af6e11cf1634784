"""The problems as loops that allocate nothing: `evaluate(w, gradient, with_value)` fills gradient and returns F."""

import functools

import numba
import numpy as np

from benchmarks.peers.formulas import problems

# Every fast-math flag but those that assume away inf and NaN, which diverging runs reach.
jit = numba.njit(
    nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz", "arcp", "afn"}, forceinline=True
)


@functools.singledispatch
def build_evaluator(problem: problems.Separable, dim: int):
    term, derivative = jit(problem.term), jit(problem.derivative)

    def evaluate(w, gradient, with_value):
        for j in range(dim):
            gradient[j] = derivative(np, w[j])
        value = 0.0
        if with_value:
            for j in range(dim):
                value += term(np, w[j])
        return value

    return evaluate


@build_evaluator.register
def build_quadratic(problem: problems.Quadratic, dim: int):
    eigenvalues = problem.eigenvalues

    def evaluate(w, gradient, with_value):
        value = 0.0
        for j in range(dim):
            gradient[j] = eigenvalues[j] * w[j]
            value += gradient[j] * w[j]
        return value / 2

    return evaluate


@build_evaluator.register
def build_soft_hat(problem: problems.SoftHat, dim: int):
    def evaluate(w, gradient, with_value):
        q = np.sqrt(1 + dot(w, w, dim))
        for j in range(dim):
            gradient[j] = w[j] * (1 - 2 / q)
        return (q - 2) ** 2 / 2

    return evaluate


@build_evaluator.register
def build_griewank(problem: problems.Griewank, dim: int):
    frequencies = problem.frequencies

    def evaluate(w, gradient, with_value):
        product = 1.0
        for j in range(dim):
            cosine = np.cos(frequencies[j] * w[j])
            gradient[j] = frequencies[j] * np.sin(frequencies[j] * w[j]) / cosine
            product *= cosine
        for j in range(dim):
            gradient[j] = w[j] / 2000 + gradient[j] * product
        return dot(w, w, dim) / 4000 + 1 - product

    return evaluate


@build_evaluator.register
def build_least_squares(problem: problems.LeastSquares, dim: int):
    gram, solution = problem.gram, problem.solution

    def evaluate(w, gradient, with_value):
        value = 0.0
        for i in range(dim):
            total = 0.0
            for j in range(dim):
                total += gram[i, j] * (w[j] - solution[j])
            gradient[i] = total
            value += total * (w[i] - solution[i])
        return value / 2

    return evaluate


@build_evaluator.register
def build_linear_model(problem: problems.LinearModel, dim: int):
    features, targets, penalty = problem.features, problem.targets, problem.penalty
    loss, compute_mean_gradient, all_rows = (
        jit(problem.loss),
        jit(build_minibatch_gradient(problem, dim)),
        np.arange(len(targets)),
    )

    def evaluate(w, gradient, with_value):
        compute_mean_gradient(w, all_rows, gradient)
        value = 0.0
        if with_value:
            for row in all_rows:
                value += loss(np, dot(features[row], w, dim), targets[row]) / len(targets)
            for j in range(dim):
                value += penalty * w[j] ** 2 / (1 + w[j] ** 2)
        return value

    return evaluate


def build_minibatch_gradient(problem: problems.LinearModel, dim: int):
    features, targets, penalty = problem.features, problem.targets, problem.penalty
    loss_derivative, penalty_derivative = jit(problem.loss_derivative), jit(problem.penalty_derivative)

    def compute_mean_gradient(w, rows, gradient):
        for j in range(dim):
            gradient[j] = penalty * penalty_derivative(w[j]) if penalty else 0.0
        for row in rows:
            weight = loss_derivative(np, dot(features[row], w, dim), targets[row]) / len(rows)
            for j in range(dim):
                gradient[j] += weight * features[row, j]

    return compute_mean_gradient


@jit
def dot(x, y, dim):
    total = 0.0
    for j in range(dim):
        total += x[j] * y[j]
    return total
