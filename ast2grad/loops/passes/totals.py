"""Adding up in a cell what a loop adds to one element of an array, so that the sum can be vectorised."""

from __future__ import annotations

from ..dependence import Access, Effects, are_apart
from ..expressions import Var, const
from ..ranges import is_certain
from ..statements import Allocate, Block, Buffer, For, If, Load, Place, Procedure, Store, blocks_in, has_loop, identity
from .vectors import is_plain


def keep_totals_in_cells(procedure: Procedure) -> None:
    for block in blocks_in(procedure.body):
        block[:] = [each for loop in block for each in (_with_cells(loop) if isinstance(loop, For) else [loop])]


def _with_cells(loop: For) -> Block:
    sums = [each for each in loop.body if isinstance(each, Store) and each.commutes and each.operator == "add"]
    sums = [each for each in sums if each.place.subscripts and loop.index not in each.place.offset.free]
    if not sums or has_loop(loop.body) or not is_plain(loop):
        return [loop]
    effects, cells = Effects([loop]), dict[Place, Buffer]()
    for store in sums:
        place = store.place
        if place.buffer in effects.inner or any(at.free & effects.inner for at in place.subscripts):
            continue
        others = [each for each in effects.accesses[place.buffer.region] if not each.commutes or each.operator != "add"]
        if all(are_apart(Access(*place, True), other, effects.inner) for other in others):
            store.place = cells.setdefault(place, Buffer(f"{place.buffer.name}_total", store.value.dtype))[()]
    before: Block = []
    after: Block = []
    for place, cell in cells.items():
        total = Var(cell.name, cell.element)
        before += [Allocate(cell), Store(cell[()], const(identity("add", cell.element), cell.element))]
        after += [Load(total, cell[()]), Store(place, total, "add", commutes=True)]
    has_run = loop.index.count > 0
    return [*before, loop, *([If(has_run, after)] if after and not is_certain(has_run) else after)]
