"""The two places where following `numpy.polynomial` needs help."""

from typing import Any

import numpy as np
from numpy.polynomial import polyutils

from .polynomials import trimmed
from .registry import composite
from .samples import at, positive, real


@composite(polyutils.trimseq, samples=[at(real(3))])
def _trimseq(seq: Any) -> Any:
    if len(seq) < 2 or seq[-1] != 0:
        return seq
    return trimmed(seq, slice(np.max(np.flatnonzero(seq), initial=0) + 1))


@composite(polyutils.mapdomain, samples=[at(real(3), [-1.0, positive()], real(2))])
def _mapdomain(x: Any, old: Any, new: Any) -> Any:
    # NumPy would wrap a series in an array of objects.
    offset, scale = polyutils.mapparms(old, new)
    return (np.asarray(x) if isinstance(x, (list, tuple, range)) else x) * scale + offset
