"""A saved result describes the code and the data that ran, and is never extended by other code or data."""

import functools
import itertools
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import noisygrad as ng
from noisygrad.system import package_digest

NO_NOISE = ng.oracles.Gaussian(0, 0)
SGD = ng.optimizers.SGD(0.1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.nc"


@pytest.fixture
def package_copy(tmp_path, monkeypatch):
    """A copy of the source files, which the package digest reads in place of the real ones."""
    directory = shutil.copytree(Path(ng.__file__).parent, tmp_path / "copy", ignore=shutil.ignore_patterns("*.pyc"))
    monkeypatch.setattr(package_digest, "PACKAGE_DIRECTORY", directory)
    return directory


def simulate_one_update(problem, optimizer=SGD, **options):
    return ng.simulate(problem, NO_NOISE, optimizer, **{"steps": 2, "seeds": 2, "record": "w"} | options)


def get_final_iterate(result):
    return result.values["w"][0, -1, :, -1].tolist()


def test_an_edit_to_built_in_code_prevents_an_extension(small_arguments, path, package_copy, monkeypatch):
    ng.simulate(**small_arguments, path=path)
    (package_copy / "plots/added.py").write_text("COLOR = 1")
    ng.simulate(**small_arguments | {"seeds": 101}, path=path)
    source = package_copy / Path(sys.modules[type(SGD).__module__].__file__).relative_to(Path(ng.__file__).parent)
    source.write_text(source.read_text(encoding="utf-8").replace("self.eta", "2 * self.eta"), encoding="utf-8")
    monkeypatch.setattr(package_digest, "_DIGEST_AT_IMPORT", package_digest._hash_source_files())  # as after a restart
    with pytest.raises(ng.InputError, match="built-in code has changed"):
        ng.simulate(**small_arguments | {"seeds": 102}, path=path)


def test_a_process_whose_source_was_edited_matches_neither_build(package_copy):
    original = package_digest.compute_package_digest()
    (package_copy / "new_package").mkdir()
    (package_copy / "new_package/moved.py").write_text("FACTOR = 2")
    assert len({original, package_digest.compute_package_digest(), package_digest._hash_source_files()}) == 3


def test_a_patched_built_in_prevents_an_extension(small_arguments, path, monkeypatch):
    ng.simulate(**small_arguments, path=path)
    monkeypatch.setattr(ng.optimizers.SGD, "step", functools.wraps(ng.optimizers.SGD.step)(lambda self, w, g: self.eta))
    with pytest.raises(ng.InputError, match=r"SGD\.step has changed"):
        ng.simulate(**small_arguments | {"seeds": 200}, path=path)


class Linear(ng.problems.Problem, abstract=True):
    dim = 2

    def grad(self, w, g):
        for i in range(len(w)):
            g[i] = self.slopes[i]


class FromCachedProperty(Linear):
    file: str

    @functools.cached_property
    def slopes(self):
        return np.load(self.file)

    @property
    def unused(self):
        pytest.fail("A property that no kernel function reads was evaluated")


class FromProperty(Linear):
    file: str

    @property
    def slopes(self):
        return np.load(self.file)


class FromPostInit(Linear):
    file: str

    def __post_init__(self):
        super().__post_init__()
        object.__setattr__(self, "slopes", np.load(self.file))


class FromDataOverride(ng.problems.LeastSquares):
    file: str = ""

    @functools.cached_property
    def data(self):
        return np.diag(np.load(self.file)), np.zeros(2)


class FromParameter(Linear):
    slopes: object
    settings: object = None


class FileSchedule(ng.optimizers.Schedule):
    file: str

    @functools.cached_property
    def table(self):
        return {"factors": np.load(self.file)}

    def factor(self, t, steps):
        return self.table["factors"][0]


class FileStepSize(ng.optimizers.Optimizer):
    file: str

    def resolve(self, problem, oracle, steps):
        return ng.optimizers.SGD(np.load(self.file)[0] / 10)


@pytest.mark.parametrize(
    "make_parts",
    [
        lambda file: (FromCachedProperty(file), SGD),
        lambda file: (FromProperty(file), SGD),
        lambda file: (FromPostInit(file), SGD),
        lambda file: (FromDataOverride(file=file, dim=2), SGD),
        lambda file: (FromParameter([1.0, 1.0]), SGD.replace(schedule=FileSchedule(file))),
        lambda file: (FromParameter([1.0, 1.0]), FileStepSize(file)),
    ],
    ids=["cached_property", "property", "post_init", "inherited reader", "schedule", "resolve"],
)
def test_an_edited_data_file_is_a_different_study(path, computed_steps, make_parts):
    np.save(file := str(path.with_name("data.npy")), [1.0, 1.0])
    result = simulate_one_update(*make_parts(file))
    np.save(file, [2.0, 2.0])
    result.save(path)
    for seeds in (2, 3):
        with pytest.raises(ng.InputError, match=r"code or data that the runs read through F.* has changed"):
            simulate_one_update(*make_parts(file), seeds=seeds, path=path)
    np.save(file, [1.0, 1.0])
    extended = simulate_one_update(*make_parts(file), seeds=3, path=path)
    assert get_final_iterate(extended) == get_final_iterate(result) != [1, 1]
    assert sum(computed_steps) == 2


def test_a_property_that_changes_during_a_study_is_rejected(path):
    counter = itertools.count(1.0)

    class Drifting(Linear):
        @property
        def slopes(self):
            return np.full(2, next(counter))

    with pytest.raises(ng.PartError, match=r"Drifting\.slopes returned different values"):
        simulate_one_update(Drifting(), path=path)


@pytest.mark.parametrize("container", [np.array, list])
def test_arguments_that_change_after_the_run_are_saved_as_they_ran(path, container):
    slopes, start, swept, seeds, at = map(container, ([1.0, 2.0], [1.0, 1.0], [1.0, 2.0], [4, 9], [1, 2]))
    settings = {"nested": [container([1.0])]}
    over = {"slopes": [swept]}
    result = simulate_one_update(FromParameter(slopes, settings), start=start, seeds=seeds, at=at, over=over)
    for argument in (slopes, start, swept, seeds, at, settings["nested"][0]):
        argument[0] *= 5
    settings["added"] = 1
    result.study.arguments()["over"]["slopes"].clear()
    result.save(path)
    study = ng.load(path).study
    saved = study.problem.slopes, study.start, study.over["slopes"][0], study.cells[0].problem.slopes, study.seeds
    assert list(map(list, saved)) == [[1, 2], [1, 1], [1, 2], [1, 2], [4, 9]] and study.at.tolist() == [1, 2]
    assert list(study.problem.settings) == ["nested"] and study.problem.settings["nested"][0][0] == 1


def test_a_read_only_array_is_copied_too():
    view = (curvatures := np.ones(2))[:]
    curvatures.flags.writeable = False
    problem = ng.problems.Quadratic(curvatures)
    view *= 5
    assert problem == ng.problems.Quadratic([1, 1])


def test_parameters_and_runs_cannot_be_modified_in_place():
    problem = FromParameter([1.0, 2.0], {"weights": np.ones(2)})
    assert problem == pickle.loads(pickle.dumps(problem))
    with pytest.raises(TypeError, match="immutable"):
        problem.slopes[0] = 5
    with pytest.raises(TypeError, match="immutable"):
        problem.settings.clear()
    synthetic_features = ng.problems.LeastSquares().A
    for array in (problem.settings["weights"], synthetic_features, simulate_one_update(problem).data["w"]):
        with pytest.raises(ValueError, match="read-only"):
            array *= 5


def test_a_callable_object_is_saved_with_the_state_that_ran(path):
    class Constant:
        value = 1.0

        def __call__(self, t):
            return self.value

    problem, optimizer = FromParameter([1.0, 1.0]), SGD.replace(schedule=(schedule := Constant()))
    result = simulate_one_update(problem, optimizer)
    schedule.value = 2.0
    result.save(path)
    with pytest.raises(ng.InputError, match="has changed"):
        simulate_one_update(problem, optimizer, path=path)


SET_LITERAL_SCRIPT = """
import noisygrad as ng
from noisygrad.storage.identity import Identity

class UserOptimizer(ng.optimizers.Optimizer):
    mode: str = "a"

    def resolve(self, problem, oracle, steps):
        return ng.optimizers.SGD(0.1 if self.mode in {"a", "b", "c", "d", "e"} else 0.2)

print(Identity.from_study(ng.Study("DoubleWell", "Gaussian", UserOptimizer())))
"""


def test_a_set_literal_has_the_same_identity_under_every_hash_seed():
    first, second = (
        subprocess.check_output([sys.executable, "-c", SET_LITERAL_SCRIPT], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second
