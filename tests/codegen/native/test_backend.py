"""The option itself: its dependency, its memory, and what it shows."""

import concurrent.futures
import importlib.util
import tracemalloc

import numpy as np
import pytest

import ast2grad as ag
from ast2grad.codegen.native import kernel
from tests.codegen.native.comparing import compare, normal
from tests.harness import settings


def decay(x, steps):
    for _ in range(steps):
        x = x - 0.01 * x * x
    return np.sum(x)


def test_without_numba_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ag.Ast2GradError, match=r"pip install \"ast2grad\[numba\]\""):
        ag.grad(decay, backend="numba")


@pytest.fixture
def broken_compiler(monkeypatch):
    def fail(*_):
        raise RuntimeError("no target\nand more")

    monkeypatch.setattr(kernel, "load", fail)
    with settings(verifying=False):
        yield


def test_a_failure_to_compile_costs_only_speed(broken_compiler):
    compare(lambda x: decay(x, 3), normal(3), native=False)


def test_a_failure_to_compile_warns_once_at_the_loop(broken_compiler):
    gradient = ag.grad(decay, backend="numba")
    with pytest.warns(ag.PerformanceWarning, match=r"failed to compile \(RuntimeError: no target\)") as warned:
        for length in (3, 3, 50):
            gradient(normal(length), 3)
    assert [(each.filename, each.lineno) for each in warned] == [(__file__, decay.__code__.co_firstlineno + 1)]


@pytest.mark.parametrize("transform", [ag.grad, ag.differentiable])
def test_explain_finds_a_failure_before_any_call(broken_compiler, transform):
    text = ag.explain(transform(decay, backend="numba"), normal(3), 3)
    assert "machine code" not in text and "a kernel that failed to compile" in text


def test_source_shows_the_kernels_and_what_stays_in_numpy():
    def f(x):
        for _ in range(2):
            x = np.sort(x) * decay(x, 3)
        return x[0]

    text = ag.source(ag.grad(f, backend="numba"), normal(3))
    assert "@nk.numba_kernel" in text
    assert "def f_backward_kernel(" in text
    assert f"# Line {f.__code__.co_firstlineno + 2} keeps its loop in NumPy, because of numpy.argsort." in text


def test_threads_share_a_gradient_function():
    gradient, points = ag.grad(decay, backend="numba"), [np.full(50, k / 8) for k in range(16)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda x: gradient(x, 500), points))
    np.testing.assert_array_equal(found, [gradient(x, 500) for x in points])


def test_memory_grows_with_the_loop_and_is_given_back():
    gradient, x, peaks = ag.grad(decay, backend="numba"), np.ones(100), []
    gradient(x, 1)
    tracemalloc.start()
    for steps in (300, 3000):
        tracemalloc.reset_peak()
        gradient(x, steps)
        left, peak = tracemalloc.get_traced_memory()
        peaks.append(peak)
    tracemalloc.stop()
    assert 5 < peaks[1] / peaks[0] < 20
    assert left < peaks[0] / 10


def test_explain_says_that_code_with_no_loop_needs_large_arrays():
    gradient = ag.grad(lambda x: np.sum(x * x + 2.0 * x - 1.0), backend="numba")
    assert "machine code if an array has 20,000 elements or more" in ag.explain(gradient, normal(3))
