"""`scipy.fft`: the Fourier transforms are NumPy's, and each cosine or sine transform is the transpose of another."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from scipy import fft

from ...runtime import times
from ..fft import along_each, lengths_and_axes, resized
from ..overwriting import overwriting
from ..registry import composite, constant, linear
from ..samples import at, positive, real

constant(fft.next_fast_len)


def _same_as(function: Any, twin: Any, usual_axes: Any) -> None:
    def along_axis(
        x: Any, n: Any = None, axis: Any = -1, norm: Any = None, overwrite_x: Any = False, workers: Any = None
    ) -> Any:
        return twin(x, n, axis, norm)

    def over_axes(
        x: Any, s: Any = None, axes: Any = usual_axes, norm: Any = None, overwrite_x: Any = False, workers: Any = None
    ) -> Any:
        return twin(x, _as_tuple(s), _as_tuple(axes), norm)

    samples = [at(real(2, 3)), at(real(3, 2), 4, 0, "ortho")]
    overwriting(function, samples=samples)(along_axis if usual_axes == -1 else over_axes)


def _as_tuple(lengths: Any) -> Any:
    return (lengths,) if isinstance(lengths, (int, np.integer)) else lengths


for _name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    _same_as(getattr(fft, _name), getattr(np.fft, _name), -1)
for _name in ("fft", "ifft", "rfft", "irfft"):
    _same_as(getattr(fft, f"{_name}2"), getattr(np.fft, f"{_name}2"), (-2, -1))
    _same_as(getattr(fft, f"{_name}n"), getattr(np.fft, f"{_name}n"), None)


def _shift(function: Any, twin: Any) -> None:
    composite(function, samples=[at(real(2, 3), 1)])(lambda x, axes=None: twin(x, axes))


def _frequencies(function: Any, twin: Any) -> None:
    composite(function, samples=[at(4, positive())])(lambda n, d=1.0, *, xp=None, device=None: twin(n, d))


_shift(fft.fftshift, np.fft.fftshift)
_shift(fft.ifftshift, np.fft.ifftshift)
_frequencies(fft.fftfreq, np.fft.fftfreq)
_frequencies(fft.rfftfreq, np.fft.rfftfreq)

# Cosine and sine transforms

_DUAL = (0, 1, 3, 2, 4)  # By type, which counts from one.


def _trigonometric(x: Any, name: str, type: int, axis: int, norm: Any, orthogonal: bool) -> Any:
    return getattr(fft, name)(x, type, None, axis, norm, orthogonalize=orthogonal)


def _end_weights(d: Any, name: str, type: int, axis: int) -> Any:
    """Two for each input that a transform counts once while it counts the others twice."""
    weights, type = np.ones(d.shape[axis], d.dtype), _DUAL[type] if name.startswith("i") else type
    if type == 3:
        weights[0 if name.endswith("dct") else -1] = 2
    elif type == 1 and name.endswith("dct"):
        weights[[0, -1]] = 2
    return weights.reshape((-1,) + (1,) * (d.ndim - 1 - axis % d.ndim))


def _transposed(name: Any, type: Any, axis: Any, norm: Any, orthogonal: Any, dout: Any) -> Any:
    if orthogonal:
        return _trigonometric(dout, name, _DUAL[type], axis, norm, True)
    weighted = times(dout, _end_weights(dout, name, _DUAL[type], axis))
    return _trigonometric(weighted, name, _DUAL[type], axis, norm, False) / _end_weights(dout, name, type, axis)


constant(_end_weights)
linear(
    _trigonometric,
    "x, name, type, axis, norm, orthogonal",
    {"x": _transposed},
    fixed=("type",),
    samples=[at(real(3), "dct", 2, 0, None, False)],
)


def _cosine_or_sine(name: str) -> None:
    @overwriting(
        getattr(fft, name),
        samples=[
            *[at(real(4, 2), type, None, 0, norm) for type in (1, 2, 3, 4) for norm in (None, "ortho")],
            at(real(3), n=5, norm="forward", orthogonalize=True),
            at(real(3), 3, norm="ortho", orthogonalize=False),
        ],
    )
    def along_axis(
        x: Any,
        type: Any = 2,
        n: Any = None,
        axis: Any = -1,
        norm: Any = None,
        overwrite_x: Any = False,
        workers: Any = None,
        orthogonalize: Any = None,
    ) -> Any:
        axis = normalize_axis_index(axis, np.ndim(x))
        x = np.asarray(x) if n is None else resized(np.asarray(x), n, axis)
        if orthogonalize is None or np.iscomplexobj(x):  # SciPy ignores the option for complex input.
            orthogonalize = norm == "ortho"
        return _trigonometric(x, name, type, axis, norm, orthogonalize)

    @overwriting(getattr(fft, f"{name}n"), samples=[at(real(2, 3)), at(real(2, 3), 1, 4, 0, "ortho")])
    def over_axes(
        x: Any,
        type: Any = 2,
        s: Any = None,
        axes: Any = None,
        norm: Any = None,
        overwrite_x: Any = False,
        workers: Any = None,
        orthogonalize: Any = None,
    ) -> Any:
        lengths, axes = lengths_and_axes(np.shape(x), _as_tuple(s), _as_tuple(axes))
        return along_each(
            lambda y, n, axis, norm: along_axis(y, type, n, axis, norm, False, None, orthogonalize),
            x,
            lengths,
            axes,
            norm,
        )


for _name in ("dct", "idct", "dst", "idst"):
    _cosine_or_sine(_name)
