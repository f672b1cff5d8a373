"""What a single operation reads, writes and returns a view of."""

import math
import operator
from collections.abc import Sequence

import numpy as np

from .. import runtime
from ..ir import inference
from ..ir.nodes import (
    ARRAY_WRITES,
    DIM,
    HUSH,
    RAISE,
    SHAPE,
    TOUCH,
    TURN,
    UNHUSH,
    Block,
    Op,
    Value,
    is_generator,
    is_list,
    is_mutable,
    is_numeric,
    ndim,
    type_of,
)
from ..rules.registry import Aliasing, Primitive, lookup

WRITES = (*ARRAY_WRITES, TOUCH, list.append, list.pop)
TAKES_FROM_LIST = (operator.getitem, list.pop)
_ALLOCATE = (
    *(np.ndarray.sum, np.sum, runtime.matrix_product),
    *(operator.add, operator.sub, operator.mul, operator.truediv, operator.neg, operator.matmul, np.dot, np.where),
    *(runtime.times, runtime.over, runtime.over_pole, np.zeros, np.ones, np.empty, np.array, np.copy, np.ndarray.copy),
)
_TOTAL_ON_NUMBERS = (operator.add, operator.sub, operator.mul, operator.neg, operator.not_, min, max, bool, len, DIM)
COMPARISONS = (
    operator.lt,
    operator.le,
    operator.gt,
    operator.ge,
    operator.eq,
    operator.ne,
    operator.and_,
    operator.or_,
)


def primitive_of(op: Op) -> Primitive | None:
    record = lookup(op.target)
    return record if isinstance(record, Primitive) and not op.has_effect else None


def written(op: Op) -> Value | None:
    """The array or list that `op` itself writes to."""
    return op.args[0] if op.target in WRITES else None


def aliasing(op: Op) -> Aliasing:
    if not op.results or not is_mutable(op.results[0]) or not op.args or not is_mutable(op.args[0]):
        return Aliasing.FRESH
    if op.target is operator.getitem:
        return Aliasing.VIEW if ndim(op.args[0]) and inference.is_basic(op.args[1]) else Aliasing.FRESH
    record = primitive_of(op)
    return record.aliasing if record else Aliasing.FRESH


def base_of(value: Value) -> Value | None:
    """The array that `value` may be a view of."""
    return value.op.args[0] if value.op and aliasing(value.op) is not Aliasing.FRESH else None


def is_slice(value: Value) -> bool:
    return value.op is not None and value.op.target is operator.getitem and base_of(value) is not None


def allocates(op: Op) -> bool:
    """Whether the result is sure to be a whole, writable array that nothing else refers to."""
    return op.target in _ALLOCATE or isinstance(op.target, np.ufunc)


def read(op: Op) -> list[Value]:
    """The arrays and lists whose contents `op` itself reads. Taking a view or a dim reads none."""
    if op.blocks or op.target in (DIM, SHAPE) or aliasing(op) is Aliasing.VIEW:
        return []
    return [value for value in op.operands() if is_mutable(value)]


def has_effect(op: Op) -> bool:
    """Whether `op` itself does more than compute its results."""
    return op.has_effect or op.target is RAISE or op.target is TURN or written(op) is not None


def writes_to_arrays(ops: list[Op]) -> bool:
    return any(op.target in ARRAY_WRITES for op in Block(ops=ops).walk())


def is_repeatable(block: Block, generators: Sequence[Value] = ()) -> bool:
    """Whether nobody could tell that a block had run twice, but for its writes and its draws from `generators`."""
    effects = [op for op in block.walk() if op.has_effect and op.target not in (HUSH, UNHUSH)]
    others = [op for op in effects if not any(value in generators for value in op.operands()[:1])]
    return all(callable(op.target) and _uses_own_generator(op) for op in others)


def _uses_own_generator(op: Op) -> bool:
    """Whether `op` makes a random generator, or draws from one that was made in the same call."""
    return any(is_generator(value) for value in (*op.operands()[:1], *op.results) if value.op and not value.op.blocks)


def cannot_raise(op: Op) -> bool:
    """Whether `op` is pure, and returns for any operands of its types."""
    target, arrays = op.target, sum(bool(ndim(value)) for value in set(op.operands()))
    if target is operator.getitem:
        index = op.args[1] if type(op.args[1]) is tuple else (op.args[1],)
        return not is_list(op.args[0]) and all(_is_safe_slice(part) or part is None or part is ... for part in index)
    if target is operator.truediv:
        return type(op.args[1]) is not Value and op.args[1] != 0
    if target is operator.pow:
        return op.args[1] == 2 and op.result.type.is_always("f") and not op.result.type.is_python
    if target in (np.transpose, np.ndarray.copy, np.copy, math.tanh, math.atan):
        return len(op.args) == 1 and not op.kwargs
    if target is np.array:
        items = op.args[0] if type(op.args[0]) in (tuple, list) else [None]
        return len(op.args) == 1 and all(_is_float(x) and not ndim(x) for x in items)
    is_ufunc = (
        isinstance(target, np.ufunc) and (target.nin == 1 or all(map(_is_float, op.args))) and not target.signature
    )
    is_total = target in _TOTAL_ON_NUMBERS or target in COMPARISONS or is_ufunc
    return is_total and arrays <= (target is not bool)


def _is_float(operand: object) -> bool:
    return is_numeric(operand) and bool(type_of(operand).is_always("f"))


def _is_safe_slice(part: object) -> bool:
    return type(part) is slice and type(part.step) is not Value and part.step != 0
