"""A dense Jacobian from its products with parts of the identity. Exported modules have copies of these functions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .arrays import adjoint_dtype

FEW_DIRECTIONS = 16  # So many are taken at once, whatever the size of the arrays.
_MOST_ELEMENTS = 2**20  # In one array, over all the directions of a chunk.


def chunk_width(count: int, largest: int) -> int:
    """The chunks are of one width, so that one kernel serves for all."""
    chunks = -(-count // max(_MOST_ELEMENTS // max(largest, 1), FEW_DIRECTIONS))
    return -(-count // chunks)


def by_chunks(product: Callable[[Any], Any], count: int, width: int, dtype: Any, axis: int) -> Any:
    """The matrix whose `count` columns, or with `axis=0` rows, `product` gives."""
    for start in range(0, count, width):
        part = product(np.eye(count, width, -start))[:, : count - start]
        if not start:
            matrix = np.empty((len(part), count) if axis else (count, len(part)), dtype)
        (matrix if axis else matrix.T)[:, start : start + width] = part
    return matrix


def by_rows(pullback: Callable[[Any, Any], Any], saved: Any, out: Any, *variables: Any) -> list[Any]:
    """The Jacobian in each variable, with one backward pass for each entry of `out`."""
    blocks = [np.zeros(np.shape(out) + np.shape(x), adjoint_dtype(x)) for x in variables]
    for index in np.ndindex(np.shape(out)):
        unit = np.zeros(np.shape(out), adjoint_dtype(out))
        unit[index] = 1.0
        for block, row in zip(blocks, pullback(saved, unit[()])):
            block[index] = row
    return [block[()] for block in blocks]
