"""A value and its gradient by one call of one kernel, where the whole of a pair can be machine code."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..analysis.aliases import Aliases
from ..autodiff.checkpointing import ensembles
from ..codegen.module import Module
from ..ir.nodes import Function
from ..native.callbacks import observe_once
from ..native.kernel import Kernel
from ..native.outline import has_large_array, smallest_worthwhile
from ..native.signals import GiveUp, Retry
from ..native.undoing import Restartable, current
from ..native.whole import keeps_checkpoints_of_every_pass, whole_module
from ..optimize.marks import holds_nan
from .derivatives import Pair, definitions_for, module_for, runnable
from .program import compiling

Outcome = tuple[Any, Any] | None


class WholeGradient:
    """A call gives `(result, gradients)`, or None if it has changed nothing and leaves the work to NumPy."""

    def __init__(self, pair: Pair, seeds: Sequence[object], module: Module, kernel: Kernel, is_hasty: bool) -> None:
        self.pair, self.seeds, self.module, self.kernel = pair, seeds, module, kernel
        self._running: tuple[Module | None, bool] = module, is_hasty
        self._smallest = smallest_worthwhile(kernel.function)
        self._restartable = Restartable(kernel.__name__, self._attempt, self._in_numpy, may_be_rejected=is_hasty)

    def __call__(self, inputs: Sequence[object]) -> Outcome:
        return self._restartable(*inputs) if has_large_array(inputs, self._smallest) else None

    @np.errstate(all="ignore")
    def _attempt(self, *inputs: object) -> Outcome:
        module, is_hasty = self._running
        if module is None:
            raise GiveUp
        result, gradients = module.functions[0](*inputs, *self.seeds)
        if is_hasty and holds_nan(gradients):  # Nothing was saved, so from now on the guards are there from the start.
            with compiling:
                guarded = whole_module(*_runnable(self.pair, guarded=True)[0])
            self._running = guarded and guarded[0], False
            raise Retry
        return result, gradients

    def _in_numpy(self, *inputs: object) -> Outcome:
        """What the kernel has printed or logged must not be repeated, and the pair knows nothing of that."""
        if not current.get().answers:
            return None
        forward, backward = self._replaying
        result, saved = forward(*inputs)
        with np.errstate(all="ignore"):
            return result, backward(saved, *self.seeds)

    @functools.cached_property
    def _replaying(self) -> list[Callable[..., Any]]:
        functions = _runnable(self.pair, guarded=True)[0]
        observe_once(functions[0])
        return module_for("numpy", *functions).functions


def _runnable(pair: Pair, guarded: bool) -> tuple[tuple[Function, Function], bool]:
    first, second = pair.functions
    backward, is_hasty = runnable(second, guarded)
    functions = runnable(first)[0], backward
    definitions_for(functions)
    return functions, is_hasty


def whole_gradient(primal: Function, pair: Pair, seeds: Sequence[object]) -> WholeGradient | None:
    if pair.checkpoint and ensembles(primal.body, Aliases(primal.body)):
        inner = Pair(primal, pair.inputs, pair.outputs, pair.backend, checkpoint=True, skips_ensembles=True)
        if (found := _whole(inner, seeds)) and not keeps_checkpoints_of_every_pass(found.kernel.function):
            return found
    return _whole(pair, seeds)


def _whole(pair: Pair, seeds: Sequence[object]) -> WholeGradient | None:
    functions, is_hasty = _runnable(pair, guarded=False)
    found = whole_module(*functions)
    return WholeGradient(pair, seeds, *found, is_hasty) if found else None
