"""Helpers for a record's `typed_as`, which returns any value of the type that the real call would return."""

from typing import Any

import numpy as np

from ..errors import NotStatic


class OneOf:
    """A result whose dtype depends on the values, and is that of one of these. They have one rank."""

    def __init__(self, *values: Any) -> None:
        self.values = values


class Passed:
    """A result that is an object of the class `cls`, which generated code only passes along."""

    def __init__(self, cls: type) -> None:
        self.cls = cls


def array_of(dtype: Any, rank: int) -> Any:
    return np.zeros((2,) * rank, dtype)


def value_of(dtype: Any, rank: int) -> Any:
    """A NumPy scalar if the rank is zero, and otherwise an array."""
    return array_of(dtype, rank)[()]


def maybe_complex(a: Any, result: Any) -> Any:
    """Like `result`, which is complex for some real matrices `a` and real for others."""
    return result if np.iscomplexobj(a) else OneOf(np.real(result), result * 1j)


def rank_of(shape: Any) -> int:
    """The number of axes that a `shape` argument asks for."""
    if isinstance(shape, np.ndarray) and shape.ndim:
        raise NotStatic("a shape is given as an array")
    return len(shape) if isinstance(shape, (tuple, list)) else 1


def reshaped(a: Any, shape: Any, *rest: Any, **options: Any) -> Any:
    return array_of(np.result_type(a), rank_of(shape))


def subscripted(a: Any, index: Any) -> Any:
    """`a[index]` with every position in range."""

    def tame(part: Any) -> Any:
        if isinstance(part, slice):
            return slice(None)
        return part * 0 if isinstance(part, (int, np.integer)) and not isinstance(part, bool) else part

    return a[tuple(map(tame, index)) if type(index) is tuple else tame(index)]
