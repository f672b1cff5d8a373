"""Special methods that Python calls by itself are followed, and the classes are left as they were."""

import collections
import copy
import heapq
import math
import threading

import numpy as np
import pytest

import ast2grad as ag
from tests.harness import check, define

X = np.array([0.7, 0.3, 1.1])
SQUARES = {}


class Cached:
    """Every method below fills a cache that is kept somewhere other than in an attribute."""

    def __init__(self, v):
        self.v, self.log, self.buffer = v, [], np.zeros(1)
        SQUARES.pop(id(self), None)

    def square(self):
        return SQUARES.setdefault(id(self), self.v**2)

    def __lt__(self, other):
        return self.square() < other.square()

    def __hash__(self):
        return int(self.square() > 0)

    def __repr__(self):
        self.log.append(2 * self.v)
        return "cached"

    def __bool__(self):
        self.buffer[0] = 3 * self.v
        return True

    def __contains__(self, k):
        self.log += [k * self.v]
        return True

    def __delattr__(self, name):
        self.v = 2 * self.v

    def __floor__(self):
        return self.v**3


class Parent:
    def __init__(self, child):
        self.child = child

    def __lt__(self, other):
        return self.child.square() < other.child.square()


class Restored:
    def __init__(self, v):
        self.v = v

    def __getstate__(self):
        return {"v": 2 * self.v}

    def __setstate__(self, state):
        self.v = state["v"] ** 2


class Rebuilt:
    def __init__(self, v):
        self.v, self.twice = v, 2 * v

    def __reduce__(self):
        return Rebuilt, (self.v,)


class Scaled(collections.OrderedDict):
    def __setitem__(self, key, value):
        super().__setitem__(key, 2 * value)


class Virtual:
    def __init__(self, v):
        self.v = v

    def __getattribute__(self, name):
        try:
            return super().__getattribute__(name)
        except AttributeError:
            return self.v**2


class Computed(type):
    def __getattr__(cls, name):
        if name != "square":
            raise AttributeError(name)
        return cls.v**2


class Generic(metaclass=Computed):
    def __class_getitem__(cls, k):
        return k * k


class Reporting:
    def __init__(self, v, out):
        self.v, self.out = v, out

    def __del__(self):
        self.out.append(self.v**2)


BODIES = """
y = sorted([Cached(v) for v in x])[0].square()
h = [(1, Cached(v)) for v in x]; heapq.heapify(h); y = h[0][1].square()
y = min(Parent(Cached(v)) for v in x).child.square()
a = Cached(x[0]); {a}; y = a.square()
a = Cached(x[0]); print([a]); f"{a}"; y = a.log
a = Cached(x[0]); y = a.buffer if a else 0.0
a = Cached(x[0]); x[1] in a; y = a.log
a = Cached(x[0]); del a.anything; y = a.v
y = math.floor(Cached(x[0]))
y = copy.copy(Restored(x[0])).v + copy.deepcopy([Restored(x)])[0].v
y = copy.copy(Rebuilt(x[0])).twice + copy.deepcopy([Rebuilt(x[1])])[0].twice
d = Scaled(a=x[0]); d.update(b=x[1]); y = list(d.copy().values())
Generic.v = x[1]; y = Generic[x[0]] + Generic.square + Virtual(x[2]).square
y = []; a = Reporting(x[0], y); del a
""".strip().splitlines()
NAMES = {each.__name__: each for each in (Cached, Parent, Restored, Rebuilt, Scaled, Virtual, Generic, Reporting)}


@pytest.mark.parametrize("body", BODIES)
def test_implicit_call_is_followed(body):
    text = f"def f(x):\n    {body}\n    return np.sum(np.sin(y))\n"
    check(define(text, **NAMES, copy=copy, heapq=heapq, math=math), X)


def test_class_is_restored_even_after_an_error():
    def f(x):
        sorted([Cached(x), Cached(2 * x)])
        raise KeyError

    before = dict(vars(Cached))
    with pytest.raises(KeyError):
        ag.grad(f)(1.0)
    assert dict(vars(Cached)) == before


def test_method_that_only_looks_is_left_alone():
    class Point:
        def __init__(self, v):
            self.v = v

        def __lt__(self, other):
            return self.v < other.v

    def f(x):
        smallest = sorted([Point(x), Point(2 * x)])[0]
        assert vars(Point)["__lt__"] is original
        return smallest.v

    original = Point.__lt__
    assert ag.grad(f)(1.0) == 1


def test_one_thread_finishing_leaves_the_method_followed_for_another():
    def f(x):
        items = [Cached(x), Cached(2 * x)]
        pause()
        return sorted(items)[0].square()

    @ag.primitive
    def pause():
        other = threading.Thread(target=ag.grad(lambda x: min(Cached(x), Cached(x)).square()), args=(1.0,))
        other.start()
        other.join()

    assert ag.grad(f)(3.0) == 6
