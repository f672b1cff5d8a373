"""The kernels under `map_coordinates`, `shift`, `zoom`, `rotate` and `affine_transform` in `scipy.ndimage`."""

import itertools
import math
from typing import Any

import numpy as np
from scipy.ndimage import _nd_image

from ...marks import stop_gradient
from ..registry import Composite, constant, register
from .implicit import filled, moving_like
from .solves import as_it_is

_NEAREST, _WRAP, _REFLECT, _MIRROR, _CONSTANT, _GRID_WRAP, _GRID_CONSTANT = range(7)


def _prefilter(input: Any, order: Any, axis: Any, output: Any, mode: Any) -> None:
    identity = np.eye(input.shape[axis])
    matrix = filled(_nd_image.spline_filter1d, 3, identity, order, 0, identity, mode)
    output[...] = np.moveaxis(np.tensordot(matrix, input, (1, axis)), 0, axis)


def _inside(index: Any, n: Any, mode: Any) -> Any:
    """The place of the coefficient that stands at `index`."""
    if mode in (_NEAREST, _GRID_CONSTANT) or n == 1:
        return np.clip(index, 0, n - 1)
    if mode == _GRID_WRAP:
        return index % n
    period = 2 * n if mode == _REFLECT else 2 * n - 2
    return np.minimum(index % period, period - (mode == _REFLECT) - index % period)


def _taps(x: Any, n: Any, order: Any, mode: Any) -> Any:
    """Along one axis, the places and weights of the coefficients around each `x`."""
    if mode == _WRAP and n > 1:
        x = np.where((x < 0) | (x > n - 1), x % (n - 1), x)
    start = np.floor(x + 0.5 * (1 - order))
    u, weights = x + 0.5 * (1 - order) - start, [np.ones(np.shape(x))]
    for degree in range(1, order + 1):
        pairs = enumerate(zip([0.0, *weights], [*weights, 0.0]))
        weights = [((u + degree - j) * left + (j + 1 - u) * right) / degree for j, (left, right) in pairs]
    places = [start.astype(int) + j for j in range(order + 1)]
    if mode == _GRID_CONSTANT:
        weights = [weight * ((place >= 0) & (place < n)) for place, weight in zip(places, weights)]
    return [(_inside(place, n, mode), weight) for place, weight in zip(places, weights)]


def _resampled(input: Any, coordinates: Any, order: Any, mode: Any, cval: Any) -> Any:
    base = cval if mode == _GRID_CONSTANT else 0.0
    total: Any = 0.0
    for taps in itertools.product(*[_taps(x, n, order, mode) for x, n in zip(coordinates, input.shape)]):
        total = total + math.prod([weight for _, weight in taps]) * (input[tuple(place for place, _ in taps)] - base)
    for x, n in zip(coordinates, input.shape) if mode == _CONSTANT else ():
        total = np.where((x < 0) | (x > n - 1), cval, total)
    return total + base


def _found(kernel: Any, args: Any, output: Any) -> Any:
    result = np.zeros_like(output)
    kernel(*[result if arg is output else arg for arg in args])
    return result


def _store(kernel: Any, args: Any, output: Any, model: Any) -> None:
    """SciPy's own values. Where rounding takes a point to the other side of an edge, they are not the model's."""
    found, plain = _found(kernel, args, output), stop_gradient(model)
    if output.dtype.kind != "f":
        output[...] = found
    elif np.allclose(found, plain, 0, 1e-5 * np.max(np.abs(found), initial=0, where=np.isfinite(found)), True):
        output[...] = moving_like(found, model)
    else:
        as_it_is(kernel, *args)


def _transform(*args: Any) -> None:
    input, mapping, coordinates, matrix, offset, output, order, mode, cval, padding = args[:10]
    if mapping is not None:
        as_it_is(_nd_image.geometric_transform, *args)
        return
    if coordinates is None:
        grid = np.indices(output.shape)
        coordinates = [sum([a * i for a, i in zip(row, grid)]) + shift for row, shift in zip(matrix, offset)]
    model = _resampled(input, [x + padding for x in coordinates], order, mode, cval)
    _store(_nd_image.geometric_transform, args, output, model)


def _zoom_shift(*args: Any) -> None:
    input, zooms, shifts, output, order, mode, cval, padding, by_edges = args
    coordinates = []
    for axis, x in enumerate(np.indices(output.shape, float, sparse=True)):
        x = x if shifts is None else x + shifts[axis]
        x = x if zooms is None else (x + 0.5) * zooms[axis] - 0.5 if by_edges else x * zooms[axis]
        coordinates.append(x + padding)
    _store(_nd_image.zoom_shift, args, output, _resampled(input, coordinates, order, mode, cval))


constant(_found, static=False)
register(_nd_image.spline_filter1d, Composite(_prefilter, writes=True, internal=True))
register(_nd_image.geometric_transform, Composite(_transform, writes=True, internal=True))
register(_nd_image.zoom_shift, Composite(_zoom_shift, writes=True, internal=True))
