"""Python's side of the values that pass to and from a kernel, each as a few words.

No inferred type is trusted, since kernels use bare addresses. What does not fit makes the kernel give up.
"""

from __future__ import annotations

import abc
import ctypes
import functools
import itertools
import struct
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..ir.types import Holder, ListOf, Numeric, Type
from ..loops.expressions import ADDRESS, COMPLEX, INT, DType
from .libraries import capsule_pointer
from .memory import Block, address_of, window
from .signals import GiveUp, Unsupported
from .stacks import Items, as_number, bytes_of
from .tags import FLOATING, TAGS, classes, storage

Word: TypeAlias = Any  # An int, a float or a complex, as the dtype at its place says.


class Message:
    """Reads and writes words of some dtypes."""

    def __init__(self, dtypes: Sequence[DType]) -> None:
        self.dtypes = dtypes
        letters = [
            "dd" if each == COMPLEX else "d" if each.kind == "f" else "Q" if each == ADDRESS else "q" for each in dtypes
        ]
        self._struct, self._has_complex = struct.Struct("".join(letters)), COMPLEX in dtypes
        self.size = self._struct.size

    def write(self, memory: ctypes.Array[ctypes.c_int64], offset: int, words: Sequence[Word]) -> None:
        if self._has_complex:
            words = [
                x
                for word, each in zip(words, self.dtypes)
                for x in ((word.real, word.imag) if each == COMPLEX else (word,))
            ]
        self._struct.pack_into(memory, offset, *words)

    def read(self, memory: ctypes.Array[ctypes.c_int64], offset: int) -> Sequence[Word]:
        words = self._struct.unpack_from(memory, offset)
        if self._has_complex:
            rest = iter(words)
            return [complex(next(rest), next(rest)) if each == COMPLEX else next(rest) for each in self.dtypes]
        return words


class Scene:
    """What the words of one call refer to."""

    def __init__(self) -> None:
        self.objects: dict[int, list[object]] = {}  # By identity, once for each time that it has been sent.
        self.arrays: list[np.ndarray] = []  # The arguments, and the arrays that their shared items lie in.
        self.answers: dict[object, Sequence[object]] = {}  # What each callback gave last.
        self.blocks: dict[int, Block] = {}  # By slot.

    def forget(self, value: object) -> None:
        if held := self.objects.get(id(value)):
            held.pop()
            if not held:
                del self.objects[id(value)]

    def array_at(self, address: int, dtype: DType, shape: Sequence[int], strides: Sequence[int]) -> np.ndarray:
        """One that is valid only until the kernel goes on."""
        return window(None, address, dtype, shape, strides)


class Crossing(abc.ABC):
    dtypes: Sequence[DType]

    @abc.abstractmethod
    def encode(self, value: object, words: list[Word], scene: Scene) -> None: ...

    @abc.abstractmethod
    def decode(self, words: Iterator[Word], scene: Scene) -> object: ...


class _Number(Crossing):
    """Its value, and its tag if it may have several."""

    def __init__(self, kind: Numeric) -> None:
        self._classes, dtype = classes(kind), storage(kind)
        self._tags = {cls: tag for tag, cls in self._classes.items()}
        self._convert, self._limit = type(dtype.type(0).item()), 2**63 if dtype.kind == "i" else 2**53
        self._is_tagged, self._is_array = len(self._tags) > 1, all(each.holder is Holder.ARRAY for each in kind.kinds)
        self.dtypes = [dtype, INT] if self._is_tagged else [dtype]

    def encode(self, value: Word, words: list[Word], scene: Scene) -> None:
        value = value[()] if type(value) is np.ndarray and not value.ndim else value
        if type(value) not in self._tags or (not TAGS[type(value)] & FLOATING and abs(int(value)) >= self._limit):
            raise GiveUp
        words += (self._convert(value), self._tags[type(value)]) if self._is_tagged else (self._convert(value),)

    def decode(self, words: Iterator[Word], scene: Scene) -> object:
        value = next(words)
        number = as_number(self._classes, next(words), value) if self._is_tagged else next(iter(self._tags))(value)
        return np.array(number) if self._is_array else number


class _Array(Crossing):
    """Its address, its lengths, and its strides in elements."""

    def __init__(self, kind: Numeric) -> None:
        classes(kind)
        self._dtype, self._rank = kind.dtype, kind.ndim
        self.dtypes = [ADDRESS, *[INT] * (2 * kind.ndim)]

    def encode(self, value: object, words: list[Word], scene: Scene) -> None:
        if type(value) is not np.ndarray or value.ndim != self._rank or value.dtype != self._dtype:
            raise GiveUp
        size, flags = value.itemsize, value.flags
        if not flags.aligned or (not flags.c_contiguous and any(stride % size for stride in value.strides)):
            raise GiveUp
        words += (address_of(value), *value.shape, *[stride // size for stride in value.strides])

    def decode(self, words: Iterator[Word], scene: Scene) -> object:
        address, *layout = itertools.islice(words, 1 + 2 * self._rank)
        strides = [stride * self._dtype.itemsize for stride in layout[self._rank :]]
        return scene.array_at(address, self._dtype, layout[: self._rank], strides)


class _Object(Crossing):
    """Its key, and the address of its bit generator if it is a `Generator`."""

    dtypes = (INT, ADDRESS)

    def encode(self, value: object, words: list[Word], scene: Scene) -> None:
        scene.objects.setdefault(id(value), []).append(value)
        bits = value.bit_generator if isinstance(value, np.random.Generator) else None
        words += id(value), capsule_pointer(bits.capsule, b"BitGenerator") if bits else 0

    def decode(self, words: Iterator[Word], scene: Scene) -> object:
        key, _ = next(words), next(words)
        return scene.objects[key][0]


class _List(Crossing):
    """The first of its two slots, and the top of each stack. A kernel puts those of its arguments in place itself."""

    dtypes = (INT, INT, INT)

    def __init__(self, kind: ListOf) -> None:
        self._items = Items(kind)

    def encode(self, value: object, words: list[Word], scene: Scene) -> None:
        raise GiveUp

    def decode(self, words: Iterator[Word], scene: Scene) -> object:
        slot = next(words)
        data, extras = (bytes_of(scene.blocks.get(slot + k), next(words)) for k in range(2))
        return self._items.decoded(data, extras, scene.arrays)


_OBJECT = _Object()


def crossing(kind: Type | None) -> Crossing:
    if kind is None:
        raise Unsupported("a value of no type")
    return _List(kind) if isinstance(kind, ListOf) else _numeric(kind) if isinstance(kind, Numeric) else _OBJECT


@functools.cache
def _numeric(kind: Numeric) -> Crossing:
    return _Array(kind) if kind.ndim else _Number(kind)
