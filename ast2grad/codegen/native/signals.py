"""The ways in which a kernel stops short. It never raises the user's exceptions: the NumPy code, run again, does."""

import enum


class Assumption(enum.Enum):
    """What a kernel takes for granted until it is shown wrong. It is then translated again without."""

    LENGTHS = "lengths that are not known to be 1 are not broadcast, and arrays keep their shapes through loops"
    RANGES = "a loop's index, plus a constant, is never negative as a subscript"
    SEPARATE = "the arrays that are written to overlap no other argument"


class GiveUp(Exception):
    """Python would raise here, or do something that the kernel cannot."""

    status = 1  # What the kernel returns. Numba gives the same for any exception.


class Retry(GiveUp):
    """An assumption was wrong."""

    assumption: Assumption


class UnequalLengths(Retry):
    assumption = Assumption.LENGTHS
    status = 2


class OutOfRange(Retry):
    assumption = Assumption.RANGES
    status = 3


def signal_for(status: int) -> type[GiveUp]:
    return next((signal for signal in Retry.__subclasses__() if signal.status == status), GiveUp)
