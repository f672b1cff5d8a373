"""`np.fft`. The Fourier matrix is symmetric, so each transform is, but for its lengths, its own transpose."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..runtime import times
from .registry import composite, constant, define, linear
from .samples import at, complex_, positive, real


def resized(d: Any, length: Any, axis: Any) -> Any:
    """`d`, cut or padded with zeros to `length` along `axis`."""
    if np.shape(d)[axis] == length:
        return d
    kept = (slice(None),) * (axis % np.ndim(d)) + (slice(0, min(length, np.shape(d)[axis])),)
    result = np.zeros(np.shape(d)[: axis % np.ndim(d)] + (length,) + np.shape(d)[axis % np.ndim(d) + 1 :], d.dtype)
    result[kept] = d[kept]
    return result


def _multiplicities(signal: Any, axis: Any) -> Any:
    """How many terms of the whole spectrum each term of the half spectrum stands for."""
    n = signal.shape[axis]
    counts = np.where(2 * np.arange(n // 2 + 1) % n == 0, 1, 2).astype(signal.dtype)
    return counts.reshape((-1,) + (1,) * (signal.ndim - 1 - axis % signal.ndim))


def _of_complex(transform: Any) -> Callable[..., Any]:
    def rule(a: Any, n: Any, axis: Any, norm: Any, dout: Any) -> Any:
        d = transform(dout, None, axis, norm)
        return d if n is None else resized(d, np.shape(a)[axis], axis)

    return rule


def _of_real(transform: Any) -> Callable[..., Any]:
    def rule(a: Any, n: Any, axis: Any, norm: Any, dout: Any) -> Any:
        length = np.shape(a)[axis]
        d = np.real(transform(dout, length if n is None else n, axis, norm))
        return d if n is None else resized(d, length, axis)

    return rule


def _of_half_spectrum(transform: Any) -> Callable[..., Any]:
    def rule(a: Any, axis: Any, norm: Any, dout: Any) -> Any:
        return resized(times(transform(dout, None, axis, norm), _multiplicities(dout, axis)), np.shape(a)[axis], axis)

    return rule


constant(_multiplicities)
for _function, _rule, _draw in [
    (np.fft.fft, _of_complex(np.fft.fft), complex_),
    (np.fft.ifft, _of_complex(np.fft.ifft), complex_),
    (np.fft.rfft, _of_real(np.fft.fft), real),
    (np.fft.ihfft, _of_real(np.fft.ifft), real),
    (np.fft.irfft, _of_half_spectrum(np.fft.ihfft), complex_),
    (np.fft.hfft, _of_half_spectrum(np.fft.rfft), complex_),
]:
    linear(
        _function,
        "a, n=None, axis=-1, norm=None",
        {"a": _rule},
        samples=[at(real(4)), at(_draw(3, 2), 7, 0, "ortho"), at(_draw(2, 5), n=4, norm="forward")],
    )

# Several axes


def lengths_and_axes(shape: Any, s: Any, axes: Any) -> tuple[tuple[Any, ...], tuple[int, ...]]:
    """A length, or None for the usual one, for each of the axes that are transformed."""
    if axes is None:
        axes = tuple(range(-len(shape if s is None else s), 0))
    if s is None:
        return (None,) * len(axes), tuple(axes)
    if len(s) != len(axes):
        raise ValueError("s and axes must be of equal length")
    return tuple(shape[axis] if n == -1 else n for n, axis in zip(s, axes)), tuple(axes)


def along_each(transform: Any, a: Any, lengths: Any, axes: Any, norm: Any) -> Any:
    if len(axes) == 0:
        return a
    return along_each(transform, transform(a, lengths[-1], axes[-1], norm), lengths[:-1], axes[:-1], norm)


def _in_turn(transforms: Any, a: Any, s: Any, axes: Any, norm: Any) -> Any:
    transform, first, last = transforms
    lengths, axes = lengths_and_axes(np.shape(a), s, axes)
    if first is not None:
        return along_each(transform, first(a, lengths[-1], axes[-1], norm), lengths[:-1], axes[:-1], norm)
    if last is not None:
        return last(along_each(transform, a, lengths[:-1], axes[:-1], norm), lengths[-1], axes[-1], norm)
    return along_each(transform, a, lengths, axes, norm)


def _over_axes(whole: Any, planar: Any, transform: Any, first: Any = None, last: Any = None) -> None:
    """Register a transform over any axes and its form for two. `first` or `last` takes the real axis."""

    def over_axes(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
        return _in_turn((transform, first, last), a, s, axes, norm)

    def over_two(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
        return _in_turn((transform, first, last), a, s, axes, norm)

    samples = [at(real(2, 2, 3)), at((complex_ if first is None else real)(3, 2, 4), (3, -1), (2, 0), "ortho")]
    composite(whole, samples=samples)(over_axes)
    composite(planar, samples=samples)(over_two)


_over_axes(np.fft.fftn, np.fft.fft2, np.fft.fft)
_over_axes(np.fft.ifftn, np.fft.ifft2, np.fft.ifft)
_over_axes(np.fft.rfftn, np.fft.rfft2, np.fft.fft, first=np.fft.rfft)
_over_axes(np.fft.irfftn, np.fft.irfft2, np.fft.ifft, last=np.fft.irfft)

# Frequencies

_SHIFTS = [at(real(3, 4)), at(complex_(3, 2), axes=0)]
linear(np.fft.fftshift, "x, axes=None", {"x": lambda axes, dout: np.fft.ifftshift(dout, axes)}, samples=_SHIFTS)
linear(np.fft.ifftshift, "x, axes=None", {"x": lambda axes, dout: np.fft.fftshift(dout, axes)}, samples=_SHIFTS)
define(
    (np.fft.fftfreq, np.fft.rfftfreq),
    "n, d=1.0, device=None",
    {"d": lambda d, out, dout: -np.sum(times(dout, out)) / d},
    steps=("n",),
    samples=[at(5, positive())],
)
