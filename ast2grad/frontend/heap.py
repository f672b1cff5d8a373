"""Variables that outlive a call: those assigned through `nonlocal`, and the fields of objects and dicts.

A field that is assigned only in the block that made its `Record` is kept there, and such records can be merged like
tuples. One that is assigned anywhere else is merged like a local variable, and ties its record down.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import gast

from ..errors import NotStatic
from ..ir.nodes import Block, Op, Value
from .externals import Externals, identifier
from .flow import RESULT, RETURNED, SKIP, STOP
from .lowering import Lowering
from .outside import OutsideAttributes
from .recursion import Arguments, Recursion
from .scopes import nonlocal_names, shared_names
from .values import UNSET, Frame, Generator, Lessons, Maybe, Record, Unmerged, Unusable, uncatchable

_IN_USE = Unusable("a generator reads a variable that the loop over it assigns")


def _exits(loop: gast.AST) -> list[str]:
    """The flags that the body of a loop may raise. A generator is left when the loop over it is."""
    if isinstance(loop, gast.comprehension):
        return [STOP]
    may_leave = any(isinstance(node, (gast.Break, gast.Return, gast.Yield, gast.YieldFrom)) for node in gast.walk(loop))
    return [STOP, RETURNED, RESULT] if may_leave else []


class Heap(Lowering):
    def __init__(self, block: Block, externals: Externals, lessons: Lessons) -> None:
        super().__init__(block, externals, lessons)
        self.varying = lessons.fields
        self.cells: dict[str, Any] = {}  # By keys that no local variable can have.
        self._count = self._routines = 0
        self._recursions: dict[Any, Recursion] = {}  # Those that are being lowered, by their definitions.
        self.outside = OutsideAttributes(self, lessons.outside)

    def allocate(self, name: Any, value: Any = UNSET) -> str:
        self._count += 1
        key = f"{name if name == RESULT else identifier(str(name))}?{self._count}"
        self.cells[key] = value
        return key

    # The heap rides along with the current frame's variables through branches and loops.

    def _with_heap(self, action: Callable[..., Any]) -> Callable[..., Any]:
        def carrying(*args: Any) -> Any:
            self._take_heap()
            result = action(*args)
            self.variables.update(self.cells)
            return result

        return carrying

    def _take_heap(self) -> None:
        keys = [key for key in self.variables if "?" in key and key[-1].isdigit()] if self._count else []
        self.cells = {key: self.variables.pop(key) for key in keys}

    def branch(self, condition: Value, *arms: Callable[[], Any]) -> Any:
        self.frame.variables = {**self.variables, **self.cells}
        result = super().branch(condition, *map(self._with_heap, arms))
        self._take_heap()
        return result

    def loop(self, site: Any, over: Any, assigned: list[str], body: Callable[[Any], Any]) -> Op:
        self.frame.variables = {**self.variables, **self.cells}
        op = super().loop(site, over, [*assigned, *self.cells], self._with_heap(body))
        self._take_heap()
        return op

    def way_back(self) -> Callable[[], None]:
        go_back, heap = super().way_back(), dict(self.cells)

        def with_heap() -> None:
            go_back()
            self.cells = dict(heap)

        return with_heap

    @contextlib.contextmanager
    def keeping_attributes(self) -> Iterator[None]:
        """For code that becomes a function of its own, which could not pass out what it assigns."""
        before = dict(self.cells)
        yield
        if any(self.cells[key] is not value for key, value in before.items()):
            raise NotStatic("a recursive or differentiated function assigns variables or attributes around it")
        self.cells = before

    # Variables that an inner function assigns

    def run_body(self, node: Any) -> Any:
        self.frame.nonlocals = nonlocal_names(node)
        self.frame.cells = {name: self.allocate(name, self.variables.pop(name, UNSET)) for name in shared_names(node)}
        return super().run_body(node)

    def variable(self, frame: Frame, name: str) -> Any:
        return self.cells.get(frame.cells[name], UNSET) if name in frame.cells else super().variable(frame, name)

    def bind(self, name: str, value: Any) -> None:
        frame = self.frame.home_of(name) if name in self.frame.nonlocals else self.frame
        if name in frame.cells:
            self.cells[frame.cells[name]] = value
        else:
            super().bind(name, value)

    # Recursion

    def call_routine(self, node: Any, function: Any, arguments: Arguments, body: Callable[[Arguments], Any]) -> Any:
        if node in self._recursions:
            return self._recursions[node].call_again(function, arguments)
        self._routines += 1
        name = f"{identifier(getattr(node, 'name', ''))}{f'_{self._routines}' if self._routines > 1 else ''}_call"
        recursion = self._recursions[node] = Recursion(self, name, function, arguments)
        try:
            return recursion.lower(body)
        finally:
            del self._recursions[node]

    # Generators

    def generator(self, frame: Frame, node: Any) -> Generator:
        if isinstance(node, gast.AsyncFunctionDef):
            raise NotStatic(f"{frame.name} is an async function")

        def run(body: Callable[[Any], Any]) -> None:
            if frame.consumer:
                raise NotStatic("a generator is used twice")
            frame.consumer = body
            start = dict(frame.variables)
            try:
                self.in_frame(frame, lambda: self.run_body(node))
            finally:  # The loop around it may be lowered again.
                frame.consumer, frame.variables = None, start

        return Generator(run)

    def _require_statement(self, node: Any) -> None:
        """A generator that is left stops at the end of a statement, so nothing may follow a `yield` within one."""
        if not any(isinstance(part, gast.Expr) and part.value is node for part in gast.walk(self.frame.node)):
            raise NotStatic("the result of a yield is used")

    def _Yield(self, node: Any) -> None:
        self._require_statement(node)
        self._give(self.storable(self.evaluate(node.value)) if node.value else None)

    def _YieldFrom(self, node: Any) -> None:
        self._require_statement(node)
        source = self.evaluate(node.value)
        with self._looping():
            self.for_each(node, source, [], self._give, unroll=not self.is_users)
        self.variables.update(dict.fromkeys((SKIP, STOP), self.variables[RETURNED]))

    def _give(self, item: Any) -> None:
        if self.frame.consumer is None:
            raise NotStatic(f"{self.frame.name} is a generator")
        with uncatchable():  # The generator's handlers are not around its consumer.
            is_left = self.frame.consumer(item) or False
        self.choose(is_left, lambda: self._leave(None), lambda: None)

    def for_each(self, site: Any, source: Any, assigned: list[str], body: Callable[[Any], None], unroll: bool) -> None:
        """While a generator runs, the variables that its consumer assigns are on the heap."""
        if not isinstance(source, Generator):
            return super().for_each(site, source, assigned, body, unroll)
        frame, path, block, count = self.frame, self.frame.path, self.block, itertools.count()
        keys = {
            name: self.allocate(name if name == RESULT else name.partition("?")[0], self.variables.get(name, UNSET))
            for name in assigned + _exits(site)
        }
        around = frame.variables = {**frame.variables, **dict.fromkeys(assigned, _IN_USE)}

        def take() -> None:
            frame.variables = {**around, **{name: self.cells[key] for name, key in keys.items()}}

        def one_pass(item: Any) -> Any:
            take()
            frame.variables.update({SKIP: False, STOP: False, RETURNED: False, RESULT: UNSET})
            frame.path = (*path, next(count)) if self.block is block else path
            try:
                self.in_frame(frame, lambda: body(item))
                self.cells.update({key: frame.variables.get(name, UNSET) for name, key in keys.items()})
                return frame.variables[STOP]
            finally:
                frame.variables, frame.path = around, path

        with uncatchable():
            source.run(one_pass)
        take()
        for key in keys.values():
            del self.cells[key]
        return None

    # Records

    def record_parts(self, site: Any) -> tuple[dict[Any, Any], dict[Any, str], Block, Any]:
        """What a new `Record` is made of."""
        keys = {name: self.allocate(name) for name in sorted(self.varying.get(site, ()), key=repr)}
        return {}, keys, self.block, site

    def field_variable(self, record: Record, name: Any) -> Any:
        return self.cells.get(record.keys[name], UNSET) if name in record.keys else record.fields[name]

    def field(self, record: Record, name: Any) -> Any:
        value = self.field_variable(record, name)
        if isinstance(value, Maybe) and self.lessons.is_general:
            self.give_up_if(self.negated(value.is_set), f"{name} has not been assigned")
            return value.value
        if isinstance(value, (Maybe, Unusable)):
            raise Unmerged(f"{name} may not have been assigned, or changes its type")
        return value

    def set_field(self, record: Record, name: Any, value: Any) -> None:
        if type(value) is Value and not value.name and isinstance(name, str):
            value.name = identifier(name)
        if name in record.keys:
            record.fields.setdefault(name, None)  # It keeps the order, even of the fields that are on the heap.
            self.cells[record.keys[name]] = value
            return
        if record.block is not self.block:
            if name in self.varying.setdefault(record.site, set()) and not self.lessons.are_new:
                raise NotStatic("one of several objects, chosen at run time, is changed")
            self.varying[record.site].add(name)
            self.lessons.are_new = True
        record.fields[name] = value
