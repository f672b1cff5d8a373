"""Vectors that may outlive the branch or loop of their decomposition, and then meet its values unwatched.

Where their values repeat, the vectors get the derivative NaN as they leave. That settles reverse mode. In forward mode
a factor of zero would erase it, so the function's results get NaN too.
"""

from __future__ import annotations

import operator

import numpy as np

from .. import runtime
from ..analysis.aliases import Aliases
from ..ir.builder import Builder
from ..ir.nodes import IF, Block, Value, is_mutable, is_numeric, values_in
from ..rules.singular.engine import Operand
from ..rules.singular.spectra import Spectrum, Use
from ..rules.singular.watching import Observer, Watcher
from ..support import trees


def _moved_by(result: Operand, term: Operand) -> Operand:
    return runtime.substitute(result, result + term)


class TieGuard:
    def __init__(self, watcher: Watcher, builder: Builder, aliases: Aliases) -> None:
        self.watcher, self.engine, self.builder, self.aliases = watcher, watcher.engine, builder, aliases
        self.body = aliases.body
        self.lasting: set[Observer] = set()  # The decompositions made outside every branch and loop.
        self.count: Operand = None  # An array of one number: how often the vectors of close values have left.
        self.opening = Block()  # What is to run before the body.
        returns_list = not all(map(is_numeric, values_in(self.body.yields)))
        self.stores_results = returns_list or any(map(aliases.is_written, self.body.params))

    def leaving(self, value: Operand) -> Operand:
        """What to use for a value that is stored, or that a block yields."""
        if not isinstance(value, Value) or not self.engine.is_variable(value):
            return value
        facts = self.watcher.facts_of(value)
        is_written = is_mutable(value) and self.aliases.is_written(value)
        for spectrum, use in facts.items():
            if isinstance(spectrum, Spectrum) and self._may_outlive(spectrum, use):
                total = self.engine.call(operator.add, self._counter(), spectrum.undefined_if_repeated(use, 1.0))
                self._overwrite_if(spectrum.is_close, self.count, total)
                value = self._replaced(value, is_written, spectrum.is_close, spectrum.undefined_if_repeated(use, value))
        if self.count is not None and self.stores_results:
            value = self._replaced(value, is_written, *self._guarded(value))
        self.watcher.note(value, facts)
        return value

    def guard_results(self) -> None:
        if self.count is not None:
            self.body.set_ops([*self.opening.ops, *self.body.ops])
            self.body.yields = trees.map_leaves(self._guarded_result, self.body.yields)

    def _may_outlive(self, spectrum: Spectrum, use: Use) -> bool:
        is_inner = self.builder.block is not self.body and spectrum not in self.lasting
        return is_inner and bool(use.columns) and spectrum.are_values_used

    def _counter(self) -> Operand:
        if self.count is None:
            with self.builder.inside(self.opening):
                self.count = self.engine.call(np.zeros, 1)
        return self.count

    def _guarded_result(self, result: Operand) -> Operand:
        return self._guarded(result)[1] if self.engine.is_variable(result) else result

    def _guarded(self, value: Operand) -> tuple[Operand, Operand]:
        """Whether such vectors have left so far, and the value with the derivative NaN if they were tied."""
        count = self.engine.call(operator.getitem, self.count, 0)
        is_met = self.engine.call(operator.gt, count, 0)
        return is_met, self.engine.when(is_met, lambda: self.engine.call(_moved_by, value, count), value)

    def _replaced(self, value: Operand, is_written: bool, condition: Operand, guarded: Operand) -> Operand:
        if not is_written:
            return guarded
        self._overwrite_if(condition, value, guarded)  # Other names may see it, so a copy cannot stand for it.
        return value

    def _overwrite_if(self, condition: Operand, array: Operand, source: Operand) -> None:
        with self.builder.inside(Block()) as writing:
            self.builder.emit(operator.setitem, (array, ..., source))
        self.builder.emit(IF, (condition,), blocks=[writing, Block()])
