"""`source`, `ssa` and `explain`. None of them runs the function."""

from __future__ import annotations

import ast
import inspect
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from ..codegen.module import Module
from ..codegen.text import comment, to_text
from ..compiler.cache import program_for
from ..compiler.derivatives import Pair
from ..dynamic.instrument import RUN, rewritten
from ..errors import NotStatic, SourceError, UnsupportedError
from ..frontend.guesses import plausible_arguments
from ..ir import types as ir_types
from ..ir.nodes import Function
from ..ir.printer import show
from .base import Transformed
from .compiled import compiled_gradient
from .differentiable import Differentiable
from .matrices import Hessian, HessianProduct, Jacobian
from .options import Options, positional
from .report import report
from .reverse import Gradient


class _Compiled(NamedTuple):
    primal: Function
    module: Module
    pair: Pair | None


def source(df: Callable[..., Any], /, *args: Any, **kwargs: Any) -> str:
    """The Python text that runs for such arguments. With none, the text for plausible ones, for reading."""
    note, compiled = _compiled(df, args, kwargs)
    return _dispatched(df, compiled) if isinstance(compiled, NotStatic) else note + compiled.module.text


def ssa(df: Callable[..., Any], /, *args: Any, **kwargs: Any) -> str:
    """The SSA program behind `source`, as text."""
    note, compiled = _compiled(df, args, kwargs)
    if isinstance(compiled, NotStatic):
        raise UnsupportedError(
            f"there is no SSA for this call, whose operations are dispatched at run time: {compiled.reason}",
            compiled.position,
            "Ask for the SSA of the functions that it calls, or read ast2grad.source.",
        )
    return note + "\n".join(map(show, compiled.pair.functions if compiled.pair else [compiled.primal]))


def explain(df: Callable[..., Any], /, *args: Any, **kwargs: Any) -> str:
    """For each line of the user's source: whether it is differentiated, what it saves, and how it runs."""
    note, compiled = _compiled(df, args, kwargs)
    if not isinstance(compiled, NotStatic):
        return note + report(*compiled)
    place = f"{compiled.position.render()}\n" if compiled.position else ""
    return (
        f"{_innermost(df).__name__} is not compiled as a whole: {compiled.reason}.\n{place}"
        "Its lines run in NumPy, and each operation on a differentiated value saves what its rule reads.\n"
        "The functions that it calls are compiled where they can be, so move its hot loops into those.\n"
    )


def _compiled(df: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[str, _Compiled | NotStatic]:
    """A note on the types that were assumed, and what was generated, or else the reason that there is none."""
    if args or kwargs:
        return "", _for_call(df, args, kwargs)
    outcome: _Compiled | NotStatic = NotStatic("the types of its arguments are not known")
    for guess in plausible_arguments(_innermost(df), bound=_is_bound(df)):
        values = tuple(guess.values())
        outcome = _for_call(df, (values[0], *values) if isinstance(df, HessianProduct) else values, {})
        if not isinstance(outcome, NotStatic):
            assumed = ", ".join(f"{name}: {ir_types.of(value)}" for name, value in guess.items())
            return f"# For {assumed}. Pass arguments to see the text for theirs.\n" * bool(guess), outcome
    return "", outcome


def _for_call(df: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Compiled | NotStatic:
    if isinstance(df, Differentiable):
        return _primal(df, args, kwargs)
    if isinstance(df, HessianProduct):
        df, args = Hessian(df.function, 0, df.options, ""), (args[0], *args[2:])
    if isinstance(df, Jacobian):
        df = Gradient(df.differentiated(), df.argnums, df.options, with_value=False, sum_outputs=True)
    if not isinstance(df, Gradient):
        df = Gradient(df, 0, Options(), with_value=False)
    chosen, args, kwargs = positional(df.function, df.argnums, args, kwargs)
    found = compiled_gradient(df.function, df.wanted, chosen, df.options.backend, args, kwargs, df.params)
    return (
        found if isinstance(found, NotStatic) else _Compiled(found[0].program.function, found[0].module, found[0].pair)
    )


def _primal(df: Differentiable, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Compiled | NotStatic:
    found, backend = program_for(df.function, args, kwargs), df.options.backend
    if found is None:
        return NotStatic("the function is not plain Python")
    program = found[0]
    module = program.primal(backend)
    return module if isinstance(module, NotStatic) else _Compiled(program.function, module, None)


def _layers(function: Any) -> list[Any]:
    """`function`, and each callable inside it down to a plain function."""
    if isinstance(function, Transformed):
        inner = function.function
    elif isinstance(function, types.FunctionType):
        return [function]
    else:
        inner = getattr(function, "__func__", None) or getattr(function, "func", None) or function.__call__
        if not inspect.ismethod(inner) and not isinstance(inner, (types.FunctionType, Transformed)):
            raise SourceError(f"{function!r} is not written in Python, so it has no generated source")
    return [function, *_layers(inner)]


def _innermost(function: Any) -> types.FunctionType:
    innermost: types.FunctionType = _layers(function)[-1]
    return innermost


def _is_bound(function: Any) -> bool:
    return any(map(inspect.ismethod, _layers(function)))


def _dispatched(df: Any, refusal: NotStatic) -> str:
    function = _innermost(df)
    definition = rewritten(function)
    definition.name = f"{function.__name__.strip('<>')}_forward"
    place = f" (line {refusal.position.line}, in {refusal.position.function})" if refusal.position else ""
    notes = [
        f"This function is not compiled as a whole: {refusal.reason}{place}.",
        f"Each operation goes through {RUN}, which records it. Each call that does compile is one step on that tape,",
        "made by its own generated pair. The backward pass takes the steps in reverse.",
    ]
    return to_text(ast.Module([*map(comment, notes), definition], []))
