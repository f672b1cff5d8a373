"""Linear maps, look-ups and flattening."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...marks import stop_gradient
from ..errors import ShapeError


def require_shape(layer: str, name: str, array: ArrayLike | None, shape: tuple[int, ...]) -> None:
    """Broadcasting would let many a wrong shape through. An array that is left out passes."""
    if array is not None and np.shape(array) != shape:
        raise ShapeError(f"{layer} expects {name} of shape {shape}, not {np.shape(array)}")


def from_sequence(values: ArrayLike) -> Any:
    """A list or tuple as an array. `np.asarray` would not do, since eager mode refuses it for a chosen argument."""
    return np.array(values) if isinstance(values, (list, tuple, range)) else values


def is_integral(values: np.ndarray) -> bool:
    return np.issubdtype(np.result_type(values), np.integer)


def linear(x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None = None) -> np.ndarray:
    """`x @ weight.T + bias`, over any leading axes."""
    if np.ndim(weight) != 2:
        raise ShapeError(f"Linear expects a weight of shape (out_features, in_features), not {np.shape(weight)}")
    outputs, inputs = weight.shape
    if np.ndim(x) == 0 or np.shape(x)[-1] != inputs:
        raise ShapeError(
            f"Linear with a weight of shape {weight.shape} expects input of shape (..., {inputs}), not {np.shape(x)}"
        )
    require_shape("Linear", "a bias", bias, (outputs,))
    # One matrix product is quicker than a stack of them.
    y = x @ weight.T if np.ndim(x) <= 2 else (x.reshape(-1, inputs) @ weight.T).reshape(x.shape[:-1] + (outputs,))
    return y if bias is None else y + bias


def embedding(indices: ArrayLike, weight: np.ndarray, padding_idx: int | None = None) -> np.ndarray:
    """The rows of `weight` at `indices`. The row `padding_idx` gets no gradient."""
    indices = stop_gradient(from_sequence(indices))
    if not is_integral(indices):
        raise ShapeError(f"Embedding expects integer indices, not {np.result_type(indices)}")
    if np.any((indices < 0) | (indices >= len(weight))):
        raise ShapeError(
            f"Embedding with a weight of shape {weight.shape} expects indices from 0 to {len(weight) - 1}, "
            f"not from {np.min(indices)} to {np.max(indices)}"
        )
    rows = np.take(weight, indices, 0)
    if padding_idx is None:
        return rows
    return np.where(np.expand_dims(indices == padding_idx % len(weight), -1), stop_gradient(rows), rows)


def flatten(x: np.ndarray, start_dim: int = 0, end_dim: int = -1) -> np.ndarray:
    """Merges the axes from `start_dim` to `end_dim`, both included."""
    shape, rank = x.shape, x.ndim
    before, after = shape[:start_dim], shape[end_dim:][1:]
    if not (-rank <= start_dim < rank and -rank <= end_dim < rank) or len(before) + len(after) >= rank:
        raise ShapeError(f"Flatten expects input with axes from {start_dim} to {end_dim}, not of shape {shape}")
    merged = 1
    for side in shape[len(before) : rank - len(after)]:
        merged *= side
    return x.reshape(before + (merged,) + after)
