"""The classes of objects, and their members as an instance sees them."""

from __future__ import annotations

import types
from collections.abc import Iterable
from dataclasses import dataclass

from ...errors import NotStatic
from ...rules.registry import Composite, lookup
from ...support import trees
from ...support.origin import is_foreign
from ..queues import Queue
from ..values import Abstract, External, Instance, Partial, Row, Term, real
from .state import Lowering


@dataclass(eq=False)
class Super(Abstract):
    instance: Term
    classes: tuple[type, ...]


def class_of(value: Term) -> type | None:
    """The class of an object whose methods the compiler reads."""
    if isinstance(value, Instance):
        return value.cls.value
    if isinstance(value, Row):
        return value.cls
    if isinstance(value, External) and (not is_foreign(type(value.value)) or trees.names_its_variables(value.value)):
        return type(value.value)
    return None


def is_queue(value: Term) -> bool:
    return class_of(value) is Queue


def bases_of(value: Term) -> tuple[type, ...]:
    cls = class_of(value)
    return cls.__mro__ if cls else ()


def is_own_container(value: Term) -> bool:
    """Whether subscripts and loops go through the methods of its class."""
    return class_of(value) is not None and not isinstance(real(value), (list, tuple, dict))


def home_of(classes: Iterable[type], name: str) -> type | None:
    return next((cls for cls in classes if name in vars(cls) and cls is not object), None)


def member(classes: Iterable[type], name: str) -> object:
    home = home_of(classes, name)
    return vars(home)[name] if home else None


def defines(value: Term, name: str) -> bool:
    return home_of(bases_of(value), name) is not None


def bound(low: Lowering, instance: Term, classes: tuple[type, ...], name: str) -> Term:
    """A member of the first of `classes` that has it."""
    externals, cls, home = low.externals, bases_of(instance)[0], home_of(classes, name)
    if home is None:
        raise NotStatic(f"a {cls.__name__} has no attribute {name}")
    externals.require(f"not any({name!r} in vars(cls) for cls in {externals.constant(classes[: classes.index(home)])})")
    place, found = f"vars({externals.constant(home)})[{name!r}]", vars(home)[name]
    if type(found) is property and found.fget:
        return low.call(externals.read(f"{place}.fget", found.fget), (instance,), {})
    if type(found) in (staticmethod, classmethod):
        externals.require(f"type({place}) is {type(found).__name__}")
        given = (externals.read(externals.constant(cls), cls),) if type(found) is classmethod else ()
        return Partial(externals.read(f"{place}.__func__", found.__func__), given)
    if hasattr(found, "__get__") and type(found) is not types.FunctionType:
        raise NotStatic(f"the attribute {name} is computed, or has not been assigned")
    value = externals.read(place, found, name)
    return Partial(value, (instance,)) if type(found) is types.FunctionType else value


def special(low: Lowering, value: Term, name: str, *args: Term) -> Term:
    """Call a special method, which Python looks up on the class."""
    return low.call(bound(low, value, bases_of(value), name), args, {})


def recorded_method(value: Term, name: str) -> Term:
    """A special method of a library's object, if it has a record."""
    method = getattr(type(value.value), name, None) if isinstance(value, External) else None
    return method if isinstance(lookup(method), Composite) else None


def super_of(owner: object, instance: Term) -> Super:
    classes = bases_of(instance)
    for k, cls in enumerate(classes):
        if cls is owner:
            return Super(instance, classes[k + 1 :])
    raise NotStatic("super is called for something other than an instance")
