"""Branches that may be the test of a hand-written cache, such as `if not np.allclose(x, self.last_x)`.

Only the interpreter can tell whether such a test has just skipped the code that computed a kept result. So the compiler
must not hide the branch, neither by compiling its stores nor by leaving it out.
"""

from __future__ import annotations

import operator
from collections.abc import Container

import numpy as np

from ..ir.nodes import Value, values_in
from ..ir.types import Numeric
from ..rules.constants import SAME_IF

_FURTHEST = 8  # Operations between the comparison and the branch.


def may_test_a_cache(condition: Value, arguments: Container[Value]) -> bool:
    """Whether a condition measures a number against one that was read from outside, and is not among `arguments`."""
    layer, seen = [condition], set()
    for _ in range(_FURTHEST):
        ops = {value.op for value in layer if value.op} - seen
        seen |= ops
        for op in ops:
            is_measure = id(op.target) in SAME_IF or op.target in (operator.sub, np.subtract)
            if is_measure and any(_is_kept(value, arguments) for value in op.operands()):
                return True
        layer = [value for op in ops for value in values_in((op.args, [block.yields for block in op.blocks]))]
    return False


def _is_kept(value: Value, arguments: Container[Value]) -> bool:
    while value.op and not value.op.blocks and len(value.op.operands()) == 1:  # A part, a copy or a rounding of it.
        value = value.op.operands()[0]
    kind = getattr(value.type, "element", value.type)
    is_input = value.owner is not None and value.owner.parent is None
    return is_input and isinstance(kind, Numeric) and kind.may_be("fc") and value not in arguments
