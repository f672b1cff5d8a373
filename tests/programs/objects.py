"""Programs built from classes: hierarchies, descriptors, registries, events and operator overloading."""

import abc
import bisect
import collections
import contextlib
import dataclasses
import enum
import functools
import heapq
import itertools
import math
import operator
import typing
import weakref

import numpy as np

from tests.programs.cases import case, normal, positive


@functools.total_ordering
class Quantity:
    __array_priority__ = 100

    def __init__(self, value, **units):
        self.value, self.units = value, collections.Counter(units)

    def __mul__(self, other):
        if not isinstance(other, Quantity):
            return Quantity(self.value * other, **self.units)
        units = self.units.copy()
        units.update(other.units)
        return Quantity(self.value * other.value, **{k: v for k, v in units.items() if v})

    __rmul__ = __mul__

    def __pow__(self, n):
        return Quantity(self.value**n, **{k: v * n for k, v in self.units.items()})

    def __truediv__(self, other):
        return self * other**-1

    def __add__(self, other):
        if self.units != other.units:
            raise TypeError(f"{self!r} and {other!r} differ in units")
        return Quantity(self.value + other.value, **self.units)

    def __eq__(self, other):
        return self.value == other.value

    def __lt__(self, other):
        return self.value < other.value

    def __float__(self):
        return float(self.value)


@case(2.0, 3.0, 1.5)
def energy_with_units(m, v, h):
    kg, metre, second = Quantity(1.0, kg=1), Quantity(1.0, m=1), Quantity(1.0, s=1)
    kinetic = 0.5 * (m * kg) * (v * metre / second) ** 2
    potential = m * kg * (np.float64(9.81) * metre / second**2) * (h * metre)
    return math.log(max(kinetic, potential) + kinetic)


class Element(abc.ABC):
    kinds: typing.ClassVar = {}

    def __init_subclass__(cls, letter, **kwargs):
        super().__init_subclass__(**kwargs)
        Element.kinds[letter] = cls

    def __init__(self, a, b, value):
        self.nodes, self.value = (a, b), value

    @abc.abstractmethod
    def admittance(self, s): ...

    def stamp(self, y, s):
        for (i, si), (j, sj) in itertools.product(zip(self.nodes, (1, -1)), repeat=2):
            y[i, j] += si * sj * self.admittance(s)


class Resistor(Element, letter="R"):
    def admittance(self, s):
        return 1 / self.value


class Capacitor(Element, letter="C"):
    def admittance(self, s):
        return s * self.value


@case({"R1": 1.0, "R2": 2.2, "C1": 0.47}, 3.0)
def netlist_gain(values, omega):
    parts = []
    for line in "R1 1 2\nC1 2 0\nR2 2 0".splitlines():
        name, *nodes = line.split()
        parts.append(Element.kinds[name[0]](*map(int, nodes), values[name]))
    y = np.zeros((3, 3), complex)
    for part in parts:
        part.stamp(y, 1j * omega)
    v = np.linalg.solve(y[1:, 1:], [1, 0])
    return abs(v[1] / v[0])


class Kind(enum.Enum):
    ARRIVAL = enum.auto()
    DEPARTURE = enum.auto()


@dataclasses.dataclass(order=True)
class Event:
    time: float
    kind: Kind = dataclasses.field(compare=False)
    born: float = dataclasses.field(default=0.0, compare=False)


@case(positive(4), 1.3)
def queue_waiting_time(gaps, service):
    calendar = [Event(t, Kind.ARRIVAL) for t in itertools.accumulate(gaps)]
    heapq.heapify(calendar)
    free_at, waits = 0.0, []
    while calendar:
        match heapq.heappop(calendar):
            case Event(time=now, kind=Kind.ARRIVAL):
                free_at = max(free_at, now) + service
                heapq.heappush(calendar, Event(free_at, Kind.DEPARTURE, now))
            case Event(now, Kind.DEPARTURE, born):
                waits.append(now - born)
    return sum(w * w for w in waits) / len(waits)


class Positive:
    def __set_name__(self, owner, name):
        self.name = "_" + name

    def __get__(self, instance, owner=None):
        return self if instance is None else getattr(instance, self.name)

    def __set__(self, instance, value):
        if value <= 0:
            raise ValueError(f"{self.name} must be positive, not {value:g}")
        instance.__dict__[self.name] = value


class Pipe:
    diameter, length = Positive(), Positive()

    def __init__(self, diameter, length):
        self.diameter, self.length = diameter, length

    @functools.cached_property
    def area(self):
        return math.pi * self.diameter**2 / 4

    def loss(self, flow):
        reynolds = flow / self.area * self.diameter / 1e-4
        f = 0.02
        for _ in range(3):
            f = (-2 * math.log10(1e-4 / self.diameter + 2.51 / (reynolds * math.sqrt(f)))) ** -2
        return f * self.length / self.diameter * (flow / self.area) ** 2 / 19.62


@case(positive(2), 2.0)
def pipeline_head_loss(diameters, flow):
    return sum(map(operator.methodcaller("loss", flow), (Pipe(d, 10.0) for d in diameters)))


class Node:
    def __init__(self, offset, angle, parent=None):
        self.offset, self.angle, self.children = offset, angle, []
        self._parent = weakref.ref(parent) if parent is not None else lambda: None
        if parent is not None:
            parent.children.append(self)

    @property
    def world(self):
        c, s = np.cos(self.angle), np.sin(self.angle)
        local = np.array([[c, -s, self.offset], [s, c, 0], [0, 0, 1]])
        return local if (parent := self._parent()) is None else parent.world @ local

    def __iter__(self):
        yield self
        for child in self.children:
            yield from child


@case(normal(4), positive(4))
def scene_graph_extent(angles, offsets):
    root = Node(offsets[0], angles[0])
    arm = Node(offsets[1], angles[1], root)
    Node(offsets[2], angles[2], arm)
    Node(offsets[3], angles[3], root)
    return np.var([node.world[:2, 2] for node in root], axis=0).sum()


class Expression:
    def __add__(self, other):
        return Binary(operator.add, self, other)

    def __mul__(self, other):
        return Binary(operator.mul, self, other)


@dataclasses.dataclass(frozen=True, slots=True)
class Symbol(Expression):
    name: str


@dataclasses.dataclass(frozen=True)
class Binary(Expression):
    op: typing.Callable
    left: typing.Any
    right: typing.Any


class Evaluator:
    def __init__(self, *scopes):
        self.scope = collections.ChainMap(*scopes)

    @functools.singledispatchmethod
    def visit(self, node):
        return node

    @visit.register
    def _(self, node: Symbol):
        return self.scope[node.name]

    @visit.register
    def _(self, node: Binary):
        return node.op(self.visit(node.left), self.visit(node.right))


@case(0.7, 1.9)
def expression_visitor(a, b):
    x, y = Symbol("x"), Symbol("y")
    return Evaluator({"x": a}, {"x": 0.0, "y": math.sin(b)}).visit((x * y + b) * x * a)


class Curve:
    def __init__(self):
        self.times, self.logs, self.bump = [0.0], [0.0], 0.0

    def discount(self, t):
        i = min(max(bisect.bisect_left(self.times, t), 1), len(self.times) - 1)
        (t0, t1), (a, b) = self.times[i - 1 : i + 1], self.logs[i - 1 : i + 1]
        return math.exp(a + (b - a) * (t - t0) / (t1 - t0) - self.bump * t)

    @contextlib.contextmanager
    def shifted(self, amount):
        self.bump += amount
        try:
            yield self
        finally:
            self.bump -= amount


class Flow(typing.NamedTuple):
    time: float
    amount: float

    def value(self, curve):
        return self.amount * curve.discount(self.time)


@case([0.02, 0.025, 0.031], 0.01)
def bootstrapped_bond(rates, shock):
    curve, annuity = Curve(), 0.0
    for year, rate in enumerate(rates, start=1):
        df = (1 - rate * annuity) / (1 + rate)
        annuity += df
        curve.times += [float(year)]
        curve.logs.append(math.log(df))
    flows = [Flow(t, 4.0) for t in (0.5, 1.5, 2.5)]
    flows[-1] = flows[-1]._replace(amount=flows[-1].amount + 100 * (1 + shock))
    with curve.shifted(shock) as stressed:
        low = sum(flow.value(stressed) for flow in flows)
    return low / sum(flow.value(curve) for flow in flows)


class Observable:
    def __init__(self):
        object.__setattr__(self, "listeners", collections.defaultdict(list))

    def __setattr__(self, name, value):
        super().__setattr__(name, value)
        for listener in self.listeners[name]:
            listener(value)


class Controller:
    def __init__(self, kp, ki):
        vars(self).update(kp=kp, ki=ki, output=0.0, errors=collections.deque(maxlen=3))

    def on_level(self, level):
        self.errors.append(1.0 - level)
        self.output = np.clip(self.kp * self.errors[-1] + self.ki * sum(self.errors), 0, 5)


@case(1.2, 0.3)
def observed_tank(kp, ki):
    tank, controller, history = Observable(), Controller(kp, ki), []
    tank.listeners["level"] += [controller.on_level, history.append]
    tank.level = 0.2
    for _ in range(5):
        tank.level += 0.2 * (controller.output - 0.5 * tank.level**0.5)
    return np.square(np.subtract(history, 1)).mean()


class Field(np.ndarray):
    def __new__(cls, values, spacing):
        field = np.asarray(values).view(cls)
        field.spacing = spacing
        return field

    def __array_finalize__(self, source):
        self.spacing = getattr(source, "spacing", None)

    def integral(self):
        return float(self.sum()) * self.spacing


@case(normal(5), 0.2)
def array_subclass_energy(values, spacing):
    u = Field(values, spacing)
    return (((u[1:] - u[:-1]) / u.spacing) ** 2).integral()


class Polynomial(dict):
    def __missing__(self, power):
        return 0.0

    def __matmul__(self, other):
        out = Polynomial()
        for (p, a), (q, b) in itertools.product(self.items(), other.items()):
            out[p + q] += a * b
        return out

    def __call__(self, x):
        return sum(c * x**p for p, c in sorted(self.items()))


@case(positive(3), 0.6)
def generating_function(odds, x):
    factors = [Polynomial({0: 1 / (1 + o), 1: o / (1 + o)}) for o in odds]
    return functools.reduce(operator.matmul, factors)(x)


class Ideal:
    def pressure(self, t, v):
        return 0.08314 * t / v


class Repulsion:
    def pressure(self, t, v):
        return super().pressure(t, v - self.b)


class Attraction:
    def pressure(self, t, v):
        return super().pressure(t, v) - self.a / v**2


@dataclasses.dataclass
class VanDerWaals(Attraction, Repulsion, Ideal):
    tc: float
    pc: float
    a: float = dataclasses.field(init=False)
    b: float = dataclasses.field(init=False)

    def __post_init__(self):
        self.a, self.b = 27 * (0.08314 * self.tc) ** 2 / (64 * self.pc), 0.08314 * self.tc / (8 * self.pc)


@case(304.0, 73.8)
def mixin_equation_of_state(tc, pc):
    gas = VanDerWaals(tc, pc)
    hotter = dataclasses.replace(gas, tc=1.1 * gas.tc)
    return gas.pressure(350, 0.5) - hotter.pressure(350, 0.5) + sum(dataclasses.asdict(hotter).values()) / 100


def running_mean():
    total, count, mean = 0.0, 0, None
    while True:
        total += yield mean
        count += 1
        mean = total / count


@case(normal(6))
def coroutine_pipeline(samples):
    averager = running_mean()
    next(averager)
    smoothed = [averager.send(x) for x in samples]
    averager.close()
    runs = itertools.groupby(itertools.pairwise(smoothed), key=lambda pair: pair[1] > pair[0])
    return sum(sum(b - a for a, b in run) ** 2 for _, run in runs)


@case(0.4, 1.1)
def memoised_lattice(p, up):
    @functools.cache
    def value(step, ups):
        if step == 4:
            return max(up ** (2 * ups - step) - 0.95, 0.0)
        return p * value(step + 1, ups + 1) + (1 - p) * value(step + 1, ups)

    return value(0, 0)


class Vector(collections.abc.Sequence):
    def __init__(self, *components):
        self._components = components

    def __getitem__(self, i):
        return self._components[i]

    def __len__(self):
        return len(self._components)

    def __getattr__(self, name):
        if name in ("x", "y", "z"):
            return self["xyz".index(name)]
        raise AttributeError(name)

    def __sub__(self, other):
        return type(self)(*map(operator.sub, self, other))

    def __abs__(self):
        return math.hypot(*self)

    def __array__(self, dtype=None, copy=None):
        return np.array(self._components, dtype)


@case(normal(3, 3))
def triangle_quality(corners):
    a, b, c = itertools.starmap(Vector, corners.tolist())
    area = np.linalg.norm(np.cross(b - a, c - a)) / 2
    return area / (abs(b - a) + abs(c - b) + math.dist(a, c)) + a.z * min(reversed(b))
