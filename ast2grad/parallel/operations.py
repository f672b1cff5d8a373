"""The axes of each operation that can be split. Any other gets whole arrays."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .. import marks, runtime
from ..analysis import effects
from ..ir.nodes import Op, is_list, is_numeric, ndim
from ..nn.functional import kernels
from ..rules.einsum import tensordot_subscripts
from ..rules.registry import Form, Parameters
from ..support import trees
from .axes import Axes, Label, Length, Mismatch, Operand, Reshape
from .facts import Facts
from .layouts import size_of

Rule = Callable[[Facts, Op], Axes | None]

_rules: dict[Any, Rule] = {}
REDUCTION = Parameters("a, axis=None, *, keepdims=False")  # For functions whose records have no parameters.


def rule(*functions: object) -> Callable[[Rule], Rule]:
    def register(found: Rule) -> Rule:
        _rules.update(dict.fromkeys(functions, found))
        return found

    return register


def axes_of(facts: Facts, op: Op) -> Axes | None:
    record = effects.primitive_of(op)
    is_ufunc = isinstance(op.target, np.ufunc) and op.target.signature is None
    found = _elementwise if is_ufunc or (record and record.form is Form.ELEMENTWISE) else _rules.get(op.target)
    if found is None or len(op.results) > 1 or not all(map(is_numeric, op.results)):
        return None
    try:
        axes = found(facts, op)
    except Mismatch:
        return None
    if axes is None or (op.results and len(axes.shape) != ndim(op.result)):
        return None
    return axes if axes.operands or axes.shape else None


def bound_arguments(op: Op, parameters: Parameters | None = None) -> dict[str, Any]:
    record = effects.primitive_of(op)
    parameters = record.parameters if record else parameters
    if (bound := parameters.bind(op.args, op.kwargs) if parameters else None) is None:
        raise Mismatch
    return bound


def from_the_end(rank: int) -> range:
    """Labels that line up as broadcasting lines axes up."""
    return range(-rank, 0)


def _with_first(op: Op, first: object) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if not op.args:
        raise Mismatch
    return (first, *op.args[1:]), op.kwargs


def _first(facts: Facts, op: Op, labels: Sequence[Label] | None = None) -> Operand:
    if not op.args or not ndim(op.args[0]):
        raise Mismatch
    return facts.operand(op.args[0], range(ndim(op.args[0])) if labels is None else labels)


def _axes(facts: Facts, axis: object, rank: int) -> tuple[int, ...]:
    try:
        return tuple(range(rank)) if axis is None else normalize_axis_tuple(facts.constants(axis), rank)
    except (TypeError, ValueError):
        raise Mismatch from None


# Element by element


@rule(*effects.COMPARISONS, operator.xor, operator.invert, operator.floordiv, operator.lshift, operator.rshift)
@rule(np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.copy, np.ndarray.copy, np.ndarray.astype)
@rule(np.real, np.imag, np.ndarray.conj, np.ndarray.conjugate, marks.stop_gradient)
@rule(np.round, np.around, np.ndarray.round, np.fix, np.isclose, np.isposinf, np.isneginf)
@rule(np.float16, np.float32, np.float64, np.complex64, np.complex128, np.int32, np.int64, np.bool_)
@rule(np.zeros_like, np.ones_like, np.empty_like)
def _elementwise(facts: Facts, op: Op) -> Axes | None:
    given = [*op.args, *op.kwargs.values()]
    if any(is_list(x) or isinstance(x, (tuple, list)) for x in given):
        return _stack(facts, op) if op.target is np.array else None
    if op.target in (np.zeros_like, np.ones_like, np.empty_like) and (len(op.args) > 2 or "shape" in op.kwargs):
        return None
    args, kwargs = trees.map_leaves(lambda x: facts.operand(x, from_the_end(ndim(x))), (op.args, op.kwargs))
    return Axes(args, kwargs, tuple(from_the_end(max(map(ndim, given), default=0))))


# Making and joining


def _shape_argument(facts: Facts, shape: object) -> tuple[tuple[Length, ...], dict[Label, int | None]]:
    given = shape if isinstance(shape, (tuple, list)) else (shape,)
    if any(ndim(n) or not is_numeric(n) for n in given) or any((facts.integer(n) or 0) < 0 for n in given):
        raise Mismatch
    return tuple(map(Length, range(len(given)), given)), dict(zip(from_the_end(len(given)), map(facts.integer, given)))


@rule(np.zeros, np.ones, np.empty)
def _allocation(facts: Facts, op: Op) -> Axes:
    shape, lengths = _shape_argument(facts, op.args[0] if op.args else None)
    return Axes(*_with_first(op, shape), tuple(lengths), lengths=lengths)


@rule(np.random.Generator.random)
def _draw(facts: Facts, op: Op) -> Axes | None:
    bound = bound_arguments(op, Parameters("generator, size"))
    shape, lengths = _shape_argument(facts, bound["size"])
    return None if None in lengths.values() else Axes((op.args[0], shape), {}, tuple(lengths), lengths=lengths)


@rule(np.broadcast_to)
def _broadcast(facts: Facts, op: Op) -> Axes | None:
    bound = bound_arguments(op)
    shape, lengths = _shape_argument(facts, bound["shape"])
    array = facts.operand(bound["array"], from_the_end(ndim(bound["array"])))
    axes = Axes((array, shape), {}, tuple(lengths), lengths=dict(lengths))
    return axes if axes.lengths == lengths else None


@rule(runtime.unbroadcast)
def _unbroadcast(facts: Facts, op: Op) -> Axes | None:
    d = _first(facts, op, from_the_end(ndim(op.args[0])))
    shape, lengths = _shape_argument(facts, op.args[1])
    if None in (*lengths.values(), *d.shape) or len(shape) > len(d.shape):
        return None
    kept = {(label, "summed") if n == 1 else label: n for label, n in lengths.items()}
    return Axes((d, shape), {}, tuple(kept), {label for label, n in kept.items() if n == 1}, kept, exact=d.labels)


def _stack(facts: Facts, op: Op) -> Axes | None:
    items = op.args[0]
    if is_list(items):
        assert items.type.element is not None
        labels = range(items.type.element.ndim)
        stacked, count = Operand(items, facts.shape(items), tuple(labels)), facts.count(items)
        return Axes(*_with_first(op, stacked), ("new", *labels), {"new"}, {"new": count}) if count and labels else None
    if not items or not all(map(is_numeric, items)) or len(ranks := set(map(ndim, items))) > 1:
        return None
    labels = range(ranks.pop())
    operands = [facts.operand(item, labels) for item in items]
    return Axes(*_with_first(op, operands), ("new", *labels), {"new"}, {"new": len(items)}, exact=labels)


@rule(np.concatenate)
def _concatenate(facts: Facts, op: Op) -> Axes | None:
    bound, rank = bound_arguments(op), ndim(op.result)
    if bound["axis"] is None or is_list(bound["arrays"]):
        return None
    (axis,) = _axes(facts, bound["axis"], rank)

    def labels(own: Label) -> tuple[Label, ...]:
        return tuple((own,) if k == axis else k for k in range(rank))

    operands = [facts.operand(array, labels(k)) for k, array in enumerate(bound["arrays"])]
    parts = [operand.shape[axis] for operand in operands]
    whole = {(k,) for k in (*range(len(operands)), "all")}
    length: dict[Label, Any] = {("all",): None if None in parts else sum(parts)}
    return Axes(*_with_first(op, tuple(operands)), labels("all"), set(whole), length, exact=range(rank))


# Rearranging


@rule(np.transpose, np.swapaxes, np.ndarray.swapaxes, np.moveaxis, np.expand_dims)
def _permutation(facts: Facts, op: Op) -> Axes:
    array = _first(facts, op)
    # Each axis of this has a length that tells which it was. A new one has length one.
    moved = facts.tried(op, np.broadcast_to(False, range(2, 2 + len(array.shape))))
    result = tuple(n - 2 if n > 1 else ("new", k) for k, n in enumerate(moved))
    new: dict[Label, Any] = {label: 1 for label in result if type(label) is tuple}
    return Axes(*_with_first(op, array), result, set(new), new)


@rule(np.reshape, np.ravel, np.ndarray.ravel, np.ndarray.flatten)
def _reshape(facts: Facts, op: Op) -> Axes | None:
    array, bound = _first(facts, op), bound_arguments(op)
    given = facts.constants(bound.get("shape", -1))
    shape = list(given) if isinstance(given, (tuple, list)) else [given]
    if not (size := size_of(array.shape)) or bound["order"] != "C" or 0 in shape:
        return None
    if shape.count(-1) == 1:
        shape[shape.index(-1)] = size // -math.prod(shape)
    if math.prod(shape) != size or min(shape, default=1) < 1:
        return None
    lengths = [tuple(map(Length, range(len(shape)), shape))] if op.target is np.reshape else []
    return Reshape((array, *lengths), array, tuple(shape))


def _along(facts: Facts, op: Op, axes: Sequence[int]) -> Axes:
    """For an operation that keeps its operand's rank, and treats each place on the other axes apart."""
    array = _first(facts, op)
    trial = [n if k in axes else 1 for k, n in enumerate(array.shape)]
    shape = facts.tried(op, facts.example(array.value, trial))
    result = tuple(("new", k) if k in axes else k for k in array.labels)
    new: dict[Label, Any] = {("new", k): shape[k] for k in axes}
    return Axes(*_with_first(op, array), result, {*axes, *new}, new)


@rule(np.cumsum, np.ndarray.cumsum, np.cumprod, np.ndarray.cumprod, np.diff, np.roll, np.flip, np.partition)
@rule(np.argsort, np.ndarray.argsort, np.repeat, np.ndarray.repeat, np.fft.fft, np.fft.ifft, np.fft.rfft, np.fft.irfft)
def _along_its_axis(facts: Facts, op: Op) -> Axes | None:
    axis = bound_arguments(op, Parameters("a, axis=-1, kind=None, *, stable=None"))["axis"]
    return None if axis is None else _along(facts, op, _axes(facts, axis, ndim(op.result)))


@rule(np.pad)
def _pad(facts: Facts, op: Op) -> Axes | None:
    widths = facts.constants(bound_arguments(op)["pad_width"])
    if np.shape(widths) != (ndim(op.result), 2):
        return None
    return _along(facts, op, [k for k, pair in enumerate(widths) if any(pair)])


# Reductions

_COMBINED = {
    "sum": (np.sum, np.ndarray.sum, np.any, np.ndarray.any, np.count_nonzero),
    "mean": (np.mean, np.ndarray.mean),
    "max": (np.max, np.amax, np.ndarray.max),
    "min": (np.min, np.amin, np.ndarray.min),
    "": (np.prod, np.ndarray.prod, np.argmax, np.ndarray.argmax, np.argmin, np.ndarray.argmin, np.linalg.norm),
}


@rule(*(function for functions in _COMBINED.values() for function in functions))
@rule(np.var, np.ndarray.var, np.std, np.ndarray.std)
def _reduction(facts: Facts, op: Op) -> Axes:
    array, bound = _first(facts, op), bound_arguments(op, REDUCTION)
    axes, keepdims = _axes(facts, bound["axis"], len(array.shape)), bool(facts.constants(bound["keepdims"]))
    combine = next((name for name, functions in _COMBINED.items() if op.target in functions), "")
    kind, count = op.result.type, size_of(tuple(array.shape[k] for k in axes))
    if combine in ("max", "min") and (kind.may_be("c") or not count):
        combine = ""
    if combine == "mean" and (not count or len(kind.kinds) > 1 or kind.dtype.char not in "fdgFDG"):
        combine = ""
    result = tuple(("kept", k) if k in axes else k for k in array.labels if keepdims or k not in axes)
    kept: dict[Label, Any] = {("kept", k): 1 for k in axes}
    reduction = {"axis": facts.constants(bound["axis"]), "keepdims": keepdims}
    whole = {*kept, *(() if combine else axes)}
    return Axes(*_with_first(op, array), result, whole, kept, combine=combine, reduction=reduction)


# Products


@rule(operator.matmul, np.matmul, np.linalg.matmul, runtime.matrix_product, np.dot, np.ndarray.dot)
def _matmul(facts: Facts, op: Op) -> Axes | None:
    a, b = (bound_arguments(op)[name] for name in "ab")
    if op.target in (np.dot, np.ndarray.dot) and ndim(b) > 2:
        return None
    if not ndim(a) or not ndim(b):
        return _elementwise(facts, op)
    rows = ("row",) if ndim(a) > 1 else ()
    columns = ("column",) if ndim(b) > 1 else ()
    left = facts.operand(a, (*from_the_end(ndim(a) - 2), *rows, "inner"))
    right = facts.operand(b, (*from_the_end(ndim(b) - 2), "inner", *columns))
    return Axes((left, right), {}, (*from_the_end(max(ndim(a), ndim(b)) - 2), *rows, *columns), exact=["inner"])


@rule(np.vdot, runtime.sum_of_products)
def _vdot(facts: Facts, op: Op) -> Axes | None:
    a, b = (bound_arguments(op)[name] for name in "ab")
    if facts.shape(a) != facts.shape(b) or None in facts.shape(a):
        return None
    return Axes((facts.operand(a, range(ndim(a))), facts.operand(b, range(ndim(b)))), {}, ())


@rule(runtime.einsum_one, runtime.einsum_two, runtime.contraction)
def _einsum(facts: Facts, op: Op) -> Axes:
    inputs, output = bound_arguments(op)["subscripts"].split("->")
    terms = iter(inputs.split(","))
    args = tuple(arg if isinstance(arg, str) else facts.operand(arg, next(terms)) for arg in op.args)
    return Axes(args, {}, tuple(output))


@rule(np.tensordot, np.linalg.tensordot)
def _tensordot(facts: Facts, op: Op) -> Axes:
    bound = bound_arguments(op)
    a, b, axes = bound["a"], bound["b"], facts.constants(bound["axes"])
    inputs, output = tensordot_subscripts(ndim(a), ndim(b), axes).split("->")
    return Axes(tuple(map(facts.operand, (a, b), inputs.split(","))), {"axes": axes}, tuple(output), exact=inputs)


# The kernels of `nn`


@rule(kernels.unfold)
def _unfold(facts: Facts, op: Op) -> Axes:
    x = _first(facts, op, "nchw")
    shape = facts.tried(op, facts.example(x.value, (1, 1, *x.shape[2:])))
    new: dict[Label, Any] = dict(zip(range(4), shape[1:5]))
    return Axes(*_with_first(op, x), ("c", *new, "n"), {*"hw", *new}, new)


@rule(kernels.first_maximum)
def _first_maximum(facts: Facts, op: Op) -> Axes:
    windows = _first(facts, op)
    return Axes((windows,), {}, tuple(k for k in windows.labels if k != 1), {1})
