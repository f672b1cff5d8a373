"""Memory for kernels, and the pool in which large blocks wait for the next call instead of being faulted in again."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Sequence

import numpy as np

from ..loops.expressions import DType
from ..support.locks import lock_that_survives_forks

MOST_IDLE_BYTES = 2**30
LARGE = 2**16  # A smaller block stays with its kernel.
_ALIGNMENT, _PAGE = 64, 4096
_places = itertools.count(0, 11 * _ALIGNMENT)


def address_of(array: np.ndarray) -> int:
    """As `array.ctypes.data`, but several times quicker. It is the first field after an object's header."""
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


class _Window:
    def __init__(self, base: object, interface: dict[str, object]) -> None:
        self.base, self.__array_interface__ = base, interface


def window(
    base: object,
    address: int,
    dtype: DType,
    shape: Sequence[int],
    strides: Sequence[int] | None = None,
    is_read_only: bool = False,
) -> np.ndarray:
    """An array over memory that `base` keeps alive. Strides count bytes."""
    if 0 in shape:
        return np.empty(shape, dtype)
    interface = {"version": 3, "data": (address, is_read_only), "typestr": dtype.str, "shape": tuple(shape)}
    return np.asarray(_Window(base, interface | {"strides": strides and tuple(strides)}))


def holder_of(array: np.ndarray) -> object:
    """What a view is a view of. A transform tells two variables on the same memory apart by this."""
    holder: object = array
    while isinstance(holder, (np.ndarray, _Window)) and isinstance(holder.base, (np.ndarray, _Window)):
        holder = holder.base
    return holder


class Block:
    """It comes from NumPy, which asks for huge pages where it is large and shows it to tracemalloc."""

    def __init__(self, capacity: int) -> None:
        # Large ones start at different places in a page, or the arrays of one loop would compete for a few cache lines.
        period, place = (_PAGE, next(_places)) if capacity >= LARGE else (_ALIGNMENT, 0)
        self.array = np.empty(capacity + period, np.uint8)
        start = address_of(self.array)
        self.offset = (place - start) % period
        self.address, self.capacity = start + self.offset, capacity

    def holds(self, address: int) -> bool:
        return 0 <= address - self.address < self.capacity

    def as_array(self, dtype: DType) -> np.ndarray:
        """One that is nobody's view, as the base of an array that NumPy makes is. The pool gets the block after it."""
        return window(_Lease(self), self.address, dtype, (self.capacity // dtype.itemsize,))

    def bytes(self, count: int) -> np.ndarray:
        return self.array[self.offset : self.offset + count]

    def extended(self, needed: int, usual: int = 0) -> Block:
        """A block that starts with the same bytes. Little is kept spare, as a tape is most of a gradient's memory."""
        capacity = needed + max(self.capacity // 16, min(self.capacity, LARGE // 2), 1024)
        other = pool.take_idle(max(needed, usual))
        if other is None and capacity <= 2 * self.capacity:
            self.array.resize(capacity + self.offset, refcheck=False)  # The system moves large ones without copying.
            self.address, self.capacity = address_of(self.array) + self.offset, capacity
            return self
        other = other or Block(capacity)
        ctypes.memmove(other.address, self.address, self.capacity)
        return other


class _Lease:
    def __init__(self, block: Block) -> None:
        self.block, self.give = block, pool.give

    def __del__(self) -> None:
        self.give(self.block)


class _Pool:
    def __init__(self) -> None:
        self._idle: list[Block] = []  # Those that have waited longest come first.
        self._lock = lock_that_survives_forks()

    def take_idle(self, size: int) -> Block | None:
        if size < LARGE:
            return None
        with self._lock:
            for place in reversed(range(len(self._idle))):
                if size <= self._idle[place].capacity <= size + size // 4:
                    return self._idle.pop(place)
        return None

    def take(self, size: int) -> Block:
        return self.take_idle(size) or Block(size)

    def give(self, block: Block) -> None:
        if LARGE <= block.capacity <= MOST_IDLE_BYTES:
            with self._lock:
                self._idle.append(block)
                excess = self.idle_bytes - MOST_IDLE_BYTES
                while excess > 0:
                    excess -= self._idle.pop(0).capacity

    @property
    def idle_bytes(self) -> int:
        return sum(block.capacity for block in self._idle)

    def clear(self) -> None:
        with self._lock:
            self._idle.clear()


pool = _Pool()
