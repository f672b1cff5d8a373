"""`einsum` and `convolve`, and what their derivatives call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import runtime
from ...ir.nodes import Op, ndim
from .code import total
from .linalg import multiplied
from .reductions import real_dtype, reduced, running_totals
from .shapes import lengths, permuted
from .values import Deferred, Indices, Scalar, Stored, Unsupported, scattered
from .writer import Writer, translates

_GUARDED = (runtime.contraction, runtime.convolution)


def _term(op: Op, factors: Sequence[Scalar]) -> Scalar:
    dtype = real_dtype(op)
    texts = [factor.cast(dtype) for factor in factors]
    return Scalar(f"nk.times({', '.join(texts)})" if op.target in _GUARDED else f"({' * '.join(texts)})", dtype)


def _labelled(w: Writer, labels: Sequence[str], shapes: Sequence[Sequence[str]]) -> dict[str, str]:
    """The length of each label."""
    found: dict[str, str] = {}
    for own, shape in zip(labels, shapes):
        if len(own) != len(shape) or not all(map(str.isalpha, own)):
            raise Unsupported("these subscripts")
        for label, length in zip(own, shape):
            w.require_equal(found.setdefault(label, length), length)
    return found


@translates(runtime.einsum_one)
def _einsum_one(w: Writer, op: Op, a: Any, subscripts: Any) -> Any:
    return _einsum(w, op, subscripts, a)


@translates(runtime.einsum_two, runtime.contraction)
def _einsum(w: Writer, op: Op, subscripts: Any, *operands: Any) -> Any:
    given, arrow, out = subscripts.partition("->")
    labels, arrays = given.split(","), [w.stored(x) if ndim(x) else w.array(x) for x in operands]
    if not arrow:
        raise Unsupported("these subscripts")
    length = _labelled(w, labels, [array.shape for array in arrays])
    summed = [label for label in length if label not in out]
    if len(arrays) == 1 and not summed:
        raise Unsupported("an einsum that gives a view")
    if len(arrays) == 2 and summed and all(set(out) & set(a) - set(b) for a, b in (labels, labels[::-1])):
        return _as_matrix_product(w, op, list(zip(labels, arrays)), out, "".join(summed))
    order = [*out, *summed]

    def element(at: Indices) -> Scalar:
        return _term(op, [array.element([at[order.index(x)] for x in own]) for own, array in zip(labels, arrays)])

    terms = Deferred(real_dtype(op), tuple(map(length.__getitem__, order)), element, scattered(*arrays), False)
    if not order:
        raise Unsupported("an einsum of numbers")
    return reduced(w, op, terms, range(len(out), len(order))) if summed else terms


def _as_matrix_product(w: Writer, op: Op, operands: list[tuple[str, Any]], out: str, summed: str) -> Stored:
    """Loops would be no match for BLAS here."""
    operands.sort(key=lambda operand: out[0] not in operand[0])
    wanted = out[0] + summed, summed + out[-1]
    is_plain = len(out + summed) == 3 and all(sorted(own) == sorted(x) for (own, _), x in zip(operands, wanted))
    if not is_plain or any(array.dtype != real_dtype(op) for _, array in operands):
        raise Unsupported("an einsum that is a batch of matrix products")
    left, right = (permuted(array, list(map(own.index, x))) for (own, array), x in zip(operands, wanted))
    return multiplied(w, op, left, right, is_guarded=op.target in _GUARDED)


@translates(runtime.spread)
def _spread(w: Writer, op: Op, d: Any, own: Any, labels: Any, shape: Any) -> Deferred:
    array, target = w.stored(d) if ndim(d) else w.array(d), lengths(w, shape)
    if not target or len(set(labels)) < len(labels):
        raise Unsupported("the derivative of an einsum over a diagonal")
    _labelled(w, (labels, own), (target, array.shape))
    places = list(map(labels.index, own))
    return Deferred(array.dtype, target, lambda at: array.element([at[k] for k in places]), scattered(array), False)


@translates(np.convolve, runtime.convolution)
def _convolve(w: Writer, op: Op, a: Any, v: Any, mode: Any = "full") -> Stored:
    if (ndim(a), ndim(v)) != (1, 1) or mode not in ("full", "same", "valid"):
        raise Unsupported("this convolution")
    first, second, dtype, let = w.stored(a), w.stored(v), real_dtype(op), w.code.let
    (n,), (m,) = first.shape, second.shape
    extra = let("extra", f"(min({n}, {m}) - 1)")
    w.code.require(f"{extra} >= 0")
    skipped = {"full": "0", "same": f"({extra} // 2)", "valid": extra}[mode]
    change = {"full": extra, "same": "0", "valid": f"(-{extra})"}[mode]
    result = w.allocate([let("length", total(f"max({n}, {m})", change))], dtype, op.result)
    totals = running_totals(w, result)
    with w.over([m]) as (j,):
        start = w.code.assign("start", f"max({j} - {skipped}, 0)")
        with w.over([f"(min({result.shape[0]}, {n} + {j} - {skipped}) - {start})"]) as (k,):
            factors = first.element([f"({start} + {k} + {skipped} - {j})"]), second.element([j])
            w.store(totals, [total(start, k)], _term(op, factors), "+")
    if totals is not result:
        w.fill(result, totals)
    return result
