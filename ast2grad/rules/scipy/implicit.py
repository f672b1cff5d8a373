"""Derivatives for what an iterative solver finds.

SciPy finds the answer from plain numbers. A few more calls of the user's function, which leave the answer as it is,
give it its derivatives.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ...marks import stop_gradient
from ...runtime import times
from ...support import trees
from ..registry import Form, constant, define, unsupported
from ..samples import at, positive

T = TypeVar("T")

_ORDER = 3  # Each correction makes one more order of derivatives exact.


def search(solver: Any, /, *args: Any, **options: Any) -> Any:
    """A call whose result has no derivative. Nothing sees it write, so pass copies of whatever it may change."""
    return solver(*args, **options)


def filled(kernel: Any, output: int, /, *args: Any, **options: Any) -> Any:
    """What a kernel would leave in its argument number `output`, as a constant."""
    result = args[output].copy()
    kernel(*args[:output], result, *args[output + 1 :], **options)
    return result


def flat(x: Any, order: int) -> Any:
    """Zero, as are its derivatives up to `order`. The next is NaN, so that it cannot be silently inexact."""
    return np.full(np.shape(x), 0.0 if order >= 0 else np.nan)[()]


def estimate(value: Any, answer: Any) -> Any:
    """A copy of what a solver reports on the side, which moves with its answer in a way that is not known."""
    return trees.map_numbers(trees.copy_number, value)


unsupported(estimate, reason="it is a solver's own estimate, not its answer")
constant(search, static=False)
constant(filled, typed_as=lambda kernel, output, /, *args, **options: args[output])
define(
    flat,
    "x, order",
    {"x": lambda x, order, dout: times(dout, flat(x, order - 1))},
    form=Form.ELEMENTWISE,
    samples=[at(positive(2), 2)],
)


def as_tuple(args: Any) -> Any:
    return args if isinstance(args, tuple) else (args,)


def as_followed(function: Callable[..., T]) -> Callable[..., T]:
    """`function`, which the interpreter follows even when a solver calls it. It has a handler for this."""
    return function


def on_constants(function: Any, args: Any = ()) -> Any:
    """`function` for a solver to call. It is still followed, so what it stores elsewhere keeps its derivative."""
    if not callable(function):
        return function
    return as_followed(lambda *x: stop_gradient(function(*stop_gradient(x), *args)))


def moving_like(value: Any, model: Any) -> Any:
    """`value`, with the derivatives of `model`."""
    return value + (model - stop_gradient(model))


def settled(residual: Any, found: Any, solve: Any) -> Any:
    """`found`, with the derivatives that keep `residual` as it is there. `solve` inverts the residual's slope."""
    x, level = found.copy(), None
    for _ in range(_ORDER):
        value = residual(x.copy())
        level = stop_gradient(value) if level is None else level
        x = x - solve(value - level)
    return x + flat(np.real(x), _ORDER)
