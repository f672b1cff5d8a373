"""Turning the adjoint of a stencil, which adds to several neighbours on each pass, into a gather that vectorises.

The loop is cut into blocks. A first loop over a block leaves the terms in short rows, with zeros at both ends. A second
visits each element that they go to once.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..dependence import Effects, carried
from ..expressions import ONE, ZERO, Const, Expr, Index, Var, apply, const, is_apply, known, linear_in, terms_of
from ..ranges import lesser
from ..statements import Allocate, Block, Buffer, For, Let, Load, Procedure, Store, blocks_in, has_loop, substitute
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


def _factored(term: Expr, definitions: dict[Expr, Expr]) -> tuple[Expr, Callable[[Expr], Expr]]:
    """A term without its sign and its constant factors, and what puts those back. Several may then share a row."""
    spelt = definitions.get(term, term)
    if is_apply(spelt, "neg"):
        core, restore = _factored(spelt.operands[0], definitions)
        return core, lambda x: -restore(x)
    for factor, rest in itertools.permutations(spelt.operands if is_apply(spelt, "mul") else (), 2):
        if isinstance(factor, Const) and math.isfinite(abs(factor.value)):  # Or the zeros would not stay so.
            core, restore = _factored(rest, definitions)
            return core, lambda x: factor * restore(x)  # noqa: B023
    return term, lambda x: x


def _in_blocks(rest: For, scatters: Scatters) -> Block:
    count, margin = rest.index.count, max(map(_spread, scatters.values()))
    definitions: dict[Expr, Expr] = {each.var: each.value for each in rest.body if isinstance(each, Let)}
    terms = {store: _factored(store.value, definitions) for updates in scatters.values() for _, store in updates}
    rows = {core: Buffer("terms", core.dtype, [const(_BLOCK + 2 * margin)]) for core, _ in terms.values()}
    is_one_block = (known(count) or _BLOCK + 1) <= _BLOCK
    block = Index("block", apply("floordiv", count + (_BLOCK - 1), const(_BLOCK)))
    first = ZERO if is_one_block else block * _BLOCK
    length = lesser(count - first, _BLOCK)

    k = Index(rest.index.name, length)
    body: Block = [*rest.body, *(Store(row[[rest.index - first + margin]], term) for term, row in rows.items())]
    substitute(body, {rest.index: first + k})
    steps = [*_zeros(rows, length + margin, margin), For(k, body)]
    for line, updates in scatters.items():
        sources = [(shift, rows[terms[store][0]], terms[store][1]) for shift, store in updates]
        steps.append(_gather(line, sources, first, length, margin))
    return [
        *map(Allocate, rows.values()),
        *_zeros(rows, ZERO, margin),
        *(steps if is_one_block else [For(block, steps)]),
    ]


def _zeros(rows: dict[Expr, Buffer], start: Expr, count: int) -> Block:
    return [Store(row[[start + k]], const(0, row.element)) for row in rows.values() for k in range(count)]


def _gather(
    line: _Line, sources: list[tuple[int, Buffer, Callable[[Expr], Expr]]], first: Expr, length: Expr, margin: int
) -> For:
    shifts = [shift for shift, _, _ in sources]
    loop, terms = For(Index("k", length + max(shifts) - min(shifts))), []
    for shift, row, restore in sources:
        loop.body.append(Load(core := Var("term", row.element), row[[loop.index + (margin + min(shifts) - shift)]]))
        terms.append(restore(core))
    subscripts = list(line.start)
    subscripts[line.axis] += first + loop.index + min(shifts)
    loop.body.append(Store(line.buffer[subscripts], functools.reduce(operator.add, terms), "add", commutes=True))
    return loop
