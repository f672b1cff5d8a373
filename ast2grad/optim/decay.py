"""Penalties on the size of the parameters."""

from dataclasses import dataclass

import numpy as np

from ..nn.errors import SettingError


def non_negative(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, (int, float, np.integer, np.floating)) or not value >= 0:
        raise SettingError(f"{name} must be a number that is not negative, not {value!r}")
    return float(value)


@dataclass(frozen=True)
class L2Decay:
    """The penalty `coefficient / 2 * sum(p**2)`."""

    coefficient: float

    def __post_init__(self) -> None:
        non_negative("weight decay", self.coefficient)

    def gradient(self, parameter: np.ndarray) -> np.ndarray:
        return self.coefficient * parameter


@dataclass(frozen=True)
class L1Decay:
    """The penalty `coefficient * sum(abs(p))`."""

    coefficient: float

    def __post_init__(self) -> None:
        non_negative("weight decay", self.coefficient)

    def gradient(self, parameter: np.ndarray) -> np.ndarray:
        return self.coefficient * np.sign(parameter)


Decay = float | L1Decay | L2Decay
