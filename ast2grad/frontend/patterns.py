"""`match`, as the tests and assignments that it stands for."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import gast

from ..errors import NotStatic
from ..ir.nodes import is_list
from .rows import Row
from .scopes import assigned_names
from .values import Choice, External, Range, uncatchable

if TYPE_CHECKING:
    from .lowering import Lowering


def lower_match(low: Lowering, subject: Any, cases: list[gast.AST]) -> None:
    if not cases:
        return
    case, *others = cases
    guard = [lambda: low.test(case.guard)] if case.guard else []
    matches = _all(low, [lambda: _whole(low, case.pattern, subject), *guard])
    low.choose(matches, lambda: low.run(case.body), lambda: lower_match(low, subject, others))


def _whole(low: Lowering, pattern: gast.AST, subject: Any) -> Any:
    """A pattern that fails binds no names, and a missing attribute is not the concern of any handler."""
    before = {name: low.variable(low.frame.home_of(name), name) for name in assigned_names([pattern])}

    def fail() -> bool:
        for name, value in before.items():
            low.bind(name, value)
        return False

    with uncatchable():
        matches = _matches(low, pattern, subject)
    return low.choose(matches, lambda: True, fail) if before else matches


def _all(low: Lowering, tests: list[Callable[[], Any]]) -> Any:
    return low.choose(tests[0](), lambda: _all(low, tests[1:]), lambda: False) if tests else True


def _each(low: Lowering, pairs: list[tuple[gast.AST, Any]]) -> Any:
    return _all(low, [lambda pair=pair: _matches(low, *pair) for pair in pairs])  # type: ignore[misc]


def _matches(low: Lowering, pattern: gast.AST, value: Any) -> Any:
    if isinstance(pattern, (gast.MatchAs, gast.MatchStar)):
        inner = getattr(pattern, "pattern", None)
        matches = _matches(low, inner, value) if inner else True
        return low.choose(matches, lambda: _bind(low, pattern.name, value), lambda: False)
    if isinstance(pattern, gast.MatchOr):
        failed = _all(low, [lambda p=p: low.negated(_matches(low, p, value)) for p in pattern.patterns])  # type: ignore[misc]
        return low.negated(failed)
    if isinstance(value, Choice):
        return low.resolved(lambda option: _matches(low, pattern, option), value)
    if isinstance(pattern, gast.MatchValue):
        return low.truth(low.compare(gast.Eq, value, low.evaluate(pattern.value)))
    if isinstance(pattern, gast.MatchSingleton):
        return low.compare(gast.Is, value, pattern.value)
    if isinstance(pattern, gast.MatchClass):
        cls = low.evaluate(pattern.cls)
        return low.choose(
            low.call(isinstance, (value, cls), {}), lambda: _members(low, pattern, cls, value), lambda: False
        )
    if isinstance(value, (External, Range, Row)) or is_list(value):
        raise NotStatic("a pattern takes apart an object whose shape is known only at run time")
    value = low.contents(value)
    return _sequence(low, pattern, value) if isinstance(pattern, gast.MatchSequence) else _mapping(low, pattern, value)


def _bind(low: Lowering, name: str | None, value: Any) -> bool:
    if name:
        low.bind(name, value)
    return True


def _members(low: Lowering, pattern: gast.AST, cls: Any, value: Any) -> Any:
    if pattern.patterns and cls in (bool, int, float, str, tuple, list, dict):
        return _each(low, [(pattern.patterns[0], value)])
    names = low.attribute(cls, "__match_args__") if pattern.patterns else ()
    if len(names) < len(pattern.patterns):
        raise NotStatic("a pattern has too many parts")
    parts = [*zip(pattern.patterns, names), *zip(pattern.kwd_patterns, pattern.kwd_attrs)]
    return _each(low, [(part, low.attribute(value, name)) for part, name in parts])


def _sequence(low: Lowering, pattern: gast.AST, value: Any) -> Any:
    parts = pattern.patterns
    star = next((k for k, part in enumerate(parts) if isinstance(part, gast.MatchStar)), None)
    if not isinstance(value, (tuple, list)) or len(value) < len(parts) - (star is not None):
        return False
    items = list(value)
    if star is not None:
        stop = len(items) - (len(parts) - star - 1)
        items[star:stop] = [low.new_list(parts[star], items[star:stop])]
    return len(items) == len(parts) and _each(low, list(zip(parts, items)))


def _mapping(low: Lowering, pattern: gast.AST, value: Any) -> Any:
    keys = [low.fixed(low.evaluate(key)) for key in pattern.keys]
    if not isinstance(value, dict) or not all(key in value for key in keys):
        return False
    rest = low.new_dict(pattern, {key: item for key, item in value.items() if key not in keys})
    matches = _each(low, [(part, value[key]) for part, key in zip(pattern.patterns, keys)])
    return low.choose(matches, lambda: _bind(low, pattern.rest, rest), lambda: False)
