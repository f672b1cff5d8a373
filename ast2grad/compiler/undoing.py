"""Taking back a call of generated code that has raised, so that the interpreter can make it again."""

import functools
from collections.abc import Callable, Sequence
from typing import ParamSpec, TypeAlias, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")
Generator: TypeAlias = "np.random.Generator | np.random.RandomState"  # Naming them would import `np.random`.


class Undone(Exception):
    """Generated code raised, and what it had written has been restored."""


def undoing(
    function: Callable[P, R], written: Sequence[np.ndarray], generators: Sequence[Generator] = ()
) -> Callable[P, R]:
    def attempt(*args: P.args, **kwargs: P.kwargs) -> R:
        before = [array.copy() for array in written]
        restorers = list(map(_restorer, generators))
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


def _restorer(generator: Generator) -> Callable[[], None]:
    if isinstance(generator, np.random.RandomState):
        return functools.partial(generator.set_state, generator.get_state(legacy=False))
    return functools.partial(setattr, generator.bit_generator, "state", generator.bit_generator.state)
