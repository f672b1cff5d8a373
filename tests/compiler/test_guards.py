"""A compiled program serves only the calls that it is right for, and keeps nothing of theirs alive."""

import enum
import functools
import gc
import weakref
from typing import NamedTuple

import numpy as np
import pytest

import ast2grad as ag
from tests.harness import check, define, is_compiled

SCALE = 2.0


def hundredfold(x, out, dout):
    return (100 * dout,)


def apply(x, function):
    return function(x)


def product(a, x):
    return a * x


class Doubler:
    def double(self, x):
        return 2 * x


@pytest.mark.parametrize(
    "make",
    [lambda: functools.partial(product, 2.0), lambda: Doubler().double, lambda: ag.differentiable(lambda x: 2 * x)],
    ids=["partial", "method", "differentiable"],
)
def test_a_rule_belongs_to_one_of_two_like_callables(make):
    plain, ruled = make(), make()
    ag.rule(ruled)(hundredfold)
    assert [ag.grad(apply)(1.0, each) for each in (plain, ruled, plain)] == [2.0, 100.0, 2.0]
    assert is_compiled(apply, 1.0, plain)


def test_the_grad_attribute_sees_a_rule():
    f = ag.differentiable(lambda x: 2 * x)
    ag.rule(f)(hundredfold)
    assert f.grad(1.0) == 100.0


def test_a_jitted_function_keeps_its_rule():
    jitted = pytest.importorskip("numba").njit(lambda x: 2 * x)
    ag.rule(jitted)(hundredfold)
    assert ag.grad(apply)(1.0, jitted) == 100.0


class Length(NamedTuple):
    value: float

    def scaled(self):
        return self.value * SCALE


class Unit(enum.Enum):
    METRE = 1

    @property
    def scale(self):
        return SCALE


@pytest.mark.parametrize("f", [lambda x: Length(x).scaled(), lambda x: x * Unit.METRE.scale], ids=["tuple", "enum"])
def test_a_global_read_by_a_method_is_not_frozen(f, monkeypatch):
    assert ag.grad(f)(1.0) == 2.0
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert ag.grad(f)(1.0) == 3.0


def test_one_function_follows_changes_in_broadcasting():
    def f(x, y):
        s = x
        for _ in range(2):
            s = s * y + np.sin(s)
        out = np.zeros(len(s))
        out[:] = x
        out += y
        return np.sum(s * out)

    a, b = np.array([0.5, -1.2, 2.0]), np.array([0.3, 0.7, -0.4])
    for x, y in [(a, b), (a[:1], b), (a, b[:1]), (a[:1], b[:1]), (a[:0], b[:1])]:
        assert is_compiled(f, x, y)
        check(f, x, y, order=1)


def test_a_write_to_an_array_that_overlaps_itself_shows_everywhere():
    def f(x, a):
        a[0, 0] = x
        return np.sum(a * a)

    df = ag.grad(f)
    assert df(3.0, np.ones((2, 2))) == 6.0
    assert df(3.0, np.lib.stride_tricks.as_strided(np.ones(2), (2, 2), (0, 8))) == 12.0


def test_the_cache_keeps_neither_code_nor_arguments_alive():
    f, x = define("def f(x):\n    return np.sum(x * x)"), np.ones(3)
    assert is_compiled(f, x)
    references = [weakref.ref(f.__code__), weakref.ref(x)]
    del f, x
    gc.collect()
    assert [reference() for reference in references] == [None, None]
