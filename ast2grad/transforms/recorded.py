"""One call of a function under a tape, and the gradients that can then be pulled back through it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .. import eager
from ..dynamic import cotangents
from ..dynamic.interpreter import Interpreter, ambient
from ..dynamic.level import Level
from ..dynamic.machine import Machine
from ..dynamic.memory import Slot, Whole
from ..dynamic.tape import Tape
from ..dynamic.variables import Variables
from ..errors import Ast2GradError, refusals_stand
from ..support import trees
from .options import Options


def call_with_variables(
    run: Machine,
    level: Level,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    chosen: tuple[int, ...],
    prepare: Callable[[int, dict[trees.Path, Slot]], None],
    mode: str,
) -> object:
    """Call `function` at `level`. `prepare` gets the slots of each chosen argument first."""
    variables, given = Variables(level), list(args)
    for i in dict.fromkeys(chosen):
        given[i], slots = variables.stand_in(args[i])
        prepare(i, slots)
    level.surroundings = (function, kwargs, [arg for i, arg in enumerate(args) if i not in chosen])
    run.fall_back = eager.fall_back
    try:
        with refusals_stand(), run.inside(level):
            if mode == "eager":
                return eager.run_eagerly(run, function, tuple(given), kwargs)
            return run.call(function, *given, **kwargs)
    finally:
        variables.write_back()


def plain(level: Level, result: object) -> Any:
    """A result as the function itself would have returned it."""
    if level.outer is not None or not any(type(leaf) is Whole for _, leaf in trees.walk(result)):
        return result
    return trees.map_numbers(lambda leaf: int(leaf) if type(leaf) is Whole else leaf, result)


class Recorded:
    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        chosen: tuple[int, ...],
        params: Mapping[str, np.ndarray] | None,
        options: Options,
    ) -> None:
        run = ambient() or Interpreter()
        self.tape = Tape(run, options.backend, options.checkpoint, options.strict)
        self._slots: list[Slot] = []
        self._templates: dict[int, Any] = {}
        self._chosen = chosen
        self._params = None if params is None else {name: self._parameter(name, x) for name, x in params.items()}

        def prepare(i: int, slots: dict[trees.Path, Slot]) -> None:
            self._templates[i] = trees.mirror_variables(args[i], lambda path, _: self._number(slots.get(path)))

        self.result: Any = call_with_variables(run, self.tape, function, args, kwargs, chosen, prepare, options.mode)

    def _number(self, slot: Slot | None) -> int | None:
        if slot is None:
            return None
        self._slots.append(slot)
        return len(self._slots) - 1

    def _parameter(self, name: str, array: object) -> int | None:
        if not isinstance(array, np.ndarray) or not trees.is_floating(array):
            raise Ast2GradError(f"params[{name!r}] must be a floating array, not {type(array).__name__}")
        return self._number(self.tape.track(array))

    @property
    def variables(self) -> list[Any]:
        """Every differentiated number and array, among the parameters and then the chosen arguments."""
        return [slot.value for slot in self._slots]

    def pull_variables(self, seeds: list[tuple[Any, Any]]) -> list[Any]:
        """The gradient of each variable, given pairs of a value and its cotangent."""
        self.tape.attach(ambient() or Interpreter())
        ds = self.tape.sweep(seeds, self._slots)
        return [cotangents.finished(self.tape.derive, d, slot.value) for d, slot in zip(ds, self._slots)]

    def by_argument(self, by_variable: list[Any]) -> tuple[Any, ...]:
        return tuple(_filled(self._templates[i], by_variable) for i in self._chosen)

    def pull(self, seeds: list[tuple[Any, Any]]) -> tuple[tuple[Any, ...], dict[str, Any] | None]:
        """The gradient of each chosen argument, and those of the parameters."""
        ds = self.pull_variables(seeds)
        if self._params is None:
            return self.by_argument(ds), None
        return self.by_argument(ds), {name: ds[number] for name, number in self._params.items() if number is not None}


def _filled(template: object, by_variable: list[Any]) -> object:
    return trees.mirror(template, lambda _, number: None if number is None else by_variable[number])
