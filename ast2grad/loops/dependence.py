"""What a statement reads and writes, and whether two passes of a loop may touch the same element."""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .expressions import Expr, Index, Var, known, linear_in, substituted
from .ranges import is_nonzero
from .statements import (
    Allocate,
    Buffer,
    Call,
    External,
    For,
    Invoke,
    Load,
    OnStack,
    Peek,
    Push,
    Request,
    Stack,
    Statement,
    Store,
    While,
    walk,
)


class Access(NamedTuple):
    """`subscripts` is None for one that may be to any element. `operator` is that of an update."""

    buffer: Buffer
    subscripts: tuple[Expr, ...] | None
    is_write: bool
    operator: str = ""
    commutes: bool = False


def may_alias(a: Buffer, b: Buffer) -> bool:
    if a.region is not b.region:
        return False
    earlier, later = (a.origin, b.origin) if a.origin.serial < b.origin.serial else (b.origin, a.origin)
    return earlier is later or (later.is_alias and earlier not in later.apart)


def own_accesses(statement: Statement) -> list[Access]:
    match statement:
        case Load(_, place):
            return [Access(*place, False)]
        case Store(place, _, operator, commutes):
            return [Access(*place, True, operator, commutes)]
        case While(going):
            return [Access(going, (), False)]
        case OnStack(_, stack):
            moves = not isinstance(statement, Peek)
            return [Access(stack, (), moves), Access(stack.items, None, isinstance(statement, Push))]
        case External(_, _, reads, writes):
            return [Access(each, None, False) for each in reads] + [Access(each, None, True) for each in writes]
    return []


class Effects:
    """Of some statements, as seen from outside them. Memory that they allocate inside a loop or branch is left out.

    A barrier does something that the user can see.
    """

    def __init__(self, statements: Sequence[Statement]) -> None:
        self.outputs = {each for statement in statements for each in statement.outputs()}
        self.inner: set[Var] = set()
        self.uses: set[Var] = set()
        self.is_barrier = False
        accesses: list[Access] = []
        allocated: set[Var] = set()
        for statement in walk(statements):
            self.uses.update(*[expr.free for expr in statement.inputs()])
            self.inner.update([statement.index] if isinstance(statement, For) else statement.outputs())
            accesses += own_accesses(statement)
            if isinstance(statement, Allocate):
                allocated.update(statement.outputs())
            self.is_barrier |= isinstance(statement, Invoke) or (
                isinstance(statement, (Call, Request)) and statement.has_effect
            )
        self.uses -= self.inner
        self.inner -= self.outputs
        allocated -= self.outputs
        allocated.update([each.items for each in allocated if isinstance(each, Stack)])
        self.accesses: dict[object, list[Access]] = defaultdict(list)  # By region.
        for access in self._seen_outside(list(dict.fromkeys(accesses)), allocated):
            self.accesses[access.buffer.region].append(access)

    def _seen_outside(self, accesses: list[Access], allocated: set[Var]) -> Iterator[Access]:
        outer = [each for each in self.uses if isinstance(each, Buffer)]
        regions = {each.region for each in outer}
        takes_addresses = any(
            (each.items if isinstance(each, Stack) else each.origin).holds_addresses for each in outer
        )
        for access in accesses:
            buffer = access.buffer
            if buffer.origin in allocated:
                continue
            if buffer not in self.inner:
                yield access
            elif buffer.origin not in self.inner or buffer.region in regions or takes_addresses:
                yield access._replace(subscripts=None)  # It lies somewhere else on each pass.

    def add(self, other: Effects) -> None:
        """Take on what other statements use and access."""
        self.uses |= other.uses
        self.inner |= other.inner
        for region, accesses in other.accesses.items():
            self.accesses[region] += accesses

    def is_direct(self, access: Access, index: Index) -> bool:
        """Whether a loop's index alone decides where an access inside it goes."""
        return access.subscripts is not None and all(at.free & self.inner <= {index} for at in access.subscripts)

    def conflicts(self, other: Effects) -> Iterator[tuple[Access, Access]]:
        """The pairs of accesses whose order would matter, were they to the same element."""
        for region in self.accesses.keys() & other.accesses.keys():
            for a in self.accesses[region]:
                for b in other.accesses[region]:
                    is_free = a.commutes and b.commutes and a.operator == b.operator
                    if (a.is_write or b.is_write) and not is_free and may_alias(a.buffer, b.buffer):
                        yield a, b

    def collisions(self) -> Iterator[tuple[Access, Access]]:
        """As `conflicts` with itself, but with the updates that commute too."""
        for accesses in self.accesses.values():
            for place, a in enumerate(accesses):
                for b in accesses[place:]:
                    if (a.is_write or b.is_write) and may_alias(a.buffer, b.buffer):
                        yield a, b


class Distance(enum.Enum):
    NEVER = "no two passes touch the same element"
    UNKNOWN = "any two may"


def distance(a: Access, b: Access, loops: tuple[Index, Index], inner: set[Var]) -> int | Distance:
    """By how many passes `a` comes after `b` when they touch one element.

    `loops` has the index of each one's loop, which may be the same, and `inner` what is defined inside either.
    """
    if a.buffer is not b.buffer or a.subscripts is None or b.subscripts is None:
        return Distance.UNKNOWN
    found: int | Distance = Distance.UNKNOWN
    for left, right in zip(a.subscripts, b.subscripts):
        gap = _distance_along(left, right, loops, inner)
        if gap is Distance.NEVER or (isinstance(gap, int) and isinstance(found, int) and gap != found):
            return Distance.NEVER
        found = found if gap is Distance.UNKNOWN else gap
    return found


def _distance_along(left: Expr, right: Expr, loops: tuple[Index, Index], inner: set[Var]) -> int | Distance:
    first, second = linear_in(left, loops[0]), linear_in(right, loops[1])
    if first and second and inner.isdisjoint(first[1].free | second[1].free) and first[0] is second[0]:
        slope, gap = known(first[0]), known(second[1] - first[1])
        if slope and gap is not None:
            return Distance.NEVER if gap % slope else gap // slope
    return Distance.NEVER if is_nonzero(left - _on_another_pass(right, inner)) else Distance.UNKNOWN


def _on_another_pass(expr: Expr, inner: set[Var]) -> Expr:
    """`expr` with variables of its own for those that change from pass to pass."""
    twins: dict[Var, Expr] = {}
    for variable in sorted(expr.free & inner, key=lambda each: each.serial):
        if isinstance(variable, Index):
            twins[variable] = Index(variable.name, _on_another_pass(variable.count, inner))
        else:
            twins[variable] = Var(variable.name, variable.dtype, variable.least)
    return substituted(expr, twins)


def carried(loop: For, effects: Effects) -> Iterator[tuple[Access, Access]]:
    """The pairs of accesses, one a write, that may be to one element on different passes. `effects` are the loop's."""
    for a, b in effects.collisions():
        if distance(a, b, (loop.index, loop.index), effects.inner) not in (0, Distance.NEVER):
            yield a, b


def are_apart(a: Access, b: Access, inner: set[Var]) -> bool:
    """Whether two accesses are never to the same element, whatever values the `inner` variables have for each."""
    if a.buffer is not b.buffer or a.subscripts is None or b.subscripts is None:
        return not may_alias(a.buffer, b.buffer)
    return any(is_nonzero(left - _on_another_pass(right, inner)) for left, right in zip(a.subscripts, b.subscripts))
