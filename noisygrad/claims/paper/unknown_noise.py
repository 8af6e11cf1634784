from typing import Any

import noisygrad as ng


@ng.claim("Tuned SGD misses the 1/T rate when σ₀ is small and unknown", source="Faw et al. (2022), the motivation")
def unknown_noise(trial: ng.Trial, assumed_sigma0: float = 1.0) -> None:
    """With σ₀ = 0, SGD could keep a constant step, and avg_grad_sq would fall like 1/T. If it assumes σ₀ = 1, it
    reduces the step size to 1/√T, and avg_grad_sq falls only like Δ/√T.

    The function is a double well in 10 dimensions, with σ₀ = 0 and σ₁ = 1.
    """
    problem, oracle = ng.problems.DoubleWell(dim=10), ng.oracles.Gaussian(sigma0=0.0, sigma1=1.0)
    sgd = {"assumed σ₀ = 1": ng.optimizers.TunedSGD(sigma0=assumed_sigma0), "true σ₀ = 0": ng.optimizers.TunedSGD()}
    fits = ng.rate(problem, oracle, sgd, horizons=[1000, 2000, 4000, 8000, 16_000], seeds=trial.seeds(2048))
    trial.check_near("Slope with the assumed σ₀ = 1", fits["assumed σ₀ = 1"], -0.5, within=0.05)
    trial.check_near("Slope with the true σ₀ = 0", fits["true σ₀ = 0"], -1, within=0.05)

    @trial.figure(
        "Overestimating σ₀ costs a factor that grows like √T. With the true σ₀, SGD converges so fast that only its "
        "first steps add to the sum of ‖∇F‖². That is the transient in the legend, and it gives the rate 1/T."
    )
    def draw_rates(ax: Any) -> None:
        fits.plot(ax=ax, guides=(-0.5, -1))
