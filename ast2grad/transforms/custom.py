"""`rule` and `primitive`: derivatives that users supply."""

from collections.abc import Callable
from typing import Any, TypeVar

from ..errors import RuleError
from ..rules import registry
from ..support.interception import intercepted

F = TypeVar("F", bound=Callable[..., Any])


def rule(function: Callable[..., Any]) -> Callable[[F], F]:
    """Decorates `bprop(*args, out, dout)`, which returns one gradient per argument of `function`."""
    _require_callable(function, "rule")

    def decorate(bprop: F) -> F:
        _require_callable(bprop, "rule")
        registry.customise(function, bprop)
        if getattr(function, "is_differentiable", False):  # Its `.grad` differentiates the function inside it.
            registry.customise(function.function, bprop)  # type: ignore[attr-defined]
        return bprop

    return decorate


def primitive(function: F) -> F:
    """`function` as an opaque operation, whose body is never differentiated. Give it a derivative with `rule`."""
    _require_callable(function, "primitive")
    record = registry.lookup(function)
    opaque = intercepted(function)
    registry.customise(opaque, record.bprop if isinstance(record, registry.Custom) else None)
    return opaque


def _require_callable(value: object, name: str) -> None:
    if not callable(value):
        raise RuleError(f"{name} needs a callable, not a {type(value).__name__}")
