"""Operands that are not plain arrays: subclasses, duck arrays, objects and records. Each gives the plain value."""

import array
import math

import numpy as np
import pytest

import ast2grad as ag
from tests.harness import check, define

X = np.array([0.7, 0.3, 1.1])


class Tagged(np.ndarray):
    tag = 1.0

    def __array_finalize__(self, source):
        self.tag = getattr(source, "tag", 1.0)


class OneBased(np.ndarray):
    def __getitem__(self, i):
        return super().__getitem__(np.subtract(i, 1))

    def __setitem__(self, i, value):
        super().__setitem__(i - 1, value)

    def __mul__(self, other):
        return super().__add__(other)


class Unwrapping(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return 2 * getattr(ufunc, method)(*map(np.asarray, inputs), **options)


class Odd(float):
    def __mul__(self, other):
        return Odd(super().__add__(other))

    __rmul__ = __mul__


class Pair:
    def __init__(self, a, b):
        self.a, self.b = a, b

    def __add__(self, other):
        return Pair(self.a + other.a, self.b + other.b)

    def __mul__(self, k):
        return Pair(self.a * k, self.b * k * k)

    __rmul__ = __mul__

    def exp(self):
        return Pair(math.exp(self.a), self.b)


RECORD = np.dtype([("a", float), ("n", int), ("b", float, 2), ("name", "U2")])
FLAT = np.dtype([("a", float), ("n", int)])
NAMES = {each.__name__: each for each in (Tagged, OneBased, Unwrapping, Odd, Pair, array, math)}

BODIES = """
t = x.view(Tagged); t.tag = x[0]; u = np.sin(t[::-1] * x) + 1; y = np.asarray(u) * u.tag
t = (x * 1).view(Tagged); t += x * x; t[[0, 1]] *= t[[2, 2]]; y = np.asarray(np.cumsum(t)) + float(t.mean() + t @ t)
t = (x * 1).view(OneBased); t[1] = t[3] ** 2; y = np.asarray(t * t[2]) + np.asarray(t[[1, 1, 2]])
y = np.sin(x.view(Unwrapping)) + x * x.view(Unwrapping)
m = np.ma.array(x - 0.3, mask=[0, 1, 0]); y = np.sum(m) + np.mean(np.exp(m) * x) + np.ma.log(m).filled(x[1])
m = np.ma.array(x, mask=[0, 1, 0]); y = np.average(m, weights=x) + np.multiply(m, x, dtype=float).sum()
t = (x * 1).view(Tagged); t.sort(); t[:1].fill(x[0] ** 2); y = np.asarray(t) * [1, 2, 3] * float(sum(t))
y = Odd(x[0]).real * x.astype(object).tolist()[1]
r = np.zeros(3, FLAT); r[:] = x[0]; r["n"][0] = 9 * x[1]; y = r["n"] * r["a"]
y = np.multiply(x[0], Odd(3.0)) + math.pow(x[1], Odd(x[2])) + float(float(x[0]) * Odd(x[1])) + x[0] * Odd(x[1])
y = np.array([Odd(x[0]), 1.0]) * math.sin(Odd(x[1]) * x[2])
o = x.astype(object); y = np.array([(o * o).sum(), o @ o, np.cumprod(o)[-1], np.mean(o), np.max(o), np.var(o)], float)
o = np.zeros(3, object); o[:] = x; o *= x; o[1:] += o[:-1]; y = o.astype(float)
p = np.array([Pair(v, v * v) for v in x]); y = [np.exp(p * x).sum().a, np.dot(x, p).b, (x * p[0])[1].b]
r = np.zeros(3, RECORD); r["a"] = x; r["b"] = x[:2]; s = r[r["a"] > 0.5]; y = s["a"] * s["b"][:, 1]
r = np.zeros(2, RECORD); r[0] = (x[0], 1, x[1:], "p"); r[1] = r[0]; r[0] = (1.0, 2, 0.0, "q"); y = r["a"] * r["b"]
r = np.array([(v * v, 1) for v in x], FLAT); y = np.sort(r, order="a")["a"] * r.copy()["a"]
r = np.array([(v * v, 1) for v in x], FLAT); r.sort(order="a"); y = np.concatenate([r, r[:1]])["a"] * [1, 2, 3, 4]
r = np.rec.fromarrays([x, x * x], names="p,q"); r[0].q = x[2]; r.p = r.p**2; y = r[[2, 0]].q * sum(r[1])
y = x * np.sin(x + array.array("d", [1, 2, 3]))
""".strip().splitlines()


@pytest.mark.parametrize("body", BODIES)
def test_operand(body):
    check(define(f"def f(x):\n    {body}\n    return np.sum(np.sin(y))\n", **NAMES, RECORD=RECORD, FLAT=FLAT), X)


def test_copy_that_stands_for_a_broadcast_is_read_only():
    def f(x):
        np.broadcast_to(x[0], (4,)).reshape(2, 2)[0] *= x[1]
        return x[0]

    with pytest.raises(ValueError, match="read-only"):
        ag.grad(f)(X)


@pytest.mark.parametrize("function", [np.cumsum, np.cumprod, np.add.accumulate])
def test_scan_computes_in_the_precision_of_its_output(function):
    def f(x):
        return function(x.astype(np.float32), out=np.zeros(3))[-1]

    assert ag.value_and_grad(f)(X)[0] == f(X)


@pytest.mark.parametrize("order", ["C", "F"])
def test_nditer_over_an_object_array(order):
    def total(x):
        table = np.empty((2, 2), object, order)
        table[0, 0], table[0, 1], table[1, 0], table[1, 1] = x * x, x[0], np.sin(x), 2.0
        return sum(k * np.sum(cell.item()) for k, cell in enumerate(np.nditer(table, flags=["refs_ok"]), 1))

    check(total, np.array([0.7, 1.1]))
