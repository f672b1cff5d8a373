"""The `out=` argument. A call with one is differentiated as the call without it, followed by an assignment."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from .registry import constant

_NOT_GIVEN = vars(np)["_NoValue"]
_ACCUMULATING = ("sum", "prod", "cumsum", "cumprod", "mean", "reduce", "accumulate", "nansum", "nanprod")


def split_out(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """The call's output array or None, and the rest of its arguments."""
    if kwargs:  # NumPy's own Python hands on its marker for an argument that was not given.
        kwargs = {name: value for name, value in kwargs.items() if value is not _NOT_GIVEN}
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
        if _accumulates(function) and len(args) > 0 and np.asarray(args[0]).dtype != out.dtype:
            if (args[2] if len(args) > 2 else kwargs.get("dtype")) is None:
                args, kwargs = args[:2], {**kwargs, "dtype": np.result_type(out, np.asarray(args[0]))}
        out[...] = function(*args, **kwargs)
        return out
    chosen: Any = ...
    if kwargs.get("where", True) is not True:
        chosen, args = _only_where(kwargs["where"], out.shape, args)
    result = _without_where(function, *args, **kwargs)
    casting = kwargs.get("casting", "same_kind")
    if not np.can_cast(np.result_type(result), out.dtype, casting):
        raise TypeError(f"Cannot cast ufunc '{function.__name__}' output to {out.dtype} with casting rule '{casting}'")
    out[chosen] = result
    return out


def _accumulates(function: Any) -> bool:
    """Whether `function` is a reduction or scan. Given no dtype, it computes in one that also holds that of `out`."""
    return getattr(function, "__name__", "") in _ACCUMULATING


constant(_accumulates)


def _without_where(function: Any, *args: Any, where: Any = True, **options: Any) -> Any:
    return function(*args, **options)


def _only_where(where: Any, shape: Any, args: Any) -> Any:
    """A mask and the operands that it chooses. The rest are not computed, so they raise no floating-point warning."""
    chosen = np.broadcast_to(np.asarray(where, bool), shape)
    return chosen, [arg if is_weak(arg) else np.broadcast_to(arg, shape)[chosen] for arg in args]


def is_weak(value: Any) -> bool:
    """A Python number takes the precision of the arrays that it meets."""
    return isinstance(value, (int, float, complex)) and not isinstance(value, (bool, np.generic))


def _promotes_as(value: Any) -> Any:
    if is_weak(value):
        return next(kind for kind in (int, float, complex) if isinstance(value, kind))
    return np.asarray(value).dtype


def ufunc_with_options(
    function: Any,
    *args: Any,
    where: Any = True,
    dtype: Any = None,
    order: Any = "K",
    casting: Any = "same_kind",
    subok: Any = True,
) -> Any:
    """A ufunc call with keywords, as conversions around the plain call."""
    if dtype is not None or casting != "same_kind":
        given = tuple(_promotes_as(arg) for arg in args)
        signature = (None,) * function.nin + (None if dtype is None else np.dtype(dtype),) * function.nout
        loop = function.resolve_dtypes(given + (None,) * function.nout, signature=signature, casting=casting)
        args = tuple(np.asarray(arg, kind) for arg, kind in zip(args, loop))
    if where is True:
        result = function(*args)
    else:
        shape = np.broadcast_shapes(np.shape(where), *[np.shape(arg) for arg in args])
        chosen, operands = _only_where(where, shape, args)
        values = function(*operands)
        result = np.zeros(shape, values.dtype)  # NumPy leaves the other elements unset.
        result[chosen] = values
        result = result[()]
    return result if order == "K" or np.ndim(result) == 0 else np.asarray(result, order=order)
