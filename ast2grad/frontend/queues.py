"""`collections.deque`, spelt as the Python that the front end lowers in its place."""

from collections.abc import Iterable, Iterator


class Queue:
    """A list that changes only at its end, and the place in it of the first item that is left."""

    def __init__(self, iterable: Iterable[object] = (), maxlen: int | None = None) -> None:
        if maxlen is not None and maxlen < 0:
            raise ValueError("maxlen must be non-negative")
        self._items: list[object] = []
        self._start, self.maxlen = 0, maxlen
        self.extend(iterable)

    def __len__(self) -> int:
        return len(self._items) - self._start

    def __iter__(self) -> Iterator[object]:
        for place in range(self._start, len(self._items)):
            yield self._items[place]

    def _place(self, index: int) -> int:
        if index >= len(self) or index < -len(self):
            raise IndexError("deque index out of range")
        return self._start + index if index >= 0 else len(self._items) + index

    def __getitem__(self, index: int) -> object:
        return self._items[self._place(index)]

    def __setitem__(self, index: int, item: object) -> None:
        self._items[self._place(index)] = item

    def append(self, item: object) -> None:
        self._items.append(item)
        if self.maxlen is not None:
            self._start = max(self._start, len(self._items) - self.maxlen)

    def extend(self, items: Iterable[object]) -> None:
        for item in items:
            self.append(item)

    def appendleft(self, item: object) -> None:
        self._items.append(item)
        for place in range(len(self._items) - 1, self._start, -1):
            self._items[place] = self._items[place - 1]
        self._items[self._start] = item
        if self.maxlen is not None and len(self) > self.maxlen:
            self._items.pop()

    def pop(self) -> object:
        if len(self) == 0:
            raise IndexError("pop from an empty deque")
        return self._items.pop()

    def popleft(self) -> object:
        if len(self) == 0:
            raise IndexError("pop from an empty deque")
        self._start += 1
        return self._items[self._start - 1]

    def clear(self) -> None:
        self._start = len(self._items)
