"""Truth, comparison, membership and identity. Each gives a Python bool where the answer is known while compiling."""

from __future__ import annotations

import enum
import operator
import types
from collections.abc import Callable

import gast
import numpy as np

from ...errors import NotStatic
from ...ir.nodes import Value, is_numeric, ndim, type_of, values_in
from ...ir.types import BOOL, INT, Holder
from ..operators import COMPARISONS
from ..values import Built, Closure, External, Generator, Instance, Range, Row, Term, describe, evaluated
from . import arrays, classes, dicts, iteration, lists, subscripts
from .conditionals import INDIRECT, choose, resolved
from .state import Lowering

_DECIDE_TRUTH = ("__bool__", "__len__")
_SHARED_INTEGERS = range(-5, 257)  # CPython keeps one object for each.


def truth(low: Lowering, value: Term) -> Term:
    """A Python bool, or a value to branch on."""
    if isinstance(value, INDIRECT):
        return resolved(low, truth, value)
    if lists.is_real(value) or (isinstance(value, External) and type(value.value) in (dict, list, tuple, set)):
        return low.pure(operator.ne, arrays.length(low, value), 0)
    if classes.defines(value, "__bool__"):
        return truth(low, classes.special(low, value, "__bool__"))
    if classes.defines(value, "__len__"):
        return low.pure(operator.ne, classes.special(low, value, "__len__"), 0)
    if type(value) is Value and is_numeric(value):
        return value if type_of(value).is_always("b") and not ndim(value) else low.pure(bool, value)
    if isinstance(value, (External, Instance, Row)):
        cls = type(value.value) if isinstance(value, External) else classes.class_of(value)
        if not any(hasattr(cls, name) for name in _DECIDE_TRUTH):
            return True
    if isinstance(value, (Value, External, Instance, Row, Range)):
        raise NotStatic(f"the truth of {describe(value)} is tested")
    return bool(dicts.contents(low, value))


def test(low: Lowering, node: gast.AST) -> Term:
    """The truth of an expression, for which `a and b` need not have operands of one type."""
    if isinstance(node, gast.BoolOp):
        return short_circuit(low, node.values, isinstance(node.op, gast.And), lambda part: test(low, part))
    value = low.evaluate(node)
    low.locate(node)
    return truth(low, value)


def short_circuit(low: Lowering, nodes: list[gast.AST], is_and: bool, evaluate: Callable[[gast.AST], Term]) -> Term:
    first = evaluate(nodes[0])
    if len(nodes) == 1:
        return first
    arms = [lambda: short_circuit(low, nodes[1:], is_and, evaluate), lambda: first]
    return choose(low, truth(low, first), *(arms if is_and else arms[::-1]))


def compare(low: Lowering, kind: type, left: Term, right: Term) -> Term:
    if kind in (gast.Is, gast.IsNot):
        return _is(low, left, right) if kind is gast.Is else low.negated(_is(low, left, right))
    if kind in (gast.In, gast.NotIn):
        return _is_in(low, left, right) if kind is gast.In else low.negated(_is_in(low, left, right))
    function, is_equality = COMPARISONS[kind].function, kind in (gast.Eq, gast.NotEq)
    if is_numeric(left) and is_numeric(right):
        return low.pure(function, left, right)
    left, right = subscripts.version_as_tuple(left), subscripts.version_as_tuple(right)
    if is_equality and (is_equal := _equal_by_class(low, left, right)) is not None:
        return is_equal == (kind is gast.Eq)
    if not values_in(low.concrete((left, right))):
        return evaluated(function, left, right)
    if is_equality and isinstance(left, (tuple, list)) and isinstance(right, (tuple, list)):
        if type(left) is type(right) and type(left) in (tuple, Built):
            equal: Term = len(left) == len(right)
            for a, b in zip(left, right) if equal else ():
                equal = low.pure(operator.and_, equal, truth(low, compare(low, gast.Eq, a, b)))
            return equal if kind is gast.Eq else low.negated(equal)
    if ndim(left) or ndim(right):
        return low.pure(function, arrays.operand(low, left), arrays.operand(low, right))
    raise NotStatic(f"{describe(left)} is compared with {describe(right)}")


def _is_in(low: Lowering, item: Term, container: Term) -> Term:
    if classes.class_of(container) and not classes.is_queue(container):
        return truth(low, classes.special(low, container, "__contains__", item))
    container = dicts.contents(low, container)
    is_hashed = isinstance(container, External) and type(container.value) in (dict, set, frozenset)
    if is_hashed or isinstance(container, (dict, str, frozenset)):
        return subscripts.contains(low, container, item)
    if isinstance(container, Generator):
        raise NotStatic("an item is looked for in a generator")
    found: Term = False
    for each in iteration.listed(low, container):
        found = low.pure(operator.or_, found, truth(low, compare(low, gast.Eq, item, each)))
    return found


def _equal_by_class(low: Lowering, left: Term, right: Term) -> Term:
    """Whether two things are equal, if their classes decide that, and otherwise None."""
    if any(isinstance(side, External) and type(side.value) is type for side in (left, right)):
        return None if is_numeric(left) or is_numeric(right) else _is(low, left, right)
    for thing, other in [(left, right), (right, left)]:
        is_container = isinstance(thing, (tuple, list, dict, Closure))
        if (other is None or isinstance(other, str)) and (is_container or (is_numeric(thing) and not ndim(thing))):
            return False
        if is_container and is_numeric(other) and type_of(other).is_python:
            return False
    return None


def _is(low: Lowering, left: Term, right: Term) -> Term:
    if left is right and not is_numeric(left) and not isinstance(left, (str, tuple)):
        return True
    if any(isinstance(side, Row) for side in (left, right)) and left is not None and right is not None:
        raise NotStatic("the identity of an item of a list is compared")
    if isinstance(left, External) and isinstance(right, External):
        return low.externals.decides(f"{left.name} is {right.name}", left.value is right.value)
    for thing, other in [(left, right), (right, left)]:
        # Nothing that the compiler looks into is one of the objects that it does not.
        is_token = isinstance(thing, External) and type(thing.value) in (object, type)
        if (is_token or isinstance(thing, (enum.Enum, type))) and not isinstance(other, External):
            return False
    if left is None or right is None or left is ... or right is ...:
        return left is right
    for flag, other in [(left, right), (right, left)]:
        if type(flag) is bool:
            return _is_flag(low, other, flag)
    if all(isinstance(side, (type, np.ufunc, types.FunctionType)) for side in (left, right)):
        return left is right
    if isinstance(left, np.dtype) and isinstance(right, np.dtype) and left != right:
        return False
    if type_of(left) is INT and type_of(right) is INT:  # Such as the number of a mode, and a constant that names it.
        left, right = low.fixed((left, right))
        if left != right or left in _SHARED_INTEGERS:
            return left == right
    raise NotStatic("the identity of two objects is compared")


def _is_flag(low: Lowering, value: Term, flag: bool) -> Term:
    kind = type_of(value)
    if type(value) is not Value or not is_numeric(value) or not kind.may_be("b") or kind.ndim:
        return value is flag
    if kind is BOOL:
        return low.pure(operator.eq, value, flag)
    return kind.held_by(Holder.PYTHON) and low.emit(operator.is_, (value, flag), results=[BOOL]).result
