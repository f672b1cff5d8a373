"""The linear filters of `scipy.ndimage`.

They rest on three primitives, each the transpose of the others: a correlation, and its derivatives in the image and
in the weights. `early` says for each axis how many of the weights come before the element that is computed.
"""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from scipy import ndimage

from ...runtime import times
from ...runtime.multilinear import with_strong_zeros
from ..matrices import conjugated
from ..places import under_stencil
from ..registry import composite, linear
from ..results import array_of
from ..samples import at, complex_, positive, real

_PADDINGS: dict[str, Any] = {"reflect": "symmetric", "grid-mirror": "symmetric", "mirror": "reflect", "nearest": "edge"}
_PADDINGS |= {"wrap": "wrap", "grid-wrap": "wrap", "constant": "constant", "grid-constant": "constant"}


def _widths(shape: Any, early: Any) -> list[tuple[int, int]]:
    return [(k, n - 1 - k) for n, k in zip(shape, early)]


def correlate_image(image: Any, weights: Any, mode: str, early: Any) -> Any:
    if not all(0 <= k < n for n, k in zip(weights.shape, early)):
        raise ValueError("the origin must lie inside the weights")
    # SciPy takes a weight below 2e-16 for zero, whatever the others are. A tangent may well be that small.
    largest = np.max(np.abs(weights), initial=0, where=np.isfinite(weights))
    if 0 < largest < 1e-3:
        scale = np.ldexp(1.0, np.frexp(largest)[1])
        return correlate_image(image, weights / scale, mode, early) * scale
    dtype, origins = np.result_type(image, weights, float), [k - n // 2 for n, k in zip(weights.shape, early)]
    if weights.size in weights.shape:
        axis = weights.shape.index(weights.size)
        return ndimage.correlate1d(image, np.conj(weights.ravel()), axis, dtype, mode, 0.0, origins[axis])
    return ndimage.correlate(image, np.conj(weights), dtype, mode, 0.0, origins)


def spread_image(d: Any, weights: Any, mode: str, early: Any) -> Any:
    """Spread each element over its window, and fold what falls outside back to where it was read from."""
    if not d.size:
        return np.zeros(d.shape, np.result_type(d, weights, float))
    last = [n - 1 for n in weights.shape]
    padded = np.pad(d, [(0, n) for n in last])
    total = with_strong_zeros(lambda x, w: correlate_image(x, w, "constant", last), padded, np.flip(weights))
    for axis, (before, after) in enumerate(_widths(weights.shape, early)):
        rows, n = np.moveaxis(total, axis, 0), d.shape[axis]
        if _PADDINGS[mode] != "constant":
            sources = np.pad(np.arange(n), (before, after), _PADDINGS[mode])
            for place in [*range(before), *range(before + n, len(rows))]:
                rows[before + sources[place]] += rows[place]
        total = np.moveaxis(rows[before : before + n], 0, axis)
    return total.copy()


def sum_by_weight(image: Any, d: Any, shape: Any, mode: str, early: Any) -> Any:
    """For each weight, the sum of `d` times the elements that it multiplies."""
    totals = np.zeros(shape, np.result_type(image, d, float))
    if d.size:
        padded = np.pad(image, _widths(shape, early), _PADDINGS[mode])
        for place in np.ndindex(totals.shape):
            totals[place] = np.sum(times(d, padded[tuple(slice(k, k + n) for k, n in zip(place, d.shape))]))
    return totals


def _in_double_precision(a: Any, b: Any, *rest: Any) -> Any:
    return array_of(np.result_type(a, b, float), np.ndim(a))


linear(
    correlate_image,
    "image, weights, mode, early",
    {
        "image": lambda weights, mode, early, dout: spread_image(dout, weights, mode, early),
        "weights": lambda image, weights, mode, early, dout: sum_by_weight(image, dout, weights.shape, mode, early),
    },
    places={
        "image": lambda image, weights, mode, early: under_stencil(
            lambda x, w: correlate_image(x, w, mode, early), image, weights
        )
    },
    typed_as=_in_double_precision,
    samples=[at(real(3, 4), complex_(2, 3), "reflect", (0, 2))],
)
linear(
    spread_image,
    "d, weights, mode, early",
    {
        "d": lambda weights, mode, early, dout: correlate_image(dout, weights, mode, early),
        "weights": lambda d, weights, mode, early, dout: sum_by_weight(dout, d, weights.shape, mode, early),
    },
    typed_as=_in_double_precision,
    samples=[at(real(3, 4), real(1, 3), "wrap", (0, 1))],
)
linear(
    sum_by_weight,
    "image, d, shape, mode, early",
    {
        "image": lambda d, mode, early, dout: spread_image(d, dout, mode, early),
        "d": lambda image, mode, early, dout: correlate_image(image, dout, mode, early),
    },
    typed_as=_in_double_precision,
    samples=[at(real(4), real(4), (3,), "nearest", (2,))],
)

# In what follows a `cval` of None stands for the default, zero, which needs no padding.


def _filter(input: Any, kernel: Any, output: Any, mode: Any, cval: Any, origins: Any, convolves: bool) -> Any:
    if kernel.ndim != input.ndim:
        raise RuntimeError("the weights must have as many axes as the input")
    early = tuple([(n - 1) // 2 - shift if convolves else n // 2 + shift for n, shift in zip(kernel.shape, origins)])
    weights = np.flip(kernel) if convolves else conjugated(kernel)
    if cval is None or mode not in ("constant", "grid-constant"):
        result = correlate_image(input, weights, mode, early)
    else:
        precise = np.asarray(input, np.result_type(input, kernel, float))
        padded = np.pad(precise, _widths(weights.shape, early), constant_values=cval)
        inside = tuple([slice(k, k + n) for k, n in zip(early, input.shape)])
        result = correlate_image(padded, weights, mode, early)[inside].copy()
    usual = np.result_type(input, np.complex64) if np.iscomplexobj(result) else input.dtype
    return _delivered(result, output, usual)


def _delivered(result: Any, output: Any, usual: Any) -> Any:
    if isinstance(output, (np.ndarray, list)):
        output = np.asarray(output)
        output[...] = result
        return output
    return np.asarray(result, usual if output is None else output)


def _for_each(value: Any, count: int) -> Any:
    """An option that is given once, or once for each axis."""
    if np.ndim(value) == 0:
        return (value,) * count
    if len(value) != count:
        raise RuntimeError("a sequence of options must have one for each axis")
    return tuple([value[k] for k in range(count)])


def _along(input: Any, weights: Any, axis: Any, output: Any, mode: Any, cval: Any, origin: Any, convolves: bool) -> Any:
    image, line = np.asarray(input), np.asarray(weights)
    if line.ndim != 1:
        raise RuntimeError("the weights must be a vector")
    axis = normalize_axis_index(axis, image.ndim)
    kernel = line[(None,) * axis + (slice(None),) + (None,) * (image.ndim - 1 - axis)]
    origins = [origin if k == axis else 0 for k in range(image.ndim)]
    return _filter(image, kernel, output, mode, cval, origins, convolves)


def _register(along_axis: Any, over_all: Any, convolves: bool) -> None:
    @composite(
        along_axis,
        samples=[
            *[at(real(4, 2), real(4), 0, mode=mode) for mode in ("reflect", "mirror", "nearest", "wrap")],
            at(real(2, 3), complex_(3), mode="constant", cval=real(), origin=1),
            at(real(2), real(7), -1, real(2)),
        ],
        writes=True,
    )
    def one_axis(
        input: Any,
        weights: Any,
        axis: Any = -1,
        output: Any = None,
        mode: Any = "reflect",
        cval: Any = None,
        origin: Any = 0,
    ) -> Any:
        return _along(input, weights, axis, output, mode, cval, origin, convolves)

    @composite(
        over_all,
        samples=[at(real(3, 4), real(2, 3), mode="constant"), at(real(3, 3), real(2, 3), mode="wrap", origin=(-1, 1))],
        writes=True,
    )
    def all_axes(
        input: Any, weights: Any, output: Any = None, mode: Any = "reflect", cval: Any = None, origin: Any = 0
    ) -> Any:
        image = np.asarray(input)
        return _filter(image, np.asarray(weights), output, mode, cval, _for_each(origin, image.ndim), convolves)


_register(ndimage.correlate1d, ndimage.correlate, False)
_register(ndimage.convolve1d, ndimage.convolve, True)

# Separable filters. Each pass rounds to the output's dtype, as SciPy's does.


def _axes(image: Any, axes: Any) -> Any:
    return tuple(range(image.ndim)) if axes is None else normalize_axis_tuple(axes, image.ndim)


def _dtype(image: Any, output: Any) -> Any:
    return image.dtype if output is None else output.dtype if isinstance(output, np.ndarray) else output


@composite(ndimage.uniform_filter1d, samples=[at(real(4, 2), 2, 0), at(real(4), 3, origin=1)], writes=True)
def _uniform_filter1d(
    input: Any, size: Any, axis: Any = -1, output: Any = None, mode: Any = "reflect", cval: Any = None, origin: Any = 0
) -> Any:
    return _along(input, np.full(size, 1.0 / size), axis, output, mode, cval, origin, False)


@composite(ndimage.uniform_filter, samples=[at(real(3, 4), (1, 3), mode=("wrap", "mirror"))], writes=True)
def _uniform_filter(
    input: Any,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = None,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    image = np.asarray(input)
    axes, dtype = _axes(image, axes), _dtype(image, output)
    for axis, n, how, shift in zip(axes, *[_for_each(option, len(axes)) for option in (size, mode, origin)]):
        image = _uniform_filter1d(image, max(int(n), 1), axis, dtype, how, cval, shift if n > 1 else 0)
    return _delivered(image if axes else image.copy(), output, dtype)


def _gaussian(sigma: Any, order: Any, truncate: Any, radius: Any) -> Any:
    """The weights of a derivative of the normal density, by the recurrence of Hermite's polynomials."""
    radius = int(truncate * float(sigma) + 0.5) if radius is None else radius
    if radius < 0 or order < 0:
        raise ValueError("the radius and the order must not be negative")
    x, precision = np.arange(-radius, radius + 1), 1.0 / (sigma * sigma)
    bell = np.exp(-0.5 * precision * x**2)
    previous, weights = np.zeros(len(x)), bell / np.sum(bell)
    for k in range(order):
        previous, weights = weights, precision * (x * weights - k * previous)
    return weights


@composite(ndimage.gaussian_filter1d, samples=[at(real(5), positive(), order=3, radius=2)], writes=True)
def _gaussian_filter1d(
    input: Any,
    sigma: Any,
    axis: Any = -1,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = None,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
) -> Any:
    return _along(input, _gaussian(sigma, order, truncate, radius), axis, output, mode, cval, 0, False)


@composite(
    ndimage.gaussian_filter, samples=[at(real(3, 4), (positive(), 0), (1, 0)), at(real(3, 4), 0.7, axes=1)], writes=True
)
def _gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = None,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> Any:
    image = np.asarray(input)
    axes, dtype = _axes(image, axes), _dtype(image, output)
    for axis, width, n, how, reach in zip(axes, *[_for_each(x, len(axes)) for x in (sigma, order, mode, radius)]):
        weights = _gaussian(width, n, truncate, reach) if width > 1e-15 else np.ones(1)
        image = _along(image, weights, axis, dtype, how, cval, 0, False)
    return _delivered(image if axes else image.copy(), output, dtype)


def _edge_filter(function: Any, middle: int) -> None:
    @composite(function, samples=[at(real(3, 4), 0, mode=("wrap", "nearest"))], writes=True)
    def edges(input: Any, axis: Any = -1, output: Any = None, mode: Any = "reflect", cval: Any = None) -> Any:
        image = np.asarray(input)
        axis, modes, dtype = normalize_axis_index(axis, image.ndim), _for_each(mode, image.ndim), _dtype(image, output)
        image = _along(image, (-1.0, 0.0, 1.0), axis, dtype, modes[axis], cval, 0, False)
        for other in tuple(range(image.ndim)):
            if other != axis:
                image = _along(image, (1.0, middle, 1.0), other, dtype, modes[other], cval, 0, False)
        return _delivered(image, output, dtype)


_edge_filter(ndimage.prewitt, 1)
_edge_filter(ndimage.sobel, 2)


@composite(ndimage.laplace, samples=[at(real(3, 4)), at(real(3), real(3), "constant", real())], writes=True)
def _laplace(input: Any, output: Any = None, mode: Any = "reflect", cval: Any = None, *, axes: Any = None) -> Any:
    image = np.asarray(input)
    axes, dtype = _axes(image, axes), _dtype(image, output)
    modes = _for_each(mode, len(axes))
    terms = [_along(image, (1.0, -2.0, 1.0), axis, dtype, how, cval, 0, False) for axis, how in zip(axes, modes)]
    return _delivered(sum(terms[1:], terms[0]) if axes else image.copy(), output, dtype)
