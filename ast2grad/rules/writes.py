"""Functions that write to an argument, spelt as assignments."""

from typing import Any

import numpy as np

from .registry import composite
from .samples import at, real


@composite(np.ndarray.fill, writes=True, samples=[at(real(2, 3), real())])
def _fill(a: Any, value: Any) -> None:
    a[...] = value


@composite(np.ndarray.sort, writes=True, samples=[at(real(5)), at(real(2, 3), axis=0)])
def _sort_in_place(a: Any, axis: Any = -1, *args: Any, **kwargs: Any) -> None:
    a[...] = np.take_along_axis(a, np.argsort(a, axis, *args, **kwargs), axis)


@composite(np.copyto, writes=True, samples=[at(real(2, 3), real(3)), at(real(2), real(2), where=[True, False])])
def _copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    dst[...] = src if where is True else np.where(where, src, dst)


@composite(np.subtract.at, writes=True, samples=[at(real(3), [0, 2, 0], real(3))])
def _subtract_at(a: Any, indices: Any, b: Any) -> None:
    np.add.at(a, indices, np.negative(b))
