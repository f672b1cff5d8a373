"""Memory that passes between kernels and Python: buffers, and the stacks that stand for lists."""

from __future__ import annotations

import ctypes
import functools
import math
import mmap
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ...ir.types import ListOf, Numeric
from .values import FLOATING, INT, TAGS, classes, storage

# Python's raw allocator needs no GIL, and tracemalloc sees it.
free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_RawFree", ctypes.pythonapi))
_reallocate = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)(
    ("PyMem_RawRealloc", ctypes.pythonapi)
)


# As NumPy does, large buffers ask for huge pages: faulting them in by small ones can cost more than the arithmetic.
USES_HUGE_PAGES = sys.platform == "linux" and os.environ.get("NUMPY_MADVISE_HUGEPAGE") != "0"
HUGE_SIZE, PAGE_SIZE, HUGE_PAGE_ADVICE = 2**22, mmap.PAGESIZE, getattr(mmap, "MADV_HUGEPAGE", 0)


def reallocate(address: int, size: int) -> int:
    """Zero if there is no room."""
    moved: int = _reallocate(address, size) or 0
    if moved and USES_HUGE_PAGES and size >= HUGE_SIZE:
        start = moved - moved % PAGE_SIZE
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(moved + size - start), HUGE_PAGE_ADVICE)
    return moved


def address_of(array: Any) -> int:
    """As `array.ctypes.data`, but several times quicker. It is the first field after an object's header."""
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


class Buffer:
    """Owns a block of memory."""

    def __init__(self, address: int = 0, capacity: int = 0) -> None:
        self.address, self.capacity = address, capacity

    def resize(self, capacity: int) -> None:
        if not (address := reallocate(self.address, capacity)):
            raise MemoryError
        self.address, self.capacity = address, capacity

    def __del__(self, free: Any = free) -> None:
        free(self.address)


class _Window:
    def __init__(self, base: Any, interface: dict[str, Any]) -> None:
        self.base, self.__array_interface__ = base, interface


def window(base: Any, address: int, dtype: Any, shape: Any, strides: Any = None, read_only: bool = False) -> Any:
    """An array over memory that `base` keeps alive."""
    interface = {"version": 3, "data": (address, read_only), "typestr": dtype.str, "shape": shape, "strides": strides}
    return np.asarray(_Window(base, interface))


class Items:
    """How a list's items lie on a stack.

    A number is followed by its tag if it has one. An array is its elements, padded to whole words, then its shape.
    A shared array, which is written to while the list holds it, is its address and then its shape.
    """

    def __init__(self, kind: ListOf) -> None:
        element: Any = kind.element
        self.classes = classes(element)
        self.accepted, self.ndim = set(self.classes.values()), element.ndim
        # No derivative depends on whether a saved float64 was Python's or NumPy's.
        if kind.is_tape and set(self.classes.values()) == {float, np.float64}:
            self.classes = {TAGS[np.float64]: np.float64}
        self.is_shared = kind.shares_items
        self.is_tagged = len(self.classes) > 1
        self.dtype = element.dtype if self.ndim else storage(element)
        if self.is_tagged and self.dtype.kind == "b":
            self.dtype = INT  # Which can hold the tag as well.
        self.size = self.dtype.itemsize * (1 + self.is_tagged)

    def encoded(self, items: list[Any]) -> bytes | None:
        if self.ndim:
            if any(type(x) is not np.ndarray or (x.ndim, x.dtype) != (self.ndim, self.dtype) for x in items):
                return None
            if self.is_shared:
                is_usable = all(x.flags.carray for x in items)
                return np.array([(x.ctypes.data, *x.shape) for x in items], np.int64).tobytes() if is_usable else None
            return b"".join(x.tobytes() + bytes(-x.nbytes % 8) + np.array(x.shape, np.int64).tobytes() for x in items)
        found, limit = set(map(type, items)), 2**63 if self.dtype.kind == "i" else 2**53
        if not found <= self.accepted:
            return None
        if found & {int, np.int64} and any(abs(int(x)) >= limit for x in items if not TAGS[type(x)] & FLOATING):
            return None
        return np.array([(x, TAGS[type(x)]) for x in items] if self.is_tagged else items, self.dtype).tobytes()

    def decoded(self, data: Any, owners: Iterable[Any]) -> list[Any]:
        if self.is_shared:
            bounds = [(range(*np.lib.array_utils.byte_bounds(owner)), owner) for owner in owners]

            @functools.cache
            def shared(address: int, *shape: int) -> Any:
                owner = next((owner for extent, owner in bounds if address in extent), None)
                return np.empty(shape, self.dtype) if 0 in shape else window(owner, address, self.dtype, shape)

            return [shared(*row) for row in data.view(np.int64).reshape(-1, 1 + self.ndim).tolist()]
        if not self.ndim:
            numbers = data.view(self.dtype).tolist()
            if self.is_tagged:
                return [self.classes[int(tag)](x) for x, tag in zip(numbers[::2], numbers[1::2])]
            return list(map(next(iter(self.classes.values())), numbers))
        arrays = []
        while len(data):
            shape, size = self.last(data)
            arrays.append(np.ndarray(shape, self.dtype, data[len(data) - size :]).copy())
            data = data[: len(data) - size]
        return arrays[::-1]

    def last(self, data: Any) -> tuple[list[int], int]:
        """The shape of the top item, and the bytes that it takes."""
        if not self.ndim:
            return [], self.size
        shape = data[-8 * self.ndim :].view(np.int64).tolist()
        words = 1 if self.is_shared else (math.prod(shape) * self.dtype.itemsize + 7) // 8
        return shape, 8 * (words + self.ndim)


class Stack:
    """A list in one flat buffer. Copies share the buffer, so once it is copied a stack is only popped.

    An item that does not fit, such as a very large integer, goes into `overflow` with all that follow it.
    """

    def __init__(self, items: Items) -> None:
        self.items, self.buffer, self.top = items, Buffer(), 0
        self.overflow: list[Any] = []
        self.owners: dict[int, Any] = {}  # The arrays in whose memory the shared items lie.

    def copy(self) -> Stack:
        twin = Stack(self.items)
        twin.restore(self)
        return twin

    def restore(self, copy: Stack) -> None:
        self.buffer, self.top, self.overflow = copy.buffer, copy.top, copy.overflow.copy()
        self.owners = copy.owners

    def append(self, item: Any) -> None:
        self.extend([item])

    def extend(self, items: list[Any]) -> None:
        data, buffer = None if self.overflow else self.items.encoded(items), self.buffer
        if data is None:
            self.overflow += items
            return
        if self.top + len(data) > buffer.capacity:
            buffer.resize(2 * self.top + len(data))
        ctypes.memmove(buffer.address + self.top, data, len(data))
        self.top += len(data)
        if self.items.is_shared:
            self.owners.update({id(item): item for item in items})

    def pop(self) -> Any:
        if self.overflow or not self.top:
            return self.overflow.pop()
        data = self._bytes()
        self.top -= self.items.last(data)[1]
        return self.items.decoded(data[self.top :], self.owners.values())[0]

    def tolist(self) -> list[Any]:
        return (self.items.decoded(self._bytes(), self.owners.values()) if self.top else []) + self.overflow

    def _bytes(self) -> Any:
        return window(self.buffer, self.buffer.address, np.dtype(np.uint8), (self.top,))


@functools.cache
def stacking(element: Numeric, shares_items: bool) -> Callable[..., Stack]:
    items = Items(ListOf(element, is_tape=True, shares_items=shares_items))

    def stack(source: Any = ()) -> Stack:
        """A stack of a list's items, or of none."""
        if isinstance(source, Stack):
            return source
        made = Stack(items)
        if source:
            made.extend(source)
        return made

    stack.__name__ = f"{items.dtype.name}_{'array_' * bool(items.ndim)}stack"
    return stack


def as_list(tape: Any) -> Any:
    return tape.tolist() if isinstance(tape, Stack) else tape
