"""Adam converges to the worst point of [-1, 1], and AMSGrad to the minimiser (Reddi, Kale and Kumar).

The gradient is 1010 with probability 0.01 and otherwise -10, so the optimum is -1. Adam's second-moment
estimate decays too quickly after the rare large gradients. The noise and the betas are those of the paper. The other
settings are not: eta is 1 for both optimizers, and the figure shows the spread of 64 runs over a million steps.
"""

import noisygrad as ng

settings = {"eta": 1.0, "beta1": 0.9, "beta2": 0.99, "projection": ng.optimizers.Box(-1, 1)}
optimizers = {"Adam": ng.optimizers.ReddiAdam(**settings), "AMSGrad": ng.optimizers.ReddiAMSGrad(**settings)}


class Position(ng.Metric):
    def measure(self, w):
        return w[0]


result = ng.simulate(
    ng.problems.ReddiLinear(), ng.oracles.ReddiSpikes(), optimizers, steps=1_000_000, seeds=64, record=Position()
)
ax = result.plot(statistic="spread", yscale="linear", legend="below")
ax.set_ylabel("$w_t$ (the optimum is -1)")
ng.plots.save(ax, "adam_counterexample.png", dpi=130)
