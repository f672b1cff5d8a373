"""Built-in operations, spelt as the Python that the front end inlines in their place."""

from collections.abc import Callable
from typing import Any

import numpy as np


def collected(source: Any) -> Any:
    return [item for item in source]


def largest(items: Any) -> Any:
    best = items[0]
    for i in range(1, len(items)):
        if items[i] > best:
            best = items[i]
    return best


def smallest(items: Any) -> Any:
    best = items[0]
    for i in range(1, len(items)):
        if items[i] < best:
            best = items[i]
    return best


def searched(items: Any, wanted: bool) -> bool:
    for item in items:
        if bool(item) == wanted:
            return wanted
    return not wanted


def reduced(function: Any, items: Any, total: Any) -> Any:
    for item in items:
        total = function(total, item)
    return total


def reduced_from_first(function: Any, items: Any) -> Any:
    if len(items) == 0:
        raise TypeError("reduce() of empty iterable with no initial value")
    total = items[0]
    for i in range(1, len(items)):
        total = function(total, items[i])
    return total


def extended(items: Any, more: Any) -> None:
    for item in more:
        items.append(item)


def joined(left: Any, right: Any) -> Any:
    items = collected(left)
    extended(items, right)
    return items


def _bound(index: Any, default: int, length: int) -> Any:
    return default if index is None else max(index + length, 0) if index < 0 else min(index, length)


def sliced(items: Any, start: Any, stop: Any) -> Any:
    length = len(items)
    return [items[i] for i in range(_bound(start, 0, length), _bound(stop, length, length))]


def call_method(owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(owner, name)(*args, **kwargs)


def mapped(function: Any, *sources: Any) -> Any:
    if len(sources) == 1:
        for item in sources[0]:
            yield function(item)
    else:
        for items in zip(*sources):
            yield function(*items)


def filtered(function: Any, source: Any) -> Any:
    for item in source:
        if item if function is None else function(item):
            yield item


def enumerated(source: Any, count: Any) -> Any:
    for item in source:
        yield count, item
        count = count + 1


def chained(*sources: Any) -> Any:
    for source in sources:
        yield from source


def product(*sources: Any) -> Any:
    if not sources:
        yield ()
    else:
        for first in sources[0]:
            for rest in product(*sources[1:]):
                yield (first, *rest)


def starmapped(function: Any, rows: Any) -> Any:
    for row in rows:
        yield function(*row)


def conjugate(number: Any) -> Any:
    return complex(number.real, -number.imag) if isinstance(number, complex) else number


def popped(table: Any, key: Any, /, *default: Any) -> Any:
    if default and key not in table:
        return default[0]
    value = table[key]
    del table[key]
    return value


def with_default(table: Any, key: Any, default: Any = None, /) -> Any:
    if key not in table:
        table[key] = default
    return table[key]


def converted_scalar(number: Any, dtype: Any, copy: Any = True) -> Any:
    return np.array(number).astype(dtype)[()]


def reshaped(number: np.generic, shape: int | tuple[int, ...], *more: int) -> object:
    return np.reshape(number, (shape, *more) if more else shape)  # type: ignore[arg-type]


def nothing() -> None:
    """What `object.__init__` does."""


def replace_fields(like: object, /, **changes: object) -> None:
    """Stands for a named tuple's `_replace`."""


def on_numbers(function: Callable[..., float], /, *numbers: float) -> np.ndarray:
    """What `numba.vectorize` makes of a function, for single numbers."""
    return np.asarray(function(*numbers))[()]


def on_elements(function: Callable[..., float], like: np.ndarray, /, *args: np.ndarray) -> np.ndarray:
    """The same for arrays. `like` is Numba's own result, whose dtype does not depend on the paths taken."""
    columns = [np.ravel(array) for array in np.broadcast_arrays(*args)]
    return np.array([function(*items) for items in zip(*columns)], like.dtype).reshape(like.shape)


def is_numba_ufunc(function: object) -> bool:
    return type(function).__module__.startswith("numba.") and type(function).__name__ == "DUFunc"
