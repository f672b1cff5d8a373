"""From a function in SSA to its derivatives as running Python."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..autodiff.checkpointing import replay, segment
from ..autodiff.forward import forward
from ..autodiff.reverse import reverse
from ..autodiff.taping import split
from ..codegen.module import Module
from ..errors import NotStatic
from ..ir.nodes import Function, is_list, is_mutable, is_numeric, type_of
from ..optimize import optimize, simplify
from ..optimize.marks import erase_guards, erase_stops
from ..support import trees
from .attachments import erase_attachments, has_attachments


def runnable(function: Function, guarded: bool = True) -> tuple[Function, bool]:
    """The form of a function that runs, and whether any guarded product became a plain one on the way."""
    function = function.clone()
    is_erased = not guarded and erase_guards(function.body)
    if erase_stops(function.body) | erase_attachments(function.body) or is_erased:
        optimize(function)
    return function, is_erased


def module_for(backend: str, *functions: Function) -> Module:
    if backend == "numpy":
        return Module(functions)
    from ..codegen.native.outline import native_module

    return native_module(functions)


class Pair:
    """A forward and a backward function. `inputs` and `outputs` number parameters and leaves of the result.

    `forward(*params)` gives `(result, saved)`, and `backward(saved, *cotangents)` a gradient per input. With
    `into_shadows` it takes the input arrays' shadows as well, and adds to those instead.
    """

    def __init__(
        self,
        function: Function,
        inputs: Sequence[int],
        outputs: Sequence[int],
        backend: str,
        into_shadows: bool = False,
        checkpoint: bool = False,
        guarded: bool = False,
    ) -> None:
        joint = function.clone()
        stretches = segment(joint.body) if checkpoint else []
        results = list(trees.leaves(joint.body.yields))
        reverse(joint, [joint.body.params[k] for k in inputs], [results[k] for k in outputs], into_shadows)
        simplify(joint)
        replay(joint, stretches)
        # A tape copies what is saved of an input if that is written to later, so only the parts needed are saved.
        self.functions = split(joint, list(filter(is_mutable, joint.body.params)) if into_shadows else [])
        for each in self.functions:
            optimize(each)
        self.inputs, self.outputs, self.guarded = inputs, outputs, guarded
        self.backend, self.into_shadows, self.checkpoint = backend, into_shadows, checkpoint
        saved = self.functions[1].body.params[: self.functions[1].saved]
        self._stacks = [k for k, value in enumerate(saved) if is_list(value)]

    def to_read_again(self) -> Module:
        """The text that the next order of derivative parses. It has all its guards and marks."""
        return Module(self.functions)

    @functools.cached_property
    def running(self) -> tuple[Module, bool]:
        """The text that runs, and whether its backward function lacks guards.

        Without them it is quicker and reads better, but gives NaN where a discarded value has an infinite slope. The
        caller then asks `careful_backward`. A `guarded` pair keeps them from the start.
        """
        first, second = self.functions
        backward, is_hasty = runnable(second, guarded=self.guarded)
        return module_for(self.backend, runnable(first)[0], backward), is_hasty

    @functools.cached_property
    def careful_backward(self) -> Callable[..., Any]:
        function: Callable[..., Any] = module_for(self.backend, runnable(self.functions[1])[0]).functions[0]
        return function

    @functools.cached_property
    def followable_backward(self) -> Callable[..., Any]:
        """The backward function as plain NumPy, for a transform to follow at run time."""
        function: Callable[..., Any] = self.to_read_again().functions[1]
        return function

    def rewound(self, saved: tuple[Any, ...], as_lists: bool = False) -> Sequence[Any]:
        """`saved` for one run of the backward function, which empties the stacks that it is given."""
        if not self._stacks:
            return saved
        fresh = list(saved)
        for k in self._stacks:
            fresh[k] = fresh[k].tolist() if as_lists and type(fresh[k]) is not list else fresh[k].copy()
        return fresh


class Pushforward(NamedTuple):
    function: Function
    module: Module


def pushforward(
    function: Function, inputs: Sequence[int], backend: str, places: Sequence[int] | None = None
) -> Pushforward:
    """`f_jvp(*params, *tangents)`, which gives `(result, tangents of its floating leaves)`, or of those at `places`."""
    if has_attachments(function.body):
        raise NotStatic("a user's rule has to be tried, to see that it is linear")
    function = function.clone()
    leaves = list(trees.leaves(function.body.yields))
    outputs = list(filter(may_be_floating, leaves)) if places is None else [leaves[k] for k in places]
    forward(function, [function.body.params[k] for k in inputs], outputs)
    optimize(function)
    return Pushforward(function, primal_module(function, backend))


def may_be_floating(operand: Any) -> bool:
    return is_numeric(operand) and bool(type_of(operand).may_be("fc"))


def primal_module(function: Function, backend: str) -> Module:
    return module_for(backend, runnable(function)[0])
