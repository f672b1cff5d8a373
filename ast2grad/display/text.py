"""The strings that `source`, `ssa` and `explain` return, which a notebook shows as more than strings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from ..ir.nodes import Function
from .graph import Graph, draw
from .highlight import as_html


class Text(str):
    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


class Source(Text):
    """Generated Python. A notebook shows it beside `original`."""

    original: str

    def __new__(cls, text: str, original: str) -> Self:
        self = super().__new__(cls, text)
        self.original = original
        return self

    def _repr_html_(self) -> str:
        panes = [
            f'<div style="flex:1 1 22em;min-width:0"><div style="font-weight:600;margin-bottom:.5em">{title}</div>'
            f"{as_html(text)}</div>"
            for title, text in [("Your code", self.original), ("Generated", self)]
            if text
        ]
        return f'<div style="display:flex;flex-wrap:wrap;gap:1.5em;align-items:flex-start">{"".join(panes)}</div>'


class Ssa(Text):
    _functions: Sequence[Function]

    def __new__(cls, text: str, functions: Sequence[Function]) -> Self:
        self = super().__new__(cls, text)
        self._functions = functions
        return self

    def graph(self) -> Graph:
        """The flow of values as the text of an SVG image, which a notebook draws."""
        return draw(self._functions)

    def _repr_html_(self) -> str:
        return as_html(self)
