"""`yield`. A generator's code is merged with that of the one loop that uses it up, whose body is lowered here."""

from __future__ import annotations

import gast

from ...errors import NotStatic
from ..values import RETURNED, SKIP, STOP, Term, uncatchable
from . import variables
from .conditionals import choose
from .loops import for_each, looping
from .state import Lowering


def lower_yield(low: Lowering, node: gast.AST) -> None:
    _require_statement(low, node)
    _give(low, low.storable(low.evaluate(node.value)) if node.value else None)


def lower_yield_from(low: Lowering, node: gast.AST) -> None:
    _require_statement(low, node)
    source = low.evaluate(node.value)
    with looping(low):
        for_each(low, node, source, [], lambda item: _give(low, item), unroll=not low.is_users)
    low.variables.update(dict.fromkeys((SKIP, STOP), low.variables[RETURNED]))


def _require_statement(low: Lowering, node: gast.AST) -> None:
    """A generator that is left stops at the end of a statement, so nothing may follow a `yield` within one."""
    if not any(isinstance(part, gast.Expr) and part.value is node for part in gast.walk(low.frame.node)):
        raise NotStatic("the result of a yield is used")


def _give(low: Lowering, item: Term) -> None:
    if low.frame.consumer is None:
        raise NotStatic(f"{low.frame.name} is a generator")
    with uncatchable():  # The generator's handlers are not around its consumer.
        is_left = low.frame.consumer(item) or False
    choose(low, is_left, lambda: variables.leave(low, None), lambda: None)
