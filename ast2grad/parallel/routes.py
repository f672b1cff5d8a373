"""From one layout to another, in steps that are each one collective. A step's transpose is its derivative.

A cotangent has the layout of its value, and is complete: ranks that hold the same piece hold the same cotangent.
So a sum over ranks transposes to nothing, and the step at which equal copies go into different work, which does
nothing, transposes to a sum over ranks.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

from .channel import Channel
from .layouts import Layout, Shape, Ways, group, local_shape, pieces_of, refinement, size_of, ways_of

Box = tuple[tuple[int, int], ...]  # For each axis, a start and a stop within each of its stretches.

SPLIT, SHARE = "split", "share"
ALL_REDUCE, ALL_GATHER, REDUCE_SCATTER, ALL_TO_ALL = "all-reduce", "all-gather", "reduce-scatter", "all-to-all"


class Place(NamedTuple):
    """A rank among so many. There is no channel if the call is only being planned."""

    devices: int
    rank: int
    channel: Channel | None = None


@dataclass(eq=False, repr=False)
class Route:
    """One step. The source has terms to be summed along `adds`. The target goes into work split along `spreads`."""

    place: Place
    shape: Shape
    source: Layout
    target: Layout
    adds: Ways = ()
    spreads: Ways = ()
    reason: str = ""

    @functools.cached_property
    def transposed(self) -> Route:
        return Route(self.place, self.shape, self.target, self.source, self.spreads, self.adds, self.reason)

    @functools.cached_property
    def kind(self) -> str:
        if self.source == self.target:
            return ALL_REDUCE if self.adds else SHARE
        if refinement(self.source, self.target):
            return REDUCE_SCATTER if self.adds else SPLIT
        return ALL_GATHER if refinement(self.target, self.source) else ALL_TO_ALL

    @property
    def is_local(self) -> bool:
        return self.kind in (SPLIT, SHARE)

    @functools.cached_property
    def ways(self) -> Ways:
        """Those along which lie the ranks that take part together."""
        if self.kind == ALL_GATHER:
            return refinement(self.target, self.source) or ()
        return ways_of(self.source) if self.kind == ALL_TO_ALL else self.adds or self.spreads

    @functools.cached_property
    def members(self) -> list[int]:
        return group(self.place.rank, self.ways)

    @functools.cached_property
    def repeats(self) -> list[int]:
        return [cut.repeats if (cut := old or new) else 1 for old, new in zip(self.source, self.target)]

    @property
    def __name__(self) -> str:
        """What generated code calls this."""
        if self.source == self.target:
            return f"over_{len(self.members)}_ranks"
        return "from_{}_to_{}".format(*["x".join(map(str, pieces_of(each))) for each in (self.source, self.target)])

    def box(self, layout: Layout, rank: int, shape: tuple[int, ...]) -> Box:
        return tuple(
            cut.span(rank) if cut else (0, length // repeats)
            for cut, length, repeats in zip(layout, shape, self.repeats)
        )

    def size(self, box: Box) -> int:
        return math.prod(self.repeats) * math.prod(stop - start for start, stop in box)

    def elements_sent(self) -> int | None:
        """How many elements this rank hands to MPI for others."""
        rank, shape = self.place.rank, tuple(length or 0 for length in self.shape)
        if self.kind != ALL_TO_ALL or None in self.shape:
            return size_of(local_shape(self.shape, self.source, rank))
        own = self.box(self.source, rank, shape)
        return sum(self.size(overlap(own, self.box(self.target, k, shape))) for k in self.members if k != rank)


def overlap(first: Box, second: Box) -> Box:
    return tuple((start := max(a[0], b[0]), max(start, min(a[1], b[1]))) for a, b in zip(first, second))


def moved(place: Place, shape: Shape, source: Layout, target: Layout, spreads: Ways = ()) -> list[Route]:
    """The steps that take an array to `target`, for work that is also split along `spreads`."""
    routes = []
    alike = tuple(None if old and new and old.repeats != new.repeats else old for old, new in zip(source, target))
    if alike != source:
        routes.append(Route(place, shape, source, alike))
    if alike != target:
        gathered = refinement(target, alike) or ()
        fused = gathered if set(gathered) <= set(spreads) else ()  # Its derivative is then one reduce-scatter.
        routes.append(Route(place, shape, alike, target, spreads=fused))
        spreads = tuple(way for way in spreads if way not in fused)
    if spreads:
        routes.append(Route(place, shape, target, target, spreads=spreads))
    return routes


def summed(place: Place, shape: Shape, source: Layout, adds: Ways, target: Layout) -> list[Route]:
    """The steps that add up the ranks' terms along `adds`, and take the total to `target`."""
    scattered = tuple(new if not old and new and new.way in adds else old for old, new in zip(source, target))
    fused = refinement(source, scattered) or ()
    rest = tuple(way for way in adds if way not in fused)
    routes = []
    if fused:
        routes.append(Route(place, shape, source, scattered, adds=fused))
    if rest:
        routes.append(Route(place, shape, scattered, scattered, adds=rest))
    return routes + moved(place, shape, scattered, target)
