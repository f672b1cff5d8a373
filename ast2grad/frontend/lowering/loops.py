"""A `for` over any iterable: as one loop where its passes are alike, else with its first pass peeled, or unrolled."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import operator
from collections.abc import Callable, Iterator

import gast

from ...errors import NotStatic
from ...ir.nodes import ndim
from ..limits import TooLarge
from ..values import (
    RESULT,
    RETURNED,
    STOP,
    UNSET,
    Generator,
    Items,
    NotFixed,
    NotYetAssigned,
    Range,
    Term,
    Unusable,
    flags_down,
    uncatchable,
)
from . import iteration, joins
from .carrying import loop
from .conditionals import unless
from .state import Lowering

Pass = Callable[[Term], None]  # Lowers a loop's body for one item.

_MOST_UNROLLED = 16
_IN_USE = Unusable("a generator reads a variable that the loop over it assigns")


@contextlib.contextmanager
def looping(low: Lowering) -> Iterator[None]:
    frame = low.frame
    frame.loops += 1
    try:
        yield
    finally:
        frame.loops -= 1


def for_each(low: Lowering, site: gast.AST, source: Term, assigned: list[str], body: Pass, unroll: bool) -> None:
    """A short loop is unrolled if asked, or if its passes differ in their types."""
    source = iteration.iterator(low, source)
    if isinstance(source, Generator):
        _consume(low, site, source, assigned, body)
        return
    items, outer = dataclasses.replace(iteration.items_of(low, source)), low.unread
    low.unread += (items,)
    try:
        if items.known is not None or (unroll and iteration.positions(items, _MOST_UNROLLED) is not None):
            _unrolled(low, items, body)
        else:
            _rolled_if_possible(low, site, items, assigned, body, may_peel=True)
    finally:
        low.unread = outer


def _rolled_if_possible(
    low: Lowering, site: gast.AST, items: Items, assigned: list[str], body: Pass, may_peel: bool
) -> None:
    """Only the attempt at a loop can be taken back. The other ways emit into the current block, and are final."""
    over, go_back = items.over, low.way_back()
    assert over is not None
    firsts = {name: low.variables.get(name, UNSET) for name in assigned}
    blanks: dict[str, Term] = {
        name: first for name, first in firsts.items() if may_peel and (first is None or type(first) in (int, float))
    }
    try:
        return _rolled(low, site, items, assigned, body, blanks)
    except TooLarge:
        raise
    except NotStatic as refusal:
        has_none = type(refusal) is NotStatic and any(first is None for first in blanks.values())
        peels = may_peel and (has_none or isinstance(refusal, NotYetAssigned)) and low.externals.assumes_a_pass(over)
        is_short = iteration.positions(items, _MOST_UNROLLED) is not None
        if not (peels or is_short or (isinstance(refusal, NotFixed) and iteration.pin(low, items, _MOST_UNROLLED))):
            raise
    go_back()
    if not peels:
        return _unrolled(low, items, body)
    low.widths.pop((site, low.frame.path), None)
    _unrolled(low, Items(known=[items.at(over.start)]), body)
    rest = dataclasses.replace(items, over=Range(low.pure(operator.add, over.start, 1), over.stop))
    return unless(low, STOP, lambda: _rolled_if_possible(low, site, rest, assigned, body, may_peel=False))


def _rolled(
    low: Lowering, site: gast.AST, items: Items, assigned: list[str], body: Pass, blanks: dict[str, Term]
) -> None:
    """`blanks` are variables, as in `total = 0` or `previous = None`, that a first pass may give their types."""
    over = items.over
    assert over is not None

    def one_pass(index: Term) -> Term:
        body(items.at(index))
        ends = [(first, low.variables.get(name)) for name, first in blanks.items()]
        if any(last is not None if first is None else ndim(last) for first, last in ends):
            if low.externals.assumes_a_pass(over):
                raise NotYetAssigned("a variable changes its type in the first pass of a loop")
        return low.negated(low.variables[STOP])

    op = loop(low, site, over, assigned, one_pass)
    if over.reverse and op.blocks[0].yields[-1] is not True:
        low.block.ops.pop()
        raise NotStatic("a reversed loop is left early")


def _unrolled(low: Lowering, items: Items, body: Pass) -> None:
    known, frame, path = items.known, low.frame, low.frame.path
    indices = range(len(known)) if known is not None else iteration.positions(items, _MOST_UNROLLED)
    try:
        for k, i in enumerate(indices or ()):
            frame.path = (*path, k)  # Each pass has lists and loops of its own.
            items.known = known and known[k + 1 :]
            unless(low, STOP, lambda: body(items.at(i) if known is None else known[i]))  # noqa: B023
    finally:
        frame.path = path


def _consume(low: Lowering, site: gast.AST, source: Generator, assigned: list[str], body: Pass) -> None:
    """While a generator runs, the variables that its consumer assigns are on the heap."""
    frame, path, block, heap, count = low.frame, low.frame.path, low.block, low.heap, itertools.count()
    keys = {
        name: heap.allocate(name if name == RESULT else joins.hint(name), low.variables.get(name, UNSET))
        for name in assigned + _exits(site)
    }
    around = frame.variables = frame.variables | dict.fromkeys(assigned, _IN_USE)

    def take() -> None:
        frame.variables = around | {name: heap.cells[key] for name, key in keys.items()}

    def one_pass(item: Term) -> Term:
        take()
        frame.variables.update(flags_down())
        frame.path = (*path, next(count)) if low.block is block else path
        try:
            low.in_frame(frame, lambda: body(item))
            heap.cells.update({key: frame.variables.get(name, UNSET) for name, key in keys.items()})
            return frame.variables[STOP]
        finally:
            frame.variables, frame.path = around, path

    with uncatchable():
        source.run(one_pass)
    take()
    for key in keys.values():
        del heap.cells[key]


def _exits(site: gast.AST) -> list[str]:
    """The flags that the body of a loop may raise. A generator is left when the loop over it is."""
    if isinstance(site, gast.comprehension):
        return [STOP]
    may_leave = any(isinstance(node, (gast.Break, gast.Return, gast.Yield, gast.YieldFrom)) for node in gast.walk(site))
    return [STOP, RETURNED, RESULT] if may_leave else []
