"""Loops over whole arrays, and when two of them can be one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from .code import Code, moved
from .values import Indices, Stored

_MOST_WRITES = 6  # More streams than this outrun the processor's prefetching.
_WIDEST_MARGIN = 4

Statement = Callable[[Indices], None]
Margins = tuple[tuple[int, int], ...]  # For each axis, how many elements a slice leaves out at its start and its end.


class Patches(NamedTuple):
    """Writes to slices of one array, from sources that do not read it. A statement takes indices into that array."""

    array: Stored
    writes: tuple[tuple[Margins, Statement], ...]

    def followed_by(self, later: Patches | None) -> Patches | None:
        return Patches(self.array, self.writes + later.writes) if later and later.array == self.array else None

    def write(self, code: Code, over: Callable[[Sequence[str]], AbstractContextManager[list[str]]]) -> None:
        """Visit each element once. Those that every slice covers need no tests, so their loop vectorises."""
        *shape, length = self.array.shape
        axes = zip(*[margins for margins, _ in self.writes])
        *common, (before, after) = [(max(each[0] for each in axis), max(each[1] for each in axis)) for axis in axes]
        with over(shape) as outer:
            count = code.let("count", f"max({moved(length, -before - after)}, 0)")
            if test := _covers(common, outer, shape):
                count = code.assign("count", f"nk.where({test}, {count}, 0)")
            with over([count]) as (k,):
                for _, statement in self.writes:
                    statement([*outer, moved(k, before)])
            with code.block(f"for {(j := code.name('edge'))} in range({length} - {count})"):
                at = [*outer, code.assign("k", f"nk.where({j} < {before}, {j}, {j} + {count})")]
                for margins, statement in self.writes:
                    test = _covers(margins, at, self.array.shape)
                    with code.block(f"if {test}") if test else code.inside(code.gap()):
                        statement(at)


def _covers(margins: Sequence[tuple[int, int]], indices: Indices, shape: Sequence[str]) -> str:
    tests = [
        test
        for (before, after), k, length in zip(margins, indices, shape)
        for test in [f"({k} >= {before})"] * bool(before) + [f"({k} < {moved(length, -after)})"] * bool(after)
    ]
    return " & ".join(tests)


def margins_of(parts: Sequence[object]) -> Margins | None:
    """For slices that trim only a few elements off each axis."""
    margins = []
    for part in parts:
        if type(part) is not slice or not all(x is None or type(x) is int for x in (part.start, part.stop, part.step)):
            return None
        margins.append((part.start or 0, -(part.stop or 0)))
        if part.step not in (None, 1) or part.stop == 0 or not all(0 <= n <= _WIDEST_MARGIN for n in margins[-1]):
            return None
    return tuple(margins)


class Sweep(NamedTuple):
    """Statements to run for each element of a shape. They write `writes` there, and add to the variables `totals`.

    `patches` is another way to do the same, where there is one. With no statements it is the only way.
    """

    shape: tuple[str, ...]
    is_dense: bool
    statements: list[Statement]
    reads: tuple[tuple[Stored, bool], ...]
    writes: tuple[Stored, ...]
    totals: tuple[str, ...] = ()
    patches: Patches | None = None

    def joined(self, later: Sweep, are_equal: Callable[[str, str], bool]) -> Sweep | None:
        patches = self.patches and self.patches.followed_by(later.patches)
        writes = tuple({array.pointer: array for array in self.writes + later.writes}.values())
        if not self._runs_beside(later, are_equal) or len(writes) > _MOST_WRITES:
            return patches and Sweep(patches.array.shape, False, [], (), (), (), patches)
        statements, is_dense = self.statements + later.statements, self.is_dense and later.is_dense
        reads, totals = self.reads + later.reads, self.totals + later.totals
        return Sweep(self.shape, is_dense, statements, reads, writes, totals, patches)

    def _runs_beside(self, later: Sweep, are_equal: Callable[[str, str], bool]) -> bool:
        if (
            not self.statements
            or len(self.shape) != len(later.shape)
            or not all(map(are_equal, self.shape, later.shape))
        ):
            return False
        if self.is_dense != later.is_dense and len(self.shape) > 1:  # Short rows would slow the dense one down.
            return False
        return not self._disturbs(later) and not later._disturbs(self)

    def _disturbs(self, other: Sweep) -> bool:
        """Whether this writes an element that `other` touches at other indices."""
        return any(
            array.group is target.group
            and (array.pointer, array.strides, is_aligned) != (target.pointer, target.strides, True)
            for target in self.writes
            for array, is_aligned in (*other.reads, *((array, True) for array in other.writes))
        )
