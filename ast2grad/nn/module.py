"""`Module`: an object that knows which of its arrays are parameters."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..support import trees
from ..support.interception import intercepted, interceptor
from . import state
from .errors import SettingError, StateError
from .state import Arrays, FilePath


class Role(enum.Enum):
    TRAINABLE = enum.auto()
    FROZEN = enum.auto()
    BUFFER = enum.auto()


class _Registration:
    array: np.ndarray
    role: Role


class Parameter(_Registration):
    """Assigned to a module's attribute, registers `array`. The attribute then holds the array itself."""

    def __init__(self, array: ArrayLike, trainable: bool = True) -> None:
        self.array, self.role = np.asarray(array), Role.TRAINABLE if trainable else Role.FROZEN
        if trainable and self.array.dtype.kind not in "fc":
            raise SettingError(f"a trainable Parameter must be a floating array, not one of {self.array.dtype}")


class Buffer(_Registration):
    """As `Parameter`, for state that is saved but never trained, such as a running mean."""

    def __init__(self, array: ArrayLike) -> None:
        self.array, self.role = np.asarray(array), Role.BUFFER


Entry = tuple[str, np.ndarray, Role]

_CONTAINERS = (list, tuple, dict)


class Module:
    """Subclass this and define `forward`. Modules in attributes, and in lists, tuples and dicts there, are found."""

    training = True
    _roles: Mapping[str, Role] = MappingProxyType({})  # By dotted name. Never changed, since copies share it.

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if hasattr(cls, "bprop") and cls.__call__ is Module.__call__:
            cls.__call__ = _call_with_rule  # type: ignore[method-assign]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    def __setattr__(self, name: str, value: object) -> None:
        object.__setattr__(self, name, self._registered(name, value))

    def _registered(self, name: str, value: object) -> object:
        """`value`, with each `Parameter` and `Buffer` in it noted and replaced by its array."""
        if isinstance(value, _Registration):
            object.__setattr__(self, "_roles", {**self._roles, name: value.role})
            return value.array
        if name in self._roles and hasattr(type(value), "__stand_in__"):  # It would drop out of `parameters()`.
            raise SettingError(
                f"{name} cannot be a {type(value).__name__}, since every rank holds a module's arrays whole",
                remedy="Pass sharded weights as arguments, and call nn.functional on them.",
            )
        if not isinstance(value, _CONTAINERS) or not any(isinstance(x, _Registration) for x in trees.leaves(value)):
            return value
        items = {key: self._registered(f"{name}.{key}", item) for key, item in _items(value)}
        return items if isinstance(value, dict) else trees.rebuild(value, list(items.values()))

    # What a module holds

    def _members(self) -> Iterable[tuple[Any, Any]]:
        """Each attribute, under the name that its parameters are listed by."""
        return vars(self).items()

    def _contents(self) -> list[tuple[str, Any]]:
        """The arrays and modules that this one holds itself."""
        found: list[tuple[str, Any]] = []
        _collect(self._members(), "", found, ())
        return found

    def _arrays(self) -> list[Entry]:
        """Each registered array, under every name that it has."""
        found: list[Entry] = []
        known: dict[int, list[tuple[str, Any]]] = {}

        def visit(module: Module, prefix: str, above: tuple[int, ...]) -> None:
            contents = known[id(module)] = known.get(id(module)) or module._contents()
            for name, value in contents:
                if isinstance(value, np.ndarray) and name in module._roles:
                    found.append((prefix + name, value, module._roles[name]))
            for name, value in contents:
                if isinstance(value, Module) and id(value) not in above:
                    visit(value, f"{prefix}{name}." if name else prefix, (*above, id(value)))

        visit(self, "", (id(self),))
        return found

    def modules(self) -> list[Module]:
        """This module and all those inside it, each once."""
        found: list[Module] = [self]
        seen = {id(self)}
        for module in found:
            for _, value in module._contents():
                if isinstance(value, Module) and id(value) not in seen:
                    seen.add(id(value))
                    found.append(value)
        return found

    @intercepted
    def parameters(self) -> Arrays:
        """The trainable arrays themselves, by dotted name. A tied one is listed once, and not if any use is frozen."""
        arrays = self._arrays()
        passed = {id(array) for _, array, role in arrays if role is not Role.TRAINABLE}
        return _once_each(arrays, passed)

    def __variables__(self) -> Arrays:
        return self.parameters()

    def freeze(self, frozen: bool = True) -> Self:
        """Leave this module's parameters out of `parameters()`, or with False bring them all back."""
        new = Role.FROZEN if frozen else Role.TRAINABLE
        for module in self.modules():
            floats = [name for name, x in module._contents() if isinstance(x, np.ndarray) and x.dtype.kind in "fc"]
            changed = {name: new for name in floats if module._roles.get(name, Role.BUFFER) is not Role.BUFFER}
            module._roles = {**module._roles, **changed}
        return self

    def train(self, mode: bool = True) -> Self:
        """Put this module and those inside it in training mode, or take them out of it. Returns the module."""
        for module in self.modules():
            module.training = bool(mode)
        return self

    def eval(self) -> Self:
        """Leave training mode, which stops dropout and freezes batch statistics. Returns the module."""
        return self.train(False)

    # State

    def state_dict(self) -> Arrays:
        """A copy of every parameter, frozen or not, and every buffer."""
        return {name: array.copy() for name, array in _once_each(self._arrays(), set()).items()}

    def load_state_dict(self, d: Mapping[str, Any]) -> None:
        """Write `d` into the module's arrays. A tied one may come under any of its names, or several that agree."""
        arrays, what = self._arrays(), f"the state dict for {type(self).__name__}"
        given = {name: array for name, array, _ in arrays if isinstance(d, Mapping) and name in d}
        first: dict[int, str] = {}
        for name, array in given.items():
            other = first.setdefault(id(array), name)
            if other != name and not np.array_equal(state.as_array(d[name]), state.as_array(d[other]), equal_nan=True):
                raise StateError(f"{what} has different values for {other!r} and {name!r}, which are tied")
        state.assign(given | _once_each(arrays, set(first)), d, what)

    def save(self, path: FilePath) -> None:
        """Write the parameters and buffers to a safetensors file, which is replaced atomically."""
        state.write(path, _once_each(self._arrays(), set()))

    def load(self, path: FilePath) -> None:
        """Read what `save` wrote, or the matching PyTorch model's file, into the present arrays."""
        self.load_state_dict(state.read(path))

    # Printing

    def extra_repr(self) -> str:
        """The settings that `repr` shows between the parentheses."""
        return ""

    def __repr__(self) -> str:
        return self._described(())

    def _described(self, above: tuple[int, ...]) -> str:
        if id(self) in above:
            return f"{type(self).__name__}(...)"
        inner = [
            f"({name}): {x._described((*above, id(self)))}" for name, x in self._contents() if isinstance(x, Module)
        ]
        if not inner:
            return f"{type(self).__name__}({self.extra_repr()})"
        lines = "\n".join([self.extra_repr(), *inner]).strip().splitlines()
        return "\n  ".join([f"{type(self).__name__}(", *lines]) + "\n)"


def _call_with_rule(self: Module, *args: Any, **kwargs: Any) -> Any:
    """Eager mode would not otherwise see the call, and so would miss the module's `bprop`."""
    intercept = interceptor.get()
    return self.forward(*args, **kwargs) if intercept is None else intercept(self, *args, **kwargs)


def _items(container: Iterable[object]) -> Iterable[tuple[Any, Any]]:
    return container.items() if isinstance(container, dict) else enumerate(container)


def _collect(
    items: Iterable[tuple[Any, Any]], prefix: str, found: list[tuple[str, Any]], above: tuple[int, ...]
) -> None:
    for key, value in items:
        if isinstance(value, (np.ndarray, Module)):
            found.append((f"{prefix}{key}", value))
        elif isinstance(value, _CONTAINERS):
            if key != "_roles" and id(value) not in above:
                _collect(_items(value), f"{prefix}{key}.", found, (*above, id(value)))
        elif isinstance(value, _Registration):
            raise SettingError(
                f"the {type(value).__name__} at {prefix}{key} was put in its container after that was assigned",
                remedy="Fill the list or dict first, and then assign it to the module's attribute.",
            )


def _once_each(arrays: list[Entry], passed: set[int]) -> Arrays:
    """Each array under its first name, but for those whose ids are in `passed`."""
    found = {}
    for name, array, _ in arrays:
        if id(array) not in passed:
            passed.add(id(array))
            found[name] = array
    return found
