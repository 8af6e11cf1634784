"""The range of stable eta shrinks for SGD as sigma1 grows. AdaGrad-Norm does not diverge for any eta."""

import numpy as np

import noisygrad as ng

result = ng.simulate(
    ng.problems.DoubleWell(dim=4),
    ng.oracles.Gaussian(sigma0=1.0),
    {"SGD": ng.optimizers.SGD(), "AdaGrad-Norm": ng.optimizers.AdaGradNorm()},
    over={"sigma1": [0, 0.5, 1, 2, 4, 8, 16], "eta": 2.0 ** np.arange(-6, 4)},
    steps=1000,
    seeds=256,
    record="grad_sq",
    at=[1000],
)
figure, axes = ng.plots.figure(1, 2, size=(10, 4.2))
for ax, label in zip(axes, ["SGD", "AdaGrad-Norm"], strict=True):
    ng.plots.heatmap(result, ax=ax, statistic="median", x="eta", where={"optimizer": label}, limits=(1e-3, 1e2))
    ax.set_title(label)
ng.plots.save(figure, "stability_map.png", dpi=130)
