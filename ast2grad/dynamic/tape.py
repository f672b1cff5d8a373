"""Reverse mode at run time: a list of steps, each of which moves cotangents from its results to its operands.

A step borrows the arrays that its rule reads. It gets copies of them only if their memory is about to be written.
So the backward pass never touches the user's arrays, and can run any number of times.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

from ..codegen.module import with_users_lines
from ..compiler.linking import Link
from ..compiler.program import Program
from ..errors import Ast2GradError, combined
from ..optimize.marks import holds_nan
from ..rules.registry import Custom, Primitive, reads
from ..runtime import stored
from ..support import trees
from ..support.subscripts import is_basic, may_repeat, overlaps_itself
from . import links, scalars
from .cotangents import zeros_for
from .custom import Hooked, RuledCall, hook_rule
from .history import History, interpreted_now
from .level import Arguments, Host, Level
from .memory import Buffer, Call, Cell, Slot, Window, foreign_owner, root_of, scatter_add
from .nonfinite import SitedSteps, is_detecting, undo_with_checks
from .steps import Step


class Tape(Level):
    is_reverse = True

    def __init__(self, run: Host, backend: str = "numpy", checkpoint: bool = False, strict: bool = False) -> None:
        super().__init__(run, backend, strict)
        self.checkpoint = checkpoint
        self.steps: list[Step] = SitedSteps() if is_detecting() else []
        self._borrowers: dict[int, list[Step]] = {}
        self._refusals: list[Ast2GradError] = []
        self.has_custom_steps = self.has_refusals = False
        self.history = History()
        self.births: dict[int, int] = {}  # How many steps came before a value that is not a variable.

    def record(self, reverse: Callable[..., None], saved: object, *rest: object, borrowed: Iterable[Any] = ()) -> None:
        step = Step(reverse, saved, rest)
        self.steps.append(step)
        for array in borrowed:
            if isinstance(array, np.ndarray):
                root = array if array.base is None else root_of(array)
                self._borrowers.setdefault(id(root), []).append(step)
                if root.base is not None and foreign_owner(root) is not None:
                    self._copy_borrowed(id(root))

    def release(self, array: np.ndarray) -> None:
        self._copy_borrowed(id(root_of(array)))

    def release_all(self) -> None:
        for root in list(self._borrowers):
            self._copy_borrowed(root)

    def _copy_borrowed(self, root: int) -> None:
        copies: dict[int, tuple[Any, Any]] = {}

        def owned(value: object) -> object:
            if not isinstance(value, np.ndarray) or id(root_of(value)) != root:
                return value
            if id(value) not in copies:
                copies[id(value)] = value, self.derive(np.copy, value)
            return copies[id(value)][1]

        for step in dict.fromkeys(self._borrowers.pop(root, ())):
            step.saved = trees.map_leaves(owned, step.saved)

    def sweep(self, seeds: Iterable[tuple[Any, Any]], wanted: Collection[Slot], start: int = 0) -> list[Any]:
        """The cotangent of each wanted slot, or None, given pairs of a value and its cotangent."""
        call = self.derive
        try:
            with np.errstate(all="ignore"):
                for value, d in seeds:
                    if slot := self.slot(value):
                        slot.add(call, self.fit(d, value) if trees.is_number(value) else d)
                if is_detecting():
                    undo_with_checks(self, self.steps, start, wanted)
                else:
                    for step in reversed(self.steps[start:]):
                        step.reverse(self, step.saved, *step.rest)
            if self._refusals:
                raise combined(self._refusals[::-1])
            return [slot.read(call) for slot in wanted]
        finally:
            self._refusals = []
            for cell in self.cells.values():
                cell.d = None
            for buffer in self.buffers.values():
                buffer.take(call)

    def note_birth(self, value: object) -> None:
        """Make the gradient of `value` available without a variable: it is what a sweep has found by this point."""
        if self.slot(value):
            self.births[id(value)] = len(self.steps)

    def watch(self, value: object) -> object:
        """`value` as a variable whose gradient can be asked for, though it is computed from others."""
        return trees.map_numbers(self._watch, value)

    def _watch(self, value: object) -> object:
        slot = self.slot(value)
        variable, own = self.variable(value)
        if slot:
            self.record(Tape._watched, None, slot, own)
        return variable

    def _watched(self, _: None, source: Slot, variable: Slot) -> None:
        if (d := variable.read(self.derive)) is not None:
            source.add(self.derive, d)

    # Primitives

    def primitive(self, record: Primitive, function: Call, call: Arguments, bound: dict[str, Any]) -> object:
        slots = self.operand_slots(record, bound)
        if not slots:
            return self.below(function, *call[0], **call[1])
        result, outputs = self.evaluate(function, call, slots)
        if any(outputs):
            saved: dict[str, Any] = {}
            borrowed: list[Any] = []
            for key in _read_by(record, *slots):
                value = saved[key] = result if key == "out" else bound[key]
                if isinstance(value, (list, tuple)):  # Copied at once, since nothing sees a list change.
                    saved[key] = trees.map_leaves(lambda leaf: leaf, value)
                    borrowed += trees.leaves(value)
                else:
                    borrowed.append(value)
            several = result if isinstance(result, (tuple, list)) else None
            self.record(Tape._primitive, saved, record, slots, outputs, several, borrowed=borrowed)
            if self.history.note(function, self.run.declined) and self.strict:
                self.record(Tape._interpreted, None, outputs, interpreted_now(function, self.run.declined).error())
        return result

    def _interpreted(self, _: None, outputs: list[Slot | None], error: Ast2GradError) -> None:
        if any(slot and slot.read(self.derive) is not None for slot in outputs):
            self._refusals.append(error)

    def _primitive(
        self,
        saved: dict[str, Any],
        record: Primitive,
        slots: dict[str, Any],
        outputs: list[Slot | None],
        several: object,
    ) -> None:
        call = self.derive
        ds = [slot and slot.take(call) for slot in outputs]
        if ds[0] is None and all(d is None for d in ds):
            return
        if several is not None:
            ds = [zeros_for(value) if d is None else d for d, value in zip(ds, trees.leaves(several))]
        ds = [call(np.conj, d) if _is_complex(d) else d for d in ds]
        known = {**saved, "dout": ds[0] if several is None else trees.with_leaves(several, ds)}
        for name, target in slots.items():
            rule = record.derivatives[name]
            d = call(rule, *[known[key] for key in reads(rule)])
            for slot, part in zip(target, d) if name == record.sequence else [(target, d)]:
                if slot:
                    slot.add(call, self.fit(part, slot.value, conjugate=True))

    def scalar(self, record: Primitive, function: Call, args: tuple[Any, ...]) -> object:
        cells = self.cells
        sources = [*map(cells.get, map(id, args))]
        if not any(sources):
            return self.below(function, *args)
        plan = scalars.plan(record, len(args))
        if plan and not self.strict:
            result = self.below(function, *args)
            if isinstance(result, float) and id(result) not in map(id, args):
                cell = cells[id(result)] = Cell(result)
                self.history.note(function, self.run.declined)
                self.steps.append(Step(Tape._scalar, (*args, result), (plan, sources, cell)))
                return result
        return super().scalar(record, function, args)

    def _scalar(self, saved: tuple[Any, ...], plan: scalars.Plan, sources: list[Cell | None], output: Cell) -> None:
        if (dout := output.d) is None:
            return
        call, known, output.d = self.derive, (*saved, dout), None
        for source, (rule, pick) in zip(sources, plan):
            if source:
                d = call(rule, *pick(known))
                source.add(call, d if isinstance(d, float) else self.fit(d, source.value))

    def assemble(self, nest: object) -> np.ndarray:
        sources = [(path, slot) for path, leaf in trees.paths(nest) if (slot := self.slot(leaf))]
        result = self.below(np.array, nest)
        if sources:
            self.record(Tape._assemble, None, sources, self.track(result))
        return result

    def _assemble(self, _: None, sources: list[tuple[Any, Slot]], output: Slot) -> None:
        call = self.derive
        if (d := output.take(call)) is not None:
            for path, slot in sources:
                slot.add(call, self.fit(call(operator.getitem, d, path), slot.value))

    # Compiled code

    def linked(
        self, program: Program, link: Link, inputs: list[Any], slots: dict[int, Any], generated: Call
    ) -> list[Any]:
        self.has_custom_steps |= program.has_rules
        self.history.runs[link] += 1
        results, saved = links.call_outside(self, generated, inputs)
        run = links.Run(self, link, inputs)
        values = run.track(results)
        borrowed = [*inputs, *values] if link.has_arrays else ()
        if link.has_lists:
            borrowed = list(trees.leaves(borrowed))
        self.record(Tape._linked, saved, link, slots, run.outputs, borrowed=borrowed)
        return values

    def _linked(self, saved: object, link: Link, slots: dict[int, Any], outputs: list[links.Output]) -> None:
        ds = [links.take_cotangent(self, slot) for slot, _ in outputs]
        are_seeded = (*[d is not None for d in ds], *[slots[k].buffer.d is not None for k in link.written])
        if not any(are_seeded):
            return
        # What came from a call with no rule is an error only if the result needs it, so it must not even get a zero.
        reached = link.reached(are_seeded) if self.has_refusals else slots
        call = self.derive
        seeds = [links.as_seed(self, d, value) for d, (_, value) in zip(ds, outputs)]
        # A view that shows an element twice cannot be added to in place.
        direct = [k in reached and not overlaps_itself(slots[k].value) for k in link.shadowed]
        shadows = [
            slots[k].shadow(call) if is_direct else zeros_for(slots[k].value)
            for k, is_direct in zip(link.shadowed, direct)
        ]
        try:
            gradients = self._pull(link, saved, seeds, shadows)
        except Exception as error:
            with_users_lines(error)
            raise
        for k, is_direct, shadow in zip(link.shadowed, direct, shadows):
            if k in reached and not is_direct:
                slots[k].add(call, shadow)
        for k, gradient in zip(link.by_value, gradients):
            if k in reached:
                for slot, d in zip(slots[k], gradient) if type(gradient) is list else [(slots[k], gradient)]:
                    if slot:
                        slot.add(call, d if isinstance(d, float) else self.fit(d, slot.value))

    def _pull(self, link: Link, saved: Any, seeds: list[Any], shadows: list[np.ndarray]) -> Any:
        pair = link.pair
        # A pullback is being differentiated, so the backward function is followed in its turn.
        if self.outer is not None:
            return self.derive(pair.followable_backward, pair.rewound(saved, as_lists=True), *seeds, *shadows)
        module, lacks_guards = pair.running
        if not lacks_guards:
            return module.functions[1](pair.rewound(saved), *seeds, *shadows)
        if (
            not shadows
            or self.history.runs[link] <= links.FEW_RUNS
            or sum(shadow.size for shadow in shadows) <= links.FEW_ELEMENTS
        ):
            before = [shadow.copy() for shadow in shadows]
            own = [seed.copy() if type(seed) is list else seed for seed in seeds] if link.has_lists else seeds
            gradients = module.functions[1](pair.rewound(saved), *own, *shadows)
            if not holds_nan(gradients) and not holds_nan(shadows):
                return gradients
            for shadow, old in zip(shadows, before):
                shadow[...] = old
        return pair.careful_backward(pair.rewound(saved), *seeds, *shadows)

    # Subscripts

    def read(self, array: np.ndarray, index: object) -> object:
        result = self.below(operator.getitem, array, index)
        source = self.slot(array)
        if type(source) is Buffer and type(result) is np.float64 and array.flags.forc and is_basic(index):
            cell = self.cells[id(result)] = Cell(result)
            self.steps.append(Step(Tape._read_element, None, (source, index, cell)))
        elif source and not (isinstance(result, np.ndarray) and self.slot(result)):
            self.record(Tape._read, None, source, own_index(index), self.track(result))
        return result

    def _read_element(self, _: None, source: Buffer, index: Any, output: Cell) -> None:
        if self.derive is not operator.call:
            self._read(None, source, index, output)
        elif output.d is not None:
            source.shadow(operator.call)[index] += output.d
            output.d = None

    def _read(self, _: None, source: Buffer | Window, index: object, output: Slot) -> None:
        call = self.derive
        if (d := output.take(call)) is None:
            return
        shadow = source.shadow(call)
        if overlaps_itself(shadow):
            scatter_add(call, shadow, index, d)
        elif may_repeat(index):
            call(np.add.at, shadow, index, d)
        else:
            call(operator.setitem, shadow, index, call(operator.add, call(operator.getitem, shadow, index), d))

    def write(self, array: np.ndarray, index: object, value: object, adding: bool) -> None:
        self.before_write(array)
        source, kept = self.slot(value), own_index(index)
        self.below(np.add.at if adding else operator.setitem, array, index, value)
        if not self.is_written_through(array, source):
            source = None
        if source or (self.slot(array) and not adding):
            self.record(Tape._write, None, self.track(array), kept, source, adding)

    def _write(self, _: None, target: Buffer | Window, index: object, source: Slot | None, adding: bool) -> None:
        if target.buffer.d is None:
            return
        call = self.derive
        if index is ... and type(target) is Buffer and type(source) is Buffer and source is not target and not adding:
            source.add(call, self.fit(target.take(call), source.value))  # As after `a += b`: the shadow just moves.
            return
        shadow = target.shadow(call)
        d = call(operator.getitem, shadow, index) if source else None
        if isinstance(d, np.ndarray) and is_basic(index):
            d = call(np.copy, d)
        if not adding:
            call(operator.setitem, shadow, index, 0.0)
        if source:
            if not adding and may_repeat(index):
                d = call(np.where, stored(shadow.shape, index), d, 0.0)
            source.add(call, self.fit(d, source.value))

    # Calls with no derivative, and those with the user's

    def refuse(self, inputs: list[Slot], outputs: list[Any], error: Ast2GradError) -> None:
        self.has_refusals |= any(map(trees.is_floating, outputs))
        self.record(Tape._refuse, None, inputs, [self.track(value) for value in outputs], error)

    def _refuse(self, _: None, inputs: list[Slot], outputs: list[Slot], error: Ast2GradError) -> None:
        if [slot for slot in outputs if slot.take(self.derive) is not None]:
            self._refusals.append(error)
            for slot in inputs:  # Carry on, to find the other places that block the way.
                if isinstance(slot, Cell):
                    slot.add(self.derive, 0.0)
                else:
                    slot.shadow(self.derive)

    def custom(self, record: Custom, function: Call, call: Arguments) -> object:
        ruled = RuledCall(self, record, function, call)
        if ruled.is_active:
            self.has_custom_steps = True
            saved = ruled.snapshot()
            self.record(Tape._custom, saved, ruled, borrowed=trees.leaves(saved))
        return ruled.result

    def _custom(self, saved: list[Any], ruled: RuledCall) -> None:
        call = self.derive
        ds = [slot and slot.take(call) for slot in ruled.outputs]
        if any(d is not None for d in ds):
            for slot, d in ruled.pull_back(call, saved, ds):
                slot.add(call, self.fit(d, slot.value))

    def hook(self, value: object, hook: Callable[[Any], Any]) -> object:
        return self.custom(Custom(hook_rule(hook)), Hooked(hook), ((value,), {}))


def _is_complex(d: object) -> bool:
    return d.dtype.kind == "c" if type(d) is np.ndarray else isinstance(d, (complex, np.complexfloating))


@functools.cache
def _read_by(record: Primitive, *names: str) -> tuple[str, ...]:
    """What the rules of the named arguments need to have saved."""
    return tuple({key: None for name in names for key in reads(record.derivatives[name]) if key != "dout"})


def own_index(index: object) -> object:
    if is_basic(index):
        return index
    if type(index) is tuple:
        return tuple(part if is_basic((part,)) else _index_array(part) for part in index)
    return _index_array(index)


def _index_array(part: object) -> np.ndarray:
    array = np.array(part)
    return array if array.size or array.dtype.kind == "b" else array.astype(np.intp)
