import numpy as np
import pytest

from noisygrad.optimizers import SGD
from noisygrad.problems import Quadratic


@pytest.mark.parametrize("create_part", [lambda k: SGD(schedule=lambda t: k), lambda k: Quadratic(np.array([1.0, k]))])
def test_parts_that_differ_in_a_function_or_an_array_do_not_collide(create_part):
    """Collisions make a sweep over such values take time quadratic in its cells."""
    parts = [create_part(k) for k in range(100)]
    assert len(set(map(hash, parts))) == 100
    assert [hash(part.replace()) for part in parts] == list(map(hash, parts))
