from typing import Any

import numpy as np

import noisygrad as ng


@ng.claim("The adaptive step is biased, and the descent lemma accounts for it", source="Faw et al. (2022), Lemma 5")
def biased_step(trial: ng.Trial, optimizer: Any = "AdaGradNorm") -> None:
    """AdaGrad-Norm's step size ηₜ depends on the draw gₜ that it multiplies: a large draw gets a small step. So
    Eₜ[ηₜgₜ] is smaller than Eₜ[ηₜ]∇F, where Eₜ averages over that one draw. The delayed form has no such bias.

    The proof uses a proxy η̃ₜ = η/√(bₜ₋₁² + (1 + σ₁²)‖∇F‖² + σ₀²), known before the draw, and ρₜ = Eₜ[‖gₜ‖²/bₜ²]. With
    biasₜ = 4√ρₜ and c₀ = 2σ₀η + Lη²/2, the descent lemma says:

    (η̃ₜ/2) (1 − σ₁ biasₜ) ‖∇F‖² ≤ Eₜ[F(wₜ) − F(wₜ₊₁)] + c₀ρₜ

    When σ₁ biasₜ > 1 the left side is negative, so the lemma is vacuous: it guarantees no descent.

    The function is x²/2, from x = 5, with σ₀ = 1 and σ₁ = 2. Eₜ is a mean over extra draws that the runs do not use.
    """
    problem, oracle = ng.problems.Quadratic(), ng.oracles.Gaussian(1.0, 2.0)
    adaptive, seeds = ng.optimizers.Optimizer.from_spec(optimizer), trial.seeds(256)

    # With b₀ = 10, about the size of a draw, the two forms take steps of similar size.
    methods, biases = {"AdaGrad-Norm": adaptive, "delayed": ng.optimizers.DelayedAdaGradNorm()}, {}
    for label, method in methods.items():
        trace = ng.trace_proof(problem, oracle, method.replace(b0=10), start=5.0, steps=30, seeds=seeds)
        step = trace.one_step(draws=16_384)
        unit = (step.proxy_step * step.grad_sq**0.5).sum("seed")
        stderr = (step.step_bias_stderr**2).sum("seed") ** 0.5
        biases[label] = ng.Measurement.around(step.step_bias.sum("seed") / unit, 2 * stderr / unit)
    first = ng.Measurement(*biases["AdaGrad-Norm"].table()[:, 0])
    trial.check("AdaGrad-Norm's bias ÷ η̃ₜ‖∇F‖, at step 1", first, at_most=-0.05, predicted="below 0")
    trial.check_near("The same for the delayed form, at steps 1 to 30", biases["delayed"], 0, within=0.05)

    trace = ng.trace_proof(problem, oracle, adaptive, start=5.0, steps=600, seeds=seeds)
    lemma = trace.one_step(range(1, 601), draws=2048)
    # Five standard errors, because there are so many cases.
    slack = ng.Measurement.around(lemma.descent_right - lemma.descent_left, 5 * lemma.descent_stderr)
    note = "intervals of 5 standard errors"
    trial.check("Right side − left side, at every step of every run", slack, at_least=0, note=note)
    vacuous = (lemma.descent_left < 0).sum("step")
    trial.check("Steps of a run at which the left side is negative", vacuous, at_least=1)

    @trial.figure(
        "Left: with b₀ = 10. The bias decays as bₜ grows, since one draw then changes it little. "
        "Right: the lemma along one run, with b₀ = 1.",
        columns=2,
    )
    def draw_bias_and_lemma(left: Any, right: Any) -> None:
        for label, colour in ng.plots.colours(methods).items():
            ng.plots.band(left, np.arange(1, 31), *biases[label].table(), label=label, colour=colour)
        ylabel = r"$E_t[\eta_t (g_t - \nabla F)]$ ÷ $\tilde\eta_t \|\nabla F\|$"
        ng.plots.finish(left, "step $t$", ylabel, f"with 95% interval, {len(seeds)} seeds", xscale="linear")
        run = lemma.isel(seed=0)
        right.plot(run.step, run.descent_right, color="#0072b2", label="right side")
        right.plot(run.step, run.descent_left, color="#d55e00", label="left side")
        full_height = right.get_xaxis_transform()
        right.fill_between(run.step, 0, 1, run.descent_left < 0, transform=full_height, color="0.9", label="vacuous")
        right.set(xscale="log", xlabel="step $t$", ylabel="the two sides of the descent lemma")
        right.set_yscale("symlog", linthresh=1e-3)
        right.legend(fontsize=8)
