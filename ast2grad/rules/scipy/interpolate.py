"""Evaluating polynomial pieces, B-splines and grids. The classes of `scipy.interpolate` are followed down to these."""

import math
from typing import Any

import numpy as np
from scipy import interpolate
from scipy.interpolate import BSpline, LinearNDInterpolator, PPoly, _ppoly, _rgi, _rgi_cython

from ...marks import stop_gradient
from ..constants import decided
from ..registry import Composite, register, without_record
from . import fitpack  # noqa: F401
from .implicit import flat, moving_like, search, settled
from .solves import as_it_is
from .twins import follow_twins


def _pieces(c: Any, breaks: Any, x: Any, order: Any) -> Any:
    """The derivative of the given order at each `x`, from the nearest piece."""
    direction = 1 if breaks[-1] >= breaks[0] else -1
    piece = np.clip(np.searchsorted(direction * breaks, direction * x, "right") - 1, 0, len(breaks) - 2)
    offset, total = (x - breaks[piece])[:, None], np.zeros((len(x), c.shape[2]))
    for k in range(len(c) - order):
        total = total * offset + math.perm(len(c) - 1 - k, order) * c[k, piece]
    return total


def _is_outside(breaks: Any, x: Any) -> Any:
    return (x < min(breaks[0], breaks[-1])) | (x > max(breaks[0], breaks[-1]))


def _evaluate(c: Any, breaks: Any, x: Any, order: Any, extrapolate: Any, out: Any) -> None:
    if order < 0:
        raise ValueError("Order of derivative cannot be negative")
    out[...] = _pieces(c, breaks, x, order)
    if not extrapolate:
        out[_is_outside(breaks, x)] = np.nan


def _fix_continuity(c: Any, breaks: Any, order: Any) -> None:
    """Choose the lowest coefficients so that the derivatives up to `order` join up."""
    widths = np.diff(breaks)[:-1, None]
    for derivative in range(order, -1, -1):
        own, gain = len(c) - 1 - derivative, np.zeros_like(c[0, :-1])
        for k in range(own):
            gain = (gain + math.comb(len(c) - 1 - k, derivative) * c[k, :-1]) * widths
        c[own, 1:] = c[own, 0] + np.cumsum(gain, axis=0)


def _integrate(c: Any, breaks: Any, a: Any, b: Any, extrapolate: Any, out: Any) -> None:
    antiderivative = np.concatenate([c / np.arange(len(c), 0, -1)[:, None, None], np.zeros_like(c[:1])])
    _fix_continuity(antiderivative, breaks, 0)
    ends = np.array([a, b], float)
    values = _pieces(antiderivative, breaks, ends, 0)
    out[...] = np.nan if not extrapolate and np.any(_is_outside(breaks, ends)) else values[1] - values[0]


def _spline(self: Any, x: Any, nu: Any = 0, extrapolate: Any = None) -> Any:
    """De Boor's recurrence, whose first `nu` rounds take differences instead of means."""
    t, k, points = self.t, self.k, np.ravel(np.asarray(x, float))
    count, extrapolate = len(t) - k - 1, self.extrapolate if extrapolate is None else extrapolate
    if extrapolate == "periodic":
        points = t[k] + (points - t[k]) % (t[count] - t[k])
    piece = np.clip(np.searchsorted(t, points, "right") - 1, k, count - 1)
    c = np.reshape(self.c, (len(self.c), -1))
    row = [c[piece - k + j] for j in range(k + 1)]
    for degree in range(k, 0, -1):
        for j in range(degree):
            start, stop = t[piece + j + 1 - degree], t[piece + j + 1]
            slope = (row[j + 1] - row[j]) / np.where(stop > start, stop - start, np.inf)[:, None]
            row[j] = degree * slope if k - degree < nu else row[j] + slope * (points - start)[:, None]
    values = row[0] * (nu <= k)
    if not extrapolate:
        values[_is_outside(t[[k, count]], points)] = np.nan
    values = np.reshape(values, np.shape(x) + self.c.shape[1:])
    return _placed(values, np.ndim(x), self.axis)


def _placed(values: np.ndarray, count: int, axis: int) -> np.ndarray:
    """The first `count` axes, which are those of the points, go to `axis`."""
    is_in_place = not count or decided(axis == 0)
    return values if is_in_place else np.moveaxis(values, tuple(range(count)), tuple(range(axis, axis + count)))


_followed_call = without_record(PPoly.__call__)


def _polynomial_pieces(self: Any, x: Any, nu: int = 0, extrapolate: Any = None) -> np.ndarray:
    if not isinstance(self, PPoly):
        return _followed_call(self, x, nu, extrapolate)
    c, breaks, points = self.c, self.x, np.ravel(np.asarray(x, float))
    extrapolate = self.extrapolate if extrapolate is None else extrapolate
    if extrapolate == "periodic":
        points, extrapolate = breaks[0] + (points - breaks[0]) % (breaks[-1] - breaks[0]), False
    values = np.empty((len(points), math.prod(c.shape[2:])), c.dtype)
    _evaluate(np.reshape(c, (len(c), c.shape[1], -1)), breaks, points, nu, extrapolate, values)
    return _placed(_reshaped(values, np.shape(x) + c.shape[2:]), np.ndim(x), self.axis)


def _reshaped(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """With no axes it is a copy, since such a view of an array that has been written to does not compile."""
    return np.reshape(values, shape) if shape else np.array(np.ravel(values)[0])


def _finished(self: Any, y: np.ndarray, x_shape: tuple[int, ...]) -> np.ndarray:
    return _placed(_reshaped(y, x_shape + self._y_extra_shape), len(x_shape), self._y_axis)


def _find_indices(grid: Any, xi: Any) -> Any:
    """The cell of each point along each axis, and how far across it the point lies."""
    cells, fractions = [], []
    for knots, x in zip(grid, xi):
        cell = np.minimum(np.maximum(np.searchsorted(knots, x, "right") - 1, 0), len(knots) - 2)
        cells.append(cell)
        fractions.append((x - knots[cell]) / (knots[cell + 1] - knots[cell] if len(knots) > 1 else np.inf))
    return np.array(cells), np.array(fractions)


def _bilinear(values: Any, indices: Any, norm_distances: Any, grid: Any, out: Any) -> Any:
    (i, j), (u, v) = indices, norm_distances
    near, far = [values[row, j] * (1.0 - v) + values[row, j + 1] * v for row in (i, i + 1)]
    out[...] = near * (1.0 - u) + far * u
    return out


class _OnTriangles:
    """Stands for a `LinearNDInterpolator`. A real one, of plain numbers, gives the values and finds the triangles."""

    def __init__(self, points: Any, values: Any, fill_value: Any = np.nan, rescale: Any = False) -> None:
        mesh = points if hasattr(points, "simplices") else stop_gradient(points)
        self._plain = search(LinearNDInterpolator, mesh, *stop_gradient((values, fill_value)), rescale)
        self.points = _as_points(getattr(points, "points", points))
        self.values, self.fill_value = np.asarray(values), fill_value

    def __call__(self, *args: Any, **options: Any) -> Any:
        return _on_triangles(self._plain, self.points, self.values, self.fill_value, args, options)


def _as_points(given: Any) -> Any:
    if isinstance(given, tuple):
        return _as_points(given[0]) if len(given) == 1 else np.stack(np.broadcast_arrays(*given), axis=-1) * 1.0
    return np.asarray(given, float)


def _on_triangles(plain: Any, points: Any, values: Any, fill_value: Any, args: Any, options: Any) -> Any:
    found, x = search(plain, *args, **options), np.reshape(_as_points(args), (-1, points.shape[1]))
    cells = search(lambda x: plain.tri.find_simplex(plain._scale_x(x)), stop_gradient(x))
    if options.get("simplex_tolerance", 1.0) != 1.0:  # It would choose other triangles.
        return as_it_is(lambda *_: found.copy(), points, values, fill_value, args)
    corners = plain.tri.simplices[cells[cells >= 0]]
    origins = points[corners[:, :1]]
    shares = np.linalg.solve((points[corners[:, 1:]] - origins).mT, (x[cells >= 0, None] - origins).mT)
    heights = np.reshape(values, (len(points), -1))[corners]
    model = np.zeros((len(x), heights.shape[2]), found.dtype) + (fill_value if np.isfinite(fill_value) else 0.0)
    model[cells >= 0] = heights[:, 0] + np.sum(shares * (heights[:, 1:] - heights[:, :1]), axis=1)
    return moving_like(found, np.reshape(model, found.shape))


def _on_constant_triangles(self: Any, *args: Any, **options: Any) -> Any:
    if type(self) is not LinearNDInterpolator or self.scale is not None:
        return as_it_is(self, *args, **options)
    return _on_triangles(self, self.points, self.values, self.fill_value, args, options)


register(LinearNDInterpolator, Composite(lambda *args, **options: _OnTriangles(*args, **options), internal=True))
register(LinearNDInterpolator.__call__, Composite(_on_constant_triangles, internal=True))
register(_rgi_cython.find_indices, Composite(_find_indices, internal=True))
register(_rgi_cython.evaluate_linear_2d, Composite(_bilinear, writes=True, internal=True))
register(BSpline.__call__, Composite(_spline, internal=True))
register(PPoly.__call__, Composite(_polynomial_pieces, internal=True))
register(interpolate.interp1d._finish_y, Composite(_finished, internal=True))
register(_ppoly.evaluate, Composite(_evaluate, writes=True, internal=True))
register(_ppoly.fix_continuity, Composite(_fix_continuity, writes=True, internal=True))
register(_ppoly.integrate, Composite(_integrate, writes=True, internal=True))
follow_twins(interpolate, "_rbfinterp_np", "_rbfinterp_xp")


def _coordinates(points: Any, ndim: Any = None) -> Any:
    """Points as an array whose last axis holds the coordinates."""
    if isinstance(points, tuple) and len(points) != 1:
        return np.stack(np.broadcast_arrays(*points), axis=-1).astype(float)
    points = np.asanyarray(points[0] if isinstance(points, tuple) else points)
    return points.reshape(-1, 1 if ndim is None else ndim) if points.ndim == 1 else points


register(_rgi._ndim_coords_from_arrays, Composite(_coordinates, internal=True))


def _real_roots(c: Any, breaks: Any, y: Any, discontinuity: Any, extrapolate: Any) -> Any:
    """A root at a jump, or on a piece that is flat, has no slope to be divided by. Its derivative is NaN."""
    roots = []
    for k, found in enumerate(search(_ppoly.real_roots, c, breaks, y, discontinuity, extrapolate)):
        column = c[:, :, k : k + 1]
        value, slope = (stop_gradient(_pieces(column, breaks, found, order)[:, 0]) for order in (0, 1))
        is_simple = (slope != 0) & np.isclose(value, y, 0, 1e-8 * np.max(np.abs(column)))
        slope = np.where(is_simple, slope, 1.0)
        moving = settled(lambda x, c=column: _pieces(c, breaks, x, 0)[:, 0] - y, found, lambda gap, s=slope: gap / s)
        roots.append(np.where(is_simple, moving, found + flat(moving, 0)))
    return roots


register(_ppoly.real_roots, Composite(_real_roots, internal=True))
