"""The option itself: its dependency, its cache, and what it shows."""

import concurrent.futures
import importlib.util
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import ast2grad as ag
from ast2grad.codegen.native import kernel, loading
from ast2grad.optimize import Settings
from tests.codegen.native.comparing import compare, normal

SCRIPT = """
import sys
import ast2grad as ag

def f(x):
    for _ in range(3):
        x = x * x
    return x

assert ag.grad(f)(1.0) == 8 and "numba" not in sys.modules
if sys.argv[1:]:
    import numba.core.event
    with numba.core.event.install_recorder("numba:compile") as recorder:
        assert ag.grad(f, backend="numba")(1.0) == 8
    print("compiled" if recorder.buffer else "loaded")
"""


def decay(x, steps):
    for _ in range(steps):
        x = x - 0.01 * x * x
    return np.sum(x)


def run_script(folder, *args):
    script = folder / "script.py"
    script.write_text(SCRIPT)
    root = str(Path(ag.__file__).parent.parent)
    environment = os.environ | {"AST2GRAD_CACHE_DIR": str(folder / "cache"), "PYTHONPATH": root}
    return subprocess.check_output([sys.executable, script, *args], env=environment, text=True).strip()


def test_without_numba_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ag.Ast2GradError, match=r"pip install \"ast2grad\[numba\]\""):
        ag.grad(decay, backend="numba")


def test_numba_is_imported_only_when_asked_for(tmp_path):
    run_script(tmp_path)
    assert not (tmp_path / "cache").exists()


def test_a_second_process_loads_its_kernels_and_survives_a_damaged_cache(tmp_path):
    assert run_script(tmp_path, "native") == "compiled"
    assert run_script(tmp_path, "native") == "loaded"
    for path in (tmp_path / "cache").rglob("*.nbc"):
        path.write_bytes(b"")
    assert run_script(tmp_path, "native") == "compiled"


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="needs POSIX permissions")
def test_a_cache_that_others_can_write_to_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setenv("AST2GRAD_CACHE_DIR", str(tmp_path))
    tmp_path.chmod(0o777)
    assert loading.load("one", "def one():\n    return 1\n")() == 1
    assert not list(tmp_path.iterdir())


def test_a_failure_to_compile_costs_only_speed(monkeypatch):
    def fail(name, text):
        raise RuntimeError

    monkeypatch.setattr(kernel, "load", fail)
    monkeypatch.setattr(Settings, "verifying", False)
    compare(lambda x: decay(x, 3), normal(3), native=False)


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
