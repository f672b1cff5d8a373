"""`np.matrix` and `np.nditer`."""

import numpy as np
import pytest
from scipy import linalg, sparse

import ast2grad as ag
from tests.harness import check

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
X = np.array([[1.3, -0.7], [0.2, 0.9]])


def updated(x):
    m = np.matrix(np.ones((2, 2)))
    m[:, 0] = np.asmatrix(x)[:, 1]
    m += x
    m *= m
    x -= m[0]
    m[1, :] /= x[0, 0]
    return m


def shared(x):
    m = np.asmatrix(x)
    m.T[0, 1] = m[0, 0] ** 2
    return x * m.A


MATRICES = {
    "products": lambda x: 2 * np.matrix(x) * x.T * np.matrix("1; 2") - (np.matrix(x) ** -2)[:, 1],
    "elementwise": lambda x: np.multiply(np.exp(np.matrix(x)), x) * (x / np.matrix(x).T) * -np.matrix(x),
    "reductions": lambda x: (
        np.matrix(x).sum(1) * np.mean(np.matrix(x), axis=0) + np.matrix(x).trace() + np.matrix(x).max()
    ),
    "linear algebra": lambda x: np.linalg.solve(np.matrix(x), x) * np.matrix(x).I * np.linalg.svd(np.matrix(x))[0],
    "scipy": lambda x: linalg.expm(np.matrix(x)) * linalg.inv(np.matrix(x)),
    "joined": lambda x: np.bmat([[x, np.matrix(x)]]) * np.vstack([np.matrix(x), x]) * np.array([np.matrix(x)])[0],
    "converted": lambda x: np.matrix([[x[0, 0], 1], x[1]]).H.A1 * np.matrix(x).tolist()[0][1] * np.matrix(x).item(3),
    "rows": lambda x: sum(row.T * row for row in np.matrix(x)),
    "sparse": lambda x: (
        sparse.csr_matrix(x).sum(axis=1) * sparse.csc_matrix(x).mean(0) * sparse.coo_matrix(x).todense()
    ),
    "updated": updated,
    "shared": shared,
}


@pytest.mark.parametrize("name", MATRICES)
def test_matrix(name):
    check(lambda x: np.sum(np.sin(MATRICES[name](x))), X)


def test_matrix_as_a_constant_argument():
    check(lambda a, b: (a * b * a)[0, 1], X, np.matrix(X.T), argnums=(0,))


def test_function_that_takes_a_matrix_to_mean_something_else_is_refused():
    with pytest.raises(ag.NoRuleError, match="matrix"):
        ag.grad(lambda x: np.polyval([1.0, 2.0, 3.0], np.matrix(x))[0, 0])(X)


def test_nditer():
    def program(x):
        y = x.T * 2
        with np.nditer([y, x[0]], ["f_index"], [["readwrite"], ["readonly"]]) as it:
            for a, b in it:
                a[...] = a * b + it.index
        it = np.nditer(y, ["multi_index"], ["readwrite"])
        while not it.finished:
            it[0] += x[it.multi_index] ** 2
            it.iternext()
        return sum(k * np.sin(v) for k, v in enumerate(np.nditer(y)))

    check(program, X)
