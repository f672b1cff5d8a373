"""Operations on sequences, spelt as the loops that the front end inlines in their place."""

from typing import Any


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
