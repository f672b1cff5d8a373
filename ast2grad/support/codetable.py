"""A cache keyed by the identity of code objects, whose entries go when their code does."""

import types
import weakref
from typing import Generic, TypeVar

T = TypeVar("T")


class CodeTable(Generic[T]):
    """Code objects compare equal across files and hash slowly, so a weak dictionary will not do."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[T, weakref.ref[types.CodeType]]] = {}

    def get(self, code: types.CodeType) -> T | None:
        entry = self._entries.get(id(code))
        return entry[0] if entry else None

    def __setitem__(self, code: types.CodeType, value: T) -> None:
        key, entries = id(code), self._entries
        entries[key] = value, weakref.ref(code, lambda _: entries.pop(key, None))

    def clear(self) -> None:
        self._entries.clear()
