"""The shape of each array in a function, from those of its inputs, without running it."""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..analysis import effects
from ..analysis.aliases import Aliases, kept_by
from ..ir import inference
from ..ir.builder import folded
from ..ir.nodes import DIM, FOR, LIST, REPEAT, Block, Op, Value, is_list, is_numeric, made_by, ndim, type_of, values_in
from ..rules.registry import Form
from ..support import trees
from . import subscripts  # noqa: F401  (It registers a rule.)
from .axes import Axes, Label, Mismatch, Operand
from .layouts import Shape, size_of
from .operations import axes_of

_ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, operator.neg, min, max, int)
_SHAPE_BLIND = (np.linalg.inv, np.linalg.solve, np.linalg.cholesky, np.linalg.eigh, np.linalg.qr, np.linalg.svd)
_SIZE_PLACES = {
    "random": 1,
    "standard_normal": 1,
    "exponential": 2,
    "poisson": 2,
    "normal": 3,
    "uniform": 3,
    "integers": 3,
}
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

    def __init__(self, body: Block, shapes: Mapping[Value, Shape], integers: Mapping[Value, int]) -> None:
        self.aliases = Aliases(body)
        # Merged variables and lists are taken to keep their shape, until a pass over the function shows otherwise.
        self._assumed: dict[Value, Shape] = {}
        state = None
        while state != (state := dict(self._assumed)):
            super().__init__(integers, dict(shapes))
            self.axes: dict[Op, Axes] = {}
            self._block(body)

    # For the rules

    def shape(self, operand: Any) -> Shape:
        rank = (operand.type.element.ndim if operand.type.element else 0) if is_list(operand) else ndim(operand)
        return self.shapes.get(operand) or self._assumed.get(operand, (None,) * rank) if rank else ()

    def operand(self, value: Any, labels: Iterable[Label]) -> Any:
        if len(labels := tuple(labels)) != ndim(value):
            raise Mismatch
        return Operand(value, self.shape(value), labels) if labels else value

    def constants(self, nest: Any) -> Any:
        """`nest` with its integers filled in, all of which must be known."""

        def known(leaf: Any) -> Any:
            if type(leaf) is Value and (leaf := self.integer(leaf)) is None:
                raise Mismatch
            return leaf

        return trees.map_leaves(known, nest)

    def example(self, value: Value, shape: Sequence[int | None]) -> Any:
        if (size := size_of(tuple(shape))) is None or size > _LARGEST_TRIAL:
            raise Mismatch
        array = np.ones(size, value.type.dtype).reshape([n or 0 for n in shape])
        return array + np.eye(*array.shape[-2:], dtype=array.dtype) if array.ndim > 1 else array

    def tried(self, op: Op, first: Any) -> tuple[int, ...]:
        """The shape that `op` gives for another first argument."""
        return np.shape(_quietly(op.target, (first, *self.constants(op.args[1:])), self.constants(op.kwargs)))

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

    # Inference

    def _block(self, block: Block) -> None:
        for op in block.ops:
            if op.blocks:
                self._merging(op)
            elif op.target in (LIST, REPEAT) or is_list(effects.written(op)):
                items = op.result if op.target in (LIST, REPEAT) else op.args[0]
                for item in filter(ndim, kept_by(op)):
                    self._assume(items, self.shape(item))
                if op.target is list.pop:
                    self.shapes[op.result] = self.shape(items)
            elif op.target is operator.getitem and is_list(op.args[0]):
                self.shapes[op.result] = self.shape(op.args[0])
            elif any(map(ndim, op.results)) or any(map(self.shape, op.operands())):
                self._infer(op)

    def _assume(self, value: Value, shape: Shape) -> None:
        self._assumed[value] = _common(self._assumed.get(value, shape), shape)

    def _merging(self, op: Op) -> None:
        merges = [(k, own, sources) for k, (own, sources) in enumerate(op.merges()) if ndim(own[0])]
        for k, own, sources in merges if op.is_loop else ():
            if not self.is_placeholder(op, k):
                self._assume(own[0], self.shape(sources[0]))
        for block in op.blocks:
            self._block(block)
        for _, own, sources in merges:
            if op.is_loop:
                self._assume(own[0], self.shape(sources[1]))
            self.shapes[own[-1]] = self.shape(own[0]) if op.is_loop else _common(*map(self.shape, sources))

    def _infer(self, op: Op) -> None:
        if axes := axes_of(self, op):
            self.axes[op] = axes
            self.shapes.update(dict.fromkeys(op.results, axes.shape))
        elif any(map(ndim, op.results)):
            try:
                found = self._unsplit(op)
            except Mismatch:
                return
            self.shapes.update((x, shape) for x, shape in zip(op.results, found) if len(shape) == ndim(x))

    def _unsplit(self, op: Op) -> list[Shape]:
        """The shapes of the results of an operation with no axes, where they cannot depend on the data."""
        if op.has_effect:
            place = _SIZE_PLACES.get(op.target.__name__, len(op.args))
            size = op.args[place] if place < len(op.args) else op.kwargs.get("size")
            return [tuple(map(self.integer, size if isinstance(size, (tuple, list)) else (size,)))] if size else []
        if op.target is np.arange and all(map(inference.is_index, op.args)) and op.kwargs.keys() <= {"dtype"}:
            return [(len(_quietly(range, self.constants(op.args), {})),)]
        if op.target is np.eye and len(op.args) == 1 and op.kwargs.keys() <= {"dtype"}:
            return [(self.integer(op.args[0]),) * 2]
        record = effects.primitive_of(op)
        if record and record.is_attachment:
            return list(map(self.shape, trees.leaves(op.args[0])))
        if not record or not (record.form is Form.LINEAR or op.target in (*_SHAPE_BLIND, np.linspace)):
            return []
        bound = record.parameters.bind(op.args, op.kwargs) or {}
        if any(map(is_list, values_in(bound))):
            return []

        def example(leaf: Any) -> Any:
            return self.example(leaf, self.shape(leaf))[()] if type(leaf) is Value else leaf

        trial = {
            name: trees.map_leaves(example, x) if name in record.derivatives else self.constants(x)
            for name, x in bound.items()
        }
        return list(
            map(np.shape, trees.leaves(_quietly(op.target, *record.parameters.replace(op.args, op.kwargs, trial))))
        )


def _common(first: Shape, second: Shape) -> Shape:
    return tuple(a if a == b else None for a, b in zip(first, second))


def _quietly(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            return function(*args, **kwargs)
        except Exception:  # The real call will raise too, on every rank.
            raise Mismatch from None
