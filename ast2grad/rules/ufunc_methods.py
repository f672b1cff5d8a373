"""`reduce`, `accumulate`, `reduceat`, `outer` and `at`, for every ufunc that has a record."""

from typing import Any

import numpy as np

from ..marks import stop_gradient
from ..runtime import gap
from . import constants, elementwise  # noqa: F401  (their records say which ufuncs get methods)
from .axes import along, kept_shape, merged_in_front, places, reduced_axes
from .nans import nan_extreme
from .registry import Constant, composite, constant, lookup, unsupported
from .results import array_of
from .samples import at, positive, real, unit

_REDUCTIONS: dict[Any, Any] = {np.add: np.sum, np.multiply: np.prod, np.maximum: np.max, np.minimum: np.min}
_SCANS: dict[Any, Any] = {np.add: np.cumsum, np.multiply: np.cumprod}
_REORDERABLE = (*_REDUCTIONS, np.fmax, np.fmin, np.logaddexp, np.logaddexp2, np.hypot)


def _converted(ufunc: Any, array: Any, dtype: Any) -> Any:
    """`array` in the type of the running result."""
    array = np.asarray(array)
    return np.asarray(
        array, ufunc(np.empty(0, array.dtype), np.empty(0, array.dtype)).dtype if dtype is None else dtype
    )


def _by_halving(ufunc: Any) -> Any:
    def pool(rows: Any) -> Any:
        top = stop_gradient(np.max(rows, 0))  # Beside it, partial results would round and get the wrong shares.
        rows = gap(rows, top)
        while len(rows) > 1:
            half = len(rows) // 2
            rows = np.concatenate((ufunc(rows[:half], rows[half : 2 * half]), rows[2 * half :]))
        return top + rows[0]

    return pool


def _length(rows: Any) -> Any:
    """Folding `hypot` would pass through its kink at leading zeros, and lose second derivatives."""
    exponent = np.frexp(np.max(np.abs(rows), 0))[1]
    return np.ldexp(np.sqrt(np.sum(np.square(np.ldexp(rows, -exponent)), 0)), exponent)


_POOLS = {np.logaddexp: _by_halving(np.logaddexp), np.logaddexp2: _by_halving(np.logaddexp2), np.hypot: _length}


def _reduce(ufunc: Any) -> Any:
    reduction, pool = _REDUCTIONS.get(ufunc), _POOLS.get(ufunc)

    def by_function(array: Any, axis: Any = 0, dtype: Any = None, **options: Any) -> Any:
        return reduction(array if dtype is None else np.asarray(array, dtype), axis, **options)  # type: ignore[misc]

    def by_folding(
        array: Any, axis: Any = 0, dtype: Any = None, *, keepdims: Any = False, initial: Any = None, where: Any = True
    ) -> Any:
        array = _converted(ufunc, array, dtype)
        axes = reduced_axes(array, axis) if array.ndim else ()
        if len(axes) > 1 and ufunc not in _REORDERABLE:
            raise ValueError(f"reduction operation '{ufunc.__name__}' is not reorderable")
        rows = merged_in_front(array, axes)
        initial = ufunc.identity if initial is None else initial
        if initial is None and (where is not True or len(rows) == 0):
            raise ValueError(f"reduction operation '{ufunc.__name__}' has no identity, so it needs 'initial'")
        masks = merged_in_front(np.broadcast_to(where, array.shape), axes)
        if pool is not None:
            kept = rows if where is True else np.where(masks, rows, ufunc.identity)
            total = pool(np.concatenate((np.full((1,) + rows.shape[1:], initial, array.dtype), kept)))
            return np.reshape(total, kept_shape(array, axes))[()] if keepdims else total
        total = np.array(rows[0]) if initial is None else np.full(rows.shape[1:], initial, array.dtype)
        for k in range(1 if initial is None else 0, len(rows)):
            total = ufunc(total, rows[k]) if where is True else np.where(masks[k], ufunc(total, rows[k]), total)
        return np.reshape(total, kept_shape(array, axes))[()] if keepdims else total[()]

    def skipping_nans(array: Any, axis: Any = 0, dtype: Any = None, **options: Any) -> Any:
        return nan_extreme(ufunc is np.fmax, np.asarray(array, dtype), axis, **options)

    return by_function if reduction else skipping_nans if ufunc in (np.fmax, np.fmin) else by_folding


def _accumulate(ufunc: Any) -> Any:
    scan = _SCANS.get(ufunc)

    def by_function(array: Any, axis: Any = 0, dtype: Any = None) -> Any:
        return scan(array, axis, dtype)  # type: ignore[misc]

    def by_doubling(array: Any, axis: Any = 0, dtype: Any = None) -> Any:
        rows, reach = np.array(np.swapaxes(_converted(ufunc, array, dtype), 0, axis)), 1
        while reach < len(rows):
            rows = np.concatenate((rows[:reach], ufunc(rows[:-reach], rows[reach:])))
            reach = 2 * reach
        return np.swapaxes(rows, 0, axis)

    def by_folding(array: Any, axis: Any = 0, dtype: Any = None) -> Any:
        rows = np.array(np.swapaxes(_converted(ufunc, array, dtype), 0, axis))
        for k in range(1, len(rows)):
            rows[k] = ufunc(rows[k - 1], rows[k])
        return np.swapaxes(rows, 0, axis)

    return by_function if scan else by_doubling if ufunc in _REORDERABLE else by_folding


def _run_ends(length: int, indices: Any) -> Any:
    """NumPy checks the indices, and shows where each run stops."""
    return np.maximum.reduceat(np.arange(length), indices) + 1


constant(_run_ends, typed_as=lambda length, indices: array_of(np.intp, 1))


def _reduceat(ufunc: Any) -> Any:
    def reduceat(array: Any, indices: Any, axis: Any = 0, dtype: Any = None) -> Any:
        array = _converted(ufunc, array, dtype)
        starts, ends = np.asarray(indices, np.intp), _run_ends(array.shape[axis], indices)
        totals = [_reduce_run(ufunc, array[along(array, axis, slice(*run))], axis) for run in zip(starts, ends)]
        return np.concatenate(totals, axis) if totals else array[along(array, axis, slice(0))].copy()

    return reduceat


def _reduce_run(ufunc: Any, run: Any, axis: Any) -> Any:
    return run if run.shape[axis] == 1 else ufunc.reduce(run, axis, keepdims=True)


def _outer(ufunc: Any) -> Any:
    def outer(a: Any, b: Any, /, **options: Any) -> Any:
        return ufunc(np.asarray(a)[(...,) + (None,) * np.ndim(b)], np.asarray(b), **options)

    return outer


def _rounds(targets: Any) -> tuple[Any, Any]:
    """The positions in `targets`, in groups without repeats, and the groups' bounds. Repeats keep their order."""
    order = np.argsort(targets, kind="stable")
    turn = np.arange(len(targets)) - np.searchsorted(targets[order], targets[order])
    return order[np.argsort(turn, kind="stable")], np.cumsum([0, *np.bincount(turn)])


constant(_rounds)


def _at(ufunc: Any) -> Any:
    def apply_at(a: Any, indices: Any, /, *operands: Any) -> None:
        targets = places(a)[indices]
        values = [np.broadcast_to(operand, np.shape(targets)).flatten() for operand in operands]
        targets = np.ravel(targets)
        order, bounds = _rounds(targets)
        for k in range(1, len(bounds)):
            group = order[bounds[k - 1] : bounds[k]]
            index = np.unravel_index(targets[group], a.shape)
            a[index] = ufunc(a[index], *[value[group] for value in values])

    return apply_at


_REDUCE = [
    at(positive(3)),
    at(positive(2, 3), -1, keepdims=True),
    at(positive(3, 2), initial=positive(), where=[True, False]),
]
_ACCUMULATE = [at(positive(3)), at(positive(2, 3), 1)]
_REDUCEAT = [at(positive(5), [0, 2, 1, 3]), at(positive(2, 3), [0, 2], 1)]
_OUTER = [at(positive(2), positive(2, 2)), at(positive(), positive(2))]


def _register(ufunc: Any) -> None:
    record = lookup(ufunc)
    if (
        record is None
        or ufunc.signature
        or ufunc.nout != 1
        or not any(t.startswith("d" * ufunc.nin) for t in ufunc.types)
    ):
        return
    if ufunc not in (np.add, np.subtract):  # Adding at an index is a write of the language's own.
        domain = real(3, low=1.2, high=2) if ufunc is np.arccosh else unit(3)
        sample = at(domain, [0, 2]) if ufunc.nin == 1 else at(positive(3), [0, 2, 0], positive(3))
        composite(ufunc.at, writes=True, samples=[sample])(_at(ufunc))
    if ufunc.nin != 2:
        return
    if "dd->d" not in ufunc.types:
        if isinstance(record, Constant):
            constant(ufunc.reduce, ufunc.accumulate, ufunc.reduceat, ufunc.outer)
        return
    all_axes = [at(positive(2, 2), None)] if ufunc in _REORDERABLE else []
    if ufunc in (np.power, np.arctan2):
        unsupported(ufunc.reduce, ufunc.reduceat, reason="NumPy's own result depends on the processor")
    else:
        composite(ufunc.reduce, samples=_REDUCE + all_axes, costly=ufunc not in _REDUCTIONS)(_reduce(ufunc))
        composite(ufunc.reduceat, samples=_REDUCEAT, costly=True)(_reduceat(ufunc))
    composite(ufunc.accumulate, samples=_ACCUMULATE, costly=ufunc not in _SCANS)(_accumulate(ufunc))
    composite(ufunc.outer, samples=_OUTER)(_outer(ufunc))


for _ufunc in dict.fromkeys(member for member in vars(np).values() if isinstance(member, np.ufunc)):
    _register(_ufunc)
