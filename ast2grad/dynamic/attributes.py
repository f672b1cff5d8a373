"""Reading and writing attributes, and making instances, with each descriptor and hook followed."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import types
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..rules.shapes import ATTRIBUTES
from .frames import refuse
from .implicit import Place, follow_methods, restore_methods
from .kinds import NUMBERS, class_attribute, is_float_subclass, python_method
from .level import Args, Kwargs
from .machine import Machine
from .reach import referent

_LAYOUT = frozenset(["shape", "ndim", "size", "dtype", "strides", "flags", "itemsize", "nbytes", "base", "device"])


def _is_field(record: Any, name: str) -> bool:
    return name in (record.dtype.names or ()) and not hasattr(type(record), name)


class Attributes(Machine):
    def __init__(self) -> None:
        super().__init__()
        self._met: dict[type, list[Place]] | None = None  # None outside a transform.

    @contextlib.contextmanager
    def following_implicit_methods(self) -> Iterator[None]:
        if self._met is not None:
            yield
            return
        met = self._met = {}
        try:
            yield
        finally:
            self._met = None
            for places in met.values():
                restore_methods(places)

    def meet(self, cls: type) -> None:
        if self._met is not None and cls not in self._met:
            self._met[cls] = follow_methods(cls)

    def attr(self, owner: object, name: str) -> Any:
        kind: Any = type(owner)
        if kind is types.ModuleType:
            return getattr(owner, name)
        if kind in weakref.ProxyTypes:
            return self.attr(referent(owner), name)
        if kind in NUMBERS:
            return self._number_attribute(owner, name)
        if kind is np.record and _is_field(owner, name):
            return self.item(owner, name)
        if name == "real" and is_float_subclass(owner) and class_attribute(kind, name) is float.real:
            return self.call(float.__pos__, owner)
        self.meet(kind)
        if method := python_method(owner, "__getattribute__"):
            return self.call(method, name)
        try:
            return self.plain_attribute(owner, name)
        except AttributeError:
            if method := python_method(owner, "__getattr__"):
                return self.call(method, name)
            raise

    def _number_attribute(self, number: Any, name: str) -> object:
        value = getattr(number, name)
        if name in ATTRIBUTES and self.tracks(number):
            return self.numeric(ATTRIBUTES[name], number) if np.ndim(number) or name != "T" else number
        if name == "ctypes":
            self.release([number])
        if name in _LAYOUT or name == "flat" or callable(value) or not self.tracks(number):
            return value
        if name == "ctypes":
            refuse("the address of a differentiated array is handed out", "Make the call inside an ast2grad.primitive.")
        return self.opaque(getattr, (number, name), {}, f"the attribute {name}")

    def plain_attribute(self, owner: object, name: str) -> object:
        """What `object.__getattribute__` finds."""
        if isinstance(owner, type):
            return self._class_member(owner, name)
        instance, classes = owner, type(owner).__mro__
        if isinstance(owner, super):
            instance, classes = owner.__self__, owner.__self_class__.__mro__  # type: ignore[attr-defined]
            classes = classes[classes.index(owner.__thisclass__) + 1 :]  # type: ignore[attr-defined]
        member = next((vars(cls)[name] for cls in classes if name in vars(cls)), None)
        is_property = isinstance(member, property) and not python_method(member, "__get__")
        if is_property and member.fget and not isinstance(instance, type):  # type: ignore[union-attr]
            return self.callee(member.fget)(instance)  # type: ignore[union-attr]
        if member is not None and type(member) is not types.FunctionType:
            hidden = not hasattr(member, "__set__") and name in getattr(instance, "__dict__", ())
            if isinstance(member, functools.cached_property) and not hidden:
                return vars(instance).setdefault(name, self.callee(member.func)(instance))
            if not hidden and (getter := python_method(member, "__get__")):
                return self.call(getter, instance, type(instance))
            if isinstance(member, types.GetSetDescriptorType) and self._hides_tracked(owner):
                return self.opaque(getattr, (owner, name), {}, f"the attribute {name}")
        has_hook = python_method(owner, "__getattr__") or python_method(owner, "__getattribute__")
        return object.__getattribute__(owner, name) if has_hook else getattr(owner, name)

    def _class_member(self, cls: type, name: str) -> object:
        if type(inherited := class_attribute(type(cls), name)) is property and inherited.fget:
            return self.call(inherited.fget, cls)
        if getter := python_method(class_attribute(cls, name), "__get__"):
            return self.call(getter, None, cls)
        has_hook = python_method(cls, "__getattr__") or python_method(cls, "__getattribute__")
        return type.__getattribute__(cls, name) if has_hook else getattr(cls, name)

    def _hides_tracked(self, owner: object) -> bool:
        """Whether a compiled object may make numbers out of a tracked value."""
        return self.sees_tracked(owner) or isinstance(owner, (np.nditer, np.void))

    def set_attr(self, owner: object, name: str, value: object) -> None:
        self.meet(type(owner))
        if isinstance(owner, np.ndarray) and name in ("real", "imag", "flat"):
            self.set_item(self.attr(owner, name), ..., value)
        elif type(owner) in (np.record, np.recarray) and _is_field(owner, name):
            self.set_item(owner, name, value)
        elif method := python_method(owner, "__setattr__"):
            self.call(method, name, value)
        else:
            self.plain_set_attr(owner, name, value, setattr)

    def plain_set_attr(self, owner: object, name: str, value: object, store: Callable[..., None]) -> None:
        member = class_attribute(type(owner), name)
        if isinstance(owner, np.ndarray):
            self.release([owner])  # Its shape or strides may be about to change.
        if setter := python_method(member, "__set__"):
            self.call(setter, owner, value)
        elif isinstance(member, property) and member.fset:
            self.call(member.fset, owner, value)
        elif isinstance(member, types.GetSetDescriptorType) and not name.startswith("__") and self.tracks(value):
            store(owner, name, value)
            self.taint(owner, f"the attribute {name} of a {type(owner).__name__}")
        else:
            store(owner, name, value)

    def construct(self, cls: Any, args: Args, kwargs: Kwargs) -> object:
        """What `type.__call__` does."""
        self.meet(cls)
        is_plain = cls.__new__ is object.__new__
        instance = object.__new__(cls) if is_plain else self.call(cls.__new__, cls, *args, **kwargs)
        if isinstance(instance, cls) and (type(instance).__init__ is not object.__init__ or is_plain):
            self.callee(class_attribute(type(instance), "__init__").__get__(instance))(*args, **kwargs)
        return instance

    def initialise_dataclass(self, init: Callable[..., object], args: Args, kwargs: Kwargs) -> None:
        """What the `__init__` that `dataclass` writes does. It has no source to follow."""
        instance = args[0]
        cls: Any = next(cls for cls in type(instance).__mro__ if vars(cls).get("__init__") is init)
        given = inspect.signature(init).bind(*args, **kwargs).arguments
        stored, extras = {field.name for field in dataclasses.fields(cls)}, []
        for field in cls.__dataclass_fields__.values():
            value = given.get(field.name, field.default)
            if value is dataclasses.MISSING and field.default_factory is not dataclasses.MISSING:
                value = self.call(field.default_factory)
            if field.name not in stored:
                if field.name in inspect.signature(init).parameters:
                    extras.append(value)
            elif value is not dataclasses.MISSING and cls.__dataclass_params__.frozen:
                self.plain_set_attr(instance, field.name, value, object.__setattr__)
            elif value is not dataclasses.MISSING:
                self.set_attr(instance, field.name, value)
        if hasattr(cls, "__post_init__"):
            self.call(instance.__post_init__, *extras)
