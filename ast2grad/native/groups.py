"""Which arrays of a kernel may share memory, and who uses each value.

`analysis.aliases` treats a merged array that nobody writes to as a copy. A kernel must know whose memory it shows.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from .. import runtime
from ..analysis import effects
from ..ir import inference
from ..ir.nodes import DIM, Block, Op, Value, is_list, ndim, values_in

# The functions whose result may show the memory of their first argument.
READ_ONLY = (np.broadcast_to, np.diag, np.diagonal, np.ndarray.diagonal)
_REARRANGING = (
    np.transpose,
    np.swapaxes,
    np.ndarray.swapaxes,
    np.moveaxis,
    np.flip,
    np.flipud,
    np.fliplr,
    np.expand_dims,
)
_SHARING = (*_REARRANGING, *READ_ONLY, np.reshape, np.ravel, np.ndarray.ravel, np.real, np.imag)


def viewed(op: Op) -> Value | None:
    """The array whose memory the result of `op` may show."""
    if not op.results or not ndim(op.results[0]) or not op.args or not ndim(op.args[0]):
        return None
    if op.target is np.diag and ndim(op.args[0]) == 1:
        return None
    is_view = op.target in (*_SHARING, runtime.unbroadcast, np.asarray)
    return op.args[0] if is_view or (op.target is operator.getitem and inference.is_basic(op.args[1])) else None


def inside(ops: Sequence[Op]) -> list[Op]:
    return list(Block(ops=list(ops)).walk())


def outermost(use: Op | Block, block: Block) -> Op | None:
    """The operation of `block` that is or holds a use."""
    around = [use, *use.block.enclosing()] if isinstance(use, Op) else use.enclosing()
    return next((op for op in around if op.block is block), None)


class Groups:
    """Arrays of different groups share no memory. `users` leaves out those that only ask for a length."""

    def __init__(self, body: Block) -> None:
        self.users: dict[Value, list[Op | Block]] = defaultdict(list)
        self._parents: dict[Value, Value] = {}
        self._learn(body)

    def _learn(self, block: Block) -> None:
        for op in block.ops:
            for value in dict.fromkeys(op.operands() if op.target is not DIM else ()):
                self.users[value].append(op)
            if base := viewed(op):
                self.unite([base, op.result])
            if op.target in (list.append, list.pop) and op.args[0].type.is_tape:
                self.unite([op.args[0], *filter(ndim, (*op.args, *op.results))])
            for own, sources in op.merges():
                self.unite(own + values_in(sources) if ndim(own[0]) else [])
            for inner in op.blocks:
                self._learn(inner)
        for value in values_in(block.yields):
            self.users[value].append(block)

    def unite(self, values: Iterable[Value]) -> None:
        groups = list(dict.fromkeys(map(self, values)))
        self._parents.update({group: groups[0] for group in groups[1:]})

    def __call__(self, value: Value) -> Value:
        while value in self._parents:
            value = self._parents[value]
        return value

    def written_by(self, ops: Sequence[Op]) -> set[Value]:
        return {self(target) for op in inside(ops) if (target := effects.written(op)) and not is_list(target)}

    def is_merged(self, value: Value) -> bool:
        """Whether it, or a view of it, goes on in a variable that a loop or branch assigns, or is returned."""
        return any(
            not isinstance(user, Op) or bool(user.blocks) or (viewed(user) is value and self.is_merged(user.result))
            for user in self.users[value]
        )
