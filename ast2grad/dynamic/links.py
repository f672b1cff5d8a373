"""Compiled code is one step to a level, however many operations it makes.

Its inputs are looked up by identity and memory, and its outputs registered likewise. Between two such steps the values
may go through any container, attribute or generator, as the user's code has them.
"""

from __future__ import annotations

import operator
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from ..codegen.module import with_users_lines
from ..compiler.cache import program_for
from ..compiler.linking import Link
from ..compiler.program import Program
from ..compiler.undoing import Undone, undoing
from ..errors import NotStatic
from ..frontend.externals import is_fixed
from ..runtime import adjoint_dtype
from ..support import trees
from ..support.subscripts import overlaps_itself
from .cotangents import finished, zeros_for
from .frames import is_of_the_solvers
from .level import Arguments, Level
from .memory import Cell, Slot, Window, root_of
from .nonfinite import is_detecting
from .reach import keeps_no_state

Invocation = tuple[Any, tuple[Any, ...], dict[str, Any]]
Slots = Slot | list[Slot | None] | None  # A list has a slot for each item.
Output = tuple[Slots, Any]

END_BY_RAISING = ("__getitem__", "__next__")  # Python's own loops catch what these raise.

_INTEGER = NotStatic("an integer, or an object made from a differentiated value, is differentiated")
FEW_RUNS, FEW_ELEMENTS = 8, 4096  # Within either, copying a step's arrays cannot come to cost much.


def are_possible(level: Level) -> bool:
    """An enclosing level, a tape that follows its own sweeps, or a search for switches, must see each operation."""
    return level.outer is None and level.derive is level.below and not is_detecting() and not level.run.switch_watcher


def call(level: Level, function: object, arguments: Arguments) -> Any:
    """The result of a call made by its generated code, or NotImplemented."""
    is_rule = type(function) is types.FunctionType and _is_rule(function)
    found = None if is_rule or not are_possible(level) else program_for(function, *arguments)
    if found is None:
        return NotImplemented
    program = found[0]
    # A function that raises leaves no record of its writes, or of numbers in the exception.
    may_be_caught = level.run.catching or getattr(function, "__name__", None) in END_BY_RAISING
    is_careful = may_be_caught and not program.obstacle and (program.written or program.changes_objects)
    outcome = attempt(level, *found, (function, *arguments), bool(is_careful))
    return NotImplemented if type(outcome) is NotStatic else outcome


def _is_rule(function: types.FunctionType) -> bool:
    if is_of_the_solvers(function.__globals__):
        return True
    return keeps_no_state(function.__globals__) and is_fixed(function) and "ast2grad.nn" not in function.__module__


def attempt(level: Level, program: Program, inputs: tuple[Any, ...], call: Invocation, is_careful: bool) -> Any:
    """What `program` assembles, or a NotStatic if nothing has been done. A careful attempt that raises is undone."""
    if program.link_refusal:
        return program.link_refusal
    # Assignments to objects are made at the end, and so not at all if something is raised before.
    if program.changes_objects and not is_careful:
        is_cheap = program.can_be_undone and sum(np.size(inputs[k]) for k in program.written) <= FEW_ELEMENTS
        is_careful = program.raises or is_cheap
    if refusal := _obstacle(level, program, inputs, call, is_careful):
        return refusal
    given, cells = list(inputs), level.cells
    slots: dict[int, Any] = {}
    for k, value in enumerate(inputs):
        kind = type(value)
        if kind is float or kind is np.float64:
            if cell := cells.get(id(value)):
                slots[k] = cell
        elif kind is list:
            given[k] = value.copy()
            if any(each := list(map(level.slot, value))):
                slots[k] = each
                if not all(slot is None or trees.is_floating(slot.value) for slot in each):
                    return _INTEGER
        elif slot := level.slot(value):
            slots[k] = slot
            if not trees.is_floating(value):
                return _INTEGER
    if level.has_refusal(slots):
        return NotStatic("a differentiated value comes from a call with no rule")
    key = Link, tuple(slots), level.backend, level.checkpoint, level.is_reverse
    found = program.product(key, lambda: _prepared(program, tuple(slots), level))
    if isinstance(found, NotStatic):
        return found
    link, runner = found
    for k in program.written:
        level.before_write(given[k])
    for cls in program.classes:
        level.run.meet(cls)
    if program.has_effects and slots:
        level.run.may_show(given)
    for k in link.written:
        level.before_storing_in(given[k])
        slots[k] = level.track(given[k])
    program.runs += 1
    if is_careful or program.is_speculative:
        tangents = [] if level.is_reverse else [slots[k].shadow(level.derive) for k in link.written]
        written = [*(given[k] for k in program.written), *tangents]
        runner = undoing(runner, written, [given[k] for k in program.generators])
    try:
        if link.has_derivative:
            values = level.linked(program, link, given, slots, runner)
        else:
            values = call_outside(level, runner, given)
    except Undone:
        if program.is_speculative:
            program.note_failure()
        return NotStatic("it raises an exception that may be caught")
    except Exception:
        if not program.is_one_step:  # Code that is not followed may yet catch it.
            for k in link.written:
                level.run.taint(given[k], "compiled code that raised an exception after writing to an array")
        raise
    if link.has_stops:  # What has been through `stop_gradient` may be the very object that is tracked.
        values = [x if k in link.outputs else _detached(level, x) for k, x in enumerate(values)]
    return program.assemble(*call, values)


def _detached(level: Level, value: object) -> object:
    if type(value) is list:
        return [_detached(level, item) for item in value]
    return trees.copy_number(value) if not isinstance(value, np.ndarray) and level.slot(value) else value


def _prepared(program: Program, tracked: tuple[int, ...], level: Level) -> tuple[Link, Callable[..., Any]]:
    link = Link(program, tracked, level.backend, level.checkpoint)
    return link, link.runner(level.is_reverse)


def _obstacle(
    level: Level, program: Program, inputs: tuple[Any, ...], call: Invocation, is_careful: bool
) -> NotStatic | None:
    if program.written and not program.has_separate_memory(inputs):
        return NotStatic("an array that is written to shares memory with another")
    if level.run.singular.are_among(level, inputs):
        return NotStatic("it uses the results of a decomposition whose values repeat")
    if program.returns_vectors and level.run.is_following:  # What is done with them next has to be watched.
        return NotStatic("eigenvectors are kept for later")
    # It would have to be copied, and would then miss writes to its base.
    if program.returns_a_broadcast or any(overlaps_itself(inputs[k]) for k in program.viewed):
        return NotStatic("a broadcast array is kept for later")
    if program.texts and level.has_texts and any(map(level.slot, program.texts(*call))):
        return NotStatic("it reads text that was made from a differentiated value")
    if (is_careful and not program.can_be_undone) or (
        level.run.catching and program.raises_numbers and not program.is_speculative
    ):
        return NotStatic("it may raise an exception that is caught")
    # Generated code drops and moves operations, and their floating-point errors with them. With tangents it has none.
    is_trapping = not (program.is_one_operation and level.is_reverse) and "raise" in np.geterr().values()
    return NotStatic("NumPy is set to raise floating-point errors") if is_trapping else None


def call_outside(level: Level, function: Callable[..., Any], args: list[Any]) -> Any:
    """A call that no level follows."""
    run, previous = level.run, level.run.level
    run.level = None
    try:
        return function(*args)
    except Exception as error:
        with_users_lines(error)
        raise
    finally:
        run.level = previous


class Run:
    """One run of a link: its inputs, and then a slot and the value for each output."""

    __slots__ = ("_roots", "inputs", "level", "link", "outputs")

    def __init__(self, level: Level, link: Link, inputs: list[Any]) -> None:
        self.level, self.link, self.inputs = level, link, inputs
        self.outputs: list[Output] = []
        self._roots: set[int] | None = None

    def track(self, results: tuple[Any, ...]) -> list[Any]:
        values = list(results)
        for k in self.link.outputs:
            if type(items := values[k]) is list:
                tracked = list(map(self._tracked, items))
                items[:] = [value for _, value in tracked]
                self.outputs.append(([slot for slot, _ in tracked], items.copy()))
            else:
                self.outputs.append(output := self._tracked(items))
                values[k] = output[1]
        return values

    def _tracked(self, value: object) -> tuple[Slot | None, Any]:
        level = self.level
        if isinstance(value, float):
            value = value * 1  # It may be an input itself, or a shared constant.
            cell = level.cells[id(value)] = Cell(value)
            return cell, value
        if not trees.is_floating(value):
            return None, value
        if isinstance(value, np.ndarray) and not overlaps_itself(value):
            if self._roots is None:
                self._roots = {id(root_of(x)) for x in trees.leaves(self.inputs) if type(x) is np.ndarray}
            if id(root_of(value)) in self._roots:
                return None, value  # It has the same view of that input's shadow.
        elif isinstance(value, np.ndarray):  # A broadcast number.
            is_writable, value = value.flags.writeable, level.distinct(value)
            value.flags.writeable = is_writable
        else:
            value = level.distinct(value)
        return level.track(value), value


def take_cotangent(level: Level, slot: Slots) -> object:
    """An output's cotangent. Other outputs may be views of the same buffer, and must not find it again."""
    call = level.derive
    if type(slot) is list:
        ds = [take_cotangent(level, each) for each in slot]
        return ds if any(d is not None for d in ds) else None
    if type(slot) is not Window:
        return slot and slot.take(call)  # type: ignore[union-attr]
    if (shadow := slot.read(call)) is None:
        return None
    d = call(np.copy, shadow)
    call(operator.setitem, shadow, ..., 0.0)
    return d


def as_seed(level: Level, d: Any, value: Any) -> object:
    """A cotangent or tangent in exactly the type that generated code expects."""
    if isinstance(value, float) and (d is None or isinstance(d, float)):
        return 0.0 if d is None else d
    if type(value) is list:
        return [as_seed(level, each, item) for each, item in zip(d or [None] * len(value), value)]
    if np.ndim(value):
        return zeros_for(value) if d is None else d
    return finished(level.derive, d, adjoint_dtype(value).type(0))
