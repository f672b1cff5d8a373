"""Each thing done for speed takes effect, and changes no result."""

import math
import platform
import re
import sys
import threading

import numpy as np
import pytest

import ast2grad as ag
from ast2grad.codegen.llvm import machine
from ast2grad.native.undoing import Counts
from tests.harness import settings
from tests.native.comparing import assert_alike, compare, normal


def stencil(u, k):
    u = u.copy()
    for _ in range(2):
        inner = u[1:-1]
        gap = inner[:, 2:] - inner[:, :-2] ** 2
        inner[:, 1:-1] += k * np.tanh(u[2:, 1:-1] + u[:-2, 1:-1] * gap - 3.0 * inner[:, 1:-1])
    return np.sum(u * u)


def scalar_stencil(u, k):
    new = np.zeros_like(u)
    for i in range(2, len(u) - 1):
        new[i] = k[i] * (u[i + 1] - 2.0 * u[i]) - u[i - 2] * u[i]
    return np.sum(np.cumsum(new) ** 2)


def test_the_adjoint_of_a_stencil_is_a_gather(compiled):
    for shape in (40, 37), (2, 3), (3, 1), (3, 4), (4, 1100):  # In the small ones, no element is in every slice.
        compare(stencil, normal(*shape), 0.3, argnums=(0, 1))
    assert "terms[" in compiled[0][0]
    compiled.clear()
    for length in (200, 0, 3, 4, 514, 515, 516, 1500):  # Around the ends of blocks.
        compare(scalar_stencil, normal(length), normal(length), argnums=(0, 1))
    assert "terms[" in compiled[0][0]


def test_results_do_not_depend_on_the_passes_or_on_constant_lengths(compiled):
    fused = compare(stencil, normal(20, 30), 0.3)
    with settings(enabled=False):
        assert_alike(compare(stencil, normal(20, 30), 0.3), fused)
    assert ["range(28)" in text for text, _ in (compiled[0], compiled[-1])] == [True, False]


def relaxed(u):
    u = u.copy()
    for i in range(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            u[i, j] = 0.25 * (u[i - 1, j + 1] + u[i + 1, j] + u[i, j - 1] * u[i, j + 1])
    return np.sum(u * u)


def test_the_recurrences_of_neighbouring_rows_run_together(compiled):
    for shape in (203, 150), (130, 131), (0, 140), (2, 140), (5, 140), (141, 2), (141, 3), (141, 4):
        compare(relaxed, 0.5 * normal(*shape))
    assert re.search(r"for \w+ in range\(nk.floordiv\(.*, 4\)\)", compiled[0][0])


@pytest.mark.parametrize("divisor", [3.0, 1e-310, 1e308, -1e-305, np.inf])
def test_a_slope_is_multiplied_by_a_reciprocal_only_if_that_is_as_good(divisor, compiled):
    def f(x, scale):
        total = 0.0
        for i in range(2):
            total += np.sum(np.sin(x / scale + i)) * min(abs(scale), 1.0)
        return total

    x = normal(300) * (divisor / 8 if np.isfinite(divisor) else 1.0)
    expected = ag.grad(f)(x, divisor)
    np.testing.assert_allclose(ag.grad(f, backend="native")(x, divisor), expected, rtol=1e-9)
    assert "reciprocal" in compiled[0][0]


def chained(a, x):
    for _ in range(3):
        x = a.T @ (a @ x) - x[::-1]
    return x[0, 0]


def test_short_lengths_are_constants_until_they_keep_changing(compiled):
    compare(chained, normal(3, 4), normal(4, 2), argnums=(0, 1))
    per_variant = len(compiled)
    assert "frame.product" in compiled[0][0] and "frame.local" in compiled[0][0]
    for n in range(2, 9):
        compare(chained, normal(n + 2, n), normal(n, 2 + n // 4), argnums=(0, 1))
    assert len(compiled) == 3 * per_variant


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("rows", "terms", "columns"), [(9, 17, 21), (131, 5, 8), (1, 30, 7), (6, 3, 1), (3, 200, 4)])
def test_products_of_each_size(rows, terms, columns, dtype):
    a, x = 0.1 * normal(rows, terms).astype(dtype), normal(columns, terms).astype(dtype).T
    compare(chained, make=lambda: (a, x), argnums=(0, 1))


@pytest.mark.parametrize(("function", "most_ulps"), [(np.exp, 1.0), (np.log, 1.0), (np.tanh, 2.5)])
def test_fused_mathematics_is_accurate(function, most_ulps):
    @ag.differentiable(backend="native")
    def f(x):
        for _ in range(1):
            x = function(x)
        return x

    rng = np.random.default_rng(0)
    x = np.concatenate(
        [rng.uniform(-scale, scale, 20_000) for scale in (1e-300, 1e-8, 1, 25, 709)] + [[-745.0, -720.0]]
    )
    if function is np.log:
        x = np.concatenate([np.exp(x[:-2]), rng.uniform(0.5, 2.0, 20_000), [5e-324, 3e-310]])
        x = x[x != 1]
    exact = function(x.astype(np.longdouble))
    slack = 1.5 * (np.finfo(np.longdouble).eps == np.finfo(float).eps)  # Then the reference is no better.
    assert "nk.call" not in ag.source(f, x)
    assert np.max(np.abs(f(x) - exact) / np.spacing(np.abs(exact.astype(float)))) <= most_ulps + slack
    special = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 709.79, 1e300, -746.0, -1e300] * 5)
    with np.errstate(all="ignore"):
        assert repr(f(special)) == repr(function(special))


def diffuse(u, k):
    u = u.copy()
    for _ in range(3):
        u[1:-1] += k * np.exp(u[2:] - u[:-2])
    return np.sum(u * u)


def gathered(x, places):
    for _ in range(2):
        x = x + np.sum(x.reshape(-1, 4)[:, 0] * x[::4]) * x[places]
    return np.sum(x)


def inner_loops(assembly):
    """Those that branch nowhere but back."""
    blocks = re.findall(r"^(\.LBB\w+):((?:\n\t[^j].*)*)\n\tj\w+\t(\S+)", assembly, re.MULTILINE)
    return [body for label, body, target in blocks if target == label]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 assembly")
@pytest.mark.parametrize(("processor", "register"), [("haswell", "ymm"), ("skylake-avx512", "ymm"), ("znver4", "zmm")])
def test_inner_loops_are_vectorised_for_each_processor(compiled, processor, register):
    target = machine.host()._replace(processor=processor, features="")
    compare(diffuse, 0.1 * normal(200), 0.1)
    compare(scalar_stencil, normal(200), normal(200))
    compare(gathered, normal(200), np.arange(200)[::-1])
    exponentials, stencils, gathers = (machine.assembly(text, target) for _, text in compiled)
    assert any(re.search(rf"vpsllq.*{register}", loop) for loop in inner_loops(exponentials))
    vectorised = [loop for loop in inner_loops(stencils) if re.search(rf"v(add|sub)pd.*{register}", loop)]
    assert len(vectorised) >= 3  # The stencil, and both halves of its adjoint.
    assert not re.search("gather[dq]|scatter[dq]", gathers)


def test_a_kernel_releases_the_gil():
    def spin(x, steps):
        total = 0.0
        for i in range(steps):
            total += math.sin(i)
        return x * total

    gradient, overlapped = ag.grad(spin, backend="native"), []
    gradient(1.0, 1)
    worker, before = threading.Thread(target=gradient, args=(1.0, 10_000_000)), Counts.finished
    worker.start()
    while worker.is_alive():  # A frame is seen inside the call only if this thread runs during it.
        frame = sys._current_frames().get(worker.ident)
        overlapped.append(frame is not None and frame.f_code.co_qualname.endswith("runner.<locals>.run"))
    assert Counts.finished > before
    assert sum(overlapped) > 100


def test_an_array_that_stays_within_one_loop_takes_no_memory(compiled):
    def f(x):
        total = 0.0
        for i in range(2):
            ratio = 1.0 / (i + 9.0 + x)
            total += np.sum(ratio * (1.0 + ratio))
        return total

    x = normal(500)
    np.testing.assert_allclose(ag.differentiable(f, backend="native")(x), f(x), rtol=1e-13)
    assert "frame.allocate" not in compiled[0][0]


def test_rows_are_differentiated_one_at_a_time(compiled):
    def f(x, centres):
        weights = np.exp(-np.sum((x[:, None] - centres) ** 2, axis=2))
        return np.sum(np.log(np.sum(weights, axis=1)))

    compare(f, normal(5000, 5), normal(7, 5), argnums=1)
    assert compiled[0][0].count("in range(x_length)") == 1
    assert not re.search(r"allocate.*x_length", compiled[0][0])


def pairs(points):
    energy = 0.0
    for i in range(len(points)):
        for j in range(i):
            gap = points[i] - points[j]
            if gap @ gap < 3.0:
                energy += np.exp(-(gap @ gap))
    return energy


def test_independent_passes_need_no_tape(compiled):
    def squared(points):
        total = 0.0
        for i in range(len(points)):
            total += np.sum((points[i] * points[0] - 1.0) ** 2)
        return np.log(total)

    compare(pairs, normal(9, 3))
    compare(squared, normal(9, 3))
    assert not any("push(" in text for text, _ in compiled)


def test_subscripts_are_checked_before_the_loop(compiled):
    compare(scalar_stencil, normal(200), normal(300))
    assert re.search(r"\n    nk.require.*within", compiled[0][0])
    assert not re.search(r"\n {8,}nk\.(assume|require)", compiled[0][0])
