"""Variables that outlive a call: those assigned through `nonlocal`, and the fields of objects and dicts.

A field that is assigned only in the block that made its `Record` is kept there, and such records can be merged like
tuples. One that is assigned anywhere else is merged like a local variable, and ties its record down.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from ..errors import NotStatic
from ..ir.nodes import Block, Op, Value
from .externals import Externals, identifier
from .lowering import Lowering
from .scopes import nonlocal_names, shared_names
from .values import UNSET, Frame, Maybe, Record, Restart, Unusable


class Heap(Lowering):
    def __init__(self, block: Block, externals: Externals, lists: dict[Any, Any], varying: dict[Any, set[Any]]) -> None:
        super().__init__(block, externals, lists)
        self.varying = varying  # For each place that makes a record, the fields found to be assigned elsewhere.
        self._heap: dict[str, Any] = {}  # By keys that no local variable can have.
        self._count = 0

    def _allocate(self, name: Any, value: Any = UNSET) -> str:
        self._count += 1
        key = f"{identifier(str(name))}?{self._count}"
        self._heap[key] = value
        return key

    # The heap rides along with the current frame's variables through branches and loops.

    def _with_heap(self, action: Callable[..., Any]) -> Callable[..., Any]:
        def carrying(*args: Any) -> Any:
            self._take_heap()
            result = action(*args)
            self.variables.update(self._heap)
            return result

        return carrying

    def _take_heap(self) -> None:
        keys = [key for key in self.variables if "?" in key and key[-1].isdigit()] if self._count else []
        self._heap = {key: self.variables.pop(key) for key in keys}

    def branch(self, condition: Value, *arms: Callable[[], Any]) -> Any:
        self.frame.variables = {**self.variables, **self._heap}
        result = super().branch(condition, *map(self._with_heap, arms))
        self._take_heap()
        return result

    def loop(self, site: Any, over: Any, assigned: list[str], body: Callable[[Any], Any]) -> Op:
        self.frame.variables = {**self.variables, **self._heap}
        op = super().loop(site, over, [*assigned, *self._heap], self._with_heap(body))
        self._take_heap()
        return op

    def way_back(self) -> Callable[[], None]:
        go_back, heap = super().way_back(), dict(self._heap)

        def with_heap() -> None:
            go_back()
            self._heap = dict(heap)

        return with_heap

    @contextlib.contextmanager
    def keeping_attributes(self) -> Iterator[None]:
        """For code that becomes a function of its own, which could not pass out what it assigns."""
        before = dict(self._heap)
        yield
        if any(self._heap[key] is not value for key, value in before.items()):
            raise NotStatic("a gradient is taken of a function that assigns variables or attributes around it")
        self._heap = before

    # Variables that an inner function assigns

    def run_body(self, node: Any) -> Any:
        self.frame.nonlocals = nonlocal_names(node)
        self.frame.cells = {name: self._allocate(name, self.variables.pop(name, UNSET)) for name in shared_names(node)}
        return super().run_body(node)

    def variable(self, frame: Frame, name: str) -> Any:
        return self._heap.get(frame.cells[name], UNSET) if name in frame.cells else super().variable(frame, name)

    def bind(self, name: str, value: Any) -> None:
        frame = self.frame.home_of(name) if name in self.frame.nonlocals else self.frame
        if name in frame.cells:
            self._heap[frame.cells[name]] = value
        else:
            super().bind(name, value)

    def _Nonlocal(self, node: Any) -> None:
        pass

    # Records

    def record_parts(self, site: Any) -> tuple[dict[Any, Any], dict[Any, str], Block, Any]:
        """What a new `Record` is made of."""
        keys = {name: self._allocate(name) for name in sorted(self.varying.get(site, ()), key=repr)}
        return {}, keys, self.block, site

    def field(self, record: Record, name: Any) -> Any:
        value = self._heap.get(record.keys[name], UNSET) if name in record.keys else record.fields[name]
        if isinstance(value, (Maybe, Unusable)):
            raise NotStatic(f"{name} may not have been assigned, or changes its type")
        return value

    def set_field(self, record: Record, name: Any, value: Any) -> None:
        if type(value) is Value and not value.name and isinstance(name, str):
            value.name = identifier(name)
        if name in record.keys:
            self._heap[record.keys[name]] = value
        elif record.block is self.block:
            record.fields[name] = value
        elif name in self.varying.setdefault(record.site, set()):
            raise NotStatic("one of several objects, chosen at run time, is changed")
        else:
            self.varying[record.site].add(name)
            raise Restart
