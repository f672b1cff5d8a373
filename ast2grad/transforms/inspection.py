"""`source`, `ssa` and `explain`. None of them has any of the function's effects."""

from __future__ import annotations

import inspect
import re
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..codegen.module import Module
from ..codegen.text import comment
from ..compiler.cache import known_program
from ..compiler.derivatives import callbacks_of
from ..display.text import Source, Ssa, Text
from ..dynamic.history import History
from ..errors import NotStatic, SourceError, UnsupportedError
from ..frontend.guesses import plausible_arguments
from ..frontend.source import definition_text
from ..ir import types as ir_types
from ..ir.nodes import Function
from ..ir.printer import show
from ..support import axes, trees
from ..support.origin import is_library_file
from .base import layers
from .forward import jvp
from .listing import Listing, as_gradient, line_of, of_call, of_jvp
from .mapping import Map
from .options import positional
from .products import HessianProduct
from .report import report, report_of_regions

_IN_REGIONS = "The interpreter runs that line, and compiles the regions between such lines for the types that arrive."
_IN_A_LOOP = "vmap calls it for each item, in a loop in Python."
_IMPORT = re.compile(r"^(?:import|from) .*\n+", re.MULTILINE)


def source(df: Callable[..., Any], /, *args: Any, **kwargs: object) -> Source:
    """The Python text that runs for such arguments. With none, the text for plausible ones, for reading.

    `source(jvp, f, args, tangents)` gives the forward-mode text.
    """
    listing = _listing(df, args, kwargs)
    df = args[0] if df is jvp else df
    if isinstance(listing, NotStatic):
        return Source(_in_regions(df, listing, _history(df, args, kwargs)), _original(df, None))
    return Source(
        _comments(listing.notes) + _joined(list(map(_text_of, listing.modules))), _original(df, listing.primal)
    )


def _text_of(module: Module) -> str:
    own = module.shown + (f"\n\n{module.callees.text}" if module.callees else "")
    return _joined([own, *dict.fromkeys(callback.module.shown for callback in callbacks_of(module))])


def _joined(texts: list[str]) -> str:
    """Several modules as one, with their imports at the top."""
    if len(texts) == 1:
        return texts[0]
    imports = dict.fromkeys(f"{line.strip()}\n" for text in texts for line in _IMPORT.findall(text))
    return "\n\n".join(filter(None, ["".join(imports), *(_IMPORT.sub("", text) for text in texts)]))


def _comments(notes: Iterable[str]) -> str:
    return "".join(f"# {comment(note).text}\n" for note in notes)


def ssa(df: Callable[..., Any], /, *args: object, **kwargs: object) -> Ssa:
    """The SSA program behind `source`, as text. Its `graph()` draws it."""
    listing = _listing(df, args, kwargs)
    if isinstance(listing, NotStatic):
        raise UnsupportedError(
            f"there is no SSA for this call, which does not compile as a whole: {listing.reason}",
            listing.position,
            "Ask for the SSA of the functions that it calls, or read ast2grad.source.",
        )
    return Ssa(_comments(listing.notes) + "\n".join(map(show, listing.functions)), listing.functions)


def explain(df: Callable[..., Any], /, *args: object, **kwargs: object) -> str:
    """For each line of the user's source: whether it is differentiated, what it saves, and how it runs."""
    if df is jvp:
        raise UnsupportedError("forward mode saves nothing, so there is nothing to explain", remedy="Read its source.")
    found = _listing(df, args, kwargs)
    if not isinstance(found, NotStatic):
        lines = report(found.primal, found.reported or found.modules, found.pair, found.inputs, found.outputs)
        return Text(_comments(found.notes) + lines)
    place = f"{found.position.render()}\n" if found.position else ""
    head = f"{_innermost(df).__name__} is not compiled as a whole: {found.reason}.\n{place}"
    if isinstance(df, Map):
        return Text(f"{head}{_IN_A_LOOP}\n")
    if (history := _history(df, args, kwargs)) is None:
        return Text(f"{head}{_IN_REGIONS} Call it once with such arguments, and this report will list them.\n")
    return Text(head + report_of_regions(history))


def _history(df: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> History | None:
    """What the last call with such arguments was made of."""
    gradient = as_gradient(df)
    if not (args or kwargs) or isinstance(df, Map):
        return None
    _, args, kwargs = positional(gradient.function, gradient.argnums, args, kwargs)
    program = known_program(gradient.function, args, kwargs)
    return program.history if program else None  # type: ignore[return-value]


def _listing(df: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Listing | NotStatic:
    """What was generated, or else the reason that there is none."""
    if df is jvp:
        return of_jvp(*args, **kwargs)
    if args or kwargs:
        return of_call(df, args, kwargs)
    outcome: Listing | NotStatic = NotStatic("the types of its arguments are not known")
    for guess in plausible_arguments(_innermost(df), bound=any(map(inspect.ismethod, layers(df)))):
        values = _in_batches(df, tuple(guess.values()))
        outcome = of_call(df, (values[0], *values) if isinstance(df, HessianProduct) else values, {}, is_guess=True)
        if not isinstance(outcome, NotStatic):
            assumed = ", ".join(f"{name}: {ir_types.of(value)}" for name, value in zip(guess, values))
            note = [f"For {assumed}. Pass arguments to see the text for theirs."] if guess else []
            return outcome._replace(notes=[*note, *outcome.notes])
    return outcome


def _in_batches(df: Callable[..., Any], values: tuple[Any, ...]) -> tuple[Any, ...]:
    """Arguments for `df`, from those for the function inside its maps."""
    for layer in reversed([layer for layer in layers(df) if isinstance(layer, Map)]):
        if isinstance(layer.in_axes, (tuple, list)):  # It may give an axis to a parameter that has a default.
            values = positional(layer.function, range(len(layer.in_axes)), values, {})[1]
        mapped = axes.matched(layer.in_axes, values, trees.children, str)
        batches = {path: np.stack([leaf] * 2, min(axis, np.ndim(leaf))) for path, leaf, axis in mapped}
        values = axes.replaced(values, batches, trees.children, trees.with_children)
    return values


def _innermost(function: object) -> types.FunctionType:
    *_, innermost = layers(function)
    if not isinstance(innermost, types.FunctionType):
        raise SourceError(f"{innermost!r} is not written in Python, so it has no generated source")
    return innermost


def _original(df: Callable[..., Any], primal: Function | None) -> str:
    """The text of the user's function, and of each of theirs that was inlined into it."""
    *_, innermost = layers(df)
    code = getattr(innermost, "__code__", None)
    places = {(code.co_filename, code.co_name, code.co_firstlineno): None} if code else {}
    for op in primal.body.walk() if primal else ():
        for each in reversed(list(op.position.chain())) if op.position else ():
            if not is_library_file(each.filename):
                places[each.filename, each.function, each.line] = None
    return "\n".join(dict.fromkeys(filter(None, (definition_text(*place) for place in places))))


def _in_regions(df: Callable[..., Any], refusal: NotStatic, history: History | None) -> str:
    function = _innermost(df)
    notes = [f"This function is not compiled as a whole: {refusal.reason}{line_of(refusal.position)}."]
    regions = "Those of its last call follow it." if history else "Call it once with such arguments to see them here."
    notes += [_IN_A_LOOP] if isinstance(df, Map) else [_IN_REGIONS, regions]
    own = definition_text(function.__code__.co_filename, function.__code__.co_name, function.__code__.co_firstlineno)
    texts = [_text_of(link.pair.running[0]) for link in (history.runs if history else ())]
    return "\n\n".join([_comments(notes) + own, *texts])
