"""The instances on which the worst-case rate is attained."""

import numpy as np
import pytest

import noisygrad as ng
from noisygrad.optimizers import SGD, AdaGradNorm
from noisygrad.oracles import SignNoise, ZeroChainNoise
from noisygrad.problems import HuberRamp, SlowTail, ZeroChain


@pytest.mark.parametrize(("steps", "slope_sq"), [(100, 0.0552803704), (1000, 0.0163129453), (10_000, 0.0050493665)])
def test_adagrad_norm_never_leaves_the_ramp(steps, slope_sq):
    ramp = HuberRamp.for_adagrad_norm(steps)
    data = ng.simulate(ramp, SignNoise(), AdaGradNorm(), steps=steps, seeds=8).data
    np.testing.assert_allclose(data["grad_sq"], slope_sq, rtol=1e-8)
    np.testing.assert_allclose(data["gap"].sel(step=1), 1.0)


def test_sgd_reaches_the_end_of_the_ramp_at_the_horizon():
    ramp = HuberRamp.for_sgd(50, 0.1, L=2, Delta=3)
    data = ng.simulate(ramp, SignNoise(), SGD(0.1), steps=51, seeds=8).data
    np.testing.assert_allclose(data["grad_sq"].sel(step=slice(50)), 3 / (4.9 + 0.25))
    np.testing.assert_allclose(data["grad_sq"].sel(step=51), 0.8**2 * 3 / (4.9 + 0.25))


def test_ramp_for_a_long_horizon_matches_the_direct_sum():
    expected = np.sum(0.5 / np.sqrt(9 + 4 * np.arange(1, 3_000_000)))
    assert pytest.approx(expected, rel=1e-12) == HuberRamp.for_adagrad_norm(3_000_000, sigma0=2, eta=0.5, b0=3).H


def test_slow_tail_follows_gradient_flow():
    t = np.arange(1, 10**5)
    grad_sq = ng.simulate(SlowTail(0.1, dim=2), SignNoise(), AdaGradNorm(), steps=10**5, seeds=1).data["grad_sq"]
    # For large x, dx/ds = x^-(a + 1), for a time s that is the sum of the step sizes.
    x = (2.1 * np.sum(1 / np.sqrt(1 + t))) ** (1 / 2.1)
    assert float(grad_sq[0, -1]) == pytest.approx(x**-2.2, rel=0.01)


def test_scaled_chain_keeps_the_gradient_above_epsilon():
    chain, seed_count = ZeroChain.scaled(16, L=2, Delta=3), 512
    assert chain.epsilon**2 == pytest.approx(6 / (1824 * 16))
    assert chain.value(np.zeros(16)) - chain.lower_bound <= 3
    assert ZeroChainNoise().variance(chain).sigma0 ** 2 <= 0.01102 * 6
    record = ["w", "min_grad_sq"]
    data = ng.simulate(chain, ZeroChainNoise(), SGD(0.5), steps=chain.horizon, seeds=seed_count, record=record).data
    last = data.isel(step=-1)
    unfinished = last["w"].values[:, -1] == 0
    ratios = last["min_grad_sq"].values[unfinished] / chain.epsilon**2
    assert unfinished.mean() >= 1 - 1 / np.e
    assert ((ratios > 1) & (ratios <= np.e * (1 + 1e-12))).all()
    nonzero_counts = np.count_nonzero(last["w"], axis=1)
    assert 1 < nonzero_counts.mean() <= chain.horizon / 16 + 4 * nonzero_counts.std() / np.sqrt(seed_count)
