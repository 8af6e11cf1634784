"""Collection and set-up of the examples in docstrings."""

import importlib

import numpy as np
import pytest

import noisygrad as ng


@pytest.fixture(autouse=True)
def _prepare_doctest(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace.update(ng=ng, np=np)
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))


def pytest_ignore_collect(collection_path):
    """Skip modules that have no tests or doctests. Collecting imports them, and some need an optional dependency."""
    if collection_path.suffix == ".py" and not collection_path.name.startswith("test_"):
        return b">>> " not in collection_path.read_bytes() or None
    return None


def pytest_collect_file(file_path, parent):
    """Import a package module before pytest does. Its importlib mode can execute one twice, duplicating its classes."""
    package_directory = parent.config.rootpath / "noisygrad"
    if file_path.suffix == ".py" and file_path.is_relative_to(package_directory):
        components = file_path.relative_to(package_directory.parent).with_suffix("").parts
        importlib.import_module(".".join(components).removesuffix(".__init__"))
