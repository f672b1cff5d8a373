"""Ways out of the interpreter's sight: text, exact ratios, evaluated strings, threads and processes."""

from __future__ import annotations

import functools
import linecache
import sys
import threading
import types
from typing import TYPE_CHECKING, Any

import numpy as np

from ..frontend.bytecode import nested_code
from ..origin import public_name
from .frames import caller_scopes, refuse
from .handlers import Handler, as_written, handles
from .reach import reachable

if TYPE_CHECKING:
    from .interpreter import Interpreter

_CONCURRENT = ("threading", "_thread", "concurrent", "multiprocessing", "asyncio", "joblib")
_STARTERS = frozenset(
    {"start", "submit", "run", "__call__", "send", "put", "put_nowait", "apply", "apply_async"}
    | {"map", "map_async", "imap", "imap_unordered", "starmap", "starmap_async"}
)


def is_logging(function: Any) -> bool:
    """Whether `function` is one of the `logging` module's own, which only ever makes text for people to read."""
    function = function.__func__ if type(function) is types.MethodType else function
    return type(function) is types.FunctionType and function.__module__ == "logging"


def handler_in(package: str, function: types.FunctionType) -> Handler | None:
    if package == "logging":
        return as_written
    may_hand_over = package in _CONCURRENT or function.__qualname__.startswith("Queue.put")
    return _concurrent if may_hand_over and function.__name__ in _STARTERS else None


def number_method(run: Interpreter, method: Any, /, *args: Any, **kwargs: Any) -> Any:
    if method.__name__ == "conjugate":
        return run.call(np.conj, method.__self__) if isinstance(method.__self__, complex) else method.__self__
    if method.__name__ == "as_integer_ratio" and run.tracks(method.__self__):
        refuse("a differentiated number is turned into a ratio of integers", "Compute with floats.")
    return run.opaque(method, args, kwargs)


@handles(eval)
def _evaluate(run: Interpreter, function: Any, text: Any, /, *scopes: Any, **kwargs: Any) -> Any:
    """An expression in a string is followed as the body of a lambda."""
    if not isinstance(text, str) or kwargs:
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
def _evaluate_text(run: Interpreter, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) < 2 and "globals" not in kwargs:
        refuse(f"{function.__name__} can reach every variable", "Write the expression as code, or pass it a namespace.")
    return run.opaque(function, args, kwargs)


def _concurrent(run: Interpreter, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    # A queue is often just a container.
    is_local = function.__module__ == "queue" and not _is_awaited(args[0])
    if not is_local and any(map(run.tracks, reachable(args, kwargs))):
        refuse(
            f"{public_name(function)} hands a differentiated value to another thread or process",
            "Use a plain loop here, or take the gradient inside each worker.",
        )
    return function(*args, **kwargs) if is_local else run.opaque(function, args, kwargs)


def _is_awaited(queue: Any) -> bool:
    """Whether another thread can get at `queue`."""
    others = [thread for thread in threading.enumerate() if thread is not threading.current_thread()]
    return any(thing is queue for thing in reachable(*others))


@handles(print)
def _print(run: Interpreter, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    file = kwargs.get("file") or sys.stdout
    if file is not sys.stdout and file is not sys.stderr and any(map(run.tracks, reachable(*args))):
        run.taint(file, "a round trip through text")
        run.files.note([file])
    return function(*args, **kwargs)
