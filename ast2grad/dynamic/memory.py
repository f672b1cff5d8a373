"""Where a derivative lives: in a cell for a number, and in one shadow per buffer for an array.

A view's derivative is the same view of its buffer's shadow. All arithmetic here goes through `call`, so that an
enclosing transform can follow it.
"""

from __future__ import annotations

import operator
from array import ArrayType
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..errors import UnsupportedError
from ..runtime import adjoint_dtype
from ..support.subscripts import overlaps_itself

Call = Callable[..., Any]


class Whole(int):
    """A differentiated integer. Small ints are shared objects, so they have no identity of their own."""

    __slots__ = ()


class Boundary:
    """The base of a stand-in array. It shares an argument's memory, yet is a separate variable to `owner`."""

    def __init__(self, array: np.ndarray, owner: int) -> None:
        self.base, self.owner = array, owner
        self.__array_interface__ = array.__array_interface__


def stand_in(array: np.ndarray, owner: object) -> np.ndarray:
    return np.asarray(Boundary(array, id(owner)))


def root_of(array: np.ndarray, owner: object = None) -> np.ndarray:
    """The array whose memory `array` shows, or the stand-in of `owner` on the way to it."""
    while (base := array.base) is not None:
        if not isinstance(base, np.ndarray):
            if type(base) is Boundary and base.owner == id(owner):
                break
            base = base.obj if isinstance(base, memoryview) else getattr(base, "base", None)
            if not isinstance(base, np.ndarray):
                break
        array = base
    return array


def foreign_owner(root: np.ndarray) -> object:
    """The object, such as a `bytearray`, through which the memory of `root` can be changed without NumPy."""
    owner: object = root.base
    if type(owner) is memoryview:
        return None if owner.readonly else owner.obj
    return owner if isinstance(owner, (bytearray, ArrayType)) else None


def _address(array: np.ndarray) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


class Cell:
    """The derivative of one number. It keeps the number alive, so that its `id` stays its own."""

    __slots__ = ("d", "value")

    def __init__(self, value: Any) -> None:
        self.value = value
        self.d: Any = None

    def read(self, call: Call) -> object:
        return self.d

    def take(self, call: Call) -> object:
        d, self.d = self.d, None
        return d

    def add(self, call: Call, d: object) -> None:
        self.d = d if self.d is None else call(operator.add, self.d, d)


class Buffer:
    """The derivative of a whole allocation. Until it is written to, it may just refer to another array."""

    __slots__ = ("d", "memory", "value")

    def __init__(self, root: np.ndarray) -> None:
        self.value = np.ndarray.view(root, np.ndarray)  # Its shape stays, whatever is assigned to `root.shape`.
        self.d: Any = None
        self.memory: np.ndarray | None = None

    @property
    def buffer(self) -> Buffer:
        return self

    def read(self, call: Call) -> object:
        return self.d

    def take(self, call: Call) -> object:
        d, self.d, self.memory = self.d, None, None
        return d

    def add(self, call: Call, d: object) -> None:
        if self.memory is not None:
            call(operator.iadd, self.d, d)
        else:
            self.d = d if self.d is None else call(operator.add, self.d, d)

    def shadow(self, call: Call) -> np.ndarray:
        """The derivative as an array of this buffer's layout that may be written to."""
        if self.memory is None:
            root, earlier = self.value, self.d
            if root.flags.forc and root.dtype.kind != "V":
                self.d = self.memory = np.zeros(
                    root.shape, adjoint_dtype(root), "C" if root.flags.c_contiguous else "F"
                )
            else:
                low, high = byte_bounds(root)
                dtype = root.dtype if root.dtype.kind == "V" else adjoint_dtype(root)
                self.memory = np.zeros(-((low - high) // root.itemsize), dtype)
                self.d = self.view_like(root, dtype)
            if earlier is not None:
                call(operator.setitem, self.d, ..., earlier)
        shadow: np.ndarray = self.d
        return shadow

    def view_like(self, array: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
        if not array.size:
            return np.zeros(array.shape, dtype)
        root, scale = self.value, dtype.itemsize // array.itemsize
        offset = _address(array) - (_address(root) if root.flags.forc else byte_bounds(root)[0])
        return np.ndarray(array.shape, dtype, self.memory, offset * scale, [s * scale for s in array.strides])


class Window:
    """The derivative of a view."""

    __slots__ = ("buffer", "value")

    def __init__(self, buffer: Buffer, view: np.ndarray) -> None:
        self.buffer, self.value = buffer, np.ndarray.view(view, np.ndarray)

    def read(self, call: Call) -> object:
        return None if self.buffer.d is None else self.shadow(call)

    def take(self, call: Call) -> object:
        d = self.read(call)
        self.buffer.take(call)
        return d

    def add(self, call: Call, d: object) -> None:
        shadow = self.shadow(call)
        if overlaps_itself(shadow):
            scatter_add(call, shadow, ..., d)
        else:
            call(operator.iadd, shadow, d)

    def shadow(self, call: Call) -> np.ndarray:
        self.buffer.shadow(call)
        return self.buffer.view_like(self.value, adjoint_dtype(self.value))


Slot = Cell | Buffer | Window


def scatter_add(call: Call, shadow: np.ndarray, index: object, d: object) -> None:
    """`shadow[index] += d` for a shadow that overlaps itself, with every term counted."""
    size, (low, high) = shadow.itemsize, byte_bounds(shadow)
    if any(stride % size for stride in shadow.strides):
        raise UnsupportedError(
            "a view's elements overlap by a part of their bytes",
            remedy="Use strides that are multiples of the itemsize.",
        )
    grids: Any = np.indices(shadow.shape, sparse=True)
    places = sum(grid * (stride // size) for grid, stride in zip(grids, shadow.strides))
    lowest = shadow[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in shadow.strides)]
    flat = np.lib.stride_tricks.as_strided(lowest, ((high - low) // size,), (size,))
    call(np.add.at, flat, (places + (_address(shadow) - low) // size)[index], d)  # type: ignore[index]
