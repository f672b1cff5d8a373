"""Which inputs of a compiled call are the arrays that `params=` or a module names. Identity tells, call by call."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..compiler.program import Program
from ..dynamic.memory import root_of
from ..errors import NotStatic
from ..frontend.externals import Origin
from ..ir import types
from ..ir.nodes import is_list
from ..support import trees

Params = Mapping[str, np.ndarray] | None
Named = tuple[tuple[int, Origin], ...]  # The place of each input, and the keys of its gradient.

PARAMS = "params"  # Stands for the number of an argument in those keys.


def is_plain_variable(program: Program, k: int, chosen: tuple[int, ...]) -> bool:
    """Whether an input is differentiated just for being a number in a chosen argument."""
    value, origin = program.function.body.params[k], program.origins[k]
    if not origin or origin[0] not in chosen or k in program.holders:
        return False
    kind = value.type.element if is_list(value) else value.type
    kinds = "fciu" if len(origin) == 1 and not is_list(value) else "fc"
    return isinstance(kind, types.Numeric) and kind.is_always(kinds)


def origins_of(program: Program, chosen: tuple[int, ...], named: Named) -> dict[int, Origin]:
    """By its place, the keys of the gradient of each input that is differentiated."""
    if program.entangled.intersection(chosen):
        raise NotStatic("a differentiated argument holds a method or closure")
    plain = {k: origin for k, origin in enumerate(program.origins) if origin and is_plain_variable(program, k, chosen)}
    origins = dict(sorted((plain | dict(named)).items()))
    if program.pinned.intersection(origins):
        raise NotStatic("a differentiated integer is needed at compile time")
    return origins


def named_inputs(
    program: Program, inputs: tuple[Any, ...], args: tuple[Any, ...], chosen: tuple[int, ...], params: Params
) -> Named:
    found: dict[int, Origin] = {}
    tables: dict[Origin, _Names] = {}
    for k, holder in program.holders.items():
        if holder[0] not in chosen:
            continue
        if len(holder) > 1 and without_cycles(args, path := list(program.origins[k] or ())) != path:
            raise NotStatic("a differentiated module refers back to what holds it")
        if isinstance(inputs[k], np.ndarray):
            if holder not in tables:
                module: Any = functools.reduce(trees.child, holder, args)
                tables[holder] = _Names(module.__variables__())
            if (name := tables[holder].of(inputs[k])) is not None:
                found[k] = (*holder, name)
    if params is not None:
        names = _Names(params)
        for k in program.arrays:
            is_free = k not in found and isinstance(inputs[k], np.ndarray) and not is_plain_variable(program, k, chosen)
            if is_free and (name := names.of(inputs[k])) is not None:
                found[k] = PARAMS, name
    return tuple(found.items())


class _Names:
    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        if not all(isinstance(array, np.ndarray) and array.dtype.kind in "fc" for array in arrays.values()):
            raise NotStatic("a parameter is not a floating array")
        self.by_root = {id(root_of(array)): (name, array) for name, array in arrays.items()}
        if len(self.by_root) < len(arrays):
            raise NotStatic("two parameters are views of one array")

    def of(self, array: np.ndarray) -> str | None:
        name, named = self.by_root.get(id(root_of(array)), (None, array))
        if named is not array:
            raise NotStatic("a view of a parameter comes from outside the function")
        return name


def without_cycles(tree: object, path: list[Any]) -> list[Any]:
    """The direct way to what `path` reaches, perhaps through references back to an enclosing object."""
    trail = [tree]
    keys: list[Any] = []
    for key in path[:-1]:
        tree = trees.child(tree, key)
        depth = next((k for k, above in enumerate(trail) if above is tree), None)
        trail, keys = ([*trail, tree], [*keys, key]) if depth is None else (trail[: depth + 1], keys[:depth])
    return keys + path[-1:]
