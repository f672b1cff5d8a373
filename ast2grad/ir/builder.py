"""Appending typed operations to a block."""

from __future__ import annotations

import contextlib
import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..errors import Position
from ..support import trees
from . import inference, types
from .nodes import DIM, Block, Op, Value, ndim, values_in
from .types import Holder, Numeric, Type

ALLOCATORS = (np.zeros, np.ones, np.empty, np.eye)  # Never worth calling at compile time.


class Builder:
    def __init__(self, block: Block) -> None:
        self.block = block
        self.around: list[Block] = []  # The unfinished blocks that will hold the present one.
        self.position: Position | None = None
        self.is_users = False

    @contextlib.contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        self.around.append(self.block)
        self.block = block
        try:
            yield block
        finally:
            self.block = self.around.pop()

    def emit(
        self,
        target: object,
        args: Sequence[Any],
        kwargs: dict[str, Any] | None = None,
        results: Sequence[Type] = (),
        blocks: Sequence[Block] = (),
    ) -> Op:
        # The copy keeps the operation apart from any list that the front end goes on to change.
        args, kwargs = trees.map_leaves(lambda leaf: leaf, (tuple(args), kwargs or {}))
        values = [Value(kind) for kind in results]
        return self.append(Op(target, args, kwargs, values, list(blocks), self.position, is_users=self.is_users))

    def append(self, op: Op) -> Op:
        op.block = self.block
        self.block.ops.append(op)
        return op

    def splice(self, body: Block, args: Sequence[Any]) -> list[Any]:
        """Emit a copy of a function's body for some arguments. Gives what it yields."""
        copy = body.clone({})
        copy.substitute(dict(zip(copy.params, args, strict=True)))
        for op in copy.ops:
            self.append(op)
        return copy.yields

    def pure(self, target: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A call without side effects. One that makes a number out of constants is made now."""
        if not values_in((args, kwargs)) and (number := folded(target, args, kwargs)) is not None:
            return number
        return self.typed(target, *args, **kwargs)

    def typed(self, target: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
        kinds = inference.result_type(target, args, kwargs)
        op = self.emit(target, args, kwargs, list(trees.leaves(kinds)))
        op.layout = kinds if isinstance(kinds, tuple) else None
        return op.outcome

    def item(self, array: object, index: object) -> Any:
        return array if index is ... and ndim(array) else self.pure(operator.getitem, array, index)

    def dim(self, array: Value, axis: int) -> Value:
        return self.emit(DIM, (array, axis), results=[types.INT]).result

    def shape(self, operand: Any) -> tuple[Any, ...]:
        return tuple(self.dim(operand, axis) for axis in range(ndim(operand)))

    def zeros(self, shape: tuple[Any, ...], dtype: np.dtype[Any]) -> Any:
        size = shape[0] if len(shape) == 1 else shape
        return self.pure(np.zeros, size) if dtype == np.float64 else self.pure(np.zeros, size, dtype)

    def placeholder(self, kind: Numeric) -> Any:
        """A value of the given type for a variable that is not yet assigned."""
        first = min(kind.kinds, key=lambda each: (each.holder, each.dtype.name))
        if first.holder is Holder.ARRAY:
            empty = self.zeros((0,) * kind.ndim, first.dtype)
            empty.op.is_users = False
            return empty
        return first.dtype.type(0).item() if first.holder is Holder.PYTHON else first.dtype.type(0)


def folded(target: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The number that a pure call on constants gives. None if it gives anything else, warns or raises."""
    if target in ALLOCATORS:
        return None
    try:
        with warnings.catch_warnings(record=True) as warned, np.errstate(all="raise"):
            warnings.simplefilter("always")  # Not "error", which would raise in other threads too.
            result = target(*args, **kwargs)
    except Exception:
        return None
    return result if not warned and types.of(result) and not isinstance(result, np.ndarray) else None
