"""Comprehensions, and the generator expressions that are used up where they are written."""

from __future__ import annotations

import abc
import math
import operator
from collections.abc import Callable
from typing import Any

import gast

from ..errors import NotStatic
from ..ir.nodes import is_list, is_mutable
from .expressions import Expressions, writes_to_arrays
from .flow import RESULT, RETURNED, SKIP, STOP
from .scopes import assigned_names
from .values import UNSET, Abstract, Frame, Generator, NotFixed

_TOTAL = "total?"
_FOLDS = {id(sum): (0, operator.add), id(math.prod): (1, operator.mul)}
_COLLECT = (tuple, list, dict, sorted)
_COMPARE = (min, max, math.fsum)


class Comprehensions(Expressions):
    @abc.abstractmethod
    def for_each(
        self, site: Any, source: Any, assigned: list[str], body: Callable[[Any], None], unroll: bool
    ) -> None: ...

    def _comprehend(self, node: Any, source: Any, action: Callable[[], None], total: Any = UNSET) -> Any:
        """Lower `action` for each item, in the comprehension's own scope. It may update a total, which is returned."""
        outer, names = self.frame, frozenset(assigned_names([generator.target for generator in node.generators]))
        variables = {SKIP: False, STOP: False, RETURNED: False, RESULT: UNSET, _TOTAL: total}
        self.frame = Frame(outer.function, outer.name, names, outer.path, outer.caller, outer, variables)

        def clause(k: int, source: Any) -> None:
            generator = node.generators[k]

            def body(item: Any) -> None:
                self.assign(generator.target, item)
                guarded(generator.ifs)

            def guarded(conditions: list[Any]) -> None:
                if conditions:
                    self.choose(self.test(conditions[0]), lambda: guarded(conditions[1:]), lambda: None)
                elif k + 1 < len(node.generators):
                    clause(k + 1, self.evaluate(node.generators[k + 1].iter))
                else:
                    action()

            self.for_each(generator, source, [_TOTAL] * (total is not UNSET), body, unroll=True)

        try:
            clause(0, source)
            return self.frame.variables[_TOTAL]
        finally:
            self.frame = outer

    def _ListComp(self, node: Any) -> Any:
        source = self.evaluate(node.generators[0].iter)
        result = self.new_list(node, [])
        self._comprehend(node, source, lambda: self.append_to(result, self.storable(self.evaluate(node.elt))))
        return result

    def _DictComp(self, node: Any) -> Any:
        source, block, entries = self.evaluate(node.generators[0].iter), self.block, {}

        def enter() -> None:
            key = self.fixed(self.evaluate(node.key))
            if self.block is not block:
                raise NotFixed("the keys of a dict depend on the path taken")
            entries[key] = self.storable(self.evaluate(node.value))

        self._comprehend(node, source, enter)
        return self.new_dict(node, entries)

    def _GeneratorExp(self, node: Any) -> Generator:
        source, frame = self.evaluate(node.generators[0].iter), self.frame

        def run(body: Callable[[Any], Any]) -> None:
            def give() -> None:
                self.frame.variables[STOP] = body(self.storable(self.evaluate(node.elt))) or False

            self.in_frame(frame, lambda: self._comprehend(node, source, give))

        return Generator(run)

    def used_up(self, node: Any) -> Any:
        """The value of an expression all of whose items are about to be taken."""
        return self._ListComp(node) if isinstance(node, gast.GeneratorExp) else self.evaluate(node)

    def _folded(self, node: Any, start: Any, function: Any) -> Any:
        def step() -> None:
            item, variables = self.evaluate(node.elt), self.frame.variables
            self.locate(node)
            variables[_TOTAL] = self.binary(function, self.assigned_value("total", variables[_TOTAL]), item)

        return self.assigned_value("total", self._comprehend(node, self.evaluate(node.generators[0].iter), step, start))

    def _searched(self, node: Any, wanted: bool) -> Any:
        """`any` or `all`, which stop at the first item whose truth is `wanted`."""

        def step() -> None:
            truth = self.pure(bool, self.test(node.elt))
            self.frame.variables.update({_TOTAL: truth, STOP: truth if wanted else self.negated(truth)})

        return self._comprehend(node, self.evaluate(node.generators[0].iter), step, not wanted)

    def _compared(self, node: Any) -> Any:
        """A generator's items, all at once, for a function that uses each before making the next can write to it."""
        mark = len(self.block.ops)
        items = self._ListComp(node)
        if is_list(items):  # Any real list is checked for writes to its items.
            return items
        objects = [id(item) for item in items if isinstance(item, (Abstract, list))]
        is_exposed = any(map(is_mutable, items)) and writes_to_arrays(self.block.ops[mark:])
        if is_exposed or len(set(objects)) < len(objects):
            raise NotStatic("a generator may change what it has already given")
        return items

    def _Call(self, node: Any) -> Any:
        function = self.evaluate(node.func)
        if not node.args or not isinstance(first := node.args[0], gast.GeneratorExp):
            return self.call_with(function, self.evaluate_all(node.args), node)
        if len(node.args) == 1 and not node.keywords:
            if id(function) in _FOLDS:
                return self._folded(first, *_FOLDS[id(function)])
            if function is any or function is all:
                return self._searched(first, function is any)
        if node.keywords or not any(function is each for each in (sum, math.prod, *_COLLECT, *_COMPARE)):
            return self.call_with(function, self.evaluate_all(node.args), node)
        rest = self.evaluate_all(node.args[1:])  # Python does so before the generator starts.
        items = self._ListComp(first) if any(function is each for each in _COLLECT) else self._compared(first)
        return self.call_with(function, [items, *rest], node)
