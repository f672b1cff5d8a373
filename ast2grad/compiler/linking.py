"""A program as one step of a computation that the interpreter holds together."""

from __future__ import annotations

import functools
from collections.abc import Callable

from .. import marks
from ..analysis.activity import Activity, number_type
from ..analysis.aliases import Aliases
from ..analysis.effects import base_of, is_slice
from ..codegen.module import Module
from ..ir.nodes import Function, Value, is_list, is_mutable, values_in
from ..support import trees
from .derivatives import Pair, Pushforward, primal_module, pushforward
from .program import Program


class Link:
    """The code for a program when the inputs at `tracked` are differentiated.

    It returns the tuple that the program's `assemble` takes. The items at `outputs` have derivatives, as do the inputs
    at `active`, which are the tracked ones and those that tracked values are written to.
    """

    def __init__(self, program: Program, tracked: tuple[int, ...], backend: str, checkpoint: bool) -> None:
        self.backend, self._checkpoint = backend, checkpoint
        self.function: Function = program.function.clone()
        body = self.function.body
        leaves = list(trees.leaves(body.yields))
        values = tuple(leaves[k] for k in program.assembled)
        body.yields = [values]
        self._aliases = Aliases(body)
        activity = Activity(self._aliases, [body.params[k] for k in tracked], [])
        self.written = [
            k for k in program.written if _is_floating(body.params[k]) and activity.is_varied(body.params[k])
        ]
        self.outputs = [k for k, x in enumerate(values) if activity.is_varied(x) and _has_own_derivative(x)]
        self._reached: dict[tuple[bool, ...], set[int]] = {}
        self.active = tuple(sorted({*tracked, *self.written}))
        self.active = tuple(sorted({*self.reached((True,) * len(self.outputs + self.written)), *self.written}))
        self.has_derivative = bool(self.outputs or self.written)
        is_shadowed = {
            k: is_mutable(body.params[k]) and bool(getattr(body.params[k].type, "ndim", 0)) for k in self.active
        }
        self.shadowed = [k for k in self.active if is_shadowed[k]]
        self.by_value = [k for k in self.active if not is_shadowed[k]]
        self.stop = program.stop
        self.has_stops = any(op.target is marks.stop_gradient for op in body.walk())
        self.has_lists = any(map(is_list, (*body.params, *values)))
        self.has_arrays = any(map(is_mutable, (*body.params, *values)))
        # Plain products are quicker, but the shadows must be copied first in case they give a NaN.
        self._guarded = bool(self.shadowed) and not program.has_loop

    @functools.cached_property
    def primal(self) -> Module:
        return primal_module(self.function, self.backend)

    @functools.cached_property
    def pair(self) -> Pair:
        return Pair(
            self.function, self.active, self.outputs, self.backend, True, self._checkpoint, self._guarded, volatile=True
        )

    @functools.cached_property
    def pushforward(self) -> Pushforward:
        return pushforward(self.function, self.active, self.backend, self.outputs)

    def runner(self, is_reverse: bool) -> Callable[..., object]:
        """The generated function that runs first."""
        if not self.has_derivative:
            return self.primal.functions[0]
        return (self.pair.running[0] if is_reverse else self.pushforward.module).functions[0]

    def reached(self, are_seeded: tuple[bool, ...]) -> set[int]:
        """The inputs that get a derivative, given which of the outputs, and then of the written inputs, have one."""
        if are_seeded not in self._reached:
            body = self.function.body
            ends = [*(body.yields[0][k] for k in self.outputs), *(body.params[k] for k in self.written)]
            seeded = [value for value, is_seeded in zip(ends, are_seeded) if is_seeded]
            activity = Activity(self._aliases, [body.params[k] for k in self.active], values_in(seeded))
            self._reached[are_seeded] = {k for k in self.active if body.params[k] in activity}
        return self._reached[are_seeded]


def _is_floating(value: Value) -> bool:
    kind = number_type(value)
    return kind is not None and kind.may_be("fc")


def _has_own_derivative(value: Value) -> bool:
    """A slice of an input has the same slice of that input's."""
    root = value
    while is_slice(root):
        root = base_of(root) or root
    return _is_floating(value) and (is_list(value) or root is value or root.op is not None)
