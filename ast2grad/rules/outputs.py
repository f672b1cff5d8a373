"""The `out=` argument. A call with one is differentiated as the call without it, followed by an assignment."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np


def split_out(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """The call's output array or None, and the rest of its arguments."""
    if "out" in kwargs:
        out = kwargs["out"]
        rest = {name: value for name, value in kwargs.items() if name != "out"}
        return out[0] if type(out) is tuple and len(out) == 1 else out, args, rest
    if isinstance(function, np.ufunc):
        outputs = args[function.nin :]
        return (outputs[0] if len(outputs) == 1 else outputs or None), args[: function.nin], kwargs
    if len(args) > 1:
        names = _positional_names(function)
        if "out" in names[: len(args)]:
            place = names.index("out")
            return args[place], args[:place], {**dict(zip(names[place + 1 :], args[place + 1 :])), **kwargs}
    return None, args, kwargs


# Older NumPy gives its compiled functions no signature, and newer NumPy leaves out the methods' later parameters.
_COMPILED = {
    "ufunc.reduce": "array axis dtype out keepdims initial where",
    "ufunc.accumulate": "array axis dtype out",
    "ufunc.reduceat": "array indices axis dtype out",
    "concatenate": "arrays axis out",
    "dot": "a b out",
}


@functools.lru_cache(maxsize=1024)
def _positional_names(function: Callable[..., Any]) -> tuple[str, ...]:
    if getattr(function, "__objclass__", None) is np.ndarray and hasattr(np, function.__name__):
        function = getattr(np, function.__name__)
    is_numpy = type(function) is type(np.dot) or isinstance(getattr(function, "__self__", None), np.ufunc)
    if is_numpy and function.__qualname__ in _COMPILED:
        return tuple(_COMPILED[function.__qualname__].split())
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return ()
    return tuple(p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD))


def into(out: Any, function: Any, args: Any, kwargs: Any) -> Any:
    """`function(*args, **kwargs, out=out)`, as a pure call and a write."""
    if not isinstance(function, np.ufunc):
        out[...] = function(*args, **kwargs)
        return out
    chosen: Any = ...
    if kwargs.get("where", True) is not True:
        # Only the chosen elements are computed, so the others raise no floating-point warning.
        chosen = np.broadcast_to(np.asarray(kwargs["where"], bool), out.shape)
        args = [arg if type(arg) in (int, float, complex) else np.broadcast_to(arg, out.shape)[chosen] for arg in args]
    result = function(*args, **{name: value for name, value in kwargs.items() if name != "where"})
    casting = kwargs.get("casting", "same_kind")
    if not np.can_cast(np.result_type(result), out.dtype, casting):
        raise TypeError(f"Cannot cast ufunc '{function.__name__}' output to {out.dtype} with casting rule '{casting}'")
    out[chosen] = result
    return out


def ufunc_with_options(
    function: Any, *args: Any, dtype: Any = None, order: Any = "K", casting: Any = "same_kind", subok: Any = True
) -> Any:
    """A ufunc call with keywords, as conversions around the plain call."""
    result = function(*args) if dtype is None else function(*[np.asarray(arg, dtype) for arg in args])
    return result if order == "K" or np.ndim(result) == 0 else np.asarray(result, order=order)
