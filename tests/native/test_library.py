"""Library functions and lists inside loops. Each program is one kernel, whose results are those of NumPy."""

import math

import numpy as np
import pytest

import ast2grad as ag
from tests.native.comparing import compare, normal


def diagonals(a, x):
    total = 0.0
    for i in range(2):
        c = a[:, :3] @ a[:, 1:].T + np.diag(x[1:] + i, -1) + np.tri(3) * np.trace(a, 1)
        total += np.sum(np.diag(c) * a.diagonal(1)) * np.sum(np.diagonal(c, -2)) + np.sum(np.triu(c) ** 2)
    return total


def factors(a, x):
    total = 0.0
    for i in range(2):
        c = a @ a.T + (i + 1) * np.eye(3)
        sign, size = np.linalg.slogdet(a[:, 1:] - i)
        total += x @ np.linalg.cholesky(c) @ x + sign * size
    return total


def moments(a, x):
    for _ in range(2):
        x = a.std(axis=1, ddof=1) * np.cumprod(x) + np.var(a * x[0]) + np.sum(np.std(a, 0, keepdims=True))
    return x.sum()


def einsums(a, x):
    for _ in range(2):
        square = np.einsum("ik,jk->ji", a, np.sin(a))
        x = np.einsum("i,ij->j", x, square) * np.einsum("ij,ij->i", a, a) * 0.1 + np.einsum("ij->", a)
    return np.einsum("i,i", x, x)


def filters(a, x):
    for _ in range(2):
        wide = np.convolve(np.pad(x, (1, 2)), a[0], "same") + np.convolve(x, a[1])
        x = np.convolve(a[2], wide, "valid") * np.append(x[1:], 0.5) + np.moveaxis(np.pad(a, 1), 0, 1)[1, :3]
    return np.sum(np.hstack([x, x]) ** 2)


def steps(a, x):
    flat, gap = a.ravel().copy(), 1
    while gap < 8:
        flat[gap::gap] *= np.fmax(x[gap >> 1], math.radians(30)) + np.heaviside(x[0], 0.5) + np.round(x[1])
        flat[:2] += np.fmin(x[:2], np.array([np.nan, 9.0]))
        gap <<= 1
    return np.sum(flat**2)


def leapfrog(a, x):
    path, energies = [x, a[:, 0]], [0.0] * 2
    for i in range(3):
        path.append(2 * path[-1] - path[-2] - 0.1 * np.sin(path[i]))
        energies[i % 2] += path[-1] @ x
    path[0] = path.pop() * len(path)
    return np.sum(np.array(path) ** 2) + np.sum(np.stack(path)[1] * np.array(energies)[1])


def tables(a, x):
    total = 0.0
    for i in range(1, 3):
        grid, (row, column) = np.linspace(x[0], 2.0 + i, 6), divmod(-i, 2)
        places = np.searchsorted(grid, np.tile(x, 2), side="right") + grid.searchsorted(x[0])
        total += np.sum(grid[places] * np.repeat(np.flipud(x), 2) * np.arange(12.0, 0, -2)) * a[row, column]
        total += np.linalg.norm(np.full(2, x[1]), 2) * math.log(2 + x[2] ** 2, 3) * np.count_nonzero(a > 0)
    return total


def batches(a, x):
    stack = a.reshape(3, 2, 2)
    for _ in range(2):
        stack = np.cbrt(stack @ np.swapaxes(stack, 1, 2)[:1] + a[:2, :2] @ stack) * np.cbrt(x[0])
    return np.sum(stack * np.logaddexp2(stack, x[1]))


@pytest.mark.parametrize("f", [tables, batches, diagonals, factors, moments, einsums, filters, steps, leapfrog])
def test_gradient(f):
    args = normal(3, 4), normal(3)
    assert f"def {f.__name__}_gradient_kernel(" in ag.source(ag.grad(f, (0, 1), backend="native"), *args)
    compare(f, *args, argnums=(0, 1))


def test_scipys_special_functions():
    special = pytest.importorskip("scipy.special")

    def f(x):
        for _ in range(2):
            x = special.expit(x) + special.gammaln(2 + x[0] ** 2)
        return np.sum(x)

    def at_a_pole(x):
        for _ in range(2):
            x = special.gammaln(x)
        return x

    compare(f, normal(3))
    with special.errstate(singular="raise"):
        compare(at_a_pole, 1.0, raises=special.SpecialFunctionError)


def test_a_list_of_arrays_from_outside_may_be_ragged():
    def f(x, weights):
        for i in range(len(weights)):
            x = x * np.sum(weights[i])
        return x

    def stored(x, lengths):
        weights = []
        for n in lengths:
            weights.append(np.sort(np.arange(n) * x))
        return f(x, weights)

    compare(stored, 0.5, np.array([3, 3, 3]))
    compare(stored, 0.5, np.array([2, 4, 3]))


def test_what_numpy_refuses_is_still_refused():
    def f(a):
        for _ in range(2):
            a = np.linalg.cholesky(a)
        return a[0, 0]

    compare(f, -np.eye(2), raises=np.linalg.LinAlgError)


@pytest.mark.parametrize(("axis", "keepdims"), [(None, False), (0, False), (-1, True), ((0, 1), True)])
def test_logsumexp(axis, keepdims, compiled):
    special = pytest.importorskip("scipy.special")

    def f(a):
        total = 0.0
        for k in range(2):
            total += np.sum(np.exp(0.01 * special.logsumexp(a + k, axis=axis, keepdims=keepdims)))
        return total

    compare(f, 30 * normal(3, 4))
    compare(f, np.array([[-np.inf, 2.0, 2.0, -800.0], [-np.inf] * 4, [-np.inf, 0.0, 1.0, -40.0]]))
    assert "frame.request" not in compiled[0][0]


def test_a_range_of_floats():
    def f(x, step):
        for _ in range(2):
            x = x * np.sum(np.arange(0.1, 1.0, step) ** 2)
        return x

    compare(f, 1.5, 0.1)
    compare(f, 1.5, 0.3)
    compare(f, 1.5, -0.3, native=False)


@pytest.mark.parametrize("table", [np.linspace(-1, 1, 9), np.linspace(-1, 1, 9) ** 3, np.zeros(4), np.ones(1)])
@pytest.mark.parametrize("side", ["left", "right"])
def test_searches_in_even_and_uneven_tables(table, side):
    def f(x, table):
        for _ in range(1):
            x = np.where(np.isfinite(x), x, 1.0) * np.searchsorted(table, x, side)
        return np.sum(x)

    compare(f, np.concatenate([normal(20), table, [np.inf, -np.inf]]), table)


def test_the_gradient_for_a_list_comes_from_the_same_kernel(compiled):
    def f(items):
        x = np.array(items)
        for _ in range(3):
            x = np.sin(x) * x[::-1]
        return np.sum(x)

    compare(f, [0.5, 1.5, 2.0])
    assert len(compiled) == 1


@pytest.mark.parametrize("is_whole", [True, False])
def test_a_strided_view_that_is_written_after_it_is_saved(is_whole):
    def f(x):
        for _ in range(3):
            matrix = np.eye(4) * 3.0
            matrix[1, 2] += x[0]
            x[1:] += np.linalg.solve(matrix[1:, 1:], x[1:] ** 2)
            if x[1] > 1e9:
                break
        return np.sum(x) if is_whole else x

    def pulled(f, argnums, **options):
        return lambda x: ag.vjp(f, x, **options)[1](1.0 if is_whole else np.ones(4))

    compare(f, normal(4), transform=ag.value_and_grad if is_whole else pulled)
