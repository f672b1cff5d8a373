"""Arithmetic, the ufuncs and their counterparts in `math` and `cmath`."""

import cmath
import math
import operator
from typing import Any

import numpy as np

from ..runtime import angle_slope, cosine, gap, logistic, one_less_square, over, over_pole, power_slope, times
from .registry import Aliasing, Constant, Form, composite, define, elementwise, followed, linear, register
from .samples import at, complex_, positive, real, unit

_REAL = [at(real()), at(real(2, 3))]
_COMPLEX = [at(complex_()), at(complex_(3))]
_ANY = [*_REAL, *_COMPLEX]
_POSITIVE = [at(positive()), at(positive(3)), *_COMPLEX]
_UNIT = [at(unit()), at(unit(3)), *_COMPLEX]
_REAL_PAIRS = [at(real(), positive()), at(real(2, 1), positive(3)), at(real(), positive(3))]
_PAIRS = [*_REAL_PAIRS, at(complex_(3), positive(3)), at(real(3), complex_())]
_WITH_NAN = [*_REAL_PAIRS, at([real(), np.nan, real()], [np.nan, real(), real()])]
_POWERS = [at(positive(), real()), at(positive(2, 1), real(3)), at(real(3), 3), at(complex_(2), complex_(2))]

# Arithmetic

elementwise((operator.add, np.add), x=lambda dout: dout, y=lambda dout: dout, samples=_PAIRS)
elementwise((operator.sub, np.subtract, gap), x=lambda dout: dout, y=lambda dout: -dout, samples=_PAIRS)
elementwise((operator.neg, np.negative), x=lambda dout: -dout, samples=_ANY)
elementwise((operator.pos, np.positive), x=lambda dout: dout, samples=_ANY)
elementwise(
    (operator.mul, np.multiply, times),
    x=lambda y, dout: times(dout, y),
    y=lambda x, dout: times(dout, x),
    samples=_PAIRS,
)
elementwise(
    (operator.truediv, np.divide, over),
    x=lambda y, dout: over(dout, y),
    y=lambda y, out, dout: -times(over(dout, y), out),
    samples=_PAIRS,
)
elementwise(
    over_pole,
    x=lambda y, dout: over_pole(dout, y),
    y=lambda y, out, dout: -times(over_pole(dout, y), out),
    samples=_PAIRS,
)
elementwise(
    (operator.mod, np.remainder), x=lambda dout: dout, y=lambda x, y, dout: -times(dout, x // y), samples=_REAL_PAIRS
)
elementwise(
    (np.fmod, math.fmod, math.remainder),
    x=lambda dout: dout,
    y=lambda x, y, out, dout: -times(dout, np.rint((x - out) / y)),
    samples=[*_REAL_PAIRS, at(real(low=-9, high=-5), positive())],
)
elementwise(np.reciprocal, x=lambda out, dout: -times(dout, out * out), samples=_POSITIVE)

# Powers, exponentials and logarithms


def _log_of_base(x: Any, out: Any) -> Any:
    return np.log(x + 0j) if np.iscomplexobj(out) else np.log(x)


elementwise(
    (operator.pow, np.power, np.float_power, math.pow, pow),
    x=lambda x, y, dout: times(dout, power_slope(x, y)),
    y=lambda x, out, dout: times(dout, times(out, _log_of_base(x, out))),
    samples=_POWERS,
)
elementwise(
    power_slope,
    x=lambda x, y, dout: times(dout, times(y, power_slope(x, y - 1))),
    y=lambda x, y, out, dout: times(dout, np.power(x, y - 1.0) + times(out, _log_of_base(x, out))),
    samples=_POWERS,
)
elementwise(np.square, x=lambda x, dout: times(2.0 * dout, x), samples=_ANY)
elementwise((np.sqrt, math.sqrt, cmath.sqrt), x=lambda out, dout: over_pole(0.5 * dout, out), samples=_POSITIVE)
elementwise((np.exp, math.exp, cmath.exp), x=lambda out, dout: times(dout, out), samples=_ANY)
elementwise((np.cbrt, math.cbrt), x=lambda out, dout: over_pole(dout, 3.0 * out * out), samples=_REAL)
elementwise((np.exp2, math.exp2), x=lambda out, dout: times(dout, out * math.log(2.0)), samples=_ANY)
elementwise((np.expm1, math.expm1), x=lambda x, dout: times(dout, np.exp(x)), samples=_ANY)
elementwise(np.log, x=lambda x, dout: over(dout, x), samples=_POSITIVE)
elementwise((np.log2, math.log2), x=lambda x, dout: over(dout, x * math.log(2.0)), samples=_POSITIVE)
elementwise((np.log10, math.log10, cmath.log10), x=lambda x, dout: over(dout, x * math.log(10.0)), samples=_POSITIVE)
elementwise((np.log1p, math.log1p), x=lambda x, dout: over(dout, 1.0 + x), samples=_POSITIVE)
define(
    math.log,
    "x, base=None",
    {
        "x": lambda x, base, dout: over(dout, x if base is None else x * math.log(base)),
        "base": lambda base, out, dout: -over(times(dout, out), base * math.log(base)),
    },
    form=Form.ELEMENTWISE,
    samples=[at(positive()), at(positive(), real(low=2, high=3))],
)
# The shares come from the difference of the arguments, since a large result has lost it.
elementwise(logistic, x=lambda x, out, dout: times(dout, out * logistic(-x)), samples=_REAL)
elementwise(
    np.logaddexp,
    x=lambda x, y, dout: times(dout, logistic(gap(x, y))),
    y=lambda x, y, dout: times(dout, logistic(gap(y, x))),
    samples=_REAL_PAIRS,
)
elementwise(
    np.logaddexp2,
    x=lambda x, y, dout: times(dout, logistic(math.log(2.0) * gap(x, y))),
    y=lambda x, y, dout: times(dout, logistic(math.log(2.0) * gap(y, x))),
    samples=_REAL_PAIRS,
)

# Trigonometry. A complex inverse takes its slope from its result, which knows the side of the branch cut.

elementwise((np.deg2rad, np.radians, math.radians), x=lambda dout: dout * (math.pi / 180.0), samples=_REAL)
elementwise((np.rad2deg, np.degrees, math.degrees), x=lambda dout: dout * (180.0 / math.pi), samples=_REAL)
elementwise((np.sin, math.sin, cmath.sin), x=lambda x, dout: times(dout, np.cos(x)), samples=_ANY)
elementwise((np.cos, math.cos, cmath.cos), x=lambda x, dout: -times(dout, np.sin(x)), samples=_ANY)
elementwise((np.tan, math.tan, cmath.tan), x=lambda out, dout: times(dout, 1.0 + out * out), samples=_UNIT)
elementwise(one_less_square, x=lambda x, dout: times(-2.0 * dout, x), samples=_ANY)
elementwise(
    (np.arcsin, math.asin, cmath.asin),
    x=lambda x, out, dout: over_pole(dout, np.cos(out) if np.iscomplexobj(out) else np.sqrt(one_less_square(x))),
    samples=_UNIT,
)
elementwise(
    (np.arccos, math.acos, cmath.acos),
    x=lambda x, out, dout: -over_pole(dout, np.sin(out) if np.iscomplexobj(out) else np.sqrt(one_less_square(x))),
    samples=_UNIT,
)
elementwise((np.arctan, math.atan, cmath.atan), x=lambda x, dout: over(dout, 1.0 + x * x), samples=_ANY)
elementwise((np.sinh, math.sinh, cmath.sinh), x=lambda x, dout: times(dout, np.cosh(x)), samples=_ANY)
elementwise((np.cosh, math.cosh, cmath.cosh), x=lambda x, dout: times(dout, np.sinh(x)), samples=_ANY)
# Far out this has no digits left. A form that has them takes a second transcendental function, on a hot path.
elementwise((np.tanh, math.tanh, cmath.tanh), x=lambda out, dout: times(dout, 1.0 - out * out), samples=_ANY)
elementwise(
    (np.arcsinh, math.asinh, cmath.asinh),
    x=lambda x, out, dout: over_pole(dout, np.cosh(out) if np.iscomplexobj(out) else np.hypot(x, 1.0)),
    samples=_ANY,
)
elementwise(
    (np.arccosh, math.acosh, cmath.acosh),
    x=lambda out, dout: over_pole(dout, np.sinh(out)),
    samples=[at(real(low=1.2, high=3)), at(real(3, low=1.2, high=3)), *_COMPLEX],
)
elementwise((np.arctanh, math.atanh, cmath.atanh), x=lambda x, dout: over_pole(dout, one_less_square(x)), samples=_UNIT)
elementwise(
    (np.arctan2, math.atan2),
    y=lambda y, x, dout: times(dout, angle_slope(x, y)),
    x=lambda y, x, dout: -times(dout, angle_slope(y, x)),
    samples=_REAL_PAIRS,
)
elementwise(
    angle_slope,
    x=lambda x, y, out, dout: times(dout, (angle_slope(y, x) - out) * (angle_slope(y, x) + out)),
    y=lambda x, y, out, dout: times(dout, -2.0 * out * angle_slope(y, x)),
    samples=_REAL_PAIRS,
)
define(
    cosine,
    "x, y, length",
    {
        "x": lambda x, y, length, dout: times(dout, over_pole(cosine(y, x, length) ** 2 + (length == 0), length)),
        "y": lambda x, y, length, out, dout: -times(dout, over_pole(out * cosine(y, x, length), length)),
    },
    form=Form.ELEMENTWISE,
    steps=("length",),
    internal=True,
)
elementwise(
    np.hypot,
    x=lambda x, y, out, dout: times(dout, cosine(x, y, out)),
    y=lambda x, y, out, dout: times(dout, cosine(y, x, out)),
    samples=_REAL_PAIRS,
)

# Kinks and selection


def _absolute(x: Any, out: Any, dout: Any) -> Any:
    if np.iscomplexobj(x):
        return times(dout, over_pole(np.conj(x), out))
    return times(dout, np.sign(x))


def _share(wins: Any, ties: Any, dout: Any) -> Any:
    """All of `dout` for the winner of a comparison, and half for each side of a tie."""
    return times(dout, wins) + 0.5 * times(dout, ties)


# The sign of a real number is a step, but that of a complex one turns with it.
register(np.sign, Constant(for_complex=lambda x: over_pole(x, np.abs(x))))
elementwise((abs, operator.abs, np.abs, np.fabs, math.fabs), x=_absolute, samples=_ANY)
elementwise(
    np.maximum,
    x=lambda x, y, dout: _share((x > y) | (x != x), x == y, dout),
    y=lambda x, y, dout: _share((y > x) | (y != y), x == y, dout),
    samples=_REAL_PAIRS,
)
elementwise(
    np.minimum,
    x=lambda x, y, dout: _share((x < y) | (x != x), x == y, dout),
    y=lambda x, y, dout: _share((y < x) | (y != y), x == y, dout),
    samples=_REAL_PAIRS,
)
elementwise(
    np.fmax,
    x=lambda x, y, dout: _share((x > y) | (y != y), x == y, dout),
    y=lambda x, y, dout: _share((y > x) | ((x != x) & (y == y)), x == y, dout),
    samples=_WITH_NAN,
)
elementwise(
    np.fmin,
    x=lambda x, y, dout: _share((x < y) | (y != y), x == y, dout),
    y=lambda x, y, dout: _share((y < x) | ((x != x) & (y == y)), x == y, dout),
    samples=_WITH_NAN,
)
define(
    (np.copysign, math.copysign),
    "x, y",
    {"x": lambda x, out, dout: times(dout, np.sign(x) * np.sign(out))},
    form=Form.ELEMENTWISE,
    steps=("y",),
    samples=[at(real(), real()), at(real(2, 1), real(3))],
)
define(
    np.heaviside,
    "x, at_zero",
    {"at_zero": lambda x, dout: np.where(np.equal(x, 0), dout, 0.0)},
    form=Form.ELEMENTWISE,
    steps=("x",),
    samples=[at([real(), 0.0, real()], real())],
)
define(
    np.where,
    "condition, x, y",
    {
        "x": lambda condition, dout: np.where(condition, dout, 0.0),
        "y": lambda condition, dout: np.where(condition, 0.0, dout),
    },
    form=Form.ELEMENTWISE,
    steps=("condition",),
    otherwise=lambda condition: np.nonzero(condition),
    samples=[at([True, False, True], real(3), real(2, 1)), at([True, False], real(), 1.0)],
)


@composite(np.clip, np.ndarray.clip, samples=[at(real(6), -0.5, 0.5), at(real(6), None, unit()), at(real(6), unit(6))])
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = a_min if min is None else min, a_max if max is None else max
    raised = np.positive(a) if low is None else np.maximum(a, low)
    return raised if high is None else np.minimum(raised, high)


# The parts of a floating-point number

define(
    (np.nextafter, math.nextafter),
    "x, y",
    {"x": lambda dout: dout},
    form=Form.ELEMENTWISE,
    steps=("y",),
    samples=_REAL_PAIRS,
)
define(
    (np.ldexp, math.ldexp),
    "x, exponent",
    {"x": lambda exponent, dout: np.ldexp(dout, exponent)},
    form=Form.ELEMENTWISE,
    samples=[at(real(), 3), at(real(2, 1), [1, -2])],
)
define(
    (np.frexp, math.frexp),
    "x",
    {"x": lambda out, dout: np.ldexp(dout[0], -out[1])},
    tangents={"x": lambda out, tangent: (np.ldexp(tangent, -out[1]), None)},
    samples=_REAL,
)
define(
    (np.modf, math.modf),
    "x",
    {"x": lambda dout: dout[0]},
    tangents={"x": lambda tangent: (tangent, np.zeros_like(tangent))},
    samples=_REAL,
)


@composite(np.divmod, samples=_REAL_PAIRS)
def _divmod(x: Any, y: Any, /) -> Any:
    return np.floor_divide(x, y), np.remainder(x, y)


# Complex parts

linear(np.conj, "x", {"x": lambda dout: np.conj(dout)}, samples=_ANY)
linear(
    (np.ndarray.conj, np.ndarray.conjugate),
    "x",
    {"x": lambda dout: np.conj(dout)},
    aliasing=Aliasing.MAYBE,
    samples=_ANY,
)
linear(np.real, "val", {"val": lambda dout: dout}, aliasing=Aliasing.VIEW, samples=_ANY)
linear(np.imag, "val", {"val": lambda dout: -1j * dout}, aliasing=Aliasing.MAYBE, samples=_ANY)


@composite(np.angle, samples=[at(complex_(3)), at(complex_(), deg=True), at(real(2))])
def _angle(z: Any, deg: Any = False) -> Any:
    radians = np.arctan2(np.imag(z), np.real(z))
    return np.degrees(radians) if deg else radians


followed(np.real_if_close, samples=[at(real(2)), at(complex_(2))])
