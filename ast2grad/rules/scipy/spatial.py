"""Distances, nearest neighbours and rotations. The distances between two vectors are Python, and are followed."""

import math
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull, KDTree, cKDTree, distance, transform

from ...marks import stop_gradient
from ...runtime import over, times
from ..matrices import regular
from ..registry import Composite, composite, define, register, unsupported, without_record
from ..results import array_of
from ..samples import at, positive, real
from ..singular.kinks import REARRANGEMENTS, SQUARES
from .implicit import moving_like, search
from .solves import as_it_is
from .twins import follow_twins


def _euclidean(a: Any, b: Any, squared: bool) -> Any:
    return distance.cdist(a, b, "sqeuclidean" if squared else "euclidean")


def _pull(a: Any, b: Any, weights: Any) -> Any:
    """The sum over j of `weights[i, j] * (a[i] - b[j])`, a coordinate at a time so that memory stays quadratic."""
    total = np.zeros(a.shape)
    for k in range(a.shape[1]):
        total[:, k] = np.sum(times(weights, a[:, k, None] - b[:, k]), axis=1)
    return total


def _weights(squared: Any, out: Any, dout: Any) -> Any:
    return 2.0 * dout if squared else over(dout, np.where(out == 0, np.inf, out))


define(
    _euclidean,
    "a, b, squared",
    {
        "a": lambda a, b, squared, out, dout: _pull(a, b, _weights(squared, out, dout)),
        "b": lambda a, b, squared, out, dout: _pull(b, a, _weights(squared, out, dout).T),
    },
    samples=[at(real(3, 2), real(2, 2), squared) for squared in (False, True)],
)
SQUARES[_euclidean] = lambda a, b, squared: _euclidean(a, b, True) * (not squared)


def _other_metric(a: Any, b: Any, metric: Any, options: Any) -> Any:
    return distance.cdist(a, b, metric, **options)


unsupported(_other_metric, reason="this metric, with these options, has no rule; pass it as a Python function")
_NORMS, _ORDERS = ("euclidean", "cityblock", "chebyshev", "minkowski"), (2, 1, np.inf, 2)


def _within(given: list[str], *allowed: str) -> bool:
    return all([name in allowed for name in given])


def _covariance(points: np.ndarray) -> np.ndarray:
    """Unlike `np.cov`, always a matrix."""
    centred = points - np.mean(points, axis=0)
    return centred.T @ centred / (len(points) - 1)


def _distances(a: Any, b: Any, points: Any, metric: Any, options: Any) -> Any:
    """All the distances between rows. The scales that are not given are estimated from `points`."""
    given = [name for name, value in options.items() if value is not None]
    if metric in ("euclidean", "sqeuclidean") and not given:
        return _euclidean(a, b, metric == "sqeuclidean")
    if metric in ("cosine", "correlation") and not given:
        if metric == "correlation":
            a, b = a - np.mean(a, axis=1, keepdims=True), b - np.mean(b, axis=1, keepdims=True)
        return 1.0 - (a / np.linalg.norm(a, axis=1)[:, None]) @ (b / np.linalg.norm(b, axis=1)[:, None]).T
    if metric == "seuclidean" and _within(given, "V"):
        scale = np.sqrt(options["V"] if given else np.var(np.concatenate(points), axis=0, ddof=1))
        return _euclidean(a / scale, b / scale, False)
    gaps = a[:, None] - b
    if metric == "braycurtis" and not given:
        return np.sum(np.abs(gaps), axis=-1) / np.sum(np.abs(a[:, None] + b), axis=-1)
    if metric == "canberra" and not given:
        sizes = np.abs(a[:, None]) + np.abs(b)
        return np.sum(np.abs(gaps) / np.where(sizes == 0, 1.0, sizes), axis=-1)
    if metric == "mahalanobis" and _within(given, "VI"):
        inverse = options["VI"] if given else np.linalg.inv(_covariance(np.concatenate(points)))
        return np.sqrt(np.sum(gaps @ np.asarray(inverse) * gaps, axis=-1))
    if metric == "sqeuclidean" and _within(given, "w"):
        return (gaps * gaps) @ np.asarray(options["w"])
    if metric in _NORMS and _within(given, "w", "p" if metric == "minkowski" else "w"):
        order = options["p"] if "p" in given else _ORDERS[_NORMS.index(metric)]
        if "w" not in given:
            return np.linalg.norm(gaps, order, axis=-1)
        weights = np.asarray(options["w"])
        if order == np.inf:
            return np.max(np.abs(gaps) * (weights > 0), axis=-1)
        return (np.abs(gaps) ** order @ weights) ** (1.0 / order)
    return _other_metric(a, b, metric, options)


def _points(x: Any) -> Any:
    if np.ndim(x) != 2:
        raise ValueError("the points must be the rows of a matrix")
    return np.asarray(x, float)


_METRICS: list[tuple[Any, dict[str, Any]]] = [
    *[(metric, {}) for metric in (*_NORMS, "sqeuclidean", "cosine", "correlation", "seuclidean", "mahalanobis")],
    ("minkowski", {"p": real(low=2, high=3), "w": positive(3)}),
    ("minkowski", {"p": 3}),
    ("chebyshev", {"w": np.array([2.0, 0.0, 0.5])}),
    ("sqeuclidean", {"w": positive(3)}),
    ("seuclidean", {"V": positive(3)}),
    ("mahalanobis", {"VI": regular(3, 3)}),
    ("canberra", {}),
    ("braycurtis", {}),
    (np.dot, {}),
]


@composite(distance.cdist, samples=[at(real(3, 3), real(2, 3), metric, **options) for metric, options in _METRICS])
def _cdist(XA: Any, XB: Any, metric: Any = "euclidean", **options: Any) -> Any:
    a, b = _points(XA), _points(XB)
    if a.shape[1] != b.shape[1]:
        raise ValueError("XA and XB must have the same number of columns")
    if callable(metric):
        distances = np.zeros((len(a), len(b)))
        for i in range(len(a)):
            for j in range(len(b)):
                distances[i, j] = metric(a[i], b[j], **options)
        return distances
    return _distances(a, b, (a, b), metric, options)


@composite(distance.pdist, samples=[at(real(5, 3), metric, **options) for metric, options in _METRICS])
def _pdist(X: Any, metric: Any = "euclidean", **options: Any) -> Any:
    x = _points(X)
    rows, columns = np.triu_indices(len(x), 1)
    if callable(metric):
        return np.array([metric(x[i], x[j], **options) for i, j in zip(rows, columns)], float)
    return _distances(x, x, (x,), metric, options)[rows, columns]


def _squareform(X: Any, dout: Any) -> Any:
    """A matrix is read above its diagonal."""
    if np.ndim(X) == 2:
        return np.triu(distance.squareform(dout))
    return distance.squareform(dout + dout.T, checks=False)


REARRANGEMENTS.append(distance.squareform)
define(
    distance.squareform,
    "X, force='no', checks=True",
    {"X": _squareform},
    tangents={"X": lambda tangent: distance.squareform(tangent, checks=False)},
    typed_as=lambda X, *args, **options: array_of(X.dtype, 3 - X.ndim),
    samples=[at(real(6)), at(real(3, 3), checks=False)],
)


@composite(distance.directed_hausdorff, samples=[at(real(3, 2), real(4, 2))])
def _directed_hausdorff(u: Any, v: Any, *args: Any, **options: Any) -> Any:
    found, i, j = search(distance.directed_hausdorff, u, v, *args, **options)
    return float(moving_like(found, np.linalg.norm(_points(u)[i] - _points(v)[j]))), i, j


# A tree keeps the very array that it is given, if that needs no conversion. So its `data` has a derivative.


def _plant(data: Any, *args: Any, **options: Any) -> Any:
    return cKDTree(data, *args, **options)


def _converted(data: Any) -> Any:
    return data if np.iscomplexobj(data) else np.ascontiguousarray(data, float)


def _query(self: Any, x: Any, k: Any = 1, eps: Any = 0.0, p: Any = 2.0, *args: Any, **options: Any) -> Any:
    found, nearest = search(cKDTree.query, self, x, k, eps, p, *args, **options)
    points, exists = np.asarray(x, float), np.isfinite(found)
    gaps = self.data[np.where(exists, nearest, 0)] - (points if np.ndim(found) < points.ndim else points[..., None, :])
    if self.boxsize is not None:
        gaps = gaps - self.boxsize * np.round(gaps / np.where(self.boxsize > 0, self.boxsize, np.inf))
    distances = np.where(exists, np.linalg.norm(gaps, p, axis=-1), np.inf)
    return distances if np.ndim(found) else float(distances), nearest


def _initialise_tree(self: Any, data: Any, *args: Any, **options: Any) -> None:
    _as_given(self, _converted(data), *args, **options)


def _hull(points: Any, incremental: Any = False, qhull_options: Any = None) -> Any:
    """Qhull chooses the facets. Each adds its measure to the area, and that of its cone to the volume."""
    if incremental:
        return as_it_is(ConvexHull, points, incremental, qhull_options)
    points = np.ascontiguousarray(points, float)
    hull = search(ConvexHull, stop_gradient(points), False, qhull_options)
    corners, rank = points[hull.simplices], points.shape[1]
    sides = corners[:, 1:] - corners[:, :1]
    # A normal keeps a unit component along Qhull's, and none along the sides.
    normals = np.linalg.inv(np.concatenate([sides, hull.equations[:, None, :-1]], axis=1))[..., -1]
    normals = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    offsets = -np.sum(normals * corners[:, 0], axis=1)
    measures = np.abs(np.linalg.det(np.concatenate([sides, normals[:, None]], axis=1))) / math.factorial(rank - 1)
    hull.area = float(moving_like(hull.area, measures.sum()))
    hull.volume = float(moving_like(hull.volume, -(measures @ offsets) / rank))
    hull.equations = moving_like(hull.equations, np.column_stack([normals, offsets]))
    hull._points, hull.min_bound, hull.max_bound = points, points.min(axis=0), points.max(axis=0)
    return hull


register(ConvexHull, Composite(_hull, internal=True))
_as_given = without_record(KDTree.__init__)
unsupported(_plant, reason="of a tree's results, only the distances from query have a rule")
register(cKDTree, Composite(lambda data, *args, **options: _plant(_converted(data), *args, **options), internal=True))
register(KDTree.__init__, Composite(_initialise_tree, internal=True))
register(cKDTree.query, Composite(_query, internal=True))
follow_twins(transform, "_rotation_cy", "_rotation_xp")
