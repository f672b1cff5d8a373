"""Lists as kernels hold them, and the tapes that stay in that form between a forward kernel and a backward one."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..ir.types import ListOf, Numeric
from ..loops.expressions import INT, DType
from ..support.subscripts import overlaps_itself
from .memory import Block, pool, window
from .tags import FLOATING, TAGS, classes, storage


class Items:
    """How a list's items lie on two stacks, of data and of extras.

    Numbers are data, and their tags are extras if they have any. So are the elements of arrays, each with its offset
    and its shape as extras. A shared array, which is written to while the list holds it, has an address for an offset,
    its strides in elements too, and no data. An object is its key.
    """

    def __init__(self, kind: ListOf) -> None:
        element, self.is_tape, self.is_shared = kind.element, kind.is_tape, kind.shares_items
        self.classes = classes(element) if isinstance(element, Numeric) or not kind.is_tape else {}
        self.accepted, self.ndim = set(self.classes.values()), getattr(element, "ndim", 0)
        # No derivative depends on whether a saved float64 was Python's or NumPy's.
        if kind.is_tape and self.accepted == {float, np.float64}:
            self.classes = {TAGS[np.float64]: np.float64}
        self.words = 1 + self.ndim * (1 + self.is_shared)  # The extras of an array.
        self.is_tagged, self.only_tag = len(self.classes) > 1, next(iter(self.classes), 0)
        self.dtype: DType = element.dtype if element and self.ndim else storage(element) if self.classes else INT

    def encoded(self, items: Sequence[object], offset: int) -> tuple[bytes, bytes] | None:
        """None if they do not fit. The data will start `offset` bytes up their stack."""
        if not self.ndim:
            return self._encoded_numbers(items)
        arrays = [x for x in items if type(x) is np.ndarray and (x.ndim, x.dtype) == (self.ndim, self.dtype)]
        if len(arrays) < len(items) or (self.is_shared and not all(map(_can_be_shared, arrays))):
            return None
        places = [x.ctypes.data for x in arrays] if self.is_shared else np.cumsum([offset, *(x.nbytes for x in arrays)])
        rows = [(place, *x.shape, *(n // x.itemsize for n in x.strides)) for place, x in zip(places, arrays)]
        extras = np.array([row[: self.words] for row in rows], INT).tobytes()
        return b"" if self.is_shared else b"".join(x.tobytes() for x in arrays), extras

    def _encoded_numbers(self, items: Sequence[object]) -> tuple[bytes, bytes] | None:
        found, limit = set(map(type, items)), 2**63 if self.dtype.kind == "i" else 2**53
        if not found <= self.accepted:
            return None
        integers = [x for x in items if isinstance(x, (int, np.integer))] if found & {int, np.int64} else []
        if any(abs(int(x)) >= limit for x in integers):
            return None
        tags = [TAGS[type(x)] for x in items] if self.is_tagged else []
        return np.array(items, self.dtype).tobytes(), np.array(tags, INT).tobytes()

    def decoded(
        self, data: np.ndarray, extras: np.ndarray, owners: Iterable[np.ndarray], offset: int = 0
    ) -> list[object]:
        """Both are bytes. `data` starts `offset` bytes up its stack."""
        if not self.ndim:
            numbers = data.view(self.dtype).tolist()
            if self.is_tagged:
                return [as_number(self.classes, tag, x) for x, tag in zip(numbers, extras.view(INT).tolist())]
            return list(map(self.classes[self.only_tag], numbers))
        rows = extras.view(INT).reshape(-1, self.words).tolist()
        if not self.is_shared:
            return [np.ndarray(shape, self.dtype, data[place - offset :]).copy() for place, *shape in rows]
        bounds = [(range(*byte_bounds(owner)), owner) for owner in owners]

        @functools.cache
        def shared(address: int, *layout: int) -> np.ndarray:
            owner = next((x for extent, x in bounds if address in extent), None)
            strides = [stride * self.dtype.itemsize for stride in layout[self.ndim :]]
            return window(owner, address, self.dtype, layout[: self.ndim], strides)

        return [shared(*row) for row in rows]

    def last_sizes(self, extras: np.ndarray) -> tuple[int, int]:
        """The bytes that the top item takes on each stack."""
        if not self.ndim:
            return self.dtype.itemsize, 8 * self.is_tagged
        shape = extras[-8 * self.ndim :].view(INT).tolist()
        return 0 if self.is_shared else math.prod(shape) * self.dtype.itemsize, 8 * self.words


def _can_be_shared(array: np.ndarray) -> bool:
    return array.flags.behaved and not overlaps_itself(array) and not any(n % array.itemsize for n in array.strides)


def as_number(by_tag: dict[int, type], tag: int, value: complex) -> object:
    cls = by_tag[tag]
    return cls(value if cls in (complex, np.complex128) else value.real if tag & FLOATING else int(value.real))


class Storage:
    """The blocks of a list's two stacks, which go back to the pool when no copy of the list is left."""

    def __init__(self) -> None:
        self.blocks: list[Block | None] = [None, None]
        weakref.finalize(self, _release, self.blocks).atexit = False


def _release(blocks: list[Block | None]) -> None:
    for block in filter(None, blocks):
        pool.give(block)


class Stack:
    """A list in the form that kernels use. Copies share their memory, so once it is copied a stack is only popped.

    An item that does not fit, such as a very large integer, goes into `overflow` with all that follow it.
    """

    def __init__(self, items: Items, storage: Storage | None = None) -> None:
        self.items, self.storage, self.tops = items, storage or Storage(), [0, 0]
        self.overflow: list[object] = []
        self.owners: dict[int, np.ndarray] = {}  # The arrays in whose memory the shared items lie.

    def copy(self) -> Stack:
        twin = Stack(self.items, self.storage)
        twin.tops, twin.overflow, twin.owners = self.tops.copy(), self.overflow.copy(), self.owners
        return twin

    def append(self, item: object) -> None:
        self.extend([item])

    def extend(self, items: Sequence[object]) -> None:
        parts = None if self.overflow else self.items.encoded(items, self.tops[0])
        if parts is None:
            self.overflow += items
            return
        for k, part in enumerate(parts):
            block, top = self.storage.blocks[k], self.tops[k] + len(part)
            if part:
                block = Block(top) if block is None else block.extended(top) if top > block.capacity else block
                block.bytes(top)[self.tops[k] :] = np.frombuffer(part, np.uint8)
                self.storage.blocks[k], self.tops[k] = block, top
        if self.items.is_shared:
            self.owners.update({id(item): item for item in items if isinstance(item, np.ndarray)})

    def pop(self) -> object:
        if self.overflow or not any(self.tops):
            return self.overflow.pop()
        data, extras = self._bytes()
        self.tops = [top - size for top, size in zip(self.tops, self.items.last_sizes(extras))]
        return self.items.decoded(data[self.tops[0] :], extras[self.tops[1] :], self.owners.values(), self.tops[0])[0]

    def tolist(self) -> list[object]:
        data, extras = self._bytes()
        return self.items.decoded(data, extras, self.owners.values()) + self.overflow

    def _bytes(self) -> list[np.ndarray]:
        return [bytes_of(block, top) for block, top in zip(self.storage.blocks, self.tops)]


def bytes_of(block: Block | None, count: int) -> np.ndarray:
    return block.bytes(count) if block else np.empty(0, np.uint8)


@functools.cache
def stacking(element: Numeric, shares_items: bool) -> Callable[..., Stack]:
    items = Items(ListOf(element, is_tape=True, shares_items=shares_items))

    def stack(source: Stack | Sequence[object] = ()) -> Stack:
        """A stack of a list's items, or of none."""
        if isinstance(source, Stack):
            return source
        made = Stack(items)
        if source:
            made.extend(source)
        return made

    stack.__name__ = f"{items.dtype.name}_array_stack" if items.ndim else f"{items.dtype.name}_stack"
    return stack


def as_list(tape: Stack | list[object]) -> list[object]:
    return tape.tolist() if isinstance(tape, Stack) else tape
