"""A real Jacobian, one unit vector at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .arrays import adjoint_dtype


def units(like: Any, one: complex = 1.0) -> Iterator[tuple[tuple[int, ...], Any]]:
    """Each index of `like`, with a derivative that is zero but there."""
    shape, dtype = np.shape(like), adjoint_dtype(like)
    for index in np.ndindex(shape):
        unit = np.zeros(shape, dtype)
        unit[index] = one
        yield index, unit[()]


def by_rows(pullback: Callable[[Any, Any], Any], saved: Any, out: Any, *variables: Any) -> list[Any]:
    """The Jacobian in each variable, with one backward pass for each entry of `out`."""
    blocks = [np.zeros(np.shape(out) + np.shape(x), adjoint_dtype(x)) for x in variables]
    for index, unit in units(out):
        for block, row in zip(blocks, pullback(saved, unit)):
            block[index] = row
    return [block[()] for block in blocks]


def by_columns(pushforward: Callable[[Any], Any], out: Any, variable: Any) -> Any:
    block: Any = np.zeros(np.shape(out) + np.shape(variable), adjoint_dtype(variable))
    for index, unit in units(variable):
        block[(..., *index)] = pushforward(unit)
    return block
