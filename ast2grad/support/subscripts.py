"""What kind of NumPy index a subscript is, and whether two arrays show the same memory."""

import numpy as np
from numpy.lib.array_utils import byte_bounds


def is_basic(index: object) -> bool:
    """Whether `a[index]` is a view or a single element."""
    if type(index) is tuple:
        return all(type(part) is not tuple and is_basic(part) for part in index)
    plain = index is None or index is ... or isinstance(index, (slice, np.integer))
    return plain or (isinstance(index, int) and not isinstance(index, bool))


def may_repeat(index: object) -> bool:
    """Whether `a[index]` may select one element twice."""
    parts = index if type(index) is tuple else (index,)
    return any(not is_basic((part,)) and np.asarray(part).dtype.kind != "b" for part in parts)


def overlap(a: np.ndarray, b: np.ndarray) -> bool:
    try:
        return bool(np.may_share_memory(a, b) and np.shares_memory(a, b, max_work=10_000))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def overlaps_itself(array: np.ndarray) -> bool:
    """Whether one element may show in several places, as after `broadcast_to` or `as_strided`."""
    if array.flags.forc:
        return False
    reach = array.itemsize
    for stride, length in sorted((abs(s), n) for s, n in zip(array.strides, array.shape) if n > 1):
        if stride < reach:
            return True
        reach += stride * (length - 1)
    return False


def assignment_order(target: np.ndarray, source: np.ndarray) -> np.ndarray | None:
    """For `target[...] = source`: which element of `source` each of `target` gets, if not simply its own.

    NumPy makes no temporary for a one-dimensional target, so in `a[2] = a[:, 3]` one element is overwritten before
    it is read. The same assignment on numbered memory shows what happens.
    """
    is_line = target.ndim == 1 and source.size == target.size > 1 and source.dtype == target.dtype
    if not is_line or source.strides[-1] == target.strides[0] or not overlap(target, source):
        return None
    lows, highs = zip(byte_bounds(target), byte_bounds(source))
    memory = np.empty(max(highs) - min(lows), np.uint8)
    own, other = (
        np.ndarray(a.shape, a.dtype, memory, a.__array_interface__["data"][0] - min(lows), a.strides)
        for a in (target, source)
    )
    other[...] = np.arange(target.size)
    own[...] = other
    return own.real.astype(np.intp)
