from typing import Any

import numpy as np

import noisygrad as ng


@ng.claim(
    "AdaGrad-Norm speeds up to 1/T when the noise is small, with no retuning",
    source="Faw et al. (2022), Theorem 35; for a fixed σ₁ > 0, Wang et al. (2023)",
)
def small_noise(trial: ng.Trial, optimizer: Any = "AdaGradNorm") -> None:
    """If σ₀ is of order 1/√T or less, bₜ stays bounded, and the same η = b₀ = 1 gives the rate 1/T. For a fixed σ₀ the
    noise enters only through σ₀²T, so the error leaves the 1/T line at a time proportional to 1/σ₀². Faw et al. prove
    the fast rate when σ₁ is as small as σ₀. That it holds for a fixed σ₁ is a result of Wang et al.

    The function is a double well in 10 dimensions.
    """
    problem = ng.problems.DoubleWell(dim=10)
    options: dict = {"start": 2.0, "seeds": trial.seeds(1024)}
    oracles: dict = {
        "σ₀ = σ₁ = 1/√T": lambda T: ng.oracles.Gaussian(T**-0.5, T**-0.5),
        "σ₀ = 1/√T and σ₁ = 1": lambda T: ng.oracles.Gaussian(T**-0.5, 1.0),
        "σ₀ = 0 and σ₁ = 1": ng.oracles.Gaussian(0.0, 1.0),
    }
    for label, oracle in oracles.items():
        fit = ng.rate(problem, oracle, optimizer, horizons=[1000, 4000, 16_000], statistic="root_mean", **options)
        trial.check_near(f"Slope with {label}", fit, -1, within=0.05)

    noise, sigmas = ng.oracles.Gaussian(), [0.01, 0.03, 0.1, 0.3]
    result = ng.simulate(problem, noise, optimizer, over={"sigma0": [0, *sigmas]}, steps=64_000, **options)
    error = result.root_mean()

    def find_crossover(name: str) -> np.ndarray:
        """Find the step at which the noise has doubled the error, at each σ₀."""
        excess = np.maximum.accumulate((error[name][1:] / error["estimate"][0]).values, axis=1)
        return np.array([np.interp(2, row, result.study.at, right=np.inf) for row in excess])

    times = ng.Measurement(find_crossover("estimate"), find_crossover("high"), find_crossover("low"))
    scaled = times.table() * np.square(sigmas)
    # At σ₀ = 0.3 the crossover comes during the first descent, where the scaling is not yet exact.
    relative = ng.Measurement(*scaled[:, 1:3]) / ng.Measurement(*scaled[:, 0])
    trial.check_near("Crossover time × σ₀², at σ₀ = 0.03 and 0.1, ÷ that at 0.01", relative, 1, within=0.2)
    trial.check_bound("At each σ₀", result, ng.theory.TheoremA())
    trial.check_bound("At each σ₀", result, ng.theory.WangBound())
    trial.check_bound("At each σ₀", result, ng.theory.FawSmallNoiseBound())

    @trial.figure(
        "Left: each curve follows the noise-free 1/T line, and then turns towards 1/√T. Right: the time at "
        "which the noise has doubled the error.",
        columns=2,
    )
    def draw_crossover(left: Any, right: Any) -> None:
        result.plot(error, left, guides=-0.5)
        ng.plots.band(right, sigmas, *times.table(), label="with 95% interval")
        ng.plots.finish(right, "σ₀", "crossover time")
        ng.plots.slope_guide(right, -2)
