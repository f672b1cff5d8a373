"""What is changed in objects from outside the function.

Each attribute that is assigned is a variable on the heap for as long as the compiled code runs, and is written to the
object once, at the end.
"""

from __future__ import annotations

from collections.abc import Iterator

from ...errors import NotStatic, Position
from ...ir.builder import Builder
from ...ir.nodes import type_of
from ...ir.types import Opaque
from ..externals import Externals
from ..lessons import Assigned, Lessons
from ..values import UNSET, Borrowed, External, Maybe, Restart, Term, Unmerged, Unusable
from .heap import Heap


class Outside:
    def __init__(self, heap: Heap, externals: Externals, lessons: Lessons) -> None:
        self._heap, self._externals, self._lessons = heap, externals, lessons
        self._variables: dict[tuple[int, str], tuple[External, str]] = {}
        self._readers: dict[tuple[str, str], External] = {}
        self._columns: set[tuple[type, str]] = set()  # Attributes that are read from all the items of a list.
        self.copies: dict[Borrowed, Term] = {}  # See `borrowing`.
        self.first_position: Position | None = None
        for (_, name), lesson in lessons.outside.items():
            owner = lesson.owner
            old = externals.attribute(owner, name, getattr(owner.value, name)) if lesson.keeps_old_value else UNSET
            self._variables[id(owner.value), name] = owner, heap.allocate(name, old)

    @property
    def is_changed(self) -> bool:
        return bool(self._variables or self.copies)

    def copy_of(self, borrowed: Borrowed) -> Term:
        if not self._lessons.borrowed.get(borrowed):
            self._lessons.borrowed[borrowed] = True
            raise Restart
        if borrowed not in self.copies:
            raise NotStatic("a container from outside the function is changed, and holds another that is")
        return self.copies[borrowed]

    def _key(self, owner: External, name: str) -> str | None:
        self._readers[owner.name, name] = owner
        return self._variables.get((id(owner.value), name), (owner, None))[1]

    def note_read_of_all(self, cls: type, name: str) -> None:
        self._columns.add((cls, name))

    def get(self, owner: External, name: str) -> Term:
        """The value that the attribute has been given, or UNSET if it still has the caller's."""
        key = self._key(owner, name)
        value = UNSET if key is None else self._heap.cells.get(key, UNSET)
        if value is not UNSET and isinstance(value, (Maybe, Unusable)):
            lesson = self._lessons.outside.get((id(owner.value), name))
            if lesson is None or lesson.keeps_old_value or not self._has_own(owner, name):
                raise Unmerged(f"{name} may not have been assigned, or changes its type")
            lesson.keeps_old_value = self._lessons.are_new = True
            return UNSET
        return value

    def _has_own(self, owner: External, name: str) -> bool:
        """A value that is only its class's must not be written back to the object."""
        if not hasattr(owner.value, "__dict__"):
            return hasattr(owner.value, name)
        return self._externals.decides(f"{name!r} in vars({owner.name})", name in vars(owner.value))

    def set(self, builder: Builder, owner: External, name: str, value: Term) -> None:
        self.first_position = self.first_position or builder.position
        place, key = (id(owner.value), name), self._key(owner, name)
        is_conditional = builder.block is not self._externals.body
        if is_conditional and type_of(value) == Opaque(str):  # As on an error's path, which can then be left out.
            raise NotStatic("text that is made from numbers is stored on an object")
        if is_conditional and place not in self._lessons.outside:
            self._lessons.outside[place], self._lessons.are_new = Assigned(owner), True
        if key is None or key not in self._heap.cells:
            self._variables[place] = owner, self._heap.allocate(name, value)
        else:
            self._heap.cells[key] = value

    def stored(self) -> Iterator[tuple[External, str, Term]]:
        """Each assigned attribute. The guard learns which other ways to such an attribute lead to the same object."""
        for (_, name), (owner, key) in self._variables.items():
            if (type(owner.value), name) in self._columns:
                raise NotStatic(f"{name} is assigned on an object that may be in a list")
            for (_, read), other in self._readers.items():
                if read == name and other.name != owner.name and type(other.value) is type(owner.value):
                    relation = "is" if other.value is owner.value else "is not"
                    self._externals.require(f"{other.name} {relation} {owner.name}")
            yield owner, name, self._heap.cells.get(key, UNSET)
