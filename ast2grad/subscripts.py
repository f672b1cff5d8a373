"""What kind of NumPy index a subscript is, and whether two arrays show the same memory."""

from typing import Any

import numpy as np


def is_basic(index: Any) -> bool:
    """Whether `a[index]` is a view or a single element."""
    if type(index) is tuple:
        return all(type(part) is not tuple and is_basic(part) for part in index)
    plain = index is None or index is ... or isinstance(index, (slice, np.integer))
    return plain or (isinstance(index, int) and not isinstance(index, bool))


def may_repeat(index: Any) -> bool:
    """Whether `a[index]` may select one element twice."""
    parts = index if type(index) is tuple else (index,)
    return any(not is_basic((part,)) and np.asarray(part).dtype.kind != "b" for part in parts)


def overlap(a: np.ndarray, b: np.ndarray) -> bool:
    try:
        return bool(np.may_share_memory(a, b) and np.shares_memory(a, b, max_work=10_000))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True
