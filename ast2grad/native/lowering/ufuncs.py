"""Calling the inner loop of a ufunc."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...loops.expressions import BOOL, INT, Expr, Var, const
from ...loops.statements import Buffer, Call
from .. import libraries
from .values import Stored
from .writer import Writer


def _table(w: Writer, name: str, words: Sequence[Expr]) -> Buffer:
    table = w.allocate([const(len(words))], INT, name=name)
    for k, word in enumerate(words):
        w.code.store(table.place([const(k)]), word)
    return table.buffer


def run_loop(
    w: Writer,
    ufunc: np.ufunc,
    operands: Sequence[Stored],
    results: Sequence[Stored],
    lengths: Sequence[Expr],
    strides: Sequence[Expr],
) -> None:
    """The arrays have one dtype. The lengths and the strides, here in elements, are in the order of NumPy's C API."""
    dtype, name = operands[0].dtype, ufunc.__name__
    roles = zip(libraries.inner_loop(ufunc, dtype), ("loop", "context", "data"))
    loop, context, data = (w.address(address, f"{name}_{role}") for address, role in roles)
    tables = (
        _table(w, "addresses", [array.address for array in (*operands, *results)]),
        _table(w, "lengths", lengths),
        _table(w, "strides", [stride * dtype.itemsize for stride in strides]),
    )
    reads, writes = (tuple(array.buffer for array in arrays) for arrays in (operands, results))
    failed = Var("failed", BOOL)
    w.code.add(Call((loop, context, *tables, data), (failed,), reads + tables, writes + tables[:1]))
    w.code.require(~failed)
