"""Functions that are copied into exported modules, to make a matrix from its products with many directions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..runtime import adjoint_dtype
from ..runtime.jacobians import FEW_DIRECTIONS, by_chunks, chunk_width

Numbers = Sequence[Any]  # Numbers and arrays, whose elements are the rows or the columns in turn.
Product = Callable[[np.ndarray], np.ndarray]


def size_of(values: Numbers) -> int:
    return sum(map(np.size, values))


def cut(matrix: np.ndarray, values: Numbers, axis: int) -> list[np.ndarray]:
    return np.split(matrix, np.cumsum([np.size(x) for x in values])[:-1], axis)


def product_of(sweep: Callable[..., Numbers], state: object, seeded: Numbers, is_wide: bool) -> Product:
    """Its seeds and its result have a row for each element, and a column for each direction."""

    def product(seeds: np.ndarray) -> np.ndarray:
        count = seeds.shape[1]
        own = [
            np.ascontiguousarray(part, adjoint_dtype(x)).reshape(*np.shape(x), count)
            for part, x in zip(cut(seeds, seeded, 0), seeded)
        ]
        if is_wide:
            return np.concatenate([d.reshape(-1, count) for d in sweep(state, *own)])
        columns = [sweep(state, *[d.take(k, -1) for d in own]) for k in range(count)]
        return np.stack([np.concatenate([np.ravel(d) for d in column]) for column in columns], -1)

    return product


def dense(
    product: Product, outputs: Numbers, variables: Numbers, axis: int, largest: Callable[[], int] = lambda: 0
) -> np.ndarray:
    """By columns, or with `axis=0` by rows. `largest` gives the size of the largest array that has a derivative."""
    shape, dtype = (size_of(outputs), size_of(variables)), np.result_type(*map(adjoint_dtype, variables))
    if not all(shape):
        return np.zeros(shape, dtype)
    count = shape[axis]
    with np.errstate(all="ignore"):
        width = count if count <= FEW_DIRECTIONS else chunk_width(count, max(int(largest()), *shape))
    return by_chunks(product, count, width, dtype, axis)


def blocks(matrix: np.ndarray, outputs: Numbers, variables: Numbers) -> list[tuple[Any, ...]]:
    """For each output, one of shape `out.shape + x.shape` for each variable."""

    def block(part: np.ndarray, out: ArrayLike, x: ArrayLike) -> np.ndarray | np.generic | complex:
        d = np.ascontiguousarray(part, adjoint_dtype(x)).reshape(np.shape(out) + np.shape(x))
        return d if d.ndim or isinstance(x, np.ndarray) else d[()] if isinstance(x, np.generic) else d.item()

    return [
        tuple(block(part, out, x) for part, x in zip(cut(rows, variables, 1), variables))
        for rows, out in zip(cut(matrix, outputs, 0), outputs)
    ]


def stacked_rows(matrix: np.ndarray, outputs: Numbers) -> list[np.ndarray]:
    return [rows.reshape(*np.shape(out), matrix.shape[1]) for rows, out in zip(cut(matrix, outputs, 0), outputs)]


def fill(
    data: np.ndarray,
    product: Product,
    width: int,
    colours: np.ndarray,
    entries: np.ndarray,
    lines: np.ndarray,
    directions: np.ndarray,
) -> None:
    """Seed `width` colours at a time. Each of the entries is read from its line and direction of the product."""
    for start in range(0, colours.max() + 1, width):
        own = (start <= directions) & (directions < start + width)
        compressed = product(colours[:, None] == np.arange(start, start + width))
        data[entries[own]] = compressed[lines[own], directions[own] - start]
