"""The state of one kernel's lowering: its values, its memory, and the loops that read and write whole arrays."""

from __future__ import annotations

import contextlib
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from ... import runtime
from ...analysis import effects
from ...ir import inference
from ...ir.nodes import LIST, REPEAT, Block, Op, Value, ndim, values_in
from ...ir.types import Numeric
from ...loops.expressions import ADDRESS, COMPLEX, INT, ONE, ZERO, DType, Expr, Var, apply, cast, const, select
from ...loops.sizes import SMALL_BITS, size_checks
from ...loops.statements import Allocate, Bind, Buffer, Push, Stack, combined, dense_strides, held_as
from ..callbacks import Callback
from ..groups import READ_ONLY, Groups, inside, viewed
from ..signals import Assumption, Unsupported
from .code import Code
from .values import Array, Deferred, Handle, Indices, Listed, Lowered, Scalar, Shape, Stored, derived, filled, literal

Handler = Callable[..., Lowered | Sequence[Lowered] | None]
H = TypeVar("H", bound=Handler)

HANDLERS: dict[object, Handler] = {}
NEW_LISTS = (LIST, REPEAT, runtime.zeros_like_each)
INDEX_BITS = SMALL_BITS + 8  # A sum of a few such integers cannot overflow.


def translates(*targets: object) -> Callable[[H], H]:
    """Register a function of the writer, the operation and the arguments that it understands.

    A function of an optional package is given by its public name.
    """

    def register(handler: H) -> H:
        HANDLERS.update(dict.fromkeys(targets, handler))
        return handler

    return register


def numeric(value: Value) -> Numeric:
    if not isinstance(value.type, Numeric):
        raise Unsupported(f"a value of type {value.type}")
    return value.type


def dtype_of(op: Op) -> DType:
    return numeric(op.results[0]).dtype


@dataclass(eq=False)
class Loop:
    """A loop that is being lowered, in a block `depth` deep. It holds `arrays` from one pass to the next."""

    op: Op
    depth: int
    arrays: list[Stored] = field(default_factory=list)


class Writer:
    def __init__(self, body: Block, assumed: frozenset[Assumption]) -> None:
        self.code, self.assumed, self.group = Code(assumed), assumed, Groups(body)
        self.users = self.group.users
        self.values: dict[Value, Lowered] = {}
        self.depths: dict[Value, int] = {}  # Of the blocks in which the arrays were made.
        self.deferred: dict[Value, None] = {}
        self.loops: list[Loop] = []
        self.slot_count = 0
        self.addresses: dict[int, Var] = {}  # The parameter for each function or record of NumPy's.
        self.callbacks: list[Callback] = []
        self.placed: set[Op] = set()  # The appends whose arrays are on their tapes already.
        self._refuse_writes_to_read_only(body)
        arrays = [value for value in body.params if ndim(value)]
        written = self.group.written_by(body.ops)
        self.written = [value for value in arrays if self.group(value) in written]
        moves = [op for op in body.walk() if op.target in (list.append, list.pop) and op.args[0].type.shares_items]
        popped = [op.result for op in moves if op.results and op.args[0] in body.params]
        if popped or Assumption.SEPARATE not in assumed:
            self.group.unite(arrays + popped)
        self.changing = set(map(self.group, written))
        self.referred = {self.group(op.args[1]) for op in moves if not op.results}  # Their addresses are saved.
        self.returned = set(map(self.group, values_in(body.yields)))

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

    def address(self, address: int, name: str) -> Expr:
        """It differs from process to process, so it must not be part of the code."""
        return self.addresses.setdefault(address, Var(name, ADDRESS))

    def stack(self, name: str, region: object, top: Expr = ZERO, is_fixed: bool = False) -> Stack:
        stack = Stack(name, self.slot_count, region, is_fixed)
        self.slot_count += 1
        self.code.add(Allocate(stack))
        self.code.store(stack[()], top)
        return stack

    # Operands

    def get(self, operand: object) -> Lowered:
        return self.values[operand] if isinstance(operand, Value) else literal(operand)

    def scalar(self, operand: object) -> Scalar:
        if not isinstance(found := self.get(operand), Scalar):
            raise Unsupported("something else where a number is expected")
        return found

    def integer(self, operand: object) -> Expr:
        if not inference.is_index(operand):
            raise Unsupported("a length or an index that is not an integer")
        found = self.scalar(operand)
        if found.bits > INDEX_BITS:
            self.code.require((found.expr > -(2**SMALL_BITS)) & (found.expr < 2**SMALL_BITS))
        return self.code.canonical(found.expr)

    def listed(self, operand: object) -> Listed:
        if not isinstance(found := self.get(operand), Listed):
            raise Unsupported("something else where a list is expected")
        return found

    def handle(self, operand: object) -> Handle:
        if not isinstance(found := self.get(operand), Handle):
            raise Unsupported("something else where an object is expected")
        return found

    def array(self, operand: object) -> Array:
        found = self.get(operand)
        if isinstance(found, Scalar):
            return filled((), found.expr)
        if not isinstance(found, (Stored, Deferred)):
            raise Unsupported("something else where an array is expected")
        return replace(found, shape=tuple(map(self.code.canonical, found.shape)))

    def stored(self, operand: object) -> Stored:
        array = self.array(operand)
        if not array.shape or not isinstance(operand, Value):
            raise Unsupported("a number where an array is expected")
        if isinstance(array, Deferred):
            self.fill(home := self.home(operand, array.shape), array)
            self.values[operand] = array = home
            self.deferred.pop(operand, None)
        return array

    def is_seen(self, view: Value) -> bool:
        """Whether it could be told from a copy."""
        return self.group(view) in self.changing or self.group(view) in self.returned

    def is_dense(self, array: Stored) -> bool:
        layout = zip(array.shape, array.strides, dense_strides(array.shape))
        return all(self.code.are_equal(n, ONE) or self.code.are_equal(own, usual) for n, own, usual in layout)

    def dense(self, array: Array, dtype: DType) -> Stored:
        """In contiguous memory, to be read at once."""
        is_ready = isinstance(array, Stored) and self.is_dense(array) and array.dtype == dtype
        return array if isinstance(array, Stored) and is_ready else self.copy(array, dtype=dtype)

    def settle(self, op: Op, regions: set[Value]) -> None:
        """Compute the deferred arrays that are needed after `op`, and read memory that it writes to."""
        for value in list(self.deferred):
            is_last_use = self.users[value][-1] is op and not op.blocks
            if not is_last_use and not regions.isdisjoint(self.array(value).reads):
                self.stored(value)

    def out_of_loops(self, operand: object) -> contextlib.AbstractContextManager[None]:
        """For work on a stored array alone: the place before the outermost loop in which that stays as it is."""
        array = self.get(operand)
        if isinstance(array, Stored) and isinstance(operand, Value):
            depth = max(self.depths.get(operand, 0), self.code.depth_of([array.address, *array.shape, *array.strides]))
            for loop in self.loops:
                if loop.depth >= depth and self.group(operand) not in self.group.written_by([loop.op]):
                    return self.code.ahead(loop.depth)
        return contextlib.nullcontext()

    # Memory

    def allocate(self, shape: Sequence[Expr], dtype: DType, value: Value | None = None, name: str = "") -> Stored:
        group = self.group(value) if value else None
        name, shape = (value and value.name) or name or "buffer", self.possible(shape)
        if group and group in self.referred and (lasting := self.lasting(shape, dtype, name, group)):
            return lasting
        is_merged = value is not None and self.group.is_merged(value)
        held = [each.buffer for loop in self.loops for each in loop.arrays if is_merged and each.buffer.region is group]
        buffer = Buffer(name, dtype, shape, group)
        self.code.add(Allocate(buffer, tuple(held), group in self.returned or group in self.referred))
        return Stored.of(buffer)

    def lasting(self, shape: Sequence[Expr], dtype: DType, name: str, group: Value) -> Stored | None:
        """Memory that is never used again, if a slot will not do."""
        if not self.loops:
            return None
        around = inside([loop.op for loop in self.loops[:-1]])
        if any(op.target in (runtime.Checkpoint, runtime.Checkpoint.restore) for op in around):
            raise Unsupported("a loop whose arrays must be freed after each stretch between checkpoints")
        with self.code.ahead(0):
            arena = self.stack(f"{name}_arena", group, is_fixed=True)
        arena.items.element = dtype
        return self.push(arena, name, dtype, shape)

    def possible(self, shape: Sequence[Expr]) -> Shape:
        shape = tuple(map(self.code.canonical, shape))
        for check in size_checks(shape):
            self.code.add(check)
        return shape

    def push(self, stack: Stack, name: str, dtype: DType, shape: Sequence[Expr] = ()) -> Stored:
        self.code.add(Push(buffer := Buffer(name, dtype, shape, origin=stack.items), stack))
        return Stored.of(buffer)

    def room(self, listed: Listed, name: str, shape: Sequence[Expr]) -> Stored:
        """The memory for an array that is appended to a list."""
        code, shape, is_tape = self.code, self.possible(shape), listed.items.is_tape
        is_fixed = code.depth_of(shape) <= listed.depth and not listed.is_touched
        if is_fixed and (is_tape or Assumption.ITEMS in self.assumed):
            listed.shape = shape
        elif listed.shape:
            code.require_shape(shape, listed.shape, Assumption.ITEMS)
        listed.is_touched = True
        if not (is_tape and listed.shape):
            self.describe(listed, code.load(listed.data[()], "top"), shape)
        return self.push(listed.data, name, listed.items.dtype, listed.shape or shape)

    def describe(self, listed: Listed, place: Expr, shape: Sequence[Expr]) -> None:
        record = self.push(listed.extra, "record", INT, [const(1 + len(shape))])
        for k, word in enumerate((place, *shape)):
            self.code.store(record.place([const(k)]), word)

    def home(self, value: Value, shape: Sequence[Expr]) -> Stored:
        """The memory for an array. One that is only saved and read on this pass is made in place on its tape."""
        is_kept = self.group.is_merged(value) or self.group(value) in self.referred
        for user in () if is_kept else self.users[value]:
            if isinstance(user, Op) and user.target is list.append and user.block is value.block:
                tape = self.values.get(user.args[0])
                if isinstance(tape, Listed) and tape.items.is_tape and not tape.items.is_shared:
                    self.placed.add(user)
                    return self.room(tape, value.name or "saved", shape)
        return self.allocate(shape, numeric(value).dtype, value)

    def copy(self, array: Array, value: Value | None = None, dtype: DType | None = None) -> Stored:
        target = self.allocate(array.shape, array.dtype if dtype is None else dtype, value)
        self.fill(target, array)
        return target

    def overlay(self, array: Stored, shape: Sequence[Expr], name: str = "") -> Stored:
        """A dense array under another shape of the same size."""
        own, wanted = ([k for k, n in enumerate(each) if n is not ONE] for each in (array.shape, shape))
        if [array.shape[k] for k in own] == [shape[k] for k in wanted]:
            return array.with_axes([own[wanted.index(k)] if k in wanted else None for k in range(len(shape))])
        buffer = Buffer(name or array.buffer.name, array.dtype, shape, origin=array.buffer)
        self.code.add(Bind(buffer, array.address))
        return Stored.of(buffer)

    def assume_apart(self, array: Stored, others: Sequence[Stored]) -> None:
        """Arrays that swap roles are in one region, though on any one pass they seldom overlap."""
        own = array.buffer
        for other in (each.buffer for each in others if Assumption.APART in self.assumed):
            if other.region is own.region and other.is_alias and own.strides is other.strides is None:
                is_below, is_above = (apply("advance", a, a.byte_count) <= b for a, b in ((own, other), (other, own)))
                self.code.assume(is_below | is_above, Assumption.APART)
                own.apart.add(other)

    # Elements

    def at(self, array: Array, indices: Indices) -> Expr:
        return self.code.load(array.place(indices)) if isinstance(array, Stored) else array.element(indices)

    def converted(self, number: Expr, dtype: DType) -> Expr:
        """As `cast`, but giving up where NumPy would warn or Python raise."""
        if number.dtype == COMPLEX and dtype.kind not in "cb":
            raise Unsupported("a complex number that loses its imaginary part")
        if dtype.kind in "iu" and number.dtype.kind == "f":
            self.code.require(apply("abs", number) < 2.0**62)
        number = cast(number, held_as(dtype))
        if held_as(dtype) != dtype:
            limits = np.iinfo(dtype.name)
            self.code.require((number >= limits.min) & (number <= limits.max))
        return number

    def fill(self, target: Stored, source: Array, symbol: str = "", commutes: bool = False) -> None:
        """`target[...] = source`, or with "+" or "-" an update. They have one shape and do not overlap."""
        with self.code.over(target.shape) as indices:
            self.store(target, indices, self.at(source, indices), symbol, commutes)

    def store(self, target: Stored, indices: Indices, number: Expr, symbol: str = "", commutes: bool = False) -> None:
        place, dtype, code = target.place(indices), held_as(target.dtype), self.code
        common = np.result_type(dtype, number.dtype)
        if symbol and (common.kind != dtype.kind or dtype.kind == "b"):
            raise Unsupported(f"this update of an array of {target.dtype}")
        if symbol and dtype.kind == "i":
            old, number = code.load(place), cast(number, INT)
            code.require(apply("sum_fits" if symbol == "+" else "difference_fits", old, number))
            number = old + number if symbol == "+" else old - number
        elif symbol:
            number = cast(number, common) if symbol == "+" else -cast(number, common)
            if common == dtype:
                return code.store(place, number, "add", commutes)
            number = combined("add", cast(code.load(place), common), number)
        return code.store(place, self.converted(number, target.dtype))

    def mapped(self, dtype: DType, arrays: Sequence[Array], function: Callable[..., Expr], cost: int = 1) -> Deferred:
        """A function of the elements of arrays of one shape."""
        return derived(dtype, arrays[0].shape, lambda at: function(*[self.at(x, at) for x in arrays]), arrays, cost)

    # Broadcasting

    def common_shape(self, shapes: Sequence[Shape]) -> Shape:
        code, common = self.code, []
        for axis in range(-max(map(len, shapes)), 0):
            lengths = dict.fromkeys(code.canonical(shape[axis]) for shape in shapes if len(shape) >= -axis)
            length, *others = [n for n in lengths if n is not ONE] or [ONE]
            for other in others:
                if Assumption.BROADCASTS in self.assumed:
                    code.require_equal(length, other, Assumption.BROADCASTS)
                else:
                    code.require(length.equals(other) | length.equals(1) | other.equals(1))
                    length = select(length.equals(1), other, length)
            common.append(length)
        return tuple(map(code.canonical, common))

    def step(self, own: Expr, length: Expr) -> Expr:
        """How far an axis of length `own` moves for each step along the one that it is broadcast to."""
        if self.code.are_equal(own, length):
            return ONE
        if self.code.are_equal(own, ONE):
            return ZERO
        if Assumption.BROADCASTS in self.assumed:
            self.code.require_equal(own, length, Assumption.BROADCASTS)
            return ONE
        self.code.require(own.equals(length) | own.equals(1))
        return select(own.equals(1), ZERO, ONE)

    def stretched(self, array: Array, shape: Sequence[Expr]) -> Array:
        """`array` broadcast to `shape`."""
        extra = len(shape) - len(array.shape)
        if extra < 0:
            raise Unsupported("a source with more axes than its target")
        steps = list(map(self.step, array.shape, shape[extra:]))
        if not extra and all(step is ONE for step in steps):
            return replace(array, shape=tuple(shape))

        def element(indices: Indices) -> Expr:
            return self.at(array, list(map(operator.mul, indices[extra:], steps)))

        return replace(derived(array.dtype, shape, element, [array], 0), streams=frozenset())

    def spread(self, operand: object, shape: Sequence[Expr]) -> Array:
        """An operand broadcast to `shape`. What is sure to be read many times is computed once."""
        own = self.array(operand).shape
        if own and len(own) - own.count(ONE) < len(shape) - list(shape).count(ONE):
            self.stored(operand)
        return self.stretched(self.array(operand), shape)

    def broadcast(self, operands: Sequence[object]) -> list[Array]:
        shape = self.common_shape([self.array(operand).shape for operand in operands])
        return [self.spread(operand, shape) for operand in operands]
