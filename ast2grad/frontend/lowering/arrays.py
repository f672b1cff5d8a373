"""Terms as NumPy sees them: operands, indices, lengths and updates in place."""

from __future__ import annotations

import operator
from typing import cast

import numpy as np

from ...errors import NotStatic
from ...ir import inference
from ...ir.nodes import ADD_TO, SUBTRACT_FROM, Operand, is_array, is_list, is_numeric, ndim, type_of
from ...support import trees
from ..layouts import Columns
from ..operators import Binary
from ..values import Borrowed, Raises, Range, Term, describe, is_container_from_outside
from . import classes, lists
from .state import Lowering

_IN_PLACE = {operator.add: ADD_TO, operator.sub: SUBTRACT_FROM}


def operand(low: Lowering, value: Term) -> Operand:
    """`value` as one number or array, as NumPy would convert it."""
    if isinstance(value, Range):
        return low.pure(np.arange, value.start, value.stop, value.step)
    if classes.is_queue(value) or isinstance(value, Borrowed):
        return operand(low, low.call(list, (value,), {}))
    if isinstance(value, Columns):
        return _stacked(low, value)
    if is_list(value):
        element = lists.element_type(value)
        if element.ndim or not element.may_be("fc"):
            lists.require_items(low, value)
        return low.pure(np.array, value)
    if isinstance(value, (tuple, list)):
        is_plain = all(map(is_numeric, trees.leaves(value)))
        return low.pure(np.array, value if is_plain else [operand(low, item) for item in value])
    if not is_numeric(value):
        raise NotStatic(f"{describe(value)} is used as a number")
    return cast(Operand, value)


def _stacked(low: Lowering, rows: Columns) -> Operand:
    pattern = rows.layout.pattern
    is_flat = pattern.cls and issubclass(pattern.cls, (tuple, list)) and not any(part.cls for part in pattern.parts)
    if not is_flat or any(column.options for column in rows.layout.columns):
        raise NotStatic("a list of more than rows of numbers is made an array")
    lists.require_items(low, rows.lists[0])
    return operand(low, low.call(np.stack, ([low.pure(np.array, column) for column in rows.lists], 1), {}))


def index(low: Lowering, given: Term) -> Term:
    """An array's index, with its lists made arrays."""
    return tuple(_index_part(low, part) for part in given) if type(given) is tuple else _index_part(low, given)


def _index_part(low: Lowering, part: Term) -> Term:
    if part is None or part is ... or type(part) is slice:
        return low.concrete(part)
    if is_list(part) and lists.element_type(part).is_always("iu"):
        # An empty list gives floats, which cannot be an index.
        return low.pure(np.ndarray.astype, low.pure(np.array, part), np.intp)
    part = operand(low, part)
    kind = type_of(part)
    if not inference.is_index(part) and not (kind.ndim and (kind.is_always("iu") or kind.is_always("b"))):
        raise NotStatic(f"{describe(part)} is used as an index")
    return part


def update(low: Lowering, array: Term, where: Term, function: Binary, value: Term) -> None:
    """`array[where] op= value`, for a basic index."""
    old, value = low.item(array, where), operand(low, value)
    new = inference.result_type(function, (old, value), {})
    if new.ndim != ndim(old) or (new.ndim and not np.can_cast(new.dtype, old.type.dtype, "same_kind")):
        raise NotStatic("an augmented assignment does not fit its target")
    if function in _IN_PLACE and new.dtype.kind == old.type.dtype.kind:
        low.emit(_IN_PLACE[function], (old, ..., value) if new.ndim else (array, where, value))
    else:
        low.emit(operator.setitem, (array, where, low.pure(function, old, value)))


def length(low: Lowering, value: Term) -> Term:
    if isinstance(value, (tuple, list, dict, str, frozenset)):
        return len(value)
    if isinstance(value, Range):
        over = in_python_ints(low, value)
        span = low.pure(operator.sub, over.stop, over.start)
        if over.step != 1:
            span = low.pure(operator.neg, low.pure(operator.floordiv, low.pure(operator.neg, span), over.step))
        return low.pure(max, span, 0)
    if lists.is_real(value):
        return lists.length(low, value)
    if is_container_from_outside(value):
        return low.externals.read(f"len({value.name})", len(value.value), "length")
    if is_array(value):
        return low.dim(value, 0)
    if value is None or is_numeric(value):
        raise Raises(TypeError("an object that has no len() is measured"))
    raise NotStatic(f"the length of {describe(value)} is taken")


def in_python_ints(low: Lowering, over: Range) -> Range:
    """For arithmetic on its bounds, since NumPy's integers wrap around and change the dtypes of what they meet."""
    start, stop, step = (n if type_of(n).is_python else low.pure(int, n) for n in (over.start, over.stop, over.step))
    return Range(start, stop, step, over.reverse)
