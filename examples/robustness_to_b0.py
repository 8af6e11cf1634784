"""AdaGrad-Norm converges with a very small b0, where SGD with step size 1/b0 diverges (Ward, Wu and Bottou).

They report this robustness on synthetic data and on deep networks. This script uses different settings: least
squares on 200 noisy examples in 20 dimensions, batches of 5, and the median of 64 runs at each point.
"""

import numpy as np

import noisygrad as ng

problem = ng.problems.LeastSquares(examples=200, dim=20, noise=0.1)
b0 = np.logspace(-2, 4, 19)
methods = {
    "AdaGrad-Norm": (ng.optimizers.AdaGradNorm(eta=1.0), {"b0": b0}, "#d55e00"),
    "SGD, step 1/b₀": (ng.optimizers.SGD(), {"eta": 1 / b0}, "#009e73"),
    "SGD, step 1/(b₀√t)": (ng.optimizers.SGD(schedule=ng.optimizers.InverseSqrt()), {"eta": 1 / b0}, "#0072b2"),
}
options = {"steps": 1000, "seeds": 64, "record": "grad_sq", "at": [1000]}

figure, ax = ng.plots.figure(size=(6.4, 5))
for label, (optimizer, over, colour) in methods.items():
    final = ng.simulate(problem, ng.oracles.Minibatch(5), optimizer, over=over, **options).spread().squeeze()
    ng.plots.band(ax, b0, final["estimate"], final["low"], final["high"], label=label, colour=colour)
ax.lines[0].set(linewidth=3.5)  # for a large b0 this curve coincides with SGD's
title = "median and middle 80% of 64 runs"
ng.plots.finish(ax, "$b_0$", ng.plots.metric_label("grad_sq", "T"), title, ylim=(1e-5, 1e5))
ng.plots.save(figure, "robustness_to_b0.png", dpi=130)
