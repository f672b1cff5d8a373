"""Large functions compile, and those past the limits on nesting are interpreted after a warning."""

import heapq
import subprocess
import sys

import numpy as np
import pytest

import ast2grad as ag
from ast2grad.compiler import program
from ast2grad.frontend.lowering import Lowering
from tests.harness import assert_close, define, slope
from tests.sizes import PAST_THE_LIMITS, SHAPES

pytestmark = pytest.mark.slow

X = np.linspace(0.1, 0.9, 8)


def assert_right(function):
    direction = np.cos(np.arange(8.0))
    value, gradient = ag.value_and_grad(function)(X.copy())
    assert value == function(X.copy())
    assert_close(gradient @ direction, slope(function, [X], [0], [direction])[0], 1e-6, np.abs(gradient).sum())


def assert_compiles_and_is_right(function):
    assert_right(function)
    assert "_backward(saved" in ag.source(ag.value_and_grad(function), X)


@pytest.mark.parametrize("name", SHAPES)
def test_a_large_function_compiles(name):
    write, size = SHAPES[name]
    assert_compiles_and_is_right(define(write(size if name in ("numbers", "terms") else size // 20)))


@pytest.mark.parametrize("name", PAST_THE_LIMITS)
@pytest.mark.filterwarnings("error")
def test_a_function_within_the_limits_compiles(name):
    write, within, _, _ = PAST_THE_LIMITS[name]
    assert_compiles_and_is_right(define(write(within)))


CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

import pytest
from tests.test_sizes import PAST_THE_LIMITS, assert_right, define

for write, _, beyond, reason in PAST_THE_LIMITS.values():
    with pytest.warns(UserWarning, match=reason):
        assert_right(define(write(beyond)))

for items in ["(x,)", "[x, x]"]:
    assert_right(define(f"def f(x):\\n    return len({items} * 10**8) if x[0] > 9 else x[0] * x[1]"))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_past_the_limits_there_is_a_warning_and_the_right_gradient(pytestconfig, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # Each thread would reserve address space.
    subprocess.run([sys.executable, "-c", CAPPED], cwd=pytestconfig.rootpath, check=True)


@pytest.fixture
def attempts(monkeypatch):
    """Each lowering of a user's function, including those that are dropped."""
    made = []
    monkeypatch.setattr(program, "Lowering", lambda *args: made.append(Lowering(*args)) or made[-1])
    return made


def test_a_helper_that_fills_a_dict_is_learnt_once(attempts):
    helper = "def properties(x):\n    found = {}\n    found['h'] = np.sin(x)\n    return found\n"
    calls = "    x = properties(x)['h']\n" * 30
    assert_compiles_and_is_right(define(f"{helper}\ndef f(x):\n{calls}    return x.sum()"))
    assert len(attempts) == 2


def test_a_large_helper_that_fails_is_not_tried_again_by_each_caller(attempts):
    lines = "    x = np.sin(x) * 0.5 + x\n" * 300
    text = f"def level0(x):\n{lines}    return heapq.heappop([x])\n"
    text += "".join(f"def level{k + 1}(x):\n    return level{k}(x if x[0] > 0 else None)\n" for k in range(6))
    assert_right(define(f"{text}\ndef f(x):\n    return level6(x).sum()", heapq=heapq))
    assert sum(attempt.budget.taken > 2000 for attempt in attempts) <= 4
