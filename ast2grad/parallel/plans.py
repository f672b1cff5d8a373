"""`plan`: a rank's program and its communication, with no MPI and without running anything."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import Ast2GradError, NotStatic, Position
from ..ir.nodes import Block, Function, Op, Value
from ..transforms.differentiable import Differentiable
from ..transforms.inspection import source
from ..transforms.options import Options, positional
from ..transforms.reverse import Gradient
from . import collectives
from .arrays import map_sharded, sharded_in
from .claims import spelt
from .errors import LayoutError
from .facts import Integers
from .layouts import Pieces, whole
from .programs import Call, Match, RankGradient
from .propagation import only_raises
from .routes import Place, Route


@dataclasses.dataclass(frozen=True)
class Collective:
    """One exchange between ranks.

    `bytes` is what this rank hands to MPI there in one call, or None if a length is known only at run time.
    `times` is how often it runs. If only the run can tell, that is None and `bytes` is for one time.
    """

    kind: str
    bytes: int | None
    ranks: int
    times: int | None
    direction: str
    reason: str
    position: Position | None


@dataclasses.dataclass(frozen=True)
class Plan:
    """How a sharded gradient would run on one rank. It prints as a table.

    `layouts` has the pieces per axis of each named array. `note` is not empty if the work is not split at all.
    """

    name: str
    devices: int
    rank: int
    source: str = dataclasses.field(repr=False)
    layouts: dict[str, Pieces]
    collectives: list[Collective]
    note: str = ""

    @property
    def bytes(self) -> int:
        """What this rank sends in one call."""
        return sum(each.bytes or 0 for each in self.collectives)

    def __str__(self) -> str:
        def row(each: Collective) -> tuple[Any, ...]:
            counts = [each.ranks, each.times, each.bytes]
            line = each.position.line if each.position else ""
            return each.direction, each.kind, *["?" if n is None else f"{n:,}" for n in counts], line, each.reason

        is_exact = all(each.times is not None and each.bytes is not None for each in self.collectives)
        parts = [
            f"Plan for {self.name} on rank {self.rank} of {self.devices}",
            self.note,
            _table(("array", "pieces"), list(self.layouts.items())),
            _table(("pass", "collective", "ranks", "times", "bytes", "line", "why"), list(map(row, self.collectives))),
            f"This rank sends {self.bytes:,} bytes a call" + ("." if is_exact else ", taking each ? of times as one."),
        ]
        return "\n\n".join(filter(None, parts))


def _table(header: tuple[str, ...], rows: list[Any]) -> str:
    cells = [list(map(str, row)) for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells) if rows else ""


def plan(df: Callable[..., Any], /, *args: object, devices: int = 8, rank: int = 0, **kwargs: object) -> Plan:
    """What `rank` would do for `df(*args)` among so many `devices`. A `Spec` can stand for any array."""
    if not isinstance(devices, (int, np.integer)) or not isinstance(rank, (int, np.integer)) or not 0 <= rank < devices:
        raise LayoutError(f"plan needs a number of devices and a rank below it, not devices={devices!r}, rank={rank!r}")
    df = df.grad if isinstance(df, Differentiable) else df
    if not isinstance(df, Gradient):
        if hasattr(df, "options"):
            raise Ast2GradError(f"plan takes a result of grad or value_and_grad, not {df!r}")
        df = Gradient(df, 0, Options(), with_value=False)
    place = Place(operator.index(devices), operator.index(rank))
    call = Call(df.function, df.wanted, df.options, *positional(df.function, df.argnums, args, kwargs), df.params)
    match = call.match()
    compiled = match.on(place, RankGradient) if isinstance(match, Match) else match
    if not isinstance(compiled, RankGradient):
        return _whole(df, call, place, compiled)
    assert isinstance(match, Match)
    found = list(_collectives(compiled.functions, match.inputs, call.request.checkpoint))
    return Plan(df.__name__, *place[:2], compiled.module.text, dict(compiled.layouts), found)


def _whole(df: Gradient, call: Call, place: Place, refusal: NotStatic) -> Plan:
    layouts, gathers = {}, []
    arrays = {array: path for path, array in reversed(sharded_in((*call.args, call.kwargs)))}
    for array, path in reversed(arrays.items()):
        name, cuts = spelt("args", path), array._cuts(place.devices)
        layouts[name] = array.layout
        if not (route := Route(place, array.shape, cuts, whole(array.ndim))).is_local:
            size = (route.elements_sent() or 0) * array.dtype.itemsize
            gathers.append(
                Collective(route.kind, size, len(route.members), 1, "forward", f"{name} gathers first", None)
            )
    args, kwargs = map_sharded(lambda array: array._blank, (call.args, call.kwargs))
    where = f"\n{refusal.position.render()}" if refusal.position else ""
    note = f"Every rank gathers the arguments and does all the work outside any vmap, because {refusal.reason}.{where}"
    text = source(
        Gradient(
            df.function,
            call.chosen,
            dataclasses.replace(df.options, mesh=None),
            with_value=False,
            has_aux=df.wanted.has_aux,
            sum_outputs=df.wanted.sum_outputs,
        ),
        *args,
        **kwargs,
    )
    return Plan(df.__name__, *place[:2], text, layouts, gathers, note)


def _collectives(pair: list[Function], inputs: Sequence[object], is_replayed: bool) -> Iterator[Collective]:
    forward, backward = pair
    given = {param: int(x) for param, x in zip(forward.body.params, inputs) if isinstance(x, (int, np.integer))}
    integers = _integers(forward, given)
    yield from _in_block(forward.body, integers, 1, "forward", False)
    saved = zip(backward.body.params, map(integers.integer, forward.body.yields[0][1]))
    integers = _integers(backward, {param: n for param, n in saved if n is not None})
    yield from _in_block(backward.body, integers, 1, "backward", is_replayed)


def _integers(function: Function, given: Mapping[Value, int]) -> Integers:
    values = [*function.body.params, *(result for op in function.body.walk() for result in op.results)]
    known = [value for value in values if type(value.known) is tuple]
    return Integers(given, {value: tuple(n if type(n) is int else None for n in value.known) for value in known})


def _in_block(
    block: Block, integers: Integers, times: int | None, direction: str, is_replayed: bool
) -> Iterator[Collective]:
    for op in () if only_raises(block) else block.ops:
        if op.target in collectives.COMMUNICATING:
            yield _described(op, times, direction)
        for inner in op.blocks:
            passes = None if is_replayed else integers.passes(op)
            yield from _in_block(
                inner, integers, None if times is None or passes is None else times * passes, direction, is_replayed
            )


def _described(op: Op, times: int | None, direction: str) -> Collective:
    route, size = op.args[-1], collectives.bytes_sent(op)
    total = size if size is None or times is None else size * times
    return Collective(route.kind, total, len(route.members), times, direction, route.reason, op.position)
