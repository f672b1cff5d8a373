"""Jacobians and Hessian products straight from generated code, with no tape.

This serves the usual case, where a function without effects maps real arrays to one real array. Such a function can
be run again unnoticed, so a tall Jacobian can use forward mode. Each entry point gives None for any other call.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..codegen.module import with_users_lines
from ..compiler.cache import program_for
from ..compiler.nesting import Request
from ..compiler.program import Program
from ..dynamic.interpreter import ambient
from ..dynamic.nonfinite import is_detecting
from ..errors import NotStatic
from ..ir.nodes import is_numeric, ndim, type_of
from ..runtime.jacobians import by_columns, by_rows
from .compiled import compiled_gradient
from .options import Options

FORWARD_COST = 2  # Of a column, relative to that of a row.


def jacobian_blocks(
    function: Any, options: Options, chosen: tuple[int, ...], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, list[Any]] | None:
    """The output, and a block for each chosen argument."""
    if (found := _plain_program(function, options, chosen, args, kwargs)) is None:
        return None
    program, inputs, places = found
    if not ndim(program.results[0]):
        return None
    request = Request(chosen, sum_outputs=True, checkpoint=options.checkpoint)
    found_gradient = compiled_gradient(function, request, chosen, options.backend, args, kwargs)
    if isinstance(found_gradient, NotStatic) or (gradient := found_gradient[0]).direct is None:
        return None
    variables = [args[i] for i in chosen]

    def pullback(saved: Any, unit: Any) -> list[Any]:
        ds = gradient.pull(gradient.pair.rewound(saved), [unit])
        return [ds[j] for _, j in gradient.direct or ()]

    try:
        out, saved = gradient.forward(*inputs)
        is_tall = out.size > FORWARD_COST * sum(map(np.size, variables))
        if is_tall and all(pushes := [_pushforward(program, inputs, place, options) for place in places]):
            return out, [by_columns(push, out, x) for push, x in zip(pushes, variables)]
        return out, by_rows(pullback, saved, out, *variables)
    except Exception as error:
        with_users_lines(error)
        raise


def hessian_product(gradient: Any, v: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if type(v) is not np.ndarray or type(x := args[0]) is not np.ndarray or v.shape != x.shape or not v.ndim:
        return None
    found = _plain_program(gradient, gradient.options, (0,), args, kwargs) if v.dtype.kind in "fiu" else None
    if found is None or (push := _pushforward(found[0], found[1], found[2][0], gradient.options)) is None:
        return None
    try:
        return np.array(push(v.astype(x.dtype)), x.dtype)
    except Exception as error:
        with_users_lines(error)
        raise


def _plain_program(
    function: Any, options: Options, chosen: tuple[int, ...], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Program, tuple[Any, ...], list[int]] | None:
    """The program, its inputs, and the place among those of each chosen argument."""
    if ambient() is not None or is_detecting() or options.mode != "source" or options.mesh is not None:
        return None
    found = program_for(function, args, kwargs)
    if found is None or (program := found[0]).refusal or program.written or not program.is_pure:
        return None
    if not chosen or not all((i,) in program.origins for i in chosen):
        return None
    body, places = program.function.body, [program.origins.index((i,)) for i in chosen]
    values = [body.yields[0], *(body.params[k] for k in places)]
    return (*found, places) if all(is_numeric(x) and type_of(x).is_always("f") for x in values) else None


def _pushforward(program: Program, inputs: tuple[Any, ...], place: int, options: Options) -> Any:
    """A function from the tangent of one input to that of the result, if forward mode compiles."""
    if isinstance(found := program.pushforward((place,), options.backend), NotStatic):
        return None
    module = found.module
    return np.errstate(all="ignore")(lambda tangent: module.functions[0](*inputs, tangent)[1][0])
