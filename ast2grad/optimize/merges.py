"""Copy propagation: a variable that holds the same value on every path needs no merge."""

from typing import Any

from ..ir.nodes import Block, Value


def remove_trivial_merges(body: Block) -> bool:
    replacements: dict[Value, Any] = {}

    def current(operand: object) -> object:
        while type(operand) is Value and operand in replacements:
            operand = replacements[operand]
        return operand

    for op in reversed(list(body.walk())):  # Inner merges first, since outer ones are fed by them.
        for own, sources in op.merges():
            distinct = {_key(source): source for source in map(current, sources) if _key(source) not in own}
            if len(distinct) == 1:
                replacements.update(dict.fromkeys(own, *distinct.values()))
    body.substitute(replacements)
    return bool(replacements)


def _key(operand: object) -> Any:
    return operand if type(operand) is Value else (type(operand), repr(operand))
