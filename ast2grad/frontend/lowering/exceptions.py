"""`try` and `with`, compiled for the path on which nothing is raised.

If something is raised after all, the call is taken back and made again by the interpreter, which has the handlers. An
exception that is certain, as from a key that a constant dict lacks, leads to its handler at compile time.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

import gast
import numpy as np

from ...errors import NotStatic
from ...ir.nodes import HUSH, UNHUSH, Value
from ...ir.types import Opaque
from ...support import trees
from ..scopes import own_nodes
from ..values import RESULT, RETURNED, SKIP, STOP, Raised, Raises, Term, Unusable, real, uncatchable
from . import variables
from .assignment import assign
from .attributes import attribute
from .expressions import call_with, evaluate_all
from .state import Lowering

_EXITS = (gast.Return, gast.Break, gast.Continue)
_FLOATING_ERRORS = {"all", "divide", "over", "under", "invalid"}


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
            variables.bind(low, handler.name.id, Unusable("an exception that was caught is used"))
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
        classes = list(map(real, trees.leaves(caught)))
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
            assign(low, item.optional_vars, target)
        lower_with(low, items[1:], body)

    function = low.evaluate(call.func) if isinstance(call, gast.Call) else None
    if function is np.errstate and not call.args and not item.optional_vars:
        options = {keyword.arg: low.fixed(low.evaluate(keyword.value)) for keyword in call.keywords}
        low.locate(call)
        _ignoring_floating_errors(low, options, lambda: inside(None))
        return
    if function is contextlib.suppress:
        evaluate_all(low, call.args)
        with _watched(low), uncatchable():
            inside(None)
        return
    is_call = isinstance(call, gast.Call)
    manager = call_with(low, function, evaluate_all(low, call.args), call) if is_call else low.evaluate(call)
    leave, target = attribute(low, manager, "__exit__"), low.call(attribute(low, manager, "__enter__"), (), {})
    with _watched(low), uncatchable():
        inside(target)
    _on_every_path(low, lambda: low.call(leave, (None, None, None), {}))


def _ignoring_floating_errors(low: Lowering, options: dict[str, Term], body: Callable[[], None]) -> None:
    """An `np.errstate` that only ignores. In a branch or loop, it is widened to the whole of that."""
    if not options.keys() <= _FLOATING_ERRORS or any(action != "ignore" for action in options.values()):
        raise NotStatic("np.errstate does more than ignore")
    if not low.depth:
        state = _hush(low, options)
        try:
            body()
        finally:
            low.emit(UNHUSH, (state,)).has_effect = True
        return
    if tuple(options) not in low.hushed:
        with low.inside(low.outermost):
            low.hushed[tuple(options)] = _hush(low, options)
    body()


def _hush(low: Lowering, options: dict[str, Term]) -> Value:
    op = low.emit(HUSH, (), options, results=[Opaque(np.errstate)])
    op.has_effect = True
    return op.result


def end_widened_errstates(low: Lowering) -> None:
    """Called after each statement."""
    if not low.depth:
        for state in low.hushed.values():
            if state.block is low.block:
                low.emit(UNHUSH, (state,)).has_effect = True
        low.hushed.clear()
