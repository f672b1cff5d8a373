"""The short path for an elementwise operation on plain floats, which is most of what a scalar loop does."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from ..rules.registry import Form, Primitive, reads

Picker = Callable[[tuple[Any, ...]], tuple[Any, ...]]
Plan = list[tuple[Callable[..., Any], Picker]]


@functools.cache
def is_plainly_elementwise(record: Primitive, count: int) -> bool:
    """Whether `count` positional arguments are all that the primitive takes, and each has a rule."""
    bound = record.bind([None] * count, {}) if record.form is Form.ELEMENTWISE and not record.choices else None
    return bound is not None and len(bound) == count and bound.keys() == record.derivatives.keys()


@functools.cache
def plan(record: Primitive, count: int) -> Plan | None:
    """For each argument its rule, and what picks that rule's arguments out of `(*args, out, dout)`."""
    if not is_plainly_elementwise(record, count):
        return None
    names = record.parameters.positional
    rules = [record.derivatives[name] for name in names]
    return [(rule, _picker([[*names, "out", "dout"].index(key) for key in reads(rule)])) for rule in rules]


def _picker(places: list[int]) -> Picker:
    if len(places) > 1:
        return operator.itemgetter(*places)
    return operator.itemgetter(slice(places[0], places[0] + 1) if places else slice(0))
