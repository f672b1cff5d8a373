"""Sharing out a loop whose passes are independent. It becomes a procedure of a range, which each thread calls.

Passes may add to the same cell or array. Each thread then has a total of its own, and those are added up in order.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ..dependence import Effects, carried
from ..expressions import INT, Expr, Index, Var, const, total
from ..sizes import in_parameters, work
from ..statements import (
    Allocate,
    Bind,
    Block,
    Buffer,
    Call,
    For,
    Invoke,
    Load,
    Procedure,
    Request,
    Stack,
    Store,
    blocks_in,
    free_variables,
    identity,
    substitute,
    walk,
)

_PRIVATE_WORK = 50  # What it costs to give the threads an element each, and to add those up.


@dataclass(eq=False)
class Candidate:
    """A loop that could be shared out. Its `work` is in terms of the procedure's parameters."""

    loop: For
    work: Expr
    totals: dict[Buffer, str]  # What its passes all update, and with which operator.


@dataclass
class Share:
    """The procedure takes the first pass, the number of passes and some variables, and gives the totals of cells.

    Its request has the loop's count, those variables, and the size of each array that every thread needs zeros for.
    """

    procedure: Procedure
    operators: list[str]
    private: list[tuple[int, Buffer]]  # Each such array, and which of the variables is its address.


def candidates(procedure: Procedure) -> list[Candidate]:
    """The outermost ones."""
    passes = in_parameters(procedure)
    found = []
    for loop, totals in _independent(procedure.body):
        private = total(passes(buffer.size) for buffer in totals)
        found.append(Candidate(loop, work([loop], passes) - private * _PRIVATE_WORK, totals))
    return found


def _independent(block: Block) -> Iterator[tuple[For, dict[Buffer, str]]]:
    for statement in block:
        if isinstance(statement, For) and (totals := _totals(statement)) is not None:
            yield statement, totals
        else:
            for inner in statement.blocks():
                yield from _independent(inner)


def _totals(loop: For) -> dict[Buffer, str] | None:
    # Draws must keep their order, and requests would queue for the interpreter.
    if any(
        isinstance(each, (Request, Invoke)) or (isinstance(each, Call) and each.has_effect) for each in walk(loop.body)
    ):
        return None
    effects, totals = Effects([loop]), {}
    if any(isinstance(each, Stack) for each in effects.uses):  # Its items are in a slot of this thread's frame.
        return None
    for a, b in carried(loop, effects):
        buffer = a.buffer
        is_sum = a.operator == "add" and buffer.strides is None and buffer.element.kind in "fc"
        if buffer is not b.buffer or a.subscripts is None or not a.operator or (buffer.shape and not is_sum):
            return None
        totals[buffer] = a.operator
    for a, b in effects.collisions():
        if (a.buffer in totals or b.buffer in totals) and (a.buffer is not b.buffer or a.operator != b.operator):
            return None
    return dict(sorted(totals.items(), key=lambda item: item[0].serial))


def share_out(procedure: Procedure, candidate: Candidate, name: str, request: int) -> Share:
    loop = candidate.loop
    cells = {buffer: operator for buffer, operator in candidate.totals.items() if not buffer.shape}
    arrays = [buffer for buffer in candidate.totals if buffer.shape]
    first, count = Var("first", INT, least=0), Var("count", INT, least=0)
    part = For(Index(loop.index.name, count), loop.body)
    substitute(part.body, {loop.index: first + part.index})

    body: Block = []
    for cell, operator in cells.items():
        body += [Allocate(cell), Store(cell[()], const(identity(operator, cell.element), cell.element))]
    sums = [Load(Var(cell.name, cell.element), cell[()]) for cell in cells]
    body += [part, *sums]
    buffers = [each for each in free_variables(body) if isinstance(each, Buffer)]
    addresses: dict[Var, Var] = {buffer: Var(f"{buffer.name}_at", buffer.dtype) for buffer in buffers}
    body[:0] = [Bind(buffer, addresses[buffer]) for buffer in buffers]
    given = [*buffers, *(each for each in free_variables(body) if each not in (first, count, *addresses.values()))]
    params = [first, count, *(addresses.get(each, each) for each in given)]

    results = tuple(Var(cell.name, cell.element) for cell in cells)
    args = (loop.index.count, *given, *(array.size for array in arrays))
    block = next(block for block in blocks_in(procedure.body) if loop in block)
    place = block.index(loop)
    block[place : place + 1] = [
        Request(args, results, (), tuple(buffers), request),
        *(Store(cell[()], result, operator) for (cell, operator), result in zip(cells.items(), results)),
    ]
    shared = Procedure(name, params, body, [each.var for each in sums])
    return Share(shared, list(cells.values()), [(given.index(array), array) for array in arrays])
