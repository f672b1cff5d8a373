"""Whole programs in the styles that people write. Each `run_...` takes a vector of four positive numbers."""

import argparse
import collections.abc
import contextvars
import copy
import dataclasses
import functools
import heapq
import itertools
import math
import numbers
import re
import threading
import time
import types
import weakref
from fractions import Fraction

import numpy as np
import pytest

from tests.harness import check

X = np.array([0.7, 0.3, 1.1, 0.52])

# Ported from Fortran

COMMON = types.SimpleNamespace(work=np.zeros(40), calls=0)


def dgefa(a, n, ipvt):
    for k in range(n - 1):
        l = int(np.argmax(abs(a[k:, k]))) + k
        ipvt[k] = l
        a[[k, l], k:] = a[[l, k], k:]
        a[k + 1 :, k] /= -a[k, k]
        for j in range(k + 1, n):
            daxpy(n - k - 1, a[k, j], a[k + 1 :, k], a[k + 1 :, j])


def daxpy(n, da, dx, dy):
    COMMON.calls += 1
    for i in range(n):
        dy[i] = dy[i] + da * dx[i]


def run_linpack(x):
    work = COMMON.work
    a, b, ipvt = work[:16].reshape((4, 4), order="F"), work[16:20], np.zeros(4, np.int32)
    for i, j in np.ndindex(4, 4):
        a[i, j] = x[i] ** j
    b[:] = np.cos(x)
    dgefa(a, 4, ipvt)
    for k in range(3):
        b[ipvt[k]], b[k] = b[k], b[ipvt[k]]
        daxpy(3 - k, b[k], a[k + 1 :, k], b[k + 1 :])
    for k in range(3, -1, -1):
        b[k] /= a[k, k]
        daxpy(k, -b[k], a[:, k], b)
    return float(b @ b)


class OneBased:
    def __init__(self, *shape):
        self.data = np.zeros(shape, order="F")

    def _shift(self, key):
        return tuple(k - 1 for k in (key if isinstance(key, tuple) else (key,)))

    def __getitem__(self, key):
        return self.data[self._shift(key)]

    def __setitem__(self, key, value):
        self.data[self._shift(key)] = value


def run_romberg_with_goto(x):
    global STEP
    r, label, k, STEP = OneBased(5, 5), 10, 1, x[2] - x[1]
    f = lambda t: math.exp(-x[0] * t * t) * math.copysign(1.0, x[3])
    while label != 99:
        if label == 10:
            r[1, 1], label = 0.5 * STEP * (f(x[1]) + f(x[2])), 20
        elif label == 20:
            k += 1
            STEP /= 2
            r[k, 1] = 0.5 * r[k - 1, 1]
            for i in range(1, 2 ** (k - 2) + 1):
                r[k, 1] += STEP * f(x[1] + (2 * i - 1) * STEP)
            for j in range(2, k + 1):
                r[k, j] = r[k, j - 1] + (r[k, j - 1] - r[k - 1, j - 1]) / (4 ** (j - 1) - 1)
            label = 99 if k == 5 else 20
    return r[5, 5]


def run_packed_fft(x):
    data = np.zeros(8)
    data[::2] = x
    z = data.view(complex)
    z[[1, 2]] = z[[2, 1]]
    for span in (1, 2):
        w, turn = 1 + 0j, complex(math.cos(math.pi / span), math.sin(math.pi / span))
        for m in range(span):
            for i in range(m, 4, 2 * span):
                t = w * z[i + span]
                z[i + span] = z[i] - t
                z[i] += t
            w *= turn
    return np.sum(data**3)


def run_saved_state(x):
    def rhs(t, y, out=np.empty(2)):  # noqa: B008
        out[0], out[1] = y[1], -x[0] * math.sin(y[0]) - x[1] * y[1]
        rhs.last = out.copy()
        return out

    y, started = np.array([x[2], x[3]], dtype=np.double), time.perf_counter()
    for t in np.arange(0.0, 0.5, 0.1):
        k1 = rhs(t, y).copy()
        y += 0.05 * (k1 + rhs(t, y + 0.1 * k1))
    print("%12.4e %s in %.1f s" % (y[0], np.round(y, 3), 0 * (time.perf_counter() - started)))  # noqa: UP031
    return np.hypot(*y) + rhs.last[1]


# Ported from MATLAB


class Struct(dict):
    __getattr__ = dict.__getitem__
    __setattr__ = dict.__setitem__


def run_structs_and_cells(x):
    s, cells = Struct(A=np.diag(x)), np.empty((2, 1), dtype=object)
    s.B = np.c_[x, x**2]
    cells[0, 0], cells[1, 0] = s.A @ s.B, s.B.T
    history = np.empty((0, 2))
    for k in range(2):
        history = np.vstack((history, np.atleast_2d(cells[k, 0].flatten("F")[:2])))
    history = np.delete(np.append(history, [[x[0], 1.0]], axis=0), 0, 0)
    history[history > 0.6] **= 2
    return np.trace(history) + sum(c.sum() for c in cells.flat) + sum(c[0, 0] for c in cells.ravel())


def run_kalman_with_matrices(x):
    f, h = np.matrix([[1.0, x[0]], [0.0, 1.0]]), np.matrix("1.0 0.0")
    state, p = np.matrix([[x[1]], [x[2]]]), np.asmatrix(np.eye(2))
    for z in (0.5, 0.9):
        state, p = f * state, f * p * f.T
        gain = p * h.T * (h * p * h.T + x[3]).I
        state += gain * (z - h * state)
        p = (np.eye(2) - gain * h) * p
    return state[0, 0] + (p**2).A.sum()


def run_assembly(x):
    nodes, stiffness = np.r_[0.0, np.cumsum(x)], np.zeros((5, 5))
    for element in zip(range(4), range(1, 5)):
        (a, b) = nodes[list(element)]
        stiffness[np.ix_(element, element)] += np.array([[1, -1], [-1, 1]]) / (b - a)
    free = np.setdiff1d(np.arange(5), [0])
    u = np.zeros((5, 1))
    u[free] = np.linalg.solve(stiffness[free][:, free], np.ones((4, 1)))
    return (u.T @ stiffness @ u).item()


def run_record_array(x):
    particles = np.zeros(2, dtype=[("position", float, 2), ("mass", float), ("id", int)])
    particles["position"], particles["mass"] = x.reshape(2, 2), x[:2] ** 2
    particles["position"][0] *= particles["mass"][1]
    return sum(p["mass"] * p["position"] @ p["position"] for p in particles)


def run_grid_of_objects(x):
    grid = np.array([[Quantity(a * b, "m") for a in x[:2]] for b in x[2:]])
    return sum(cell.value**2 for row in grid.T for cell in row)


def run_object_arithmetic(x):
    items = np.array([x[0], x[1], 2], dtype=object)
    return np.sum(items * items + 1.0) * np.asarray(items[:2], float).dot(x[2:])


# Object-heavy


@functools.total_ordering
class Quantity:
    __array_ufunc__ = None

    def __init__(self, value, unit=""):
        self.value, self.unit = value, unit

    def __mul__(self, other):
        if isinstance(other, numbers.Real):
            return type(self)(self.value * other, self.unit)
        return Quantity(self.value * other.value, self.unit + other.unit)

    __rmul__ = __mul__

    def __float__(self):
        return float(self.value)

    def __eq__(self, other):
        return self.value == other.value

    def __lt__(self, other):
        return self.value < other.value

    def __format__(self, spec):
        return f"{self.value:{spec}} {self.unit}"


def run_units(x):
    length, force = Quantity(x[0], "m"), x[1] * Quantity(x[2], "N")
    assert length >= force, f"{length:.2f}"
    return float(length * force) * math.sqrt(length) * float(Fraction(1, 3) * x[3])


class Series(collections.abc.MutableSequence):
    def __init__(self, items=()):
        self._items = list(items)

    def __getitem__(self, i):
        return self._items[i]

    def __setitem__(self, i, value):
        self._items[i] = value

    def __delitem__(self, i):
        del self._items[i]

    def __len__(self):
        return len(self._items)

    def insert(self, i, value):
        self._items.insert(i, value * value)

    def __array__(self, dtype=None, copy=None):
        return np.array(self._items, dtype)


def run_abstract_base_classes(x):
    series = Series(x)
    series += x[:2]
    series.reverse()
    return series.pop() * np.mean(series) + np.asarray(series) @ np.sin(series) + sum(reversed(series))


class Node:
    def __init__(self, name, value, parent=None):
        self.name, self.value, self.children = name, value, []
        self.parent = parent and weakref.proxy(parent)
        if parent:
            parent.children.append(self)

    @property
    def path(self):
        return self.value * (self.parent.path if self.parent else 1.0)

    def accept(self, visitor):
        return getattr(visitor, "visit_" + re.sub(r"\d", "", self.name))(self)


class Visitor:
    @functools.singledispatchmethod
    def weigh(self, value):
        return value

    @weigh.register
    def _(self, value: float):
        return math.tanh(value)

    def visit_sum(self, node):
        return sum(child.accept(self) for child in node.children)

    def visit_leaf(self, node):
        return self.weigh(node.path)


def run_visitor(x):
    root = Node("sum", x[0])
    inner = Node("sum1", x[1], root)
    Node("leaf1", x[2], inner), Node("leaf2", x[3], root)
    return root.accept(Visitor())


@dataclasses.dataclass(kw_only=True)
class Config:
    rate: float
    decay: float = 0.5

    def __setattr__(self, name, value):
        super().__setattr__(name, abs(value))


class Plugin:
    known = {}  # noqa: RUF012

    def __init_subclass__(cls, key):
        Plugin.known[key] = cls

    def __new__(cls, **options):
        self = super().__new__(cls)
        self.__dict__.update(options)
        return self


class Decay(Plugin, key="decay"):
    def step(self, y):
        return y * (1 - self.rate) + self.decay


def run_plugins(x):
    config = Config(rate=-x[0], decay=x[1])
    model, total = Plugin.known["decay"](**vars(config)), x[2]
    for _ in itertools.repeat(None, 3):
        total = model.step(total)
    options = {k: v for k, v in locals().items() if k in ("total", "x")}
    return options["total"] * options["x"][3]


class Dual(float):
    def __new__(cls, value, slope=0.0):
        self = super().__new__(cls, value)
        self.slope = slope
        return self


def run_float_subclass(x):
    dual = Dual(x[0], x[1])
    return dual * dual.slope + math.sin(dual)


def run_memoised_on_objects(x):
    class Lattice:
        def __init__(self, p):
            self.p = p

        @functools.cache  # noqa: B019
        def price(self, step, ups):
            if step == 4:
                return max(x[2] * 1.2**ups - 1.2, 0.0)
            return self.p * self.price(step + 1, ups + 1) + (1 - self.p) * self.price(step + 1, ups)

    return Lattice(x[0]).price(0, 0)


def run_formula_from_text(x):
    rate = eval("lambda c, k: k * c ** 2 / (1 + np.exp(-c))", {"np": np})
    return rate(x[0], x[1]) + eval("a * math.sin(b)", {"math": math}, {"a": x[2], "b": x[3]}) * eval("x[0]")


def run_event_simulation(x):
    @dataclasses.dataclass(order=True)
    class Event:
        when: float
        action: object = dataclasses.field(compare=False)

    def process(rate):
        while True:
            ledger[rate > 0.5] += yield 0.37 / rate

    ledger, agenda = collections.defaultdict(float), []
    for rate in x:
        heapq.heappush(agenda, Event(next(worker := process(rate)), worker))
    for _ in range(6):
        event = heapq.heappop(agenda)
        heapq.heappush(agenda, dataclasses.replace(event, when=event.when + event.action.send(event.when**2)))
    return math.fsum(ledger.values())


class Polynomial(collections.abc.Mapping):
    def __init__(self, terms):
        self.terms = types.MappingProxyType(dict(terms))

    def __getitem__(self, power):
        return 2 * self.terms[power]

    def __iter__(self):
        return iter(self.terms)

    def __len__(self):
        return len(self.terms)

    def __mul__(self, other):
        product = collections.Counter()
        for (p, a), (q, b) in itertools.product(self.items(), other.items()):
            product[p + q] += a * b
        return Polynomial(product)


def run_sparse_polynomials(x):
    p = Polynomial(enumerate(x[:3]))
    square = p * p
    return sum(c * x[3] ** k for k, c in {**square}.items()) + square.get(9, x[0]) * max(square.values())


class Stack(list):
    def apply(self, operation):
        self.append(operation(self.pop(), self.pop()))

    def __add__(self, other):
        return Stack(a + b for a, b in zip(self, other, strict=True))


def run_stack_machine(x):
    stack = Stack(x) + Stack(np.sin(x))
    for symbol in "*/+":
        stack.apply({"*": float.__mul__, "/": lambda a, b: a / b, "+": np.add}[symbol])
    return stack[0]


def run_shortest_paths(x):
    distance = [[math.inf] * 3 for _ in range(3)]
    for (i, j), length in zip([(0, 1), (1, 2), (0, 2), (2, 0)], x.tolist()):
        distance[i][j] = length
    for k, i, j in itertools.product(range(3), repeat=3):
        distance[i][j] = min(distance[i][j], distance[i][k] + distance[k][j])
    return np.sum(np.square(distance))


def run_options_and_state(x):
    options = argparse.Namespace(tolerance=x[0], weights=list(x))
    saved = copy.deepcopy(options)
    options.weights[0] *= saved.tolerance
    variable = contextvars.ContextVar("scale")
    variable.set(options.weights[0])
    local = threading.local()
    local.value = saved.weights[1]
    with threading.Lock():
        return variable.get() * local.value


def run_cholesky_in_packed_storage(x):
    n, ap = 3, np.empty(6)
    ap.fill(0.1 * x[3])
    ap[[0, 2, 5]] += x[:3]
    jj = 0
    for j in range(1, n + 1):
        s, kj, kk = 0.0e0, jj, 0
        for k in range(1, j):
            kj += 1
            t = ap[kj - 1] - np.dot(ap[kk : kk + k - 1], ap[jj : jj + k - 1])
            kk += k
            ap[kj - 1] = t = t / ap[kk - 1]
            s += t * t
        jj += j
        ap[jj - 1] = np.sqrt(ap[jj - 1] - s)
    return np.float64(ap.prod())


def run_meshgrid_relaxation(x):
    gx, gy = np.mgrid[0:1:4j, 0:1:4j]
    u = np.tile(x, (4, 1)) * np.exp(-gx * gy)
    for _ in range(2):
        old = u.copy()
        u[1:-1, 1:-1] = (old[2:, 1:-1] + old[:-2, 1:-1] + np.roll(old, 1, 1)[1:-1, 1:-1]) / 3
        u[np.nonzero(gx > 0.9)] = u[0, :]
        u.T.flat[::5] *= x[0]
    return np.linalg.norm(u, "fro")


def run_iterating_in_place(x):
    y = x.copy()
    for row in y.reshape(2, 2):
        row /= row.sum()
    for i, value in np.ndenumerate(x):
        y[i] += value * value
    return sum(map(math.prod, zip(*[iter(y)] * 2)))


@pytest.mark.filterwarnings("ignore:.*eager mode", "ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("name", [name for name in list(globals()) if name.startswith("run_")])
@pytest.mark.slow
def test_program(name):
    check(globals()[name], X)
