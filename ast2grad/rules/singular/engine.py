"""What the compiler and the interpreter provide, and expressions that are put off until a singular point is met."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from ...support import trees

Operand = Any  # To the compiler a value of its IR or a constant; to the interpreter a number or an array.


class Engine(Protocol):
    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Operand:
        """A call that is differentiated, but not watched."""

    def jvp(self, function: Callable[[Operand], Operand], x: Operand, tangent: Operand) -> tuple[Operand, Operand]:
        """The result and its tangent, which is None if it does not depend on `x`. `function` works through `call`."""

    def when(self, condition: Operand, compute: Callable[[], Operand], otherwise: Operand) -> Operand: ...

    def may_hold(self, condition: Operand) -> bool: ...

    def keep(self, operand: Operand) -> Operand:
        """The operand as it is now, whatever is written to it later."""

    def next_users(self, result: Operand) -> Sequence[Any] | None:
        """The functions that will be applied to a result, if all its uses are known to be such calls."""

    def is_dealt_with(self, root: Operand) -> bool:
        """Whether the root is in code that an inner transform generated, which has watched it already."""

    def is_variable(self, result: Operand) -> bool: ...

    def is_complex(self, operand: Operand) -> bool: ...

    def is_diagonal(self, operand: Operand) -> bool:
        """Whether it is known to be a diagonal matrix, and to stay one when the variables move."""

    def memory(self, operand: Operand) -> int:
        """A number that is the same for arrays of which a write to one may change another."""

    def lengths(self, operand: Operand) -> tuple[int | None, ...]:
        """Its shape, with None for a length that is not known."""


class Expression:
    """A call whose arguments may hold other expressions. With no function, it is a placeholder."""

    def __init__(self, function: Any = None, /, *args: Any, **kwargs: Any) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs
        self.parts: dict[Expression, None] = {}  # All the expressions inside it, in a fixed order.
        self.depth = 0
        for leaf in trees.leaves((args, kwargs)):
            if isinstance(leaf, Expression):
                self.depth = max(self.depth, leaf.depth + 1)
                self.parts |= {**leaf.parts, leaf: None}

    def compute(self, engine: Engine, known: dict[Expression, Operand]) -> Operand:
        args, kwargs = evaluate(engine, (self.args, self.kwargs), known)
        return engine.call(self.function, *args, **kwargs)


def evaluate(engine: Engine, nest: Any, known: dict[Expression, Operand]) -> Any:
    """`nest` with its expressions computed, each once. `known` starts with the values of the placeholders."""

    def value_of(leaf: Any) -> Operand:
        if not isinstance(leaf, Expression):
            return leaf
        if leaf not in known:
            known[leaf] = leaf.compute(engine, known)
        return known[leaf]

    return trees.map_leaves(value_of, nest)


class Call:
    """An operation as one observer sees it, with the facts that it noted about the operands."""

    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], facts: dict[int, Any]) -> None:
        self.function, self.args, self.kwargs, self._facts = function, args, kwargs, facts

    def fact(self, operand: Operand) -> Any:
        return self._facts.get(id(operand))

    @property
    def facts(self) -> list[Any]:
        """One for each place in the arguments that has one."""
        return [fact for leaf in trees.leaves((self.args, self.kwargs)) if (fact := self.fact(leaf))]

    def deferred(self, engine: Engine, nest: Any) -> Any:
        """Some arguments, for an expression to read later. Those with a formula are to be computed again."""
        return trees.map_leaves(lambda x: self.fact(x).formula if self.fact(x) else engine.keep(x), nest)

    def formula(self, engine: Engine) -> Expression:
        return Expression(self.function, *self.deferred(engine, self.args), **self.deferred(engine, self.kwargs))
