"""Values, operations and blocks.

An operation's arguments are ordinary Python nests (tuples, lists, slices) whose leaves are values or constants. Its
target is the very function to call, or one of the intrinsics below.
"""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeAlias, TypeGuard, TypeVar

import numpy as np

from ..errors import Position
from ..support import trees
from . import types
from .types import ListOf, Numeric, Opaque, Type

T = TypeVar("T", bound=Type, covariant=True)


class Intrinsic(enum.Enum):
    IF = "if"  # (condition); two blocks, each yielding the results
    FOR = "for"  # (start, stop, step, *inits), reverse=; params (index, *carried); yields (*carried, go on)
    WHILE = "while"  # (go on, *inits); params (*carried); yields (*carried, go on)
    RAISE = "raise"  # (exception)
    ADD_TO = "add_to"  # (array, index, value): array[index] += value, for an index that repeats nothing
    SUBTRACT_FROM = "subtract_from"
    TOUCH = "touch"  # (array, ..., 0.0): says that the call before it has added to the array, and does nothing
    DIM = "dim"  # (array, axis)
    SHAPE = "shape"  # (array): all its dims as one object, made only for printing
    LIST = "list"  # (*items)
    REPEAT = "repeat"  # (item, count): a list
    FORMAT = "format"  # (*parts): strings, and triples of a value, its conversion and its format
    TURN = "turn"  # (*outputs): ends the forward pass. Its results are what the backward pass is given.


IF, FOR, WHILE, RAISE = Intrinsic.IF, Intrinsic.FOR, Intrinsic.WHILE, Intrinsic.RAISE
ADD_TO, SUBTRACT_FROM, DIM, SHAPE = Intrinsic.ADD_TO, Intrinsic.SUBTRACT_FROM, Intrinsic.DIM, Intrinsic.SHAPE
LIST, REPEAT, FORMAT, TURN = Intrinsic.LIST, Intrinsic.REPEAT, Intrinsic.FORMAT, Intrinsic.TURN
TOUCH = Intrinsic.TOUCH
ADD_AT = np.add.at  # One object, so that it can be compared by identity.
# In a function's own block, these bracket what is printed under `with np.errstate(...)`. The second may be missing.
HUSH, UNHUSH = np.errstate, np.errstate.__exit__
ARRAY_WRITES = (operator.setitem, ADD_TO, SUBTRACT_FROM, ADD_AT)


class Value(Generic[T]):
    """Assigned once: as a result of `op`, or as a parameter of a block. `name` is only a hint.

    Two facts can come with a value from outside the function: `known` is what `analysis.shapes` may assume of it,
    and arrays with the same `shares`, other than None, may share memory.
    """

    __slots__ = ("known", "name", "op", "owner", "shares", "type")

    def __init__(self, type: T, name: str = "", known: Any = None) -> None:
        self.type, self.name, self.known = type, name, known
        self.shares: Any = None
        self.op: Op | None = None
        self.owner: Block | None = None

    @property
    def block(self) -> Block:
        block = self.op.block if self.op else self.owner
        assert block is not None
        return block

    def twin(self) -> Value:
        """A new value of which the same is known."""
        twin = Value(self.type, self.name, self.known)
        twin.shares = self.shares
        return twin

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<{self.name or 'value'}: {self.type}>"


Operand: TypeAlias = Value[Numeric] | complex | np.generic  # One number or array.


@dataclass(eq=False, repr=False)
class Op:
    target: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)
    results: list[Value] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    position: Position | None = None
    layout: Any = None  # For a call that returns a tuple: that tuple, with a leaf per result.
    is_users: bool = False  # Written by the user, so an exception that it raises is part of the function's meaning.
    has_effect: bool = False  # Acts on the world outside, as printing or drawing random numbers does.
    is_slope: bool = False  # A ratio that was guarded, so that nothing hangs on its last digit.
    is_map: bool = False  # A loop that `vmap` made, which may run on whole arrays instead.
    block: Block = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        self._scanned: Any = None  # `args` is replaced and never changed, so its identity says if `_operands` holds.
        self._operands: list[Value] = []
        for result in self.results:
            result.op = self
        for block in self.blocks:
            block.parent = self

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    @property
    def outcome(self) -> Any:
        """What the call evaluates to: None, its result, or a tuple of them."""
        if self.layout is not None:
            return trees.with_leaves(self.layout, self.results)
        return self.results[0] if self.results else None

    def operands(self) -> list[Value]:
        """The values among the arguments. The list is shared, so callers must not change it."""
        if self._scanned is not self.args:
            self._scanned, self._operands = self.args, values_in(self.args)
        return self._operands + values_in(self.kwargs) if self.kwargs else self._operands

    @property
    def is_loop(self) -> bool:
        return self.target is FOR or self.target is WHILE

    @property
    def header(self) -> tuple[Any, ...]:
        """The range of a `for`, or the condition of a `while` or `if`."""
        return self.args[: 3 if self.target is FOR else 1]

    @property
    def inits(self) -> tuple[Any, ...]:
        return self.args[len(self.header) :]

    @property
    def carried(self) -> list[Value]:
        return self.blocks[0].params[self.target is FOR :]

    def controls(self) -> list[Value]:
        """What decides which blocks of an `if` or loop run, and how often."""
        return values_in([self.header, self.blocks[0].yields[-1] if self.is_loop else None])

    def merges(self) -> Iterator[tuple[list[Value], list[Any]]]:
        """For each variable that an `if` or loop merges: the values that stand for it, and those that flow in."""
        for k, result in enumerate(self.results if self.blocks else ()):
            sources = [block.yields[k] for block in self.blocks]
            yield ([self.carried[k], result], [self.inits[k], *sources]) if self.is_loop else ([result], sources)

    def carry(self, type: Type, init: object, name: str = "") -> Value:
        """Add a carried variable to a loop, and return its parameter. Its next value starts out as itself."""
        body, result = self.blocks[0], Value(type, name)
        param = body.add_param(type, name)
        self.args, result.op = (*self.args, init), self
        body.yields.insert(len(self.results), param)
        self.results.append(result)
        return param


@dataclass(eq=False, repr=False)
class Block:
    params: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    yields: list[Any] = field(default_factory=list)
    parent: Op | None = None
    mirror: Block | None = None  # In a backward pass, the forward block that this one undoes, and may read from.
    equal_lengths: dict[Any, Any] = field(default_factory=dict)  # In a function's body: what its guard ensures.

    def add_param(self, type: Type, name: str = "", known: Any = None) -> Value:
        value = Value(type, name, known)
        value.owner = self
        self.params.append(value)
        return value

    def set_ops(self, ops: list[Op]) -> None:
        self.ops = ops
        for op in ops:
            op.block = self

    def walk(self) -> Iterator[Op]:
        """Every operation, in program order, each before those it contains."""
        pending = [iter(self.ops)]
        while pending:
            for op in pending[-1]:
                yield op
                if op.blocks:
                    pending += [iter(block.ops) for block in reversed(op.blocks)]
                    break
            else:
                pending.pop()

    def all_blocks(self) -> list[Block]:
        return [self, *(block for op in self.walk() for block in op.blocks)]

    def enclosing(self) -> Iterator[Op]:
        """The operations around this block, from the inside out."""
        op = self.parent
        while op is not None:
            yield op
            op = op.block.parent if op.block else None

    def clone(self, twins: dict[Value, Value]) -> Block:
        """A copy that uses the twin of each value that has one. The values defined here are added to `twins`."""

        def twin(leaf: object) -> Any:
            return twins.get(leaf, leaf) if type(leaf) is Value else leaf

        copy, ops = Block([param.twin() for param in self.params], equal_lengths=self.equal_lengths), []
        for old, new in zip(self.params, copy.params):
            twins[old], new.owner = new, copy
        for op in self.ops:
            args, kwargs = trees.map_leaves(twin, (op.args, op.kwargs))
            blocks = [inner.clone(twins) for inner in op.blocks]
            results = [twins.setdefault(result, result.twin()) for result in op.results]
            ops.append(replace(op, args=args, kwargs=kwargs, results=results, blocks=blocks))
        copy.set_ops(ops)
        copy.yields = trees.map_leaves(twin, self.yields)
        return copy

    def substitute(self, replacements: dict[Value, Any]) -> None:
        def replaced(leaf: object) -> object:
            while type(leaf) is Value and leaf in replacements:
                leaf = replacements[leaf]
            return leaf

        for block in self.all_blocks() if replacements else ():
            block.yields = trees.map_leaves(replaced, block.yields)
            for op in block.ops:
                if not replacements.keys().isdisjoint(op.operands()):
                    op.args, op.kwargs = trees.map_leaves(replaced, (op.args, op.kwargs))


@dataclass(eq=False)
class Function:
    """The parameters of `body` are the inputs. It yields one nest, the result."""

    name: str
    body: Block
    saved: int | None = None  # In a backward function, how many parameters arrive packed in its first argument.
    is_backward: bool = False

    def clone(self) -> Function:
        return replace(self, body=self.body.clone({}))


@dataclass(eq=False)
class Routine:
    """A function that is called, and not inlined. It yields a number or array, or a tuple, and writes to no input."""

    name: str
    function: Function = None  # type: ignore[assignment]  # It has to be called before it is complete.
    are_floating: Sequence[bool] = ()  # For each result, whether it may have a derivative.
    definitions: dict[Callee, Function] = field(default_factory=dict)
    activities: list[tuple[int, ...]] = field(default_factory=list)


class Role(enum.Enum):
    PLAIN = ""
    FORWARD = "_forward"
    BACKWARD = "_backward"
    TANGENT = "_jvp"


@dataclass(frozen=True)
class Callee:
    """The target of a call: a routine, or its derivative in the parameters at `active`."""

    routine: Routine
    role: Role = Role.PLAIN
    active: tuple[int, ...] = ()
    is_guarded: bool | None = None  # As for `runnable`. None for the form that keeps its marks too.

    @property
    def name(self) -> str:
        known = self.routine.activities  # A second choice of parameters gets a number.
        if self.active and self.active not in known:
            known.append(self.active)
        number = known.index(self.active) if self.active else 0
        guards = "_guarded" if self.is_guarded and self.role is Role.BACKWARD else ""
        return f"{self.routine.name}{number or ''}{self.role.value}{guards}"


def calls_in(function: Function) -> list[Op]:
    return [op for op in function.body.walk() if type(op.target) is Callee]


def routines_in(function: Function) -> list[Routine]:
    """Those that a function calls, directly or not."""
    functions, routines = [function], []
    for each in functions:
        for op in calls_in(each):
            if op.target.routine not in routines:
                routines.append(op.target.routine)
                functions.append(op.target.routine.function)
    return routines


def values_in(nest: object) -> list[Value]:
    """The leaves that are values. The passes spend much of their time here, hence no `trees.leaves`."""
    if type(nest) is Value:
        return [nest]
    if type(nest) is slice or type(nest) is dict:
        nest = (nest.start, nest.stop, nest.step) if type(nest) is slice else tuple(nest.values())
    found = []
    for item in nest if isinstance(nest, (tuple, list)) else ():
        if type(item) is Value:
            found.append(item)
        elif isinstance(item, (tuple, list, slice, dict)):
            found += values_in(item)
    return found


def key_of(nest: object, leaf: Callable[[Value], Any]) -> Any:
    """Something hashable that is equal for equal nests. Constants such as 1, 1.0 and True, or 0.0 and -0.0, differ."""
    if type(nest) is Value:
        return leaf(nest)
    if type(nest) is slice or type(nest) is dict:
        return type(nest), key_of((nest.start, nest.stop, nest.step) if type(nest) is slice else [*nest.items()], leaf)
    if isinstance(nest, (tuple, list)):
        return type(nest), *[key_of(item, leaf) for item in nest]
    return type(nest), nest if type(nest) is int or callable(nest) else repr(nest)


def free_values(blocks: list[Block]) -> list[Value]:
    """The values that `blocks` use and do not define, in order of first use."""
    inside = [inner for block in blocks for inner in block.all_blocks()]
    used = [v for block in inside for v in (*(v for op in block.ops for v in op.operands()), *values_in(block.yields))]
    own = set(inside)
    return [value for value in dict.fromkeys(used) if value.block not in own]


def type_of(operand: object) -> Any:
    """The type of a value or a numeric constant, else None."""
    return operand.type if type(operand) is Value else types.of(operand)


def ndim(operand: object) -> int:
    kind = operand.type if type(operand) is Value else types.of(operand)
    return kind.ndim if type(kind) is Numeric else 0


def is_array(operand: object) -> TypeGuard[Value[Numeric]]:
    """Whether `operand` has at least one dimension."""
    return type(operand) is Value and type(operand.type) is Numeric and operand.type.ndim > 0


def is_list(operand: object) -> TypeGuard[Value[ListOf]]:
    return type(operand) is Value and isinstance(operand.type, ListOf)


def is_numeric(operand: object) -> bool:
    return isinstance(type_of(operand), Numeric)


def is_generator(operand: object) -> bool:
    """Whether `operand` is one of NumPy's random generators, or their bits or seeds."""
    return isinstance(kind := type_of(operand), Opaque) and kind.cls.__module__.startswith("numpy.random")


def is_mutable(operand: object) -> bool:
    if type(operand) is not Value:
        return False
    kind = operand.type
    return kind.is_mutable if type(kind) is Numeric else type(kind) is ListOf


def made_by(operand: object, *targets: object) -> Op | None:
    """The operation that defines `operand`, if its target is one of those given."""
    op = operand.op if type(operand) is Value else None
    return op if op is not None and any(op.target is target for target in targets) else None
