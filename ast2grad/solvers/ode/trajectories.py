"""An initial value problem, whose variables are its start, if that is differentiated, and then those of its field."""

from __future__ import annotations

import dataclasses
import functools
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import integrate, sparse

from ..fields import Field
from ..jumps import Jump, Switches
from ..linear import SMALL
from ..problems import Vector, refuse, scales_of
from .stepping import Path, Pieces, steps

Rate = Callable[[float, Vector], Vector]
Matrix: TypeAlias = "np.ndarray | sparse.sparray"

METHODS = ("RK23", "RK45", "DOP853", "Radau", "BDF", "LSODA")
_EXPLICIT = (integrate.RK23, integrate.RK45, integrate.DOP853)
MOST_FOR_DENSE = 120  # Equations. Beyond that a sparse or banded factorisation is the quicker.
_ODEINT_TOLERANCE = 1.49012e-8


def odeint_tolerances(options: Mapping[str, Any]) -> list[Any]:
    """The `rtol` and `atol` that `odeint` uses. Each is a number, or has one for each equation."""
    return [_ODEINT_TOLERANCE if options.get(name) is None else options[name] for name in ("rtol", "atol")]


@dataclass(frozen=True)
class Method:
    """An integrator, with the user's tolerances. `options` holds whatever else the solve itself was given."""

    cls: type[integrate.OdeSolver]
    rtol: float
    atol: Vector
    max_step: float = np.inf
    options: Mapping[str, object] | None = None
    first_step: float | None = None

    @property
    def is_explicit(self) -> bool:
        return self.cls in _EXPLICIT

    def start(
        self, rate: Rate, slope: Callable[[float, Vector], Matrix], t: float, y: Vector, end: float, atol: Vector
    ) -> integrate.OdeSolver:
        """An integrator of the same kind for another system, with its Jacobian."""
        is_multistep = self.cls in (integrate.BDF, integrate.LSODA)  # Its global error is the largest for a tolerance.
        rtol = max(self.rtol / 4, min(self.rtol, 1e-13)) if is_multistep else self.rtol
        options: dict[str, object] = {"rtol": rtol, "atol": atol, "max_step": self.max_step}
        if self.first_step and end != t:
            options["first_step"] = min(self.first_step, abs(end - t))
        if self.cls is integrate.LSODA and abs(end - t) < 1e-12 * max(abs(t), abs(end), 1e-3):  # It would refuse.
            return integrate.RK23(rate, t, y, end, **options)
        if self.cls is integrate.LSODA and len(y) > MOST_FOR_DENSE:
            options |= _banded(slope, t, y)
        elif not self.is_explicit:
            options["jac"] = slope
        return self.cls(rate, t, y, end, **options)


def _banded(slope: Callable[[float, Vector], Matrix], t: float, y: Vector) -> dict[str, object]:
    """LSODA takes no sparse matrix. An entry that strays from the band only slows its Newton iteration."""
    first = sparse.coo_array(slope(t, y))
    below, above = (int(np.max(gaps, initial=0)) for gaps in (first.row - first.col, first.col - first.row))

    def packed(t: float, y: Vector) -> np.ndarray:
        entries = sparse.coo_array(slope(t, y))
        rows, bands = above + entries.row - entries.col, np.zeros((below + above + 1, len(y)))
        is_inside = (rows >= 0) & (rows < len(bands))
        bands[rows[is_inside], entries.col[is_inside]] = entries.data[is_inside]
        return bands

    return {"jac": packed, "lband": below, "uband": above}


def block_diagonal(slope: Matrix, copies: int, zeros: int = 0) -> Matrix:
    """`slope`, then `slope` for each of `copies` interleaved vectors, then zeros.

    What couples them is left out. Being triangular, it costs Newton's method one iteration at most.
    """
    n = slope.shape[0]
    size = n * (1 + copies) + zeros
    if size <= MOST_FOR_DENSE or not (copies or zeros or sparse.issparse(slope)):
        matrix = np.zeros((size, size))
        matrix[:n, :n] = slope = slope if isinstance(slope, np.ndarray) else slope.toarray()
        for k in range(copies):
            matrix[n + k : size - zeros : copies, n + k : size - zeros : copies] = slope
        return matrix
    if not sparse.issparse(slope):  # Its zeros are kept, since they may be so by chance.
        slope = sparse.coo_array((slope.ravel(), np.indices(slope.shape).reshape(2, -1)), slope.shape)
    entries, own = sparse.coo_array(slope), np.arange(copies)[:, None]
    places = [np.concatenate([each, (n + each * copies + own).ravel()]) for each in entries.coords]
    return sparse.csc_array((np.tile(entries.data, 1 + copies), places), (size, size))


@dataclass(eq=False)
class Trajectory:
    """A derived one has more in its state than the `count` numbers that the user's has. It shows the last so many."""

    field: Field
    method: Method
    t0: float
    y0: Vector
    end: float  # The time that the solve was to reach,
    stop: float  # and the one at which it stopped.
    count: int
    varies_start: bool
    samples: np.ndarray  # Some of the user's states, which show their sizes.
    failure: str | None = None
    pauses: Sequence[float] = ()  # Times that no step may cross.
    can_jump: bool = True
    evaluations: int = 0  # Of the right-hand side, in the solve.
    recorded: Path | None = None
    is_dense: bool = False  # Whether it may be read at any time, again and again.
    sensitivities: dict[bytes, tuple[Pieces, Vector]] = dataclasses.field(default_factory=dict)  # If so, the last few.

    @property
    def direction(self) -> float:
        return -1.0 if self.end < self.t0 else 1.0

    @functools.cached_property
    def sizes(self) -> Vector:
        """For each number of the state, how large a change counts as a whole one."""
        sizes = np.maximum(np.abs(self.samples).max(axis=0), self.method.atol / self.method.rtol)
        return np.resize(np.where(sizes > 1e-200, sizes, sizes.max() or 1.0), len(self.y0))

    @functools.cached_property
    def scales(self) -> Vector:
        sizes = np.abs(self.samples).max(axis=0)
        starts = np.where(sizes > 0, self.sizes[: self.count], scales_of(sizes))
        return np.concatenate([starts[: self.count * self.varies_start], self.field.scales])

    @functools.cached_property
    def atol(self) -> Vector:
        """A derivative starts from zero, so it cannot do with a relative tolerance alone."""
        magnitudes = np.abs(self.samples)
        least = np.minimum(np.where(magnitudes > 1e-200, magnitudes, np.inf).min(axis=0), self.sizes[: self.count])
        return np.resize(np.maximum(self.method.atol, 1e-3 * self.method.rtol * least), len(self.y0))

    def parts(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The tangents of the start, and of the field's variables."""
        own, start = self.count * self.varies_start, np.zeros((len(self.y0), *directions.shape[1:]))
        start[:own] = directions[:own]
        return start, directions[own:]

    def require_success(self) -> None:
        if self.failure is not None:
            refuse(
                f"the integration failed, and did not succeed in reaching its end: {self.failure}", self.field.position
            )

    @functools.cached_property
    def _is_sparse(self) -> bool:
        return len(self.y0) > SMALL // 2 and self.field.is_sparse((self.t0, self.y0))

    def slope(self, t: float, y: Vector) -> Matrix:
        """An infinite entry would stop the factorisation, and Newton's method can do without it."""
        slope = self.field.slope((float(t), y), self._is_sparse)
        entries = slope.data if self._is_sparse else slope
        entries[~np.isfinite(entries)] = 0.0
        return slope

    def start(self, t: float, y: Vector, end: float) -> integrate.OdeSolver:
        """From its own start it takes the very steps that the solve did."""
        method = self.method
        if method.options is not None and t == self.t0 and end == self.end:
            return method.cls(self.field.evaluate, t, y.copy(), end, **method.options)
        atol = np.concatenate([method.atol, self.atol[self.count :]])
        return method.start(
            self.field.evaluate, lambda t, y: block_diagonal(self.slope(t, y), 0), t, y.copy(), end, atol
        )

    def new_path(self) -> Path:
        trajectory = weakref.proxy(self)  # It holds the path.
        return Path(lambda *args: trajectory.start(*args), self.t0, self.y0, self.direction, self.field.position)

    @property
    def path(self) -> Path:
        if self.recorded is None:
            path = self.new_path()
            for solver in self._steps():
                path.add(solver)
            self.recorded = path
        return self.recorded

    def pauses_before(self, end: float) -> list[float]:
        """In the order in which they are met."""
        sign = self.direction
        return sorted((t for t in self.pauses if sign * self.t0 < sign * t < sign * end), reverse=sign < 0)

    def _steps(self) -> Iterator[integrate.OdeSolver]:
        t, y = self.t0, self.y0
        for end in [*self.pauses_before(self.end), self.end]:
            for solver in steps(self.start(t, y, end), self.field.position):
                yield solver
                if self.direction * (solver.t - self.stop) >= 0:
                    return
            t, y = solver.t, solver.y

    @functools.cached_property
    def jumps(self) -> list[Jump]:
        """Those whose times move with the variables."""
        if (
            not self.can_jump
            or self.stop == self.t0
            or not (switches := Switches(self.field, len(self.y0) > self.count))
        ):
            return []
        found, labels, previous = list[Jump](), switches.labels(self.t0, self.y0), self.y0
        floor = 1e-12 * self.sizes / abs(self.stop - self.t0)
        for solver in self._steps():
            start, end = solver.t_old, min(solver.t, self.stop, key=lambda t: self.direction * t)
            piece = solver.dense_output() if end != solver.t else None
            before, labels = labels, switches.labels(end, piece(end) if piece else solver.y)
            if labels != before:
                path = functools.partial(_on_step, piece or solver.dense_output(), start, previous, solver)
                found += switches.jumps(path, start, end, floor, is_first=start == self.t0)
            previous = solver.y.copy()
        return found

    def along(self, direction: Vector) -> Trajectory:
        """The one whose state is this one's, followed by its derivative."""
        start, variables = self.parts(direction)
        return dataclasses.replace(
            self,
            field=self.field.along(variables),
            method=dataclasses.replace(self.method, options=None),
            y0=np.concatenate([self.y0, start]),
            recorded=None,
            sensitivities={},
        )


def _on_step(
    piece: integrate.DenseOutput, start: float, first: Vector, solver: integrate.OdeSolver, t: float
) -> Vector:
    """An interpolant misses the ends of its step by rounding, which may put them on the other side of a switch."""
    state: Vector = first if t == start else solver.y if t == solver.t else piece(t)
    return state
