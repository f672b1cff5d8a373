"""Lending a framework's memory to a function that must not write to it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from ..errors import UnsupportedError
from ..transforms.base import definition_of

T = TypeVar("T")
Number = np.ndarray | np.generic

_SMALL = 16_384  # Bytes, which are copied and compared in about a microsecond.


class Lender:
    """Arrays are lent read-only. `ufunc.at` and some compiled code ignore that, so the function gets copies, which are
    compared afterwards: of all arrays until it has once left them alone, and of small ones always.
    """

    def __init__(self, function: Callable[..., object]) -> None:
        self.position = definition_of(function)
        self.is_trusted = False

    def lend(self, arrays: Sequence[np.ndarray], use: Callable[[list[Number]], T]) -> T:
        """`use(arrays)`. One with no axes is passed as a scalar, for which `t += dt` is no write."""
        lent: list[Number] = []
        copies = []
        for array in arrays:
            if not array.ndim:
                lent.append(array[()])
                continue
            if self.is_trusted and array.nbytes > _SMALL:
                own = array.view()
            else:
                own = array.copy(order="K")
                copies.append((own, array))
            own.setflags(write=False)
            lent.append(own)
        try:
            result = use(lent)
        except ValueError as error:
            if "read-only" in str(error):
                raise self.refusal() from error
            raise
        for own, array in copies:
            if own.tobytes() != array.tobytes():
                raise self.refusal()
        self.is_trusted = True
        return result

    def refusal(self) -> UnsupportedError:
        return UnsupportedError(
            "the function writes to an argument, which is read-only because it belongs to PyTorch or JAX",
            self.position,
            "Give it a copy and return what it wrote, as in: lambda u, k: solve(u.copy(), k)",
        )
