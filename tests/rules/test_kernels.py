"""Compiled routines of SciPy and pandas that are reached through the libraries' own classes and wrappers."""

import numpy as np
import pytest
from scipy import interpolate, linalg, signal, sparse, spatial
from scipy.cluster import hierarchy
from scipy.sparse import csgraph

import ast2grad as ag
from tests.harness import check, define, settings

pytestmark = pytest.mark.slow

X = np.random.default_rng(0).uniform(0.2, 1, 16)
NAMES = {each.__name__.rpartition(".")[2]: each for each in (interpolate, linalg, signal, sparse, spatial, hierarchy)}
NAMES |= {"csgraph": csgraph, "blas": linalg.blas, "lapack": linalg.lapack}

# Expressions in a vector `x`, and in `m`, `s` (positive definite) and `p` (points), which are made of it.
SCIPY = """
blas.ddot(x, x[::-1]) + blas.dnrm2(x) + blas.dasum(x - 0.5)
blas.dgemm(x[0], m, s, x[1], m, trans_b=1) + blas.dgemv(2.0, m, x[:4], trans=1)
(blas.daxpy(x, y := x * x, a=x[0]), blas.dscal(x[1], y), y)[2]
lapack.dgesv(s, m)[2] + lapack.dgesv(m, s)[0] + lapack.dpotrf(s)[0] + lapack.dpotrf(s, lower=1)[0]
lapack.dgtsv(x[:3], x[:4] + 2, x[3:6], x[:4])[3]
linalg.fractional_matrix_power(-s, 2)
sparse.linalg.spsolve_triangular(sparse.csr_matrix(np.tril(s)), x[:4])
interpolate.CubicSpline(np.arange(4), x[:4] - 0.4).roots(extrapolate=False)
signal.peak_widths(x, signal.find_peaks(x)[0], x[0])
[(h := spatial.ConvexHull(x[:15].reshape(5, 3))).volume, h.area, *h.equations[0], *h.points[0], *h.max_bound]
csgraph.shortest_path(m**3) + csgraph.floyd_warshall(np.triu(m**3), directed=False)
csgraph.dijkstra(sparse.csr_matrix(m**3), indices=[0, 1], min_only=True) + csgraph.bellman_ford(m**3, True, 2)
csgraph.minimum_spanning_tree(m).toarray()
[hierarchy.linkage(p, method)[:, 2] for method in ("single", "complete", "weighted", "ward", "centroid", "median")]
""".strip().splitlines()
PANDAS = """
pd.DataFrame(m)[[2, 0]].iloc[[1, 1, 3]].diff(-1).fillna(x[0]).values
pd.Series(list(x)).reindex([3, 99, 1]).fillna(0)
(r := pd.Series(np.where(x > 0.9, np.nan, x)).rolling(3, 2)).sum().sum() + r.mean().sum() + r.std().sum()
(g := pd.Series(x).groupby(np.arange(16) % 3)).sum() + g.std() + g.var(ddof=0) + g.max() * g.min()
np.subtract(x, np.negative(pd.Series(x)) ** 2)
""".strip().splitlines()


def program(expression, **names):
    head = "def f(x):\n    m, p = x.reshape(4, 4), x.reshape(8, 2)\n    s = m @ m.T + np.eye(4)\n"
    return define(f"{head}    return np.sum(np.sin(np.asarray({expression})))\n", **NAMES, **names)


@pytest.mark.parametrize("expression", SCIPY)
def test_scipy(expression):
    check(program(expression), X)


@pytest.mark.parametrize("expression", PANDAS)
def test_pandas(expression):
    with settings(compiling=False):
        check(program(expression, pd=pytest.importorskip("pandas")), X, order=1)


@pytest.mark.parametrize("expression", ["blas.ddot(x, x, n=3)", "lapack.dgtsv(x[:3], x[:4] + 2, x[3:6], x[:4])[1]"])
def test_other_options_and_results_are_refused(expression):
    with pytest.raises(ag.NoRuleError):
        ag.grad(program(expression))(X)
