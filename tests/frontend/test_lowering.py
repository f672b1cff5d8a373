"""Constructs that compile whole, each held to finite differences, and those that are left to the interpreter."""

import collections
import functools
import math
import sys

import numpy as np
import pytest

import ast2grad as ag
from tests.harness import check, is_compiled, settings

X = np.array([0.7, -0.4, 1.3, 0.2, -0.9])
Point = collections.namedtuple("Point", "u v")


def exits_from_nested_loops(x):
    total = 1.0
    for i in range(len(x)):
        for j in range(i):
            if x[j] < -0.5:
                break
            if j == 1:
                continue
            total = total * np.cos(x[i]) + x[j]
            if x[i] - x[j] > 1.5:
                return total * x[j]
        else:
            total = np.sin(total)
    return total


def loops_until_it_returns(x):
    y = x[0]
    while True:
        y = y * x[2]
        if y > 2:
            return y * y


def assigns_on_some_paths(x):
    if x[0] > 0:
        scale = x[1] ** 2
    for value in x:
        last = value * scale
    return last


def unpacks_and_rotates(x):
    a, b, *rest = x
    (p, q), r = rest[:2], Point(rest[2], v=a * b)
    for _ in range(3):
        p, q = q, p * q + r.u
    return p * r.v


def affine(t, slope=2.0, *more, offset=0.5, **others):
    return slope * t + offset * others.get("gain", 1.0) + len(more)


def passes_arguments_every_way(x):
    shifted = functools.partial(affine, offset=x[1])
    return shifted(x[0]) * affine(*(x[2], x[3], 0), **{"gain": x[4]}) * (lambda t, k=x[0]: t * k)(x[1])


def grows_and_shrinks_a_list(x):
    stack = [x[0]]
    for value in x:
        stack.append(stack[-1] * value)
        if value < 0:
            stack[0] += stack.pop()
    return np.sum(np.array(stack) ** 2) + sum(v * w for v, w in zip(stack, reversed(x)) if v > 0)


def short_circuits(x):
    first = (x[0] > 1 and math.log(-1.0 * x[0])) or x[1] * x[2]
    return first * (x[3] if 0 < x[0] < x[2] else x[4]) + max(x[0], x[1], 0.1)


def writes_through_a_reshape(x):
    grid = np.zeros(10)
    rows = grid.reshape(2, 5)
    rows[1] = x * x
    np.multiply(rows[1], x, out=rows.T[:, 0])
    return np.sum(np.sin(grid))


def draws_random_numbers(x):
    rng = np.random.default_rng(4)
    for _ in range(2):
        x = np.sin(x * rng.normal(size=5))
    return np.sum(x)


@pytest.mark.parametrize(
    "function",
    [
        exits_from_nested_loops,
        loops_until_it_returns,
        assigns_on_some_paths,
        unpacks_and_rotates,
        passes_arguments_every_way,
        grows_and_shrinks_a_list,
        short_circuits,
        writes_through_a_reshape,
        draws_random_numbers,
    ],
)
def test_construct_compiles_and_is_right(function):
    assert is_compiled(function, X)
    check(function, X)


def test_a_variable_that_was_never_assigned_raises_as_in_python():
    with pytest.raises(UnboundLocalError, match="'scale'"):
        ag.grad(assigns_on_some_paths)(-X)


def ignores_floating_errors(x):
    with np.errstate(invalid="ignore"):
        roots = np.where(x > 0, np.sqrt(x), 0.0)
    total = np.sum(roots)
    for i in range(len(x)):
        with np.errstate(invalid="ignore", divide="ignore"):
            logs = np.log(x)
            if not logs[i] > -1:
                continue
            total = total * logs[i]
    loud = np.sqrt(x[0])
    with np.errstate(all="ignore"):
        return total * (loud if x[0] > 0 else 1.0) + (np.log(x[1]) > 0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_errstate_compiles_and_hides_only_its_own_warnings(backend):
    pytest.importorskip(backend)
    assert is_compiled(ignores_floating_errors, X)
    check(ignores_floating_errors, X, backend=backend, order=2 if backend == "numpy" else 1)
    with pytest.warns(RuntimeWarning, match="sqrt"):
        ag.grad(ignores_floating_errors)(-X)


def halves(x):
    return x[0] if len(x) == 1 else np.sin(halves(x[: len(x) // 2])) * halves(x[len(x) // 2 :])


def test_a_recursive_function_stays_a_function_in_the_source():
    check(halves, X)
    assert "def halves_call_backward(" in ag.source(ag.grad(halves), X)


@pytest.mark.filterwarnings("ignore:Arrays of 2-dimensional vectors")
def test_a_cross_product_compiles_only_for_vectors_in_space():
    def twisted(a, b):
        return np.sum(np.sin(np.cross(a, a * b)))

    assert is_compiled(twisted, X[:3], X[2:])
    check(twisted, X[:3], X[2:])
    assert not is_compiled(twisted, X[:2], X[3:])
    if np.lib.NumpyVersion(np.__version__) < "2.5.0":  # Later ones take no others.
        check(twisted, X[:2], X[3:])


def test_stop_gradient_and_getattr_compile():
    def f(x, name):
        return np.sum(x * ag.stop_gradient(getattr(x, name)))

    x = np.array([[1.0, 2.0], [3.0, 4.0]])
    assert is_compiled(f, x, "T")
    np.testing.assert_array_equal(ag.grad(f)(x, "T"), x.T)


def test_a_count_from_outside_is_pinned_if_the_index_must_be_constant():
    def f(x, depth):
        for i in range(depth):
            x = (np.sin, np.exp, np.cos)[i](x)
        return np.sum(x)

    for depth in (2, 3, 0):
        assert is_compiled(f, X, depth)
        check(f, X, depth, order=1)


def starts_from_nothing(x, steps):
    total, previous = 0, None
    for i in range(1, steps + 1):
        current = np.sin(i * x)
        total += current * x
        if previous is not None:
            total -= current * previous
        previous = current
        if total[0] > 1.2:
            break
    return np.sum(total * total) + x[0]


def test_a_loop_whose_first_pass_gives_its_variables_their_types():
    assert is_compiled(starts_from_nothing, X, 40)
    for steps in (40, 1, 0, 25):
        check(starts_from_nothing, X, steps)


def test_a_test_of_the_version_of_python():
    def f(x):
        is_recent = (3, 8) <= sys.version_info < (4,) and sys.version_info[:2] != (3, 9) and sys.version_info.major == 3
        return np.sum(x * x) if is_recent else 0.0

    assert is_compiled(f, np.ones(2))
    check(f, np.ones(2))


@pytest.mark.parametrize("compiling", [True, False])
def test_a_function_that_numba_has_vectorised(compiling):
    @pytest.importorskip("numba").vectorize
    def ramp(a, b):
        return 0 if a < 0 else a * a * b

    def f(x):
        zeros = ramp(-x * x, 1.0)
        zeros[0] = ramp(x[1], 2)
        return np.sum(np.sin(ramp(x, x[:, None])) * zeros[::-1])

    x = np.array([-0.5, 0.7, 1.1])
    with settings(compiling=compiling):
        check(f, x)
        assert not compiling or is_compiled(lambda x: ramp(x[1], 2), x)
