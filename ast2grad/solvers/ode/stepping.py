"""Driving SciPy's integrators step by step, and remembering a solution in bounded memory."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterator

import numpy as np
from scipy.integrate import DenseOutput, OdeSolver

from ...errors import Position
from ..problems import Vector, refuse

Start = Callable[[float, Vector, float], OdeSolver]  # Makes an integrator, from a time and state to another time.

_SEGMENT_BYTES = 16 << 20
_FEWEST_STEPS = 16
_DIP = 6


def steps(solver: OdeSolver, position: Position | None) -> Iterator[OdeSolver]:
    """The integrator after each of its steps. Afterwards it has only its time, state and status."""
    try:
        while solver.status == "running":
            message = solver.step()
            if solver.status == "failed" or not np.isfinite(solver.y.dot(solver.y)):
                reason = f"the integration of the derivatives failed at t = {solver.t:g}: {message or 'they overflow'}"
                refuse(reason, position, "The right-hand side may have no finite derivative there.")
            yield solver
    finally:  # It refers to itself, and would keep a whole solution in memory until the collector came.
        solver.__dict__ = {"t": solver.t, "y": solver.y, "status": solver.status}


class Pieces:
    """The interpolants of consecutive steps. Beyond their ends, the nearest is extended."""

    def __init__(self, direction: float) -> None:
        self._direction = direction
        self._starts: list[float] = []
        self.pieces: list[DenseOutput] = []

    def add(self, piece: DenseOutput) -> None:
        self._starts.append(self._direction * piece.t_old)
        self.pieces.append(piece)

    def __call__(self, t: float) -> Vector:
        state: Vector = self.pieces[max(bisect.bisect_right(self._starts, self._direction * t) - 1, 0)](t)
        return state


class Path:
    """A solution as a function of time. Of all but its last segment only the start is kept, and the rest made again.

    A segment has at least as many steps as there are segments, so the memory grows as the root of the steps at most.
    """

    def __init__(self, start: Start, t: float, y: Vector, direction: float, position: Position | None) -> None:
        self._start, self._direction, self._position = start, direction, position
        self._checkpoints, self._keys = [(t, y.copy())], [direction * t]
        self._last = Pieces(direction)
        self._capacity = max(_SEGMENT_BYTES // (64 * len(y) + 1000), _FEWEST_STEPS)
        self._recent: dict[int, Pieces] = {}  # Two, since a rejected step may go back over a boundary.
        self.sizes = np.abs(y)
        self._end = t, y
        self.bottlenecks: list[float] = []  # Where steps were far shorter than before and after, as in a pulse.
        self._longest, self._shortest = 0.0, (np.inf, t)

    def add(self, solver: OdeSolver) -> None:
        """Takes the step that `solver` has just made."""
        if len(self._last.pieces) >= max(self._capacity, len(self._checkpoints)):
            self._checkpoints.append(self._end)
            self._keys.append(self._direction * self._end[0])
            self._last = Pieces(self._direction)
        self._last.add(solver.dense_output())
        self._end = solver.t, solver.y.copy()
        np.maximum(self.sizes, np.abs(solver.y), out=self.sizes)
        self._note_step(solver.step_size, solver.t)

    def _note_step(self, length: float, t: float) -> None:
        if self._longest > _DIP * self._shortest[0] and length > _DIP * self._shortest[0]:
            self.bottlenecks.append(self._shortest[1])
            self._longest = 0.0
        if length >= self._longest:
            self._longest, self._shortest = length, (length, t)
        self._shortest = min(self._shortest, (length, t))

    def _made_again(self, number: int) -> Pieces:
        pieces = Pieces(self._direction)
        for solver in steps(self._start(*self._checkpoints[number], self._checkpoints[number + 1][0]), self._position):
            pieces.add(solver.dense_output())
        return pieces

    def __call__(self, t: float) -> Vector:
        number = max(bisect.bisect_right(self._keys, self._direction * t) - 1, 0)
        if number == len(self._keys) - 1:
            return self._last(t)
        if number not in self._recent:
            self._recent = {k: pieces for k, pieces in self._recent.items() if abs(k - number) == 1}
            self._recent[number] = self._made_again(number)
        return self._recent[number](t)
