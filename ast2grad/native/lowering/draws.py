"""The common draws of a `Generator`, by the C functions that it calls itself. Any other draw is called back."""

from __future__ import annotations

import numpy as np

from ...ir.nodes import Op, ndim
from ...loops.expressions import DOUBLE, Expr, apply, product
from ...loops.statements import Call
from .. import libraries
from ..signals import Unsupported
from .reductions import as_result
from .shapes import lengths
from .values import Lowered, Stored
from .writer import Writer, dtype_of, translates

_Generator = np.random.Generator
_FILLS: dict[object, str] = {
    _Generator.standard_normal: "random_standard_normal_fill",
    _Generator.random: "random_standard_uniform_fill",
}


def _drawn(w: Writer, op: Op, generator: object, size: object, name: str) -> Stored:
    state, shape = w.handle(generator).state, () if size is None else lengths(w, size)
    if state is None or dtype_of(op) != DOUBLE or len(shape) != ndim(op.result):
        raise Unsupported("this draw")
    function = w.address(libraries.distribution(name), name)
    result = w.home(op.result, shape) if shape else w.allocate((), DOUBLE)
    w.code.add(
        Call((function, state, product(result.shape), result.address), (), (), (result.buffer,), has_effect=True)
    )
    return result


@translates(*_FILLS)
def _standard(w: Writer, op: Op, generator: object, size: object = None) -> Lowered:
    return as_result(w, op, _drawn(w, op, generator, size, _FILLS[op.target]))


def _scaled(w: Writer, op: Op, standard: Stored, offset: Expr, scale: Expr) -> Lowered:
    with w.code.over(standard.shape) as at:
        w.store(standard, at, offset + scale * w.at(standard, at))
    return as_result(w, op, standard)


@translates(_Generator.normal)
def _normal(
    w: Writer, op: Op, generator: object, loc: object = 0.0, scale: object = 1.0, size: object = None
) -> Lowered:
    mean, deviation = (w.converted(w.scalar(operand).expr, DOUBLE) for operand in (loc, scale))
    w.code.require(apply("copysign", deviation.like(1), deviation) > 0)
    return _scaled(w, op, _drawn(w, op, generator, size, _FILLS[_Generator.standard_normal]), mean, deviation)


@translates(_Generator.uniform)
def _uniform(
    w: Writer, op: Op, generator: object, low: object = 0.0, high: object = 1.0, size: object = None
) -> Lowered:
    start, stop = (w.converted(w.scalar(operand).expr, DOUBLE) for operand in (low, high))
    w.code.require((stop - start > 0) & (stop - start < np.inf))
    return _scaled(w, op, _drawn(w, op, generator, size, _FILLS[_Generator.random]), start, stop - start)
