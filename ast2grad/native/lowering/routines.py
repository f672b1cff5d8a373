"""Calls of recursive functions. Each form of one becomes a procedure, which runs on a frame of its own.

What a forward call saves goes into an arena that lasts as long as the kernel: a record for the call, and one for each
item of its tapes, linked to the item before. Records hold the addresses of arrays, so those are made there too.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from ...ir.nodes import Callee, Op, Role, Value, ndim
from ...ir.types import Opaque, Type
from ...loops.expressions import ADDRESS, INT, ZERO, Expr, Var, apply, cast, const, total
from ...loops.frames import POLL_WORK
from ...loops.statements import Bind, Buffer, Invoke, Place, Poll, Procedure, Request
from ..callbacks import ARENA_REQUEST
from ..signals import Unsupported
from ..tags import classes
from .crossing import received, sent, words_for
from .elementwise import as_type
from .values import Handle, Lowered, Stored
from .writer import Writer, numeric

# The table that all calls share: the arena's free part, a count of calls, and the addresses of NumPy's functions.
NEXT, END, CALLS, FIRST_ADDRESS = range(4)
TABLE_WORDS = 64
_CALLS_PER_POLL = 2**16


def callee_of(op: Op) -> Callee | None:
    """Outside routines, a call's target may already be the Python function that stands for it."""
    callee = op.target if isinstance(op.target, Callee) else getattr(op.target, "callee", None)
    return callee if isinstance(callee, Callee) else None


@dataclass
class Routines:
    """Those of one kernel. Each is known by its callee and the types of its results."""

    table: Buffer
    names: dict[tuple[Callee, tuple[Type, ...]], str] = field(default_factory=dict)
    procedures: list[Procedure] = field(default_factory=list)


def words_as(w: Writer, operand: object, like: Value) -> list[Expr]:
    """The words of an operand, as a value of another's type has them."""
    if ndim(like) or isinstance(like.type, Opaque):
        if not isinstance(operand, Value) or (ndim(like) and w.array(operand).dtype != numeric(like).dtype):
            raise Unsupported("an array whose dtype depends on the call")
        return sent(w, operand)[0]
    number = w.scalar(operand)
    tags = [number.tag] if len(classes(like.type)) > 1 else []
    return [as_type(w.code, number, like.type), *tags]


def from_words(w: Writer, value: Value, words: Sequence[Expr], region: object) -> Lowered:
    if not (rank := ndim(value)):
        return Handle(words[0]) if isinstance(value.type, Opaque) else received(value, words)
    shape, strides = words[1 : 1 + rank], words[1 + rank :]
    buffer = Buffer(value.name or "x", numeric(value).dtype, shape, region, strides, is_alias=True)
    w.code.add(Bind(buffer, words[0]))
    return Stored.of(buffer)


def invoke(w: Writer, op: Op, callee: Callee, routines: Routines) -> list[Lowered]:
    definition, key = callee.routine.definitions[callee], (callee, tuple(result.type for result in op.results))
    name = routines.names.setdefault(key, f"{definition.name}_kernel_{len(routines.names)}")
    params = definition.body.params
    if definition.saved is not None:
        params = [op.args[0], *params[definition.saved :]]
    arrays = [arg for arg in op.args if ndim(arg)]
    is_writing = callee.role is Role.BACKWARD
    w.settle(op, set(map(w.group, arrays)) if is_writing else set())
    args = [word for arg, param in zip(op.args, params, strict=True) for word in words_as(w, arg, param)]
    buffers = (routines.table, *(w.stored(array).buffer for array in arrays))
    results = [words_for(result) for result in op.results]
    outputs = tuple(word for words in results for word in words)
    w.code.add(Invoke((routines.table, *args), outputs, buffers, buffers if is_writing else buffers[:1], name))
    found = [from_words(w, result, words, w.group(result)) for result, words in zip(op.results, results)]
    # The callee's frame has the arrays, but only until the next call.
    return [w.copy(each, result) if isinstance(each, Stored) else each for result, each in zip(op.results, found)]


def word_of(table: Buffer, place: int) -> Place:
    return table[[const(place)]]


def count_call(w: Writer, table: Buffer) -> None:
    """Recursion can go on for as long as any loop."""
    calls = w.code.let("calls", w.code.load(word_of(table, CALLS)) + 1)
    w.code.store(word_of(table, CALLS), calls)
    with w.code.when((calls & (_CALLS_PER_POLL - 1)).equals(0)):
        w.code.add(Poll(const(POLL_WORK + 1)))


def in_arena(w: Writer, table: Buffer, size: Expr) -> Expr:
    """The address of `size` new bytes."""
    code, size = w.code, apply("and", size + 7, const(-8))
    with code.when(code.load(word_of(table, END), "end") - code.load(word_of(table, NEXT), "free") < size):
        ends = Var("first", INT), Var("last", INT)
        code.add(Request((size,), ends, (), (), ARENA_REQUEST))
        for place, end in zip((NEXT, END), ends):
            code.store(word_of(table, place), end)
    start = code.load(word_of(table, NEXT), "start")
    code.store(word_of(table, NEXT), start + size)
    return start


def _fields(w: Writer, start: Expr, words: Sequence[Expr]) -> list[Place]:
    places, offset = [], ZERO
    for word in words:
        w.code.add(
            Bind(cell := Buffer("field", word.dtype, region=Routines, is_alias=True), cast(start + offset, ADDRESS))
        )
        places.append(cell[()])
        offset += max(word.dtype.itemsize, 8)
    return places


def new_record(w: Writer, table: Buffer, words: Sequence[Expr]) -> Expr:
    start = in_arena(w, table, total(const(max(word.dtype.itemsize, 8)) for word in words))
    for place, word in zip(_fields(w, start, words), words):
        w.code.store(place, word)
    return start


def read_record(w: Writer, start: Expr, words: Sequence[Var]) -> list[Expr]:
    """`words` are only for their names and types."""
    return [w.code.load(place, word.name, word.least) for place, word in zip(_fields(w, start, words), words)]
