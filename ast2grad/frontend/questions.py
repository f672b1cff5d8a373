"""Questions about a value. Its type answers them if it can, and otherwise they are put to the value itself."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from ..errors import NotStatic
from ..ir import inference, types
from ..ir.nodes import FORMAT, is_list, is_numeric, values_in
from ..support import trees
from .intrinsics import evaluated, handles
from .values import Closure, External, Instance, Partial, Raises, Range

if TYPE_CHECKING:
    from .expressions import Expressions


def _asked_of_a_number(low: Expressions, function: Any, number: Any, *args: Any) -> Any:
    first, *others = (evaluated(function, each, *args) for each in inference.instances(number))
    if all(other == first for other in others):
        return first
    return low.emit(function, (number, *args), results=[types.BOOL]).result


def _example(value: Any) -> Any:
    """Something of the same class as a container, iterator or function that exists only at compile time."""
    if is_list(value) or isinstance(value, list):
        return []
    return range(0) if isinstance(value, Range) else _example if isinstance(value, Closure) else value


def _real(classes: Any) -> Any:
    return trees.map_leaves(lambda cls: cls.value if isinstance(cls, External) else cls, classes)


@handles(isinstance, callable)
def _isinstance(low: Expressions, function: Any, value: Any, *classes: Any) -> Any:
    value, classes = _example(low.contents(value)), low.fixed(_real(classes))
    if isinstance(value, Instance):
        cls = value.cls.value
        return evaluated(issubclass, cls, *classes) if classes else any("__call__" in vars(c) for c in cls.__mro__)
    if isinstance(value, Partial) and function is callable:
        return True
    if is_numeric(value):
        return _asked_of_a_number(low, function, value, *classes)
    if isinstance(value, (External, tuple, list, dict)):
        return evaluated(function, value.value if isinstance(value, External) else value, *classes)
    return inference.agreed(function, low.concrete(value), *classes)


handles(issubclass)(lambda low, function, *classes: evaluated(function, *low.fixed(_real(classes))))


@handles(type)
def _type(low: Expressions, function: Any, value: Any) -> Any:
    value = _example(low.contents(value))
    if isinstance(value, Instance):
        return value.cls
    if isinstance(value, (External, tuple, list, dict)):
        return low.externals.library(type(value.value if isinstance(value, External) else value))
    return inference.agreed(function, low.concrete(value))


@handles(getattr)
def _getattr(low: Expressions, function: Any, owner: Any, name: Any, *default: Any) -> Any:
    if not isinstance(name, str):
        raise NotStatic("the name of an attribute is known only at run time")
    if not default:
        return low.attribute(owner, name)
    if is_numeric(owner):
        has_it = _asked_of_a_number(low, hasattr, owner, name)
        return low.choose(has_it, lambda: low.attribute(owner, name), lambda: default[0])
    block, mark = low.block, len(low.block.ops)
    try:
        found = low.attribute(owner, name)
    except Raises as certain:
        if not isinstance(certain.error, AttributeError):
            raise
        found = default[0]
    if any(op.blocks for op in block.ops[mark:]):
        raise NotStatic(f"whether the attribute {name} exists depends on the path taken")
    return found


@handles(hasattr)
def _hasattr(low: Expressions, function: Any, owner: Any, name: Any) -> Any:
    name, owner = low.fixed(name), _example(low.contents(owner))
    if is_numeric(owner):
        return _asked_of_a_number(low, hasattr, owner, name)
    if isinstance(owner, (tuple, list, dict, str, range)):
        return hasattr(owner, name)
    return _getattr(low, getattr, owner, name, missing := object()) is not missing


@handles(setattr)
def _setattr(low: Expressions, function: Any, owner: Any, name: Any, value: Any) -> None:
    low.assign_attribute(owner, low.fixed(name), value)


@handles(str, repr)
def _text(low: Expressions, function: Any, value: Any = "") -> Any:
    if not values_in(low.concrete(value)):
        return function(value)
    return low.emit(FORMAT, [(value, ord(function.__name__[0]), "")], results=[types.Opaque(str)]).result


handles(operator.contains)(lambda low, _, container, item: low.contains(container, item))
