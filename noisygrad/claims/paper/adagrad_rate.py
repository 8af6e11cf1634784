import math
from typing import Any

import noisygrad as ng


@ng.claim(
    "AdaGrad-Norm converges at 1/√T or faster, with unbounded gradients and for any σ₁",
    source="Faw et al. (2022), Theorem 4",
)
def adagrad_rate(trial: ng.Trial, optimizer: Any = "AdaGradNorm") -> None:
    """AdaGrad-Norm uses no problem constants, yet its error falls at least like 1/√T, up to logarithms, for any σ₁.
    Near a minimum the slope is exactly −1/2 while σ₁ is small. A large σ₁ causes large errors until bₜ has grown, and
    the time average then falls faster as that transient decays. Asymptotically the error is a constant multiple of
    tuned SGD's.

    The function is a double well in 10 dimensions, whose gradient is unbounded, started near a minimum, with σ₀ = 1.
    """
    problem, first, last = ng.problems.DoubleWell(dim=10), 4000, 64_000
    options: dict = {"seeds": trial.seeds(2048), "record": ["avg_grad_sq", "min_grad_sq"]}
    oracle, sigmas = ng.oracles.Gaussian(sigma0=1.0), [0, 1, 2, 4, 8, 16, 32]
    at = sorted({1, 2, 4, 8, 16, 32, 64, *(125 * 2**k for k in range(10))})
    result = ng.simulate(problem, oracle, optimizer, over={"sigma1": sigmas}, start=1.8, steps=last, at=at, **options)
    # The theorem is about quantiles. With a large σ₁, rare events would dominate the mean.
    average, minimum = result.quantile(0.5, "avg_grad_sq"), result.quantile(0.5, "min_grad_sq")

    # A factor ln T adds 1 / ln T to the slope. The minimum falls in jumps, so its range of T starts earlier.
    criterion: dict = {"at_most": -0.5 + 1 / math.log(first), "predicted": "-0.5 or steeper"}
    slopes = ng.Measurement.chord(average, first, last)
    trial.check("Slope of the median avg_grad_sq from T = 4,000 to 64,000, for σ₁ = 0 to 32", slopes, **criterion)
    slopes = ng.Measurement.chord(minimum, 125, last)
    trial.check("Slope of the median min_grad_sq from T = 125 on", slopes, **criterion)
    slopes = ng.Measurement.chord(average.sel(sigma1=[0, 1, 2]), first, last)
    trial.check_near("Slope of the median avg_grad_sq for σ₁ ≤ 2", slopes, -0.5, within=0.05)
    # bₜ must reach about ηLσ₁²/2, which σ₀√T alone does only after these horizons.
    slopes = ng.Measurement.chord(average.sel(sigma1=[16, 32]), first, last)
    trial.check("The same for σ₁ = 16 and 32", slopes, at_most=-0.55, predicted="steeper")

    far = ng.simulate(problem, oracle, optimizer, over={"sigma1": sigmas[:5]}, start=3.0, steps=last, at=at, **options)
    slopes = ng.Measurement.chord(far.quantile(0.5), first, last)
    trial.check("The same from the distant start x = 3, for σ₁ = 0 to 8", slopes, **criterion)
    trial.check_bound("From x = 3", far, ng.theory.TheoremA(delta=0.5))
    trial.check_bound("From x = 3", far, ng.theory.FawBound())

    optimizers = {"AdaGrad-Norm": optimizer, "tuned SGD": "TunedSGD"}
    over = {"sigma1": [0, 2, 8], "steps": [250, 1000, 4000, 16_000, 64_000]}
    paired = ng.simulate(problem, oracle, optimizers, over=over, start=1.8, **options)
    ratio = paired.ratio("AdaGrad-Norm", "tuned SGD")
    # With the curvature h = 3/4 at the minimum, the two errors tend to h/√T and (h/2 + Δ)/√T.
    limit = 0.75 / (0.375 + problem.value([1.8] * 10))
    measured = paired.final(ratio).sel(steps=last, sigma1=[0, 2])
    trial.check_near("AdaGrad-Norm ÷ tuned SGD at T = 64,000, for σ₁ = 0 and 2", measured, limit, within=0.1 * limit)

    @trial.figure(
        "The average and the minimum of ‖∇F‖² along a run. The dashed line is not a bound: it is the "
        "expected asymptote of the average, with slope −1/2.",
        columns=2,
    )
    def draw_errors(left: Any, right: Any) -> None:
        for data, ax in [(average, left), (minimum, right)]:
            result.plot(data, ax)
            ng.plots.overlay(ax, at[5:], lambda T: 0.75 / T**0.5, "0.75/√t")

    @trial.figure("The cost of not knowing L, σ₀, σ₁ or T does not grow with T. Both methods get the same draws.")
    def draw_ratio(ax: Any) -> None:
        paired.plot(ratio, ax).set_ylabel("AdaGrad-Norm's error ÷ tuned SGD's")
        ng.plots.overlay(ax, over["steps"], limit, "the limit near a minimum")
