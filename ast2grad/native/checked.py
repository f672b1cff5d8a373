"""What a kernel's Python text calls, as `nk`. Every access is checked, so a fault in the compiler raises `Fault`.

New memory is filled with bytes that read as NaN, or as integers far out of range.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..codegen.procedures import IMPORTS
from ..loops.frames import Service
from ..loops.statements import GIVE_UP, Procedure
from ..runtime import over, times
from .frames import Frame, Runner
from .memory import address_of, window
from .messages import Word
from .signals import Assumption, Stopped

__all__ = ["over", "times"]

_POISON = bytes.fromhex("0000f87f" * 2)

Shape = tuple[int, ...]


class Fault(BaseException):
    """Machine code would have touched memory that is not its to touch. Nothing may take this for giving up."""


def require(condition: bool) -> None:
    if not condition:
        raise Stopped(GIVE_UP)


def assume(condition: bool, name: str) -> None:
    if not condition:
        raise Stopped(Assumption[name])


def within(place: int, length: int) -> bool:
    return 0 <= place < length


def sum_fits(a: int, b: int) -> bool:
    return -(2**63) <= a + b < 2**63


def difference_fits(a: int, b: int) -> bool:
    return sum_fits(a, -b)


def product_fits(a: int, b: int) -> bool:
    return sum_fits(a * b, 0)


def floordiv(a: int, b: int) -> int:
    return a // (b or 1)


def mod(a: int, b: int) -> int:
    return a % (b or 1)


def shift_left(n: int, places: int) -> int:
    return n << (places & 63)


def shift_right(n: int, places: int) -> int:
    return n >> (places & 63)


def truncated(x: float) -> int:
    return int(x) if math.isfinite(x) else 0


def erf(x: np.floating) -> np.floating:
    return type(x)(math.erf(x))


def erfc(x: np.floating) -> np.floating:
    return type(x)(math.erfc(x))


def complex(real: float, imag: float) -> np.complex128:
    return np.array([real, imag]).view(np.complex128)[0]


def call(results: Sequence[type], function: int, *args: int) -> list[bool]:
    """A C function of words, which gives a status or nothing."""
    status = ctypes.PYFUNCTYPE(ctypes.c_int, *[ctypes.c_int64] * len(args))(function)(*args)
    return [status != 0 for _ in results]


class Array:
    def __init__(self, frame: CheckedFrame, address: int, dtype: type, shape: Shape, strides: Shape | None) -> None:
        self.address, self._frame, self._dtype, self._shape = address, frame, np.dtype(dtype), shape
        self._strides = strides and [stride * self._dtype.itemsize for stride in strides]
        self._array, self._epoch = np.empty(0), -1

    @property
    def array(self) -> np.ndarray:
        """It is looked for again whenever the frame has let go of any memory."""
        if self._epoch != self._frame.epoch:
            self._array = window(None, self.address, self._dtype, self._shape, self._strides)
            self._frame.require_owner(self._array)
            self._epoch = self._frame.epoch
        return self._array

    def _checked(self, subscripts: int | Shape) -> Shape:
        subscripts = subscripts if isinstance(subscripts, tuple) else (subscripts,)
        if not all(map(within, subscripts, self._shape)):
            raise Fault(f"the subscripts {subscripts} are outside the shape {self._shape}")
        return subscripts

    def __getitem__(self, subscripts: int | Shape) -> Word:
        subscripts = self._checked(subscripts)
        item = self.array[subscripts]
        return item if self._dtype.kind in "fc" else item.item()

    def __setitem__(self, subscripts: int | Shape, value: Word) -> None:
        subscripts = self._checked(subscripts)
        try:
            self.array[subscripts] = value
        except OverflowError as error:
            raise Fault(str(error)) from None


class Stack:
    def __init__(self, frame: CheckedFrame, slot: int, service: Service) -> None:
        self._frame, self._slot, self._service, self._top = frame, slot, service, 0

    def __getitem__(self, _: Shape) -> int:
        return self._top

    def __setitem__(self, _: Shape, top: int) -> None:
        self._top = top

    def push(self, dtype: type, shape: Shape) -> Array:
        offset, self._top = self._top, self._top + _size(dtype, shape)
        return _poisoned(
            self._frame.array(self._frame.holding(self._slot, self._top, self._service) + offset, dtype, shape)
        )

    def pop(self, dtype: type, shape: Shape) -> Array:
        if (top := self._top - _size(dtype, shape)) < 0:
            raise Fault("an empty stack is popped")
        popped, self._top = self.peek(top, dtype, shape), top
        return popped

    def peek(self, offset: int, dtype: type, shape: Shape) -> Array:
        if not 0 <= offset <= self._top - _size(dtype, shape):
            raise Fault("an item is beyond the top of its stack")
        return self._frame.array(self._frame.holding(self._slot, 0, self._service) + offset, dtype, shape)


def _size(dtype: type, shape: Shape) -> int:
    if min(shape, default=0) < 0:
        raise Fault(f"an array has the shape {shape}")
    return math.prod(shape) * np.dtype(dtype).itemsize


def _poisoned(array: Array) -> Array:
    flat = array.array.reshape(-1).view(np.uint8)
    flat[:] = np.resize(np.frombuffer(_POISON, np.uint8), len(flat))
    return array


class CheckedFrame:
    def __init__(self, frame: Frame) -> None:
        self._frame, self.epoch = frame, 0
        self._locals: dict[str, np.ndarray] = {}
        frame.answers[CheckedFrame] = self._kept = list[object]()

    def _extents(self, frame: Frame) -> list[tuple[int, int]]:
        arrays = [*frame.arrays, *(x for each in frame.answers.values() for x in each if isinstance(x, np.ndarray))]
        blocks = [(block.address, block.address + block.capacity) for block in (*frame.blocks.values(), *frame.adopted)]
        return [*blocks, *map(byte_bounds, arrays)]

    def _frames(self) -> list[Frame]:
        frames = [self._frame]
        while frames[-1].parent:
            frames.append(frames[-1].parent)
        return frames + ([self._frame.child] if self._frame.child else [])

    def require_owner(self, array: np.ndarray) -> None:
        low, high = byte_bounds(array)
        if array.size and not any(
            first <= low and high <= last for each in self._frames() for first, last in self._extents(each)
        ):
            raise Fault("an array lies outside the kernel's memory")

    def holding(self, slot: int, size: int, service: Service) -> int:
        blocks = self._frame.blocks
        if size > (blocks[slot].capacity if slot in blocks else 0):
            self._frame(service, slot, size)
            self.epoch += 1
        return blocks[slot].address if slot in blocks else 0

    def array(self, address: int, dtype: type, shape: Shape, strides: Shape | None = None) -> Array:
        return Array(self, address, dtype, shape, strides)

    def local(self, name: str, dtype: type, shape: Shape) -> Array:
        if name not in self._locals:
            self._locals[name] = np.empty(shape, dtype)
            self._kept.append(self._locals[name])
        return _poisoned(self.array(address_of(self._locals[name]), dtype, shape))

    def allocate(self, slot: int, dtype: type, shape: Shape, held: Sequence[int] = ()) -> Array:
        blocks = self._frame.blocks
        while slot in blocks and any(map(blocks[slot].holds, held)):
            slot += 1
        return _poisoned(self.array(self.holding(slot, _size(dtype, shape), Service.REPLACE), dtype, shape))

    def stack(self, slot: int, is_fixed: bool = False) -> Stack:
        return Stack(self, slot, Service.BRANCH if is_fixed else Service.EXTEND)

    def product(self, dtype: type, rows: int, columns: int, *args: int) -> None:
        result, down, left, *left_strides, right, right_down, right_along, terms = args
        a = self.array(left, dtype, (rows, terms), tuple(left_strides))
        b = self.array(right, dtype, (terms, columns), (right_down, right_along))
        self.array(result, dtype, (rows, columns), (down, 1)).array[...] = a.array @ b.array

    def call(self, procedure: Callable[..., Sequence[Word]], *words: Word) -> Sequence[Word]:
        if self._frame.child is None:
            self._frame(Service.DESCEND, 0, 0)
        assert self._frame.child is not None
        results = procedure(CheckedFrame(self._frame.child), *words)
        self.epoch += 1
        return results

    def request(self, number: int, *words: Word) -> list[Word]:
        handler, _, returned = self._frame.program.requests[number]
        answer = handler(words, self._frame)
        self.epoch += 1
        return _typed(answer, returned.dtypes)


def _typed(words: Sequence[Word], dtypes: Sequence[np.dtype]) -> list[Word]:
    return [
        dtype.type(x) if dtype.kind in "fc" else bool(x) if dtype.kind == "b" else int(x)
        for x, dtype in zip(words, dtypes)
    ]


def runners(procedures: Sequence[Procedure], text: str) -> list[Runner]:
    namespace: dict[str, Word] = {}
    exec(compile("\n".join([*IMPORTS, text]), f"<ast2grad {procedures[0].name}>", "exec", dont_inherit=True), namespace)

    def runner(procedure: Procedure) -> Runner:
        def run(frame: Frame, words: Sequence[Word]) -> Sequence[Word]:
            try:
                with np.errstate(all="ignore"):
                    results = namespace[procedure.name](CheckedFrame(frame), *_typed(words, dtypes))
            except (ArithmeticError, NameError, TypeError, AttributeError) as error:
                raise Fault(repr(error)) from error
            return [x.item() if isinstance(x, np.generic) else x for x in results]

        dtypes = [param.dtype for param in procedure.params]
        return run

    return list(map(runner, procedures))
