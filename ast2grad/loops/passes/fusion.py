"""Making one loop of two that have the same count and share an array. Outer loops go first, so rows stay in cache.

A loop moves up to join an earlier one. What it needs of the statements between them moves up too, ahead of both.
"""

from __future__ import annotations

import math

from ..dependence import Distance, Effects, carried, distance
from ..statements import Block, Check, For, Procedure, Statement, has_loop, substitute
from .vectors import is_plain

_FARTHEST = 200  # Statements to look back over.


def fuse_loops(procedure: Procedure) -> None:
    _fuse_in(procedure.body)


def _fuse_in(block: Block) -> None:
    fuser, count = _Fuser(), math.inf
    while 1 < (loops := sum(isinstance(statement, For) for statement in block)) < count:
        block[:], count = fuser.fused(block), loops  # A loop that has grown may now share an array with another.
    for statement in block:
        for inner in statement.blocks():
            _fuse_in(inner)


def _depends(later: Effects, earlier: Effects) -> bool:
    return not earlier.outputs.isdisjoint(later.uses) or any(earlier.conflicts(later))


def _arrays(effects: Effects) -> set[object]:
    return {access.buffer for accesses in effects.accesses.values() for access in accesses if access.buffer.shape}


class _Fuser:
    def __init__(self) -> None:
        self._done: Block = []
        self._effects: dict[Statement, Effects] = {}
        self._vectorises: dict[For, bool] = {}

    def fused(self, block: Block) -> Block:
        self._done = []
        for statement in block:
            if statement not in self._effects:
                self._effects[statement] = Effects([statement])
            if not (isinstance(statement, For) and self._join(statement)):
                self._done.append(statement)
        return self._done

    def _join(self, loop: For) -> bool:
        own, done = self._effects[loop], self._done
        needed: Block = []
        needs = Effects([])
        for place in range(len(done))[: -_FARTHEST - 1 : -1]:
            earlier = done[place]
            effects = self._effects[earlier]
            if effects.is_barrier or own.is_barrier:
                return False
            is_needed = _depends(needs, effects)
            if not is_needed and isinstance(earlier, For) and self._should_join(earlier, loop):
                substitute(loop.body, {loop.index: earlier.index})
                earlier.body += loop.body
                self._effects[earlier] = Effects([earlier])
                done[place:] = [*reversed(needed), *[each for each in done[place:] if each not in needed]]
                return True
            if is_needed or isinstance(earlier, Check) or _depends(own, effects):
                needed.append(earlier)
                needs.add(effects)
        return False

    def _should_join(self, first: For, second: For) -> bool:
        earlier, later = self._effects[first], self._effects[second]
        if first.index.count is not second.index.count or _arrays(earlier).isdisjoint(_arrays(later)):
            return False
        is_innermost = not has_loop(first.body) and not has_loop(second.body)
        if is_innermost and self._would_vectorise(first) != self._would_vectorise(second):
            return False
        inner = earlier.inner | later.inner
        for a, b in earlier.conflicts(later):
            gap = distance(a, b, (first.index, second.index), inner)
            if gap is Distance.UNKNOWN or (isinstance(gap, int) and (gap > 0 or (gap and is_innermost))):
                return False
        return True

    def _would_vectorise(self, loop: For) -> bool:
        """Updates that commute are no obstacle if a gather can take their place."""
        if loop not in self._vectorises:
            pairs = carried(loop, self._effects[loop])
            self._vectorises[loop] = is_plain(loop) and all(
                a.commutes and b.commutes and self._effects[loop].is_direct(a, loop.index) for a, b in pairs
            )
        return self._vectorises[loop]
