"""Which operands say where an operation's elements go, or how many there are, and not just what they are."""

import operator

import numpy as np

from ..ir import inference
from ..ir.nodes import DIM, LIST, REPEAT, Op, Value, ndim, type_of, values_in
from ..rules.registry import Form
from ..support import trees
from . import effects

_MEASURING = (DIM, len, np.zeros_like, np.ones_like, np.empty_like)
_SHAPED_BY_FIRST = (
    np.argsort,
    np.ndarray.argsort,
    np.argmax,
    np.argmin,
    np.any,
    np.all,
    np.ndarray.any,
    np.ndarray.all,
)
_SHAPED_BY_ALL = (np.arange, np.roots, np.fft.fftfreq, np.fft.rfftfreq)


def is_elementwise(op: Op) -> bool:
    record = effects.primitive_of(op)
    is_ufunc = isinstance(op.target, np.ufunc) and op.target.signature is None
    is_logical = op.target in (*effects.COMPARISONS, operator.xor, operator.invert, operator.floordiv)
    return is_ufunc or is_logical or (record is not None and record.form is Form.ELEMENTWISE)


def read_operands(op: Op) -> list[Value]:
    """The operands of which more than the shape matters."""
    return values_in((op.args[1:], op.kwargs)) if op.target in _MEASURING else op.operands()


def options_of(op: Op) -> list[Value]:
    """The operands that are not the data being moved or computed with: subscripts, axes, shapes and the like."""
    if is_elementwise(op) or op.target in (LIST, list.append):
        return []
    if op.target is operator.getitem or effects.written(op):
        return values_in(op.args[1:2])
    if op.target in (*_MEASURING, *_SHAPED_BY_FIRST, REPEAT):
        return values_in((op.args[1:], op.kwargs))
    record = effects.primitive_of(op)
    bound = record and record.parameters.bind(op.args, op.kwargs)
    if not record or not bound or op.target in _SHAPED_BY_ALL:
        return op.operands()
    return values_in([x for name, x in bound.items() if name not in (*record.derivatives, *record.steps)])


def deciding_shapes(op: Op) -> list[Value]:
    """The operands whose contents may decide the shape of a result."""
    if op.target is REPEAT:
        return options_of(op)
    if not any(map(ndim, op.results)):
        return []
    if op.target is operator.getitem and ndim(op.args[0]):
        parts = op.args[1] if type(op.args[1]) is tuple else (op.args[1],)
        return values_in([part for part in parts if not _is_positions(part)])
    return options_of(op)


def _is_positions(part: object) -> bool:
    if type(part) is slice:
        return False
    return inference.is_index(part) or all(x.is_always("iu") for x in map(type_of, trees.leaves(part)) if x)
