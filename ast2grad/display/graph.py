"""SSA as a picture. Operations sit below what they use, and loops and branches are boxes around their blocks.

Graphviz would lay it out better, but is a program that a notebook's machine often lacks.
"""

from __future__ import annotations

import html
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..analysis import effects
from ..ir.nodes import IF, Block, Function, Op, Value, free_values, values_in
from ..ir.printer import Printer

_CHARACTER, _HEIGHT, _GAP, _DROP, _PAD = 7.3, 24, 14, 30, 12
_LONGEST_LABEL = 44
_FILLS = {"input": "#dcebfb", "operation": "#ffffff", "effect": "#fde7cf", "output": "#dcf3e1", "group": "#7d8ea3"}


class Graph(str):
    def _repr_svg_(self) -> str:
        return str(self)


@dataclass(eq=False)
class _Box:
    label: str
    kind: str
    tip: str = ""
    uses: list[Value] = field(default_factory=list)
    makes: list[Value] = field(default_factory=list)
    rows: list[list[_Box]] = field(default_factory=list)
    x: float = 0
    y: float = 0

    def __post_init__(self) -> None:
        self.label = self.label if len(self.label) <= _LONGEST_LABEL else f"{self.label[: _LONGEST_LABEL - 1]}…"
        self.width = max([len(self.label) * _CHARACTER, *map(_width, self.rows)]) + 2 * _PAD
        self.height = _HEIGHT + sum(_height(row) + _DROP for row in self.rows) - (_DROP - _PAD) * bool(self.rows)

    def place(self, x: float, y: float, makers: dict[Value, _Box]) -> list[_Box]:
        """Put this and all inside it in their places, and list them. Each row follows the order of its sources."""
        self.x, self.y, placed = x, y, [self]
        y += _HEIGHT
        for row in self.rows:
            left = x + (self.width - _width(row)) / 2
            for box in sorted(row, key=lambda box: box.pull(makers)):
                placed += box.place(left, y, makers)
                left += box.width + _GAP
            y += _height(row) + _DROP
        makers.update(dict.fromkeys(self.makes, self))
        return placed

    def pull(self, makers: dict[Value, _Box]) -> float:
        centres = [makers[value].centre for value in self.uses if value in makers]
        return sum(centres) / max(len(centres), 1)

    @property
    def centre(self) -> float:
        return self.x + self.width / 2


def _width(row: list[_Box]) -> float:
    return sum(box.width + _GAP for box in row) - _GAP


def _height(row: list[_Box]) -> float:
    return max(box.height for box in row)


def _rows(block: Block, printer: Printer, ending: str) -> list[list[_Box]]:
    rows = [[_Box(printer.declared([value]), "input", makes=[value]) for value in block.params]]
    depths: dict[Value, int] = {}
    floor = 0  # Nothing rises above a write or a loop, nor these above what came before, since order matters there.
    for op in block.ops:
        is_barrier = bool(op.blocks) or effects.has_effect(op)
        needs = [*op.operands(), *free_values(op.blocks)]
        depth = len(rows) if is_barrier else 1 + max([floor, *(depths.get(value, 0) for value in needs)])
        floor = depth if is_barrier else floor
        rows += [[] for _ in range(depth + 1 - len(rows))]
        rows[depth].append(_operation(op, printer))
        depths.update(dict.fromkeys(op.results, depth))
    yielded = f"{ending} {', '.join(map(printer.operand, block.yields))}"
    return [*filter(None, rows), [_Box(yielded, "output", yielded, values_in(block.yields))]]


def _operation(op: Op, printer: Printer) -> _Box:
    results = ", ".join(map(printer.operand, op.results))
    call = printer.call(op, short=True)
    label = f"{results} = {call}" if op.results else call
    tip = printer.op(op) + (f": {op.position.text.strip()}" if op.position else "")
    if op.target is IF:
        rows = [[_Box(arm, "group", rows=_rows(b, printer, "yield")) for arm, b in zip(("then", "else"), op.blocks)]]
    else:
        rows = [row for block in op.blocks for row in _rows(block, printer, "next")]
    kind = "group" if rows else "effect" if effects.has_effect(op) else "operation"
    return _Box(label, kind, tip, op.operands(), op.results, rows)


def draw(functions: Sequence[Function]) -> Graph:
    makers: dict[Value, _Box] = {}
    boxes: list[_Box] = []
    right = 1.0
    for function in functions:
        (printer := Printer()).block(function.body, "")  # So that values get the numbers that they have in the text.
        whole = _Box(function.name, "group", rows=_rows(function.body, printer, "return"))
        boxes += whole.place(right, 1, makers)
        right += whole.width + 2 * _GAP
    width, height = right - 2 * _GAP + 1, max(box.height for box in boxes) + 2
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" '
        f'viewBox="0 0 {width:.0f} {height:.0f}" font-family="monospace" font-size="12">',
        '<rect width="100%" height="100%" fill="#ffffff"/>',
        *(_shape(box) for box in boxes if box.rows),
        *(_edge(source, box) for box in boxes for source in dict.fromkeys(makers[value] for value in box.uses)),
        *(_shape(box) for box in boxes if not box.rows),
        "</svg>\n",
    ]
    return Graph("\n".join(parts))


def _shape(box: _Box) -> str:
    fill, opacity = _FILLS[box.kind], 0.08 if box.rows else 1
    return (
        f'<g><title>{_escaped(box.tip or box.label)}</title><rect x="{box.x:.0f}" y="{box.y:.0f}" '
        f'width="{box.width:.0f}" height="{box.height:.0f}" rx="5" fill="{fill}" fill-opacity="{opacity}" '
        f'stroke="#8b97a5"/><text x="{box.x + _PAD:.0f}" y="{box.y + 16:.0f}" fill="#1d2733"'
        f"{' font-weight=' + repr('bold') if box.rows else ''}>{_escaped(box.label)}</text></g>"
    )


def _escaped(text: str) -> str:
    return html.escape("".join(c if c.isprintable() else " " for c in text))


def _edge(source: _Box, target: _Box) -> str:
    x0, y0, y1 = source.centre, source.y + source.height, target.y
    reach = target.width / 2 - _PAD
    x1 = target.centre + max(-reach, min(reach, (x0 - target.centre) / 3))  # So that edges arrive apart.
    # An edge that skips rows swings out and is faint, so that it does not seem to join the boxes that it passes.
    is_long = y1 - y0 > 2 * _DROP
    swing, bend = math.copysign(min(y1 - y0, 200), x0 - x1 or 1) * is_long, (y1 - y0) / 3
    return (
        f'<path d="M{x0:.0f} {y0:.0f} C{x0 + swing / 2:.0f} {y0 + bend:.0f} {x1 + swing:.0f} {y1 - bend:.0f} '
        f'{x1:.0f} {y1:.0f} m-2 -2 h4 v2 h-4 z" fill="none" stroke="#44546a" opacity="{0.35 if is_long else 1}"/>'
    )
