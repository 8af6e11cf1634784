import functools
import os
import subprocess
import sys
import types

import pytest

from noisygrad.engine.kernels.fingerprint import CodeFingerprint

SOURCE = """
import functools, logging, threading
import numpy as np
import noisygrad as ng

TABLE, WEIGHTS, NAMES = {"rate": [1, 2]}, np.arange(3.0), {"a", "b", "c"}
LOG, LOCK = logging.getLogger("study"), threading.Lock()

class Settings:
    def __init__(self, size):
        self.size = size

SETTINGS = Settings(5)

@functools.cache
def helper(x, power=2):
    return x**power + (helper(x - 1) if x else 0)

class Base(ng.problems.Coordinatewise, abstract=True):
    def term(self, x):
        return 7 * x * x

class UserProblem(Base):
    L = 14.0

    @property
    def start(self):
        with LOCK:
            LOG.debug(len(NAMES))
        return TABLE["rate"][1] + WEIGHTS.sum() + SETTINGS.size

    def derivative(self, x):
        return super().term(x) + np.sin(x) + helper(x)
"""


def compute_digest(source):
    exec(source, namespace := {"__name__": "__main__"})
    return CodeFingerprint(namespace["UserProblem"]).digest


@pytest.mark.parametrize(
    "edit",
    [
        ("7 * x", "8 * x"),
        ("L = 14.0", "L = 15.0"),
        ("[1, 2]", "[1, 3]"),
        ("arange(3.0)", "arange(4.0)"),
        ("Settings(5)", "Settings(6)"),
        ("power=2", "power=3"),
        ("np.sin", "np.cos"),
        ('"c"', '"d"'),
    ],
)
def test_any_edit_reachable_from_a_part_changes_its_digest(edit):
    assert compute_digest(SOURCE.replace(*edit)) != compute_digest(SOURCE)


def test_the_digest_ignores_comments_and_the_hash_seed():
    script = f"{SOURCE}\nfrom noisygrad.engine.kernels.fingerprint import CodeFingerprint\n"
    script += "print(CodeFingerprint(UserProblem).digest)"
    other = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": "1"}, text=True)
    assert other.strip() == compute_digest(SOURCE) == compute_digest(f"# moved down\n\n{SOURCE}")


def test_the_members_of_a_module_passed_as_a_default_are_hashed():
    module = types.ModuleType("settings")

    def compute_factor(t, settings=module):
        return t**settings.exponent

    module.exponent = 1
    digest = CodeFingerprint(compute_factor).digest
    module.exponent = 2
    assert CodeFingerprint(compute_factor).digest != digest


def test_partial_functions_and_closures_are_hashed():
    def compute_power(t, exponent):
        return t**exponent

    def make_closure(exponent):
        return lambda t: t**exponent

    for make in (make_closure, lambda exponent: functools.partial(compute_power, exponent=exponent)):
        assert CodeFingerprint(make(1)).digest == CodeFingerprint(make(1)).digest != CodeFingerprint(make(2)).digest
