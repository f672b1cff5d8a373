"""`quad`. Its derivatives are integrals too, over an interval that a change of variable holds still."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import integrate

from ..compiler.callbacks import Bound
from ..rules.callbacks import NOT_CLOSED, apart, closed, entry, frozen
from ..rules.registry import Composite, register, without_record
from ..rules.scipy.implicit import as_tuple, flat
from ..runtime import is_varied
from .calls import called
from .fields import Field
from .followed.integrals import double_exponential
from .jumps import Jump, Switches, refuse_jump
from .problems import Problem, Vector, answer, refuse

_NO_STATE = np.zeros(0)
_MOST_APART = 200  # Variables, up to which each has its own subdivision and extrapolation.
_LEAST_LIMIT = 200
_ROUGH = 1e-6  # A relative error that is accepted where the one asked for cannot be reached.

_followed = without_record(integrate.quad)


class Integral(Problem):
    """Of the last number that a field gives, from zero to one."""

    def __init__(self, field: Field, value: float, options: dict[str, Any], is_derived: bool) -> None:
        """`options` are those for `quad`."""
        super().__init__(np.array([value]), field.scales)
        self._field, self._options, self._is_derived = field, options, is_derived

    @functools.cached_property
    def _jumps(self) -> list[Jump]:
        """They are looked for between the points at which QUADPACK takes the integrand."""
        if not (switches := Switches(self._field, self._is_derived)):
            return []
        labels: dict[float, bytes] = {}

        def noting(u: float) -> float:
            labels[u] = switches.labels(u, _NO_STATE)
            return float(self._field.evaluate(u, _NO_STATE)[-1])

        integrate.quad(noting, 0, 1, (), True, **self._options)
        gaps = [(low, high) for low, high in itertools.pairwise(sorted(labels)) if labels[low] != labels[high]]
        return [jump for gap in gaps for jump in switches.jumps(lambda u: _NO_STATE, *gap, 0.0, is_first=False)]

    @functools.cached_property
    def _gradient(self) -> Vector:
        field, named = self._field, self._options["points"] or []
        points = [*named, *(jump.time for jump in self._jumps if not np.isclose(jump.time, named, 0, 1e-12).any())]
        options = self._options | {"limit": self._options["limit"] + len(points), "points": points or None}
        last = np.zeros(len(field.evaluate(0.5, _NO_STATE)))
        last[-1] = 1.0

        def slopes(u: float) -> Vector:
            return field.pull((u, _NO_STATE), last) * self.scales

        if len(self.scales) > _MOST_APART:
            totals, error = integrate.quad_vec(slopes, 0, 1, norm="max", **options)
            are_found = self._is_accurate(np.max(np.abs(totals)), error)
        else:
            shared = functools.cache(slopes)
            each = [self._one(lambda u, k=k: shared(u)[k], options) for k in range(len(self.scales))]
            totals, are_found = np.array(each, float), None not in each
        totals = totals if are_found else self._by_fixed_rule(slopes, options)
        return totals / self.scales + sum(jump.change[-1] * jump.by_variables for jump in self._jumps)

    def _one(self, function: Callable[..., float], options: dict[str, Any]) -> float | None:
        total, error, report, *failure = integrate.quad(function, 0, 1, (), True, **options)
        size = np.sum(np.abs(report["rlist"][: report["last"]]))
        return total if self._is_accurate(size, error) and "divergent" not in str(failure) else None

    def _is_accurate(self, size: float, error: float) -> bool:
        epsabs, epsrel = self._options["epsabs"], self._options["epsrel"]
        return math.isfinite(size) and error <= max(10 * epsabs, max(10 * epsrel, _ROUGH) * size)

    def _by_fixed_rule(self, slopes: Callable[[float], Vector], options: dict[str, Any]) -> Vector:
        """Where a singular point moves with a limit, each of the two has an infinite derivative and only the sum is
        finite. One rule for all lets them cancel. It must be able to find the integral itself.
        """

        def value(u: float) -> float:
            return float(self._field.evaluate(u, _NO_STATE)[-1])

        terms = []
        for node, weight in zip(*double_exponential(1 / 8)):
            with contextlib.suppress(ArithmeticError, ValueError):  # The node has been rounded to the limit.
                terms.append(weight * np.append(slopes(float(node)), value(float(node))))
        totals = np.sum([term for term in terms if np.isfinite(term).all()], axis=0)
        exact = self._one(value, options)
        inside = self._one(lambda u: np.sum(np.abs(slopes(u))) * (u * (1 - u)) ** 2, options)  # Without the ends.
        if exact is None or inside is None or not abs(totals[-1] - exact) <= 1e-7 * abs(exact):
            refuse(
                "the integrand's derivative is too singular, and its integration did not succeed",
                self._field.position,
                "Change the variable, name the place in points=, or raise limit=.",
            )
        return totals[:-1]

    def pushed(self, directions: np.ndarray) -> np.ndarray:
        return (self._gradient @ directions)[None]

    def pulled(self, weights: Vector) -> Vector:
        gradient: Vector = weights[0] * self._gradient
        return gradient

    def jacobian_if_cheap(self) -> np.ndarray:
        return self._gradient[None]

    def derived(self, direction: Vector) -> Integral:
        if self._jumps:
            refuse_jump("and only the first derivative has a term for that", self._jumps[0].position)
        return Integral(self._field.along(direction), 0.0, self._options, is_derived=True)


@apart
def _integral(bound: Bound, value: float, points: Vector, epsabs: float, epsrel: float, limit: int) -> Integral:
    options = {"epsabs": epsabs, "epsrel": epsrel, "limit": max(limit, _LEAST_LIMIT), "points": points.tolist() or None}
    return Integral(Field(bound), value, options, is_derived=False)


def _stops(a: float, b: float, points: Any) -> Vector:
    """The limits, and the points between them. No interval has two infinite ends."""
    inner = np.zeros(1 if math.isinf(a) and math.isinf(b) else 0)
    if points is not None:
        inner = np.unique(np.asarray(points, float))
        inner = inner[(inner > min(a, b)) & (inner < max(a, b))]
    return np.concatenate([np.array([a]), inner if a < b else inner[::-1], np.array([b])])


def _placed(u: float, low: float, high: float) -> tuple[float, float]:
    """The point of an interval that `u` stands for, and the slope of that."""
    if math.isinf(high):
        return low + math.copysign((1 - u) / u, high), math.copysign(1 / u / u, high)
    if math.isinf(low):
        return high + math.copysign((1 - u) / u, low), -math.copysign(1 / u / u, low)
    return low + u * (high - low), high - low


def _pieces(a: float, b: float, points: Any) -> tuple[Vector, Vector]:
    """The ends of the pieces, and the points that break the unit interval.

    Points that stand still part no pieces, so that a jump which moves through one of them is seen.
    """
    stops = _stops(float(a), float(b), points)
    if points is not None and len(stops) > 2 and not is_varied(stops):
        return np.array([stops[0], stops[-1]]), (stops[1:-1] - stops[0]) / (stops[-1] - stops[0])
    return stops, np.zeros(0)


def _on_unit_interval(integrand: Callable[[float], float], stops: Vector) -> Callable[..., Vector]:
    def changed_integrand(u: float, _: Vector) -> Vector:
        total = 0.0
        for k in range(len(stops) - 1):
            x, slope = _placed(u, float(stops[k]), float(stops[k + 1]))
            total += slope * integrand(x)
        return np.array([total])

    return changed_integrand


def _quad(
    func: Callable[..., Any],
    a: float,
    b: float,
    args: Any = (),
    full_output: int = 0,
    epsabs: float = 1.49e-8,
    epsrel: float = 1.49e-8,
    limit: int = 50,
    points: ArrayLike | None = None,
    *rest: object,
    **options: object,
) -> Any:
    def integrand(x: float) -> float:
        return float(func(x, *as_tuple(args)))

    is_plain = not (full_output or rest or options.get("complex_func")) and options.get("weight") is None
    function = frozen(integrand, 0.0) if is_plain else None
    stops, breaks = (np.zeros(0), np.zeros(0)) if function is None else _pieces(a, b, points)
    bound, variables = NOT_CLOSED if function is None else closed(_on_unit_interval(integrand, stops), 0.5, np.zeros(0))
    if bound is None:
        return _followed(func, a, b, args, full_output, epsabs, epsrel, limit, points, *rest, **options)
    outcome = called(integrate.quad, function, a, b, (), 0, epsabs, epsrel, limit, points)
    value = float(answer(_integral(bound, entry(outcome, 0, 0.0), breaks, epsabs, epsrel, limit), variables)[0])
    return value, float(entry(outcome, 1, 0.0) + flat(value, 0))


register(integrate.quad, Composite(_quad, internal=True))
