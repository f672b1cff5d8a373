"""Swapping two nested loops, so that the inner one goes the way that more of its arrays lie in memory."""

from __future__ import annotations

from ..expressions import Index, known, linear_in
from ..sizes import SHORT
from ..statements import Block, For, Load, Procedure, Store, has_loop, walk
from .vectors import runs_in_any_order


def interchange_loops(procedure: Procedure) -> None:
    for outer in walk(procedure.body):
        if isinstance(outer, For) and len(outer.body) == 1 and isinstance(inner := outer.body[0], For):
            is_rectangle = outer.index not in inner.index.count.free and not has_loop(inner.body)
            if is_rectangle and (known(outer.index.count) or SHORT) >= SHORT:
                if _jumps(inner.body, outer.index) < _jumps(inner.body, inner.index) and runs_in_any_order(outer):
                    outer.index, inner.index = inner.index, outer.index


def _jumps(body: Block, index: Index) -> int:
    """The accesses that do not go to neighbouring elements on neighbouring passes. A store counts twice."""
    count = 0
    for access in walk(body):
        if isinstance(access, (Load, Store)):
            line = linear_in(access.place.offset, index)
            count += (not line or known(line[0]) not in (-1, 0, 1)) * (1 + isinstance(access, Store))
    return count
