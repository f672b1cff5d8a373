"""Comprehensions, and the generator expressions that are used up where they are written."""

from __future__ import annotations

from collections.abc import Callable

import gast

from ...analysis.effects import writes_to_arrays
from ...errors import NotStatic
from ...ir.nodes import is_mutable
from ..operators import Binary
from ..scopes import assigned_names
from ..values import STOP, UNSET, Abstract, Consumer, Frame, Generator, NotFixed, Term, flags_down
from . import dicts, lists
from .arithmetic import binary
from .assignment import assign
from .comparisons import test
from .conditionals import choose
from .loops import for_each
from .state import Lowering
from .variables import assigned_value

_TOTAL = "total?"


def _source(low: Lowering, node: gast.AST) -> Term:
    return low.evaluate(node.generators[0].iter)


def _comprehend(low: Lowering, node: gast.AST, source: Term, action: Callable[[], None], total: Term = UNSET) -> Term:
    """Lower `action` for each item, in the comprehension's own scope. It may update a total, which is returned."""
    outer, names = low.frame, frozenset(assigned_names([generator.target for generator in node.generators]))
    variables = flags_down() | {_TOTAL: total}
    low.frame = Frame(outer.function, outer.name, names, outer.path, outer.caller, outer, variables)

    def clause(k: int, source: Term) -> None:
        generator = node.generators[k]

        def body(item: Term) -> None:
            assign(low, generator.target, item)
            guarded(generator.ifs)

        def guarded(conditions: list[gast.AST]) -> None:
            if conditions:
                choose(low, test(low, conditions[0]), lambda: guarded(conditions[1:]), lambda: None)
            elif k + 1 < len(node.generators):
                clause(k + 1, low.evaluate(node.generators[k + 1].iter))
            else:
                action()

        for_each(low, generator, source, [] if total is UNSET else [_TOTAL], body, unroll=True)

    try:
        clause(0, source)
        return low.variables[_TOTAL]
    finally:
        low.frame = outer


def list_of(low: Lowering, node: gast.AST) -> lists.List:
    source, result = _source(low, node), lists.new_list(low, node, [])
    _comprehend(low, node, source, lambda: lists.append(low, result, low.storable(low.evaluate(node.elt))))
    return result


def dict_of(low: Lowering, node: gast.AST) -> Term:
    source, block = _source(low, node), low.block
    entries: dicts.Entries = {}

    def enter() -> None:
        key = low.fixed(low.evaluate(node.key))
        if low.block is not block:
            raise NotFixed("the keys of a dict depend on the path taken")
        entries[key] = low.storable(low.evaluate(node.value))

    _comprehend(low, node, source, enter)
    return dicts.new_dict(low, node, entries)


def generator_of(low: Lowering, node: gast.AST) -> Generator:
    source, frame = _source(low, node), low.frame

    def run(consumer: Consumer) -> None:
        def give() -> None:
            is_left = consumer(low.storable(low.evaluate(node.elt))) or False
            low.variables[STOP] = is_left

        low.in_frame(frame, lambda: _comprehend(low, node, source, give))

    return Generator(run)


def folded(low: Lowering, node: gast.AST, start: Term, function: Binary) -> Term:
    def step() -> None:
        item = low.evaluate(node.elt)
        low.locate(node)
        low.variables[_TOTAL] = binary(low, function, assigned_value(low, "total", low.variables[_TOTAL]), item)

    return assigned_value(low, "total", _comprehend(low, node, _source(low, node), step, start))


def searched(low: Lowering, node: gast.AST, wanted: bool) -> Term:
    """`any` or `all`, which stop at the first item whose truth is `wanted`."""

    def step() -> None:
        truth = low.pure(bool, test(low, node.elt))
        low.variables.update({_TOTAL: truth, STOP: truth if wanted else low.negated(truth)})

    return _comprehend(low, node, _source(low, node), step, not wanted)


def all_at_once(low: Lowering, node: gast.AST) -> lists.List:
    """A generator's items as a list, for a function that uses each before making the next can write to it."""
    mark = len(low.block.ops)
    items = list_of(low, node)
    if not isinstance(items, list):  # Any real list is checked for writes to its items.
        return items
    objects = [id(item) for item in items if isinstance(item, (Abstract, list))]
    is_exposed = any(map(is_mutable, items)) and writes_to_arrays(low.block.ops[mark:])
    if is_exposed or len(set(objects)) < len(objects):
        raise NotStatic("a generator may change what it has already given")
    return items
