"""Types. A number's rank is always known; its dtype, and whether Python or NumPy holds it, may be one of a few."""

from __future__ import annotations

import enum
import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike


class Holder(enum.IntEnum):
    """Python's numbers differ from NumPy's scalars in promotion, overflow and division by zero."""

    PYTHON = 0
    SCALAR = 1
    ARRAY = 2


class Kind(NamedTuple):
    holder: Holder
    dtype: np.dtype[Any]

    def __str__(self) -> str:
        name = self.dtype.type.__name__
        return name.rstrip("0123456789") if self.holder is Holder.PYTHON else f"np.{name}"


_numerics: dict[tuple[int, frozenset[Kind]], Numeric] = {}


class Numeric:
    """Equal types are one object, which answers the passes' many questions from what it has worked out once."""

    ndim: int
    kinds: frozenset[Kind]
    is_python: bool
    is_mutable: bool  # It may be an array.
    is_index: bool  # It is sure to be a single integer.
    _letters: frozenset[str]
    _holders: frozenset[Holder]

    def __new__(cls, ndim: int, kinds: frozenset[Kind]) -> Numeric:
        if (known := _numerics.get((ndim, kinds))) is not None:
            return known
        self = super().__new__(cls)
        self.ndim, self.kinds = ndim, kinds
        self._letters = frozenset(kind.dtype.kind for kind in kinds)
        self._holders = frozenset(kind.holder for kind in kinds)
        self.is_python, self.is_mutable = self._holders <= {Holder.PYTHON}, Holder.ARRAY in self._holders
        self.is_index = self.is_always("iu") and not self.is_mutable
        return _numerics.setdefault((ndim, kinds), self)

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        """The widest dtype the value may have. A Python number gives way to NumPy's, as it does in arithmetic."""
        return np.result_type(*[k.dtype.type(0).item() if k.holder is Holder.PYTHON else k.dtype for k in self.kinds])

    def may_be(self, dtype_kinds: str) -> bool:
        return not self._letters.isdisjoint(dtype_kinds)

    def is_always(self, dtype_kinds: str) -> bool:
        return self._letters.issubset(dtype_kinds)

    def held_by(self, holder: Holder) -> bool:
        return holder in self._holders

    def __repr__(self) -> str:
        names = " | ".join(sorted(map(str, self.kinds)))
        return f"{names}[{', '.join(':' * self.ndim)}]" if self.held_by(Holder.ARRAY) else names


@dataclass(eq=False)
class ListOf:
    """A list whose length is known only at run time. The element type grows as the code is read."""

    element: Numeric | None = None
    is_read: bool = False
    is_tape: bool = False  # The forward function only appends to it, and the backward one only pops.
    is_mirrored: bool = False  # A tape whose pop runs just as its append did, in the reverse order.
    is_single: bool = False  # A tape that never holds more than one item, and is printed as a plain variable.
    shares_items: bool = False  # Its arrays are written to while it holds them, so copies will not do.

    def __str__(self) -> str:
        return f"list[{self.element or ''}]"


@dataclass(frozen=True)
class Opaque:
    """An object that is only passed along: a string, an exception, a random generator."""

    cls: type

    def __str__(self) -> str:
        return self.cls.__name__


Type = Numeric | ListOf | Opaque


def array(dtype: DTypeLike, ndim: int) -> Numeric:
    return Numeric(ndim, frozenset({Kind(Holder.ARRAY, np.dtype(dtype))}))


def scalar(dtype: DTypeLike) -> Numeric:
    return Numeric(0, frozenset({Kind(Holder.SCALAR, np.dtype(dtype))}))


_PYTHON = {cls: Numeric(0, frozenset({Kind(Holder.PYTHON, np.dtype(cls))})) for cls in (bool, int, float, complex)}
BOOL, INT, FLOAT = _PYTHON[bool], _PYTHON[int], _PYTHON[float]


def of(value: Any) -> Numeric | None:
    """The type of a plain number or array."""
    if type(value) in _PYTHON:
        return _PYTHON[type(value)]
    is_numpy = type(value) is np.ndarray or (isinstance(value, np.generic) and type(value) is value.dtype.type)
    if not is_numpy or value.dtype.kind not in "biufc" or not value.dtype.isnative:
        return None
    return array(value.dtype, value.ndim) if type(value) is np.ndarray else scalar(value.dtype)


def join(a: Type | None, b: Type | None) -> Type | None:
    """A type that covers both, if there is one. Lists are never merged, so each has one known identity."""
    if isinstance(a, Numeric) and isinstance(b, Numeric) and a.ndim == b.ndim:
        return a if a is b else Numeric(a.ndim, a.kinds | b.kinds)
    return a if isinstance(a, Opaque) and a == b else None


@functools.cache
def adjoint(primal: Numeric) -> Numeric:
    """The type of a value's derivative. Python floats are quicker than NumPy's, so either may stand for a float64."""
    dtype = primal.dtype if primal.may_be("fc") else np.dtype(float)
    if primal.ndim:
        return array(dtype, primal.ndim)
    return Numeric(0, scalar(dtype).kinds | (FLOAT.kinds if dtype == np.float64 else frozenset()))


def zero(kind: Numeric) -> Any:
    return 0.0 if kind.dtype == np.float64 else kind.dtype.type(0)
