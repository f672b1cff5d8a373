"""`jacobian`, `hessian` and `hvp`. Each runs the plain computation once."""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, overload

import numpy as np

from ..compiler.cache import program_for
from ..dynamic import cotangents
from ..dynamic.interpreter import Interpreter, ambient
from ..dynamic.nonfinite import is_detecting
from ..errors import Ast2GradError, UnsupportedError
from ..runtime import adjoint_dtype
from ..runtime.jacobians import units
from ..support import trees
from ..support.interception import intercepted
from . import direct
from .base import P, Transformed, definition_of
from .forward import jvp
from .options import Argnums, Options, arranged, on_mesh, positional
from .recorded import Recorded
from .reverse import Gradient, vjp

Blocks = list[list[Any]]  # For each number or array of the output, one block for each variable.


class Jacobian(Transformed):
    """For each leaf of the output, a gradient whose leaves have the shape `out.shape + x.shape`."""

    def __init__(
        self, function: Callable[..., Any], argnums: Argnums, options: Options, suffix: str, stack: bool = False
    ) -> None:
        super().__init__(function, options, suffix)
        self.argnums, self.stack = argnums, stack

    def differentiated(self) -> Callable[..., Any]:
        return self.function

    @intercepted
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        chosen, args, kwargs = positional(self.function, self.argnums, args, kwargs)
        function = self.differentiated()
        if found := direct.jacobian_blocks(function, self.options, chosen, args, kwargs):
            return _side_by_side(found[1], found[0]) if self.stack else arranged(self.argnums, tuple(found[1]), None)
        if parallel := on_mesh(self.options):
            recorded = parallel.Recorded(function, self.options, (chosen, args, kwargs))
        else:
            recorded = Recorded(function, args, kwargs, chosen, None, self.options)
        try:
            outputs = [leaf for _, leaf in trees.walk(recorded.result) if trees.is_number(leaf)]
            blocks = iter(self._blocks(recorded, outputs))

            def block_row(_: trees.Path, leaf: Any) -> Any:
                if not trees.is_number(leaf):
                    return None
                if self.stack:
                    return _side_by_side(next(blocks), leaf)
                by_argument = recorded.by_argument(next(blocks))
                return by_argument[0] if isinstance(self.argnums, int) else by_argument

            return trees.mirror(recorded.result, block_row)
        finally:
            recorded.tape.close()

    def _blocks(self, recorded: Recorded, outputs: list[Any]) -> Blocks:
        inputs = recorded.variables
        complex_in, complex_out = (any(map(np.iscomplexobj, side)) for side in (inputs, outputs))
        if complex_in and complex_out:
            raise UnsupportedError(
                "a complex output has no single Jacobian in a complex argument",
                definition_of(self.function),
                "Return the real and imaginary parts, or use jvp or vjp.",
            )
        is_tall = sum(map(np.size, outputs)) > direct.FORWARD_COST * sum(map(np.size, inputs))
        is_real = not complex_in and not complex_out
        if is_tall and is_real and not recorded.tape.has_custom_steps:
            return _by_columns(recorded, outputs)
        return [_by_rows(recorded, output) for output in outputs]


class Hessian(Jacobian):
    def differentiated(self) -> Callable[..., Any]:
        return Gradient(self.function, self.argnums, self.options, with_value=False)


def _call(function: Any, *args: Any) -> Any:
    """A call that any enclosing transform follows."""
    run = ambient() or Interpreter()
    return run.caller(run.level)(function, *args)


def _block(slices: list[Any], axis: int, output: Any, variable: Any) -> Any:
    shape, dtype = np.shape(output) + np.shape(variable), adjoint_dtype(variable)
    if not slices or not shape:
        return slices[0] if slices else np.zeros(shape, dtype)
    return _call(np.asarray, _call(np.reshape, _call(np.stack, slices, axis), shape), dtype)


def _side_by_side(blocks: list[Any], output: Any) -> Any:
    shape = np.shape(output)
    flat = [_call(np.reshape, block, (*shape, math.prod(np.shape(block)[len(shape) :]))) for block in blocks]
    return _call(np.concatenate, flat, -1) if flat else np.zeros((*shape, 0))


def _by_rows(recorded: Recorded, output: Any) -> list[Any]:
    def blocks(one: complex) -> list[Any]:
        rows = [recorded.pull_variables([(output, unit)]) for _, unit in units(output, one)]
        return [_block([row[k] for row in rows], 0, output, x) for k, x in enumerate(recorded.variables)]

    if not np.iscomplexobj(output):
        return blocks(1.0)
    return [_call(np.add, real, _call(np.multiply, 1j, imag)) for real, imag in zip(blocks(1.0), blocks(1j))]


def _by_columns(recorded: Recorded, outputs: list[Any]) -> Blocks:
    """The pullback is linear, so its own pullback is the forward derivative."""

    def pull(*douts: Any) -> list[Any]:
        return recorded.pull_variables(list(zip(outputs, douts)))

    ones = tuple(d for _, d in cotangents.ones(outputs))
    transposed = Recorded(pull, ones, {}, tuple(range(len(ones))), None, Options())
    try:
        columns = [[transposed.pull_variables([(d, unit)]) for _, unit in units(d)] for d in transposed.result]
    finally:
        transposed.tape.close()
    return [
        [_block([column[k] for column in own], -1, output, x) for own, x in zip(columns, recorded.variables)]
        for k, output in enumerate(outputs)
    ]


class HessianProduct(Transformed):
    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        super().__init__(function, options, "hvp")

    @property
    def __signature__(self) -> inspect.Signature:
        """The function's, with `v` after its first parameter."""
        with contextlib.suppress(TypeError, ValueError):
            first, *others = inspect.signature(self.function).parameters.values()
            if first.kind <= first.POSITIONAL_OR_KEYWORD:
                x = first.replace(kind=first.POSITIONAL_ONLY, default=first.empty)
                return inspect.Signature([x, x.replace(name="v"), *others])
        return inspect.signature(self.__call__)

    @intercepted
    def __call__(self, x: Any, v: Any, /, *rest: Any, **kwargs: Any) -> Any:
        if v is None:
            raise Ast2GradError("hvp needs a vector v of the same shape as x, not None")
        gradient = Gradient(self.function, 0, self.options, with_value=False)
        if parallel := on_mesh(self.options):
            return parallel.vjp(gradient, self.options, ((0,), (x, *rest), kwargs))[1](v)[0]
        if (product := direct.hessian_product(gradient, v, (x, *rest), kwargs)) is not None:
            return product
        cotangents.paired(x, v, "v")
        v = trees.map_numbers(lambda leaf: _call(trees.copy_number, leaf), v)  # The function may write to it.
        function = functools.partial(gradient, **kwargs) if kwargs else gradient
        # The Hessian is symmetric, so either direction will do. Forward is quicker, but only reverse passes hooks.
        found = None if is_detecting() else program_for(gradient, (x, *rest), kwargs)
        if found and not found[0].refusal and not found[0].has_rules:
            return jvp(function, (x, *rest), (v, *[None] * len(rest)), **vars(self.options))[1]
        return vjp(function, x, *rest, argnums=0, **vars(self.options))[1](v)[0]


@overload
def jacobian(f: Callable[P, Any], argnums: Argnums = 0, *, stack: bool = False, **options: Any) -> Callable[P, Any]: ...
@overload
def jacobian(
    f: None = None, argnums: Argnums = 0, *, stack: bool = False, **options: Any
) -> Callable[[Callable[P, Any]], Callable[P, Any]]: ...
def jacobian(f: Callable[..., Any] | None = None, argnums: Argnums = 0, *, stack: bool = False, **options: Any) -> Any:
    """A function that gives the Jacobian of `f`, of shape `out.shape + x.shape`.

    With `stack`, the entries of all the chosen arguments share one last axis, as SciPy's `curve_fit` wants.
    """
    if f is None:
        return functools.partial(jacobian, argnums=argnums, stack=stack, **options)
    return Jacobian(f, argnums, Options.of(f, options), "jacobian", stack)


@overload
def hessian(f: Callable[P, Any], argnums: Argnums = 0, **options: Any) -> Callable[P, Any]: ...
@overload
def hessian(f: None = None, argnums: Argnums = 0, **options: Any) -> Callable[[Callable[P, Any]], Callable[P, Any]]: ...
def hessian(f: Callable[..., Any] | None = None, argnums: Argnums = 0, **options: Any) -> Any:
    """A function that gives the Hessian of the scalar function `f`, of shape `x.shape + x.shape`."""
    if f is None:
        return functools.partial(hessian, argnums=argnums, **options)
    return Hessian(f, argnums, Options.of(f, options), "hessian")


@overload
def hvp(f: Callable[..., Any], **options: Any) -> Callable[..., Any]: ...
@overload
def hvp(f: None = None, **options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]: ...
def hvp(f: Callable[..., Any] | None = None, **options: Any) -> Any:
    """A function `(x, v, *rest)` that gives the Hessian of `f` in its first argument, times `v`."""
    if f is None:
        return functools.partial(hvp, **options)
    return HessianProduct(f, Options.of(f, options))
