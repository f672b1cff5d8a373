"""Random generators and their draws. A generator is an opaque value, and each draw is an effect on it."""

from __future__ import annotations

import numpy as np

from ...errors import NotStatic
from ...ir import inference, types
from ...ir.nodes import Value, is_numeric, type_of, values_in
from ...rules import draws
from ...rules.registry import Composite, lookup
from ...support import trees
from ..randomness import Role, role_of
from ..values import Range, Term
from .arrays import operand
from .handlers import Handler
from .inlining import inline
from .library import Function, spelt_or_plain
from .state import Lowering


def handler_for(function: object) -> Handler | None:
    role = role_of(function)
    return _HANDLERS[role] if role else None


def _made(low: Lowering, function: Function, seed: Term, cls: type) -> Value:
    op = low.emit(function, (seed,), results=[types.Opaque(cls)])
    op.has_effect = True
    return op.result


def _as_seed(seed: Term) -> Term:
    """Without one, no two ranks, and no two runs of a checkpointed loop, would draw alike."""
    if not all(is_numeric(leaf) and type_of(leaf).is_always("iu") for leaf in trees.leaves([seed])):
        raise NotStatic("a random generator is seeded with something other than integers")
    return seed


def _seeded(low: Lowering, cls: type, seed: Term = None) -> Value:
    return _made(low, cls, _as_seed(seed), cls)


def _default_rng(low: Lowering, function: Function, seed: Term = None) -> Term:
    if type_of(seed) == types.Opaque(np.random.Generator):
        return seed
    return _made(low, function, None if seed is None else _as_seed(seed), np.random.Generator)


def _from_bits(low: Lowering, cls: type, bit_generator: Term) -> Value:
    if not isinstance(type_of(bit_generator), types.Opaque):
        raise NotStatic("a generator is made from a bit generator from outside the function")
    return _made(low, cls, bit_generator, cls)


def _seed(low: Lowering, method: Function, generator: Term, seed: Term = None) -> None:
    low.emit(method, (low.concrete(generator), _as_seed(seed))).has_effect = True


def _seed_global(low: Lowering, function: Function, seed: Term = None) -> None:
    """As a method of the global generator, so that a checkpoint's copy can stand in for that."""
    bits, usual = np.random.get_bit_generator, np.random.MT19937  # type: ignore[attr-defined]
    if type(bits()) is not usual:
        raise NotStatic("np.random has been given another bit generator")
    low.externals.require(f"type({low.externals.constant(bits)}()) is {low.externals.constant(usual)}")
    _seed(low, np.random.RandomState.seed, low.externals.global_generator(), seed)


def _random_sample(low: Lowering, function: Function, size: Term = None) -> Term:
    return _draw(low, np.random.RandomState.random_sample, low.externals.global_generator(), size)


def _draw(low: Lowering, method: Function, generator: Term, /, *args: Term, **kwargs: Term) -> Term:
    """A draw as it is written. One that has a record is spelt by that too, in case its parameters are variables."""
    record = lookup(method)
    if isinstance(record, Composite) and record.writes:
        return inline(low, record.implementation, (generator, *args), kwargs)
    given = trees.map_leaves(lambda x: operand(low, x) if isinstance(x, Range) else x, ((generator, *args), kwargs))
    args, kwargs = low.concrete(given)
    kind = inference.result_type(draws.typed_as, (method.__name__, *args), kwargs)
    if isinstance(record, Composite) and low.frame.function is not record.implementation and _has_floats(given):
        go_back = low.way_back()
        try:
            return spelt_or_plain(low, record.implementation, method, args, kwargs, has_effect=True)
        except NotStatic:
            go_back()  # The plain draw still serves if its parameters are constants.
    op = low.emit(method, args, kwargs, results=[kind])
    op.has_effect = True
    return op.result


def _has_floats(nest: Term) -> bool:
    kinds = [getattr(value.type, "element", value.type) for value in values_in(nest)]
    return any(isinstance(kind, types.Numeric) and kind.may_be("fc") for kind in kinds)


_HANDLERS: dict[Role, Handler] = {
    Role.SEEDED_CLASS: _seeded,
    Role.DEFAULT_RNG: _default_rng,
    Role.GENERATOR_CLASS: _from_bits,
    Role.DRAW: _draw,
    Role.GLOBAL_SAMPLE: _random_sample,
    Role.SEED: _seed,
    Role.GLOBAL_SEED: _seed_global,
}
