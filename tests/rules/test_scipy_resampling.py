"""FITPACK's splines, scattered data, and the interpolation and rank filters of `ndimage`."""

import numpy as np
import pytest
from scipy import interpolate, ndimage

import ast2grad as ag
from tests.harness import check

RNG = np.random.default_rng(0)
X, Y, IMAGE = np.cumsum(RNG.uniform(0.3, 0.6, 7)), RNG.normal(size=7), RNG.normal(size=(5, 4))
AT = np.array([0.1, 0.93, 1.71, 3.9])
MODES = ["constant", "nearest", "wrap", "reflect", "mirror", "grid-wrap", "grid-constant"]


def holds(function, *args, **options):
    check(lambda *args: np.sum(np.sin(function(*args))), *args, **options)


@pytest.mark.parametrize(("k", "ext"), [(1, 0), (2, 1), (3, 3), (4, 0)])
def test_curve(k, ext):
    def curve(x, y, at):
        spline, tck = interpolate.InterpolatedUnivariateSpline(x, y, k=k, ext=ext), interpolate.splrep(x, y, k=k)
        return 0.1 * (spline(at) + spline(at, 1) + interpolate.splev(at, tck) + spline.integral(at[0], at[2]))

    holds(curve, X, Y, AT, order=1)


def test_smoothing_spline_is_differentiated_only_in_where_it_is_evaluated():
    holds(lambda at: interpolate.UnivariateSpline(X, Y, s=1)(at), AT)
    with pytest.raises(ag.NoRuleError):
        ag.grad(lambda y: interpolate.UnivariateSpline(X, y, s=1)(1.0))(Y)


def test_surface():
    def surface(x, z, at):
        spline = interpolate.RectBivariateSpline(x[:5], x[3:], z, ky=2)
        return spline(at, at + 1.1) + spline.ev(at[1], at[2] + 0.4, dx=1)

    holds(surface, X, IMAGE, AT, order=1)


def test_scattered_data():
    points, at = RNG.uniform(size=(7, 2)), RNG.uniform(0.2, 0.8, (2, 9))
    holds(lambda p, y, at: interpolate.griddata(p, y, tuple(at), fill_value=y[0], rescale=True), points, Y, at)
    holds(lambda p, y, at: interpolate.RBFInterpolator(p, y)(at.T), points, Y, at, order=1)
    fixed = interpolate.LinearNDInterpolator(points, Y, 0.0)
    holds(lambda at: fixed(*at), at)


@pytest.mark.parametrize("order", [0, 1, 2, 3])
@pytest.mark.parametrize("mode", MODES)
def test_map_coordinates(mode, order):
    where = np.array([[-1.3, -0.2, 0.4, 2.2, 3.9, 4.3, 9.1], [1.2, 0.3, -0.6, 1.7, 2.8, 0.2, -5.4]])
    holds(lambda a, x, c: ndimage.map_coordinates(a, x, order=order, mode=mode, cval=c), IMAGE, where, 0.3, order=1)


IMAGES = {
    "shift": lambda a, p: ndimage.shift(a, p, mode="nearest"),
    "zoom": lambda a, p: ndimage.zoom(a, 1.5) * ndimage.zoom(a, 1.5, mode="reflect", grid_mode=True),
    "rotate": lambda a, p: ndimage.rotate(a, 30 * p[0], order=2),
    "median": lambda a, p: ndimage.median_filter(a, 3, mode="constant", cval=p[0]) + ndimage.median_filter(a[0], 3),
    "morphology": lambda a, p: ndimage.grey_opening(a, 2) + ndimage.maximum_filter(a, footprint=np.eye(3)),
}


@pytest.mark.parametrize("name", IMAGES)
def test_image(name):
    holds(IMAGES[name], IMAGE, np.array([0.37, -0.81]))
