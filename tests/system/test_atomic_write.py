import errno
import os
from contextlib import contextmanager

import pytest

import noisygrad as ng
from noisygrad.cli import main
from noisygrad.system.atomic_write import write_atomically

resource = pytest.importorskip("resource")


@contextmanager
def limit_file_size(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture(scope="module")
def result():
    return ng.simulate(ng.problems.DoubleWell(2), "Gaussian", "SGD", steps=2, seeds=16, record=["w", "grad_sq"])


@ng.claim("One is at most two")
def check_trivial_claim(trial):
    trial.check("one", 1.0, at_most=2)


def save_figure(result, path):
    ng.plots.save(ng.plots.figure()[0], path)


WRITERS = {
    "result.nc": lambda result, path: result.save(path, overwrite=True),
    "table.csv": lambda result, path: result.to_csv(path),
    "figure.png": save_figure,
    "figure.pdf": save_figure,
    "cloud.gif": lambda result, path: ng.plots.animate(result, path),
    "cloud.html": lambda result, path: ng.plots.animate(result, path),
    "report.json": lambda result, path: ng.verify(check_trivial_claim, out=path.parent),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_failed_write_keeps_the_old_file_and_names_it(result, tmp_path, name):
    (path := tmp_path / name).write_text("old")
    with pytest.raises(OSError, match=name) as failure, limit_file_size(100):
        WRITERS[name](result, path)
    assert failure.value.errno == errno.EFBIG
    assert path.read_text() == "old" and os.listdir(tmp_path) == [name]


def test_a_failed_report_replaces_neither_file_and_does_not_exit_1(tmp_path, capsys):
    source = 'import noisygrad as ng\nown = ng.claim("True")(lambda trial: trial.check("one", 1.0, at_most=2))'
    (tmp_path / "own.py").write_text(source)
    paths = [tmp_path / "report.json", tmp_path / "report.html"]
    for path in paths:
        path.write_text("old")
    with limit_file_size(2000):  # enough for the JSON only
        status = main(["verify", str(tmp_path / "own.py"), "--out", str(tmp_path)])
    assert status == 3 and "report.html" in capsys.readouterr().err
    assert [path.read_text() for path in paths] == ["old", "old"]


def test_a_symbolic_link_and_the_permissions_are_kept(tmp_path):
    (target := tmp_path / "target").write_text("old")
    target.chmod(0o640)
    (link := tmp_path / "link").symlink_to(target)
    write_atomically(link, b"new")
    assert link.is_symlink() and target.read_text() == "new" and target.stat().st_mode & 0o777 == 0o640


def test_a_special_file_is_not_replaced(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with pytest.raises(OSError, match="pipe"):
        write_atomically(path, b"new")
    assert path.is_fifo()
