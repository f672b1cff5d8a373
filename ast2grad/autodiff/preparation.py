"""What both modes do first: find the active values, and keep one form of each composite that has two."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import runtime
from ..analysis.activity import Activity
from ..analysis.aliases import Aliases
from ..ir.nodes import IF, Block, Op, Value, made_by, values_in


def prepared(
    body: Block, inputs: Sequence[Value], outputs: Sequence[Any], with_writes: bool
) -> tuple[Aliases, Activity, Sequence[Any]]:
    """The analyses, and what now stands for `outputs`. With `with_writes`, written inputs are outputs too."""
    while True:
        aliases = Aliases(body)
        aliases.require_supported_writes()
        written = [value for value in inputs if with_writes and aliases.is_written(value)]
        activity = Activity(aliases, inputs, [*values_in(outputs), *written])
        choices = list(filter(_is_choice, aliases.start))
        if not choices and (varied := [op for op in _questions(body) if activity.is_varied(op.args[0])]):
            outputs = _substituted(body, list(outputs), _answered(varied, True))
            continue
        if not choices:
            activity.require_derivatives()
            return aliases, activity, outputs
        replacements: dict[Value, Any] = {}
        for op in choices:
            is_needed = any(x in activity for x in op.args[0].op.args) and any(x in activity for x in op.results)
            replacements |= _replace_by_arm(op, op.blocks[0 if is_needed else 1])
        outputs = _substituted(body, list(outputs), replacements)


def choose_forms(body: Block, is_spelt: bool) -> bool:
    """Keep the same form of every composite, whatever is differentiated. Says whether there was one."""
    choices = list(filter(_is_choice, body.walk()))
    for op in reversed(choices):  # Inner ones first.
        body.substitute(_replace_by_arm(op, op.blocks[0 if is_spelt else 1]))
    return bool(choices)


def answer_last_questions(body: Block, inputs: Sequence[Value], outputs: Sequence[Any]) -> bool:
    """Before the last differentiation, so that it need not pass through what only a further one would have run."""
    if not _questions(body):
        return False
    prepared(body, inputs, outputs, with_writes=True)
    settle_variables(body)
    return True


def settle_variables(body: Block) -> bool:
    """Nothing more will be differentiated, so what is not varied by now is not. Says whether anything asked."""
    questions = _questions(body)
    body.substitute(_answered(questions, False))
    return bool(questions)


def _questions(body: Block) -> list[Op]:
    return [op for op in body.walk() if op.target is runtime.is_varied]


def _answered(questions: list[Op], answer: bool) -> dict[Value, Any]:
    for op in questions:
        op.block.ops.remove(op)
    return {op.result: answer for op in questions}


def _is_choice(op: Op) -> bool:
    return op.target is IF and made_by(op.args[0], runtime.is_differentiated) is not None


def _replace_by_arm(op: Op, arm: Block) -> dict[Value, Any]:
    block = op.block
    place = block.ops.index(op)
    block.set_ops([*block.ops[:place], *arm.ops, *block.ops[place + 1 :]])
    for old, new in zip(op.results, arm.yields):
        if type(new) is Value and not new.name:
            new.name = old.name
    return dict(zip(op.results, arm.yields))


def _substituted(body: Block, outputs: list[Any], replacements: dict[Value, Any]) -> list[Any]:
    body.yields.append(outputs)
    body.substitute(replacements)
    return list(body.yields.pop())
