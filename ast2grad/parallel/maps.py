"""`vmap` on a mesh: each rank runs a share of the items, and every rank gets all the results."""

from __future__ import annotations

import contextlib
import io
import operator
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..dynamic.frames import current_position
from ..dynamic.interpreter import ambient
from ..dynamic.level import Level
from ..dynamic.memory import Cell
from ..dynamic.nonfinite import is_detecting
from ..dynamic.tangents import Tangents
from ..dynamic.tape import Tape
from ..errors import Ast2GradError, Position, UnsupportedError
from ..support import axes, trees
from ..transforms.base import definition_of
from ..transforms.mapping import Map, require_shared
from ..transforms.taped import followed
from .arrays import Sharded, map_sharded
from .channel import Claim, Ranks, channel_of, is_apart
from .claims import claims_on, claims_on_tree
from .layouts import Cut, Way
from .reduction import Output, Owner, record_share
from .shares import apart, exchanged
from .surroundings import Named, Snapshot, surroundings

_warned: dict[str | tuple[str, type[Warning], int], int] = {}


class Part(NamedTuple):
    """One leaf of a rank's result."""

    value: Any
    axis: int | None
    is_tracked: bool
    tangent: Any


def vmap(mapping: Map, mesh: Ranks, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if is_apart.get():  # Of nested maps, the outermost is spread.
        return mapping.unspread(args, kwargs)
    channel, place = channel_of(mesh), definition_of(mapping.function)
    level = run.level if (run := ambient()) else None
    channel.maps += 1
    args, kwargs = map_sharded(Sharded.gather, (args, kwargs))
    if mesh.size == 1:
        return mapping.unspread(args, kwargs)
    with channel.together():
        roots = {**{f"argument {key!r}": x for key, x in (*enumerate(args), *kwargs.items())}, "f": mapping.function}
        things = surroundings(roots)
        tracked, obstacle = _tracked(level, things), _obstacle(level, things)
        claims = [Claim("the map", f"{mapping.__name__} with {len(tracked)} differentiated values {obstacle}")]
        claims += claims_on_tree(mesh, "args", (*args, kwargs))
        channel.agree(claims + claims_on(mesh, [(name, x) for name, x in tracked if trees.is_number(x)]), place)
        if not obstacle:
            return _spread(mapping, mesh, (args, kwargs), level, roots, things)
        message, at = f"every rank runs all the items of vmap, because {obstacle}", place or current_position()
        if at:
            warnings.warn_explicit(message, UserWarning, at.filename, at.line, registry=_warned)
        return mapping.unspread(args, kwargs)


def _tracked(level: Level | None, things: Named) -> Named:
    return [(name, x) for name, x in things if level.slot(x)] if level else []


def _owners(level: Level | None, things: Named) -> list[Owner]:
    """Where the derivatives of `things` are kept. Views of one array have one between them."""
    slots = [slot for _, x in things if (slot := level.slot(x))] if level else []
    return list(dict.fromkeys(slot if isinstance(slot, Cell) else slot.buffer for slot in slots))


def _obstacle(level: Level | None, things: Named) -> str:
    """Why the items cannot be run apart, if they cannot."""
    for name, thing in things:
        if isinstance(thing, Iterator) and not isinstance(thing, io.IOBase):
            return f"they share an iterator, {name}"
        if level and isinstance(thing, (set, frozenset)) and level.run.tracked_in(thing):
            return f"{name} holds differentiated values in no order"
    if level is None:
        return ""
    if level.outer is not None or level.derive is not level.below:
        return "their derivative may be differentiated again"
    if is_detecting():
        return "detect_nan is on"
    if level.run.singular.are_among(level, [x for _, x in _tracked(level, things)]):
        return "they use a decomposition whose values repeat"
    if not all(trees.is_number(owner.value) for owner in _owners(level, things)):
        return "they share differentiated values that are not plain numbers or arrays"
    return ""


def _spread(
    mapping: Map,
    mesh: Ranks,
    call: tuple[tuple[Any, ...], dict[str, Any]],
    level: Level | None,
    roots: dict[str, Any],
    things: Named,
) -> Any:
    mapped, place = mapping.mapped_arguments(*call), definition_of(mapping.function)
    count = mapped[0][1].shape[mapped[0][2]]
    share = slice(*Cut.evenly(Way(1, mesh.size), count).span(mesh.rank))
    items = {path: followed(operator.getitem, x, _along(axis % x.ndim, share)) for path, x, axis in mapped}
    owners, first_step = _owners(level, things), len(level.steps) if isinstance(level, Tape) else 0
    result, parts = None, {}
    with apart() as errors, _unchanged(level, roots, things, place):
        if share.start < share.stop:
            result = mapping.unspread(*axes.replaced(call, items, trees.children, trees.with_children))
            parts = _parts(level, result, mapping.out_axes, place)

    def message() -> tuple[dict[trees.Path, Part], Any]:
        """A rank with no items needs the containers too."""
        blank = count < mesh.size and axes.replaced(result, dict.fromkeys(parts), trees.children, trees.with_children)
        return parts, blank

    by_rank, blanks = zip(*exchanged(channel_of(mesh), errors, message)[:count])
    if any(theirs.keys() != by_rank[0].keys() for theirs in by_rank):
        raise Ast2GradError("vmap cannot stack the results of different ranks, which have other parts", place)
    leaves, outputs = {}, []
    for path, first in by_rank[0].items():
        column = [theirs[path] for theirs in by_rank]
        leaves[path] = whole = _joined([part.value for part in column], first.axis, axes.result(path), place)
        if level is None or not any(part.is_tracked for part in column):
            continue
        slot = level.track(whole)
        if isinstance(level, Tangents):
            tangents = [part.tangent for part in column]
            level.contribute(slot, first.tangent if first.axis is None else np.concatenate(tangents, first.axis))
        elif first.axis is None:  # It is the first item's, as in the loop.
            outputs.append(Output(slot, parts[path].value if mesh.rank == 0 else None, ()))
        else:
            outputs.append(Output(slot, parts[path].value if parts else None, _along(first.axis, share)))
    if outputs and isinstance(level, Tape):
        record_share(level, first_step, mesh, owners, outputs, place)
    return axes.replaced(result if parts else blanks[0], leaves, trees.children, trees.with_children)


def _along(axis: int, share: slice) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, share)


@contextlib.contextmanager
def _unchanged(level: Level | None, roots: dict[str, Any], things: Named, place: Position | None) -> Iterator[None]:
    """What an item leaves behind would reach neither the items of other ranks nor the code after the map there."""
    before, owners, raised = Snapshot(things), set(_owners(level, things)), {}
    try:
        yield
    except Exception as error:
        raised = {"an exception": error.args}
        raise
    finally:
        deeds = list(before.changes())
        if level:
            left = [name for name, x in surroundings(roots | raised) if set(_owners(level, [(name, x)])) - owners]
            deeds += [f"leaves a differentiated value in {name}" for name in left]
        if deeds:
            raise UnsupportedError(
                f"the items of vmap run on different ranks, but one {deeds[0]}",
                place,
                "Have each item make its own arrays and generator, from a mapped seed, and return what it finds.",
            )


def _parts(level: Level | None, result: object, out_axes: axes.Axes, place: Position | None) -> dict[trees.Path, Part]:
    own_axes = {path: axis % x.ndim for path, x, axis in axes.matched(out_axes, result, trees.children, axes.result)}
    parts = {}
    for path, leaf in trees.walk(result):
        is_opaque = type(leaf) is np.ndarray and leaf.dtype.hasobject
        if level and (level.run.singular.are_among(level, leaf) or (is_opaque and level.run.tracked_in(leaf))):
            raise UnsupportedError(
                f"the derivative of {axes.result(path)} of vmap cannot be sent to other ranks",
                place,
                "Return plain arrays, and finish with any decomposition whose values repeat inside the item.",
            )
        slot, tangent = level.slot(leaf) if level else None, None
        if isinstance(level, Tangents):
            level.check(slot)
            tangent = level.tangent(slot, leaf) if trees.is_number(leaf) else None
        parts[path] = Part(leaf, own_axes.get(path), bool(slot), tangent)
    return parts


def _joined(values: list[Any], axis: int | None, name: str, place: Position | None) -> Any:
    if axis is None:
        require_shared(values, name, place)
        return values[0]
    shapes = [x.shape[:axis] + x.shape[axis + 1 :] for x in values]
    for rank, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise Ast2GradError(
                f"vmap cannot stack {name}, whose shape is {shapes[0]} on rank 0, but {shape} on rank {rank}", place
            )
    return np.concatenate(values, axis)
