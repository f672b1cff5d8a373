"""`match` and `copy` compile to what Python would do."""

import copy
import dataclasses

import numpy as np
import pytest

from tests.harness import check, is_compiled

X = np.array([0.7, -0.4, 1.3, 0.2])


@dataclasses.dataclass
class Point:
    x: float
    y: float = 0.5


def by_value(x, n):
    match n:
        case 0 | 1:
            return x[0]
        case 2 if x[0] > 0:
            return x[1] * x[2]
        case _:
            return x @ x


def by_shape(x, n):
    total = 0.0
    for item in (Point(x[0]), (x[1], x[2], n), {"weight": x[3]}, None):
        match item:
            case Point(a, y=b):
                total += a * b
            case (first, *rest):
                total *= first * rest[0]
            case {"weight": weight}:
                total += weight**2
    return total


def binds_nothing_if_it_fails(x, n):
    t = x[1]
    match (x[0], n):
        case (t, 2):
            pass
    return t * t


@pytest.mark.parametrize("n", [2, 3])
@pytest.mark.parametrize("function", [by_value, by_shape, binds_nothing_if_it_fails])
def test_match_compiles(function, n):
    assert is_compiled(function, X, n)
    check(function, X, n, order=1)


def test_a_range_is_a_sequence():
    def function(x):
        match range(2):
            case [a, b]:
                return x[a] * x[b]
        return x[3]

    check(function, X, order=1)


def test_a_missing_attribute_only_fails_the_pattern():
    def function(x):
        try:
            match Point(x[0]):
                case Point(z=z):
                    return z
            return x[1]
        except AttributeError:
            return x[2]

    check(function, X, order=1)


def test_a_deep_copy_compiles():
    def function(x):
        state = {"point": Point(x[0], x * 2), "history": [x[1]]}
        twin = copy.deepcopy(state)
        twin["point"].y[0] = twin["history"][0]
        return twin["point"].y @ state["point"].y

    assert is_compiled(function, X)
    check(function, X, order=1)


@pytest.mark.parametrize("shared", [[1.0, 2.0], [1.0, "label"], {0: 1.0}])
def test_a_deep_copy_keeps_what_is_shared_from_outside(shared):
    state = {"a": shared, "b": shared}

    def function(x):
        twin = copy.deepcopy(state)
        twin["a"][0] = x[0]
        return twin["b"][0] * x[1]

    check(function, X, order=1)


def test_a_deep_copy_keeps_what_is_shared_on_one_path():
    def function(x):
        a, b = Point(x[0]), Point(x[1])
        twins = copy.deepcopy([a, a if x[0] > 0 else b])
        twins[0].x = x[2]
        return twins[1].x ** 2

    check(function, X, order=1)
