"""Unary, binary and augmented operators, on numbers, sequences, text and objects."""

from __future__ import annotations

import operator
from collections.abc import Callable

import gast

from ...errors import NotStatic, UnsupportedError
from ...ir import inference
from ...ir.nodes import Value, is_mutable, is_numeric, ndim, type_of, values_in
from ...ir.types import Holder, Opaque
from .. import sequences
from ..operators import BINARY, UNARY, Binary
from ..values import Built, Raises, Term, describe, evaluated, real
from . import arrays, classes, lists
from .conditionals import choose
from .inlining import inline
from .state import Lowering

_INFIX = {each.function: each for each in BINARY.values()}
# With one of these, NumPy would take the object apart rather than leave the operator to it.
_LOOKS_LIKE_AN_ARRAY = ("__len__", "__array__", "__array_ufunc__", "__array_priority__")


def unary(low: Lowering, node: gast.AST, value: Term) -> Term:
    if classes.class_of(value):
        return classes.special(low, value, UNARY[type(node.op)].method)
    if not is_numeric(value):
        raise NotStatic(f"an operator is applied to {describe(value)}")
    return low.pure(UNARY[type(node.op)].function, value)


def binary(low: Lowering, function: Binary, left: Term, right: Term) -> Term:
    if is_numeric(left) and is_numeric(right):
        if function is operator.pow and low.is_users:
            _require_real_power(low, left, right)
        return low.pure(function, left, right)
    own, other, how = classes.class_of(left), classes.class_of(right), _INFIX[function]
    if method := classes.recorded_method(left, how.method):
        return low.call(method, (left, right), {})
    if is_numeric(left) and (method := classes.recorded_method(right, how.reflected)):
        return low.call(method, (right, left), {})
    if own and classes.defines(left, how.method) and not (other and other is not own and issubclass(other, own)):
        return _implemented(classes.special(low, left, how.method, right))
    if other and is_numeric(left) and not ndim(left) and not any(hasattr(other, name) for name in _LOOKS_LIKE_AN_ARRAY):
        return _implemented(classes.special(low, right, how.reflected, _as_python(low, left)))
    return _on_sequences(low, function, left, right)


def _on_sequences(low: Lowering, function: Binary, left: Term, right: Term) -> Term:
    for items, count in [(left, right), (right, left)]:
        if function is operator.mul and isinstance(items, (tuple, list)) and inference.is_index(count):
            return lists.repeat(low, items, count)
    is_numpy = any(is_numeric(side) and not type_of(side).held_by(Holder.PYTHON) for side in (left, right))
    if is_numpy and not isinstance(left, str):
        return low.pure(function, arrays.operand(low, left), arrays.operand(low, right))
    if function is operator.add:
        if isinstance(left, list) and isinstance(right, list):
            return lists.new_list(low, low.site, left + right)
        if all(lists.is_real(side) or isinstance(side, list) for side in (left, right)):
            return inline(low, sequences.joined, (left, right), {})
        if isinstance(left, tuple) and isinstance(right, tuple) and type(left) is type(right):
            return left + right
        if _is_text(left) and _is_text(right) and values_in((left, right)):
            return low.emit(function, (left, right), results=[Opaque(str)]).result
    if isinstance(left, str) and (function is operator.mod or not values_in(right)):
        return formatted(low, function, left, right)
    if any(a is None and is_numeric(b) for a, b in [(left, right), (right, left)]):
        raise Raises(TypeError("None is used in arithmetic"))
    raise NotStatic(f"an operator is applied to {describe(left)} and {describe(right)}")


def augmented(low: Lowering, old: Term, function: Binary, value: Term) -> Term:
    in_place = _INFIX[function].method.replace("__", "__i", 1)
    if classes.defines(old, in_place):
        return _implemented(classes.special(low, old, in_place, value))
    if ndim(old):
        arrays.update(low, old, ..., function, value)
    elif (lists.is_real(old) or isinstance(old, Built)) and function is operator.add:
        if ndim(value):  # Python asks the array first, which adds and leaves the list as it is.
            return binary(low, function, old, value)
        low.call(list.extend, (old, value), {})
    elif is_mutable(old) or isinstance(old, (list, dict)):
        raise NotStatic("an augmented assignment changes a list, or an array of no dimensions")
    else:
        return binary(low, function, old, value)
    return old


def formatted(low: Lowering, function: Callable[..., object], /, *args: Term, **kwargs: Term) -> Term:
    """Text that shows numbers can be printed or raised, and nothing can read them back from it."""
    if not values_in(low.concrete((args, kwargs))):
        return evaluated(function, *args, **kwargs)
    return low.emit(function, args, kwargs, results=[Opaque(str)]).result


def _is_text(value: Term) -> bool:
    return isinstance(value, str) or type_of(value) == Opaque(str)


def _implemented(result: Term) -> Term:
    if real(result) is NotImplemented:
        raise NotStatic("an operator method returns NotImplemented")
    return result


def _as_python(low: Lowering, number: Term) -> Term:
    """NumPy hands its scalars to a reflected operator as Python numbers."""
    if type(number) is not Value or number.type.is_python:
        return number
    if not number.type.is_always("f"):
        raise NotStatic("a NumPy integer meets an object's reflected operator")
    return low.pure(float, number)


def _require_real_power(low: Lowering, base: Term, exponent: Term) -> None:
    """Python alone turns a fractional power of a negative number into a complex one, which no type here allows."""
    kinds = type_of(base), type_of(exponent)
    is_fractional = kinds[1].may_be("f") and (type(exponent) is Value or evaluated(operator.mod, exponent, 1))
    if not is_fractional or not all(kind.held_by(Holder.PYTHON) and not kind.may_be("c") for kind in kinds):
        return
    message = "a fractional power of a negative Python number is complex; convert the base with complex() first"

    def check_exponent() -> None:
        low.raise_if(low.pure(operator.gt, low.pure(operator.mod, exponent, 1.0), 0.0), UnsupportedError, message)

    choose(low, low.pure(operator.lt, base, 0), check_exponent, lambda: None)
