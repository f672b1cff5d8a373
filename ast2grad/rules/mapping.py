"""Functions that call the user's function for each element, row or point."""

from typing import Any

import numpy as np

from .registry import composite, followed
from .samples import at, positive, real


@composite(
    np.apply_along_axis,
    samples=[at(np.sum, 0, real(2, 3)), at(np.outer, 1, real(2, 2, 2), real(3)), at(np.cumsum, -1, real(3))],
)
def _apply_along_axis(func1d: Any, axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    rows = np.moveaxis(np.asarray(arr), axis, -1)
    if 0 in rows.shape[:-1]:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    # Each result is copied at once, since the function may reuse its array.
    results = [np.array(func1d(rows[index], *args, **kwargs)) for index in np.ndindex(rows.shape[:-1])]
    first, start = results[0], axis % rows.ndim
    stacked = np.reshape(np.array(results, first.dtype), rows.shape[:-1] + first.shape)
    return np.moveaxis(stacked, tuple(range(-first.ndim, 0)), tuple(range(start, start + first.ndim)))


followed(np.apply_over_axes, samples=[at(np.sum, real(2, 3, 2), [0, 2])])
followed(np.fromfunction, samples=[at(np.average, (2,), weights=positive(2))])
followed(
    type(np.mgrid).__getitem__,
    samples=[at(np.mgrid, (slice(real(), real(), 3j), slice(0, 2))), at(np.ogrid, slice(real(), 4, positive()))],
)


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
    points, results = list(zip(*[array.ravel().tolist() for array in arrays])), []
    if otypes is None:
        if not points:
            raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
        # NumPy makes a trial call to learn the types, whose side effects count too.
        trial = call(*[array.ravel()[0] for array in arrays])
        otypes = [np.asarray(part).dtype.char for part in (trial if isinstance(trial, tuple) else (trial,))]
        results = [trial] if cache else []
    results += [call(*point) for point in points[len(results) :]]
    columns = [results] if len(otypes) == 1 else [[result[k] for result in results] for k in range(len(otypes))]
    outputs = tuple(np.array(column, otype).reshape(arrays[0].shape) for column, otype in zip(columns, otypes))
    return outputs[0] if len(otypes) == 1 else outputs
