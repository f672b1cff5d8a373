"""The splines of FITPACK. Those that interpolate can be differentiated in their data, and all can be evaluated."""

import inspect
from typing import Any

import numpy as np
from scipy import interpolate
from scipy.interpolate import _fitpack2, _fitpack_impl

from ..registry import Composite, register, without_record
from .implicit import moving_like, search
from .solves import as_it_is


def _evaluated(t: Any, c: Any, k: Any, x: Any, order: Any = 0) -> Any:
    return interpolate.BSpline.construct_fast(np.array(t, float), np.array(c, float), k)(x, order)


def _basis(t: Any, k: Any, x: Any, order: Any = 0) -> Any:
    return _evaluated(t, np.eye(len(t) - k - 1), k, x, order)


def _clamped(t: Any, k: Any, x: Any) -> Any:
    return np.where(x < t[k], t[k], np.where(x > t[-k - 1], t[-k - 1], x))


def _knots(x: Any, k: Any, low: Any, high: Any) -> Any:
    """Where FITPACK puts the knots of a spline through every point."""
    inner = (x[k // 2 + k % 2 :][: len(x) - k - 1] + x[k // 2 + 1 :][: len(x) - k - 1]) / 2
    ends = [np.ones(k + 1) * (own if given is None else given) for own, given in [(x[0], low), (x[-1], high)]]
    return np.concatenate([ends[0], inner, ends[1]])


def _through(x: Any, y: Any, k: Any, low: Any, high: Any, found_t: Any, found_c: Any) -> Any:
    """FITPACK's knots and coefficients, which it pads, with their derivatives."""
    x = np.asarray(x, float)
    t = _knots(x, k, low, high)
    c = np.linalg.solve(_basis(t, k, x), np.asarray(y, float))
    return [moving_like(found, np.pad(own, (0, len(found) - len(own)))) for found, own in [(found_t, t), (found_c, c)]]


_fit_with_options, _fit_grid = map(without_record, (_fitpack_impl.splrep, interpolate.RectBivariateSpline.__init__))
_CURVE_FITTER = _fitpack2._curfit if hasattr(_fitpack2, "_curfit") else _fitpack2.dfitpack.fpcurf0
_fit_curve = without_record(_CURVE_FITTER) if inspect.isfunction(_CURVE_FITTER) else _CURVE_FITTER


def _splrep(
    x: Any, y: Any, w: Any, xb: Any, xe: Any, k: Any, task: Any, s: Any, t: Any, full: Any, per: Any, quiet: Any
) -> Any:
    if (w is not None if s is None else s != 0) or task or t is not None or full or per:
        return _fit_with_options(x, y, w, xb, xe, k, task, s, t, full, per, quiet)
    found = search(_fitpack_impl.splrep, x, y, w, xb, xe, k, task, s, t, full, per, quiet)
    return (*_through(x, y, k, xb, xe, found[0], found[1]), k)


def _curve(x: Any, y: Any, k: Any, w: Any = None, xb: Any = None, xe: Any = None, s: Any = None, **options: Any) -> Any:
    data = as_it_is(lambda: _fit_curve(x, y, k, w=w, xb=xb, xe=xe, s=s, **options))
    if s != 0 or options.get("iopt"):
        return data
    found = search(np.copy, data[8]), search(np.copy, data[9])
    return (*data[:8], *_through(x, y, k, xb, xe, *found), *data[10:])


def _splev(x: Any, tck: Any, der: Any = 0, ext: Any = 0) -> Any:
    found, (t, c, k) = search(_fitpack_impl.splev, x, tck, der, ext), tck
    if isinstance(found, list):
        return [_splev(x, (t, row, k), der, ext) for row in c]
    x = np.asarray(x, float)
    values = _evaluated(t, c, k, _clamped(t, k, x) if ext == 3 and not der else x, der)
    return np.asarray(moving_like(found, values * ((x >= t[k]) & (x <= t[-k - 1])) if ext == 1 else values))


def _splint(a: Any, b: Any, tck: Any, full_output: Any = 0) -> Any:
    t, c, k = tck
    if full_output or np.ndim(c) > 1:
        return as_it_is(_fitpack_impl.splint, a, b, tck, full_output)
    t, count = np.asarray(t, float), len(t) - k - 1
    sums = np.cumsum(np.asarray(c)[:count] * (t[k + 1 :] - t[:count])) / (k + 1)
    ends = _evaluated(np.pad(t, 1, "edge"), np.append(0.0, sums), k + 1, _clamped(t, k, np.array([a, b], float)))
    return float(moving_like(search(_fitpack_impl.splint, a, b, tck), ends[1] - ends[0]))


def _surface(
    self: Any, x: Any, y: Any, z: Any, bbox: Any = (None,) * 4, kx: Any = 3, ky: Any = 3, s: Any = 0, **options: Any
) -> None:
    _fit_grid(self, x, y, z, bbox, kx, ky, s, **options)
    if s == 0:
        x, y = np.ravel(np.asarray(x, float)), np.ravel(np.asarray(y, float))
        tx, ty = _knots(x, kx, bbox[0], bbox[1]), _knots(y, ky, bbox[2], bbox[3])
        c = np.linalg.solve(_basis(ty, ky, y), np.linalg.solve(_basis(tx, kx, x), np.asarray(z, float)).T).T
        self.tck = tx, ty, np.ravel(c)


def _on_surface(self: Any, x: Any, y: Any, dx: Any = 0, dy: Any = 0, grid: Any = True) -> Any:
    found = search(interpolate.BivariateSpline.__call__, self, x, y, dx, dy, grid)
    (tx, ty, c), (kx, ky) = self.tck[:3], self.degrees
    x, y = (np.ravel(x), np.ravel(y)) if grid else np.broadcast_arrays(x, y)
    across, along = _basis(tx, kx, _clamped(tx, kx, x), dx), _basis(ty, ky, _clamped(ty, ky, y), dy)
    rows = across @ np.reshape(c, (len(tx) - kx - 1, -1))
    return np.asarray(moving_like(found, rows @ along.T if grid else np.sum(rows * along, axis=-1)))


register(_fitpack_impl.splrep, Composite(_splrep, internal=True))
register(_CURVE_FITTER, Composite(_curve, internal=True))
register(_fitpack_impl.splev, Composite(_splev, internal=True))
register(_fitpack_impl.splint, Composite(_splint, internal=True))
register(interpolate.RectBivariateSpline.__init__, Composite(_surface, internal=True))
register(interpolate.BivariateSpline.__call__, Composite(_on_surface, internal=True))
