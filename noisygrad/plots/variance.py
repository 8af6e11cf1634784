"""An oracle's variance against the size of the gradient."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from ..stats import Interval
from .drawing import band, finish, overlay
from .labels import escape_mathtext
from .style import ensure_axes


def plot_variance_against_gradient(
    ax: Axes | None,
    grad_sq: np.ndarray,
    variance: np.ndarray,
    interval: Interval,
    draw_count: int,
    models: Mapping[str, tuple],
    name: str,
) -> Axes:
    """Plot the measured variances, and a curve for each model. A model's first two fields are sigma0 and sigma1."""
    ax = ensure_axes(ax)
    mask = grad_sq > 0 if grad_sq.any() else slice(None)
    x, y, low, high, reason = (array[mask] for array in (grad_sq, variance, *interval))
    label = f"mean of {draw_count:,} draws, 95% interval"
    band(ax, x, y, low, high, label=label, reason=reason, linestyle="", marker="o")
    grid = np.unique(np.geomspace(x.min(), x.max(), 200)) if x.any() else x[:1]
    for kind, (sigma0, sigma1, *_) in models.items():
        label = rf"{kind}: $\sigma_0$ = {sigma0:.3g}, $\sigma_1$ = {sigma1:.3g}"
        overlay(ax, grid, sigma0**2 + sigma1**2 * grid, label)
    return finish(ax, r"$\|\nabla F\|^2$", r"$\mathrm{E}\,\|g - \nabla F\|^2$", escape_mathtext(name))
