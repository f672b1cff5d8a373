"""The way back through a map on a mesh: each rank undoes its own items, and one all-reduce sums what they share."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..dynamic.cotangents import finished
from ..dynamic.memory import Buffer, Cell, Slot
from ..dynamic.steps import Step
from ..dynamic.tape import Tape
from ..errors import Position, UnsupportedError, combined
from ..runtime import adjoint_dtype
from .channel import Claim, Ranks, channel_of
from .claims import claims_on
from .layouts import Way
from .shares import apart, exchanged

Owner = Cell | Buffer


class Output(NamedTuple):
    """A result of the whole map, with this rank's piece of it, if any, and where that lies."""

    slot: Slot
    piece: Any
    place: tuple[slice, ...]


@dataclass
class Share:
    mesh: Ranks
    steps: list[Step]
    owners: list[Owner]  # Of the cotangents of all that the items can reach, in the same order on every rank.
    outputs: list[Output]
    position: Position | None


def record_share(
    tape: Tape, first_step: int, mesh: Ranks, owners: list[Owner], outputs: list[Output], position: Position | None
) -> None:
    """Make one step of those that this rank's items have left on the tape."""
    share = Share(mesh, tape.steps[first_step:], owners, outputs, position)
    del tape.steps[first_step:]
    tape.has_custom_steps = True  # It cannot be transposed.
    tape.record(_reverse, None, share)


def _reverse(tape: Tape, _: None, share: Share) -> None:
    if tape.outer is not None:
        remedy = "Use jvp or vjp of the function itself, or leave out mesh=."
        raise UnsupportedError("the pullback of a vmap on a mesh cannot be differentiated", share.position, remedy)
    mesh, channel = share.mesh, channel_of(share.mesh)
    ds = [output.slot.take(operator.call) for output in share.outputs]
    with channel.together():
        claims = [Claim("the arrays that vmap's items share", str([np.shape(x.value) for x in share.owners]))]
        seeds = [("the cotangent of vmap's result", np.asarray(d)) for d in ds if d is not None]
        channel.agree(claims + claims_on(mesh, seeds), share.position)
        for owner in share.owners if mesh.rank else ():  # What later steps have given them must count once.
            owner.take(operator.call)
        with apart() as errors:
            _undo_items(tape, share, ds)
        if _summed(mesh, share.owners, has_failed=bool(errors)):
            exchanged(channel, errors, tuple)


def _undo_items(tape: Tape, share: Share, ds: list[Any]) -> None:
    for output, d in zip(share.outputs, ds):
        if d is not None and (slot := tape.slot(output.piece)):
            slot.add(operator.call, tape.fit(np.asarray(d)[output.place], output.piece))
    earlier = len(tape._refusals)
    for step in reversed(share.steps):
        step.reverse(tape, step.saved, *step.rest)
    if refusals := tape._refusals[earlier:]:  # The other ranks may not have met them.
        raise combined(refusals[::-1])


def _summed(mesh: Ranks, owners: list[Owner], has_failed: bool) -> bool:
    """Sum the cotangents over the ranks, and tell whether any rank has failed.

    One that no rank has stays None, since even a zero would be an error for a value that has no derivative.
    """
    ends = np.cumsum([np.size(owner.value) for owner in owners], dtype=int)
    dtype = np.result_type(np.float32, *{adjoint_dtype(owner.value) for owner in owners})
    packed = np.zeros(sum(ends[-1:]) + len(owners) + 1, dtype)
    *parts, flags = np.split(packed, ends)
    parts = [part.reshape(np.shape(owner.value)) for part, owner in zip(parts, owners)]
    flags[-1] = has_failed
    for k, owner in enumerate(owners):
        if (d := owner.take(operator.call)) is not None:
            parts[k][...], flags[k] = d, 1
    channel_of(mesh).all_reduce((Way(1, mesh.size),), packed)
    for owner, part, flag in zip(owners, parts, flags):
        if flag:
            total = part if np.iscomplexobj(owner.value) else part.real
            owner.add(operator.call, finished(operator.call, total[()], owner.value))
    return bool(flags[-1])
