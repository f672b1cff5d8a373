"""Loggers, and calls that have to come from the user's own line."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Callable

from ..errors import Position


class FromLine:
    """Makes a call with the user's line on the stack, which is where a log record or a warning says it comes from."""

    def __init__(self, position: Position, namespace: dict[str, object]) -> None:
        self.__name__ = f"from_line_{position.line}"
        self.position = position
        self._frames = [_frame(each, namespace) for each in reversed(list(position.chain()))]

    def __call__(self, function: Callable[..., object], /, *args: object, **kwargs: object) -> None:
        *outer, innermost = self._frames
        frames = [*outer, innermost] if "stacklevel" in kwargs or function is warnings.warn else [innermost]
        frames[0](*frames[1:], function, *args, **kwargs)


def _frame(position: Position, namespace: dict[str, object]) -> Callable[..., object]:
    tree = ast.parse("\n" * (position.line - 1) + "lambda call, /, *args, **kwargs: call(*args, **kwargs)", mode="eval")
    function = eval(compile(tree, position.filename, "eval"), namespace)
    function.__code__ = function.__code__.replace(co_name=position.function)
    return function


def is_logger(value: object) -> bool:
    return type(value).__module__ == "logging" and type(value).__name__ in ("Logger", "RootLogger")
