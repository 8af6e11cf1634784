import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import noisygrad as ng
from noisygrad import theory
from noisygrad.optimizers import SGD, AdaGradNorm, DefossezAdaGrad, DefossezAdam, DelayedAdaGradNorm, TunedSGD
from noisygrad.oracles import Batch, Gaussian, Multiplicative, Pareto, Sphere, StudentT, TwoPoint
from noisygrad.problems import Cauchy, DoubleWell, Quadratic, Quartic

QUADRATIC = Quadratic(1.0, dim=10)
UNIT = {"start": 10**-0.5, "steps": 10_000}  # ||gradF|| = 1 and Delta = 1/2


class BoundedGradient(Quadratic, abstract=True):
    gradient_bound = 1.0


class EstimatedL(Quadratic, abstract=True):
    L_is_estimate = True


class UnboundedBelow(Quadratic, abstract=True):
    minimum = None


class AdaGradNormSubclass(AdaGradNorm, abstract=True):
    pass


# The reference formulas are specialised to UNIT: L = eta = b0 = G1 = 1, Delta = 1/2, T = 1e4; and delta = 1/2.
T = 1e4


def iterate_theorem_a(sigma0, sigma1):
    """S and B of docs/bounds.md, by fixed-point iteration. The implementation uses Newton's method."""
    D1 = 1 + sigma1**2
    A, B = 2 + 2 * sigma0**2 + 2 * D1 + 8 * D1**2, 1.0
    for _ in range(200):
        B = math.sqrt(1 + sigma0**2 * T) + D1 * (A + 4 * math.log(B))
    return A + 4 * math.log(B), B


def compute_wang_bound(sigma0, sigma1):
    """Wang et al. (2023), Theorem 2."""
    D0, D1 = sigma0**2, 1 + sigma1**2
    C1, C2 = 2 + 6 * D1 + 8 * D1**2 + 2 * D0, 2
    R = 2 * math.sqrt(2 * D0 * T) + 4 * D1 * C1 + 48 * C2 * D1 * math.log(4 * C2 * D1 + math.e) + 2
    return 4 * R * (C1 + 2 * C2 * math.log(R)) / T


def compute_faw_bounds(sigma0, sigma1):
    """Faw et al. (2022), equations 46 and 47."""
    D1, n, is_large = 1 + sigma1**2, max(8 * math.ceil(4 * sigma1 - 1), 0), sigma1 > 1 / 8
    f = math.e + sigma0**2 * T + D1 * T * (1 + T) ** 2
    ell, c0 = math.log(T**2 * f), 2 * sigma0 + 0.5
    c1 = c0 + 128 * sigma1**2 * is_large + n * (n / 8 + 2) * (64 * sigma1**2 + 8192 * sigma1**4 + 2)
    J, K0, K1, Kf = 2 * math.sqrt(32 + 256 * (n + 1) * sigma1**2), 0.5 + c0, 0.5 + c1, 0.5 + c0 * math.log(f)
    general = 16 * K1 * (1 + 2 * sigma0 + J + 512**0.5 * K1) * ell ** (13 / 4) * math.sqrt(8 * D1 / T)
    general += is_large * 2**0.5 * (256 * sigma1**2 * (n + 1) * math.log(f) / T) ** (3 / 2)
    small_noise = 32 * K0 * (sigma0 + sigma1 * (1 + sigma0 + J + 512**0.5 * K0)) * ell ** (9 / 4) * math.sqrt(2 / T)
    return general, small_noise + 32 * Kf * (1 + 4 * (1 + D1) * Kf) / T


@pytest.mark.parametrize(("sigma0", "sigma1"), [(1, 0), (1, 0.125), (1, 1), (1, 3), (0, 1)])
def test_bounds_match_the_reference_formulas(sigma0, sigma1):
    parts = QUADRATIC, Multiplicative(sigma0, sigma1), AdaGradNorm()
    (S, B), (faw, faw_small_noise) = iterate_theorem_a(sigma0, sigma1), compute_faw_bounds(sigma0, sigma1)
    assert theory.TheoremA().terms(theory.Setting.of(*parts, **UNIT)) == pytest.approx((S, B), rel=1e-12)
    expected = {
        theory.TheoremA(): S * B / T,
        theory.TheoremA(delta=0.5): 4 * S * B / T,
        theory.WangBound(0.5): compute_wang_bound(sigma0, sigma1),
        theory.FawBound(0.5): faw,
    }
    if sigma1 <= 1 / 8:
        expected[theory.FawSmallNoiseBound(0.5)] = faw_small_noise
    else:
        assert "σ₁ ≤ 1/8" in theory.FawSmallNoiseBound().unmet(*parts, **UNIT)
    for bound, value in expected.items():
        assert bound.value(*parts, **UNIT) == pytest.approx(value, rel=1e-12)


def test_ward_bound_takes_the_smaller_of_its_two_branches():
    # Ward et al. (2020), Theorem 2.1, with gamma = 1. The first branch is the smaller at sigma = 1, the second at 0.
    problem, bound = BoundedGradient(1.0, dim=10), theory.WardBound(0.5)
    Q = 0.5 + 2.5 * math.log(400_010)
    expected = (2 / T + 8 / math.sqrt(T)) * Q * 2**1.5
    assert bound.value(problem, Gaussian(1.0), AdaGradNorm(), **UNIT) == pytest.approx(expected, rel=1e-12)
    Q = 0.5 + 0.5 * math.log(200_010)
    expected = (16 * Q + 2) * 8 * Q / T
    assert bound.value(problem, Gaussian(0.0), AdaGradNorm(), **UNIT) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("steps", [100, 1000, 10_000])
def test_every_run_on_the_ramp_has_the_closed_form_error_and_is_below_the_bounds(steps):
    # The squared slope is Delta / (H + 1 / (2 L)), where H is the sum of the max_norm possible step sizes.
    value = 1 / (sum((1 + t) ** -0.5 for t in range(1, steps)) + 0.5)
    ramp = ng.problems.HuberRamp.for_adagrad_norm(steps)
    result = ng.simulate(ramp, ng.oracles.SignNoise(1.0), AdaGradNorm(), steps=steps, seeds=8)
    for metric in ("grad_sq", "avg_grad_sq", "min_grad_sq"):
        np.testing.assert_allclose(result.data[metric], value, rtol=1e-8)
    for bound in (theory.TheoremA(), theory.WangBound(), theory.WardBound(), theory.FawBound()):
        assert (ng.compare(result, bound).data["bound"] > value).all()


def test_tuned_sgd_bound_is_twice_the_exact_error_in_the_limit():
    steps, eta = 1e10, 1e-5
    contraction, limit = (1 - eta) ** 2 + (2 * eta) ** 2, eta / (2 - 5 * eta)
    exact = limit + (1 - limit) / (steps * (1 - contraction))
    bound = theory.TunedSGDBound().value(QUADRATIC, Gaussian(1, 2), TunedSGD(), start=UNIT["start"], steps=steps)
    assert bound == pytest.approx(2 * exact, rel=1e-3)


def test_each_horizon_has_its_own_tuned_step_size():
    values = theory.TunedSGDBound().value(
        QUADRATIC, Gaussian(1, 2), TunedSGD(), start=UNIT["start"], steps=[4, 100, 10_000]
    )
    np.testing.assert_allclose(values, [1 / (0.2 * 4) + 0.2, 0.2, 0.02])


@pytest.mark.parametrize(
    ("oracle", "noise"),
    [(Sphere(1, 1), 1), (Gaussian(1, 1), 2 * math.log(2) + 0.4 * math.log(1e4)), (StudentT(1, 1), 1e4)],
)
def test_theorem_b_matches_fixed_point_iteration(oracle, noise):
    A, B = 1 + 2 * noise / 16, 4.0
    for _ in range(200):
        B = math.sqrt(16 + 1e4) + 2 * (A + 2 * math.log(B / 4))
    expected = (A + 2 * math.log(B / 4)) * B / 1e4
    assert theory.TheoremB().value(QUADRATIC, oracle, DelayedAdaGradNorm(1, 4), **UNIT) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("oracle", "max_norm"),
    [(Sphere(3, 4), 6), (Batch(Sphere(3, 4), 2), 6), (Multiplicative(0, 2, "sign"), 3), (TwoPoint(0, 2), 5)],
)
def test_defossez_bounds_match_the_reference_formulas(oracle, max_norm):
    R, Delta, run = max_norm + 0.1, math.log(2), {"start": 1.0, "steps": 100}
    adagrad = 2 * R * Delta / 5 + (4 * R**2 + R) * math.log(1 + 1e4 * R**2) / 10
    adam = R * Delta / 25 + (40 * R**2 + 100 * R) * (math.log(1 + 1e4 * R**2) / 100 - math.log(0.99))
    for optimizer, value in [(DefossezAdaGrad(0.5, eps=0.01), adagrad), (DefossezAdam(0.5, 0, 0.99, 0.01), adam)]:
        assert theory.DefossezBound().value(Cauchy(), oracle, optimizer, **run) == pytest.approx(value)


magnitudes = st.floats(-2, 2).map(lambda x: 10**x)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(eta=magnitudes, b0=magnitudes, start=magnitudes, curvature=magnitudes)
def test_noise_free_runs_obey_the_bounds_at_every_step(eta, b0, start, curvature):
    w, b_sq, grad_sq = start, b0**2, []
    for _ in range(100):
        grad_sq.append((curvature * w) ** 2)
        b_sq += grad_sq[-1]
        w -= eta * curvature * w / math.sqrt(b_sq)
    parts, steps = (Quadratic(curvature), Gaussian(0), AdaGradNorm(eta, b0)), np.arange(1, 101)
    assert (np.cumsum(grad_sq) / steps <= theory.TheoremA().value(*parts, start=start, steps=steps)).all()
    assert (np.minimum.accumulate(grad_sq) <= theory.WardNoiseFreeBound().value(*parts, start=start, steps=steps)).all()


def test_recursive_improvement_follows_its_recursion():
    lemmas = theory.FawLemmas(theory.Setting.of(QUADRATIC, Gaussian(1, 1), AdaGradNorm(), **UNIT))
    x, y = 2, 1
    for rounds in range(40):
        assert lemmas.grad_sq_sum(rounds) == pytest.approx(lemmas.c2 * 1e4**x * lemmas.ell**y)
        x, y = (x + 2) / 3, (y + 5) / 3
    assert lemmas.grad_sq_sum() == pytest.approx(lemmas.grad_sq_sum(39))


@pytest.mark.parametrize(
    ("bound", "change", "message"),
    [
        (theory.TheoremA(), {"problem": Quartic()}, "no global L"),
        (theory.TheoremA(), {"problem": EstimatedL()}, "only an estimate"),
        (theory.TheoremA(), {"problem": UnboundedBelow()}, "bounded below"),
        (theory.TheoremA(), {"oracle": Pareto(alpha=1.5)}, "infinite"),
        (theory.TheoremA(), {"optimizer": SGD()}, "optimizer is AdaGradNorm"),
        (theory.TheoremA(), {"optimizer": AdaGradNormSubclass()}, "optimizer is AdaGradNorm"),
        (theory.TheoremA(), {"optimizer": AdaGradNorm(clip=1)}, "clipping"),
        (theory.TheoremA(), {"optimizer": "ClippedAdaGradNorm"}, "clipping"),
        (theory.TheoremA(), {"optimizer": AdaGradNorm(schedule="Cosine")}, "schedule"),
        (theory.TheoremA(), {"optimizer": AdaGradNorm(projection=ng.optimizers.Box(-1, 1))}, "projection"),
        (theory.TheoremA(), {"start": ng.starts.Normal()}, "fixed start"),
        (theory.TheoremA(), {"start": [[1.0], [2.0]]}, "fixed start"),
        (theory.TheoremB(), {"optimizer": DelayedAdaGradNorm(1, 3.9)}, "b₀ ≥"),
        (theory.TunedSGDBound(), {"optimizer": SGD(0.51)}, "η ≤"),
        (theory.TunedSGDBound(), {"optimizer": TunedSGD(sigma0=0, sigma1=0)}, "η ≤"),
        (theory.WangBound(), {"optimizer": AdaGradNorm(b0=1e6)}, "C₁"),
        (theory.WardBound(), {}, "‖∇F‖ is bounded"),
        (theory.WardNoiseFreeBound(), {}, "no noise"),
        (theory.DefossezBound(), {"problem": Cauchy(), "optimizer": DefossezAdaGrad()}, "every draw"),
        (theory.DefossezBound(), {"problem": Cauchy(), "oracle": Sphere(), "optimizer": "Adam"}, "optimizer is"),
        (
            theory.DefossezBound(),
            {"problem": Cauchy(), "oracle": Sphere(), "optimizer": DefossezAdam(beta1=0.9)},
            "momentum",
        ),
    ],
)
def test_an_unmet_assumption_raises_and_is_named(bound, change, message):
    arguments = {"problem": DoubleWell(), "oracle": Gaussian(1, 1), "optimizer": AdaGradNorm()} | change
    with pytest.raises(theory.AssumptionError, match=message):
        bound.value(**arguments)
    assert message in bound.unmet(**arguments)


@pytest.mark.parametrize("name", ["TheoremA", "WangBound", "FawBound", "WardBound"])
@pytest.mark.filterwarnings("error")
def test_overflow_gives_an_infinite_bound(name):
    assert theory.Bound.from_spec(name).value(Cauchy(), Gaussian(1e200, 1e200), AdaGradNorm(1e200)) == math.inf


@pytest.mark.parametrize("options", [{"steps": 0}, {"steps": [10, 2.5]}, {"start": [1, 2, 3]}, {"start": math.nan}])
def test_bad_input_is_not_mistaken_for_an_unmet_assumption(options):
    with pytest.raises(ng.InputError, match=next(iter(options))):
        theory.TheoremA().unmet(QUADRATIC, Gaussian(), AdaGradNorm(), **options)


@pytest.mark.parametrize("delta", [0, 1, math.nan])
def test_delta_is_a_probability(delta):
    with pytest.raises(ng.InputError, match="delta"):
        theory.TheoremA(delta)


def test_only_a_user_defined_bound_on_draws_is_inherited():
    class Scaled(Sphere, abstract=True):
        def sample(self, g):
            g[0] *= 100

    class Declared(Scaled, abstract=True):
        def largest_draw(self, problem):
            return 6.0

    class Derived(Declared, abstract=True):
        pass

    bound, optimizer = theory.DefossezBound(), DefossezAdaGrad()
    assert "every draw" in bound.unmet(Cauchy(), Scaled(3, 4), optimizer)
    expected = bound.value(Cauchy(), Sphere(3, 4), optimizer)
    assert bound.value(Cauchy(), Batch(Derived(3, 4), 2), optimizer) == expected
