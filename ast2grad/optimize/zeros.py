"""Skipping work on a zero adjoint.

After `if near: d = ... else: d = 0.0`, code that only scales `d` and adds it to things moves into the first arm.
"""

import math
import operator
from typing import Any

import numpy as np

from .. import runtime
from ..analysis import effects
from ..ir.nodes import ADD_AT, ADD_TO, IF, SUBTRACT_FROM, Block, Op, Value, ndim, values_in

_KEEP_ZERO = (
    operator.neg,
    runtime.over,
    runtime.over_pole,
    runtime.unbroadcast,
    np.sum,
    np.ndarray.sum,
    np.broadcast_to,
)
_ZERO_IF_EITHER = (runtime.times, runtime.matrix_product, runtime.sum_of_products)


def skip_zeros(body: Block) -> bool:
    changed, blocks = False, body.all_blocks()
    read_from_afar = {block.mirror for block in blocks}  # Their values must stay where the backward pass finds them.
    for block in [block for block in blocks[1:] if block not in read_from_afar]:
        place = max((k for k, op in enumerate(block.ops) if op.blocks), default=len(block.ops))
        if place + 1 < len(block.ops) and block.ops[place].target is IF:
            changed |= any(_sink(block, place, idle) for idle in (0, 1))
    return changed


def _sink(block: Block, place: int, idle: int) -> bool:
    branch, tail = block.ops[place], block.ops[place + 1 :]
    quiet, busy = branch.blocks[idle], branch.blocks[1 - idle]
    zeros = {result for result, source in zip(branch.results, quiet.yields) if type(source) is float and source == 0}
    same: dict[Value, Any] = dict(zip(branch.results, quiet.yields))  # What a value is when the idle arm is taken.
    if not zeros or not all(_is_idle(op, zeros, same) for op in tail):
        return False
    passed = [value for value in dict.fromkeys(values_in(block.yields)) if value.op in tail]
    if not all(value in same for value in passed):
        return False
    moved = Block(ops=tail)
    moved.substitute(dict(zip(branch.results, busy.yields)))
    busy.set_ops(busy.ops + tail)
    block.ops = block.ops[: place + 1]
    for value in passed:
        result = value.twin()
        result.op = branch
        branch.results.append(result)
        busy.yields.append(value)
        quiet.yields.append(same[value])
        block.yields = [result if each is value else each for each in block.yields]
    return True


def _is_idle(op: Op, zeros: set[Value], same: dict[Value, Any]) -> bool:
    """Whether `op` does nothing when `zeros` are zero. Its result joins `zeros` or `same` if it can."""
    are_zero = [type(arg) is Value and arg in zeros for arg in op.args]
    if op.is_users or effects.has_effect(op):
        return not op.is_users and op.target in (ADD_TO, SUBTRACT_FROM, ADD_AT) and are_zero[2]
    is_scaled = op.target in (operator.mul, operator.truediv) and any(
        type(x) is float and 0 < abs(x) < math.inf for x in op.args
    )
    if op.target in _ZERO_IF_EITHER or (is_scaled and op.target is operator.mul):
        is_zero = any(are_zero)
    elif op.target in (operator.add, operator.sub):
        is_zero, first = all(are_zero), op.args[0]
        if are_zero[1] and not ndim(op.result) and (first in same or getattr(first, "op", None) not in op.block.ops):
            same[op.result] = same.get(first, first)
    else:
        is_zero = (op.target in _KEEP_ZERO or is_scaled) and are_zero[0]
    if is_zero:
        zeros.add(op.result)
    return True
