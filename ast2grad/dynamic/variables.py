"""Turning chosen arguments into variables of their own, and making the caller see what the function did to them."""

from __future__ import annotations

import numbers
import types
from array import ArrayType
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..errors import UnsupportedError
from ..support import trees
from ..support.origin import public_name
from ..support.subscripts import overlap
from .level import Level
from .memory import Slot
from .reach import reachable


def is_variable(path: trees.Path, leaf: object) -> bool:
    """Floats are differentiated wherever they are in a chosen argument; an integer only if it is the argument."""
    return trees.is_floating(leaf) or (not path and trees.is_integer(leaf))


class Variables:
    """Containers are copied, so that the same one can be both a variable and a constant in one call."""

    def __init__(self, level: Level) -> None:
        self.level = level
        self._originals: dict[int, tuple[Any, Any]] = {}
        self._containers: list[tuple[Any, Any, dict[Any, Any]]] = []

    def stand_in(self, argument: object) -> tuple[Any, dict[trees.Path, Slot]]:
        """What to pass in place of `argument`, and the slot of each variable in it."""
        slots: dict[trees.Path, Slot] = {}
        _require_differentiable(argument)
        return self._copy(argument, (), {}, slots), slots

    def _copy(self, tree: object, path: trees.Path, above: dict[int, Any], slots: dict[trees.Path, Slot]) -> object:
        if type(tree) not in (np.ndarray, np.memmap) and not isinstance(tree, (np.generic, type)):
            _require_plain(tree)
        if id(tree) in above:
            return above[id(tree)]
        if trees.names_its_variables(tree):
            return self._copy_named(tree, path, above, slots)
        items = trees.children(tree)
        if items is None:
            if not is_variable(path, tree):
                return _rebound(tree, above)
            copy, slots[path] = self.level.variable(tree)
        elif isinstance(tree, tuple):
            copy = trees.with_children(tree, {k: self._copy(x, (*path, k), above, slots) for k, x in items.items()})
        elif any(trees.is_floating(x) or callable(x) for _, x in trees.walk(tree, above=tuple(above))):
            copy = trees.with_children(tree, items)
            above = {**above, id(tree): copy}
            items = {key: self._copy(item, (*path, key), above, slots) for key, item in items.items()}
            trees.fill(copy, items)
            self._containers.append((tree, copy, items))
        else:
            return tree
        self._originals[id(copy)] = copy, tree
        return copy

    def _copy_named(
        self, holder: Any, path: trees.Path, above: dict[int, Any], slots: dict[trees.Path, Slot]
    ) -> object:
        """Each array that `holder` names is one variable, wherever in it that is found. The rest stay as they are."""
        named, copies = holder.__variables__(), dict(above)
        for name, array in named.items():
            copy, slots[*path, name] = self.level.variable(array)
            copies[id(array)], self._originals[id(copy)] = copy, (copy, array)

        def copied(tree: object) -> object:
            if id(tree) in copies:
                return copies[id(tree)]
            if isinstance(tree, np.ndarray):
                _require_apart(tree, holder, named)
            items = trees.children(tree)
            if items is None:
                for owner in filter(trees.names_its_variables, _referents(tree)):
                    copied(owner)
                return _rebound(tree, copies)
            if isinstance(tree, tuple):
                copy = trees.with_children(tree, {key: copied(item) for key, item in items.items()})
            elif any(isinstance(x, np.ndarray) or callable(x) for _, x in trees.walk(tree)):
                copy = copies[id(tree)] = trees.with_children(tree, items)
                trees.fill(copy, items := {key: copied(item) for key, item in items.items()})
                self._containers.append((tree, copy, items))
            else:
                return tree
            self._originals[id(copy)] = copy, tree
            return copy

        return copied(holder)

    def write_back(self) -> None:
        """Repeat, on the caller's containers, the changes that the function made to their copies."""
        for original, copy, before in self._containers:
            now = trees.children(copy) or {}
            if list(now) == list(before) and all(now[key] is item for key, item in before.items()):
                continue
            is_repeated = sum(other is original for other, _, _ in self._containers) > 1
            trees.fill(original, {key: self._originals.get(id(x), (x, x))[1] for key, x in now.items()})
            if is_repeated or any(thing is original for thing in reachable(self.level.surroundings)):
                raise UnsupportedError(
                    f"the function changes a differentiated {type(original).__name__} that it can also reach as "
                    "another argument or a global",
                    remedy="Pass a copy, so that each variable has memory of its own.",
                )


def _require_plain(value: object) -> None:
    if hasattr(type(value), "__array__"):
        raise UnsupportedError(
            f"cannot differentiate with respect to a {public_name(type(value))}",
            remedy="Pass np.asarray of it, and build the object inside the function.",
        )


def _require_differentiable(argument: object) -> None:
    """An argument that plainly holds numbers must not get a gradient of None."""
    if isinstance(argument, np.ndarray) and argument.dtype.kind in "OV":
        what = f"an array of {argument.dtype}"
    elif isinstance(argument, (ArrayType, memoryview, set, frozenset, Iterator, numbers.Real)) or (
        type(argument).__module__ == "decimal"
    ):
        what = "" if isinstance(argument, (int, float, np.generic)) else f"a {public_name(type(argument))}"
    else:
        what = ""
    if what:
        raise UnsupportedError(
            f"cannot differentiate with respect to {what}", remedy="Pass floats, or a list or array of them."
        )


def _require_apart(array: np.ndarray, holder: object, named: dict[str, np.ndarray]) -> None:
    """A stored view would follow its variable's value from step to step, yet add nothing to its gradient."""
    for name, variable in named.items():
        if overlap(array, variable):
            raise UnsupportedError(
                f"a differentiated {type(holder).__name__} holds a view of its parameter {name!r}",
                remedy="Take the view where it is used, or differentiate with params=, which follows views.",
            )


def _referents(value: object) -> list[Any]:
    """The object of a method, or what is in the cells of a closure."""
    if isinstance(value, types.MethodType):
        return [value.__self__]
    cells = value.__closure__ or () if isinstance(value, types.FunctionType) else ()
    return [None if cell == types.CellType() else cell.cell_contents for cell in cells]


def _rebound(value: object, copies: dict[int, Any]) -> object:
    """A method or closure that refers to an enclosing container is made to refer to its copy."""
    if isinstance(value, types.MethodType) and id(value.__self__) in copies:
        return types.MethodType(value.__func__, copies[id(value.__self__)])
    if isinstance(value, types.FunctionType) and value.__closure__:
        held = _referents(value)
        if any(id(item) in copies for item in held):
            cells = [types.CellType(copies[id(x)]) if id(x) in copies else c for x, c in zip(held, value.__closure__)]
            twin = types.FunctionType(value.__code__, value.__globals__, None, value.__defaults__, tuple(cells))
            twin.__kwdefaults__ = value.__kwdefaults__
            return twin
    return value
