"""A sparse matrix times a dense vector or matrix.

The matrix is given by its format and its arrays. For "csr" and "csc", `major` holds the pointers and `minor` the
indices; for "coo" they hold the rows and the columns.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import _sparsetools

from ...runtime import times
from ...runtime.multilinear import with_strong_zeros
from ..registry import Composite, constant, linear, register, without_record
from ..results import array_of
from ..samples import at, complex_, real


def entry_rows(pointers: Any) -> Any:
    return np.repeat(np.arange(len(pointers) - 1), np.diff(pointers))


def diagonal_entries(m: Any, n: Any, offsets: Any, values: Any) -> Any:
    """The rows, columns and values of a matrix that is stored by diagonals."""
    columns = np.broadcast_to(np.arange(values.shape[1]), values.shape)
    rows = columns - offsets[:, None]
    inside = (rows >= 0) & (rows < m) & (columns < n)
    return rows[inside], columns[inside], values[inside]


def _dtype(values: Any, x: Any) -> Any:
    dtype = np.result_type(values, x)
    return np.float32 if dtype == np.float16 else dtype


def sparse_product(values: Any, x: Any, format: str, major: Any, minor: Any, length: int) -> Any:
    if format == "coo" and x.ndim == 2:
        return sparse.coo_array((values, (major, minor)), (length, len(x)), _dtype(values, x)) @ x
    y = np.zeros((length, *x.shape[1:]), _dtype(values, x))
    sizes = (len(values),) if format == "coo" else (length, *x.shape)
    kernel = getattr(_sparsetools, f"{format}_matvec" if x.ndim == 1 else f"{format}_matvecs")
    kernel(*sizes, major, minor, values, x.ravel(), y.ravel())
    return y


def sparse_product_back(values: Any, x: Any, format: str, major: Any, minor: Any, length: int) -> Any:
    """As `sparse_product`, in which each term is a `times`."""
    return with_strong_zeros(lambda a, b: sparse_product(a, b, format, major, minor, length), values, x)


def _transposed(format: str, major: Any, minor: Any) -> Any:
    if format == "coo":
        return format, minor, major
    return "csc" if format == "csr" else "csr", major, minor


def _values(x: Any, format: Any, major: Any, minor: Any, dout: Any) -> Any:
    outer = major if format == "coo" else entry_rows(major)
    terms = times(dout[minor], x[outer]) if format == "csc" else times(dout[outer], x[minor])
    return terms if x.ndim == 1 else np.sum(terms, axis=1)


def _operand(values: Any, x: Any, format: Any, major: Any, minor: Any, dout: Any) -> Any:
    format, major, minor = _transposed(format, major, minor)
    return sparse_product_back(values, dout, format, major, minor, len(x))


def _coordinates(x: Any, format: Any, major: Any, minor: Any) -> tuple[Any, Any, Any]:
    """For each term, the flat positions of its place in the result, of its entry, and of its element of `x`."""
    outer = major if format == "coo" else entry_rows(major)
    rows, columns = (minor, outer) if format == "csc" else (outer, minor)
    count = x.shape[1] if x.ndim == 2 else 1
    rows, columns = (np.ravel(each[:, None].astype(np.intp) * count + np.arange(count)) for each in (rows, columns))
    return rows, np.repeat(np.arange(len(minor)), count), columns


constant(entry_rows, typed_as=lambda pointers: array_of(np.intp, 1))
linear(
    (sparse_product, sparse_product_back),
    "values, x, format, major, minor, length",
    {"values": _values, "x": _operand},
    places={
        "values": lambda x, format, major, minor: _coordinates(x, format, major, minor)[:2],
        "x": lambda x, format, major, minor: _coordinates(x, format, major, minor)[::2],
    },
    typed_as=lambda values, x, *layout: array_of(_dtype(values, x), x.ndim),
    on_columns="x",
    samples=[
        at(real(3), complex_(3), "csr", np.array([0, 2, 3]), np.array([2, 0, 2]), 2),
        at(real(3), real(2, 2), "coo", np.array([0, 2, 0]), np.array([1, 0, 1]), 3),
    ],
)


def _arrays(matrix: Any) -> Any:
    """The values, and the format with its indices."""
    if matrix.format == "coo":
        return matrix.data, ("coo", *matrix.coords)
    if matrix.format == "dia":
        rows, columns, values = diagonal_entries(matrix.shape[0], matrix.shape[1], matrix.offsets, matrix.data)
        return values, ("coo", rows, columns)
    count = matrix.indptr[-1]
    return matrix.data[:count], (matrix.format, matrix.indptr, matrix.indices[:count])


def _shortcut(method: Any, is_reflected: bool) -> None:
    """With a plain array, a method goes straight to the product. That compiles, as SciPy's own dispatch would not."""
    as_written = without_record(method)

    def multiply(self: Any, other: Any) -> Any:
        is_usual = self.__module__.startswith("scipy.") and self.format in ("csr", "csc", "coo", "dia")
        if not is_usual or len(self.shape) != 2 or type(other) is not np.ndarray or other.ndim not in (1, 2):
            return as_written(self, other)
        (values, layout), (m, n), x = _arrays(self), self.shape, other
        if is_reflected:
            layout, m, n, x = _transposed(*layout), n, m, other.T
        if len(x) != n:
            raise ValueError("dimension mismatch")
        product = sparse_product(values, x, layout[0], layout[1], layout[2], m)
        return product.T if is_reflected else product

    register(method, Composite(multiply, internal=True))


for _method in (sparse.csr_array.__matmul__, sparse.csr_array.dot, sparse.coo_array.dot, sparse.csr_matrix.__mul__):
    _shortcut(_method, False)
_shortcut(sparse.csr_array.__rmatmul__, True)
