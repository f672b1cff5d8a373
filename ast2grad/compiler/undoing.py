"""Taking back a call of generated code that has raised, so that the interpreter can make it again."""

from collections.abc import Callable, Sequence
from typing import ParamSpec, TypeVar

import numpy as np

from ..support.generators import Generator, restorer

P = ParamSpec("P")
R = TypeVar("R")


class Undone(Exception):
    """Generated code raised, and what it had written has been restored."""


def undoing(
    function: Callable[P, R], written: Sequence[np.ndarray], generators: Sequence[Generator] = ()
) -> Callable[P, R]:
    def attempt(*args: P.args, **kwargs: P.kwargs) -> R:
        before = [array.copy() for array in written]
        restorers = list(map(restorer, generators))
        try:
            return function(*args, **kwargs)
        except Exception:
            for array, old in zip(written, before):
                if array.flags.writeable:
                    array[...] = old
            for restore in restorers:
                restore()
            raise Undone from None

    return attempt
