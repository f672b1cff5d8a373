"""Work that each rank does by itself, and the exchange of what came of it. An exception is raised on every rank."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

from ..errors import Ast2GradError
from .channel import Channel, is_apart
from .layouts import Way

T = TypeVar("T")


@contextmanager
def apart() -> Iterator[list[Exception]]:
    """The ranks are out of step in this block. Its exception, if any, goes into the list, for `exchanged`."""
    token, errors = is_apart.set(True), list[Exception]()
    try:
        yield errors
    except Exception as error:
        errors.append(error)
    finally:
        is_apart.reset(token)


def exchanged(channel: Channel, errors: list[Exception], make: Callable[[], T]) -> list[T]:
    """What each rank makes. If any has failed, all raise the error of the first, as one process would have."""
    if not errors:
        with apart() as errors:
            message = pickle.dumps(make())
    if errors:
        errors[0].add_note(f"Raised on rank {channel.rank}, in its share of the items of vmap.")
        message = _pickled(errors[0])
    counts = channel.table([len(message)])[:, 0]
    received = np.empty(counts.sum(), np.uint8)
    channel.all_gather((Way(1, channel.size),), np.frombuffer(message, np.uint8), received, counts.tolist())
    outcomes = [pickle.loads(part.data) for part in np.split(received, np.cumsum(counts)[:-1])]
    for rank, outcome in enumerate(outcomes):
        if isinstance(outcome, Exception):
            if rank == channel.rank and type(outcome) is type(errors[0]):
                raise errors[0]  # It has the traceback.
            raise outcome from (errors[0] if rank == channel.rank else None)
    return outcomes


def _pickled(error: Exception) -> bytes:
    try:
        pickle.loads(message := pickle.dumps(error))
    except Exception:
        return pickle.dumps(Ast2GradError(f"an item of vmap raised {type(error).__name__}: {error}"))
    return message
