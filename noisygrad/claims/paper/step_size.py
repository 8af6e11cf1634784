from typing import Any

import numpy as np

import noisygrad as ng


@ng.claim(
    "The step size stays of order 1/√t, because the gradients sum to at most order T",
    source="Faw et al. (2022), Lemmas 13 and 31",
)
def step_size(trial: ng.Trial, optimizer: Any = "AdaGradNorm") -> None:
    """With unbounded gradients, bₜ might grow fast and make the step size tiny. The proof starts from a crude bound of
    order T² on E Σ‖∇F‖². That gives a lower bound on ηₜ, which gives a better bound on the sum, and so on: each round
    takes the exponent x to (x + 2)/3, towards 1. So E ηₜ is at least of order 1/√t, up to logarithms. The rounds are
    steps of the proof, not phases of a run. Near a minimum the sum in fact grows only like √T.

    The function is a double well in 10 dimensions, started near a minimum, with σ₀ = σ₁ = 1.
    """
    problem, oracle = ng.problems.DoubleWell(dim=10), ng.oracles.Gaussian(1.0, 1.0)
    at = np.array(sorted({1, 2, 4, 8, 16, 32, 64, *(125 * 2**k for k in range(10))}))
    record: list = ["step_size", "avg_grad_sq", ng.theory.ProofSums()]
    seeds = trial.seeds(4096)
    result = ng.simulate(problem, oracle, optimizer, start=1.8, steps=at[-1], at=at, seeds=seeds, record=record)
    eta_t, total, weighted = (result.estimate(name) for name in ("step_size", "grad_sq_sum", "weighted_sum"))

    settings = [ng.theory.Setting.of(problem, oracle, "AdaGradNorm", start=1.8, steps=T) for T in at]
    S, B = np.array([ng.theory.TheoremA().terms(s) for s in settings]).T
    rounds = {k: np.array([ng.theory.FawLemmas(s).grad_sq_sum(k) for s in settings]) for k in (0, 1, 2, np.inf)}
    trial.check_near("Slope of E ηₜ from t = 1,000 on", ng.Measurement.chord(eta_t, 1000, at[-1]), -0.5, within=0.05)
    trial.check("E ηₜ ÷ Theorem A's lower bound η/B, at each t", ng.Measurement.of(eta_t) / (1 / B), at_least=1)
    trial.check_near("Slope of E Σ‖∇F‖² from T = 1,000 on", ng.Measurement.chord(total, 1000, at[-1]), 0.5, within=0.05)
    ratios = [ng.Measurement.of(total) / bound for bound in rounds.values()]
    note = "the constants are very large"
    trial.check("E Σ‖∇F‖² ÷ its bound after 0, 1, 2 and all rounds, at each T", ratios, at_most=1, note=note)
    trial.check("E Σ ηₜ‖∇F‖² ÷ Theorem A's bound ηS, at each T", ng.Measurement.of(weighted) / S, at_most=1)

    @trial.figure(
        "Left: the mean step size. Right: the sum of squared gradients, under the bounds of successive rounds. They "
        "lower the power of T and raise that of log T, so for small T their order is reversed.",
        columns=2,
    )
    def draw_bounds(left: Any, right: Any) -> None:
        result.plot("step_size", left, guides=-0.5)
        ng.plots.overlay(left, at, 1 / B, "lower bound η/B of Theorem A")
        result.plot("grad_sq_sum", right).set_ylabel(r"$\Sigma_{s \leq t}\,\|\nabla F(w_s)\|^2$")
        labels = ["initial bound: $T^2$", "round 1: $T^{4/3}$", "round 2: $T^{10/9}$", "the limit: $T$"]
        colours = ["#56b4e9", "#0072b2", "#332288", "black"]
        for label, bound, colour in zip(labels, rounds.values(), colours, strict=True):
            ng.plots.overlay(right, at, bound, label, colour)
