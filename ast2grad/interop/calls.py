"""Taking a framework's arrays out of the arguments of a call."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeGuard, TypeVar

from ..transforms.options import Options, positional
from . import adapters, nests
from .adapters import Function
from .lending import Lender
from .operations import Operation

T = TypeVar("T")


def split(
    function: Function,
    args: tuple[object, ...],
    kwargs: dict[str, object],
    is_input: Callable[[object], TypeGuard[T]],
    options: Options,
    lender: Lender,
) -> tuple[Operation, list[T]]:
    """The call as an operation, and its inputs. The operation keeps every other argument as a constant."""
    if kwargs and any(map(is_input, nests.leaves(kwargs).values())):  # Transforms choose arguments by position.
        _, args, kwargs = positional(function, "all", args, kwargs)
        if any(map(is_input, nests.leaves(kwargs).values())):
            function = adapters.adapted(adapters.with_keywords, function, tuple(kwargs))
            args, kwargs = (*args, *kwargs.values()), {}
    if kwargs:
        function = functools.partial(function, **kwargs)
    inputs = {path: leaf for path, leaf in nests.leaves(args).items() if is_input(leaf)}
    constants = nests.replaced(args, inputs, [None] * len(inputs))
    return Operation(function, constants, list(inputs), options, lender), list(inputs.values())
