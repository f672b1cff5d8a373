"""Products and inverses of matrices: small ones in place, the rest by NumPy's own inner loops."""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from .checks import require
from .emitting import STATUS, WORD, called, emits, types
from .pointers import anywhere, in_region


@emits(lambda _, *tables: types.int32(types.int64, *[types.UniTuple(types.int64, len(table)) for table in tables]))
def run_loop(builder: Any, record: Any, addresses: Any, lengths: Any, strides: Any) -> Any:
    """Call one of NumPy's inner loops. Strides count bytes. Zero means success."""
    fields = builder.inttoptr(record, WORD.as_pointer())
    loop, state, data = (builder.load(builder.gep(fields, [WORD(k)])) for k in range(3))
    tables = [builder.ptrtoint(cgutils.alloca_once_value(builder, x), WORD) for x in (addresses, lengths, strides)]
    return builder.call(
        builder.inttoptr(loop, ir.FunctionType(STATUS, [WORD] * 5).as_pointer()), [state, *tables, data]
    )


def _element(builder: Any, items: Any, kind: Any, indices: Any, strides: Any) -> Any:
    return in_region(builder.load(builder.gep(items, [builder.add(*map(builder.mul, indices, strides))])), kind.region)


@intrinsic(prefer_literal=True)
def small_product(_: Any, out: Any, a: Any, b: Any, rows: Any, terms: Any, columns: Any, strides: Any) -> Any:
    """`a @ b` into a dense `out`, for constant lengths. It is unrolled, with each row of the result as one vector."""
    n, inner, m = rows.literal_value, terms.literal_value, columns.literal_value

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        steps = cgutils.unpack_tuple(builder, args[-1])
        row = ir.VectorType(context.get_value_type(out.dtype), m)

        def vector(numbers: list[Any]) -> Any:
            built = row(ir.Undefined)
            for j, number in enumerate(numbers):
                built = builder.insert_element(built, number, STATUS(j))
            return built

        b_rows = [
            vector([_element(builder, args[2], b, (WORD(k), WORD(j)), steps[2:]) for j in range(m)])
            for k in range(inner)
        ]
        for i in range(n):
            factors = [vector([_element(builder, args[1], a, (WORD(i), WORD(k)), steps[:2])]) for k in range(inner)]
            spread = [builder.shuffle_vector(x, x, ir.VectorType(STATUS, m)([0] * m)) for x in factors]
            total = functools.reduce(builder.fadd, map(builder.fmul, spread, b_rows))
            place = builder.bitcast(builder.gep(args[0], [WORD(i * m)]), row.as_pointer())
            in_region(builder.store(total, place, align=out.dtype.bitwidth // 8), out.region)
        return context.get_dummy_value()

    return types.none(out, a, b, rows, terms, columns, types.UniTuple(types.int64, 4)), generate


@intrinsic
def looped_product(_: Any, out: Any, a: Any, b: Any, lengths: Any, strides: Any) -> Any:
    """As `small_product`, for lengths that are known only at run time."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (n, inner, m), steps = (cgutils.unpack_tuple(builder, table) for table in args[3:])
        zero = context.get_constant(out.dtype, 0)
        total = cgutils.alloca_once(builder, zero.type)
        with cgutils.loop_nest(builder, (n, m), WORD) as (i, j):
            builder.store(zero, total)
            with cgutils.for_range(builder, inner) as loop:
                x = _element(builder, args[1], a, (i, loop.index), steps[:2])
                y = _element(builder, args[2], b, (loop.index, j), steps[2:])
                builder.store(builder.fadd(builder.load(total), builder.fmul(x, y)), total)
            place = builder.gep(args[0], [builder.add(builder.mul(i, m), j)])
            in_region(builder.store(builder.load(total), place), out.region)
        return context.get_dummy_value()

    return types.none(out, a, b, types.UniTuple(types.int64, 3), types.UniTuple(types.int64, 4)), generate


@called
def invert(inverse_loop: int, determinant_loop: int, out_at: int, a_at: int, n: int) -> Any:
    """Put the inverse of the dense matrix `a` in `out`, and return its determinant. A loop of 0 is not wanted."""
    out, a = anywhere(out_at, np.float64), anywhere(a_at, np.float64)
    if n == 2:  # Cramer's rule is as accurate as elimination at this size, unless a product leaves the range.
        determinant = a[0] * a[3] - a[1] * a[2]
        if 1e-200 < abs(determinant) < 1e200 and abs(determinant) > 1e-4 * abs(a[0] * a[3]):
            out[0], out[1] = a[3] / determinant, -a[1] / determinant
            out[2], out[3] = -a[2] / determinant, a[0] / determinant
            return determinant
    determinant, addresses = 0.0, (a_at, out_at)
    if determinant_loop:
        require(run_loop(determinant_loop, addresses, (1, n), (0, 0, 8 * n, 8)) == 0)
        determinant = out[0]
    if inverse_loop:  # LAPACK's loops mark a singular matrix by filling the result with NaN.
        require(run_loop(inverse_loop, addresses, (1, n), (0, 0, 8 * n, 8, 8 * n, 8)) == 0)
        require(out[0] == out[0])
    return determinant
