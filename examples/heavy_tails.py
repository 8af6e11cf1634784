"""Under noise of infinite variance, clipping improves the upper quantiles of the error (J. Zhang et al.).

They prove rates for clipping under such noise, and train BERT. This script reproduces none of their experiments. It
uses a quadratic, one step size for both methods, and noise with tail index 1.5. The noise is symmetric, so clipping
does not move the optimum.
"""

import noisygrad as ng

result = ng.simulate(
    ng.problems.Quadratic([1.0], dim=10),
    ng.oracles.Pareto(sigma0=1.0, alpha=1.5),
    {"SGD": ng.optimizers.SGD(eta=0.02), "Clipped SGD": ng.optimizers.ClippedSGD(eta=0.02, threshold=4.0)},
    start=3.0,
    steps=1500,
    seeds=2048,
    record="gap",
)
figure, axes = ng.plots.figure(1, 2, size=(10, 4), sharey=True)
for ax, level, title in zip(axes, [0.5, 0.99], ["Median", "99% quantile"], strict=True):
    result.plot(result.quantile(level), ax=ax).set(title=title, ylim=(1e-2, 1e3))
ng.plots.save(figure, "heavy_tails.png", dpi=130)
