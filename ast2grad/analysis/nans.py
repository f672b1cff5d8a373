"""Where a NaN could change a function's result without showing in it."""

import operator
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from .. import runtime
from ..ir.nodes import DIM, LIST, REPEAT, Op, Value, values_in
from ..rules.registry import Form
from . import effects
from .activity import number_type, reached
from .aliases import Aliases

_PASS_IT_ON = (
    *(operator.add, operator.sub, operator.mul, operator.truediv, operator.neg, operator.getitem, np.where),
    *(runtime.times, runtime.over, runtime.over_pole, runtime.substitute, LIST, REPEAT, DIM, len),
)


def may_hide_a_nan(aliases: Aliases) -> Callable[[Value], bool]:
    """Whether a value reaches a comparison, a maximum, an argument's memory or the like.

    A NaN in any other is in the result, or else is discarded.
    """
    node = aliases.node_of
    back: dict[Value, list[Value]] = defaultdict(list)
    hiding = [param for param in aliases.body.params if aliases.is_written(param)]
    for op in aliases.start:
        for own, sources in op.merges():
            for value in own:
                back[node(value)] += map(node, own + values_in(sources))
        if op.blocks:
            hiding += op.controls()
        elif not _passes_it_on(op):
            hiding += op.operands()
        elif op.target not in (DIM, len):
            for target in (*op.results, *values_in(effects.written(op))):
                back[node(target)] += map(node, op.operands())
            hiding += values_in(op.args[0]) if op.target is np.where else []
    found = reached(map(node, hiding), back)
    return lambda value: node(value) in found


def _passes_it_on(op: Op) -> bool:
    record, target = effects.primitive_of(op), effects.written(op)
    is_linear = target is not None or op.target in _PASS_IT_ON or (record is not None and record.form is Form.LINEAR)
    kinds = list(map(number_type, [*op.results, *values_in(target)]))
    return op.target in (DIM, len) or (is_linear and all(kind and kind.is_always("fc") for kind in kinds))
