"""The plain function never meets a refusal, so catching one must not change what is computed."""

import contextlib
import struct

import numpy as np
import pytest

import ast2grad as ag


def caught(x, alias):
    try:
        alias[1] += x[2]
    except Exception:
        return 1e10
    return np.sum(x * x)


def suppressed(x, alias):
    with contextlib.suppress(RuntimeError):
        alias[1] += x[2]
    return np.sum(x * x)


def replaced(x, alias):
    try:
        alias[1] += x[2]
    finally:
        raise KeyError


def replaced_and_caught(x, alias):
    with contextlib.suppress(KeyError):
        replaced(x, alias)
    return np.sum(x * x)


def caught_around_a_derivative(x, alias):
    def write(s):
        alias[1] += x[2]
        return s * s

    with contextlib.suppress(Exception):
        ag.grad(write)(1.0)
    return np.sum(x * x)


@pytest.mark.parametrize("function", [caught, suppressed, replaced, replaced_and_caught, caught_around_a_derivative])
def test_a_refusal_reaches_the_caller(function):
    x = np.arange(3.0)
    with pytest.raises(ag.UnsupportedError, match="shares"):
        ag.grad(function)(x, x[:])
    with pytest.raises(ag.UnsupportedError, match="shares"):
        ag.jvp(function, (x, x[:]), (np.ones(3), None))


def test_the_next_call_is_not_refused():
    x = np.arange(3.0)
    with pytest.raises(ag.UnsupportedError):
        ag.grad(caught)(x, x[:])
    np.testing.assert_allclose(ag.grad(caught)(x, x.copy()), [0, 2, 4])


def through_bytes(s):
    return struct.unpack("d", struct.pack("d", s))[0]


def test_a_function_may_fall_back_from_a_gradient_that_has_no_rule():
    def with_fallback(x):
        try:
            slope = ag.grad(through_bytes)(2.0)
        except ag.NoRuleError:
            slope = 5.0
        return slope * x

    assert ag.grad(with_fallback)(3.0) == 5.0
