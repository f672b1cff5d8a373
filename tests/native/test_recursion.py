"""Recursive functions run inside kernels."""

import math
import signal
import threading

import numpy as np
import pytest

import ast2grad as ag
from tests.harness import settings
from tests.native.comparing import compare, normal


def area(a, b, depth):
    if depth == 0:
        return (b - a) * math.sin(0.5 * (a + b))
    middle = 0.5 * (a + b)
    return area(a, middle, depth - 1) + area(middle, b, depth - 1)


def tree(x, w):
    if len(x) <= 2:
        state = 0.0
        for i in range(len(x)):
            state = np.sin(state + x[i] * w[i])
        return state, x * w[0]
    half = len(x) // 2
    a, u = tree(x[:half], w)
    b, v = tree(np.cos(x[half:]), w)
    return a * b + np.sum(u) * v[0], u * a


def forest(x, w):
    total = 0.0
    for k in range(1, 3):
        total += tree(x * k, w)[0] + tree(x[::-1], x)[1][0]
    return total


def relaxed(u, level):
    if level == 0:
        return u * u
    for _ in range(2):
        u = u + 0.1 * np.tanh(relaxed(u[::-1], level - 1))
    return u


CASES = [
    (area, (0.0, 2.0, 6), (0, 1)),
    (forest, (normal(41), normal(3)), (0, 1)),
    (lambda u, n: np.sum(relaxed(u, n)), (normal(30), 3), 0),
]


@pytest.mark.parametrize("is_checked", [False, True])
@pytest.mark.parametrize(("function", "args", "argnums"), CASES)
def test_gradients(function, args, argnums, is_checked):
    ag.clear_cache()
    with settings(checks_kernels=is_checked):
        compare(function, *args, argnums=argnums)
    assert "frame.call(" in ag.source(ag.grad(function, argnums, backend="native"), *args)


def test_values_and_tangents():
    def pushed(f, _, **options):
        return lambda x, w: ag.jvp(f, (x, w), (x, w), **options)

    compare(forest, normal(9), normal(3), transform=lambda f, _, **options: ag.differentiable(f, **options))
    compare(forest, normal(9), normal(3), transform=pushed)


def test_an_error_at_any_depth_is_pythons():
    compare(forest, normal(16), normal(1), raises=IndexError)


def power(x, n):
    return 1.0 if n == 0 else x * power(x, n - 1)


def test_deep_recursion_is_left_to_python():
    compare(power, 1.001, 300)
    compare(power, 1.001, 450, native=False)
    with pytest.raises(RecursionError):
        ag.grad(power, backend="native")(1.0, 10**7)


def test_ctrl_c_stops_it():
    native = ag.differentiable(area, backend="native")
    native(0.0, 1.0, 2)
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        native(0.0, 1.0, 60)
