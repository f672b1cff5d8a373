"""Everyday Python. Each function named `uses_...` is a program of a vector of three positive numbers."""

import abc
import bisect
import collections
import colorsys
import contextlib
import copy
import dataclasses
import enum
import functools
import heapq
import io
import itertools
import logging
import math
import operator
import queue
import random
import statistics
import sys
import types
import typing
import warnings

import numpy as np
import pytest

import ast2grad as ag
from tests.harness import check

X = np.array([0.7, 0.3, 1.1])

# Functions


def uses_closures(x):
    total = 0.0

    def add(v, scale=x[0]):
        nonlocal total
        total += scale * v * v

    for each in [lambda k=k: add(x[k]) for k in range(3)]:
        each()
    return total


def scaled(by):
    def decorate(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return by * function(*args, **kwargs)

        return wrapper

    return decorate


def uses_decorators_and_splats(x):
    @scaled(x[0])
    def f(a, /, *rest, b, **more):
        return a * sum(rest) * b + more["c"] ** 2

    return f(*x, **{"b": x[1]}, c=x[2])


def uses_functools_and_operator(x):
    point = types.SimpleNamespace(a=types.SimpleNamespace(b=x[0]))
    product = functools.reduce(operator.mul, x, operator.attrgetter("a.b")(point))
    a, b = operator.itemgetter(0, 2)(x)
    ordered = sorted(x, key=functools.cmp_to_key(lambda p, q: q - p))
    return functools.partial(pow, product)(a) + operator.neg(b) * operator.methodcaller("sum")(x) * ordered[0]


@functools.singledispatch
def size(value):
    return value * value


@size.register(list)
def _(value):
    return sum(map(size, value))


@size.register(np.ndarray)
def _(value):
    return np.sum(value**3)


def uses_singledispatch(x):
    return size([x, x[0], [float(x[1])]])


@functools.lru_cache
def chebyshev(n, t):
    return t**n if n < 2 else 2 * t * chebyshev(n - 1, t) - chebyshev(n - 2, t)


def uses_lru_cache(x):
    return chebyshev(25, x[1]) + chebyshev(3, 0.3) * x[0] + chebyshev(3, x[0])


def uses_a_memo_of_its_own(x):
    memo = {}

    def f(n, t):
        if (n, t) not in memo:
            memo[n, t] = t if n < 2 else f(n - 1, t) * f(n - 2, t)
        return memo.get((n, t))

    return f(5, x[0])


# Classes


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


# Containers


def uses_lists_and_dicts(x):
    items = [0.0] * 2 + list(x)
    items[:2] = x[1:] ** 2
    items.insert(0, items.pop() * items[0])
    items.extend(2 * x)
    items += iter(x)
    items.sort(reverse=True)
    del items[1]
    table = {k: v * v for k, v in zip("abc", x)} | dict(enumerate(x))
    table.update(zip("de", x))
    table |= [("f", x[0] ** 3)]
    table.setdefault("g", table.pop("a") * 3)
    return sum(k * v for k, v in enumerate(reversed(items))) * sum({**table}.values()) + sum({v * v for v in x})


def uses_collections(x):
    groups, window = collections.defaultdict(lambda: x[0] * x[1]), collections.deque(x, maxlen=3)
    groups["a"] += x[2]
    window.append(groups.__getitem__("b"))
    window.rotate()
    counts = collections.Counter({"a": x[0], "b": x[1]}) + collections.Counter("aab")
    counts.update(a=x[2] ** 2)
    counts["c"] -= x[0]
    chain = collections.ChainMap({"k": x[0] ** 2}, collections.OrderedDict(j=x[1]), collections.UserDict(i=x[2]))
    first = groups["a"] * window.popleft() * counts.most_common(1)[0][1] * counts.total()
    return first + math.prod(chain.values()) + sum(collections.UserList(x) * 2)


def uses_heaps_and_bisect(x):
    heap, ordered, waiting = [(v * v, i) for i, v in enumerate(x)], [], queue.PriorityQueue()
    heapq.heapify(heap)
    heapq.heappush(heap, (x[0] * x[1], 3))
    for v in x:
        bisect.insort(ordered, v, key=lambda t: -t)
        waiting.put((v**3, "task"))
    merged = list(heapq.merge(ordered[::-1], np.sort(x * 1.3)))
    extremes = heapq.nlargest(2, x)[1] * heapq.nsmallest(2, iter(x), key=math.cos)[0]
    return heapq.heappop(heap)[0] * heapq.heappop(heap)[0] + merged[1] * extremes * waiting.get()[0]


def uses_itertools(x):
    grid = np.outer(x, x + 1)
    a, b = itertools.tee(x)
    streams = [
        itertools.accumulate(x),
        itertools.accumulate(x, lambda p, q: p * q, initial=x[0]),
        itertools.starmap(lambda p, q, r: p * q / r, grid),
        itertools.chain(x, x * x),
        itertools.chain.from_iterable(grid),
        itertools.islice(itertools.count(x[0], x[1]), 4),
        itertools.islice(itertools.cycle(x), 5),
        itertools.repeat(x[1], 2),
        itertools.compress(data=x, selectors=[1, 0, 1]),
        itertools.takewhile(lambda v: v < 1, x),
        itertools.dropwhile(lambda v: v > 0.5, x),
        itertools.filterfalse(lambda v: v > 1, x),
        (sum(group) for _, group in itertools.groupby(x, lambda v: v < 1)),
        map(operator.mul, a, b),
        *map(itertools.chain.from_iterable, [itertools.pairwise(x), itertools.product(x, repeat=2)]),
        map(math.prod, itertools.zip_longest(x, x[:1], fillvalue=x[2])),
        map(math.prod, itertools.combinations(x, 2)),
        map(math.prod, itertools.combinations_with_replacement(x, 2)),
        (p - 2 * q for p, q in itertools.permutations(x, 2)),
    ]
    return sum(math.sin(k + v) for stream in streams for k, v in enumerate(stream))


def uses_generators(x):
    def smoother(state):
        while (value := (yield state)) is not None:
            state = state * value
        return state

    def outer():
        yield 2 * (yield from smoother(x[0]))

    generator = outer()
    next(generator)
    return generator.send(x[1]) + generator.send(x[2]) * generator.send(None)


def uses_builtins(x):
    (q, r), z = divmod(x[2], x[1]), complex(x[0], x[1])
    first, *rest = map(float, filter(lambda v: isinstance(v, float), x))
    return q * r + abs(z * z.conjugate() + z.imag) + min(x) * max(*rest, key=abs) * first + round(x[0]) * int(x[2])


def uses_copies(x):
    original = {"a": x * 1.0, "v": Vector(x[0], x[1])}
    original["same"] = original["a"]
    shallow, deep = copy.copy(original), copy.deepcopy(original)
    deep["a"] *= x[2]
    shallow["a"][0] = x[1]
    return deep["same"] @ original["a"] * copy.copy(deep["v"]).y


# Statements


def uses_control_flow(x):
    for v in x:
        if v > 5 or not 0 < v < 2:
            break
    else:
        total = v and v * x[0]
    while (half := total / 2) > 0.1:
        total = half
    else:
        total = (0.0 or total) * x[1]
    assert total > 0, f"{total:.3f}"
    del half
    from math import exp

    return exp(total)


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


class Diverged(Exception):
    def __init__(self, value):
        super().__init__(f"at {value}")
        self.value = 2 * value


def uses_exceptions(x):
    try:
        try:
            y = x * x
            y[5] = x[0]
        except IndexError as error:
            raise Diverged(y[0]) from error
        finally:
            y *= x[1]
    except Diverged as error:
        return error.value * y[2]


@contextlib.contextmanager
def boosted(state, by):
    state["k"] *= by
    try:
        yield state["k"] ** 2
    finally:
        state["k"] += by


def uses_contextlib(x):
    state = {"k": x[0]}

    @boosted(state, x[2])
    def read():
        return state["k"]

    with contextlib.ExitStack() as stack, contextlib.suppress(KeyError), np.errstate(all="ignore"):
        first = stack.enter_context(boosted(state, x[1]))
        stack.callback(lambda: state.update(k=state["k"] ** 2))
        with contextlib.nullcontext(first * x[0]) as second, contextlib.redirect_stdout(io.StringIO()):
            print(second)
            state["missing"]
    return second * read() * state["k"]


def uses_text(x):
    y = np.sum(x**2)
    print(f"{y:.3f} {x!r}", "%g" % y, "{}".format(x), str(y).center(30), repr(x), sep="\n")  # noqa: UP031, UP032
    logging.getLogger(__name__).info("y is %s", y)
    with warnings.catch_warnings(action="ignore"):
        warnings.warn(f"y is {y}", stacklevel=1)
    return y * len(f"{y:.2f}")


def uses_seeded_draws(x):
    rng, own = np.random.default_rng(0), random.Random(0)
    python = own.gauss(x[0], x[1]) * own.uniform(x[1], x[2]) * own.choice(x) * own.expovariate(x[0])
    items = list(x)
    own.shuffle(items)
    return np.sum(rng.normal(loc=x[0], scale=x[1], size=4) ** 2) + python * items[0] + rng.random() * x[2]


# Libraries written in Python


def uses_colorsys(x):
    h, l, s = colorsys.rgb_to_hls(*(x / 2))
    return math.prod(colorsys.hsv_to_rgb(h, s, l)) + colorsys.rgb_to_yiq(*x)[1]


def uses_statistics(x):
    s, y = statistics, [v * v for v in x]
    centres = [s.mean(x), s.mean(v for v in y), s.fmean(x), s.fmean(x, y), s.geometric_mean(x), s.harmonic_mean(y)]
    spreads = [s.stdev(x), s.pstdev(y), s.variance(y), s.pvariance(x), s.median(x), *s.quantiles(y)]
    pairs = [s.covariance(x, y), s.correlation(x, y), s.linear_regression(x, y).slope]
    normal = s.NormalDist.from_samples(y) * x[0]
    return sum(map(math.sin, [*centres, *spreads, *pairs, normal.cdf(x[0]), normal.inv_cdf(x[1])]))


def uses_numpy_polynomial(x):
    p = np.polynomial.Polynomial(x)
    return (p * p).deriv()(x[0]) + np.polynomial.Chebyshev(x).integ()(x[1])


def uses_vectorize(x):
    return np.sum(np.vectorize(lambda a, b: a * b if a > b else math.sin(a * x[0]))(x[:, None], x * 0.9))


def uses_numba(x):
    numba = pytest.importorskip("numba")
    return _jitted(numba)(x * x)


@functools.cache
def _jitted(numba):
    @numba.njit
    def total(v):
        s = 0.0
        for i in numba.prange(len(v)):
            s += math.sin(v[i])
        return s

    return total


def uses_progress_bars(x):
    tqdm = pytest.importorskip("tqdm")
    total = 0.0
    for v in (bar := tqdm.tqdm(x, file=io.StringIO())):
        total += v * v
        bar.set_postfix(total=total)
    for i in (bar := tqdm.trange(3, file=io.StringIO())):
        total *= x[i]
        bar.set_description(f"{total:.2f}")
    return total


@pytest.mark.parametrize("name", [name for name in list(globals()) if name.startswith("uses_")])
def test_program(name):
    check(globals()[name], X)


def test_statistics_keeps_its_exact_values_and_errors():
    assert ag.value_and_grad(statistics.mean)([1e100, 3.0, -1e100]) == (1.0, [1 / 3] * 3)
    with pytest.raises(statistics.StatisticsError):
        ag.grad(statistics.stdev)([1.0])


def test_warnings_and_log_records_name_the_users_line(caplog):
    def f(x):
        logging.getLogger(__name__).warning("at %s", x)
        warnings.warn("careful", stacklevel=1)
        return x

    with pytest.warns(UserWarning, match="careful") as caught:
        ag.grad(f)(1.0)
    assert (caught[0].filename, caught[0].lineno) == (__file__, f.__code__.co_firstlineno + 2)
    assert [(record.funcName, record.message) for record in caplog.records] == [("f", "at 1.0")]


def test_recursion_goes_nearly_as_deep_as_plain_python():
    class Chain:
        def power(self, x, n):
            return x * power(x, n - 1)

    def power(x, n):
        return Chain().power(x, n) if n else 1.0

    depth = (sys.getrecursionlimit() - 250) // 2
    assert ag.grad(power)(1.0, depth) == depth
