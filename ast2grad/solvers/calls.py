"""Calling one of SciPy's solvers on plain values, with generated code for its callbacks where they compile."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiler.callbacks import Bound
from ..ir.nodes import ndim
from ..rules.callbacks import apart, frozen
from ..rules.scipy.implicit import on_constants
from ..support import trees


def plain(function: Any, args: Any, *examples: object) -> Any:
    """`function` for a solver to call on arguments like `examples`, after which it gets `args`. Or else an option."""
    if not callable(function):
        return function

    def callback(*given: Any) -> Any:
        return function(*[np.copy(x) if isinstance(x, np.ndarray) else x for x in given], *args)

    bound = frozen(callback, *examples)
    return on_constants(function, args) if bound is None else bound


def as_function(thing: Any) -> Any:
    """A solver may start with the user's own guess, and generated code needs the types that it was made for."""
    if type(thing) is not Bound:
        return thing
    function, params = thing.function, thing.callback.function.body.params[-thing.callback.arity :]
    if not any(map(ndim, params)):
        return function
    dtypes = [param.type.dtype if ndim(param) else None for param in params]
    return lambda *args: function(*[x if dtype is None else np.asarray(x, dtype) for x, dtype in zip(args, dtypes)])


@apart
def called(solver: Callable[..., object], /, *args: object, **options: object) -> object:
    args, options = trees.map_leaves(as_function, (args, options))
    return solver(*args, **options)
