"""From a function in SSA to its derivatives as running Python."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from .. import runtime
from ..analysis.aliases import Aliases
from ..autodiff.batching import with_quick_maps
from ..autodiff.checkpointing import replay, segment
from ..autodiff.forward import forward
from ..autodiff.preparation import answer_last_questions, choose_forms, settle_variables
from ..autodiff.reverse import reverse
from ..autodiff.singular import watch_singular_points
from ..autodiff.taping import drop_unread, split
from ..codegen.helpers import with_helpers
from ..codegen.module import Module
from ..errors import NotStatic
from ..ir.nodes import Callee, Function, Op, Role, Routine, Value, calls_in, is_list, is_mutable, is_numeric, type_of
from ..optimize import optimize, simplify
from ..optimize.marks import erase_guards, erase_stops
from ..support import trees
from .attachments import erase_attachments, has_attachments


class Generating(abc.ABC):
    """The target of an operation that has generated code of its own: a solver's callback."""

    @abc.abstractmethod
    def on(self, backend: str) -> Generating: ...

    @property
    @abc.abstractmethod
    def module(self) -> Module:
        """What runs."""

    @property
    @abc.abstractmethod
    def marked(self) -> Module:
        """What can be differentiated."""


def callbacks_of(module: Module) -> list[Generating]:
    """Those that a module uses, directly or not."""
    own = [
        x for each in filter(None, [module, module.callees]) for x in each.globals.values() if isinstance(x, Generating)
    ]
    return [each for callback in own for each in (callback, *callbacks_of(callback.marked))]


def runnable(function: Function, guarded: bool = True) -> tuple[Function, bool]:
    """The form of a function that runs, and whether any guarded product became a plain one on the way."""
    function = function.clone()
    is_erased = not guarded and erase_guards(function.body, function.is_backward)
    body = function.body
    is_chosen = choose_forms(body, is_spelt=False) | settle_variables(body)
    if erase_stops(body) | erase_attachments(body) or is_chosen or is_erased:
        optimize(function)
    for op in calls_in(function):
        op.target = replace(op.target, is_guarded=guarded)
        is_erased |= not guarded
    return function, is_erased


def module_for(backend: str, *functions: Function, is_for_reading: bool = False) -> Module:
    """A pair that `is_for_reading` has its large calls as functions of their own, after those given."""
    callees = Module(definitions) if (definitions := definitions_for(functions)) else None
    if callees:
        functions = tuple(function.clone() for function in functions)
        for op in [op for function in functions for op in calls_in(function)]:
            function = callees.globals[op.target.name]
            function.callee, op.target = op.target, function
    if backend == "numpy":
        module = Module(with_helpers(functions) if is_for_reading else functions)
    else:
        from ..native.outline import native_module

        functions = tuple(function.clone() for function in functions)
        for op in [op for function in functions for op in function.body.walk() if isinstance(op.target, Generating)]:
            op.target = op.target.on(backend)
        module = native_module(functions)
    module.callees = callees
    return module


def prepare_routine(routine: Routine) -> None:
    optimize(routine.function)
    aliases = Aliases(routine.function.body)
    aliases.require_supported_writes()
    if any(map(aliases.is_written, routine.function.body.params)) or has_attachments(routine.function.body):
        raise NotStatic("a recursive function writes to an array that it is given, or calls a function with a rule")


def definitions_for(functions: Sequence[Function]) -> list[Function]:
    """The routines that some functions call, directly or not, in the forms that they are called in."""
    found: dict[str, Function] = {}
    pending = list(functions)
    for function in pending:
        for op in calls_in(function):
            if op.target.name not in found:
                found[op.target.name] = _definition(op.target)
                pending.append(found[op.target.name])
    return list(found.values())


def _definition(callee: Callee) -> Function:
    routine = callee.routine
    if callee not in routine.definitions:
        outputs = [k for k, is_floating in enumerate(routine.are_floating) if is_floating]
        if callee.is_guarded is not None:
            made = {callee: runnable(_definition(replace(callee, is_guarded=None)), callee.is_guarded)[0]}
        elif callee.role is Role.PLAIN:
            made = {callee: routine.function}
        elif callee.role is Role.TANGENT:
            made = {callee: with_tangents(routine.function, callee.active, outputs)}
        else:
            pair = _repeatable(Pair(routine.function, callee.active, outputs, "numpy", into_shadows=True))
            made = {replace(callee, role=role): each for role, each in zip((Role.FORWARD, Role.BACKWARD), pair)}
        routine.definitions.update({key: replace(function, name=key.name) for key, function in made.items()})
    return routine.definitions[callee]


def _repeatable(pair: Pair) -> tuple[Function, Function]:
    """A routine's pair. Nobody else can rewind its tapes, so the backward function leaves them as they are."""
    first, second = pair.functions
    pushes = [op for op in first.body.walk() if op.target is list.append and op.args[0].type.is_tape]
    for op in pushes:
        tape = op.args[0]
        if not any(outer.is_loop for outer in op.block.enclosing()):
            tape.type.is_single, tape.name = True, tape.name.removesuffix("_stack")
    for tape, param in zip(first.body.yields[0][-1], second.body.params):
        param.name = tape.name
    if len(gradients := second.body.yields[0]) == 1:
        second.body.yields = list(gradients)
    tapes = [value for value in second.body.params if is_list(value) and not value.type.is_single]
    copies = {tape: Value(tape.type, tape.name) for tape in tapes}
    second.body.substitute(dict(copies))
    second.body.set_ops(
        [*(Op(list.copy, (tape,), results=[copies[tape]], has_effect=True) for tape in tapes), *second.body.ops]
    )
    return first, second


def _make_final(function: Function, inputs: Sequence[int], outputs: Sequence[int]) -> None:
    body, leaves = function.body, list(trees.leaves(function.body.yields))
    if answer_last_questions(body, [body.params[k] for k in inputs], [leaves[k] for k in outputs]):
        optimize(function)


class Pair:
    """A forward and a backward function. `inputs` and `outputs` number parameters and leaves of the result.

    `forward(*params)` gives `(result, saved)`, and `backward(saved, *cotangents)` a gradient per input. With
    `into_shadows` it takes the input arrays' shadows as well, and adds to those instead. `volatile` says that those
    arrays may be written to between the two passes.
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
        volatile: bool = False,
        is_nested: bool = False,
        skips_ensembles: bool = False,
    ) -> None:
        joint = with_quick_maps(function, vectorises=backend == "numpy")
        if not is_nested:
            _make_final(joint, inputs, outputs)
        watch_singular_points(joint.body, [joint.body.params[k] for k in inputs], kinks=is_nested)
        stretches = segment(joint.body, skips_ensembles) if checkpoint else []
        results = list(trees.leaves(joint.body.yields))
        reverse(joint, [joint.body.params[k] for k in inputs], [results[k] for k in outputs], into_shadows)
        simplify(joint)
        replay(joint, stretches)
        # A tape copies what is saved of an input if that is written to later, so only the parts needed are saved.
        self.functions = split(joint, list(filter(is_mutable, joint.body.params)) if volatile else [])
        optimize(self.functions[1])
        drop_unread(*self.functions)
        optimize(self.functions[0])
        self.inputs, self.outputs, self.guarded = inputs, outputs, guarded
        self.backend, self.into_shadows, self.checkpoint = backend, into_shadows, checkpoint
        saved = self.functions[1].body.params[: self.functions[1].saved]
        self._stacks = [k for k, value in enumerate(saved) if is_list(value)]

    def to_read_again(self) -> Module:
        """The text that the next order of derivative parses. It has all its guards and marks."""
        return module_for("numpy", *self.functions)

    @functools.cached_property
    def running(self) -> tuple[Module, bool]:
        """The text that runs, and whether its backward function lacks guards.

        Without them it is quicker and reads better, but gives NaN where a discarded value has an infinite slope. The
        caller then asks `careful_backward`. A `guarded` pair keeps them from the start.
        """
        first, second = self.functions
        backward, is_hasty = runnable(second, guarded=self.guarded)
        return module_for(self.backend, runnable(first)[0], backward, is_for_reading=True), is_hasty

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
    if places is None:
        places = [k for k, leaf in enumerate(trees.leaves(function.body.yields)) if may_be_floating(leaf)]
    function = with_tangents(with_quick_maps(function, vectorises=backend == "numpy"), inputs, places)
    return Pushforward(function, primal_module(function, backend))


def with_tangents(
    function: Function, inputs: Sequence[int], places: Sequence[int], is_nested: bool = False
) -> Function:
    function = function.clone()
    if not is_nested:
        _make_final(function, inputs, places)
    watch_singular_points(function.body, [function.body.params[k] for k in inputs], kinks=is_nested)
    leaves = list(trees.leaves(function.body.yields))
    forward(function, [function.body.params[k] for k in inputs], [leaves[k] for k in places])
    optimize(function)
    return function


def may_be_floating(operand: object) -> bool:
    return is_numeric(operand) and bool(type_of(operand).may_be("fc"))


def primal_module(function: Function, backend: str) -> Module:
    return module_for(backend, runnable(with_quick_maps(function, vectorises=backend == "numpy"))[0])


def hasty_module(function: Function, backend: str) -> Module | None:
    """None unless it has guarded quotients. The guard of a product costs less than looking for a NaN afterwards."""
    if not any(op.target in (runtime.over, runtime.over_pole) for op in function.body.walk()):
        return None
    hasty, lacks_guards = runnable(with_quick_maps(function, vectorises=backend == "numpy"), guarded=False)
    return module_for(backend, hasty) if lacks_guards else None
