"""Choosing a few directions from which all the entries of a sparse matrix can be read.

Columns with no row in common can share a direction, and so can rows with no column in common. One dense row would keep
all the columns apart, so the fullest rows are taken by rows and the rest by columns, or the other way round.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Integers = NDArray[np.intp]
_SECOND_MODE_COST = 3  # In directions. A backward pass needs tapes, and a second mode another run of the function.


class Part(NamedTuple):
    """Entries that one mode gives. A colour of -1 is a line that is not seeded."""

    colours: Integers  # Of the columns for forward mode, and of the rows for reverse mode.
    entries: Integers | slice  # Their places among the matrix's data.
    lines: Integers  # For each, the element of the result that holds it,
    directions: Integers  # and the direction.

    @property
    def width(self) -> int:
        """The number of directions."""
        return int(self.colours.max(initial=-1)) + 1


class Scheme(NamedTuple):
    by_columns: Part | None
    by_rows: Part | None


def scheme_for(pattern: sparse.csr_array, has_forward_mode: bool, is_symmetric: bool) -> Scheme:
    rows, columns = np.repeat(np.arange(pattern.shape[0]), np.diff(pattern.indptr)), pattern.indices.astype(np.intp)
    if is_symmetric and pattern.nnz:
        part = _symmetric(rows, columns, pattern.shape[0])
        return Scheme(part, None) if has_forward_mode else Scheme(None, part)
    height, width = pattern.shape
    is_by_rows = np.ones(len(rows), bool)
    if has_forward_mode:
        (row_cost, full_rows), (column_cost, full_columns) = _fullest(rows, height), _fullest(columns, width)
        is_by_rows = full_rows[rows] if row_cost <= column_cost + _SECOND_MODE_COST else ~full_columns[columns]
    return Scheme(_part(rows, columns, ~is_by_rows, pattern.shape), _part(columns, rows, is_by_rows, (width, height)))


def _fullest(lines: Integers, count: int) -> tuple[int, NDArray[np.bool_]]:
    """Which lines to take singly, so that those and the colours that the fullest other one needs are fewest."""
    sizes = np.bincount(lines, minlength=count)
    ranked = np.append(np.sort(sizes)[::-1], 0)
    taken = np.arange(len(ranked))
    costs = taken + ranked + _SECOND_MODE_COST * ((taken > 0) * 1 + ((taken > 0) & (ranked > 0)))
    best = np.argmin(costs)
    return int(costs[best]), sizes > ranked[best]


def _part(lines: Integers, seeded: Integers, is_read: NDArray[np.bool_], shape: tuple[int, int]) -> Part | None:
    """An entry lies in one of `lines`, and comes out when one of `seeded` is."""
    if not is_read.any():
        return None
    entries = np.flatnonzero(is_read)
    is_in_the_way = np.isin(lines, lines[entries]) & np.isin(seeded, seeded[entries])
    colours = _greedy(lines[is_in_the_way], seeded[is_in_the_way], is_read[is_in_the_way], shape, np.arange(shape[1]))
    return Part(colours, slice(None) if is_read.all() else entries, lines[entries], colours[seeded[entries]])


def _symmetric(rows: Integers, columns: Integers, size: int) -> Part:
    """Of two entries that mirror each other, only that in the fuller column has to stand alone in its row."""
    order = np.argsort(-np.bincount(columns, minlength=size), kind="stable")
    rank = np.argsort(order)
    is_read = rank[columns] <= rank[rows]
    colours = _greedy(rows, columns, is_read, (size, size), order)
    return Part(colours, slice(None), np.where(is_read, rows, columns), colours[np.where(is_read, columns, rows)])


def _greedy(
    lines: Integers, seeded: Integers, is_read: NDArray[np.bool_], shape: tuple[int, int], order: Integers
) -> Integers:
    """The least colour for each in turn, so that an entry that is read shares its colour with no other in its line."""
    by_seed = np.argsort(seeded, kind="stable")
    ends = np.concatenate([[0], np.cumsum(np.bincount(seeded, minlength=shape[1]))]).tolist()
    own_lines, are_read = lines[by_seed].tolist(), is_read[by_seed].tolist()
    read, present = [0] * shape[0], [0] * shape[0]  # For each line, a bit for each colour.
    colours = np.full(shape[1], -1, np.intp)
    for k in order.tolist():
        entries = list(zip(own_lines[ends[k] : ends[k + 1]], are_read[ends[k] : ends[k + 1]]))
        if not any(is_own for _, is_own in entries):
            continue
        forbidden = 0
        for line, is_own in entries:
            forbidden |= present[line] if is_own else read[line]
        bit = ~forbidden & (forbidden + 1)
        colours[k] = bit.bit_length() - 1
        for line, is_own in entries:
            present[line] |= bit
            if is_own:
                read[line] |= bit
    return colours
