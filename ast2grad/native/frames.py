"""Running a procedure: the frame that holds its memory, and serves its requests."""

from __future__ import annotations

import bisect
import ctypes
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..loops.expressions import DType, Expr
from ..loops.frames import CHILD_WORD, HOST_WORD, Service, slot_word
from ..loops.statements import Allocate, Buffer, Procedure, Request, Stack, walk
from .memory import LARGE, Block, address_of, pool, window
from .messages import Message, Scene, Word
from .signals import GiveUp, Stopped

Handler = Callable[[Sequence[Word], "Frame"], Sequence[Word]]
Runner = Callable[["Frame", Sequence[Word]], Sequence[Word]]


_MOST_DOUBLINGS = 6
_DEEPEST = 400  # Calls. Deeper recursion is left to Python, whose limit is known and whose stack cannot overflow.
_MOST_COPIED = 2**13  # Bytes of a result. Copying so few is quicker than finding new memory for the next call.


def _message(exprs: Sequence[Expr]) -> Message:
    return Message([expr.dtype for expr in exprs])


class Program:
    """Some procedures, ready to run. `handlers` serves their requests, by number."""

    def __init__(self, procedures: Sequence[Procedure], slot_count: int, handlers: Sequence[Handler]) -> None:
        statements = [statement for procedure in procedures for statement in walk(procedure.body)]
        requests = {each.number: each for each in statements if isinstance(each, Request)}
        self.requests = {k: (handlers[k], _message(x.args), _message(x.results)) for k, x in requests.items()}
        self.signatures = [(_message(each.params), _message(each.results)) for each in procedures]
        messages = [
            *(x for pair in self.signatures for x in pair),
            *(x for _, *pair in self.requests.values() for x in pair),
        ]
        self.message_offset = 8 * slot_word(slot_count)
        self.word_count = (self.message_offset + max(message.size for message in messages)) // 8
        allocations = [each for each in statements if isinstance(each, Allocate)]
        self.lasting = {slot: _element(each.buffer) for each in allocations for slot in _lasting_slots(each)}
        stacks = [each.buffer for each in allocations if isinstance(each.buffer, Stack)]
        self.hands_over = any(stack.items.holds_addresses for stack in stacks)  # Memory must then stay where it is.
        self.usual_sizes: dict[int, int] = {}  # What each slot has last grown to.
        self.runners: list[Runner] = []
        self._idle: list[Frame] = []

    def run_machine_code(self, entries: Sequence[Callable[[int], int]]) -> None:
        def runner(entry: Callable[[int], int], given: Message, returned: Message) -> Runner:
            def run(frame: Frame, words: Sequence[Word]) -> Sequence[Word]:
                given.write(frame.words, offset, words)
                if status := entry(frame.address):
                    raise Stopped(status)
                return returned.read(frame.words, offset)

            return run

        offset = self.message_offset
        self.runners = [runner(entry, *signature) for entry, signature in zip(entries, self.signatures)]

    def frame(self) -> Frame:
        try:
            frame = self._idle.pop()
        except IndexError:
            frame = Frame(self.word_count)
        frame.program = self
        return frame

    def release(self, frame: Frame) -> None:
        frames = [frame]
        while frames[-1].child:
            frames.append(frames[-1].child)
        for each in frames:
            each.clear()
        self._idle += reversed(frames)


def _element(buffer: Buffer) -> DType:
    return buffer.items.element if isinstance(buffer, Stack) else buffer.element


def _lasting_slots(allocation: Allocate) -> range:
    """Those whose memory may be used after the procedure has ended."""
    if isinstance(stack := allocation.buffer, Stack):
        return range(stack.slot, stack.slot + stack.is_fixed)
    first = allocation.slot or 0
    return range(first, first + (1 + len(allocation.held)) * allocation.outlives)


def extend_arena(words: Sequence[Word], frame: Frame) -> list[Word]:
    """Gives the ends of a new part of the arena, which the first frame keeps."""
    while frame.parent:
        frame = frame.parent
    parts = frame.answers.get(extend_arena, ())
    block = pool.take(max(words[0], LARGE << min(len(parts), _MOST_DOUBLINGS)))
    frame.answers[extend_arena] = [*parts, block.as_array(np.dtype(np.uint8))]
    return [block.address, block.address + block.capacity]


class _Home(NamedTuple):
    address: int
    block: Block
    slot: int


class Frame(Scene):
    """That of a thread or a call has the `parent` that started it."""

    program: Program

    def __init__(self, word_count: int) -> None:
        super().__init__()
        self.words = (ctypes.c_int64 * word_count)()
        self.words[HOST_WORD], self.address = id(self), ctypes.addressof(self.words)
        self.adopted: dict[Block, np.ndarray] = {}  # Taken out of their slots, each with one array over it.
        self.parent: Frame | None = None
        self.child: Frame | None = None
        self.depth = 0
        self.is_cancelled = False
        self._homes: list[_Home] | None = None  # Where results may lie, once the procedure has finished.
        self._large: set[int] = set()

    def __call__(self, request: int, slot: int, size: int) -> None:
        if request >= 0:
            handler, given, returned = self.program.requests[request]
            offset = self.program.message_offset
            returned.write(self.words, offset, handler(given.read(self.words, offset), self))
        elif request == Service.DESCEND:
            self._descend()
        elif request != Service.POLL:
            self.put(slot, self._grown(Service(request), slot, size))
        elif self.parent and self.parent.is_cancelled:
            raise GiveUp

    def _descend(self) -> None:
        if self.depth >= _DEEPEST:
            raise GiveUp
        self.child = child = self.program.frame()
        child.parent, child.depth, self.words[CHILD_WORD] = self, self.depth + 1, child.address

    def _grown(self, service: Service, slot: int, size: int) -> Block:
        old, usual = self.blocks.get(slot), self.program.usual_sizes.get(slot, 0)
        if service is Service.BRANCH:
            self.adopted.update({old: old.as_array(self.program.lasting[slot])} if old else {})
            return Block(2 * size)
        if service is Service.EXTEND and old:
            return old.extended(size, usual)
        if slot in self.program.lasting:
            return pool.take(size)
        if size <= usual < LARGE:
            return Block(usual)
        # A size that keeps growing, as that of `x[:i] * y` does, must not need a request on each pass.
        return pool.take_idle(max(size, usual)) or pool.take(max(size, old.capacity * 5 // 4) if old else size)

    def put(self, slot: int, block: Block | None) -> None:
        word = slot_word(slot)
        self.words[word], self.words[word + 1] = (block.address, block.capacity) if block else (0, 0)
        self._large.discard(slot)
        if block is None:
            self.blocks.pop(slot, None)
            return
        self.blocks[slot] = block
        if block.capacity >= LARGE:
            self._large.add(slot)

    def take(self, slot: int) -> Block | None:
        if block := self.blocks.get(slot):
            self.program.usual_sizes[slot] = block.capacity
            self.put(slot, None)
        return block

    def clear(self) -> None:
        for block in filter(None, map(self.take, list(self._large))):
            pool.give(block)
        self.objects, self.answers, self.arrays, self.adopted = {}, {}, [], {}
        self.parent, self.is_cancelled, self._homes = None, False, None
        self.child, self.depth, self.words[CHILD_WORD] = None, 0, 0
        del self.program

    def finish(self) -> None:
        """From now on, the arrays that are decoded are the caller's to keep."""
        lasting = [(block, slot) for slot in self.program.lasting if (block := self.blocks.get(slot))]
        self._homes = sorted([_Home(block.address, block, slot) for block, slot in lasting])
        if self.program.hands_over:
            self._homes = sorted(self._homes + [_Home(block.address, block, -1) for block in self.adopted])

    def adopt_all(self) -> list[np.ndarray]:
        for home in self._homes or ():
            self._adopted(home)
        return list(self.adopted.values())

    def _adopted(self, home: _Home) -> np.ndarray:
        """One array over all of a block."""
        _, block, slot = home
        if block not in self.adopted:
            dtype = self.program.lasting[slot]
            if block.capacity <= _MOST_COPIED and not self.program.hands_over:
                self.adopted[block] = np.ndarray(
                    block.capacity // dtype.itemsize, dtype, block.array, block.offset
                ).copy()
            else:
                self.put(slot, None)
                self.adopted[block] = block.as_array(dtype)
        return self.adopted[block]

    def array_at(self, address: int, dtype: DType, shape: Sequence[int], strides: Sequence[int]) -> np.ndarray:
        if self._homes is None or 0 in shape:
            return super().array_at(address, dtype, shape, strides)
        is_broadcast = 0 in strides and any(length > 1 and not stride for length, stride in zip(shape, strides))
        place = bisect.bisect(self._homes, (address + 1,))
        if place and (home := self._homes[place - 1]).block.holds(address):
            result: np.ndarray = np.ndarray(shape, dtype, self._adopted(home), address - home.address, strides)
            if is_broadcast:
                result.flags.writeable = False
            return result
        layout = dtype, tuple(shape), tuple(strides), address
        for base in self.arrays:
            if (base.dtype, base.shape, base.strides, address_of(base)) == layout:
                return base
        for base in self.arrays:
            if address in range(*np.lib.array_utils.byte_bounds(base)):
                return window(base, address, dtype, shape, strides, is_broadcast or not base.flags.writeable)
        return window(None, address, dtype, shape, strides).copy()  # It is on a tape.
