"""`source`, `ssa` and `explain`. None of them runs the function."""

from __future__ import annotations

import ast
import inspect
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..codegen.module import Module
from ..codegen.text import comment, to_text
from ..compiler.cache import known_program, program_for
from ..compiler.derivatives import Pair, Pushforward
from ..compiler.linking import Link
from ..compiler.program import Program
from ..display.text import Source, Ssa, Text
from ..dynamic.history import History
from ..errors import NotStatic, SourceError, UnsupportedError
from ..frontend.guesses import plausible_arguments
from ..frontend.source import definition_text
from ..ir import types as ir_types
from ..ir.nodes import Function
from ..ir.printer import show
from ..support.origin import is_library_file
from .base import layers
from .compiled import compiled_gradient
from .differentiable import Differentiable
from .forward import jvp
from .matrices import Hessian, Jacobian
from .named import is_plain_variable
from .options import Options, on_mesh, positional
from .products import HessianProduct
from .report import report, report_of_regions
from .reverse import Gradient

_IN_REGIONS = "The interpreter runs that line, and compiles the regions between such lines for the types that arrive."


class _Compiled(NamedTuple):
    primal: Function
    module: Module
    pair: Pair | None
    pushforward: Pushforward | None = None  # What runs, where that is forward mode.


def source(df: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Source:
    """The Python text that runs for such arguments. With none, the text for plausible ones, for reading.

    `source(jvp, f, args, tangents)` gives the forward-mode text.
    """
    note, compiled = _compiled(df, args, kwargs)
    df = args[0] if df is jvp else df
    if isinstance(compiled, NotStatic):
        return Source(_in_regions(df, compiled, _history(df, args, kwargs)), _original(df, None))
    return Source(note + _text_of((compiled.pushforward or compiled).module), _original(df, compiled.primal))


def _text_of(module: Module) -> str:
    return module.shown + (f"\n\n{module.callees.text}" if module.callees else "")


def ssa(df: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Ssa:
    """The SSA program behind `source`, as text. Its `graph()` draws it."""
    note, compiled = _compiled(df, args, kwargs)
    if isinstance(compiled, NotStatic):
        raise UnsupportedError(
            f"there is no SSA for this call, which does not compile as a whole: {compiled.reason}",
            compiled.position,
            "Ask for the SSA of the functions that it calls, or read ast2grad.source.",
        )
    functions = compiled.pair.functions if compiled.pair else [compiled.primal]
    functions = [compiled.pushforward.function] if compiled.pushforward else functions
    return Ssa(note + "\n".join(map(show, functions)), functions)


def explain(df: Callable[..., Any], /, *args: Any, **kwargs: Any) -> str:
    """For each line of the user's source: whether it is differentiated, what it saves, and how it runs."""
    if df is jvp:
        raise UnsupportedError("forward mode saves nothing, so there is nothing to explain", remedy="Read its source.")
    note, compiled = _compiled(df, args, kwargs)
    if not isinstance(compiled, NotStatic):
        return Text(note + report(compiled.primal, compiled.module, compiled.pair))
    place = f"{compiled.position.render()}\n" if compiled.position else ""
    head = f"{_innermost(df).__name__} is not compiled as a whole: {compiled.reason}.\n{place}"
    if (history := _history(df, args, kwargs)) is None:
        return Text(f"{head}{_IN_REGIONS} Call it once with such arguments, and this report will list them.\n")
    return Text(head + report_of_regions(history))


def _history(df: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> History | None:
    """What the last call with such arguments was made of."""
    gradient = as_gradient(df)
    program = (
        known_program(gradient.function, *positional(gradient.function, gradient.argnums, args, kwargs)[1:])
        if args or kwargs
        else None
    )
    return program.history if program else None  # type: ignore[return-value]


def _compiled(df: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[str, _Compiled | NotStatic]:
    """A note on the types that were assumed, and what was generated, or else the reason that there is none."""
    if df is jvp:
        return "", _for_jvp(*args, **kwargs)
    if args or kwargs:
        return "", _for_call(df, args, kwargs)
    outcome: _Compiled | NotStatic = NotStatic("the types of its arguments are not known")
    for guess in plausible_arguments(_innermost(df), bound=any(map(inspect.ismethod, layers(df)))):
        values = tuple(guess.values())
        outcome = _for_call(df, (values[0], *values) if isinstance(df, HessianProduct) else values, {})
        if not isinstance(outcome, NotStatic):
            assumed = ", ".join(f"{name}: {ir_types.of(value)}" for name, value in guess.items())
            return f"# For {assumed}. Pass arguments to see the text for theirs.\n" * bool(guess), outcome
    return "", outcome


def as_gradient(df: Any) -> Gradient:
    """The gradient whose generated pair `df` runs."""
    if isinstance(df, HessianProduct):
        df = Hessian(df.function, 0, df.options, "")
    if isinstance(df, Jacobian):
        return Gradient(df.differentiated(), df.argnums, df.options, with_value=False, sum_outputs=True)
    return df if isinstance(df, Gradient) else Gradient(df, 0, Options(), with_value=False)


def _for_call(df: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Compiled | NotStatic:
    if isinstance(df, Differentiable):
        return _primal(df, args, kwargs)
    is_product = isinstance(df, HessianProduct)
    df, args = as_gradient(df), (args[0], *args[2:]) if is_product else args
    chosen, args, kwargs = positional(df.function, df.argnums, args, kwargs)
    if parallel := on_mesh(df.options):
        own = parallel.compiled(df, (chosen, args, kwargs))
        return own if isinstance(own, NotStatic) else _Compiled(own.program.function, own.module, own.pair)
    found = compiled_gradient(df.function, df.wanted, chosen, df.options.backend, args, kwargs, df.params)
    if isinstance(found, NotStatic):
        return found
    gradient, places = found[0], tuple(found[0].pair.inputs)
    program, forward = gradient.program, None
    if is_product and program.is_pure and not program.written:
        forward = program.pushforward(places, df.options.backend)
    elif is_product:
        forward = _linked_pushforward(program, places, df.options)
    return _Compiled(
        gradient.program.function, gradient.module, gradient.pair, forward if type(forward) is Pushforward else None
    )


def _for_jvp(f: Any, args: Sequence[Any], tangents: Sequence[Any], **options: Any) -> _Compiled | NotStatic:
    if (found := program_for(f, tuple(args), {})) is None or found[0].refusal:
        return (found and found[0].refusal) or NotStatic("the function is not plain Python")
    program, chosen = found[0], tuple(i for i, tangent in enumerate(tangents) if tangent is not None)
    places = tuple(k for k in range(len(program.origins)) if is_plain_variable(program, k, chosen))
    forward = _linked_pushforward(program, places, Options.of(f, options))
    return forward if isinstance(forward, NotStatic) else _Compiled(program.function, forward.module, None, forward)


def _linked_pushforward(program: Program, places: tuple[int, ...], options: Options) -> Pushforward | NotStatic:
    key = Pushforward, places, options.backend
    return program.link_refusal or program.product(
        key, lambda: Link(program, places, options.backend, False).pushforward
    )


def _primal(df: Differentiable, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Compiled | NotStatic:
    found, backend = program_for(df.function, args, kwargs), df.options.backend
    if found is None:
        return NotStatic("the function is not plain Python")
    program = found[0]
    module = program.primal(backend)
    return module if isinstance(module, NotStatic) else _Compiled(program.function, module, None)


def _innermost(function: Any) -> types.FunctionType:
    *_, innermost = layers(function)
    if not isinstance(innermost, types.FunctionType):
        raise SourceError(f"{innermost!r} is not written in Python, so it has no generated source")
    return innermost


def _original(df: Any, primal: Function | None) -> str:
    """The text of the user's function, and of each of theirs that was inlined into it."""
    *_, innermost = layers(df)
    code = getattr(innermost, "__code__", None)
    places = {(code.co_filename, code.co_name, code.co_firstlineno): None} if code else {}
    for op in primal.body.walk() if primal else ():
        for each in reversed(list(op.position.chain())) if op.position else ():
            if not is_library_file(each.filename):
                places[each.filename, each.function, each.line] = None
    return "\n".join(dict.fromkeys(filter(None, (definition_text(*place) for place in places))))


def _in_regions(df: Any, refusal: NotStatic, history: History | None) -> str:
    function = _innermost(df)
    place = f" (line {refusal.position.line}, in {refusal.position.function})" if refusal.position else ""
    notes = [f"This function is not compiled as a whole: {refusal.reason}{place}.", _IN_REGIONS]
    notes.append(
        "Those of its last call follow it." if history else "Call it once with such arguments to see them here."
    )
    head = to_text(ast.Module(list(map(comment, notes)), []))
    own = definition_text(function.__code__.co_filename, function.__code__.co_name, function.__code__.co_firstlineno)
    texts = [_text_of(link.pair.running[0]) for link in (history.runs if history else ())]
    return "\n\n".join([head + own, *texts])
