"""The derivatives of an integral, from a fixed rule over the intervals that QUADPACK chose."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.integrate import _quadpack

from ...marks import stop_gradient
from ...rules.registry import Composite, register, unsupported
from ...rules.scipy.implicit import as_tuple, flat, moving_like, on_constants, search
from .refusals import Refusal, first_jump, refused

Integrand = Callable[[float], float]
Rule = tuple[np.ndarray, np.ndarray]  # Nodes and weights.


def _gauss(count: int) -> Rule:
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (1 + nodes) / 2, weights / 2


def double_exponential(step: float) -> Rule:
    """A rule that crowds its nodes towards the ends, for an integrand that is singular there."""
    t = np.arange(-4.5, 3.2, step)
    nodes = 1 / (1 + np.exp(-np.pi * np.sinh(t)))
    return nodes, step * np.pi * np.cosh(t) / (2 * np.cosh(np.pi / 2 * np.sinh(t))) ** 2


_RULES = [_gauss(21), double_exponential(1 / 8)]  # From 0 to 1.


def _unresolved(value: float, total: float) -> float:
    return value * 1.0


unsupported(_unresolved, reason="the integrand is too singular; change the variable, or name the place in points=")


def _total(function: Integrand, stops: list[float], report: dict[str, Any], rule: Rule) -> tuple[float, Refusal | None]:
    """Each interval keeps its place between the two stops around it, so that it moves with them."""
    marks, total, passed = stop_gradient(np.array(stops, float)), 0.0, []
    for low, high in zip(report["alist"][: report["last"]], report["blist"]):
        k = int(np.searchsorted(marks[1:-1], (low + high) / 2))
        length = stops[k + 1] - stops[k]
        start, width = (low - marks[k]) / (marks[k + 1] - marks[k]), (high - low) / (marks[k + 1] - marks[k])
        ends = [float(stops[k] + (start + node * width) * length) for node in (0.002, 0.5, 0.998)]
        passed += [(k, x) for x in ends if low < x < high]
        for node, weight in zip(*rule):
            x = float(stops[k] + (start + node * width) * length)
            if low < x < high:
                total = total + weight * width * length * float(function(x))
    for k in range(len(stops) - 1):
        nodes = [(x, np.zeros(0)) for x in sorted(x for own, x in passed if own == k)]
        if refusal := first_jump(lambda x, _: float(function(x)), nodes):
            return total, refusal
    return total, None


def _integral(function: Integrand, stops: list[float], result: tuple[Any, ...], full_output: int) -> tuple[object, ...]:
    value, error, report, status = result
    if not report or not np.isfinite(value):
        return result if full_output else (value, error, status)
    scale = np.sum(np.abs(report["rlist"][: report["last"]]))
    for rule in _RULES:
        total, refusal = _total(function, stops, report, rule)
        if refusal or abs(total - value) <= 10 * error + 1e-7 * scale:
            value = float(refused(moving_like(value, total), refusal))
            break
    else:
        value = _unresolved(value, total)
    for name in ("alist", "blist", "rlist", "elist"):
        report[name] = report[name] + flat(total, 0)
    error = float(error + flat(total, 0))
    return (value, error, report, status) if full_output else (value, error, status)


def _bound(func: Callable[..., float], args: object) -> Integrand:
    return lambda x: func(x, *as_tuple(args))


def _finite(
    func: Callable[..., float], a: float, b: float, args: object, full_output: int, *tolerances: float
) -> tuple[object, ...]:
    function = _bound(func, args)
    result = search(_quadpack._qagse, on_constants(function), a, b, (), 1, *tolerances)
    return _integral(function, [float(a), float(b)], result, full_output)


def _with_points(
    func: Callable[..., float],
    a: float,
    b: float,
    points: np.ndarray,
    args: object,
    full_output: int,
    *tolerances: float,
) -> tuple[object, ...]:
    function = _bound(func, args)
    result = search(_quadpack._qagpe, on_constants(function), a, b, points, (), 1, *tolerances)
    return _integral(function, [float(a), *points[:-2], float(b)], result, full_output)  # The last two are padding.


def _infinite(
    func: Callable[..., float], bound: float, side: int, args: object, full_output: int, *tolerances: float
) -> tuple[object, ...]:
    function = _bound(func, args)

    def folded(t: float) -> float:
        x = (1 - t) / t
        return (function(x) + function(-x) if side == 2 else function(bound + side * x)) / t / t

    result = search(_quadpack._qagie, on_constants(function), bound, side, (), 1, *tolerances)
    return _integral(folded, [0.0, 1.0], result, full_output)


register(_quadpack._qagse, Composite(_finite, internal=True))
register(_quadpack._qagpe, Composite(_with_points, internal=True))
register(_quadpack._qagie, Composite(_infinite, internal=True))
