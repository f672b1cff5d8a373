"""Calls of Python functions: the arguments are bound, and the body is lowered in a frame of its own."""

from __future__ import annotations

import contextlib
import types
import weakref
from collections.abc import Callable, Hashable

import gast

from ...errors import NotStatic, SourceError
from ...ir.nodes import Value
from ...support.origin import public_name
from .. import limits, queues, sequences
from ..scopes import is_generator, local_names, nonlocal_names, shared_names
from ..source import syntax_tree
from ..values import (
    RESULT,
    RETURNED,
    UNSET,
    Closure,
    Consumer,
    External,
    Frame,
    Generator,
    Owner,
    Recursive,
    Restart,
    Term,
    flags_down,
    real,
    uncatchable,
)
from . import dicts, recursion, variables
from .conditionals import unless
from .state import Args, Kwargs, Lowering

_MOST_ACTIVATIONS = 6
# The definitions of large helpers that are no longer inlined, each with the reason.
_left_whole: weakref.WeakKeyDictionary[gast.AST, str] = weakref.WeakKeyDictionary()


def inline(low: Lowering, function: Term, args: Args, kwargs: Kwargs) -> Term:
    if not isinstance(function, (External, types.FunctionType)) or not isinstance(real(function), types.FunctionType):
        raise NotStatic(f"it calls {public_name(real(function))}")
    try:
        node = syntax_tree(real(function))
    except SourceError as error:
        raise NotStatic(error.reason) from None
    return _inline(low, node, function, None, args, kwargs)


def call_closure(low: Lowering, closure: Closure, args: Args, kwargs: Kwargs) -> Term:
    return _inline(low, closure.node, closure.frame.function, closure, args, kwargs)


def _inline(low: Lowering, node: gast.AST, owner: Owner, closure: Closure | None, args: Args, kwargs: Kwargs) -> Term:
    name, position, parent = getattr(node, "name", "<lambda>"), low.position, closure.frame if closure else None
    path = (*low.frame.path, low.site, node)
    # A container of layers calls its own method on the containers inside it, which is no recursion.
    is_delegating = not isinstance(owner, External) and bool(args) and isinstance(args[0], External)
    if node not in low.frame.path:
        low.call_depths[node] = low.depth
    elif not is_delegating and node not in low.lessons.recursive:
        if isinstance(owner, External) and low.depth > low.call_depths[node] and not is_generator(node):
            low.lessons.recursive.add(node)
            raise Restart
        if path.count(node) > _MOST_ACTIVATIONS:
            raise Recursive(f"{name} is recursive")
    if sum(type(part) is not int for part in path) > 2 * limits.DEEPEST_CALL:
        raise limits.TooLarge(f"its calls nest more than {limits.DEEPEST_CALL} deep")

    def body(arguments: Kwargs) -> Term:
        frame = Frame(owner, name, local_names(node), path, position, parent, flags_down() | arguments, node=node)
        for key, value in arguments.items() if isinstance(owner, External) else ():
            if type(value) is Value and not value.name:
                value.name = key
        if is_generator(node):
            return _generator(low, frame, node)
        # A composite need not fail as the library's own function does.
        with uncatchable() if _is_rule(owner) else contextlib.nullcontext():
            return low.in_frame(frame, lambda: _run_body(low, node))

    arguments = bound_arguments(low, node, closure or owner, args, kwargs)
    if node in low.lessons.recursive:
        return recursion.call_routine(low, node, parent or owner, arguments, body)
    if low.lessons.is_frugal and isinstance(owner, External) and low.frame.name:
        return _within_budget(low, node, path, lambda: body(arguments))
    return body(arguments)


def _is_rule(owner: Owner) -> bool:
    return isinstance(owner, types.FunctionType) and owner.__module__ not in (sequences.__name__, queues.__name__)


def _within_budget(low: Lowering, node: gast.AST, path: Hashable, lower: Callable[[], Term]) -> Term:
    budget = low.budget
    if budget.large.get(node, path) != path:
        _left_whole[node] = "is called in several places"
    if node in _left_whole:
        raise limits.TooLarge(f"{getattr(node, 'name', 'a lambda')} is large, and {_left_whole[node]}")
    before = budget.taken
    try:
        result = lower()
    except NotStatic:  # Each of its callers would spend as long on finding that out.
        if budget.taken - before > limits.COSTLY_FAILURE and not low.lessons.are_new:
            _left_whole.setdefault(node, "does not compile whole")
        raise
    if budget.taken - before > limits.LARGE_HELPER:
        budget.large[node] = path
    return result


def _run_body(low: Lowering, node: gast.AST) -> Term:
    """Lower the body of a function in the current frame, and return its result."""
    frame = low.frame
    frame.nonlocals = nonlocal_names(node)
    frame.cells = {name: low.heap.allocate(name, frame.variables.pop(name, UNSET)) for name in shared_names(node)}
    if isinstance(node, gast.Lambda):
        return low.storable(low.evaluate(node.body))
    low.run(node.body)
    unless(low, RETURNED, lambda: variables.leave(low, None))
    return variables.assigned_value(low, "the result", low.variables[RESULT])


def _generator(low: Lowering, frame: Frame, node: gast.AST) -> Generator:
    if isinstance(node, gast.AsyncFunctionDef):
        raise NotStatic(f"{frame.name} is an async function")

    def run(consumer: Consumer) -> None:
        if frame.consumer:
            raise NotStatic("a generator is used twice")
        frame.consumer = consumer
        start = dict(frame.variables)
        try:
            low.in_frame(frame, lambda: _run_body(low, node))
        finally:  # The loop around it may be lowered again.
            frame.consumer, frame.variables = None, start

    return Generator(run)


def bound_arguments(low: Lowering, node: gast.AST, function: Owner | Closure, args: Args, kwargs: Kwargs) -> Kwargs:
    spec = node.args
    positional = [arg.id for arg in spec.posonlyargs + spec.args]
    by_keyword = [arg.id for arg in spec.args + spec.kwonlyargs]
    bound = dict(zip(positional, args))
    named = {key: value for key, value in kwargs.items() if key in by_keyword}
    extra: dicts.Entries = {key: value for key, value in kwargs.items() if key not in by_keyword}
    if (len(args) > len(positional) and not spec.vararg) or (extra and not spec.kwarg) or bound.keys() & named:
        raise NotStatic("a call's arguments do not fit its parameters")
    bound |= named
    for name in positional + by_keyword:
        if name not in bound:
            bound[name] = default(low, function, positional, name)
            if bound[name] is UNSET:
                raise NotStatic(f"a call lacks its argument {name}")
    if spec.vararg:
        bound[spec.vararg.id] = tuple(args[len(positional) :])
    if spec.kwarg:
        bound[spec.kwarg.id] = dicts.new_dict(low, (spec.kwarg, low.site), extra)
    return bound


def default(low: Lowering, function: Owner | Closure, positional: list[str], name: str) -> Term:
    if isinstance(function, Closure):
        return function.defaults.get(name, UNSET)
    store = "__defaults__" if name in positional else "__kwdefaults__"
    key = positional.index(name) - len(positional) if name in positional else name
    try:
        value = getattr(real(function), store)[key]
    except (LookupError, TypeError):
        return UNSET
    if isinstance(function, External):
        return low.externals.read(f"({function.name}.{store} or {{}})[{key!r}]", value, name)
    return low.externals.library(value, name)
