"""Loops whose passes are independent are shared between threads, and no others."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ast2grad as ag
from ast2grad.native import threads
from tests.native.comparing import compare, normal


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("AST2GRAD_NUM_THREADS", "3")
    monkeypatch.setattr(threads, "SMALLEST_SHARE", 200)


def rows(x, w, places):
    for _ in range(1):
        z = np.exp(-((x[1:] - x[:-1] * w) ** 2))
        x = x * 1.0
        w = w + np.sum(np.sqrt(np.sum(z, axis=1) + np.max(z)) * x[places, 0])
    return np.sum(w)


def test_whole_arrays(compiled, monkeypatch):
    for count in (3, 1):
        monkeypatch.setenv("AST2GRAD_NUM_THREADS", str(count))
        compare(rows, normal(201, 3), normal(3), np.arange(200) % 7, argnums=(0, 1))
        assert ("_share_" in compiled[-1][0]) == (count > 1)
        compare(rows, normal(201, 3), normal(3), np.arange(200, 0, -1) + 1, argnums=(0, 1), raises=IndexError)


def simulated(start, rates):
    state = start * np.ones(len(rates))
    for _ in range(30):
        state = state + 0.05 * np.tanh(state[::-1] * rates)
        if state[0] > 1.0:
            state = 0.5 * state
    return np.sum(state)


def summed(starts, rates):
    total = 0.0
    for k in range(len(starts)):
        total += simulated(starts[k], rates) ** 2
    return total


def stored(starts, rates):
    ends = np.zeros(len(starts))
    for k in range(len(starts)):
        ends[k] = simulated(starts[k], rates)
    return np.log(np.sum(ends**2))


@pytest.mark.parametrize(("function", "loops"), [(summed, 1), (stored, 2)])
def test_independent_simulations_forward_and_backward(compiled, function, loops):
    args = normal(11), normal(40)
    first = compare(function, *args, argnums=(0, 1))
    shares = compiled[0][0].split("def ")[2:]
    assert sum("in range(30)" in share for share in shares) == loops
    again = ag.value_and_grad(function, (0, 1), backend="native")
    assert all(repr(again(*args)) == repr(first) for _ in range(5))
    for count in (0, 1, 2):
        compare(function, normal(count) + 1, normal(40), argnums=(0, 1))


def test_a_recurrence_stays_on_one_thread(compiled):
    def f(x):
        x = x.copy()
        for i in range(1, len(x)):
            x[i] = np.tanh(x[i] + x[i - 1])
        return x[-1]

    compare(f, normal(2000))
    assert not any("tanh" in share for share in compiled[0][0].split("def ")[2:])


def test_the_number_of_threads_may_be_numbas():
    pytest.importorskip("numba")
    script = (
        "from ast2grad.native.threads import thread_count\n"
        "before = thread_count()\n"
        "import numba\n"
        "numba.set_num_threads(2)\n"
        "print(before, thread_count())"
    )
    root, environment = Path(ag.__file__).parent.parent, os.environ | {"NUMBA_NUM_THREADS": "3"}
    del environment["AST2GRAD_NUM_THREADS"]
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root, env=environment).split() == [b"3", b"2"]


def test_a_loop_that_reads_a_list():
    def f(x, scales):
        items = [2.0 * each for each in x]
        total = 0.0
        for i in range(len(x)):
            total += np.sin(items[i]) * scales[i]
        return total + np.sum(np.array(items) ** 2)

    compare(f, normal(300), normal(300).tolist())
