"""Products and inverses of matrices: small ones in place, the rest by NumPy's own inner loops."""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from ..values import MOST_LOOPED_TERMS
from .checks import require
from .emitting import STATUS, WORD, called, emits, inlined, types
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


@intrinsic(prefer_literal=True)
def small_product(_: Any, out: Any, a: Any, b: Any, rows: Any, terms: Any, columns: Any, strides: Any) -> Any:
    """As `matmul`, for constant lengths. It is unrolled, with each row of the result as one vector."""
    n, inner, m = rows.literal_value, terms.literal_value, columns.literal_value

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a_row, a_column, b_row, b_column = cgutils.unpack_tuple(builder, args[-1])
        row = ir.VectorType(context.get_value_type(out.dtype), m)

        def load(k: int, i: int, i_stride: Any, j: int, j_stride: Any) -> Any:
            place = builder.add(builder.mul(WORD(i), i_stride), builder.mul(WORD(j), j_stride))
            return in_region(builder.load(builder.gep(args[k], [place])), signature.args[k].region)

        def vector(numbers: list[Any]) -> Any:
            built = row(ir.Undefined)
            for j, number in enumerate(numbers):
                built = builder.insert_element(built, number, STATUS(j))
            return built

        b_rows = [vector([load(2, k, b_row, j, b_column) for j in range(m)]) for k in range(inner)]
        for i in range(n):
            factors = [vector([load(1, i, a_row, k, a_column)]) for k in range(inner)]
            spread = [builder.shuffle_vector(x, x, ir.VectorType(STATUS, m)([0] * m)) for x in factors]
            total = functools.reduce(builder.fadd, map(builder.fmul, spread, b_rows))
            place = builder.bitcast(builder.gep(args[0], [WORD(i * m)]), row.as_pointer())
            in_region(builder.store(total, place, align=out.dtype.bitwidth // 8), out.region)
        return context.get_dummy_value()

    return types.none(out, a, b, rows, terms, columns, types.UniTuple(types.int64, 4)), generate


@called
def matmul(
    loop: int,
    dtype: Any,
    size: int,
    out_at: int,
    a_at: int,
    b_at: int,
    n: int,
    inner: int,
    m: int,
    a_row: int,
    a_column: int,
    b_row: int,
    b_column: int,
) -> None:
    """Into a dense `out`, for elements of `size` bytes. The last four arguments are strides."""
    if n * inner * m > MOST_LOOPED_TERMS:
        steps = (0, 0, 0, a_row * size, a_column * size, b_row * size, b_column * size, m * size, size)
        require(run_loop(loop, (a_at, b_at, out_at), (1, n, inner, m), steps) == 0)
        return
    out, a, b = anywhere(out_at, dtype), anywhere(a_at, dtype), anywhere(b_at, dtype)
    # A product runs twice as fast when its innermost loop has a length that the compiler knows.
    lengths, strides = (n, m), (a_row, a_column, b_row, b_column)
    if inner == 2:
        _looped_product(out, a, b, 2, lengths, strides)
    elif inner == 3:
        _looped_product(out, a, b, 3, lengths, strides)
    elif inner == 4:
        _looped_product(out, a, b, 4, lengths, strides)
    else:
        _looped_product(out, a, b, inner, lengths, strides)


@inlined
def _looped_product(out: Any, a: Any, b: Any, inner: int, lengths: Any, strides: Any) -> None:
    (n, m), (a_row, a_column, b_row, b_column) = lengths, strides
    for i in range(n):
        for j in range(m):
            total = 0.0
            for k in range(inner):
                total += a[i * a_row + k * a_column] * b[k * b_row + j * b_column]
            out[i * m + j] = total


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
