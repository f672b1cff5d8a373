"""Running a few passes of an outer loop together, where the loop inside it is a recurrence.

Each step of a recurrence waits for the one before. Those of neighbouring rows can fill the wait, a step or two behind.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping

from ..dependence import Effects, carried
from ..expressions import Expr, Index, Var, apply, const, known, substituted
from ..ranges import greater
from ..sizes import SHORT, is_short
from ..statements import Allocate, Block, Buffer, Check, For, If, Let, Load, Procedure, Store, blocks_in, walk
from .fusion import in_step

_ROWS = {20: 4, 80: 2}  # By the most statements that the inner loop may have.
_MOST_STATEMENTS = 120


def jam_rows(procedure: Procedure) -> None:
    for block in blocks_in(procedure.body):
        block[:] = [each for loop in block for each in (_jammed(loop) if isinstance(loop, For) else [loop])]


def _rows_for(outer: For) -> int:
    loops = [each for each in outer.body if not is_short(each)]
    if len(loops) != 1 or not isinstance(inner := loops[0], For) or not all(map(is_short, inner.body)):
        return 1
    statements = list(walk(outer.body))
    kinds = Let, Load, Store, Check, If, For
    is_copyable = all(isinstance(x, kinds) or (isinstance(x, Allocate) and x.is_small) for x in statements)
    if not is_copyable or len(statements) > _MOST_STATEMENTS or (known(outer.index.count) or SHORT) < SHORT:
        return 1
    if all(a.commutes and b.commutes for a, b in carried(inner, Effects([inner]))):
        return 1
    return next((rows for most, rows in _ROWS.items() if len(list(walk(inner.body))) <= most), 1)


def _jammed(outer: For) -> Block:
    if (rows := _rows_for(outer)) == 1:
        return [outer]
    index, count = outer.index, greater(outer.index.count, 0)
    group = Index(index.name, apply("floordiv", count, const(rows)))
    body = in_step([each for row in range(rows) for each in _copied(outer.body, {index: group * rows + row})])
    if body is None:
        return [outer]
    rest = Index(index.name, apply("mod", count, const(rows)))
    return [For(group, body), For(rest, _copied(outer.body, {index: group.count * rows + rest}))]


def _copied(block: Block, given: Mapping[Var, Expr]) -> Block:
    """With variables and buffers of its own."""
    values, copies = dict(given), [copy.copy(statement) for statement in block]
    for statement in copies:
        if isinstance(statement, For):
            index = Index(statement.index.name, substituted(statement.index.count, values))
            statement.index, statement.body = index, _copied(statement.body, {**values, statement.index: index})
        elif isinstance(statement, Allocate):
            old = statement.buffer
            values[old] = statement.buffer = Buffer(old.name, old.element, old.shape, old.region)
        else:
            statement.rewrite(lambda expr: substituted(expr, values))
        if isinstance(statement, If):
            statement.then, statement.otherwise = (_copied(arm, values) for arm in statement.blocks())
        if isinstance(statement, (Load, Store)) and isinstance(own := values.get(statement.place.buffer), Buffer):
            statement.place = statement.place._replace(buffer=own)
        if isinstance(statement, (Let, Load)):
            old_variable = statement.var
            values[old_variable] = statement.var = Var(old_variable.name, old_variable.dtype, old_variable.least)
    return copies
