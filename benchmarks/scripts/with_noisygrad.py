"""A complete user script: E[avg_grad_sq] of AdaGrad-Norm on the double well. with_optax.py prints the same."""

import noisygrad as ng

problem, oracle = ng.problems.DoubleWell(dim=10), ng.oracles.Gaussian(sigma0=1.0, sigma1=1.0)
result = ng.simulate(problem, oracle, ng.optimizers.AdaGradNorm(eta=1.0, b0=1.0), start=1.8, steps=1000, seeds=4096)
last = result.estimate("avg_grad_sq").isel(step=-1)
print(float(last["mean"]), float(last["stderr"]))
