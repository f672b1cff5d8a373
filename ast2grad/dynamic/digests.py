"""Hashes of differentiated values. They are tracked like text, so that a cache keyed by one is noticed."""

from __future__ import annotations

from collections.abc import Callable

from .handlers import handles
from .kinds import python_method
from .memory import Whole
from .reach import reachable
from .tracking import Tracker

SMALLEST = 2**16  # An integer from a function with no rule is taken for a count below this, and for a hash above.


def noted(run: Tracker, digest: int) -> int:
    """`digest`, which was made from tracked values, as an object of its own."""
    digest = Whole(digest)
    run.digests.seen.add(hash(digest))
    run.digests.has_hashes = True
    run.taint(digest, "a hash of a differentiated value")
    return digest


def passed_on(run: Tracker, left: object, right: object, result: int) -> int:
    """The result of a step function such as `int(text, 16)` or `digest & mask`."""
    kinds = (str, int) if run.digests.has_hashes else (str,)
    is_digest = any(isinstance(operand, kinds) and run.tracks(operand) for operand in (left, right))
    return noted(run, result) if is_digest else result


@handles(hash)
def _hash(run: Tracker, function: Callable[[object], int], value: object, /) -> int:
    digest = function(value)
    return noted(run, digest) if _hashes_tracked(run, value) else digest


def _hashes_tracked(run: Tracker, value: object) -> bool:
    if python_method(value, "__hash__"):
        return any(map(run.tracks, reachable(value)))
    if isinstance(value, (tuple, frozenset)):
        return any(_hashes_tracked(run, item) for item in value)
    return not isinstance(value, type) and run.tracks(value)
