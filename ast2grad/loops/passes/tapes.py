"""Pushing or popping once for a whole loop. The tape is then an array with a row for each pass."""

from __future__ import annotations

from collections import Counter

from ..expressions import ZERO, Expr, Var
from ..ranges import greater
from ..sizes import size_checks
from ..statements import (
    Bind,
    Block,
    Buffer,
    For,
    Load,
    Pop,
    Procedure,
    Push,
    Request,
    Stack,
    Store,
    blocks_in,
    walk,
)


def reserve_tapes(procedure: Procedure) -> None:
    for block in reversed(blocks_in(procedure.body)):
        block[:] = [each for loop in block for each in ([*_reserved(loop), loop] if isinstance(loop, For) else [loop])]


def _reserved(loop: For) -> Block:
    moves = [statement for statement in loop.body if isinstance(statement, (Push, Pop))]
    if not moves:
        return []
    statements, index = list(walk(loop.body)), loop.index
    changing: set[Var] = {index, *(each for statement in statements for each in statement.outputs())}
    uses = Counter(expr for statement in statements for expr in statement.inputs() if isinstance(expr, Stack))
    shown = {each for statement in statements if isinstance(statement, Request) for each in statement.reads}
    before: Block = []
    rows: dict[Buffer, tuple[Buffer, Expr]] = {}
    for move in moves:
        item, stack = move.buffer, move.stack
        if uses[stack] > 1 or stack.items in shown or any(expr.free & changing for expr in move.inputs()):
            continue
        whole = Buffer(stack.name, item.element, (greater(index.count, 0), *item.shape), origin=stack.items)
        row = index if isinstance(move, Push) else index.count - 1 - index
        before += [*size_checks(whole.shape), type(move)(whole, stack)]
        loop.body[loop.body.index(move)] = Bind(item, whole[(row, *[ZERO] * len(item.shape))].address)
        rows[item] = whole, row
    for statement in statements:
        if isinstance(statement, (Load, Store)) and statement.place.buffer in rows:
            whole, row = rows[statement.place.buffer]
            statement.place = whole[(row, *statement.place.subscripts)]
    loop.body[:] = _without_unused(loop.body, set(rows))
    return before


def _without_unused(body: Block, items: set[Buffer]) -> Block:
    """An item that is used only by its elements needs no address."""
    items = items.difference(*[expr.free for statement in walk(body) for expr in statement.inputs()])
    return [statement for statement in body if not (isinstance(statement, Bind) and statement.buffer in items)]
