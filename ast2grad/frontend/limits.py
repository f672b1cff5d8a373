"""The sizes beyond which a function is left to the interpreter, with a warning."""

import contextlib
import gc
import sys
import warnings
from collections.abc import Hashable, Iterator

import gast

from ..errors import NotStatic
from .source import HIGHEST_LIMIT, room_to_recurse

# Python compiles at most 100 levels of indentation and 20 of loops, and the backward pass may add a few of each.
DEEPEST_BLOCK = 64
DEEPEST_LOOP = 16
DEEPEST_CALL = 40
# Inlining and unrolling may read this many syntax nodes, and so many more for each that the source has.
MOST_STEPS, STEPS_PER_NODE = 50_000, 8
FEW_STEPS = 6_000  # For code that may as well be left in parts, each of which is then compiled once.
LARGE_HELPER = 400  # Steps. Such code compiles a helper of this size on its own, rather than inline it twice.
COSTLY_FAILURE = 2_000  # Steps. Nor does it inline a helper again that took so many and then failed.
MOST_LISTED = 64  # Items that are taken one by one, where their number is known.
_FRAMES = 2_000  # What lowering takes at those depths.
_NEW_OBJECTS = 100_000  # Between two collections while compiling.


@contextlib.contextmanager
def room_to_nest() -> Iterator[None]:
    """Much more room would let a list that contains itself overflow the C stack, instead of raising."""
    limit = sys.getrecursionlimit()
    with room_to_recurse():
        sys.setrecursionlimit(min(limit + _FRAMES, HIGHEST_LIMIT))
        yield


@contextlib.contextmanager
def collecting_rarely() -> Iterator[None]:
    """Nearly all that the compiler makes lives until it is done, so the collector would walk it for nothing."""
    young, *older = gc.get_threshold()
    try:
        gc.set_threshold(young and max(young, _NEW_OBJECTS), *older)
        yield
    finally:
        gc.set_threshold(young, *older)


class TooLarge(NotStatic):
    def warn(self) -> None:
        message = f"ast2grad interprets this function, which is slower, because {self.reason}"
        filename, line = (self.position.filename, self.position.line) if self.position else ("<ast2grad>", 0)
        warnings.warn_explicit(message, UserWarning, filename, line)


class Budget:
    """The syntax nodes that lowering may still read. Each new one earns more."""

    def __init__(self, steps: int) -> None:
        self._left, self.taken = steps, 0
        self._read: set[gast.AST] = set()
        self.large: dict[gast.AST, Hashable] = {}  # Where each large helper has been inlined.

    def spend(self, node: gast.AST) -> None:
        self._left += -1 if node in self._read else STEPS_PER_NODE
        self.taken += 1
        self._read.add(node)
        if self._left < 0:
            raise TooLarge("inlining its calls and unrolling its loops makes too much code")
