"""Checks. One that fails ends the kernel with a signal's status."""

import math
from typing import Any

import numpy as np
from numba.core import cgutils

from ..signals import GiveUp, OutOfRange, UnequalLengths
from .emitting import STATUS, WORD, emits, inlined, magnitude, of_words, types


def check(builder: Any, holds: Any, signal: type[GiveUp] = GiveUp) -> None:
    with cgutils.if_unlikely(builder, builder.not_(holds)):
        builder.ret(STATUS(signal.status))


@emits(types.none(types.boolean))
def require(builder: Any, holds: Any) -> None:
    check(builder, holds)


@emits(types.none(types.boolean))
def assume_in_range(builder: Any, holds: Any) -> None:
    check(builder, holds, OutOfRange)


@emits(of_words(2, types.none))
def assume_equal(builder: Any, a: Any, b: Any) -> None:
    check(builder, builder.icmp_signed("==", a, b), UnequalLengths)


@emits(of_words(2))
def index(builder: Any, i: Any, length: Any) -> Any:
    """A subscript, counted from the end if it is negative."""
    place = builder.select(builder.icmp_signed("<", i, WORD(0)), builder.add(i, length), i)
    check(builder, builder.icmp_unsigned("<", place, length))
    return place


def _checked(operation: str) -> Any:
    def checked(builder: Any, a: Any, b: Any) -> Any:
        outcome = getattr(builder, f"s{operation}_with_overflow")(a, b)
        check(builder, builder.not_(builder.extract_value(outcome, 1)))
        return builder.extract_value(outcome, 0)

    return emits(of_words(2))(checked)


checked_add, checked_sub, checked_mul = map(_checked, ("add", "sub", "mul"))


@emits(of_words(1, types.boolean))
def is_small(builder: Any, n: Any) -> Any:
    return builder.icmp_unsigned("<", builder.add(n, WORD(2**48)), WORD(2**49))


@emits(lambda x: x(x))
def finite(builder: Any, x: Any) -> Any:
    """For a result that is an exception, or a complex number, in Python if it is not finite here."""
    check(builder, builder.fcmp_ordered("<", magnitude(builder, x), x.type(math.inf)))
    return x


@emits(lambda x: x(x))
def nonzero(builder: Any, x: Any) -> Any:
    check(builder, (builder.icmp_signed if x.type == WORD else builder.fcmp_unordered)("!=", x, x.type(0)))
    return x


@emits(of_words(1))
def checked_shift(builder: Any, places: Any) -> Any:
    check(builder, builder.icmp_unsigned("<", places, WORD(63)))
    return places


@inlined
def checked_power(base: Any, exponent: Any) -> Any:
    require((exponent >= 0) & (abs(float(base)) ** float(exponent) < 2.0**62))
    return base**exponent


@inlined
def checked_divisor(n: Any, divisor: Any) -> Any:
    require((divisor != 0) & ((divisor != -1) | (n > -(2**62))))
    return divisor


@inlined
def checked_int(x: Any) -> Any:
    require(abs(x) < 2.0**62)
    return np.int64(x)


@inlined
def checked_int32(n: Any) -> Any:
    require((n >= -(2**31)) & (n < 2**31))
    return n


@inlined
def checked_exact(x: Any, tag: Any) -> Any:
    """For an integer that is held in a float, because on another path it is one."""
    if tag & 1:
        return x
    require((abs(x) < 2.0**53) & ((tag & 8 == 0) | (abs(x) < 2.0**31)))
    return x + 0.0


@inlined
def broadcast(a: Any, b: Any) -> Any:
    require((a == b) | (a == 1) | (b == 1))
    return b if a == 1 else a
