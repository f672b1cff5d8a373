"""Calls that users put inside a function to steer its derivative."""

from collections.abc import Callable
from typing import Any

from .errors import UnsupportedError
from .support import trees
from .support.interception import intercepted


@intercepted
def stop_gradient(x: Any) -> Any:
    """The value of `x`, any nest of containers, as if copied. No gradient flows back through it."""
    return trees.map_numbers(trees.copy_number, x)


@intercepted
def on_grad(x: Any, hook: Callable[[Any], Any]) -> Any:
    """The value of `x`, as if copied. On the way back `hook(d_x)` runs; its result replaces `d_x` unless it is None."""
    return trees.map_numbers(trees.copy_number, x)


@intercepted
def gradients(y: object, x: object, d_y: object = None, *, allow_unused: bool = False) -> Any:
    """The derivative of the already computed `y` with respect to the local variable `x`, or a list of them."""
    raise UnsupportedError(
        "gradients() was called outside a transform, where nothing records how y was computed",
        remedy="Decorate the outermost function with @ast2grad.differentiable.",
    )
