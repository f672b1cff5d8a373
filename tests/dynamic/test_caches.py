"""A result kept from an earlier call has no derivative. Using one is refused, and other tests for equality are not."""

import hashlib
import math

import numpy as np
import pytest
from scipy import optimize

import ast2grad as ag
from tests.harness import check

X = np.array([0.7, 0.3, 1.1])
last_x, last_value = None, None


class Model:
    def __init__(self, is_same):
        self.x, self.is_same = None, is_same

    def _update(self, x):
        self.x, self.value = x.copy(), np.sum(x**2)

    def __call__(self, x):
        if self.x is None or not self.is_same(x, self.x):
            self._update(x)
        return self.value


def in_attributes():
    return Model(np.array_equal)


def within_a_tolerance():
    return Model(np.allclose)


def through_a_helper():
    return Model(lambda a, b: np.all(a == b))


def in_globals():
    global last_x
    last_x = None

    def f(x):
        global last_x, last_value
        if tuple(x) != last_x:
            last_x, last_value = tuple(x), np.sum(x**2)
        return last_value

    return f


def in_cells():
    seen, value = math.nan, 0.0

    def f(x):
        nonlocal seen, value
        if x[0] == seen:
            return value
        seen, value = x[0], np.sum(x**2)
        return value

    return f


def in_a_dict():
    state = {"x": np.zeros(3)}

    def f(x):
        if np.any(x != state["x"]):
            state["x"], state["value"] = x.copy(), np.sum(x**2)
        return state["value"]

    return f


def keyed_by(key):
    def make():
        memo = {}

        def f(x):
            if (name := key(x)) not in memo:
                memo[name] = np.sum(x**2)
            return memo[name]

        return f

    return make


BY_TEST = [in_attributes, within_a_tolerance, through_a_helper, in_globals, in_cells, in_a_dict]
BY_KEY = [keyed_by(key) for key in (tuple, np.ndarray.tobytes, str, lambda x: hashlib.md5(x.tobytes()).hexdigest())]


@pytest.mark.parametrize("make", BY_TEST + BY_KEY)
def test_result_of_an_earlier_call_is_refused(make):
    f = make()
    np.testing.assert_allclose(ag.grad(f)(X), 2 * X)
    for transform in (ag.grad(f), lambda x: ag.jvp(f, (x,), (x,))):
        with pytest.raises(ag.UnsupportedError, match="lru_cache"):
            transform(X)


@pytest.mark.parametrize("make", BY_TEST)
def test_eager_mode_refuses_it_too(make):
    (f := make())(X)
    with pytest.raises(ag.UnsupportedError, match="earlier call"):
        ag.grad(f, mode="eager")(X)


@pytest.mark.parametrize("make", BY_TEST)
def test_result_of_the_same_call_is_reused(make):
    f = make()
    np.testing.assert_allclose(ag.grad(lambda x: f(x) + f(x))(X), 4 * X)


def test_result_that_a_solver_left_is_refused():
    def f(target):
        model = in_attributes()
        return optimize.brentq(lambda v: model(np.array([v])) - target, 0, 2, xtol=1e-14)

    with pytest.raises(ag.UnsupportedError, match="earlier call"):
        ag.grad(f)(0.7)


def test_label_that_is_formatted_twice():
    check(lambda x: {f"{x:.2f}": x * x}[f"{x:.2f}"], 0.7)


class Controller:
    limit = 0.7

    def __init__(self):
        self.previous, self.total, self.switches = 0.0, 1.5, 0

    def step(self, u):
        self.switches += (u != self.previous) + (u == self.limit) + (u == 0.0)
        self.previous = u
        self.total += u * self.limit
        return self.total


@pytest.mark.parametrize("u", [0.0, 0.7])
def test_equality_with_a_setting_or_an_initial_value_is_no_cache(u):
    assert ag.grad(Controller().step)(u) == 0.7
    check(lambda u: Controller().step(u), u)
