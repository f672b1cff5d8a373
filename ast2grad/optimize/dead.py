"""Dead code: what neither has an effect, nor may raise on the user's behalf, nor feeds something that does."""

from collections.abc import Sequence
from typing import Any

from ..analysis import effects
from ..ir.nodes import Block, Op, Value, values_in


def remove_dead(body: Block) -> bool:
    live = _live(body)
    changed = False
    for block in body.all_blocks():
        kept = [op for op in block.ops if op in live]
        changed |= len(kept) < len(block.ops)
        block.ops = kept
        for op in kept:
            if op.blocks and not live.issuperset(op.results):
                _drop_merges(op, [result in live for result in op.results])
                changed = True
    return changed


def _live(body: Block) -> set[Any]:
    pending: list[Any] = values_in(body.yields)
    merges: dict[Value, list[Any]] = {}
    for op in body.walk():
        if op.blocks:
            merges.update({value: own + values_in(sources) for own, sources in op.merges() for value in own})
        elif effects.has_effect(op) or (op.is_users and not effects.cannot_raise(op)):
            pending.append(op)
    live: set[Any] = set()
    while pending:
        if (item := pending.pop()) is None or item in live:
            continue
        live.add(item)
        if type(item) is Value:
            pending += [item.op or item.block.parent, *merges.get(item, ())]
        else:
            pending += [item.block.parent, *(item.controls() if item.blocks else item.operands())]
    return live


def _drop_merges(op: Op, keep: list[bool]) -> None:
    def kept(items: Sequence[Any]) -> list[Any]:
        return [item for item, is_kept in zip(items, keep) if is_kept] + list(items[len(keep) :])

    if op.is_loop:
        body = op.blocks[0]
        body.params = body.params[: len(body.params) - len(keep)] + kept(op.carried)
        op.args = (*op.header, *kept(op.inits))
    for block in op.blocks:
        block.yields = kept(block.yields)
    op.results = kept(op.results)
