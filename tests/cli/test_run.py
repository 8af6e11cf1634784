import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from PIL import Image

import noisygrad as ng
from noisygrad.cli import main
from noisygrad.experiments import simulation

STUDY = """
steps = 20
seeds = 30
problem = { name = "DoubleWell", dim = 3 }
oracle = { name = "Gaussian", sigma0 = 0.5 }
over = { sigma1 = [0, 1] }
optimizers = { sgd = "SGD", adagrad = { name = "AdaGradNorm", b0 = 2 } }
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("study.toml").write_text(STUDY)


def run_cli(line):
    return main(shlex.split(line))


def test_default_study_has_an_unbounded_interval_only_for_mistuned_sgd(capsys):
    assert run_cli("run") == 0
    rows = [line for line in capsys.readouterr().out.splitlines() if "SGD" in line or "AdaGrad" in line]
    tuned, mistuned, adagrad = (row for row in rows if "[" in row)
    assert "inf" not in tuned + adagrad and tuned.split()[-1] == adagrad.split()[-1] == "0"
    assert "inf]" in mistuned
    with Image.open("noisygrad.png") as figure:
        assert figure.width > 800


def test_flags_equal_the_python_call():
    flags = """run --problem double-well --dim 3 --oracle 'Gaussian(1e-3)' --over sigma1=0,1.5 --steps 2e1 --seeds 4_0
        --optimizer 'SGD (η=0.1)=sgd(0.1, schedule=inverse-sqrt)' --optimizer adagrad-norm --set adagrad-norm.b0=2
        --start -1,2,3 --at 1,20 --record gap,w --threads 1 -o r.nc"""
    assert run_cli(flags) == 0
    optimizers = {
        "SGD (η=0.1)": ng.optimizers.SGD(0.1, schedule=ng.optimizers.InverseSqrt()),
        "adagrad-norm": ng.optimizers.AdaGradNorm(b0=2),
    }
    options = {"start": [-1, 2, 3], "at": [1, 20], "record": ["gap", "w"], "over": {"sigma1": [0, 1.5]}}
    expected = ng.simulate(
        ng.problems.DoubleWell(3), ng.oracles.Gaussian(0.001), optimizers, steps=20, seeds=40, **options
    )
    xr.testing.assert_identical(ng.load("r.nc").data, expected.data)


def test_flags_override_a_study_file():
    assert run_cli("run study.toml --problem Quadratic --sigma1 2 --set sgd.eta=0.3 --seeds [1234] -o r.nc") == 0
    study = ng.load("r.nc").study
    assert (study.problem, study.oracle) == (ng.problems.Quadratic(dim=3), ng.oracles.Gaussian(0.5, 2))
    assert study.optimizers == {"sgd": ng.optimizers.SGD(0.3), "adagrad": ng.optimizers.AdaGradNorm(b0=2)}
    assert (study.over, study.steps, list(study.seeds)) == ({}, 20, [1234])


@pytest.mark.parametrize(
    ("flags", "swept"),
    [
        ("--oracle 'Gaussian(sigma1=3)'", ["eta"]),
        ("--oracle Multiplicative", ["sigma1", "eta"]),
        ("--optimizer 'SGD(0.5)'", ["sigma1"]),
        ("--optimizer 'SGD(0.5)' --over eta=1,2", ["sigma1", "eta"]),
        ("--set sgd.eta=0.5 --set adagrad.eta=2", ["sigma1"]),
        ("--set sgd.eta=0.5", None),
    ],
)
def test_a_sweep_in_the_file_never_overrides_a_flag(capsys, flags, swept):
    Path("study.toml").write_text(STUDY.replace("[0, 1]", "[0, 1], eta = [0.1, 0.2]"))
    status = run_cli(f"run study.toml {flags} -o r.nc")
    if swept is None:
        assert status == 2 and "flags fix it for only some" in capsys.readouterr().err
    else:
        assert list(ng.load("r.nc").study.over) == swept


def test_only_a_requested_figure_can_fail_the_command(capsys):
    command = "run study.toml --over steps=10,20 --at 5"
    assert run_cli(command) == 0 and "No figure was written" in capsys.readouterr().out
    assert run_cli(f"{command} --plot f.png -o r.nc") == 2 and "The result is in r.nc" in capsys.readouterr().out


def test_show_repeats_the_table_and_exports(capsys):
    assert run_cli("run study.toml -o r.nc --metric gap --csv first.csv") == 0
    table = capsys.readouterr().out.partition("Wrote")[0]
    assert run_cli("show r.nc --metric gap --plot f.svg --csv second.csv") == 0
    assert capsys.readouterr().out.startswith(table) and "gap at step 20" in table
    assert Path("first.csv").read_bytes() == Path("second.csv").read_bytes() and "<svg" in Path("f.svg").read_text()


def test_user_defined_parts_can_be_imported(capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    source = (
        "import noisygrad as ng\nclass Halving(ng.optimizers.Schedule):\n  def factor(self, t, steps): return 0.5**t"
    )
    Path("user_schedules.py").write_text(source)
    assert run_cli("run study.toml --import user_schedules.py --set sgd.schedule=Halving --at 3 -o r.nc") == 0
    np.testing.assert_array_equal(ng.load("r.nc").data["step_size"].sel(optimizer="sgd"), 0.01 / 8)
    assert run_cli("list schedules --import user_schedules.py") == 0
    assert "  Halving()\n" in capsys.readouterr().out


def test_list_names_every_part_with_its_parameters(capsys):
    assert run_cli("list") == 0
    listed = capsys.readouterr().out
    for kind in (ng.problems.Problem, ng.oracles.Oracle, ng.optimizers.Optimizer, ng.starts.Start):
        assert [name for name in kind.get_catalogue() if f"  {name}(" not in listed] == []
    assert "AdaGradNorm(eta=1.0, b0=1.0)" in listed
    assert run_cli("list student-t") == 0
    assert "df: a finite number above 2" in capsys.readouterr().out


def test_list_omits_the_numpydoc_sections_of_a_docstring(capsys):
    class Documented(ng.optimizers.Schedule):
        """Summary line.

        Extended summary.

        References
        ----------
        Omitted text.
        """

    assert run_cli("list Documented") == 0
    assert capsys.readouterr().out == "Schedule Documented()\n\n  Summary line.\n\n  Extended summary.\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run --steps 10.5", "steps must be an integer"),
        ("run --steps 0", "steps must be an integer"),
        ("run --sigma0 -1", "sigma0 must be a finite number, 0 or more"),
        ("run --sigma1 nan", "sigma1 must be a finite number"),
        ("run --dim 3,4", "dim must be an integer"),
        ("run --optimizer 'AdaGradNorm(b0=0)'", "b0 must be a number above 0"),
        ("run --optimizer adgrad-norm", "Did you mean 'AdaGradNorm'"),
        ("run --optimizer 'SGD(eta='", "--optimizer: cannot read"),
        ("run --optimizer 'SGD(1, eta=2)'", "two for one parameter"),
        ("run --optimizer SGD --optimizer SGD", "used twice"),
        ("run --problem 3", "Unknown problem 3"),
        ("run --problem '__import__(\"os\").getcwd()'", "cannot read"),
        ("run --start 1,2", "start must be"),
        ("run --seeds 1,1", "seeds must be distinct"),
        ("run --seeds 4,096", "thousands"),
        ("run --seeds 10,000", "thousands"),
        ("run --over sigma=1,2", "Did you mean 'sigma"),
        ("run --over sigma1", "needs a name and a value"),
        ("run --over sigma1=1,2 --sigma1 3", "both fixed and swept"),
        ("run study.toml --set sdg.eta=1", "Did you mean 'sgd'"),
        ("run --metric gpa", "Did you mean 'gap'"),
        ("run absent.toml", "Cannot read absent.toml"),
        ("run -o absent/r.nc", "there is no directory absent"),
        ("run -o .", "it is a directory"),
        ("run --plot figure.doc", "must end in .png"),
        ("run --record w --plot w.png", "w is a vector"),
        ("run --record 3", "Unknown metric in record 3"),
        ("run --start nromal", "Did you mean 'Normal'"),
        ("run --scheduler ''", "needs an address"),
        ("run --csv absent/e.csv", "there is no directory absent"),
        ("run study.toml -o study.toml", "two purposes"),
        ("run --sigma0 -1e-3", "sigma0 must be a finite number, 0 or more"),
        ("run --over sigma1=1 --over sigma1=2", "given twice"),
        ("run study.toml --set sgd.eta=1 --over eta=1,2", "both fixed and swept"),
        ("run study.toml --set eta=1", "as in adagrad.eta"),
        ("run ''", "Cannot read"),
        ("run -o figure.png", "-o writes a netCDF file"),
        ("run --csv parts.py", "must end in .csv"),
        ("run --import absent.py", "--import needs a Python file"),
        ("show study.toml", "not a noisygrad result"),
        ("list adma", "Did you mean 'Adam'"),
    ],
)
def test_invalid_input_prints_one_error_line_before_simulating(capsys, monkeypatch, line, message):
    monkeypatch.setattr(simulation, "execute_study", None)
    assert run_cli(line) == 2
    printed = capsys.readouterr()
    assert message in printed.err and printed.err.count("\n") == 1 and not printed.out
    assert os.listdir() == ["study.toml"]


def test_help_imports_nothing_heavy():
    script = (
        "import sys, noisygrad.cli\ntry: noisygrad.cli.main(['run', '--help'])\nfinally: print('numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("False\n")


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_keeps_the_work_and_shows_no_traceback():
    script = (
        "import signal, sys, noisygrad.cli; from noisygrad.execution import dispatch, journal; "
        "signal.signal(signal.SIGINT, signal.default_int_handler); "
        "dispatch.PAUSE_SECONDS = journal.FLUSH_SECONDS = 0; sys.exit(noisygrad.cli.main())"
    )
    command = [sys.executable, "-c", script, "run", "study.toml", "--steps", "1e11", "-o", "r.nc"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            deadline = time.monotonic() + 120
            while process.poll() is None and not any(Path().glob("*/*.npz")):
                assert time.monotonic() < deadline, "no journal segment was written within 120 s"
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            message = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 130 and message.startswith("noisygrad: Interrupted. The work so far is in")
