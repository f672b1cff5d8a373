"""Taking checks out of loops, and dropping those that are certain or have been made.

A test of a subscript that moves in a straight line holds on every pass if it holds on the first and the last.
"""

from __future__ import annotations

from ..expressions import INT, ZERO, Apply, Expr, Index, Var, linear_in, substituted
from ..ranges import is_certain
from ..statements import Block, Check, For, Let, Procedure

_CONVEX = ("within", "lt", "le", "eq", "sum_fits", "difference_fits", "product_fits")


def hoist_checks(procedure: Procedure) -> None:
    _hoist_in(procedure.body)
    _drop_needless(procedure.body, set())


def _hoist_in(block: Block) -> None:
    kept: Block = []
    for statement in block:
        for inner in statement.blocks():
            _hoist_in(inner)
        kept += [*_taken_out(statement), statement] if isinstance(statement, For) else [statement]
    block[:] = kept


def _taken_out(loop: For) -> Block:
    index, changing = loop.index, set[Var]()
    before: Block = []
    kept: Block = []
    for statement in loop.body:
        used = set[Var]().union(*[expr.free for expr in statement.inputs()])
        if isinstance(statement, Let) and changing.isdisjoint(used) and index not in used:
            before.append(statement)
        elif isinstance(statement, Check) and changing.isdisjoint(used) and _holds_between_ends(statement, index):
            never_runs = statement.unless | (index.count <= 0)
            for end in ZERO, index.count - 1:
                before.append(Check(substituted(statement.condition, {index: end}), statement.status, never_runs))
        else:
            changing.update(statement.outputs())
            kept.append(statement)
    loop.body[:] = kept
    return before


def _holds_between_ends(check: Check, index: Index) -> bool:
    return index not in check.unless.free and _is_convex(check.condition, index)


def _is_convex(condition: Expr, index: Index) -> bool:
    if index not in condition.free:
        return True
    if not isinstance(condition, Apply):
        return False
    operands = condition.operands
    if condition.operator == "and":
        return all(_is_convex(operand, index) for operand in operands)
    if condition.operator == "product_fits" and all(index in operand.free for operand in operands):
        return False
    return condition.operator in _CONVEX and all(each.dtype == INT and linear_in(each, index) for each in operands)


def _drop_needless(block: Block, made: set[tuple[Expr, Expr]]) -> None:
    kept: Block = []
    for statement in block:
        if isinstance(statement, Check):
            test = statement.condition, statement.unless
            if test in made or any(map(is_certain, test)):
                continue
            made.add(test)
        for inner in statement.blocks():
            _drop_needless(inner, set(made))
        kept.append(statement)
    block[:] = kept
