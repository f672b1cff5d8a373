"""The functions and classes of `numpy.random`, by what they do. None of this imports it."""

from __future__ import annotations

import enum
import functools
import sys

import numpy as np

from ..rules.registry import Custom, lookup

_NO_DRAWS = ("bytes", "spawn", "get_state", "set_state")
_CLASSES = ("RandomState", "MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


class Role(enum.Enum):
    SEEDED_CLASS = enum.auto()
    DEFAULT_RNG = enum.auto()
    GENERATOR_CLASS = enum.auto()
    DRAW = enum.auto()
    GLOBAL_SAMPLE = enum.auto()
    SEED = enum.auto()
    GLOBAL_SEED = enum.auto()


def role_of(function: object) -> Role | None:
    role = _roles().get(id(function)) if "numpy.random" in sys.modules else None
    return None if role and isinstance(lookup(function), Custom) else role


def is_generator(value: object) -> bool:
    return "numpy.random" in sys.modules and type(value) in (np.random.Generator, np.random.RandomState)


def global_generator() -> np.random.RandomState:
    """The generator of which the functions of `np.random` are methods."""
    return np.random.normal.__self__  # type: ignore[attr-defined]


@functools.cache
def _roles() -> dict[int, Role]:
    random = np.random
    roles: dict[object, Role] = {getattr(random, name): Role.SEEDED_CLASS for name in _CLASSES}
    for name, method in [*vars(random.Generator).items(), *vars(random.RandomState).items()]:
        if callable(method) and not name.startswith("_") and name not in _NO_DRAWS:
            roles[method] = Role.DRAW
    roles |= {random.default_rng: Role.DEFAULT_RNG, random.Generator: Role.GENERATOR_CLASS}
    roles |= {random.seed: Role.GLOBAL_SEED, random.RandomState.seed: Role.SEED}
    roles |= {random.sample: Role.GLOBAL_SAMPLE, random.ranf: Role.GLOBAL_SAMPLE}
    return {id(function): role for function, role in roles.items()}
