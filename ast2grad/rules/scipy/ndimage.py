"""The filters of `scipy.ndimage`. The Gaussian, uniform and derivative filters are followed down to these."""

from typing import Any

import numpy as np
from scipy import ndimage

from ..matrices import conjugated
from ..registry import Composite, composite, register
from ..samples import at, complex_, real
from . import resampling  # noqa: F401
from .convolutions import convolved
from .implicit import filled, search
from .solves import as_it_is

_PADDINGS: dict[str, Any] = {"reflect": "symmetric", "grid-mirror": "symmetric", "mirror": "reflect", "nearest": "edge"}
_PADDINGS |= {"wrap": "wrap", "grid-wrap": "wrap"}


def _filter(input: Any, kernel: Any, output: Any, mode: Any, cval: Any, origin: Any, flip: bool) -> Any:
    """Convolve with `kernel`, or with `flip` correlate. `origin` has an entry for each axis, or one for all."""
    widths = []
    for n, shift in zip(kernel.shape, np.broadcast_to(origin, input.ndim).tolist()):
        early = n // 2 + shift
        if not 0 <= early < n:
            raise ValueError("the origin must lie inside the weights")
        widths.append((early, n - 1 - early) if flip else (n - 1 - early, early))
    precise = input.astype(np.result_type(input, kernel, float))
    if mode in ("constant", "grid-constant"):
        padded = np.pad(precise, widths, constant_values=cval)
    else:
        padded = np.pad(precise, widths, _PADDINGS[mode])
    result = convolved(padded, conjugated(np.flip(kernel)) if flip else kernel, "valid", "direct")
    if isinstance(output, (np.ndarray, list)):
        output = np.asarray(output)
        output[...] = result
        return output
    usual = np.result_type(input, np.complex64) if np.iscomplexobj(result) else input.dtype
    return result.astype(usual if output is None else output)


def _filters(along_axis: Any, over_all: Any, flip: bool) -> None:
    modes = ("reflect", "mirror", "nearest", "wrap")

    @composite(
        along_axis,
        samples=[
            *[at(real(4, 2), real(4), 0, mode=mode) for mode in modes],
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
        cval: Any = 0.0,
        origin: Any = 0,
    ) -> Any:
        chosen = np.arange(np.ndim(input)) == range(np.ndim(input))[axis]
        kernel = np.reshape(weights, np.where(chosen, len(weights), 1))
        return _filter(np.asarray(input), kernel, output, mode, cval, chosen * origin, flip)

    @composite(
        over_all,
        samples=[at(real(3, 4), real(2, 3)), at(real(3, 3), real(2, 3), mode="wrap", origin=(-1, 1))],
        writes=True,
    )
    def all_axes(
        input: Any, weights: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, origin: Any = 0
    ) -> Any:
        return _filter(np.asarray(input), np.asarray(weights), output, mode, cval, origin, flip)


_filters(ndimage.correlate1d, ndimage.correlate, True)
_filters(ndimage.convolve1d, ndimage.convolve, False)


@composite(ndimage.uniform_filter1d, samples=[at(real(4, 2), 2, 0), at(real(4), 3, origin=1)], writes=True)
def _uniform_filter1d(
    input: Any, size: Any, axis: Any = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, origin: Any = 0
) -> Any:
    return ndimage.correlate1d(input, np.full(size, 1.0 / size), axis, output, mode, cval, origin)


def _selects(kernel: Any, output: int, cval: int, offsets: int | None = None) -> None:
    """A kernel that picks one element of each window is run on the elements' ranks, to see which."""

    def select(*args: Any) -> None:
        if offsets is not None and args[offsets] is not None:
            as_it_is(kernel, *args)
            return
        values = np.append(args[0], args[cval])
        order = np.argsort(values, kind="stable")
        ranks, ranked = np.argsort(order).astype(float), list(args)
        ranked[0], ranked[cval] = ranks[:-1].reshape(args[0].shape), ranks[-1]
        ranked[output] = np.zeros(args[output].shape)
        args[output][...] = values[order[filled(kernel, output, *ranked).astype(int)]]

    register(kernel, Composite(select, writes=True, internal=True))


_selects(ndimage._nd_image.rank_filter, 3, 5)
_selects(ndimage._nd_image.min_or_max_filter1d, 3, 5)
_selects(ndimage._nd_image.min_or_max_filter, 3, 5, offsets=2)
if hasattr(ndimage, "_rank_filter_1d"):
    _selects(ndimage._rank_filter_1d.rank_filter, 3, 5)


@composite(
    ndimage.generic_filter, samples=[at(real(2, 3), np.var, 2), at(real(3), np.prod, 3, mode="constant", cval=real())]
)
def _generic_filter(
    input: Any,
    function: Any,
    size: Any = None,
    footprint: Any = None,
    *,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    extra_arguments: Any = (),
    extra_keywords: Any = None,
) -> Any:
    """SciPy slides the window over the elements' numbers, to show which each call is given."""
    image, windows = np.asarray(input), list[Any]()
    numbers = np.arange(image.size, dtype=float).reshape(image.shape)

    def note(window: Any) -> float:
        windows.append(window.astype(np.intp))
        return 0.0

    search(ndimage.generic_filter, numbers, note, size, footprint, None, mode, -1.0, origin)
    values = np.append(image, cval).astype(float)
    results = [float(function(values[window], *extra_arguments, **(extra_keywords or {}))) for window in windows]
    return np.array(results).reshape(image.shape).astype(image.dtype)
