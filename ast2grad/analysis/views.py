"""Which views must be treated as views when differentiating."""

import operator

import numpy as np

from ..errors import NotStatic
from ..ir import inference
from ..ir.nodes import Block, Callee, Value, is_list, is_mutable, ndim, values_in
from ..rules.registry import Aliasing
from . import effects
from .aliases import Aliases, kept_by

RESHAPES = (np.reshape, np.ravel, np.ndarray.ravel)
_ROW_MAJOR = (np.zeros, np.ones, np.empty, np.full, np.eye, np.ndarray.copy, np.ndarray.flatten)


def shares_derivative(aliases: Aliases, value: Value) -> bool:
    """Whether a value's derivative is the same view of its base's. If not, it counts as a function of its base."""
    base, op = effects.base_of(value), value.op
    if base is None or op is None or effects.is_slice(value):
        return base is not None
    if depends_on_strides(aliases, value):
        raise NotStatic("an array is written to while something that may be a view of it is in use", op.position)
    return can_be_told_from_a_copy(aliases, value)


def depends_on_strides(aliases: Aliases, value: Value) -> bool:
    """Whether `value` may be a view or a copy, and a write could show which."""
    if value.op is None or effects.aliasing(value.op) in (Aliasing.FRESH, Aliasing.VIEW):
        return False
    return can_be_told_from_a_copy(aliases, value) and not (value.op.target in RESHAPES and _is_row_major(value))


def can_be_told_from_a_copy(aliases: Aliases, view: Value) -> bool:
    assert view.op is not None
    return aliases.changes_after(view, view.op) and not aliases.is_transient(view, view.op.args[0])


def may_return_a_broadcast(body: Block) -> bool:
    """Whether a result may be, or hold, a view that shows one element in several places."""
    return any(value.op and effects.aliasing(value.op) is Aliasing.OVERLAPPING for value in returned_memory(body))


def returned_memory(body: Block) -> set[Value]:
    """The arrays and lists that a result may be, hold, or be a view of."""
    sources: dict[Value, list[Value]] = {}
    kept: list[Value] = []
    for op in body.walk():
        sources.update({value: values_in(flows) for own, flows in op.merges() for value in own})
        kept += kept_by(op)
    pending, seen = values_in(body.yields), set()
    while pending:
        if (value := pending.pop()) in seen or not is_mutable(value):
            continue
        seen.add(value)
        pending += values_in([effects.base_of(value), sources.get(value)])
        if value.op and type(value.op.target) is Callee:
            pending += value.op.operands()
        if is_list(value) or (value.op and any(map(is_list, value.op.operands()))):
            pending, kept = pending + kept, []
    return seen


def _is_row_major(array: Value) -> bool:
    """Whether an array is sure to be C-contiguous, and so is all that it was reshaped from."""
    op = array.op
    if (
        op is None
        or op.blocks
        or any(isinstance(x, str) and x.upper() in "FKA" for x in (*op.args, *op.kwargs.values()))
    ):
        return False
    if op.target in RESHAPES or (op.target is operator.getitem and inference.is_index(op.args[1])):
        return effects.base_of(array) is not None and _is_row_major(op.args[0])
    return op.target in _ROW_MAJOR or (ndim(array) == 1 and (effects.allocates(op) or op.target is np.zeros_like))
