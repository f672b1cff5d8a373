"""A pattern misses nothing at any point, is found again when it must be, and is tight for usual code."""

import copy
import math
import time
import types
import warnings

import numpy as np
import pytest
from scipy import sparse

import ast2grad as ag
from ast2grad.autodiff.sparsity import sets
from ast2grad.autodiff.sparsity.colouring import scheme_for
from ast2grad.runtime import jacobians
from tests.batches.comparing import assert_close, by_tape
from tests.harness import define

N = 5
POINTS = [*np.random.default_rng(0).uniform(-1, 1, (10, N)), np.linspace(0.1, 1, N), -np.linspace(0.1, 1, N)]


def program(body, parameters="x", **namespace):
    lines = [f"def f({parameters}):", "n = len(x)", "y = np.zeros(n)", *body.split("|")]
    lines += ["return y"] * (not lines[-1].startswith("return"))
    return define("\n    ".join(lines), math=math, **namespace)


def patterns_at(function, calls, order=1, **options):
    """One sparse function makes all the calls, and gives what a tape does."""
    df, found = (ag.jacobian, ag.hessian)[order - 1](function, sparse=True, **options), []
    for args in calls:
        with warnings.catch_warnings():
            warnings.simplefilter("error", ag.PerformanceWarning)
            matrix = df(*copy.deepcopy(args))
        assert_close(matrix.toarray(), by_tape(ag.grad(function) if order == 2 else function, args))
        found.append(sparse.csr_array((np.ones(matrix.nnz, bool), matrix.indices, matrix.indptr), matrix.shape))
    return [each.toarray() for each in found]


def entries_at(function, calls):
    return np.any([by_tape(function, args) != 0 for args in calls], axis=0)


EACH = "for i in range(n):|    "
TIGHT = [
    "y[1:-1] = x[2:] - 2 * x[1:-1] * x[:-2]",
    "np.add.at(y, np.array([0, 0, 3, 1, 3]), x * x)",
    "y[:2] = x[3], x[4]",
    "y[:2] = [x[3], 1.0]",
    "y[:] = [x[n - 1 - i] for i in range(n)]",
    "return np.array([x[0, ...], x[1] * x[2, ...]])",
    "return np.pad(x, 1, constant_values=2.0)",
    "return np.convolve(x, np.array([1.0, 2.0]))",
    "return x[:4].reshape(2, 1, 2) @ x[1:].reshape(2, 2, 1)",
    "return np.linalg.solve(x[:2].reshape(2, 1, 1), x[1:].reshape(2, 1, 2))",
    "return np.linalg.solve(x[:2].reshape(2, 1, 1), x[4:])",
    "y = x.copy()|y[y < 0] = 0.0",
    EACH + "y[i] = x[i - 1] if x[i] > 0 else x[i - 2]",
    EACH + "if x[i] > 0:|        y[i] = math.sqrt(x[i])|    else:|        y[i] = math.sqrt(-x[i]) * x[i - 1]",
    EACH + "if x[i] < 0:|        continue|    y[i] = x[i - 1]",
    "t = np.zeros(2)|" + EACH + "if x[i] < 0:|        continue|    t[0] = x[i]|    y[i] = t[0] ** 2",
    "t = np.zeros(2)|"
    + EACH
    + "if x[i] < 0:|        t[0] = x[i]|    elif x[i] < 0.5:|        t[0] = x[i - 1]|    else:|        t[:] = 1.0|"
    "    y[i] = t[0] ** 2",
    "y = []|" + EACH + "if x[i] > 0:|        y.append(x[i])|    else:|        y.append(x[i - 1])|return np.array(y)",
    "if x[0] > 0:|    return x * 2|return x[::-1]",
]


@pytest.mark.parametrize("body", TIGHT)
def test_the_pattern_is_tight_and_the_same_at_every_point(body):
    function, calls = program(body), [(x,) for x in POINTS]
    want = entries_at(function, calls)
    for pattern in patterns_at(function, calls):
        np.testing.assert_array_equal(pattern, want)


CHANGING = [
    "z = x + 1j * x[::-1]|z.real[:] = x[0]|return z.imag + z.real",
    "return np.sort(x) * x[0]",
    "return x[x > 0]",
    "return x[np.where(x > 0)]",
    "y[: len(np.where(x > 0)[0])] = x[0]",
    "y[np.argmax(x)] = x[0]",
    EACH + "if x[i] > 0.5:|        break|    y[i] = x[i]",
    EACH + "if x[i] > 0.5:|        return y|    y[i] = x[i]",
    "k = 0|" + EACH + "if x[i] > 0:|        y[k] = x[i]|        k += 1",
    "k = 0|while k < n and x[k] < 0.5:|    y[k] = x[k]|    k += 1",
    "t = [x[0]]|" + EACH + "if x[i] > 0:|        t.append(x[i])|y[0] = t[-1]",
    "if x[0] > 0:|    u = x * 2|    v = u|else:|    u = x * 2|    v = x * 3|u[0] = x[3]|return v",
    "u = x * 2|v = x * 3|w = u if x[0] > 0 else v|w[0] = x[3]|return u + v",
    "t = [np.ones(1) for i in range(n)]|if x[0] > 0:|    t[n - 1] = np.ones(3)|y[0] = x[len(t[n - 1])]",
    "y[int(abs(x[0]) * n)] = x[1]",
    "y[0] = x[len(np.fft.rfftfreq(int(abs(x[0]) * n) + 1, 0.5))]",
]


@pytest.mark.parametrize("body", CHANGING)
def test_a_pattern_that_depends_on_the_point_is_found_again(body):
    patterns_at(program(body), [(x,) for x in POINTS])
    patterns_at(program(body), [(x,) for x in reversed(POINTS)])


def test_the_same_subscript_in_another_pass_is_another_pattern():
    function = program("for i in range(2):|    if x[i] > 0:|        y[i] = x[np.argmax(x[2:] * (1 - 2 * i)) + 2]")
    patterns_at(function, [(np.array([1.0, -1, 3, 2, 1]),), (np.array([-1.0, 1, 1, 2, 3]),)])


@pytest.mark.parametrize(
    ("body", "values"),
    [
        ("return x[k]", [np.array([0, 1]), np.array([3, 1])]),
        ("return x[k]", [np.arange(N) < 2, np.arange(N) > 2, np.arange(N) > 0]),
        ("return np.roll(x, k)", [1, 2]),
        ("for _ in range(k):|    y = np.roll(y, 1) + x", [1, 3, 0]),
        ("return x if k > 0 else x[::-1]", [1.0, 2.0, -1.0]),
        ("return x[np.argsort(k)]", POINTS[:3]),
        ("return x[k.integers(n, size=2)]", [np.random.default_rng(seed) for seed in range(3)]),
        ("return x[k.places]", [types.SimpleNamespace(places=np.array([k])) for k in range(2)]),
        ("for i in k:|    y[i] = x[i]", [[0, 1], [2, 1], [2, 1, 4]]),
        ("return x[k]", [[0, 1], [2, 1]]),
        ("return k @ x", [sparse.csr_array(np.roll(np.eye(N), k, 0)) for k in range(3)]),
        ("return np.bincount(k, x, n)", [np.arange(N), np.arange(N) // 2]),
        ("if x[0] > 0:|    y[int(k)] = x[1]", [0.0, 1.0, 2.0]),
    ],
)
def test_a_pattern_that_depends_on_another_argument_is_found_again(body, values):
    patterns_at(program(body, "x, k"), [(x, k) for x in POINTS[-2:] for k in values])


def test_subscripts_that_are_changed_in_place_are_noticed():
    places = np.array([0, 1])
    df = ag.jacobian(program("return x[PLACES]", PLACES=places), sparse=True)
    df(POINTS[0])
    places[0] = 4
    assert_close(df(POINTS[0]).toarray(), np.eye(N)[[4, 1]])


@pytest.mark.parametrize(
    "body",
    [
        "return np.sum((x[1:] - x[:-1] ** 2) ** 2)",
        "return np.sum(x[0] * x**2)",
        "return np.sum(2 * x)",
        "s = 0.0|" + EACH + "s += x[i] * x[i - 1] if x[i] > 0 else x[i] ** 3|return s",
        "return x[np.argmax(x)] * x[0] + np.max(x) ** 2",
        "return np.sum(x * ag.stop_gradient(x[::-1]) * x)",
        "z = x + 1j * x[::-1]|z.real[:] = x[0]|return np.sum(np.abs(z))",
    ],
)
def test_hessians(body):
    patterns_at(program(body), [(x,) for x in POINTS], order=2)


@pytest.mark.filterwarnings("ignore::ast2grad.PerformanceWarning")
def test_a_handler_has_entries_of_its_own():
    function = program("try:|    y[0] = math.sqrt(x[0])|except ValueError:|    y[0] = x[1]")
    df = ag.jacobian(function, sparse=True)
    for x in POINTS[-2:]:
        assert_close(df(x).toarray(), by_tape(function, (x,)))
    assert ag.sparsity(function, POINTS[-1])[0, 1]


@pytest.mark.parametrize("order", [1, 2])
def test_a_dense_row_and_column_need_few_directions(order):
    def arrow(x):
        return np.sum(x[0] * x**2) if order == 2 else np.concatenate((x * x[0], np.sum(x, keepdims=True)))

    x = np.linspace(1, 2, 60)
    patterns_at(arrow, [(x,)], order)
    scheme = scheme_for(ag.sparsity(arrow, x, order=order), has_forward_mode=True, is_symmetric=order == 2)
    assert sum(part.width for part in scheme if part) <= 4


@pytest.mark.parametrize("seed", range(20))
def test_every_entry_can_be_read_from_the_colours(seed):
    rng = np.random.default_rng(seed)
    is_symmetric, matrix = bool(seed % 2), rng.normal(size=(30, 30)) * (rng.random((30, 30)) < 0.08)
    matrix[: seed % 3], matrix[:, : seed % 4] = 1.5, 2.5
    matrix = sparse.csr_array(matrix + matrix.T * is_symmetric)
    for has_forward_mode in (True, False):
        data = np.full(matrix.nnz, np.nan)
        for part, own in zip(scheme_for(matrix.astype(bool), has_forward_mode, is_symmetric), (matrix, matrix.T)):
            if part:
                data[part.entries] = (own @ (part.colours[:, None] == np.arange(part.width)))[part[2:]]
        assert_close(data, matrix.data)


def test_several_arguments_and_nests():
    def f(p, c, y):
        return {"a": p["u"] * y, "b": [p["t"] * y[0] * c, p["v"][1]]}

    args = {"u": POINTS[0], "t": 2.0, "v": [0.5, 0.25]}, 3.0, POINTS[1]
    blocks = ag.jacobian(f, (2, 0), sparse=True)(*args)
    assert_close(sparse.hstack(blocks).toarray(), by_tape(f, args, (2, 0)))


def test_more_colours_than_one_chunk_holds(monkeypatch):
    monkeypatch.setattr(jacobians, "_MOST_ELEMENTS", 1)
    function, x = program("return np.cumsum(x * x)[::2] * x[-1]"), np.linspace(1, 2, 75)
    patterns_at(function, [(x,)])
    assert_close(ag.jacobian(function)(x), by_tape(function, (x,)))


def rounded(x):
    return np.round(x)


@ag.rule(rounded)
def _reversed_rule(x, out, dout):
    return (dout[::-1],)


def test_a_rule_decides_what_depends_on_what():
    patterns_at(function := program("return rounded(x) * x", rounded=rounded), [(x,) for x in POINTS[:2]])
    assert_close(ag.jacobian(function)(POINTS[0]), by_tape(function, POINTS[:1]))


def test_a_hook_keeps_every_entry():
    function = program("return ag.on_grad(x, lambda d: np.clip(np.roll(d, 1), -1, 1)) * 2")
    with pytest.warns(ag.PerformanceWarning):
        assert_close(ag.jacobian(function, sparse=True)(POINTS[0]).toarray(), np.roll(np.eye(N), 1, 1))


# Given patterns


def test_a_given_pattern_is_checked():
    function, band = program("return x * np.roll(x, 1)"), np.eye(N) + np.roll(np.eye(N), -1, 1)
    for pattern in (band, sparse.coo_array(band), np.ones((N, N))):
        assert_close(ag.jacobian(function, sparse=pattern)(POINTS[0]).toarray(), by_tape(function, POINTS[:1]))
    for pattern, message in [(band[1:], "shape"), (band[:, 1:], "shape"), (np.eye(N), "misses"), (0 * band, "misses")]:
        for options in ({}, {"mode": "eager"}):
            with pytest.raises(ag.Ast2GradError, match=message):
                ag.jacobian(function, sparse=pattern, **options)(POINTS[0])


@pytest.mark.parametrize("options", [{}, {"mode": "eager"}])
@pytest.mark.parametrize(
    "body",
    [
        "return (x.astype(np.float32) ** 3 * np.roll(x, 1)).astype(float)",
        "return (1e11 * x + x * np.roll(x, 1)) - 1e11 * x",
    ],
)
def test_rounding_is_not_taken_for_a_missing_entry(body, options):
    x, band = np.linspace(1, 2, 50), np.eye(50) + np.roll(np.eye(50), -1, 1)
    got = ag.jacobian(program(body), sparse=band, **options)(x).toarray()
    assert_close(got, by_tape(program(body), (x,)), 1e-4)


def test_a_given_pattern_is_held_to_the_shape_at_this_point():
    function = program("return x[x > 0]")
    for x in POINTS[:6]:
        want = by_tape(function, (x,))
        assert_close(ag.jacobian(function, sparse=want)(x).toarray(), want)


# Size


def grows_in_proportion(work, size):
    def seconds(n):
        start = time.process_time()
        work(n)
        return time.process_time() - start

    work(10)
    return seconds(size) < 30 * seconds(size // 10)


def test_a_running_total_takes_time_in_proportion():
    function = program(f"s = 0.0|{EACH}s += x[i]|    y[i] = x[i]|return s, y")

    def work(n):
        assert ag.sparsity(function, np.ones(n)).nnz == 2 * n

    assert grows_in_proportion(work, 10_000)


def test_totals_that_are_used_twice_a_pass_take_time_in_proportion():
    def work(n):
        s = t = 0
        for own in sets.variables(0, (n,)):
            s, t = sets.union(sets.union(s, own), t), sets.union(sets.union(t, own), s)
        assert sets.incidence([s, t], n).nnz == 2 * n

    assert grows_in_proportion(work, 50_000)


def test_lazy_unions_are_the_sets_that_they_stand_for():
    rng = np.random.default_rng(0)
    lazy, plain = list(sets.variables(0, (300,))), [{k} for k in range(300)]
    for _ in range(3000):
        a, b = rng.integers(len(lazy) - 40, len(lazy)), rng.integers(len(lazy))
        lazy.append(sets.union(lazy[a], lazy[b]))
        plain.append(plain[a] | plain[b])
    for count in (1, 5, 500):
        chosen = rng.integers(len(lazy), size=count)
        rows = sets.incidence([lazy[k] for k in chosen], 300).toarray()
        assert [set(np.flatnonzero(row)) for row in rows] == [plain[k] for k in chosen]
