"""Problems that are given as text."""

import dis

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import noisygrad as ng
from noisygrad.problems import DoubleWell, Formula, PLSine, Separable
from noisygrad.problems.symbolic.functions import CALLABLE
from tests.base.specs import to_spec

PL_SINE = "x^2 + 3*sin(x)^2"
WELL = "(sqrt(1 + x^2) - 2)^2 / 2"


@pytest.mark.parametrize(("text", "built_in"), [(PL_SINE, PLSine(3)), (WELL, DoubleWell(3))])
def test_separable_matches_the_built_in(text, built_in):
    w = np.random.default_rng(0).standard_normal((40, 3)) * np.geomspace(1e-3, 1e300, 40)[:, None]
    np.testing.assert_allclose(Separable(text, 3).gradient(w), built_in.gradient(w), rtol=1e-13)


@pytest.mark.parametrize(("text", "calls"), [(PL_SINE, ["formula_sin"]), (WELL, ["rsqrt"])])
def test_derivative_makes_no_more_calls_than_the_built_in(text, calls):
    instructions = dis.get_instructions(Separable(text).derivative)
    names = [instruction.argval for instruction in instructions if instruction.opname == "LOAD_GLOBAL"]
    assert [name for name in names if name != "integer_power"] == calls  # that compiles to products


def format_call(name, count):
    return f"{name}(x/2{', y' * (count - 1)})"


def test_every_function_runs_in_simd_mode_with_the_correct_derivative():
    problem = Formula(
        "+".join(format_call(name, count) for name, (_, count) in CALLABLE.items()) + "+ x^y + ln(cosh(y))"
    )
    assert ng.check(problem, start=1, radius=0.2)["gradient"].verdict == "ok"
    assert ng.simulate(problem, "Gaussian", "SGD", steps=1, seeds=1).paths["Formula"] == "lanes"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2", -9),
        ("2^x^2", 512),
        ("1/2*x - 1 - 1", -0.5),
        ("12/x/2", 2),
        ("x\N{SUPERSCRIPT TWO} \N{MINUS SIGN} 2\N{MULTIPLICATION SIGN}\N{GREEK SMALL LETTER PI}", 9 - 2 * np.pi),
        ("ln(e^x) + log(x) + log10(100)", 5 + np.log(3)),
        ("e^d + e^(-d^2)", np.exp(3) + np.exp(-9)),
        ("(x - e)^2 + e^2", (3 - np.e) ** 2 + np.e**2),
        (" np.sin(math.pi * t / 6)\n + Abs(-t)", 4),
        ("1e-3 * w_1 ** -2", 1e-3 / 9),
        ("((-x)^2)^1.5", 27),
        ("sqrt(2*x) * max(x, 4)", 4 * np.sqrt(6)),
        ("log(1 + exp(400*x)) + log(cosh(400*x))", 2400 - np.log(2)),
        ("1e30 * log(1 + 1e-30*x)", 3),
    ],
)
def test_parses_common_notation(text, expected):
    assert Separable(text).term(3.0) == pytest.approx(expected, rel=1e-14)


def test_derivative_is_finite_where_the_naive_form_is_not():
    assert Separable("log(1 + exp(x))").derivative(1000.0) == 1
    assert Separable("x^2 / (1 + x^2)").derivative(1e60) == pytest.approx(2e-180, rel=1e-14, abs=0)
    assert Separable("(x^2)^1.5").derivative(0.0) == 0


def combine_texts(parts):
    forms = ["({})+({})", "({})-({})", "({})*({})", "({})/(2+({})**2)", "sin({})*cos({})", "(sqrt(1+({})**2)-({}))**2"]
    return st.builds(str.format, st.sampled_from(forms), parts, parts)


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.recursive(st.sampled_from(["x", "y", "x*y", "2.5", "3"]), combine_texts, max_leaves=6))
def test_random_formulas_against_sympys_own_parser(inner):
    text = f"{inner} + exp(x - y)"
    expression, at, slopes = sympy.sympify(text), {"x": 0.7, "y": -1.3}, [0.0, 0.0]
    problem = Formula(text)
    problem.formula_grad([0.7, -1.3], slopes)
    expected = [float(form.evalf(subs=at)) for form in (expression, expression.diff("x"), expression.diff("y"))]
    assert [problem.formula_f([0.7, -1.3]), *slopes] == pytest.approx(expected, rel=1e-10, abs=1e-12)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2x", r"products with \*"),
        ("x(x + 1)", r"x\*\("),
        ("sinx", "not a variable"),
        ("sine(x)", "Did you mean"),
        ("log(x, 2)", "one argument"),
        ("|x|", r"abs\(x\)"),
        ("f(x) = x^2", "right-hand side"),
        ("w[0]^2", "round brackets"),
        ("x # + y", "cannot be read"),
        ("x.real", "cannot be read"),
        ("x if x else 1", "cannot be read"),
        ("'x'", "cannot be read"),
        ("", "cannot be read"),
        ("a^2+b^2+c^2+d^2+e^2", r"e is ambiguous beside the variable d\. Write exp\(1\)"),
        ("e*f + e^f", "ambiguous"),
        ("D*E", "ambiguous"),
        ("x - x", "constant"),
        ("x / 0", "not real or is too large"),
        ("x + sqrt(-1)", "not real or is too large"),
        ("x + 9**9**9", "not real or is too large"),
        ("(((x + x)^1000)^1000)^1000", "not real or is too large"),
        ("x^1e9", "at most 1000"),
        pytest.param("x+" * 10**5 + "x", "at most 2000 characters", id="long"),
        pytest.param("sin(" * 100 + "x" + ")" * 100, "nesting depth", id="deep"),
        pytest.param("*".join(f"(x+{i})" for i in range(99)), "at most 32 factors", id="product"),
        pytest.param("+".join("*".join(f"(x+{i}.{k})" for i in range(30)) for k in "12"), "operations", id="gradient"),
    ],
)
def test_invalid_text_raises_input_error(text, message):
    with pytest.raises(ng.InputError, match=message):
        Formula(text)


def test_text_is_never_run(tmp_path):
    marker_file = tmp_path / "marker_file"
    with pytest.raises(ng.InputError):
        Formula(f"x + open({str(marker_file)!r}, 'w').write('')")
    assert not marker_file.exists()


def test_variables_are_in_natural_order_and_cancelled_ones_are_kept():
    assert Formula("y + x10 + x2 + 0*z").variables == ("x2", "x10", "y", "z")
    with pytest.raises(ng.InputError, match="Use Formula"):
        Separable("x*y")


def test_estimated_l_is_labelled_until_one_is_given():
    problem = Separable(PL_SINE, 100, L="estimate")
    assert (problem.L, problem.L_is_estimate) == (8, True)
    assert "L_is_estimate=True" in repr(problem)
    assert Separable.from_spec(to_spec(problem)).L_is_estimate
    assert ng.check(problem.replace(dim=1))["L"].verdict == "inconclusive"
    assert problem.replace(text=WELL).L == 1
    assert not problem.replace(L=9).L_is_estimate
    assert Separable(PL_SINE).L is None


@pytest.mark.parametrize(("text", "message"), [("x^4", "no global L"), ("abs(x)", "gradient is discontinuous")])
def test_no_estimate_where_there_is_no_l(text, message):
    with pytest.raises(ng.InputError, match=message):
        Separable(text, L="estimate")


def test_minimum_of_the_sum_follows_dim():
    assert Separable("x^2 - 1", 2, minimum=-2).replace(dim=5).minimum == -5
