"""The compiled routines of pandas that its arithmetic and its grouped sums pass through. The rest is followed."""

import operator
from typing import Any

import numpy as np
from pandas._libs import groupby, ops_dispatch

from ..marks import stop_gradient
from .registry import Composite, register, unsupported

_OPERATORS = {np.add: "add", np.subtract: "sub", np.multiply: "mul", np.divide: "truediv", np.power: "pow"}
_OPERATORS |= {np.remainder: "mod", np.floor_divide: "floordiv", np.matmul: "matmul"}
_UNARY = {np.negative: operator.neg, np.positive: operator.pos, np.absolute: abs}


def _compiled(kernel: Any, /, *args: Any, **options: Any) -> Any:
    return kernel(*args, **options)


def _as_operator(self: Any, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
    if method == "__call__" and not options and ufunc in _UNARY:
        return _UNARY[ufunc](self)
    if method != "__call__" or options or ufunc not in _OPERATORS:
        return _compiled(ops_dispatch.maybe_dispatch_ufunc_to_dunder_op, self, ufunc, method, *inputs, **options)
    name, other = (_OPERATORS[ufunc], inputs[1]) if inputs[0] is self else (f"r{_OPERATORS[ufunc]}", inputs[0])
    return getattr(self, f"__{name}__")(other)


def _grouped(kernel: Any, is_mean: bool) -> None:
    def implementation(*args: Any, **options: Any) -> None:
        given = {**dict(zip(("out", "counts", "values", "labels"), args)), **options}
        out, values, labels = given["out"], given["values"], given["labels"]
        if len(args) > 4 or given.get("mask") is not None or values.dtype.kind not in "fc":
            return _compiled(kernel, *args, **options)
        found = np.array(stop_gradient(out))
        _compiled(kernel, **{**given, "out": found, "values": stop_gradient(values)})
        is_counted = ~np.isnan(values) & (labels >= 0)[:, None]
        totals, counts = np.zeros(out.shape, out.dtype), np.zeros(out.shape)
        np.add.at(totals, labels, np.where(is_counted, values, 0))
        np.add.at(counts, labels, is_counted)
        model = totals / np.maximum(counts, 1) if is_mean else totals
        out[...] = np.where(np.isfinite(found), found + (model - stop_gradient(model)), found)

    register(kernel, Composite(implementation, writes=True, internal=True))


unsupported(_compiled, reason="pandas computes it in compiled code")
register(ops_dispatch.maybe_dispatch_ufunc_to_dunder_op, Composite(_as_operator, internal=True))
_grouped(groupby.group_sum, False)
_grouped(groupby.group_mean, True)
