"""Calls of functions that have a record. A primitive becomes one operation, and a composite is inlined."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ... import runtime
from ...errors import NotStatic
from ...ir import inference, types
from ...ir.builder import ALLOCATORS
from ...ir.nodes import Value, is_list, is_mutable, is_numeric, ndim, type_of, values_in
from ...rules import outputs
from ...rules.registry import Composite, Constant, Primitive, Record
from ...support import trees
from ...support.origin import is_trusted, public_name
from ..limits import MOST_LISTED
from ..values import Abstract, External, Term, describe, evaluated, is_constant
from . import dicts, iteration
from .arrays import operand
from .conditionals import branch
from .inlining import inline
from .state import Args, Kwargs, Lowering

Function = Callable[..., object]

_DECIDE_TYPES = frozenset(["axis", "axes", "axis1", "axis2", "source", "destination", "keepdims", "ord", "dtype"])


def call_recorded(low: Lowering, record: Record, function: Function, args: Args, kwargs: Kwargs) -> Term:
    out, args, kwargs = outputs.split_out(function, args, kwargs)
    if out is not None:
        if not ndim(out):
            raise NotStatic(f"{public_name(function)} writes to {describe(out)}")
        return inline(low, outputs.into, (out, function, args, kwargs), {})
    if isinstance(record, Primitive):
        return _primitive(low, record, function, args, kwargs)
    if isinstance(record, Constant) and record.static:
        return _constant(low, record, function, args, kwargs)
    if not isinstance(record, Composite):
        raise NotStatic(f"{public_name(function)} does not compile")
    if not record.writes and not isinstance(function, type) and _has_no_variable((args, kwargs)):
        return low.pure(function, *args, **kwargs)
    if record.costly:
        return spelt_or_plain(low, record.implementation, function, args, kwargs)
    return inline(low, record.implementation, args, kwargs)


def _has_no_variable(nest: Term) -> bool:
    """Whether a call's arguments are all constants or single integers, so that it can be left as it is written."""
    return all(
        not is_mutable(leaf) and inference.is_index(leaf) if type(leaf) is Value else is_constant(leaf)
        for leaf in trees.leaves(nest)
    )


def _with_fixed_options(low: Lowering, options: Kwargs) -> Kwargs:
    return {name: low.fixed(x) if name in _DECIDE_TYPES else low.concrete(x) for name, x in options.items()}


def _constant(low: Lowering, record: Constant, function: Function, args: Args, kwargs: Kwargs) -> Term:
    if record.for_complex and type_of(operand(low, args[0])).may_be("c"):
        return inline(low, record.for_complex, args, kwargs)
    if record.takes_objects:
        args, kwargs = trees.map_leaves(lambda leaf: _passed(low, leaf), dicts.finished(low, (args, kwargs)))
    elif isinstance(function, np.ufunc):
        args = tuple(operand(low, x) if isinstance(x, (tuple, list)) else x for x in args)
    elif function not in ALLOCATORS and all(map(is_constant, trees.leaves((args, kwargs)))):
        answer = evaluated(function, *args, **kwargs)
        if answer is not None and not any(isinstance(leaf, np.ndarray) for leaf in trees.leaves(answer)):
            return answer
    return low.pure(function, *low.concrete(args), **_with_fixed_options(low, kwargs))


def _passed(low: Lowering, leaf: Term) -> Term:
    is_data = isinstance(leaf, External) and is_trusted(type(leaf.value)) and not callable(leaf.value)
    return low.externals.passed_along(leaf) if is_data else leaf  # type: ignore[arg-type]


def _primitive(low: Lowering, record: Primitive, function: Function, args: Args, kwargs: Kwargs) -> Term:
    bound = record.bind(args, kwargs)
    if bound is None:
        if isinstance(function, np.ufunc) and kwargs:
            return inline(low, outputs.ufunc_with_options, (function, *args), kwargs)
        if record.otherwise:
            return inline(low, record.otherwise, args, kwargs)
    if bound is None or not record.static:
        raise NotStatic(f"this call of {public_name(function)} does not compile")
    for name, value in bound.items():
        if name in record.fixed:
            bound[name] = low.fixed(value)
        elif isinstance(value, External) and record.typed_as and name not in record.derivatives:
            bound[name] = low.externals.passed_along(value)
        elif name == record.sequence:
            bound[name] = _sequence(low, value)
        elif value is not None and (name in record.derivatives or (name in record.steps and is_list(value))):
            bound[name] = operand(low, value)
    args, kwargs = record.parameters.replace(args, kwargs, _with_fixed_options(low, bound))
    return low.pure(function, *args, **kwargs)


def _sequence(low: Lowering, source: Term) -> Term:
    """A primitive's sequence of arrays: a tuple if their number is known and small, and otherwise a real list."""
    items = iteration.items_of(low, source)
    is_short = items.known is not None or iteration.positions(items, MOST_LISTED) is not None
    if is_short or iteration.pin(low, items, MOST_LISTED):
        return tuple(operand(low, item) for item in iteration.listed(low, items))
    return source if is_list(source) else low.call(list, (source,), {})


def spelt_or_plain(
    low: Lowering, implementation: Function, function: Function, args: Args, kwargs: Kwargs, has_effect: bool = False
) -> Term:
    """Both forms of a call, in the arms of an `if`. Which is needed shows only once the variables are chosen."""
    is_rule = not low.externals.inputs  # Nothing chooses an arm after a rule is inlined.
    may_write = any(name.startswith("overwrite") for name in kwargs)  # The plain call would write unseen.
    if is_rule or may_write or any(isinstance(leaf, Abstract) for leaf in trees.leaves((args, kwargs))):
        return inline(low, implementation, args, kwargs)
    outcome: Term = None

    def spelt() -> Term:
        nonlocal outcome
        outcome = inline(low, implementation, args, kwargs)
        return outcome

    def plain() -> Term:
        results = list(outcome) if type(outcome) is tuple else [outcome]
        if not all(type(result) is Value and is_numeric(result) for result in results):
            return spelt()
        op = low.emit(function, args, kwargs, list(map(type_of, results)))
        op.layout = tuple(op.results) if type(outcome) is tuple else None
        op.has_effect = has_effect
        return op.outcome

    operands = [value for value in values_in((args, kwargs)) if is_numeric(value) or is_list(value)]
    question = low.emit(runtime.is_differentiated, operands, results=[types.BOOL])
    question.is_users = False  # So that it goes once it is answered.
    return branch(low, question.result, spelt, plain)
