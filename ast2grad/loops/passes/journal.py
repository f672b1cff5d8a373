"""Noting what each store to an argument overwrites, so that a procedure that fails can be undone without a copy."""

from __future__ import annotations

from collections.abc import Collection

from ..expressions import ADDRESS, INT, ZERO, Var, cast, const
from ..statements import (
    Bind,
    Block,
    Buffer,
    Check,
    External,
    For,
    Load,
    Procedure,
    Statement,
    Store,
    While,
    blocks_in,
    held_as,
    walk,
)

RECORD_WORDS = 4  # An address, the size of the element there, and its old bytes. The first record counts the others.


def _writes(statement: Statement, regions: Collection[object]) -> bool:
    if isinstance(statement, External):
        return any(buffer.region in regions for buffer in statement.writes)
    return isinstance(statement, Store) and statement.place.buffer.region in regions


def may_fail_after_writing(block: Block, regions: Collection[object]) -> bool:
    has_written = False
    for statement in walk(block):
        is_loop = isinstance(statement, (For, While))
        has_written = has_written or any(
            _writes(each, regions) for each in (walk([statement]) if is_loop else [statement])
        )
        if has_written and isinstance(statement, (Check, External)):
            return True
    return False


def can_keep_journal(block: Block, regions: Collection[object]) -> bool:
    return not any(isinstance(statement, External) and _writes(statement, regions) for statement in walk(block))


def keep_journal(procedure: Procedure, regions: Collection[object], status: int) -> None:
    """It gets two more parameters, the journal's address and its rows, and ends with `status` if that fills."""
    address, rows = Var("journal_at", ADDRESS), Var("journal_rows", INT, least=1)
    journal = Buffer("journal", INT, [rows, const(RECORD_WORDS)])
    for block in blocks_in(procedure.body):
        block[:] = [
            each
            for store in block
            for each in (
                _noted(store, journal, status) if isinstance(store, Store) and _writes(store, regions) else [store]
            )
        ]
    procedure.params += [address, rows]
    procedure.body.insert(0, Bind(journal, address))


def _noted(store: Store, journal: Buffer, status: int) -> Block:
    element, count = store.place.buffer.element, journal[[ZERO, ZERO]]
    last, old = Var("last", INT), Var("old", held_as(element))
    row, copy = last + 1, Buffer("overwritten", element, [const(1)], origin=journal)
    return [
        Load(last, count),
        Check(row < journal.shape[0], status),
        Store(journal[[row, ZERO]], cast(store.place.address, INT)),
        Store(journal[[row, const(1)]], const(element.itemsize)),
        Bind(copy, journal[[row, const(2)]].address),
        Load(old, store.place),
        Store(copy[[ZERO]], old),
        Store(count, row),
        store,
    ]
