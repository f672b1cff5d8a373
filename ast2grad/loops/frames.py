"""How a running procedure and Python meet.

The frame is a table of 64-bit words: two for the interpreter, the address of a child frame for calls, the address and
the capacity of each slot, and last the message. Arguments and results, of the procedure and of its requests, pass
through the message in order.
"""

import enum

from .expressions import BOOL, DOUBLE, INT, SINGLE, DType

THREAD_WORD, HOST_WORD, CHILD_WORD, FIRST_SLOT_WORD = range(4)
RAISED = -1  # The status of a procedure whose request has raised an exception.
POLL_WORK = 2**27  # Some tens of milliseconds.


class Service(enum.IntEnum):
    """The requests that every frame serves. The first three take a slot, and the bytes that it must hold."""

    REPLACE = -1  # What it holds may be lost.
    EXTEND = -2  # What it holds moves along.
    BRANCH = -3  # What it holds stays where it is, and is not copied.
    POLL = -4
    DESCEND = -5  # A child frame is needed.


def slot_word(slot: int) -> int:
    return FIRST_SLOT_WORD + 2 * slot


def sent_as(dtype: DType) -> DType:
    """Everything in a message fills whole words."""
    return INT if dtype == BOOL else DOUBLE if dtype == SINGLE else dtype
