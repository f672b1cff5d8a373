"""`try` and `with`, compiled for the path on which nothing is raised.

If something is raised after all, the call is taken back and made again by the interpreter, which has the handlers. An
exception that is certain, as from a key that a constant dict lacks, leads to its handler at compile time.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import gast
import numpy as np

from ..errors import NotStatic
from ..support import trees
from .flow import RESULT, RETURNED, SKIP, STOP, Raised
from .scopes import own_nodes
from .values import External, Raises, Unusable, uncatchable

if TYPE_CHECKING:
    from .lowering import Lowering

_EXITS = (gast.Return, gast.Break, gast.Continue)


def lower_try(low: Lowering, node: gast.AST) -> None:
    if any(isinstance(part, _EXITS) for part in own_nodes(node.finalbody)):
        raise NotStatic("a finally block is left early")
    if not node.finalbody:
        _lower_handled(low, node)
        return
    with _watched(low), uncatchable():
        _lower_handled(low, node)
    _on_every_path(low, lambda: low.run(node.finalbody))


def _lower_handled(low: Lowering, node: gast.AST) -> None:
    try:
        with _watched(low):
            low.run(node.body)
        rest = node.orelse
    except Raises as certain:
        if (handler := _handler_for(low, node.handlers, certain.error)) is None:
            raise
        if handler.name:
            low.bind(handler.name.id, Unusable("an exception that was caught is used"))
        rest = handler.body
    low.run(rest)


@contextlib.contextmanager
def _watched(low: Lowering) -> Iterator[None]:
    """The user's code has something to do if an operation that is lowered in here raises."""
    block, mark = low.block, len(low.block.ops)
    low.try_depth += 1
    try:
        yield
    except Raised:
        raise NotStatic("it raises an exception that it may catch") from None
    finally:
        low.try_depth -= 1
        low.is_speculative |= len(block.ops) > mark
        low.watched += tuple(block.ops[mark:])


def _handler_for(low: Lowering, handlers: list[gast.AST], error: Exception) -> gast.AST | None:
    for handler in handlers:
        caught = low.evaluate(handler.type) if handler.type else BaseException
        classes = [each.value if isinstance(each, External) else each for each in trees.leaves(caught)]
        if not all(isinstance(each, type) for each in classes):
            raise NotStatic("what a handler catches is known only at run time")
        if isinstance(error, tuple(classes)):
            return handler
    return None


def _on_every_path(low: Lowering, action: Callable[[], object]) -> None:
    """Lower `action` even for the paths that are on their way out of a loop or the function."""
    flags = {name: low.variables[name] for name in (SKIP, STOP, RETURNED, RESULT)}
    low.variables.update({SKIP: False, STOP: False, RETURNED: False})
    action()
    low.variables.update(flags)


def lower_with(low: Lowering, items: list[gast.AST], body: list[gast.AST]) -> None:
    if not items:
        low.run(body)
        return
    item, call = items[0], items[0].context_expr

    def inside(target: object) -> None:
        if item.optional_vars:
            low.assign(item.optional_vars, target)
        lower_with(low, items[1:], body)

    function = low.evaluate(call.func) if isinstance(call, gast.Call) else None
    if function is np.errstate and not call.args and not item.optional_vars:
        options = {keyword.arg: low.fixed(low.evaluate(keyword.value)) for keyword in call.keywords}
        low.locate(call)
        low.ignoring_floating_errors(options, lambda: inside(None))
        return
    if function is contextlib.suppress:
        low.evaluate_all(call.args)
        with _watched(low), uncatchable():
            inside(None)
        return
    is_call = isinstance(call, gast.Call)
    manager = low.call_with(function, low.evaluate_all(call.args), call) if is_call else low.evaluate(call)
    leave, target = low.attribute(manager, "__exit__"), low.call(low.attribute(manager, "__enter__"), (), {})
    with _watched(low), uncatchable():
        inside(target)
    _on_every_path(low, lambda: low.call(leave, (None, None, None), {}))
