"""The linear filters of `scipy.ndimage`: SciPy's values, whatever the options, from compiled code."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

import ast2grad as ag
from tests.harness import check, is_compiled

IMAGE, KERNEL = np.random.default_rng(0).normal(size=(4, 5)), np.random.default_rng(1).normal(size=(2, 3))
MODES = ["reflect", "mirror", "nearest", "wrap", "constant", "grid-wrap"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "call",
    [
        lambda x, mode: ndimage.convolve(x, KERNEL, mode=mode, origin=(-1, 1)),
        lambda x, mode: ndimage.correlate(x, KERNEL, None, mode, 0.5),
        lambda x, mode: ndimage.convolve1d(x, [1, 2, 0, 5], 0, np.float64, mode, origin=1),
        lambda x, mode: ndimage.gaussian_filter(x, [2.0, 0.7], (0, 2), mode=mode),
        lambda x, mode: ndimage.uniform_filter(x, 4, mode=mode, axes=-1),
        lambda x, mode: ndimage.prewitt(x, mode=mode) + ndimage.laplace(x, mode=mode),
    ],
)
def test_value_and_transpose(call, dtype):
    image, tolerance = IMAGE.astype(dtype), 100 * np.finfo(dtype).eps
    assert is_compiled(lambda x: np.sum(call(x, "reflect")), image)
    for mode in MODES if dtype is np.float64 else MODES[:1]:
        got, pullback = ag.vjp(call, image, mode, argnums=0)
        want = call(image, mode)
        assert got.dtype == want.dtype
        assert_allclose(got, want, atol=tolerance)
        linear_part = want - call(np.zeros_like(image), mode)
        assert_allclose(np.vdot(pullback(want)[0], image), np.vdot(want, linear_part), rtol=tolerance)


def test_filter_in_place():
    def smoothed(x):
        y = x.copy()
        ndimage.gaussian_filter(y, 1.0, output=y)
        return np.sum(np.sin(y))

    check(smoothed, IMAGE, order=1)


def test_tiny_tangent_of_the_weights():
    def tangent(scale):
        return ag.jvp(ndimage.convolve, (IMAGE, KERNEL), (None, scale * KERNEL))[1]

    assert_allclose(tangent(1e-20), 1e-20 * tangent(1.0))


def test_origin_outside_the_weights():
    with pytest.raises(ValueError, match="origin"):
        ag.grad(lambda x: np.sum(ndimage.convolve(x, KERNEL, origin=2)))(IMAGE)
