"""Operators spelt in simpler ones, for printers whose targets lack them."""

from __future__ import annotations

import math
from collections.abc import Callable

from .expressions import COMPLEX, DOUBLE, INT, Apply, Expr, apply, cast, const, select

_ROUNDER = 1.5 * 2.0**52  # Adding this rounds to an integer, and leaves it in the low bits.
_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10  # A multiple of the first is exact.
_EXP_TERMS, _LOG_TERMS = 13, 10
_ROOT_OF_HALF = 0x3FE6A09E << 32  # The leading bits of sqrt(0.5).

Expansion = Callable[..., Expr]


def expanded(expr: Apply) -> Expr | None:
    kind = expr.operands[-1].dtype
    table = _OF_COMPLEX if kind == COMPLEX else _OF_INTEGERS if kind == INT else _OF_FLOATS if kind.kind == "f" else {}
    return table[expr.operator](*expr.operands) if expr.operator in table else None


def _is_nan(x: Expr) -> Expr:
    return x.differs(x)


def _cured(result: Expr, is_cured: Expr) -> Expr:
    return select(_is_nan(result) & is_cured, result.like(0), result)


def _times(a: Expr, b: Expr) -> Expr:
    return _cured(a * b, a.equals(0) | b.equals(0))


def _is_infinite(x: Expr) -> Expr:
    return _is_infinite(_parts(x)[0]) | _is_infinite(_parts(x)[1]) if x.dtype == COMPLEX else _abs(x).equals(math.inf)


def _over(a: Expr, b: Expr) -> Expr:
    return _cured(a / b, a.equals(0) | _is_infinite(b))


def _abs(x: Expr) -> Expr:
    return apply("abs", x)


def _wraps(remainder: Expr, divisor: Expr) -> Expr:
    """Whether a remainder that has the dividend's sign must take the divisor's instead."""
    return remainder.differs(0) & (remainder < 0).differs(divisor < 0)


def _integer_floordiv(a: Expr, b: Expr) -> Expr:
    quotient = apply("quotient", a, b)
    return quotient - cast(_wraps(a - quotient * b, b), INT)


def _float_mod(a: Expr, b: Expr) -> Expr:
    rest = apply("fmod", a, b)
    return select(rest.equals(0), apply("copysign", rest, b), select(_wraps(rest, b), rest + b, rest))


def _float_floordiv(a: Expr, b: Expr) -> Expr:
    """As Python does it: from the exact remainder, and then to the nearest integer."""
    rest = apply("fmod", a, b)
    ratio = (a - rest) / b - cast(_wraps(rest, b), a.dtype)
    floor = apply("floor", ratio)
    return select(ratio.equals(0), apply("copysign", ratio, a / b), select(ratio - floor > 0.5, floor + 1, floor))


def _fused(a: Expr, b: Expr | float, c: Expr | float) -> Expr:
    return apply("multiply_add", a, a.like(b), a.like(c))


def _reduced(x: Expr) -> tuple[Expr, Expr]:
    """For `x = k ln 2 + r`: `k` plus the rounder, and `exp(r) - 1` by its Taylor series."""
    rounded = _fused(x, 1 / math.log(2), _ROUNDER)
    k = rounded - _ROUNDER
    r = _fused(k, -_LN2_LOW, _fused(k, -_LN2_HIGH, x))
    return rounded, _fused(r * r, _series(r, [1 / math.factorial(n) for n in range(2, _EXP_TERMS + 1)]), r)


def _series(x: Expr, coefficients: list[float]) -> Expr:
    """In pairs of terms, which halves the chain of dependent steps."""
    *pairs, total = (_fused(x, odd, even) for even, odd in zip(coefficients[::2], coefficients[1::2]))
    for pair in reversed(pairs):
        total = _fused(total, x * x, pair)
    return total


def _power_of_two(rounded: Expr) -> Expr:
    return apply("from_bits", apply("shift_left", apply("bits", rounded) + 1023, const(52)))


def _exp(x: Expr) -> Expr:
    x = select(x > 710, x.like(710), x)
    x = select(x < -746, x.like(-746), x)
    rounded, excess = _reduced(x)
    # `2 ** k` is applied in halves, as it may be out of range when the result is not.
    half = _fused(x, 0.5 / math.log(2), _ROUNDER)
    first, second = _power_of_two(half), _power_of_two(rounded - half + _ROUNDER)
    return _fused(excess, first, first) * second


def _tanh(x: Expr) -> Expr:
    size = select(_abs(x) > 20, x.like(20), _abs(x))
    rounded, excess = _reduced(size + size)
    scale = _power_of_two(rounded)
    grown = _fused(scale, excess, scale - 1)
    return apply("copysign", grown / (grown + 2), x)


def _log(x: Expr) -> Expr:
    """For `x = 2**k (1 + f)` with `1 + f` near one, from the series of `2 atanh(s)` in `s = f / (2 + f)`."""
    is_tiny = x < 2.0**-1022
    shifted = apply("bits", select(is_tiny, x * 2.0**54, x)) + ((1023 << 52) - _ROOT_OF_HALF)
    exponent = apply("shift_right", shifted, const(52)) & 0x7FF
    k = apply("from_bits", exponent | (0x433 << 52)) - select(is_tiny, x.like(2.0**52 + 1077), 2.0**52 + 1023)
    f = apply("from_bits", (shifted & (2**52 - 1)) + _ROOT_OF_HALF) - 1
    s, half_square = f / (f + 2), f * f * 0.5
    tail = s * s * _series(s * s, [2 / (2 * n + 3) for n in range(_LOG_TERMS)])
    result = _fused(k, _LN2_HIGH, f - (half_square - _fused(s, half_square + tail, k * _LN2_LOW)))
    unusual = select(x.equals(0), x.like(-math.inf), select(x < 0, x.like(math.nan), x))
    return select((x > 0) & (x < math.inf), result, unusual)


def _parts(z: Expr) -> tuple[Expr, Expr]:
    return apply("real", z), apply("imag", z)


def _complex_product(z: Expr, w: Expr) -> Expr:
    (a, b), (c, d) = _parts(z), _parts(w)
    return apply("complex", a * c - b * d, a * d + b * c)


def _complex_ratio(z: Expr, w: Expr) -> Expr:
    """Smith's method, which divides through by the larger part of `w` so that no square overflows."""
    (a, b), (c, d) = _parts(z), _parts(w)
    is_wide = _abs(c) >= _abs(d)
    large, small = select(is_wide, c, d), select(is_wide, d, c)
    ratio = select(large.equals(0), const(0.0, DOUBLE), small / large)
    scale = select(large.equals(0), _abs(large), large + small * ratio)
    real, imag = select(is_wide, a + b * ratio, a * ratio + b), select(is_wide, b - a * ratio, b * ratio - a)
    return apply("complex", real / scale, imag / scale)


def _by_parts(name: str) -> Expansion:
    return lambda *operands: apply("complex", *[apply(name, *each) for each in zip(*map(_parts, operands))])


_OF_INTEGERS: dict[str, Expansion] = {
    "floordiv": _integer_floordiv,
    "mod": lambda a, b: a - _integer_floordiv(a, b) * b,
}
_OF_FLOATS: dict[str, Expansion] = {
    "times": _times,
    "over": _over,
    "max": lambda a, b: select((a > b) | _is_nan(a), a, b),
    "min": lambda a, b: select((a < b) | _is_nan(a), a, b),
    "mod": _float_mod,
    "floordiv": _float_floordiv,
    "vector_exp": _exp,
    "vector_log": _log,
    "vector_tanh": _tanh,
}
_OF_COMPLEX: dict[str, Expansion] = {
    **{name: _by_parts(name) for name in ("add", "sub", "neg")},
    "mul": _complex_product,
    "div": _complex_ratio,
    "times": _times,
    "over": _over,
    "eq": lambda z, w: _parts(z)[0].equals(_parts(w)[0]) & _parts(z)[1].equals(_parts(w)[1]),
    "ne": lambda z, w: ~z.equals(w),
    "select": lambda test, z, w: apply("complex", *[select(test, *each) for each in zip(_parts(z), _parts(w))]),
}
