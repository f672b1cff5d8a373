"""What the parts of the front end share while they lower one call."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple, NoReturn, TypeVar

import gast

from ...analysis.aliases import Aliases
from ...analysis.shapes import RELATIONS, shapes_behind
from ...errors import GivenUp, NotStatic, Position
from ...ir import types
from ...ir.builder import Builder
from ...ir.nodes import IF, RAISE, Block, Op, Value, made_by, values_in
from ...support import trees
from .. import limits
from ..externals import Externals
from ..lessons import Lessons
from ..source import POSITIONS
from ..values import (
    Abstract,
    External,
    Flag,
    Frame,
    Generator,
    Items,
    NotFixed,
    Raised,
    Term,
    Widths,
    describe,
    uncatchable,
)
from .heap import Heap
from .outside import Outside

T = TypeVar("T")
Args = tuple[Term, ...]
Kwargs = dict[str, Term]
Body = Callable[[Kwargs], Term]  # Lowers a function for some arguments.

_CALLER = External(None, "None")  # Of the outermost function.


class Parts(NamedTuple):
    """The three ways in which lowering recurs. The parts reach them through the state, so imports point one way."""

    evaluate: Callable[[Lowering, gast.AST], Term]
    run: Callable[[Lowering, list[gast.AST]], None]
    call: Callable[[Lowering, Term, Args, Kwargs], Term]


class Lowering(Builder):
    def __init__(self, parts: Parts, block: Block, externals: Externals, lessons: Lessons) -> None:
        super().__init__(block)
        self._parts, self.externals, self.lessons = parts, externals, lessons
        self.frame = Frame(_CALLER, "", frozenset(), (), None)
        self.site: Hashable = None  # The syntax node being lowered.
        self.heap = Heap()
        self.outside = Outside(self.heap, externals, lessons)
        self.budget = limits.Budget(limits.FEW_STEPS if lessons.is_frugal else limits.MOST_STEPS)
        self.checks: list[Callable[[Aliases], None]] = []  # To be made once the whole function is lowered.

        self.depth = self.loop_depth = 0
        self.outermost = block  # The block around the branches and loops that are being lowered.
        self.widths: dict[Hashable, Widths] = {}  # By loop.
        self.unread: tuple[Items, ...] = ()  # For each of those loops, the items that it has yet to take.

        self.call_depths: dict[gast.AST, int] = {}  # The `depth` at the outermost call of each function.
        self.recursions: dict[gast.AST, Callable[[Term, Kwargs], Term]] = {}  # How to call each routine from inside.
        self.routine_count = 0
        self.dict_sites: dict[int, tuple[object, Hashable, Block]] = {}  # By identity, each plain dict made.

        self.is_final = False  # Whether nothing will differentiate what is being lowered.
        self.try_depth = 0
        self.is_speculative = False  # Whether the code is right only if it raises nothing.
        self.watched: tuple[Op, ...] = ()  # The operations whose exceptions may be caught.
        self.hushed: dict[tuple[str, ...], Value] = {}  # By its options, each `errstate` around a branch or loop.

    def evaluate(self, node: gast.AST) -> Term:
        return self._parts.evaluate(self, node)

    def run(self, statements: list[gast.AST]) -> None:
        self._parts.run(self, statements)

    def call(self, function: Term, args: Args, kwargs: Kwargs) -> Term:
        return self._parts.call(self, function, args, kwargs)

    # Where lowering is

    @property
    def variables(self) -> dict[str, Term]:
        return self.frame.variables

    @property
    def is_generated(self) -> bool:
        return not isinstance(self.frame.function, External) and POSITIONS in self.frame.real_function().__globals__

    def locate(self, node: gast.AST) -> None:
        """Attribute the next operations to `node`, or to the user's call if `node` is a library's."""
        frame, self.site = self.frame, node
        function, self.is_users = frame.real_function(), isinstance(frame.function, External)
        if self.is_users:
            filename = function.__code__.co_filename
            end = node.end_col_offset if node.end_lineno == node.lineno else None
            self.position = Position(filename, frame.name, node.lineno, node.col_offset, end, frame.caller)
        else:
            self.position = function.__globals__.get(POSITIONS, {}).get(node.lineno, frame.caller)

    def in_frame(self, frame: Frame, action: Callable[[], T]) -> T:
        outer = self.frame, self.position, self.is_users, self.site
        self.frame = frame
        try:
            return action()
        except NotStatic as error:
            error.position = error.position or self.position
            raise
        finally:
            self.frame, self.position, self.is_users, self.site = outer

    @contextlib.contextmanager
    def nested(self, block: Block, is_loop: bool) -> Iterator[Block]:
        """Lower the arm of a branch, or the body of a loop."""
        if self.depth >= limits.DEEPEST_BLOCK:
            raise limits.TooLarge(f"its branches, exits and loops nest more than {limits.DEEPEST_BLOCK} deep")
        if self.loop_depth + is_loop > limits.DEEPEST_LOOP:
            raise limits.TooLarge(f"its loops nest more than {limits.DEEPEST_LOOP} deep")
        if not self.depth:
            self.outermost = self.block
        self.depth, self.loop_depth = self.depth + 1, self.loop_depth + is_loop
        try:
            with self.inside(block), uncatchable():
                yield block
        except NotStatic as refusal:
            refusal.is_conditional |= not is_loop
            raise
        finally:
            self.depth, self.loop_depth = self.depth - 1, self.loop_depth - is_loop

    def way_back(self) -> Callable[[], None]:
        """A function that forgets what has been assigned since, so that a loop can be lowered in another way."""
        frame, variables, cells, position = self.frame, dict(self.variables), dict(self.heap.cells), self.position

        def go_back() -> None:
            self.frame, frame.variables, self.position = frame, dict(variables), position
            self.heap.cells = dict(cells)

        return go_back

    # What a term has to be

    def concrete(self, nest: T) -> T:
        """`nest`, which must be something that generated code can spell."""
        for leaf in trees.leaves(nest):
            if isinstance(leaf, Abstract):
                raise NotStatic(f"{describe(leaf)} is passed to a library function")
        return nest

    def fixed(self, nest: T) -> T:
        """`nest` as constants. The compiled code is then specific to the integer inputs in it."""
        nest = trees.map_leaves(self.externals.pinned, self.concrete(nest))
        if self.lessons.is_general:
            nest = trees.map_leaves(self.externals.pinned_count, nest)
        if values_in(nest):
            raise NotFixed("a number that decides a type or a structure is known only at run time")
        return nest

    def decided(self, condition: Term) -> Term:
        """A comparison of lengths that the inputs decide is left to the guard. Any other is returned as it is."""
        if type(condition) is not Value or not made_by(condition, *RELATIONS):
            return condition
        answer = shapes_behind(condition, self.externals.assumes).answer(condition)
        return condition if answer is None else answer

    def loops_over(self, container: object) -> list[Items]:
        return [items for items in self.unread if any(each is container for each in items.lists)]

    def storable(self, term: T) -> T:
        if isinstance(term, (Items, Generator)) and self.is_users:
            raise NotStatic("an iterator is kept for later")
        return term

    # Raising

    def negated(self, flag: Term) -> Flag:
        return self.pure(operator.not_, flag)

    def exception(self, cls: type, /, *args: Term, **kwargs: Term) -> Value:
        return self.emit(cls, args, kwargs, results=[types.Opaque(cls)]).result

    def raise_(self, exception: Term) -> NoReturn:
        self.emit(RAISE, (exception,))
        raise Raised

    def raise_if(self, condition: Term, cls: type, message: str) -> None:
        with self.inside(Block()) as arm:
            self.emit(RAISE, (self.exception(cls, message),))
        self.emit(IF, (condition,), blocks=[arm, Block()])

    def give_up_if(self, condition: Term, reason: str) -> None:
        self.is_speculative = True
        self.raise_if(condition, GivenUp, reason)
