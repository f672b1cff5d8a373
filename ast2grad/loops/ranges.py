"""What can be proved about integers from the ranges of loops and the least values of lengths."""

from __future__ import annotations

import math

from .expressions import (
    INT,
    TRUE,
    ZERO,
    Apply,
    Expr,
    Index,
    Var,
    apply,
    const,
    is_apply,
    known,
    linear_in,
    substituted,
    terms_of,
)

_MOST_STEPS = 8


def least(expr: Expr, steps: int = _MOST_STEPS) -> float:
    """A lower bound, which holds wherever the expression's variables are defined."""
    if (number := known(expr)) is not None:
        return number
    if not steps:
        return -math.inf
    indices = [each for each in expr.free if isinstance(each, Index)]
    if indices:
        innermost = max(indices, key=lambda index: index.serial)
        if (line := linear_in(expr, innermost)) and (slope := known(line[0])) is not None:
            return least(line[1] if slope > 0 else substituted(expr, {innermost: innermost.count - 1}), steps - 1)
    terms = terms_of(expr)
    for factors, coefficient in terms.items():
        if len(factors) == 1 and (bounds := _bounds(factors[0], is_lower=coefficient > 0)):
            rest = expr - factors[0] * coefficient
            return max(least(rest + bound * coefficient, steps - 1) for bound in bounds)
    return sum(_least_term(factors, coefficient, steps) for factors, coefficient in terms.items())


def _bounds(atom: Expr, is_lower: bool) -> tuple[Expr, ...]:
    if is_apply(atom, "max" if is_lower else "min"):
        return atom.operands
    if is_apply(atom, "mod") and least(atom.operands[1], 2) > 0:
        return (ZERO if is_lower else atom.operands[1] - 1,)
    return ()


def _least_term(factors: tuple[Expr, ...], coefficient: int, steps: int) -> float:
    lowest = [_least_atom(factor, steps) for factor in factors]
    if factors and (coefficient < 0 or (len(factors) > 1 and min(lowest) < 0)):
        return -math.inf
    return coefficient * math.prod(lowest)


def _least_atom(atom: Expr, steps: int) -> float:
    if isinstance(atom, Var) and atom.least is not None:
        return atom.least
    if is_apply(atom, "max", "min"):
        return (max if is_apply(atom, "max") else min)(least(operand, steps - 1) for operand in atom.operands)
    return -math.inf


def is_nonzero(expr: Expr) -> bool:
    return least(expr) > 0 or least(-expr) > 0


def is_certain(condition: Expr) -> bool:
    if not isinstance(condition, Apply):
        return condition is TRUE
    name, first, last = condition.operator, condition.operands[0], condition.operands[-1]
    if name in ("and", "or"):
        return (all if name == "and" else any)(map(is_certain, condition.operands))
    if first.dtype != INT:
        return False
    if name == "within":
        return least(first) >= 0 and least(last - first) > 0
    if name == "ne":
        return is_nonzero(last - first)
    return name in ("lt", "le") and least(last - first) >= (name == "lt")


def greater(a: Expr, b: Expr | int) -> Expr:
    b = const(b) if isinstance(b, int) else b
    return a if least(a - b) >= 0 else b if least(b - a) >= 0 else apply("max", a, b)


def lesser(a: Expr, b: Expr | int) -> Expr:
    b = const(b) if isinstance(b, int) else b
    return b if least(a - b) >= 0 else a if least(b - a) >= 0 else apply("min", a, b)
