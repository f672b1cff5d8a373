"""How large arrays may be, and about how long statements take."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence

from .expressions import (
    BINARY_MATH,
    DOUBLE,
    INT,
    ONE,
    UNARY_MATH,
    Apply,
    Expr,
    Var,
    apply,
    cast,
    const,
    known,
    parts,
    product,
    substituted,
    total,
)
from .statements import Check, External, For, If, Let, OnStack, Procedure, Product, Statement, While, walk

SMALL_BITS = 48  # No array has more elements, and so no useful subscript is larger.
SHORT = 16  # A loop of so few passes is as good as straight code.
_MOST_UNROLLED_BRANCHES = 8
GUESSED_PASSES = 100
_CALLED_MATH = (UNARY_MATH | BINARY_MATH) - {"sqrt", "floor", "ceil", "trunc", "rint", "copysign"}
_CALL_WORK, _MATH_WORK = 100, 20


def size_checks(shape: Sequence[Expr]) -> list[Check]:
    """The size of a new array must not overflow."""
    lengths = [length for length in shape if length is not ONE]
    size = known(product(lengths))
    if len(lengths) < 2 or (size is not None and size < 2**SMALL_BITS):
        return []
    return [Check(functools.reduce(operator.mul, [cast(length, DOUBLE) for length in lengths]) < 2.0**SMALL_BITS)]


def calls_math(exprs: Iterable[Expr]) -> int:
    """How many calls of the C library it takes to evaluate them."""
    return sum(isinstance(part, Apply) and part.operator in _CALLED_MATH for part in parts(exprs))


def is_short(statement: Statement) -> bool:
    """Whether it runs no statement more than a few times."""
    return _most_passes(statement) <= SHORT


def is_unrolled(loop: For) -> bool:
    """Copies of a branch or a check gain little, and take long to compile."""
    branches = sum(isinstance(each, (Check, If, External, OnStack)) for each in walk(loop.body))
    return is_short(loop) and branches * _most_passes(loop) <= _MOST_UNROLLED_BRANCHES


def _most_passes(statement: Statement) -> float:
    passes = known(statement.index.count) if isinstance(statement, For) else 1
    if passes is None or isinstance(statement, While):
        return math.inf
    return max(passes, 1) * max((_most_passes(each) for block in statement.blocks() for each in block), default=1)


def work(statements: Sequence[Statement], passes: Callable[[Expr], Expr]) -> Expr:
    """In units of about one instruction. `passes` gives what to take for the count of a loop or a buffer's size."""
    terms = []
    for statement in statements:
        inner = total(work(block, passes) for block in statement.blocks())
        if isinstance(statement, (For, While)):
            inner *= passes(statement.index.count) if isinstance(statement, For) else GUESSED_PASSES
        elif isinstance(statement, Product):
            inner = passes(statement.args[-1]) * (statement.rows * statement.columns)
        elif isinstance(statement, External):
            inner = total(passes(each.size) for each in statement.reads + statement.writes) * 8 + _CALL_WORK
        terms += [inner, const(1 + _MATH_WORK * calls_math(statement.inputs()))]
    return total(terms)


def in_parameters(procedure: Procedure) -> Callable[[Expr], Expr]:
    """What gives a count in terms of a procedure's parameters, or else a guess. An index stands at its largest."""
    definitions: dict[Var, Expr] = {}
    for statement in walk(procedure.body):
        if isinstance(statement, Let) and statement.var.dtype == INT:
            definitions[statement.var] = substituted(statement.value, definitions)
        elif isinstance(statement, For):
            definitions[statement.index] = substituted(statement.index.count, definitions)
    params = {param for param in procedure.params if param.dtype == INT}

    def passes(count: Expr) -> Expr:
        count = substituted(count, definitions)
        return apply("max", count, ONE) if count.free <= params else const(GUESSED_PASSES)

    return passes
