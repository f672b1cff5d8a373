"""What a function reads from outside: arguments, globals, cells, defaults and attributes.

Numbers and arrays become inputs. Everything else is assumed to stay as it is, and each assumption becomes a line of
a guard function, which fetches the inputs afresh at every call or returns None.
"""

from __future__ import annotations

import collections
import enum
import functools
import re
import types
import unicodedata
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from .. import marks
from ..errors import NotStatic
from ..ir import types as ir_types
from ..ir.nodes import Block, Value
from ..ir.types import Type
from ..rules.registry import Composite, Primitive, lookup, recorded_ids
from ..support import trees
from ..support.origin import is_foreign, is_library, is_trusted, public_name
from . import randomness
from .lengths import spelt
from .sequences import call_method
from .values import UNSET, Borrowed, Built, External, MustBorrow, Partial, Range, Term

_MOST_ITEMS = 64
_FEWEST_OBJECTS, _FEWEST_NESTS = 3, 9  # A shorter list is unrolled.
_VARIABLE = re.compile(r"\bv\d+\b")
_BOUNDS = ("start", "stop", "step")
_HAVE_METHODS = (np.ndarray, np.number, list, dict, collections.deque)
_BY_VALUE = (str, bytes, np.dtype)
_BY_IDENTITY = (bool, type(None), type(...), enum.Enum, np.ufunc, type(np.sum), types.MethodDescriptorType)

Origin = tuple[Any, ...]


class Externals:
    def __init__(self, body: Block, may_gather: bool = False, changed: Sequence[object] = ()) -> None:
        """`changed` has the containers that the function is known to change."""
        self.body, self.may_gather, self.changed = body, may_gather, changed
        self._borrowed: dict[int, Borrowed] = {}
        self._mutable: dict[str, object] = {}  # By its variable, each list, deque and dict that has been read.
        self.has_long_lists = False  # Whether a list of like items has been left whole, where it could be taken apart.
        self.gathered: set[int | None] = set()  # The arguments with columns among the inputs. None for anything else.
        self.lines: list[str] = []
        self.constants: dict[str, Any] = {"ndarray": np.ndarray, "lookup": lookup, "recorded": recorded_ids}
        self.constants["is_empty"] = is_empty
        self.cells_read: list[tuple[str, str, types.CellType]] = []  # Closures' cells, with name and expression.
        self.texts: list[str] = []  # The variables that hold strings, which are taken for constants.
        self.inputs: dict[Value, tuple[str, Any]] = {}
        self.origins: dict[Value, Origin] = {}  # For an input inside a positional argument: the keys that lead to it.
        self.entangled: set[int] = set()  # Arguments that hold a method or closure, which may refer back to them.
        self.pinned_inputs: set[Value] = set()  # Integer inputs that some use treats as constants.
        self._read: dict[str, Any] = {}
        self._containers: dict[int, tuple[object, str | None]] = {}
        self._required: set[str] = set()
        self._origins: dict[str, Origin] = {}

    def constant(self, value: object) -> str:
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
        self.require(f"lookup({callee.name}) is not None" if has_rule else f"lookup({callee.name}) is None")
        if has_rule:
            raise NotStatic(f"{public_name(callee.value)} has a rule of its own")

    def assumes(self, condition: str) -> bool:
        """Require a condition on the inputs from now on, if this call meets it."""
        is_met = bool(self._now(condition))
        if is_met:
            self.require(condition)
        return is_met

    def decides(self, condition: str, is_met: bool) -> bool:
        """Require that a condition stays as it is now."""
        self.require(condition if is_met else f"not ({condition})")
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

    def name_of(self, container: object) -> str | None:
        """The variable that holds a list, tuple or dict of the caller's, given what stands for it."""
        return self._containers.get(id(container), (None, None))[1]

    def holds(self, container: object) -> bool:
        return id(container) in self._containers

    def holds_any(self, cls: type) -> bool:
        return any(isinstance(container, cls) for container, _ in self._containers.values())

    def require_unchanged(self, term: object) -> None:
        """Called before a change to `term`, which starts lowering again if that stands for one of the caller's."""
        if isinstance(term, External):
            name: str | None = term.name
        else:
            name = self.inputs[term][0] if type(term) is Value and term in self.inputs else self.name_of(term)
        if name in self._mutable and not any(self._mutable[name] is each for each in self.changed):
            raise MustBorrow(self._mutable[name])

    def contents_of(self, borrowed: Borrowed) -> object:
        name, value = borrowed.name, borrowed.value
        expression, contents = (f"dict({name})", dict(value)) if type(value) is dict else (f"list({name})", list(value))
        return self.read(expression, contents, borrowed.hint)

    def inputs_through(self, thing: External) -> list[Value]:
        """Those that the guard reaches by way of `thing`."""
        names = {thing.name}
        for line in self.lines:
            name, _, expression = line.partition(" = ")
            if _VARIABLE.fullmatch(name) and not names.isdisjoint(_VARIABLE.findall(expression)):
                names.add(name)
        return [value for value, (name, _) in self.inputs.items() if name in names]

    def again(self, thing: External) -> External:
        """The same object under a new name, so that what is read through that gives new inputs."""
        twin: External = self.read(
            f"({thing.name}, {len(self.lines)})[0]", thing.value, thing.hint, self._origins.get(thing.name)
        )
        return twin

    def require_one_way_to(self, borrowed: Borrowed) -> None:
        """Any other way to the container would miss the changes to it."""
        for name, other in self._mutable.items():
            if type(other) is type(borrowed.value) and name != borrowed.name:
                self.require(f"{name} {'is' if other is borrowed.value else 'is not'} {borrowed.name}")

    def cell(self, scope: types.FunctionType, name: str) -> tuple[types.CellType, str]:
        """The cell of a region's variable, and its expression."""
        place = scope.__code__.co_freevars.index(name)
        return (scope.__closure__ or ())[place], f"function.__closure__[{place}]"

    def in_cell(self, cell: types.CellType, expression: str, hint: str) -> Term:
        if is_empty(cell):
            self.require(f"is_empty({expression})")
            return UNSET
        return self.read(f"{expression}.cell_contents", cell.cell_contents, hint)

    def read(self, expression: str, value: object, hint: str = "", origin: Origin | None = None) -> Any:
        """What stands for `value`, which the guard function gets by evaluating `expression`."""
        if expression not in self._read:
            name = f"v{len(self.lines)}"
            self.lines.append(f"{name} = {expression}")
            if origin is not None:
                self._origins[name] = origin
            found = self._read[expression] = self._abstract(name, value, hint)
            if isinstance(found, (list, tuple, dict)):
                self._containers[id(found)] = found, name
        return self._read[expression]

    def library(self, value: object, hint: str = "") -> Term:
        """What stands for something that a library holds. It needs no guard, unless it can change."""
        if type(value) is tuple:
            return tuple(map(self.library, value))
        is_number = ir_types.of(value) and not isinstance(value, np.ndarray)
        if (
            is_number
            or isinstance(value, (*_BY_VALUE, *_BY_IDENTITY, np.finfo, np.iinfo))
            or is_fixed(value)
            or lookup(value)
        ):
            return value
        return self.read(self.constant(value), value, hint)

    def global_generator(self) -> Term:
        self.constants["global_generator"] = generator = randomness.global_generator()
        return self.read("global_generator", generator, "random")

    def item(self, owner: str, key: object, value: object, hint: str) -> Term:
        return self.read(f"{owner}[{self.constant(key)}]", value, hint, self._within(owner, key))

    def column(self, expression: str, rows: External, values: list[Any], hint: str) -> External:
        """The list of `expression` for each `item` of `rows`."""
        expression = f"[{expression} for item in {rows.name}]"
        if expression not in self._read:
            self._read[expression] = External(values, name := f"v{len(self.lines)}", hint)
            self.lines.append(f"{name} = {expression}")
            if rows.name in self._origins:
                self._origins[name] = self._origins[rows.name]
        column: External = self._read[expression]
        return column

    def argument_holding(self, thing: External) -> int | None:
        return self._origins.get(thing.name, (None,))[0]

    def list_input(self, numbers: External) -> Value:
        if known := self._input_named(numbers.name):
            return known
        if (element := self._element_type(numbers.name, numbers.value)) is None or type(numbers.value) is not list:
            raise NotStatic("a list holds numbers or arrays of several kinds")
        items = self._input(numbers.name, numbers.value, ir_types.ListOf(element), f"{numbers.hint}_list")
        self.origins.pop(items, None)
        return items

    def _input_named(self, name: str) -> Value | None:
        return next((value for value, (own, _) in self.inputs.items() if own == name), None)

    def held(self, entries: dict[Any, Any]) -> dict[Any, Any]:
        """A dict that stands for one of the caller's, which no variable of the guard holds."""
        self._containers[id(entries)] = entries, None
        return entries

    def has_item(self, owner: External, index: object) -> bool:
        is_within = type(owner.value) in (list, tuple) and type(index) is int
        return is_within and -len(owner.value) <= index < len(owner.value)  # type: ignore[operator]

    def passed_along(self, thing: External) -> Value:
        """An object from outside as an input, which generated code hands on without looking into it."""
        known = self._input_named(thing.name)
        return known or self._input(thing.name, thing.value, ir_types.Opaque(type(thing.value)), thing.hint)

    def attribute(self, owner: External, name: str, value: object) -> Term:
        if type(value) is types.MethodType and value.__self__ is owner.value and not lookup(value):
            method = f"getattr({owner.name}, {name!r})"
            self.require(f"{method}.__self__ is {owner.name} and lookup({method}) is None")
            return Partial(self.read(f"{method}.__func__", value.__func__), (owner,))
        return self.read(f"getattr({owner.name}, {name!r})", value, name, self._within(owner.name, name))

    def _within(self, owner: str, key: Hashable) -> Origin | None:
        return (*self._origins[owner], key) if owner in self._origins else None

    def pinned(self, value: Term) -> Any:
        """An integer input as the constant it is now. Anything else is returned as it is."""
        if type(value) is not Value or value not in self.inputs or value.type != ir_types.INT:
            return value
        name, number = self.inputs[value]
        self.require(f"{name} == {number}")
        self.pinned_inputs.add(value)
        return number

    def pinned_count(self, value: Term) -> Any:
        """Likewise for a small integer that the inputs decide, such as a length."""
        if type(value) is not Value or value.type != ir_types.INT or not (found := spelt(value, self.inputs)):
            return value
        if (now := self._now(found[0])) is None or abs(now) > _MOST_ITEMS:
            return value
        self.require(f"{found[0]} == {now}")
        self.pinned_inputs.update(found[1])
        return int(now)

    def _input(self, name: str, value: object, kind: Type, hint: str) -> Value:
        param = self.body.add_param(kind, identifier(hint))
        self.inputs[param] = name, value
        if type(value) is np.ndarray:
            param.known = tuple(f"{name}.shape[{k}]" for k in range(value.ndim))
        elif type(value) is int:
            param.known = name
        if name in self._origins:
            self.origins[param] = self._origins[name]
        return param

    def _abstract(self, name: str, value: Any, hint: str) -> Term:
        cls = type(value)
        if callable(value) and len(origin := self._origins.get(name, ())) > 1 and not is_fixed(value):
            if cls in (types.MethodType, functools.partial) or getattr(value, "__closure__", None):
                self.entangled.add(origin[0])
        if isinstance(value, _BY_IDENTITY) or value is NotImplemented or is_fixed(value) or randomness.role_of(value):
            self.require(f"{name} is {self.constant(value)}")
            return value
        if isinstance(value, (type, types.ModuleType)):
            self.require(f"{name} is {self.constant(value)}")
            return External(value, name)
        if isinstance(value, (np.finfo, types.UnionType)):
            self.require(f"{name} == {self.constant(value)}")
            return value
        self.require(f"type({name}) is {'ndarray' if cls is np.ndarray else self.constant(cls)}")
        if cls is np.ndarray and ir_types.of(value):
            self.require(f"{name}.ndim == {value.ndim} and {name}.dtype == {self.constant(value.dtype)}")
        if kind := ir_types.of(value):
            return self._input(name, value, kind, hint)
        if cls in (list, dict, collections.deque):
            self._mutable[name] = value
            if any(value is each for each in self.changed):
                return self._borrowed.setdefault(id(value), Borrowed(value, name, hint))
        if hasattr(cls, "__stand_in__"):  # An array that is not at hand, such as a sharded one.
            return self.read(f"{name}.__stand_in__()", value.__stand_in__(), hint, self._origins.get(name))
        if randomness.is_generator(value):
            return self._input(name, value, ir_types.Opaque(cls), hint)
        if (
            cls is types.MethodType
            and randomness.role_of(value.__func__)
            and value.__self__ is randomness.global_generator()
        ):
            self.require(f"{name} == {self.constant(value)} and lookup({name}) is None")
            return Partial(value.__func__, (self.global_generator(),))
        if isinstance(value, _BY_VALUE) or (cls is types.BuiltinMethodType and lookup(value)):
            self.require(f"{name} == {self.constant(value)}")
            if isinstance(value, (str, bytes)):
                self.texts.append(name)
            return value
        if cls is types.BuiltinMethodType and isinstance(value.__self__, _HAVE_METHODS):
            self.require(f"{name}.__name__ == {value.__name__!r}")
            return Partial(call_method, (self.read(f"{name}.__self__", value.__self__), value.__name__))
        if cls is range:
            return Range(*[self.read(f"{name}.{part}", getattr(value, part), part) for part in _BOUNDS])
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
            return slice(*[self.read(f"{name}.{part}", getattr(value, part), part) for part in _BOUNDS])
        elif cls in (list, tuple, dict) or (isinstance(value, tuple) and is_plain_namedtuple(cls)):
            return self._container(name, value, hint)
        return External(value, name, hint)

    def _container(self, name: str, value: Any, hint: str) -> Term:
        classes = set(map(type, value)) if type(value) is list else ()
        if classes and (len(value) > _MOST_ITEMS or (len(classes) == 1 and np.ndarray not in classes)):
            if element := self._element_type(name, value):
                return self._input(name, value, ir_types.ListOf(element), hint)
        if self.may_gather and are_alike(value):
            self.has_long_lists = True
            return External(value, name, hint)
        if len(value) > _MOST_ITEMS or (type(value) is dict and not all(type(key) in (str, int) for key in value)):
            return External(value, name, hint)
        if type(value) is dict:
            self.require(f"list({name}) == {self.constant(list(value))}")
            return {key: self.item(name, key, item, str(key)) for key, item in value.items()}
        self.require(f"len({name}) == {len(value)}")
        hints = getattr(value, "_fields", None) or [f"{hint}_{i}" for i in range(len(value))]
        items = [self.item(name, i, item, hints[i]) for i, item in enumerate(value)]
        return Built(items) if type(value) is list else trees.rebuild(value, items)

    def _element_type(self, name: str, items: list[Any]) -> ir_types.Numeric | None:
        """The type of a list's items, if they are numbers, or arrays of one type."""
        classes = set(map(type, items))
        kinds = set(map(ir_types.of, items if np.ndarray in classes else {type(x): x for x in items}.values()))
        element = functools.reduce(ir_types.join, list[ir_types.Type | None](kinds))
        if not isinstance(element, ir_types.Numeric):
            return None
        if np.ndarray in classes and (len(kinds) > 1 or not element.ndim):
            return None
        self.require(f"set(map(type, {name})) == {self.constant(classes)}")
        if np.ndarray in classes:
            layouts = self.constant({(items[0].dtype, items[0].ndim)})
            self.require(f"{{(item.dtype, item.ndim) for item in {name}}} == {layouts}")
        return element

    def let_go(self) -> None:
        """Drop the caller's objects now, so that they do not wait for the collector along with the compiler's own."""
        for found in self._read.values():
            if isinstance(found, (External, Borrowed)):
                found.value = None
        self._mutable.clear()
        self.changed = ()

    def function(self, lines: list[str], parameters: str = "") -> Callable[..., Any]:
        """A function of `(function, args, kwargs, ...)` that runs `lines`, having fetched the variables they name."""
        wanted, fetched = set(_VARIABLE.findall(" ".join(lines))), []
        for line in reversed(self.lines):
            if line.partition(" ")[0] in wanted:
                fetched.append(line)
                wanted.update(_VARIABLE.findall(line))
        body = "".join(f"    {line}\n" for line in [*reversed(fetched), *lines])
        namespace = dict(self.constants)
        exec(compile(f"def run(function, args, kwargs, {parameters}):\n{body}", "<ast2grad link>", "exec"), namespace)
        return namespace["run"]

    def guard(self, inputs: list[Value]) -> Callable[..., tuple[Any, ...] | None]:
        """The guard function: `(function, args, kwargs)` to the values of `inputs`, or None."""
        lines = [*self.lines, f"return ({''.join(self.inputs[value][0] + ', ' for value in inputs)})"]
        body = "".join(f"        {line}\n" for line in lines)
        text = f"def guard(function, args, kwargs):\n    try:\n{body}    except MISSING:\n        return None\n"
        namespace = {**self.constants, "MISSING": (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)}
        exec(compile(text, "<ast2grad guard>", "exec"), namespace)
        return namespace["guard"]


def are_alike(items: object) -> bool:
    """Whether a list is long, and of objects that can be read column by column."""
    if not isinstance(items, (list, tuple)) or type(items) not in (list, tuple) or len(set(map(type, items))) != 1:
        return False
    if type(items[0]) in (tuple, dict):
        return len(items) >= _FEWEST_NESTS and len(set(map(len, items))) == 1
    return len(items) >= _FEWEST_OBJECTS and is_plain_object(items[0])


def is_plain_object(item: object) -> bool:
    cls = type(item)
    is_hooked = any(name in vars(base) for base in cls.__mro__[:-1] for name in ("__getattribute__", "bprop"))
    is_special = callable(item) or isinstance(item, (tuple, list, dict, float, np.ndarray)) or is_hooked
    return not is_foreign(cls) and not is_special and not trees.names_its_variables(item)


def is_empty(cell: types.CellType) -> bool:
    return cell == types.CellType()


def identifier(hint: str) -> str:
    hint = unicodedata.normalize("NFKC", hint)  # As Python does, so that two spellings cannot be one variable.
    return hint if hint.isidentifier() else "x"


def is_fixed(value: object) -> bool:
    """Whether `value` is a library's, or has a record, so that nothing inside it needs guarding."""
    if isinstance(value, types.FunctionType):
        return (
            lookup(value) is not None or value is marks.stop_gradient or (is_trusted(value) and not value.__closure__)
        )
    if isinstance(value, types.BuiltinFunctionType):
        return isinstance(value.__self__, types.ModuleType)
    if isinstance(value, (type, types.ModuleType)):
        return is_trusted(value)
    # A callable object of a library's, such as `scipy.fft.fft`. A bound method is a new object each time.
    is_bound = isinstance(value, (types.MethodType, functools.partial))
    return callable(value) and not is_bound and isinstance(lookup(value), (Primitive, Composite))


def is_plain_namedtuple(cls: type) -> bool:
    """One whose methods and properties, if any, are the standard ones."""
    members = [member for base in cls.__mro__[:-2] for member in vars(base).values()]
    functions = [getattr(member, "fget", getattr(member, "__func__", member)) for member in members]
    return hasattr(cls, "_fields") and not any(
        isinstance(f, types.FunctionType) and not is_library(f) and f.__code__.co_filename != "<string>"
        for f in functions
    )
