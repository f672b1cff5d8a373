"""What the interpreter does at a site: it has a region run, if the step there would compute a derivative."""

from __future__ import annotations

import types
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..compiler.regions import Site
from ..errors import NotStatic
from ..frontend.externals import is_empty
from ..rules.registry import Composite, Primitive, lookup
from . import links
from .level import Level
from .machine import Machine
from .reach import keeps_no_state

_ITERATORS = (range, zip, enumerate, reversed)
_SEQUENCES = (list, tuple)
_DEEPEST_SEQUENCE = 3
_STAY = 0  # No step has this number, so the interpreter goes on with the one at the site.


class Regions(Machine):
    def at_statement(self, site: Site, scope: types.FunctionType) -> int:
        """A loop is worth compiling even on constants, but for those with which a library checks its arguments."""
        if self.level is None:
            return _STAY
        if keeps_no_state(scope.__globals__):
            cells = [cell for cell in scope.__closure__ or () if not is_empty(cell)]
            if not _holds_tracked(self.level, [cell.cell_contents for cell in cells]):
                return _STAY
        return self._enter(self.level, site, scope)

    def at_operator(self, site: Site, scope: types.FunctionType, left: object, right: object = None) -> int:
        level = self.level
        return self._enter(level, site, scope) if level and (level.slot(left) or level.slot(right)) else _STAY

    def at_subscript(self, site: Site, scope: types.FunctionType, owner: object, value: object = None) -> int:
        return self.at_operator(site, scope, owner, value) if type(owner) is np.ndarray else _STAY

    def at_header(self, site: Site, scope: types.FunctionType, function: object, *args: object) -> int:
        """A call in the head of a `for`. Compiled code cannot take over an iterator, so it has to make that itself."""
        if any(function is each for each in _ITERATORS):
            return self.at_statement(site, scope)
        return self.at_call(site, scope, function, *args)

    def at_call(self, site: Site, scope: types.FunctionType, function: Any, *args: object) -> int:
        level, kind = self.level, type(function)
        if level is None:
            return _STAY
        if kind is types.BuiltinMethodType and isinstance(function.__self__, (np.ndarray, np.number)):
            args = (function.__self__, *args)
        elif kind is not types.FunctionType and kind is not types.MethodType:
            if type(lookup(function)) not in (Primitive, Composite) and getattr(function, "__self__", 0) is not np.add:
                return _STAY
        return self._enter(level, site, scope) if _holds_tracked(level, args) else _STAY

    def _enter(self, level: Level, site: Site, scope: types.FunctionType) -> int:
        if not links.are_possible(level):
            return _STAY
        most, outcome = None, NotStatic("it has been reached with too many different types")
        while found := site.region(scope, most):
            region, inputs = found
            # The variables that a region assigns are lost if it raises, so it must be possible to start again.
            may_be_caught = bool(self.catching) or site.name in links.END_BY_RAISING
            is_careful = may_be_caught and not region.obstacle and not region.is_one_step
            outcome = links.attempt(level, region, inputs, (scope, (), {}), is_careful)
            if type(outcome) is int:
                return outcome
            if region.is_speculative and not site.may_speculate:
                continue
            if region.obstacle or len(region.units) == 1:
                break
            most = len(region.units) // 2
        site.obstacle, self.declined = outcome, site
        return _STAY


def _holds_tracked(level: Level, items: Iterable[object], depth: int = _DEEPEST_SEQUENCE) -> bool:
    for item in items:
        if level.slot(item) or (depth and isinstance(item, _SEQUENCES) and _holds_tracked(level, item, depth - 1)):
            return True
    return False
