"""Checking and printing what layers are constructed with, and drawing their first weights."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .errors import SettingError
from .module import Parameter

Pair = int | tuple[int, int]
Seed = np.random.Generator | int | None


def count(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)) or value < least:
        raise SettingError(f"{name} must be an integer of at least {least}, not {value!r}")
    return int(value)


def counts(name: str, value: object, least: int = 1) -> tuple[int, int]:
    """One count for both axes of an image, or one for each."""
    values = value if isinstance(value, (tuple, list)) else (value, value)
    if len(values) != 2:
        raise SettingError(f"{name} must be an integer or a pair of them, not {value!r}")
    return count(name, values[0], least), count(name, values[1], least)


def fraction(name: str, value: float) -> float:
    if not isinstance(value, (int, float, np.number)) or not 0 <= value <= 1:
        raise SettingError(f"{name} must be between 0 and 1, not {value!r}")
    return float(value)


def uniform(rng: np.random.Generator, shape: tuple[int, ...], fan_in: int, dtype: DTypeLike) -> Parameter:
    bound = fan_in**-0.5
    return Parameter(rng.uniform(-bound, bound, shape).astype(dtype))


def unusual(**settings: tuple[Any, Any]) -> str:
    """Those settings, each given with its default, that differ from it."""
    return "".join(f", {name}={value!r}" for name, (value, default) in settings.items() if value != default)
