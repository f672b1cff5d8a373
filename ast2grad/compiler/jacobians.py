"""A Jacobian inside the function being compiled: vector mode, with all the directions at once."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..analysis.shapes import Shapes, shapes_behind
from ..autodiff.batching import with_quick_maps
from ..errors import NotStatic
from ..frontend.lowering import Args, Kwargs, Lowering
from ..frontend.lowering.iteration import listed
from ..frontend.values import Term
from ..ir import types
from ..ir.nodes import Value, is_numeric, ndim, type_of
from ..support import trees
from .attachments import has_attachments
from .derivatives import with_tangents
from .nesting import Derived, Inner, Request, gradient_of, like_variable, mirrored, pair_of, run_forward
from .vectors import wide_backward, wide_tangents

Blocks = list[list[Term]]  # For each output, one for each variable.


@dataclass(frozen=True)
class JacobianRequest:
    argnums: int | tuple[int, ...] | str
    has_aux: bool = False
    order: int = 1

    def lower(self, low: Lowering, function: Term, args: Args, kwargs: Kwargs) -> Term:
        if self.order > 1:
            function = Derived(function, replace(self, order=self.order - 1))
        inner = Inner(low, function, Request(self.argnums, has_aux=self.has_aux, sum_outputs=True), args, kwargs)
        low.is_users = False
        own = inner.function.body.yields[0]
        outputs = [list(trees.leaves(own))[k] for k in inner.outputs]
        if any(type_of(x).may_be("c") for x in (*outputs, *inner.variables)) or not (outputs and inner.variables):
            raise NotStatic("a Jacobian is complex, or has no entries")
        if (own[0] if self.has_aux else own) is outputs[0] and not ndim(outputs[0]):
            return gradient_of(low, inner)
        result, blocks = (_is_tall(low, inner, outputs) and _by_columns(low, inner)) or _by_rows(low, inner)
        rows = iter(blocks)

        def row_for(leaf: Term) -> Term:
            return inner.mirrored(next(rows)) if is_numeric(leaf) and type_of(leaf).may_be("fiu") else None

        return inner.request.with_result(result, mirrored(row_for, listed(low, result)[0] if self.has_aux else result))


def _is_tall(low: Lowering, inner: Inner, outputs: Sequence[Term]) -> bool:
    """Where the guard cannot tell, forward mode is taken for any array, since it needs no tape."""
    if inner.written or has_attachments(inner.function.body):
        return False
    for param, actual in zip(inner.function.body.params, inner.actuals):
        if type(actual) is Value and ndim(actual):
            param.known = shapes_behind(actual, low.externals.assumes).keys(actual)
    shapes = Shapes(inner.function.body, low.externals.assumes)
    rows, columns = shapes.size_of(outputs), shapes.size_of(inner.variables)
    if rows and columns:
        return low.externals.assumes(f"{rows} >= {columns}") or not low.externals.assumes(f"{rows} < {columns}")
    return any(map(ndim, outputs))


def _by_columns(low: Lowering, inner: Inner) -> tuple[Term, Blocks] | None:
    count = len(inner.variables)
    try:
        single = with_tangents(with_quick_maps(inner.function, True), range(count), inner.outputs, inner.is_nested)
        function = wide_tangents(single, count)
    except NotStatic:
        return None
    variables = inner.actuals[:count]
    seeds, spans = _identity(low, variables)
    ((result, tangents),) = low.splice(function.body, [*inner.actuals, *seeds])
    result = mirrored(lambda leaf: leaf, result)
    outputs = [list(trees.leaves(result))[k] for k in inner.outputs]
    return result, [
        [_block(low, _part(low, d, span), out, x) for span, x in zip(spans, variables)]
        for d, out in zip(tangents, outputs)
    ]


def _by_rows(low: Lowering, inner: Inner) -> tuple[Term, Blocks]:
    forward, backward = pair_of(inner).functions
    result, pull = run_forward(low, inner, [forward, wide_backward(backward)])
    outputs = [list(trees.leaves(result))[k] for k in inner.outputs]
    seeds, spans = _identity(low, outputs)
    ds = pull(*seeds)
    return result, [
        [_block(low, low.pure(np.moveaxis, _part(low, d, span), -1, 0), out, x) for d, x in zip(ds, inner.actuals)]
        for span, out in zip(spans, outputs)
    ]


def _identity(low: Lowering, values: Sequence[Term]) -> tuple[list[Term], list[slice]]:
    """A seed for each value, with a direction for every element of them all, and which directions are whose."""
    ends: list[Term] = []
    for value in values:
        size = low.call(np.size, (value,), {})
        ends.append(low.pure(operator.add, ends[-1], size) if ends else size)
    spans = [slice(start, stop) for start, stop in zip([None, *ends], [*ends[:-1], None])]
    identity, seeds = low.pure(np.eye, ends[-1]), []
    for value, span in zip(values, spans):
        rows = identity if len(values) == 1 else low.item(identity, span)
        seed = rows if ndim(value) == len(values) == 1 else low.pure(np.reshape, rows, (*low.shape(value), ends[-1]))
        dtype = types.adjoint(type_of(value)).dtype
        seeds.append(seed if dtype == np.float64 else low.pure(np.ndarray.astype, seed, dtype))
    return seeds, spans


def _part(low: Lowering, directions: Term, span: slice) -> Term:
    return directions if span.start is None and span.stop is None else low.item(directions, (..., span))


def _block(low: Lowering, part: Term, out: Term, variable: Term) -> Term:
    """A new array of shape `out.shape + variable.shape`."""
    dtype, shape = types.adjoint(type_of(variable)).dtype, (*low.shape(out), *low.shape(variable))
    part = part if type_of(part).dtype == dtype else low.pure(np.ndarray.astype, part, dtype)
    if not shape:
        return like_variable(low, low.item(part, 0), variable)
    return low.pure(np.ndarray.copy, low.pure(np.reshape, part, shape))
