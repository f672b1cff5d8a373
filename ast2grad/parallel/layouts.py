"""Which part of an array each rank holds."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..errors import Position
from .errors import LayoutError

Shape = tuple[int | None, ...]  # None is a length known only at run time.
Pieces = tuple[int, ...]  # A layout as users write it: the number of pieces per axis.


class Way(NamedTuple):
    """One dimension of the grid of ranks. Ranks that are `stride` apart hold neighbouring pieces."""

    stride: int
    pieces: int

    def piece(self, rank: int) -> int:
        return rank // self.stride % self.pieces

    def crosses(self, other: Way) -> bool:
        """Whether the two are independent dimensions of one grid."""
        inner, outer = sorted((self, other))
        return outer.stride % (inner.stride * inner.pieces) == 0


Ways = tuple[Way, ...]


class Cut(NamedTuple):
    """How one axis is split. It consists of `repeats` equal stretches, each of which is cut at `bounds`.

    There are several stretches only after a reshape has merged a split axis into the one before it.
    """

    way: Way
    bounds: tuple[int, ...]
    repeats: int = 1

    @classmethod
    def evenly(cls, way: Way, length: int) -> Cut:
        """As `np.array_split` cuts: the first pieces take what is left over."""
        size, extra = divmod(length, way.pieces)
        return cls(way, tuple(k * size + min(k, extra) for k in range(way.pieces + 1)))

    @property
    def length(self) -> int:
        return self.bounds[-1] * self.repeats

    def span(self, rank: int) -> tuple[int, int]:
        piece = self.way.piece(rank)
        return self.bounds[piece], self.bounds[piece + 1]

    def local_length(self, rank: int) -> int:
        start, stop = self.span(rank)
        return (stop - start) * self.repeats


Layout = tuple[Cut | None, ...]


def whole(ndim: int) -> Layout:
    return (None,) * ndim


def ways_of(cuts: Iterable[Cut | None]) -> Ways:
    return tuple(sorted(cut.way for cut in cuts if cut))


def pieces_of(layout: Layout) -> Pieces:
    return tuple(cut.way.pieces if cut else 1 for cut in layout)


def local_shape(shape: Shape, layout: Layout, rank: int) -> Shape:
    return tuple(cut.local_length(rank) if cut else length for length, cut in zip(shape, layout))


def size_of(shape: Shape) -> int | None:
    return None if None in shape else math.prod(shape)  # type: ignore[arg-type]


def group(rank: int, ways: Ways) -> list[int]:
    """The ranks that differ from `rank` only along `ways`, in order."""
    first = rank - sum(way.piece(rank) * way.stride for way in ways)
    steps = [range(0, way.stride * way.pieces, way.stride) for way in ways]
    return sorted(first + sum(offsets) for offsets in itertools.product(*steps))


def refinement(coarse: Layout, fine: Layout) -> Ways | None:
    """The ways along which `fine` cuts further, if each rank's part of it lies within its part of `coarse`."""
    extra = []
    for old, new in zip(coarse, fine):
        if old == new:
            continue
        if new is None:
            return None
        parts = new.way.pieces // old.way.pieces if old else new.way.pieces
        if old and (
            parts < 2 or old != Cut(Way(new.way.stride * parts, old.way.pieces), new.bounds[::parts], new.repeats)
        ):
            return None
        extra.append(Way(new.way.stride, parts))
    return tuple(sorted(extra))


def grid(pieces: Sequence[int], devices: int) -> list[Way]:
    """Ways in row-major order. If there are ranks to spare, neighbours hold copies of one piece."""
    strides = itertools.accumulate(pieces, operator.floordiv, initial=devices)
    return [Way(stride, count) for stride, count in zip(list(strides)[1:], pieces)]


def free_way(pieces: int, taken: Iterable[Way], devices: int) -> Way | None:
    """The outermost way with so many pieces that crosses all those taken."""
    taken, room = list(taken), 0 if devices % pieces else devices // pieces
    ways = (Way(stride, pieces) for stride in range(room, 0, -1) if room % stride == 0)
    return next((way for way in ways if all(map(way.crosses, taken))), None)


def as_pieces(layout: Sequence[int], what: str = "a layout") -> Pieces:
    try:
        pieces = tuple(map(operator.index, layout))
    except TypeError:
        pieces = (0,)
    if min(pieces, default=1) < 1:
        raise LayoutError(f"{what} must be a tuple with a positive number of pieces for each axis, not {layout!r}")
    return pieces


def require_fit(
    what: str, pieces: Pieces, ndim: int, devices: int, position: Position | None = None, note: str = ""
) -> None:
    if len(pieces) != ndim:
        raise LayoutError(
            f"{what} is for an array of {len(pieces)} axes, but the array has {ndim}",
            position,
            f"Give one number for each axis, with 1 for an axis that stays whole.{note}",
        )
    if devices % math.prod(pieces):
        raise LayoutError(
            f"{what} needs {math.prod(pieces)} pieces, which does not fit {devices} device{'s' * (devices > 1)}",
            position,
            f"The number of pieces must divide the number of devices.{note}",
        )
