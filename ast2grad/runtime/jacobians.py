"""A dense Jacobian from its products with parts of the identity. Exported modules have copies of these functions."""

from collections.abc import Callable
from typing import Any

import numpy as np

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
