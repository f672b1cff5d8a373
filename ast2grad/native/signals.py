"""The ways in which a kernel stops short. It never raises the user's exceptions: the NumPy code, run again, does."""

import enum

from ..loops.statements import GIVE_UP
from ..optimize import Settings


class Assumption(enum.IntEnum):
    """What a kernel takes for granted until it is shown wrong. It then ends with this status, and is made again."""

    BROADCASTS = GIVE_UP + 1  # Lengths that are not known to be 1 are not broadcast.
    SHAPES = enum.auto()  # Arrays keep their shapes through loops.
    ITEMS = enum.auto()  # The arrays in a list have one shape.
    DENSE_ITEMS = enum.auto()  # The arrays that another kernel's tape refers to are dense.
    SUBSCRIPTS = enum.auto()  # A subscript that is computed from a loop's index is not negative.
    TRIMS = enum.auto()  # A slice with constant ends lies within its array.
    SLICES = enum.auto()  # So does any other.
    RECIPROCALS = enum.auto()  # What a derivative divides many numbers by is far from zero and from infinity.
    SEPARATE = enum.auto()  # The arguments that are written to overlap no others.
    APART = enum.auto()  # Nor do the arrays that swap roles in a loop.
    FEW_WRITES = enum.auto()  # A kernel that seems to write to little of a large argument does so.


class GiveUp(Exception):
    """Python would raise here, or do something that the kernel cannot."""


class Retry(GiveUp):
    """Another attempt will go differently."""


class Stopped(Exception):
    """A check in a procedure has failed."""

    def __init__(self, status: int) -> None:
        self.status = status


class Unsupported(Exception):
    """This cannot be lowered."""


def require_expected(error: Exception) -> None:
    """A fault in making a kernel costs only speed, but the tests must see it."""
    if Settings.verifying and not isinstance(error, (Unsupported, SyntaxError)):
        raise error
