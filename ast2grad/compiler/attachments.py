"""The primitives through which a user's rule enters compiled code.

A ruled function is inlined like any other, and its result then passes through an attachment. That returns a copy, and
its derivative is the user's rule. Nothing flows back into the inlined body.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..analysis.effects import primitive_of
from ..ir.builder import Builder
from ..ir.nodes import Block, Op, is_mutable
from ..optimize.rewrite import rewrite
from ..rules import registry
from ..support import trees


def attachment(name: str, operands: list[str], derivatives: dict[str, Any], unread: list[str]) -> Callable[..., Any]:
    """A function of a result and some operands. One that has no derivative must be constant, unless it is `unread`."""

    def attached(result: object, *operands: object) -> object:
        return trees.map_leaves(trees.copy_number, result)

    attached.__name__ = attached.__qualname__ = name
    parameters = registry.Parameters(", ".join(["_result", *operands]))
    record = registry.Primitive(parameters, derivatives, steps=("_result", *unread), is_attachment=True)
    registry.register_while_alive(attached, record)
    return attached


def _is_attachment(op: Op) -> bool:
    return bool((record := primitive_of(op)) and record.is_attachment)


def has_attachments(body: Block) -> bool:
    return any(map(_is_attachment, body.walk()))


def erase_attachments(body: Block) -> bool:
    """Only a further derivative needs them."""

    def visit(builder: Builder, op: Op) -> list[Any] | None:
        if not _is_attachment(op):
            return None
        return [builder.pure(np.copy, leaf) if is_mutable(leaf) else leaf for leaf in trees.leaves(op.args[0])]

    return rewrite(body, visit)
