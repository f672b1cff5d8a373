"""Questions about a value. Its type answers them if it can, and otherwise they are put to the value itself."""

from __future__ import annotations

import abc
import collections
import operator
import typing

from ...errors import NotStatic
from ...ir import inference, types
from ...ir.nodes import FORMAT, is_numeric, values_in
from ...support import trees
from ...support.origin import is_trusted
from ..values import Closure, External, Instance, Partial, Raises, Range, Term, evaluated, real
from . import attributes, dicts, lists, subscripts
from .attributes import attribute
from .classes import class_of, defines, home_of, is_queue
from .conditionals import choose
from .handlers import handles
from .library import Function
from .state import Args, Lowering


def _asked_of_a_number(low: Lowering, function: Function, number: Term, *args: Term) -> Term:
    first, *others = (evaluated(function, each, *args) for each in inference.instances(number))
    if all(other == first for other in others):
        return first
    return low.emit(function, (number, *args), results=[types.BOOL]).result


def _example(value: Term) -> Term:
    """Something of the same class as a container, iterator or function that exists only at compile time."""
    if lists.is_real(value) or isinstance(value, list):
        return []
    if is_queue(value):
        return collections.deque()
    return range(0) if isinstance(value, Range) else _example if isinstance(value, Closure) else value


def _real(classes: Args) -> Args:
    return trees.map_leaves(real, classes)


def _alternatives(cls: Term) -> list[Term]:
    """The classes in a tuple or union of them."""
    members = cls if isinstance(cls, tuple) else typing.get_args(cls)
    return [each for member in members for each in _alternatives(member)] if members else [cls]


def _require_class_decides(low: Lowering, value: Term, cls: Term) -> None:
    """A metaclass may look at the value itself, and a protocol at its attributes. An ABC may adopt its class later."""
    own, home = class_of(value), home_of(type(cls).__mro__, "__instancecheck__")
    if (home and not is_trusted(home)) or (
        own and (getattr(cls, "_is_protocol", False) or defines(value, "__class__"))
    ):
        raise NotStatic("isinstance depends on more than the class of an object")
    if own and isinstance(cls, abc.ABCMeta) and not issubclass(own, cls):
        low.externals.require(f"not issubclass({low.externals.constant(own)}, {low.externals.constant(cls)})")


@handles(isinstance, callable)
def _isinstance(low: Lowering, function: Function, value: Term, *classes: Term) -> Term:
    value, classes = _example(dicts.contents(low, value)), low.fixed(_real(classes))
    for each in _alternatives(classes):
        _require_class_decides(low, value, each)
    if isinstance(value, Instance):
        cls = value.cls.value
        return evaluated(issubclass, cls, *classes) if classes else any("__call__" in vars(c) for c in cls.__mro__)
    if isinstance(value, Partial) and function is callable:
        return True
    if is_numeric(value):
        return _asked_of_a_number(low, function, value, *classes)
    if isinstance(value, (External, tuple, list, dict)):
        return evaluated(function, real(value), *classes)
    return inference.agreed(function, low.concrete(value), *classes)


handles(issubclass)(lambda low, function, *classes: evaluated(function, *low.fixed(_real(classes))))


@handles(type)
def _type(low: Lowering, function: Function, value: Term) -> Term:
    value = _example(dicts.contents(low, value))
    if isinstance(value, Instance):
        return value.cls
    if isinstance(value, (External, tuple, list, dict)):
        return low.externals.library(type(real(value)))
    return inference.agreed(function, low.concrete(value))


def _name(name: Term) -> str:
    if not isinstance(name, str):
        raise NotStatic("the name of an attribute is known only at run time")
    return name


@handles(getattr)
def _getattr(low: Lowering, function: Function, owner: Term, name: Term, *default: Term) -> Term:
    name = _name(name)
    if not default:
        return attribute(low, owner, name)
    if is_numeric(owner):
        has_it = _asked_of_a_number(low, hasattr, owner, name)
        return choose(low, has_it, lambda: attribute(low, owner, name), lambda: default[0])
    block, mark = low.block, len(low.block.ops)
    try:
        found = attribute(low, owner, name)
    except Raises as certain:
        if not isinstance(certain.error, AttributeError):
            raise
        found = default[0]
    if any(op.blocks for op in block.ops[mark:]):
        raise NotStatic(f"whether the attribute {name} exists depends on the path taken")
    return found


@handles(hasattr)
def _hasattr(low: Lowering, function: Function, owner: Term, name: Term) -> Term:
    name, owner = _name(name), _example(dicts.contents(low, owner))
    if is_numeric(owner):
        return _asked_of_a_number(low, hasattr, owner, name)
    if isinstance(owner, (tuple, list, dict, str, range, collections.deque)):
        return hasattr(owner, name)
    return _getattr(low, getattr, owner, name, missing := object()) is not missing


@handles(setattr)
def _setattr(low: Lowering, function: Function, owner: Term, name: Term, value: Term) -> None:
    attributes.assign(low, owner, _name(name), value)


@handles(str, repr)
def _text(low: Lowering, function: Function, value: Term = "") -> Term:
    if not values_in(low.concrete(value)):
        return function(value)
    return low.emit(FORMAT, [(value, ord(function.__name__[0]), "")], results=[types.Opaque(str)]).result


handles(operator.contains)(lambda low, _, container, item: subscripts.contains(low, container, item))
