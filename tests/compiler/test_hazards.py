"""Corners of Python and NumPy in which compiled code could differ from the function it was made from."""

import dataclasses
import linecache
from typing import NamedTuple

import numpy as np
import pytest

import ast2grad as ag
from tests.harness import check, define, is_compiled, settings

X = np.array([0.5, -1.2, 2.0])
M = np.array([[1.0, 2.0, 3.0], [4.0, 5.0, 7.0]])


def selected_by_a_list(x, least):
    chosen = [i for i in range(len(x)) if x[i] > least]
    return np.sum(x[chosen] ** 3) + x[0]


def updates_a_copy(x):
    y = x * 1.0
    y[[0, 1]][...] += 1.0
    return np.sum(y * y)


def converts_to_its_own_dtype(x, counts):
    own = counts * 1
    same = np.int64(own)
    y = x * own
    same[0] = 7
    return np.sum(y * y)


def bounded_by_an_unsigned_integer(x, n):
    total = x[0]
    for value, _ in zip(x, range(n, 2)):
        total = total * value
    return total


def names_that_python_takes_for_one(table):
    μ = table["\N{MICRO SIGN}"] * 3
    return μ * μ * table["\N{MICRO SIGN}"]


def compares_keys(x):
    return x * x if {"a": 1, "b": 2}.keys() == {"b": 3, "a": 4}.keys() else x


def scaled(state):
    state *= 1.5
    return state


def sums_one_buffer_lazily(x):
    state = x.copy()
    return np.sum(sum(scaled(state) for _ in range(3)) ** 2)


def reshapes_column_major(x):
    a = np.zeros((2, 3), order="f")
    b = a.reshape(6)
    a[...] = x
    b[0] = 2.0
    return np.sum(b * b) + np.sum(a)


class Flagged(NamedTuple):
    a: float
    b: float
    SWAPPED = False


class Signed(NamedTuple):
    a: float

    @property
    def is_positive(self):
        return self.a > 0


def reads_a_class_constant(pair):
    return pair.a * 2 if pair.SWAPPED else pair.b * 3


def reads_a_property(x):
    return x * 2 if Signed(x).is_positive else x * 3


class Finished(Exception):
    pass


def finish(x):
    if x > 0:
        raise Finished(x * x)
    return x


def catches_a_result(x):
    try:
        return finish(x)
    except Finished as finished:
        return finished.args[0] * x


def ends_a_pass_with_a_zero(x):
    s = x[0]
    for i in range(len(x)):
        terms = [x[j] * s for j in range(i + 1)]
        s = terms[-1] * terms[0] if x[i] > -5 else 0.0
    return s


class Total:
    def __init__(self, value):
        self.value = value

    def __add__(self, other):
        return Total(self.value + other.value)

    def doubled(self):
        self.value = self.value * 2
        return self


def leaves_a_reversed_loop(x):
    total = Total(x[0])
    for i in reversed(range(3)):
        total.value = total.value * x[i]
        if x[i] < 0:
            break
    return total.value


def sums_one_object_lazily(x):
    total = Total(x)
    return sum((total.doubled() for _ in range(2)), Total(0.0)).value


@dataclasses.dataclass
class Plain:
    a: float


class NeverFinished(Plain):
    def __post_init__(self):
        self.a = 0.0


def makes_an_undecorated_subclass(x):
    return NeverFinished(x).a * x


def with_broadcast(x):
    y = x * x
    return np.broadcast_to(y, (2, 3)), y


def writes_under_a_broadcast(x):
    with np.errstate(over="ignore"):  # Keeps the caller out of the compiler.
        rows, y = with_broadcast(x)
    y[0] = x[1]
    return np.sum(rows * rows)


COMPILED = [
    (ends_a_pass_with_a_zero, X),
    (leaves_a_reversed_loop, X),
    (makes_an_undecorated_subclass, 2.0),
    (selected_by_a_list, X, 0),
    (selected_by_a_list, X, 9),
    (updates_a_copy, X),
    (converts_to_its_own_dtype, X, np.array([1, 2, 3], np.int64)),
    (bounded_by_an_unsigned_integer, X, np.uint8(3)),
    (names_that_python_takes_for_one, {"\N{MICRO SIGN}": 2.0}),
]
IN_EITHER_TIER = [
    (compares_keys, 3.0),
    (sums_one_buffer_lazily, X),
    (reshapes_column_major, M),
    (reads_a_class_constant, Flagged(1.0, 2.0)),
    (reads_a_property, -1.0),
    (catches_a_result, 2.0),
    (sums_one_object_lazily, 2.0),
    (writes_under_a_broadcast, X),
]


@pytest.mark.parametrize("case", COMPILED, ids=lambda case: case[0].__name__)
def test_compiled_program(case):
    assert is_compiled(*case)
    check(*case)


@pytest.mark.parametrize("case", IN_EITHER_TIER, ids=lambda case: case[0].__name__)
def test_program(case):
    check(*case)


def test_an_integer_needed_at_compile_time_keeps_its_gradient():
    def f(n, m):
        small, large = sorted((n, m))
        return small * 2.0 + large * large

    assert ag.grad(f, (0, 1))(5, 3) == (10.0, 2.0)
    assert ag.vjp(lambda n, m: f(*(n, m)), 5, 3)[1](1.0) == (10.0, 2.0)


def test_the_items_of_a_range_are_python_integers():
    def f(x, start):
        total = x[0]
        for _, i in enumerate(range(start, 3)):
            total = total * i
        return total

    value, _ = ag.value_and_grad(f)(X.astype(np.float32), np.int64(1))
    assert type(value) is np.float32


def test_the_builtin_pow_refuses_a_complex_result():
    with pytest.raises(ag.UnsupportedError, match="complex"):
        ag.grad(lambda x: abs(pow(x, 0.5) + 1))(-2.0)


def test_a_dtype_is_printed_and_returned_as_a_dtype(capsys):
    def f(x):
        print(x.dtype, f"{x.dtype}")
        return np.zeros(1, x.dtype)[0] + x.sum(), x.dtype

    df = ag.grad(f, has_aux=True)
    assert "_backward(saved" in ag.source(df, X)
    assert isinstance(df(X)[1], np.dtype)
    assert capsys.readouterr().out == "float64 float64\n"


def test_a_second_derivative_raises_what_the_function_does():
    f = define("import math\ndef f(x):\n    return math.log(x)")
    assert ag.grad(ag.grad(f))(2.0) == -0.25
    with pytest.raises(ValueError, match=r"math domain|positive"):
        ag.grad(ag.grad(f))(-2.0)


def test_floating_point_traps_fire_in_a_callee():
    def logarithm(x):
        return np.sum(np.log(x))

    def f(x):
        try:
            with np.errstate(all="raise"):
                return logarithm(x)
        except FloatingPointError:
            return np.sum(x * x)

    check(f, X)


def test_an_exception_survives_the_loss_of_its_source():
    f = define("def f(x, i):\n    return 1.0 + x[\n        i]")
    df = ag.grad(f)
    df(X, 0)
    del linecache.cache[f.__code__.co_filename]
    with pytest.raises(IndexError, match="out of bounds"):
        df(X, 9)


@pytest.mark.parametrize("compiling", [True, False])
def test_a_very_long_expression(compiling):
    f = define("def f(x):\n    return " + " + ".join(["x"] * 600))
    with settings(compiling=compiling):
        assert ag.grad(f)(1.0) == 600.0


def test_an_f_string_shows_an_array_as_it_was(capsys):
    def f(x):
        y = x * 1.0
        print(f"{y} {scaled(y)[0]}")
        return y.sum()

    ag.grad(f)(np.array([2.0]))
    assert capsys.readouterr().out == "[2.] 3.0\n"


def test_an_inner_gradient_in_what_may_be_an_integer():
    def f(x, n):
        first = 0 if n > 0 else x
        gradient = ag.grad(lambda pair: pair[0] * pair[1])((first, x))
        return x if gradient[0] is None else x * gradient[0]

    assert [ag.grad(f)(3.0, n) for n in (1, -1)] == [1.0, 6.0]
