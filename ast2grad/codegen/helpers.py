"""Giving large calls their own functions again, just before printing.

Lowering inlines every call, so that the passes see one body. Each operation still knows the calls that it came
through, so a stretch that belongs to one call can be moved out. Stretches that do the same share a function.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..analysis import effects
from ..errors import Position
from ..ir.nodes import (
    HUSH,
    UNHUSH,
    Block,
    Callee,
    Function,
    Op,
    Role,
    Routine,
    Value,
    free_values,
    key_of,
    ndim,
    values_in,
)

_FEWEST_OPERATIONS = 20
_FEWEST_ON_ARRAYS = 10  # In a loop, where the call must cost little beside them.
_MOST_OF_THE_CALLER = 0.9  # Beyond this share, the caller would only pass its arguments on.
_CALLED_NAME = re.compile(r"(?:\w+\.)*(\w+)\(")


class _Call(NamedTuple):
    site: Position
    name: str


def with_helpers(functions: Sequence[Function]) -> list[Function]:
    """Copies of `functions`, followed by the helpers that they now call."""
    outliner = _Outliner({function.name for function in functions})
    copies = [function.clone() for function in functions]
    for function in copies:
        outliner.function(function, is_in_a_loop=False)
    return [*copies, *outliner.helpers.values()]


def _calls(op: Op) -> list[_Call]:
    """The calls that led to an operation, from the outermost. The last is a library's, if the user wrote one there."""
    chain = list(op.position.chain())[::-1] if op.position else []
    calls = []
    for site, inner in itertools.zip_longest(chain, chain[1:]):
        written = _CALLED_NAME.match(site.text.encode()[site.start : site.end].decode(errors="replace"))
        has_a_name = inner and inner.function.isidentifier() and not inner.function.startswith("__")
        calls.append(_Call(site, inner.function if has_a_name else written[1] if written else ""))
    return calls


def _stretches(ops: list[Op], depth: int) -> list[tuple[_Call | None, list[Op]]]:
    """An operation that has no position stays with the one before it. An `errstate` stays where both its ends are."""
    stretches: list[tuple[_Call | None, list[Op]]] = []
    for op in ops:
        calls = _calls(op)
        call = calls[depth] if depth < len(calls) and op.target not in (HUSH, UNHUSH) else None
        if stretches and (call == stretches[-1][0] or (op.position is None and op.target not in (HUSH, UNHUSH))):
            stretches[-1][1].append(op)
        else:
            stretches.append((call, [op]))
    return stretches


def _below(position: Position | None, site: Position) -> Position | None:
    """`position` as it is seen from inside the call at `site`."""
    if position is None or position == site:
        return None
    return replace(position, caller=_below(position.caller, site))


class _Outliner:
    def __init__(self, names: set[str]) -> None:
        self.helpers: dict[Hashable, Function] = {}
        self.names = names
        self._stems: dict[_Call, str] = {}  # So that the two directions of one call are numbered alike.

    def function(self, function: Function, is_in_a_loop: bool) -> None:
        body = function.body
        size = sum(1 for _ in body.walk())
        if size > _FEWEST_OPERATIONS:
            self._block(function, body, is_in_a_loop, _MOST_OF_THE_CALLER * size)

    def _block(self, owner: Function, block: Block, is_in_a_loop: bool, most: float) -> None:
        pending = [(0, *each) for each in _stretches(block.ops, 0)]
        while pending:
            depth, call, ops = pending.pop(0)
            inner = list(Block(ops=ops).walk())
            is_large = call is not None and len(inner) >= _FEWEST_OPERATIONS
            # An `if` or a loop of the user's has the place of the call in its header, and is no part of that.
            is_call = is_large and all(_calls(op)[depth : depth + 1] == [call] for op in inner if op.position)
            if call and is_call and call.name and len(inner) <= most and _is_worth_a_call(inner, is_in_a_loop):
                self._move_out(owner, ops, call, is_in_a_loop)
            elif is_large and any(len(_calls(op)) > depth + 1 for op in ops):
                pending[:0] = [(depth + 1, *each) for each in _stretches(ops, depth + 1)]
            else:
                for op in ops:
                    for arm in op.blocks:
                        self._block(owner, arm, is_in_a_loop or op.is_loop, most)

    def _move_out(self, owner: Function, ops: list[Op], call: _Call, is_in_a_loop: bool) -> None:
        block, body = ops[0].block, Block()
        start = block.ops.index(ops[0])
        body.set_ops(ops)
        later = Block(ops=block.ops[start + len(ops) :], yields=block.yields)
        used = {value for each in later.all_blocks() for value in _mentioned(each)}
        results = [result for op in ops for result in op.results if result in used]
        arguments = free_values([body])
        body.substitute({value: body.add_param(value.type, value.name) for value in arguments})
        body.yields = [tuple(results) if len(results) > 1 else results[0] if results else None]
        body = body.clone({})  # The results go on as those of the call.
        for op in body.walk():
            op.position = _below(op.position, call.site)
        helper = self._helper(Function(call.name, body, is_backward=owner.is_backward), call, is_in_a_loop)
        made = Op(Callee(Routine(helper.name)), tuple(arguments), results=results, position=call.site, has_effect=True)
        made.layout = (None,) * len(results) if len(results) > 1 else None
        block.set_ops([*block.ops[:start], made, *later.ops])

    def _helper(self, function: Function, call: _Call, is_in_a_loop: bool) -> Function:
        key = function.name, function.is_backward, _structure(function.body, {})
        if key not in self.helpers:
            role = Role.BACKWARD if function.is_backward else Role.FORWARD
            numbered = (f"{call.name}_{n}" if n > 1 else call.name for n in itertools.count(1))
            stems = itertools.chain([self._stems.get(call, call.name)], numbered)
            self._stems[call] = next(stem for stem in stems if stem + role.value not in self.names)
            function.name = self._stems[call] + role.value
            self.names.add(function.name)
            self.helpers[key] = function
            self.function(function, is_in_a_loop)
        return self.helpers[key]


def _is_worth_a_call(ops: list[Op], is_in_a_loop: bool) -> bool:
    on_arrays = [op for op in ops if any(map(ndim, effects.read(op)))]
    return not is_in_a_loop or len(on_arrays) >= _FEWEST_ON_ARRAYS or any(op.is_loop for op in ops)


def _mentioned(block: Block) -> list[Value]:
    return [*values_in(block.yields), *(value for op in block.ops for value in op.operands())]


def _structure(block: Block, numbers: dict[Value, int]) -> Hashable:
    """Something that is equal for blocks that differ only in their names."""

    def number(value: Value) -> int:
        return numbers.setdefault(value, len(numbers))

    def of(op: Op) -> Hashable:
        blocks = tuple(_structure(inner, numbers) for inner in op.blocks)
        kinds = tuple(str(result.type) for result in op.results)
        return op.target, op.position, key_of((op.args, op.kwargs, op.results), number), kinds, blocks

    params = tuple((number(param), str(param.type)) for param in block.params)
    return params, tuple(map(of, block.ops)), key_of(block.yields, number)
