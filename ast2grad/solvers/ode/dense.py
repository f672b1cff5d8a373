"""The dense output of a differentiated solve."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate

from ...rules.scipy.implicit import estimate, moving_like
from ..problems import Vector


class Solution(integrate.OdeSolution):
    """SciPy's own, whose values `evaluate` gives with their derivatives. `span` has its first and last time."""

    def __init__(self, original: integrate.OdeSolution, evaluate: Callable[[Any], np.ndarray], span: Vector) -> None:
        self._original, self._evaluate, self._span = original, evaluate, span

    def __call__(self, t: Any) -> np.ndarray:
        return self._evaluate(t)

    @property
    def t_min(self) -> float:
        return np.min(self._span)

    @property
    def t_max(self) -> float:
        return np.max(self._span)

    @property
    def ts(self) -> Vector:
        times = np.array(self._original.ts)
        times[[0, -1]] = moving_like(times[[0, -1]], self._span)
        return times

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return estimate(getattr(self._original, name), self._evaluate(self._span))
