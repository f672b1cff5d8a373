"""Lowering statements."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable

import gast

from ...errors import NotStatic
from ...ir.nodes import Value, type_of
from ...ir.types import Opaque
from ..externals import is_fixed
from ..merging import options_of
from ..places import tests_a_kept_key
from ..scopes import always_exits, assigned_names, breaks
from ..syntax import construct
from ..values import RESULT, RETURNED, SKIP, STOP, UNSET, Choice, External, Term, evaluated, real
from . import comprehensions, exceptions, expressions, patterns, subscripts, variables
from .assignment import assign, augmented_assignment
from .attributes import attribute
from .carrying import loop
from .comparisons import test
from .conditionals import choose, resolved, unless
from .loops import for_each, looping
from .state import Lowering

_IMPORTED_AT_ONCE = ("math", "cmath", "operator", "numpy", "scipy")


def run(low: Lowering, statements: list[gast.AST]) -> None:
    for i, node in enumerate(statements):
        if low.variables[SKIP] is not False:
            return unless(low, SKIP, lambda: run(low, statements[i:]))  # noqa: B023
        low.locate(node)
        if isinstance(node, gast.If) and always_exits(node.body) != always_exits(node.orelse):
            # What follows belongs to the arm that goes on, which then needs no flag.
            arms = [arm if always_exits(arm) else arm + statements[i + 1 :] for arm in (node.body, node.orelse)]
            return _branch_on(low, node, *arms)
        if type(node) not in _STATEMENTS:
            raise NotStatic(f"it uses {construct(node)}")
        _STATEMENTS[type(node)](low, node)
        exceptions.end_widened_errstates(low)
    return None


# Bindings


def _assign(low: Lowering, node: gast.AST) -> None:
    is_unpacked = len(node.targets) == 1 and isinstance(node.targets[0], (gast.Tuple, gast.List))
    is_used_up = is_unpacked and isinstance(node.value, gast.GeneratorExp)
    value = comprehensions.list_of(low, node.value) if is_used_up else low.evaluate(node.value)
    for target in node.targets:
        assign(low, target, value)


def _annotated(low: Lowering, node: gast.AST) -> None:
    if node.value:
        assign(low, node.target, low.evaluate(node.value))


def _delete(low: Lowering, node: gast.AST) -> None:
    for target in node.targets:
        if isinstance(target, gast.Subscript):
            resolved(low, subscripts.delete, low.evaluate(target.value), low.evaluate(target.slice))
        elif isinstance(target, gast.Name) and not isinstance(low.evaluate(target), External):
            variables.bind(low, target.id, UNSET)
        else:
            raise NotStatic("an object or an attribute is deleted")


def _define(low: Lowering, node: gast.AST) -> None:
    decorators = expressions.evaluate_all(low, node.decorator_list)
    function: Term = expressions.closure(low, node)
    for decorator in reversed(decorators):
        function = low.call(decorator, (function,), {})
    variables.bind(low, node.name, function)


def _import(low: Lowering, node: gast.AST) -> None:
    for alias in node.names:
        package, module = alias.name.partition(".")[0], _module(low, alias.name)
        variables.bind(low, alias.asname or package, module if alias.asname else _module(low, package))


def _import_from(low: Lowering, node: gast.AST) -> None:
    module = _module(low, "." * node.level + (node.module or ""))
    for alias in node.names:
        variables.bind(low, alias.asname or alias.name, attribute(low, module, alias.name))


def _module(low: Lowering, name: str) -> Term:
    """A module that is imported already. To import another would run its code while compiling."""
    name = evaluated(importlib.util.resolve_name, name, low.frame.real_function().__globals__.get("__package__"))
    if name.partition(".")[0] in _IMPORTED_AT_ONCE:
        evaluated(importlib.import_module, name)
    if (module := sys.modules.get(name)) is None:
        raise NotStatic(f"{name} is imported")
    if is_fixed(module):
        return module
    return low.externals.read(f"{low.externals.constant(sys.modules)}[{name!r}]", module)


# Branches and exits


def _branch_on(low: Lowering, node: gast.AST, body: list[gast.AST], orelse: list[gast.AST]) -> None:
    def arm(statements: list[gast.AST], holds: bool) -> None:
        _narrow(low, node.test, holds)
        run(low, statements)

    condition = test(low, node.test)
    if type(condition) is Value and tests_a_kept_key(low.frame, (node.lineno, node.col_offset)):
        raise NotStatic("this may test the key of a cache, whose results have no derivative")
    choose(low, condition, lambda: arm(body, True), lambda: arm(orelse, False))


def _narrow(low: Lowering, condition: gast.AST, holds: bool) -> None:
    """After `x is None`, a choice has fewer options."""
    match condition:
        case gast.Compare(
            left=gast.Name(id=name), ops=[gast.Is() | gast.IsNot() as op], comparators=[gast.Constant(value=None)]
        ) if isinstance(choice := low.variables.get(name), Choice):
            is_none = holds == isinstance(op, gast.Is)
            left = Choice(choice.tag, tuple(x if (x is None) == is_none else UNSET for x in choice.options))
            options = list(options_of(left).values())
            low.variables[name] = options[0] if len(options) == 1 else left if options else choice


def _return(low: Lowering, node: gast.AST) -> None:
    variables.leave(low, low.storable(low.evaluate(node.value)) if node.value else None)


def _raise(low: Lowering, node: gast.AST) -> None:
    if node.exc is None or node.cause:
        raise NotStatic("an exception is raised again, or from another")
    exception = low.evaluate(node.exc)
    low.locate(node)
    if isinstance(real(exception), type):
        exception = low.call(exception, (), {})
    if not isinstance(type_of(exception), Opaque):
        raise NotStatic("something other than a built-in exception is raised")
    low.raise_(exception)


def _assert(low: Lowering, node: gast.AST) -> None:
    def fail() -> None:
        message = [low.concrete(low.evaluate(node.msg))] if node.msg else []
        low.locate(node)
        low.raise_(low.exception(AssertionError, *message))

    if __debug__:
        choose(low, test(low, node.test), lambda: None, fail)


# Loops


def _while(low: Lowering, node: gast.AST) -> None:
    def body(_: Term) -> Term:
        run(low, node.body)
        return choose(low, low.variables[STOP], lambda: False, lambda: test(low, node.test))

    first = test(low, node.test)
    low.locate(node)
    if first is not False:
        with looping(low):
            loop(low, node, first, assigned_names([node.test, *node.body]), body)
        if isinstance(node.test, gast.Constant) and not breaks(node.body):
            variables.leave(low, low.variables[RESULT])
    _after_loop(low, node)


def _for(low: Lowering, node: gast.AST) -> None:
    def body(item: Term) -> None:
        assign(low, node.target, item)
        run(low, node.body)

    source = low.evaluate(node.iter)
    low.locate(node)
    is_library = not low.is_users and not low.is_generated
    assigned = assigned_names([node.target, *node.body])
    with looping(low):
        resolved(low, lambda _, source: for_each(low, node, source, assigned, body, unroll=is_library), source)
    _after_loop(low, node)


def _after_loop(low: Lowering, node: gast.AST) -> None:
    stopped, returned = low.variables[STOP], low.variables[RETURNED]
    low.variables.update({SKIP: returned, STOP: returned})
    if node.orelse:
        choose(low, stopped, lambda: None, lambda: unless(low, SKIP, lambda: run(low, node.orelse)))


_STATEMENTS: dict[type, Callable[[Lowering, gast.AST], object]] = {
    gast.AnnAssign: _annotated,
    gast.Assert: _assert,
    gast.Assign: _assign,
    gast.AugAssign: augmented_assignment,
    gast.Break: lambda low, node: low.variables.update({SKIP: True, STOP: True}),
    gast.Continue: lambda low, node: low.variables.update({SKIP: True}),
    gast.Delete: _delete,
    gast.Expr: lambda low, node: low.evaluate(node.value),
    gast.For: _for,
    gast.FunctionDef: _define,
    gast.If: lambda low, node: _branch_on(low, node, node.body, node.orelse),
    gast.Import: _import,
    gast.ImportFrom: _import_from,
    gast.Match: lambda low, node: patterns.lower_match(low, low.evaluate(node.subject), node.cases),
    gast.Raise: _raise,
    gast.Return: _return,
    gast.Try: exceptions.lower_try,
    gast.While: _while,
    gast.With: lambda low, node: exceptions.lower_with(low, node.items, node.body),
    # What `global` and `nonlocal` declare is in the function's scopes.
    **dict.fromkeys([gast.Pass, gast.Global, gast.Nonlocal], lambda low, node: None),
}
