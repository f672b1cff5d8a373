"""Loops over whole arrays, and when two of them can be one."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from .values import Indices, Stored

_MOST_WRITES = 3  # LLVM vectorises a loop only if it has few pairs of arrays to check for overlap.


class Sweep(NamedTuple):
    """Statements to run for each element of a shape. They write `writes` there, and add to the variables `totals`."""

    shape: tuple[str, ...]
    is_dense: bool
    statements: list[Callable[[Indices], None]]
    reads: tuple[tuple[Stored, bool], ...]
    writes: tuple[Stored, ...]
    totals: tuple[str, ...] = ()

    def joined(self, later: Sweep, are_equal: Callable[[str, str], bool]) -> Sweep | None:
        if len(self.shape) != len(later.shape) or not all(map(are_equal, self.shape, later.shape)):
            return None
        writes = tuple({array.pointer: array for array in self.writes + later.writes}.values())
        if len(writes) > _MOST_WRITES or self._disturbs(later) or later._disturbs(self):
            return None
        if self.is_dense != later.is_dense and len(self.shape) > 1:  # Short rows would slow the dense one down.
            return None
        statements, is_dense = self.statements + later.statements, self.is_dense and later.is_dense
        return Sweep(self.shape, is_dense, statements, self.reads + later.reads, writes, self.totals + later.totals)

    def _disturbs(self, other: Sweep) -> bool:
        """Whether this writes an element that `other` touches at other indices."""
        return any(
            array.group is target.group
            and (array.pointer, array.strides, is_aligned) != (target.pointer, target.strides, True)
            for target in self.writes
            for array, is_aligned in (*other.reads, *((array, True) for array in other.writes))
        )
