"""Taking back the draws from one of NumPy's random generators."""

import functools
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

# As text, because naming them would import `np.random`.
Generator: TypeAlias = "np.random.Generator | np.random.RandomState | np.random.BitGenerator"


def restorer(generator: Generator) -> Callable[[], None]:
    """A function that gives `generator` back the state that it has now."""
    if isinstance(generator, np.random.RandomState):
        return functools.partial(generator.set_state, generator.get_state(legacy=False))
    bits = generator if isinstance(generator, np.random.BitGenerator) else generator.bit_generator
    return functools.partial(setattr, bits, "state", bits.state)
