"""Forward mode at run time. Each operation computes its tangent at once, so nothing is recorded."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiler.linking import Link
from ..compiler.program import Program
from ..errors import Ast2GradError, RuleError, combined
from ..rules.registry import Custom, Form, Primitive, reads
from ..runtime import adjoint_dtype
from ..support import trees
from . import links
from .cotangents import zeros_for
from .custom import RuledCall
from .frames import current_position, is_around_a_compiled_solver
from .history import interpreted_now
from .level import Arguments, Host, Level
from .memory import Buffer, Call, Cell, Slot
from .tape import Tape, own_index


class Tangents(Level):
    is_reverse = False

    def __init__(self, run: Host, backend: str = "numpy", strict: bool = False) -> None:
        super().__init__(run, backend, strict)
        self._refused: dict[Cell | Buffer, list[Ast2GradError]] = {}

    def tangent(self, slot: Slot | None, like: object) -> Any:
        d = slot and slot.read(self.derive)
        return zeros_for(like) if d is None else d

    def contribute(self, slot: Slot, d: Any) -> None:
        call = self.derive
        if np.iscomplexobj(d) and not np.iscomplexobj(slot.value):
            d = call(np.real, d)
        if not isinstance(slot, Cell):
            slot.shadow(call)  # A tangent is written to whenever its array is, so it cannot be shared.
        elif isinstance(d, np.ndarray):
            d = call(operator.getitem, d, ())
        slot.add(call, d)

    def check(self, slot: Slot | None) -> None:
        if errors := self._refusals([slot]):
            raise combined(errors)

    def has_refusal(self, slots: object) -> bool:
        return bool(self._refusals(slots))

    def _refusals(self, slots: object) -> list[Ast2GradError]:
        """The errors of the calls with no derivative that any of `slots` depends on, one for each place."""
        if not self._refused:
            return []
        errors = (error for slot in trees.leaves(slots) if slot for error in self._refused.get(_owner(slot), ()))
        return list({(error.reason, error.position): error for error in errors}.values())

    def _passes_on_refusal(self, inputs: object, outputs: list[Any]) -> bool:
        if not self._refusals(inputs):
            return False
        self._refused.update({_owner(slot): self._refusals([slot, inputs]) for slot in outputs if slot})
        return True

    def refuse(self, inputs: list[Slot], outputs: list[Any], error: Ast2GradError) -> None:
        errors = [*self._refusals(inputs), error]
        self._refused.update({_owner(self.track(value)): errors for value in outputs})

    # Primitives

    def primitive(self, record: Primitive, function: Call, call: Arguments, bound: dict[str, Any]) -> object:
        slots = self.operand_slots(record, bound)
        if not slots:
            return self.below(function, *call[0], **call[1])
        result, outputs = self.evaluate(function, call, slots)
        if self.strict and any(outputs) and not is_around_a_compiled_solver():
            inputs = [slot for slot in trees.leaves(slots) if slot]
            error = interpreted_now(function, self.run.declined).error()
            self.refuse(inputs, [slot.value for slot in outputs if slot], error)
        if not any(outputs) or self._passes_on_refusal(slots, outputs):
            return result
        for name, slot in slots.items():
            if name == record.sequence:
                tangent = list(map(self.tangent, slot, bound[name]))
            else:
                tangent = self.tangent(slot, bound[name])
            with np.errstate(all="ignore"):
                d = self._push(record, function, call, {**bound, "out": result}, name, tangent)
            for output, part in zip(outputs, trees.leaves(d)):
                if output and part is not None:
                    self.contribute(output, part)
        return result

    def _push(
        self, record: Primitive, function: object, call: Arguments, known: dict[str, Any], name: str, tangent: object
    ) -> object:
        """The tangent of a primitive's result that comes from one of its arguments."""
        if record.form is Form.LINEAR:
            changes = {name: tangent}
            if known.get("dtype") is not None:
                changes["dtype"] = adjoint_dtype(np.dtype(known["dtype"]))
            args, kwargs = record.parameters.replace(*call, changes)
            return self.derive(function, *args, **kwargs)
        if record.form is Form.ELEMENTWISE or name in record.tangents:
            rule = record.tangents.get(name, record.derivatives[name])
            known = {**known, "dout": tangent, "tangent": tangent}
            return self.derive(rule, *[known[key] for key in reads(rule)])

        def pull(call: Call, douts: list[Any]) -> object:
            rule, dout = record.derivatives[name], trees.with_leaves(known["out"], douts)
            d = call(rule, *[dout if key == "dout" else known[key] for key in reads(rule)])
            return [(part, _conjugate(self.derive, t)) for part, t in zip(trees.leaves(d), trees.leaves(tangent))]

        return [_conjugate(self.derive, d) for d in self._transposed(pull, list(trees.leaves(known["out"])))]

    def _transposed(self, pull: Callable[[Call, list[Any]], Any], results: list[Any]) -> list[Any]:
        """Differentiate a reverse rule in its cotangent. `pull` pairs what the rule returns with the tangents."""
        with self.run.inside(self.outer):
            tape = Tape(self.run)
            variables = [tape.variable(zeros_for(value) + 1) for value in results]
            seeds = pull(self.run.caller(tape), [value for value, _ in variables])
            try:
                return tape.sweep(seeds, [slot for _, slot in variables])
            finally:
                tape.close()

    def assemble(self, nest: object) -> np.ndarray:
        slots = [self.slot(leaf) for leaf in trees.leaves(nest)]
        result = self.below(np.array, nest)
        if any(slots) and not self._passes_on_refusal(slots, [output := self.track(result)]):
            tangents = trees.with_leaves(nest, map(self.tangent, slots, trees.leaves(nest)))
            self.contribute(output, self.derive(np.array, tangents))
        return result

    # Compiled code

    def linked(
        self, program: Program, link: Link, inputs: list[Any], slots: dict[int, Any], generated: Call
    ) -> list[Any]:
        def tangent(slot: Any, value: Any) -> Any:
            if type(slot) is list:
                return list(map(tangent, slot, value))
            if np.ndim(value):
                return slot.shadow(self.derive) if slot else zeros_for(value)
            return links.as_seed(self, slot and slot.read(self.derive), value)

        tangents = [tangent(slots[k], inputs[k]) for k in link.active]
        with np.errstate(all="ignore"):
            results, ds = links.call_outside(self, generated, [*inputs, *tangents])
        run = links.Run(self, link, inputs)
        values = run.track(results)
        for slot, d in zip(trees.leaves([slot for slot, _ in run.outputs]), trees.leaves(ds)):
            if slot and np.iscomplexobj(d) and not np.iscomplexobj(slot.value):  # As roots may turn out to be.
                d = np.real(d)
            if slot and isinstance(slot.value, np.ndarray):  # Assigned, not added, since outputs may overlap.
                slot.shadow(self.derive)[...] = d
            elif slot:
                self.contribute(slot, d)
        return values

    # Subscripts

    def read(self, array: np.ndarray, index: object) -> object:
        result = self.below(operator.getitem, array, index)
        source = self.slot(array)
        if source and not (isinstance(result, np.ndarray) and self.slot(result)):
            output = self.track(result)
            if not self._passes_on_refusal([source], [output]) and (d := source.read(self.derive)) is not None:
                self.contribute(output, self.derive(operator.getitem, d, index))
        return result

    def write(self, array: np.ndarray, index: object, value: object, adding: bool) -> None:
        self.before_write(array)
        store, source = np.add.at if adding else operator.setitem, self.slot(value)
        index = own_index(index)  # It may be the very array that is written to.
        self.below(store, array, index, value)  # First, so that a write that fails leaves the tangent alone.
        if not self.is_written_through(array, source):
            source = None
        if source or self.slot(array):
            target: Any = self.track(array)
            self._passes_on_refusal([source], [target])
            tangent = self.tangent(source, value) if source else 0.0
            if np.iscomplexobj(tangent) and not np.iscomplexobj(array):
                tangent = self.derive(np.real, tangent)
            self.derive(store, target.shadow(self.derive), index, tangent)

    # Users' rules

    def custom(self, record: Custom, function: Call, call: Arguments) -> object:
        ruled = RuledCall(self, record, function, call)
        if ruled.is_active and not self._passes_on_refusal([slot for _, slot in ruled.inputs], ruled.outputs):
            saved, results = ruled.snapshot(), [slot and slot.value for slot in ruled.outputs]
            ruled.require_linear(saved)

            def pull(call: Call, douts: list[Any]) -> object:
                return [(d, self.tangent(slot, slot.value)) for slot, d in ruled.pull_back(call, saved, douts)]

            for output, d in zip(ruled.outputs, self._transposed(pull, results)):
                if output and d is not None:
                    self.contribute(output, d)
        return ruled.result

    def hook(self, value: object, hook: Callable[[Any], Any]) -> object:
        if any(self.slot(leaf) for _, leaf in trees.walk(value)):
            raise RuleError(
                "forward mode cannot pass through on_grad, whose hook acts on the way back",
                current_position(),
                "Use vjp or grad.",
            )
        return self.outer.hook(value, hook) if self.outer else trees.map_numbers(trees.copy_number, value)


def _owner(slot: Slot) -> Cell | Buffer:
    return slot if isinstance(slot, Cell) else slot.buffer


def _conjugate(call: Call, d: Any) -> object:
    return call(np.conj, d) if np.iscomplexobj(d) else d
