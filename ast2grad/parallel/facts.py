"""What is known of a function's shapes and integers."""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..analysis.aliases import Aliases
from ..ir import inference
from ..ir.builder import folded
from ..ir.nodes import DIM, FOR, LIST, Op, Value, is_list, is_numeric, made_by, ndim, type_of
from ..support import trees
from .axes import Axes, Label, Mismatch, Operand
from .layouts import Shape, size_of

_ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, operator.neg, min, max, int)
_LARGEST_TRIAL = 1 << 20  # Elements.


class Integers:
    """The values of integers that follow from those `given` and from `shapes`. `used` has the given ones asked for."""

    def __init__(self, given: Mapping[Value, int], shapes: dict[Value, Shape]) -> None:
        self.given, self.shapes = given, shapes
        self.used: set[Value] = set()
        self._known: dict[Value, int | None] = {}

    def integer(self, operand: Any) -> int | None:
        if not inference.is_index(operand):
            return None
        if type(operand) is not Value:
            return int(operand)
        if operand in self.given:
            self.used.add(operand)
            return self.given[operand]
        if operand not in self._known:
            self._known[operand] = self._computed(operand.op) if operand.op else None
        return self._known[operand]

    def _computed(self, op: Op) -> int | None:
        if op.target is DIM:
            return self.shapes[op.args[0]][op.args[1]] if op.args[0] in self.shapes else None
        is_plain = op.target in _ARITHMETIC and all(type_of(x).is_python for x in op.operands() if is_numeric(x))
        if not is_plain or None in (args := tuple(map(self.integer, op.args))):
            return None
        return self.integer(folded(op.target, args, {}))

    def passes(self, op: Op) -> int | None:
        """How many times the block of a `for` runs."""
        if op.target is not FOR or op.blocks[0].yields[-1] is not True:
            return None
        start, stop, step = map(self.integer, op.header)
        return None if start is None or stop is None or not step else len(range(start, stop, step))


class Facts(Integers):
    """A list's shape is that of its items."""

    def __init__(
        self, aliases: Aliases, given: Mapping[Value, int], shapes: dict[Value, Shape], assumed: dict[Value, Shape]
    ) -> None:
        super().__init__(given, shapes)
        self.aliases = aliases
        self.assumed = assumed  # The shapes of merged variables and lists.
        self.axes: dict[Op, Axes] = {}

    def shape(self, operand: Any) -> Shape:
        rank = (operand.type.element.ndim if operand.type.element else 0) if is_list(operand) else ndim(operand)
        return self.shapes.get(operand) or self.assumed.get(operand, (None,) * rank) if rank else ()

    def operand(self, value: Any, labels: Iterable[Label]) -> Any:
        if len(labels := tuple(labels)) != ndim(value):
            raise Mismatch
        return Operand(value, self.shape(value), labels) if labels else value

    def constants(self, nest: object) -> Any:
        """`nest` with its integers filled in, all of which must be known."""

        def known(leaf: object) -> Any:
            if type(leaf) is Value and (leaf := self.integer(leaf)) is None:
                raise Mismatch
            return leaf

        return trees.map_leaves(known, nest)

    def example(self, value: Value, shape: Sequence[int | None]) -> np.ndarray:
        if (size := size_of(tuple(shape))) is None or size > _LARGEST_TRIAL:
            raise Mismatch
        array = np.ones(size, value.type.dtype).reshape([n or 0 for n in shape])
        return array + np.eye(*array.shape[-2:], dtype=array.dtype) if array.ndim > 1 else array

    def tried(self, op: Op, first: np.ndarray) -> tuple[int, ...]:
        """The shape that `op` gives for another first argument."""
        return np.shape(quietly(op.target, (first, *self.constants(op.args[1:])), self.constants(op.kwargs)))

    def count(self, items: Value) -> int | None:
        """How many items a list has, if it is read only once it is complete."""
        if not (made := made_by(items, LIST)):
            return None
        total, writes = len(made.args), self.aliases.writes.get(self.aliases.class_of(items), [])
        for write in writes:
            around = [op for op in write.block.enclosing() if op not in made.block.enclosing()]
            times = list(map(self.passes, around))
            if write.target is not list.append or None in times:
                return None
            total += math.prod(times)  # type: ignore[arg-type]
            reads = [use for use in self.aliases.uses[items] if use not in writes]
            if any(
                not isinstance(use, Op) or self.aliases.start[use] < self.aliases.end[[write, *around][-1]]
                for use in reads
            ):
                return None
        return total

    def is_placeholder(self, op: Op, k: int) -> bool:
        """Whether a loop's variable starts out as an empty array that stands for no value at all."""
        made = made_by(op.inits[k], np.zeros)
        is_empty = made and not made.is_users and not any(trees.leaves(made.args[0]))
        return bool(is_empty) and not self.aliases.uses[op.carried[k]]


def quietly(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            return function(*args, **kwargs)
        except Exception:  # The real call will raise too, on every rank.
            raise Mismatch from None
