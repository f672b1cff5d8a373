"""The constructors and methods of built-in containers, generators and descriptors."""

from __future__ import annotations

import collections
import types
from collections.abc import Callable, Generator
from typing import Any

from .handlers import handles
from .iteration import runs_unfollowed
from .kinds import CONTAINERS
from .machine import Machine

HOLDERS: tuple[type, ...] = (*CONTAINERS, types.GeneratorType, BaseException, property, super, type(dict().keys()))
_ITERATING = frozenset(
    {"extend", "extendleft", "__init__", "__iadd__", "fromkeys", "update", "union"}
    | {"intersection", "intersection_update", "symmetric_difference", "symmetric_difference_update"}
)


def _pairs(run: Machine, source: object) -> object:
    return run.mapping(source) if hasattr(source, "keys") else run.each(source, (None, None))


@handles(dict, collections.OrderedDict, types.SimpleNamespace)
def _dict(run: Machine, function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    return function(*[_pairs(run, arg) for arg in args], **kwargs)


@handles(collections.defaultdict)
def _defaultdict(run: Machine, function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    return function(*args[:1], *[_pairs(run, arg) for arg in args[1:]], **kwargs)


def _resume(generator: Generator[object, object, object], how: str, *args: object) -> object:
    return getattr(generator, how)(*args)


def unbound_method(
    run: Machine, descriptor: Callable[..., object], receiver: Any, /, *args: object, **kwargs: object
) -> object:
    is_on_class = isinstance(descriptor, types.ClassMethodDescriptorType)
    method = descriptor.__get__(None, receiver) if is_on_class else descriptor.__get__(receiver)
    return container_method(run, method, *args, **kwargs)


def container_method(run: Machine, method: Any, /, *args: Any, **kwargs: Any) -> object:
    receiver, name = method.__self__, method.__name__
    if name == "__getattribute__":
        return run.plain_attribute(receiver, *args)
    if name == "__setattr__":
        return run.plain_set_attr(receiver, args[0], args[1], lambda _, *rest: method(*rest))
    if name == "__call__" and isinstance(receiver, type):
        return run.construct(receiver, args, kwargs)
    if name in ("send", "throw", "close", "__next__") and isinstance(receiver, types.GeneratorType):
        if runs_unfollowed(run, receiver):
            return run.opaque(_resume, (receiver, name, *args), kwargs, "a generator made outside the transform")
    elif name in ("__get__", "__set__") and isinstance(receiver, property) and args[0] is not None:
        return run.call(receiver.fget, args[0]) if name == "__get__" else run.call(receiver.fset, *args)
    elif name == "__getitem__" and isinstance(receiver, dict):
        return run.dict_item(receiver, *args)
    elif name in ("get", "setdefault", "pop") and isinstance(receiver, dict) and args:
        run.check_key(receiver, args[0])
    elif name == "__setitem__" and isinstance(receiver, list) and type(args[0]) is slice:
        args = (args[0], run.iterate(args[1]))
    elif name == "__new__" and receiver in (tuple, frozenset):
        args = (args[0], *map(run.iterate, args[1:]))
    elif name in ("update", "__init__", "__ior__") and isinstance(receiver, dict):
        args = tuple(arg if callable(arg) or arg is None else _pairs(run, arg) for arg in args)
    elif name in _ITERATING and isinstance(receiver, (*CONTAINERS, type)):
        count = len(args) if isinstance(receiver, (set, frozenset)) else 1
        args = (*map(run.iterate, args[:count]), *args[count:])
    elif name == "sort":
        kwargs["key"] = run.callback(kwargs.get("key"))
    return method(*args, **kwargs)
