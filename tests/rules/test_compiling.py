"""NumPy's composites compile as users write them, to second order, and cost nothing extra on constants."""

import numpy as np
import pytest
from numpy import polynomial
from scipy import linalg

import ast2grad as ag
from ast2grad.analysis.shapes import Shapes, _spelt
from ast2grad.compiler.cache import program_for
from ast2grad.parallel import Spec, plan
from tests.harness import check, define, is_compiled

pytestmark = pytest.mark.slow

X, C = np.array([-0.8, -0.3, 0.1, 0.5, 0.9]), np.array([0.7, -1.1, 0.4, 1.3])


def loss(expression):
    return define(f"def loss(x, c):\n    return np.sum(np.sin({expression}))\n", polynomial=polynomial)


def curvature(function):
    gradient = ag.grad(function)
    return lambda x, c: np.sum(gradient(x, c) ** 2)


@pytest.mark.parametrize(
    "expression",
    [
        "np.concatenate([x[: k + 1] * v for k, v in enumerate(c)] + [x, c])",
        "np.concatenate([np.outer(c, x) * v * 1j for v in x], axis=-1).imag ** 2",
        "np.concatenate([np.outer(c, x) * v for v in x], axis=None)",
        "np.vstack([c * v for v in x])",
        "np.hstack([v * v for v in x])",
        "np.hstack(list(np.outer(x, c)))",
        "np.column_stack([c * v for v in x])",
        "np.stack([c * v for v in x], -1) @ x",
        "np.block([[np.outer(x, c), x[:, None]], [c, 1.0]])",
        "np.outer(x, c)[:, 1:2].squeeze(1)",
        "x[None, :, None].squeeze()",
        "np.insert(x, 0, c[0]) * np.insert(c, [1, 1], x[:2])",
        "np.pad(x, (len(c), 0), mode='reflect')",
        "np.unique(x) * np.setdiff1d(np.arange(7), [0, 3])",
        "np.intersect1d(x, x[1:]) * np.union1d(x, c)[:4]",
        "np.fft.irfft2(np.fft.rfft2(np.outer(x, c)) ** 2, s=(len(x), len(c)))",
        "x[np.searchsorted(x, c[0])] * np.interp(c[2], x, x * x)",
        "np.lib.stride_tricks.sliding_window_view(x, 4) @ c",
        "np.sort(np.roots(x).real)",
        "np.abs(np.roots(x)) * np.sum(np.abs(np.roots(c[:3] * [1, 3, 1])))",
        "np.unique_counts(x).values",
        "np.piecewise(x, [x < 0], [lambda v: c[0] * v**2, c[1]])",
        "polynomial.chebyshev.chebval(x, polynomial.chebyshev.chebder(c * x[0]))",
        "polynomial.legendre.legvander(x, 4) @ polynomial.legendre.leggauss(5)[0]",
        "np.random.default_rng(0).normal(c[0], x * x, (2, 5))",
    ],
)
def test_compiles_to_second_order(expression):
    function = loss(expression)
    assert is_compiled(curvature(function), X, C)
    ag.ssa(ag.jvp, function, (X, C), (X, C))
    check(function, X, C)


def test_an_empty_list_cannot_be_concatenated():
    gradient = ag.grad(loss("np.concatenate([c * v for v in x])"))
    gradient(X, C)
    with pytest.raises(ValueError, match="at least one array"):
        gradient(X[:0], C)


def test_an_array_made_by_its_class():
    def function(x):
        filled = np.ndarray((2, len(x)))
        filled[0], filled[1] = x, x * x
        return np.sum(filled**2)

    assert "np.empty((2, " in ag.source(ag.grad(function), X)
    check(function, X)


def test_a_shape_in_a_list_of_unknown_length_is_not_guessed():
    def function(x, shape):
        return np.sum(np.reshape(x, shape)[0] ** 2)

    for shape in ([8], [2, 4], [2, 2, 2]):
        check(function, np.arange(8.0), shape)


def test_squeeze_is_guarded_by_which_lengths_are_one():
    def function(a, w):
        return np.sum(np.sin((a @ w + 1.0).squeeze()[0]))

    rng = np.random.default_rng(0)
    for rows, columns in [(3, 1), (3, 2), (1, 2), (4, 1)]:
        a, w = rng.normal(size=(rows, 2)), rng.normal(size=(2, columns))
        assert is_compiled(function, a, w)
        check(function, a, w, order=1)


def test_squeeze_of_a_length_that_depends_on_values_is_interpreted():
    def function(x):
        return np.sum(np.sin(x[x > 0][:, None].squeeze())) * np.ndim(x[x > 0].squeeze())

    assert not is_compiled(function, X)
    check(function, X, order=1)
    check(function, X - 0.7, order=1)


def test_squeeze_checks_the_axis_that_it_is_given():
    with pytest.raises(ValueError, match="size not equal to one"):
        ag.grad(loss("np.squeeze(x, 0)"))(X, C)


def test_cross_products_of_frames_in_a_list():
    def function(angles):
        frames = [np.identity(3)]
        for a in angles:
            frames.append(frames[-1] @ np.array([[1, a, 0], [0, 1, a], [a, 0, 1]]))
        return np.sum(np.cross(frames[-1][:, 0], frames[1][:, 1]) ** 2)

    assert is_compiled(function, C)
    check(function, C, order=1)


@pytest.mark.parametrize(
    "call", ["np.sort(c)", "np.median(c)", "np.unique(c)", "np.setdiff1d(c, [0.4])", "np.subtract.accumulate(c)"]
)
def test_a_costly_composite_is_called_plainly_on_constants(call):
    function = loss(f"x[0] * {call}")
    assert call in ag.source(ag.grad(function), X, C).partition("def loss_backward")[0]
    assert call not in ag.source(ag.grad(function, 1), X, C).partition("def loss_backward")[0]
    assert "is_differentiated" not in ag.source(ag.grad(function, (0, 1)), X, C)
    check(function, X, C, argnums=(0,))


def test_a_costly_composite_sees_what_a_loop_writes_to_its_argument():
    def function(x, c):
        state, total = c.copy(), 0.0
        for v in x:
            ordered = np.sort(state)
            total += ordered[1] ** 2
            state[0] = v * ordered[-1]
        return total

    assert is_compiled(function, X, C)
    check(function, X, C, argnums=(0,), checkpoint=True)


def test_a_constant_in_one_order_is_a_variable_in_the_next():
    inner = ag.grad(loss("x[:4] * np.sort(c)"))
    check(lambda c: np.sum(inner(X, c) ** 2), C)


@pytest.mark.parametrize(
    ("expression", "known"),
    [
        ("np.moveaxis(a, 0, -1)", 3),
        ("np.transpose(a, (1, -1, 0))", 3),
        ("a.swapaxes(0, 2)", 3),
        ("np.diff(a, axis=1)", 3),
        ("np.concatenate([a, a], 1)", 3),
        ("np.concatenate([np.eye(2, dtype=int), np.identity(2)], -1)", 2),
        ("np.eye(2, M=3)", 0),
        ("a[a[:, :, 0] > 0]", 1),
        ("np.array([row for row in a])", 2),
        ("a[0, :, 0].reshape(1, -1)", 2),
        ("a[0].reshape(-1, 1)", 1),
        ("np.ravel(a[0, 0])", 1),
        ("np.linalg.solve(np.eye(3), a[0])", 2),
        ("a[:, :1] + a[:1]", 3),
    ],
)
def test_the_lengths_that_are_known_are_right(expression, known):
    function, a = define(f"def f(a):\n    return {expression}\n"), np.arange(24.0).reshape(2, 3, 4)
    program = program_for(function, (a,), {})[0]
    body = program.function.body
    shapes, names = Shapes(body), dict.fromkeys(program.input_names, a)
    lengths = map(_spelt, shapes.keys(body.yields[0]))
    pairs = [(eval(text, names), n) for text, n in zip(lengths, function(a).shape, strict=True) if text]
    assert len(pairs) == known
    assert all(got == want for got, want in pairs)


@pytest.mark.parametrize("items", ["np.outer(c, x) * v", "np.outer(c, x)[:, : int(3 * v) + 3]"])
def test_a_list_is_concatenated_in_machine_code_and_on_a_mesh(items):
    function = loss(f"np.cumsum(np.concatenate([{items} for v in x], 1), 1)")
    assert plan(ag.grad(function), X, Spec((4,), (2,))).collectives
    pytest.importorskip("llvmlite")
    np.testing.assert_allclose(ag.grad(function, backend="native")(X, C), ag.grad(function)(X, C))


@pytest.mark.parametrize(
    "expression",
    [
        "np.abs(np.linalg.eigvals(a)).max()",
        "np.abs(linalg.eigvals(a)).sum()",
        "np.trace(np.real((both := np.linalg.eig(a))[1] * np.exp(both[0]) @ np.linalg.inv(both[1])) @ a)",
        "np.abs(np.linalg.eig(a).eigenvectors[0]).sum()",
        "np.abs(np.ones(2, (w := np.linalg.eigvals(a)).dtype) @ w**3) * np.iscomplexobj(w) + w.itemsize * a[0, 0]",
        "np.abs(linalg.sqrtm(a) + 1).sum()",
        "np.abs(linalg.logm(a) + 1).sum()",
    ],
)
def test_one_compilation_serves_real_and_complex_results(expression):
    function = define(f"def loss(a):\n    return {expression}\n", linalg=linalg)
    for a in np.array([[2.0, 0.3], [0.5, 1.0]]), np.array([[1.0, -3.0], [2.0, 1.5]]):
        assert is_compiled(function, a)
        check(function, a)


@pytest.mark.parametrize("test", ["any(x > 0.8)", "all(x > 0.8)", "any([v > 0.8 for v in x])", "all(x[x > 9])"])
def test_any_and_all_of_a_vector_or_a_list(test):
    function = loss(f"x * c[0] if {test} else x * x")
    for x in X, X - 1, X + 2:
        assert is_compiled(function, x, C)
        check(function, x, C, order=1)


def test_a_total_is_appended_whatever_its_type():
    def function(x):
        total = 0.0
        for value in x:
            total += value * value
        return np.sum(np.sin(np.append(x, total)))

    assert is_compiled(function, X)
    check(function, X)
