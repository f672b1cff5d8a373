"""Classes. Each function named `uses_...` is a program of a vector of three positive numbers."""

import abc
import collections
import copy
import dataclasses
import enum
import functools
import math
import typing

import numpy as np
import pytest

from tests.harness import check

X = np.array([0.7, 0.3, 1.1])


class Shape(abc.ABC):
    registry: typing.ClassVar = {}

    def __init__(self, scale):
        self.__scale = scale

    @property
    def scale(self):
        return self.__scale

    @scale.setter
    def scale(self, value):
        self.__scale = abs(value)

    @abc.abstractmethod
    def area(self):
        return self.scale**2


class Disc(Shape):
    def __init__(self, radius):
        super().__init__(2 * radius)

    @classmethod
    def unit(cls, r):
        return cls(cls.half(r))

    @staticmethod
    def half(r):
        return r / 2

    @property
    def scale(self):
        return super().scale * Shape.scale.__get__(self)

    @scale.setter
    def scale(self, value):
        Shape.scale.fset(self, value)

    @functools.cached_property
    def perimeter(self):
        return math.pi * self.scale

    def area(self):
        return super().area() * math.pi

    def __call__(self, k):
        return k * self.area()

    twice = functools.partialmethod(__call__, 2.0)


def uses_classes(x):
    disc = Disc.unit(x[0])
    disc.scale *= -x[1]
    return hasattr(disc, "perimeter") * disc(x[2]) + disc.perimeter + disc.twice()


class Vector:
    __slots__ = ("x", "y")

    def __init__(self, x, y):
        self.x, self.y = x, y

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y) if isinstance(other, Vector) else NotImplemented

    def __radd__(self, other):
        return self

    def __rmul__(self, k):
        return Vector(k * self.x, k * self.y)

    def __imul__(self, k):
        self.x *= k
        return self

    def __matmul__(self, other):
        return self.x * other.x + self.y * other.y

    def __neg__(self):
        return -1 * self

    def __abs__(self):
        return math.hypot(*self)

    def __iter__(self):
        yield from (self.x, self.y)

    def __lt__(self, other):
        return abs(self) < abs(other)


def uses_operator_overloading(x):
    a, b = Vector(x[0], x[1]), Vector(x[2], 1.0)
    a *= x[2]
    return abs(sum([a, x[0] * b, -a + b])) + max(a, b) @ sorted([a, b])[0]


@dataclasses.dataclass(frozen=True, slots=True, order=True)
class Spring:
    k: float
    rest: float = 1.0


@dataclasses.dataclass
class Body:
    mass: float
    speed: dataclasses.InitVar[float]
    history: list = dataclasses.field(default_factory=list)
    energy: float = dataclasses.field(init=False)

    def __post_init__(self, speed):
        self.energy = self.mass * speed**2


class Pair(typing.NamedTuple):
    a: float
    b: float = 2.0

    def product(self):
        return self.a * self.b


def uses_records(x):
    spring, body = dataclasses.replace(Spring(x[0]), rest=x[1]), Body(x[1], x[2])
    body.history.append(Pair._make(x[:2])._replace(a=x[2]))
    local = collections.namedtuple("Local", "p q")(*dataclasses.astuple(max(spring, Spring(0.1))))
    return body.energy * body.history[0].product() * local.q + dataclasses.asdict(spring)["k"] * Pair(x[0]).product()


class Positive:
    def __set_name__(self, owner, name):
        self.name = "_" + name

    def __get__(self, instance, owner):
        return owner.default * 2 if instance is None else math.exp(getattr(instance, self.name))

    def __set__(self, instance, value):
        setattr(instance, self.name, math.log(value))


def uses_descriptors_and_local_classes(x):
    class Meta(type):
        @property
        def square(cls):
            return cls.default**2

    class Model(metaclass=Meta):
        default = x[0] * x[1]
        rate = Positive()

        def __getattr__(self, name):
            return len(name) * self.rate

    model = Model()
    model.rate = x[2]
    return model.abc * Model.rate + Model.square


class Kind(enum.Enum):
    SQUARE = 2
    CUBE = 3

    def apply(self, v):
        return v**self.value


def uses_enums(x):
    local = enum.IntEnum("Local", "A B")
    return sum(kind.apply(x[0]) for kind in Kind) + Kind(2).apply(x[local.B]) * Kind["CUBE"].value * local.B


class Rows:
    def __init__(self, matrix):
        self.matrix, self.i = matrix, -1

    def __iter__(self):
        return self

    def __next__(self):
        self.i += 1
        if self.i == len(self.matrix):
            raise StopIteration
        return 2 * self.matrix[self.i]


def uses_iterator_classes(x):
    rows = Rows(np.outer(x, x))
    first = next(rows)
    return sum(first @ row for row in rows) + next(Rows([]), x)[0]


def uses_special_methods_by_name(x):
    y = x.__mul__(x)
    y.__iadd__(x.__getitem__(0).__rtruediv__(2.0))
    return float(y[0]).__pow__(2)


def uses_copies(x):
    original = {"a": x * 1.0, "v": Vector(x[0], x[1])}
    original["same"] = original["a"]
    shallow, deep = copy.copy(original), copy.deepcopy(original)
    deep["a"] *= x[2]
    shallow["a"][0] = x[1]
    return deep["same"] @ original["a"] * copy.copy(deep["v"]).y


def uses_match(x):
    def evaluate(node):
        match node:
            case ("+", *terms):
                return sum(map(evaluate, terms))
            case {"times": [a, b]} if a > 0:
                return a * b
            case Spring(k, rest=rest) | Pair(k, rest):
                return k / rest
            case float(value):
                return value**2

    return evaluate(("+", {"times": [x[0], x[1]]}, Spring(x[1], x[2]), Pair(x[0]), x[2]))


@pytest.mark.parametrize("name", [name for name in list(globals()) if name.startswith("uses_")])
def test_program(name):
    check(globals()[name], X)
