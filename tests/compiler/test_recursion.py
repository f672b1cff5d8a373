"""A recursive function becomes a routine that calls itself."""

import heapq
import math

import numpy as np
import pytest

import ast2grad as ag
from tests.harness import check, is_compiled

X = np.array([0.7, -0.4, 1.3, 0.2])


def power(x, n):
    return x if n == 0 else np.sin(x) * power(x, n - 1)


def of_a_vector(x, n):
    return np.sum(power(x, n))


def halves(x, n):
    if len(x) == 1:
        return x[0] * n
    return halves(x[: len(x) // 2], n) * np.cos(halves(x[len(x) // 2 :], n + 1))


def swapped(a, b, n):
    return (a * b, a) if n == 0 else swapped(b, np.sin(a), n - 1)


def with_two_results(x, n):
    first, second = swapped(x[0], 0.5, n)
    return first * second


@pytest.mark.parametrize("function", [of_a_vector, halves, with_two_results])
def test_recursion_compiles(function):
    assert is_compiled(function, X, 3)
    check(function, X, 3)


def sweep(y, n):
    if n >= 0:
        y[n] *= y[n - 1]
        sweep(y, n - 1)


def test_a_call_without_a_result_keeps_its_writes():
    def swept(x, n):
        y = x * 2
        sweep(y, n)
        return y @ x

    check(swept, X, 2)


def test_a_call_whose_result_is_unused_still_raises():
    def root(a, n):
        return math.sqrt(a) if n == 0 else root(a, n - 1)

    def unused(a, n):
        list(map(root, (a,), (n,)))
        return a

    with pytest.raises(ValueError, match=r"domain|nonnegative"):
        ag.grad(unused)(-1.0, 2)


def test_a_broadcast_result_follows_its_base():
    def spread(y, n):
        return np.broadcast_to(y[:1], 4) if n == 0 else spread(y, n - 1)

    def function(x, n):
        y = x * 2
        wide = spread(y, n)
        heapq.heappop([y])[0] = x[1]
        return wide @ x

    check(function, X, 2, order=1)
