import inspect
from pathlib import Path

import numpy as np
import pytest

import noisygrad as ng
from noisygrad.study.arguments import StudyArguments
from noisygrad.study.study_file import KEYS

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.toml"))
STUDY = """\
steps = 30
seeds = 40
start = 3.0
problem = { name = "DoubleWell", dim = 3 }
oracle = { name = "Gaussian", sigma0 = 1.0 }
over = { sigma1 = [0, 1], "é.eta" = [0.5, 1] }

[optimizers."é"]
name = "AdaGradNorm"
"""


@pytest.fixture
def run_study_file(tmp_path):
    def run_study_file(text):
        (tmp_path / "study.toml").write_bytes(text.encode() if isinstance(text, str) else text)
        return ng.simulate(**ng.read_study(tmp_path / "study.toml"))

    return run_study_file


@pytest.mark.parametrize(
    "edit",
    [
        ("", ""),
        ("\n", "\r\n"),
        ("steps", "\ufeffsteps"),
        ("= 30", "= 3e1"),
        ("= 40", "= 4_0.0"),
        ("= 40", "= { range = [0, 40] }"),
        ("= 3.0", "= [3, 3, 3]"),
        ("= 3.0", '= { file = "start.npy" }'),
        ("AdaGradNorm", "adagrad-norm"),
        ('"é.eta"', '"é".eta'),
    ],
)
def test_equivalent_spellings_equal_the_python_call(run_study_file, tmp_path, assert_results_equal, edit):
    np.save(tmp_path / "start.npy", np.full((40, 3), 3))
    parts = ng.problems.DoubleWell(3), ng.oracles.Gaussian(1.0), {"é": ng.optimizers.AdaGradNorm()}
    expected = ng.simulate(*parts, start=3, steps=30, seeds=40, over={"sigma1": [0, 1], "é.eta": [0.5, 1]})
    result = run_study_file(STUDY.replace(*edit))
    assert_results_equal(result, expected)
    assert list(result.study.coords) == ["optimizer", "sigma1", "é.eta"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (STUDY.replace("steps", "stpes"), "Did you mean 'steps'"),
        (STUDY.replace("AdaGradNorm", "AdaGradNrom"), "Did you mean 'AdaGradNorm'"),
        (STUDY.replace("sigma0", "sigma_0"), "Did you mean 'sigma0'"),
        (STUDY.replace("30", "10.5"), "steps must be an integer"),
        (STUDY.replace("30", '"30"'), "steps must be an integer"),
        (STUDY.replace("= 40", "= 1e14"), "GB of memory"),
        (STUDY.replace("dim = 3", "dim = 1e9"), "from 1 to 1e7"),
        (STUDY.replace("[0, 1]", "{ range = [1e9] }"), "at most 100,000"),
        (STUDY.replace("= 3.0", '= { file = "study.toml" }'), "numpy.save"),
        (STUDY.replace("= 3.0", '= { file = "objects.npy" }'), "numpy.save"),
        (STUDY.replace('[optimizers."é"]', "[optimizers]"), "a table for each label"),
        ('optimizer = "SGD"\n' + STUDY, "not both"),
        (STUDY.replace('name = "AdaGradNorm"', "eta = 1"), "labelled 'é' needs a name"),
        (STUDY.replace('"é"', "eta-0.1"), "label with a dot in quotes"),
        ("# no keys", "the file is empty"),
        (STUDY[:-5], "not valid TOML"),
        (STUDY.encode("latin-1"), r"not UTF-8 text \(line 6\)"),
        (STUDY + "#" * 5_000_000, "at most 4 MB"),
    ],
    ids=lambda value: value if len(value) < 50 else "",
)
def test_invalid_files_raise_specific_errors(run_study_file, tmp_path, text, message):
    np.save(tmp_path / "objects.npy", np.array([{}], object))
    with pytest.raises(ng.InputError, match=message):
        run_study_file(text)


def test_swept_parts_are_read_and_labelled_as_parts(run_study_file):
    swept = 'start = ["Normal", { name = "Uniform", high = 2 }], schedule = [{ name = "Power", power = 0.25 }]'
    coords = run_study_file(STUDY.replace("sigma1 = [0, 1]", swept)).study.coords
    assert coords["start"].tolist() == [str(ng.starts.Normal()), str(ng.starts.Uniform(high=2))]
    assert coords["schedule"].tolist() == [str(ng.optimizers.Power(power=0.25))]


def test_simulate_study_and_study_files_agree_on_the_arguments():
    study_parameters, simulate_parameters = (inspect.signature(call).parameters for call in (ng.Study, ng.simulate))
    assert study_parameters.keys() == StudyArguments.__annotations__.keys()
    assert all(simulate_parameters[name] == parameter for name, parameter in study_parameters.items())
    assert simulate_parameters.keys() - set(KEYS) == {"executor", "path", "overwrite"}


def test_a_formula_is_never_executed(run_study_file, tmp_path):
    formula = f"open('{(tmp_path / 'made').as_posix()}', 'w')"
    with pytest.raises(ng.InputError):
        run_study_file(STUDY.replace('"DoubleWell"', f'"Separable", text = "{formula}"'))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.stem)
def test_examples_run(example):
    result = ng.simulate(**ng.read_study(example) | {"seeds": 16, "steps": 20, "at": None})
    assert np.isfinite(result.estimate()["median"].isel(step=0)).all()
