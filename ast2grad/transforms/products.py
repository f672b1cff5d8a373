"""`hvp`."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any, overload

import numpy as np

from ..codegen.module import with_users_lines
from ..compiler.cache import program_for
from ..dynamic import cotangents
from ..dynamic.nonfinite import is_detecting
from ..errors import Ast2GradError, NotStatic
from ..ir.nodes import is_numeric, type_of
from ..support import trees
from ..support.interception import intercepted
from .base import Transformed
from .forward import jvp
from .options import Options, on_mesh, runs_directly
from .reverse import Gradient, vjp
from .taped import followed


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
        if (product := _in_forward_mode(gradient, v, (x, *rest), kwargs)) is not None:
            return product
        cotangents.paired(x, v, "v")
        v = trees.map_numbers(lambda leaf: followed(trees.copy_number, leaf), v)  # The function may write to it.
        function = functools.partial(gradient, **kwargs) if kwargs else gradient
        # The Hessian is symmetric, so either direction will do. Forward is quicker, but only reverse passes hooks.
        found = None if is_detecting() else program_for(gradient, (x, *rest), kwargs)
        if found and not found[0].refusal and not found[0].has_rules:
            return jvp(function, (x, *rest), (v, *[None] * len(rest)), **vars(self.options))[1]
        return vjp(function, x, *rest, argnums=0, **vars(self.options))[1](v)[0]


def _in_forward_mode(gradient: Gradient, v: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
    """Straight from generated code, for a real array and a function without effects. Otherwise None."""
    if type(v) is not np.ndarray or type(x := args[0]) is not np.ndarray or v.shape != x.shape or not v.ndim:
        return None
    found = program_for(gradient, args, kwargs) if v.dtype.kind in "fiu" and runs_directly(gradient.options) else None
    if found is None or (program := found[0]).refusal or program.written or not program.is_pure:
        return None
    out = program.function.body.yields[0]
    if (0,) not in program.origins or x.dtype.kind != "f" or not (is_numeric(out) and type_of(out).is_always("f")):
        return None
    if isinstance(push := program.pushforward((program.origins.index((0,)),), gradient.options.backend), NotStatic):
        return None
    try:
        with np.errstate(all="ignore"):
            return np.array(push.module.functions[0](*found[1], v.astype(x.dtype))[1][0], x.dtype)
    except Exception as error:
        with_users_lines(error)
        raise


@overload
def hvp(f: Callable[..., Any], **options: object) -> Callable[..., Any]: ...
@overload
def hvp(f: None = None, **options: object) -> Callable[[Callable[..., Any]], Callable[..., Any]]: ...
def hvp(f: Callable[..., Any] | None = None, **options: object) -> Any:
    """A function `(x, v, *rest)` that gives the Hessian of `f` in its first argument, times `v`."""
    if f is None:
        return functools.partial(hvp, **options)
    return HessianProduct(f, Options.of(f, options))
