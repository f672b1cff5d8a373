"""Buffers and stacks.

`frame` is a table of words that the caller owns. A buffer has two of them, its address and its capacity in bytes,
and a stack a third, its top.
"""

from typing import Any

from numba.core import cgutils

from ..memory import HUGE_PAGE_ADVICE, HUGE_SIZE, PAGE_SIZE, USES_HUGE_PAGES
from ..values import FRAME_REGION
from .checks import check, index
from .emitting import STATUS, WORD, call, called, emits, inlined, types
from .pointers import in_region

_on_frame = emits(lambda frame, *_: types.int64(frame, types.int64, types.int64))


class _Slot:
    def __init__(self, builder: Any, frame: Any, slot: Any) -> None:
        self.builder, self.start = builder, builder.gep(frame, [slot])

    def __getitem__(self, word: int) -> Any:
        return in_region(self.builder.load(self.builder.gep(self.start, [WORD(word)])), FRAME_REGION)

    def __setitem__(self, word: int, value: Any) -> None:
        in_region(self.builder.store(value, self.builder.gep(self.start, [WORD(word)])), FRAME_REGION)

    def holding(self, size: Any, capacity: Any) -> Any:
        """The address, after growing to `capacity` if `size` bytes do not fit."""
        builder, kind = self.builder, cgutils.voidptr_t
        with cgutils.if_unlikely(builder, builder.icmp_signed(">", size, self[1])):
            moved = call(builder, "PyMem_RawRealloc", kind, builder.inttoptr(self[0], kind), capacity)
            check(builder, cgutils.is_not_null(builder, moved))
            self[0], self[1] = builder.ptrtoint(moved, WORD), capacity
            if USES_HUGE_PAGES:
                with builder.if_then(builder.icmp_signed(">=", capacity, WORD(HUGE_SIZE))):
                    start = builder.and_(self[0], WORD(-PAGE_SIZE))
                    length = builder.sub(builder.add(self[0], capacity), start)
                    call(builder, "madvise", STATUS, start, length, STATUS(HUGE_PAGE_ADVICE))
        return self[0]


@_on_frame
def reserve(builder: Any, frame: Any, slot: Any, size: Any) -> Any:
    return _Slot(builder, frame, slot).holding(size, size)


def _extend(builder: Any, frame: Any, stack: Any, size: Any) -> Any:
    """The address of `size` new bytes on top of a stack. It holds until the stack is extended again."""
    slot = _Slot(builder, frame, stack)
    top = slot[2]
    raised = builder.add(top, size)
    # Little is kept spare: a tape is most of a gradient's memory, and a large block grows without being copied.
    start = slot.holding(raised, builder.add(raised, builder.add(builder.lshr(top, WORD(4)), WORD(1024))))
    slot[2] = raised
    return builder.add(start, top)


extend = _on_frame(_extend)


@emits(lambda frame, *args: types.int64(frame, types.int64, types.int64, types.UniTuple(types.int64, len(args[2]))))
def push_array(builder: Any, frame: Any, stack: Any, size: Any, shape: Any) -> Any:
    """As `extend`, with a shape after the bytes."""
    start = _extend(builder, frame, stack, builder.add(size, WORD(8 * shape.type.count)))
    builder.store(shape, builder.inttoptr(builder.add(start, size), shape.type.as_pointer()))
    return start


@_on_frame
def retract(builder: Any, frame: Any, stack: Any, size: Any) -> Any:
    """The address of `size` bytes taken off a stack."""
    slot = _Slot(builder, frame, stack)
    top = builder.sub(slot[2], size)
    check(builder, builder.icmp_signed(">=", top, WORD(0)))
    slot[2] = top
    return builder.add(slot[0], top)


@emits(lambda _, held: types.int64(types.int64, types.UniTuple(types.int64, len(held))))
def free_slot(builder: Any, first: Any, held: Any) -> Any:
    """The first slot from `first` on that is not held."""
    slot, taken = first, cgutils.unpack_tuple(builder, held)
    for _ in taken:
        for other in taken:
            slot = builder.select(builder.icmp_signed("==", slot, other), builder.add(slot, WORD(2)), slot)
    return slot


@called
def keep(frame: Any, arena: Any, size: Any) -> Any:
    """The address of bytes that never move. An arena is its current slot, how much of that is used, then its slots."""
    slot = frame[arena]
    if slot == 0 or frame[arena + 1] + size > frame[slot + 1]:
        capacity = size + (2 * frame[slot + 1] if slot else 1024)
        slot = frame[arena] = (slot or arena) + 2
        reserve(frame, slot, capacity)
        frame[arena + 1] = 0
    frame[arena + 1] += size
    return frame[slot] + frame[arena + 1] - size


@inlined
def item(frame: Any, stack: Any, i: Any, size: Any) -> Any:
    """The address of an item of a stack that stands for a list."""
    return frame[stack] + size * index(i, frame[stack + 2] // size)
