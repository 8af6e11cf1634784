"""The public API: its docstrings, its generated reference and its types."""

import inspect
import subprocess
import sys
import tomllib
from pathlib import Path
from types import ModuleType

import pytest
from markdown_it import MarkdownIt
from numpydoc.docscrape import get_doc_object
from numpydoc.validate import get_validation_checks, validate

import noisygrad as ng
from docs import generate_api
from noisygrad.base.part import Part

ROOT = Path(__file__).parents[1]
CONFIGURATION = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
CHECKS = get_validation_checks(set(CONFIGURATION["tool"]["numpydoc_validation"]["checks"]))

# With warn-unused-ignores, mypy fails unless each of these lines has the error that its comment names.
INVALID_SCRIPT = """\
# mypy: warn-unused-ignores
import noisygrad as ng

problem, oracle, optimizer = ng.problems.Quadratic(), ng.oracles.Gaussian(), ng.optimizers.SGD()
result = ng.simulate(problem, oracle, optimizer)

ng.simulaet(problem, oracle, optimizer)  # type: ignore[attr-defined]
ng.experiments.simulaet  # type: ignore[attr-defined]
ng.plots.heatmapp  # type: ignore[attr-defined]
ng.theory.exactt  # type: ignore[attr-defined]
ng.optimizers.SDG  # type: ignore[attr-defined]
result.estimaet()  # type: ignore[attr-defined]
ng.simulate(problem, oracle, optimizer, step=10)  # type: ignore[call-arg]
ng.simulate(oracle, oracle, optimizer)  # type: ignore[arg-type]
ng.simulate(problem, oracle, 0.1)  # type: ignore[arg-type]
ng.simulate(problem, oracle, optimizer, steps="many")  # type: ignore[arg-type]
ng.simulate(problem, oracle, optimizer, keep="all")  # type: ignore[arg-type]
ng.optimizers.SGD(eta="small")  # type: ignore[arg-type]
ng.oracles.Gaussian(sigma=1.0)  # type: ignore[call-arg]
ng.compare(problem, ng.theory.TheoremA())  # type: ignore[arg-type]
result.estimate(1)  # type: ignore[arg-type]
"""


def find_docstring_errors(entry, requires_examples=False):
    if isinstance(entry.value, generate_api.PROPERTY_TYPES):
        return [] if entry.value.__doc__ else [f"{entry.name}: the property has no docstring"]
    checks = CHECKS | {"EX01"} if requires_examples else CHECKS
    docstring = get_doc_object(entry.value)
    if inspect.isclass(entry.value) and not issubclass(entry.value, Part) and not docstring["Parameters"]:
        # A class that users receive but never construct documents its attributes instead of its parameters.
        checks = checks - {"PR01"} if "Attributes\n" in (entry.value.__doc__ or "") else checks
    errors = validate(docstring)["errors"]
    return [f"{entry.name}: {code} {message}" for code, message in errors if code in checks]


def is_concrete_part(value):
    return inspect.isclass(value) and issubclass(value, Part) and value in value.get_catalogue().values()


@pytest.mark.parametrize("namespace", generate_api.NAMESPACES)
def test_public_docstrings_are_valid(namespace):
    errors = []
    for entry in generate_api.list_exports()[namespace]:
        errors += find_docstring_errors(entry, inspect.isfunction(entry.value) or is_concrete_part(entry.value))
        errors += [error for member in generate_api.list_members(entry) for error in find_docstring_errors(member)]
    assert not errors, "\n".join(errors)


def test_missing_docstring_sections_are_reported():
    def double_value(value):
        """Double a value."""
        return 2 * value

    errors = find_docstring_errors(generate_api.Entry("double_value", double_value), requires_examples=True)
    assert [error.split()[1] for error in errors] == ["PR01", "RT01", "EX01"]


def test_reference_covers_every_public_namespace():
    modules = {value for name in ng.__all__ if isinstance(value := getattr(ng, name), ModuleType)}
    assert modules - set(generate_api.NAMESPACES.values()) <= {ng.engine}  # the engine is internal


def test_reference_is_up_to_date():
    expected = generate_api.generate_pages()
    actual = {path.name: path.read_text(encoding="utf-8") for path in generate_api.OUTPUT_DIRECTORY.glob("*.md")}
    outdated = sorted(name for name in expected | actual if expected.get(name) != actual.get(name))
    assert outdated == [], "Run `python docs/generate_api.py`."


def test_experiments_is_available_after_importing_only_the_package():
    script = (
        "import noisygrad as ng; assert ng.experiments.simulate is ng.simulate; assert callable(ng.experiments.tune)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


def test_mypy_accepts_the_manual_and_rejects_invalid_calls(tmp_path):
    (tmp_path / "invalid_calls.py").write_text(INVALID_SCRIPT, encoding="utf-8")
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
        blocks = [token.content for token in tokens if token.info == "python"]
        script = "\n".join(["# mypy: allow-untyped-defs, allow-redefinition", *blocks])
        (tmp_path / f"manual_{page.stem.replace('-', '_')}.py").write_text(script, encoding="utf-8")

    # Running in ROOT with no extra flags shares the cache of the project's own mypy run.
    mypy = subprocess.run([sys.executable, "-m", "mypy", tmp_path], cwd=ROOT, capture_output=True, text=True)
    assert mypy.returncode == 0, mypy.stdout + mypy.stderr
