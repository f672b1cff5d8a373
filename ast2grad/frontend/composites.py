"""What composites and primitives ask of the front end: plain calls on constants, sequences, and guarded lengths."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .. import runtime
from ..analysis.shapes import shapes_behind
from ..ir import types
from ..ir.nodes import Value, is_list, is_numeric, made_by, values_in
from ..rules.constants import slice_bounds
from ..support import trees
from .values import Abstract

if TYPE_CHECKING:
    from .calls import Args, Calls, Kwargs

_MOST_LISTED = 64
_SYMBOLS = {operator.eq: "==", operator.lt: "<"}


def spelt_or_plain(
    low: Calls,
    implementation: Callable[..., Any],
    function: Callable[..., Any],
    args: Args,
    kwargs: Kwargs,
    has_effect: bool = False,
) -> Any:
    """Both forms of a call, in the arms of an `if`. Which is needed shows only once the variables are chosen."""
    is_rule = not low.externals.inputs  # Nothing chooses an arm after a rule is inlined.
    may_write = any(name.startswith("overwrite") for name in kwargs)  # The plain call would write unseen.
    if is_rule or may_write or any(isinstance(leaf, Abstract) for leaf in trees.leaves((args, kwargs))):
        return low.inline(implementation, args, kwargs)
    outcome: Any = None

    def spelt() -> Any:
        nonlocal outcome
        outcome = low.inline(implementation, args, kwargs)
        return outcome

    def plain() -> Any:
        results = list(outcome) if type(outcome) is tuple else [outcome]
        if not all(type(result) is Value and is_numeric(result) for result in results):
            return spelt()
        op = low.emit(function, args, kwargs, [result.type for result in results])
        op.layout = tuple(op.results) if type(outcome) is tuple else None
        op.has_effect = has_effect
        return op.outcome

    operands = [value for value in values_in((args, kwargs)) if is_numeric(value) or is_list(value)]
    question = low.emit(runtime.is_differentiated, operands, results=[types.BOOL])
    question.is_users = False  # So that it goes once it is answered.
    return low.branch(question.result, spelt, plain)


def sequence(low: Calls, source: Any) -> Any:
    """A primitive's sequence of arrays: a tuple if their number is known and small, and otherwise a real list."""
    items = low.items(source)
    if items.known is not None or low.positions(items, _MOST_LISTED) is not None or low.pin(items, _MOST_LISTED):
        return tuple(map(low.operand, low.listed(items)))
    return source if is_list(source) else low.call(list, (source,), {})


def bounds_of(low: Calls, function: Any, part: Any) -> Any:
    return slice_bounds(part) if type(part) is slice else NotImplemented


def guarded_comparison(low: Calls, function: Any, condition: Any) -> Any:
    if (comparison := made_by(condition, *_SYMBOLS)) is None:
        return condition
    shapes = shapes_behind(condition, low.externals.assumes)
    left, right = map(shapes.expression, comparison.args)
    if left and right:
        text = f"{left} {_SYMBOLS[comparison.target]} {right}"
        if low.externals.assumes(text):
            return True
        if low.externals.assumes(f"not {text}"):
            return False
    return condition
