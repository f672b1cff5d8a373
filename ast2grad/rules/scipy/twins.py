"""Compiled routines of which SciPy has a Python twin, written for other array libraries. The twin is followed."""

import types
from typing import Any

import numpy as np

from ..registry import Composite, register


def _follow(compiled: Any, twin: Any) -> None:
    def quietly(*args: Any, **options: Any) -> Any:
        with np.errstate(all="ignore"):  # A twin computes both sides of its branches.
            return twin(*args, **options)

    register(compiled, Composite(quietly, internal=True))


def follow_twins(package: Any, compiled: str, python: str) -> None:
    """Pair the functions of two modules of `package` by name, if this version of SciPy has them."""
    if module := getattr(package, python, None):
        for name, twin in vars(module).items():
            is_own = isinstance(twin, types.FunctionType) and twin.__module__ == module.__name__
            if is_own and (original := getattr(getattr(package, compiled), name, None)):
                _follow(original, twin)
