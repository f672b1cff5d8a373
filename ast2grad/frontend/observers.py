"""Calls that show values to the world outside, or read the clock. They go into the forward function as they are."""

from __future__ import annotations

import ast
import time
import warnings
from collections.abc import Callable
from types import MethodType
from typing import TYPE_CHECKING, Any

from ..errors import NotStatic, Position
from ..ir import types
from ..ir.nodes import Value
from ..support import trees
from .intrinsics import handles
from .values import External, Partial

if TYPE_CHECKING:
    from .calls import Calls

_LEVELS = ("debug", "info", "warning", "error", "critical", "log")


class FromLine:
    """Makes a call with the user's line on the stack, which is where a log record or a warning says it comes from."""

    def __init__(self, position: Position, namespace: dict[str, Any]) -> None:
        self.__name__ = f"from_line_{position.line}"
        self.position = position
        self._frames = [_frame(each, namespace) for each in reversed(list(position.chain()))]

    def __call__(self, function: Callable[..., object], /, *args: object, **kwargs: object) -> None:
        *outer, innermost = self._frames
        frames = [*outer, innermost] if "stacklevel" in kwargs or function is warnings.warn else [innermost]
        frames[0](*frames[1:], function, *args, **kwargs)


def _frame(position: Position, namespace: dict[str, Any]) -> Callable[..., object]:
    tree = ast.parse("\n" * (position.line - 1) + "lambda call, /, *args, **kwargs: call(*args, **kwargs)", mode="eval")
    function = eval(compile(tree, position.filename, "eval"), namespace)
    function.__code__ = function.__code__.replace(co_name=position.function)
    return function


def is_logger(value: object) -> bool:
    return type(value).__module__ == "logging" and type(value).__name__ in ("Logger", "RootLogger")


def logger_method(low: Calls, logger: External, name: str) -> Partial:
    low.externals.require(f"{name!r} not in vars({logger.name})")
    if name in vars(logger.value) or name not in (*_LEVELS, "isEnabledFor"):
        raise NotStatic(f"the attribute {name} of a logger is read")
    return Partial(_log, (logger, name))


def _log() -> None:
    """Stands for a method of a logger."""


@handles(_log)
def _logged(low: Calls, _: object, logger: External, name: str, /, *args: Any, **kwargs: Any) -> Any:
    source = low.externals.passed_along(logger)
    if name != "isEnabledFor":
        return from_users_line(low, _method(low, source, name), *args, **kwargs)
    op = low.emit(type(logger.value).isEnabledFor, (source, *low.concrete(args)), results=[types.BOOL])
    op.has_effect = True
    return op.result


def _method(low: Calls, logger: Value, name: str) -> Value:
    op = low.emit(getattr, (logger, name), results=[types.Opaque(MethodType)])
    op.is_users = False
    return op.result


def call_from(low: Calls, caller: FromLine, function: Any, /, *args: Any, **kwargs: Any) -> None:
    if isinstance(function, Partial):  # Generated code is being read for the next order.
        function = _method(low, function.args[0], function.function.__name__)
    low.emit(caller, (function, *low.concrete(args)), low.concrete(kwargs)).has_effect = True


def is_logging_function(function: object) -> bool:
    return getattr(function, "__module__", None) == "logging" and getattr(function, "__qualname__", "") in _LEVELS


@handles(warnings.warn)
def from_users_line(low: Calls, function: Any, /, *args: Any, **kwargs: Any) -> None:
    owner = low.frame.function
    if low.position is None:
        raise NotStatic("a library logs or warns")
    if "exc_info" in kwargs:  # A handler that is compiled runs with no exception at hand.
        raise NotStatic("it logs the exception that is being handled")
    args, kwargs = trees.map_leaves(_class_itself, (args, kwargs))
    call_from(low, FromLine(low.position, getattr(owner, "value", owner).__globals__), function, *args, **kwargs)


def _class_itself(leaf: Any) -> Any:
    return leaf.value if isinstance(leaf, External) and isinstance(leaf.value, type) else leaf


@handles(print)
def _print(low: Calls, function: Any, *args: Any, **kwargs: Any) -> None:
    low.emit(print, low.concrete(args), low.fixed(kwargs)).has_effect = True


@handles(time.time, time.perf_counter, time.monotonic, time.process_time)
def _clock(low: Calls, function: Any) -> Any:
    op = low.emit(function, (), results=[types.FLOAT])
    op.has_effect = True
    return op.result
