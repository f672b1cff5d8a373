"""The ways in which published packages check their arguments, choose a mode and log. All of them compile whole."""

import abc
import logging
from typing import Protocol, runtime_checkable

import numpy as np
import pytest

import ast2grad as ag
from ast2grad.compiler.program import Program
from tests.harness import check, is_compiled

X = np.array([0.7, -0.4, 1.3])
LOGGER = logging.getLogger(__name__)


def assert_compiles_and_is_right(function, *args):
    assert is_compiled(function, *args)
    check(function, *args)


def test_reading_the_name_of_a_logger_is_not_compiled_again_at_each_call(monkeypatch):
    def f(x):
        return np.sum(x * x) * len(LOGGER.name)

    ag.grad(f)(X)
    monkeypatch.setattr(Program, "__init__", lambda *_: pytest.fail("compiled again"))
    np.testing.assert_allclose(ag.grad(f)(X), 2 * X * len(__name__))


def test_a_logger_that_is_fetched_inside_the_function(caplog):
    def f(x, name):
        logger = logging.getLogger(name)
        if x[0] > 0:
            logger.warning("at %s", x[0])
        return np.sum(x * x)

    assert is_compiled(f, X, "first")
    for name in ("first", "second"):
        np.testing.assert_array_equal(ag.grad(f)(X, name), 2 * X)
    assert caplog.record_tuples == [(name, logging.WARNING, "at 0.7") for name in ("first", "second")]


class Units:
    SI, BAR = 0, 1

    def __init__(self, system):
        self.system = system

    def pressure(self, p):
        return p if self.system is self.SI else p / 10


def test_a_mode_that_is_tested_by_identity():
    units = Units(Units.SI)

    def f(p):
        return units.pressure(p)

    for units.system, slope in [(Units.SI, 1.0), (Units.BAR, 0.1), (1000, 0.1), (False, 0.1)]:
        assert is_compiled(f, 2.0)
        assert ag.grad(f)(2.0) == slope


def test_equal_large_integers_need_not_be_one_object():
    def f(x, a, b):
        return 2 * x if a is b else 3 * x

    large = int("1000")
    assert [ag.grad(f)(1.0, large, other) for other in (large, int("1000"))] == [2.0, 3.0]


def test_infinity_and_nan_spelt_as_text():
    def f(x):
        least = float("inf")
        for value in x:
            least = min(least, value * value)
        return least if x[0] > 0 else float("NaN")

    assert_compiles_and_is_right(f, X)
    assert np.isnan(ag.value_and_grad(f)(-X)[0])


def components(given):
    try:
        return np.array([float(given), 0.0, 0.0])
    except TypeError:
        return np.asarray(given)


@pytest.mark.parametrize("pick", [lambda x: x[0], lambda x: (x[0], x[1], 1.0), lambda x: [each for each in x]])
def test_float_tells_a_number_from_a_sequence(pick):
    assert_compiles_and_is_right(lambda x: np.sum(np.sin(components(pick(x)))), X)


def test_float_tells_a_number_from_an_array():
    def f(x):
        return np.sum(np.sin(components(x)))

    assert is_compiled(f, X) or np.lib.NumpyVersion(np.__version__) < "2.4.0"
    check(f, X)


def test_a_number_is_made_an_array_and_then_written_to():
    def f(t):
        kelvin = np.array(t, copy=True, ndmin=2)
        kelvin += 273.0
        kelvin *= t
        return kelvin[0, 0]

    assert_compiles_and_is_right(f, 2.0)
    assert ag.grad(f)(2.0) == 277.0


@pytest.mark.parametrize("convert", [np.asarray, np.float64])
def test_a_number_is_reshaped_by_its_methods(convert):
    def f(t):
        t = convert(t)
        return np.sum(t.reshape(-1, 1) * t.reshape((1,)) * np.sin(t.ravel() * X) + t.flatten()) * t.reshape(())

    assert_compiles_and_is_right(f, 0.6)


def as_points(given):
    points = np.atleast_2d(given)
    if points.shape[1] != 3:
        points = points.T
    if points.shape[0] == 1:
        points = points[0]
    return points


def test_lengths_that_decide_a_rank():
    def f(given):
        points = as_points(given)
        return np.sum(np.sin(points[..., 0] * points[..., 2])) * points.ndim + np.sum(points[0] ** 2)

    for shape in [(3,), (1, 3), (3, 1), (2, 3), (3, 2), (3, 3), (1, 3)]:
        assert_compiles_and_is_right(f, np.cos(np.arange(np.prod(shape))).reshape(shape))


def test_a_rank_that_a_value_decides_is_not_taken_for_granted():
    def f(x):
        kept = x[x > 0]
        if len(kept) == 1:
            kept = kept[0]
        return np.sum(kept**2) * (1 + np.ndim(kept))

    np.testing.assert_allclose(ag.grad(f)(X), 4 * X * (X > 0))
    np.testing.assert_allclose(ag.grad(f)(-X), -2 * X * (X < 0))


def test_an_array_that_is_added_to_a_list_leaves_the_list_alone():
    def f(x):
        total = zeros = len(x) * [0.0]
        for term in (x, x * x):
            total += term
        return np.sum(total * total) + len(zeros) * x[0]

    assert_compiles_and_is_right(f, X)


class WithFloat(type):
    def __new__(cls, name, bases, members):
        return super().__new__(cls, name, bases, members | {"__float__": lambda self: self.value})


class Doubling(WithFloat):
    def __call__(cls, value):
        return super().__call__(2 * value)


@pytest.mark.parametrize(("meta", "slope", "compiles"), [(WithFloat, 6.0, True), (Doubling, 24.0, False)])
def test_a_class_with_a_metaclass(meta, slope, compiles):
    class Quantity(metaclass=meta):
        def __init__(self, value):
            self.value = float(value)

    def f(x):
        return float(Quantity(x)) ** 2

    assert is_compiled(f, 3.0) is compiles
    assert ag.grad(f)(3.0) == slope


class ByValue(type):
    def __instancecheck__(cls, instance):
        return getattr(instance, "system", instance) > 1


class Large(metaclass=ByValue):
    pass


@pytest.mark.parametrize("wrap", [float, Units])
@pytest.mark.parametrize("classes", [Large, (str, Large), Large | None])
def test_isinstance_that_looks_at_the_value(wrap, classes):
    def f(x):
        return 2 * x if isinstance(wrap(x), classes) else 3 * x

    assert [ag.grad(f)(x) for x in (5.0, 0.5)] == [2.0, 3.0]


@runtime_checkable
class Scaling(Protocol):
    def scale(self, x): ...


def test_a_protocol_that_an_object_meets_with_an_attribute_of_its_own():
    def f(x):
        units = Units(Units.SI)
        units.scale = np.square
        return units.scale(x) if isinstance(units, Scaling) else x

    assert ag.grad(f)(3.0) == 6.0


class Proxy:
    def __init__(self, target):
        self.target = target

    @property
    def __class__(self):
        return type(self.target)


@pytest.mark.parametrize("is_units", [lambda p: isinstance(p, Units), lambda p: p.__class__ is Units])
def test_a_proxy_that_gives_the_class_of_its_target(is_units):
    outer = Proxy(None)

    def f(x):
        return x * (2 if is_units(Proxy(Units(x))) else 3)

    def g(x):
        return x * (2 if is_units(outer) else 3)

    assert ag.grad(f)(1.0) == 2.0
    for outer.target, slope in [(Units(0), 2.0), ("text", 3.0)]:
        assert ag.grad(g)(1.0) == slope


def test_a_class_that_is_registered_after_the_first_call():
    kind = abc.ABCMeta("Kind", (), {})

    def f(x):
        return 2 * x if isinstance(Units(x), kind) else 3 * x

    assert is_compiled(f, 1.0)
    assert ag.grad(f)(1.0) == 3.0
    kind.register(Units)
    assert ag.grad(f)(1.0) == 2.0
