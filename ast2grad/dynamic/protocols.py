"""Python's data model, spelt out so that the special methods it would call are followed.

Anything that Python runs implicitly and unfollowed could compute with a tracked number and lose its derivative.
"""

from __future__ import annotations

import abc
import collections
import contextlib
import dataclasses
import functools
import inspect
import itertools
import operator
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..errors import UnsupportedError
from ..frontend.operators import BINARY, COMPARISONS, UNARY, Operator
from ..rules.shapes import ATTRIBUTES
from .frames import current_position
from .memory import Whole
from .reach import Unreachable, reachable

NUMBERS = frozenset({float, int, bool, complex, Whole, np.ndarray, np.memmap, *np.sctypeDict.values()} - {np.void})
CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque, range, types.MappingProxyType)

_INFIX = {each.symbol: each for each in (*BINARY.values(), *COMPARISONS.values())}
_AUGMENTED = {each.symbol + "=": each for each in BINARY.values()}
_PREFIX = {each.symbol: each for each in UNARY.values()}
_MISSING = object()
_LAYOUT = frozenset(["shape", "ndim", "size", "dtype", "strides", "flags", "itemsize", "nbytes", "base", "device"])


def class_attribute(cls: type, name: str) -> Any:
    for base in cls.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return None


def python_method(value: Any, name: str) -> Any:
    """The special method `name` bound to `value`, unless it is missing or built in."""
    method = class_attribute(type(value), name)
    if method is None or isinstance(method, (types.WrapperDescriptorType, types.MethodDescriptorType)):
        return None
    return method.__get__(value, type(value)) if hasattr(method, "__get__") else method


class _Indexer:
    def __getitem__(self, index: Any) -> Any:
        return index


class Protocols(Unreachable, abc.ABC):
    """The entry points of rewritten code, other than calls."""

    index = _Indexer()

    @abc.abstractmethod
    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any: ...

    @abc.abstractmethod
    def numeric(self, function: Any, *args: Any) -> Any:
        """Apply a function that has a record."""

    @abc.abstractmethod
    def opaque(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], name: str = "") -> Any: ...

    @abc.abstractmethod
    def tracks(self, value: Any) -> bool: ...

    @abc.abstractmethod
    def read(self, array: np.ndarray, index: Any) -> Any: ...

    @abc.abstractmethod
    def write(self, array: np.ndarray, index: Any, value: Any, adding: bool = False) -> None: ...

    @abc.abstractmethod
    def update_array(self, array: np.ndarray, how: Operator, value: Any) -> np.ndarray: ...

    def callback(self, function: Any) -> Any:
        """`function`, followed when compiled code calls it."""
        return functools.partial(self.call, function) if callable(function) else function

    # Operators

    def op(self, left: Any, symbol: str, right: Any) -> Any:
        how = _INFIX.get(symbol)
        if how is None:
            return self._augmented(left, _AUGMENTED[symbol], right)
        if type(left) in NUMBERS and type(right) in NUMBERS:
            return self.numeric(how.function, left, right)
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
            if method is not None and (result := self.call(method, other)) is not NotImplemented:
                return result
        return self._built_in(left, how, right)

    def _built_in(self, left: Any, how: Operator, right: Any) -> Any:
        repeats = how.function is operator.mul and any(
            isinstance(a, (list, tuple)) and isinstance(b, (int, np.integer)) for a, b in [(left, right), (right, left)]
        )
        if repeats or how.in_place is None or (isinstance(left, CONTAINERS) and isinstance(right, CONTAINERS)):
            return how.function(left, right)
        return self.numeric(how.function, left, right)

    def _augmented(self, left: Any, how: Operator, right: Any) -> Any:
        assert how.in_place is not None
        if type(left) in (np.ndarray, np.memmap):
            return self.update_array(left, how, right)
        if type(left) not in NUMBERS:
            name = f"__{how.in_place.__name__}__"
            if method := python_method(left, name):
                if (result := self.call(method, right)) is not NotImplemented:
                    return result
            elif isinstance(left, CONTAINERS) and hasattr(left, name):
                return how.in_place(left, self.iterate(right) if how.symbol == "+" else right)
            elif hasattr(left, name):
                return self.opaque(how.in_place, (left, right), {})
        return self.op(left, how.symbol, right)

    def unary(self, symbol: str, value: Any) -> Any:
        how = _PREFIX[symbol]
        method = python_method(value, how.method)
        return self.call(method) if method else self.numeric(how.function, value)

    # Attributes

    def attr(self, owner: Any, name: str) -> Any:
        kind = type(owner)
        if kind is types.ModuleType:
            return getattr(owner, name)
        if kind in NUMBERS:
            return self._number_attribute(owner, name)
        if method := python_method(owner, "__getattribute__"):
            return self.call(method, name)
        try:
            return self.plain_attribute(owner, name)
        except AttributeError:
            if method := python_method(owner, "__getattr__"):
                return self.call(method, name)
            raise

    def _number_attribute(self, number: Any, name: str) -> Any:
        value = getattr(number, name)
        if name in ATTRIBUTES and self.tracks(number):
            return self.numeric(ATTRIBUTES[name], number) if np.ndim(number) or name != "T" else number
        if name in _LAYOUT or name == "flat" or callable(value) or not self.tracks(number):
            return value
        return self.opaque(getattr, (number, name), {}, f"the attribute {name}")

    def plain_attribute(self, owner: Any, name: str) -> Any:
        """What `object.__getattribute__` finds."""
        if isinstance(owner, type):
            return getattr(owner, name)
        instance, classes = owner, type(owner).__mro__
        if isinstance(owner, super):
            instance, classes = owner.__self__, owner.__self_class__.__mro__  # type: ignore[attr-defined]
            classes = classes[classes.index(owner.__thisclass__) + 1 :]  # type: ignore[attr-defined]
        member = next((vars(cls)[name] for cls in classes if name in vars(cls)), None)
        if type(member) is property and member.fget and not isinstance(instance, type):
            return self.call(member.fget, instance)
        if member is not None and type(member) is not types.FunctionType:
            hidden = not hasattr(member, "__set__") and name in getattr(instance, "__dict__", ())
            if isinstance(member, functools.cached_property) and not hidden:
                return vars(instance).setdefault(name, self.call(member.func, instance))
            if not hidden and (getter := python_method(member, "__get__")):
                return self.call(getter, instance, type(instance))
            if isinstance(member, types.GetSetDescriptorType) and self._hides_tracked(owner):
                return self.opaque(getattr, (owner, name), {}, f"the attribute {name}")
        return object.__getattribute__(owner, name) if python_method(owner, "__getattr__") else getattr(owner, name)

    def _hides_tracked(self, owner: Any) -> bool:
        """Whether a compiled object may make numbers out of a tracked value."""
        return self.tracks(owner) or isinstance(owner, (np.nditer, np.void))

    def set_attr(self, owner: Any, name: str, value: Any) -> None:
        if isinstance(owner, np.ndarray) and name in ("real", "imag", "flat"):
            self.set_item(self.attr(owner, name), ..., value)
        elif method := python_method(owner, "__setattr__"):
            self.call(method, name, value)
        else:
            self.plain_set_attr(owner, name, value, setattr)

    def plain_set_attr(self, owner: Any, name: str, value: Any, store: Callable[..., None]) -> None:
        member = class_attribute(type(owner), name)
        if isinstance(member, property) and member.fset:
            self.call(member.fset, owner, value)
        elif setter := python_method(member, "__set__"):
            self.call(setter, owner, value)
        elif isinstance(member, types.GetSetDescriptorType) and not name.startswith("__") and self.tracks(value):
            self.opaque(functools.partial(store, owner), (name, value), {}, f"the attribute {name}")
        else:
            store(owner, name, value)

    # Subscripts

    def item(self, owner: Any, index: Any) -> Any:
        kind = type(owner)
        if kind is list or kind is tuple or kind is dict or isinstance(owner, type):
            return owner[index]  # type: ignore[index]
        if kind is np.ndarray:
            return self.read(owner, index)
        if method := python_method(owner, "__getitem__"):
            return self.call(method, index)
        if isinstance(owner, np.ndarray):
            return self.read(owner, index)
        if isinstance(owner, np.number):
            return self.read(self.call(np.asarray, owner), index)
        if kind is np.flatiter:
            return self.read(owner.base, _flat_index(owner, index))
        if isinstance(owner, dict) and index not in owner:
            if method := python_method(owner, "__missing__"):
                return self.call(method, index)
            if isinstance(owner, collections.defaultdict) and owner.default_factory:
                owner[index] = self.call(owner.default_factory)
        if isinstance(owner, CONTAINERS):
            return owner[index]  # type: ignore[index]
        return self.opaque(operator.getitem, (owner, index), {}, f"a subscript of a {kind.__name__}")

    def set_item(self, owner: Any, index: Any, value: Any) -> None:
        if method := type(owner) is not np.ndarray and python_method(owner, "__setitem__"):
            self.call(method, index, value)
        elif isinstance(owner, np.ndarray):
            self.write(owner, index, value)
        elif isinstance(owner, CONTAINERS):
            owner[index] = self.iterate(value) if type(index) is slice else value  # type: ignore[index]
        elif type(owner) is np.flatiter:
            places = _flat_index(owner, index)
            values = self.call(np.ravel, value)
            repeated = np.arange(np.size(places[0])).reshape(np.shape(places[0])) % len(values)
            self.write(owner.base, places, self.read(values, repeated))
        else:
            self.opaque(owner.__setitem__, (index, value), {}, f"a write to a {type(owner).__name__}")

    def into(self, owner: Any) -> _Target:
        return _Target(self, owner)

    def item_place(self, owner: Any, index: Any) -> tuple[Any, ...]:
        return self.set_item, owner, index, self.item(owner, index)

    def attribute_place(self, owner: Any, name: str) -> tuple[Any, ...]:
        return self.set_attr, owner, name, self.attr(owner, name)

    def update(self, place: tuple[Any, ...], symbol: str, value: Any) -> None:
        """An augmented assignment to a subscript or attribute."""
        store, owner, key, old = place
        new = self.op(old, symbol, value)
        is_view = new is old and type(owner) is np.ndarray and np.may_share_memory(new, owner)
        if not is_view:
            store(owner, key, new)

    # Iteration

    def iterate(self, source: Any) -> Any:
        """An iterable with the same items, which are read where the interpreter can see."""
        kind = type(source)
        if kind in CONTAINERS or kind is types.GeneratorType:
            return source
        if method := python_method(source, "__iter__"):
            source = self.call(method)
            if not python_method(source, "__next__"):
                return self.iterate(source)
        if method := python_method(source, "__next__"):
            return iter(functools.partial(self.call, method), _MISSING)
        if isinstance(source, np.ndarray):
            return (self.item(source, i) for i in range(len(source))) if source.ndim else source
        if kind is np.flatiter:
            return (self.item(source, i) for i in range(source.index, len(source)))
        if not hasattr(source, "__iter__") and python_method(source, "__getitem__"):
            return self._by_subscript(source)
        if self.tracks(source) or kind in (memoryview, np.nditer, np.broadcast, np.void):
            iterator, name = iter(source), f"iteration over a {kind.__name__}"
            advance = functools.partial(self.opaque, lambda _: next(iterator), (source,), {}, name)
            return (item for item, _ in iter(lambda: (advance(), None), None))
        return source

    def _by_subscript(self, source: Any) -> Iterator[Any]:
        with contextlib.suppress(IndexError):
            for i in itertools.count():
                yield self.item(source, i)

    def each(self, source: Any, pattern: Any) -> Iterator[Any]:
        return map(self.unpack, self.iterate(source), itertools.repeat(pattern))

    def unpack(self, value: Any, pattern: Any) -> Any:
        """`value`, made safe to assign to a target of the given shape."""
        if not isinstance(pattern, tuple):
            return value
        items = self.iterate(value)
        if not any(type(part) is tuple for part in pattern):
            return items
        items = list(items if ... in pattern else itertools.islice(items, len(pattern) + 1))
        if ... in pattern:
            star = pattern.index(...)
            pattern = pattern[:star] + (None,) * (len(items) - len(pattern) + 1) + pattern[star + 1 :]
        return list(map(self.unpack, items, pattern)) if len(items) == len(pattern) else items

    def mapping(self, source: Any) -> Any:
        if isinstance(source, dict):
            return source
        return {key: self.item(source, key) for key in self.iterate(self.call(self.attr(source, "keys")))}

    # Statements

    def context(self, manager: Any, pattern: Any) -> Any:
        return _Context(self, manager, pattern) if python_method(manager, "__enter__") else manager

    def subject(self, value: Any, names: tuple[str, ...]) -> Any:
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

    # Construction

    def construct(self, cls: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """What `type.__call__` does."""
        is_plain = cls.__new__ is object.__new__
        instance = object.__new__(cls) if is_plain else self.call(cls.__new__, cls, *args, **kwargs)
        if isinstance(instance, cls) and (type(instance).__init__ is not object.__init__ or is_plain):
            self.call(instance.__init__, *args, **kwargs)
        return instance

    def initialise_dataclass(self, init: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """What the `__init__` that `dataclass` writes does. It has no source to follow."""
        instance = args[0]
        cls = next(cls for cls in type(instance).__mro__ if vars(cls).get("__init__") is init)
        given = inspect.signature(init).bind(*args, **kwargs).arguments
        stored, extras = {field.name for field in dataclasses.fields(cls)}, []
        for field in cls.__dataclass_fields__.values():
            value = given.get(field.name, field.default)
            if value is dataclasses.MISSING and field.default_factory is not dataclasses.MISSING:
                value = self.call(field.default_factory)
            if field.name not in stored:
                extras += [value] if field.name in inspect.signature(init).parameters else []
            elif value is not dataclasses.MISSING and cls.__dataclass_params__.frozen:
                self.plain_set_attr(instance, field.name, value, object.__setattr__)
            elif value is not dataclasses.MISSING:
                self.set_attr(instance, field.name, value)
        if hasattr(cls, "__post_init__"):
            self.call(instance.__post_init__, *extras)


def _numpy_handles(left: Any, right: Any) -> bool:
    """Whether a NumPy left operand takes an operation itself, rather than leave it to `right`."""
    if not isinstance(left, (np.ndarray, np.generic)):
        return False
    if hasattr(type(right), "__array_ufunc__"):
        return right.__array_ufunc__ is not None and not isinstance(right, np.ndarray)
    if getattr(right, "__array_priority__", -np.inf) > left.__array_priority__:
        return False
    # A scalar that meets a plain object ends up calling that object's reflected method.
    is_sequence = hasattr(right, "__len__") and hasattr(right, "__getitem__")
    return isinstance(left, np.ndarray) or is_sequence or hasattr(right, "__array__")


def _flat_index(flat: Any, index: Any) -> Any:
    count = len(flat)
    places = range(count)[index] if isinstance(index, (int, np.integer, slice)) else np.arange(count)[index]
    return np.unravel_index(np.asarray(places, np.intp), flat.base.shape)


class _Target:
    """Stands for `owner` on the left of an assignment."""

    __slots__ = ("_parts",)
    _parts: tuple[Protocols, Any]

    def __init__(self, run: Protocols, owner: Any) -> None:
        object.__setattr__(self, "_parts", (run, owner))

    def __setitem__(self, index: Any, value: Any) -> None:
        run, owner = self._parts
        run.set_item(owner, index, value)

    def __setattr__(self, name: str, value: Any) -> None:
        run, owner = self._parts
        run.set_attr(owner, name, value)

    def __delitem__(self, index: Any) -> None:
        run, owner = self._parts
        run.call(python_method(owner, "__delitem__") or owner.__delitem__, index)

    def __delattr__(self, name: str) -> None:
        delattr(self._parts[1], name)


@dataclasses.dataclass
class _Context:
    run: Protocols
    manager: Any
    pattern: Any

    def __enter__(self) -> Any:
        return self.run.unpack(self.run.call(self.manager.__enter__), self.pattern)

    def __exit__(self, *details: Any) -> Any:
        return self.run.call(self.manager.__exit__, *details)
