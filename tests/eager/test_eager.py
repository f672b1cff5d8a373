"""Eager mode, and the fallback to it."""

import copy
import functools
import math
import pickle
import threading
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ast2grad as ag
from tests.harness import check, define

X = np.array([0.7, 0.3, 1.1])
NAMES = {"copy": copy, "functools": functools, "math": math, "pickle": pickle, "threading": threading}


def program(body):
    return define(f"def f(x):\n    {body}\n    return np.sum(np.sin(y))\n", **NAMES)


@pytest.mark.parametrize(
    "body",
    [
        "y = 2 ** x / (1 - x) @ -x + abs(x[0]) % 0.4 + divmod(3, x[2])[1]",
        "y = np.zeros_like(x); y[1:] = x[:-1]; y[0] += x[2]; y *= x; np.add.at(y, [0, 0], x[:2])",
        "y = x.reshape(3, 1).T.mean(axis=1) + x.sum().real + x[0].conj()",
        "y = np.concatenate([x, np.ones(2)]) * np.stack([x[0]] * 5); np.exp(y, out=y)",
        "y = sum(v * v for v in x if v > 0.5) + max(x) * len(x)",
        "a = np.ones(3); y = a * x; a[0] = 5.0; y = y * a",
        "y = copy.deepcopy([x])[0]; y[0] = 1.0; y = y * x",
        "y = x * x if isinstance(x, np.ndarray) and np.isscalar(x[0]) else x",
        "y = np.apply_along_axis(lambda row: row @ x, 1, np.outer(x, x))",
        "x[::2] *= x[1]; y = np.linalg.solve(np.diag(x) + 1, x)",
        "print(f'{x[0]:.2f}', x); y = x",
    ],
)
def test_program(body):
    check(program(body), X, mode="eager")


@pytest.mark.parametrize(
    "body",
    [
        "y = math.sin(x[0])",
        "y = float(x[0])",
        "y = np.array([x[0], x[1]])",
        "y = np.asarray(x)",
        "y = np.zeros(3); y[0] = x[0]",
        "y = np.zeros(3); y[:] = x",
        "y = np.zeros(3); y += x",
        "y = np.zeros(3); np.copyto(y, x)",
        "y = np.ones(3).dot(x)",
        "y = float(f'{x[0]}')",
        "y = pickle.loads(pickle.dumps(x))",
        "y = functools.cache(np.sin)(x[0])",
        "try: y = float(x[0])\n    except Exception: y = 0.0",
    ],
)
def test_escape_is_refused_at_the_users_line(body):
    with pytest.raises(ag.UnsupportedError, match=r'(?s)eager mode cannot follow.*line 2, in f.*mode="source"'):
        ag.grad(program(body), mode="eager")(X)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_thread_is_refused():
    f = program("y = [1.0]; t = threading.Thread(target=lambda: y.append(x[0] * 2)); t.start(); t.join()")
    with pytest.raises(ag.UnsupportedError, match="another thread"):
        ag.grad(f, mode="eager")(X)


def test_function_itself_runs_and_leaves_plain_values_behind():
    history = []

    def f(x):
        history.append((np.sum(x * x), __import__("sys")._getframe().f_code))
        return history[-1][0]

    ag.grad(f, mode="eager")(X)
    assert (type(history[0][0]), history[0][1]) == (np.float64, f.__code__)


def without_source(text):
    namespace = {"np": np}
    exec(text, namespace)
    return namespace["f"]


def test_function_without_source_falls_back_with_one_warning():
    f = without_source("def g(x): return x ** 3\ndef f(x): return np.sum(g(x))")
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert_allclose(ag.grad(f)(X), 3 * X**2)
        assert_allclose(ag.hessian(f)(X), np.diag(6 * X))
    assert len(caught) == 1
    assert "eager mode" in str(caught[0].message)


def test_helper_without_source_among_functions_that_have_it():
    make = without_source("def f(k): return lambda p: k * p['a'] * p['b'][0]")

    def f(x):
        y = np.zeros(2)
        y[0] = make(x[0])({"a": math.sin(x[1]), "b": (x[2],)})
        return y @ y

    with pytest.warns(UserWarning, match="eager mode"):
        check(f, X)
