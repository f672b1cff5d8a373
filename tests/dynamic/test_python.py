"""Everyday Python. Each function named `uses_...` is a program of a vector of three positive numbers."""

import bisect
import collections
import colorsys
import contextlib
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
import warnings

import numpy as np
import pytest

import ast2grad as ag
from tests.harness import check, define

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
@pytest.mark.slow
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


@pytest.mark.skipif(sys.version_info < (3, 14), reason="t-strings are new in Python 3.14")
def test_template_strings():
    text = 'def f(x):\n    t = t"{x * x:.{2}f} and {x!r}"\n    return t.values[0] * t.interpolations[1].value'
    check(define(text), 0.7)
