"""Random generators and their draws. A generator is an opaque value, and each draw is an effect on it."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import NotStatic
from ..ir import inference, types
from ..ir.nodes import Value, is_numeric, type_of, values_in
from ..rules import draws
from ..rules.registry import Composite, Custom, lookup
from ..support import trees
from . import composites
from .values import Range

if TYPE_CHECKING:
    from .calls import Calls

_NO_DRAWS = ("bytes", "spawn", "get_state", "set_state")
_CLASSES = ("RandomState", "MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def handler_for(function: Any) -> Callable[..., Any] | None:
    handler = _handlers().get(id(function)) if "numpy.random" in sys.modules else None
    return None if handler and isinstance(lookup(function), Custom) else handler


def is_generator(value: Any) -> bool:
    return "numpy.random" in sys.modules and type(value) in (np.random.Generator, np.random.RandomState)


def global_generator() -> Any:
    """The `RandomState` of which the functions of `np.random` are methods."""
    return np.random.normal.__self__  # type: ignore[attr-defined]


@functools.cache
def _handlers() -> dict[int, Callable[..., Any]]:
    random = np.random
    handlers: dict[Any, Callable[..., Any]] = {getattr(random, name): _seeded for name in _CLASSES}
    for name, method in [*vars(random.Generator).items(), *vars(random.RandomState).items()]:
        if callable(method) and not name.startswith("_") and name not in _NO_DRAWS:
            handlers[method] = _draw
    handlers |= {random.default_rng: _default_rng, random.Generator: _from_bits}
    handlers |= {random.seed: _seed_global, random.RandomState.seed: _seed}
    handlers |= {random.sample: _random_sample, random.ranf: _random_sample}
    return {id(function): handler for function, handler in handlers.items()}


def _made(low: Calls, function: Any, seed: Any, cls: type) -> Value:
    op = low.emit(function, (seed,), results=[types.Opaque(cls)])
    op.has_effect = True
    return op.result


def _as_seed(seed: Any) -> Any:
    """Without one, no two ranks, and no two runs of a checkpointed loop, would draw alike."""
    if not all(is_numeric(leaf) and type_of(leaf).is_always("iu") for leaf in trees.leaves([seed])):
        raise NotStatic("a random generator is seeded with something other than integers")
    return seed


def _seeded(low: Calls, cls: type, seed: Any = None) -> Value:
    return _made(low, cls, _as_seed(seed), cls)


def _default_rng(low: Calls, function: Any, seed: Any = None) -> Any:
    if type_of(seed) == types.Opaque(np.random.Generator):
        return seed
    return _made(low, function, None if seed is None else _as_seed(seed), np.random.Generator)


def _from_bits(low: Calls, cls: type, bit_generator: Any) -> Value:
    if not isinstance(type_of(bit_generator), types.Opaque):
        raise NotStatic("a generator is made from a bit generator from outside the function")
    return _made(low, cls, bit_generator, cls)


def _seed(low: Calls, method: Any, generator: Any, seed: Any = None) -> None:
    low.emit(method, (low.concrete(generator), _as_seed(seed))).has_effect = True


def _seed_global(low: Calls, function: Any, seed: Any = None) -> None:
    """As a method of the global generator, so that a checkpoint's copy can stand in for that."""
    bits, usual = np.random.get_bit_generator, np.random.MT19937  # type: ignore[attr-defined]
    if type(bits()) is not usual:
        raise NotStatic("np.random has been given another bit generator")
    low.externals.require(f"type({low.externals.constant(bits)}()) is {low.externals.constant(usual)}")
    _seed(low, np.random.RandomState.seed, low.externals.global_generator(), seed)


def _random_sample(low: Calls, function: Any, size: Any = None) -> Any:
    return _draw(low, np.random.RandomState.random_sample, low.externals.global_generator(), size)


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
