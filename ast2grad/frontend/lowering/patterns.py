"""`match`, as the tests and assignments that it stands for."""

from __future__ import annotations

import functools
from collections.abc import Callable

import gast

from ...errors import NotStatic
from ...ir.nodes import is_list
from ..layouts import Columns
from ..scopes import assigned_names
from ..values import External, Range, Row, Term, uncatchable
from . import dicts, lists, variables
from .attributes import attribute
from .comparisons import compare, test, truth
from .conditionals import INDIRECT, choose, resolved
from .state import Lowering


def lower_match(low: Lowering, subject: Term, cases: list[gast.AST]) -> None:
    if not cases:
        return
    case, *others = cases
    guard = [lambda: test(low, case.guard)] if case.guard else []
    matches = _all(low, [lambda: _whole(low, case.pattern, subject), *guard])
    choose(low, matches, lambda: low.run(case.body), lambda: lower_match(low, subject, others))


def _whole(low: Lowering, pattern: gast.AST, subject: Term) -> Term:
    """A pattern that fails binds no names, and a missing attribute is not the concern of any handler."""
    before = {name: variables.local(low, low.frame.home_of(name), name) for name in assigned_names([pattern])}

    def fail() -> bool:
        for name, value in before.items():
            variables.bind(low, name, value)
        return False

    with uncatchable():
        matches = _matches(low, pattern, subject)
    return choose(low, matches, lambda: True, fail) if before else matches


def _all(low: Lowering, tests: list[Callable[[], Term]]) -> Term:
    return choose(low, tests[0](), lambda: _all(low, tests[1:]), lambda: False) if tests else True


def _each(low: Lowering, pairs: list[tuple[gast.AST, Term]]) -> Term:
    return _all(low, [functools.partial(_matches, low, *pair) for pair in pairs])


def _matches(low: Lowering, pattern: gast.AST, value: Term) -> Term:
    if isinstance(pattern, (gast.MatchAs, gast.MatchStar)):
        inner = getattr(pattern, "pattern", None)
        matches = _matches(low, inner, value) if inner else True
        return choose(low, matches, lambda: _bind(low, pattern.name, value), lambda: False)
    if isinstance(pattern, gast.MatchOr):
        failed = _all(low, [lambda p=p: low.negated(_matches(low, p, value)) for p in pattern.patterns])  # type: ignore[misc]
        return low.negated(failed)
    if isinstance(value, INDIRECT):
        return resolved(low, _matches, pattern, value)
    if isinstance(pattern, gast.MatchValue):
        return truth(low, compare(low, gast.Eq, value, low.evaluate(pattern.value)))
    if isinstance(pattern, gast.MatchSingleton):
        return compare(low, gast.Is, value, pattern.value)
    if isinstance(pattern, gast.MatchClass):
        cls = low.evaluate(pattern.cls)
        return choose(
            low, low.call(isinstance, (value, cls), {}), lambda: _members(low, pattern, cls, value), lambda: False
        )
    if isinstance(value, (External, Range, Row, Columns)) or is_list(value):
        raise NotStatic("a pattern takes apart an object whose shape is known only at run time")
    value = dicts.contents(low, value)
    return _sequence(low, pattern, value) if isinstance(pattern, gast.MatchSequence) else _mapping(low, pattern, value)


def _bind(low: Lowering, name: str | None, value: Term) -> bool:
    if name:
        variables.bind(low, name, value)
    return True


def _members(low: Lowering, pattern: gast.AST, cls: Term, value: Term) -> Term:
    if pattern.patterns and cls in (bool, int, float, str, tuple, list, dict):
        return _each(low, [(pattern.patterns[0], value)])
    names = attribute(low, cls, "__match_args__") if pattern.patterns else ()
    if not isinstance(names, tuple) or len(names) < len(pattern.patterns):
        raise NotStatic("a pattern has too many parts")
    parts = [*zip(pattern.patterns, names), *zip(pattern.kwd_patterns, pattern.kwd_attrs)]
    return _each(low, [(part, attribute(low, value, name)) for part, name in parts])


def _sequence(low: Lowering, pattern: gast.AST, value: Term) -> Term:
    parts = pattern.patterns
    star = next((k for k, part in enumerate(parts) if isinstance(part, gast.MatchStar)), None)
    if not isinstance(value, (tuple, list)) or len(value) < len(parts) - (star is not None):
        return False
    items = list(value)
    if star is not None:
        stop = len(items) - (len(parts) - star - 1)
        items[star:stop] = [lists.new_list(low, parts[star], items[star:stop])]
    return len(items) == len(parts) and _each(low, list(zip(parts, items)))


def _mapping(low: Lowering, pattern: gast.AST, value: Term) -> Term:
    keys = [low.fixed(low.evaluate(key)) for key in pattern.keys]
    if not isinstance(value, dict) or not all(key in value for key in keys):
        return False
    rest = dicts.new_dict(low, pattern, {key: item for key, item in value.items() if key not in keys})
    matches = _each(low, [(part, value[key]) for part, key in zip(pattern.patterns, keys)])
    return choose(low, matches, lambda: _bind(low, pattern.rest, rest), lambda: False)
