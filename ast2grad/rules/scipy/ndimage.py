"""The filters of `scipy.ndimage` that are not linear."""

from typing import Any

import numpy as np
from scipy import ndimage

from ..registry import Composite, composite, register
from ..samples import at, real
from . import filters, resampling  # noqa: F401
from .implicit import filled, search
from .solves import as_it_is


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
