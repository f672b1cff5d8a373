"""A result kept from an earlier call has no derivative. Using one is refused, and other tests for equality are not."""

import collections
import contextlib
import hashlib
import math
import zlib

import numpy as np
import pytest
from scipy import optimize

import ast2grad as ag
from tests.harness import check, settings

X = np.array([0.7, 0.3, 1.1])
last_x, last_value = None, None


class Model:
    def __init__(self, is_same):
        self.x, self.is_same = None, is_same

    def _update(self, x):
        self.x, self.value = x.copy(), np.sum(x**2)

    def __call__(self, x):
        if self.x is None or not self.is_same(x, self.x):
            self._update(x)
        return self.value


def in_attributes():
    return Model(np.array_equal)


def within_a_tolerance():
    return Model(np.allclose)


def through_a_helper():
    return Model(lambda a, b: np.all(a == b))


def in_globals():
    global last_x
    last_x = None

    def f(x):
        global last_x, last_value
        if tuple(x) != last_x:
            last_x, last_value = tuple(x), np.sum(x**2)
        return last_value

    return f


def in_cells():
    seen, value = math.nan, 0.0

    def f(x):
        nonlocal seen, value
        if x[0] == seen:
            return value
        seen, value = x[0], np.sum(x**2)
        return value

    return f


def in_a_dict():
    state = {"x": np.zeros(3)}

    def f(x):
        if np.any(x != state["x"]):
            state["x"], state["value"] = x.copy(), np.sum(x**2)
        return state["value"]

    return f


def keyed_by(key):
    def make():
        memo = {}

        def f(x):
            if (name := key(x)) not in memo:
                memo[name] = np.sum(x**2)
            return memo[name]

        return f

    return make


def by_distance():
    return Model(lambda a, b: np.linalg.norm(a - b) < 1e-12)


class Entries:
    def __init__(self):
        self.entries, self.keys, self.values = [], [], []

    def by_a_search(self, x):
        for key, value in self.entries:
            if np.array_equal(key, x):
                return value
        self.entries.append((x.copy(), np.sum(x**2)))
        return self.entries[-1][1]

    def by_membership(self, x):
        if (key := tuple(x)) not in self.keys:
            self.keys.append(key)
            self.values.append(np.sum(x**2))
        return self.values[self.keys.index(key)]

    def by_index(self, x):
        try:
            return self.values[self.keys.index(list(x))]
        except ValueError:
            self.keys.append(list(x))
            self.values.append(np.sum(x**2))
            return self.values[-1]


class Slots:
    __slots__ = ("current", "is_stale", "key", "value", "x")

    def __init__(self):
        self.key, self.x, self.is_stale = None, np.zeros(3), True

    def by_a_hash(self, x):
        if hash(x.tobytes()) != self.key:
            self.key, self.value = hash(x.tobytes()), np.sum(x**2)
        return self.value

    def by_a_computed_key(self, x):
        doubled = 2.0 * x
        is_known = np.array_equal(doubled, self.x)
        if is_known:
            return self.value
        np.copyto(self.x, doubled)
        self.value = np.sum(doubled**2) / 4
        return self.value

    def by_the_copy_itself(self, x):
        if np.any(x != self.x):
            self.x = x.copy()
        return np.sum(self.x**2)

    def by_a_flag(self, x):
        if not np.array_equal(x, self.x):
            self.x, self.is_stale = x.copy(), True
        return self.result()

    def by_a_property(self, x):
        self.current = x.copy()
        if self.has_changed:
            self.put(self.current, np.sum(self.current**2))
        return self.value

    @property
    def has_changed(self):
        return not np.array_equal(self.current, self.x)

    def result(self):
        if self.is_stale:
            self.value, self.is_stale = np.sum(self.x**2), False
        return self.value

    def get(self, x):
        return self.value if np.array_equal(x, self.x) else None

    def put(self, x, value):
        self.x, self.value = x.copy(), value


def in_a_cache_object():
    cache = Slots()

    def f(x):
        value = cache.get(x)
        if value is None:
            value = np.sum(x**2)
            cache.put(x, value)
        return value

    return f


def in_a_library_mapping():
    memo = collections.UserDict()

    def f(x):
        key = zlib.crc32(x)
        with contextlib.suppress(KeyError):
            return memo[key]
        return memo.setdefault(key, np.sum(x**2))

    return f


def in_scipy():
    memoised = optimize._optimize.MemoizeJac(lambda x: (np.sum(x**2), 2 * x))
    return lambda x: memoised(x)


def method(cls, name):
    return pytest.param(lambda: getattr(cls(), name), id=name)


class Hashed:
    def __init__(self, x):
        self.x = x

    def __hash__(self):
        return hash(self.x.tobytes())


KEYS = {
    "hash of bytes": lambda x: hash(x.tobytes()),
    "hash of floats": lambda x: hash(tuple(x)),
    "small hash": lambda x: hash(x[0] - x[0] + 2.0),
    "hash of a hash": lambda x: hash((zlib.adler32(x.tobytes()), "label")),
    "hash of an object": lambda x: hash((Hashed(x), 3)),
    "tuple with a hash": lambda x: (3, zlib.crc32(x)),
    "digest as an integer": lambda x: int(hashlib.sha1(x).hexdigest()[:12], 16),
    "bucket": lambda x: hash(x.tobytes()) % 1_000_003,
    "rounded": lambda x: tuple(np.round(x + 1e-11, 8)),
}
BY_TEST = [in_attributes, within_a_tolerance, through_a_helper, in_globals, in_cells, in_a_dict]
OTHERS = [by_distance, in_a_cache_object, in_a_library_mapping, in_scipy]
OTHERS += [method(cls, name) for cls in (Entries, Slots) for name in vars(cls) if name.startswith("by_")]
OTHERS += [pytest.param(keyed_by(key), id=name) for name, key in KEYS.items()]
BY_KEY = [keyed_by(key) for key in (tuple, np.ndarray.tobytes, str, lambda x: hashlib.md5(x.tobytes()).hexdigest())]


@pytest.mark.parametrize("make", BY_TEST + BY_KEY + OTHERS)
def test_result_of_an_earlier_call_is_refused(make):
    f = make()
    np.testing.assert_allclose(ag.grad(f)(X), 2 * X)
    for transform in (ag.grad(f), lambda x: ag.jvp(f, (x,), (x,))):
        with pytest.raises(ag.UnsupportedError, match="lru_cache"):
            transform(X)


@pytest.mark.parametrize("make", BY_TEST)
def test_eager_mode_refuses_it_too(make):
    (f := make())(X)
    with pytest.raises(ag.UnsupportedError, match="earlier call"):
        ag.grad(f, mode="eager")(X)


@pytest.mark.parametrize("make", BY_TEST)
def test_result_of_the_same_call_is_reused(make):
    f = make()
    np.testing.assert_allclose(ag.grad(lambda x: f(x) + f(x))(X), 4 * X)


def test_result_that_a_solver_left_is_refused():
    def f(target, make):
        model = make()
        return optimize.brentq(lambda v: model(np.array([v])) - target, 0, 2, xtol=1e-14)

    with pytest.raises(ag.UnsupportedError, match="earlier call"):
        ag.grad(f)(0.7, within_a_tolerance)
    assert ag.grad(f)(0.7, in_attributes) == pytest.approx(0.5 / math.sqrt(0.7))


def test_label_that_is_formatted_twice():
    check(lambda x: {f"{x:.2f}": x * x}[f"{x:.2f}"], 0.7)


class Controller:
    limit = 0.7

    def __init__(self):
        self.previous, self.total, self.switches = 0.0, 1.5, 0

    def step(self, u):
        self.switches += (u != self.previous) + (u == self.limit) + (u == 0.0)
        self.previous = u
        self.total += u * self.limit
        return self.total


@pytest.mark.parametrize("u", [0.0, 0.7])
def test_equality_with_a_setting_or_an_initial_value_is_no_cache(u):
    assert ag.grad(Controller().step)(u) == 0.7
    check(lambda u: Controller().step(u), u)


class Tank:
    """None of these tests finds a result that was computed from `x`."""

    def configure(self, limit, gain):
        self.limit, self.gain, self.last, self.highest, self.first = limit, gain, None, -math.inf, None
        self.changes, self.mode, self.grids, self.now = 0, 0.0, {}, float("3")

    def at_the_limit(self, x):
        if x == self.limit:
            return self.gain * x
        self.last = x
        return self.gain * x

    def counting_changes(self, x):
        if x != self.last:
            self.last, self.changed_at = x, self.now
            self.changes += 1
        return self.gain * x + self.changed_at

    def with_a_record(self, x):
        if x > self.highest:
            self.highest, self.then = x, math.floor(x) / 7
        return self.gain * x + self.then

    def from_the_first(self, x):
        if self.first is None:
            self.first, self.offset = x, math.floor(x) / 7
        return self.gain * x + self.offset

    def with_modes(self, x):
        if (mode := np.sign(x)) != self.mode:
            self.mode, self.offset = mode, math.floor(x) / 7
        return self.gain * x + self.offset

    def with_constants_kept(self, x):
        if (n := int(x)) not in self.grids:
            self.grids[n] = np.linspace(0.0, 1.0, n + 2)
        return self.gain * x + self.grids[n][1]

    def with_a_work_array(self, x):
        x = np.atleast_1d(x)
        if self.last is None or self.last.shape != x.shape or len(self.last) != len(x):
            self.last, self.weights = np.empty_like(x), np.full(x.shape, self.gain)
        self.last[:] = x
        return self.weights @ self.last

    def with_work_arrays_by_name(self, x):
        if (name := "low" if x < 9 else "high") not in self.grids:
            self.grids[name] = np.zeros(1), np.full(1, self.gain)
        work, weights = self.grids[name]
        work[0] = x
        return weights @ work

    def with_a_table(self, x):
        return self.gain * x + {1.5: 0.3}[round(x, 1)] + {hash("a"): 0.3}[hash("a")] + (hash(x) > 0)


@pytest.mark.parametrize("name", [name for name in vars(Tank) if name[0] != "_" and name != "configure"])
def test_other_tests_on_state_are_no_cache(name):
    tank = Tank()
    tank.configure(float("1.5"), float("2.0"))
    f = getattr(tank, name)
    f(1.5)
    assert ag.grad(f)(1.5) == 2.0


def test_a_function_with_no_source():
    scope = {"np": np, "seen": None}
    exec("def f(x):\n global seen, kept\n if x != seen: seen, kept = x, np.sin(x)\n return kept", scope)
    scope["f"](0.7)
    with pytest.warns(UserWarning, match="eager"), pytest.raises(ag.UnsupportedError, match="earlier call"):
        ag.grad(scope["f"])(0.7)


def test_a_cache_that_is_passed_in_or_has_another_name():
    def f(x, memo=None):
        if memo is None:
            memo = {}
        entries = memo
        if (key := round(x, 9)) not in memo:
            entries[key] = np.sin(x)
        return memo[key]

    f(0.7, memo := {})
    assert ag.grad(f)(0.7) == pytest.approx(np.cos(0.7))
    with pytest.raises(ag.UnsupportedError, match="earlier call"):
        ag.grad(f)(0.7, memo)


def doubled(x):
    return 2 * x


def with_a_work_array(x, work):
    if not np.array_equal(x, work):
        work[len(x) - 1] = doubled(x)[0]
    return 2 * x @ work


def with_its_own_work_array(x):
    work = np.ones(3)
    if not np.array_equal(x, work):
        work[len(x) - 1] = doubled(x)[0]
    return 2 * x @ work


def test_a_work_array_that_equals_the_argument_is_no_key():
    x = np.ones(3)
    with settings(compiling=False):
        for work in x[:], x.copy():
            np.testing.assert_array_equal(ag.grad(with_a_work_array)(x, work), 2)
        np.testing.assert_array_equal(ag.grad(with_its_own_work_array)(x), 2)


def test_a_reference_to_the_argument_is_a_key():
    class Keeper(Model):
        def _update(self, x):
            self.x, self.value = x, np.sum(x**2)

    (f := Keeper(np.array_equal))(X)
    with pytest.raises(ag.UnsupportedError, match="earlier call"):
        ag.grad(f)(X)
