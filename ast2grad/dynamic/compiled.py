"""A call that compiles is one step to a level, however many operations it makes."""

from __future__ import annotations

import operator
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..codegen.module import with_users_lines
from ..compiler.cache import program_for
from ..compiler.derivatives import Pair, may_be_floating
from ..compiler.program import Program
from ..errors import NotStatic
from ..frontend.externals import is_fixed
from ..runtime import adjoint_dtype
from ..support import trees
from ..support.subscripts import overlaps_itself
from .cotangents import finished, zeros_for
from .frames import is_inside_try
from .memory import Slot, Window, root_of
from .nonfinite import is_detecting
from .remembered import may_test_a_cache

if TYPE_CHECKING:
    from .level import Arguments, Level
    from .tangents import Tangents
    from .tape import Tape


class _Call:
    """A call's program and inputs, and which of those a level tracks."""

    def __init__(self, level: Level, program: Program, inputs: tuple[Any, ...]) -> None:
        self.level, self.program = level, program
        self.inputs: list[Any] = [value.copy() if type(value) is list else value for value in inputs]
        slots = [list(map(level.slot, x)) if type(x) is list else level.slot(x) for x in inputs]
        self.slots: dict[int, Any] = {k: slot for k, slot in enumerate(slots) if any(trees.leaves(slot))}
        self.outputs = [k for k, leaf in enumerate(program.results) if may_be_floating(leaf)]
        written = [k for k in program.written if trees.is_floating(inputs[k])] if self.slots else []
        self.active = tuple(sorted({*self.slots, *written}))

    @property
    def is_ordinary(self) -> bool:
        values = [slot.value for slot in trees.leaves(self.slots) if slot]
        return all(trees.is_floating(x) and not (isinstance(x, np.ndarray) and overlaps_itself(x)) for x in values)

    def prepare_writes(self) -> None:
        for k in self.program.written:
            self.level.before_write(self.inputs[k])
            if k in self.active:
                self.slots[k] = self.level.track(self.inputs[k])

    def track(self, result: Any) -> tuple[Any, list[tuple[Slot | None, Any]]]:
        """The result, with a slot and the value for each output. One that is a view of an input needs no slot."""
        leaves = list(trees.leaves(result))
        outputs: list[tuple[Slot | None, Any]] = []
        roots = {id(root_of(self.inputs[k])) for k in self.program.arrays}
        for k in self.outputs:
            is_array = isinstance(leaves[k], np.ndarray)
            if not trees.is_floating(leaves[k]) or (is_array and id(root_of(leaves[k])) in roots):
                outputs.append((None, leaves[k]))
                continue
            if not is_array or overlaps_itself(leaves[k]):  # A number may be an input itself, or a shared constant.
                leaves[k] = self.level.distinct(leaves[k])
            outputs.append((self.level.track(leaves[k]), leaves[k]))
        return trees.with_leaves(result, leaves), outputs


def _found(level: Level, function: Any, call: Arguments) -> _Call | None:
    # An enclosing level, or a tape that follows its own sweeps, must see each operation.
    is_rule = type(function) is types.FunctionType and is_fixed(function) and "ast2grad.nn" not in function.__module__
    if level.outer is not None or level.derive is not level.below or is_rule or is_detecting():
        return None
    found = None if level.reaches_text(call, function) else program_for(function, *call)
    if found is None or found[0].refusal or not found[0].has_separate_memory(found[1]):
        return None
    if found[0].returns_a_broadcast:  # It would have to be copied, and would then miss writes to its base.
        return None
    compiled = _Call(level, *found)
    if not compiled.outputs and not found[0].written and may_test_a_cache(function):
        return None
    # A function that raises leaves no record of its writes, or of numbers in the exception, so nobody must catch it.
    leaves_traces = compiled.program.raises_numbers or any(k in compiled.active for k in compiled.program.written)
    # Generated code drops and moves operations, and their floating-point errors with them.
    traps = "raise" in np.geterr().values()
    return compiled if compiled.is_ordinary and not traps and not (leaves_traces and is_inside_try()) else None


def _run(level: Level, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        with level.run.inside(None):
            return function(*args, **kwargs)
    except Exception as error:
        with_users_lines(error)
        raise


def _without_variables(compiled: _Call, function: Any, call: Arguments) -> Any:
    level, program = compiled.level, compiled.program
    if level.backend == "numpy":
        compiled.prepare_writes()
        return _run(level, function, *call[0], **call[1])
    module = program.primal(level.backend)
    if isinstance(module, NotStatic):
        return NotImplemented
    compiled.prepare_writes()
    return _run(level, module.functions[0], *compiled.inputs)


def on_tape(tape: Tape, function: Any, call: Arguments) -> Any:
    if (compiled := _found(tape, function, call)) is None:
        return NotImplemented
    if not compiled.active:
        return _without_variables(compiled, function, call)
    program = compiled.program

    def make() -> Pair:
        pair = Pair(
            program.function,
            compiled.active,
            compiled.outputs,
            tape.backend,
            into_shadows=True,
            checkpoint=tape.checkpoint,
        )
        assert pair.running
        return pair

    pair = program.product(("pair", compiled.active, tape.backend, tape.checkpoint), make)
    if isinstance(pair, NotStatic):
        return NotImplemented
    compiled.prepare_writes()
    tape.has_custom_steps |= program.has_rules
    result, saved = _run(tape, pair.running[0].functions[0], *compiled.inputs)
    result, outputs = compiled.track(result)
    inputs = [compiled.slots[k] for k in compiled.active]
    borrowed = [*compiled.inputs, *trees.leaves(result)]
    tape.record(_reverse, saved, pair, inputs, outputs, bool(program.written), borrowed=borrowed)
    return result


def _reverse(tape: Tape, saved: Any, pair: Pair, inputs: list[Any], outputs: list[Any], writes: bool) -> None:
    call = tape.derive
    ds = [slot and _taken(tape, slot) for slot, _ in outputs]
    if not writes and all(d is None for d in ds):
        return
    seeds = [_seed(tape, d, value) for d, (_, value) in zip(ds, outputs)]
    shadows = [slot.shadow(call) for slot in inputs if type(slot) is not list and np.ndim(slot.value)]
    others = [slot for slot in inputs if type(slot) is list or not np.ndim(slot.value)]
    # Under a later transform, as when a pullback is differentiated, the backward function is followed in its turn.
    backward = pair.running[0].functions[1] if tape.outer is None else pair.followable_backward
    try:
        gradients = call(backward, pair.rewound(saved, as_lists=tape.outer is not None), *seeds, *shadows)
    except Exception as error:
        with_users_lines(error)
        raise
    for slot, d in zip(trees.leaves(others), trees.leaves(gradients)):
        if slot:
            slot.add(call, tape.fit(d, slot.value))


def _taken(tape: Tape, slot: Slot) -> Any:
    """An output's cotangent. Other outputs may be views of the same buffer, and must not find it again."""
    call = tape.derive
    if not isinstance(slot, Window):
        return slot.take(call)
    if (shadow := slot.read(call)) is None:
        return None
    d = call(np.copy, shadow)
    call(operator.setitem, shadow, ..., 0.0)
    return d


def _seed(level: Level, d: Any, value: Any) -> Any:
    """A cotangent or tangent in exactly the type that generated code expects."""
    if np.ndim(value):
        return zeros_for(value) if d is None else d
    like = adjoint_dtype(value).type(0)
    return d if type(d) is float and type(like) is np.float64 else finished(level.derive, d, like)


def with_tangents(level: Tangents, function: Any, call: Arguments) -> Any:
    if (compiled := _found(level, function, call)) is None or level.has_refusal(compiled.slots):
        return NotImplemented
    if not compiled.active:
        return _without_variables(compiled, function, call)
    program, active = compiled.program, compiled.active
    if isinstance(found := program.pushforward(active, level.backend), NotStatic):
        return NotImplemented
    compiled.prepare_writes()

    def tangent(slot: Any, value: Any) -> Any:
        if type(slot) is list:
            return list(map(tangent, slot, value))
        return slot.shadow(level.derive) if np.ndim(value) else _seed(level, slot and slot.read(level.derive), value)

    tangents = [tangent(compiled.slots[k], compiled.inputs[k]) for k in active]
    with np.errstate(all="ignore"):
        result, ds = _run(level, found.module.functions[0], *compiled.inputs, *tangents)
    result, outputs = compiled.track(result)
    for (slot, value), d in zip(outputs, ds):
        if slot and isinstance(value, np.ndarray):  # Assigned, not added, since outputs may overlap.
            slot.shadow(level.derive)[...] = d  # type: ignore[union-attr]
        elif slot:
            level.contribute(slot, d)
    return result
