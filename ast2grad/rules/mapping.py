"""Functions that call the user's function for each element, row or point."""

import math
from typing import Any

import numpy as np

from .constants import slice_bounds
from .registry import composite, followed
from .samples import at, positive, real


def _row(rows: Any, k: int) -> Any:
    if rows.ndim == 1:
        return rows
    return rows[k] if rows.ndim == 2 else rows[np.unravel_index(k, rows.shape[:-1])]


@composite(
    np.apply_along_axis,
    samples=[at(np.sum, 0, real(2, 3)), at(np.outer, 1, real(2, 2, 2), real(3)), at(np.cumsum, -1, real(3))],
)
def _apply_along_axis(func1d: Any, axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    rows = np.moveaxis(np.asarray(arr), axis, -1)
    if 0 in rows.shape[:-1]:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    # Each result is copied at once, since the function may reuse its array.
    results = [np.array(func1d(_row(rows, k), *args, **kwargs)) for k in range(math.prod(rows.shape[:-1]))]
    first, start = results[0], axis % rows.ndim
    stacked = np.reshape(np.array(results, first.dtype), rows.shape[:-1] + first.shape)
    return np.moveaxis(stacked, tuple(range(-first.ndim, 0)), tuple(range(start, start + first.ndim)))


followed(np.apply_over_axes, samples=[at(np.sum, real(2, 3, 2), [0, 2])])


@composite(np.fromfunction, samples=[at(np.average, (2,), weights=positive(2))])
def _fromfunction(function: Any, shape: Any, *, dtype: Any = float, like: Any = None, **kwargs: Any) -> Any:
    grids = np.indices(shape, dtype)
    return function(*[grids[k] for k in range(len(shape))], **kwargs)


def _spacing(start: Any, stop: Any, step: Any) -> tuple[Any, Any, Any]:
    """The first point of a grid's axis, the step, and the number of points. An imaginary step gives that number."""
    start, step = 0 if start is None else start, 1 if step is None else step
    if not np.iscomplexobj(step):
        return start, step, math.ceil((stop - start) / step)
    count = int(abs(step))
    return start, (stop - start) / max(count - 1, 1), count


@composite(
    type(np.mgrid).__getitem__,
    samples=[
        at(np.mgrid, (slice(real(), real(), 3j), slice(0, 2))),
        at(np.ogrid, (slice(real(), 4), slice(real(), 2.0, 2j))),
        at(np.ogrid, slice(real(), 4, positive())),
    ],
)
def _grid(self: Any, key: Any) -> Any:
    parts = [slice_bounds(part) for part in ((key,) if isinstance(key, slice) else key)]
    if isinstance(key, slice) and not np.iscomplexobj(parts[0][2]):
        start, stop, step = parts[0]
        return np.arange(0 if start is None else start, stop, step)
    axes = [_spacing(*part) for part in parts]
    dtype = np.result_type(0, *[part[1] for part in parts], *[number for axis in axes for number in axis[:2]])
    lines = [np.arange(count, dtype=dtype) * step + start for start, step, count in axes]
    if isinstance(key, slice):
        return lines[0]
    grids = np.meshgrid(*lines, indexing="ij", sparse=self.sparse, copy=False)
    return grids if self.sparse else np.array(grids)


@composite(
    np.vectorize.__call__,
    samples=[
        at(np.vectorize(max), real(2, 1), real(3)),
        at(np.vectorize(divmod, otypes="dd"), real(2), positive()),
        at(np.vectorize(np.average, excluded={0, "weights"}), real(2), weights=positive(2)),
        at(np.vectorize(np.dot, signature="(m,n),(n)->(m)"), real(2, 3), real(2, 3)),
    ],
)
def _vectorized(self: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not callable(self.pyfunc):  # It was made with keywords alone, and is now used as a decorator.
        return np.vectorize(args[0], self.otypes, self.__doc__, self.excluded, self.cache, self.signature)
    given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
    keys = [key for key in given if key not in self.excluded]

    def call(*values: Any) -> Any:
        changed = {**given, **dict(zip(keys, values))}
        return self.pyfunc(*[changed[k] for k in range(len(args))], **{name: changed[name] for name in kwargs})

    if not keys:
        return call()
    arrays = [np.asarray(given[key]) for key in keys]
    if self.signature is not None:
        return self._vectorize_call_with_signature(call, arrays)
    return _for_each_element(call, np.broadcast_arrays(*arrays), self.otypes, self.cache)


def _for_each_element(call: Any, arrays: Any, otypes: Any, cache: bool) -> Any:
    columns, results = tuple(array.ravel().tolist() for array in arrays), []
    if otypes is None:
        if len(columns[0]) == 0:
            raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
        # NumPy makes a trial call to learn the types, whose side effects count too.
        trial = call(*[array.ravel()[0] for array in arrays])
        otypes = [np.asarray(part).dtype.char for part in (trial if isinstance(trial, tuple) else (trial,))]
        if cache:
            results.append(trial)
    for k in range(len(results), len(columns[0])):
        results.append(call(*[column[k] for column in columns]))
    if len(otypes) == 1:
        return np.array(results, otypes[0]).reshape(arrays[0].shape)
    parts = [np.array([result[k] for result in results], otype) for k, otype in enumerate(otypes)]
    return tuple(part.reshape(arrays[0].shape) for part in parts)
