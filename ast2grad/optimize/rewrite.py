"""Replacing operations one by one, in program order."""

from collections.abc import Callable
from typing import Any

from ..ir.builder import Builder
from ..ir.nodes import Block, Op, Value
from ..support import trees

# Returns None to keep the operation, or what stands for each of its results, having emitted whatever that takes.
Visitor = Callable[[Builder, Op], list[Any] | None]


def rewrite(body: Block, visit: Visitor) -> bool:
    replacements: dict[Value, Any] = {}
    builder, changed = Builder(body), False

    def current(leaf: object) -> object:
        return replacements.get(leaf, leaf) if type(leaf) is Value else leaf

    def run(block: Block) -> None:
        nonlocal changed
        ops, block.ops = block.ops, []
        for op in ops:
            if replacements and not replacements.keys().isdisjoint(op.operands()):
                op.args, op.kwargs = trees.map_leaves(current, (op.args, op.kwargs))
            for inner in op.blocks:
                run(inner)
            builder.block, builder.position, builder.is_users = block, op.position, False
            mark = len(block.ops)
            results = visit(builder, op)
            if results is None:
                del block.ops[mark:]
                block.ops.append(op)
                continue
            changed = True
            for new_op in block.ops[mark:]:  # An analysis made before this pass may have named a value since replaced.
                new_op.args = trees.map_leaves(current, new_op.args)
            for old, new in zip(op.results, results):
                replacements[old] = new
                if type(new) is Value and not new.name:
                    new.name = old.name
        block.yields = trees.map_leaves(current, block.yields)

    run(body)
    return changed
