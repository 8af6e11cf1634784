import noisygrad as ng
from noisygrad.system.built_in import PACKAGE_DIRECTORY, is_built_in_file, is_built_in_module


def test_a_package_whose_name_has_the_same_prefix_is_not_built_in():
    assert is_built_in_module(ng.dot.__module__) and is_built_in_file(ng.dot.__code__.co_filename)
    assert not is_built_in_module("noisygrad_extras.rules")
    assert not is_built_in_file(f"{PACKAGE_DIRECTORY}_extras/rules.py")
