"""The prominences and widths of peaks. SciPy finds the samples that matter, and the rest is arithmetic on them."""

from typing import Any

import numpy as np
from scipy.signal import _peak_finding_utils as compiled

from ..registry import Composite, register
from .implicit import moving_like, search


def _prominences(x: Any, peaks: Any, wlen: Any) -> Any:
    _, left, right = search(compiled._peak_prominences, x, peaks, wlen)
    return x[peaks] - np.maximum(x[left], x[right]), left, right


def _widths(x: Any, peaks: Any, rel_height: Any, prominences: Any, left_bases: Any, right_bases: Any) -> Any:
    _, _, left, right = search(compiled._peak_widths, x, peaks, rel_height, prominences, left_bases, right_bases)
    heights = x[peaks] - prominences * rel_height
    left = _crossing(x, heights, left, np.floor(left).astype(np.intp), 1)
    right = _crossing(x, heights, right, np.ceil(right).astype(np.intp), -1)
    return right - left, heights, left, right


def _crossing(x: Any, heights: Any, found: Any, outer: Any, inwards: int) -> Any:
    """Where a flank passes each height, between the sample `outer` and the next one towards the peak."""
    is_between = x[outer] < heights
    rise = np.where(is_between, x[np.clip(outer + inwards, 0, len(x) - 1)] - x[outer], 1.0)
    return moving_like(found, np.where(is_between, inwards * (heights - x[outer]) / rise, 0.0))


register(compiled._peak_prominences, Composite(_prominences, internal=True))
register(compiled._peak_widths, Composite(_widths, internal=True))
