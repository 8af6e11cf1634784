"""With the same parameters, AdaGrad-Norm converges like 1/sqrt(T) if sigma0 > 0, and like 1/T if sigma0 = 0."""

import noisygrad as ng

fits = ng.rate(
    ng.problems.PLSine(dim=4),
    ng.oracles.Gaussian(sigma1=1.0),
    ng.optimizers.AdaGradNorm(eta=1.0),
    over={"sigma0": [0.0, 2.0]},
    horizons=[1000, 2000, 4000, 8000, 16000, 32000],
    start=0.3,
    seeds=512,
)
print(fits)
ng.plots.save(fits.plot(guides=(-0.5, -1)), "rates.png", dpi=130)
