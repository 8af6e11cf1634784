import numpy as np
import pytest
from scipy import stats

import noisygrad as ng
from noisygrad.engine import Ensemble, Program
from noisygrad.engine.program import Stream
from noisygrad.engine.runtime.job import hash_stream_name

MASK = 2**64 - 1
GOLDEN = 0x9E3779B97F4A7C15


def generate_splitmix(state):
    while True:
        state = z = (state + GOLDEN) & MASK
        z = ((z ^ (z >> 30)) * 0xBF58476D1CE4E5B9) & MASK
        z = ((z ^ (z >> 27)) * 0x94D049BB133111EB) & MASK
        yield z ^ (z >> 31)


def rotate_left(x, k):
    return ((x << k) | (x >> (64 - k))) & MASK


def generate_xoshiro(s):
    while True:
        yield (rotate_left((s[0] + s[3]) & MASK, 23) + s[0]) & MASK
        t = (s[1] << 17) & MASK
        s[2] ^= s[0]
        s[3] ^= s[1]
        s[1] ^= s[2]
        s[0] ^= s[3]
        s[2] ^= t
        s[3] = rotate_left(s[3], 45)


def read_values(generator, count):
    return [next(generator) for _ in range(count)]


def generate_reference_bits(seed, is_normal, count):
    start = next(generate_splitmix(seed)) ^ hash_stream_name(Stream(is_normal, "oracle", 1, False))
    return read_values(generate_xoshiro(read_values(generate_splitmix(start), 4)), count)


class Normals(ng.oracles.Oracle):
    def sample(self, g, z):
        ng.engine.copy_vector(g, z)


class Uniforms(ng.oracles.Oracle):
    def sample(self, g, u):
        ng.engine.copy_vector(g, u)


def collect_draws(oracle, seeds, dim, steps=1):
    """Indexed by (step, seed, coordinate)."""
    draw = oracle.bind(ng.problems.Quadratic(1.0, dim), seeds)
    return np.array([draw(np.zeros(dim)) for _ in range(steps)])


def draw_from_state(oracle, words, count):
    program = Program(count, steps=3)
    oracle.add_sample(program, ng.problems.Quadratic(1.0, count), program.grad_sq)
    ensemble = Ensemble([program], range(1), pausable=True)
    ensemble.advance(2)
    state = ensemble.snapshot()
    state["generators0"][0, 0, :4] = np.array(words, np.uint64)
    ensemble.restore(state)
    ensemble.advance(3)
    return ensemble.read(program.g)[0]


PUBLISHED_XOSHIRO = [
    41943041, 58720359, 3588806011781223, 3591011842654386, 9228616714210784205, 9973669472204895162,
    14011001112246962877, 12406186145184390807, 15849039046786891736, 10450023813501588000,
]  # fmt: skip


def test_the_references_give_the_published_vectors():
    assert read_values(generate_xoshiro([1, 2, 3, 4]), 10) == PUBLISHED_XOSHIRO
    assert read_values(generate_splitmix(1477776061723855037), 3) == [
        1985237415132408290,
        2979275885539914483,
        13511426838097143398,
    ]


def test_the_engine_gives_the_published_xoshiro_vector():
    assert [int(u * 2**52) for u in draw_from_state(Uniforms(), [1, 2, 3, 4], 10)] == [
        x >> 12 for x in PUBLISHED_XOSHIRO
    ]


@pytest.mark.parametrize("seed", [0, 1, 2**32, 2**64 - 1])
def test_uniforms_follow_the_reference_from_the_seed(seed):
    expected = [((bits >> 12) + 0.5) / 2**52 for bits in generate_reference_bits(seed, False, 21)]
    assert collect_draws(Uniforms(), [seed], dim=7, steps=3).ravel().tolist() == expected


def test_normals_are_box_muller_and_none_is_discarded():
    bits = np.array(generate_reference_bits(5, True, 3 * 3333 + 1), np.uint64)
    radius = np.sqrt(-2 * np.log((((bits >> np.uint64(32)) | np.uint64(1)).astype(np.float32).astype(float)) / 2**32))
    angle = bits.astype(np.uint32).astype(np.int32) * (np.pi / 2 / 2**31)
    sign = 1 - 2.0 * (bits & np.uint64(1))
    expected = np.column_stack([radius * np.sin(angle), sign * radius * np.cos(angle)]).ravel()
    actual = collect_draws(Normals(), [5], dim=3333, steps=6).ravel()
    assert (abs(actual - expected[: len(actual)]) <= 1e-6 * np.maximum(1, radius.repeat(2)[: len(actual)])).all()


def test_normals_reach_six_and_a_half_sigma():
    assert abs(draw_from_state(Normals(), [0, 1, 0, 0], 2)).max() > 6.5  # this state's first output is 0


@pytest.fixture(scope="module")
def normals():
    return collect_draws(Normals(), 4096, dim=33, steps=64)


@pytest.mark.parametrize("order", [1, 2, 3, 4, 6])
def test_normal_moments(normals, order):
    moment = stats.norm.moment(order)
    stderr = np.sqrt((stats.norm.moment(2 * order) - moment**2) / normals.size)
    assert abs(np.mean(np.prod([normals] * order, axis=0)) - moment) < 4 * stderr


@pytest.mark.parametrize("level", [0.01, 1, 2, 3, 4, 4.5])
@pytest.mark.parametrize("side", [1, -1])
def test_normal_tails(normals, level, side):
    assert stats.binomtest(int((side * normals > level).sum()), normals.size, stats.norm.sf(level)).pvalue > 1e-4


@pytest.mark.parametrize("axis", [0, 1, 2], ids=["steps", "seeds", "coordinates"])
@pytest.mark.parametrize("lag", [1, 2, 16])
def test_normals_and_their_squares_are_uncorrelated(normals, axis, lag):
    for values in (normals, (normals**2 - 1) / np.sqrt(2)):
        along = np.moveaxis(values, axis, 0)
        products = along[lag:] * along[:-lag]
        assert abs(products.mean()) < 4 / np.sqrt(products.size)


def test_seeds_far_apart_are_uncorrelated():
    near, far = (collect_draws(Normals(), range(first, first + 512), dim=200) for first in (0, 2**32))
    assert abs((near * far).mean()) < 4 / np.sqrt(near.size)


@pytest.mark.parametrize("start", [ng.starts.Normal(2.0, 3.0), ng.starts.Uniform(-1.0, 5.0)], ids=repr)
def test_a_random_start_has_its_distribution_and_is_independent_of_the_noise(start):
    problem = ng.problems.Quadratic(1.0, 3)
    w = ng.simulate(problem, "Gaussian", "SGD", start=start, steps=1, seeds=8192, record="w").data["w"].values[:, 0]
    distribution = stats.norm(2, 3) if isinstance(start, ng.starts.Normal) else stats.uniform(-1, 6)
    assert stats.kstest(w.ravel(), distribution.cdf).pvalue > 1e-4
    for oracle in (Normals(), Uniforms()):
        assert abs(np.corrcoef(w.ravel(), collect_draws(oracle, 8192, dim=3).ravel())[0, 1]) < 4 / np.sqrt(w.size)
