"""NumPy's warnings point where they do in a plain call."""

import warnings

import numpy as np
import pytest

import ast2grad as ag
from tests.harness import settings


def logarithm(x):
    return np.log(x)


def two_lines(x):
    a = logarithm(x)
    b = np.log(x * 2.0)
    return np.sum(a + b)


def inside_an_expression(x):
    scaled = np.exp(1000.0 * x)
    return np.sum(scaled * 2.0)


def in_a_loop(x):
    y = x + 1.0
    for _ in range(3):
        y /= x
    return y[0]


def empty_mean(x):
    return x[0] + np.mean(x[:0])


def discarding(x):
    y = np.zeros(2)
    y[:] = x * 1j
    return np.sum(y)


def places(call, action="default"):
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter(action)
        call(np.array([0.0, 1.0]))
    return [(str(each.message), each.filename, each.lineno) for each in warned]


@pytest.mark.parametrize("function", [two_lines, inside_an_expression, in_a_loop, empty_mean, discarding])
@pytest.mark.parametrize("compiling", [True, False])
def test_the_same_lines_as_in_a_plain_call(function, compiling):
    with settings(compiling=compiling):
        assert places(ag.grad(function)) == places(function) != []


@pytest.mark.parametrize("transform", [ag.hessian, lambda f: ag.grad(f, mode="eager")])
def test_other_transforms(transform):
    assert {place[1:] for place in places(transform(two_lines))} == {place[1:] for place in places(two_lines)}


def test_a_filter_on_the_users_module_holds():
    def quietly(x):
        warnings.filterwarnings("ignore", module=__name__)
        ag.grad(two_lines)(x)

    assert places(quietly, "always") == []
