"""Making one loop of a nest that runs through each of its arrays in the order of memory, however short its rows."""

from __future__ import annotations

from ..dependence import Effects, carried
from ..expressions import ZERO, Expr, Index, Var, known, linear_in, product, substituted
from ..ranges import greater
from ..statements import Bind, Block, Buffer, For, Let, Load, Place, Procedure, Store


def collapse_nests(procedure: Procedure) -> None:
    _collapse_in(procedure.body)


def _collapse_in(block: Block) -> None:
    kept: Block = []
    for statement in block:
        flat = _collapsed(statement) if isinstance(statement, For) else None
        kept += flat or [statement]
        for inner in () if flat else statement.blocks():
            _collapse_in(inner)
    block[:] = kept


def _collapsed(outer: For) -> Block | None:
    nest = [outer]
    while len(nest[-1].body) == 1 and isinstance(inner := nest[-1].body[0], For):
        nest.append(inner)
    body, indices = nest[-1].body, [loop.index for loop in nest]
    if len(nest) == 1 or not all(isinstance(statement, (Let, Load, Store)) for statement in body):
        return None
    values = [statement.value for statement in body if isinstance(statement, (Let, Store))]
    if not all(expr.free.isdisjoint(indices) for expr in (*values, *(index.count for index in indices))):
        return None
    accesses = [each for each in body if isinstance(each, (Load, Store)) and each.place.subscripts]
    changing = {each for statement in body for each in statement.outputs()}
    loop = For(Index(indices[-1].name, product(greater(index.count, 0) for index in indices)), body)
    rows: dict[Place, Bind] = {}
    for place in dict.fromkeys(access.place for access in accesses):
        if (step := _step(place.offset, indices)) is None or place.offset.free & changing:
            return None
        row = Buffer(place.buffer.name, place.buffer.element, [loop.index.count], strides=[step], origin=place.buffer)
        rows[place] = Bind(row, substituted(place.address, dict.fromkeys(list[Var](indices), ZERO)))
    loop.is_independent = not any(a.buffer.shape for each in nest for a, _ in carried(each, Effects([each])))
    for access in accesses:
        access.place = rows[access.place].buffer[[loop.index]]
    return [*rows.values(), loop]


def _step(offset: Expr, indices: list[Index]) -> Expr | None:
    """How far an offset moves on each pass of the nest, if that is always the same and not zero."""
    line = linear_in(offset, indices[-1])
    if not line or not known(line[0]):
        return None
    expected = line[0]
    for index in reversed(indices):
        own = linear_in(offset, index)
        if not own or own[0] is not expected:
            return None
        expected *= index.count
    return line[0]
