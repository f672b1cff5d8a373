"""Regions: runs of statements that are compiled on their own, for the types that their variables arrive with."""

from __future__ import annotations

import types
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import gast

from ..errors import NotStatic, Position
from ..frontend.lessons import Lessons
from ..frontend.limits import room_to_nest
from ..frontend.liveness import Names
from ..frontend.lowering import Lowering
from ..frontend.lowering.variables import local
from ..frontend.scopes import assigned_names, nonlocal_names
from ..frontend.steps import is_temporary
from ..frontend.values import RESULT, RETURNED, UNSET, External, Frame, Maybe, Raised, Restart, flags_down
from ..rules import registry
from ..support.origin import is_own_file
from .assembly import Assembly
from .program import Counts, Program, compiling

RESULT_VARIABLE = "_result_"
HAS_RETURNED = 1 << 29  # In place of the number of a step: the function is to return its `RESULT_VARIABLE`.

_MOST_WHOLE = 8  # After so many signatures a site compiles one step only, which depends on less.
_MOST_SIGNATURES = 64


@dataclass(eq=False)
class Unit:
    """A statement, or one step of one. `resume` numbers the step that follows it."""

    node: gast.AST
    live_before: Names
    live_after: Names
    resume: int = 0
    following: Unit | None = None
    returns: bool = False

    def onward(self) -> Iterator[Unit]:
        unit: Unit | None = self
        while unit is not None:
            yield unit
            unit = None if unit.returns else unit.following


class Site:
    """A place where a region may start, with the regions compiled for it so far."""

    def __init__(self, unit: Unit, function: gast.AST, code: types.CodeType) -> None:
        self.unit, self.function, self.name = unit, function, code.co_name
        node = unit.node
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        self.position = Position(code.co_filename, code.co_name, node.lineno, node.col_offset, end)
        self.regions: dict[int | None, list[Region]] = {}  # By the most units that they were allowed.
        self.obstacle: NotStatic | None = None  # Why the interpreter last had to take this step.
        self.may_speculate = True
        self._version = registry.version()

    @property
    def is_in_a_try(self) -> bool:
        blocks = [node for node in gast.walk(self.function) if isinstance(node, (gast.Try, gast.With))]
        return any(node.lineno <= self.position.line <= node.end_lineno for node in blocks)

    def region(self, scope: types.FunctionType, most: int | None) -> tuple[Region, tuple[Any, ...]] | None:
        """The region for what the variables in `scope` hold now, with its inputs."""
        if self._version != registry.version():
            self.regions, self._version = {}, registry.version()
        regions = self.regions.setdefault(most, [])
        for region in regions:
            if (inputs := region.guard(scope, (), {})) is not None:
                Counts.hits += 1
                return region, inputs
        if len(regions) >= (_MOST_SIGNATURES if most == 1 else _MOST_WHOLE):
            return None if most == 1 else self.region(scope, 1)
        with compiling:
            region = Region(self, scope, most)
            self.regions[most] = [*regions, region] if region.obstacle else [region, *regions]
        inputs = region.guard(scope, (), {})
        return None if inputs is None else (region, inputs)


class _Shorter(Exception):
    """The region has to end earlier than was tried, and is lowered afresh."""


class Region(Program):
    """As many units as compile. `scope` is a closure over all the variables, and its guard reads their cells."""

    is_part = True

    def __init__(self, site: Site, scope: types.FunctionType, most: int | None) -> None:
        self.site, self._most = site, most
        super().__init__(scope, (), {})

    @property
    def is_one_step(self) -> bool:
        return (
            len(self.units) == 1 and len(self.function.body.ops) <= 2 and not self.has_loop and not self.changes_objects
        )

    def _may_generalise(self, lessons: Lessons, refusal: NotStatic) -> bool:
        return self.site.may_speculate and super()._may_generalise(lessons, refusal)

    def _require_repeatable(self, lowering: Lowering) -> None:
        if self.site.may_speculate:
            try:
                return super()._require_repeatable(lowering)
            except NotStatic:
                self.site.may_speculate = False
                raise _Shorter from None
        return None

    def note_failure(self) -> None:
        super().note_failure()
        if self.link_refusal:
            self.site.may_speculate, self.site.regions = False, {}

    def _name(self, function: object) -> str:
        name = self.site.name.strip("<>")
        return f"{name}_line_{self.site.position.line}"

    def _lower(self, function: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.units = list(self.site.unit.onward())[: self._most]
        while True:
            try:
                return super()._lower(function, args, kwargs)
            except _Shorter:
                pass

    def _run(self, lowering: Lowering, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        code = function.__code__
        owner = function if is_own_file(code.co_filename) else External(function, "function")
        frame = lowering.frame = Frame(owner, self.site.name, frozenset(code.co_freevars), (), None)
        frame.node, frame.is_region = self.site.function, True
        frame.variables = flags_down()
        count, obstacle = 0, None
        for k, unit in enumerate(self.units, 1):
            operations, is_last = len(lowering.block.ops), k == len(self.units)
            try:
                self._lower_unit(lowering, unit)
            except NotStatic as refusal:
                if lowering.lessons.learn_from(refusal):
                    raise Restart from None
                is_deep = isinstance(unit.node, (gast.For, gast.While)) or getattr(refusal.position, "caller", None)
                if lowering.externals.has_long_lists or (is_deep and self._may_generalise(lowering.lessons, refusal)):
                    raise
                obstacle = refusal
                break
            except Raised:
                obstacle = NotStatic("it always raises")
                break
            try:
                # What only moves references is left to the interpreter, and so needs no guard.
                if len(lowering.block.ops) > operations or count == k - 1 == 0 or is_last:
                    self.assembly, count = self._assembled(lowering, unit), k
            except NotStatic as refusal:
                obstacle = refusal
        if lowering.lessons.are_new:
            raise Restart
        if obstacle and not count:
            raise NotStatic(obstacle.reason, obstacle.position or lowering.position)
        if count < len(self.units):
            del self.units[count:]
            self.stop = obstacle and NotStatic(obstacle.reason, obstacle.position or lowering.position)
            raise _Shorter
        if self.site.is_in_a_try:
            lowering.watched = tuple(lowering.block.ops)
        assert isinstance(self.assembly, Assembly)
        lowering.block.yields = [tuple(self.assembly.values)]

    def _lower_unit(self, lowering: Lowering, unit: Unit) -> None:
        frame, cells_read = lowering.frame, lowering.externals.cells_read
        for name in assigned_names([unit.node]):
            if name in frame.locals and name not in frame.variables and not is_temporary(name):
                frame.variables[name] = local(lowering, frame, name) if name in unit.live_before else UNSET
        cells_read.clear()
        with room_to_nest():
            lowering.run([unit.node])
        if lowering.is_speculative and not self.site.may_speculate:
            raise NotStatic("it raises exceptions and catches them")
        # A closure would find the old value in a cell, since the new one is stored only at the end.
        for name, expression, cell in cells_read:
            if name in frame.variables:
                own, spelling = lowering.externals.cell(frame.real_function(), name)
                if not lowering.externals.decides(f"{expression} is not {spelling}", cell is not own):
                    raise NotStatic(f"{name} is assigned while a closure reads it")

    def _assembled(self, lowering: Lowering, unit: Unit) -> Assembly:
        assembly, frame = Assembly(lowering), lowering.frame
        variables, has_returned = frame.variables, frame.variables[RETURNED]

        def store(name: str, value: object) -> None:
            _, cell = lowering.externals.cell(frame.real_function(), name)
            if value is UNSET:
                assembly.stores.append(f"del {cell}.cell_contents")
            else:
                assembly.assign(f"{cell}.cell_contents = {{}}", value)

        for name in sorted(frame.locals & variables.keys() & unit.live_after):
            store(name, variables[name])
        assembly.changes_objects |= not nonlocal_names(self.site.function).isdisjoint(variables)
        if has_returned is not False:
            store(RESULT_VARIABLE, Maybe(variables[RESULT], has_returned))
        assembly.result = f"{HAS_RETURNED} if {assembly.spelt(has_returned)} else {unit.resume}"
        if has_returned is False:
            assembly.result = str(unit.resume)
        return assembly
