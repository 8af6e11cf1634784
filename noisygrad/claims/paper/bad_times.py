from typing import Any

import numpy as np

import noisygrad as ng


@ng.claim("Bad times are few, and earlier good times compensate", source="Faw et al. (2022), Lemmas 10, 11 and 26")
def bad_times(trial: ng.Trial, optimizer: Any = "AdaGradNorm") -> None:
    """A step is good if σ₁ biasₜ ≤ 1/2, so that the descent lemma above guarantees progress. Each bad step makes bₜ
    grow by a fixed factor on average, and bₜ grows only polynomially, so there are only O(log T) of them.

    At a bad time F may increase. The proof assigns each one a compensation set of n = 8⌈4σ₁ − 1⌉ earlier good times.
    Their progress, Σ η̃‖∇F‖²/4, offsets the increase, (4σ₁ − 1)η̃‖∇F‖²/2, up to a remainder η²Ln/8 for each step of the
    distance between them. On x²/2 the bad times come first, with no good times before them. Runs that start at the
    local maximum of a double well have late bad times.
    """
    problem, seeds, counts, bounds = ng.problems.Quadratic(), trial.seeds(1024), {}, {}
    at = np.unique(np.geomspace(1, 2000, 60).round()).astype(int)
    for sigma1 in (0.5, 1.0, 2.0):
        oracle = ng.oracles.Multiplicative(1.0, sigma1)
        trace = ng.trace_proof(problem, oracle, optimizer, start=5.0, steps=at[-1], seeds=seeds)
        setting = ng.theory.Setting.of(problem, oracle, "AdaGradNorm", start=5.0)
        counts[sigma1] = trace.data.bad_times.sel(step=at).T
        bounds[sigma1] = [ng.theory.FawLemmas(setting.replace_horizon(T)).bad_times for T in at]
        what = f"Mean number of bad times in 2,000 steps on x²/2, with σ₁ = {sigma1:g} (Lemma 26)"
        note = "the bound exceeds T here" if bounds[sigma1][-1] >= at[-1] else ""
        trial.check(what, ng.Measurement.mean(counts[sigma1][-1]), at_most=bounds[sigma1][-1], note=note)

    well, sigma1, eta = ng.problems.DoubleWell(), 0.5, 0.25
    small_step = ng.optimizers.Optimizer.from_spec(optimizer).replace(eta=eta)
    trace = ng.trace_proof(well, ng.oracles.Multiplicative(0, sigma1), small_step, start=1e-15, steps=250, seeds=seeds)
    progress, n = trace.data.proxy_step * trace.data.grad_sq, trace.n_comp
    sizes, ratios = [], []
    for seed, gain in zip(seeds, progress.values, strict=True):
        for t, good_times in trace.compensation(seed).items():
            sizes.append(len(good_times))
            if len(good_times) == n:
                excess = (4 * sigma1 - 1) / 2 * gain[t - 1] - gain[np.subtract(good_times, 1)].sum() / 4
                ratios.append(excess / (eta**2 * well.L * n / 8 * (t - good_times[0])))
    trial.check("From the local maximum: size of each compensation set", np.array(sizes), at_least=n)
    trial.check("Uncompensated increase ÷ allowed remainder (Lemma 10)", np.array(ratios), at_most=1)
    trial.note(
        "Compensation is a proof technique. Near the local maximum most compensating steps have tiny gradients, so "
        "the remainder covers most of the increase. Its sum stays small because the bad times are few."
    )

    @trial.figure(
        "Left: on x²/2 the bad times soon stop. Right: one run from the local maximum, with σ₀ = 0, σ₁ = 1/2, η = 1/4.",
        columns=2,
    )
    def draw_bad_times(left: Any, right: Any) -> None:
        colours = dict(zip(counts, ["#440154", "#277f8e", "#9bd93c"], strict=True))
        for sigma1, colour in colours.items():
            mean = np.minimum(ng.Measurement.mean(counts[sigma1]).table(), at)  # at most t of t steps are bad
            ng.plots.band(left, at, *mean, label=f"σ₁ = {sigma1:g}", colour=colour)
        title = f"mean with 95% interval, {len(seeds):,} seeds"
        ng.plots.finish(left, "step $t$", "bad times so far", title, legend="below")
        for sigma1, colour in colours.items():
            ng.plots.overlay(left, at, bounds[sigma1], "Lemma 26" * (sigma1 == 0.5), colour, linestyle="--")
        run = trace.data.isel(seed=0)
        kinds = {"good": run.is_good & (run.pays_for == 0), "compensating": run.pays_for > 0, "bad": ~run.is_good}
        for (label, mask), colour in zip(kinds.items(), ["0.6", "#0072b2", "#d55e00"], strict=True):
            right.plot(run.step[mask], run.grad_sq[mask], ".", color=colour, label=label, markersize=5)
        right.set(xlabel="step $t$", ylabel=ng.plots.metric_label("grad_sq"))
        right.legend(fontsize=8, markerscale=2)
