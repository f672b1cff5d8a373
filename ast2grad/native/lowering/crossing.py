"""The kernel's side of the values that pass to and from Python. `native.messages` has Python's, and the layouts."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir.nodes import Op, Value, is_list, ndim
from ...ir.types import Opaque
from ...loops.expressions import ADDRESS, Expr, Var, const
from ...loops.statements import Bind, Buffer, Request
from ..callbacks import FIRST_CALLBACK, Callback
from ..messages import crossing
from ..tags import classes, only_tag
from .values import Handle, Listed, Lowered, Scalar, Stored
from .writer import Writer, numeric


def sent(w: Writer, value: Value) -> tuple[list[Expr], list[Buffer]]:
    """The words that stand for a value, and the memory that they refer to."""
    found = w.stored(value) if ndim(value) else w.get(value)
    if isinstance(found, Stored):
        return [found.address, *found.shape, *found.strides], [found.buffer]
    if isinstance(found, Listed):
        stacks = found.data, found.extra
        tops = [w.code.load(stack[()], "top") for stack in stacks]
        return [const(found.data.slot), *tops], [stack.items for stack in stacks]
    if isinstance(found, Handle):
        return [found.key, found.state or const(0, ADDRESS)], []
    number = w.scalar(value)
    tags = [number.tag] if len(classes(value.type)) > 1 else []
    return [number.expr, *tags], []


def words_for(value: Value) -> list[Var]:
    """New variables for the words that a value arrives as."""
    name, rank = value.name or "x", ndim(value)
    roles = ["_at", *["_length"] * rank, *["_stride"] * rank] if rank else ["_slot", "_top", "_extra"]
    if not rank and not is_list(value):
        roles = ["", "_state" if isinstance(value.type, Opaque) else "_tag"]
    words = zip(roles, crossing(value.type).dtypes)
    return [Var(name + role, dtype, 0 if role == "_length" else None) for role, dtype in words]


def received(value: Value, words: Sequence[Expr]) -> Scalar | Handle:
    if isinstance(value.type, Opaque):
        return Handle(words[0], words[1])
    return Scalar(words[0], words[1] if len(words) > 1 else only_tag(value.type))


def call_back(w: Writer, op: Op) -> list[Lowered]:
    """Have Python make an operation. An array that it gives is dense, and lasts until the operation is made again."""
    users = [user for result in op.results for user in w.users[result]]
    callback = Callback(op, is_kept=any(isinstance(user, Op) and user.target is list.append for user in users))
    if callback.target:
        w.settle(op, {w.group(callback.target)})
    given = {value: sent(w, value) for value in callback.inputs}
    results = [words_for(result) for result in op.results]
    args = tuple(word for words, _ in given.values() for word in words)
    reads = tuple(buffer for _, buffers in given.values() for buffer in buffers)
    writes = tuple(given[callback.target][1]) if callback.target else ()
    outputs = tuple(word for words in results for word in words)
    w.code.add(Request(args, outputs, reads, writes, FIRST_CALLBACK + len(w.callbacks), op.has_effect))
    w.callbacks.append(callback)
    found: list[Lowered] = []
    for result, words in zip(op.results, results):
        if rank := ndim(result):
            w.code.add(Bind(buffer := Buffer("answer", numeric(result).dtype, words[1 : 1 + rank]), words[0]))
            found.append(w.mapped(buffer.element, [Stored.of(buffer)], lambda x: x, 0))
        else:
            found.append(received(result, words))
    return found
