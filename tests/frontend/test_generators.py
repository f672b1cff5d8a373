"""A generator is merged with the loop that uses it up."""

import numpy as np
import pytest

import ast2grad as ag
from tests.harness import check, is_compiled

X = np.array([0.7, -0.4, 1.3, 0.2])


def walk(values, total):
    for value in values:
        total = total * 0.5 + value
        yield total


def delegating(values):
    yield values[0]
    yield from walk(values, 1.0)


def in_a_loop(x):
    total = 1.0
    for k, value in enumerate(delegating(x)):
        total = total * value + k
        if value > 1.3:
            break
    return total


def mapped(x):
    return sum(map(lambda v: v * v, filter(lambda v: v > 0, walk(x, x[0]))))


def returning(x):
    for value in walk(x, 0.0):
        if value > 1:
            return value * x[0]
    return x[1]


def collected(x):
    return np.array(list(walk(x, 0.0))) @ x


@pytest.mark.parametrize("function", [in_a_loop, mapped, returning, collected])
def test_a_generator_compiles(function):
    assert is_compiled(function, X)
    check(function, X)


def test_a_generator_that_is_kept_is_used_up_once():
    def twice(x):
        squares = (v * v for v in x)
        return sum(squares) + 2 * sum(squares)

    check(twice, X, order=1)


def test_a_generator_does_not_catch_what_its_consumer_raises():
    def guarded(x):
        try:
            yield x[0]
        except KeyError:
            yield x[1]

    def consumer(x):
        total, first = 0.0, {"pass": 1}
        try:
            for value in guarded(x):
                total = total + value
                total = total * first["missing"]
        except KeyError:
            total = total * x[2]
        return total

    def silent(x):
        try:
            yield x[0]
        except KeyError:
            return

    def uncaught(x):
        for value in silent(x):
            x = x * value * {"pass": 1}["missing"]
        return x[0]

    check(consumer, X, order=1)
    with pytest.raises(KeyError):
        ag.grad(uncaught)(X)


def doubling(x):
    for k in range(3):
        x[k] *= 2
        yield k


@pytest.mark.parametrize("search", [lambda x: any(doubling(x)), lambda x: all(doubling(x)), lambda x: 1 in doubling(x)])
def test_a_search_stops_its_generator(search):
    check(lambda x: search(x) + x @ x, X, order=1)


class Counted:
    def __init__(self):
        self.count = 0

    def __iter__(self):
        for k in (1, 2, 3):
            self.count += 1
            yield k


class Closed(Counted):
    def __contains__(self, item):
        return False


def test_an_object_is_searched_as_python_does():
    def function(x):
        items = Counted()
        return (1 + (1 in items) + any(items) + items.count + (1 in Closed())) * x[0]

    check(function, X, order=1)


def test_a_generator_that_is_left_does_not_finish_its_statement():
    def doubled(x):
        for k in range(4):
            x[k] *= (yield x[k]) or 2

    def function(x):
        for value in doubled(x):
            if value < 0:
                break
        return x @ x

    check(function, X, order=1)
