"""Recursion goes as deep as the plain function's, within a small factor."""

import functools
import sys

import pytest

import ast2grad as ag

RATE = 1.001


def function(x, n):
    return RATE * function(x, n - 1) if n else x


def partial(x, n):
    return RATE * functools.partial(partial, x)(n - 1) if n else x


def generator(x, n):
    yield from generator(RATE * x, n - 1) if n else [x]


def mapped(x, n):
    return max(map(mapped, [RATE * x], [n - 1])) if n else x


def summed(x, n):
    return sum(summed(RATE * x, n - 1) for _ in range(1)) if n else x


@functools.lru_cache(maxsize=0)
def memoised(x, n):
    return RATE * memoised(x, n - 1) if n else x


@ag.differentiable
def decorated(x, n):
    return RATE * decorated(x, n - 1) if n else x


class Chain:
    def __init__(self, n):
        self.n = n

    def method(self, x):
        return RATE * Chain(self.n - 1).method(x) if self.n else x

    def __call__(self, x):
        return RATE * Chain(self.n - 1)(x) if self.n else x

    def __mul__(self, x):
        return Chain(self.n - 1) * (RATE * x) if self.n else x

    def __getitem__(self, x):
        return RATE * Chain(self.n - 1)[x] if self.n else x


class Link:
    def __init__(self, x, n):
        self.x, self.next = x, Link(x, n - 1) if n else None

    @property
    def value(self):
        return RATE * self.next.value if self.next else self.x


# Each with the factor by which it may fall short.
RECURSIONS = {
    "function": (function, 1.25),
    "method": (lambda x, n: Chain(n).method(x), 1.25),
    "generator": (lambda x, n: sum(generator(x, n)), 1.25),
    "callable object": (lambda x, n: Chain(n)(x), 1.25),
    "partial": (partial, 2.5),
    "map": (mapped, 4),
    "operator": (lambda x, n: Chain(n) * x, 2.5),
    "subscript": (lambda x, n: Chain(n)[x], 2.5),
    "constructor and property": (lambda x, n: Link(x, n).value, 4),
    "lru_cache": (memoised, 4),
    "differentiable": (decorated, 1.25),
    "sum of a generator": (summed, 5),
}


def deepest(recursion):
    for n in range(sys.getrecursionlimit(), 0, -10):
        try:
            recursion(0.5, n)
        except RecursionError:
            continue
        return n


@pytest.mark.parametrize("name", RECURSIONS)
def test_depth(name):
    recursion, factor = RECURSIONS[name]
    n = int(deepest(recursion) / factor)
    assert ag.grad(recursion)(0.5, n) == pytest.approx(RATE**n)


def test_endless_recursion_raises_the_usual_error():
    with pytest.raises(RecursionError):
        ag.grad(function)(0.5, -1)
    assert ag.grad(function)(0.5, 1) == RATE


@pytest.mark.parametrize("limit", [2**31 - 1, 2**31 - 3000])
def test_the_highest_limits(limit):
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(limit)
    try:
        ag.clear_cache()
        assert ag.grad(lambda x: x * x)(1.5) == 3.0
        assert sys.getrecursionlimit() == limit
    finally:
        sys.setrecursionlimit(usual)
