"""The generated code that a call of a transformed function would run. Finding it has none of the function's effects."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..autodiff.batching import with_quick_maps
from ..codegen.module import Module
from ..compiler.cache import program_for
from ..compiler.derivatives import Pair, Pushforward, module_for, runnable
from ..compiler.linking import Link
from ..compiler.program import Program
from ..compiler.vectors import Sweep
from ..errors import NotStatic, Position
from ..ir.nodes import Function
from .base import Transformed
from .compiled import compiled_gradient
from .differentiable import Differentiable
from .linearised import Linearised
from .mapping import Map
from .matrices import Jacobian
from .named import is_plain_variable
from .options import Options, on_mesh, positional
from .products import HessianProduct
from .reverse import Gradient
from .taped import Call


class Listing(NamedTuple):
    primal: Function
    functions: Sequence[Function]
    modules: Sequence[Module]
    pair: Pair | None = None
    inputs: Sequence[int] = ()  # The places of those that are differentiated,
    outputs: Sequence[int] = ()  # and of the results.
    notes: Sequence[str] = ()
    reported: Sequence[Module] = ()  # Those that `explain` describes, if they are not `modules`.


def as_gradient(df: Callable[..., Any]) -> Gradient:
    """The gradient whose generated pair `df` runs, or would run from a tape."""
    if isinstance(df, HessianProduct):
        inner = Gradient(df.function, 0, df.options, with_value=False)
        return Gradient(inner, 0, df.options, with_value=False, sum_outputs=True)
    if isinstance(df, Jacobian):
        return Gradient(
            df.differentiated(), df.argnums, df.options, with_value=False, has_aux=df.has_aux, sum_outputs=True
        )
    return df if isinstance(df, Gradient) else Gradient(df, 0, Options(), with_value=False)


def of_call(
    df: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], is_guess: bool = False
) -> Listing | NotStatic:
    """Nothing at all is computed from arguments that are a guess."""
    if isinstance(df, (Differentiable, Map)):
        found = _of_value(df if isinstance(df, Map) else df.function, df, args, kwargs)
    elif isinstance(df, Jacobian) and not on_mesh(df.options):
        try:
            found = _of_matrix(df, positional(df.function, df.argnums, args, kwargs), is_guess)
        except NotStatic as refusal:
            if isinstance(found := _of_gradient(df, args, kwargs), Listing):
                found = found._replace(notes=[f"From a tape, one direction at a time, because {refusal.reason}."])
    else:
        found = _of_gradient(df, args, kwargs)
    return _with_maps(found, Options.of(df, {}).backend)


def of_jvp(
    f: Callable[..., Any], args: Sequence[Any], tangents: Sequence[Any], *, has_aux: bool = False, **options: object
) -> Listing | NotStatic:
    """`has_aux` makes no difference to the code."""
    if (found := program_for(f, tuple(args), {})) is None or found[0].refusal:
        return (found and found[0].refusal) or NotStatic("the function is not plain Python")
    program, chosen = found[0], tuple(i for i, tangent in enumerate(tangents) if tangent is not None)
    places = tuple(k for k in range(len(program.origins)) if is_plain_variable(program, k, chosen))
    backend = Options.of(f, options).backend
    if isinstance(forward := _linked_pushforward(program, places, backend), NotStatic):
        return forward
    return _with_maps(Listing(program.function, [forward.function], [forward.module]), backend)


def _linked_pushforward(program: Program, places: tuple[int, ...], backend: str) -> Pushforward | NotStatic:
    key = Pushforward, places, backend
    return program.link_refusal or program.product(key, lambda: Link(program, places, backend, False).pushforward)


def _of_value(
    function: Callable[..., Any], df: Transformed, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Listing | NotStatic:
    backend = df.options.backend
    if (found := program_for(function, args, kwargs, is_final=isinstance(df, Map))) is None:
        return NotStatic("the function is not plain Python")
    program = found[0]
    hasty = program.hasty_primal(backend) if isinstance(df, Map) else None
    if isinstance(module := hasty or program.primal(backend), NotStatic):
        return module
    return Listing(program.function, [with_quick_maps(program.function, backend == "numpy")], [module])


def _of_pair(primal: Function, module: Module, pair: Pair) -> Listing:
    return Listing(primal, pair.functions, [module], pair, pair.inputs, pair.outputs)


def _of_gradient(df: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Listing | NotStatic:
    is_product = isinstance(df, HessianProduct)
    df, args = as_gradient(df), (args[0], *args[2:]) if is_product else args
    chosen, args, kwargs = positional(df.function, df.argnums, args, kwargs)
    if parallel := on_mesh(df.options):
        own = parallel.compiled(df, (chosen, args, kwargs))
        return own if isinstance(own, NotStatic) else _of_pair(own.program.function, own.module, own.pair)
    backend = df.options.backend
    found = compiled_gradient(df.function, df.wanted, chosen, backend, args, kwargs, df.params)
    if isinstance(found, NotStatic):
        return found
    program, places = found[0].program, tuple(found[0].pair.inputs)
    listing = _of_pair(program.function, found[0].module, found[0].pair)
    if not is_product:
        return listing
    is_direct = program.is_pure and not program.written
    forward = program.pushforward(places, backend) if is_direct else _linked_pushforward(program, places, backend)
    if isinstance(forward, NotStatic):
        return listing
    return listing._replace(functions=[forward.function], modules=[forward.module], reported=listing.modules)


def _of_matrix(df: Jacobian, call: Call, is_guess: bool) -> Listing:
    if df.options.mode == "eager":
        raise NotStatic("the mode is eager")
    linearised, counts = Linearised(df.differentiated(), df.options, call, df.has_aux), None
    setup, unit = linearised.setup, "direction" if df.sparse is False else "colour"
    with contextlib.suppress(Exception):  # The function may raise for these values, and its code is still of interest.
        counts = None if is_guess else _counts(df, call, linearised)
    is_tall = setup.forward is not None and linearised.width <= (setup.height or linearised.width)
    columns, rows = counts or ((2, 0) if is_tall else (0, setup.height or 2))
    functions, modules, notes, pair = [], [], [], None

    def add(mode: str, sweep: Sweep, count: int) -> None:
        functions.append(sweep.function)
        modules.append(sweep.module)
        note = f"{mode} mode, {count} {unit}{'s' * (count != 1)}" if counts else f"{mode} mode"
        if sweep.obstacle:
            note += f", one direction at a time because {sweep.obstacle.reason}{line_of(sweep.obstacle.position)}"
        elif counts and count > 1:
            width = linearised.chunk_for(count)
            note += " at once" if width == count else f" in chunks of {width}"
        notes.append(f"{note}.")

    if columns and setup.forward:
        add("Forward", setup.forward, columns)
    if rows or not columns:
        pair = setup.pair
        functions.append(pair.functions[0])
        modules.append(module_for(pair.backend, runnable(pair.functions[0])[0]))
        add("Reverse", setup.backward(is_wide=rows > 1), rows)
    if setup.is_noticeable:
        notes.append("This code is silent, and runs on copies. The function is then called once, for its effects.")
    return Listing(setup.program.function, functions, modules, pair, list(setup.origins), setup.outputs, notes)


def _counts(df: Jacobian, call: Call, linearised: Linearised) -> tuple[int, int]:
    """Of the directions in forward mode, and in reverse mode."""
    if df.sparse is False:
        return (linearised.width, 0) if linearised.is_tall() else (0, linearised.shape()[0])
    from .patterns import full_structure, given_structure, structure_of  # They need SciPy.

    try:
        if df.sparse is True:
            structure = structure_of(Linearised(df.function, df.options, call, df.has_aux), df.order)
        else:
            structure = given_structure(df.sparse)
    except NotStatic as refusal:
        structure = full_structure(df.function, df.options, linearised.shape(), refusal)
    by_columns, by_rows = structure.scheme(linearised.setup.forward is not None)
    return by_columns.width if by_columns else 0, by_rows.width if by_rows else 0


def _with_maps(listing: Listing | NotStatic, backend: str) -> Listing | NotStatic:
    """With a note on each `vmap`, from the outside in."""
    if isinstance(listing, NotStatic):
        return listing
    outcomes: list[tuple[Position | None, str | None]] = []
    with_quick_maps(listing.primal, backend == "numpy", outcomes)
    notes = [
        f"vmap{line_of(position)} {f'stays a loop, because {why}' if why else 'runs on whole arrays'}."
        for position, why in reversed(outcomes)
    ]
    return listing._replace(notes=[*listing.notes, *notes])


def line_of(position: Position | None) -> str:
    return f" (line {position.line}, in {position.function})" if position else ""
