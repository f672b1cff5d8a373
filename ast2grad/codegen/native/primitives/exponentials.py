"""`exp` and `tanh` of float64 without a branch or a call, so that a loop around them vectorises.

Both reduce the argument to `k ln 2 + r` and sum the Taylor series of `exp(r) - 1`.
"""

import math
from typing import Any

from .emitting import WORD, call, emits, magnitude, types

_ROUNDER = 1.5 * 2.0**52  # Adding this rounds to an integer, and leaves it in the low bits.
_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10  # A multiple of the first is exact.
_TERMS = 13
_of_double = emits(types.float64(types.float64))


def _fused(builder: Any, a: Any, b: Any, c: Any) -> Any:
    b, c = (a.type(x) if isinstance(x, float) else x for x in (b, c))
    return call(builder, "llvm.fmuladd.f64", a.type, a, b, c)


def _limited(builder: Any, x: Any, symbol: str, limit: float) -> Any:
    """NaN stays."""
    return builder.select(builder.fcmp_ordered(symbol, x, x.type(limit)), x.type(limit), x)


def _reduced(builder: Any, x: Any) -> tuple[Any, Any]:
    """`k` plus the rounder, and `exp(r) - 1`."""
    rounded = _fused(builder, x, 1 / math.log(2), _ROUNDER)
    k = builder.fsub(rounded, x.type(_ROUNDER))
    r = _fused(builder, k, -_LN2_LOW, _fused(builder, k, -_LN2_HIGH, x))
    square = builder.fmul(r, r)
    series = None
    for n in range(_TERMS, 2, -2):  # In pairs, which halves the chain of dependent steps.
        pair = _fused(builder, r, 1 / math.factorial(n), 1 / math.factorial(n - 1))
        series = pair if series is None else _fused(builder, series, square, pair)
    return rounded, _fused(builder, square, series, r)


def _power_of_two(builder: Any, rounded: Any) -> Any:
    exponent = builder.add(builder.bitcast(rounded, WORD), WORD(1023))
    return builder.bitcast(builder.shl(exponent, WORD(52)), rounded.type)


@_of_double
def exp(builder: Any, x: Any) -> Any:
    x = _limited(builder, _limited(builder, x, ">", 710.0), "<", -746.0)
    rounded, excess = _reduced(builder, x)
    # `2 ** k` is applied in halves, as it may be out of range when the result is not.
    half = _fused(builder, x, 0.5 / math.log(2), _ROUNDER)
    first, second = (
        _power_of_two(builder, k) for k in (half, builder.fadd(builder.fsub(rounded, half), x.type(_ROUNDER)))
    )
    return builder.fmul(_fused(builder, excess, first, first), second)


@_of_double
def tanh(builder: Any, x: Any) -> Any:
    size = _limited(builder, magnitude(builder, x), ">", 20.0)
    rounded, excess = _reduced(builder, builder.fadd(size, size))
    scale = _power_of_two(builder, rounded)
    grown = _fused(builder, scale, excess, builder.fsub(scale, x.type(1.0)))
    return call(builder, "llvm.copysign.f64", x.type, builder.fdiv(grown, builder.fadd(grown, x.type(2.0))), x)
