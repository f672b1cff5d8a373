"""Removing what nothing uses, and stores to memory that nothing reads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from ..expressions import Expr, Var
from ..statements import (
    Allocate,
    Block,
    Buffer,
    Check,
    External,
    Poll,
    Pop,
    Procedure,
    Push,
    Statement,
    Store,
    While,
    blocks_in,
    walk,
)


def remove_dead(procedure: Procedure) -> None:
    live = _live(procedure)
    for block in blocks_in(procedure.body):
        block[:] = [statement for statement in block if statement in live]


def _live(procedure: Procedure) -> set[Statement]:
    definitions: dict[Var, Statement] = {}
    parents: dict[Statement, Statement] = {}
    stores: dict[Buffer, Block] = defaultdict(list)
    pending: Block = []
    for statement in walk(procedure.body):
        definitions.update(dict.fromkeys(statement.outputs(), statement))
        parents.update({inner: statement for block in statement.blocks() for inner in block})
        if isinstance(statement, Store):
            origin = statement.place.buffer.origin
            (stores[origin] if isinstance(definitions.get(origin), Allocate) else pending).append(statement)
        elif isinstance(statement, (Check, External, Push, Pop, While, Poll)):
            pending.append(statement)

    def need(exprs: Iterable[Expr]) -> None:
        for variable in set[Var]().union(*[expr.free for expr in exprs]):
            if variable in definitions:
                pending.append(definitions[variable])
            if isinstance(variable, Buffer):
                pending.extend(stores.pop(variable.origin, ()))

    need(procedure.results)
    live: set[Statement] = set()
    while pending:
        if (statement := pending.pop()) not in live:
            live.add(statement)
            need(statement.inputs())
            pending += [parents[statement]] if statement in parents else []
    return live
