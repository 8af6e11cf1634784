import csv
import json
import pickle
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr

import noisygrad as ng
from noisygrad.reporting.csv_export import write_csv
from noisygrad.storage import netcdf
from noisygrad.storage.checksum import append_checksum
from noisygrad.storage.result_file import save_result

FIXTURES = Path(__file__).parent
LABELS = ["a/b.c", "Müller η=½", '=HYPERLINK("x")', "-1", "two\nlines, 100%"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "résultat 1.nc"


@pytest.fixture(scope="module")
def result(small_arguments):
    return ng.simulate(**small_arguments)


@pytest.fixture(scope="module")
def labelled(small_arguments):
    optimizers = {label: ng.optimizers.SGD(0.01 * (k + 1)) for k, label in enumerate(LABELS)}
    over = {"a/b.c.eta": [0.1, 0.2], '=HYPERLINK("x").clip': [1, 2], "steps": [10, 37]}
    return ng.simulate(**small_arguments | {"optimizer": optimizers, "over": over, "record": "gap"})


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"keep": "summary", "seeds": 5000, "record": ["step_size", "gap"], "over": {"sigma1": [0, 1]}},
        {"optimizer": "AdaGradNorm", "seeds": [2**64 - 1, 3], "start": [1, 2, 3]},
        {"record": ["w", "gap"], "over": {"dim": [2, 3], "start": [1, ng.starts.Normal()]}},
        {"optimizer": ng.optimizers.Momentum(schedule="InverseSqrt"), "over": {"nesterov": [False, True]}},
        {"over": {"oracle": ["Gaussian", {"name": "Batch", "oracle": "Gaussian"}]}, "at": range(1, 38)},
    ],
)
def test_a_result_survives_a_round_trip(small_arguments, path, assert_results_equal, monkeypatch, change):
    monkeypatch.setattr(netcdf, "_SLAB_VALUES", 700)
    result = ng.simulate(**small_arguments | change)
    save_result(result, path)
    loaded = ng.load(path)
    assert_results_equal(result, loaded)
    assert repr(loaded) == repr(result) and loaded.paths == result.paths
    for metric in result.study.metrics:
        xr.testing.assert_identical(loaded.estimate(metric), result.estimate(metric))
    assert_results_equal(result, ng.simulate(**loaded.study.arguments()))


def test_plain_xarray_opens_it(result, path):
    save_result(result, path)
    plain = xr.load_dataset(path)
    xr.testing.assert_equal(plain["gap"], result.data["gap"].drop_vars("calls"))
    assert plain.attrs["noisygrad_format"] == 2
    assert json.loads(plain.attrs["versions"])["numpy"] == np.__version__
    assert json.loads(plain.attrs["study"])["oracle"]["parameters"] == {"sigma0": 1.0, "sigma1": 2.0}


def test_labels_may_contain_any_character(labelled, path):
    save_result(labelled, path)
    xr.testing.assert_identical(ng.load(path).data, labelled.data)
    assert xr.load_dataset(path)["gap"].dims[:3] == ("optimizer", "a%2Fb.c.eta", '_=HYPERLINK("x").clip')


def test_csv_has_exact_values_and_escapes_spreadsheet_formulas(labelled, tmp_path):
    write_csv(labelled, tmp_path / "e.csv")
    with open(tmp_path / "e.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0])[:7] == ["metric", "optimizer", "a/b.c.eta", '\'=HYPERLINK("x").clip', "steps", "step", "mean"]
    assert len(rows) == 5 * 2 * 2 * (3 + 5)
    assert [row["optimizer"] for row in rows[::32]] == [*LABELS[:2], f"'{LABELS[2]}", "'-1", LABELS[4]]
    assert float(rows[-1]["mean"]) == labelled.estimate()["mean"].values.flat[-1]


def test_csv_never_replaces_a_result(result, path):
    result.save(path)
    with pytest.raises(ng.InputError, match="must end in"):
        result.to_csv(path)


def test_large_arrays_are_stored_once_and_outside_the_description(small_arguments, path):
    start = np.random.default_rng(0).normal(size=(500, 200))
    problem = ng.problems.Quadratic(np.linspace(0.1, 1, 200))
    result = ng.simulate(
        **small_arguments | {"problem": problem, "start": start, "seeds": 500, "at": 37, "record": "gap"}
    )
    save_result(result, path)
    assert len(xr.load_dataset(path).attrs["study"]) < 2000 and path.stat().st_size < 1.3 * start.nbytes
    loaded = ng.load(path).study
    assert loaded.problem == problem and (loaded.cells[1].start == start).all()


def simulate_user_defined_parts():
    class Bowl(ng.problems.Coordinatewise):
        curvature: float = 2.0
        minimum = 0.0

        @property
        def L(self):
            return self.curvature

        def term(self, x):
            return self.curvature * x * x / 2

        def derivative(self, x):
            return self.curvature * x

    class FirstCoordinate(ng.Metric):
        def measure(self, w):
            return w[0]

    optimizers = {"décay": ng.optimizers.SGD(0.4, schedule=lambda t: t**-0.1), "tuned": ng.optimizers.TunedSGD()}
    return ng.simulate(
        Bowl(2),
        ng.oracles.Gaussian(1.0, 2.0),
        optimizers,
        steps=20,
        seeds=200,
        at=[1, 20],
        record=["grad_sq", FirstCoordinate()],
    )


def test_user_defined_parts_load_as_data_in_a_process_that_lacks_them(path):
    save_result(result := simulate_user_defined_parts(), path)
    script = "import pickle, sys, noisygrad as ng; r = ng.load(sys.argv[1]); "
    script += "pickle.dump((repr(r), r.estimate('grad_sq'), r.data, r), sys.stdout.buffer)"
    text, estimate, data, loaded = pickle.loads(subprocess.check_output([sys.executable, "-c", script, path]))
    assert "Bowl(dim=2, curvature=2.0)" in text
    xr.testing.assert_identical(estimate, result.estimate("grad_sq"))
    xr.testing.assert_identical(data, result.data)
    assert loaded.study.problem.L == 2.0
    with pytest.raises(ng.InputError, match="contains no code"):
        ng.simulate(**loaded.study.arguments())
    save_result(loaded, path)
    xr.testing.assert_identical(ng.load(path).estimate("grad_sq"), estimate)


@pytest.mark.parametrize("name", ["runs", "summary"])
@pytest.mark.parametrize("directory", ["format1", "format2"])
def test_files_of_every_format_keep_their_numbers(directory, name, tmp_path):
    """These fixtures must never be regenerated."""
    write_csv(ng.load(FIXTURES / directory / f"{name}.nc"), tmp_path / "now.csv")
    actual, expected = (
        np.genfromtxt(file, delimiter=",", skip_header=1, usecols=range(2, 9), encoding="utf-8-sig")
        for file in (tmp_path / "now.csv", FIXTURES / directory / f"{name}.csv")
    )
    assert not np.isnan(expected).any()
    np.testing.assert_allclose(actual, expected, rtol=1e-12)


def test_saving_never_overwrites_a_different_file(small_arguments, result, path):
    path.write_text("notes")
    with pytest.raises(ng.InputError, match=r"not a noisygrad result.*overwrite"):
        save_result(result, path)
    save_result(result, path, overwrite=True)
    save_result(result, path)
    save_result(ng.simulate(**small_arguments | {"seeds": 200}), path)
    with pytest.raises(ng.InputError, match="200 seeds"):
        save_result(result, path)


def set_attribute(path, name, value):
    with h5py.File(path, "r+") as file:
        file.attrs[name] = value
    append_checksum(path)


def flip_a_stored_bit(path):
    with h5py.File(path) as file:
        offset = file["gap"].id.get_chunk_info(0).byte_offset
    content = bytearray(path.read_bytes())
    content[offset + 9] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("corrupt_file", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "truncated"),
        (lambda path: path.write_bytes(path.read_bytes()[:500]), "truncated"),
        (flip_a_stored_bit, "damaged"),
        (lambda path: path.write_bytes(pickle.dumps([1])), "not a noisygrad result"),
        (lambda path: xr.Dataset({"a": 1}).to_netcdf(path, engine="h5netcdf"), "not a noisygrad result"),
        (lambda path: set_attribute(path, "noisygrad_format", 3), "format version 3"),
        (lambda path: set_attribute(path, "study", "{}"), "damaged"),
        (Path.unlink, "No such file"),
    ],
)
def test_an_unloadable_file_raises_a_specific_error(result, path, corrupt_file, message):
    save_result(result, path)
    corrupt_file(path)
    with pytest.raises(ng.InputError, match=message):
        ng.load(path)
