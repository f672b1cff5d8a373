"""One differentiation in progress: which values it tracks, and how it hands work to the one around it.

Each nested transform has a level of its own, so their variables cannot be confused. An operation enters at the
innermost level, which has the next one out compute the value and any derivatives.
"""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np

from ..compiler.linking import Link
from ..compiler.program import Program
from ..compiler.regions import Site
from ..errors import Ast2GradError, UnsupportedError
from ..rules.registry import Custom, Primitive
from ..runtime import adjoint_dtype, unbroadcast
from ..support import trees
from ..support.subscripts import overlap, overlaps_itself
from .extents import Extents
from .files import WrittenFiles
from .frames import current_position, refuse
from .kinds import is_float_subclass
from .memory import Buffer, Call, Cell, Slot, Whole, Window, foreign_owner, root_of, stand_in
from .reach import Unreachable, reachable

Args = tuple[Any, ...]
Kwargs = dict[str, Any]
Arguments = tuple[Args, Kwargs]
SwitchWatcher = Callable[[object, Args, object], None]  # Is given an operation, its operands and its result.


class Singularities(Protocol):
    """What a level needs of `singular.SingularPoints`."""

    def after_rule(self, level: Level, results: object, *arguments: object) -> None: ...

    def are_among(self, level: Level, inputs: object) -> bool: ...


class Host(Protocol):
    """What a level needs of the interpreter that it works in. `machine.Machine` is one."""

    level: Level | None
    files: WrittenFiles
    catching: int
    declined: Site | None
    switch_watcher: SwitchWatcher | None

    @property
    def singular(self) -> Singularities: ...

    @property
    def is_following(self) -> bool: ...

    def inside(self, level: Level | None) -> AbstractContextManager[None]: ...

    def caller(self, level: Level | None) -> Call: ...

    def call(self, function: Call, /, *args: object, **kwargs: object) -> Any: ...

    def tracks(self, value: object) -> bool: ...

    def taint(self, value: object, what: str) -> None: ...

    def meet(self, cls: type) -> None: ...

    def tracked_in(self, value: object) -> list[object]: ...

    def may_show(self, inputs: list[object]) -> None: ...


class Level(Unreachable, abc.ABC):
    is_reverse: bool
    checkpoint = False

    def __init__(self, run: Host, backend: str, strict: bool) -> None:
        self.backend = backend
        self.strict: bool = strict or (run.level is not None and run.level.strict)  # Inner derivatives count too.
        self.cells: dict[int, Cell] = {}
        self.buffers: dict[int, Buffer] = {}
        self.variables: list[np.ndarray] = []  # Stand-ins for the chosen arrays.
        self.surroundings: tuple[object, ...] = ()  # What the function can reach besides them.
        self.has_texts = False  # Whether any text has been made from tracked values.
        self._unshared: dict[int, np.ndarray] = {}
        self.extents = Extents()
        self.attach(run)

    def attach(self, run: Host) -> None:
        """Work inside whatever `run` is differentiating now."""
        self.run, self.outer = run, run.level
        self.below = run.caller(self.outer)  # Computes values.
        self.derive = self.below  # Computes derivatives.

    def close(self) -> None:
        """Let go of every value now, rather than when the garbage collector finds the cycles."""
        vars(self).clear()

    # Tracking

    def slot(self, value: object) -> Slot | None:
        if not isinstance(value, np.ndarray):
            return self.cells.get(id(value))
        root = value if value.base is None else root_of(value, self)
        buffer = self.buffers.get(id(root))
        if buffer is None:
            return self.cells.get(id(value))
        if value is root and value.shape == buffer.value.shape and value.dtype == buffer.value.dtype:
            return buffer
        return Window(buffer, value) if _holds_numbers(value.dtype, buffer.value.dtype) else None

    def track(self, value: object) -> Slot:
        if isinstance(value, np.ndarray) and value.dtype.kind in "fciuV":
            root = root_of(value, self)
            if id(root) not in self.buffers:
                self.buffers[id(root)] = Buffer(root)
                self._unshared[id(root)] = root
        else:
            self.cells.setdefault(id(value), Cell(value))
            self.has_texts |= isinstance(value, (str, bytes))
        slot = self.slot(value)
        assert slot is not None
        return slot

    def variable(self, value: object) -> tuple[Any, Slot]:
        """An equal value, on the same memory, that this level tracks apart from every other."""
        if isinstance(value, np.ndarray):
            self._unshared.pop(id(root_of(value, self)), None)
            value = stand_in(value, self)
            self.variables.append(value)
            self.buffers[id(value)] = Buffer(value)
            self._unshared[-id(value)] = value  # Kept alive, though not yet known to be unshared.
        else:
            value = self.distinct(value)
        return value, self.track(value)

    def distinct(self, value: object) -> Any:
        if is_float_subclass(value):
            twin = self.below(float.__new__, type(value), value)
            trees.fill(twin, trees.attributes(value))
            return twin
        value = self.below(trees.copy_number, value)
        return Whole(value) if type(value) is int else value

    def outputs(self, result: object, operands: Sequence[Any], integers: bool = False) -> tuple[Any, list[Slot | None]]:
        """Track the numbers in a result. Returns it, and for each of its leaves a slot, or None if it needs none."""
        values: list[Any] = []
        slots: list[Slot | None] = []
        for value in trees.leaves(result):
            slot = None
            if trees.is_floating(value) or (integers and trees.is_integer(value)):
                if isinstance(value, np.ndarray):
                    if not self.slot(value):  # A view shares its base's shadow.
                        if overlaps_itself(value):
                            is_writable, value = value.flags.writeable, self.distinct(value)
                            value.flags.writeable = is_writable
                        slot = self.track(value)
                else:
                    if type(value) is int or any(value is other for other in (*operands, *values)):
                        value = self.distinct(value)
                    slot = self.track(value)
            values.append(value)
            slots.append(slot)
        return trees.with_leaves(result, values), slots

    def fit(self, d: Any, like: Any, conjugate: bool = False) -> object:
        """A contribution to the derivative of `like`, brought to its shape and kind."""
        if type(d) is type(like) and (isinstance(d, float) or _is_alike(d, like)):
            return d if not conjugate or isinstance(d, float) or d.dtype.kind == "f" else self.derive(np.conj, d)
        call, shape = self.derive, getattr(like, "shape", ())
        if np.shape(d) != shape:
            d = call(unbroadcast, d, shape)
        if np.iscomplexobj(d):
            if not np.iscomplexobj(like):
                d = call(np.real, d)
            elif conjugate:
                d = call(np.conj, d)
        if shape and d.dtype != (dtype := adjoint_dtype(like)):
            d = call(np.asarray, d, dtype)
        return d

    # Writes

    def before_write(self, array: np.ndarray) -> None:
        """Refuse a write to memory that a chosen argument shares with another variable."""
        root = root_of(array, self)
        if self.variables and id(root) not in self._unshared:
            others = list(self.variables)
            is_variable = any(root is variable for variable in others)
            if is_variable:
                others += [thing for thing in reachable(self.surroundings) if isinstance(thing, np.ndarray)]
            others = [
                other for other in others if root_of(other, self) is not root and np.may_share_memory(other, root)
            ]
            if any(overlap(other, array) for other in others):
                raise UnsupportedError(
                    "this writes to memory that a differentiated argument shares with another argument or a global",
                    current_position(),
                    "Pass a copy, so that each variable has memory of its own.",
                )
            if not others:
                self._unshared[id(root)] = root
        self.release(array)

    def is_alias(self, array: np.ndarray) -> bool:
        """Whether `array` is another way, not tracked as such, to write to the memory of a variable."""
        if not array.flags.writeable or id(root := root_of(array, self)) in self._unshared or self.slot(root):
            return False
        return any(overlap(array, variable) for variable in self.variables)

    def release(self, array: np.ndarray) -> None:
        """Stop relying on the contents of `array`, which may be about to change."""

    # What each direction of differentiation does with an operation

    @abc.abstractmethod
    def primitive(self, record: Primitive, function: Call, call: Arguments, bound: dict[str, Any]) -> object: ...

    @abc.abstractmethod
    def custom(self, record: Custom, function: Call, call: Arguments) -> object: ...

    @abc.abstractmethod
    def hook(self, value: object, hook: Callable[[Any], Any]) -> object: ...

    @abc.abstractmethod
    def assemble(self, nest: object) -> np.ndarray:
        """`np.array(nest)`, for nested sequences of numbers and arrays."""

    @abc.abstractmethod
    def read(self, array: np.ndarray, index: object) -> object: ...

    @abc.abstractmethod
    def write(self, array: np.ndarray, index: object, value: object, adding: bool) -> None:
        """`array[index] = value`, or `np.add.at(array, index, value)`."""

    @abc.abstractmethod
    def refuse(self, inputs: list[Slot], outputs: list[Any], error: Ast2GradError) -> None:
        """Track `outputs`, whose derivative is unknown. `error` is raised if the result depends on them."""

    def scalar(self, record: Primitive, function: Call, args: tuple[Any, ...]) -> object:
        """A primitive of Python floats and ints and float64 scalars, all its parameters given by position."""
        return self.primitive(record, function, (args, {}), dict(zip(record.parameters.positional, args)))

    @abc.abstractmethod
    def linked(
        self, program: Program, link: Link, inputs: list[Any], slots: dict[int, Any], generated: Call
    ) -> list[Any]:
        """Run compiled code that has active inputs, and track its outputs."""

    def has_refusal(self, slots: object) -> bool:
        """Whether any of `slots` is known already to depend on a call with no derivative."""
        return False

    def operand_slots(self, record: Primitive, bound: dict[str, Any]) -> dict[str, Any]:
        """The tracked arguments of a primitive. A sequence parameter gives a list, with None for a constant."""
        slots: dict[str, Any] = {}
        for name in record.derivatives:
            if name == record.sequence:
                if any(each := [self.slot(item) for item in bound[name]]):
                    slots[name] = each
            elif slot := self.slot(bound[name]):
                slots[name] = slot
        return slots

    def evaluate(
        self, function: Callable[..., Any], call: Arguments, slots: dict[str, Any]
    ) -> tuple[Any, list[Slot | None]]:
        """Run a primitive that has tracked arguments, and track its result."""
        args, kwargs = call
        if self.outer is None:
            # NumPy promotes a subclass of int as it would an int64, not as a Python int.
            result = function(*[int(arg) if type(arg) is Whole else arg for arg in args], **kwargs)
        else:
            result = self.below(function, *args, **kwargs)
        if isinstance(result, float) and id(result) not in map(id, (*args, *kwargs.values())):
            cell = self.cells[id(result)] = Cell(result)
            return result, [cell]
        is_allocation = type(result) is np.ndarray and result.base is None and result.dtype.kind in "fc"
        if is_allocation and id(result) not in self.buffers and result.flags.forc:
            buffer = self.buffers[id(result)] = Buffer(result)
            self._unshared[id(result)] = result
            return result, [buffer]
        integers = any(slot and trees.is_integer(slot.value) for slot in trees.leaves(slots))
        return self.outputs(result, (*args, *kwargs.values()), integers)

    def is_written_through(self, array: np.ndarray, source: Slot | None) -> bool:
        """Whether a write has a derivative. A float stored in an integer array is a step function."""
        if source is None:
            return self.slot(array) is not None
        self.before_storing_in(array)
        return trees.is_floating(array) or (trees.is_integer(array) and trees.is_integer(source.value))

    def before_storing_in(self, array: np.ndarray) -> None:
        """A differentiated value must not get into memory that can be read without NumPy."""
        if array.base is not None:
            root = root_of(array)
            self.run.files.note([root])
            if (owner := foreign_owner(root)) is not None and not self.slot(array):
                refuse(f"a differentiated value is stored in the memory of a {type(owner).__name__}", "Use np.empty.")


def _is_alike(d: object, like: Any) -> bool:
    return type(d) is np.ndarray and d.shape == like.shape and d.dtype == like.dtype and d.dtype.kind in "fc"


def _holds_numbers(view: np.dtype[Any], root: np.dtype[Any]) -> bool:
    """Whether a view of a tracked buffer shows its numbers. Reading their bytes as anything else is refused."""
    if view == root or (view.kind in "fc" and root.kind in "fc" and np.finfo(view).dtype == np.finfo(root).dtype):
        return True
    if root.kind == "V":
        return view.kind in "fcV"
    raise UnsupportedError(
        f"the bytes of a differentiated {root} array are used as {view}",
        current_position(),
        "Convert with astype, or reinterpret a copy made by ast2grad.stop_gradient.",
    )
