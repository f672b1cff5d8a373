"""Joining arrays and splitting them."""

from typing import Any

import numpy as np

from ..runtime import stacked
from .axes import along, axis_index
from .constants import members, slice_bounds
from .registry import composite, constant, followed, linear, without_record
from .samples import at, real


def _concatenate(arrays: Any, axis: Any, dout: Any) -> Any:
    pieces, start = [], 0
    for array in arrays:
        if axis is None:
            stop = start + np.size(array)
            pieces.append(np.reshape(dout[start:stop], np.shape(array)))
        else:
            stop = start + np.shape(array)[axis]
            pieces.append(dout[(slice(None),) * (axis % np.ndim(dout)) + (slice(start, stop),)])
        start = stop
    return pieces


linear(
    np.concatenate,
    "arrays, axis=0, *, dtype=None, casting='same_kind'",
    {"arrays": _concatenate},
    sequence="arrays",
    samples=[at([real(2), [1.0], real(3)]), at((real(2, 1), real(2, 3)), axis=-1), at([real(2, 2), real(1)], None)],
)


linear(
    stacked,
    "items, name",
    {"items": lambda items, dout: [dout[k] for k, _ in enumerate(items)]},
    sequence="items",
    samples=[at([real(2), real(2)], "the result"), at([real(), real()], "the result")],
)


@composite(np.stack, samples=[at([real(2), real(2)]), at([real(2, 3), real(2, 3)], axis=-1), at([real(), 1.0])])
def _stack(arrays: Any, axis: Any = 0, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    if axis == 0 and dtype is None and casting == "same_kind":
        return np.array(arrays)
    return np.concatenate([np.expand_dims(array, axis) for array in arrays], axis, dtype=dtype, casting=casting)


def _at_least_1d(a: Any) -> Any:
    return np.reshape(a, (1,)) if np.ndim(a) == 0 else np.asarray(a)


def _at_least_2d(a: Any) -> Any:
    return _at_least_1d(a)[None] if np.ndim(a) < 2 else np.asarray(a)


def _at_least_3d(a: Any) -> Any:
    return _at_least_2d(a)[:, :, None] if np.ndim(a) < 3 else np.asarray(a)


def _for_each(widen: Any) -> Any:
    def widen_each(*arys: Any) -> Any:
        return widen(arys[0]) if len(arys) == 1 else tuple(widen(a) for a in arys)

    return widen_each


_RANKS = [at(real(2)), at(real(), real(2, 2), real(2, 1, 2), [real(), 1.0])]
composite(np.atleast_1d, samples=_RANKS)(_for_each(_at_least_1d))
composite(np.atleast_2d, samples=_RANKS)(_for_each(_at_least_2d))
composite(np.atleast_3d, samples=_RANKS)(_for_each(_at_least_3d))

_STACKS = [at([real(2), real(2)]), at((real(2, 3), real(2, 3)), dtype=complex), at([real(), 1.0]), at(real(2, 3))]


@composite(np.vstack, *members(np, "row_stack"), samples=[*_STACKS, at([real(2, 3), real(3)])])
def _vstack(tup: Any, **options: Any) -> Any:
    return np.concatenate([_at_least_2d(a) for a in tup], 0, **options)


@composite(np.hstack, samples=[*_STACKS, at([real(), real(3)])])
def _hstack(tup: Any, **options: Any) -> Any:
    arrays = [_at_least_1d(a) for a in tup]
    return np.concatenate(arrays, 0 if arrays[0].ndim == 1 else 1, **options)


@composite(np.dstack, samples=[at([real(2), real(2)]), at([real(2, 3), real(2, 3, 2)])])
def _dstack(tup: Any) -> Any:
    return np.concatenate([_at_least_3d(a) for a in tup], 2)


@composite(np.column_stack, samples=[at([real(2), real(2, 3)]), at((real(), 1.0))])
def _column_stack(tup: Any) -> Any:
    return np.concatenate([_at_least_1d(a)[:, None] if np.ndim(a) < 2 else a for a in tup], 1)


@composite(np.append, samples=[at(real(2, 2), real()), at(real(2, 2), real(1, 2), 0), at([], real())])
def _append(arr: Any, values: Any, axis: Any = None) -> Any:
    if axis is None:
        return np.concatenate([x if np.ndim(x) == 1 and type(x) is np.ndarray else np.ravel(x) for x in (arr, values)])
    return np.concatenate((arr, values), axis)


def _depth(blocks: Any) -> int:
    if not isinstance(blocks, list):
        return 0
    if len(blocks) == 0:
        raise ValueError("Lists of blocks must not be empty.")
    return 1 + _depth(blocks[0])


def _highest_rank(blocks: Any) -> Any:
    if isinstance(blocks, tuple):
        raise TypeError("Only lists can be used to arrange blocks.")
    return max([_highest_rank(block) for block in blocks]) if isinstance(blocks, list) else np.ndim(blocks)


def _widened(array: Any, before: int, after: int = 0) -> Any:
    """`array` with so many new axes in front and behind."""
    return array[(None,) * before + (...,) + (None,) * after] if before + after > 0 else array


def _join_blocks(blocks: Any, depth: int, rank: int) -> Any:
    if isinstance(blocks, list) != (depth > 0):
        raise ValueError("Lists of blocks must be of equal depth.")
    if depth == 0:
        return _widened(np.asarray(blocks), rank - np.ndim(blocks))
    return np.concatenate([_join_blocks(block, depth - 1, rank) for block in blocks], -depth)


@composite(np.block, samples=[at([[real(2, 2), real(2, 1)], [real(2), real()]]), at([real(), real(2)]), at(real(2))])
def _block(arrays: Any) -> Any:
    rank, depth = _highest_rank(arrays), _depth(arrays)
    return _join_blocks(arrays, depth, max(depth, rank)) if depth else np.array(arrays)


# `np.r_` and `np.c_`

_Rows, _Columns = type(np.r_), type(np.c_)
_numpys_getitem = without_record(_Rows.__getitem__)


def _directive(text: str) -> tuple[int, ...]:
    """As many as are given of: the axis to join along, the least rank, and where an item of lower rank starts."""
    return tuple(int(number) for number in text.split(",")[:3])


constant(_directive)


def _as_item(item: Any) -> Any:
    """An array, or a number as it is, since a Python number gives way to the dtypes of the arrays."""
    if not isinstance(item, slice):
        return item if np.isscalar(item) else np.asarray(item)
    start, stop, step = slice_bounds(item)
    start = 0 if start is None else start
    return np.linspace(start, stop, int(abs(step))) if np.iscomplexobj(step) else np.arange(start, stop, step)


def _with_least_rank(array: Any, rank: int, place: int) -> Any:
    missing = max(rank - array.ndim, 0)
    before = min(place, missing) if place >= 0 else max(place + missing + 1, 0)
    return _widened(array, before, missing - before)


@composite(
    _Rows.__getitem__,
    samples=[
        at(np.r_, (real(), real(2), 0, [real(), 1.0], slice(0, 3))),
        at(np.r_, slice(real(), real(), 3j)),
        at(np.r_, ("0,2", real(2), real(2))),
        at(np.r_, ("1,3,-2", real(2), real(3))),
        at(np.c_, (real(2), real(2, 2), slice(None, 2))),
    ],
)
def _concatenator(self: Any, key: Any) -> Any:
    items = key if isinstance(key, tuple) else (key,)
    has_directive = len(items) > 0 and isinstance(items[0], str)
    if not isinstance(self, (_Rows, _Columns)) or isinstance(key, str) or (has_directive and items[0] in ("r", "c")):
        return _numpys_getitem(self, key)  # It makes a matrix or a masked array.
    given = _directive(items[0]) if has_directive else ()
    axis, rank, place = given + ((0, 1, -1) if isinstance(self, _Rows) else (-1, 2, 0))[len(given) :]
    parts = [_as_item(item) for item in (items[1:] if has_directive else items)]
    dtype = np.result_type(*parts)
    arrays = [np.array([part], dtype) if np.isscalar(part) else part for part in parts]
    return np.concatenate([_with_least_rank(array, rank, place) for array in arrays], axis)


# Splitting


@composite(np.array_split, samples=[at(real(5), 3), at(real(2, 4), [1, -1, 9], axis=1)])
def _array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    length = len(ary) if isinstance(ary, (list, tuple)) else ary.shape[axis]  # As NumPy does, whatever the axis.
    ary = np.asarray(ary)
    if np.ndim(indices_or_sections) == 0:
        count = int(indices_or_sections)
        if count <= 0:
            raise ValueError("number sections must be larger than 0.")
        bounds = [k * (length // count) + min(k, length % count) for k in range(count + 1)]
    else:
        bounds = [0, *indices_or_sections, length]
    return [ary[along(ary, axis, slice(bounds[k], bounds[k + 1]))] for k in range(len(bounds) - 1)]


@composite(np.split, samples=[at(real(4), 2), at(real(2, 4), [1, 3], -1)])
def _split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    if np.ndim(indices_or_sections) == 0 and np.shape(ary)[axis] % indices_or_sections != 0:
        raise ValueError("array split does not result in an equal division")
    return _array_split(ary, indices_or_sections, axis)


@composite(np.hsplit, samples=[at(real(4), 2), at(real(2, 3), [1])])
def _hsplit(ary: Any, indices_or_sections: Any) -> Any:
    return _split(ary, indices_or_sections, 1 if np.ndim(ary) > 1 else 0)


followed(np.vsplit, np.dsplit, samples=[at(real(2, 1, 2), 2)])


@composite(*members(np, "unstack"), samples=[at(real(2, 3), axis=1)])
def _unstack(x: Any, /, *, axis: Any = 0) -> Any:
    if x.ndim == 0:
        raise ValueError("Input array must be at least 1-d.")
    places = tuple(range(x.shape[axis_index(axis, x.ndim)]))
    return tuple(x[along(x, axis, k)] for k in places)
