"""What the functions that transforms return have in common."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from ..compiler.nesting import Nestable
from ..errors import Ast2GradError, Position
from .options import Options

P = ParamSpec("P")
R = TypeVar("R")


class Transformed(Nestable):
    """Takes the signature and doc of `function`, and binds like a method."""

    def __init__(self, function: Callable[..., Any], options: Options, suffix: str = "") -> None:
        if not callable(function):
            raise Ast2GradError(f"a transform needs a callable, not a {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self.function, self.options = function, options
        name = getattr(function, "__name__", type(function).__name__)
        self.__name__ = f"{name.strip('<>')}_{suffix}" if suffix else name

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        bound = object.__new__(type(self))
        vars(bound).update(vars(self))
        bind = getattr(self.function, "__get__", None)
        bound.function = bind(instance, owner) if bind else types.MethodType(self.function, instance)
        bound.__wrapped__ = bound.function  # type: ignore[attr-defined]
        return bound

    def __repr__(self) -> str:
        return f"<ast2grad function {self.__name__}>"


def definition_of(function: Callable[..., Any]) -> Position | None:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return Position(code.co_filename, code.co_name, code.co_firstlineno) if code else None
