"""Derivatives as users give and get them: checked against the value they belong to, and of its type."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..errors import Ast2GradError
from ..runtime import adjoint_dtype
from ..support import trees
from .memory import Call


def zeros_for(value: object) -> Any:
    if isinstance(value, np.ndarray):
        return np.zeros(value.shape, adjoint_dtype(value))
    if isinstance(value, np.inexact):
        return type(value)(0)
    return 0j if isinstance(value, complex) else 0.0


def ones(tree: object) -> list[tuple[Any, Any]]:
    """Each number in `tree`, with the cotangent that sums them all."""
    return [(leaf, zeros_for(leaf) + 1) for _, leaf in trees.walk(tree) if trees.is_number(leaf)]


def paired(value: object, d: object, name: str) -> list[tuple[Any, Any]]:
    """Each number in `value`, with the entry of `d` at the same place. None stands for zeros."""
    return [(leaf, entry) for _, leaf, entry in matched(value, d, name)]


def matched(value: Any, d: Any, name: str, path: trees.Path = ()) -> Iterator[tuple[trees.Path, Any, Any]]:
    items, place = trees.variable_children(value), name + trees.subscripts(path)
    if d is None or (items is None and not trees.is_number(value)):
        return
    if items is None:
        entry = np.asarray(d) if isinstance(d, (list, tuple)) else d
        if not trees.is_number(entry) or np.shape(entry) != np.shape(value):
            raise _mismatch(place, entry, value)
        yield path, value, entry
        return
    own = trees.variable_children(d)
    needed = {key for key, item in items.items() if any(trees.is_floating(leaf) for _, leaf in trees.walk(item))}
    if own is None or not needed <= own.keys() <= items.keys():
        raise _mismatch(place, d, value)
    for key, entry in own.items():
        yield from matched(items[key], entry, name, (*path, key))


def _mismatch(place: str, got: object, value: object) -> Ast2GradError:
    return Ast2GradError(
        f"{place} is {describe(got)}, but the value it belongs to is {describe(value)}",
        remedy="Give it the same structure and shapes, with None for a zero.",
    )


def describe(value: Any) -> str:
    if trees.is_number(value):
        return f"of shape {np.shape(value)}" + (" and complex" if np.iscomplexobj(value) else "")
    items = trees.variable_children(value)
    if items is None:
        return "None" if value is None else f"a {type(value).__name__}"
    keys = f"of length {len(items)}" if isinstance(value, (list, tuple)) else f"with keys {list(items)}"
    return f"a {type(value).__name__} {keys}"


def finished(call: Call, d: object, like: object) -> object:
    """`d` as a fresh value of the type that the derivative of `like` has."""
    if d is None:
        return zeros_for(like)
    if isinstance(like, np.ndarray):
        return call(np.array, d, adjoint_dtype(like))
    if isinstance(like, np.generic):
        return call(adjoint_dtype(like).type, d)
    return call(complex if isinstance(like, complex) else float, d)
