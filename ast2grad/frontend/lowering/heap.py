"""Variables that outlive a call: those assigned through `nonlocal`, and the fields of objects and dicts.

Through a branch or loop they go along with the current frame's variables, and are merged as those are.
"""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterator

from ...errors import NotStatic
from ..externals import identifier
from ..values import RESULT, UNSET, Frame, Term


class Heap:
    def __init__(self) -> None:
        self.cells: dict[str, Term] = {}  # By keys that no local variable can have.
        self._count = 0

    def allocate(self, name: Hashable, value: Term = UNSET) -> str:
        self._count += 1
        key = f"{name if name == RESULT else identifier(str(name))}?{self._count}"
        self.cells[key] = value
        return key

    def take_from(self, frame: Frame) -> None:
        """Move the cells out of the frame's variables, where they were put to be merged."""
        keys = [key for key in frame.variables if "?" in key and key[-1].isdigit()] if self._count else []
        self.cells = {key: frame.variables.pop(key) for key in keys}

    @contextlib.contextmanager
    def lent_by(self, frame: Frame) -> Iterator[None]:
        """For an arm or a loop's body, which starts and ends with the cells among the frame's variables."""
        self.take_from(frame)
        yield
        frame.variables.update(self.cells)

    @contextlib.contextmanager
    def unchanged(self) -> Iterator[None]:
        """For code that becomes a function of its own, which could not pass out what it assigns."""
        before = dict(self.cells)
        yield
        if any(self.cells[key] is not value for key, value in before.items()):
            raise NotStatic("a recursive or differentiated function assigns variables or attributes around it")
        self.cells = before
