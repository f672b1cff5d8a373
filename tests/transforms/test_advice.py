"""How a user learns that a line is interpreted: `strict`, `explain`, `source` and `PerformanceWarning`."""

import warnings

import numpy as np
import pytest

import ast2grad as ag
from ast2grad.transforms import advice
from tests.harness import check, define, is_compiled

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")

X = np.linspace(0.1, 0.9, 4)
INTERPRETED = """
def helper(x):
    return np.asarray(np.matrix(x) * 2.0)[0]

def f(x, steps=1):
    for _ in range(steps):
        x = np.sin(helper(x))
    return np.sum(np.asarray(np.matrix(x) * 3.0))
"""
COMPILED = """
def f(x, steps=1):
    for _ in range(steps):
        x = np.sort(np.sin(x))
    return np.sum(x)
"""


@pytest.mark.parametrize("call", [lambda f: ag.grad(f, strict=True)(X), lambda f: ag.jvp(f, (X,), (X,), strict=True)])
def test_strict_lists_every_interpreted_line_by_the_users_construct(call):
    with pytest.raises(ag.UnsupportedError, match=r"because numpy\.matrix does not compile") as caught:
        call(define(INTERPRETED))
    text = str(caught.value)
    paragraphs = [each for each in text.split("Also: ") if "because numpy.matrix" in each]
    assert sorted("line 3, in helper" in each for each in paragraphs) == [False, True]
    assert "line 8, in f" in text
    assert "matrixlib" not in text and text.count("drop strict=True") == 1


def test_strict_allows_an_interpreted_line_that_the_result_does_not_need():
    function = define("def f(x):\n    np.matrix(x) * 2.0\n    return x @ x")
    np.testing.assert_array_equal(ag.grad(function, strict=True)(X), 2 * X)


def test_after_a_call_the_reports_show_the_regions_and_every_interpreted_line():
    function = define(INTERPRETED)
    check(function, X)
    gradient = ag.grad(function)
    gradient(X)
    report, source = ag.explain(gradient, X), ag.source(gradient, X)
    listing = report.partition("These lines are interpreted:\n")[2].partition("\n\n")[0]
    assert [line.split()[0] for line in listing.splitlines()[::2]] == ["3", "8"]
    assert "np.cos(" in source


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(advice, "NOTICEABLE", 0.0)
    monkeypatch.setattr(advice, "_MOST_STEPS", 1000)


def warnings_of(text, steps, calls=3, **options):
    gradient = ag.grad(define(text), **options)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(calls):
            gradient(X, steps)
    return [each for each in caught if each.category is ag.PerformanceWarning]


def test_interpreted_lines_warn_once_when_they_add_up(impatient):
    assert not warnings_of(INTERPRETED, 10)
    (warning,) = warnings_of(INTERPRETED, 300, calls=5)
    assert warning.lineno == 3 and "is slow" in str(warning.message)


@pytest.mark.parametrize("options", [{"backend": "native"}, {"checkpoint": True}])
def test_an_option_that_an_interpreted_loop_ignores_warns(impatient, options):
    (warning,) = warnings_of(INTERPRETED, 150, calls=2, **options)
    assert "neither machine code nor checkpoints" in str(warning.message)


def test_a_compiled_loop_warns_only_if_it_was_meant_to_be_machine_code(impatient):
    assert not warnings_of(COMPILED, 300)
    (warning,) = warnings_of(COMPILED, 300, backend="native")
    assert warning.lineno == 4 and "this loop is not machine code" in str(warning.message)


def test_strict_holds_a_solver_to_its_callback():
    optimize = pytest.importorskip("scipy.optimize")

    def root(p, residual):
        return optimize.brentq(residual, 0.0, 3.0, args=(p,), xtol=1e-15)

    def cubic(x, p):
        return x**3 - p

    def with_an_odd_line(x, p):
        return float(np.matrix(x)[0, 0]) ** 3 - p

    gradient = ag.grad(root, strict=True)
    assert gradient(8.0, cubic) == pytest.approx(1 / 12)
    assert is_compiled(root, 8.0, cubic)
    assert ag.grad(root)(8.0, with_an_odd_line) == pytest.approx(1 / 12)
    with pytest.raises(ag.UnsupportedError, match="strict=True"):
        gradient(8.0, with_an_odd_line)


def test_strict_refuses_an_interpreted_derivative_that_is_used_as_a_constant():
    def slope(x):
        return ag.stop_gradient(ag.gradients(np.sum(np.sin(x)), x))

    def function(x):
        return slope(x) @ x

    np.testing.assert_allclose(ag.grad(function)(X), np.cos(X))
    with pytest.raises(ag.UnsupportedError, match="strict=True"):
        ag.grad(function, strict=True)(X)
