"""The state of one kernel's translation, and the loops that read and write whole arrays."""

from __future__ import annotations

import contextlib
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ... import runtime
from ...analysis import effects
from ...ir import inference
from ...ir.nodes import DIM, LIST, REPEAT, Block, Op, Value, is_list, ndim, values_in
from ...optimize import Settings
from . import ufuncs
from .code import Code, constant, moved, packed, product
from .signals import Assumption
from .sweeps import Margins, Patches, Sweep
from .threads import Independent
from .values import (
    DOUBLE,
    FRAME_REGION,
    SHARED_SLOT,
    SMALL_BITS,
    STACK_SLOT,
    Array,
    Deferred,
    Indices,
    Scalar,
    Stored,
    Unsupported,
    literal,
    memory_name,
    scattered,
    widened,
)

_MOST_BLOCKS = 40  # In an arena. Each is twice the size of the last, so memory runs out first.
_MOST_LOCAL_ELEMENTS = 64
_MOST_UNROLLED_ELEMENTS = 16  # In the body of a loop of constant length. Unrolling more only takes time to compile.

Handler = Callable[..., Any]
HANDLERS: dict[Any, Handler] = {}
# The functions whose result may show the memory of their first argument.
READ_ONLY = (np.broadcast_to, np.diag, np.diagonal, np.ndarray.diagonal)
VIEWS = (
    np.transpose,
    np.swapaxes,
    np.moveaxis,
    np.flip,
    np.flipud,
    np.fliplr,
    np.expand_dims,
    np.reshape,
    np.ravel,
    np.ndarray.ravel,
)
SHARING = (*VIEWS, *READ_ONLY, runtime.unbroadcast, np.asarray)
NEW_LISTS = (LIST, REPEAT, runtime.zeros_like_each)


def translates(*targets: Any) -> Callable[[Handler], Handler]:
    """Register a function of the writer, the operation and the arguments that it understands."""

    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(targets, handler))
        return handler

    return register


def viewed(op: Op) -> Value | None:
    """The array whose memory the result of `op` may show."""
    if not op.results or not ndim(op.results[0]) or not op.args or not ndim(op.args[0]):
        return None
    if op.target is np.diag and ndim(op.args[0]) == 1:
        return None
    is_view = op.target in SHARING or (op.target is operator.getitem and inference.is_basic(op.args[1]))
    return op.args[0] if is_view else None


@dataclass(eq=False)
class Loop:
    """A loop being translated. If its `index` is sure to cover `range(start, stop)`, work can be done `before` it."""

    op: Op
    age: int
    before: list[Any]
    arrays: list[Stored] = field(default_factory=list)
    start: str = ""
    stop: str = ""
    index: str = ""
    is_descending: bool = False


class Writer:
    def __init__(self, body: Block, assumed: frozenset[Assumption]) -> None:
        self.code, self.assumed = Code(), assumed
        self.values: dict[Value, Any] = {}
        self.loops: list[Loop] = []
        self.words = SHARED_SLOT + 1  # Of the frame.
        self.buffers: dict[int, Value | None] = {}  # The array that each slot is for.
        self.ufuncs: dict[int, str] = {}  # The parameter that takes the address of each of NumPy's inner loops.
        self.tapes: dict[
            Value, tuple[str, ...] | None
        ] = {}  # Those made here, and the shape of every item if it is fixed.
        self.local_stacks: list[int] = []  # Their places in the frame.
        self.placed: set[Op] = set()  # The appends whose arrays are on their stacks already.
        self.insets: dict[Stored, tuple[Stored, Margins]] = {}  # The array that a view trims, and by how much.
        self.temporaries: set[str] = set()
        self.independent: list[Independent] = []
        self._last: tuple[Sweep, list[Any]] | None = None
        self.deferred: dict[Value, None] = {}
        self.users: dict[Value, list[Op | Block]] = defaultdict(list)
        self._parents: dict[Value, Value] = {}
        self._regions: dict[Any, int] = {}
        for block in body.all_blocks():
            for value in values_in(block.yields):
                self.users[value].append(block)
            for op in block.ops:
                self._learn(op)
        arrays = [value for value in body.params if ndim(value)]
        self.changing = written = {self.group(v) for op in body.walk() if (v := effects.written(op)) and not is_list(v)}
        self.written = [value for value in arrays if self.group(value) in written]
        self._refuse_writes_to_read_only(body)
        pops = [op for op in body.walk() if op.target is list.pop and op.args[0] not in self.tapes]
        popped = [op.result for op in pops if op.args[0].type.shares_items]
        if popped or Assumption.SEPARATE not in assumed:
            self._unite(arrays + popped)
        appends = [op for op in body.walk() if op.target is list.append and op.args[0].type.shares_items]
        self.shared = {op.args[0]: self.group(op.args[1]) for op in appends}  # The group that each tape refers to.
        self._returned = set(map(self.group, values_in(body.yields)))

    def _refuse_writes_to_read_only(self, body: Block) -> None:
        flows: dict[Value, list[Value]] = defaultdict(list)
        for op in body.walk():
            if base := viewed(op):
                flows[base].append(op.result)
            for own, sources in op.merges():
                for source in values_in(sources):
                    flows[source] += own
        pending = [
            op.result for op in body.walk() if op.target is np.broadcast_to or (op.target in READ_ONLY and viewed(op))
        ]
        for value in pending:
            pending += flows.pop(value, ())
        if not set(pending).isdisjoint(map(effects.written, body.walk())):
            raise Unsupported("a write to an array that may be read-only")

    def _learn(self, op: Op) -> None:
        for value in dict.fromkeys(op.operands() if op.target is not DIM else ()):
            self.users[value].append(op)
        if base := viewed(op):
            self._unite([base, op.result])
        if op.target is LIST and op.result.type.is_tape:
            self.tapes[op.result] = None
        elif op.target in (list.append, list.pop) and op.args[0].type.is_tape and op.args[0].type.element.ndim:
            self._unite([*op.args, *op.results])
        for own, sources in op.merges():
            self._unite(own + values_in(sources) if ndim(own[0]) else [])

    def _unite(self, values: Sequence[Value]) -> None:
        groups = list(dict.fromkeys(map(self.group, values)))
        self._parents.update({group: groups[0] for group in groups[1:]})

    def group(self, value: Value) -> Value:
        """Arrays of different groups share no memory."""
        while value in self._parents:
            value = self._parents[value]
        return value

    def region(self, group: Any) -> int:
        return self._regions.setdefault(group, FRAME_REGION + 1 + len(self._regions))

    def pointer(self, address: str, dtype: np.dtype[Any], group: Any) -> str:
        return f"nk.pointer({address}, {memory_name(dtype)}, {self.region(group)})"

    def take_words(self, count: int) -> int:
        self.words += count
        return self.words - count

    def inner_loop(self, ufunc: np.ufunc, dtype: np.dtype[Any]) -> str:
        address = ufuncs.inner_loop(ufunc, dtype)
        if address not in self.ufuncs:
            self.ufuncs[address] = self.code.name(f"{ufunc.__name__}_loop")
        return self.ufuncs[address]

    # Operands

    def get(self, operand: Any) -> Any:
        return self.values[operand] if type(operand) is Value else literal(operand)

    def scalar(self, operand: Any) -> Scalar:
        """A number, as text that can be repeated at no cost."""
        found = self.get(operand)
        if not isinstance(found, Scalar):
            raise Unsupported("an array or list where a number is expected")
        return found if found.value is not None else replace(found, text=self.code.let("t", found.text))

    def integer(self, operand: Any) -> str:
        """An integer so small that sums of a few cannot overflow."""
        if not inference.is_index(operand):
            raise Unsupported("a length or an index that is not an integer")
        found = self.scalar(operand)
        if found.bits > SMALL_BITS + 8:
            self.code.require(f"nk.is_small({found.text})")
        return found.text

    def array(self, operand: Any) -> Array:
        found = self.get(operand)
        if isinstance(found, Scalar):
            number = self.scalar(operand)
            return Deferred(number.dtype, (), lambda _: number, (), True)
        if not isinstance(found, (Stored, Deferred)):
            raise Unsupported("a list where an array is expected")
        return found

    def stored(self, operand: Any) -> Stored:
        array = self.array(operand)
        if not array.shape:
            raise Unsupported("a number where an array is expected")
        if isinstance(array, Deferred):
            self.fill(home := self.home(operand, array.shape), array)
            self.values[operand] = array = home
            self.deferred.pop(operand, None)
        return array

    def dense(self, operand: Any, dtype: np.dtype[Any]) -> Stored:
        """An operand in contiguous memory, to be read at once."""
        array = self.stored(operand)
        return array if array.is_dense and array.dtype == dtype else self.copy(array, dtype=dtype)

    def settle(self, op: Op, group: Any = None) -> None:
        """Compute the deferred arrays that are needed after `op` and read `group`, or all if none is given."""
        for value in list(self.deferred):
            is_last_use = self.users[value][-1] is op and not op.blocks
            if not is_last_use and (group is None or any(s.group is group for s, _ in self.values[value].reads)):
                self.stored(value)

    # Memory

    def dense_strides(self, shape: Sequence[str]) -> tuple[str, ...]:
        return tuple(self.code.let("stride", product(*shape[k + 1 :])) for k in range(len(shape)))

    def size(self, shape: Sequence[str]) -> str:
        return self.code.let("size", product(*shape))

    def dense_array(self, pointer: str, shape: Sequence[str], dtype: np.dtype[Any], slot: Any, group: Any) -> Stored:
        return Stored(dtype, tuple(shape), pointer, self.dense_strides(shape), str(slot), group, True)

    def allocate(self, shape: Sequence[str], dtype: np.dtype[Any], value: Value | None = None) -> Stored:
        """Each allocation in the text reuses its own buffer, or one of a few if a loop may still hold the last."""
        pointer = self.code.name((value and value.name) or "buffer")
        group, size = self.group(value) if value else pointer, self.size(shape)
        self.require_possible(shape)
        self.temporaries.update([pointer] * (dtype == DOUBLE))
        is_merged = value is not None and self._is_merged(value)
        held = [each.slot for loop in self.loops for each in loop.arrays if is_merged and each.group is group]
        if self.loops and group in self.shared.values():  # A tape refers to it, so it is never reused.
            arena = self.take_words(2 + 2 * _MOST_BLOCKS)
            self.buffers |= dict.fromkeys(range(arena + 2, self.words, 2), value)
            address = self.code.assign("address", f"nk.keep(frame, {arena}, {self.padded_size(shape, dtype)})")
            slot = self.code.assign(f"{pointer}_slot", f"frame[{arena}]")
        elif 0 < (constant(size) or 0) <= _MOST_LOCAL_ELEMENTS and not (held or self._outlives_kernel(value)):
            self.code.line(f"{pointer} = nk.local({size}, {memory_name(dtype)}, {self.region(group)})")
            return self.dense_array(pointer, shape, dtype, STACK_SLOT, group)
        else:
            first = self.take_words(2 * len(held) + 2)
            self.buffers |= dict.fromkeys(range(first, self.words, 2), value)
            slot = self.code.assign(f"{pointer}_slot", f"nk.free_slot({first}, {packed(held)})") if held else str(first)
            address = f"nk.reserve(frame, {slot}, {product(size, str(dtype.itemsize))})"
        self.code.line(f"{pointer} = {self.pointer(address, dtype, group)}")
        return self.dense_array(pointer, shape, dtype, slot, group)

    def _outlives_kernel(self, value: Value | None) -> bool:
        return value is not None and self.group(value) in {*self._returned, *self.shared.values()}

    def padded_size(self, shape: Sequence[str], dtype: np.dtype[Any]) -> str:
        size = product(self.size(shape), str(dtype.itemsize))
        return size if dtype.itemsize == 8 else f"(({size} + 7) // 8 * 8)"

    def on_top(self, op: Op, size: str, dtype: np.dtype[Any]) -> str:
        """A pointer to `size` bytes that an append adds to its list, or that a pop takes off."""
        move = "extend" if op.target is list.append else "retract"
        return self.pointer(f"nk.{move}(frame, {self.get(op.args[0]).name}, {size})", dtype, self.group(op.args[0]))

    def reserved(self, op: Op, count: str, dtype: np.dtype[Any]) -> tuple[str, str] | None:
        """A pointer to all that a loop appends or pops, `count` elements a pass, and where this pass's start."""
        loop = self.loops[-1] if self.loops else None
        if not (loop and loop.index and op.block.parent is loop.op and op.args[0].type.is_tape):
            return None
        passes = f"max({loop.stop} - {loop.start}, 0)"
        room, size = self.code.name(f"{op.args[0].name}_part"), product(count, str(dtype.itemsize))
        size = f"{passes} * {size}" if count == "1" else f"nk.checked_mul({passes}, {size})"
        loop.before.append(f"{room} = {self.on_top(op, size, dtype)}")
        if loop.is_descending == (op.target is list.append):
            return room, product(f"({loop.stop} - 1 - {loop.index})", count)
        return room, product(loop.index if loop.start == "0" else f"({loop.index} - {loop.start})", count)

    def in_fixed_place(self, op: Op, shape: Sequence[str], dtype: np.dtype[Any]) -> str:
        """A pointer to what is appended or popped, on a tape whose items all have this shape."""
        if place := self.reserved(op, self.size(shape), dtype):
            return f"nk.shift({', '.join(place)})"
        return self.on_top(op, product(self.size(shape), str(dtype.itemsize)), dtype)

    def on_stack(self, op: Op, shape: Sequence[str], dtype: np.dtype[Any], value: Value | None = None) -> Stored:
        """The room for the array that `op` appends."""
        items, hint = op.args[0], (value and value.name) or "top"
        self.require_possible(shape)
        if not items.type.is_tape:  # An earlier item may be waiting to be filled in, and the stack may move.
            self._last = None
        if items in self.tapes and all(map(self.code.is_fixed, shape)):
            self.tapes[items] = tuple(shape)
            pointer = self.code.assign(hint, self.in_fixed_place(op, shape, dtype))
        else:
            size, name = self.padded_size(shape, dtype), self.get(items).name
            start = self.code.assign("address", f"nk.push_array(frame, {name}, {size}, {packed(shape)})")
            pointer = self.code.assign(hint, self.pointer(start, dtype, self.group(value or items)))
        return self.dense_array(pointer, shape, dtype, STACK_SLOT, self.group(value or items))

    def home(self, value: Value, shape: Sequence[str]) -> Stored:
        """The memory for an array. One that is only saved and read on this pass is made in place on its tape."""
        for user in self.users[value] if not self._is_merged(value) else ():
            if isinstance(user, Op) and user.target is list.append and user.block is value.block:
                tape = user.args[0].type
                if tape.is_tape and not tape.shares_items:
                    self.placed.add(user)
                    return self.on_stack(user, shape, value.type.dtype, value)
        return self.allocate(shape, value.type.dtype, value)

    def require_possible(self, shape: Sequence[str]) -> None:
        """The size of a new array must not overflow."""
        lengths = [length for length in shape if length != "1"]
        if len(lengths) > 1 and (constant(product(*lengths)) or 2**SMALL_BITS) >= 2**SMALL_BITS:
            self.code.require(f"{' * '.join(f'float({n})' for n in lengths)} < 2.0**{SMALL_BITS}")

    def _is_merged(self, value: Value) -> bool:
        return any(
            not isinstance(user, Op) or user.blocks or (viewed(user) is value and self._is_merged(user.result))
            for user in self.users[value]
        )

    def copy(self, array: Array, value: Value | None = None, dtype: np.dtype[Any] | None = None) -> Stored:
        target = self.allocate(array.shape, dtype or array.dtype, value)
        self.fill(target, array)
        return target

    # Loops

    @contextlib.contextmanager
    def over(self, shape: Sequence[str], is_dense: bool = False) -> Iterator[list[str]]:
        """Loops that count from zero, which LLVM can vectorise. Over dense arrays one loop does for all the axes."""
        with contextlib.ExitStack() as stack:
            indices = []
            lengths = [*"1" * (len(shape) - 1), self.size(shape)] if is_dense and shape else shape
            for axis, length in enumerate(lengths):
                indices.append("0" if length == "1" else self.code.name("k"))
                if length == "1":
                    continue
                inner = constant(product(*lengths[axis + 1 :]))
                is_too_long = constant(length) and (inner is None or inner > _MOST_UNROLLED_ELEMENTS)
                stop = f"nk.unknown({length})" if is_too_long else length
                stack.enter_context(self.code.block(f"for {indices[-1]} in range({stop})"))
            yield indices

    def fill(self, target: Stored, source: Array, symbol: str = "") -> None:
        """`target[...] = source`, or with `symbol` an update. They have one shape and no harmful overlap."""

        def statement(indices: Indices) -> None:
            self.store(target, indices, source.element(indices), symbol)

        array, margins = self.inset(target)

        def patch(indices: Indices) -> None:
            own = [moved(k, -before) for k, (before, _) in zip(indices, margins)]
            self.store(array, indices, source.element(own), symbol)

        is_apart = all(stored.group is not target.group for stored, _ in source.reads)
        patches = Patches(array, ((margins, patch),)) if is_apart and Settings.enabled else None
        is_dense = target.is_dense and source.is_dense
        self.sweep(Sweep(target.shape, is_dense, [statement], source.reads, (target,), (), patches))

    def inset(self, view: Stored) -> tuple[Stored, Margins]:
        return self.insets.get(view, (view, ((0, 0),) * len(view.shape)))

    def sweep(self, sweep: Sweep) -> None:
        """Write a loop, as one with the loop before it if that makes no difference."""
        if Settings.enabled and self._last and (joined := self._last[0].joined(sweep, self.code.are_equal)):
            earlier, lines = self._last
            if self.code.can_postpone(lines, earlier.totals):
                lines.clear()
                sweep = joined
        with self.in_any_order(sweep.shape, sweep.totals) as lines:
            if sweep.patches and not sweep.statements:
                sweep.patches.write(self.code, self.over)
            else:
                with self.over(sweep.shape, sweep.is_dense) as indices:
                    for statement in sweep.statements:
                        statement(indices)
        self._last = sweep, lines

    @contextlib.contextmanager
    def in_any_order(self, shape: Sequence[str], totals: tuple[str, ...] = ()) -> Iterator[list[Any]]:
        """The place for a loop nest whose outermost passes are independent, but for adding to `totals`."""
        count = len(self.independent)
        with self.code.inside(lines := self.code.gap()):
            yield lines
        self.independent[count:] = [Independent(lines, product(*shape), totals)]  # Instead of any inside it.

    def store(self, target: Stored, indices: Indices, number: Scalar, symbol: str = "") -> None:
        place, dtype = target.place(indices), widened(target.dtype)
        if dtype != target.dtype or (symbol and np.result_type(dtype, number.dtype).kind != dtype.kind):
            raise Unsupported(f"this write to an array of {target.dtype}")
        if not symbol:
            self.code.line(f"{place} = {number.cast(dtype)}")
        elif dtype.kind == "f":
            self.code.line(f"{place} {symbol}= {number.cast(np.result_type(dtype, number.dtype))}")
        elif dtype.kind == "i":
            self.code.line(f"{place} = nk.checked_{'add' if symbol == '+' else 'sub'}({place}, {number.cast(dtype)})")
        else:
            raise Unsupported("arithmetic on a mask")

    # Broadcasting

    def assume_equal(self, a: str, b: str) -> None:
        if not self.code.are_equal(a, b):
            self.code.line(f"nk.assume_equal({a}, {b})")
            self.code.equate(a, b)

    def require_equal(self, a: str, b: str) -> None:
        if not self.code.are_equal(a, b):
            self.code.require(f"{a} == {b}")
            self.code.equate(a, b)

    def common_shape(self, arrays: Sequence[Array]) -> tuple[str, ...]:
        shape = []
        for axis in range(-max(len(array.shape) for array in arrays), 0):
            lengths = [array.shape[axis] for array in arrays if len(array.shape) >= -axis]
            lengths = sorted(dict.fromkeys(n for n in lengths if n != "1"), key=lambda n: constant(n) is None) or ["1"]
            length = lengths[0]
            for other in lengths[1:]:
                if Assumption.LENGTHS in self.assumed:
                    self.assume_equal(length, other)
                else:
                    length = self.code.let("length", f"nk.broadcast({length}, {other})")
            shape.append(length)
        return tuple(shape)

    def stretched(self, array: Array, shape: Sequence[str]) -> Array:
        """`array` broadcast to `shape`."""
        extra = len(shape) - len(array.shape)
        if extra < 0:
            raise Unsupported("a source with more axes than its target")
        steps = [self.step(own, length) for own, length in zip(array.shape, shape[extra:])]
        if not extra and all(step == "1" for step in steps):
            return replace(array, shape=tuple(shape))

        def element(indices: Indices) -> Scalar:
            return array.element(list(map(product, indices[extra:], steps)))

        return Deferred(array.dtype, tuple(shape), element, scattered(array), not array.shape)

    def step(self, own: str, length: str) -> str:
        """How far an axis of length `own` moves for each step along the one that it is broadcast to."""
        if own in (length, "1"):
            return "1" if own == length else "0"
        if Assumption.LENGTHS in self.assumed:
            self.assume_equal(own, length)
            return "1"
        self.code.require(f"({own} == {length}) | ({own} == 1)")
        return self.code.let("step", f"np.int64({own} != 1)")
