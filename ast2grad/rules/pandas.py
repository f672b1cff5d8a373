"""The compiled routines of pandas under its arithmetic, selections, groups and windows. The rest is followed."""

import operator
from typing import Any

import numpy as np
from pandas._libs import algos, groupby, lib, ops_dispatch  # type: ignore[import-untyped]
from pandas._libs.window import aggregations  # type: ignore[import-untyped]

from ..marks import stop_gradient
from .registry import Composite, register, unsupported
from .scipy.implicit import filled, moving_like, search

_OPERATORS: dict[Any, str] = {
    np.add: "add",
    np.subtract: "sub",
    np.multiply: "mul",
    np.divide: "truediv",
    np.power: "pow",
}
_OPERATORS |= {np.remainder: "mod", np.floor_divide: "floordiv", np.matmul: "matmul"}
_UNARY: dict[Any, Any] = {np.negative: operator.neg, np.positive: operator.pos, np.absolute: abs}


def _compiled(kernel: Any, /, *args: Any, **options: Any) -> Any:
    return kernel(*args, **options)


def _as_operator(self: Any, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
    if method == "__call__" and not options and ufunc in _UNARY:
        return _UNARY[ufunc](self)
    if method != "__call__" or options or ufunc not in _OPERATORS:
        return _compiled(ops_dispatch.maybe_dispatch_ufunc_to_dunder_op, self, ufunc, method, *inputs, **options)
    name, other = (_OPERATORS[ufunc], inputs[1]) if inputs[0] is self else (f"r{_OPERATORS[ufunc]}", inputs[0])
    return getattr(self, f"__{name}__")(other)


def _takes(kernel: Any) -> None:
    """A kernel that only moves elements is run on their numbers, to see where each goes."""

    def take(values: Any, indexer: Any, out: Any, fill_value: Any = np.nan, **options: Any) -> None:
        numbers = np.arange(values.size, dtype=float).reshape(values.shape)
        places = filled(kernel, 2, numbers, indexer, np.empty(out.shape), -1.0, **options)
        out[...] = np.append(values, fill_value)[places.astype(np.intp)]

    register(kernel, Composite(take, writes=True, internal=True))


def _difference(arr: Any, out: Any, periods: Any, axis: Any, datetimelike: Any = False) -> None:
    values, target = np.moveaxis(arr, axis, 0), np.moveaxis(out, axis, 0)
    rows = np.arange(max(periods, 0), len(values) + min(periods, 0))
    target[rows] = values[rows] - values[rows - periods]


def _converted(objects: Any, *args: Any, **options: Any) -> Any:
    found = search(lib.maybe_convert_objects, objects, *args, **options)
    if found is objects:
        return objects
    if type(found) is not np.ndarray or found.dtype.kind not in "fc":
        return _compiled(lib.maybe_convert_objects, objects, *args, **options)
    return np.array([np.nan if x is None else x for x in objects], found.dtype)


def _where_finite(found: Any, model: Any) -> Any:
    return np.where(np.isfinite(found), moving_like(found, model), found).astype(found.dtype)


def _moment(name: str, count: Any, total: Any, squares: Any, ddof: Any) -> Any:
    """A sum, mean, variance or deviation. `squares` gives the sums of squares about the given means."""
    if name in ("sum", "mean"):
        return total if name == "sum" else total / np.maximum(count, 1)
    variance = squares(total / np.maximum(count, 1)) / np.maximum(count - ddof, 1)
    return variance if name == "var" else np.where(variance > 0, np.sqrt(np.where(variance > 0, variance, 1)), 0)


def _grouped(kernel: Any, moment: str) -> None:
    def implementation(*args: Any, **options: Any) -> None:
        given = {**dict(zip(("out", "counts", "values", "labels"), args)), **options}
        out, values, labels, name = given["out"], given["values"], given["labels"], given.get("name", moment)
        if len(args) > 4 or given.get("mask") is not None or values.dtype.kind != "f" or name == "sem":
            return _compiled(kernel, *args, **options)
        found = stop_gradient(out)
        _compiled(kernel, **{**given, "out": found, "values": stop_gradient(values)})
        is_counted = ~np.isnan(values) & (labels >= 0)[:, None]
        if name in ("min", "max"):
            is_counted, name = is_counted & (values == found[labels]), "mean"  # Ties share equally.

        def by_group(terms: Any) -> Any:
            totals = np.zeros(out.shape)
            np.add.at(totals, labels, np.where(is_counted, terms, 0))
            return totals

        def squares(means: Any) -> Any:
            return by_group(np.where(is_counted, values - means[labels], 0) ** 2)

        out[...] = _where_finite(found, _moment(name, by_group(1), by_group(values), squares, given.get("ddof", 1)))

    register(kernel, Composite(implementation, writes=True, internal=True))


def _rolling(kernel: Any, name: str) -> None:
    def implementation(values: Any, start: Any, end: Any, minp: Any, **options: Any) -> Any:
        places = start[:, None] + np.arange(np.max(end - start, initial=0))
        windows = np.append(values, np.nan)[np.where(places < end[:, None], places, -1)]
        is_counted = ~np.isnan(windows)

        def squares(means: Any) -> Any:
            return np.sum(np.where(is_counted, windows - means[:, None], 0) ** 2, axis=1)

        model = _moment(name, is_counted.sum(axis=1), np.nansum(windows, axis=1), squares, options.get("ddof", 1))
        return _where_finite(search(kernel, values, start, end, minp, **options), model)

    register(kernel, Composite(implementation, internal=True))


unsupported(_compiled, reason="pandas computes it in compiled code")
register(ops_dispatch.maybe_dispatch_ufunc_to_dunder_op, Composite(_as_operator, internal=True))
register(algos.diff_2d, Composite(_difference, writes=True, internal=True))
register(lib.maybe_convert_objects, Composite(_converted, internal=True))
for _name in ("1d", "2d_axis0", "2d_axis1", "2d_multi"):
    _takes(getattr(algos, f"take_{_name}_float64_float64"))
for _name in ("sum", "mean", "var", "min", "max"):
    _grouped(getattr(groupby, f"group_{_name}"), _name)
for _name in ("sum", "mean", "var"):
    _rolling(getattr(aggregations, f"roll_{_name}"), _name)
