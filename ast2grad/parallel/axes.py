"""How an operation can be split, said as `einsum` would: axes with one label are cut alike.

A label that is cut, and that the result lacks, leaves each rank with a term of the result.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..ir.nodes import Value
from ..support import trees
from .layouts import Cut, Layout, Shape, Ways, ways_of

Label = Hashable
Cuts = dict[Label, Cut]


@dataclass(eq=False)
class Operand:
    """A label of None is an axis that is broadcast."""

    value: Value
    shape: Shape
    labels: tuple[Label, ...]
    is_positions: bool = False  # It is `np.arange` of its label's length, used as an index. Each rank has its own.

    def layout(self, cuts: Cuts) -> Layout:
        return tuple(map(cuts.get, self.labels))


@dataclass(eq=False)
class Length:
    """An argument that gives the length of one of the result's axes."""

    axis: int
    given: Any


class Mismatch(Exception):
    """The operands do not fit. The operation is left to raise as it would on one process."""


@dataclass(eq=False)
class Axes:
    """`args` and `kwargs` are the operation's own, with `Operand` and `Length` in the places that vary by rank."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: tuple[Label, ...]
    whole: set[Label] = field(default_factory=set)  # Labels that cannot be cut.
    lengths: dict[Label, int | None] = field(default_factory=dict)  # Given for those that no operand decides.
    exact: Iterable[Label] = ()  # Labels along which nothing broadcasts.
    combine: str = "sum"  # Or "mean", "max" or "min".
    reduction: Mapping[str, Any] = field(default_factory=dict)  # For those: the axis and keepdims.

    def __post_init__(self) -> None:
        self.operands = [leaf for leaf in trees.leaves((self.args, self.kwargs)) if type(leaf) is Operand]
        self.exact = set(self.exact)
        found: dict[Label, set[int | None]] = {}
        for operand in self.operands:
            self.whole |= {label for label in operand.labels if operand.labels.count(label) > 1}
            for label, length in zip(operand.labels, operand.shape):
                found.setdefault(label, set()).add(length)
        for label, lengths in found.items():
            lengths |= {self.lengths[label]} if label in self.lengths else set()
            self.lengths[label] = _common(lengths, label in self.exact)
        for operand in self.operands:
            operand.labels = tuple(
                None if length == 1 != self.lengths[label] else label
                for label, length in zip(operand.labels, operand.shape)
            )
        self.whole |= {None, *(label for label, length in self.lengths.items() if not length)}

    @property
    def shape(self) -> Shape:
        return tuple(self.lengths[label] for label in self.result)

    def accepts(self, cuts: Cuts, label: Label, cut: Cut) -> bool:
        """Whether `cut` can be made as well as `cuts`."""
        return label not in self.whole and label not in cuts and all(cut.way.crosses(x.way) for x in cuts.values())

    def result_layout(self, cuts: Cuts) -> Layout:
        return tuple(map(cuts.get, self.result))

    def summed(self, cuts: Cuts) -> Ways:
        return ways_of(cut for label, cut in cuts.items() if label not in self.result)

    def behind(self, axis: int, cut: Cut) -> tuple[Label, Cut]:
        """The label and its cut that would give the result such a cut."""
        return self.result[axis], cut

    def result_axis(self, label: Label) -> int | None:
        return self.result.index(label) if label in self.result else None


def _common(lengths: set[int | None], is_exact: bool) -> int | None:
    known = lengths - ({None} if is_exact else {None, 1})
    if len(known) > 1:
        raise Mismatch
    return known.pop() if known else None if None in lengths else 1


class Reshape(Axes):
    """The labels are the operand's axes. A cut is kept wherever it is also a cut of one axis of the result."""

    def __init__(self, args: tuple[Any, ...], operand: Operand, shape: tuple[int, ...]) -> None:
        self._before: Any = operand.shape
        self._after = shape
        super().__init__(args, {}, ())

    @property
    def shape(self) -> Shape:
        return self._after

    def accepts(self, cuts: Cuts, label: Any, cut: Cut) -> bool:
        carried = super().accepts(cuts, label, cut) and _carried(self._before, label, cut, self._after)
        return bool(carried and not self.result_layout(cuts)[carried[0]])

    def result_layout(self, cuts: Any) -> Layout:
        carried = dict(filter(None, (_carried(self._before, axis, cut, self._after) for axis, cut in cuts.items())))
        return tuple(map(carried.get, range(len(self._after))))

    def summed(self, cuts: Cuts) -> Ways:
        return ()

    def behind(self, axis: int, cut: Cut) -> tuple[Label, Cut]:
        return _carried(self._after, axis, cut, self._before) or (None, cut)


def _carried(before: tuple[int, ...], axis: int, cut: Cut, after: tuple[int, ...]) -> tuple[int, Cut] | None:
    """In the flattened array a cut repeats so many times, at so many elements. Find the axis that can say the same."""
    times, bounds = math.prod(before[:axis]) * cut.repeats, [n * math.prod(before[axis + 1 :]) for n in cut.bounds]
    for k in sorted(range(len(after)), key=lambda k: after[k] == 1):
        outer, inner = math.prod(after[:k]), math.prod(after[k + 1 :])
        if times % outer == 0 and not any(n % inner for n in bounds):
            return k, Cut(cut.way, tuple(n // inner for n in bounds), times // outer)
    return None
