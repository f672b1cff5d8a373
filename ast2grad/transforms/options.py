"""The options that every transform takes, and which arguments it differentiates."""

from __future__ import annotations

import abc
import importlib.util
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from ..dynamic.interpreter import ambient
from ..dynamic.nonfinite import is_detecting
from ..errors import Ast2GradError

Argnums = int | Sequence[int] | Literal["all"] | None


class Distributor(abc.ABC):
    """What `mesh=` takes. `parallel.Mesh` is one."""

    @abc.abstractmethod
    def _transforms(self) -> Any:
        """A namespace whose functions run each transform's calls in its place."""


@dataclass(frozen=True)
class Options:
    backend: str = "numpy"
    mode: str = "source"
    checkpoint: bool = False
    mesh: Distributor | None = None
    strict: bool = False

    def __post_init__(self) -> None:
        for name, allowed in [
            ("backend", ("numpy", "native", "numba")),
            ("mode", ("source", "eager")),
            ("checkpoint", (False, True)),
            ("strict", (False, True)),
        ]:
            if getattr(self, name) not in allowed:
                raise Ast2GradError(f"{name} must be one of {allowed}, not {getattr(self, name)!r}")
        if self.backend != "numpy" and importlib.util.find_spec("llvmlite") is None:
            raise Ast2GradError(
                f'backend="{self.backend}" needs llvmlite, which is not installed',
                remedy='Install it with: pip install llvmlite. Or use the default, backend="numpy".',
            )
        if not isinstance(self.mesh, Distributor | None):
            raise Ast2GradError(f"mesh must be an ast2grad.parallel.Mesh, not {self.mesh!r}")

    @classmethod
    def of(cls, function: object, given: dict[str, Any]) -> Options:
        """The options of a transform of `function`: those given, over any that `function` was made with."""
        if unknown := given.keys() - vars(cls()).keys():
            raise Ast2GradError(f"unknown option {min(unknown)!r}", remedy=f"The options are {', '.join(vars(cls()))}.")
        inherited = getattr(function, "options", None)
        return replace(inherited if isinstance(inherited, cls) else cls(), **given)


def on_mesh(options: Options) -> Any:
    """What runs a transform with these options, if a mesh does. Inside another, the outermost one decides."""
    if options.mesh is None or ((run := ambient()) is not None and run.level is not None):
        return None
    return options.mesh._transforms()


def runs_directly(options: Options) -> bool:
    """Whether generated code may serve a call by itself, with no tape."""
    run = ambient()
    is_outermost = run is None or run.level is None
    return is_outermost and not is_detecting() and options.mode == "source" and options.mesh is None


def positional(
    function: Callable[..., Any], argnums: Argnums, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[int, ...], tuple[Any, ...], dict[str, Any]]:
    """The chosen positions, and the call rewritten so that each of them is passed by position."""
    chosen = () if argnums in (None, "all") else (argnums,) if isinstance(argnums, int) else tuple(argnums or ())
    if any(type(i) is not int for i in chosen):
        raise Ast2GradError(f'argnums must be an int, a tuple of ints, "all" or None, not {argnums!r}')
    if (argnums == "all" and kwargs) or any(not 0 <= i < len(args) for i in chosen):
        args, kwargs = _by_position(function, args, kwargs, None if argnums == "all" else max(chosen) + 1)
    if argnums == "all":
        return tuple(range(len(args))), args, kwargs
    for i in chosen:
        if not -len(args) <= i < len(args):
            raise Ast2GradError(
                f"argnums asks for argument {i}, but the call has {len(args)} positional arguments",
                remedy="Count from 0, leaving out a bound self.",
            )
    return tuple(i % len(args) for i in chosen), args, kwargs


def _by_position(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], count: int | None
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    try:
        parameters = list(inspect.signature(function).parameters.values())[len(args) : count]
    except (TypeError, ValueError):
        return args, kwargs
    kwargs = dict(kwargs)
    for place, parameter in enumerate(parameters):
        is_wanted = count is not None or any(later.name in kwargs for later in parameters[place:])
        value = kwargs.get(parameter.name, parameter.default)
        if not is_wanted or parameter.kind > parameter.POSITIONAL_OR_KEYWORD or value is parameter.empty:
            break
        kwargs.pop(parameter.name, None)
        args += (value,)
    return args, kwargs


def arranged(argnums: Argnums | str, by_argument: tuple[Any, ...], by_name: dict[str, Any] | None) -> object:
    gradient = by_argument[0] if isinstance(argnums, int) else by_argument
    if by_name is None:
        return gradient
    return by_name if argnums is None else (gradient, by_name)
