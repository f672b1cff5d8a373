"""Sums, means, products and extremes along axes."""

from typing import Any

import numpy as np

from .. import runtime
from ..runtime import times
from .axes import kept_shape, merged_in_front, reduced_axes, to_front, with_axes
from .registry import Aliasing, composite, define, linear
from .results import reshaped
from .samples import at, complex_, real
from .scans import products_before

ALONG_AXES = [
    at(real(4)),
    at(real(2, 3), 0),
    at(real(2, 3), axis=-1, keepdims=True),
    at(real(2, 3, 2), axis=(0, -1)),
    at(real()),
]
_MASK = [[True, False, True], [False, True, True]]
MASKED = [at(real(2, 3), where=_MASK), at(real(2, 3), 1, keepdims=True, where=_MASK[0])]
_STARTED = [at(real(2, 3), 1, initial=real()), at(real(2, 3), keepdims=True, initial=real(), where=_MASK)]
_REDUCTION = "a, axis=None, dtype=None, *, keepdims=False"

# Sums and means


def _sum(a: Any, axis: Any, keepdims: Any, dout: Any) -> Any:
    return dout if np.ndim(a) == 0 else np.broadcast_to(with_axes(dout, axis, keepdims), np.shape(a))


def _mean(a: Any, axis: Any, keepdims: Any, dout: Any) -> Any:
    return _sum(a, axis, keepdims, dout / max(np.size(a) // max(np.size(dout), 1), 1))


def masked(a: Any, where: Any, filler: Any) -> Any:
    return a if where is True else np.where(np.broadcast_to(where, np.shape(a)), a, filler)


def count(a: Any, axis: Any, keepdims: Any, where: Any, like: Any) -> Any:
    """How many elements a reduction takes in, in the precision of `like`."""
    return np.sum(np.broadcast_to(where, np.shape(a)), axis, np.real(like).dtype, keepdims=keepdims)


def _sum_in_general(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, initial: Any = None, where: Any = True
) -> Any:
    total = np.sum(masked(a, where, 0), axis, dtype, keepdims=keepdims)
    return total if initial is None else total + np.asarray(initial, total.dtype)


def _mean_in_general(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = True) -> Any:
    total = np.sum(masked(a, where, 0), axis, dtype, keepdims=keepdims)
    return total / count(a, axis, keepdims, where, total)


linear(
    (np.sum, np.ndarray.sum),
    _REDUCTION,
    {"a": _sum},
    otherwise=_sum_in_general,
    samples=[*ALONG_AXES, *MASKED, *_STARTED, at(complex_(3)), at(real(0, 2), 0)],
)
linear((np.mean, np.ndarray.mean), _REDUCTION, {"a": _mean}, otherwise=_mean_in_general, samples=ALONG_AXES + MASKED)

# Products


def _other_rows(rows: Any, product: Any) -> Any:
    """For each row, the product of the rest. Nothing is divided out if it can be helped, so that zeros are right."""
    after = products_before(rows[::-1])[::-1]
    others = times(products_before(rows), after)
    if len(rows) > 2:
        # Taken from the far end, a product can leave the range although NumPy's, from the near end, did not.
        is_lost = ((after[0] == 0) | (abs(after[0]) == np.inf)) & (product != 0) & (abs(product) < np.inf)
        if is_lost if np.ndim(rows) == 1 else is_lost.any():
            others = np.where(is_lost, product / np.where(is_lost, rows, 1), others).astype(others.dtype)
    return others


def _other_factors(a: Any, axis: Any, out: Any) -> Any:
    if np.ndim(a) == 0:
        return 1.0
    if np.ndim(a) == 1 and axis != ():
        return _other_rows(a, out[0] if np.ndim(out) else out)
    axes = reduced_axes(a, axis)
    rows = merged_in_front(a, axes)
    others = _other_rows(rows, np.reshape(out, np.shape(rows)[1:]))
    return np.moveaxis(np.reshape(others, np.shape(to_front(a, axes))), tuple(range(len(axes))), axes)


def _prod_in_general(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, initial: Any = None, where: Any = True
) -> Any:
    product = np.prod(masked(a, where, 1), axis, dtype, keepdims=keepdims)
    return product if initial is None else product * np.asarray(initial, product.dtype)


define(
    (np.prod, np.ndarray.prod),
    _REDUCTION,
    {"a": lambda a, axis, keepdims, out, dout: times(with_axes(dout, axis, keepdims), _other_factors(a, axis, out))},
    tangents={
        "a": lambda a, axis, keepdims, out, tangent: np.sum(
            times(tangent, _other_factors(a, axis, out)), axis, keepdims=keepdims
        )
    },
    otherwise=_prod_in_general,
    samples=[*ALONG_AXES, *MASKED, *_STARTED, at(complex_(3)), at(real(0, 2), 0)],
)

# Extremes


def _winners(a: Any, axis: Any, keepdims: Any, out: Any) -> Any:
    """The share of each element in a maximum or minimum. Ties share equally, and a NaN always wins."""
    hits = np.equal(a, with_axes(out, axis, keepdims)) | np.isnan(a)
    return hits / np.sum(hits, axis=axis, keepdims=True)


def _extreme_in_general(extreme: Any) -> Any:
    def general(a: Any, axis: Any = None, *, keepdims: Any = False, initial: Any = None, where: Any = True) -> Any:
        if initial is None:
            if where is not True:
                raise ValueError("this reduction has no identity, so to use a where mask one has to specify 'initial'")
            return extreme(a, axis, keepdims=keepdims)
        a = np.asarray(a)
        axes, initial = reduced_axes(a, axis), np.asarray(initial, a.dtype)
        rows = merged_in_front(masked(a, where, initial), axes)
        result = extreme(np.concatenate((np.broadcast_to(initial, (1,) + rows.shape[1:]), rows)), 0)
        return np.reshape(result, kept_shape(a, axes)) if keepdims else result

    return general


for _functions in [(np.max, np.amax, np.ndarray.max), (np.min, np.amin, np.ndarray.min)]:
    define(
        _functions,
        "a, axis=None, *, keepdims=False",
        {
            "a": lambda a, axis, keepdims, out, dout: times(
                with_axes(dout, axis, keepdims), _winners(a, axis, keepdims, out)
            )
        },
        tangents={
            "a": lambda a, axis, keepdims, out, tangent: np.sum(
                times(tangent, _winners(a, axis, keepdims, out)), axis=axis, keepdims=keepdims
            )
        },
        otherwise=_extreme_in_general(_functions[0]),
        samples=[*ALONG_AXES, *_STARTED, at(real(0), initial=real())],
    )


@composite(np.ptp, samples=ALONG_AXES)
def _ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


def _unbroadcast(d: Any, shape: Any, dout: Any) -> Any:
    if len(shape) > np.ndim(d):
        dout = np.reshape(dout, shape[len(shape) - np.ndim(d) :])
    return np.broadcast_to(dout, np.shape(d))


linear(
    runtime.unbroadcast,
    "d, shape",
    {"d": _unbroadcast},
    aliasing=Aliasing.MAYBE,
    typed_as=lambda d, shape: reshaped(d, shape) if shape else np.sum(d),
    samples=[at(real(2, 3), (3,)), at(real(2, 3), (2, 1)), at(real(3), (1, 3)), at(real(3), ())],
)
linear(
    runtime.sum_of_products,
    "a, b",
    {"a": lambda b, dout: times(dout, b), "b": lambda a, dout: times(dout, a)},
    samples=[at(real(2, 3), real(2, 3))],
)
