"""Erasing what only a further derivative needs, from the text that runs."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from .. import marks, runtime
from ..analysis.aliases import Aliases
from ..analysis.nans import may_hide_a_nan
from ..ir.builder import Builder
from ..ir.nodes import Block, Op, is_mutable, made_by, type_of
from ..ir.types import Holder
from .rewrite import rewrite

_UNGUARDED = {runtime.times: operator.mul, runtime.over: operator.truediv, runtime.matrix_product: operator.matmul}
_UNGUARDED[runtime.sum_of_products] = np.vdot


def erase_stops(body: Block) -> bool:
    def visit(builder: Builder, op: Op) -> list[Any] | None:
        if op.target is not marks.stop_gradient:
            return None
        return [builder.pure(np.copy, op.args[0]) if is_mutable(op.args[0]) else op.args[0]]

    return rewrite(body, visit)


def erase_guards(body: Block, is_linear: bool) -> bool:
    """Use plain products. They differ from the guarded ones only by giving NaN, which the caller can see.

    That is so throughout a backward pass, which `is_linear`. Other code may branch on a derivative.
    """
    may_hide = None if is_linear else may_hide_a_nan(Aliases(body))

    def visit(builder: Builder, op: Op) -> list[Any] | None:
        is_plain_pole = op.target is runtime.over_pole and not all(type_of(x).held_by(Holder.PYTHON) for x in op.args)
        if (not is_plain_pole and op.target not in _UNGUARDED) or (may_hide and may_hide(op.result)):
            return None
        plain = builder.pure(_UNGUARDED.get(op.target, operator.truediv), *op.args)
        if made := made_by(plain, operator.truediv):
            made.is_slope = True
        return [plain]

    return rewrite(body, visit)


def holds_nan(gradients: Iterable[Any]) -> bool:
    """Whether the erased guards may have mattered."""
    for d in gradients:
        if type(d) is list and d and np.ndim(d[0]):
            total = np.nan if holds_nan(d) else 0.0
        else:
            total = d if isinstance(d, float) else np.vdot(d, d)
        if total != total:
            return True
    return False
