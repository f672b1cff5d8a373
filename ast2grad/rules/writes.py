"""Functions that write to an argument, spelt as assignments."""

from typing import Any

import numpy as np

from .axes import places
from .indexing import along_axis
from .outputs import is_weak
from .registry import composite, constant
from .samples import at, real


@composite(np.ndarray.fill, writes=True, samples=[at(real(2, 3), real())])
def _fill(a: Any, value: Any) -> None:
    a[...] = value


@composite(np.ndarray.sort, writes=True, samples=[at(real(5)), at(real(2, 3), axis=0)])
def _sort_in_place(a: Any, axis: Any = -1, *args: Any, **kwargs: Any) -> None:
    a[...] = np.sort(a, axis, *args, **kwargs)


@composite(np.ndarray.partition, writes=True, samples=[at(real(5), 2), at(real(3, 2), 1, axis=0)])
def _partition_in_place(a: Any, kth: Any, axis: Any = -1, *args: Any, **kwargs: Any) -> None:
    a[...] = np.partition(a, kth, axis, *args, **kwargs)


def _kind_for(src: Any, dst: Any) -> Any:
    return np.result_type(src, dst) if is_weak(src) else np.asarray(src).dtype


@composite(np.copyto, writes=True, samples=[at(real(2, 3), real(3)), at(real(2), real(2), where=[True, False])])
def _copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if casting != "unsafe" and not np.can_cast(_kind_for(src, dst), dst.dtype, casting):
        raise TypeError(f"Cannot cast array data to {dst.dtype!r} according to the rule {casting!r}")
    dst[...] = src if where is True else np.where(where, src, dst)


@composite(np.subtract.at, writes=True, samples=[at(real(3), [0, 2, 0], real(3))])
def _subtract_at(a: Any, indices: Any, b: Any) -> None:
    np.add.at(a, indices, np.negative(b))


def _store_flat(a: Any, targets: Any, values: Any, sources: Any) -> None:
    """Write to positions in `np.ravel(a)` from those in `np.ravel(values)`, which repeats if it is too short."""
    if np.size(values) > 0 and np.size(targets) > 0:
        array = a[None] if a.ndim == 0 else a
        array[np.unravel_index(targets, array.shape)] = np.ravel(values)[sources % np.size(values)]


_PUTS = [at(real(2, 3), [0, -1, 0], real(2)), at(real(3), 7, real(), mode="clip")]


@composite(np.put, writes=True, samples=_PUTS)
def _put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    _store_flat(a, np.take(places(a), np.ravel(ind).astype(np.intp), mode=mode), v, np.arange(np.size(ind)))


@composite(np.ndarray.put, writes=True, samples=_PUTS)
def _put_method(a: Any, indices: Any, values: Any, mode: Any = "raise") -> None:
    _put(a, indices, values, mode)


_MASKS = [at(real(2, 2), [[False, True], [True, True]], real(2))]


@composite(np.putmask, writes=True, samples=_MASKS)
def _putmask(a: Any, /, mask: Any, values: Any) -> None:
    targets = np.flatnonzero(np.reshape(mask, a.shape))
    _store_flat(a, targets, values, targets)


@composite(np.place, writes=True, samples=_MASKS)
def _place(arr: Any, mask: Any, vals: Any) -> None:
    targets = np.flatnonzero(np.reshape(mask, arr.shape))
    _store_flat(arr, targets, vals, np.arange(len(targets)))


@composite(
    np.put_along_axis,
    writes=True,
    samples=[at(real(2, 3), np.array([[0], [2]]), real(2, 1), 1), at(real(2, 2), np.array([3, 0]), real(), None)],
)
def _put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    if axis is None:
        _put(arr, indices, np.broadcast_to(values, np.shape(indices)))
    else:
        arr[along_axis(arr.shape, indices, axis)] = values


def _diagonal_mask(shape: Any, wrap: Any) -> Any:
    mask = np.zeros(shape, bool)
    np.fill_diagonal(mask, True, wrap)
    return mask


constant(_diagonal_mask)


@composite(
    np.fill_diagonal,
    writes=True,
    samples=[at(real(3, 3), real()), at(real(3, 4), real(2)), at(real(5, 2), real(3), True), at(real(2, 2, 2), 0.0)],
)
def _fill_diagonal(a: Any, val: Any, wrap: Any = False) -> None:
    if a.ndim == 2 and not wrap:
        steps = np.arange(min(a.shape[0], a.shape[1]))
        a[steps, steps] = val if np.ndim(val) == 0 else np.ravel(val)[steps % np.size(val)]
    else:
        _place(a, _diagonal_mask(a.shape, wrap), val)
