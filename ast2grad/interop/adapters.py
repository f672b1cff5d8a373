"""Functions that wrap the user's. They are differentiated with it, so they keep to what compiles."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable

import numpy as np

from ..compiler.cache import code_of
from ..support.codetable import CodeTable
from ..support.trees import Path
from ..transforms.forward import jvp
from . import nests

Function = Callable[..., object]

_copies: CodeTable[dict[Function, Function]] = CodeTable()


def adapted(adapter: Function, function: Function, setting: object) -> Function:
    """`adapter` with its first two arguments bound.

    Only so many programs are compiled for one code object, so each function gets a copy of the adapter's.
    """
    if (code := code_of(function)) is not None:
        if (copies := _copies.get(code)) is None:
            copies = _copies[code] = {}
        if adapter not in copies:
            copies[adapter] = types.FunctionType(adapter.__code__.replace(), globals())
        adapter = copies[adapter]
    return functools.partial(adapter, function, setting)


def with_keywords(function: Function, names: tuple[str, ...], *values: object) -> object:
    count = len(values) - len(names)
    return function(*values[:count], **dict(zip(names, values[count:])))


def weighted(
    function: Function, paths: tuple[Path, ...], cotangents: tuple[np.ndarray, ...], *args: object
) -> tuple[float, object]:
    """A number whose gradient is a pullback's, and the result. Derivatives of `grad` compile, unlike `vjp`'s."""
    result = function(*args)
    total = 0.0
    for path, cotangent in zip(paths, cotangents):
        total = total + np.sum(np.real(np.conj(cotangent) * nests.at(result, path)))
    return total, result


def pushed(function: Function, options: dict[str, bool], tangents: tuple[object, ...], *args: object) -> object:
    return jvp(function, args, tangents, **options)
