"""Common subexpressions: a pure operation that was already done, on unchanged memory, is not done again."""

from collections.abc import Hashable
from typing import Any

from ..analysis import effects
from ..analysis.aliases import Aliases
from ..ir.nodes import Block, Op, Value, is_mutable, is_numeric, key_of


def share_common(body: Block) -> bool:
    aliases = Aliases(body)
    replacements: dict[Value, Value] = {}

    def key(op: Op) -> Hashable:
        return op.target, key_of((op.args, op.kwargs), lambda value: replacements.get(value, value))

    def run(block: Block, lasting: dict[Any, Op]) -> None:
        until_a_write: dict[Any, Op] = {}
        added, kept = [], []
        for op in block.ops:
            for inner in op.blocks:
                run(inner, lasting)
            if op.blocks or effects.has_effect(op):
                until_a_write.clear()
            elif is_shareable(op, aliases):
                known = until_a_write if any(map(aliases.is_written, effects.read(op))) else lasting
                first = known.setdefault(own := key(op), op)
                if first is not op:
                    first.is_users |= op.is_users
                    first.is_slope &= op.is_slope
                    for old, new in zip(op.results, first.results):
                        replacements[old], new.name = new, new.name or old.name
                    continue
                added += [own] if known is lasting else []
            kept.append(op)
        block.ops = kept
        for each in added:
            del lasting[each]

    run(body, {})
    body.substitute(replacements)
    return bool(replacements)


def is_shareable(op: Op, aliases: Aliases) -> bool:
    """Whether one run of a pure operation can serve for several: nobody could tell its results from equal ones."""
    return all(
        is_numeric(result)
        and (
            not is_mutable(result)
            or effects.is_slice(result)
            or not (aliases.is_written(result) or aliases.escapes(result))
        )
        for result in op.results
    )
