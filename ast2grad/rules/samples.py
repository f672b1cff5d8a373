"""Descriptions of the calls at which a record is tested. They cost nothing until a test draws them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple


class Drawn(NamedTuple):
    """An argument made by `draw(rng)`. The tests differentiate with respect to each of these."""

    draw: Callable[[Any], Any]


class Made(NamedTuple):
    """A constant argument that a call uses up, such as a random generator. Each call gets a new `make()`."""

    make: Callable[[], Any]


class Sample(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def at(*args: Any, **kwargs: Any) -> Sample:
    return Sample(args, kwargs)


def real(*shape: int, low: float = -1.5, high: float = 1.5) -> Drawn:
    """A float array, or a Python float if no shape is given."""
    return Drawn(lambda rng: rng.uniform(low, high, shape or None))


def positive(*shape: int) -> Drawn:
    return real(*shape, low=0.4, high=2.0)


def unit(*shape: int) -> Drawn:
    """Well inside the interval from 0 to 1."""
    return real(*shape, low=0.15, high=0.85)


def complex_(*shape: int) -> Drawn:
    """Away from the axes, and so from the branch cuts."""
    return Drawn(lambda rng: rng.uniform(0.2, 0.9, shape or None) + 1j * rng.uniform(0.2, 0.9, shape or None))
