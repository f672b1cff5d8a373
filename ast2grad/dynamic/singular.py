"""The interpreter's side of `rules.singular`. It has the values, so it watches only from a singular point on."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Iterator

import numpy as np

from ..rules.singular.engine import Operand
from ..rules.singular.kinks import EXTREMES, POWERS, SQUARES
from ..rules.singular.spectra import DECOMPOSITIONS
from ..rules.singular.watching import Watcher
from ..support import trees
from .level import Args, Host, Kwargs, Level
from .memory import root_of
from .reach import Unreachable, reachable
from .tangents import Tangents


class SingularPoints(Unreachable):
    """Only the innermost level watches an operation. The levels around it see what that one makes of it."""

    def __init__(self, run: Host) -> None:
        self._run = weakref.ref(run)
        self._watchers: weakref.WeakKeyDictionary[Level, Watcher] = weakref.WeakKeyDictionary()
        self._diagonals: dict[int, Operand] = {}
        self._has_begun = False
        self._is_busy = False

    @property
    def run(self) -> Host:
        run = self._run()
        assert run is not None
        return run

    def watches(self, level: Level, function: object) -> bool:
        if self._has_begun or function in DECOMPOSITIONS:
            return not self._is_busy
        if level.outer is None or self._is_busy:
            return False
        return function in SQUARES or function in POWERS or function in EXTREMES

    @contextlib.contextmanager
    def _busy(self) -> Iterator[None]:
        self._is_busy = True
        try:
            yield
        finally:
            self._is_busy = False

    def apply(self, level: Level, function: Callable[..., object], args: Args, kwargs: Kwargs) -> object:
        """The result of a primitive or a subscript."""
        if (watcher := self._watchers.get(level)) is None:
            watcher = self._watchers[level] = Watcher(weakref.proxy(self), kinks=level.outer is not None)
        with self._busy():
            result = self.call(function, *args, **kwargs)
            if function is np.diag and np.ndim(args[0]) == 1:
                self._diagonals[id(result)] = result
            with np.errstate(all="ignore"):
                result = watcher.after(function, args, kwargs, result)
        self._has_begun = self._has_begun or any(map(watcher.knows, trees.leaves(result)))
        return result

    def after_write(self, level: Level, array: np.ndarray, index: object, value: object) -> None:
        if not self._has_begun or self._is_busy or (watcher := self._watchers.get(level)) is None:
            return
        root = root_of(array)
        self._diagonals.pop(id(root), None)
        with self._busy():
            watcher.after_write(array, index, value, [root])

    def after_rule(self, level: Level, results: object, *arguments: object) -> None:
        """A user's rule hides how its results depend on its arguments."""
        if self._has_begun and (watcher := self._watchers.get(level)) is not None:
            watcher.mix(filter(trees.is_floating, reachable(results)), reachable(*arguments))

    def are_among(self, level: Level, inputs: object) -> bool:
        """Whether code with these inputs has to be followed one operation at a time."""
        watcher = self._watchers.get(level) if self._has_begun else None
        return watcher is not None and any(map(watcher.knows, trees.leaves(inputs)))

    # The engine

    def call(self, function: Callable[..., object], /, *args: object, **kwargs: object) -> Operand:
        return self.run.call(function, *args, **kwargs)

    def jvp(self, function: Callable[[Operand], Operand], x: Operand, tangent: Operand) -> tuple[Operand, Operand]:
        level = Tangents(self.run)
        try:
            variable, slot = level.variable(x)
            level.contribute(slot, tangent)
            with self.run.inside(level):
                result = function(variable)
            own = level.slot(result)
            return result, own and own.read(level.derive)
        finally:
            level.close()

    def when(self, condition: Operand, compute: Callable[[], Operand], otherwise: Operand) -> Operand:
        return compute() if condition else otherwise

    def may_hold(self, condition: Operand) -> bool:
        return bool(condition)

    def keep(self, operand: Operand) -> Operand:
        return self.call(np.copy, operand) if isinstance(operand, np.ndarray) else operand

    def next_users(self, result: Operand) -> None:
        return None

    def is_dealt_with(self, root: Operand) -> bool:
        return False

    def is_variable(self, result: Operand) -> bool:
        return trees.is_floating(result) and self.run.tracks(result)

    def is_complex(self, operand: Operand) -> bool:
        return np.iscomplexobj(operand)

    def is_diagonal(self, operand: Operand) -> bool:
        if np.ndim(operand) != 2 or (self.run.tracks(operand) and id(operand) not in self._diagonals):
            return False
        return np.array_equal(operand, np.diag(np.diagonal(operand)))

    def lengths(self, operand: Operand) -> tuple[int, ...]:
        return np.shape(operand)

    def memory(self, operand: Operand) -> int:
        return id(root_of(operand) if isinstance(operand, np.ndarray) else operand)
