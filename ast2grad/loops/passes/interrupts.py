"""Letting Ctrl-C stop a long procedure. Each loop that could run for long counts its work, and polls now and then."""

from __future__ import annotations

from ..expressions import Expr, Var, const, known, linear_in
from ..ranges import greater
from ..sizes import GUESSED_PASSES, is_short, work
from ..statements import Block, For, If, Load, Poll, Procedure, Statement, Store, While, walk

_BRIEF = 100_000  # Work that is not worth interrupting.
_UNKNOWN = _BRIEF * 10


def poll_for_signals(procedure: Procedure) -> None:
    _unpolled(procedure.body)


def _unpolled(block: Block) -> Block:
    """Add the polls to a block. Gives a copy of it without the loops that count their own work."""
    kept: Block = []
    for statement in block:
        if isinstance(statement, If):
            kept.append(If(statement.condition, _unpolled(statement.then), _unpolled(statement.otherwise)))
        elif isinstance(statement, (For, While)) and not _is_bounded(statement):
            statement.body.append(Poll(_work_of(_unpolled(statement.body))))
        else:
            kept.append(statement)
    return kept


def _work_of(body: Block) -> Expr:
    hidden: set[Var] = {loop.index for loop in walk(body) if isinstance(loop, For)}
    hidden.update(each for statement in walk(body) if statement not in body for each in statement.outputs())
    return work(body, lambda count: const(GUESSED_PASSES) if count.free & hidden else greater(count, 0)) + 1


def _is_bounded(loop: Statement) -> bool:
    """Whether a loop is brief, or makes one sweep over an array."""
    if not isinstance(loop, For) or any(isinstance(each, While) for each in walk(loop.body)):
        return False
    if _is_brief([loop]):
        return True
    places = [each.place for each in walk(loop.body) if isinstance(each, (Load, Store))]
    lines = [linear_in(at, loop.index) for place in places for at in place.subscripts]
    is_sweep = any(line and known(line[0]) for line in lines)
    return is_sweep and all(map(is_short, loop.body)) and _is_brief(loop.body)


def _is_brief(block: Block) -> bool:
    return (known(work(block, lambda count: const(_UNKNOWN) if known(count) is None else count)) or 0) < _BRIEF
