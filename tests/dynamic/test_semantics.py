"""The promises that hold for every function: values, side effects, late binding, mirroring, integers, kinks."""

import collections
import dataclasses
import traceback

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ast2grad as ag
from tests.harness import check, define, settings

GAIN = 2.0
opaque = ag.primitive(lambda x: x * 2.0)


@pytest.mark.parametrize("x", [2.0, np.float32(2), np.array(2.0), 2, np.int32(2)])
def test_value_is_the_plain_one(x):
    value = ag.value_and_grad(lambda x: x * x + 1)(x)[0]
    assert (type(value), value) == (type(x * x + 1), 5)


def test_users_exception_keeps_its_type_and_line():
    def f(x):
        return x[7]

    with pytest.raises(IndexError, match="out of bounds") as caught:
        ag.grad(f)(np.ones(2))
    assert "return x[7]" in "".join(traceback.format_tb(caught.tb))


def test_refusal_lists_each_blocking_place_and_no_other():
    def f(x):
        unused = opaque(x - 1)
        a = 1 + opaque(x)
        return float(str(a)) + (unused > 0)

    with pytest.raises(ag.NoRuleError) as caught:
        ag.grad(f)(1.0)
    assert "a = 1 + opaque(x)\n            ^^^^^^^^^\n" in str(caught.value)
    assert "return float(str(a))" in str(caught.value)
    assert "x - 1" not in str(caught.value)


def test_forward_mode_lists_each_blocking_place():
    def f(x):
        a = opaque(x)
        b = opaque(x + 1)
        return a * b

    with pytest.raises(ag.NoRuleError, match=r"(?s)a = opaque\(x\).*b = opaque\(x \+ 1\)"):
        ag.jvp(f, (1.0,), (1.0,))


def test_async_function_is_refused():
    async def g(x):
        return x

    with pytest.raises(ag.UnsupportedError, match=r"(?s)async function.*g\(x\)"):
        ag.grad(lambda x: g(x))(1.0)


@pytest.mark.parametrize("transform", [ag.grad, ag.jacobian, ag.hessian, lambda f: lambda x: ag.hvp(f)(x, x)])
def test_side_effects_are_those_of_one_call(transform):
    rng, log, x = np.random.default_rng(0), [], np.array([1.0, 2.0])

    def f(x):
        log.append(rng.random())
        x *= 3.0
        return x @ x

    transform(f)(x)
    assert [*log, rng.random()] == list(np.random.default_rng(0).random(2))
    assert_array_equal(x, [3, 6])


def test_changes_to_containers_reach_the_caller_even_on_an_exception():
    def f(p, fail):
        p["w"].append(p["w"][0] * 2)
        p["seen"] = True
        if fail:
            raise KeyError
        return p["w"][0] * p["w"][1]

    p = {"w": [3.0]}
    inner = p["w"]
    assert ag.grad(f)(p, False) == {"w": [12]}
    with pytest.raises(KeyError):
        ag.grad(f)(p, True)
    assert p == {"w": [3, 6, 6], "seen": True}
    assert p["w"] is inner


def test_each_chosen_array_is_its_own_variable():
    x = np.array([1.0, 2.0])
    assert_array_equal(ag.grad(lambda a, b: a @ b**2 + a @ x, (0, 1))(x, x), [x**2 + x, 2 * x**2])
    assert ag.grad(lambda a, b: a * b * b)(GAIN, GAIN) == 4


@pytest.mark.parametrize("mode", ["source", "eager"])
@pytest.mark.parametrize("body", ["a[0] = 5.0", "b[0] = 5.0", "shared[1:] *= 2", "np.negative(shared, out=shared)"])
def test_write_to_shared_memory_is_refused(body, mode):
    x = np.array([1.0, 2.0])
    with pytest.raises(ag.UnsupportedError, match="shares"):
        ag.grad(define(f"def f(a, b):\n    {body}\n    return a @ b", shared=x), mode=mode)(x, x[:])


def test_disjoint_parts_of_one_buffer_may_be_written():
    def f(a, b):
        a *= b
        return a @ a

    x = np.arange(1.0, 5.0)
    assert_array_equal(ag.grad(f)(x[::2], x[1::2]), [8, 96])


def test_nothing_is_frozen(monkeypatch):
    def f(x, default=1.0):
        return x * GAIN * cell * f.attribute * default

    cell, f.attribute, df = 1.0, 1.0, ag.grad(f)
    assert df(1.0) == 2
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    cell, f.attribute, f.__defaults__ = 5.0, 7.0, (11.0,)
    assert df(1.0) == 3 * 5 * 7 * 11


def test_pullback_owns_what_it_reads():
    x, w = np.array([1.0, 2.0]), np.array([3.0, 4.0])
    out, pullback = ag.vjp(lambda x: np.exp(x * x * w), x)
    expected = out * 2 * x * w
    x[:] = w[:] = out[:] = 0
    for _ in range(2):
        assert_allclose(pullback(np.ones(2))[0], expected)


Point = collections.namedtuple("Point", "x label")


@dataclasses.dataclass(frozen=True)
class Layer:
    w: np.ndarray
    n: int


class Plain:
    def __init__(self):
        self.k, self.name = 2.0, "plain"


def test_gradient_mirrors_its_argument():
    tree = {"p": Point(1.0, "a"), "l": [Layer(np.ones(2, np.float32), 3)], "o": Plain(), "unused": (np.ones((1, 2)),)}
    d = ag.grad(lambda t: t["p"].x * t["l"][0].w.sum() * t["l"][0].n * t["o"].k)(tree)
    assert (d["p"], type(d["p"]), d["o"], d["l"][0].n) == ((12, None), Point, {"k": 6, "name": None}, None)
    assert_array_equal(d["l"][0].w, np.float32([6, 6]), strict=True)
    assert_array_equal(d["unused"][0], np.zeros((1, 2)), strict=True)


def test_gradients_are_fresh_and_writable():
    x, d_out = np.broadcast_to(1.0, 3), np.ones(3)
    a, b = ag.vjp(lambda a, b: a + b, x, x)[1](d_out)
    assert a.flags.writeable
    assert not any(np.shares_memory(a, other) for other in (b, x, d_out))


def test_integers_are_differentiated_as_reals():
    def f(n, counts, name):
        table = np.zeros(n) + np.arange(n)
        return sum(n * table[i] for i in range(n)) + table[n - 1] + np.sum(counts**2 / n) + table[counts].sum()

    d_n, d_counts, d_name = ag.grad(f, "all")(3, np.array([1, 2]), "text")
    assert (type(d_n), d_name) == (float, None)
    assert_allclose(d_n, 3 - 5 / 9)
    assert_allclose(d_counts, np.array([2 / 3, 4 / 3]), strict=True)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("abs(x[0]) + np.abs(x).sum()", [0, 0]),
        ("np.linalg.norm(x)", [0, 0]),
        ("np.maximum(x[0], x[1]) + np.minimum(x[0], x[1]) + np.max(x) + np.min(x)", [2, 2]),
        ("max(x[0], x[1]) + min(x)", [2, 0]),
        ("x[0] if x[0] > x[1] else x[1]", [0, 1]),
        ("np.where(x > 0, np.log(x) / x, x).sum()", [1, 1]),
        ("np.sqrt(x - 1)[x > 1].sum() + x[0]", [1, 0]),
        ("np.where(x[0] > 0, 1 / x[0] * np.log(x[1]), x[0])", [1, 0]),
    ],
)
def test_kinks(expression, expected):
    f = define(f"def f(x):\n    return {expression}")
    assert_array_equal(ag.grad(f)(np.zeros(2)), expected)
    assert ag.jvp(f, (np.zeros(2),), (np.array([1.0, 10.0]),))[1] == expected[0] + 10 * expected[1]


def test_complex_values():
    assert ag.grad(lambda z: 2 * z.real + 3 * z.imag)(1 + 1j) == 2 + 3j
    check(lambda x, z: abs(np.sum(np.exp(1j * x) * z)), np.ones(2), 1 + 2j)


def test_root_of_a_negative_python_float_is_right_or_refused():
    with settings(compiling=False):
        check(lambda x: (x * (-x) ** 0.5).imag, 1.5)
    with pytest.raises(ag.UnsupportedError, match=r"convert the base with complex\(\)"):
        ag.grad(lambda x: (x * (-x) ** 0.5).imag)(1.5)
    check(lambda x: (x * complex(-x) ** 0.5).imag + (-x) ** 2.0, 1.5)
