from typing import Any

import numpy as np

import noisygrad as ng


@ng.claim("SGD oscillates or diverges when L or σ₁² is underestimated", source="Faw et al. (2022), the motivation")
def mistuned_sgd(trial: ng.Trial, clip: float | None = None) -> None:
    """The cap 1/(L(1 + σ₁²)) on SGD's step size is safe only if L and σ₁ are correct. On F = x²/2 with g = (1 + σ₁ξ)x
    and a normal ξ, the mean of x² diverges beyond a first boundary, at twice the cap. The runs themselves diverge only
    beyond a second boundary. Between the two, the typical run converges, and rare events dominate the mean.
    """
    problem, sigmas, etas = ng.problems.Quadratic(), np.geomspace(0.25, 5, 16), np.geomspace(0.02, 4, 24)
    limits = [ng.theory.thresholds(problem, ng.oracles.Multiplicative(0, sigma1)) for sigma1 in sigmas]
    mean_square, almost_sure = np.array([(limit.mean_square, limit.almost_sure) for limit in limits]).T

    def simulate_sgd(sigma1: Any, eta: Any, steps: int, seeds: int) -> Any:
        parts = problem, ng.oracles.Multiplicative(sigma0=0), ng.optimizers.SGD(clip=clip)
        options: dict = {"start": 1.0, "steps": steps, "at": [steps], "record": ["grad_sq"]}
        return ng.simulate(*parts, over={"eta": eta, "sigma1": sigma1}, seeds=trial.seeds(seeds), **options)

    # Each step multiplies x² by an independent factor, so the mean after one step is its growth at every step.
    pairs = zip(sigmas, mean_square, strict=True)
    growth = [simulate_sgd([sigma1], [limit / 1.5, limit * 1.5], 2, 131_072).final() for sigma1, limit in pairs]
    stable, unstable = ([g.isel(eta=k) for g in growth] for k in (0, 1))
    trial.check("Growth of the mean in a step, at 2/3 of the first boundary", stable, at_most=1)
    trial.check("The same at 3/2 of it", unstable, at_least=1)

    median = simulate_sgd(sigmas, etas, 400, 2048).quantile(0.5)
    cells, ratio = ng.Measurement.of(median).table(), (etas[:, None] / almost_sure).ravel()
    below, above = ng.Measurement(*cells[:, ratio < 1 / 1.2]), ng.Measurement(*cells[:, ratio > 1.2])
    trial.check("Median x² at step 400, from 1, below 5/6 of the second boundary", below, at_most=1)
    trial.check("The same above 6/5 of it", above, at_least=1)

    # With σ₀ = 1 and σ₁ = 2 the boundaries are 0.4 and 0.943. Assuming σ₀ = 0, TunedSGD uses its cap.
    assumed = {"true L and σ₁": (1, 2), "assumed σ₁ = 1": (1, 1), "assumed L = 1/8": (1 / 8, 2)}
    sgd = {label: ng.optimizers.TunedSGD(L=L, sigma0=0, sigma1=s, clip=clip) for label, (L, s) in assumed.items()}
    oracle = ng.oracles.Multiplicative(1.0, 2.0)
    noisy = ng.simulate(problem, oracle, sgd, start=1.0, steps=200, seeds=trial.seeds(16_384), record=["grad_sq"])
    typical, rare = (noisy.final(noisy.quantile(q)).sel(optimizer="assumed σ₁ = 1") for q in (0.5, 0.99))
    spread = ng.Measurement.of(rare) / typical
    trial.check("Assumed σ₁ = 1, true σ₁ = 2: 99% quantile of x² ÷ median", spread, at_least=100)
    divergent = noisy.final(noisy.quantile(0.5)).sel(optimizer="assumed L = 1/8")
    trial.check("Assumed L = 1/8, true L = 1: median x² at step 200", divergent, at_least=1e10)
    exact = ng.theory.exact(problem, oracle, ng.optimizers.SGD(0.5), start=1.0, steps=200)["grad_sq"][-1].item()
    trial.note(
        f"Assuming σ₁ = 1, the median x² at step 200 is {typical['estimate']:.2g}, and the exact mean is {exact:.2g}."
    )

    @trial.figure(
        "Left: with σ₀ = 0, blue runs converge and red ones diverge. Right: with σ₀ = 1 and σ₁ = 2, three step sizes "
        "that lie below, between and above the boundaries.",
        columns=2,
    )
    def draw_boundaries(left: Any, right: Any) -> None:
        log_median = np.log10(median["estimate"].isel(step=0).clip(1e-100, 1e100))
        mesh = left.pcolormesh(sigmas, etas, log_median, cmap="RdBu_r", vmin=-130, vmax=130)
        left.figure.colorbar(mesh, label="log₁₀ of the median x² at step 400", boundaries=np.arange(-100, 101, 10))
        left.plot(sigmas, almost_sure, "k-", label="the runs diverge above this")
        left.plot(sigmas, mean_square, "k--", label="the mean diverges above this")
        left.plot(sigmas, 1 / (1 + sigmas**2), "k:", label="the cap 1/(L(1 + σ₁²))")
        left.set(xscale="log", xlabel="σ₁", xlim=sigmas[[0, -1]])
        left.set(yscale="log", ylabel="step size η", ylim=etas[[0, -1]])
        left.set_xticks([0.25, 0.5, 1, 2, 5], ["0.25", "0.5", "1", "2", "5"])
        left.minorticks_off()
        left.grid(False)
        left.legend(loc="lower left", fontsize=8)
        noisy.plot(ax=right, statistic="spread", legend="below")
