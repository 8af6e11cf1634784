"""Estimating the Lipschitz constant of a gradient by sampling."""

from collections.abc import Callable

import numpy as np

_ITERATION_COUNT = 24


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def estimate_max_curvature(
    gradient: Callable, points: np.ndarray, rng: np.random.Generator, relative_step: float = 1e-4
) -> float:
    """The largest ||gradF(x) - gradF(y)|| / ||x - y|| found near the points. L is at least this.

    Each iteration updates the direction of x - y as power iteration does, and accepts a random move of x if it
    increases the ratio.
    """
    scales = np.maximum(np.sqrt(np.mean(points**2, axis=1, keepdims=True)), np.median(abs(points)))
    directions, max_ratios = normalize_rows(rng.standard_normal(points.shape)), np.zeros((len(points), 1))
    with np.errstate(all="ignore"):
        for search_radius in np.geomspace(0.1, 1e-4, _ITERATION_COUNT):
            candidates = np.stack([points, points + search_radius * scales * rng.standard_normal(points.shape)])
            endpoints = np.stack([candidates + relative_step * scales * directions, candidates])
            change = np.subtract(*gradient(endpoints))
            ratios = np.linalg.norm(change, axis=-1) / np.linalg.norm(np.subtract(*endpoints), axis=-1)
            ratios = np.where(np.isfinite(ratios), ratios, 0.0)[..., None]
            is_improved = ratios[1] > ratios[0]
            points, change = np.where(is_improved, candidates[1], points), np.where(is_improved, change[1], change[0])
            directions = np.where(ratios.max(axis=0) > 0, normalize_rows(change), directions)
            max_ratios = np.maximum(max_ratios, ratios.max(axis=0))
    return float(max_ratios.max())


def sample_points(centre: np.ndarray, radii: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A point for each radius, with every coordinate uniform within that distance of the centre's."""
    return centre + radii[:, None] * rng.uniform(-1, 1, (len(radii), len(centre)))
