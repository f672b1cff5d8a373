"""A gradient whose whole function compiles: the generated pair is called directly, with no tape."""

from __future__ import annotations

import contextvars
import functools
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..codegen.module import with_users_lines
from ..compiler.cache import MOST_SIGNATURES, is_full, program_for
from ..compiler.derivatives import Pair
from ..compiler.nesting import Request
from ..compiler.program import Counts, Program
from ..compiler.undoing import Undone, undoing
from ..dynamic.cotangents import zeros_for
from ..dynamic.nonfinite import is_detecting
from ..dynamic.variables import is_variable
from ..errors import NotStatic, Position
from ..ir import types
from ..ir.nodes import is_list, ndim, type_of
from ..optimize.marks import holds_nan
from ..rules.registry import version
from ..support import trees
from ..support.origin import public_name
from .advice import Advice, for_compiled
from .base import definition_of
from .named import PARAMS, Named, Params, named_inputs, origins_of, without_cycles
from .options import arranged

_warned: dict[Any, Any] = {}

# NumPy keeps its error state in a context variable, and entering a ready context is far quicker than `np.errstate`.
_QUIET = contextvars.Context()
_QUIET.run(np.seterr, all="ignore")


class CompiledGradient:
    def __init__(self, program: Program, request: Request, chosen: tuple[int, ...], named: Named, backend: str) -> None:
        params, origins = program.function.body.params, origins_of(program, chosen, named)
        places = list(origins)
        self.outputs = request.outputs(program.function.body.yields[0])
        self.pair = Pair(program.function, places, self.outputs, backend, checkpoint=request.checkpoint)
        results = [program.results[k] for k in self.outputs]
        self.seeds = None if any(map(ndim, results)) else [types.zero(types.adjoint(type_of(x))) + 1 for x in results]
        self.whole = None
        if backend != "numpy" and self.seeds:
            from ..compiler.whole import whole_gradient

            self.whole = whole_gradient(program.function, self.pair, self.seeds)
        if self.whole:
            self.pair.backend = "numpy"  # The pair is left with the calls that the kernel gives up.
        module, self.is_hasty = self.pair.running
        self.forward, self.backward = module.functions[:2]
        self.module = self.whole.module if self.whole else module
        self.request, self.chosen, self.has_run = request, chosen, False
        self.program, self.version = program, version()
        self.run = self._speculate if program.is_speculative else self._run
        self.is_settled = not program.holders and not program.is_speculative  # Whether the guard decides all.
        self.origins: list[Any] = list(origins.values())
        # Where each chosen argument is itself a variable, nothing has to be mirrored.
        direct = {
            origin[0]: j for j, origin in enumerate(self.origins) if len(origin) == 1 and not is_list(params[places[j]])
        }
        self.direct = (
            [(i, direct[i]) for i in chosen] if direct.keys() == set(chosen) and len(direct) == len(chosen) else None
        )
        self._only = self.direct[0] if self.direct and type(request.argnums) is int else None

    @functools.cached_property
    def advice(self) -> Advice | None:
        is_plain = self.whole or (self.pair.backend == "numpy" and not self.pair.checkpoint)
        return None if is_plain else for_compiled(self.program.function, self.module, self.pair)

    def fits(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Any, ...] | None:
        """The inputs for another call, if this serves for that too."""
        program = self.program
        inputs = program.guard(function, args, kwargs) if self.version == version() and not is_detecting() else None
        if inputs is None or (program.written and not program.has_separate_memory(inputs)):
            return None
        Counts.hits += 1
        return inputs

    def _speculate(self, inputs: tuple[Any, ...], args: tuple[Any, ...], params: Params = None) -> object:
        """As `_run`, but NotImplemented if the call has been taken back and is left to the interpreter."""
        if "raise" in np.geterr().values():  # Machine code would not raise what a handler is waiting for.
            return NotImplemented
        self.program.runs += 1
        try:
            return undoing(self._run, [inputs[k] for k in self.program.written])(inputs, args, params)
        except Undone:
            self.program.note_failure()
            return NotImplemented

    def _run(self, inputs: tuple[Any, ...], args: tuple[Any, ...], params: Params = None) -> object:
        try:
            if self.whole and (found := self.whole(inputs)):
                result, ds = found
            else:
                result, saved = self.forward(*inputs)
                ds = self.pull(saved, self.seeds or self._ones(result))
        except Exception as error:
            with_users_lines(error)
            raise
        if self._only is not None and params is None:  # The usual case, in which every call of Python counts.
            i, j = self._only
            d, request = ds[j], self.request
            if type(d) is not type(args[i]):
                d = like(d, args[i])
            return request.with_result(result, d) if request.with_value or request.has_aux else d
        if self.direct is not None:
            by_argument = tuple([like(ds[j], args[i]) for i, j in self.direct])
        else:
            by_argument = self._mirrored(ds, args)
        if params is None:
            return self.request.packed(result, by_argument)
        return self.request.with_result(result, arranged(self.request.argnums, by_argument, self._by_name(ds, params)))

    def _ones(self, result: object) -> list[Any]:
        leaves = list(trees.leaves(result))
        return [zeros_for(leaves[k]) + 1 for k in self.outputs]

    def pull(self, saved: Any, seeds: list[Any]) -> Sequence[Any]:
        quietly = _QUIET.copy().run
        if not self.is_hasty:
            return quietly(self.backward, saved, *seeds)
        ds = quietly(self.backward, self.pair.rewound(saved), *seeds)
        return quietly(self.pair.careful_backward, saved, *seeds) if holds_nan(ds) else ds

    def _by_name(self, ds: Sequence[Any], params: Mapping[str, np.ndarray]) -> dict[str, Any]:
        totals: dict[str, Any] = {}
        for (i, *path), d in zip(self.origins, ds):
            if i == PARAMS:
                totals[path[0]] = totals[path[0]] + d if path[0] in totals else d
        return {name: like(totals[name], x) if name in totals else zeros_for(x) for name, x in params.items()}

    def _mirrored(self, ds: Sequence[Any], args: tuple[Any, ...]) -> tuple[Any, ...]:
        parts = defaultdict(list)
        for (i, *path), d in zip(self.origins, ds):
            if i == PARAMS:
                continue
            path = without_cycles(args[i], path)
            if type(d) is list:
                for k, item in enumerate(d):
                    parts[i, (*path, k)].append(item)
            else:
                parts[i, tuple(path)].append(d)

        def gradient(i: int) -> object:
            def at(path: trees.Path, leaf: object) -> object:
                if not is_variable(path, leaf):
                    return None
                first, *others = parts.get((i, path)) or [zeros_for(leaf)]
                return like(sum(others, first.copy() if self.chosen.count(i) > 1 and np.ndim(first) else first), leaf)

            return trees.mirror_variables(args[i], at)

        return tuple(map(gradient, self.chosen))


def like(d: Any, variable: object) -> object:
    if type(d) is type(variable):
        return d
    if type(variable) is float:
        return float(d)
    zero = zeros_for(variable)
    return np.array(d, zero.dtype) if isinstance(zero, np.ndarray) else type(zero)(d)


def compiled_gradient(
    function: Callable[..., Any],
    request: Request,
    chosen: tuple[int, ...],
    backend: str,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    params: Params = None,
    may_gather: bool = True,
) -> tuple[CompiledGradient, tuple[Any, ...]] | NotStatic:
    """The compiled gradient for a call, with its inputs, or the reason that there is none."""
    found = matched(function, chosen, args, kwargs, params, may_gather)
    if isinstance(found, NotStatic):
        return found
    program, inputs, named = found
    key = request, chosen, named, backend
    if program.refusal:
        return program.refusal
    gradient = program.product(key, lambda: CompiledGradient(program, request, chosen, named, backend))
    return gradient if isinstance(gradient, NotStatic) else (gradient, inputs)


def matched(
    function: Callable[..., Any],
    chosen: tuple[int, ...],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    params: Params = None,
    may_gather: bool = True,
) -> tuple[Program, tuple[Any, ...], Named] | NotStatic:
    """The program for a call, its inputs, and which of those are named variables. It may yet change outside objects."""
    found = program_for(function, args, kwargs, may_gather and params is None)
    if found and found[0].gathered.intersection(chosen):
        found = program_for(function, args, kwargs, may_gather=False)
    if found is None and is_full(function):
        reason = f"{public_name(function)} has been called with more than {MOST_SIGNATURES} different signatures"
        message = f"{reason}, so new ones run slowly. Pass what varies as numbers and arrays, not as text or structure."
        place = definition_of(function) or Position("<ast2grad>", "", 0)
        warnings.warn_explicit(message, RuntimeWarning, place.filename, place.line, registry=_warned)
        return NotStatic(reason)
    if found is None:
        return NotStatic("the function is not plain Python")
    program, inputs = found
    if program.refusal and not program.has_plain_result:
        return program.refusal
    if program.written and not program.has_separate_memory(inputs):
        return program.refusal or NotStatic("an array that is written to shares memory with another")
    try:
        named = named_inputs(program, inputs, args, chosen, params) if program.holders or params is not None else ()
    except NotStatic as refusal:
        return program.refusal or refusal
    return program, inputs, named
