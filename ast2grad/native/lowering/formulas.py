"""How each element-wise function is spelt for each kind of dtype, with the checks that keep Python's errors."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ... import runtime
from ...loops.expressions import COMPLEX, DOUBLE, ELEMENTARY, INT, Expr, apply, cast, const, select
from .code import Code

Spelling = Callable[..., Expr]  # Of the code being built, and the operands.


class Formula(NamedTuple):
    """`python` is for Python's floats, which raise where NumPy's do not."""

    arity: int
    real: Spelling | None = None
    integer: Spelling | None = None
    boolean: Spelling | None = None
    complex: Spelling | None = None
    python: Spelling | None = None
    is_test: bool = False  # The operands are promoted among themselves, rather than to the result's dtype.


def _plain(function: Callable[..., Expr]) -> Spelling:
    return lambda _, *operands: function(*operands)


def named(name: str) -> Spelling:
    return lambda _, *operands: apply(name, *operands)


def _same(_: Code, x: Expr) -> Expr:
    return x


def _size(x: Expr) -> Expr:
    return apply("hypot", apply("real", x), apply("imag", x)) if x.dtype == COMPLEX else apply("abs", x)


def _is_finite(x: Expr) -> Expr:
    return _is_finite(apply("real", x)) & _is_finite(apply("imag", x)) if x.dtype == COMPLEX else _size(x) < math.inf


def finite(code: Code, x: Expr) -> Expr:
    """For a result that is an exception, or a complex number, in Python if it is not finite here."""
    code.require(_is_finite(x := code.let("t", x)))
    return x


def _finite(spelling: Spelling) -> Spelling:
    return lambda code, *operands: finite(code, spelling(code, *operands))


def nonzero(code: Code, x: Expr) -> Expr:
    code.require(x.differs(0))
    return x


def _dividing(name: str) -> Spelling:
    return lambda code, a, b: apply(name, a, nonzero(code, b))


def _exact(test: str, function: Callable[[Expr, Expr], Expr]) -> Spelling:
    def spelling(code: Code, a: Expr, b: Expr) -> Expr:
        code.require(apply(test, a, b))
        return function(a, b)

    return spelling


_add, _subtract = _exact("sum_fits", operator.add), _exact("difference_fits", operator.sub)
_multiply = _exact("product_fits", operator.mul)


def _negate(code: Code, n: Expr) -> Expr:
    return _subtract(code, const(0), n)


def _integer_division(name: str) -> Spelling:
    def spelling(code: Code, n: Expr, divisor: Expr) -> Expr:
        code.require(divisor.differs(0) & (divisor.differs(-1) | (n > -(2**62))))
        return apply(name, n, divisor)

    return spelling


def _integer_power(code: Code, base: Expr, exponent: Expr) -> Expr:
    power = code.let("power", apply("pow", cast(base, DOUBLE), cast(exponent, DOUBLE)))
    code.require((exponent >= 0) & (_size(power) < 2.0**52))
    return cast(apply("rint", power), INT)


def _places(code: Code, places: Expr) -> Expr:
    code.require(apply("within", places, const(63)))
    return places


def _rounding(name: str) -> Formula:
    def spelling(code: Code, x: Expr) -> Expr:
        code.require(_size(x) < 2.0**62)
        return cast(apply(name, x), INT)

    return Formula(1, spelling, _same, is_test=True)


def _sign(x: Expr) -> Expr:
    return select(x > 0, x.like(1), select(x < 0, x.like(-1), select(x.equals(0), x.like(0), x)))


def _ignoring_nan(wins: Callable[[Expr, Expr], Expr]) -> Spelling:
    return _plain(lambda a, b: select(wins(a, b) | b.differs(b), a, b))


def _conjugate(z: Expr) -> Expr:
    return apply("complex", apply("real", z), -apply("imag", z))


def _angle_slope(x: Expr, y: Expr) -> Expr:
    return select(x.equals(0), x, x.like(1) / (x + apply("times", y, apply("over", y, x))))


def _cosine(x: Expr, y: Expr, length: Expr) -> Expr:
    return select(_size(x).equals(math.inf), _sign(x), apply("over", x, length))


def _power_slope(check: Spelling) -> Spelling:
    return lambda code, x, y: apply("times", y, check(code, apply("pow", x, y - 1)))


def _comparison(function: Callable[[Expr, Expr], Expr], of_complex: bool = False) -> Formula:
    spelling, on_truths = _plain(function), _plain(lambda a, b: function(cast(a, INT), cast(b, INT)))
    return Formula(2, spelling, spelling, on_truths, spelling if of_complex else None, is_test=True)


def _floating(arity: int, function: Callable[..., Expr], is_test: bool = False) -> Formula:
    """The same for real and for complex numbers."""
    return Formula(arity, _plain(function), complex=_plain(function), is_test=is_test)


def _bitwise(name: str) -> Formula:
    return Formula(2, integer=named(name), boolean=named(name))


def _scaling(factor: float) -> Formula:
    return Formula(1, _plain(lambda x: x * factor))


def _with(formula: Formula, integer: Spelling, boolean: str = "") -> Formula:
    return formula._replace(integer=integer, boolean=named(boolean) if boolean else None)


_TABLE: list[tuple[tuple[object, ...], Formula]] = [
    ((operator.add, np.add), _with(_floating(2, operator.add), _add, "or")),
    ((operator.sub, np.subtract), _with(_floating(2, operator.sub), _subtract)),
    ((operator.mul, np.multiply), _with(_floating(2, operator.mul), _multiply, "and")),
    ((operator.truediv, np.divide), _floating(2, operator.truediv)._replace(python=_dividing("div"))),
    ((operator.floordiv, np.floor_divide), Formula(2, _dividing("floordiv"), _integer_division("floordiv"))),
    ((operator.mod, np.remainder), Formula(2, _dividing("mod"), _integer_division("mod"))),
    ((operator.pow, pow, np.power), Formula(2, named("pow"), _integer_power, python=_finite(named("pow")))),
    ((operator.neg, np.negative), _with(_floating(1, operator.neg), _negate)),
    ((operator.pos, np.positive, float, np.float64, np.float32, np.complex128), Formula(1, _same, _same, None, _same)),
    ((np.conjugate,), Formula(1, _same, _same, complex=_plain(_conjugate))),
    ((int, np.int64, math.trunc), Formula(1, integer=_same)),
    ((bool, np.bool_, operator.truth), Formula(1, boolean=_same)),
    (
        (abs, operator.abs, np.absolute, np.fabs, math.fabs),
        _with(_floating(1, _size, is_test=True), lambda code, n: apply("max", n, _negate(code, n))),
    ),
    ((np.square,), _with(_floating(1, lambda x: x * x), lambda code, n: _multiply(code, n, n))),
    ((np.reciprocal,), _floating(1, lambda x: x.like(1) / x)),
    ((np.maximum,), _with(Formula(2, named("max")), named("max"), "or")),
    ((np.minimum,), _with(Formula(2, named("min")), named("min"), "and")),
    ((np.fmax,), Formula(2, _ignoring_nan(operator.gt), named("max"))),
    ((np.fmin,), Formula(2, _ignoring_nan(operator.lt), named("min"))),
    (
        (np.heaviside,),
        Formula(2, _plain(lambda x, middle: select(x.equals(0), middle, apply("max", _sign(x), x.like(0))))),
    ),
    ((np.round, np.around, np.ndarray.round), Formula(1, named("rint"), _same)),
    (
        (operator.lshift, np.left_shift),
        Formula(2, integer=lambda code, n, k: _multiply(code, n, apply("shift_left", const(1), _places(code, k)))),
    ),
    (
        (operator.rshift, np.right_shift),
        Formula(2, integer=lambda code, n, k: apply("shift_right", n, _places(code, k))),
    ),
    ((np.sign,), Formula(1, _plain(_sign), _plain(_sign))),
    ((np.copysign, math.copysign), Formula(2, named("copysign"))),
    ((operator.and_, np.bitwise_and), _bitwise("and")),
    ((operator.or_, np.bitwise_or), _bitwise("or")),
    ((operator.xor, np.bitwise_xor), _bitwise("xor")),
    ((operator.invert, np.invert), Formula(1, integer=_plain(lambda n: -n - 1), boolean=named("not"))),
    ((operator.not_, np.logical_not), Formula(1, boolean=named("not"))),
    ((np.logical_and,), Formula(2, boolean=named("and"))),
    ((np.logical_or,), Formula(2, boolean=named("or"))),
    ((operator.lt, np.less), _comparison(operator.lt)),
    ((operator.le, np.less_equal), _comparison(operator.le)),
    ((operator.gt, np.greater), _comparison(operator.gt)),
    ((operator.ge, np.greater_equal), _comparison(operator.ge)),
    ((operator.eq, np.equal), _comparison(Expr.equals, of_complex=True)),
    ((operator.ne, np.not_equal), _comparison(Expr.differs, of_complex=True)),
    ((np.isnan, math.isnan), _floating(1, lambda x: x.differs(x), is_test=True)),
    ((np.isinf, math.isinf), Formula(1, _plain(lambda x: _size(x).equals(math.inf)), is_test=True)),
    ((np.isfinite, math.isfinite), _floating(1, _is_finite, is_test=True)),
    ((math.floor,), _rounding("floor")),
    ((math.ceil,), _rounding("ceil")),
    ((round,), _rounding("rint")),
    ((np.deg2rad, np.radians, math.radians), _scaling(math.pi / 180)),
    ((np.rad2deg, np.degrees, math.degrees), _scaling(180 / math.pi)),
    ((runtime.gap,), Formula(2, _plain(lambda a, b: select(a.equals(b), a.like(0), a - b)))),
    ((runtime.logistic,), Formula(1, _plain(lambda x: x.like(1) / (apply("exp", -x) + 1)))),
    ((runtime.one_less_square,), _floating(1, lambda x: (x.like(1) - x) * (x + 1))),
    ((runtime.angle_slope,), Formula(2, _plain(_angle_slope))),
    ((runtime.cosine,), Formula(3, _plain(_cosine))),
    ((runtime.is_kink,), _floating(1, lambda x: x.equals(0), is_test=True)),
    ((runtime.substitute, runtime.undefined_if), _floating(2, lambda value, _: value)),
    ((runtime.times,), Formula(2, named("times"), _multiply, complex=named("times"))),
    ((runtime.over,), Formula(2, named("over"), complex=named("over"), python=_dividing("over"))),
    (
        (runtime.over_pole,),
        Formula(2, named("over"), complex=named("over"), python=_plain(lambda a, b: apply("over", a, b + 0.0))),
    ),
    ((runtime.power_slope,), Formula(2, _power_slope(_same), python=_power_slope(finite))),
]
FORMULAS: dict[object, Formula] = {target: formula for targets, formula in _TABLE for target in targets}
FORMULAS |= {getattr(np, name): Formula(1, named(name)) for name in ("sqrt", "floor", "ceil", "trunc", "rint")}

# The C library's functions. On all but small arrays they are left to NumPy's vector loops, which are quicker.
LIBRARY_MATH: dict[object, np.ufunc] = dict.fromkeys((operator.pow, pow, np.power), np.power)
for _name in (*ELEMENTARY, "atan2", "hypot"):
    _ufunc = getattr(np, _name)
    FORMULAS[_ufunc], LIBRARY_MATH[_ufunc] = Formula(_ufunc.nin, named(_name)), _ufunc
    FORMULAS[getattr(math, _name)] = Formula(_ufunc.nin, _finite(named(_name)))
FORMULAS |= {getattr(math, name): Formula(1, _finite(named(name))) for name in ("sqrt", "erf", "erfc")}
FORMULAS[math.pow] = Formula(2, _finite(named("pow")))

# For arrays of float64.
VECTORISED: dict[object, Formula] = {f: Formula(1, named(f"vector_{f.__name__}")) for f in (np.exp, np.log, np.tanh)}
VECTORISED[runtime.logistic] = Formula(1, _plain(lambda x: x.like(1) / (apply("vector_exp", -x) + 1)))

_POWERS: dict[float, Callable[[Expr], Expr]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    4: lambda x: (x * x) * (x * x),
    -1: lambda x: x.like(1) / x,
}


def power_formula(exponent: object, is_of_array: bool) -> Formula | None:
    """For a constant exponent that needs no call. On arrays NumPy takes a power of one half to be a square root."""
    if type(exponent) not in (int, float) or not isinstance(exponent, (int, float)):
        return None
    if exponent == 0.5 and is_of_array:
        return Formula(2, lambda _, x, __: apply("sqrt", x))
    if exponent not in _POWERS:
        return None

    def power(_: Code, x: Expr, __: Expr) -> Expr:
        return _POWERS[exponent](x)

    integer = (lambda code, n, _: _multiply(code, n, n)) if exponent == 2 else _integer_power
    return Formula(2, power, integer, complex=power, python=_finite(power))
