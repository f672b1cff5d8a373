"""Arrays of which each rank holds a piece."""

from __future__ import annotations

import contextvars
import itertools
import math
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..errors import UnsupportedError
from ..ir import types
from ..support import trees
from . import collectives
from .channel import Claim, Ranks, channel_of
from .errors import DisagreementError, LayoutError
from .layouts import Cut, Layout, Pieces, Way, as_pieces, grid, local_shape, require_fit, whole
from .routes import Place, Route

# While a call on a mesh is being compiled or matched: each array that has been stood in for, by its stand-in's id.
stood_in: contextvars.ContextVar[dict[int, Spec] | None] = contextvars.ContextVar("stood_in", default=None)

_WORDS_PER_SUM = 511  # Odd, so that no change made to every word can overflow to nothing.


class _Elsewhere:
    """What the compiler sees of a sharded array in a call that has no mesh."""


class Spec:
    """The shape, dtype and layout of an array, without its elements. It stands for an argument in `plan`.

    With a layout it stands for a `Sharded` array, and without one for a plain array.
    """

    def __init__(
        self, shape: int | Sequence[int], layout: Sequence[int] | None = None, dtype: DTypeLike = np.float64
    ) -> None:
        self._blank = np.broadcast_to(np.zeros((), dtype), shape)
        if types.of(self._blank) is None:
            raise LayoutError(f"only arrays of numbers can be sharded, not one of {self._blank.dtype}")
        self.layout: Pieces = (1,) * self.ndim if layout is None else as_pieces(layout)
        self._is_plain = layout is None

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the whole array."""
        return self._blank.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._blank.dtype

    @property
    def ndim(self) -> int:
        return self._blank.ndim

    @property
    def size(self) -> int:
        return self._blank.size

    def __len__(self) -> int:
        return len(self._blank)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape}, layout={self.layout}, dtype={self.dtype})"

    def __stand_in__(self) -> object:
        if (seen := stood_in.get()) is None:
            return _Elsewhere()
        seen[id(self._blank)] = self
        return self._blank

    def _cuts(self, devices: int) -> Layout:
        require_fit(f"the layout {self.layout}", self.layout, self.ndim, devices)
        ways = grid(self.layout, devices)
        return tuple(self._cut(axis, way) if way.pieces > 1 else None for axis, way in enumerate(ways))

    def _cut(self, axis: int, way: Way) -> Cut:
        return Cut.evenly(way, self.shape[axis])

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise UnsupportedError(
            f"a {type(self).__name__} array is used where no mesh splits the work",
            remedy="Pass it to grad, value_and_grad or vjp with mesh=, or use its .local or .gather().",
        )

    __array__ = __array_ufunc__ = __array_function__ = __getitem__ = __iter__ = __bool__ = __neg__ = __abs__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _refuse
    __matmul__ = __rmatmul__ = __pow__ = __rpow__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse


class Sharded(Spec):
    """This rank's piece of an array. Every rank of `mesh` makes it together, and the pieces may differ in length.

    `layout` gives the number of pieces per axis. They go to the ranks in row-major order; if there are fewer pieces
    than ranks, neighbouring ranks hold copies of one.
    """

    def __init__(self, local: ArrayLike, layout: Sequence[int], mesh: Ranks) -> None:
        channel = channel_of(mesh)
        with channel.together():
            local, pieces = np.asarray(local), as_pieces(layout)
            channel.agree([Claim("a Sharded array", f"{local.ndim} axes of {local.dtype} in the layout {pieces}")])
            require_fit(f"the layout {pieces}", pieces, local.ndim, mesh.size)
            shapes = channel.table(local.shape)
            self._hold(local, [_bounds(shapes, *each) for each in enumerate(grid(pieces, mesh.size))], mesh)

    def _hold(self, local: np.ndarray, bounds: list[tuple[int, ...]], mesh: Ranks) -> Sharded:
        super().__init__([each[-1] for each in bounds], [len(each) - 1 for each in bounds], local.dtype)
        self._local, self._bounds, self.mesh = local, bounds, mesh
        return self

    @property
    def local(self) -> np.ndarray:
        """This rank's piece. It can be changed in place, or replaced by one of the same shape and dtype."""
        return self._local

    @local.setter
    def local(self, piece: ArrayLike) -> None:
        piece = np.asarray(piece)
        if (piece.shape, piece.dtype) != (self._local.shape, self.dtype):
            raise LayoutError(
                f"this rank's piece has shape {self._local.shape} and dtype {self.dtype}, "
                f"not {piece.shape} and {piece.dtype}"
            )
        self._local = piece

    def gather(self) -> np.ndarray:
        """The whole array, on every rank. Every rank must call it."""
        channel = channel_of(self.mesh)
        with channel.together():
            channel.agree([Claim("the array to gather", self._described())])
            route = Route(
                Place(channel.size, channel.rank, channel), self.shape, self._cuts(channel.size), whole(self.ndim)
            )
            result: np.ndarray = self._local.copy() if route.is_local else collectives.all_gather(self._local, route)
            return result

    def __copy__(self) -> Sharded:
        return self._with_local(self._local)  # Each array is known by a stand-in of its own.

    def __deepcopy__(self, memo: dict[int, object]) -> Sharded:
        return self._with_local(self._local.copy())

    def __reduce__(self) -> NoReturn:
        self.mesh.__reduce__()

    def _cut(self, axis: int, way: Way) -> Cut:
        return Cut(way, self._bounds[axis])

    def _with_local(self, local: np.ndarray) -> Sharded:
        """Another array of the same shape and layout."""
        return object.__new__(Sharded)._hold(local, self._bounds, self.mesh)

    def _piece_of(self, array: np.ndarray) -> np.ndarray:
        spans = [slice(*cut.span(self.mesh.rank)) if cut else slice(None) for cut in self._cuts(self.mesh.size)]
        return array[(*spans, ...)]

    def _described(self) -> str:
        cuts = (
            f", cut at {self._bounds}"
            if self._cuts(self.mesh.size) != Spec(self.shape, self.layout)._cuts(self.mesh.size)
            else ""
        )
        return f"shape {self.shape} of {self.dtype} in the layout {self.layout}{cuts}"

    def _copies(self) -> range:
        """The ranks that hold the same piece as this one."""
        count = self.mesh.size // math.prod(self.layout)
        return range(first := self.mesh.rank - self.mesh.rank % count, first + count)


def _bounds(shapes: np.ndarray, axis: int, way: Way) -> tuple[int, ...]:
    for rank, shape in enumerate(shapes):
        if (other := shapes[first := way.piece(rank) * way.stride])[axis] != shape[axis]:
            raise DisagreementError(
                f"the pieces of a Sharded array do not fit together: rank {first} has shape {tuple(other.tolist())} "
                f"and rank {rank} has {tuple(shape.tolist())}, but this layout needs equal lengths on axis {axis}"
            )
    return tuple(itertools.accumulate(shapes[:: way.stride, axis][: way.pieces].tolist(), initial=0))


def distribute(array: ArrayLike, layout: Sequence[int], mesh: Ranks) -> Sharded:
    """Cut an array that every rank holds, as `np.array_split` would. The piece is a copy; nothing is sent."""
    array, channel = np.asarray(array), channel_of(mesh)
    cuts = Spec(array.shape, as_pieces(layout), array.dtype)._cuts(channel.size)
    local = np.empty(local_shape(array.shape, cuts, channel.rank), array.dtype)  # type: ignore[type-var]
    bounds = [cut.bounds if cut else (0, length) for cut, length in zip(cuts, array.shape)]
    sharded = object.__new__(Sharded)._hold(local, bounds, mesh)
    local[...] = sharded._piece_of(array)
    return sharded


def branches(tree: object) -> dict[Any, Any] | None:
    """The items of a container as a gradient mirrors them. A sharded array is a leaf."""
    return None if isinstance(tree, Spec) else trees.variable_children(tree)


def sharded_in(tree: object) -> list[tuple[trees.Path, Any]]:
    return [(path, leaf) for path, leaf in trees.walk(tree, split=branches) if isinstance(leaf, Spec)]


def map_sharded(function: Callable[[Any], Any], tree: object, above: tuple[int, ...] = ()) -> Any:
    """`tree` with `function` applied to its sharded arrays. Parts without any are shared."""
    if isinstance(tree, Spec):
        return function(tree)
    if trees.names_its_variables(tree) or id(tree) in above or (items := trees.children(tree)) is None:
        return tree
    mapped = {key: map_sharded(function, item, (*above, id(tree))) for key, item in items.items()}
    return tree if all(mapped[key] is item for key, item in items.items()) else trees.with_children(tree, mapped)


def fingerprint(array: np.ndarray) -> str:
    """A checksum that takes about as long as a sum, and still tells one order of the rows from another."""
    if array.dtype.char in "gG":  # Their padding is arbitrary.
        array = array.astype(complex)
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    stop = len(data) - len(data) % (8 * _WORDS_PER_SUM)
    words = data[:stop].view(np.uint64).reshape(-1, _WORDS_PER_SUM)
    sums = np.concatenate((words.sum(0), words.sum(1))) if stop else data[:0]
    return f"checksum {zlib.crc32(data[stop:].data, zlib.crc32(sums.data)):08x}"
