"""Turning the adjoint of a stencil, which adds to several neighbours on each pass, into a gather that vectorises.

The loop is cut into blocks. A first loop over a block leaves the terms in short rows, with zeros at both ends. A second
visits each element that they go to once.
"""

from __future__ import annotations

import functools
import operator
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ..dependence import Effects, carried
from ..expressions import ONE, ZERO, Expr, Index, Var, apply, const, is_apply, known, linear_in, terms_of
from ..ranges import lesser
from ..statements import Allocate, Block, Buffer, For, Load, Procedure, Store, blocks_in, has_loop, substitute
from .vectors import is_plain

_BLOCK = 512  # The rows stay in the first level of cache.
_WIDEST = 16
_SHORTEST = 12


class _Line(NamedTuple):
    """The elements of `buffer` along `axis`, counted from the subscripts `start`."""

    buffer: Buffer
    start: tuple[Expr, ...]
    axis: int


Scatters = dict[_Line, list[tuple[int, Store]]]  # Each update, and how far along the line it is on the first pass.


def gather_scatters(procedure: Procedure) -> None:
    for block in blocks_in(procedure.body):
        block[:] = [each for loop in block for each in (_gathered(loop) if isinstance(loop, For) else [loop])]


def _gathered(loop: For) -> Block:
    if has_loop(loop.body) or (known(loop.index.count) or _SHORTEST) < _SHORTEST:
        return [loop]
    scatters = _scatters(loop)
    taken = [store for updates in scatters.values() for _, store in updates]
    rest = For(loop.index, [statement for statement in loop.body if statement not in taken])
    if not scatters or not is_plain(loop) or not _can_be_split(rest, taken):
        return [loop]
    return _in_blocks(rest, scatters)


def _scatters(loop: For) -> Scatters:
    changing = {each for statement in loop.body for each in statement.outputs()}
    found: Scatters = defaultdict(list)
    for store in loop.body:
        if not (isinstance(store, Store) and store.commutes and store.operator == "add"):
            continue
        buffer, subscripts = store.place
        axes = [axis for axis, at in enumerate(subscripts) if loop.index in at.free]
        line = linear_in(subscripts[axes[0]], loop.index) if len(axes) == 1 else None
        if line and line[0] is ONE and not any(expr.free & changing for expr in (buffer, *subscripts)):
            shift = terms_of(line[1]).get((), 0)
            start = (*subscripts[: axes[0]], line[1] - shift, *subscripts[axes[0] + 1 :])
            found[_Line(buffer, start, axes[0])].append((shift, store))
    return {line: updates for line, updates in found.items() if 0 < _spread(updates) <= _WIDEST}


def _spread(updates: Sequence[tuple[int, Store]]) -> int:
    shifts = [shift for shift, _ in updates]
    return max(shifts) - min(shifts)


def _can_be_split(rest: For, taken: list[Store]) -> bool:
    effects = Effects([rest])
    if any(effects.conflicts(Effects(taken))):
        return False
    return all(not a.buffer.shape and a.commutes for a, _ in carried(rest, effects))


def _unsigned(term: Expr) -> Expr:
    return term.operands[0] if is_apply(term, "neg") else term


def _in_blocks(rest: For, scatters: Scatters) -> Block:
    count, margin = rest.index.count, max(map(_spread, scatters.values()))
    terms = dict.fromkeys(_unsigned(store.value) for updates in scatters.values() for _, store in updates)
    rows = {term: Buffer("terms", term.dtype, [const(_BLOCK + 2 * margin)]) for term in terms}
    is_one_block = (known(count) or _BLOCK + 1) <= _BLOCK
    block = Index("block", apply("floordiv", count + (_BLOCK - 1), const(_BLOCK)))
    first = ZERO if is_one_block else block * _BLOCK
    length = lesser(count - first, _BLOCK)

    k = Index(rest.index.name, length)
    body: Block = [*rest.body, *(Store(row[[rest.index - first + margin]], term) for term, row in rows.items())]
    substitute(body, {rest.index: first + k})
    steps = [*_zeros(rows, length + margin, margin), For(k, body)]
    steps += [_gather(line, updates, rows, first, length, margin) for line, updates in scatters.items()]
    return [
        *map(Allocate, rows.values()),
        *_zeros(rows, ZERO, margin),
        *(steps if is_one_block else [For(block, steps)]),
    ]


def _zeros(rows: dict[Expr, Buffer], start: Expr, count: int) -> Block:
    return [Store(row[[start + k]], const(0, row.element)) for row in rows.values() for k in range(count)]


def _gather(
    line: _Line, updates: list[tuple[int, Store]], rows: dict[Expr, Buffer], first: Expr, length: Expr, margin: int
) -> For:
    lowest = min(shift for shift, _ in updates)
    loop, terms = For(Index("k", length + _spread(updates))), []
    for shift, store in updates:
        term = Var("term", store.value.dtype)
        loop.body.append(Load(term, rows[_unsigned(store.value)][[loop.index + (margin + lowest - shift)]]))
        terms.append(term if _unsigned(store.value) is store.value else -term)
    subscripts = list(line.start)
    subscripts[line.axis] += first + loop.index + lowest
    loop.body.append(Store(line.buffer[subscripts], functools.reduce(operator.add, terms), "add", commutes=True))
    return loop
