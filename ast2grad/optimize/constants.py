"""Constant folding: `2.0 * 3` becomes `6.0`, and an `if` on a constant becomes its arm."""

from typing import Any

from ..analysis import effects
from ..ir.builder import Builder, folded
from ..ir.nodes import IF, Block, Op, Value, is_mutable, is_numeric
from .rewrite import rewrite


def fold_constants(body: Block) -> bool:
    return rewrite(body, _fold)


def _fold(builder: Builder, op: Op) -> list[Any] | None:
    if op.target is IF and type(op.args[0]) is not Value:
        arm = op.blocks[0 if op.args[0] else 1]
        for inner in arm.ops:
            builder.append(inner)
        return arm.yields
    makes_number = len(op.results) == 1 and is_numeric(op.results[0]) and not is_mutable(op.results[0])
    if not makes_number or not callable(op.target) or effects.has_effect(op) or op.operands():
        return None
    number = folded(op.target, op.args, op.kwargs)
    return None if number is None else [number]
