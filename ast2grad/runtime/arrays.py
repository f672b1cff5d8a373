"""Undoing what broadcasting and indexed assignment did."""

from typing import Any

import numpy as np

from ..errors import Ast2GradError


def unbroadcast(d: Any, shape: tuple[int, ...]) -> Any:
    """Sum `d` down to `shape`, which was broadcast to make it."""
    own = getattr(d, "shape", ())
    if own == shape:
        return d
    if not shape:
        return d.sum()
    extra = len(own) - len(shape)
    if extra < 0:  # Assignment drops leading axes of length one from its source.
        return np.reshape(unbroadcast(d, shape[-extra:]), shape)
    axes = (*range(extra), *(extra + i for i, n in enumerate(shape) if n != own[extra + i]))
    return d.sum(axis=axes).reshape(shape)


def stored(shape: tuple[int, ...], index: Any) -> Any:
    """Which elements of `v` survive `a[index] = v`: of those sent to one place, only the last."""
    places = np.empty(shape, np.intp)
    selected = places[index]
    order = np.arange(selected.size).reshape(selected.shape)
    places[index] = order
    return places[index] == order


def stacked(items: Any, name: str) -> Any:
    """What `vmap` makes of the results for all the items."""
    first = np.shape(items[0])
    for k, item in enumerate(items):
        if np.shape(item) != first:
            shapes = f"{first} for item 0, but {np.shape(item)} for item {k}"
            raise Ast2GradError(f"vmap cannot stack {name}, whose shape is {shapes}")
    return np.array(items)


def adjoint_dtype(value: Any) -> np.dtype[Any]:
    """The dtype of a value's derivative: its own, or float64 for an integer."""
    dtype = np.result_type(value)
    return dtype if dtype.kind in "fc" else np.dtype(float)


def zeros_like_each(items: list[np.ndarray], dtype: np.dtype | None = None) -> list[np.ndarray]:
    return [np.zeros(item.shape, dtype or adjoint_dtype(item)) for item in items]


def is_differentiated(*values: Any) -> bool:
    """Chooses between a composite's implementation and the plain call. Differentiation replaces it by its answer."""
    return False


def is_varied(value: object) -> bool:
    """Whether `value` depends on a variable. Each differentiation that finds it does replaces the call by True."""
    return False
