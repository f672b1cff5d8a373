"""Python's data model, spelt out so that the special methods it would call are followed.

Anything that Python runs implicitly and unfollowed could compute with a tracked number and lose its derivative.
"""

from __future__ import annotations

import collections
import dataclasses
import gc
import operator
import sys
import types
from typing import Any

import numpy as np

from ..errors import UnsupportedError
from ..frontend.operators import BINARY, COMPARISONS, UNARY, Operator
from ..rules.shapes import ATTRIBUTES
from ..support import trees
from ..support.subscripts import is_basic
from . import digests, remembered
from .arrays import Arrays
from .attributes import Attributes
from .frames import current_position, refuse
from .iteration import Iteration
from .kinds import CONTAINERS, NUMBERS, class_attribute, is_array_subclass, is_float_subclass, may_catch, python_method
from .machine import Pattern
from .memory import root_of
from .operands import describe
from .reach import reachable
from .subclasses import plain, shaped_like

_INFIX = {each.symbol: each for each in (*BINARY.values(), *COMPARISONS.values())}
_AUGMENTED = {each.symbol + "=": each for each in BINARY.values()}
_PREFIX = {each.symbol: each for each in UNARY.values()}


class _Indexer:
    def __getitem__(self, index: object) -> object:
        return index


class Protocols(Arrays, Attributes, Iteration):
    """The entry points of rewritten code, other than calls."""

    index = _Indexer()

    def __init__(self) -> None:
        super().__init__()
        self._shown: list[object] = []  # The tracked values in the text that is being formatted.

    # Operators

    def op(self, left: object, symbol: str, right: object) -> Any:
        how = _INFIX.get(symbol)
        if how is None:
            return self._augmented(left, _AUGMENTED[symbol], right)
        if type(left) in NUMBERS and type(right) in NUMBERS:
            if how.in_place:
                return self.numeric(how.function, left, right)
            result = how.function(left, right)
            if symbol in ("==", "!=") or self.switch_watcher:
                return self.compared(how.function, left, right, result)
            return result
        forward, reflected = python_method(left, how.method), python_method(right, how.reflected)
        if forward is None and (reflected is None or _numpy_handles(left, right)):
            return self._built_in(left, how, right)
        attempts = [(forward, right), (reflected, left)]
        if type(right) is not type(left) and isinstance(right, type(left)):
            if class_attribute(type(right), how.reflected) is not class_attribute(type(left), how.reflected):
                attempts.reverse()
        elif type(right) is type(left) and how.in_place:
            attempts.pop()
        for method, other in attempts:
            if method is not None and (result := self.callee(method)(other)) is not NotImplemented:
                return result
        return self._built_in(left, how, right)

    def _built_in(self, left: object, how: Operator, right: object) -> object:
        repeats = how.function is operator.mul and any(
            isinstance(a, (list, tuple)) and isinstance(b, (int, np.integer)) for a, b in [(left, right), (right, left)]
        )
        if repeats or how.in_place is None or (isinstance(left, CONTAINERS) and isinstance(right, CONTAINERS)):
            return self.compared(how.function, left, right, how.function(left, right))
        return self.numeric(how.function, left, right)

    def _augmented(self, left: Any, how: Operator, right: object) -> object:
        assert how.in_place is not None
        if type(left) in (np.ndarray, np.memmap):
            return self.update_array(left, how, plain(right))
        if type(left) in NUMBERS and type(right) in NUMBERS:
            return self.numeric(how.function, left, right)
        if is_array_subclass(left) and _updates_as_ndarray(left, how):
            self.update_array(plain(left), how, plain(right))
            return left
        if type(left) not in NUMBERS:
            name = f"__{how.in_place.__name__}__"
            if method := python_method(left, name):
                if (result := self.call(method, right)) is not NotImplemented:
                    return result
            elif isinstance(left, (list, collections.deque)) and isinstance(right, np.ndarray):
                pass  # The array's reflected arithmetic comes before a sequence's concatenation.
            elif isinstance(left, CONTAINERS) and hasattr(left, name):
                iterates = how.symbol == "+" or isinstance(left, dict)
                return self.call(getattr(left, name), right) if iterates else how.in_place(left, right)
            elif hasattr(left, name):
                return self.opaque(how.in_place, (left, right), {})
        return self.op(left, how.symbol, right)

    def unary(self, symbol: str, value: object) -> object:
        how = _PREFIX[symbol]
        method = python_method(value, how.method)
        return self.call(method) if method else self.numeric(how.function, value)

    def compared(self, test: object, left: object, right: object, result: object) -> object:
        if self.switch_watcher:
            self.switch_watcher(test, (left, right), result)
        if id(test) in remembered.SAME_IF:
            remembered.check_comparison(self, test, left, right, result)
        return digests.passed_on(self, left, right, result) if type(result) is int else result

    def tested(self, test: object, site: tuple[int, int]) -> bool:
        remembered.check_branch(self, sys._getframe(1), site, outcome := bool(test))
        return outcome

    # Subscripts

    def item(self, owner: Any, index: Any) -> object:
        kind = type(owner)
        if kind is np.ndarray:
            return self.read(owner, index)
        if kind is list or kind is tuple or (kind is dict and type(index) in (str, int) and not self.tracks(index)):
            return owner[index]
        if kind is np.matrix:
            return shaped_like(self, self.read(plain(owner), index), owner[index])
        if (field := _field(owner, index)) is not None:
            return self.read(field, ()) if not field.ndim else field
        if method := python_method(owner, "__getitem__"):
            return self.callee(method)(index)
        if kind is types.MappingProxyType:
            return self.item(gc.get_referents(owner)[0], index)
        if isinstance(owner, type) and isinstance(method := getattr(owner, "__class_getitem__", 0), types.MethodType):
            return self.call(method, index)
        if isinstance(owner, np.ndarray):
            return self.read(owner, index)
        if isinstance(owner, np.number):
            return self.read(self.call(np.asarray, owner), index)
        if kind is np.flatiter:
            return self.read(owner.base, _flat_index(owner, index))
        if isinstance(owner, dict):
            return self.dict_item(owner, index)
        if isinstance(owner, (type, *CONTAINERS)):
            return owner[index]  # type: ignore[index]
        return self.opaque(operator.getitem, (owner, index), {}, f"a subscript of {describe(owner)}")

    def dict_item(self, owner: dict[Any, Any], key: object) -> object:
        """What `dict.__getitem__` does."""
        if not dict.__contains__(owner, key):
            if method := python_method(owner, "__missing__"):
                return self.call(method, key)
            if isinstance(owner, collections.defaultdict) and owner.default_factory:
                owner[key] = self.call(owner.default_factory)
        self.check_key(owner, key)
        return dict.__getitem__(owner, key)

    def check_key(self, owner: dict[Any, Any], key: object) -> None:
        """An entry cached under an equal key was computed from that key, so it has the wrong derivative."""
        if type(key) in (int, str) and not (self.tracks(key) and any(map(str.isdigit, str(key)))):
            return
        parts = [leaf for _, leaf in trees.walk(key) if trees.is_floating(leaf) or isinstance(leaf, (str, bytes))]
        parts += [leaf for _, leaf in trees.walk(key) if isinstance(leaf, int) and self.digests.has_hashes]
        if any(map(self.tracks, parts)):
            entry = dict.get(owner, probe := _Probe(key))
            stored = {id(leaf) for _, leaf in trees.walk(probe.found)}
            is_other = any(id(leaf) not in stored for leaf in parts if self.tracks(leaf))
            floats = [leaf for _, leaf in trees.walk(entry) if trees.is_floating(leaf)]
            if type(key) is str:  # A label that is formatted twice names the same result.
                floats = [leaf for leaf in floats if not self.tracks(leaf)]
            if is_other and floats:
                refuse(
                    "a differentiated number is a key to what was stored under another, equal number",
                    "Memoise with functools.lru_cache, or wrap the key in ast2grad.stop_gradient.",
                )

    def set_item(self, owner: Any, index: Any, value: object) -> None:
        if method := type(owner) is not np.ndarray and python_method(owner, "__setitem__"):
            self.call(method, index, value)
        elif type(owner) is np.matrix and is_basic(index) and np.ndim(part := owner[index]):
            self.write(part, ..., value)  # It keeps two axes.
        elif isinstance(owner, np.ndarray):
            self.write(owner, index, value)
        elif isinstance(owner, CONTAINERS):
            owner[index] = self.iterate(value) if type(index) is slice else value  # type: ignore[index]
        elif (field := _field(owner, index)) is not None:
            self.write(field, ..., value)
        elif type(owner) is np.flatiter:
            places = _flat_index(owner, index)
            values = self.call(np.ravel, value)
            repeated = np.arange(np.size(places[0])).reshape(np.shape(places[0])) % len(values)
            self.write(owner.base, places, self.read(values, repeated))
        else:
            self.opaque(owner.__setitem__, (index, value), {}, f"a write to {describe(owner)}")

    def into(self, owner: object) -> _Target:
        return _Target(self, owner)

    def item_place(self, owner: object, index: object) -> tuple[Any, ...]:
        return self.set_item, owner, index, self.item(owner, index)

    def attribute_place(self, owner: object, name: str) -> tuple[Any, ...]:
        return self.set_attr, owner, name, self.attr(owner, name)

    def update(self, place: tuple[Any, ...], symbol: str, value: object) -> None:
        """An augmented assignment to a subscript or attribute."""
        store, owner, key, old = place
        new = self.op(old, symbol, value)
        is_view = new is old and type(owner) is np.ndarray and np.may_share_memory(new, owner)
        if not is_view:
            store(owner, key, new)

    def mapping(self, source: object) -> Any:
        if isinstance(source, dict):
            return source
        return {key: self.item(source, key) for key in self.iterate(self.call(self.attr(source, "keys")))}

    # Text made from numbers

    def shown(self, value: object) -> object:
        self._shown += self.tracked_in(value)
        return value

    def tracked_in(self, value: object) -> list[Any]:
        """What is tracked in a value that is about to be printed, which calls its special methods."""
        things = list(reachable(value))
        for cls in set(map(type, things)):
            self.meet(cls)
        return list(filter(self.tracks, things))

    def text(self, text: str) -> str:
        if self._shown:
            sources, self._shown = self._shown, []
            self.taint(text, "a round trip through text", sources)
        return text

    # Statements

    def catch(self, change: int) -> None:
        """Count a block that may catch an exception, as it is entered or left."""
        self.catching += change

    def context(self, manager: object, pattern: Pattern) -> object:
        return _Context(self, manager, pattern) if python_method(manager, "__enter__") else manager

    def subject(self, value: object, names: tuple[str, ...]) -> object:
        """The subject of a `match`, whose patterns read attributes and items out of the interpreter's sight."""
        things = list(reachable(value))
        for thing in things:
            read = (*names, *getattr(type(thing), "__match_args__", ()))
            computes = any(isinstance(class_attribute(type(thing), name), property) for name in read)
            computes |= isinstance(thing, collections.abc.Sequence | collections.abc.Mapping) and bool(
                python_method(thing, "__getitem__")
            )
            computes |= type(thing) in NUMBERS and not ATTRIBUTES.keys().isdisjoint(names)
            if computes and any(self.tracks(part) for part in reachable(thing)):
                raise UnsupportedError(
                    f"a pattern may read a computed member of a {type(thing).__name__} that is being differentiated",
                    current_position(),
                    "Match on the class alone, and read the member in the body of the case.",
                )
        return value


def _updates_as_ndarray(array: np.ndarray, how: Operator) -> bool:
    assert how.in_place is not None
    return not any(python_method(array, f"__{name}__") for name in (how.in_place.__name__, "array_ufunc"))


def _numpy_handles(left: object, right: Any) -> bool:
    """Whether a NumPy left operand takes an operation itself, rather than leave it to `right`."""
    if not isinstance(left, (np.ndarray, np.generic)):
        return False
    if is_float_subclass(right) and not hasattr(right, "__array_ufunc__") and not hasattr(right, "__array_priority__"):
        return True
    if hasattr(type(right), "__array_ufunc__"):
        return right.__array_ufunc__ is not None and not isinstance(right, np.ndarray)
    if getattr(right, "__array_priority__", -np.inf) > left.__array_priority__:
        return False
    # A scalar that meets a plain object ends up calling that object's reflected method.
    is_sequence = hasattr(right, "__len__") and hasattr(right, "__getitem__")
    return isinstance(left, np.ndarray) or is_sequence or hasattr(right, "__array__")


def _field(record: Any, name: object) -> np.ndarray | None:
    """A field of one record of a structured array, as a view of that array."""
    if type(record) not in (np.void, np.record) or not isinstance(record.base, np.ndarray) or not record.dtype.names:
        return None
    if not isinstance(name, (str, int)):
        return None
    field = np.asarray(record)[name if isinstance(name, str) else record.dtype.names[name]]
    return field if root_of(field) is root_of(record.base) else None


def _flat_index(flat: np.flatiter[np.ndarray], index: Any) -> tuple[np.ndarray | np.intp, ...]:
    count = len(flat)
    places = range(count)[index] if isinstance(index, (int, np.integer, slice)) else np.arange(count)[index]
    return np.unravel_index(np.asarray(places, np.intp), flat.base.shape)


class _Target:
    """Stands for `owner` on the left of an assignment."""

    __slots__ = ("_parts",)
    _parts: tuple[Protocols, Any]

    def __init__(self, run: Protocols, owner: object) -> None:
        object.__setattr__(self, "_parts", (run, owner))

    def __setitem__(self, index: object, value: object) -> None:
        run, owner = self._parts
        run.set_item(owner, index, value)

    def __setattr__(self, name: str, value: object) -> None:
        run, owner = self._parts
        run.set_attr(owner, name, value)

    def __delitem__(self, index: object) -> None:
        run, owner = self._parts
        run.call(python_method(owner, "__delitem__") or owner.__delitem__, index)

    def __delattr__(self, name: str) -> None:
        delattr(self._parts[1], name)


@dataclasses.dataclass
class _Context:
    run: Protocols
    manager: Any
    pattern: Pattern
    catches: bool = False

    def __enter__(self) -> object:
        target = self.run.unpack(self.run.call(self.manager.__enter__), self.pattern)
        self.catches = may_catch(self.manager)
        self.run.catch(self.catches)
        return target

    def __exit__(self, *details: object) -> object:
        self.run.catch(-self.catches)
        return self.run.call(self.manager.__exit__, *details)


class _Probe:
    """Looks `key` up in a dict, and keeps the equal key that is stored there."""

    __array_ufunc__ = None

    def __init__(self, key: object) -> None:
        self.key = self.found = key

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        is_equal = bool(other == self.key)
        self.found = other if is_equal else self.found
        return is_equal
