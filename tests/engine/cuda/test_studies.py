"""Summaries, resuming, the command line and the disk cache with device="cuda"."""

import signal
import subprocess
import sys

import pytest
from numpy.testing import assert_allclose

import noisygrad as ng
from noisygrad.cli import main
from noisygrad.engine.cuda import chunk
from noisygrad.engine.cuda.ensemble import CudaEnsemble
from noisygrad.execution import batch, task, worker
from noisygrad.execution.task import CHUNK_SIZE

pytestmark = pytest.mark.usefixtures("device")

PARTS = {"problem": ng.problems.DoubleWell(3), "oracle": ng.oracles.Gaussian(1.0, 0.5)}
PARTS["optimizer"] = ng.optimizers.SGD(0.1)
STUDY = PARTS | {"steps": 12, "seeds": 40, "record": ["avg_grad_sq"], "device": "cuda"}


def test_summary_is_computed_in_large_tasks_whose_size_changes_no_bit(
    monkeypatch, computed_steps, assert_results_equal
):
    study = STUDY | {"seeds": 2 * CHUNK_SIZE + 5, "keep": "summary", "over": {"eta": [0.1, 0.2]}}
    result = ng.simulate(**study)
    assert len(computed_steps) == 1
    expected = ng.simulate(**study | {"device": "cpu"}).estimate("avg_grad_sq")
    assert_allclose(result.estimate("avg_grad_sq")["mean"], expected["mean"], rtol=1e-6)

    monkeypatch.setattr(CudaEnsemble, "preferred_run_count", 0)
    assert_results_equal(result, ng.simulate(**study))


@pytest.mark.parametrize("keep", ["runs", "summary"])
def test_interrupted_study_resumes_from_its_paused_runs(
    keep, monkeypatch, tmp_path, frequent_pauses, computed_steps, assert_results_equal
):
    monkeypatch.setattr(task, "_FIRST_ADVANCE_WORK", 1)
    study, path = STUDY | {"seeds": CHUNK_SIZE + 3, "keep": keep}, tmp_path / "result.nc"
    compute_task = worker.compute_task

    def compute_or_interrupt(*arguments):
        if len(computed_steps) == 5:
            raise KeyboardInterrupt
        return compute_task(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(worker, "compute_task", compute_or_interrupt)
        ng.simulate(**study, path=path)
    computed_steps.clear()
    result = ng.simulate(**study, path=path)
    assert 0 < sum(computed_steps) < study["steps"] * study["seeds"]
    assert_results_equal(result, ng.simulate(**study))


def test_device_is_saved_and_is_part_of_the_identity(tmp_path, monkeypatch, assert_results_equal):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.toml").write_text(
        'problem = { name = "DoubleWell", dim = 3 }\noracle = { name = "Gaussian", sigma1 = 0.5 }\n'
        'optimizer = { name = "SGD", eta = 0.1 }\nsteps = 12\nseeds = 40\nrecord = ["avg_grad_sq"]\ndevice = "cuda"\n'
    )
    assert main(["run", "study.toml", "-o", "gpu.nc", "--no-plot"]) == 0
    assert main(["run", "study.toml", "-o", "cpu.nc", "--no-plot", "--device", "cpu"]) == 0
    assert [ng.load(path).study.device for path in ("gpu.nc", "cpu.nc")] == ["cuda", "cpu"]
    assert_results_equal(ng.load("gpu.nc"), ng.simulate(**STUDY))
    with pytest.raises(ng.InputError, match="it has a different `device`"):
        ng.simulate(**STUDY, path="cpu.nc")


def test_rate_runs_on_the_device(monkeypatch):
    devices, get_backend = set(), batch.get_backend
    expected = ng.rate(**PARTS, horizons=[10, 20, 40, 80], seeds=64)
    monkeypatch.setattr(batch, "get_backend", lambda device: devices.add(device) or get_backend(device))
    actual = ng.rate(**PARTS, horizons=[10, 20, 40, 80], seeds=64, device="cuda")
    assert devices == {"cuda"}
    assert actual.slope == pytest.approx(expected.slope, rel=1e-6)


def test_progress_counts_every_step_once(monkeypatch):
    monkeypatch.setattr(chunk, "MAX_LAUNCH_STEPS", 5)
    counts, runs = [], batch.RunBatch(ng.Study(**STUDY), [0])
    runs.ensemble.advance(progress=counts.append)
    assert counts[0] == 40 and len(counts) >= 4
    assert sum(counts) == runs.total_steps


def test_ctrl_c_stops_a_long_run_between_launches():
    runs = batch.RunBatch(ng.Study(**STUDY | {"steps": 10**12}), [0])
    with pytest.raises(KeyboardInterrupt):
        runs.ensemble.advance(progress=lambda count: count > 40 and signal.raise_signal(signal.SIGINT))
    assert ng.simulate(**STUDY).data["avg_grad_sq"].notnull().all()


LOAD_PTX = """
import sys
import noisygrad as ng
from noisygrad.engine import loader
from noisygrad.engine.cuda.binding import BoundProgram
from noisygrad.engine.cuda.device import read_libdevice
from noisygrad.execution.batch import build_programs

study = ng.Study(ng.problems.DoubleWell(3), "Gaussian", ng.optimizers.SGD(eta), record=["avg_grad_sq"])
bound = BoundProgram(build_programs(study, [0], slice(None), 1)[0], ["avg_grad_sq"])
ptx = loader.load_ptx(bound.plan, [stage.packer for stage in bound.stages], read_libdevice())
"""


def test_second_process_loads_the_ptx_without_numba():
    exec(LOAD_PTX, namespace := {"eta": 0.1})
    script = f"eta = 0.7\n{LOAD_PTX}\nassert 'numba' not in sys.modules\nsys.stdout.buffer.write(ptx)"
    assert b".entry" in namespace["ptx"]
    assert subprocess.check_output([sys.executable, "-c", script]) == namespace["ptx"]
