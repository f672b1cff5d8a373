"""What a kernel takes for granted about the lengths of its arguments, which is less once they have varied."""

from __future__ import annotations

from collections.abc import Sequence

from .lowering import Layout

LONGEST_CONSTANT = 128
MOST_SPECIALISATIONS = 2

Fact = int | str | None


class Lengths:
    """Short lengths are compiled in, and equal ones are one. Those that then change are left out, and next all of them.

    Lengths of 0 and 1 are always compiled in, as they decide what is broadcast.
    """

    def __init__(self) -> None:
        self._last: list[Fact] = []
        self._history: list[list[int]] = []

    def layouts(self, arrays: Sequence[tuple[Sequence[int], Sequence[int]]]) -> tuple[Layout, ...]:
        """Each array is given by its shape, and its strides in elements."""
        lengths = [length for shape, _ in arrays for length in shape]
        facts = _facts([*self._history, lengths])
        if facts != self._last:
            self._history.append(lengths)
        self._last = facts
        is_general = len(self._history) > MOST_SPECIALISATIONS
        own = iter([n if n < 2 else f"n{k}" if is_general else fact for k, (n, fact) in enumerate(zip(lengths, facts))])
        return tuple(Layout(_dense_axes(*array), tuple(next(own) for _ in array[0])) for array in arrays)


def _facts(history: Sequence[Sequence[int]]) -> list[Fact]:
    columns = list(zip(*history))
    return [
        column[0] if len(set(column)) == 1 and column[0] <= LONGEST_CONSTANT else f"n{columns.index(column)}"
        for column in columns
    ]


def _dense_axes(shape: Sequence[int], strides: Sequence[int]) -> int:
    """All of them, or the last, or none."""
    expected, is_dense = 1, True
    for length, stride in zip(reversed(shape), reversed(strides)):
        is_dense &= length == 1 or stride == expected
        expected *= length
    return len(shape) if is_dense or not expected else int(strides[-1] == 1)
