"""Each thing done for speed takes effect, and changes no result."""

import math
import os
import platform
import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import ast2grad as ag
from ast2grad.codegen.native import kernel, loading, threads
from tests.codegen.native.comparing import assert_alike, compare, normal
from tests.harness import settings


@pytest.fixture
def loaded(monkeypatch):
    """The name and text of each kernel that is loaded."""
    seen = []

    def load(name, text, kinds):
        seen.append((name, text))
        return loading.load(name, text, kinds)

    monkeypatch.setattr(kernel, "load", load)
    ag.clear_cache()
    return seen


def stencil(u, k):
    u = u.copy()
    for _ in range(2):
        inner = u[1:-1]
        gap = inner[:, 2:] - inner[:, :-2] ** 2
        inner[:, 1:-1] += k * np.tanh(u[2:, 1:-1] + u[:-2, 1:-1] * gap - 3.0 * inner[:, 1:-1])
    return np.sum(u * u)


def test_updates_of_shifted_slices_become_one_loop(loaded):
    for shape in (40, 37), (2, 3), (3, 1), (3, 4):  # In the small ones, no element is in every slice.
        compare(stencil, normal(*shape), 0.3, argnums=(0, 1))
    assert "for edge" in loaded[0][1]


def test_results_do_not_depend_on_fusing_or_on_constant_lengths(loaded):
    fused = compare(stencil, normal(6, 7), 0.3)
    with settings(enabled=False):
        assert_alike(compare(stencil, normal(6, 7), 0.3), fused)
    assert ["range(42)" in text or "for edge" in text for _, text in (loaded[0], loaded[-1])] == [True, False]


def chained(a, x):
    for _ in range(3):
        x = a.T @ (a @ x) - x[::-1]
    return x[0, 0]


def test_short_lengths_are_constants_until_they_keep_changing(loaded):
    compare(chained, normal(3, 4), normal(4, 2), argnums=(0, 1))
    per_variant = len(loaded)
    assert "nk.small_product" in loaded[0][1] and "nk.local" in loaded[0][1]
    for n in range(2, 9):
        compare(chained, normal(n + 2, n), normal(n, 2 + n // 4), argnums=(0, 1))
    assert len(loaded) == 3 * per_variant


@pytest.mark.parametrize(("function", "most_ulps"), [(np.exp, 1.0), (np.tanh, 2.5)])
def test_fused_mathematics_is_accurate(function, most_ulps):
    @ag.differentiable(backend="numba")
    def f(x):
        for _ in range(1):
            x = function(x)
        return x

    rng = np.random.default_rng(0)
    x = np.concatenate(
        [rng.uniform(-scale, scale, 20_000) for scale in (1e-300, 1e-8, 1, 25, 709)] + [[-745.0, -720.0]]
    )
    exact = function(x.astype(np.longdouble))
    slack = 1.5 * (np.finfo(np.longdouble).eps == np.finfo(float).eps)  # Then the reference is no better.
    assert "nk.run_loop" not in ag.source(f, x)
    assert np.max(np.abs(f(x) - exact) / np.spacing(np.abs(exact.astype(float)))) <= most_ulps + slack
    special = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 709.79, 1e300, -746.0, -1e300] * 5)
    with np.errstate(all="ignore"):
        assert repr(f(special)) == repr(function(special))


def diffuse(u, k):
    u = u.copy()
    for _ in range(3):
        u[1:-1] += k * np.exp(u[2:] - u[:-2])
    return np.sum(u * u)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 assembly")
def test_inner_loops_are_vectorised(loaded):
    compare(diffuse, 0.1 * normal(100), 0.1)
    assembly = "".join(text for each in loaded for text in loading.compiled(*each).dispatcher.inspect_asm().values())
    assert all(re.search(rf"\bv?{packed}\s", assembly) for packed in ("addpd", "mulpd", "psllq"))


def test_a_kernel_releases_the_gil():
    def spin(x, steps):
        total = 0.0
        for i in range(steps):
            total += math.sin(i)
        return x * total

    gradient, overlapped = ag.grad(spin, backend="numba"), []
    gradient(1.0, 1)
    worker, before = threading.Thread(target=gradient, args=(1.0, 10_000_000)), kernel.Counts.finished
    worker.start()
    while worker.is_alive():  # A frame is seen inside the call only if this thread runs during it.
        frame = sys._current_frames().get(worker.ident)
        overlapped.append(frame is not None and frame.f_code is kernel._Variant.__call__.__code__)
    assert kernel.Counts.finished > before
    assert sum(overlapped) > 100


def rows(x, w, places):
    z = np.exp(-((x[1:] - x[:-1] * w) ** 2))
    return np.sum(np.sqrt(np.sum(z, axis=1) + np.max(z)) * x[places, 0])


@pytest.mark.skipif(os.name != "posix", reason="uses POSIX threads")
def test_large_loops_are_shared_between_threads(loaded, monkeypatch):
    monkeypatch.setattr(threads, "SMALLEST_SHARE", 50)
    monkeypatch.setattr(kernel, "SMALLEST_SHARE", 50)
    monkeypatch.setattr(kernel.Chain, "smallest", 0)
    for count in (3, 1):
        monkeypatch.setattr(kernel, "thread_count", lambda: count)
        compare(rows, normal(201, 3), normal(3), np.arange(200) % 7, argnums=(0, 1))
        assert ("nk.share_out" in loaded[-1][1]) == (count > 1)
        compare(rows, normal(201, 3), normal(3), np.arange(200, 0, -1) + 1, argnums=(0, 1), raises=IndexError)


@pytest.mark.skipif(os.name != "posix", reason="uses POSIX threads")
def test_the_number_of_threads_is_numbas():
    script = (
        "from ast2grad.codegen.native.threads import thread_count\n"
        "before = thread_count()\n"
        "import numba\n"
        "numba.set_num_threads(2)\n"
        "print(before, thread_count())"
    )
    root, environment = Path(ag.__file__).parent.parent, os.environ | {"NUMBA_NUM_THREADS": "3"}
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root, env=environment).split() == [b"3", b"2"]


def test_an_array_that_stays_within_one_loop_takes_no_memory(loaded):
    def f(x):
        total = 0.0
        for i in range(2):
            ratio = 1.0 / (i + x * x)
            total += np.sum(ratio * (1.0 + ratio))
        return total

    x = normal(50)
    np.testing.assert_allclose(ag.differentiable(f, backend="numba")(x), f(x), rtol=1e-13)
    assert "ratio_item" in loaded[0][1] and "ratio[" not in loaded[0][1]
