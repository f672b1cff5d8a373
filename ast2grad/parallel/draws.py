"""Random numbers for one piece of an array, which are those that one process would draw there."""

import math
from typing import Any

import numpy as np

from ..rules import registry
from .collectives import split
from .layouts import local_shape
from .routes import Route

_SHORTEST_RUN = 512  # A jump costs about as much as drawing this many numbers.


def random_piece(generator: np.random.Generator, route: Route) -> Any:
    """This rank's piece of `generator.random(shape)`. The generator ends up as it would after the whole draw."""
    shape: Any = route.shape
    bits, rank = generator.bit_generator, route.place.rank
    (axis, cut), *others = [(axis, cut) for axis, cut in enumerate(route.target) if cut]
    inner, runs = math.prod(shape[axis + 1 :]), math.prod(shape[:axis]) * cut.repeats
    start, stop, period = (n * inner for n in (*cut.span(rank), cut.bounds[-1]))
    can_jump = isinstance(bits, (np.random.PCG64, np.random.PCG64DXSM))  # These take one step for each number.
    if others or not can_jump or (runs > 1 and period < _SHORTEST_RUN):
        return split(generator.random(shape), route).copy()
    before, piece = bits.state, np.empty((runs, stop - start))
    for run in piece:
        bits.advance(start)  # type: ignore[attr-defined]
        generator.random(out=run)
        bits.advance(period - stop)  # type: ignore[attr-defined]
    bits.state = {**before, "state": bits.state["state"]}  # A jump forgets the half word that may be left over.
    return piece.reshape(local_shape(shape, route.target, rank))


registry.constant(random_piece)
