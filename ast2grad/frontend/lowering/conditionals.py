"""Branches, and the merging of variables after them.

`break`, `continue` and `return` set flags, which are variables like any other. Code after them runs under an `if`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import NamedTuple

from ...analysis.effects import is_repeatable
from ...errors import GivenUp, NotStatic
from ...ir import types
from ...ir.nodes import IF, RAISE, Block, Op, Value, is_numeric, ndim, type_of
from ...support import trees
from ..limits import TooLarge
from ..merging import Unmergeable, is_portable, options_of, zip_merge
from ..values import (
    RETURNED,
    SKIP,
    STOP,
    UNSET,
    Borrowed,
    Choice,
    NotFixed,
    NotYetAssigned,
    Raised,
    Recursive,
    Term,
    Unmerged,
    Unusable,
)
from . import joins
from .state import Lowering

Arm = Callable[[], Term]
INDIRECT = (Choice, Borrowed)  # What has to be `resolved` before it is used.


class _End(NamedTuple):
    """An arm that does not raise."""

    block: Block
    result: Term
    variables: dict[str, Term]


def choose(low: Lowering, condition: Term, if_true: Arm, if_false: Arm) -> Term:
    if type(condition) is Value:
        return branch(low, condition, if_true, if_false)
    return if_true() if condition else if_false()


def unless(low: Lowering, flag: str, action: Arm) -> None:
    """Lower `action` for the paths on which an exit flag is down."""

    def raised() -> None:
        # Outside a loop, the only way to skip anything is to have returned.
        low.variables.update(dict.fromkeys([flag] if low.frame.loops else [SKIP, STOP, RETURNED], True))

    def down() -> None:
        low.variables.update({SKIP: False, STOP: False, RETURNED: False})
        action()

    choose(low, low.variables[flag], raised, down)


def resolved(low: Lowering, action: Callable[..., Term], *values: Term) -> Term:
    """`action(low, *values)`, lowered once for each option of those that are choices. A borrowed one is its copy."""
    values = tuple(low.outside.copy_of(value) if isinstance(value, Borrowed) else value for value in values)
    found = [(k, value) for k, value in enumerate(values) if isinstance(value, Choice)]
    if not found:
        return action(low, *values)
    place, choice = found[0]

    def cases(options: list[tuple[int, Term]]) -> Term:
        (tag, option), *others = options
        is_it = low.pure(operator.eq, choice.tag, tag) if others else True
        given = (*values[:place], option, *values[place + 1 :])
        return choose(low, is_it, lambda: resolved(low, action, *given), lambda: cases(others))

    return cases(list(options_of(choice).items()))


def branch(low: Lowering, condition: Value, if_true: Arm, if_false: Arm) -> Term:
    """Lower both arms of an `if`. Merges the variables, and returns the merge of what the arms return."""
    frame, before = low.frame, low.variables | low.heap.cells
    blocks = [Block(), Block()]
    ends = [_lower_arm(low, block, arm, before) for block, arm in zip(blocks, (if_true, if_false))]
    going_on = [end for end in ends if end]
    if len(going_on) == 2 and _ranks_differ(*going_on) and type(holds := low.decided(condition)) is bool:
        # As in `if len(x) == 1: x = x[0]`. No type covers both arms, so each is compiled for the calls that take it.
        result = _move_out(low, going_on[0 if holds else 1])
    else:
        op = low.emit(IF, (condition,), blocks=blocks)
        if not going_on:
            raise Raised
        result = _merge(low, op, *going_on) if len(going_on) == 2 else _move_out(low, *going_on)
    low.heap.take_from(frame)
    return result


def _lower_arm(low: Lowering, block: Block, arm: Arm, before: dict[str, Term]) -> _End | None:
    frame, position, lessons, end = low.frame, low.position, low.lessons, None
    frame.variables = dict(before)
    try:
        with low.nested(block, is_loop=False), low.heap.lent_by(frame):
            result = arm()
            if lessons.is_general and lessons.must_be_repeatable and not is_repeatable(block):
                raise NotStatic("it prints, logs or draws in a call that may have to be made again")
        end = _End(block, result, frame.variables)
    except Raised:
        pass
    except (NotFixed, NotYetAssigned, Recursive, TooLarge):
        raise
    except NotStatic as refusal:
        if not lessons.is_general:
            raise
        _give_up(low, block, refusal)
    low.frame, low.position = frame, position
    return end


def _give_up(low: Lowering, arm: Block, refusal: NotStatic) -> None:
    arm.ops, low.is_speculative = [], True
    low.position = refusal.position or low.position
    with low.inside(arm):
        low.emit(RAISE, (low.exception(GivenUp, refusal.reason),))


def _ranks_differ(first: _End, second: _End) -> bool:
    pairs = [(first.result, second.result), *((x, second.variables.get(name)) for name, x in first.variables.items())]
    leaves = [pair for a, b in pairs if a is not b for pair in zip(trees.leaves(a), trees.leaves(b))]
    return any(is_numeric(a) and is_numeric(b) and ndim(a) != ndim(b) for a, b in leaves)


def _move_out(low: Lowering, end: _End) -> Term:
    """If the other arm raises or is never taken, this one needs no merge: it follows the `if`."""
    low.frame.variables = end.variables
    for op in end.block.ops:
        low.append(op)
    end.block.ops = []
    return end.result


def _merge(low: Lowering, op: Op, first: _End, second: _End) -> Term:
    left, right = first.variables, second.variables
    variables = low.frame.variables = left | right
    for name in [name for name in variables if left.get(name, UNSET) is not right.get(name, UNSET)]:
        variables[name] = _merge_variable(low, op, name, left.get(name, UNSET), right.get(name, UNSET))
    merged = _merge_variable(low, op, "", first.result, second.result)
    if isinstance(merged, Unusable):
        raise Unmerged("the type of an expression depends on the path taken")
    return merged


def _merge_variable(low: Lowering, op: Op, name: str, a: Term, b: Term) -> Term:
    def merge(x: Term, y: Term, hint: str = joins.hint(name)) -> Value:
        kind = types.join(type_of(x), type_of(y))
        assert kind is not None
        result = Value(kind, hint)
        result.op = op
        op.results.append(result)
        op.blocks[0].yields.append(x)
        op.blocks[1].yields.append(y)
        return result

    if a is b:
        return a
    (a, is_a_set), (b, is_b_set) = joins.parts(a), joins.parts(b)
    values = [a, b]
    for k in (0, 1):
        if values[k] is UNSET and is_portable(values[1 - k]):
            with low.inside(op.blocks[k]):
                values[k] = joins.blank(low, values[1 - k])
    if shapes := joins.shapes(low, *values):
        for k in (0, 1):
            with low.inside(op.blocks[k]):
                values[k] = joins.as_choice(low, values[k], shapes)
    try:
        value = zip_merge(values[0], values[1], merge)
    except Unmergeable:
        return joins.mismatch(name, *values)
    if joins.is_result(name):
        return value
    return joins.joined(value, zip_merge(is_a_set, is_b_set, lambda x, y: merge(x, y, f"has_{joins.hint(name)}")))
