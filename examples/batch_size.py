"""Doubling the batch size halves the steps, up to a critical size that momentum increases (G. Zhang et al.).

As in their noisy quadratic model, the curvatures are 1/i and the noise's covariance is the Hessian. Unlike it, there
are 40 dimensions and not 10,000, the start and beta are fixed, eta is tuned on a coarse grid, and the steps are counted
on simulated runs: until the mean loss is within the target.
"""

import numpy as np

import noisygrad as ng

curvatures, sizes, target = 1 / np.arange(1, 41), 2 ** np.arange(2, 13, 2), 0.025
oracle = ng.oracles.Batch(ng.oracles.Anisotropic(curvatures))
optimizers = {"SGD": ng.optimizers.SGD(), "Momentum": ng.optimizers.Momentum(beta=0.75)}
over = {"size": sizes, "eta": np.geomspace(0.004, 2.4, 16)}
options = {"steps": 1500, "seeds": 64, "record": "gap", "at": np.unique(np.geomspace(1, 1500, 90).round())}
result = ng.simulate(ng.problems.Quadratic(curvatures), oracle, optimizers, over=over, start=1.0, **options)

loss = result.data["gap"].mean("seed")
steps = loss["step"].where(loss <= target).min(["step", "eta"])

figure, ax = ng.plots.figure()
for label, colour in ng.plots.colours(optimizers).items():
    ng.plots.band(ax, sizes, steps.sel(optimizer=label), label=label, colour=colour)
ng.plots.finish(ax, "batch size", f"steps to a mean loss of {target}", "at the best η, 64 runs")
ng.plots.overlay(ax, sizes[:4], steps.sel(optimizer="SGD").values[0] * sizes[0] / sizes[:4], "perfect scaling")
ng.plots.save(figure, "batch_size.png", dpi=130)
