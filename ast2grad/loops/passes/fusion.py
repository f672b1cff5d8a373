"""Making one loop of two that share an array. Outer loops go first, so that rows are used while they are in cache.

A loop moves up to join an earlier one. What it needs of the statements between them moves up too, ahead of both.
Loops over rows may also differ by a few passes, or one may lag a few passes behind, as around a stencil.
"""

from __future__ import annotations

import math

from ..dependence import Distance, Effects, are_apart, carried, distance
from ..expressions import Expr, known
from ..sizes import is_short
from ..statements import Block, Check, For, If, Procedure, Statement, has_loop, substitute
from .vectors import is_plain

_FARTHEST = 200  # Statements to look back over.
_LONGEST_LAG = 8


def fuse_loops(procedure: Procedure) -> None:
    _fuse_in(procedure.body, procedure.is_for_threads)


def _fuse_in(block: Block, is_for_threads: bool) -> None:
    fuser = _Fuser(is_for_threads)
    for may_lag in (False, True):
        count = math.inf
        while 1 < (loops := sum(isinstance(statement, For) for statement in block)) < count:
            block[:], count = fuser.fused(block, may_lag), loops  # One that has grown may share arrays with more.
    for statement in block:
        for inner in statement.blocks():
            _fuse_in(inner, is_for_threads)


def in_step(block: Block) -> Block | None:
    """The block with all its long loops as one, whether or not that would vectorise. None if they cannot be."""
    joined = _Jammer(is_for_threads=False).fused(block, may_lag=False)
    return joined if sum(not is_short(statement) for statement in joined) == 1 else None


def _depends(later: Effects, earlier: Effects) -> bool:
    if not earlier.outputs.isdisjoint(later.uses):
        return True
    return any(not are_apart(a, b, earlier.inner | later.inner) for a, b in earlier.conflicts(later))


def _arrays(effects: Effects) -> set[object]:
    return {access.buffer for accesses in effects.accesses.values() for access in accesses if access.buffer.shape}


def _has_rows(loop: For) -> bool:
    return not all(map(is_short, loop.body))


class _Fuser:
    def __init__(self, is_for_threads: bool) -> None:
        self._is_for_threads, self._may_lag = is_for_threads, False
        self._done: Block = []
        self._effects: dict[Statement, Effects] = {}
        self._vectorises: dict[For, bool] = {}
        self._guards: set[Statement] = set()  # The branches that keep a former loop's body to its own passes.

    def fused(self, block: Block, may_lag: bool) -> Block:
        self._done, self._may_lag = [], may_lag
        for statement in block:
            if statement not in self._effects:
                self._effects[statement] = Effects([statement])
            is_eligible = isinstance(statement, For) and (not may_lag or _has_rows(statement))
            if not (is_eligible and isinstance(statement, For) and self._join(statement)):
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
            if not is_needed and isinstance(earlier, For) and (lag := self._lag(earlier, loop)) is not None:
                self._append(earlier, loop, lag)
                self._effects[earlier] = Effects([earlier])
                done[place:] = [*reversed(needed), *[each for each in done[place:] if each not in needed]]
                return True
            if is_needed or isinstance(earlier, Check) or _depends(own, effects):
                needed.append(earlier)
                needs.add(effects)
        return False

    def _lag(self, first: For, second: For) -> int | None:
        """By how many passes the second loop is to follow the first, if they are to be one."""
        slack = _LONGEST_LAG if self._may_lag and _has_rows(first) else 0
        excess = known(second.index.count - first.index.count)
        if excess is None or abs(excess) > slack:
            return None
        if _arrays(self._effects[first]).isdisjoint(_arrays(self._effects[second])):
            return None
        is_innermost = not has_loop(first.body) and not has_loop(second.body)
        if is_innermost and self._would_vectorise(first) != self._would_vectorise(second):
            return None
        if (gaps := self._gaps(first, second)) is None:
            return None
        lag = max(gaps, default=0) if slack else 0
        keeps_passes_apart = is_innermost or self._is_for_threads
        if abs(lag) > slack or any(gap > lag or (gap < lag and keeps_passes_apart) for gap in gaps):
            return None
        return lag

    def _gaps(self, first: For, second: For) -> set[int] | None:
        """The distances between the passes of each that must keep their order, if all are known."""
        earlier, later = self._effects[first], self._effects[second]
        inner = earlier.inner | later.inner
        gaps = {distance(a, b, (first.index, second.index), inner) for a, b in earlier.conflicts(later)}
        return None if Distance.UNKNOWN in gaps else {gap for gap in gaps if isinstance(gap, int)}

    def _append(self, first: For, second: For, lag: int) -> None:
        index, counts = first.index, (first.index.count, second.index.count)
        overhang = (known(counts[1] - counts[0]) or 0) + lag
        lead = max(-lag, 0)
        index.count = counts[0] + lead + max(overhang, 0)
        substitute(first.body, {index: index - lead} if lead else {})
        substitute(second.body, {second.index: index - lead - lag})
        bodies = zip((first.body, second.body), (lead, lead + lag), counts)
        first.body = []
        for body, start, count in bodies:
            is_whole = not start and count is index.count
            for statement in body if is_whole else self._guarded(body, (index >= start) & (index - start < count)):
                last = first.body[-1] if first.body else None
                if isinstance(last, If) and isinstance(statement, If) and self._have_one_guard(last, statement):
                    last.then += statement.then
                else:
                    first.body.append(statement)

    def _have_one_guard(self, a: If, b: If) -> bool:
        return a.condition is b.condition and self._guards.issuperset((a, b))

    def _guarded(self, body: Block, condition: Expr) -> Block:
        if all(statement in self._guards for statement in body):
            return body
        self._guards.add(guard := If(condition, body))
        return [guard]

    def _would_vectorise(self, loop: For) -> bool:
        """Updates that commute are no obstacle if a gather can take their place."""
        if loop not in self._vectorises:
            pairs = carried(loop, self._effects[loop])
            self._vectorises[loop] = is_plain(loop) and all(
                a.commutes and b.commutes and self._effects[loop].is_direct(a, loop.index) for a, b in pairs
            )
        return self._vectorises[loop]


class _Jammer(_Fuser):
    def _lag(self, first: For, second: For) -> int | None:
        excess, gaps = known(second.index.count - first.index.count), self._gaps(first, second)
        if is_short(first) or is_short(second) or excess is None or gaps is None:
            return None
        lag = max([0, *gaps])
        return lag if max(lag, abs(excess)) <= _LONGEST_LAG else None
