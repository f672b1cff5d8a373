"""Built-in operations, spelt as the Python that the front end inlines in their place."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

T = TypeVar("T")
U = TypeVar("U")


def collected(source: Iterable[T]) -> list[T]:
    return [item for item in source]


def largest(items: Sequence[Any]) -> Any:
    best = items[0]
    for i in range(1, len(items)):
        if items[i] > best:
            best = items[i]
    return best


def smallest(items: Sequence[Any]) -> Any:
    best = items[0]
    for i in range(1, len(items)):
        if items[i] < best:
            best = items[i]
    return best


def searched(items: Iterable[object], wanted: bool) -> bool:
    for item in items:
        if bool(item) == wanted:
            return wanted
    return not wanted


def reduced(function: Callable[[T, U], T], items: Iterable[U], total: T) -> T:
    for item in items:
        total = function(total, item)
    return total


def reduced_from_first(function: Callable[[T, T], T], items: Sequence[T]) -> T:
    if len(items) == 0:
        raise TypeError("reduce() of empty iterable with no initial value")
    total = items[0]
    for i in range(1, len(items)):
        total = function(total, items[i])
    return total


def extended(items: list[T], more: Iterable[T]) -> None:
    for item in more:
        items.append(item)


def joined(left: Iterable[T], right: Iterable[T]) -> list[T]:
    items = collected(left)
    extended(items, right)
    return items


def _bound(index: int | None, default: int, length: int) -> int:
    return default if index is None else max(index + length, 0) if index < 0 else min(index, length)


def sliced(items: Sequence[T], start: int | None, stop: int | None) -> list[T]:
    length = len(items)
    return [items[i] for i in range(_bound(start, 0, length), _bound(stop, length, length))]


def call_method(owner: object, name: str, /, *args: object, **kwargs: object) -> object:
    return getattr(owner, name)(*args, **kwargs)


def mapped(function: Callable[..., T], *sources: Iterable[object]) -> Iterator[T]:
    if len(sources) == 1:
        for item in sources[0]:
            yield function(item)
    else:
        for items in zip(*sources):
            yield function(*items)


def filtered(function: Callable[[T], object] | None, source: Iterable[T]) -> Iterator[T]:
    for item in source:
        if item if function is None else function(item):
            yield item


def enumerated(source: Iterable[T], count: int) -> Iterator[tuple[int, T]]:
    for item in source:
        yield count, item
        count = count + 1


def chained(*sources: Iterable[T]) -> Iterator[T]:
    for source in sources:
        yield from source


def product(*sources: Iterable[T]) -> Iterator[tuple[T, ...]]:
    if not sources:
        yield ()
    else:
        for first in sources[0]:
            for rest in product(*sources[1:]):
                yield (first, *rest)


def starmapped(function: Callable[..., T], rows: Iterable[Iterable[object]]) -> Iterator[T]:
    for row in rows:
        yield function(*row)


def conjugate(number: complex) -> complex:
    return complex(number.real, -number.imag) if isinstance(number, complex) else number


def popped(table: dict[T, U], key: T, /, *default: U) -> U:
    if default and key not in table:
        return default[0]
    value = table[key]
    del table[key]
    return value


def with_default(table: dict[T, U | None], key: T, default: U | None = None, /) -> U | None:
    if key not in table:
        table[key] = default
    return table[key]


def converted_scalar(number: complex, dtype: DTypeLike, copy: bool = True) -> np.ndarray | np.generic:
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
