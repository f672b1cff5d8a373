"""Arithmetic that has no operator, or whose operator would branch."""

import math
from typing import Any

import numpy as np
from llvmlite import ir

from .emitting import WORD, emits, inlined, magnitude, of_words, types

_unary, _binary = emits(lambda x: x(x)), emits(lambda a, _: a(a, a))


@emits(lambda _, a, b: a(types.boolean, a, a))
def where(builder: Any, condition: Any, a: Any, b: Any) -> Any:
    return builder.select(condition, a, b)


@emits(types.float64(types.float64, types.float64))
def accumulate(builder: Any, total: Any, term: Any) -> Any:
    """An addition within one array's sum. Like NumPy's, these may be made in any order; no others may."""
    return builder.fadd(total, term, flags=["reassoc", "nsz"])


def _guarded(builder: Any, result: Any, *cures: Any) -> Any:
    is_cured = builder.and_(builder.fcmp_unordered("!=", result, result), builder.or_(*cures))
    return builder.select(is_cured, result.type(0), result)


@_binary
def times(builder: Any, a: Any, b: Any) -> Any:
    return _guarded(builder, builder.fmul(a, b), *[builder.fcmp_ordered("==", x, x.type(0)) for x in (a, b)])


@_binary
def over(builder: Any, a: Any, b: Any) -> Any:
    is_infinite = builder.fcmp_ordered("==", magnitude(builder, b), b.type(math.inf))
    return _guarded(builder, builder.fdiv(a, b), builder.fcmp_ordered("==", a, a.type(0)), is_infinite)


def _extreme(symbol: str, nan_wins: bool) -> Any:
    def extreme(builder: Any, a: Any, b: Any) -> Any:
        decides = a if nan_wins else b
        is_first = builder.or_(builder.fcmp_ordered(symbol, a, b), builder.fcmp_unordered("!=", decides, decides))
        return builder.select(is_first, a, b)

    return _binary(extreme)


maximum, minimum, fmax, fmin = (_extreme(symbol, nan_wins) for nan_wins in (True, False) for symbol in "><")


@_unary
def square(builder: Any, x: Any) -> Any:
    return builder.fmul(x, x)


@_unary
def cube(builder: Any, x: Any) -> Any:
    return builder.fmul(builder.fmul(x, x), x)


@emits(of_words(1))
def unknown(builder: Any, n: Any) -> Any:
    """A constant that LLVM cannot see, and so cannot unroll a loop by."""
    return builder.asm(ir.FunctionType(WORD, [WORD]), "", "=r,0", [n], side_effect=False)


@emits(of_words(3))
def bound(builder: Any, i: Any, length: Any, lowest: Any) -> Any:
    """The end of a slice. `lowest` is -1 for one that runs backwards, else 0."""
    place = builder.select(builder.icmp_signed("<", i, WORD(0)), builder.add(i, length), i)
    for symbol, limit in ("<", lowest), (">", builder.add(length, lowest)):
        place = builder.select(builder.icmp_signed(symbol, place, limit), limit, place)
    return place


@inlined
def count(start: Any, stop: Any, step: Any) -> Any:
    """The length of a range."""
    return max(-((start - stop) // step), 0)


@inlined
def narrowed(x: Any, tag: Any) -> Any:
    """Rounded to single precision if the tag says so."""
    return np.float64(np.float32(x)) if tag == 3 else x
