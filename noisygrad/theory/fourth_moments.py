"""Var X / (E X)^2 for the error X of SGD or momentum on a quadratic, which sets the runs that its mean needs.

Coordinates of equal curvature form a block. With p the true gradient and m the momentum, a block's sums of p^2, p m and
m^2 evolve linearly in expectation. So does the vector y that holds 1, the sums of every block, and the running total of
||gradF||^2; and so does y y^T. Both are advanced by repeated squaring, so the cost grows with the log of the steps.
"""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ..optimizers import Schedule
from ..oracles.noise_model import NoiseModel
from .linear_system import LinearRule

# The operators of one batch of models have at most this many entries.
_MAX_BATCH_ENTRIES = 2**18
# Vectors are advanced in blocks of this many entries, which stay in the cache through every squaring.
_BLOCK_ENTRIES = 2**15


class Blocks(NamedTuple):
    """A quadratic and a start. Directions of zero curvature count in `dim` only."""

    dim: int
    curvatures: np.ndarray
    sizes: np.ndarray
    grad_sq: np.ndarray  # each block's contribution to ||gradF(w_1)||^2
    is_exact: bool = False

    @classmethod
    def from_eigenvalues(cls, eigenvalues: np.ndarray, start_sq: np.ndarray, max_count: int) -> Blocks:
        """Exact for up to `max_count` distinct eigenvalues. Beyond that, all but the extremes are pooled."""
        is_curved = eigenvalues > 0
        values = eigenvalues[is_curved]
        low, high = values.min(), values.max()
        block, is_exact = np.zeros(len(values), int), True
        if low < high:
            distinct, block = np.unique(values, return_inverse=True)
            if not (is_exact := len(distinct) <= max_count):
                # Slow directions differ by their ratios, and fast ones by their distances from instability.
                position = ((values - low) / (high - low) + np.log(values / low) / np.log(high / low)) / 2
                bins = np.ceil(position * (max_count - 2)) + (values == high)
                block = np.unique(bins, return_inverse=True)[1]
        sizes = np.bincount(block)
        with np.errstate(over="ignore"):
            grad_sq = np.bincount(block, values**2 * start_sq[is_curved])
        return cls(len(eigenvalues), np.bincount(block, values) / sizes, sizes, grad_sq, is_exact)


class BlockModel(NamedTuple):
    blocks: Blocks
    noise: NoiseModel
    rule: LinearRule
    schedule: Schedule | None = None
    horizon: int = 1


def compute_relative_variance(models: Sequence[BlockModel], metric: str, steps: np.ndarray) -> np.ndarray:
    """Var X / (E X)^2 by model and step, where X is grad_sq, avg_grad_sq or gap. Fourth moments must be finite.

    Without a schedule it is exact to 1%; a schedule is held constant over segments of steps.
    """
    groups = defaultdict(list)
    for index, model in enumerate(models):
        timing = (model.schedule, model.horizon) if model.schedule is not None else None
        groups[len(model.blocks.sizes), model.rule.beta > 0, timing].append(index)
    result = np.empty((len(models), len(steps)))
    with np.errstate(all="ignore"):
        for (block_count, has_momentum, _), members in groups.items():
            batch_size = max(1, _MAX_BATCH_ENTRIES // (2 + block_count * (3 if has_momentum else 1)) ** 4)
            for selected in map(list, itertools.batched(members, batch_size, strict=False)):
                result[selected] = _compute_batch_variance([models[index] for index in selected], metric, steps)
        # Rounding errors grow with the steps. Rounding the answer hides its dependence on how products were batched.
        mantissa, exponent = np.frexp(np.maximum(result - 1e-12 * steps, 0))
    return np.ldexp(np.round(mantissa * 257) / 257, exponent)


def compute_fourth_moment_growth(model: BlockModel) -> float:
    """The factor by which E ||gradF||^4 grows in a step, asymptotically and without additive noise."""
    system = _MomentSystem([model._replace(noise=model.noise._replace(additive_variance=0.0))], "grad_sq")
    return float(np.abs(np.linalg.eigvals(system.build_operators(1.0)[1][0])).max())


class _MomentSystem:
    """The recursions of models of one size, scaled so that the start and the additive variance are at most 1."""

    def __init__(self, models: Sequence[BlockModel], metric: str) -> None:
        self.models, self.metric = models, metric
        self.curvatures, self.sizes = self.gather_values("blocks.curvatures"), self.gather_values("blocks.sizes")
        self.model_count, self.block_count = self.sizes.shape
        self.order = 2 if models[0].rule.beta > 0 else 1
        self.left, self.right = np.triu_indices(self.order)
        self.size = 2 + self.block_count * len(self.left)
        self.indices = 1 + np.arange(self.size - 2).reshape(self.block_count, -1)
        self.pairs = np.triu_indices(self.size)

        grad_sq, additive = self.gather_values("blocks.grad_sq"), self.gather_values("noise.additive_variance")
        unit = np.maximum(grad_sq.sum(axis=1), additive)
        self.start, self.noise, self.readout = np.zeros((3, self.model_count, self.size))
        squares = self.indices[:, 0]
        self.start[:, 0], self.start[:, squares] = additive > 0, grad_sq / unit[:, None]
        # The variance of a coordinate of the noise that multiplies z is noise . y.
        self.noise[:, 0] = additive / unit
        self.noise[:, squares] = self.gather_values("noise.isotropic_variance")[:, None]
        self.noise /= self.gather_values("blocks.dim")[:, None]
        gap_weights = self.curvatures.min(axis=1, keepdims=True) / self.curvatures
        self.readout[:, squares] = gap_weights if metric == "gap" else 1
        self.readout[:, -1] = metric == "avg_grad_sq"

    def gather_values(self, attribute: str) -> np.ndarray:
        """A dotted attribute of each model, along the first axis."""
        return np.array(list(map(attrgetter(attribute), self.models)), float)

    def build_operators(self, factor: float) -> tuple[np.ndarray, np.ndarray]:
        """The matrices that take E y, and the upper triangle of E y y^T, through a step of eta times `factor`."""
        rule_fields = "rule.eta", "rule.beta", "rule.gradient_weight", "rule.momentum_weight"
        eta, beta, gradient_weight, momentum_weight = (self.gather_values(name)[:, None] for name in rule_fields)
        x = factor * eta * self.curvatures
        # (p, m) becomes (drift + xi diffusion)(p, m) + gain * noise.
        gain = np.stack([-x * gradient_weight, np.ones_like(x)], axis=-1)[..., : self.order]
        drift, diffusion = np.zeros((2, *gain.shape, self.order))
        drift[..., 0] = gain
        diffusion[..., 0] = gain * np.sqrt(self.gather_values("noise.multiplicative_variance"))[:, None, None]
        drift[..., 0, 0] += 1
        if self.order == 2:
            drift[..., 0, 1], drift[..., 1, 1] = -x * momentum_weight, beta

        by_power = np.zeros((3, self.model_count, self.size, self.size))  # the terms in 1, xi and xi^2
        rows, columns = self.indices[:, :, None], self.indices[:, None, :]
        for (p, a), (q, b) in itertools.product(enumerate([drift, diffusion]), repeat=2):
            upper_rows = np.einsum("...ik,...jl->...ijkl", a, b)[..., self.left, self.right, :, :]
            by_power[p + q][:, rows, columns] += _fold_symmetric_input(upper_rows)
        advanced = (by_power[0] + by_power[2])[:, self.indices]
        gain_products = np.zeros((self.model_count, self.block_count, self.size))
        block_indices = np.arange(self.block_count)[:, None]
        gain_products[:, block_indices, self.indices] = gain[..., self.left] * gain[..., self.right]
        by_power[0] += np.einsum("cb,cbi,ck->cik", self.sizes, gain_products, self.noise)
        # Unused entries are kept at zero, or they would set the scale and let the others underflow.
        by_power[0][:, 0, 0] = self.start[:, 0]
        by_power[0][:, -1, [*self.indices[:, 0], -1]] = self.metric == "avg_grad_sq"

        moments = np.array([(1, 0, 1, m.noise.xi_skewness, 3 + m.noise.xi_excess_kurtosis) for m in self.models]).T
        mixed = np.einsum("pqc,qcjl->pcjl", moments[np.add.outer(range(3), range(3))], by_power)
        i, j = self.pairs
        products = by_power[:, :, i].transpose(1, 2, 3, 0) @ mixed[:, :, j].transpose(1, 2, 0, 3)
        # The noise along z adds to the covariance of y in two ways: by its norm, and by its product with (p, m).
        norm_covariance = gain_products.swapaxes(1, 2) @ self._compute_norm_covariance() @ gain_products
        by_norm = norm_covariance[:, i, j, None] * self.noise[:, None]
        by_product = np.zeros((self.model_count, self.size, self.size, self.size))
        by_product[:, rows, columns] = self._compute_cross_covariance(gain) @ advanced[:, :, None]
        products += (by_norm + by_product[:, i, j])[..., None] * self.noise[:, None, None]
        return by_power[0] + by_power[2], _fold_symmetric_input(products)

    def _compute_norm_covariance(self) -> np.ndarray:
        """The covariance of the blocks' sums of z_i^2."""
        fields = "noise.z_excess_kurtosis", "noise.z_sphere_weight", "blocks.dim"
        excess, sphere, dim = (self.gather_values(name)[:, None, None] for name in fields)
        diagonal = self.sizes[:, :, None] * np.eye(self.block_count)
        outer = self.sizes[:, :, None] * self.sizes[:, None, :]
        return (2 + excess) * diagonal - 2 * sphere * (2 * diagonal + outer) / (dim + 2)

    def _compute_cross_covariance(self, gain: np.ndarray) -> np.ndarray:
        """The covariance of r gain^T + gain r^T, as a linear function of the triangle of the covariance of r."""
        half = np.einsum("ik,...j->...ijk", np.eye(self.order), gain)
        symmetric = (half + half.swapaxes(-3, -2))[..., self.left, self.right, :]
        return _fold_symmetric_input(np.einsum("...ek,...fl->...efkl", symmetric, symmetric))


def _fold_symmetric_input(tensor: np.ndarray) -> np.ndarray:
    """Turn a linear function of a symmetric matrix, on the last two axes, into one of its upper triangle."""
    k, m = np.triu_indices(tensor.shape[-1])
    return tensor[..., k, m] + tensor[..., m, k] * (k != m)


def _compute_batch_variance(models: Sequence[BlockModel], metric: str, steps: np.ndarray) -> np.ndarray:
    system = _MomentSystem(models, metric)
    i, j = system.pairs
    states = [system.start, system.start[:, i] * system.start[:, j]]
    readouts = [system.readout, _fold_symmetric_input(system.readout[:, :, None] * system.readout[:, None, :])]
    log_scales, log_moments = np.zeros((2, len(models), 1)), np.zeros((2, len(models), len(steps)))
    for first, last, factor in _split_schedule(models[0], int(steps.max())):
        in_segment = (first < steps) & (steps <= last)
        for k, operator in enumerate(system.build_operators(factor)):
            vectors, logs = _apply_powers(operator, states[k], np.append(steps[in_segment], last) - first)
            logs += log_scales[k]
            log_moments[k][:, in_segment] = (logs + np.log(np.einsum("cn,csn->cs", readouts[k], vectors)))[:, :-1]
            states[k], log_scales[k] = vectors[:, -1], logs[:, -1:]
    result = np.expm1(log_moments[1] - 2 * log_moments[0])
    # A nonnegative metric with mean 0 has variance 0. Any other NaN comes from an overflow.
    is_zero = (log_moments[0] == -np.inf) | (system.start == 0).all(axis=1, keepdims=True)
    return np.where(is_zero, 0, np.where(np.isnan(result), np.inf, result))


def _split_schedule(model: BlockModel, last_step: int) -> list[tuple[int, int, float]]:
    """(first, last, factor): the updates from w_first to w_last take eta times the factor."""
    if model.schedule is None:
        return [(1, last_step, 1.0)]
    horizon = model.horizon
    early = np.geomspace(1, horizon, 2 * horizon.bit_length())
    edges = np.unique(np.concatenate([early, np.linspace(1, horizon, 13)]).round().astype(int))
    sample_steps = np.linspace(edges[:-1], edges[1:] - 1, 8).round().astype(int)
    factors = model.schedule.compute_factors(sample_steps.ravel(), horizon).reshape(sample_steps.shape)
    rms_factors = np.sqrt(np.mean(factors**2, axis=0))
    return list(zip(edges[:-1].tolist(), edges[1:].tolist(), rms_factors.tolist(), strict=True))


def _apply_powers(operator: np.ndarray, vector: np.ndarray, exponents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """operator^e vector for each model and exponent, as vectors of moderate size and the logs of their scales."""
    vectors = np.repeat(vector[:, None, :], len(exponents), axis=1)
    logs = np.zeros(vectors.shape[:2])
    power, log_power = np.ascontiguousarray(operator.swapaxes(1, 2)), np.zeros((len(vector), 1))
    squares = []
    for bit in range(int(exponents.max()).bit_length()):
        if bit:
            power, log_power = power @ power, 2 * log_power
        scale = np.abs(power).max(axis=(1, 2), initial=1e-300)[:, None]
        power, log_power = power / scale[:, None], log_power + np.log(scale)
        squares.append((power, log_power))
    block_size = max(64, _BLOCK_ENTRIES // vector.size)
    for first in range(0, len(exponents), block_size):
        for bit, (power, log_power) in enumerate(squares):
            if len(selected := first + np.flatnonzero(exponents[first : first + block_size] >> bit & 1)):
                advanced = vectors[:, selected] @ power
                scale = np.einsum("csn->cs", np.abs(advanced)) + 1e-300
                vectors[:, selected] = advanced / scale[..., None]
                logs[:, selected] += log_power + np.log(scale)
    return vectors, logs
