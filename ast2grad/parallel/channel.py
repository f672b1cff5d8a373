"""The ranks of a job, and all that touches MPI: collectives on buffers, the handshake, and leaving without a hang."""

from __future__ import annotations

import atexit
import contextlib
import contextvars
import functools
import hashlib
import itertools
import math
import pickle
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from ..errors import Ast2GradError, Position
from ..transforms.options import Distributor
from .errors import DisagreementError
from .layouts import Ways, group

GRACE_SECONDS = 5.0  # How long a rank that has failed waits for the others to fail too.
MOST_ELEMENTS = 2**31 - 1  # In one message. Before MPI 4, counts and displacements are C ints.

# Whether this rank is at its own items of a map, and so out of step with the others.
is_apart = contextvars.ContextVar("is_apart", default=False)

_channels: list[Channel] = []


def _mpi() -> ModuleType:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # The second is raised if there is no MPI library to load.
        raise Ast2GradError(
            f"a Mesh needs mpi4py and an MPI library, but importing mpi4py.MPI failed: {error}",
            remedy="Install it with: pip install mpi4py. If the system has no MPI, add: pip install mpich",
        ) from None
    return MPI


class Ranks(Distributor):
    """All of a `Mesh` but the transforms that run on it, which are built on this."""

    def __init__(self, comm: Any = None, *, compare_values: bool = True) -> None:
        mpi = _mpi()
        self.comm = mpi.COMM_WORLD if comm is None else comm
        if not isinstance(self.comm, mpi.Intracomm) or self.comm == mpi.COMM_NULL:
            raise Ast2GradError(f"a Mesh needs an mpi4py communicator that this rank is in, not {comm!r}")
        self.compare_values = compare_values
        if self.comm.Get_attr(_channel_key()) is None:
            self.comm.Set_attr(_channel_key(), Channel(self.comm))
        self._channel: Channel = self.comm.Get_attr(_channel_key())
        self.rank, self.size = self._channel.rank, self._channel.size

    @property
    def bytes_sent(self) -> int:
        """How many bytes of arrays this rank has handed to MPI on this communicator so far."""
        return self._channel.bytes_sent

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        raise pickle.PicklingError("a Mesh belongs to one job; of a Sharded array, save the .local or .gather()")

    def __repr__(self) -> str:
        return f"<Mesh: rank {self.rank} of {self.size}>"


def channel_of(mesh: object) -> Channel:
    if not isinstance(mesh, Ranks):
        raise Ast2GradError(f"mesh must be an ast2grad.parallel.Mesh, not {mesh!r}")
    return mesh._channel


class Claim(NamedTuple):
    """Something that the ranks should agree on: all of them, or else those that are among the same `peers`."""

    topic: str
    text: str
    peers: range | list[int] | None = None
    remedy: str = ""


class Subarray(NamedTuple):
    """A rectangular part of a contiguous array that is taken to have this `shape`."""

    shape: list[int]
    lengths: list[int]
    starts: list[int]


class Channel:
    """Private copies of a communicator, so that no message of ours meets one of the user's."""

    def __init__(self, comm: Any) -> None:
        self.mpi = _mpi()
        self.rank: int = comm.Get_rank()
        self.size: int = comm.Get_size()
        self.bytes_sent = 0
        self.maps = 0  # How many calls of `vmap` have been made on it.
        self._all, self._failures = comm.Dup(), comm.Dup()
        self._groups: dict[Ways, Any] = {}
        self._steps = 0  # The collectives begun, which is the same number on ranks that are in step.
        self._is_closed = self._is_muted = False
        if self.size > 1:
            _watch_exits()
            _channels.append(self)

    @contextlib.contextmanager
    def muted(self) -> Iterator[None]:
        """For compiling, which tries out any call whose arguments have all become constants."""
        self._is_muted = True
        try:
            yield
        finally:
            self._is_muted = False

    # Collectives, on contiguous arrays. `counts` are in elements, one for each rank of the group.

    def _among(self, ways: Ways, sent: int) -> Any:
        if self._is_muted:
            raise RuntimeError("a collective cannot run at compile time")
        self._steps += 1
        self.bytes_sent += sent
        if ways not in self._groups:
            members = group(self.rank, ways)
            self._groups[ways] = self._all if len(members) == self.size else self._all.Split(members[0], self.rank)
        return self._groups[ways]

    def all_reduce(self, ways: Ways, array: np.ndarray, operation: str = "SUM") -> None:
        """In place."""
        comm, flat = self._among(ways, array.nbytes), array.reshape(-1)
        for part in _parts(flat.size):
            comm.Allreduce(self.mpi.IN_PLACE, flat[part], self._operation(operation, array))

    def reduce_scatter(self, ways: Ways, sent: np.ndarray, received: np.ndarray, counts: list[int]) -> None:
        comm, sent, received = self._among(ways, sent.nbytes), sent.reshape(-1), received.reshape(-1)
        for whole, own, shares in _messages(counts, comm.Get_rank()):
            comm.Reduce_scatter(sent[whole], received[own], shares, self._operation("SUM", sent))

    def all_gather(self, ways: Ways, sent: np.ndarray, received: np.ndarray, counts: list[int]) -> None:
        comm, sent, received = self._among(ways, sent.nbytes), sent.reshape(-1), received.reshape(-1)
        with self._element(sent) as element:
            for whole, own, shares in _messages(counts, comm.Get_rank()):
                outgoing = [sent[own].view(np.uint8), own.stop - own.start, element]
                comm.Allgatherv(outgoing, [received[whole].view(np.uint8), shares, element])

    def all_to_all(
        self, ways: Ways, source: np.ndarray, sent: list[Subarray], target: np.ndarray, received: list[Subarray]
    ) -> None:
        """MPI reads and writes the blocks where they lie, which saves a buffer on each side."""
        comm = self._among(ways, source.itemsize * sum(math.prod(block.lengths) for block in sent))
        with self._in_blocks(source, sent) as outgoing, self._in_blocks(target, received) as incoming:
            comm.Alltoallw(outgoing, incoming)

    @contextlib.contextmanager
    def _in_blocks(self, array: np.ndarray, blocks: list[Subarray]) -> Iterator[list[Any]]:
        counts, kinds = [int(all(block.lengths)) for block in blocks], [self.mpi.BYTE] * len(blocks)
        with contextlib.ExitStack() as made:
            element = made.enter_context(self._element(array))
            for place in np.flatnonzero(counts):  # MPI has no empty subarrays.
                kinds[place] = element.Create_subarray(*blocks[place]).Commit()
                made.callback(kinds[place].Free)
            yield [array.reshape(-1).view(np.uint8), (counts, [0] * len(blocks)), kinds]

    def _operation(self, name: str, array: np.ndarray) -> Any:
        return getattr(self.mpi, {"SUM": "LOR", "MAX": "LOR", "MIN": "LAND"}[name] if array.dtype == bool else name)

    @contextlib.contextmanager
    def _element(self, array: np.ndarray) -> Iterator[Any]:
        """Moving needs no arithmetic, so it takes the dtypes that MPI lacks too."""
        element = self.mpi.BYTE.Create_contiguous(array.itemsize).Commit()
        try:
            yield element
        finally:
            element.Free()

    # Agreement

    def agree(self, claims: Sequence[Claim], position: Position | None = None) -> None:
        """Raise on every rank unless all make the same claims. It takes one all-reduce of 16 bytes if they do.

        Each rank adds a claim's hash, and the first of its peers takes away as many, so agreement sums to zero.
        """
        total = 0
        for claim in claims:
            peers = claim.peers or range(self.size)
            digest = hashlib.blake2b(f"{claim.topic} {peers[0]} {claim.text}".encode(), digest_size=8).digest()
            total += int.from_bytes(digest) * (1 - len(peers) * (self.rank == peers[0]))
        words = np.array([total % 2**64, 0], np.uint64)
        if not self._is_closed:
            self._steps += 1
            self._all.Iallreduce(self.mpi.IN_PLACE, words).Wait()
        if words[1] or self._is_closed:
            self._is_closed = True
            raise DisagreementError("another rank has exited, and so cannot take part in this call", position)
        if words[0]:
            raise _disagreement(self._all.allgather(list(claims)), position)

    def table(self, row: Sequence[int]) -> np.ndarray:
        """The row of each rank."""
        rows = np.empty((self.size, len(row)), np.int64)
        self._steps += 1
        self._all.Allgather(np.array(row, np.int64), rows)
        return rows

    # Failure

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """An exception comes out of this only if every rank has one at the same step. Otherwise the job ends."""
        if is_apart.get() and self.size > 1:
            raise Ast2GradError(
                "an item of vmap makes a call on a mesh, but the other ranks are busy with other items",
                remedy="Give mesh= to vmap alone, and not to the function that it maps.",
            )
        try:
            yield
        except BaseException as error:
            if self.size > 1 and not self._is_closed and not self._all_have_failed():
                print(f"Rank {self.rank} failed while others wait for it, so the job is ended.", file=sys.stderr)
                outer = traceback.format_stack(sys._getframe(2))[:-1]
                first, *inner = traceback.format_exception(type(error), error, error.__traceback__.tb_next)  # type: ignore[union-attr]
                print(first, *outer, *inner, sep="", file=sys.stderr)
                _abort()
            raise

    def _all_have_failed(self) -> bool:
        steps = np.array([self._steps, -self._steps], np.int64)
        request = self._failures.Iallreduce(self.mpi.IN_PLACE, steps, self.mpi.MAX)
        deadline = time.monotonic() + GRACE_SECONDS
        while not request.Test():
            if time.monotonic() > deadline:
                return False
            time.sleep(0.001)
        return bool(steps[0] == -steps[1])

    def leave(self) -> Any:
        """Answer the next handshake with word that this rank is gone."""
        self._farewell = np.array([0, 1], np.uint64)
        return self.mpi.REQUEST_NULL if self._is_closed else self._all.Iallreduce(self.mpi.IN_PLACE, self._farewell)


def _parts(size: int) -> list[slice]:
    return [slice(first, min(first + MOST_ELEMENTS, size)) for first in range(0, size, MOST_ELEMENTS)]


def _messages(counts: list[int], rank: int) -> Iterator[tuple[slice, slice, list[int]]]:
    """Cut the ranks' pieces, laid end to end, into messages.

    Each is given as its part of the whole, its part of the piece of `rank`, and how much of it is each rank's.
    """
    starts = [0, *itertools.accumulate(counts)]
    for part in _parts(starts[-1]):
        edges = [min(max(start, part.start), part.stop) for start in starts]
        shares = [stop - start for start, stop in itertools.pairwise(edges)]
        first = min(max(part.start - starts[rank], 0), counts[rank])
        yield part, slice(first, first + shares[rank]), shares


def _disagreement(claims_by_rank: list[list[Claim]], position: Position | None) -> DisagreementError:
    for place in range(min(map(len, claims_by_rank))):
        for rank, claims in enumerate(claims_by_rank):
            own = claims[place]
            first = own.peers[0] if own.peers else 0
            if (other := claims_by_rank[first][place]) != own:
                theirs = own.text if own.topic == other.topic else f"{own.topic}, {own.text}"
                reason = (
                    f"the ranks disagree on {other.topic}: rank {first} has {other.text}, and rank {rank} has {theirs}"
                )
                return DisagreementError(reason, position, other.remedy)
    return DisagreementError("the ranks are making different calls", position)


@functools.cache
def _channel_key() -> int:
    return int(_mpi().Comm.Create_keyval())


@functools.cache
def _watch_exits() -> None:
    """Without this, a rank that ends early waits for the others in MPI's own exit, while they wait for it."""
    show = sys.excepthook

    def show_and_abort(*error: Any) -> None:
        try:
            show(*error)
        finally:
            _abort()

    sys.excepthook = show_and_abort
    atexit.register(_leave_all)


def _abort() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    if not _mpi().Is_finalized():
        time.sleep(0.2)  # The launcher drops the output that it has not passed on yet.
        _mpi().COMM_WORLD.Abort(1)


def _leave_all() -> None:
    if not _mpi().Is_finalized():
        requests = [channel.leave() for channel in _channels]
        while not _mpi().Request.Testall(requests):
            time.sleep(0.001)
