import errno
import os
import pickle
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

import noisygrad as ng
from noisygrad.execution import journal, worker
from noisygrad.execution.accumulator import create_accumulator
from noisygrad.execution.task import CHUNK_SIZE
from noisygrad.storage import identity

FOR_EACH_KEEP = pytest.mark.parametrize("keep", ["runs", "summary"])
# A summary file has 11 variables for each metric, and creating them takes most of a test's time.
RECORD_BY_KEEP = {"runs": None, "summary": ["min_grad_sq", "avg_grad_sq"]}
FACTOR = 0.5


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.nc"


def interrupt_study(monkeypatch, arguments, path, after):
    compute, count = worker.compute_task, iter(range(after))

    def compute_or_interrupt(*task_arguments):
        if next(count, None) is None:
            raise KeyboardInterrupt
        return compute(*task_arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as interruption:
        patch.setattr(worker, "compute_task", compute_or_interrupt)
        ng.simulate(**arguments, path=path)
    return interruption.value


@FOR_EACH_KEEP
def test_more_seeds_optimizers_and_values_compute_only_what_is_new(
    small_arguments, path, computed_steps, assert_results_equal, keep
):
    first = small_arguments | {"seeds": CHUNK_SIZE + 10, "keep": keep, "record": RECORD_BY_KEEP[keep]}
    ng.simulate(**first, path=path)
    more = {
        "tuned": ng.optimizers.TunedSGD(),
        "renamed": small_arguments["optimizer"]["sgd"],
        "b": ng.optimizers.AdaGradNorm(),
    }
    recomputed = 10 if keep == "summary" else 0  # a summary's incomplete last chunk
    for change, new_runs in [
        ({}, 0),
        ({"seeds": 2 * CHUNK_SIZE + 3}, 2 * (CHUNK_SIZE - 7 + recomputed)),
        ({"optimizer": more}, 2 * CHUNK_SIZE + 3),
        ({"over": {"sigma1": [0.5, 2]}}, 3 * (2 * CHUNK_SIZE + 3)),
    ]:
        computed_steps.clear()
        result = ng.simulate(**(first := first | change), path=path)
        assert sum(computed_steps) == new_runs * small_arguments["steps"]
        assert_results_equal(result, ng.simulate(**first))
        assert_results_equal(result, ng.load(path))
    assert os.listdir(path.parent) == [path.name]


def test_listed_seeds_with_per_seed_starts_can_be_extended(small_arguments, path, computed_steps, assert_results_equal):
    seeds, start = [9, 2**63 + 5, 4, 7], np.arange(12.0).reshape(4, 3)
    ng.simulate(**small_arguments | {"seeds": seeds[:3], "start": start[:3]}, path=path)
    computed_steps.clear()
    arguments = small_arguments | {"seeds": seeds, "start": start}
    assert_results_equal(ng.simulate(**arguments, path=path), ng.simulate(**arguments))
    assert sum(computed_steps) == 2 * small_arguments["steps"]


@FOR_EACH_KEEP
def test_the_journal_resumes_from_its_state_at_any_write(
    small_arguments, path, frequent_pauses, computed_steps, assert_results_equal, monkeypatch, keep
):
    schedule = ng.optimizers.Cosine()
    optimizers = small_arguments["optimizer"] | {"adagrad": ng.optimizers.AdaGradNorm(schedule=schedule)}
    arguments = small_arguments | {
        "optimizer": optimizers,
        "seeds": 3 * CHUNK_SIZE + 5,
        "steps": 12,
        "at": [1, 5, 12],
        "keep": keep,
        "record": RECORD_BY_KEEP[keep],
    }
    snapshots, sync = [], os.fsync

    def copy_then_sync(descriptor):
        snapshots.append((shutil.copytree(path.parent / "a", path.parent / str(len(snapshots))), sum(computed_steps)))
        sync(descriptor)

    (path.parent / "a").mkdir()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", copy_then_sync)
        uninterrupted = ng.simulate(**arguments, path=path.parent / "a/r.nc", threads=2)
    total, largest = sum(computed_steps), max(computed_steps)
    assert len(snapshots) > 5
    assert max(len(list(directory.glob("*/*.npz"))) for directory, _ in snapshots) <= 6, "superseded segments were kept"
    for directory, done in snapshots[1::2] + snapshots[-1:]:
        computed_steps.clear()
        assert_results_equal(uninterrupted, ng.simulate(**arguments, path=directory / "r.nc", threads=1))
        assert sum(computed_steps) <= total - done + 4 * largest
        assert os.listdir(directory) == ["r.nc"]
    assert sum(computed_steps) == 0


@FOR_EACH_KEEP
def test_an_interrupted_study_resumes_as_a_larger_one(
    small_arguments, path, frequent_pauses, computed_steps, assert_results_equal, monkeypatch, keep
):
    arguments = small_arguments | {"seeds": CHUNK_SIZE + 100, "keep": keep, "record": RECORD_BY_KEEP[keep]}
    interruption = interrupt_study(monkeypatch, arguments, path, after=3)
    assert "run the same study again" in interruption.__notes__[0] and not path.exists()
    arguments |= {
        "seeds": CHUNK_SIZE + 200,
        "optimizer": {"new": ng.optimizers.SGD(0.1)} | small_arguments["optimizer"],
    }
    result = ng.simulate(**arguments, path=path)
    assert sum(computed_steps) < 3 * (CHUNK_SIZE + 200 + 100) * small_arguments["steps"]
    assert_results_equal(result, ng.simulate(**arguments))


def test_a_damaged_segment_is_recomputed(small_arguments, path, frequent_pauses, assert_results_equal, monkeypatch):
    arguments = small_arguments | {"seeds": CHUNK_SIZE}
    interrupt_study(monkeypatch, arguments, path, after=2)
    for segment in path.parent.glob("*/*.npz"):
        segment.write_bytes(segment.read_bytes()[:-100])
    assert_results_equal(ng.simulate(**arguments, path=path), ng.simulate(**arguments))


def test_a_flipped_bit_in_a_segment_changes_no_value(
    small_arguments, path, frequent_pauses, assert_results_equal, monkeypatch
):
    arguments = small_arguments | {"seeds": CHUNK_SIZE, "record": "avg_grad_sq", "at": [1, 37]}
    interrupt_study(monkeypatch, arguments, path, after=2)
    segment, *_ = path.parent.glob("*/*.npz")
    content = segment.read_bytes()
    assert list(journal._read_segment(segment))
    for offset in [*range(0, 200, 7), *range(len(content) - 600, len(content), 7), len(content) // 2]:
        segment.write_bytes(content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :])
        assert not list(journal._read_segment(segment))
    assert_results_equal(ng.simulate(**arguments, path=path), ng.simulate(**arguments))


def test_a_truncated_identity_file_loses_no_work(
    small_arguments, path, frequent_pauses, computed_steps, assert_results_equal, monkeypatch
):
    arguments = small_arguments | {"seeds": CHUNK_SIZE}
    interrupt_study(monkeypatch, arguments, path, after=1)
    (identity_file,) = path.parent.glob("*/*.json")
    content = identity_file.read_bytes()
    identity_file.write_bytes(content[:50])
    with pytest.raises(ng.InputError, match="is missing or damaged"):
        ng.simulate(**arguments | {"seeds": CHUNK_SIZE + 1}, path=path)
    interrupt_study(monkeypatch, arguments, path, after=1)
    assert identity_file.read_bytes() == content
    assert_results_equal(ng.simulate(**arguments, path=path), ng.simulate(**arguments))
    assert sum(computed_steps) == 2 * CHUNK_SIZE * small_arguments["steps"]


@pytest.mark.skipif(os.name != "posix", reason="needs flock")
def test_a_file_system_without_flock_still_admits_one_writer(small_arguments, path, assert_results_equal, monkeypatch):
    def fail_to_lock(*arguments):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr("fcntl.flock", fail_to_lock)
    with (
        journal.open_journal(path, create_accumulator(ng.Study(**small_arguments))),
        pytest.raises(ng.InputError, match=r"Another process.*delete .*soft-lock"),
    ):
        ng.simulate(**small_arguments, path=path)
    assert_results_equal(ng.simulate(**small_arguments, path=path), ng.load(path))
    assert os.listdir(path.parent) == [path.name]


def simulate_in_subprocess(arguments, path, preamble):
    script = f"import os, pickle, sys, noisygrad as ng\n{preamble}\nng.simulate(**pickle.load(sys.stdin.buffer))"
    payload = pickle.dumps(arguments | {"path": path})
    return subprocess.run([sys.executable, "-c", script], input=payload, capture_output=True, timeout=120)


KILL_WHILE_WRITING = """
from noisygrad.execution import journal
from noisygrad.storage import netcdf
journal.FLUSH_SECONDS, write = 0, netcdf._write_array
netcdf._write_array = lambda *array: (write(*array), os.kill(os.getpid(), 9))
"""
FULL_DISK = """
import resource
ng.simulate("DoubleWell", "Gaussian", "SGD", steps=2)
resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))
"""


@pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")
@pytest.mark.parametrize("preamble", [KILL_WHILE_WRITING, FULL_DISK], ids=["kill", "full disk"])
def test_a_failed_write_preserves_the_existing_result(
    small_arguments, path, computed_steps, assert_results_equal, preamble
):
    earlier = ng.simulate(**small_arguments | {"seeds": 2000}, path=path)
    arguments = small_arguments | {"seeds": 3000}
    process = simulate_in_subprocess(arguments, path, preamble)
    if preamble is FULL_DISK:
        assert process.returncode == 1 and f"[Errno {errno.EFBIG}]" in process.stderr.decode().splitlines()[-2]
    else:
        assert process.returncode == -signal.SIGKILL
    assert_results_equal(earlier, ng.load(path))
    computed_steps.clear()
    assert_results_equal(ng.simulate(**arguments, path=path), ng.simulate(**arguments))
    assert computed_steps == [] and os.listdir(path.parent) == [path.name]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"oracle": ng.oracles.Gaussian(1.0, 2.5)}, r"oracle = Gaussian\(sigma0=1.0, sigma1=2.0\)"),
        ({"optimizer": ng.optimizers.AdaGradNorm()}, "optimizer = SGD"),
        ({"start": [3, 3, 2]}, "start = 3.0"),
        ({"steps": 38}, "steps = 37"),
        ({"seeds": 99}, "100 seeds"),
        ({"seeds": range(1, 200)}, "its seeds are not a prefix"),
        ({"at": [37]}, "`at`"),
        ({"record": "gap"}, "`record`"),
        ({"keep": "summary"}, "`keep`"),
    ],
)
def test_a_different_study_is_replaced_only_on_request(small_arguments, path, assert_results_equal, change, message):
    ng.simulate(**small_arguments, path=path)
    before = path.read_bytes()
    with pytest.raises(ng.InputError, match=message):
        ng.simulate(**small_arguments | change, path=path)
    assert path.read_bytes() == before and os.listdir(path.parent) == [path.name]
    ng.simulate(**small_arguments | change, path=path, overwrite=True)
    assert_results_equal(ng.load(path), ng.simulate(**small_arguments | change))


def test_unfinished_work_for_a_different_study_is_dropped_only_on_request(
    small_arguments, path, frequent_pauses, monkeypatch, assert_results_equal
):
    interrupt_study(monkeypatch, small_arguments | {"seeds": CHUNK_SIZE}, path, after=1)
    for _ in range(2):
        with pytest.raises(ng.InputError, match="unfinished work for a different study"):
            ng.simulate(**small_arguments, start=1, path=path)
    assert_results_equal(
        ng.simulate(**small_arguments, start=1, path=path, overwrite=True), ng.simulate(**small_arguments, start=1)
    )


def test_python_mode_is_not_mixed_with_compiled_runs(small_arguments, path):
    ng.simulate(**small_arguments | {"seeds": 2}, path=path)
    with pytest.raises(ng.InputError, match="`python`"):
        ng.simulate(**small_arguments | {"seeds": 3}, path=path, python=True)


def test_another_version_is_not_mixed_in(small_arguments, path, monkeypatch):
    ng.simulate(**small_arguments, path=path)
    monkeypatch.setattr(identity, "__version__", "99.0")
    with pytest.raises(ng.InputError, match="was run by noisygrad"):
        ng.simulate(**small_arguments | {"seeds": 200}, path=path)


def test_changed_user_code_is_a_different_study(small_arguments, path, monkeypatch, computed_steps):
    def build_arguments():
        class Scaled(ng.optimizers.Optimizer):
            def resolve(self, problem, oracle, steps):
                return ng.optimizers.SGD(FACTOR / problem.L)

        return small_arguments | {"optimizer": Scaled()}

    ng.simulate(**build_arguments(), path=path)
    computed_steps.clear()
    ng.simulate(**build_arguments(), path=path)
    assert computed_steps == []
    monkeypatch.setitem(globals(), "FACTOR", 0.25)
    with pytest.raises(ng.InputError, match=r"code or data of the optimizer Scaled\(\) has changed"):
        ng.simulate(**build_arguments(), path=path)


def test_a_result_that_is_saved_there_during_a_run_survives(small_arguments, path, assert_results_equal, monkeypatch):
    other, compute = ng.simulate(**small_arguments | {"steps": 38}), worker.compute_task
    monkeypatch.setattr(worker, "compute_task", lambda *task_arguments: other.save(path) or compute(*task_arguments))
    with pytest.raises(ng.InputError, match="different study") as raised:
        ng.simulate(**small_arguments, path=path)
    assert_results_equal(other, ng.load(path))
    assert "The work so far is in" in raised.value.__notes__[0]


def test_two_writers_cannot_share_a_path(small_arguments, path):
    with (
        journal.open_journal(path, create_accumulator(ng.Study(**small_arguments))),
        pytest.raises(ng.InputError, match="Another process"),
    ):
        ng.simulate(**small_arguments, path=path)
