"""`grad`, `value_and_grad` and `vjp` on a mesh."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import nests, trees
from ..codegen.module import with_users_lines
from ..dynamic import cotangents
from ..errors import Ast2GradError, NotStatic, UnsupportedError
from ..interception import intercepted
from ..ir import types
from ..ir.nodes import type_of
from ..transforms import reverse
from ..transforms.base import definition_of
from ..transforms.options import Argnums, arranged
from .arrays import Sharded, Spec, branches, fingerprint, map_sharded, sharded_in
from .mesh import Claim, channel_of
from .programs import Call, Match, RankGradient
from .routes import Place

_SAME_VALUES = (
    "What is not Sharded must be the same on every rank: seed generators and layers alike, or broadcast it.\n"
    "Wrap a rank's own piece in parallel.Sharded."
)
_warned: dict[Any, Any] = {}


def gradient(call: Call, argnums: Argnums) -> Any:
    with channel_of(call.options.mesh).together():
        run = _begin(call)
        return call.request.with_result(run.result, arranged(argnums, *run.pull(None)))


def vjp(call: Call, argnums: Argnums) -> tuple[Any, ...]:
    with channel_of(call.options.mesh).together():
        run = _begin(call, is_kept=True)
    out, *aux = run.result if call.request.has_aux else (run.result,)
    return out, Pullback(run, trees.frozen(out), argnums), *aux


class Pullback:
    """Maps a cotangent of the whole output, which every rank gives, to those of the arguments."""

    def __init__(self, run: _Split | _Whole, out: Any, argnums: Argnums) -> None:
        self._run, self._out, self._argnums = run, out, argnums

    @intercepted
    def __call__(self, d_out: Any) -> Any:
        call = self._run.call
        with (channel := channel_of(call.options.mesh)).together():
            d_out = map_sharded(Sharded.gather, d_out)
            channel.agree(_claims_on_tree(call, "d_out", d_out), definition_of(call.function))
            given = {path: d for path, _, d in cotangents.matched(self._out, d_out, "the cotangent d_out")}
            seeds = trees.mirror(self._out, lambda path, _: given.get(path))
            return arranged(None if self._argnums is None else "all", *self._run.pull((seeds,)))


def _begin(call: Call, is_kept: bool = False) -> _Split | _Whole:
    """Compile, make sure that all the ranks are making one call, and run the forward pass."""
    channel, position = channel_of(call.options.mesh), definition_of(call.function)
    match = call.match()
    claims = [Claim("the function", getattr(call.function, "__name__", type(call.function).__name__))]
    claims += (
        _claims_on_inputs(match)
        if isinstance(match, Match)
        else _claims_on_tree(call, "args", (*call.args, call.kwargs))
    )
    try:
        compiled = match.on(Place(channel.size, channel.rank, channel)) if isinstance(match, Match) else match
    except Ast2GradError:  # If the shapes differ, that is the fault to name.
        channel.agree([*claims, Claim("the communication", "an error")], position)
        raise
    settings = [x for x in (*call.args, *call.kwargs.values()) if x is None or type(x) in (str, bool)]
    claims.append(Claim("the call's settings", repr((*settings, call.chosen))))
    channel.agree([*claims, Claim("the communication", getattr(compiled, "schedule", "whole arrays"))], position)
    if isinstance(match, Match) and isinstance(compiled, RankGradient):
        inputs = tuple(_own(call, match.specs[k]).local if k in match.specs else x for k, x in enumerate(match.inputs))
        if not match.program.has_separate_memory(inputs):
            raise UnsupportedError(
                "on a mesh, an array that is written to cannot share memory with another",
                position,
                "Pass a copy of one of them.",
            )
        return _Split(call, compiled, inputs, is_kept)
    assert isinstance(compiled, NotStatic)
    return _Whole(call, compiled, is_kept)


def _own(call: Call, array: Spec) -> Sharded:
    if not isinstance(array, Sharded):
        raise Ast2GradError("a Spec has no elements, so it can only be planned with", definition_of(call.function))
    if channel_of(array.mesh) is not channel_of(call.options.mesh):
        raise Ast2GradError("a Sharded array belongs to another mesh than the call", definition_of(call.function))
    return array


class _Split:
    """A call whose work is split."""

    def __init__(self, call: Call, compiled: RankGradient, inputs: tuple[Any, ...], is_kept: bool) -> None:
        self.call, self._compiled = call, compiled
        pieces = [
            map_sharded(lambda x: _own(call, x).local, x) if i in call.chosen else None for i, x in enumerate(call.args)
        ]
        self._args = tuple(map(trees.frozen, pieces) if is_kept else pieces)
        self._sharded = [dict(sharded_in(call.args[i])) for i in call.chosen]
        self._params = call.params and map_sharded(lambda x: _own(call, x).local, dict(call.params))
        try:
            self.result, self._saved = compiled.forward(*inputs)
        except Exception as error:
            with_users_lines(error)
            raise
        self._is_kept = is_kept
        if is_kept:
            theirs = [x for x in nests.leaves((inputs, self.result)) if isinstance(x, np.ndarray)]
            self._saved = nests.map_leaves(lambda x: _apart(x, theirs), self._saved)
            self._zeros = [cotangents.zeros_for(x) for x in nests.leaves(self.result)]

    def pull(self, d_out: tuple[Any] | None) -> tuple[Any, Any]:
        compiled = self._compiled
        seeds = compiled.ones(self.result) if d_out is None else self._seeds(list(nests.leaves(d_out)))
        saved = compiled.pair.rewound(self._saved) if self._is_kept else self._saved
        try:
            by_argument, by_name = compiled.pull(saved, seeds, self._args, self._params)
        except Exception as error:
            with_users_lines(error)
            raise
        return _in_layouts(self.call, self._sharded, by_argument, by_name, Sharded._with_local)

    def _seeds(self, given: list[Any]) -> list[Any]:
        def seed(k: int) -> Any:
            kind = types.adjoint(type_of(self._compiled.program.results[k]))
            d = self._zeros[k] if given[k] is None else given[k]
            return np.array(d if kind.may_be("c") else np.real(d), kind.dtype)[()]

        return list(map(seed, self._compiled.outputs))


def _apart(value: Any, theirs: list[np.ndarray]) -> Any:
    is_shared = isinstance(value, np.ndarray) and any(np.may_share_memory(value, other) for other in theirs)
    return value.copy() if is_shared else value


class _Whole:
    """A call that the compiler declines. Every rank gathers the arguments, and does all the work."""

    def __init__(self, call: Call, refusal: NotStatic, is_kept: bool) -> None:
        self.call, self._sharded = call, [dict(sharded_in(call.args[i])) for i in call.chosen]
        if call.options.mesh.size > 1 and (place := refusal.position or definition_of(call.function)):
            message = f"every rank gathers the arguments and does all the work, because {refusal.reason}"
            warnings.warn_explicit(message, UserWarning, place.filename, place.line, registry=_warned)
        gathered: dict[Sharded, np.ndarray] = {}

        def whole(array: Sharded) -> np.ndarray:
            return gathered[array] if array in gathered else gathered.setdefault(array, _own(call, array).gather())

        args, kwargs, params = (map_sharded(whole, each) for each in (call.args, call.kwargs, call.params))
        options, request = dataclasses.replace(call.options, mesh=None), call.request
        argnums, has_aux = call.chosen, request.has_aux
        if is_kept:
            out, self._pullback, *aux = reverse.vjp(
                call.function, *args, argnums=argnums, has_aux=has_aux, params=params, **vars(options)
            )
            self.result = (out, *aux) if has_aux else out
        else:
            self.result, self._pulled = reverse.Gradient(
                call.function,
                argnums,
                options,
                with_value=True,
                has_aux=has_aux,
                sum_outputs=request.sum_outputs,
                params=params,
            )(*args, **kwargs)
        for array, values in gathered.items():  # The function may have written to them.
            if not np.array_equal(piece := array._piece_of(values), array.local, equal_nan=True):
                array.local[...] = piece

    def pull(self, d_out: tuple[Any] | None) -> tuple[Any, Any]:
        call = self.call
        pulled = self._pulled if d_out is None else self._pullback(*d_out)
        # What the function read or drew is out of sight, so its outcome is compared instead.
        channel_of(call.options.mesh).agree(_claims_on_tree(call, "the gradient", pulled), definition_of(call.function))
        by_argument, by_name = (pulled, None) if call.params is None else pulled
        return _in_layouts(call, self._sharded, by_argument, by_name, lambda x, d: x._with_local(x._piece_of(d).copy()))


def _in_layouts(
    call: Call, sharded: list[dict[trees.Path, Any]], by_argument: Any, by_name: Any, wrap: Callable[[Any, Any], Any]
) -> tuple[Any, Any]:
    """The gradients, with a Sharded one for each Sharded variable."""

    def mirrored(d: Any, arrays: dict[trees.Path, Any]) -> Any:
        return (
            trees.mirror(d, lambda path, x: wrap(arrays[path], x) if path in arrays and x is not None else x)
            if arrays
            else d
        )

    return tuple(map(mirrored, by_argument, sharded)), by_name and mirrored(
        by_name, dict(sharded_in(dict(call.params or {})))
    )


# What the ranks must agree on


def _claims_on_inputs(match: Match) -> list[Claim]:
    named = [
        (param.name, match.specs.get(k, x))
        for k, (param, x) in enumerate(zip(match.program.function.body.params, match.inputs))
    ]
    return _claims(match.call, named)


def _claims_on_tree(call: Call, name: str, tree: Any) -> list[Claim]:
    leaves = trees.walk(tree, split=branches)
    named = [
        (name + "".join(f"[{key!r}]" for key in path), x)
        for path, x in leaves
        if isinstance(x, Spec) or trees.is_number(x)
    ]
    return _claims(call, named)


def _claims(call: Call, named: list[tuple[str, Any]]) -> list[Claim]:
    """The shapes come first, since different shapes have different values too."""
    mesh, shapes, values = call.options.mesh, [], []
    for name, x in named if mesh.size > 1 else ():
        topic = f"the value of {name}"
        if isinstance(x, Sharded):
            shapes.append(Claim(name, x._described()))
            if mesh.compare_values and len(peers := x._copies()) > 1 and channel_of(x.mesh) is channel_of(mesh):
                values.append(
                    Claim(
                        topic, fingerprint(x.local), peers, "Ranks that hold the same piece must hold the same values."
                    )
                )
        elif isinstance(x, np.ndarray):
            shapes.append(Claim(name, f"shape {x.shape} of {x.dtype}", None, _SAME_VALUES))
            values += [Claim(topic, fingerprint(x), None, _SAME_VALUES)] if mesh.compare_values else []
        elif isinstance(x, np.random.Generator):
            values.append(
                Claim(f"the state of the random generator {name}", repr(x.bit_generator.state), None, _SAME_VALUES)
            )
        elif mesh.compare_values or not trees.is_floating(x):
            values.append(Claim(topic, repr(x), None, _SAME_VALUES))
    return shapes + values
