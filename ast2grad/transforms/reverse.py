"""`grad`, `value_and_grad` and `vjp`."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from typing import Any, overload

import numpy as np

from ..compiler.cache import known_program
from ..compiler.nesting import Derived, Request
from ..compiler.program import Counts
from ..dynamic import cotangents, links
from ..dynamic.interpreter import ambient
from ..dynamic.nonfinite import is_detecting
from ..errors import Ast2GradError, NotStatic
from ..frontend.lowering import Lowering
from ..frontend.lowering.handlers import handles
from ..support import trees
from ..support.interception import intercepted
from . import advice
from .base import P, R, Transformed, definition_of
from .compiled import CompiledGradient, compiled_gradient
from .named import Params
from .options import Argnums, Options, arranged, on_mesh, positional
from .recorded import Recorded, plain


class Gradient(Transformed):
    """The gradient of a function, with or without its value."""

    _last: CompiledGradient | None = None  # Tried first, since most callers repeat one signature.

    def __init__(
        self,
        function: Callable[..., Any],
        argnums: Argnums,
        options: Options,
        *,
        with_value: bool,
        has_aux: bool = False,
        sum_outputs: bool = False,
        params: Params = None,
    ) -> None:
        super().__init__(function, options, "value_and_grad" if with_value else "grad")
        self.argnums, self.params = argnums, params
        hashable = tuple(argnums) if isinstance(argnums, list) else argnums
        self.wanted = Request(hashable, with_value, has_aux, sum_outputs, options.checkpoint)  # type: ignore[arg-type]
        if params is None and argnums is not None and options.mode == "source":
            self.request = self.wanted

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        last = self._last
        if last is not None and ambient() is None and (inputs := last.fits(self.function, args, kwargs)) is not None:
            return last.run(inputs, args)
        return self._dispatch(*args, **kwargs)

    @intercepted
    def _dispatch(self, /, *args: object, **kwargs: object) -> object:
        count = len(args)
        chosen, args, kwargs = positional(self.function, self.argnums, args, kwargs)
        if parallel := on_mesh(self.options):
            return parallel.gradient(self, (chosen, args, kwargs))
        if (self.request or (self.params is not None and self.options.mode == "source")) and not is_detecting():
            run = ambient()
            if run is None or run.level is None:
                found = compiled_gradient(
                    self.function, self.wanted, chosen, self.options.backend, args, kwargs, self.params
                )
                if type(found) is tuple:
                    if self.params is None and len(args) == count and found[0].is_settled and not found[0].advice:
                        self._last = found[0]
                    if (result := self._timed(*found, args)) is not NotImplemented:
                        return result
            elif self.request and (result := links.call(run.level, self, (args, kwargs))) is not NotImplemented:
                return result
        program = None if self.options.mode != "source" else known_program(self.function, args, kwargs)
        start, compiles = time.perf_counter(), Counts.compiles
        recorded = Recorded(self.function, args, kwargs, chosen, self.params, self.options)
        try:
            value = split_aux(self.function, recorded.result)[0] if self.wanted.has_aux else recorded.result
            if not self.wanted.sum_outputs:
                require_scalar(self.function, value)
            gradient = arranged(self.argnums, *recorded.pull(cotangents.ones(value)))
            if program and recorded.tape.outer is None:
                program.history = history = recorded.tape.history
                seconds = time.perf_counter() - start if Counts.compiles == compiles else 0.0
                advice.after_linked(self.function, self.options, history, seconds)
            return self.wanted.with_result(plain(recorded.tape, recorded.result), gradient)
        finally:
            recorded.tape.close()

    def _timed(self, gradient: CompiledGradient, inputs: tuple[Any, ...], args: tuple[Any, ...]) -> object:
        """The first call does not count, since it may be the one that compiles a kernel."""
        start = time.perf_counter()
        result = gradient.run(inputs, args, self.params)
        if gradient.has_run and gradient.advice and time.perf_counter() - start > advice.NOTICEABLE:
            advice.warn(self.function, gradient.advice)
        gradient.has_run = True
        return result


def split_aux(function: Callable[..., Any], result: object) -> tuple[Any, Any]:
    if not isinstance(result, (tuple, list)) or len(result) != 2:
        raise Ast2GradError(
            f"has_aux needs a pair (value, aux), but the function's result is {cotangents.describe(result)}",
            definition_of(function),
        )
    return result[0], result[1]


def require_scalar(function: Callable[..., Any], value: Any) -> None:
    if not trees.is_number(value) or np.ndim(value) or np.iscomplexobj(value):
        raise Ast2GradError(
            f"a gradient needs a real scalar output, but the function's result is {cotangents.describe(value)}",
            definition_of(function),
            "Pass sum_outputs=True to differentiate the sum of the outputs, or use jacobian or vjp.",
        )


@overload
def grad(
    f: Callable[P, Any],
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    sum_outputs: bool = False,
    params: Params = None,
    **options: object,
) -> Callable[P, Any]: ...
@overload
def grad(
    f: None = None,
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    sum_outputs: bool = False,
    params: Params = None,
    **options: object,
) -> Callable[[Callable[P, Any]], Callable[P, Any]]: ...
def grad(
    f: Callable[..., Any] | None = None,
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    sum_outputs: bool = False,
    params: Params = None,
    **options: object,
) -> Any:
    """A function that gives the gradient of `f`, which must return a real scalar.

    - `argnums`: an int for one gradient; a tuple or `"all"` for a tuple of them.
    - `has_aux`: `f` returns `(value, aux)`, and the result is `(gradient, aux)`.
    - `sum_outputs`: differentiate the sum of every element of every output.
    - `params`: a dict of arrays that `f` reads from elsewhere. The result is `(argument_gradients, {name: gradient})`,
      or just that dict with `argnums=None`.

    The other options are `backend`, `checkpoint`, `strict`, `mode` and `mesh`.
    """
    settings: dict[str, Any] = {"has_aux": has_aux, "sum_outputs": sum_outputs, "params": params}
    if f is None:
        return functools.partial(grad, argnums=argnums, **settings, **options)
    return Gradient(f, argnums, Options.of(f, options), with_value=False, **settings)


@overload
def value_and_grad(
    f: Callable[P, R],
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    sum_outputs: bool = False,
    params: Params = None,
    **options: object,
) -> Callable[P, tuple[R, Any]]: ...
@overload
def value_and_grad(
    f: None = None,
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    sum_outputs: bool = False,
    params: Params = None,
    **options: object,
) -> Callable[[Callable[P, R]], Callable[P, tuple[R, Any]]]: ...
def value_and_grad(
    f: Callable[..., Any] | None = None,
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    sum_outputs: bool = False,
    params: Params = None,
    **options: object,
) -> Any:
    """A function that gives `(value, gradient)`, or `((value, aux), gradient)` with `has_aux`.

    It calls `f` once. The options are those of `grad`.
    """
    settings: dict[str, Any] = {"has_aux": has_aux, "sum_outputs": sum_outputs, "params": params}
    if f is None:
        return functools.partial(value_and_grad, argnums=argnums, **settings, **options)
    return Gradient(f, argnums, Options.of(f, options), with_value=True, **settings)


@handles(grad, value_and_grad)
def _in_compiled_code(
    low: Lowering, function: object, f: object, argnums: Any = 0, *, has_aux: Any = False, sum_outputs: Any = False
) -> Derived:
    argnums, has_aux, sum_outputs = low.fixed((argnums, has_aux, sum_outputs))
    if argnums is None:
        raise NotStatic("a gradient is taken in no argument")
    return Derived(f, Request(argnums, function is value_and_grad, has_aux, sum_outputs))


class Pullback:
    """Maps a cotangent of the output to those of the arguments. It owns what it reads."""

    def __init__(self, recorded: Recorded, out: object, argnums: Argnums, inputs: object) -> None:
        recorded.tape.release_all()
        self.recorded, self.argnums = recorded, argnums
        self.out = trees.map_numbers(
            lambda leaf: leaf.view() if isinstance(leaf, np.ndarray) else leaf, trees.frozen(out)
        )
        self.inputs = inputs  # So that an enclosing transform sees what a call to this depends on.

    @intercepted
    def __call__(self, d_out: object) -> Any:
        pulled = self.recorded.pull(cotangents.paired(self.out, d_out, "the cotangent d_out"))
        return arranged(None if self.argnums is None else "all", *pulled)


@intercepted
def vjp(
    f: Callable[..., Any],
    *args: object,
    argnums: Argnums = "all",
    has_aux: bool = False,
    params: Params = None,
    **options: object,
) -> tuple[Any, ...]:
    """`(out, pullback)`, then `aux` if asked. `pullback(d_out)` gives a tuple with one gradient per argnum.

    `d_out` has the structure of `out`. The pullback can be called many times, even after the arguments have changed.
    The options are those of `grad`.
    """
    chosen, args, kwargs = positional(f, argnums, args, {})
    settings = Options.of(f, options)
    if parallel := on_mesh(settings):
        return parallel.vjp(f, settings, (chosen, args, kwargs), argnums, has_aux, params)
    recorded = Recorded(f, args, kwargs, chosen, params, settings)
    out, *aux = split_aux(f, recorded.result) if has_aux else (recorded.result,)
    return plain(recorded.tape, out), Pullback(recorded, out, argnums, (f, args)), *plain(recorded.tape, aux)
