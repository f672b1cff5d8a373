"""The functions through which a rank's program communicates, and their derivatives. A `Route` says with whom."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..autodiff import checkpointing
from ..frontend.lowering.handlers import handles
from ..ir import types
from ..ir.builder import Builder
from ..ir.nodes import Op, type_of
from ..rules import registry
from ..rules.axes import with_axes
from ..rules.registry import Aliasing
from ..runtime import times
from ..support import trees
from . import routes
from .channel import Channel, Subarray
from .layouts import Layout
from .routes import Box, Route, overlap

_SHORTEST_RUN = 64  # Elements. MPI takes several times as long as NumPy to gather shorter ones.


def split(x: np.ndarray, route: Route) -> Any:
    """This rank's part of what it already holds."""
    shape, rank = _shape(x, route), route.place.rank
    part = _part(x, route, route.box(route.source, rank, shape), box := route.box(route.target, rank, shape))
    return part.reshape(_extents(route, box))


def share(x: np.ndarray, route: Route) -> np.ndarray:
    """`x`, of which several ranks hold copies that now go into different work."""
    return x


def share_each(arrays: Sequence[Any], route: Route) -> tuple[Any, ...]:
    """As `share`, so that their gradients are summed in one message."""
    return tuple(arrays)


def all_reduce(x: np.ndarray | np.generic, route: Route) -> np.ndarray:
    total = np.array(x, wire_dtype(np.result_type(x)), order="C")
    _channel(route).all_reduce(route.ways, total)
    return _like(total, x)


def all_reduce_each(arrays: Sequence[Any], route: Route) -> tuple[Any, ...]:
    totals = np.concatenate([np.ravel(x) for x in arrays], dtype=wire_dtype(np.result_type(arrays[0])))
    _channel(route).all_reduce(route.ways, totals)
    parts = np.split(totals, list(itertools.accumulate(map(np.size, arrays[:-1]))))
    return tuple(_like(part.reshape(np.shape(x)), x) for part, x in zip(parts, arrays))


def all_gather(x: np.ndarray, route: Route) -> np.ndarray:
    shape = _shape(x, route)
    own, boxes = route.box(route.target, route.place.rank, shape), _boxes(route, route.source, shape)
    result = np.empty(_extents(route, own), x.dtype)
    received = result if _is_in_order(route) else np.empty(result.size, x.dtype)
    _channel(route).all_gather(route.ways, np.ascontiguousarray(x), received, list(map(route.size, boxes)))
    if received is not result:
        _unpack(received, route, result, own, boxes)
    return result


def reduce_scatter(x: np.ndarray, route: Route) -> np.ndarray:
    shape, rank, dtype = _shape(x, route), route.place.rank, wire_dtype(x.dtype)
    own, boxes = route.box(route.source, rank, shape), _boxes(route, route.target, shape)
    sent = np.ascontiguousarray(x if _is_in_order(route) else _packed(x, route, own, boxes), dtype)
    result = np.empty(_extents(route, route.box(route.target, rank, shape)), dtype)
    _channel(route).reduce_scatter(route.ways, sent, result, list(map(route.size, boxes)))
    return result.astype(x.dtype, copy=False)


def all_to_all(x: np.ndarray, route: Route) -> np.ndarray:
    shape, rank = _shape(x, route), route.place.rank
    held, wanted = route.box(route.source, rank, shape), route.box(route.target, rank, shape)
    outgoing = [overlap(held, box) for box in _boxes(route, route.target, shape)]
    incoming = [overlap(wanted, box) for box in _boxes(route, route.source, shape)]
    own = route.members.index(rank)
    kept, outgoing[own], incoming[own] = outgoing[own], *[((0, 0),) * len(shape)] * 2
    result = np.empty(_extents(route, wanted), x.dtype)
    sent, received = [_block(route, held, box) for box in outgoing], [_block(route, wanted, box) for box in incoming]
    source, target = x, result
    if not x.flags.c_contiguous or any(map(_is_thin, sent)):
        source, sent = _packed(x, route, held, outgoing), _end_to_end(route, outgoing)
    if any(map(_is_thin, received)):
        target, received = np.empty(sum(map(route.size, incoming)), x.dtype), _end_to_end(route, incoming)
    _channel(route).all_to_all(route.ways, source, sent, target, received)
    del source  # If it is a buffer, it goes before the result's pages are touched.
    if target is not result:
        _unpack(target, route, result, wanted, incoming)
    _part(result, route, wanted, kept)[...] = _part(x, route, held, kept)
    return result


def all_max(x: np.ndarray, axis: int | tuple[int, ...] | None, keepdims: bool, route: Route) -> np.ndarray:
    """`np.max` over axes that are split."""
    return _extreme(np.max, "MAX", x, axis, keepdims, route)


def all_min(x: np.ndarray, axis: int | tuple[int, ...] | None, keepdims: bool, route: Route) -> np.ndarray:
    return _extreme(np.min, "MIN", x, axis, keepdims, route)


def common_seed(route: Route) -> int:
    """Fresh entropy that is the same on every rank."""
    return int(all_reduce(np.random.default_rng().integers(2**63, dtype=np.uint64), route))


def wire_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """MPI does no arithmetic in half precision."""
    return np.dtype(np.float32) if dtype == np.float16 else dtype


def _extreme(
    reduce: Callable[..., Any],
    operation: str,
    x: np.ndarray,
    axis: int | tuple[int, ...] | None,
    keepdims: bool,
    route: Route,
) -> np.ndarray:
    is_float = x.dtype.kind == "f"
    low, high = (
        (-np.inf, np.inf) if is_float else (0, 1) if x.dtype == bool else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    )
    start, beaten = (low, high) if reduce is np.max else (high, low)
    own = reduce(x, axis, keepdims=keepdims, initial=start)
    # What MPI makes of a NaN is not specified, so a second row says where there is one.
    is_nan = own != own
    rows = np.array(
        [np.where(is_nan, start, own), np.where(is_nan, beaten, start)] if is_float else [own], wire_dtype(x.dtype)
    )
    _channel(route).all_reduce(route.ways, rows, operation)
    return _like(np.where(rows[1] == beaten, np.nan, rows[0]) if is_float else rows[0], own)


def _channel(route: Route) -> Channel:
    assert route.place.channel is not None
    return route.place.channel


def _like(array: np.ndarray, model: Any) -> Any:
    return array.astype(model.dtype, copy=False) if isinstance(model, np.ndarray) else type(model)(array[()])


def _shape(x: np.ndarray, route: Route) -> tuple[int, ...]:
    """The shape of the whole array."""
    shape = tuple(cut.length if cut else length for cut, length in zip(route.source, x.shape))
    for axis, (old, new) in enumerate(zip(route.source, route.target)):
        expected = old.local_length(route.place.rank) if old else new.length if new else x.shape[axis]
        if x.shape[axis] != expected:
            raise ValueError(f"an array of shape {x.shape} does not fit: its axis {axis} must have length {expected}")
    return shape


def _boxes(route: Route, layout: Layout, shape: tuple[int, ...]) -> list[Box]:
    return [route.box(layout, member, shape) for member in route.members]


def _extents(route: Route, box: Box) -> list[int]:
    return [(stop - start) * repeats for (start, stop), repeats in zip(box, route.repeats)]


def _is_in_order(route: Route) -> bool:
    """Whether the members' parts follow one another in memory."""
    return route.source[1:] == route.target[1:] and route.repeats[0] == 1


def _block(route: Route, own: Box, box: Box) -> Subarray:
    """Where `box` lies in the array that holds `own`, with an axis for the stretches before each of its axes."""
    block = Subarray([], [], [])
    for (first, last), (start, stop), repeats in zip(own, box, route.repeats):
        block.shape.extend([repeats, last - first])
        block.lengths.extend([repeats, stop - start])
        block.starts.extend([0, start - first])
    return block


def _is_thin(block: Subarray) -> bool:
    """Whether it lies in several runs of memory, and short ones."""
    last = max((k for k, length in enumerate(block.lengths) if length != block.shape[k]), default=0)
    return math.prod(block.lengths[last:]) < min(_SHORTEST_RUN, math.prod(block.lengths))


def _end_to_end(route: Route, boxes: list[Box]) -> list[Subarray]:
    """Where each box lies in a packed message."""
    sizes = list(map(route.size, boxes))
    stops = list(itertools.accumulate(sizes))
    return [Subarray(stops[-1:], [size], [stop - size]) for size, stop in zip(sizes, stops)]


def _part(x: np.ndarray, route: Route, own: Box, box: Box) -> np.ndarray:
    """A view of `box` in `x`, which holds `own`."""
    shape, lengths, starts = _block(route, own, box)
    return x.reshape(shape)[tuple(slice(start, start + length) for start, length in zip(starts, lengths))]


def _slots(flat: np.ndarray, route: Route, x: np.ndarray, own: Box, boxes: list[Box]) -> list[tuple[Any, Any]]:
    """Each box of `x`, with its place in a message."""
    parts = [_part(x, route, own, box) for box in boxes]
    starts = [slot.starts[0] for slot in _end_to_end(route, boxes)]
    return [(part, flat[start : start + part.size].reshape(part.shape)) for part, start in zip(parts, starts)]


def _packed(x: np.ndarray, route: Route, own: Box, boxes: list[Box]) -> np.ndarray:
    flat = np.empty(sum(map(route.size, boxes)), x.dtype)
    for part, slot in _slots(flat, route, x, own, boxes):
        slot[...] = part
    return flat


def _unpack(flat: np.ndarray, route: Route, x: np.ndarray, own: Box, boxes: list[Box]) -> None:
    for part, slot in _slots(flat, route, x, own, boxes):
        part[...] = slot


# As operations

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    routes.SPLIT: split,
    routes.SHARE: share,
    routes.ALL_REDUCE: all_reduce,
    routes.ALL_GATHER: all_gather,
    routes.REDUCE_SCATTER: reduce_scatter,
    routes.ALL_TO_ALL: all_to_all,
}
EXTREMES = (all_max, all_min)
COMMUNICATING = (all_reduce, all_reduce_each, all_gather, reduce_scatter, all_to_all, *EXTREMES, common_seed)
checkpointing.COLLECTIVES.update(COMMUNICATING)


def emit_step(builder: Builder, x: object, route: Route) -> Any:
    """The step on an operand, or on each of a tuple of them."""
    if not isinstance(x, tuple):
        return builder.emit(_FUNCTIONS[route.kind], (x, route), results=[type_of(x)]).result
    op = builder.emit(share_each if route.is_local else all_reduce_each, (x, route), results=list(map(type_of, x)))
    op.layout = tuple(map(type_of, x))
    return op.outcome


def bytes_sent(op: Op) -> int | None:
    kind = type_of(next(trees.leaves(op.args[0]))) if op.target is not common_seed else types.scalar(np.uint64)
    count, is_moved = op.args[-1].elements_sent(), op.target in (all_gather, all_to_all)
    rows = 2 if op.target in EXTREMES and kind.may_be("f") else 1
    return count and count * rows * (kind.dtype if is_moved else wire_dtype(kind.dtype)).itemsize


def _forwards(tangent: np.ndarray, route: Route) -> np.ndarray:
    """Stands in a rule for the step along `route`, whichever function that takes."""
    raise NotImplementedError


def _backwards(dout: np.ndarray, route: Route) -> np.ndarray:
    """Likewise for the step that takes a cotangent back."""
    raise NotImplementedError


@handles(_forwards, _backwards)
def _step_in_a_rule(low: Builder, function: Callable[..., Any], x: object, route: Route) -> object:
    route = route.transposed if function is _backwards else route
    return x if route.kind == routes.SHARE else emit_step(low, x, route)


def _winners(
    x: np.ndarray, axis: int | tuple[int, ...] | None, keepdims: bool, route: Route, out: np.ndarray
) -> np.ndarray:
    """Ties share equally, on whichever ranks they are."""
    hits = np.equal(x, with_axes(out, axis, keepdims)) | np.isnan(x)
    return hits / with_axes(_forwards(np.sum(hits, axis=axis, keepdims=keepdims), route), axis, keepdims)


def _define(functions: Callable[..., Any] | tuple[Callable[..., Any], ...], **facts: object) -> None:
    """They are linear, but are not registered so: finding the type of a tangent would then call them."""
    rules = {"x": lambda route, dout: _backwards(dout, route)}
    tangents = {"x": lambda route, tangent: _forwards(tangent, route)}
    registry.define(functions, "x, route", rules, tangents=tangents, internal=True, **facts)


_define((split, share), aliasing=Aliasing.MAYBE)
_define((all_reduce, all_gather, reduce_scatter, all_to_all))
_define((share_each, all_reduce_each), sequence="x")
registry.define(
    EXTREMES,
    "x, axis, keepdims, route",
    {
        "x": lambda x, axis, keepdims, route, out, dout: times(
            with_axes(dout, axis, keepdims), _winners(x, axis, keepdims, route, out)
        )
    },
    tangents={
        "x": lambda x, axis, keepdims, route, out, tangent: _forwards(
            np.sum(times(tangent, _winners(x, axis, keepdims, route, out)), axis=axis, keepdims=keepdims), route
        )
    },
    internal=True,
)
registry.constant(common_seed)
