"""Building the statements of a procedure, and keeping track of which lengths are equal."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from ...loops.expressions import (
    FALSE,
    ONE,
    ZERO,
    Const,
    DType,
    Expr,
    Index,
    Var,
    cast,
    is_apply,
    known,
    linear_in,
    substituted,
)
from ...loops.ranges import is_certain
from ...loops.statements import (
    GIVE_UP,
    Allocate,
    Block,
    Buffer,
    Check,
    For,
    If,
    Let,
    Load,
    Place,
    Statement,
    Store,
    held_as,
)
from ..signals import Assumption


class Wrong(Exception):
    """An assumption is seen to be false without running anything."""

    def __init__(self, assumption: Assumption) -> None:
        self.assumption = assumption


class Code:
    def __init__(self, assumed: frozenset[Assumption]) -> None:
        self.assumed = assumed
        self.blocks: list[Block] = [[]]  # The open ones, outermost first.
        self._depths: dict[Var, int] = {}
        self._equal: dict[Var, Expr] = {}

    @property
    def depth(self) -> int:
        return len(self.blocks) - 1

    def depth_of(self, exprs: Sequence[Expr]) -> int:
        """That of the outermost block in which they could be evaluated."""
        return max((self._depths.get(each, 0) for expr in exprs for each in expr.free), default=0)

    def add(self, statement: Statement) -> None:
        self.blocks[-1].append(statement)
        self._depths.update(dict.fromkeys(statement.outputs(), self.depth))

    @contextlib.contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        equal = self._equal
        self.blocks.append(block)
        yield
        self.blocks.pop()
        self._equal = equal

    @contextlib.contextmanager
    def ahead(self, depth: int) -> Iterator[None]:
        """Add to an open block, before the loop or branch of it that is being built."""
        blocks, equal = self.blocks, self._equal
        self.blocks, self._equal = blocks[: depth + 1], {}
        unfinished = self.blocks[-1].pop()
        yield
        self.blocks[-1].append(unfinished)
        self.blocks, self._equal = blocks, equal

    @contextlib.contextmanager
    def loop(self, count: Expr, name: str = "k") -> Iterator[Expr]:
        count = self.canonical(count)
        if is_apply(count, "max") and count.operands[1] is ZERO:
            count = count.operands[0]
        self.add(loop := For(Index(name, count)))
        self._depths[loop.index] = self.depth + 1
        with self.inside(loop.body):
            yield loop.index

    @contextlib.contextmanager
    def over(self, shape: Sequence[Expr]) -> Iterator[list[Expr]]:
        with contextlib.ExitStack() as stack:
            yield [ZERO if self.canonical(n) is ONE else stack.enter_context(self.loop(n)) for n in shape]

    def when(self, condition: Expr) -> contextlib.AbstractContextManager[None]:
        self.add(branch := If(condition))
        return self.inside(branch.then)

    def let(self, name: str, expr: Expr) -> Expr:
        if isinstance(expr, (Var, Const)):
            return expr
        self.add(Let(variable := Var(name, expr.dtype), expr))
        return variable

    def load(self, place: Place, name: str = "", least: int | None = None) -> Expr:
        buffer = place.buffer
        self.add(Load(variable := Var(name or f"{buffer.name}_item", held_as(buffer.element), least), place))
        return variable

    def store(self, place: Place, value: Expr, operator: str = "", commutes: bool = False) -> None:
        self.add(Store(place, cast(value, held_as(place.buffer.element)), operator, commutes))

    def cell(self, name: str, dtype: DType, first: Expr | None = None) -> Place:
        self.add(Allocate(buffer := Buffer(name, dtype)))
        if first is not None:
            self.store(buffer[()], first)
        return buffer[()]

    def require(self, condition: Expr, status: int = GIVE_UP) -> None:
        if not is_certain(condition):
            self.add(Check(condition, status))

    def assume(self, condition: Expr, assumption: Assumption) -> None:
        if condition is FALSE:
            raise Wrong(assumption)
        self.require(condition, assumption)

    def canonical(self, length: Expr) -> Expr:
        """The same for any two lengths that have been found equal on the way here."""
        return substituted(length, self._equal)

    def are_equal(self, a: Expr, b: Expr) -> bool:
        return self.canonical(a) is self.canonical(b)

    def require_equal(self, a: Expr, b: Expr, assumption: Assumption | None = None) -> None:
        difference = self.canonical(a - b)
        if difference is ZERO:
            return
        condition = FALSE if known(difference) else self.canonical(a).equals(self.canonical(b))
        self.require(condition) if assumption is None else self.assume(condition, assumption)
        newest = max(difference.free, key=lambda each: (self._depths.get(each, 0), each.serial), default=None)
        if newest and not isinstance(newest, Index) and (line := linear_in(difference, newest)):
            if known(line[0]) in (1, -1):
                solved: dict[Var, Expr] = {newest: -line[1] * line[0]}
                self._equal = {each: substituted(value, solved) for each, value in self._equal.items()} | solved

    def require_shape(self, a: Sequence[Expr], b: Sequence[Expr], assumption: Assumption | None = None) -> None:
        for own, other in zip(a, b, strict=True):
            self.require_equal(own, other, assumption)
