"""Functions that are copied into exported modules. They use nothing but NumPy."""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from ..support.subscripts import overlap, overlaps_itself

T = TypeVar("T")


def require(is_met: object, condition: str) -> None:
    if not is_met:
        raise TypeError(f"this code was exported for arguments where {condition}")


def require_type(name: str, value: object, cls: type) -> None:
    if type(value) is not cls and not (isinstance(value, float) and issubclass(cls, float)):
        raise TypeError(f"{name} must be of type {cls.__name__}, not {type(value).__name__}")


def require_array(name: str, value: object, dtype: DTypeLike, ndim: int) -> None:
    if type(value) is not np.ndarray or value.dtype != dtype or value.ndim != ndim:
        found = f"a {value.ndim}-d {value.dtype} array" if type(value) is np.ndarray else type(value).__name__
        raise TypeError(f"{name} must be a {ndim}-d {np.dtype(dtype)} array, not {found}")


def require_own_memory(name: str, array: np.ndarray, *others: np.ndarray) -> None:
    if overlaps_itself(array) or any(overlap(array, other) for other in others):
        raise ValueError(f"{name} is written to, so it must share memory with no other array")


def shape_of(value: Any) -> tuple[int, ...] | list[tuple[int, ...]]:
    return [np.shape(item) for item in value] if type(value) is list else value.shape


def require_shape(name: str, value: np.ndarray | list[np.ndarray], shape: object) -> None:
    if shape_of(value) != shape:
        raise TypeError(f"the sparsity pattern is for {name} of shape {shape}, not {shape_of(value)}")


def require_equal(name: str, value: Any, kept: Any) -> None:
    if not (all(map(np.array_equal, value, kept)) if type(value) is list else np.array_equal(value, kept)):
        raise TypeError(f"the sparsity pattern depends on {name}, which must be as it was at export")


def rewound(saved: Iterable[object]) -> list[Any]:
    """A backward function empties the lists that it is given."""
    return [item.copy() if type(item) is list else item for item in saved]


def any_nan(gradients: Iterable[Any]) -> bool:
    return any(any_nan(d) if type(d) is list else np.isnan(d).any() for d in gradients)


def zeros_like(value: np.ndarray | complex) -> np.ndarray | complex:
    return np.zeros_like(value) if isinstance(value, np.ndarray) else type(value)(0)


def with_fields(like: T, /, **fields: object) -> T:
    """An instance of the same class, made without its own checks."""
    instance = object.__new__(type(like))
    for name, value in fields.items():
        object.__setattr__(instance, name, value)
    return instance


def generator(state: dict[str, Any]) -> np.random.Generator:
    bits = getattr(np.random, state["bit_generator"])()
    bits.state = state
    return np.random.Generator(bits)
