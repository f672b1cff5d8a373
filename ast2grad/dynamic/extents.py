"""Finding an array from an address that a compiled object holds."""

import bisect
import contextlib
import ctypes
import sys
from collections.abc import Iterator

import numpy as np
from numpy.lib.array_utils import byte_bounds

_WORD = ctypes.sizeof(ctypes.c_size_t)


def _addresses(thing: object) -> list[int]:
    """Each word of the object's own structure, which are only compared, and where the array that it offers begins."""
    words = list((ctypes.c_size_t * (type(thing).__basicsize__ // _WORD)).from_address(id(thing)))
    with contextlib.suppress(Exception):  # It may have no such array, or have it on another device.
        shown = np.from_dlpack(thing) if hasattr(type(thing), "__dlpack__") else np.asarray(memoryview(thing))  # type: ignore[arg-type]
        words.append(byte_bounds(shown)[0])
    return words


class Extents:
    """Finds the array that an address lies in, or is the address of."""

    def __init__(self) -> None:
        self._spans: list[tuple[int, int]] = []
        self._arrays: dict[int, np.ndarray] = {}  # By first byte and by id.
        self.count = 0

    def add(self, array: np.ndarray, identity: int) -> None:
        low, high = byte_bounds(array)
        if array.size:
            bisect.insort(self._spans, (low, high))
            self._arrays[low] = self._arrays[identity] = array

    def held_by(self, thing: object) -> Iterator[np.ndarray]:
        for address in _addresses(thing) if self._spans else ():
            low, high = self._spans[bisect.bisect(self._spans, (address, sys.maxsize)) - 1]
            if (array := self._arrays.get(low if low <= address < high else address)) is not None:
                yield array
