"""What kernels hand back is what NumPy would: its digits, its memory order, and whether it is a writable view."""

import numpy as np
import pytest

import ast2grad as ag
from ast2grad.native.undoing import Counts
from tests.harness import define
from tests.native.comparing import compare, normal

A = normal(3, 3)


def test_long_sums_of_float32():
    def sums(table, ones):
        for _ in range(1):
            found = table.mean(0), table.var(0), np.linalg.norm(table, axis=0), np.convolve(ones, table[:, 0], "valid")
        return found

    table = np.asfortranarray(np.random.default_rng(0).normal(300.0, 1.0, (300_000, 2)).astype(np.float32))
    args, finished = (table, np.ones(len(table), np.float32)), Counts.finished
    found = ag.differentiable(sums, backend="native")(*args)
    assert Counts.finished > finished
    for got, exact in zip(found, sums(*[x.astype(float) for x in args])):
        assert got.dtype == np.float32
        np.testing.assert_allclose(got, exact, rtol=1e-6)


def repeating(expression):
    return define(f"def f(a, rows):\n  b = a\n  for _ in range(len(a)):\n    b = {expression}\n  return b")


def traits(result, argument):
    flags = result.flags
    return flags.c_contiguous, flags.f_contiguous, flags.writeable, np.shares_memory(result, argument)


@pytest.mark.parametrize(
    ("expression", "order"),
    [(each, "F") for each in ("np.sin(b)", "np.zeros_like(b) + 1.0", "np.concatenate([a, a])", "np.cumsum(b, 0)")]
    + [(each, "C") for each in ("np.sin(a.T)", "b[:, rows] * 2.0", "np.roll(a.T, 1, 0)", "np.copy(a.T)")]
    + [(each, "C") for each in ("a[:, :2].reshape(3, -1)", "np.broadcast_to(a[0], (1, 3))", "a[:, 0, None]")]
    + [("np.einsum('ij,j->ji', a, a[0])", "C"), ("(a * 2.0)[:, None, 0]", "C")],
)
def test_order_and_sharing(expression, order):
    f, a, rows = repeating(expression), np.array(A, order=order), np.array([2, 0, 1])
    found, expected = ag.differentiable(f, backend="native")(a, rows), f(a, rows)
    np.testing.assert_allclose(found, expected, rtol=1e-12)
    assert traits(found, a) == traits(expected, a)


@pytest.mark.parametrize("expression", ["0.5 * (b + b.T)", "a @ b @ a.T"])
def test_a_transpose_that_leaves_no_trace_stays_in_the_kernel(expression):
    assert "NumPy" not in ag.source(ag.differentiable(repeating(expression), backend="native"), A, 0)


def test_a_write_through_ravel_reaches_the_result():
    def smooth(a):
        for _ in range(3):
            a = a + 0.1 * np.sin(a)
        return a

    def loss(a):
        k = smooth(a.T).T
        k.ravel()[:: len(k) + 1] += 1.0
        return np.sum(k * k)

    value, gradient = ag.value_and_grad(loss, backend="native")(A)
    assert value == pytest.approx(loss(A))
    np.testing.assert_allclose(gradient, ag.grad(loss)(A))


def test_names_with_marks():
    f = define(
        "def f̂(y):\n  x̂_prev, x̂, a·b, θ = y[0], y[1], y[2], y[3]\n  for i in range(2, len(y)):\n"
        "    x̂, x̂_prev, a·b, θ = 0.5 * (2 * x̂ - x̂_prev) + θ * y[i], x̂, θ, a·b\n  return x̂ * x̂"
    )
    compare(f, normal(5))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("source", [lambda y: y.ravel()[::-1].reshape(y.shape), lambda y: y.reshape(-1).reshape(3, 4)])
def test_a_write_shows_in_a_reshaped_constant_as_it_does_in_numpy(source, order):
    def f(x, table):
        y = table * 2.0
        seen = source(y)
        for i in range(len(y)):
            y[i] = y[i - 1] + seen[i] + seen[i - 1]
        return np.sum(x * y)

    table = np.array(normal(3, 4), order=order)
    assert ag.value_and_grad(f, backend="native")(0.5, table)[0] == pytest.approx(f(0.5, table), rel=1e-13)


@pytest.mark.parametrize("shift", [0, 1])
def test_a_result_is_traced_to_the_right_one_of_two_variables_on_the_same_memory(shift):
    def f(a, b, steps):
        for _ in range(steps):
            a, b = np.log(2 + b**2), a
        return a[1:], b[1:]

    x = normal(6)
    _, pullback = ag.vjp(f, x[:5], x[shift : 5 + shift], 0, argnums=(0, 1), backend="native")
    d_a, d_b = pullback((np.ones(4), np.full(4, 2.0)))
    assert (d_a.tolist(), d_b.tolist()) == ([0, 1, 1, 1, 1], [0, 2, 2, 2, 2])
