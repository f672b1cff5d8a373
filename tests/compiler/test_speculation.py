"""Code is compiled for the path that raises nothing, and a call that leaves that path is made again."""

import contextlib
import json
import logging
import math

import numpy as np
import pytest

import ast2grad as ag
from tests.harness import check, is_compiled

X = np.array([0.7, -0.4, 1.3, 0.2])


class Doubling:
    def __init__(self, y):
        self.y = y

    def __enter__(self):
        return self.y[0]

    def __exit__(self, *details):
        self.y[1] *= 2


def with_a_handler(x, s):
    try:
        x[0] *= s
        root = math.sqrt(s)
    except ValueError:
        root = s * s
    else:
        x[1] *= root
    finally:
        x[2] *= s
    return root * (x @ x)


def with_managers(x, s):
    with Doubling(x) as first, contextlib.suppress(ValueError):
        return first * math.log(s)
    return x[1] * s


def with_a_certain_exception(x, s):
    try:
        scale = {"a": s}["b"]
    except KeyError:
        scale = x[0]
    return scale * s


def with_a_rare_arm(x, s):
    x *= s
    if s < 0:
        json.dumps(0)
    return x @ x


def with_a_choice(x, s):
    last = None
    for value in x:
        if value * s > 0.2:
            last = x * value if last is None else last * value
    return s if last is None else last @ x


@pytest.mark.parametrize(
    "function", [with_a_handler, with_managers, with_a_certain_exception, with_a_rare_arm, with_a_choice]
)
def test_both_paths_are_right_and_write_once(function):
    assert is_compiled(function, X.copy(), 0.6)
    check(function, X, 0.6)
    check(function, X, -0.6, order=1)


def test_a_call_that_is_made_again_prints_once(capsys):
    def function(x, s):
        print("called")
        return with_a_handler(x, s)

    ag.grad(function)(X.copy(), -0.6)
    assert capsys.readouterr().out == "called\n"


@pytest.mark.parametrize(
    "probe", [lambda x, y: y.reshape(4, 1), lambda x, y: len(y.reshape(4, 1)), lambda x, y: np.stack([x, y])]
)
def test_a_call_that_is_made_only_to_see_if_it_raises(probe):
    def function(x, n):
        try:
            probe(x, x[:n])
        except ValueError:
            return x[0] ** 2
        return x[1] ** 2

    check(function, X, 4, order=1)
    check(function, X, 3)


def test_a_factorisation_as_a_test_of_definiteness():
    linalg = pytest.importorskip("scipy.linalg")

    def function(s):
        try:
            linalg.cho_factor(np.eye(2) * s)
        except linalg.LinAlgError:
            return 2 * s
        return s

    assert [ag.grad(function)(s) for s in (1.0, -1.0, -1.0)] == [1, 2, 2]


def test_a_handler_logs_its_exception(caplog):
    logger = logging.getLogger(__name__)

    def function(s):
        try:
            return {"a": s}["b"]
        except KeyError:
            logger.warning("missing", exc_info=True)
        return s * s

    assert ag.grad(function)(3.0) == 6
    assert [record.exc_info[0] for record in caplog.records] == [KeyError]


def test_what_is_suppressed_is_evaluated():
    def expected(x):
        x[0] *= 2
        return ValueError

    def function(x):
        with contextlib.suppress(expected(x)):
            return x @ x

    check(function, X, order=1)
