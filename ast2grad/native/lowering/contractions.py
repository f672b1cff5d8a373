"""`einsum` and `convolve`, and what their derivatives call."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ... import runtime
from ...ir.nodes import Op, ndim
from ...loops.expressions import ZERO, Expr, apply, cast, const, known
from ...loops.ranges import greater, lesser
from ..signals import Unsupported
from . import linalg  # noqa: F401  It registers its handlers.
from .products import multiplied, term
from .reductions import as_result, inexact_dtype, reduced, running_totals
from .shapes import lengths
from .values import Array, Deferred, Indices, Lowered, Shape, Stored, derived
from .writer import Writer, translates

_MOST_LOOPED_TERMS = 16


def _labelled(w: Writer, labels: Sequence[str], shapes: Sequence[Shape]) -> dict[str, Expr]:
    """The length of each label."""
    found: dict[str, Expr] = {}
    for own, shape in zip(labels, shapes):
        if len(own) != len(shape) or not all(map(str.isalpha, own)):
            raise Unsupported("these subscripts")
        for label, length in zip(own, shape):
            w.code.require_equal(found.setdefault(label, length), length)
    return {label: w.code.canonical(length) for label, length in found.items()}


@translates(runtime.einsum_one)
def _einsum_one(w: Writer, op: Op, a: object, subscripts: str) -> Lowered:
    return _einsum(w, op, subscripts, a)


@translates(runtime.einsum_two, runtime.contraction)
def _einsum(w: Writer, op: Op, subscripts: str, *operands: object) -> Lowered:
    given, arrow, out = subscripts.partition("->")
    labels, arrays = given.split(","), [w.stored(x) if ndim(x) else w.array(x) for x in operands]
    length = _labelled(w, labels, [array.shape for array in arrays])
    summed, dtype = [label for label in length if label not in out], inexact_dtype(op)
    if not arrow or not length or (len(arrays) == 1 and not summed):
        raise Unsupported("this einsum")
    if len(arrays) == 2 and summed and all(set(out) & set(a) - set(b) for a, b in (labels, labels[::-1])):
        if (found := _as_matrix_product(w, op, list(zip(labels, arrays)), out, "".join(summed))) is not None:
            return found
        if not all(0 < (known(length[label]) or 0) <= _MOST_LOOPED_TERMS for label in summed):
            raise Unsupported("an einsum that is too large for loops")
    order = [*out, *summed]

    def element(at: Indices) -> Expr:
        factors = [w.at(array, [at[order.index(x)] for x in own]) for own, array in zip(labels, arrays)]
        return term(op, *factors) if len(factors) == 2 else cast(factors[0], dtype)

    terms = derived(dtype, [length[label] for label in order], element, arrays)
    return as_result(w, op, reduced(w, op, terms, range(len(out), len(order)))) if summed else terms


def _as_matrix_product(w: Writer, op: Op, operands: list[tuple[str, Array]], out: str, summed: str) -> Stored | None:
    """If it is one, or a stack of them. Loops would be no match for BLAS here."""
    operands.sort(key=lambda operand: out[-2] not in operand[0])
    factors = []
    for (own, array), core in zip(operands, (out[-2] + summed, summed + out[-1])):
        is_plain = len(summed) == 1 and len(set(own)) == len(own) and set(core) <= set(own) <= set(out[:-2] + core)
        if not is_plain or not isinstance(array, Stored) or array.dtype != inexact_dtype(op):
            return None
        wanted = out[:-2] + core if len(own) > 2 else core
        factors.append(array.with_axes([own.index(label) if label in own else None for label in wanted]))
    return multiplied(w, op, factors[0], factors[1])


@translates(runtime.spread)
def _spread(w: Writer, op: Op, d: object, own: str, labels: str, shape: object) -> Deferred:
    array, target = w.stored(d) if ndim(d) else w.array(d), lengths(w, shape)
    if not target or len(set(labels)) < len(labels):
        raise Unsupported("the derivative of an einsum over a diagonal")
    _labelled(w, (labels, own), (target, array.shape))
    places = list(map(labels.index, own))
    spread = derived(array.dtype, target, lambda at: w.at(array, [at[k] for k in places]), [array], 0)
    return replace(spread, streams=frozenset())


@translates(np.convolve, runtime.convolution)
def _convolve(w: Writer, op: Op, a: object, v: object, mode: object = "full") -> Stored:
    if (ndim(a), ndim(v)) != (1, 1) or mode not in ("full", "same", "valid"):
        raise Unsupported("this convolution")
    first, second, code = w.stored(a), w.stored(v), w.code
    (n,), (m,) = first.shape, second.shape
    code.require((extra := lesser(n, m) - 1) >= 0)
    skipped = ZERO if mode == "full" else apply("floordiv", extra, const(2)) if mode == "same" else extra
    length = n + m - 1 if mode == "full" else greater(n, m) - (ZERO if mode == "same" else extra)
    result = w.allocate([length], inexact_dtype(op), op.result)
    totals = running_totals(w, result)
    with code.over([m]) as (j,):
        start = code.let("start", greater(j - skipped, 0))
        with code.loop(lesser(length, n + j - skipped) - start) as k:
            found = term(op, w.at(first, [start + k + skipped - j]), w.at(second, [j]))
            w.store(totals, [start + k], found, "+", commutes=True)
    if totals is not result:
        w.fill(result, totals)
    return result
