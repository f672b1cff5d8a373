"""The axes of reading from an array by subscript, and of writing to one."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ..ir.builder import Builder
from ..ir.nodes import ARRAY_WRITES, Op, Value, made_by, ndim, type_of
from ..support import trees
from .axes import Axes, Label, Mismatch, Operand
from .facts import Facts
from .operations import from_the_end, rule


@rule(operator.getitem, *ARRAY_WRITES)
def _subscript(facts: Facts, op: Op) -> Axes | None:
    array, index, *stored = op.args
    parts = list(index) if type(index) is tuple else [index]
    if not ndim(array) or any(ndim(part) and type_of(part).may_be("b") for part in parts):
        return None
    shape, picked = facts.shape(array), [("picked", k) for k in from_the_end(max(map(ndim, parts), default=0))]
    labels: list[Label] = []
    result: list[Label] = []
    whole: set[Label] = set()
    new: dict[Label, int | None] = {}
    advanced: list[tuple[int, int]] = []  # For each integer or array: its place in the index, and in the result.
    for place, part in enumerate([*parts, ...] if not any(part is ... for part in parts) else parts):
        axis = len(labels)
        if part is ...:
            spanned = range(axis, axis + len(shape) - sum(each is not None and each is not ... for each in parts))
            labels += spanned
            result += spanned
        elif part is None:
            result.append(("new", place))
            new[result[-1]] = 1
        elif axis >= len(shape):
            raise Mismatch
        elif type(part) is slice and all(bound is None for bound in (part.start, part.stop, part.step)):
            labels.append(axis)
            result.append(axis)
        elif type(part) is slice:
            labels.append(axis)
            whole.add(axis)
            result.append(("new", place))
            new[result[-1]] = _sliced(facts, shape[axis], part)
        else:
            advanced.append((place, len(result)))
            parts[place] = operand = facts.operand(part, picked[len(picked) - ndim(part) :])
            if ndim(part) and shape[axis] != 1 and _counts_to(facts, part, shape[axis]):
                operand.is_positions = True
                labels.append(operand.labels[operand.shape.index(shape[axis])])
            else:
                labels.append(axis)
                whole.add(axis)
    if picked:
        is_adjacent = advanced[-1][0] - advanced[0][0] == len(advanced) - 1
        start = advanced[0][1] if is_adjacent else 0
        result[start:start] = picked
    args = facts.operand(array, labels), tuple(parts) if type(index) is tuple else parts[0]
    if not stored:
        return Axes(args, {}, tuple(result), whole | set(new), new)
    if ndim(stored[0]) > len(result):
        return None
    # What is stored may broadcast, but never makes its target longer.
    target = Axes(args, {}, tuple(result), set(), dict(new)).shape
    source = facts.operand(stored[0], result[len(result) - ndim(stored[0]) :])
    if any(n not in (None, 1, m) and m is not None for n, m in zip(facts.shape(stored[0])[::-1], target[::-1])):
        return None
    whole |= {label for label, n in zip(result, target) if label not in labels or n is None}
    return Axes((*args, source), {}, tuple(result), whole, new)


def _sliced(facts: Facts, length: int | None, part: slice) -> int | None:
    try:
        return None if length is None else len(range(length)[facts.constants(part)])
    except (Mismatch, ValueError):
        return None


def _counts_to(facts: Facts, index: Value, length: int | None) -> bool:
    """Whether `index` is `np.arange(length)`, perhaps with more axes, and never changed."""
    if view := made_by(index, operator.getitem):
        only_adds_axes = all(leaf is None or leaf is ... for leaf in trees.leaves(view.args[1]))
        return only_adds_axes and _counts_to(facts, view.args[0], length)
    op: Any = made_by(index, np.arange)
    is_plain = op and len(op.args) == 1 and not op.kwargs and not facts.aliases.is_written(index)
    return bool(is_plain and length and facts.integer(op.args[0]) == length)


def positions(builder: Builder, operand: Operand, axis: int, length: int) -> Value:
    """What stands for an operand that `is_positions` on a rank with `length` of them."""
    counted = builder.pure(np.arange, length)
    index = tuple(slice(None) if k == axis else None for k in range(len(operand.shape)))
    return counted if len(index) == 1 else builder.item(counted, index)
