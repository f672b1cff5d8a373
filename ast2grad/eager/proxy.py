"""The recording arrays and numbers that eager code computes with."""

from __future__ import annotations

import functools
import math
import operator
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn, Protocol, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from ..dynamic.level import Args, Kwargs
from ..dynamic.machine import Machine, ambient
from ..dynamic.memory import Whole
from ..dynamic.reach import Unreachable
from ..frontend.operators import BINARY, COMPARISONS
from ..support import trees
from ..support.interception import interceptor


class Owner(Protocol):
    """What a proxy needs of the session that made it."""

    run: Machine
    thread: int | None

    def refuse(self, where: str) -> NoReturn: ...


class Proxy(Unreachable):
    """Stands for `_value`. Whatever would let that number out unseen is refused."""

    __slots__ = ("_session", "_value")
    _session: Owner
    _value: Any

    def __init__(self, value: object, session: Owner) -> None:
        object.__setattr__(self, "_value", value)
        object.__setattr__(self, "_session", session)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance` sends the function down the branch that a plain call takes."""
        return int if type(self._value) is Whole else type(self._value)

    def _forward(self, function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
        if self._session.thread not in (None, threading.get_ident()):
            self._session.refuse("another thread")
        if intercept := interceptor.get():
            return intercept(function, *args, **kwargs)
        # It has outlived its function, as in the closure of a hook.
        args, kwargs = trees.map_leaves(unwrapped, (args, kwargs))
        return run.call(function, *args, **kwargs) if (run := ambient()) else function(*args, **kwargs)

    def _let_out(self, where: str) -> Any:
        run = self._session.run if self._session.thread else ambient()
        if run and run.tracks(self._value):
            self._session.refuse(where)
        return self._value

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *args: object, **kwargs: object) -> object:
        return self._forward(ufunc if method == "__call__" else getattr(ufunc, method), *args, **kwargs)

    def __array_function__(
        self, function: Callable[..., object], types: Iterable[type], args: Args, kwargs: Kwargs
    ) -> object:
        return self._forward(function, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "flags":
            return self._value.flags
        if name in ("flat", "data", "ctypes"):
            self._session.refuse(f"the attribute {name}")
        if callable(getattr(self._value, name)):
            return functools.partial(self._method, name)
        return self._forward(getattr, self, name)

    def _method(self, name: str, /, *args: object, **kwargs: object) -> object:
        if isinstance(self._value, np.ndarray):
            return self._forward(getattr(np.ndarray, name), self, *args, **kwargs)
        return self._forward(_call_method, self, name, args, kwargs)

    def __setattr__(self, name: str, value: object) -> None:
        self._forward(setattr, self, name, value)

    def __getitem__(self, index: object) -> object:
        return self._forward(operator.getitem, self, index)

    def __setitem__(self, index: object, value: object) -> None:
        self._forward(operator.setitem, self, index, value)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self._value)))

    def __copy__(self) -> object:
        return self._forward(np.copy, self) if isinstance(self._value, np.ndarray) else self

    def __deepcopy__(self, memo: dict[int, object]) -> object:
        return self.__copy__()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        # Even a constant is kept in: the array would be a second way to memory that may be written to later.
        if self._session.thread and not copy:
            self._session.refuse("a plain array")
        return np.array(self._let_out("a plain array"), dtype, copy=copy)

    def __float__(self) -> float:
        return float(self._let_out("a float or a plain array"))

    def __complex__(self) -> complex:
        return complex(self._let_out("a complex or a plain array"))

    def __int__(self) -> int:
        return int(self._let_out("an int or a plain array") if trees.is_integer(self._value) else self._value)

    def __hash__(self) -> int:
        return hash(self._let_out("the key of a dict or a cache"))

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        return self._let_out("a pickle").__reduce_ex__(protocol)


class _Text(str):
    """A printed number, which must not be read back."""

    proxy: Proxy

    def __float__(self) -> NoReturn:
        self.proxy._session.refuse("text and back")


def unwrapped(value: object) -> object:
    return value._value if type(value) is Proxy else value


def _call_method(number: object, name: str, args: Args, kwargs: Kwargs) -> object:
    return getattr(number, name)(*args, **kwargs)


def _recorded(function: object) -> Callable[..., Any]:
    return lambda self, *rest: self._forward(function, self, *rest)


def _reflected(function: object) -> Callable[..., Any]:
    return lambda self, other: self._forward(function, other, self)


def _constant(function: Callable[..., object]) -> Callable[..., Any]:
    return lambda self, *rest: function(self._value, *map(unwrapped, rest))


def _comparison(function: Callable[..., object]) -> Callable[..., Any]:
    def method(self: Proxy, other: object) -> object:
        operands = self._value, unwrapped(other)
        result = function(*operands)
        return self._session.run.compared(function, *operands, result) if self._session.thread else result

    return method


def _printed(function: Callable[..., object]) -> Callable[..., str]:
    def method(self: Proxy, *rest: object) -> str:
        text = _Text(function(self._value, *rest))
        text.proxy = self
        return text

    return method


def _define_special_methods() -> None:
    for each in BINARY.values():
        assert each.in_place is not None
        setattr(Proxy, each.method, _recorded(each.function))
        setattr(Proxy, each.reflected, _reflected(each.function))
        setattr(Proxy, f"__{each.in_place.__name__}__", _recorded(each.in_place))
    for each in COMPARISONS.values():
        setattr(Proxy, each.method, _comparison(each.function))
    kinds: list[tuple[Any, list[Any]]] = [
        (_recorded, [operator.neg, operator.pos, operator.invert, abs, divmod]),
        (_constant, [len, bool, round, operator.index, operator.contains, math.floor, math.ceil, math.trunc]),
        (_printed, [str, repr, format]),
    ]
    for make, functions in kinds:
        for function in functions:
            setattr(Proxy, f"__{function.__name__}__", make(function))
    Proxy.__rdivmod__ = _reflected(divmod)  # type: ignore[attr-defined]


_define_special_methods()
