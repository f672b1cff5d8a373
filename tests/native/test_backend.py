"""The option itself: its dependency, its memory, and what it shows."""

import concurrent.futures
import importlib.util
import tracemalloc

import numpy as np
import pytest

import ast2grad as ag
from ast2grad.native import memory, variants
from ast2grad.native.undoing import Counts
from tests.harness import settings
from tests.native.comparing import compare, normal


def decay(x, steps):
    for _ in range(steps):
        x = x - 0.01 * x * x
    return np.sum(x)


def test_without_llvmlite_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ag.Ast2GradError, match="pip install llvmlite"):
        ag.grad(decay, backend="native")


@pytest.fixture
def broken_compiler(monkeypatch):
    def fail(*_):
        raise RuntimeError("no target\nand more")

    monkeypatch.setattr(variants, "load", fail)
    with settings(verifying=False):
        yield


def test_a_failure_to_compile_costs_only_speed(broken_compiler):
    compare(lambda x: decay(x, 3), normal(3), native=False)


def test_a_failure_to_compile_warns_once_at_the_loop(broken_compiler):
    gradient = ag.grad(decay, backend="native")
    with pytest.warns(ag.PerformanceWarning, match=r"failed to compile \(RuntimeError: no target\)") as warned:
        for length in (3, 3, 50):
            gradient(normal(length), 3)
    assert [(each.filename, each.lineno) for each in warned] == [(__file__, decay.__code__.co_firstlineno + 1)]


@pytest.mark.parametrize("transform", [ag.grad, ag.differentiable])
def test_explain_finds_a_failure_before_any_call(broken_compiler, transform):
    text = ag.explain(transform(decay, backend="native"), normal(3), 3)
    assert "machine code" not in text and "a kernel that failed to compile" in text


def test_numba_is_another_name_for_it():
    finished = Counts.finished
    np.testing.assert_allclose(ag.grad(decay, backend="numba")(normal(3), 3), ag.grad(decay)(normal(3), 3))
    assert Counts.finished > finished


def test_source_shows_the_kernels_and_what_stays_in_numpy():
    def f(x):
        for _ in range(2):
            x = np.sort(x.reshape(3, 1, order="F")[:, 0]) * decay(x, 3)
        return x[0]

    text = ag.source(ag.grad(f, backend="native"), normal(3))
    assert "def f_backward_kernel(frame, " in text
    assert f"# Line {f.__code__.co_firstlineno + 2} keeps its loop in NumPy, because of numpy.reshape." in text
    compile(text, "source", "exec")


def test_threads_share_a_gradient_function():
    gradient, points = ag.grad(decay, backend="native"), [np.full(50, k / 8) for k in range(16)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda x: gradient(x, 500), points))
    np.testing.assert_array_equal(found, [gradient(x, 500) for x in points])


def test_memory_grows_with_the_loop_and_is_used_again_until_the_cache_is_cleared():
    gradient, x, peaks = ag.grad(decay, backend="native"), np.ones(100), []
    ag.clear_cache()
    gradient(x, 1)
    tracemalloc.start()
    for steps in (300, 3000, 3000):
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        gradient(x, steps)
        peaks.append(tracemalloc.get_traced_memory()[1] - before)
    ag.clear_cache()
    left = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert 5 < peaks[1] / peaks[0] < 20
    assert peaks[2] < peaks[0] / 10 and left < peaks[1] / 10


def test_the_memory_that_waits_between_calls_is_bounded(monkeypatch):
    monkeypatch.setattr(memory, "MOST_IDLE_BYTES", 10**6)
    gradient = ag.grad(decay, backend="native")
    ag.clear_cache()
    for steps in (200, 400, 800, 1600):
        gradient(np.ones(100), steps)
        assert 0 < memory.pool.idle_bytes <= 10**6


def test_explain_says_that_code_with_no_loop_needs_large_arrays():
    gradient = ag.grad(lambda x: np.sum(x * x + 2.0 * x - 1.0), backend="native")
    assert "machine code if an array has 20,000 elements or more" in ag.explain(gradient, normal(3))
