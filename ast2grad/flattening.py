"""`flatten`, for optimisers that want one vector. Both directions can be differentiated."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .errors import Ast2GradError
from .support import trees

T = TypeVar("T")


def flatten(tree: T) -> tuple[np.ndarray, Callable[[np.ndarray], T]]:
    """The floats of `tree` as one float64 vector, and a function that makes a new tree from such a vector.

    A gradient of `tree` flattens in the same order. A complex number takes two entries. Other leaves stay as they are.
    """
    parts = [np.zeros(0)]
    for _, leaf in trees.walk(tree, split=trees.variable_children):
        if trees.is_floating(leaf):
            parts += [np.ravel(np.real(leaf)), np.ravel(np.imag(leaf))] if np.iscomplexobj(leaf) else [np.ravel(leaf)]
    vector = np.concatenate(parts)
    return vector, Unflatten(trees.frozen(tree), len(vector))


class Unflatten:
    def __init__(self, template: object, size: int) -> None:
        self.template, self.size = template, size

    def __call__(self, vector: Any) -> Any:
        vector = np.array(vector) if isinstance(vector, (list, tuple)) else vector
        if vector.shape != (self.size,):
            raise Ast2GradError(f"unflatten needs a vector of shape ({self.size},), not {vector.shape}")
        return _Reader(vector).tree(self.template, ())


class _Reader:
    def __init__(self, vector: np.ndarray) -> None:
        self.vector, self.start = vector, 0

    def tree(self, like: Any, above: tuple[int, ...]) -> Any:
        if trees.names_its_variables(like):
            new = {id(array): self.leaf(array) for array in like.__variables__().values()}
            return trees.map_numbers(lambda leaf: new.get(id(leaf), leaf), like)
        items = trees.children(like)
        if items is None:
            return self.leaf(like) if trees.is_floating(like) else like
        if id(like) in above:
            raise Ast2GradError("unflatten cannot rebuild a container that holds itself")
        new = {key: self.tree(item, (*above, id(like))) for key, item in items.items()}
        return like if all(new[key] is items[key] for key in items) else trees.with_children(like, new)

    def leaf(self, like: np.ndarray | complex) -> Any:
        entries = self.take(np.size(like))
        if np.iscomplexobj(like):
            entries = entries + 1j * self.take(np.size(like))
        if isinstance(like, np.ndarray):
            return entries.reshape(like.shape).astype(like.dtype)
        number = entries.astype(np.result_type(like))[0]
        # Eager mode's stand-in for a number cannot be made a Python float.
        return type(like)(number) if issubclass(type(number), np.generic) else number

    def take(self, count: int) -> np.ndarray:
        self.start += count
        return self.vector[self.start - count : self.start]
