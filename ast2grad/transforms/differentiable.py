"""`differentiable`."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any, Concatenate, Generic, ParamSpec, Self, overload

from ..codegen.module import with_users_lines
from ..compiler.cache import program_for
from ..compiler.nesting import Request
from ..dynamic.interpreter import Interpreter, ambient
from ..dynamic.reach import reachable
from ..dynamic.watched import uses_gradients
from ..errors import NotStatic
from ..support.interception import intercepted
from ..support.origin import is_library
from .base import P, R, Transformed
from .options import Argnums, Options, on_mesh
from .reverse import Gradient

Rest = ParamSpec("Rest")


class Differentiable(Transformed, Generic[P, R]):
    """A function with its `grad` and `value_and_grad`."""

    is_differentiable = True
    grad: Callable[P, Any]
    value_and_grad: Callable[P, tuple[R, Any]]

    def __init__(self, function: Callable[P, R], argnums: Argnums, options: Options) -> None:
        super().__init__(function, options)
        self.request, self.argnums = Request(), argnums
        self.grad = Gradient(function, argnums, options, with_value=False)
        self.value_and_grad = Gradient(function, argnums, options, with_value=True)
        self.needs_recording: dict[tuple[type, ...], bool] = {}

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: Differentiable[Concatenate[Any, Rest], R], instance: object, owner: type | None = None
    ) -> Differentiable[Rest, R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        bound = super().__get__(instance, owner)
        if bound is not self:
            bound.grad = bound.grad.__get__(instance, owner)
            bound.value_and_grad = bound.value_and_grad.__get__(instance, owner)
        return bound

    def _state(self) -> dict[str, Any]:
        return {**super()._state(), "needs_recording": {}}

    @intercepted
    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        run = ambient()
        if run is not None and run.level is not None:
            return run.call(self.function, *args, **kwargs)
        if self._calls_gradients(args, kwargs):
            run = run or Interpreter()
            with run.inside(None):
                return run.call(self.function, *args, **kwargs)
        if parallel := on_mesh(self.options):
            return parallel.value(self.function, self.options, args, kwargs)
        if self.options.backend == "numpy":  # The function itself is as good as any text made from it.
            return self.function(*args, **kwargs)
        return self._natively(args, kwargs)

    def _calls_gradients(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        key = tuple(map(type, (*args, *kwargs.values())))
        if key not in self.needs_recording:
            functions = (x for x in reachable(self.function, args, kwargs) if type(x) is types.FunctionType)
            self.needs_recording[key] = any(not is_library(each) and uses_gradients(each) for each in functions)
        return self.needs_recording[key]

    def _natively(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        found, backend = program_for(self.function, args, kwargs), self.options.backend
        if found and not found[0].refusal and not found[0].is_speculative and found[0].has_separate_memory(found[1]):
            program, inputs = found
            module = program.primal(backend)
            if not isinstance(module, NotStatic):
                try:
                    return module.functions[0](*inputs)
                except Exception as error:
                    with_users_lines(error)
                    raise
        return self.function(*args, **kwargs)


@overload
def differentiable(f: Callable[P, R], argnums: Argnums = 0, **options: object) -> Differentiable[P, R]: ...
@overload
def differentiable(
    f: None = None, argnums: Argnums = 0, **options: object
) -> Callable[[Callable[P, R]], Differentiable[P, R]]: ...
def differentiable(f: Callable[..., Any] | None = None, argnums: Argnums = 0, **options: object) -> Any:
    """`f`, with its name, doc and signature, and with `.grad` and `.value_and_grad` in the arguments `argnums`.

    It is a decorator, bare or with keywords. The options `backend`, `checkpoint`, `strict`, `mode` and `mesh` apply to
    those two gradients.
    """
    if f is None:
        return functools.partial(differentiable, argnums=argnums, **options)
    return Differentiable(f, argnums, Options.of(f, options))
