"""A gradient whose whole function compiles: the generated pair is called directly, with no tape."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from .. import nests, trees
from ..codegen.module import with_users_lines
from ..compiler.cache import program_for
from ..compiler.derivatives import Pair
from ..compiler.nesting import Request
from ..compiler.program import Program
from ..dynamic.cotangents import zeros_for
from ..dynamic.variables import is_variable
from ..errors import NotStatic
from ..ir import types
from ..ir.nodes import is_list, ndim, type_of


class CompiledGradient:
    def __init__(self, program: Program, request: Request, chosen: tuple[int, ...], backend: str) -> None:
        if program.entangled.intersection(chosen):
            raise NotStatic("a differentiated argument holds a method or closure")
        params = program.function.body.params
        places = [
            k
            for k, origin in enumerate(program.origins)
            if origin and origin[0] in chosen and _is_variable(params[k], origin)
        ]
        self.outputs = request.outputs(program.function.body.yields[0])
        self.pair = Pair(program.function, places, self.outputs, backend)
        self.module, self.is_hasty = self.pair.running
        self.forward, self.backward = self.module.functions
        self.request, self.chosen = request, chosen
        self.origins: list[Any] = [program.origins[k] for k in places]
        # Where each chosen argument is itself a variable, nothing has to be mirrored.
        direct = {
            origin[0]: j for j, origin in enumerate(self.origins) if len(origin) == 1 and not is_list(params[places[j]])
        }
        self.direct = (
            [(i, direct[i]) for i in chosen] if direct.keys() == set(chosen) and len(direct) == len(chosen) else None
        )
        results = [program.results[k] for k in self.outputs]
        self.seeds = None if any(map(ndim, results)) else [types.zero(types.adjoint(type_of(x))) + 1 for x in results]

    def __call__(self, inputs: tuple[Any, ...], args: tuple[Any, ...]) -> Any:
        try:
            result, saved = self.forward(*inputs)
            ds = self._pull(saved, self.seeds or self._ones(result))
        except Exception as error:
            with_users_lines(error)
            raise
        if self.direct is not None:
            return self.request.packed(result, tuple([_like(ds[j], args[i]) for i, j in self.direct]))
        return self.request.packed(result, self._mirrored(ds, args))

    def _ones(self, result: Any) -> list[Any]:
        leaves = list(nests.leaves(result))
        return [zeros_for(leaves[k]) + 1 for k in self.outputs]

    @np.errstate(all="ignore")
    def _pull(self, saved: tuple[Any, ...], seeds: list[Any]) -> Any:
        if not self.is_hasty:
            return self.backward(saved, *seeds)
        ds = self.backward(self.pair.rewound(saved), *seeds)
        for d in ds:
            total = d if isinstance(d, float) else np.vdot(d, d)
            if total != total:
                return self.pair.careful_backward(saved, *seeds)
        return ds

    def _mirrored(self, ds: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
        parts = defaultdict(list)
        for (i, *path), d in zip(self.origins, ds):
            path = _without_cycles(args[i], path)
            for key, each in (
                [((*path, k), item) for k, item in enumerate(d)] if type(d) is list else [(tuple(path), d)]
            ):
                parts[i, key].append(each)

        def gradient(i: int) -> Any:
            def at(path: trees.Path, leaf: Any) -> Any:
                if not is_variable(path, leaf):
                    return None
                first, *others = parts.get((i, path)) or [zeros_for(leaf)]
                return _like(sum(others, first.copy() if self.chosen.count(i) > 1 and np.ndim(first) else first), leaf)

            return trees.mirror(args[i], at)

        return tuple(map(gradient, self.chosen))


def _is_variable(value: Any, origin: tuple[Any, ...]) -> bool:
    kind = value.type.element if is_list(value) else value.type
    return isinstance(kind, types.Numeric) and kind.is_always(
        "fciu" if len(origin) == 1 and not is_list(value) else "fc"
    )


def _without_cycles(tree: Any, path: list[Any]) -> list[Any]:
    """The direct way to what `path` reaches, perhaps through references back to an enclosing object."""
    trail = [tree]
    keys: list[Any] = []
    for key in path[:-1]:
        tree = tree[key] if isinstance(tree, (list, tuple, dict)) else getattr(tree, key)
        depth = next((k for k, above in enumerate(trail) if above is tree), None)
        trail, keys = ([*trail, tree], [*keys, key]) if depth is None else (trail[: depth + 1], keys[:depth])
    return keys + path[-1:]


def _like(d: Any, variable: Any) -> Any:
    if type(d) is type(variable):
        return d
    zero = zeros_for(variable)
    return np.array(d, zero.dtype) if isinstance(zero, np.ndarray) else type(zero)(d)


def compiled_gradient(
    function: Any,
    request: Request,
    chosen: tuple[int, ...],
    backend: str,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> tuple[CompiledGradient, tuple[Any, ...]] | NotStatic:
    """The compiled gradient for a call, with its inputs, or the reason that there is none."""
    found = program_for(function, args, kwargs)
    if found is None:
        return NotStatic("the function is not plain Python, or has been called with too many different signatures")
    program, inputs = found
    if program.refusal:
        return program.refusal
    if program.written and not program.has_separate_memory(inputs):
        return NotStatic("an array that is written to shares memory with another")
    gradient = program.product((request, chosen, backend), lambda: CompiledGradient(program, request, chosen, backend))
    return gradient if isinstance(gradient, NotStatic) else (gradient, inputs)
