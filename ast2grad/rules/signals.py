"""Convolution, correlation and linear interpolation."""

from typing import Any

import numpy as np

from ..runtime import convolution, over, times
from .matrices import conjugated
from .places import under_stencil
from .registry import composite, define, linear
from .samples import Drawn, at, complex_, real

# Convolution


def _convolved(a: Any, v: Any, dout: Any) -> Any:
    """The cotangent of `a`. Every mode gives the middle of the full convolution, so the lengths tell which it was."""
    missing = np.size(a) + np.size(v) - 1 - np.size(dout)
    full = np.zeros(np.size(dout) + missing, dout.dtype)
    full[missing // 2 : missing // 2 + np.size(dout)] = dout
    d_a = convolution(full, np.ravel(v)[::-1], "valid")
    return d_a if np.ndim(a) == 1 else d_a[0]


_MODES = [at(real(m), real(n), mode) for m, n in [(5, 2), (4, 5)] for mode in ("full", "same", "valid")]
linear(
    (np.convolve, convolution),
    "a, v, mode='full'",
    {"a": _convolved, "v": lambda a, v, dout: _convolved(v, a, dout)},
    places={
        "a": lambda a, v, mode: under_stencil(lambda x, w: np.convolve(x, w, mode), a, v),
        "v": lambda a, v, mode: under_stencil(lambda x, w: np.convolve(w, x, mode), v, a),
    },
    samples=[*_MODES, at(complex_(3), real(), "same")],
)


@composite(np.correlate, samples=[*_MODES, at(complex_(3), complex_(2))])
def _correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = np.asarray(a), conjugated(np.asarray(v))
    if len(a) < len(v):  # NumPy then centres the result from the other end.
        return np.convolve(a[::-1], v, mode)[::-1].copy()
    return np.convolve(a, v[::-1], mode)


# Interpolation


def _is_below(x: Any, xp: Any) -> Any:
    """By a search, since newer NumPy needs no knots if there are no points."""
    return np.searchsorted(xp, x, side="right") == 0


def _is_above(x: Any, xp: Any) -> Any:
    return (np.searchsorted(xp, x) == len(xp)) & (x == x)


def _either(condition: Any, a: Any, b: Any) -> Any:
    """`np.where`, which for a single point gives a number and not an array."""
    if np.ndim(condition) == 0:
        return a if condition else b
    return np.where(condition, a, b)


def _segments(x: Any, xp: Any) -> tuple[Any, Any, Any]:
    """The knots on either side of `x` and the distance between them, which is infinite beyond the ends."""
    last = len(xp) - 1
    after = np.searchsorted(xp, x, side="right")
    high = np.minimum(after, last)
    low = _either(_is_above(x, xp), last, np.maximum(high - 1, 0))
    low = _either(xp[low] == xp[high], high, low)
    return low, high, _either(low == high, np.inf, xp[high] - xp[low])


def _shared_out(x: Any, xp: Any, d: Any) -> Any:
    """`d`, divided between the knots on either side of `x` as their values are mixed."""
    low, high, width = _segments(x, xp)
    upper = times(d, over(x - xp[low], width))
    d_knots = np.zeros(len(xp), np.result_type(upper))
    np.add.at(d_knots, low, d - upper)
    np.add.at(d_knots, high, upper)
    return d_knots


def _interp_point(x: Any, xp: Any, fp: Any, dout: Any) -> Any:
    low, high, width = _segments(x, xp)
    return times(dout, over(fp[high] - fp[low], width))


def _interp_values(x: Any, xp: Any, left: Any, right: Any, dout: Any) -> Any:
    d = dout if left is None else np.where(_is_below(x, xp), 0.0, dout)
    return _shared_out(x, xp, d if right is None else np.where(_is_above(x, xp), 0.0, d))


def _mixed(x: Any, xp: Any, tangent: Any) -> Any:
    """The transpose of `_shared_out`."""
    low, high, width = _segments(x, xp)
    return tangent[low] + times(tangent[high] - tangent[low], over(x - xp[low], width))


def _values_tangent(x: Any, xp: Any, left: Any, right: Any, tangent: Any) -> Any:
    d = _mixed(x, xp, tangent)
    d = d if left is None else _either(_is_below(x, xp), 0.0, d)
    return d if right is None else _either(_is_above(x, xp), 0.0, d)


def _periodic_interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    if period == 0:
        raise ValueError("the period must not be zero")
    period = abs(period)
    knots = np.asarray(xp, float) % period
    order = np.argsort(knots)
    knots, values = knots[order], np.asarray(fp)[order]
    return np.interp(
        np.asarray(x, float) % period,
        np.concatenate([knots[-1:] - period, knots, knots[:1] + period]),
        np.concatenate([values[-1:], values, values[:1]]),
    )


_KNOTS = Drawn(lambda rng: np.linspace(-1, 1, 4) + rng.uniform(-0.2, 0.2, 4))
define(
    np.interp,
    "x, xp, fp, left=None, right=None, period=None",
    {
        "x": _interp_point,
        "xp": lambda x, xp, fp, dout: -_shared_out(x, xp, _interp_point(x, xp, fp, dout)),
        "fp": _interp_values,
        "left": lambda x, xp, dout: np.sum(np.where(_is_below(x, xp), dout, 0.0)),
        "right": lambda x, xp, dout: np.sum(np.where(_is_above(x, xp), dout, 0.0)),
    },
    places={"x": lambda x: (np.arange(np.size(x)),) * 2},
    tangents={
        "x": lambda x, xp, fp, tangent: _interp_point(x, xp, fp, tangent),
        "xp": lambda x, xp, fp, tangent: -_interp_point(x, xp, fp, _mixed(x, xp, tangent)),
        "fp": _values_tangent,
        "left": lambda x, xp, tangent: _either(_is_below(x, xp), tangent, 0.0),
        "right": lambda x, xp, tangent: _either(_is_above(x, xp), tangent, 0.0),
    },
    choices={"period": (None,)},
    otherwise=_periodic_interp,
    samples=[
        at(real(3, 4), _KNOTS, real(4)),
        at(real(), _KNOTS, complex_(4)),
        at(real(12), _KNOTS, real(4), real(), right=real()),
        at(real(3), [0.0], real(1)),
        at(real(6), _KNOTS, real(4), period=real(low=1.6, high=1.7)),
    ],
)
