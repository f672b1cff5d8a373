"""Loop-invariant motion. Only what cannot raise moves, since the loop may make no pass at all."""

from ..analysis import effects
from ..analysis.aliases import Aliases
from ..ir.nodes import DIM, Block, Op
from .common import is_shareable


def hoist_invariants(body: Block) -> bool:
    aliases, changed = Aliases(body), False
    for block in reversed(body.all_blocks()):
        ops: list[Op] = []
        for op in block.ops:
            if op.is_loop and (moved := _invariants(op.blocks[0], aliases)):
                op.blocks[0].ops = [inner for inner in op.blocks[0].ops if inner not in moved]
                ops += moved
                changed = True
            ops.append(op)
        block.set_ops(ops)
    return changed


def _invariants(loop: Block, aliases: Aliases) -> dict[Op, None]:
    fixed: dict[Op, None] = {}
    for op in loop.ops:
        is_pure = not op.blocks and not effects.has_effect(op) and effects.cannot_raise(op)
        if is_pure and all(value.block is not loop or value.op in fixed for value in op.operands()):
            if not any(map(aliases.is_written, effects.read(op))) and is_shareable(op, aliases):
                fixed[op] = None
    # A view costs next to nothing, and reads better beside its use. It moves only for the sake of something else.
    wanted: set[Op | None] = set()
    for op in reversed(fixed):
        is_view = effects.base_of(op.result) is not None or (op.target is DIM and op.args[0].op in fixed)
        if op in wanted or not is_view:
            wanted.update([op, *(value.op for value in op.operands())])
    return {op: None for op in fixed if op in wanted}
