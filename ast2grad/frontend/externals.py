"""What a function reads from outside: arguments, globals, cells, defaults and attributes.

Numbers and arrays become inputs. Everything else is assumed to stay as it is, and each assumption becomes a line of
a guard function, which fetches the inputs afresh at every call or returns None.
"""

from __future__ import annotations

import enum
import functools
import sys
import types
import unicodedata
import weakref
from typing import Any

import numpy as np

from .. import marks
from ..errors import NotStatic
from ..ir import types as ir_types
from ..ir.nodes import Block, Value
from ..rules.registry import lookup, recorded_ids
from ..support import trees
from ..support.origin import is_library, public_name
from . import draws
from .lengths import spelt
from .values import Built, External, Partial, Range

_MOST_ITEMS = 64
_BY_VALUE = (str, bytes, np.dtype)
_BY_IDENTITY = (bool, type(None), type(...), enum.Enum, np.ufunc, type(np.sum), types.MethodDescriptorType)

Origin = tuple[Any, ...]


class Externals:
    def __init__(self, body: Block) -> None:
        self.body = body
        self.lines: list[str] = []
        self.constants: dict[str, Any] = {"ndarray": np.ndarray, "lookup": lookup, "recorded": recorded_ids}
        self.inputs: dict[Value, tuple[str, Any]] = {}
        self.origins: dict[Value, Origin] = {}  # For an input inside a positional argument: the keys that lead to it.
        self.entangled: set[int] = set()  # Arguments that hold a method or closure, which may refer back to them.
        self.pinned_inputs: set[Value] = set()  # Integer inputs that some use treats as constants.
        self._read: dict[str, Any] = {}
        self._required: set[str] = set()
        self._origins: dict[str, Origin] = {}

    def constant(self, value: Any) -> str:
        if value is None or type(value) in (bool, int, str):
            return repr(value)
        self.constants[name := f"c{len(self.constants)}"] = value
        return name

    def require(self, condition: str) -> None:
        if condition not in self._required:
            self._required.add(condition)
            self.lines.append(f"if not ({condition}): return None")

    def require_no_rule(self, callee: External) -> None:
        """A rule belongs to one object, so others of the same class and code may have none."""
        has_rule = lookup(callee.value) is not None
        self.require(f"lookup({callee.name}) is {'not ' * has_rule}None")
        if has_rule:
            raise NotStatic(f"{public_name(callee.value)} has a rule of its own")

    def assumes(self, condition: str) -> bool:
        """Require a condition on the inputs from now on, if this call meets it."""
        is_met = bool(self._now(condition))
        if is_met:
            self.require(condition)
        return is_met

    def assumes_a_pass(self, over: Range) -> bool | None:
        """Require that a range which counts up by one is not empty, if it is not now. None if the inputs do not say."""
        start, stop = spelt(over.start, self.inputs), spelt(over.stop, self.inputs)
        is_upward = (over.step, over.reverse) == (1, False)
        return self.assumes(f"{start[0]} < {stop[0]}") if start and stop and is_upward else None

    def pinned_range(self, over: Range, most: int) -> Range | None:
        """A range as the constants it is now, if the inputs decide those and it is short. They must then stay so."""
        bounds = [found for bound in (over.start, over.stop, over.step) if (found := spelt(bound, self.inputs))]
        text = ", ".join(each for each, _ in bounds)
        if len(bounds) < 3 or (now := self._now(f"range({text})")) is None or now[most:]:
            return None
        self.require(f"({text}) == ({now.start}, {now.stop}, {now.step})")
        self.pinned_inputs.update(value for _, integers in bounds for value in integers)
        return Range(now.start, now.stop, now.step, over.reverse)

    def _now(self, expression: str) -> Any:
        try:
            return eval(expression, dict(self.inputs.values()))
        except (ArithmeticError, ValueError):
            return None

    def holds(self, container: Any) -> bool:
        """Whether a list or dict stands for one of the caller's."""
        return any(container is known for known in self._read.values())

    def read(self, expression: str, value: Any, hint: str = "", origin: Origin | None = None) -> Any:
        """What stands for `value`, which the guard function gets by evaluating `expression`."""
        if expression not in self._read:
            name = f"v{len(self.lines)}"
            self.lines.append(f"{name} = {expression}")
            if origin is not None:
                self._origins[name] = origin
            self._read[expression] = self._abstract(name, value, hint)
        return self._read[expression]

    def library(self, value: Any, hint: str = "") -> Any:
        """What stands for something that a library holds. It needs no guard, unless it can change."""
        if type(value) is tuple:
            return tuple(map(self.library, value))
        is_number = ir_types.of(value) and not isinstance(value, np.ndarray)
        if is_number or isinstance(value, (*_BY_VALUE, *_BY_IDENTITY, np.finfo)) or is_fixed(value) or lookup(value):
            return value
        return self.read(self.constant(value), value, hint)

    def item(self, owner: str, key: Any, value: Any, hint: str) -> Any:
        return self.read(f"{owner}[{self.constant(key)}]", value, hint, self._within(owner, key))

    def attribute(self, owner: External, name: str, value: Any) -> Any:
        if type(value) is types.MethodType and value.__self__ is owner.value and not lookup(value):
            method = f"getattr({owner.name}, {name!r})"
            self.require(f"{method}.__self__ is {owner.name} and lookup({method}) is None")
            return Partial(self.read(f"{method}.__func__", value.__func__), (owner,))
        return self.read(f"getattr({owner.name}, {name!r})", value, name, self._within(owner.name, name))

    def _within(self, owner: str, key: Any) -> Origin | None:
        return (*self._origins[owner], key) if owner in self._origins else None

    def pinned(self, value: Any) -> Any:
        """An integer input as the constant it is now. Anything else is returned as it is."""
        if type(value) is not Value or value not in self.inputs or value.type != ir_types.INT:
            return value
        name, number = self.inputs[value]
        self.require(f"{name} == {number}")
        self.pinned_inputs.add(value)
        return number

    def _input(self, name: str, value: Any, kind: Any, hint: str) -> Value:
        param = self.body.add_param(kind, identifier(hint))
        self.inputs[param] = name, value
        if type(value) is np.ndarray:
            param.known = tuple(f"{name}.shape[{k}]" for k in range(value.ndim))
        elif type(value) is int:
            param.known = name
        if name in self._origins:
            self.origins[param] = self._origins[name]
        return param

    def _abstract(self, name: str, value: Any, hint: str) -> Any:
        cls = type(value)
        if callable(value) and len(origin := self._origins.get(name, ())) > 1 and not is_fixed(value):
            if cls in (types.MethodType, functools.partial) or getattr(value, "__closure__", None):
                self.entangled.add(origin[0])
        if isinstance(value, _BY_IDENTITY) or is_fixed(value) or draws.handler_for(value):
            self.require(f"{name} is {self.constant(value)}")
            return value
        if isinstance(value, (type, types.ModuleType)):
            self.require(f"{name} is {self.constant(value)}")
            return External(value, name)
        self.require(f"type({name}) is {'ndarray' if cls is np.ndarray else self.constant(cls)}")
        if cls is np.ndarray and ir_types.of(value):
            self.require(f"{name}.ndim == {value.ndim} and {name}.dtype == {self.constant(value.dtype)}")
        if kind := ir_types.of(value):
            return self._input(name, value, kind, hint)
        if hasattr(cls, "__stand_in__"):  # An array that is not at hand, such as a sharded one.
            return self.read(f"{name}.__stand_in__()", value.__stand_in__(), hint, self._origins.get(name))
        if cls is np.random.Generator:
            return self._input(name, value, ir_types.Opaque(cls), hint)
        if isinstance(value, _BY_VALUE) or (cls is types.BuiltinMethodType and lookup(value)):
            self.require(f"{name} == {self.constant(value)}")
            return value
        if cls is types.FunctionType:
            code = self.constant(weakref.ref(value.__code__))  # The cache forgets a program when its code goes.
            self.require(f"{name}.__code__ is {code}() and id({name}) not in recorded")
        elif cls is types.MethodType:
            if lookup(value):
                self.require(f"{name} == {self.constant(value)}")
                return value
            self.require(f"lookup({name}) is None")
            function = self.read(f"{name}.__func__", value.__func__)
            return Partial(function, (self.read(f"{name}.__self__", value.__self__, "self"),))
        elif cls is functools.partial and not lookup(value):
            self.require(f"lookup({name}) is None")
            parts = [self.read(f"{name}.{part}", getattr(value, part), "arg") for part in ("func", "args", "keywords")]
            return Partial(*parts)
        elif cls is slice:
            return slice(
                *[self.read(f"{name}.{part}", getattr(value, part), part) for part in ("start", "stop", "step")]
            )
        elif cls in (list, tuple, dict) or (isinstance(value, tuple) and is_plain_namedtuple(cls)):
            return self._container(name, value, hint)
        return External(value, name)

    def _container(self, name: str, value: Any, hint: str) -> Any:
        classes = set(map(type, value)) if type(value) is list else set()
        if len(classes) == 1 and np.ndarray not in classes and (element := ir_types.of(value[0])):
            self.require(f"set(map(type, {name})) == {self.constant(classes)}")
            return self._input(name, value, ir_types.ListOf(element), hint)
        if len(value) > _MOST_ITEMS or (type(value) is dict and not all(type(key) in (str, int) for key in value)):
            return External(value, name)
        if type(value) is dict:
            self.require(f"list({name}) == {self.constant(list(value))}")
            return {key: self.item(name, key, item, str(key)) for key, item in value.items()}
        self.require(f"len({name}) == {len(value)}")
        hints = getattr(value, "_fields", None) or [f"{hint}_{i}" for i in range(len(value))]
        items = [self.item(name, i, item, hints[i]) for i, item in enumerate(value)]
        return Built(items) if type(value) is list else trees.rebuild(value, items)

    def guard(self, inputs: list[Value]) -> Any:
        """The guard function: `(function, args, kwargs)` to the values of `inputs`, or None."""
        lines = [*self.lines, f"return ({''.join(self.inputs[value][0] + ', ' for value in inputs)})"]
        body = "".join(f"        {line}\n" for line in lines)
        text = f"def guard(function, args, kwargs):\n    try:\n{body}    except MISSING:\n        return None\n"
        namespace = {**self.constants, "MISSING": (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)}
        exec(compile(text, "<ast2grad guard>", "exec"), namespace)
        return namespace["guard"]


def identifier(hint: str) -> str:
    hint = unicodedata.normalize("NFKC", hint)  # As Python does, so that two spellings cannot be one variable.
    return hint if hint.isidentifier() else "x"


def is_fixed(value: Any) -> bool:
    """Whether `value` is a library's, or has a record, so that nothing inside it needs guarding."""
    if isinstance(value, types.FunctionType):
        return (
            lookup(value) is not None or value is marks.stop_gradient or (_is_trusted(value) and not value.__closure__)
        )
    if isinstance(value, types.BuiltinFunctionType):
        return isinstance(value.__self__, types.ModuleType)
    return isinstance(value, (type, types.ModuleType)) and _is_trusted(value)


def _is_trusted(thing: Any) -> bool:
    """Another installed package may well have settings that its users change."""
    package = (thing.__name__ if isinstance(thing, types.ModuleType) else thing.__module__ or "").partition(".")[0]
    return (package in ("numpy", "scipy", "ast2grad") or package in sys.stdlib_module_names) and is_library(thing)


def is_plain_namedtuple(cls: type) -> bool:
    """One whose methods and properties, if any, are the standard ones."""
    members = [member for base in cls.__mro__[:-2] for member in vars(base).values()]
    functions = [getattr(member, "fget", getattr(member, "__func__", member)) for member in members]
    return hasattr(cls, "_fields") and not any(
        isinstance(f, types.FunctionType) and not is_library(f) and f.__code__.co_filename != "<string>"
        for f in functions
    )
