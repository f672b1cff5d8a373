"""The compiled routines of pandas under its arithmetic, selections, groups and windows. The rest is followed."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pandas import Series  # type: ignore[import-untyped]
from pandas._libs import algos, groupby, internals, lib, ops_dispatch  # type: ignore[import-untyped]
from pandas._libs.window import aggregations  # type: ignore[import-untyped]
from pandas.core import arraylike  # type: ignore[import-untyped]

from ..marks import stop_gradient
from .registry import Composite, constant, register, unsupported, without_record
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
# Not `//` and `%`, for which pandas fills in its own results at zero.
_IN_NUMPYS_WAY = [side + name for name in ("add", "sub", "mul", "truediv", "pow") for side in ("", "r")]
_pandas_arithmetic, _pandas_ufunc = without_record(Series._arith_method), without_record(arraylike.array_ufunc)


def _compiled(kernel: Any, /, *args: Any, **options: Any) -> Any:
    return kernel(*args, **options)


def _as_operator(self: Any, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
    if method == "__call__" and not options and ufunc in _UNARY:
        return _UNARY[ufunc](self)
    if method != "__call__" or options or ufunc not in _OPERATORS:
        return _compiled(ops_dispatch.maybe_dispatch_ufunc_to_dunder_op, self, ufunc, method, *inputs, **options)
    name, other = (_OPERATORS[ufunc], inputs[1]) if inputs[0] is self else (f"r{_OPERATORS[ufunc]}", inputs[0])
    return getattr(self, f"__{name}__")(other)


_array_of = operator.attrgetter("_values")


def _are_aligned(*operands: object) -> bool:
    """Whether an element-wise call pairs floats by position, so that pandas adds nothing to it but labels."""
    series: list[Series] = [x for x in operands if type(x) is Series]
    others = [x for x in operands if type(x) is not Series]
    return (
        bool(series)
        and all(x.dtype == np.float64 and not x.attrs and x.index.equals(series[0].index) for x in series)
        and all(type(x) in (int, float, np.float64) or (type(x) is np.ndarray and x.dtype == float) for x in others)
    )


def _has_new_floats(found: object, *operands: object) -> bool:
    arrays = [_array_of(x) if type(x) is Series else x for x in operands]
    return _are_aligned(found) and not any(np.may_share_memory(_array_of(found), array) for array in arrays)


def _with_derivative(found: Series, function: Callable[..., np.ndarray], operands: Sequence[object]) -> Series:
    """pandas has made `found` as it is, which is far quicker than to follow it. Its numbers are now made again."""
    arrays = [search(_array_of, x) if type(x) is Series else x for x in operands]
    with np.errstate(all="ignore"):
        search(_array_of, found)[...] = function(*arrays)
    return found


def _arithmetic(self: Series, other: object, op: Callable[..., np.ndarray]) -> Series:
    if op.__name__ in _IN_NUMPYS_WAY and search(_are_aligned, self, other):
        return _with_derivative(search(_pandas_arithmetic, self, other, op), op, (self, other))
    return _pandas_arithmetic(self, other, op)


def _ufunc(self: object, ufunc: np.ufunc, method: str, *inputs: object, **options: object) -> object:
    is_simple = method == "__call__" and not options and ufunc.nout == 1 and not ufunc.signature
    if is_simple and ufunc not in _OPERATORS and search(_are_aligned, *inputs):
        found = search(_pandas_ufunc, self, ufunc, method, *inputs)
        if search(_has_new_floats, found, *inputs):
            return _with_derivative(found, ufunc, inputs)
    return _pandas_ufunc(self, ufunc, method, *inputs, **options)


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


register(Series._arith_method, Composite(_arithmetic, internal=True))
register(arraylike.array_ufunc, Composite(_ufunc, writes=True, internal=True))
constant(lib.is_list_like, lib.is_scalar, lib.is_float, lib.is_integer, lib.is_bool, lib.is_iterator, static=False)
constant(internals.Block.__new__, internals.BlockManager.__new__, static=False)  # They only hold their arguments.
register(
    lib.item_from_zerodim, Composite(lambda x: x[()] if type(x) is np.ndarray and not x.ndim else x, internal=True)
)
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
