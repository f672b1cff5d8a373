"""Giving each allocation its memory: the machine's stack if it is small, and otherwise a slot of the frame.

Arrays that are not in use at the same time share a slot, unless their addresses are kept in variables.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from ..expressions import ADDRESS, Expr, Var, known
from ..statements import Allocate, Bind, Block, Buffer, Let, Procedure, Statement, Store, walk

_MOST_LOCAL_BYTES, _MOST_RECURSIVE_BYTES = 2**16, 2**8  # A thread's stack may be as small as 512 KB.


def assign_slots(procedure: Procedure, first: int) -> int:
    assigner = _Assigner(procedure, first)
    assigner.block(procedure.body)
    return assigner.count


class _Assigner:
    def __init__(self, procedure: Procedure, first: int) -> None:
        self.count, self._local_bytes = first, 0
        self._free: dict[bool, list[int]] = {False: [], True: []}  # Apart for constant sizes, which are smaller.
        self._most_local_bytes = _MOST_RECURSIVE_BYTES if procedure.is_recursive else _MOST_LOCAL_BYTES
        self._regions: dict[int, object] = defaultdict(object)
        self._pointers: dict[Var, set[Buffer]] = {}  # The origins that each is computed from.
        for each in walk(procedure.body):
            if isinstance(each, (Let, Bind)):
                self._pointers[each.var if isinstance(each, Let) else each.buffer] = self._origins(each.inputs())
        kept = [each.value for each in walk(procedure.body) if isinstance(each, Store) and each.value.dtype == ADDRESS]
        self._escaping = self._origins([*kept, *procedure.results])

    def _origins(self, exprs: Iterable[Expr]) -> set[Buffer]:
        variables = frozenset[Var]().union(*[expr.free for expr in exprs])
        direct = {each.origin for each in variables if isinstance(each, Buffer)}
        return direct.union(*[self._pointers.get(each, ()) for each in variables])

    def _used_by(self, statement: Statement) -> set[Buffer]:
        return self._origins(expr for each in walk([statement]) for expr in each.inputs())

    def _new(self, count: int) -> int:
        self.count += count
        return self.count - count

    def _free_for(self, allocation: Allocate) -> list[int]:
        return self._free[known(allocation.buffer.size) is not None]

    def _stays_local(self, allocation: Allocate) -> bool:
        buffer = allocation.buffer
        if not allocation.is_small:
            return False
        self._local_bytes += (known(buffer.byte_count) or 0) if buffer.shape else 0
        return not buffer.shape or self._local_bytes <= self._most_local_bytes

    def block(self, block: Block) -> None:
        sharing: dict[Buffer, Allocate] = {}
        for each in block:
            if isinstance(each, Allocate) and not self._stays_local(each):
                if each.buffer in self._escaping or each.held or each.outlives:
                    each.slot = self._new(1 + len(each.held))
                else:
                    sharing[each.buffer] = each
        rest = [each for each in block if not (isinstance(each, Allocate) and each.buffer in sharing)]
        uses = [self._used_by(statement).intersection(sharing) if sharing else set() for statement in rest]
        last = {buffer: place for place, used in enumerate(uses) for buffer in used}
        block.clear()
        for place, statement in enumerate(rest):
            used = [sharing[buffer] for buffer in sorted(uses[place], key=lambda each: each.serial)]
            for allocation in used:
                if allocation.slot is None:
                    free = self._free_for(allocation)
                    allocation.slot = free.pop(free.index(min(free))) if free else self._new(1)
                    allocation.buffer.region = self._regions[allocation.slot]
                    block.append(allocation)
            block.append(statement)
            for inner in statement.blocks():
                self.block(inner)
            for allocation in used:
                if allocation.slot is not None and last[allocation.buffer] == place:
                    self._free_for(allocation).append(allocation.slot)
