"""Shrinking an array that only one loop uses, a row on each pass, to that one row."""

from __future__ import annotations

from collections import defaultdict

from ..expressions import ONE, Var, known, linear_in
from ..statements import Allocate, Block, Buffer, For, Load, Procedure, Statement, Store, walk


def contract_arrays(procedure: Procedure) -> None:
    elements: dict[Var, list[Load | Store]] = defaultdict(list)
    addressed = set[Var]().union(*[result.free for result in procedure.results])
    for statement in walk(procedure.body):
        inputs = statement.inputs()
        if isinstance(statement, (Load, Store)):
            elements[statement.place.buffer].append(statement)
            inputs = [statement.value] if isinstance(statement, Store) else []
        addressed.update(*[expr.free for expr in inputs])
    _contract_in(procedure.body, {each: uses for each, uses in elements.items() if each not in addressed})


def _contract_in(block: Block, elements: dict[Var, list[Load | Store]]) -> None:
    arrays = [each for each in block if isinstance(each, Allocate) and each.buffer in elements and each.buffer.shape]
    homes: dict[Statement, For] = {}
    for loop in block if arrays else ():
        if isinstance(loop, For):
            homes.update(dict.fromkeys(walk(loop.body), loop))
    for allocation in arrays:
        uses = elements[allocation.buffer]
        home = homes.get(uses[0])
        if home and all(homes.get(use) is home for use in uses) and (axis := _row_axis(uses, home)) is not None:
            _drop_axis(allocation.buffer, uses, axis)
            block.remove(allocation)
            home.body.insert(0, Allocate(allocation.buffer))
    for statement in block:
        for inner in statement.blocks():
            _contract_in(inner, elements)


def _row_axis(uses: list[Load | Store], loop: For) -> int | None:
    for axis, at in enumerate(uses[0].place.subscripts):
        line = linear_in(at, loop.index)
        if line and known(line[0]) and known(line[1]) is not None:
            if all(use.place.subscripts[axis] is at for use in uses):
                return axis
    return None


def _drop_axis(buffer: Buffer, uses: list[Load | Store], axis: int) -> None:
    """Axes of length one go too, so that what is left of a column is a cell."""
    kept = [k for k, length in enumerate(buffer.shape) if k != axis and length is not ONE]
    buffer.shape = tuple(buffer.shape[k] for k in kept)
    for use in uses:
        use.place = buffer[[use.place.subscripts[k] for k in kept]]
