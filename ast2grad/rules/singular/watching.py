"""Handing each operation to the observers that know something about its operands."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ...support import trees
from ..registry import Primitive, lookup
from .engine import Call, Engine, Operand
from .kinks import Kinks
from .spectra import DECOMPOSITIONS, Spectrum

Observer = Kinks | Spectrum


class Watcher:
    """Kinks spoil only second and higher derivatives, so they are left alone unless `kinks` is set."""

    def __init__(self, engine: Engine, kinks: bool) -> None:
        self.engine = engine
        self.kinks = Kinks(engine)
        self._always: list[Observer] = [self.kinks] if kinks else []
        self._notes: dict[int, tuple[Operand, dict[Observer, Any]]] = {}  # The operand keeps its id in use.
        self._on_memory: dict[int, dict[int, Operand]] = {}

    def knows(self, operand: Operand) -> bool:
        return id(operand) in self._notes

    def note(self, operand: Operand, facts: dict[Observer, Any]) -> None:
        if facts := {observer: fact for observer, fact in facts.items() if fact}:
            self._notes[id(operand)] = operand, facts
            self._on_memory.setdefault(self.engine.memory(operand), {})[id(operand)] = operand
        else:
            self._notes.pop(id(operand), None)

    def facts_of(self, operand: Operand) -> dict[Observer, Any]:
        return self._notes[id(operand)][1] if self.knows(operand) else {}

    def _by_observer(self, operands: Iterable[Operand]) -> dict[Observer, dict[int, Any]]:
        found: dict[Observer, dict[int, Any]] = {}
        for operand in operands:
            for observer, fact in self.facts_of(operand).items():
                found.setdefault(observer, {})[id(operand)] = fact
        return found

    def after(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> Any:
        """What stands for the result of a primitive or a subscript from now on."""
        operands = list(trees.leaves((args, kwargs)))
        if isinstance(result, (tuple, list)):
            self._after_several(function, args, kwargs, result)
            return result
        if not self.engine.is_variable(result):
            return result
        known = self._by_observer(operands)
        facts: dict[Observer, Any] = {}
        for observer in dict.fromkeys([*self._always, *known]):
            result, facts[observer] = observer.after(Call(function, args, kwargs, known.get(observer, {})), result)
        self.note(result, facts)
        return result

    def _after_several(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], results: Any) -> None:
        self.mix(filter(self.engine.is_variable, results), trees.leaves((args, kwargs)))
        record = lookup(function)
        if function in DECOMPOSITIONS and isinstance(record, Primitive) and any(map(self.engine.is_variable, results)):
            spectrum = Spectrum(self.engine, DECOMPOSITIONS[function], record.bind(args, kwargs) or {}, results)
            if self.engine.may_hold(spectrum.is_close):
                for result, fact in zip(results, spectrum.first_facts()):
                    self.note(result, {**self.facts_of(result), spectrum: fact})

    def mix(self, targets: Iterable[Operand], sources: Iterable[Operand]) -> None:
        """Note that the targets now depend on the sources too, in a way that cannot be computed again."""
        sources = list(sources)
        for target in targets:
            known = self._by_observer([target, *sources])
            self.note(target, {observer: observer.mixed(facts.values()) for observer, facts in known.items()})

    def after_write(self, array: Operand, index: Any, value: Operand, sharing: Iterable[Operand]) -> None:
        """`sharing` has other arrays on the same memory. A write of all the elements, as by `/=`, keeps a formula."""
        facts = self.facts_of(value)
        self.mix([array, *sharing, *self._on_memory.pop(self.engine.memory(array), {}).values()], [value])
        if index is ... and facts:
            shape = self.engine.call(np.shape, array)
            self.note(array, {observer: observer.assigned(fact, shape) for observer, fact in facts.items()})

    def forget(self, observers: Iterable[Observer]) -> None:
        gone = set(observers)
        for operand, facts in list(self._notes.values()):
            self.note(operand, {observer: fact for observer, fact in facts.items() if observer not in gone})

    def spectra(self) -> set[Observer]:
        return {observer for _, facts in self._notes.values() for observer in facts} - {self.kinks}
