"""Draws from `scipy.stats`. Its densities and distribution functions are Python, and are followed."""

from typing import Any

import numpy as np
from scipy import stats

from ...marks import stop_gradient
from ..registry import Composite, register, unsupported


def _draw_with_shapes(distribution: Any, shapes: Any, size: Any, random_state: Any) -> Any:
    return distribution.rvs(*shapes, size=size, random_state=random_state)


def _rvs(self: Any, *args: Any, discrete: Any = None, random_state: Any = None, **options: Any) -> Any:
    # SciPy reads these arguments with generated code, which has no source to follow.
    if discrete:
        return self.rvs(*stop_gradient(args), random_state=random_state, **stop_gradient(options))
    _, _, plain_scale, size = self._parse_args_rvs(*stop_gradient(args), **stop_gradient(options))
    if np.any(plain_scale < 0):
        raise ValueError("the scale of a distribution must not be negative")
    shapes, loc, scale = self._parse_args(
        *args[: self.numargs + 2], **{k: x for k, x in options.items() if k != "size"}
    )
    standard = _draw_with_shapes(self, shapes, size, random_state) if np.any(plain_scale) else np.zeros(size)
    return standard * np.asarray(scale) + np.asarray(loc)


unsupported(_draw_with_shapes, reason="a draw is differentiable only in loc and scale")
register(stats.rv_continuous.rvs, Composite(_rvs, internal=True))
