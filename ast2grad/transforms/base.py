"""What the functions that transforms return have in common."""

from __future__ import annotations

import copy
import functools
import inspect
import pickle
import pkgutil
import types
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

from ..compiler.nesting import Nestable
from ..errors import Ast2GradError, Position
from ..support import trees
from .options import Options

P = ParamSpec("P")
R = TypeVar("R")

_USUAL = {"argnums": 0, "has_aux": False, "sum_outputs": False, "stack": False, "in_axes": 0, "out_axes": 0}


class Transformed(Nestable):
    """Takes the signature and doc of `function`, and binds, copies and pickles as a function does.

    Attributes whose names start with a single underscore are caches, and need a default in the class.
    """

    __name__: str
    __qualname__: str
    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], options: Options, suffix: str = "") -> None:
        if not callable(function):
            raise Ast2GradError(f"a transform needs a callable, not a {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self.function, self.options, self.transform = function, options, suffix or "differentiable"
        name = getattr(function, "__name__", type(function).__name__)
        self.__name__ = f"{name.strip('<>')}_{suffix}" if suffix else name
        self.__qualname__ = getattr(function, "__qualname__", name)  # Where a decorator puts it.

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        bound = object.__new__(type(self))
        vars(bound).update(vars(self))
        bind = getattr(self.function, "__get__", None)
        bound.function = bind(instance, owner) if bind else types.MethodType(self.function, instance)
        bound.__wrapped__ = bound.function
        return bound

    def __repr__(self) -> str:
        return f"<ast2grad.{self._spelt()}>"

    def _spelt(self) -> str:
        """The call that made this."""
        function = self.function
        settings = {**vars(getattr(self, "wanted", self)), **vars(self), **vars(self.options)}
        parts = [function._spelt() if isinstance(function, Transformed) else self.__qualname__]
        usual = {**_USUAL, **vars(Options())}
        parts += [f"{key}={settings[key]!r}" for key in usual if settings.get(key, usual[key]) != usual[key]]
        if (sparse := settings.get("sparse", False)) is not False:
            parts.append("sparse=True" if sparse is True else "sparse=...")
        if settings.get("params") is not None:
            parts.append("params=...")
        return f"{self.transform}({', '.join(parts)})"

    def __copy__(self) -> Transformed:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Transformed:
        if all(isinstance(layer, (Transformed, types.FunctionType)) for layer in layers(self)):
            return self
        twin = memo[id(self)] = object.__new__(type(self))
        self._require_portable_params()
        twin.__setstate__(copy.deepcopy(self._state(), memo))
        return twin

    def __reduce__(self) -> str | tuple[Any, ...]:
        if _named(self) is self:
            return self.__qualname__
        self._require_portable_params()
        return object.__new__, (type(self),), {**self._state(), "function": _portable(self.function)}

    def _state(self) -> dict[str, Any]:
        kept = ("__name__", "__qualname__", "__module__", "__doc__")
        return {key: value for key, value in vars(self).items() if key[0] != "_" or key in kept}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, __wrapped__=state["function"])

    def _require_portable_params(self) -> None:
        """Parameters are found by identity, so a copy of one that the function does not carry would get zeros."""
        if params := getattr(self, "params", None):
            held = [
                (getattr(layer, "__self__", layer), getattr(layer, "args", ()), getattr(layer, "keywords", ()))
                for layer in layers(self)
                if not isinstance(layer, Transformed)
            ]
            if not set(map(id, params.values())) <= {id(leaf) for _, leaf in trees.walk(held)}:
                raise pickle.PicklingError(
                    f"{self!r} cannot be copied, because its function does not carry the arrays in params=. "
                    "Differentiate a method or a partial that holds them, or pass them as an argument."
                )


def layers(function: object) -> Iterator[Any]:
    """`function`, and each callable that it wraps: by a transform, as a method or partial, or as `__call__`."""
    while True:
        yield function
        if isinstance(function, Transformed):
            function = function.function
        elif isinstance(function, (types.MethodType, functools.partial)):
            function = function.func if isinstance(function, functools.partial) else function.__func__
        elif isinstance(method := type(function).__call__, (types.FunctionType, Transformed)):
            function = types.MethodType(method, function)
        else:
            return


def _named(function: Callable[..., object]) -> object:
    """What the name of `function` refers to now."""
    try:
        return pkgutil.resolve_name(f"{function.__module__}:{function.__qualname__}")
    except (AttributeError, ImportError, ValueError):
        return None


class _Call:
    """Unpickles as the result of a call."""

    def __init__(self, function: Callable[..., Any], *args: object) -> None:
        self.reduced = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self.reduced


def _portable(function: Any) -> object:
    """A decorator has taken the name by which pickle would find `function`, so it is found inside the decorated."""
    plain = function.__func__ if isinstance(function, types.MethodType) else function
    reference = named = _named(plain)
    while isinstance(named, Transformed) and named is not plain:
        reference, named = _Call(getattr, reference, "function"), named.function
    if named is not plain or not isinstance(reference, _Call):
        return function
    return reference if plain is function else _Call(_bound, reference, function.__self__)


def _bound(function: Callable[..., object], instance: object) -> types.MethodType:
    return types.MethodType(function, instance)


def definition_of(function: Callable[..., Any]) -> Position | None:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return Position(code.co_filename, code.co_name, code.co_firstlineno) if code else None
