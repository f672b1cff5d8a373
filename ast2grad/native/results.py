"""What a caller could tell about a result, had a kernel made it: its memory order, and whether it is a view.

Kernels lay new arrays out in C's order, while NumPy follows the operands. The order decides, for one, whether `ravel`
gives a view. So an operation stays in NumPy if its result is returned and NumPy may give it another order.
"""

from __future__ import annotations

import operator

import numpy as np

from .. import runtime
from ..analysis import effects
from ..analysis.aliases import Aliases, kept_by
from ..analysis.shapes import Shapes
from ..analysis.views import RESHAPES, depends_on_strides
from ..ir import inference
from ..ir.nodes import Op, Value, is_list, is_mutable, ndim, values_in
from .groups import READ_ONLY, viewed
from .lowering import callee_of, refusal
from .lowering.elementwise import CHAINED

_PERMUTING = (
    np.transpose,
    np.swapaxes,
    np.ndarray.swapaxes,
    np.moveaxis,
    runtime.einsum_one,
    runtime.einsum_two,
    np.broadcast_to,
)
_PRODUCTS = (operator.matmul, np.matmul, np.dot, np.ndarray.dot, np.outer, np.linalg.solve, np.linalg.inv)


class Results:
    """`left_to_numpy` gives a reason for each such operation. It holds if the `params` listed are in C's order."""

    def __init__(self, aliases: Aliases, returned: object) -> None:
        self._aliases = aliases
        self._merged = {v: values_in(sources) for op in aliases.start for own, sources in op.merges() for v in own}
        pending = [value for value in values_in(returned) if is_mutable(value)]
        unsure = [op for op in aliases.start if op.target in RESHAPES and depends_on_strides(aliases, op.result)]
        pending += [op.result for op in unsure]  # Their sources must have NumPy's order too.
        self.left_to_numpy = dict.fromkeys(unsure, "a reshape that may be a view of an array that is written to")
        self.params: list[int] = []
        others = self._in_other_orders() if pending else set()
        for value in pending:
            op = value.op
            is_view = op is not None and viewed(op) is not None
            if op and is_view and op.target in (*RESHAPES, *READ_ONLY) and self._is_shared(value):
                self.left_to_numpy[op] = "a returned array that may be a view"
            elif op and not is_view and not op.blocks and value in others and not is_list(value):
                self.left_to_numpy[op] = "a returned array that may not be in C's order"
            sources = [op.args[0]] if op and is_view else self._sources(value)
            new = [source for source in dict.fromkeys(sources) if source not in pending]
            pending += new
        used = {source for value in pending if value.op for source in self._sources(value)}
        self.params = [k for k, param in enumerate(aliases.body.params) if param in used and ndim(param) > 1]

    def _sources(self, value: Value) -> list[Value]:
        """The arrays, or lists of them, whose order that of `value` may follow."""
        op = value.op
        if value in self._merged:
            return [source for source in self._merged[value] if is_mutable(source)]
        if is_list(value):
            uses = [use for use in (op, *self._aliases.uses[value]) if isinstance(use, Op)]
            return [item for use in uses for item in kept_by(use) if ndim(item) > 1]
        if op is None or ndim(value) < 2 or op.target is np.ndarray.copy:
            return []
        if (op.target in _PRODUCTS and ndim(value) == 2) or (op.target is np.array and not ndim(op.args[0])):
            return []
        return [operand for operand in op.operands() if is_list(operand) or ndim(operand) > 1]

    def _in_other_orders(self) -> set[Value]:
        made = [result for op in self._aliases.start for result in op.results]
        values = [value for value in (*made, *self._merged) if is_list(value) or ndim(value) > 1]
        found, shapes = {value for value in values if value.op and _permutes(value.op)}, Shapes(self._aliases.body)

        def follows(value: Value) -> bool:
            sources = self._sources(value)
            if value.op and value.op.target in CHAINED:  # Where operands disagree, C's order wins.
                if any(source not in found and shapes.same(source, value) for source in sources):
                    return False
            return not found.isdisjoint(sources)

        while found and (new := [value for value in values if value not in found and follows(value)]):
            found.update(new)
        return found

    def _is_shared(self, view: Value) -> bool:
        """Whether the caller may have another way to the memory of a view. Not so for a loop's own temporary."""
        base = effects.base_of(view)
        is_temporary = base and base.op and not viewed(base.op) and self._aliases.uses[base] == [view.op]
        return not is_temporary


def _permutes(op: Op) -> bool:
    if (
        not op.blocks and not is_list(op.results[0]) and (refusal(op) or callee_of(op))
    ):  # Who knows what order Python gives it?
        return True
    if op.target is operator.getitem:
        return type(op.args[1]) is tuple and not inference.is_basic(op.args[1])
    return op.target in _PERMUTING or any(type(x) is str and x.upper() == "F" for x in (*op.args, *op.kwargs.values()))


def is_in_c_order(array: np.ndarray) -> bool:
    """As a slice of a C-contiguous array is."""
    if array.flags.c_contiguous:
        return True
    strides = [abs(stride) for stride, length in zip(array.strides, array.shape) if length > 1]
    return strides == sorted(strides, reverse=True)
