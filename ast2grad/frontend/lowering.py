"""Lowering statements, and with them whole calls, to typed SSA.

This is abstract interpretation: numbers and arrays become SSA values, while functions, tuples, strings and the like
are evaluated away. Whatever cannot be is a `NotStatic`, and the function then runs in `dynamic` instead.
"""

from __future__ import annotations

import contextlib
import dataclasses
import importlib.util
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

import gast
import numpy as np

from ..errors import NotStatic
from ..ir import inference, types
from ..ir.nodes import HUSH, UNHUSH, Block, Value, is_list, is_mutable, ndim, type_of
from .comprehensions import Comprehensions
from .containers import evaluated
from .exceptions import lower_try, lower_with
from .externals import Externals, is_fixed
from .flow import RESULT, RETURNED, SKIP, STOP, Raised
from .limits import FEW_STEPS, MOST_STEPS, TooLarge, room_to_nest
from .merging import options_of
from .operators import BINARY
from .patterns import lower_match
from .places import tests_a_kept_key
from .scopes import always_exits, assigned_names, breaks
from .steps import is_temporary
from .syntax import construct
from .values import UNSET, Built, Choice, External, Frame, Items, Lessons, NotFixed, NotYetAssigned, Range, uncatchable

_MOST_UNROLLED = 16
_FLOATING_ERRORS = {"all", "divide", "over", "under", "invalid"}


class Lowering(Comprehensions):
    def __init__(self, block: Block, externals: Externals, lessons: Lessons) -> None:
        super().__init__(block)
        self.externals, self.lessons, self.lists, self.widths = externals, lessons, lessons.lists, {}
        self.frame, self.site = Frame(None, "", frozenset(), (), None), None
        self.nodes_read, self.steps_left, self._depths = set(), FEW_STEPS if lessons.is_frugal else MOST_STEPS, {}
        self._large = {}
        self._hushed: dict[Any, Value] = {}  # By its options, each `errstate` that is open around a branch or loop.

    @property
    def variables(self) -> dict[str, Any]:
        return self.frame.variables

    def run_body(self, node: Any) -> Any:
        if isinstance(node, gast.Lambda):
            return self.storable(self.evaluate(node.body))
        self.run(node.body)
        self.unless(RETURNED, lambda: self._leave(None))
        return self.assigned_value("the result", self.variables[RESULT])

    def run(self, statements: list[Any]) -> None:
        for i, node in enumerate(statements):
            if self.variables[SKIP] is not False:
                return self.unless(SKIP, lambda: self.run(statements[i:]))  # noqa: B023
            self.locate(node)
            if isinstance(node, gast.If) and always_exits(node.body) != always_exits(node.orelse):
                # What follows belongs to the arm that goes on, which then needs no flag.
                rest = statements[i + 1 :]
                return self._branch_on(
                    node, *[arm + rest * (not always_exits(arm)) for arm in (node.body, node.orelse)]
                )
            method = getattr(self, f"_{type(node).__name__}", None)
            if method is None:
                raise NotStatic(f"it uses {construct(node)}")
            method(node)
            for options, state in list(self._hushed.items()) if not self.depth else ():
                if state.block is self.block:
                    self.emit(UNHUSH, (state,)).has_effect = True
                del self._hushed[options]

    def unless(self, flag: str, action: Callable[[], None]) -> None:
        """Lower `action` for the paths on which an exit flag is down."""

        def raised() -> None:
            # Outside a loop, the only way to skip anything is to have returned.
            self.variables.update(dict.fromkeys([flag] if self.frame.loops else [SKIP, STOP, RETURNED], True))

        def down() -> None:
            self.variables.update({SKIP: False, STOP: False, RETURNED: False})
            action()

        self.choose(self.variables[flag], raised, down)

    # Assignment

    def bind(self, name: str, value: Any) -> None:
        if name not in self.frame.locals:
            raise NotStatic(f"{name}, a variable from outside the function, is assigned")
        self.variables[name] = value

    def assign(self, target: Any, value: Any) -> None:
        if isinstance(target, gast.Name):
            if is_temporary(target.id):
                self.bind(target.id, value)
                return
            if type(value) is Value and not value.name and (self.is_users or self.is_generated):
                value.name = target.id
            self.bind(target.id, self.storable(value))
        elif isinstance(target, gast.Subscript):
            owner, index = self.evaluate(target.value), self.evaluate(target.slice)
            self.locate(target)
            self.resolved(lambda owner: self.store(owner, index, value), owner)
        elif isinstance(value, Choice) and not isinstance(target, gast.Attribute):
            self.resolved(self.assign, target, value)
        elif isinstance(target, (gast.Tuple, gast.List)):
            for part, item in zip(target.elts, self._unpacked_for(target, value)):
                self.assign(part.value if isinstance(part, gast.Starred) else part, item)
        else:
            self.resolved(lambda owner: self.assign_attribute(owner, target.attr, value), self.evaluate(target.value))

    def _unpacked_for(self, target: Any, value: Any) -> list[Any]:
        stars = [k for k, part in enumerate(target.elts) if isinstance(part, gast.Starred)]
        if not stars:
            return self.unpacked(value, len(target.elts))
        items, start = self.listed(value), stars[0]
        stop = len(items) - (len(target.elts) - start - 1)
        if stop < start:
            raise NotStatic("too few values are unpacked")
        return [*items[:start], self.new_list(target, items[start:stop]), *items[stop:]]

    def _Assign(self, node: Any) -> None:
        is_unpacked = len(node.targets) == 1 and isinstance(node.targets[0], (gast.Tuple, gast.List))
        value = (self.used_up if is_unpacked else self.evaluate)(node.value)
        for target in node.targets:
            self.assign(target, value)

    def _AnnAssign(self, node: Any) -> None:
        if node.value:
            self.assign(node.target, self.evaluate(node.value))

    def _AugAssign(self, node: Any) -> None:
        target, function = node.target, BINARY[type(node.op)].function
        if isinstance(target, gast.Name):
            old, value = self.evaluate(target), self.evaluate(node.value)
            self.locate(node)
            self.assign(target, self.resolved(self._augmented, old, function, value))
            return
        if isinstance(target, gast.Attribute):
            self._update_attribute(node, function)
            return
        owner, index = self.evaluate(target.value), self.evaluate(target.slice)
        self.locate(target)
        index = self.index(index) if ndim(owner) else index
        mark, old = len(self.block.ops), self.subscript(owner, index)
        value = self.evaluate(node.value)
        self.locate(node)
        # The element is read before the right-hand side runs, which matters only if that writes to something.
        is_quiet = not any(op.blocks or not op.results for op in self.block.ops[mark:])
        if ndim(owner) and inference.is_basic(index) and (ndim(old) or is_quiet):
            if old is not owner:
                old.op.is_users = False  # The update makes the same check on the index.
            self.update(owner, index, function, value)
        elif (new := self._augmented(old, function, value)) is not old or not isinstance(owner, (list, dict)):
            self.store(owner, index, new)

    def _update_attribute(self, node: Any, function: Any) -> None:
        raise NotStatic("an attribute is assigned")

    def _augmented(self, old: Any, function: Any, value: Any) -> Any:
        if ndim(old):
            self.update(old, ..., function, value)
        elif (is_list(old) or isinstance(old, Built)) and function is operator.add and not ndim(value):
            self.call(list.extend, (old, value), {})
        elif is_mutable(old) or isinstance(old, (list, dict)):
            raise NotStatic("an augmented assignment changes a list, or an array of no dimensions")
        else:
            return self.binary(function, old, value)
        return old

    def _Delete(self, node: Any) -> None:
        for target in node.targets:
            if isinstance(target, gast.Subscript):
                self.delete(self.evaluate(target.value), self.evaluate(target.slice))
            elif isinstance(target, gast.Name) and not isinstance(self.evaluate(target), External):
                self.bind(target.id, UNSET)
            else:
                raise NotStatic("an object or an attribute is deleted")

    def _FunctionDef(self, node: Any) -> None:
        decorators, function = self.evaluate_all(node.decorator_list), self._Lambda(node)
        for decorator in reversed(decorators):
            function = self.call(decorator, (function,), {})
        self.bind(node.name, function)

    def _Import(self, node: Any) -> None:
        for alias in node.names:
            package = alias.name.partition(".")[0]
            self._library_module(alias.name)
            self.bind(alias.asname or package, self._library_module(alias.name if alias.asname else package))

    def _ImportFrom(self, node: Any) -> None:
        module = self._library_module("." * node.level + (node.module or ""))
        for alias in node.names:
            self.bind(alias.asname or alias.name, self.attribute(module, alias.name))

    def _library_module(self, name: str) -> Any:
        """A module that is imported already. To import another would run its code while compiling."""
        owner = self.frame.function
        package = getattr(owner, "value", owner).__globals__.get("__package__")
        name = evaluated(importlib.util.resolve_name, name, package)
        if name.partition(".")[0] in ("math", "cmath", "operator", "numpy", "scipy"):
            evaluated(importlib.import_module, name)
        if (module := sys.modules.get(name)) is None:
            raise NotStatic(f"{name} is imported")
        if is_fixed(module):
            return module
        return self.externals.read(f"{self.externals.constant(sys.modules)}[{name!r}]", module)

    # Control flow

    def _Expr(self, node: Any) -> None:
        self.evaluate(node.value)

    def _Pass(self, node: Any) -> None:
        pass

    _Global = _Nonlocal = _Pass  # What they declare is in the function's scopes.

    def _If(self, node: Any) -> None:
        self._branch_on(node, node.body, node.orelse)

    def _branch_on(self, node: Any, body: list[Any], orelse: list[Any]) -> None:
        def arm(statements: list[Any], holds: bool) -> None:
            self._narrow(node.test, holds)
            self.run(statements)

        condition = self.test(node.test)
        if type(condition) is Value and tests_a_kept_key(self.frame, (node.lineno, node.col_offset)):
            raise NotStatic("this may test the key of a cache, whose results have no derivative")
        self.choose(condition, lambda: arm(body, True), lambda: arm(orelse, False))

    def _narrow(self, test: Any, holds: bool) -> None:
        """After `x is None`, a choice has fewer options."""
        if not isinstance(test, gast.Compare) or not isinstance(test.ops[0], (gast.Is, gast.IsNot)):
            return
        name, other = getattr(test.left, "id", ""), test.comparators[0]
        choice = self.variables.get(name)
        if (
            isinstance(choice, Choice)
            and len(test.ops) == 1
            and isinstance(other, gast.Constant)
            and other.value is None
        ):
            is_none = holds == isinstance(test.ops[0], gast.Is)
            left = Choice(choice.tag, tuple(x if (x is None) == is_none else UNSET for x in choice.options))
            options = list(options_of(left).values())
            self.variables[name] = options[0] if len(options) == 1 else left if options else choice

    def _Return(self, node: Any) -> None:
        self._leave(self.storable(self.evaluate(node.value)) if node.value else None)

    def _leave(self, result: Any) -> None:
        self.variables.update({SKIP: True, STOP: True, RETURNED: True, RESULT: result})

    def _Break(self, node: Any) -> None:
        self.variables.update({SKIP: True, STOP: True})

    def _Continue(self, node: Any) -> None:
        self.variables[SKIP] = True

    def _Raise(self, node: Any) -> None:
        if node.exc is None or node.cause:
            raise NotStatic("an exception is raised again, or from another")
        exception = self.evaluate(node.exc)
        self.locate(node)
        if isinstance(getattr(exception, "value", exception), type):
            exception = self.call(exception, (), {})
        if not isinstance(type_of(exception), types.Opaque):
            raise NotStatic("something other than a built-in exception is raised")
        self.raise_(exception)

    def _Assert(self, node: Any) -> None:
        def fail() -> None:
            message = [self.concrete(self.evaluate(node.msg))] if node.msg else []
            self.locate(node)
            self.raise_(self.exception(AssertionError, *message))

        if __debug__:
            self.choose(self.test(node.test), lambda: None, fail)

    def _Try(self, node: Any) -> None:
        lower_try(self, node)

    def _With(self, node: Any) -> None:
        lower_with(self, node.items, node.body)

    def _Match(self, node: Any) -> None:
        lower_match(self, self.evaluate(node.subject), node.cases)

    def ignoring_floating_errors(self, options: dict[str, Any], body: Callable[[], None]) -> None:
        """An `np.errstate` that only ignores. In a branch or loop, it is widened to the whole of that."""
        if not options.keys() <= _FLOATING_ERRORS or any(action != "ignore" for action in options.values()):
            raise NotStatic("np.errstate does more than ignore")
        if not self.depth:
            state = self._hush(options)
            try:
                body()
            finally:
                self.emit(UNHUSH, (state,)).has_effect = True
            return
        if tuple(options) not in self._hushed:
            with self.inside(self.outermost):
                self._hushed[tuple(options)] = self._hush(options)
        body()

    def _hush(self, options: dict[str, str]) -> Value:
        op = self.emit(HUSH, (), options, results=[types.Opaque(np.errstate)])
        op.has_effect = True
        return op.result

    def _While(self, node: Any) -> None:
        def body(_: None) -> Any:
            self.run(node.body)
            stop = self.variables[STOP]
            return self.choose(stop, lambda: False, lambda: self.test(node.test))

        first = self.test(node.test)
        self.locate(node)
        if first is not False:
            with self._looping():
                self.loop(node, first, assigned_names([node.test, *node.body]), body)
            if isinstance(node.test, gast.Constant) and not breaks(node.body):
                self._leave(self.variables[RESULT])
        self._after_loop(node)

    def _For(self, node: Any) -> None:
        def body(item: Any) -> None:
            self.assign(node.target, item)
            self.run(node.body)

        source = self.evaluate(node.iter)
        self.locate(node)
        is_library = not self.is_users and not self.is_generated
        with self._looping():
            assigned = assigned_names([node.target, *node.body])
            self.resolved(lambda source: self.for_each(node, source, assigned, body, unroll=is_library), source)
        self._after_loop(node)

    @contextlib.contextmanager
    def _looping(self) -> Iterator[None]:
        frame = self.frame
        frame.loops += 1
        try:
            yield
        finally:
            frame.loops -= 1

    def _after_loop(self, node: Any) -> None:
        stopped, returned = self.variables[STOP], self.variables[RETURNED]
        self.variables.update({SKIP: returned, STOP: returned})
        if node.orelse:
            self.choose(stopped, lambda: None, lambda: self.unless(SKIP, lambda: self.run(node.orelse)))

    def for_each(self, site: Any, source: Any, assigned: list[str], body: Callable[[Any], None], unroll: bool) -> None:
        """Lower a `for` as a loop. A short one is unrolled if asked, or if its passes differ in their types."""
        items, outer = self.items(source), self.iterated
        self.iterated += items.lists
        try:
            if items.known is not None or (unroll and self.positions(items, _MOST_UNROLLED) is not None):
                self._unrolled(items, body)
            else:
                self._rolled_if_possible(site, items, assigned, body, may_peel=True)
        finally:
            self.iterated = outer

    def _rolled_if_possible(
        self, site: Any, items: Items, assigned: list[str], body: Callable[[Any], None], may_peel: bool
    ) -> None:
        """Only the attempt at a loop can be taken back. The other ways emit into the current block, and are final."""
        over, go_back = items.over, self.way_back()
        assert over is not None
        firsts = {name: self.variables.get(name, UNSET) for name in assigned}
        blanks = {name: x for name, x in firsts.items() if may_peel and (x is None or type(x) in (int, float))}
        try:
            return self._rolled(site, items, assigned, body, blanks)
        except TooLarge:
            raise
        except NotStatic as refusal:
            has_none = type(refusal) is NotStatic and any(x is None for x in blanks.values())
            may_help = may_peel and (has_none or isinstance(refusal, NotYetAssigned))
            peels = may_help and self.externals.assumes_a_pass(over)
            is_short = self.positions(items, _MOST_UNROLLED) is not None
            if not (peels or is_short or (isinstance(refusal, NotFixed) and self.pin(items, _MOST_UNROLLED))):
                raise
        go_back()
        if not peels:
            return self._unrolled(items, body)
        self.widths.pop((site, self.frame.path), None)
        self._unrolled(Items(known=[items.at(over.start)]), body)
        rest = dataclasses.replace(items, over=Range(self.pure(operator.add, over.start, 1), over.stop))
        return self.unless(STOP, lambda: self._rolled_if_possible(site, rest, assigned, body, may_peel=False))

    def _rolled(
        self, site: Any, items: Items, assigned: list[str], body: Callable[[Any], None], blanks: dict[str, Any]
    ) -> None:
        """`blanks` are variables, as in `total = 0` or `previous = None`, that a first pass may give their types."""
        over = items.over
        assert over is not None

        def one_pass(index: Value) -> Any:
            body(items.at(index))
            ends = [(first, self.variables.get(name)) for name, first in blanks.items()]
            if any(last is not None if first is None else ndim(last) for first, last in ends):
                if self.externals.assumes_a_pass(over):
                    raise NotYetAssigned("a variable changes its type in the first pass of a loop")
            return self.negated(self.variables[STOP])

        op = self.loop(site, over, assigned, one_pass)
        if over.reverse and op.blocks[0].yields[-1] is not True:
            self.block.ops.pop()
            raise NotStatic("a reversed loop is left early")

    def _unrolled(self, items: Items, body: Callable[[Any], None]) -> None:
        known = items.known
        frame, path = self.frame, self.frame.path
        try:
            for k, i in enumerate(
                range(len(known)) if known is not None else self.positions(items, _MOST_UNROLLED) or ()
            ):
                frame.path = (*path, k)  # Each pass has lists and loops of its own.
                self.unless(STOP, lambda: body(items.at(i) if known is None else known[i]))  # noqa: B023
        finally:
            frame.path = path


def lower_call(lowering: Lowering, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        with room_to_nest(), uncatchable():
            return lowering.call(function, args, kwargs)
    except TooLarge as refusal:
        if not lowering.lessons.is_frugal:
            refusal.warn()
        raise NotStatic(refusal.reason, refusal.position) from None
    except Raised:
        raise NotStatic("the function always raises", lowering.position) from None
