"""`scipy.sparse`. Its classes are Python and are followed; these are the compiled kernels under them.

SciPy drops entries that happen to be zero. A differentiated entry has a derivative even then, so here it is kept.
"""

import bisect
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import _csparsetools, _sparsetools

from ..registry import Composite, constant, register, without_record
from ..results import array_of
from .implicit import search
from .sparse_products import diagonal_entries, entry_rows, sparse_product


def _kernel(name: str, module: Any = _sparsetools) -> Any:
    """Register a composite for a kernel, if this version of SciPy has it. Tests reach it through the classes."""

    def decorate(implementation: Any) -> Any:
        if hasattr(module, name):
            register(getattr(module, name), Composite(implementation, writes=True, internal=True))
        return implementation

    return decorate


# Kernels that only move entries are run on their numbers, to see where each goes. What they write comes last.


def _destinations(kernel: Any, source: int, first: int, *args: Any) -> Any:
    """The arrays that a kernel would write, from argument `first` on. The last holds the numbers of the entries."""
    numbered = [*args[:first], *[array.copy() for array in args[first:-1]], np.zeros(args[-1].shape, np.intp)]
    numbered[source] = np.arange(args[source].size)
    kernel(*numbered)
    return tuple(numbered[first:])


def _numbered(kernel: Any, source: int, first: int, *args: Any) -> Any:
    return *args[first:-1], array_of(np.intp, args[-1].ndim)


constant(_destinations, typed_as=_numbered)


def _moves(name: str, source: int, first: int) -> None:
    kernel = getattr(_sparsetools, name, None)

    @_kernel(name)
    def move(*args: Any) -> None:
        *indices, numbers = _destinations(kernel, source, first, *args)
        for target, found in zip(args[first:], indices):
            target[...] = found
        args[-1][...] = np.ravel(args[source])[numbers]


_moves("coo_tocsr", 5, 6)
_moves("csr_tocsc", 4, 5)
_moves("csr_sort_indices", 3, 2)
_moves("csr_row_index", 4, 5)
_moves("csr_row_slice", 5, 6)
_moves("csr_column_index2", 4, 5)
_moves("csr_hstack", 5, 6)
_moves("bsr_tocsr", 6, 7)
_moves("bsr_transpose", 6, 7)


def _submatrix_entries(m: Any, n: Any, pointers: Any, columns: Any, *bounds: Any) -> Any:
    return _sparsetools.get_csr_submatrix(m, n, pointers, columns, np.arange(len(columns)), *bounds)


constant(_submatrix_entries, typed_as=lambda m, n, pointers, columns, *bounds: (pointers, columns, np.arange(2)))


@_kernel("get_csr_submatrix")
def _submatrix(m: Any, n: Any, pointers: Any, columns: Any, values: Any, *bounds: Any) -> Any:
    pointers, columns, numbers = _submatrix_entries(m, n, pointers, columns, *bounds)
    return pointers, columns, values[numbers]


@_kernel("csr_eliminate_zeros")
def _keep_zeros(*args: Any) -> None:
    """An entry that is differentiated stays."""


# Entries, as rows, columns and values


def _compressed(pointers: Any, columns: Any, values: Any) -> Any:
    return entry_rows(pointers), columns[: pointers[-1]], values[: pointers[-1]]


def _distinct(keys: Any) -> Any:
    """`np.unique` with its inverse, by a sort that is quick on keys that are mostly in order."""
    order = np.argsort(keys, kind="stable")
    is_first, which = np.diff(keys[order], prepend=-1) != 0, np.empty(len(keys), np.intp)
    which[order] = np.cumsum(is_first) - 1
    return keys[order[is_first]], which


constant(_distinct)


def _summed(n: Any, rows: Any, columns: Any, values: Any) -> Any:
    """The distinct places, in order and as flat indices, and the total at each."""
    places, which = _distinct(rows.astype(np.int64) * n + columns)
    totals = np.zeros((len(places),) + values.shape[1:], values.dtype)
    np.add.at(totals, which, values)
    return places, totals


def _store(m: Any, n: Any, places: Any, totals: Any, pointers: Any, columns: Any, values: Any) -> None:
    pointers[:] = np.searchsorted(places, np.arange(m + 1) * n)
    columns[: len(places)] = places % n
    values[: np.size(totals)] = np.ravel(totals)


@_kernel("csr_sum_duplicates")
def _sum_duplicates(m: Any, n: Any, *a: Any) -> None:
    _store(m, n, *_summed(n, *_compressed(*a)), *a)


def _combine(m: Any, n: Any, arrays: Any, sign: int, *block: int) -> None:
    a = _compressed(arrays[0], arrays[1], np.reshape(arrays[2], (-1, *block)))
    b = _compressed(arrays[3], arrays[4], sign * np.reshape(arrays[5], (-1, *block)))
    _store(m, n, *_summed(n, *[np.concatenate(pair) for pair in zip(a, b)]), *arrays[6:])


_kernel("csr_plus_csr")(lambda m, n, *arrays: _combine(m, n, arrays, 1))
_kernel("csr_minus_csr")(lambda m, n, *arrays: _combine(m, n, arrays, -1))
_kernel("bsr_plus_bsr")(lambda m, n, r, c, *arrays: _combine(m, n, arrays, 1, r * c))
_kernel("bsr_minus_bsr")(lambda m, n, r, c, *arrays: _combine(m, n, arrays, -1, r * c))


@_kernel("csr_elmul_csr")
def _multiply(m: Any, n: Any, *arrays: Any) -> None:
    a, b = _summed(n, *_compressed(*arrays[:3])), _summed(n, *_compressed(*arrays[3:6]))
    shared = np.isin(a[0], b[0])
    _store(m, n, a[0][shared], a[1][shared] * b[1][np.searchsorted(b[0], a[0][shared])], *arrays[6:])


@_kernel("csr_matmat")
def _matrix_product(m: Any, n: Any, *arrays: Any) -> None:
    rows, inner, values = _compressed(*arrays[:3])
    starts, counts = arrays[3][inner], np.diff(arrays[3])[inner]
    left = np.repeat(np.arange(len(inner)), counts)
    right = np.arange(len(left)) + (starts - np.cumsum(counts) + counts)[left]
    _store(m, n, *_summed(n, rows[left], arrays[4][right], values[left] * arrays[5][right]), *arrays[6:])


@_kernel("dia_matmat")
def _diagonal_product(m: Any, k: Any, *args: Any) -> Any:
    (count_a, length_a, offsets_a, a), n, (count_b, length_b, offsets_b, b) = args[:4], args[4], args[5:]
    shapes = (m, k, count_a, length_a, offsets_a, np.ones(a.shape), n, count_b, length_b, offsets_b, np.ones(b.shape))
    offsets, pattern = search(_sparsetools.dia_matmat, *shapes)
    values = np.zeros((len(offsets), len(pattern) // max(len(offsets), 1)), np.result_type(a, b))
    for place, offset in enumerate(offsets):
        for i, j in np.argwhere(offsets_a[:, None] + offsets_b == offset):
            columns = np.arange(min(length_b, n, values.shape[1]))
            inner, rows = columns - offsets_b[j], columns - offset
            inside = (inner >= 0) & (inner < min(length_a, k)) & (rows >= 0) & (rows < m)
            values[place, columns[inside]] += a[i, inner[inside]] * b[j, columns[inside]]
    return offsets, np.ravel(values)


@_kernel("csr_sample_values")
def _sample(m: Any, n: Any, pointers: Any, columns: Any, values: Any, count: Any, i: Any, j: Any, out: Any) -> None:
    places, totals = _summed(n, *_compressed(pointers, columns, values))
    wanted = (i % m).astype(np.int64) * n + j % n
    found = np.isin(wanted, places)
    out[...] = 0
    out[found] = totals[np.searchsorted(places, wanted[found])]


@_kernel("csr_diagonal")
def _diagonal(k: Any, m: Any, n: Any, pointers: Any, columns: Any, values: Any, out: Any) -> None:
    rows = np.arange(len(out)) + max(-k, 0)
    _sample(m, n, pointers, columns, values, len(out), rows, rows + k, out)


# Older SciPy has kernels for compressed columns too. They work on the transpose.
_moves("csc_tocsr", 4, 5)
_kernel("csc_plus_csc")(lambda m, n, *arrays: _combine(n, m, arrays, 1))
_kernel("csc_minus_csc")(lambda m, n, *arrays: _combine(n, m, arrays, -1))
_kernel("csc_elmul_csc")(lambda m, n, *arrays: _multiply(n, m, *arrays))
_kernel("csc_matmat")(lambda m, n, *arrays: _matrix_product(n, m, *arrays[3:6], *arrays[:3], *arrays[6:]))
_kernel("csc_diagonal")(lambda k, m, n, *arrays: _diagonal(-k, n, m, *arrays))

# Dense results, which the kernels add to


def _apply(format: str, major: Any, minor: Any, values: Any, x: Any, y: Any, *width: Any) -> None:
    if format != "coo":
        minor, values = minor[: major[-1]], values[: major[-1]]
    if y.size:
        length = y.size // width[0] if width else y.size
        y += np.reshape(sparse_product(values, np.reshape(x, (-1, *width)), format, major, minor, length), y.shape)


def _blocks(r: Any, c: Any, pointers: Any, columns: Any, values: Any) -> Any:
    i, j, blocks = _compressed(pointers, columns, np.reshape(values, (-1, r, c)))
    rows, columns = np.broadcast_arrays(
        i[:, None, None] * r + np.arange(r)[:, None], j[:, None, None] * c + np.arange(c)
    )
    return np.ravel(rows), np.ravel(columns), np.ravel(blocks)


_kernel("csr_matvec")(lambda m, n, *arrays: _apply("csr", *arrays))
_kernel("csr_matvecs")(lambda m, n, width, *arrays: _apply("csr", *arrays, width))
_kernel("csc_matvec")(lambda m, n, *arrays: _apply("csc", *arrays))
_kernel("csc_matvecs")(lambda m, n, width, *arrays: _apply("csc", *arrays, width))
_kernel("coo_matvec")(lambda count, *arrays: _apply("coo", *arrays))
_kernel("coo_matmat_dense")(lambda count, width, *arrays: _apply("coo", *arrays, width))
_kernel("bsr_matvec")(lambda m, n, r, c, p, j, a, x, y: _apply("coo", *_blocks(r, c, p, j, a), x, y))
_kernel("bsr_matvecs")(lambda m, n, width, r, c, p, j, a, x, y: _apply("coo", *_blocks(r, c, p, j, a), x, y, width))
_kernel("dia_matvec")(lambda m, n, count, length, k, a, x, y: _apply("coo", *diagonal_entries(m, n, k, a), x, y))
_kernel("dia_matvecs")(
    lambda m, n, count, length, k, a, width, x, y: _apply("coo", *diagonal_entries(m, n, k, a), x, y, width)
)


def _add_entries(out: Any, places: Any, values: Any) -> None:
    dense = np.zeros(out.size, out.dtype)
    np.add.at(dense, places, values)
    out += np.reshape(dense, out.shape)


@_kernel("csr_todense")
def _compressed_to_dense(m: Any, n: Any, pointers: Any, columns: Any, values: Any, out: Any) -> None:
    rows, columns, values = _compressed(pointers, columns, values)
    _add_entries(out, rows * n + columns, values)


@_kernel("coo_todense")
def _entries_to_dense(m: Any, n: Any, count: Any, i: Any, j: Any, values: Any, out: Any, fortran: Any) -> None:
    i, j = i.astype(np.intp), j.astype(np.intp)
    _add_entries(out, j * m + i if fortran else i * n + j, values)


# Lists of lists


def _position(m: Any, n: Any, rows: Any, i: Any, j: Any) -> Any:
    """The row, the column, where the column belongs in the row's list, and whether it is there."""
    i, j = range(m)[i], range(n)[j]
    place = bisect.bisect_left(rows[i], j)
    return i, j, place, rows[i][place : place + 1] == [j]


@_kernel("lil_insert", _csparsetools)
def _insert(m: Any, n: Any, rows: Any, values: Any, i: Any, j: Any, x: Any) -> None:
    i, j, place, found = _position(m, n, rows, i, j)
    rows[i][place : place + found] = [j]
    values[i][place : place + found] = [x]


@_kernel("lil_get1", _csparsetools)
def _entry(m: Any, n: Any, rows: Any, values: Any, i: Any, j: Any) -> Any:
    i, j, place, found = _position(m, n, rows, i, j)
    return values[i][place] if found else 0


@_kernel("lil_fancy_set", _csparsetools)
def _insert_many(m: Any, n: Any, rows: Any, values: Any, i: Any, j: Any, x: Any) -> None:
    for place in np.ndindex(i.shape):
        _insert(m, n, rows, values, i[place], j[place], x[place])


@_kernel("lil_fancy_get", _csparsetools)
def _entries(m: Any, n: Any, rows: Any, values: Any, new_rows: Any, new_values: Any, i: Any, j: Any) -> None:
    for row in range(len(i)):
        kept = [k for k in range(i.shape[1]) if _position(m, n, rows, i[row, k], j[row, k])[3]]
        new_rows[row][:] = kept
        new_values[row][:] = [_entry(m, n, rows, values, i[row, k], j[row, k]) for k in kept]


@_kernel("lil_get_row_ranges", _csparsetools)
def _row_ranges(m: Any, n: Any, rows: Any, values: Any, new_rows: Any, new_values: Any, i: Any, *span: Any) -> None:
    _entries(m, n, rows, values, new_rows, new_values, *np.meshgrid(list(i), np.arange(*span[:3]), indexing="ij"))


@_kernel("lil_flatten_to_array", _csparsetools)
def _flatten(lists: Any, out: Any) -> None:
    out[:] = [item for row in lists for item in row]


# The places where SciPy's Python drops zeros


_initialise = without_record(sparse.coo_array.__init__)


@_kernel("__init__", sparse.coo_array)
def _from_dense(self: Any, arg1: Any, shape: Any = None, *args: Any, **kwargs: Any) -> None:
    if not isinstance(arg1, tuple) and not sparse.issparse(arg1):
        dense = np.asarray(arg1) if isinstance(self, sparse.sparray) else np.atleast_2d(np.asarray(arg1))
        if shape is None or tuple(shape) == dense.shape:
            arg1, shape = (dense.flatten(), tuple(np.indices(dense.shape).reshape(dense.ndim, -1))), dense.shape
    _initialise(self, arg1, shape, *args, **kwargs)


@_kernel("_set_intXint", sparse.dok_array)
def _set_key(self: Any, row: Any, col: Any, x: Any) -> None:
    self._dict[row, col] = x


@_kernel("_set_int", sparse.dok_array)
def _set_place(self: Any, idx: Any, x: Any) -> None:
    self._dict[idx] = x


@_kernel("_set_arrayXarray", sparse.dok_array)
def _set_keys(self: Any, row: Any, col: Any, x: Any) -> None:
    for i, j, value in zip(np.ravel(row).tolist(), np.ravel(col).tolist(), np.ravel(x)):
        self._dict[i, j] = value


def _diagonals_to(format: str) -> None:
    @_kernel(f"to{format}", sparse.dia_array)
    def convert(self: Any, copy: Any = False) -> Any:
        rows, columns, values = diagonal_entries(self.shape[0], self.shape[1], self.offsets, self.data)
        return getattr(self, f"_{format}_container")((values, (rows, columns)), self.shape)


for _format in ("coo", "csr", "csc"):
    if getattr(sparse.dia_array, f"to{_format}").__module__ == sparse.dia_array.__module__:
        _diagonals_to(_format)
