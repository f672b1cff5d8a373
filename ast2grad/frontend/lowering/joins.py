"""What branches and loops have in common, where their paths meet."""

from __future__ import annotations

import operator

from ...ir.nodes import type_of
from ...ir.types import Numeric
from ..merging import can_merge, map_numbers, options_of, shapes_among
from ..values import RESULT, UNSET, Choice, Maybe, Term, Unusable
from .state import Lowering


def parts(variable: Term) -> tuple[Term, Term]:
    """A variable's value, and whether it has one."""
    return (variable.value, variable.is_set) if isinstance(variable, Maybe) else (variable, variable is not UNSET)


def joined(value: Term, is_set: Term) -> Term:
    return value if is_set is True else Maybe(value, is_set)


def hint(name: str) -> str:
    return name.partition("?")[0]


def is_result(name: str) -> bool:
    """The result needs no flag of its own, even while it is on the heap."""
    return name == RESULT or name.startswith(f"{RESULT}?")


def mismatch(name: str, *values: Term) -> Unusable:
    kinds = [value.kind if isinstance(value, Unusable) else type_of(value) for value in values]
    numbers = [kind for kind in kinds if isinstance(kind, Numeric)]
    return Unusable(f"the type of {hint(name)} depends on the path taken", numbers[0] if numbers else None)


def shapes(low: Lowering, *values: Term) -> list[Term] | None:
    """The options of a choice among values that cannot simply be merged."""
    is_needed = low.lessons.is_general and not can_merge(*values)
    return shapes_among(list(values)) if is_needed else None


def as_choice(low: Lowering, value: Term, shapes: list[Term]) -> Choice:
    """`value` as a choice with one option of each shape."""
    options, tag = {}, 0
    for old, option in options_of(value).items():
        new = next(k for k, shape in enumerate(shapes) if can_merge(option, shape))
        options[new] = option
        is_it = low.pure(operator.eq, value.tag, old) if isinstance(value, Choice) else 1
        tag = low.pure(operator.add, tag, low.pure(operator.mul, is_it, new)) if new else tag
    return Choice(tag, tuple(options[k] if k in options else blank(low, shape) for k, shape in enumerate(shapes)))


def blank(low: Lowering, like: Term) -> Term:
    return map_numbers(lambda leaf: low.placeholder(type_of(leaf)), like)
