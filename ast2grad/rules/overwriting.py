"""Options such as `overwrite_a`, which let a function work in the memory of an argument.

Whether it does depends on layouts, dtypes and versions, so the function itself is run to find out. A result that it
leaves in an argument has its derivative there. Whatever else it leaves has the right value and no derivative.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .registry import Composite, F, Function, constant, register, unsupported
from .samples import Sample


def _rehearse(function: Function, args: Any, options: Any, arrays: list[np.ndarray]) -> tuple[Any, list[Any]]:
    """Make the call and undo its writes. Gives its result, and what it left in each array that it wrote to."""
    originals = [array.copy() for array in arrays]
    try:
        found = function(*args, **options)
        left = [array.copy() for array in arrays]
        is_written = [new.tobytes() != old.tobytes() for new, old in zip(left, originals)]
        _restore(arrays, originals)
        if not all(is_written):
            is_written = np.logical_or(is_written, _written_nearby(function, args, options, arrays)).tolist()
    finally:
        _restore(arrays, originals)
    return found, [new if written else None for new, written in zip(left, is_written)]


def _written_nearby(function: Function, args: Any, options: Any, arrays: list[np.ndarray]) -> list[bool]:
    """A write may change the derivative and not the value, as in factorising the identity. It shows at other values."""
    rng = np.random.default_rng(0)
    for array in arrays:
        if array.flags.writeable and array.dtype.kind in "fc":
            size = np.max(np.abs(array), initial=0, where=np.isfinite(array)) or 1.0
            array += 8 * np.finfo(array.dtype).eps * size * rng.uniform(1, 2, array.shape)
    before = [array.tobytes() for array in arrays]
    try:
        function(*args, **options)
    except np.linalg.LinAlgError:
        return [array.flags.writeable for array in arrays]
    return [array.tobytes() != old for array, old in zip(arrays, before)]


def _restore(arrays: list[np.ndarray], originals: list[np.ndarray]) -> None:
    for array, original in zip(arrays, originals):
        if array.tobytes() != original.tobytes():
            array[...] = original


def _fills(result: Any, array: np.ndarray) -> bool:
    """Whether `result` is all of `array`'s memory, and can be written. SciPy may give a read-only view."""
    if not isinstance(result, np.ndarray) or result.nbytes != array.nbytes or not np.shares_memory(result, array):
        return False
    return result.flags.writeable or (result.shape, result.strides) == (array.shape, array.strides)


def overwritten_argument(contents: np.ndarray, sources: list[np.ndarray]) -> np.ndarray:
    return contents.copy()


constant(_rehearse, _fills, static=False)
unsupported(overwritten_argument, reason="an overwrite option made it scratch space; drop the option")


def _in_place(function: Function, implementation: Function, args: Any, options: Any) -> Any:
    result = implementation(*args, **options)
    arrays = [x for x in (*args, *options.values()) if isinstance(x, np.ndarray)]
    found, left = _rehearse(function, args, options, arrays)
    parts, places = (list(result), found) if isinstance(result, tuple) else ([result], (found,))
    spoilt = [(x, new) for x, new in zip(arrays, left) if new is not None and not any([_fills(y, x) for y in places])]
    for array, contents in [(x, overwritten_argument(new, arrays)) for x, new in spoilt]:
        array[...] = contents
    for k, place in enumerate(places):
        for array in arrays:
            if _fills(place, array):
                (place if place.flags.writeable else array)[...] = parts[k]
                parts[k] = place
    return tuple(parts) if isinstance(result, tuple) else parts[0]


def overwriting(
    function: Function, *, samples: Sequence[Sample] = (), writes: bool = True, costly: bool = False
) -> Callable[[F], F]:
    """Like `composite`, for an implementation that takes `function`'s overwrite options and ignores them."""

    def decorate(implementation: F) -> F:
        names = inspect.signature(implementation).parameters
        flags = tuple((place, name) for place, name in enumerate(names) if name.startswith("overwrite"))

        @functools.wraps(implementation)
        def call(*args: Any, **options: Any) -> Any:
            for place, name in flags:
                if args[place] if place < len(args) else options.get(name):
                    return _in_place(function, implementation, args, options)
            return implementation(*args, **options)

        register(function, Composite(call, writes, samples, internal=not samples, costly=costly))
        return implementation

    return decorate
