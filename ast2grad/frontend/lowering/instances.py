"""Making objects. They exist only at compile time, and each attribute is a variable."""

from __future__ import annotations

import abc
import dataclasses
import inspect
import types
from typing import Generic

from ...errors import NotStatic
from ...rules.registry import lookup
from ...support.origin import is_foreign
from ..externals import is_empty
from ..queues import Queue
from ..values import UNSET, External, Instance
from . import attributes, classes, inlining, records, variables
from .state import Args, Kwargs, Lowering

# With any of these, Python would treat an instance in ways that are not spelt out here.
_HOOKS = ("__getattribute__", "__setattr__", "__del__", "__new__", "__class__", "bprop")
_METACLASS_HOOKS = ("__call__", "__getattribute__", "__getattr__", "__eq__")


def is_of_the_rules(cls: type) -> bool:
    return cls is Queue or cls.__module__.startswith(("ast2grad.rules", "ast2grad.solvers"))


def is_plain(cls: type) -> bool:
    bases = [base for base in cls.__mro__ if base not in (object, abc.ABC, Generic)]
    is_frozen = dataclasses.is_dataclass(cls) and cls.__dataclass_params__.frozen  # type: ignore[attr-defined]
    hooks = [name for name in _HOOKS if classes.home_of(bases, name) and not (is_frozen and name == "__setattr__")]
    metaclasses = [meta for meta in inspect.getmro(type(cls)) if meta not in (type, object)]
    hooks += [name for name in _METACLASS_HOOKS if classes.home_of(metaclasses, name)]
    is_abstract = getattr(cls, "__abstractmethods__", None)
    is_open = is_of_the_rules(cls) or not any(map(is_foreign, bases))
    return is_open and not is_abstract and not hooks and lookup(cls) is None


def construct(low: Lowering, cls: External, args: Args, kwargs: Kwargs) -> Instance:
    instance = Instance(*records.parts(low, (low.site, low.frame.path)), cls)
    low.externals.require(f"lookup({cls.name}) is None")
    init = low.externals.read(f"{cls.name}.__init__", cls.value.__init__)
    if isinstance(init, External) and dataclasses.is_dataclass(cls.value) and _is_generated(init.value):
        _fill_dataclass(low, instance, init, args, kwargs)
    elif classes.defines(instance, "__init__") or args or kwargs:
        low.call(init, (instance, *args), kwargs)
    return instance


def _is_generated(init: object) -> bool:
    return isinstance(init, types.FunctionType) and init.__code__.co_filename == "<string>"


def _fill_dataclass(low: Lowering, instance: Instance, init: External, args: Args, kwargs: Kwargs) -> None:
    cls, code = instance.cls.value, init.value.__code__
    fields = dataclasses.fields(cls)
    names = [field.name for field in fields]
    is_simple = list(code.co_varnames[1 : code.co_argcount]) == names and len(cls.__dataclass_fields__) == len(names)
    if not is_simple or len(args) > len(names) or not kwargs.keys() <= set(names[len(args) :]):
        raise NotStatic(f"{cls.__name__} has keyword-only or computed fields, or is given the wrong ones")
    given = dict(zip(names, args)) | kwargs
    for field in fields:
        value = given.get(field.name, UNSET)
        if value is UNSET and field.default is not dataclasses.MISSING:
            value = inlining.default(low, init, names, field.name)
        elif value is UNSET:
            if field.default_factory is dataclasses.MISSING:
                raise NotStatic(f"the field {field.name} is missing")
            low.site = low.site, field.name  # Each factory makes a list or dict of its own.
            value = low.call(low.externals.library(field.default_factory), (), {})
        attributes.set_plainly(low, instance, field.name, value)
    if "__post_init__" in code.co_names:
        low.call(attributes.attribute(low, instance, "__post_init__"), (), {})


def implicit_super(low: Lowering) -> classes.Super:
    frame, function = low.frame, low.frame.real_function()
    code = function.__code__
    if frame.parent or "__class__" not in code.co_freevars or not code.co_argcount:
        raise NotStatic("super is called outside a method")
    cell = (function.__closure__ or ())[code.co_freevars.index("__class__")]
    owner = None if is_empty(cell) else cell.cell_contents
    return classes.super_of(owner, variables.local(low, frame, code.co_varnames[0]))
