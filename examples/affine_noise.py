"""Noise that grows with the gradient destabilises SGD. AdaGrad-Norm converges with the same noise and eta."""

import noisygrad as ng

problem = ng.problems.DoubleWell(dim=2)
oracle = ng.oracles.Gaussian(sigma0=1.0, sigma1=2.0)
optimizers = {"SGD": ng.optimizers.SGD(eta=0.7), "AdaGrad-Norm": ng.optimizers.AdaGradNorm(eta=0.7)}
result = ng.simulate(problem, oracle, optimizers, start=[0.3, 0.2], steps=300, seeds=2048, record=["w", "grad_sq"])

figure, axes = ng.plots.figure(1, 3, size=(11.5, 3.75), width_ratios=[1, 1, 1.25])
for ax, label in zip(axes, optimizers, strict=False):
    ng.plots.cloud(result, ax=ax, where={"optimizer": label}, window=(-5, 5, -5, 5))
result.plot("grad_sq", ax=axes[2], statistic="spread", legend="inside").set_ylim(1e-4, 1e2)
ng.plots.save(figure, "affine_noise.png", dpi=130)
