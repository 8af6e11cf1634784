import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from noisygrad.theory.compensation import assign_compensation_sets


def assign_greedily(is_good, n):
    """The assignment as the lemma states it."""
    steps, limit, sets = range(1, len(is_good) + 1), math.inf, {}
    for t in reversed([t for t in steps if not is_good[t - 1]]):
        earlier = [u for u in steps if is_good[u - 1] and u < min(t, limit)]
        sets[t] = earlier[-n:] if n else []
        limit = min(sets[t], default=-math.inf)
    return sets


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([True, True, True, False]), min_size=1, max_size=60), st.integers(0, 5))
def test_matches_the_reference_greedy_rule_and_satisfies_lemma_11(is_good, n):
    compensated_time, sets = assign_compensation_sets(np.array(is_good), n), assign_greedily(is_good, n)
    assert set(compensated_time) <= {0, *sets}
    for t, good_times in sets.items():
        assert (np.flatnonzero(compensated_time == t) + 1).tolist() == good_times
        if n:
            assert t - (good_times[0] if len(good_times) == n else 0) <= n * len(sets)
