"""Convolutions and linear filters from `scipy.signal`."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from scipy import signal
from scipy.fft import next_fast_len

from ...runtime import times
from ..matrices import conjugated
from ..registry import composite, define
from ..samples import at, complex_, positive, real
from . import peaks  # noqa: F401
from .convolutions import convolved, middle
from .implicit import moving_like, search
from .solves import as_it_is

_MODES = [
    at(real(*a), real(*b), mode) for a, b in [((4, 3), (2, 3)), ((2, 3), (4, 4))] for mode in ("full", "same", "valid")
]
_ANY_RANK = [*_MODES, at(complex_(5), complex_(2), "same"), at(real(2), real(5), "same")]


@composite(signal.convolve, samples=_ANY_RANK)
def _convolve(in1: Any, in2: Any, mode: Any = "full", method: Any = "auto") -> Any:
    a, b = np.asarray(in1), np.asarray(in2)
    if mode != "same":
        return convolved(a, b, mode, method)
    full = convolved(a, b, "full", method)
    return full[middle(full.shape, a.shape)].copy()


@composite(signal.correlate, samples=_ANY_RANK)
def _correlate(in1: Any, in2: Any, mode: Any = "full", method: Any = "auto") -> Any:
    return _convolve(in1, conjugated(np.flip(in2)), mode, method)


@composite(signal.fftconvolve, signal.oaconvolve, samples=[*_ANY_RANK, at(real(2, 4), real(1, 2), "valid", 1)])
def _fftconvolve(in1: Any, in2: Any, mode: Any = "full", axes: Any = None) -> Any:
    a, b = np.asarray(in1), np.asarray(in2)
    if a.ndim != b.ndim or mode not in ("full", "same", "valid"):
        raise ValueError("a convolution needs inputs of equal rank, and the mode 'full', 'same' or 'valid'")
    axes = tuple(range(a.ndim)) if axes is None else normalize_axis_tuple(axes, a.ndim)
    lengths = [a.shape[axis] + b.shape[axis] - 1 for axis in axes]
    is_complex = np.iscomplexobj(a) or np.iscomplexobj(b)
    there, back = (np.fft.fftn, np.fft.ifftn) if is_complex else (np.fft.rfftn, np.fft.irfftn)
    padded = [next_fast_len(n, not is_complex) for n in lengths]
    full = back(there(a, padded, axes) * there(b, padded, axes), padded, axes)
    full = full[tuple([slice(lengths[axes.index(i)] if i in axes else None) for i in range(a.ndim)])]
    valid = [abs(a.shape[i] - b.shape[i]) + 1 if i in axes else full.shape[i] for i in range(a.ndim)]
    return full[middle(full.shape, {"full": full.shape, "same": a.shape, "valid": valid}[mode])].copy()


def _with_boundary(a: Any, b: Any, mode: Any, boundary: Any, fillvalue: Any, late: int) -> Any:
    """A planar convolution. With `late`, the middle of an even kernel is taken one place on."""
    if a.ndim != 2 or b.ndim != 2:
        raise ValueError("a planar convolution needs two matrices")
    if mode != "valid":
        after = [{"full": n - 1, "same": (n - 1 + late) // 2}[mode] for n in b.shape]
        widths = [(n - 1 if mode == "full" else n - 1 - k, k) for n, k in zip(b.shape, after)]
        if boundary in ("fill", "pad"):
            a = np.pad(a.astype(np.result_type(a, b)), widths, constant_values=fillvalue)
        else:
            a = np.pad(a, widths, _BOUNDARIES[boundary])
    return convolved(a, b, "valid", "auto")


_BOUNDARIES: dict[str, Any] = {"wrap": "wrap", "circular": "wrap", "symm": "symmetric", "symmetric": "symmetric"}
_PLANAR = [
    *_MODES,
    at(real(3, 3), complex_(2, 3), "same", "wrap"),
    at(real(3, 3), real(2, 3), "full", "symm"),
    at(real(3, 3), real(2, 2), "same", fillvalue=real()),
]


@composite(signal.convolve2d, samples=_PLANAR)
def _convolve2d(in1: Any, in2: Any, mode: Any = "full", boundary: Any = "fill", fillvalue: Any = 0) -> Any:
    return _with_boundary(np.asarray(in1), np.asarray(in2), mode, boundary, fillvalue, 0)


@composite(signal.correlate2d, samples=_PLANAR)
def _correlate2d(in1: Any, in2: Any, mode: Any = "full", boundary: Any = "fill", fillvalue: Any = 0) -> Any:
    result = _with_boundary(np.asarray(in1), conjugated(np.flip(in2)), mode, boundary, fillvalue, 1)
    # SciPy puts the larger input first, and then conjugates the other one.
    return conjugated(result) if mode == "valid" and np.size(in2) > np.size(in1) else result


# Filters


def _filtered(b: Any, a: Any, x: Any) -> Any:
    """The filter from rest, along the last axis. As a power series, it is `b * x / a`."""
    return signal.lfilter(b, a, x)


def _backwards(b: Any, a: Any, dout: Any) -> Any:
    return _filtered(b, a, dout[..., ::-1])[..., ::-1]


def _by_delay(count: Any, a: Any, x: Any, dout: Any) -> Any:
    d, n = _backwards(np.ones(1, a.dtype), a, dout), np.shape(x)[-1]
    return np.array([np.sum(times(d[..., k:], x[..., : max(n - k, 0)])) for k in range(count)])


define(
    _filtered,
    "b, a, x",
    {
        "b": lambda b, a, x, dout: _by_delay(len(b), a, x, dout),
        "a": lambda a, out, dout: -_by_delay(len(a), a, out, dout),
        "x": _backwards,
    },
    samples=[at(real(3), [2.0, real()], complex_(2, 4)), at(real(4), positive(1), real(2))],
)


def _lengthened(x: Any, length: Any) -> Any:
    return np.concatenate([x, np.zeros(x.shape[:-1] + (length - x.shape[-1],), x.dtype)], axis=-1)


@composite(
    signal.lfilter,
    samples=[
        at(real(3), [2.0, real()], real(5)),
        at(real(2), [real(low=2, high=3), real(), real()], real(4, 2), 0, real(2, 2)),
        at(real(4), 2.0, real(2, 2), zi=real(1, 3)),
    ],
)
def _lfilter(b: Any, a: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    b, a, x = np.atleast_1d(b), np.atleast_1d(a), np.moveaxis(np.asarray(x), axis, -1)
    y = _filtered(b, a, x)
    if zi is None:
        return np.moveaxis(y, -1, axis)
    state, n, one = np.moveaxis(np.asarray(zi), axis, -1), x.shape[-1], np.ones(1, y.dtype)
    if state.shape[-1] != max(len(a), len(b)) - 1:
        raise ValueError(f"zi must have length {max(len(a), len(b)) - 1} along the axis")
    # The state on entry acts as an input of its own. The state on exit is what the recurrence has yet to balance.
    end = n + state.shape[-1]
    carried = _lengthened(state, end) * a[0]
    y = y + _filtered(one, a, carried[..., :n])
    owed = carried + _filtered(b, one, _lengthened(x, end)) - _filtered(a, one, _lengthened(y, end))
    return np.moveaxis(y, -1, axis), np.moveaxis(owed[..., n:] / a[0], -1, axis)


_SECTIONS = [[real(), real(), real(), 1.0, real(), 0.2]] * 2


@composite(signal.sosfilt, samples=[at(_SECTIONS, real(4)), at(_SECTIONS, real(3, 2), 0, real(2, 2, 2))])
def _sosfilt(sos: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    sections, states = np.atleast_2d(sos), []
    if sections.shape[1:] != (6,) or np.any(sections[:, 3] != 1):
        raise ValueError("each section must have six coefficients, of which the fourth is one")
    for k, section in enumerate(sections):
        if zi is None:
            x = _lfilter(section[:3], section[3:], x, axis)
        else:
            x, state = _lfilter(section[:3], section[3:], x, axis, zi[k])
            states.append(state)
    return x if zi is None else (x, np.stack(states))


_EXTENSIONS = ("constant", "symmetric", "reflect", "edge", "wrap")


@composite(
    signal.upfirdn,
    samples=[
        at(real(4), real(5), 2, 3),
        at(real(3), real(4, 2), 3, 1, 0, "reflect"),
        at(real(3), real(3), cval=real()),
    ],
)
def _upfirdn(h: Any, x: Any, up: Any = 1, down: Any = 1, axis: Any = -1, mode: Any = "constant", cval: Any = 0) -> Any:
    found, taps = search(signal.upfirdn, h, x, up, down, axis, mode, cval), np.asarray(h)
    if mode not in _EXTENSIONS:
        return as_it_is(signal.upfirdn, h, x, up, down, axis, mode, cval)
    rows, reach = np.moveaxis(np.asarray(x), axis, -1), -(-len(taps) // up)
    widths = [(0, 0)] * (rows.ndim - 1) + [(reach, reach)]
    rows = np.pad(rows, widths, mode, **({"constant_values": cval} if mode == "constant" else {}))
    # Each output is the product of one phase of the taps with the samples that precede it.
    places, lags = np.arange(found.shape[axis])[:, None] * down, np.arange(reach)
    phases = np.pad(taps, (0, reach * up - len(taps)))[places % up + lags * up]
    model = np.sum(rows[..., reach + places // up - lags] * phases, axis=-1)
    return moving_like(found, np.moveaxis(model, -1, axis).astype(found.dtype))


@composite(signal.medfilt2d, samples=[at(real(3, 4)), at(real(3, 3), (1, 3))])
def _medfilt2d(input: Any, kernel_size: Any = 3) -> Any:
    return moving_like(search(signal.medfilt2d, input, kernel_size), signal.medfilt(np.asarray(input), kernel_size))
