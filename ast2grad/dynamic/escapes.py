"""Ways out of the interpreter's sight: text, exact ratios, evaluated strings, threads and processes."""

from __future__ import annotations

import contextlib
import functools
import io
import linecache
import os
import sys
import threading
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from ..frontend.bytecode import nested_code
from ..support.origin import public_name
from . import opaque
from .frames import caller_scopes, no_rule, refuse
from .handlers import Handler, as_written, handles
from .machine import Machine
from .reach import reachable

_CONCURRENT = ("threading", "_thread", "concurrent", "multiprocessing", "asyncio", "joblib")
_STARTERS = frozenset(
    {"start", "submit", "run", "__call__", "send", "put", "put_nowait", "apply", "apply_async"}
    | {"map", "map_async", "imap", "imap_unordered", "starmap", "starmap_async"}
)
_WAITS = frozenset({"join", "wait", "get", "get_nowait"})
_PROCESSES = frozenset({"popen", "spawnv", "spawnl", "spawnvp", "spawnlp"})
_LOG_LEVELS = frozenset({"debug", "info", "warning", "error", "exception", "critical", "log"})


def logs(run: Machine, function: object) -> bool:
    """Whether `function` is one of the `logging` module's own. If so, numbers in its log cannot be read back."""
    owner, function = (function.__self__, function.__func__) if type(function) is types.MethodType else (None, function)
    if type(function) is not types.FunctionType or function.__module__ != "logging":
        return False
    logger: Any = getattr(owner, "logger", owner) or function.__globals__["root"]
    while function.__name__ in _LOG_LEVELS and logger is not None:
        for handler in getattr(logger, "handlers", ()):
            _may_be_written(run, getattr(handler, "stream", None))
        logger = getattr(logger, "parent", None)
    return True


def may_show(run: Machine, inputs: list[Any]) -> None:
    _may_be_written(run, sys.stdout)
    for value in inputs:
        if type(value).__module__ == "logging":
            logs(run, value.info)


def _may_be_written(run: Machine, stream: object) -> None:
    if isinstance(stream, io.IOBase) and not run.files.is_console(stream) and not run.tracks(stream):
        run.taint(stream, "a round trip through text")
        run.files.note([stream])


def handler_in(package: str, function: types.FunctionType) -> Handler | None:
    name = function.__name__
    if package == "logging":
        return as_written
    if function.__globals__.get("__name__", "").startswith("numba.typed"):  # It compiles its own methods.
        return lambda run, function, /, *args, **kwargs: run.opaque(function, args, kwargs)
    if package == "subprocess" or (package == "os" and name in _PROCESSES):
        return _outside
    if function.__qualname__ in ("Fraction.__new__", "from_float") and package in ("fractions", "mpmath"):
        return _exact
    if package in _CONCURRENT or package == "queue":
        is_starter = name in _STARTERS and (package != "queue" or name.startswith("put"))
        if is_starter:
            return _concurrent
        if name in _WAITS:
            return _waiting
    return None


def number_method(run: Machine, method: Any, /, *args: object, **kwargs: object) -> object:
    if method.__name__ == "conjugate":
        return run.call(np.conj, method.__self__) if isinstance(method.__self__, complex) else method.__self__
    if method.__name__ == "as_integer_ratio" and run.tracks(method.__self__):
        refuse("a differentiated number is turned into a ratio of integers", "Compute with floats.")
    return run.opaque(method, args, kwargs)


@handles(eval)
def _evaluate(run: Machine, function: Callable[..., object], text: object, /, *scopes: Any, **kwargs: object) -> object:
    """An expression in a string is followed as the body of a lambda."""
    if run.tracks(text) and not kwargs:
        scopes = scopes or caller_scopes()
    if not isinstance(text, str) or kwargs or run.tracks(text):
        return _evaluate_text(run, function, text, *scopes, **kwargs)
    given = [scope for scope in scopes if scope is not None]
    outer, inner = (given[0], given[-1]) if scopes and scopes[0] is not None else caller_scopes(*given)
    code = _as_lambda(text.strip())
    names = {name for part in nested_code(code) for name in part.co_names}
    body = types.FunctionType(code, {**outer, **{name: inner[name] for name in names if name in inner}})
    return function(text, outer, inner) if run.may_run_as_it_is(body, (), {}) else run.call(body)


@functools.lru_cache(maxsize=256)
def _as_lambda(expression: str) -> types.CodeType:
    compile(expression, "<string>", "eval")  # For Python's own SyntaxError.
    text, filename = f"lambda: (\n{expression}\n)\n", f"<eval {hash(expression):x}>"
    linecache.cache[filename] = (len(text), None, text.splitlines(keepends=True), filename)
    return list(nested_code(compile(text, filename, "eval")))[1]


@handles(exec)
def _evaluate_text(run: Machine, function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    if len(args) < 2 and "globals" not in kwargs:
        refuse(f"{function.__name__} can reach every variable", "Write the expression as code, or pass it a namespace.")
    return run.opaque(function, args, kwargs)


def _concurrent(run: Machine, function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    # A queue is often just a container.
    is_local = function.__module__ == "queue" and not _is_awaited(args[0])
    if not is_local and any(map(run.tracks, reachable(args, kwargs))):
        refuse(
            f"{public_name(function)} hands a differentiated value to another thread or process",
            "Use a plain loop here, or take the gradient inside each worker.",
        )
    if args and isinstance(args[0], threading.Thread):
        run.workers[args[0]] = dict(vars(args[0]))
    return function(*args, **kwargs) if is_local else run.opaque(function, args, kwargs)


def _is_awaited(queue: object) -> bool:
    """Whether another thread can get at `queue`."""
    return any(thing is queue for thing in reachable(*_other_threads()))


def _other_threads() -> list[threading.Thread]:
    return [thread for thread in threading.enumerate() if thread is not threading.current_thread()]


def workers() -> dict[threading.Thread, dict[str, Any]]:
    """The other threads, each with its attributes. One that ends drops its target, and perhaps before it is joined."""
    return {thread: dict(vars(thread)) for thread in _other_threads()}


def _waiting(run: Machine, function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    """A thread that is waited for may have computed with a tracked value in a variable that it shares."""
    for thread, attributes in (workers() | run.workers).items() if args else ():
        things = list(reachable(thread, attributes))
        if any(thing is args[0] for thing in things) and any(map(run.tracks, things)):
            refuse(
                f"{public_name(function)} waits for a thread that can read a differentiated value",
                "Use a plain loop here, or take the gradient inside each worker.",
            )
    if args and isinstance(args[0], threading.Thread):
        run.workers.pop(args[0], None)
    return function(*args, **kwargs) if function.__module__ == "queue" else run.opaque(function, args, kwargs)


@handles(os.system, os.write, os.read, os.putenv)
def _outside(run: Machine, function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    """Another program can take tracked values from its arguments or from a file, and leave them anywhere."""
    if run.files or any(map(run.tracks, reachable(args, kwargs))):
        run.files.lose_sight()
    return opaque.run(run, function, args, kwargs, lambda: no_rule(function), reads_back=bool(run.files))


@handles(os.rename, os.replace)
def _rename(run: Machine, function: Callable[..., object], /, src: object, dst: object, **kwargs: object) -> None:
    holds_tracked = run.files.any_among([src])
    function(src, dst, **kwargs)
    run.files.note([dst] if holds_tracked else [])


def _exact(run: Machine, function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    if any(map(run.tracks, (*args, *kwargs.values()))):
        refuse("a differentiated number is turned into a ratio of integers", "Compute with floats.")
    return function(*args, **kwargs)


@handles(contextlib.redirect_stdout, contextlib.redirect_stderr)
def _redirect(run: Machine, function: Callable[..., object], /, new_target: object) -> object:
    _may_be_written(run, new_target)
    return function(new_target)


@handles(print)
def _print(run: Machine, function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    if run.tracked_in(args):
        _may_be_written(run, kwargs.get("file") or sys.stdout)
    return function(*args, **kwargs)
