"""Where an integer or a slice points along one axis."""

from __future__ import annotations

from ...loops.expressions import ONE, ZERO, Expr, Index, apply, known, select, substituted
from ...loops.ranges import greater, least, lesser
from ..signals import Assumption
from .writer import Writer


def range_length(start: Expr, stop: Expr, step: Expr) -> Expr:
    """Or something negative, for an empty range."""
    return (stop - start) * step if known(step) in (1, -1) else -apply("floordiv", start - stop, step)


def _from_either_end(index: Expr, length: Expr) -> Expr:
    if least(index) >= 0:
        return index
    return index + length if least(-index) > 0 else select(index < 0, index + length, index)


def position(w: Writer, index: Expr, length: Expr, is_conditional: bool = False) -> Expr:
    """A subscript that is known to be in bounds. One that follows a loop is left as it is, for the passes to read."""
    loops = [each for each in index.free if isinstance(each, Index)]
    first = known(substituted(index, dict.fromkeys(loops, ZERO)))
    if loops and Assumption.SUBSCRIPTS in w.assumed and least(index) < 0 and least(-index) < 0:
        if is_conditional or first is None or first >= 0:
            w.code.assume(apply("within", index, length), Assumption.SUBSCRIPTS)
            return index
    place = _from_either_end(index, length)
    place = w.code.let("at", place) if place not in (index, index + length) else place
    w.code.require(apply("within", place, length))
    return place


def span(w: Writer, part: slice, length: Expr) -> tuple[Expr, Expr, Expr]:
    """The first place of a slice, its count and its step."""
    start, stop, step = (None if x is None else w.integer(x) for x in (part.start, part.stop, part.step))
    step = step or ONE
    if not known(step):  # Its sign would decide what the ends mean.
        w.code.require(step > 0)
    if (known(step) or 1) < 0:
        lowest, ends = -ONE, (length - 1, -ONE)
    else:
        lowest, ends = ZERO, (ZERO, length)
        if inside := _assumed_inside(w, start or ZERO, stop or length, length):
            return inside[0], range_length(*inside, step), step
    first, last = (
        end if x is None else lesser(greater(_from_either_end(x, length), lowest), length + lowest)
        for x, end in zip((start, stop), ends)
    )
    return first, greater(range_length(first, last, step), 0), step


def _assumed_inside(w: Writer, start: Expr, stop: Expr, length: Expr) -> tuple[Expr, Expr] | None:
    """The ends of a slice, if they can be taken to need no clipping."""
    is_trim = all(end is length or known(end) is not None for end in (start, stop))
    assumption = Assumption.TRIMS if is_trim else Assumption.SLICES
    first, last = (end + length if least(-end) > 0 else end for end in (start, stop))
    gaps = first, last - first, length - last
    if assumption not in w.assumed or any(least(-gap) > 0 for gap in gaps):
        return None
    for gap in gaps:
        w.code.assume(gap >= 0, assumption)
    return first, last
