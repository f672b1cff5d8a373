"""Sparse matrices, through their public classes. One entry is zero, and must keep its derivative."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import _sparsetools, csgraph, linalg

import ast2grad as ag
from tests.harness import check, is_compiled

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")]

ROWS, COLUMNS = np.int32([3, 0, 1, 2, 0, 2, 0, 1]), np.int32([3, 0, 1, 2, 2, 1, 0, 3])
VALUES, X = np.array([3.0, 2.0, 2.5, 3.5, 0.0, -0.7, 0.4, 0.6]), np.array([0.3, -0.8, 0.0, 1.1])


def matrix(values, format="csr"):
    return sparse.coo_array((values, (ROWS, COLUMNS)), shape=(4, 4)).asformat(format)


def holds(function):
    ag.clear_cache()  # All the cases share one function, which would soon have had its share of signatures.
    check(lambda values, x: np.sum(np.sin(np.real(function(values, x)))), VALUES, X)


@pytest.mark.parametrize("format", ["csr", "csc", "coo"])
@pytest.mark.parametrize(
    "operation",
    [
        lambda a, x: a @ x + x @ a,
        lambda a, x: a @ np.outer(x, x[:2]) + (np.outer(x[:2], x) @ a).T,
        lambda a, x: (a @ a.T - 2 * a + sparse.eye(4) * x[0]) @ x,
        lambda a, x: a @ list(x) + (a @ [[v, 1.0] for v in x])[:, 0] + a.toarray(order="F")[1],
        lambda a, x: a.multiply(a.T).toarray() * x,
        lambda a, x: a.sum(axis=0) * a.diagonal() + a.sum(),
        lambda a, x: linalg.spsolve(a.tocsc(), x),
    ],
)
def test_arithmetic(format, operation):
    holds(lambda values, x: operation(matrix(values, format), x))


def assembled(kind, values):
    a = kind((4, 4))
    for i, j, value in zip(ROWS, COLUMNS, values):
        a[i, j] += value
    return a


def assembled_in_blocks(values):
    a = sparse.lil_matrix((4, 4))
    for k in range(3):
        a[np.ix_([k, k + 1], [k, k + 1])] += values[k + 2] * np.array([[1.0, -1.0], [-1.0, 1.0]])
    a[0, :] = 0
    return a[1:, 1:]


def by_rows(kind, values):
    a = kind((2, 4))
    a[0, :], a[1, :] = values[:4], values[4:]
    return a


def banded(values):
    return sparse.diags([values[4:7], values[:4], values[5:]], [-1, 0, 1])


@pytest.mark.parametrize(
    "function",
    [
        lambda v, x: banded(v) @ x + (banded(v) @ np.outer(x, x))[0],
        lambda v, x: banded(v) @ list(x) + (banded(v) @ [[v, 1.0] for v in x])[:, 0],
        lambda v, x: (banded(v) @ banded(v).T + banded(v)).toarray(),
        lambda v, x: linalg.spsolve(banded(v).tocsr(), x),
        lambda v, x: sparse.csr_matrix(v.reshape(2, 4)) @ x,
        lambda v, x: sparse.csr_matrix(np.eye(4)[::-1]) @ x,
        lambda v, x: sparse.csr_array((v[:4], [2, 0, 1, 1], [0, 2, 4])).tocsc().toarray(),
        lambda v, x: assembled(sparse.lil_matrix, v).tocsr() @ x,
        lambda v, x: assembled(sparse.dok_matrix, v).tocsr() @ x,
        lambda v, x: (by_rows(sparse.dok_matrix, v) + by_rows(sparse.lil_matrix, v)) @ x,
        lambda v, x: assembled_in_blocks(v).toarray(),
        lambda v, x: matrix(v)[[2, 0]][:, [0, 2]].toarray() + matrix(v)[1:3, 1:3].toarray() + matrix(v)[::2, ::2],
        lambda v, x: matrix(v)[0, 0] * matrix(v)[[0, 1, 3], [2, 0, 3]],
        lambda v, x: (sparse.kron(banded(v), sparse.eye(2)) + sparse.kron(sparse.eye(4), matrix(v)[:2, :2])).toarray(),
        lambda v, x: sparse.kron(sparse.eye(2), v[:4].reshape(2, 2)) @ x,
        lambda v, x: sparse.hstack([matrix(v), matrix(v)]).toarray() + sparse.vstack([matrix(v), banded(v)]).T,
        lambda v, x: sparse.block_diag([matrix(v), banded(v)]) @ v,
        lambda v, x: linalg.spsolve(matrix(v) * (1 + 1j), np.outer(x, x[:2])),
        lambda v, x: linalg.splu(matrix(v, "csc")).solve(x, "T") + linalg.factorized(matrix(v, "csc"))(x),
        lambda v, x: linalg.splu(matrix(VALUES, "csc")).solve(x),
        lambda v, x: linalg.cg(matrix(v) @ matrix(v).T, x, rtol=1e-13)[0],
    ],
)
def test_construction_indexing_and_solves(function):
    holds(function)


def untidy(kind, p):
    """Symmetric and positive definite, with unsorted indices and an entry in two parts."""
    values = np.array([p[4], p[0], p[1], p[5], p[2], p[4], p[7], p[5], p[3], p[2] + 1, p[7]])
    return kind((values, np.array([1, 0, 0, 2, 1, 0, 3, 1, 2, 3, 2]), np.array([0, 3, 6, 9, 11])), (4, 4))


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize(
    "call",
    [
        lambda a, x: linalg.eigsh(a, 1, sigma=0, v0=np.ones(4))[0],
        lambda a, x: linalg.eigsh(sparse.diags(x), 1, a, v0=np.ones(4), return_eigenvectors=False),
        lambda a, x: linalg.spsolve(a, x),
        lambda a, x: linalg.splu(a).solve(x),
    ],
)
def test_solver_sorts_its_matrix_in_place(kind, call):
    def loss(values, x):
        a = untidy(kind, values)
        return np.sum(np.sin(a @ x)) + np.sum(np.sin(call(a, x))) + a.data @ np.arange(len(a.data))

    check(loss, VALUES, X, order=1)


@pytest.mark.parametrize(
    "call",
    [
        lambda a: linalg.spsolve_triangular(a, X),
        lambda a: linalg.spsolve_triangular(sparse.tril(a, format="csc"), X, overwrite_A=True, unit_diagonal=True),
        lambda a: csgraph.minimum_spanning_tree(a, overwrite=True),
    ],
)
def test_call_that_reads_or_writes_more_than_its_rule_is_refused(call):
    with pytest.raises(ag.NoRuleError, match="this form of the call"):
        ag.grad(lambda values: call(matrix(values)).sum())(VALUES)


@pytest.mark.parametrize("format", ["csr", "csc", "coo", "dia"])
def test_product_with_a_matrix_from_outside_compiles(format):
    a = sparse.csr_matrix(matrix(VALUES)[:3]).asformat(format)

    def loss(x):
        return np.sum(np.sin(a.dot(x))) + np.sum(np.sin(a.__rmatmul__(np.outer(x, x[:3]))))

    assert is_compiled(loss, X)
    check(loss, X, order=1)
    with pytest.raises(ValueError, match="dimension mismatch"):
        ag.grad(loss)(X[:3])


def test_kernel_that_moves_entries_compiles():
    def transposed(values):
        pointers, rows, moved = np.empty(4, np.int32), np.empty(3, np.int32), np.empty(3)
        _sparsetools.csr_tocsc(2, 3, indptr, indices, values, pointers, rows, moved)
        return np.sum(np.sin(moved * rows + pointers[1:]))

    indptr, indices = np.int32([0, 2, 3]), np.int32([2, 0, 1])
    assert is_compiled(transposed, VALUES[:3])
    check(transposed, VALUES[:3])
