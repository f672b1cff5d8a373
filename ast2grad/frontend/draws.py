"""Random generators and their draws. A generator is an opaque value, and each draw is an effect on it."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import NotStatic
from ..ir import inference, types
from ..ir.nodes import is_numeric, type_of, values_in
from ..rules import draws
from ..rules.registry import Composite, Custom, lookup
from ..support import trees
from . import composites
from .values import Range

if TYPE_CHECKING:
    from .calls import Calls

_NO_DRAWS = ("bytes", "spawn")


def handler_for(function: Any) -> Callable[..., Any] | None:
    handler = _handlers().get(id(function)) if "numpy.random" in sys.modules else None
    return None if handler and isinstance(lookup(function), Custom) else handler


@functools.cache
def _handlers() -> dict[int, Callable[..., Any]]:
    handlers: dict[int, Callable[..., Any]] = {id(np.random.default_rng): _default_rng}
    for name, method in vars(np.random.Generator).items():
        if callable(method) and not name.startswith("_") and name not in _NO_DRAWS:
            handlers[id(method)] = _draw
    return handlers


def _default_rng(low: Calls, function: Any, seed: Any = None) -> Any:
    kind = types.Opaque(np.random.Generator)
    if type_of(seed) == kind:
        return seed
    if seed is not None and not all(is_numeric(leaf) and type_of(leaf).is_always("iu") for leaf in trees.leaves(seed)):
        raise NotStatic("a generator is made from more than a seed")
    op = low.emit(function, (seed,), results=[kind])
    op.has_effect = True
    return op.result


def _draw(low: Calls, method: Any, generator: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A draw as it is written. One that has a record is spelt by that too, in case its parameters are variables."""
    record = lookup(method)
    if isinstance(record, Composite) and record.writes:
        return low.inline(record.implementation, (generator, *args), kwargs)
    given = trees.map_leaves(lambda x: low.operand(x) if isinstance(x, Range) else x, ((generator, *args), kwargs))
    args, kwargs = low.concrete(given)
    kind = inference.result_type(draws.typed_as, (method.__name__, *args), kwargs)
    if isinstance(record, Composite) and low.frame.function is not record.implementation and _has_floats(given):
        go_back = low.way_back()
        try:
            return composites.spelt_or_plain(low, record.implementation, method, args, kwargs, has_effect=True)
        except NotStatic:
            go_back()  # The plain draw still serves if its parameters are constants.
    op = low.emit(method, args, kwargs, results=[kind])
    op.has_effect = True
    return op.result


def _has_floats(nest: Any) -> bool:
    kinds = [getattr(value.type, "element", value.type) for value in values_in(nest)]
    return any(isinstance(kind, types.Numeric) and kind.may_be("fc") for kind in kinds)
