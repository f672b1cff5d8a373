"""Jacobians, Hessians, nesting, decorators and bad input."""

import inspect
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ast2grad as ag

rng = np.random.default_rng(0)


@pytest.mark.parametrize(("out_shape", "shape"), [((2,), (3, 2)), ((4, 5), (2,)), ((), (2,)), ((7,), ()), ((0,), (2,))])
def test_jacobian_runs_once_in_either_direction(mode, out_shape, shape):
    matrix, x, calls = rng.normal(size=out_shape + shape), rng.normal(size=shape), []

    def f(x):
        calls.append(None)
        return np.sum(matrix * np.sin(x), axis=tuple(range(len(out_shape), matrix.ndim)))

    got = ag.jacobian(f, mode=mode)(x)
    assert np.shape(got) == out_shape + shape
    assert_allclose(got, matrix * np.cos(x))
    assert len(calls) == 1


@pytest.mark.parametrize("n", [1, 9])
def test_jacobian_of_nests(mode, n):
    t = np.arange(n, dtype=np.float32)
    got = ag.jacobian(lambda p, c: {"y": p["a"] * t + c, "n": None, "c": c}, (0, 1), mode=mode)(
        {"a": np.float32(2)}, 1.0
    )
    assert got["n"] is None
    assert got["y"][0]["a"].dtype == np.float32
    assert_allclose(got["y"][0]["a"], t)
    assert_allclose(got["y"][1], np.ones(n))
    assert got["c"] == ({"a": 0}, 1)


def test_jacobian_of_a_complex_output():
    assert_allclose(ag.jacobian(lambda x: np.exp(1j * x))(np.array([0.3])), [[1j * np.exp(0.3j)]])
    with pytest.raises(ag.UnsupportedError, match="no single Jacobian"):
        ag.jacobian(lambda z: z * z)(1j)


def cubic(x, k=1.0):
    return k * np.sum(x**3) + x[0] * x[1]


def test_hessian_and_hvp(mode):
    x, v = np.array([1.0, 2.0]), np.array([1, -1], np.int8)
    expected = np.diag(12 * x) + np.array([[0, 1], [1, 0]])
    assert_allclose(ag.hessian(cubic, mode=mode)(x, 2.0), expected)
    assert_allclose(ag.hvp(cubic, mode=mode)(x, v, 2.0), expected @ v)
    assert_allclose(ag.hvp(cubic, mode=mode)(x, v, k=2.0), expected @ v)
    assert_allclose(ag.hessian(cubic, (0, 1), mode=mode)(x, 2.0)[1][0], 3 * x**2)


@pytest.mark.parametrize("inner", ["source", "eager"])
def test_every_transform_nests_in_a_transformed_function(mode, inner):
    t = np.linspace(0, 1, 7)

    def f(a):
        def g(x):
            return np.sum(np.sin(a * a * x) * x[::-1])

        x = np.cos(a)
        total = np.sum(ag.hessian(g, mode=inner)(x) ** 2) + np.sum(ag.hvp(g, mode=inner)(x, a) ** 2)
        total += np.sum(ag.jacobian(lambda x: np.exp(g(x) * t), mode=inner)(x))
        out, pullback = ag.vjp(g, x, mode=inner)
        return total + np.sum(pullback(out * a[0])[0]) + ag.jvp(g, (x,), (a,), mode=inner)[1]

    ag.check_grad(f, np.array([0.4, 0.9]), mode=mode)
    a, v = np.array([0.4, 0.9]), np.array([1.0, 2.0])
    assert_allclose(ag.jvp(f, (a,), (v,), mode=mode)[1], ag.grad(f)(a) @ v)


def test_nested_derivatives_keep_their_variables_apart(mode):
    assert ag.grad(lambda x: x * ag.grad(lambda y: x + y, mode=mode)(x), mode=mode)(1.0) == 1


def test_print_happens_once_at_every_order(mode, capsys):
    def f(x):
        print("at", x)
        return x**5

    for _ in range(4):
        f = ag.grad(f, mode=mode)
        f(2.0)
        assert capsys.readouterr().out == "at 2.0\n"


def test_fourth_derivative_of_a_loop_that_writes(mode):
    def f(x):
        a, i = x * np.ones(6), 1
        while i < 6:
            a[i] = a[i - 1] * x
            i += 1
        return a[5]

    start = time.process_time()
    assert_allclose(ag.grad(ag.grad(ag.grad(ag.grad(f, mode=mode))))(1.5), 360 * 1.5**2)
    assert time.process_time() - start < 5


def test_decorators(mode):
    class Model:
        k = 2.0

        @ag.grad
        def bare(self, x):
            """Doc."""
            return self.k * x**3

        @ag.value_and_grad(argnums=1, mode=mode)
        def keyed(self, x, y):
            return self.k * x * y

        @ag.hessian(mode=mode)
        def curvature(self, x):
            return self.k * x**3

        @ag.hvp
        def product(self, x):
            return self.k * x**3

        @ag.jacobian
        @staticmethod
        def static(x):
            return x**2

    model = Model()
    assert (model.bare(1.0), model.keyed(3.0, y=1.0), model.curvature(1.0)) == (6, (6, 6), 12)
    assert (model.product(1.0, 2.0), model.static(4.0)) == (24, 8)
    assert (model.bare.__doc__, str(inspect.signature(model.bare))) == ("Doc.", "(x)")


def test_params_are_found_wherever_the_function_reaches_them(mode):
    class Net:
        def __init__(self):
            self.w = np.array([[1.0, 2.0], [3.0, 4.0]])
            self.views = (self.w.T, [self.w[0]])

        def __call__(self, x):
            return np.sum(self.views[0] @ x) + np.sum(self.views[1][0] ** 2), "aux"

    net, x = Net(), np.array([1.0, 5.0])
    params = {"w": net.w, "unused": np.ones(1)}
    (d_x, d), aux = ag.grad(net, params=params, has_aux=True, mode=mode)(x)
    assert_allclose(d_x, [3, 7])
    assert_allclose(d["w"], [[3, 5], [5, 5]])
    assert (d["unused"], aux) == (0, "aux")
    assert_allclose(ag.grad(lambda: net(x)[0], None, params=params, mode=mode)()["w"], d["w"])
    assert net.w is params["w"]
    assert type(net.views[0]) is np.ndarray


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda x: ag.vjp(np.sin, x)[1](np.ones(2)), r"d_out is of shape \(2,\).*of shape \(3,\)"),
        (lambda x: ag.vjp(lambda x: (x, x), x)[1](x), r"d_out is of shape \(3,\).*tuple of length 2"),
        (lambda x: ag.jvp(np.sin, (x,), (np.ones(2),)), r"tangents\[0\] is of shape \(2,\).*of shape \(3,\)"),
        (lambda x: ag.jvp(len, ({"a": x},), ({"b": x},)), r"tangents\[0\] is a dict with keys \['b'\].*\['a'\]"),
        (lambda x: ag.jvp(np.sin, (x,), ()), "one tangent per argument"),
        (lambda x: ag.hvp(cubic)(x, np.ones(2)), r"v is of shape \(2,\).*of shape \(3,\)"),
        (lambda x: ag.grad(cubic, 2)(x), "argument 2, but the call has 2"),
        (lambda x: ag.jacobian(cubic, "x")(x), "argnums must be"),
        (lambda x: ag.grad(np.sin)(x), "(?s)sum_outputs.*jacobian or vjp"),
        (lambda x: ag.grad(cubic, mode="lazy"), "mode must be"),
        (lambda x: ag.check_grad(cubic, x, order=0), "order must be"),
    ],
)
def test_bad_input(attempt, message):
    with pytest.raises(ag.Ast2GradError, match=message):
        attempt(np.ones(3))
