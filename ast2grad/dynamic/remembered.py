"""Caches written by hand. What an earlier call stored with a copy of a differentiated value has no derivative.

The value's bytes, text and hash count as copies. A result is stored with a copy if that is its key in a dict, or if
one stretch of code stores both, and a test of the copy has just skipped that code. This is decided from the values in
those places, so it does not matter how the test is spelt. The compiler leaves each such `if` to the interpreter.
"""

from __future__ import annotations

import itertools
import types
from collections.abc import Iterable

import numpy as np

from ..errors import UnsupportedError
from ..frontend.branches import Branch, Effects, summary
from ..frontend.places import (
    Place,
    leaves,
    may_be_kept,
    may_store_what_is_tested,
    methods_of,
    places_read,
    stored_on,
    stores_of,
    variables_of,
)
from ..rules.constants import SAME_IF
from ..support import trees
from .frames import current_position, eager_frames
from .instrument import branches_in, rewritten_codes
from .reach import keeps_no_state
from .tracking import Tracker

_MOST_PROBED = 64  # Items of a container that a test reads. It may be long, and the test quick.
_TOLERANCE = 1e-5  # A key may be rounded.


def check_branch(run: Tracker, frame: types.FrameType, site: tuple[int, int], outcome: bool) -> None:
    """Mark the results that an earlier call left, if the test of a branch has found their key."""
    branch = (branches_in.get(frame.f_code) or {}).get(site)
    if branch is None or (branch, outcome) in run.plain_branches:
        return
    is_pandas = frame.f_globals.get("__name__", "").startswith("pandas.")  # It keeps layouts, and never results.
    # The functions of NumPy, SciPy and Python are not read, so in their code only the branch's own stores can count.
    is_plain = is_pandas or (not branch.shared[outcome] and keeps_no_state(frame.f_globals))
    if is_plain or not may_store_what_is_tested(branch, outcome, variables_of(frame)):
        run.plain_branches.add((branch, outcome))
    elif stale := _stale(run, frame, branch, branch.skipped[outcome], []):
        for level in run.levels():
            level.refuse([], stale, _error())


def check_comparison(run: Tracker, test: object, left: object, right: object, result: object) -> None:
    """Eager mode sees neither branches nor the use of a constant, so there a match is refused at once."""
    same = SAME_IF[id(test)]
    if not isinstance(result, (bool, np.bool_, np.ndarray)) or not np.all(result == same):
        return
    for frame in eager_frames():
        if not keeps_no_state(frame.f_globals):
            cells = tuple(types.CellType() for _ in frame.f_code.co_freevars)
            function = types.FunctionType(frame.f_code, frame.f_globals, closure=cells)
            for branch in summary(function).branches.values():
                if any(_stale(run, frame, branch, skipped, [left, right]) for skipped in branch.skipped):
                    raise _error()


def _error() -> UnsupportedError:
    return UnsupportedError(
        "this test reuses a result kept from an earlier call, which has no derivative",
        current_position(),
        "Clear the cache before differentiating, or memoise with functools.lru_cache.",
    )


def _stale(run: Tracker, frame: types.FrameType, branch: Branch, skipped: Effects, given: list[object]) -> list[object]:
    """The floats that `skipped` would have replaced, if the test reads one that is a copy of a tracked value."""
    scope = variables_of(frame)
    if not (stores := list(stores_of(skipped, scope))):
        return []
    read = places_read(branch.test, scope)
    values = [*given, *(place.value for place in read)]
    operands = [leaf for value in values for leaf in itertools.islice(leaves(value), _MOST_PROBED)]
    if not (probes := list(filter(run.tracks, operands))):
        return []
    lasting = [place for place in read if may_be_kept(branch, place)]
    keys = [place for place, _ in stores if _has_a_copy(run, leaves(_tested_part(place, lasting)), probes)]
    if not keys:
        return []

    def is_constant(source: Place) -> bool:
        return trees.is_number(source.value) and not run.tracks(source.value) and not any(map(source.is_same, keys))

    places = [place for place, sources in stores if not sources or not all(map(is_constant, sources))]
    places += [each for flag, sources in stores if not sources for each in stored_on(flag)]
    literals = _literals(frame.f_code, {type(place.holder) for place in places})
    kept = {id(leaf): leaf for place in places for _, leaf in trees.walk(list(leaves(place.value)))}
    stale = [x for x in kept.values() if trees.is_floating(x) and not run.tracks(x) and id(x) not in literals]
    # The test may hold a copy of a result already, as after `value = cache.get(x)`.
    key_parts = {id(leaf) for place in keys for leaf in leaves(place.value)}
    results = [x for x in stale if id(x) not in key_parts]
    others = [x for x in operands if trees.is_floating(x) and id(x) not in kept and id(x) not in literals]
    return stale + [x for x in others if any(np.array_equal(x, result) for result in results)]  # type: ignore[arg-type]


def _tested_part(place: Place, read: list[Place]) -> list[object]:
    """A test that reads only the dict, as `in` does, sees only the key of an entry."""
    seen = [each for each in read if place.is_same(each)]
    if not seen:
        return []
    return [place.key] if all(each.value is place.holder for each in seen) else [place.key, place.value]


def _has_a_copy(run: Tracker, kept: Iterable[object], probes: list[object]) -> bool:
    texts = {hash(probe) for probe in probes if isinstance(probe, (str, bytes))}
    floats = []
    for leaf in kept:
        if isinstance(leaf, (int, str, bytes)) and (hash(leaf) in run.digests.seen or hash(leaf) in texts):
            return True
        if trees.is_floating(leaf) and not run.tracks(leaf):
            floats.append(leaf)
    if not floats:
        return False
    numbers = np.sort(np.concatenate([[np.inf], *(_reals(probe) for probe in probes if trees.is_floating(probe))]))
    return any(_are_among(_reals(leaf), numbers) for leaf in floats)


def _are_among(wanted: np.ndarray, numbers: np.ndarray) -> bool:
    """`numbers` are sorted, and the last is not finite."""
    wanted = wanted[np.isfinite(wanted)].astype(float)
    margin = _TOLERANCE * (np.abs(wanted) + _TOLERANCE)
    return bool(wanted.size and np.all(numbers[np.searchsorted(numbers, wanted - margin)] <= wanted + margin))


def _reals(value: object) -> np.ndarray:
    flat = np.ravel(np.asarray(value))
    return np.concatenate([flat.real, flat.imag]) if np.iscomplexobj(flat) else flat


def _literals(code: types.CodeType, classes: Iterable[type]) -> set[int]:
    """The ids of the constants in the code at hand. Such a number is an initial value, and has other uses."""
    written = [method.__code__ for cls in classes for method in methods_of(cls)]
    codes = [code, *written, *(each for original in written for each in rewritten_codes(original))]
    return {id(constant) for each in codes for constant in leaves(each.co_consts)}
