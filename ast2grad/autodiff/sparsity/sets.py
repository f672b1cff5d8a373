"""Sets of the variables that a number depends on.

An array has an array of them, of dtype object, so NumPy itself moves them as it moves the numbers, and views share
them. The empty set is 0, which is what NumPy pads with. A large union is left unevaluated, since a running total would
otherwise cost the square of its length.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

_LARGEST_EAGER = 32
_MOST_VISITS = 16  # To a union that does not become a set.
_serials = itertools.count()


class Union:
    __slots__ = ("parts", "serial")

    def __init__(self, *parts: Set) -> None:
        self.parts, self.serial = parts, next(_serials)


Set = frozenset[int] | Union | Literal[0]
Sets = Any  # An array of sets. For a number it may be the set itself.


def _union(a: Set, b: Set) -> Set:
    if a is b or not b:
        return a
    if not a:
        return b
    if type(a) is frozenset and type(b) is frozenset and len(a) + len(b) <= _LARGEST_EAGER:
        return a if b <= a else a | b
    return Union(a, b)


union: Any = np.frompyfunc(_union, 2, 1, identity=0)


def empty(shape: Sequence[int]) -> NDArray[np.object_]:
    return np.zeros(shape, object)


def variables(start: int, shape: Sequence[int]) -> Sets:
    """Each element depends on a variable of its own."""
    sets = empty(shape)
    sets.reshape(-1)[:] = [frozenset((k,)) for k in range(start, start + sets.size)]
    return sets if sets.ndim else sets[()]


def as_array(sets: Sets) -> NDArray[np.object_]:
    return np.asarray(sets, object)


def along(sets: Sets, axis: int | tuple[int, ...] | None, keepdims: bool = False) -> NDArray[np.object_]:
    return as_array(union.reduce(as_array(sets), axis, keepdims=keepdims))


def filled(sets: Sets, shape: Sequence[int]) -> Sets:
    """A new array to which `sets` is broadcast."""
    result = empty(shape)
    result[...] = sets
    return result if result.ndim else result[()]


def incidence(sets: Sequence[Set], count: int) -> sparse.csr_array:
    """A boolean matrix with a row for each set, and a column for each of `count` variables."""
    found = _evaluated(sets)
    rows = [found[each] if isinstance(each, Union) else each or frozenset() for each in sets]
    pointers = np.concatenate([[0], np.cumsum(list(map(len, rows)), dtype=np.intp)])
    indices = np.fromiter(itertools.chain.from_iterable(rows), np.intp, pointers[-1])
    matrix = sparse.csr_array((np.ones(len(indices), bool), indices, pointers), (len(rows), count))
    matrix.sort_indices()
    return matrix


def _evaluated(roots: Iterable[Set]) -> dict[Union, frozenset[int]]:
    """Each set is gathered by a walk that stops at other sets. Those that are not roots go after their last use."""
    found: dict[Union, frozenset[int]] = {}
    uses = _becoming_sets({each for each in roots if type(each) is Union})
    for node in reversed(uses):
        sets: dict[int, frozenset[int]] = {}
        parts, seen = list(node.parts), set()
        while parts:
            if not isinstance(part := parts.pop(), Union):
                sets[id(part)] = part or frozenset()
            elif part not in seen:
                seen.add(part)
                if part in uses:
                    uses[part] -= 1
                    known = found[part] if uses[part] else found.pop(part)
                    sets[id(known)] = known
                else:
                    parts += part.parts
        *others, largest = sorted(sets.values(), key=len)
        found[node] = largest if all(map(largest.issuperset, others)) else largest.union(*others)
    return found


def _becoming_sets(roots: set[Union]) -> dict[Union, int]:
    """The roots and the unions that many walks would reach, latest first, each with the number of its uses."""
    walks: dict[Union, set[Union]] = {each: set() for each in roots}  # By the sets that they start from.
    pending, uses = sorted((-each.serial, each) for each in roots), {}
    while pending:
        own = walks.pop(node := heapq.heappop(pending)[1])
        if node in roots or len(own) > _MOST_VISITS:
            uses[node], own = len(own) + (node in roots), {node}
        for part in node.parts:
            if type(part) is Union:
                if part not in walks:
                    heapq.heappush(pending, (-part.serial, part))
                walks.setdefault(part, set()).update(own)
    return uses
