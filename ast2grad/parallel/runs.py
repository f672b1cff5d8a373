"""Running a call on every rank: split if it compiles, and whole if not."""

from __future__ import annotations

import contextlib
import dataclasses
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ..codegen.module import with_users_lines
from ..errors import Ast2GradError, NotStatic, UnsupportedError
from ..ir import types
from ..ir.nodes import type_of
from ..support import trees
from ..transforms import reverse
from ..transforms.mapping import maps_on
from .arrays import Sharded, Spec, map_sharded, sharded_in
from .channel import Claim, channel_of
from .claims import claims_on, claims_on_tree
from .programs import Call, Match, RankGradient

T = TypeVar("T")

_warned: dict[Any, Any] = {}


def begin(call: Call, kind: type = RankGradient, more: Iterable[Claim] = ()) -> tuple[Any, tuple[Any, ...]] | NotStatic:
    """Compile, and make sure that all the ranks are making one call. The result has this rank's inputs."""
    mesh, channel = call.mesh, channel_of(call.mesh)
    match = call.match()
    claims = [Claim("the function", getattr(call.function, "__name__", type(call.function).__name__))]
    if isinstance(match, Match):
        params = match.program.function.body.params
        claims += claims_on(mesh, [(params[k].name, match.specs.get(k, x)) for k, x in enumerate(match.inputs)])
    else:
        claims += claims_on_tree(mesh, "args", (*call.args, call.kwargs))
    settings = [x for x in (*call.args, *call.kwargs.values()) if x is None or type(x) in (str, bool)]
    claims += [*more, Claim("the call's settings", repr((*settings, call.chosen)))]
    try:
        compiled = match.on(call.place, kind) if isinstance(match, Match) else match
    except Ast2GradError:  # If the shapes differ, that is the fault to name.
        channel.agree([*claims, Claim("the communication", "an error")], call.position)
        raise
    channel.agree([*claims, Claim("the communication", getattr(compiled, "schedule", "whole arrays"))], call.position)
    if isinstance(compiled, NotStatic):
        return compiled
    assert isinstance(match, Match)
    inputs = tuple(own(call, match.specs[k]).local if k in match.specs else x for k, x in enumerate(match.inputs))
    if not match.program.has_separate_memory(inputs):
        reason = "on a mesh, an array that is written to cannot share memory with another"
        raise UnsupportedError(reason, call.position, "Pass a copy of one of them.")
    return compiled, inputs


def own(call: Call, array: Spec) -> Sharded:
    if not isinstance(array, Sharded):
        raise Ast2GradError("a Spec has no elements, so it can only be planned with", call.position)
    if channel_of(array.mesh) is not channel_of(call.mesh):
        raise Ast2GradError("a Sharded array belongs to another mesh than the call", call.position)
    return array


def generated(function: Callable[..., Any], *args: object) -> Any:
    try:
        return function(*args)
    except Exception as error:
        with_users_lines(error)
        raise


def forward_pass(call: Call, is_kept: bool) -> Split | Whole:
    """A run that `is_kept` can be pulled back many times, and owns what that reads."""
    found = begin(call)
    return Whole(call, found, is_kept) if isinstance(found, NotStatic) else Split(call, *found, is_kept)


class _Run:
    result: Any

    def __init__(self, call: Call) -> None:
        self.call = call
        self._sharded = [dict(sharded_in(tree)) for tree in (*(call.args[i] for i in call.chosen), call.params)]

    def _in_layouts(self, by_argument: Any, by_name: Any, wrap: Callable[[Sharded, Any], Sharded]) -> tuple[Any, Any]:
        """The gradients, with a Sharded one for each Sharded variable."""

        def mirrored(d: object, arrays: dict[trees.Path, Sharded]) -> object:
            def at(path: trees.Path, leaf: object) -> object:
                return wrap(arrays[path], leaf) if path in arrays and leaf is not None else leaf

            return trees.mirror(d, at) if arrays else d

        *by_argument, by_name = map(mirrored, (*by_argument, by_name), self._sharded)
        return tuple(by_argument), by_name


class Split(_Run):
    def __init__(self, call: Call, compiled: RankGradient, inputs: tuple[Any, ...], is_kept: bool) -> None:
        super().__init__(call)
        chosen = [x if i in call.chosen else None for i, x in enumerate(call.args)]
        pieces = map_sharded(lambda x: own(call, x).local, (*chosen, call.params))
        self._pieces = tuple(map(trees.frozen, pieces)) if is_kept else pieces
        self._compiled = compiled
        self.result, self._saved = generated(compiled.forward, *inputs)
        if is_kept:
            theirs = [x for x in trees.leaves((inputs, self.result)) if isinstance(x, np.ndarray)]
            self._saved = trees.map_leaves(lambda x: _apart(x, theirs), self._saved)

    def pull(self, *d_out: object) -> tuple[Any, Any]:
        """The gradients of the arguments and of the parameters, for a cotangent or else for ones."""
        compiled, saved = self._compiled, self._saved
        if d_out:
            given, leaves = list(trees.leaves(d_out)), list(trees.leaves(self.result))
            seeds = [
                as_derivative(given[k], compiled.program.results[k], np.shape(leaves[k])) for k in compiled.outputs
            ]
            saved = compiled.pair.rewound(saved)
        else:
            seeds = compiled.ones(self.result)
        by_argument, by_name = generated(compiled.gradients, saved, seeds, self._pieces[:-1], self._pieces[-1])
        return self._in_layouts(by_argument, by_name, Sharded._with_local)


def as_derivative(d: ArrayLike | None, operand: object, shape: tuple[int, ...]) -> np.ndarray | np.generic:
    """A fresh tangent or cotangent, of the type that generated code expects for `operand`. None stands for zeros."""
    kind = types.adjoint(type_of(operand))
    if d is None:
        return np.zeros(shape, kind.dtype)[()]
    return np.array(d if kind.may_be("c") else np.real(d), kind.dtype)[()]


def _apart(value: Any, theirs: list[np.ndarray]) -> Any:
    is_shared = isinstance(value, np.ndarray) and any(np.may_share_memory(value, other) for other in theirs)
    return value.copy() if is_shared else value


class Gathered:
    """The whole arguments of a call that the compiler declines. Every rank then does all the work outside any map."""

    def __init__(self, call: Call, refusal: NotStatic) -> None:
        self._call, self._refusal, self._arrays = call, refusal, dict[Sharded, np.ndarray]()
        self.args, self.kwargs = map_sharded(self.whole, (call.args, call.kwargs))
        if any(array not in self._arrays for _, array in sharded_in(call.params)):
            reason = f"a Sharded array in params= needs a function that compiles, but {refusal.reason}"
            raise UnsupportedError(reason, refusal.position or call.position, "Pass it as an argument too.")
        self.params = map_sharded(self.whole, call.params)
        self.options = dataclasses.replace(call.options, mesh=None)

    def whole(self, array: Sharded) -> np.ndarray:
        if array not in self._arrays:
            self._arrays[array] = own(self._call, array).gather()
        return self._arrays[array]

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Around the call itself. Only that can tell whether it has a map to spread."""
        call, channel = self._call, channel_of(self._call.mesh)
        maps = channel.maps
        with maps_on(call.mesh):
            yield
        if channel.size > 1 and channel.maps == maps and (place := self._refusal.position or call.position):
            message = f"every rank gathers the arguments and does all the work, because {self._refusal.reason}"
            warnings.warn_explicit(message, UserWarning, place.filename, place.line, registry=_warned)
        for array, values in self._arrays.items():
            if not np.array_equal(piece := array._piece_of(values), array.local, equal_nan=True):
                array.local[...] = piece

    def agreed(self, name: str, outcome: T) -> Any:
        """What the function read or drew is out of sight, so the ranks compare what came of it."""
        mesh = self._call.mesh
        channel_of(mesh).agree(claims_on_tree(mesh, name, outcome), self._call.position)
        return outcome


class Whole(_Run):
    def __init__(self, call: Call, refusal: NotStatic, is_kept: bool) -> None:
        super().__init__(call)
        self._gathered = whole = Gathered(call, refusal)
        settings: dict[str, Any] = {"argnums": call.chosen, "has_aux": call.request.has_aux, "params": whole.params}
        settings |= vars(whole.options)
        with whole.running():
            if is_kept:
                out, self._pullback, *aux = reverse.vjp(call.function, *whole.args, **settings)
                self.result = (out, *aux) if aux else out
            elif not call.chosen and call.params is None and call.request.sum_outputs:
                self.result, self._pulled = whole.agreed("the result", call.function(*whole.args, **whole.kwargs)), ()
            else:
                step = reverse.value_and_grad(call.function, sum_outputs=call.request.sum_outputs, **settings)
                self.result, self._pulled = step(*whole.args, **whole.kwargs)

    def pull(self, *d_out: Any) -> tuple[Any, Any]:
        pulled = self._gathered.agreed("the gradient", self._pullback(*d_out) if d_out else self._pulled)
        by_argument, by_name = (pulled, None) if self.call.params is None else pulled
        return self._in_layouts(by_argument, by_name, lambda x, d: x._with_local(x._piece_of(d).copy()))
