from typing import Any

import noisygrad as ng


@ng.claim("Tuned SGD converges at 1/√T, under bounded and under affine variance", source="Ghadimi and Lan (2013)")
def sgd_rate(trial: ng.Trial, optimizer: Any = "TunedSGD") -> None:
    """Given L, σ₀, σ₁ and the horizon T, tuned SGD uses the step size η = min(1/(L(1 + σ₁²)), 1/(σ₀√T)). Its mean
    avg_grad_sq is then at most 2Δ/(ηT) + Lησ₀², which is of order 1/√T. Near a minimum that rate is exact.

    The function is a double well in 10 dimensions, started near a minimum, with σ₀ = 1. Each T has its own runs.
    """
    problem, oracle = ng.problems.DoubleWell(dim=10), ng.oracles.Gaussian(sigma0=1.0)
    over = {"sigma1": [0, 2], "steps": [2000, 4000, 8000, 16_000, 32_000, 64_000]}
    seeds = trial.seeds(2048)
    result = ng.simulate(problem, oracle, optimizer, start=1.8, over=over, seeds=seeds, record=["avg_grad_sq"])
    trial.check_near("Slope, for σ₁ = 0 and 2", ng.rate(result), -0.5, within=0.05)
    comparison = trial.check_bound("At each T and σ₁", result, ng.theory.TunedSGDBound())

    @trial.figure("The final error against the horizon. The two noise models give nearly one line.")
    def draw_rate(ax: Any) -> None:
        comparison.plot(ax)
        ng.plots.slope_guide(ax, -0.5)
