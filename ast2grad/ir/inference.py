"""Result types, found by calling a record's `typed_as`, or else the function itself, on small stand-in values."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import warnings
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from ..errors import NotStatic
from ..rules import results
from ..rules.registry import lookup
from ..support import trees
from ..support.origin import public_name
from . import types
from .nodes import Value, key_of, type_of, values_in
from .types import Holder, Kind, ListOf, Numeric, Opaque, Type

# The side of each array, the value of each integer and that of each float. No one choice suits every function.
_TRIALS = [(2, 2, 0.5), (3, 3, 1.5), (3, 1, 0.5), (3, 0, 0.5)]
_MOST_COMBINATIONS = 64
_MOST_KNOWN = 20_000
_known: dict[Any, Any] = {}


def stand_in(kind: Kind, ndim: int, trial: tuple[int, int, float] = _TRIALS[0]) -> np.ndarray | np.generic | complex:
    side, integer, real = trial
    if kind.holder is not Holder.ARRAY:
        number = kind.dtype.type(integer if kind.dtype.kind in "iu" else real)
        return number.item() if kind.holder is Holder.PYTHON else number
    if kind.dtype.kind not in "fc":
        return np.ones((side,) * ndim, kind.dtype)
    values = np.full((side,) * ndim, real, kind.dtype)
    if ndim:
        values += np.eye(side) / 4 if ndim > 1 else np.arange(side) / 8
    return values


def instances(nest: object, trial: tuple[int, int, float] = _TRIALS[0]) -> Iterator[Any]:
    """`nest` with its values replaced by stand-ins, once for each combination of the kinds they may have."""
    values = list(dict.fromkeys(values_in(nest)))
    # Values of one type vary together where there are too many to vary apart, as in a long list of numbers.
    apart = math.prod(len(_choices(value.type, trial)) for value in values) <= _MOST_COMBINATIONS
    groups = {(value if apart else value.type): _choices(value.type, trial) for value in values}
    for combination in itertools.product(*groups.values()):
        chosen = dict(zip(groups, combination))
        yield trees.map_leaves(lambda x: chosen[x if apart else x.type] if type(x) is Value else x, nest)  # noqa: B023


def _choices(kind: Type, trial: tuple[int, int, float]) -> list[Any]:
    if isinstance(kind, ListOf):
        kind.is_read = True
        if kind.element is None:
            raise NotStatic("a list is read before anything is known to be in it")
        return [[item] * trial[0] for item in _choices(kind.element, trial)]
    if isinstance(kind, Opaque):
        if kind.cls is np.random.RandomState:
            return [np.random.RandomState(0)]
        if kind.cls is not np.random.Generator:
            raise NotStatic(f"a {kind.cls.__name__} is used as a number")
        return [np.random.default_rng(0)]
    return [stand_in(each, kind.ndim, trial) for each in sorted(kind.kinds, key=str)]


def result_type(target: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A type, or a tuple of them."""
    key = target, key_of((args, kwargs), _described)
    if (known := _known.get(key)) is None:
        if len(_known) > _MOST_KNOWN:
            _known.clear()
        known = _known[key] = _infer(target, args, kwargs)
    return known


def _described(value: Value) -> Hashable:
    if not isinstance(value.type, ListOf):
        return value.type
    value.type.is_read = True
    return ListOf, value.type.element


def _infer(target: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    typed_as = results.subscripted if target is operator.getitem else getattr(lookup(target), "typed_as", None)
    function = typed_as or target
    trials = _TRIALS[:2] if typed_as else _TRIALS  # Two sides show whether a type depends on a list's length.
    if typed_as and target is not operator.getitem:
        args, kwargs = trees.map_leaves(_unless_passed_along, (args, kwargs))
    found: Any = None
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        for trial in trials if values_in((args, kwargs)) else trials[:1]:  # Constants are the same in each.
            try:
                outcomes = [function(*a, **k) for a, k in instances((args, kwargs), trial)]
            except NotStatic:
                raise
            except Exception:  # These stand-ins do not suit the function. Others may.
                continue
            for result in outcomes:
                found = _joined(target, found, trees.map_leaves(_type_of_result, result))
    if found is None:
        raise NotStatic(f"the type of {public_name(target)}'s result cannot be inferred")
    if target in (operator.pow, pow) and found == types.INT and type(args[1]) is Value:
        return types.join(found, types.FLOAT)  # A negative exponent gives a float.
    return found


def _unless_passed_along(leaf: object) -> object:
    """An object such as a factorisation has no stand-in, and no say in a type."""
    kind = type_of(leaf)
    return (
        None if isinstance(kind, Opaque) and kind.cls not in (np.random.Generator, np.random.RandomState, str) else leaf
    )


def _type_of_result(result: object) -> Type | None:
    if isinstance(result, results.OneOf):
        return functools.reduce(types.join, map(types.of, result.values))  # type: ignore[arg-type]
    return Opaque(result.cls) if isinstance(result, results.Passed) else types.of(result)


def _joined(target: Callable[..., Any], old: object, new: object) -> Any:
    kinds = list(trees.leaves(new))
    if old is not None:
        earlier = list(trees.leaves(old))
        kinds = list(map(types.join, earlier, kinds)) if len(earlier) == len(kinds) else [None]
    if not kinds or None in kinds or isinstance(new, list):
        raise NotStatic(f"the type of {public_name(target)}'s result depends on more than its arguments' types")
    return trees.with_leaves(new, kinds)


def agreed(function: Callable[..., Any], *args: object, **kwargs: object) -> Any:
    """The answer to a question about types, such as `np.ndim(x)`, if it is the same for every kind."""
    try:
        first, *others = (function(*a, **k) for a, k in instances((args, kwargs)))
    except (TypeError, ValueError, AttributeError) as error:
        raise NotStatic(str(error)) from None
    if any(other != first for other in others):
        raise NotStatic(f"the answer of {public_name(function)} depends on the path taken")
    return first


def is_index(operand: object) -> bool:
    """Whether `operand` is a single integer."""
    kind = type_of(operand)
    return type(kind) is Numeric and kind.is_index


def is_basic(index: object) -> bool:
    """Whether an array subscripted by `index` gives a view or one element."""
    parts = index if type(index) is tuple else (index,)
    return all(part is None or part is ... or type(part) is slice or is_index(part) for part in parts)


def may_repeat(index: object) -> bool:
    parts = index if type(index) is tuple else (index,)
    return any(not is_basic((part,)) and not type_of(part).is_always("b") for part in parts)


def expanded(index: object, rank: int) -> tuple[Any, ...]:
    """A basic index with a part for each axis, and no ellipsis."""
    parts = index if type(index) is tuple else (index,)
    parts = parts if any(part is ... for part in parts) else (*parts, ...)
    whole = (slice(None),) * (rank - sum(part is not None and part is not ... for part in parts))
    return tuple(each for part in parts for each in (whole if part is ... else (part,)))
