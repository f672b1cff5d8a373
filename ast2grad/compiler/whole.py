"""A value and its gradient by one call of one kernel, where the whole of a pair can be machine code."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..analysis.aliases import Aliases
from ..codegen.module import Module
from ..codegen.native.fitting import has_loop
from ..codegen.native.kernel import Chain, Restartable
from ..codegen.native.signals import GiveUp, Retry
from ..codegen.native.whole import whole_module
from ..ir.nodes import calls_in, is_mutable
from ..optimize.marks import holds_nan
from .derivatives import Pair, runnable
from .program import compiling


class WholeGradient:
    """A call gives `(result, gradients)`, or None if it has changed nothing and leaves the work to NumPy."""

    def __init__(self, pair: Pair, seeds: Sequence[Any], module: Module, is_hasty: bool) -> None:
        self.pair, self.seeds, self.module = pair, seeds, module
        self._running: tuple[Module | None, bool] = module, is_hasty
        body = pair.functions[0].body
        aliases = Aliases(body)
        written = [k for k, param in enumerate(body.params) if is_mutable(param) and aliases.is_written(param)]
        self._has_loop = has_loop(body.ops)
        self._restartable = Restartable(self._attempt, lambda: lambda *_: None, lambda args: [args[k] for k in written])

    def __call__(self, inputs: Sequence[Any]) -> tuple[Any, Any] | None:
        return self._restartable(*inputs) if self._has_loop or Chain.pays(inputs) else None

    @np.errstate(all="ignore")
    def _attempt(self, *inputs: Any) -> tuple[Any, Any]:
        module, is_hasty = self._running
        if module is None:
            raise GiveUp
        result, gradients = module.functions[0](*inputs, *self.seeds)
        if is_hasty and holds_nan(gradients):  # Nothing was saved, so from now on the guards are there from the start.
            with compiling:
                self._running = _generated(self.pair, guarded=True)
            raise Retry
        return result, gradients


def _generated(pair: Pair, guarded: bool) -> tuple[Module | None, bool]:
    first, second = pair.functions
    backward, is_hasty = runnable(second, guarded)
    return whole_module(runnable(first)[0], backward), is_hasty


def whole_gradient(pair: Pair, seeds: Sequence[Any]) -> WholeGradient | None:
    if calls_in(pair.functions[0]):
        return None
    module, is_hasty = _generated(pair, guarded=False)
    return WholeGradient(pair, seeds, module, is_hasty) if module else None
