"""Symbolic problems where an intermediate overflows or underflows, and at kinks."""

import math
import random
from collections import Counter

import mpmath
import numpy as np
import pytest

import noisygrad as ng
from noisygrad.engine import Program
from noisygrad.problems import Formula, Separable

inf, nan = math.inf, math.nan


def evaluate_problem(problem, points, python):
    """F and then its gradient, along the last axis."""
    value_program, gradient_program = (Program(problem.dim, steps=1, python=python) for _ in range(2))
    value = problem._evaluate(value_program, problem.add_value(value_program), points)
    problem.add_gradient(gradient_program)
    return np.concatenate([value, problem._evaluate(gradient_program, gradient_program.g, points)], axis=-1)


COMPILED_CASES = [
    ("1/(1+exp(-25*x))", [-30], [0, 0]),
    ("ln(exp(x)+exp(y))", [720, 0], [720, 1, 0]),
    ("ln(exp(x)+exp(y))", [-1e6, -1e6], [-1e6 + math.log(2), 0.5, 0.5]),
    ("-log(sigmoid(x))", [-800], [800, -1]),
    ("x^2/(1+x^2)", [1e200], [1, 0]),
    ("sqrt(x^2+y^2)", [0, 0], [0, 0, 0]),
    ("sqrt(x^2+y^2)", [3e-200, -4e-200], [5e-200, 0.6, -0.8]),
    ("sqrt(x^2+y^2)", [3e200, -4e200], [5e200, 0.6, -0.8]),
    ("sqrt(max(x,0)^2+max(y,0)^2)", [-0.5, -1], [0, 0, 0]),
    ("exp(-1/x^2)", [0], [0, 0]),
]
INTERPRETED_CASES = [
    ("x/sqrt(1+y^2)", [1e200, 1e200], [1, 1e-200, -1e-200]),
    ("y*log1p(exp(x))", [1e100, 1e-200], [1e-100, 1e-200, 1e100]),
    ("x^2*exp(y)", [1e-200, 700], np.array([1e-200, 2, 1e-200]) * (1e-200 * math.exp(700))),
    ("x + sqrt(x^2-2*x+1+y^2)", [1, 0], [1, 1, 0]),
    ("max(0.1*x, 1e17*x)", [-1], [-0.1, 0.1]),
    ("sqrt(abs(x))", [0], [0, 0]),
    ("abs(x)^y", [0, 2], [0, 0, 0]),
    ("x^y", [0, 1], [0, 1, 0]),
    # No rule may invent a number where F is undefined, or where its derivative is infinite or needs a limit.
    ("x^y", [0, 0.5], [0, inf, 0]),
    ("sqrt(x)", [0], [0, inf]),
    ("sin(x)/x", [0], [nan, nan]),
    ("cos(sqrt(x))", [0], [1, nan]),
    ("1/(1+1/x)", [0], [0, nan]),
    ("log(x^2+y^2)", [0, 0], [-inf, nan, nan]),
    ("sqrt(max(x,0)-1)", [-1], [nan, nan]),
    ("x^(4/3)", [-1], [nan, nan]),
    ("exp(x)", [710], [inf, inf]),
]


@pytest.mark.parametrize(
    ("text", "point", "expected", "python"),
    [(*case, False) for case in COMPILED_CASES] + [(*case, True) for case in COMPILED_CASES + INTERPRETED_CASES],
)
def test_value_and_gradient(text, point, expected, python):
    np.testing.assert_allclose(evaluate_problem(Formula(text), point, python), expected, rtol=1e-13, atol=1e-307)


def test_result_is_independent_of_other_lanes_and_coordinates():
    problem = Separable("-log(sigmoid(x))", 3, minimum=1)
    points = np.random.default_rng(0).standard_normal((40, 3))
    expected = problem.gradient(points)
    points[::3, 1] = -800
    expected[::3, 1] = -1
    np.testing.assert_array_equal(problem.gradient(points), expected)
    np.testing.assert_array_equal(problem.value(points), [problem.value(point) for point in points])
    result = ng.simulate(problem, ng.oracles.Gaussian(0), ng.optimizers.SGD(1.0), start=-800, steps=5, seeds=2)
    assert result.paths["Separable"] == "lanes"
    assert result.final("gap")["mean"] == pytest.approx(3 * 796 - 1)
    assert result.final("grad_sq")["mean"] == pytest.approx(3)


def test_subclass_override_of_f_is_used():
    class Doubled(Formula):
        def f(self, w):
            return 2 * self.formula_f(w)

    assert evaluate_problem(Doubled("x^2"), [3], python=True)[0] == 18


# The reference: each function and its partial derivatives in mpmath, whose exponents are unbounded.
UNARY = {
    "-({})": (lambda x: -x, lambda x: -1),
    "({})^2": (lambda x: x**2, lambda x: 2 * x),
    "({})^3": (lambda x: x**3, lambda x: 3 * x**2),
    "({})^-2": (lambda x: x**-2, lambda x: -2 * x**-3),
    "({})^1.25": (lambda x: x**1.25, lambda x: 1.25 * x**0.25),
    "sqrt({})": (mpmath.sqrt, lambda x: 0.5 / mpmath.sqrt(x)),
    "exp({})": (mpmath.exp, mpmath.exp),
    "expm1({})": (mpmath.expm1, mpmath.exp),
    "log({})": (mpmath.log, lambda x: 1 / x),
    "log1p({})": (mpmath.log1p, lambda x: 1 / (1 + x)),
    "sin({})": (mpmath.sin, mpmath.cos),
    "cos({})": (mpmath.cos, lambda x: -mpmath.sin(x)),
    "tan({})": (mpmath.tan, lambda x: mpmath.cos(x) ** -2),
    "asin({})": (mpmath.asin, lambda x: (1 - x**2) ** -0.5),
    "acos({})": (mpmath.acos, lambda x: -((1 - x**2) ** -0.5)),
    "atan({})": (mpmath.atan, lambda x: 1 / (1 + x**2)),
    "sinh({})": (mpmath.sinh, mpmath.cosh),
    "cosh({})": (mpmath.cosh, mpmath.sinh),
    "tanh({})": (mpmath.tanh, lambda x: mpmath.cosh(x) ** -2),
    "asinh({})": (mpmath.asinh, lambda x: (1 + x**2) ** -0.5),
    "sigmoid({})": (lambda x: 1 / (1 + mpmath.exp(-x)), lambda x: 0.25 * mpmath.cosh(x / 2) ** -2),
    "softplus({})": (lambda x: mpmath.log1p(mpmath.exp(x)), lambda x: 1 / (1 + mpmath.exp(-x))),
    "abs({})": (abs, mpmath.sign),
}
BINARY = {
    "({})+({})": (lambda a, b: a + b, lambda a, b: 1, lambda a, b: 1),
    "({})-({})": (lambda a, b: a - b, lambda a, b: 1, lambda a, b: -1),
    "({})*({})": (lambda a, b: a * b, lambda a, b: b, lambda a, b: a),
    "({})/({})": (lambda a, b: a / b, lambda a, b: 1 / b, lambda a, b: -a / b**2),
    "max({},{})": (max, lambda a, b: (1 + mpmath.sign(a - b)) / 2, lambda a, b: (1 - mpmath.sign(a - b)) / 2),
    "min({},{})": (min, lambda a, b: (1 - mpmath.sign(a - b)) / 2, lambda a, b: (1 + mpmath.sign(a - b)) / 2),
}
OPERATIONS = UNARY | BINARY
TRANSCENDENTAL = ("exp", "sin", "cos", "tan", "sigmoid", "softplus")
RTOL, ATOL = 1e-7, 1e-200


def generate_tree(rng, depth):
    if depth == 0 or (depth < 3 and rng.random() < 0.2):
        return rng.choice(["x", "x", "y", "y", "1", "2.5", "25"])
    form = rng.choice(list(BINARY if rng.random() < 0.45 else UNARY))
    return form, *(generate_tree(rng, depth - 1) for _ in range(form.count("{}")))


def generate_coordinate(rng):
    exponent = rng.choice([rng.uniform(-300, 300), rng.uniform(2.5, 3.5), rng.uniform(-1, 1)])
    return rng.choice([-1, 1]) * 10**exponent


def format_tree(tree):
    return tree if isinstance(tree, str) else tree[0].format(*map(format_tree, tree[1:]))


def evaluate_reference(tree, point, perturb):
    """[F, dF/dx, dF/dy], with `perturb` applied to every intermediate. Raises ArithmeticError outside the domain."""
    if isinstance(tree, str):
        return [mpmath.mpf(dict(zip("xy", point, strict=True)).get(tree, tree)), int(tree == "x"), int(tree == "y")]
    function, *partials = OPERATIONS[tree[0]]
    values, *tangents = zip(*(evaluate_reference(child, point, perturb) for child in tree[1:]), strict=True)
    if tree[0].startswith(TRANSCENDENTAL) and abs(values[0]) > 1e308:
        raise OverflowError
    value, *slopes = (formula(*values) for formula in (function, *partials))
    if not all(mpmath.isfinite(number) and mpmath.im(number) == 0 for number in (value, *slopes)):
        raise ArithmeticError
    terms = [[perturb(slope * entry) for slope, entry in zip(slopes, row, strict=True)] for row in tangents]
    return [perturb(value), *map(sum, terms)]


def compare_with_reference(seed, formula_count, point_count, python=True):
    """Counts of each outcome, and the failures.

    A result whose reference moves by 1e-9 when every intermediate moves by 1e-14 is ill-conditioned in float64,
    whatever the exponent range, so it is only required to be finite.
    """
    rng, counts, failures = random.Random(seed), Counter(), []
    for _ in range(formula_count):
        tree = generate_tree(rng, rng.choice([2, 3, 3, 4]))
        points = [[generate_coordinate(rng) for _ in "xy"] for _ in range(point_count)]
        try:
            problem = Formula(f"{format_tree(tree)} + 0*x*y")
        except ng.InputError:  # it is constant, or has a constant that is not real
            counts["rejected formulas"] += 1
            continue
        for point, actual in zip(points, evaluate_problem(problem, points, python), strict=True):
            try:
                with mpmath.workprec(200):
                    expected = np.array(evaluate_reference(tree, point, lambda x: x), float)
                    perturbed = [
                        np.array(evaluate_reference(tree, point, lambda x: x * (1 + rng.uniform(-1e-14, 1e-14))), float)
                        for _ in range(3)
                    ]
            except ArithmeticError:
                counts["points without a reference"] += 1
                continue
            if not np.isfinite([expected, *perturbed]).all():
                counts["points with an infinite reference"] += 1
                continue
            is_stable = np.isclose(perturbed, expected, rtol=1e-9, atol=ATOL).all(axis=0)
            if not np.isfinite(actual).all():
                outcome = "not finite"
            elif not np.isclose(actual, expected, rtol=RTOL, atol=ATOL)[is_stable].all():
                outcome = "wrong"
            else:
                outcome = "correct" if is_stable.all() else "finite, ill-conditioned"
            counts[outcome] += 1
            if outcome in ("not finite", "wrong"):
                failures.append((outcome, format_tree(tree), point, actual.tolist(), expected.tolist()))
    return counts, failures


def test_random_formulas_match_mpmath_at_extreme_points():
    counts, failures = compare_with_reference(seed=0, formula_count=80, point_count=6)
    assert failures == []
    assert counts["correct"] > 150
