"""Making, copying and converting arrays and numbers."""

import enum
import itertools
from typing import Any

import numpy as np

from ..runtime import times, unbroadcast
from ..support import trees
from .registry import Aliasing, Composite, composite, define, followed, linear, register
from .results import array_of
from .samples import at, positive, real

_COPIES = [at(real(2, 3))]


def _array_by_options(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", subok: Any = False, ndmin: Any = 0
) -> Any:
    always = (copy.value if isinstance(copy, enum.Enum) else copy) in (True, 1)  # SciPy passes NumPy's enumeration.
    array = np.array(object, dtype, order=order) if always else np.asarray(object, dtype, order)
    if always and array.ndim == 0 < ndmin:
        return np.full((1,) * ndmin, array)  # A write to a view of an array of no dimensions would not compile.
    return array[(None,) * (ndmin - array.ndim)] if array.ndim < ndmin else array


def _nested_rank(nest: Any) -> int:
    if not isinstance(nest, (tuple, list)):
        return int(np.ndim(nest))
    return 1 + _nested_rank(nest[0]) if nest else 1


def _type_of_array(object: Any, dtype: Any = None, *, order: Any = "K") -> Any:
    """An array among rows that are written out has their length, which its stand-in need not."""
    numbers = [leaf.flat[0] if isinstance(leaf, np.ndarray) else leaf for leaf in trees.leaves(object)]
    return array_of(np.array(numbers, dtype).dtype, _nested_rank(object))


linear(
    np.array,
    "object, dtype=None, *, order='K'",
    {"object": lambda dout: dout},
    otherwise=_array_by_options,
    typed_as=_type_of_array,
    samples=[at(real(3)), at([[real(), 1.0], real(2)], float), at(real(2), ndmin=2), at(real(2), copy=None)],
)
linear(
    (np.asarray, np.asanyarray),
    "a, dtype=None, order=None",
    {"a": lambda dout: dout},
    aliasing=Aliasing.MAYBE,
    otherwise=lambda a, dtype=None, order=None, *, copy=None: _array_by_options(a, dtype, copy=copy, order=order),
    samples=[at(real(3)), at([real(), real()], dtype=float), at(real(3), copy=True)],
)
linear(
    (np.ascontiguousarray, np.asfortranarray),
    "a, dtype=None",
    {"a": lambda a, dout: dout[0] if np.ndim(a) == 0 else dout},
    aliasing=Aliasing.MAYBE,
    samples=[at(real(2, 3)), at(real()), at([real(), 1.0], complex)],
)
followed(np.asarray_chkfinite, samples=_COPIES)
followed(np.require, samples=[at(real(2, 3), float, ["F", "W"]), at(real(2))])
followed(np.astype, samples=[at(real(2), complex), at(real(2), float, copy=False)])


@composite(np.ndarray.to_device, samples=[at(real(2), "cpu")])
def _to_device(a: Any, device: Any, /) -> Any:
    np.empty(0, device=device)  # NumPy rejects any device but the CPU.
    return a


linear(np.copy, "a, order='K', subok=False", {"a": lambda dout: dout}, samples=_COPIES)
linear(np.ndarray.copy, "a, order='C'", {"a": lambda dout: dout}, samples=_COPIES)
linear(
    np.ndarray.astype,
    "a, dtype, order='K', casting='unsafe'",
    {"a": lambda dout: dout},
    otherwise=lambda a, dtype, order="K", casting="unsafe", subok=True, copy=True: (
        a.astype(dtype, order, casting) if copy or a.dtype != dtype else np.asarray(a, order=order)
    ),
    samples=[at(real(3), float), at(real(3), complex), at(real(3), float, copy=False)],
)
linear(float, "x", {"x": lambda x, dout: _as_single_element(x, dout)}, samples=[at(real())])
linear(
    np.ndarray.item,
    "x",
    {"x": lambda x, dout: _as_single_element(x, dout)},
    otherwise=lambda x, *index: (np.ravel(x)[index[0]] if np.ndim(index[0]) + len(index) == 1 else x[index]).item(),
    typed_as=lambda x: x.flat[0].item(),
    samples=[at(real(1, 1)), at(real(2, 3), 4), at(real(2, 3), 1, 2)],
)
linear(
    (np.float16, np.float32, np.float64, np.longdouble, np.complex64, np.complex128, np.clongdouble),
    "x",
    {"x": lambda dout: dout},
    aliasing=Aliasing.MAYBE,
    samples=[at(real()), at(real(2))],
)


def _as_single_element(x: Any, dout: Any) -> Any:
    return dout if np.ndim(x) == 0 else np.reshape(dout, np.shape(x))


@composite(np.ndarray.tolist, samples=[at(real(2, 2))])
def _tolist(a: Any) -> Any:
    if a.ndim == 1 and a.dtype.kind != "f":
        return [a[k : k + 1].item() for k in range(len(a))]
    return a.item() if a.ndim == 0 else [row.tolist() for row in a]


@composite(np.full, samples=[at((2, 3), real()), at((2, 3), real(3), float)])
def _full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    filled = np.empty(shape, np.asarray(fill_value).dtype if dtype is None else dtype, order)
    filled[...] = fill_value
    return filled


@composite(np.full_like, samples=[at(real(2, 3), real())])
def _full_like(a: Any, fill_value: Any, *args: Any, **kwargs: Any) -> Any:
    filled = np.empty_like(a, *args, **kwargs)
    filled[...] = fill_value
    return filled


@composite(np.fromiter, samples=[at([real(), real()], float), at([real(), real(), real()], complex, count=2)])
def _fromiter(iter: Any, dtype: Any, count: Any = -1) -> Any:
    items = list(iter if count < 0 else itertools.islice(iter, count))
    is_plain = np.dtype(dtype).base.kind in "fc" and len(items) > 0 and len(items) >= count
    return np.array(items, np.dtype(dtype).base) if is_plain else _collected(items, dtype, count)


def _collected(items: Any, dtype: Any, count: Any) -> Any:
    if len(items) < count:
        raise ValueError(f"iterator too short: Expected {count} but iterator had only {len(items)} items.")
    array = np.empty(len(items), dtype)
    for k, item in enumerate(items):
        array[k] = item
    return array


def _ndarray(shape: Any, dtype: Any = float, *, order: Any = None) -> Any:
    """With a buffer it is a view, whose derivative is the same view and needs no rule."""
    return np.empty(shape, dtype) if order is None else np.empty(shape, dtype, order)


register(np.ndarray, Composite(_ndarray, internal=True))

# Ranges

# Given one argument, `arange` takes it as the end, which decides only how many values there are.
define(
    np.arange,
    "start, stop=None, step=None, dtype=None",
    {
        "start": lambda stop, dout: 0.0 if stop is None else np.sum(dout),
        "step": lambda dout: np.sum(times(dout, np.arange(len(dout)))),
    },
    tangents={
        "start": lambda stop, out, tangent: np.full(len(out), 0.0 if stop is None else tangent),
        "step": lambda out, tangent: times(tangent, np.arange(len(out))),
    },
    steps=("stop",),
    otherwise=lambda start=0, stop=None, step=None, dtype=None, *, device=None: np.arange(
        start, stop, step, dtype=dtype
    ),
    samples=[
        at(real(), real(low=3, high=4), positive()),
        at(real(), 4),
        at(real(low=2, high=4)),
        at(3, step=positive()),
        at(stop=3, step=positive()),
    ],
)


def _fractions(num: Any, endpoint: Any, points: Any) -> Any:
    """How far along each point of a `linspace` lies, shaped to broadcast against the points."""
    return np.linspace(0.0, 1.0, num, endpoint)[(slice(None),) + (None,) * (np.ndim(points) - 1)]


def _linspace_in_general(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    retstep: Any = False,
    dtype: Any = None,
    axis: Any = 0,
    *,
    device: Any = None,
) -> Any:
    points = np.moveaxis(np.linspace(start, stop, num, endpoint), 0, axis)
    if dtype is not None:
        points = (np.floor(points) if np.issubdtype(dtype, np.integer) else points).astype(dtype)
    gaps = num - 1 if endpoint else num
    return (points, np.subtract(stop, start) / gaps if gaps > 0 else np.nan) if retstep else points


def _linspace_end(end: Any, weights: Any, dout: Any) -> Any:
    return unbroadcast(np.sum(times(dout, weights), 0), np.shape(end))


define(
    np.linspace,
    "start, stop, num=50, endpoint=True",
    {
        "start": lambda start, num, endpoint, dout: _linspace_end(start, 1.0 - _fractions(num, endpoint, dout), dout),
        "stop": lambda stop, num, endpoint, dout: _linspace_end(stop, _fractions(num, endpoint, dout), dout),
    },
    tangents={
        "start": lambda stop, num, endpoint, tangent: np.linspace(tangent, np.zeros(np.shape(stop)), num, endpoint),
        "stop": lambda start, num, endpoint, tangent: np.linspace(np.zeros(np.shape(start)), tangent, num, endpoint),
    },
    otherwise=_linspace_in_general,
    samples=[
        at(real(), real(), 4),
        at(real(2), real(), 3, endpoint=False),
        at(real(), real(), 1),
        at(real(2), real(2), 3, retstep=True, axis=1),
    ],
)
followed(np.logspace, samples=[at(real(), real(), 3), at(real(2), real(), 3, False, positive(), axis=-1)])
followed(np.geomspace, samples=[at(positive(), positive(), 4), at(real(2, low=-3, high=-1), -0.5, 3, False)])
