"""Calls that show values to the world outside, or read the clock. They go into the forward function as they are."""

from __future__ import annotations

import logging
import time
import warnings
from types import MethodType

from ...errors import NotStatic
from ...ir import types
from ...ir.nodes import Value
from ...support import trees
from ..logs import FromLine
from ..values import External, Partial, Term, evaluated, real
from .handlers import handles
from .state import Lowering

_LEVELS = ("debug", "info", "warning", "error", "critical", "log")


@handles(logging.getLogger)
def _get_logger(low: Lowering, function: Term, name: Term = None) -> Term:
    """A name always gives the same logger, so the guard can fetch it like a global."""
    name, spelt = low.fixed(name), low.externals.constant
    return low.externals.read(f"{spelt(function)}({spelt(name)})", evaluated(logging.getLogger, name), "logger")


def logger_method(low: Lowering, logger: External, name: str) -> Partial:
    is_own = low.externals.decides(f"{name!r} in vars({logger.name})", name in vars(logger.value))
    if is_own or name not in (*_LEVELS, "isEnabledFor"):
        raise NotStatic(f"the attribute {name} of a logger is read")
    return Partial(_log, (logger, name))


def _log() -> None:
    """Stands for a method of a logger."""


@handles(_log)
def _logged(low: Lowering, _: object, logger: External, name: str, /, *args: Term, **kwargs: Term) -> Term:
    source = low.externals.passed_along(logger)
    if name != "isEnabledFor":
        return from_users_line(low, _method(low, source, name), *args, **kwargs)
    op = low.emit(type(logger.value).isEnabledFor, (source, *low.concrete(args)), results=[types.BOOL])
    op.has_effect = True
    return op.result


def _method(low: Lowering, logger: Term, name: str) -> Value:
    op = low.emit(getattr, (logger, name), results=[types.Opaque(MethodType)])
    op.is_users = False
    return op.result


def call_from(low: Lowering, caller: FromLine, function: Term, /, *args: Term, **kwargs: Term) -> None:
    if isinstance(function, Partial):  # Generated code is being read for the next order.
        function = _method(low, function.args[0], real(function.function).__name__)
    low.emit(caller, (function, *low.concrete(args)), low.concrete(kwargs)).has_effect = True


def is_logging_function(function: object) -> bool:
    return getattr(function, "__module__", None) == "logging" and getattr(function, "__qualname__", "") in _LEVELS


@handles(warnings.warn)
def from_users_line(low: Lowering, function: Term, /, *args: Term, **kwargs: Term) -> None:
    if low.position is None:
        raise NotStatic("a library logs or warns")
    if "exc_info" in kwargs:  # A handler that is compiled runs with no exception at hand.
        raise NotStatic("it logs the exception that is being handled")
    args, kwargs = trees.map_leaves(_class_itself, (args, kwargs))
    call_from(low, FromLine(low.position, low.frame.real_function().__globals__), function, *args, **kwargs)


def _class_itself(leaf: Term) -> Term:
    return leaf.value if isinstance(leaf, External) and isinstance(leaf.value, type) else leaf


@handles(print)
def _print(low: Lowering, function: Term, *args: Term, **kwargs: Term) -> None:
    low.emit(print, low.concrete(args), low.fixed(kwargs)).has_effect = True


@handles(time.time, time.perf_counter, time.monotonic, time.process_time)
def _clock(low: Lowering, function: Term) -> Term:
    op = low.emit(function, (), results=[types.FLOAT])
    op.has_effect = True
    return op.result
