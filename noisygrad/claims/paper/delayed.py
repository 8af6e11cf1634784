from typing import Any

import numpy as np

import noisygrad as ng


@ng.claim("The delayed form adapts to small noise too, but needs to know L", source="Li and Orabona (2019)")
def delayed(trial: ng.Trial, optimizer: Any = "DelayedAdaGradNorm") -> None:
    """The delayed form excludes the current gradient from its step size, η/bₜ₋₁, which makes the step unbiased. With
    b₀ ≥ 2ηL(1 + σ₁²) it has the rate 1/√T, and 1/T when σ₀ = 0. But nothing limits the length of its first step. With
    b₀ far below ηL that step overshoots, the next gradient is huge, and bₜ then keeps every later step tiny.

    The function is a double well in 10 dimensions, with L = η = σ₁ = 1, so b₀ should be 4 or more.
    """
    problem, oracle = ng.problems.DoubleWell(dim=10), ng.oracles.Gaussian(sigma1=1.0)
    method = ng.optimizers.Optimizer.from_spec(optimizer)
    options: dict = {"seeds": trial.seeds(2048), "record": ["avg_grad_sq"]}
    at = [1, 4, 16, 64, 250, 1000, 4000, 16_000, 64_000]
    large_b0 = method.replace(b0=4)
    safe = ng.simulate(problem, oracle, large_b0, over={"sigma0": [0, 1]}, start=1.8, steps=64_000, at=at, **options)
    for sigma0, slope in [(0, -1), (1, -0.5)]:
        measured = ng.Measurement.chord(safe.root_mean().sel(sigma0=sigma0), 4000, 64_000)
        trial.check_near(f"Slope with b₀ = 4 and σ₀ = {sigma0}", measured, slope, within=0.05)

    methods = {"delayed": method, "AdaGrad-Norm": "AdaGradNorm"}
    swept = ng.simulate(problem, oracle, methods, over={"b0": np.logspace(-4, 1, 11)}, steps=4000, at=[4000], **options)
    small_b0 = swept.final(swept.quantile(0.5)).sel(b0=slice(0, 0.011))
    ratio = ng.Measurement.of(small_b0.sel(optimizer="delayed")) / small_b0.sel(optimizer="AdaGrad-Norm")
    trial.check("Its median error ÷ AdaGrad-Norm's at T = 4,000, for b₀ ≤ ηL/100", ratio, at_least=100)
    comparison = trial.check_bound("With b₀ = 4", safe, ng.theory.TheoremB())
    reason = ng.theory.TheoremB().unmet(problem, oracle, method.replace(b0=0.01))
    trial.note(f"Theorem B excludes such a b₀. {reason}")

    @trial.figure("Left: the delayed form with b₀ = 4. Right: both forms against b₀, with σ₀ = 1.", columns=2)
    def draw_errors(left: Any, right: Any) -> None:
        comparison.plot(left)
        swept.plot(ax=right, statistic="median", x="b0").set_ylim(1e-3, 1e10)
