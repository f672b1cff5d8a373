"""`shard`, and the mark that it leaves in the SSA."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import Position
from ..frontend.lowering import Lowering
from ..frontend.lowering.handlers import handles
from ..frontend.values import External, Partial, Term
from ..ir.nodes import Op, Value, is_numeric, ndim
from ..nn.module import Module
from ..rules import registry
from .arrays import stood_in
from .errors import LayoutError
from .layouts import Pieces, as_pieces, require_fit


@dataclass(frozen=True)
class Strategy:
    entries: tuple[Pieces | None, ...]
    origin: str = ""  # A sentence on where it was written, for messages.

    @classmethod
    def of(cls, strategy: object, origin: str = "") -> Strategy:
        if not isinstance(strategy, (tuple, list)) or not all(
            isinstance(x, (tuple, list, type(None))) for x in strategy
        ):
            raise LayoutError(
                f"a strategy must be a tuple with one tuple for each input, not {strategy!r}",
                remedy="For one input in 4 by 2 pieces, write ((4, 2),).",
            )
        return cls(tuple(x if x is None else as_pieces(x, "each entry of a strategy") for x in strategy), origin)

    def __str__(self) -> str:
        return f"the strategy {self.entries}"


def shard(function: Callable[..., Any], strategy: Sequence[Sequence[int] | None]) -> Callable[..., Any]:
    """`function`, with the number of pieces per axis for each of its inputs. With no mesh it is just `function`."""
    if not callable(function):
        raise LayoutError(f"shard needs a callable and then a strategy, not a {type(function).__name__}")
    caller = sys._getframe(1)
    origin = f' The strategy was given in "{caller.f_code.co_filename}", line {caller.f_lineno}.'
    if isinstance(function, Module):
        return ShardedLayer(function, Strategy.of(strategy, origin))
    sharded = functools.partial(_call, function, Strategy.of(strategy, origin))
    return functools.update_wrapper(sharded, function, updated=())


class ShardedLayer(Module):
    """A module with a strategy. Its arrays keep the names that they have without one."""

    def __init__(self, layer: Module, strategy: Strategy) -> None:
        self.layer, self.strategy = layer, strategy

    def forward(self, *args: object, **kwargs: object) -> Any:
        return _call(self.layer, self.strategy, *args, **kwargs)

    def _members(self) -> list[tuple[Any, Any]]:
        return [("", self.layer)]

    def extra_repr(self) -> str:
        return str(self.strategy.entries)


def _call(function: Callable[..., Any], strategy: Strategy, /, *args: object, **kwargs: object) -> Any:
    mark(strategy, *args)
    return function(*args, **kwargs)


def mark(strategy: Strategy, *args: object) -> None:
    """Says that the operations which follow take `args` as `strategy` has them."""


registry.constant(mark)


@handles(shard)
def _shard_in_compiled_code(low: Lowering, _: Term, function: Term, strategy: Term) -> Partial:
    try:
        return Partial(_call, (function, Strategy.of(low.fixed(strategy))))
    except LayoutError:  # Raised with the user's line when the call is dispatched at run time.
        return NotImplemented


@handles(mark)
def _mark_in_compiled_code(low: Lowering, _: Term, strategy: Term, *args: Term) -> None:
    has_mesh = stood_in.get() is not None
    low.externals.require(f"({low.externals.constant(stood_in)}.get() is not None) is {has_mesh}")
    if has_mesh:
        if isinstance(strategy, External):
            low.externals.require(f"{strategy.name} == {low.externals.constant(strategy.value)}")
            strategy = strategy.value
        low.emit(mark, (strategy, *[arg if is_numeric(arg) else None for arg in args])).has_effect = True


def marked(op: Op, devices: int) -> list[tuple[Value, Pieces | None]]:
    """The arrays of a mark with their entries. There is an entry for each argument, or else for each array."""
    strategy, *args = op.args
    entries, arrays = strategy.entries, [arg for arg in args if ndim(arg)]
    if len(entries) == len(arrays):
        args = arrays
    elif len(entries) > len(args) or any(map(ndim, args[len(entries) :])):
        raise LayoutError(
            f"{strategy} is for {len(entries)} inputs, but the call has {len(arrays)} arrays by position",
            op.position,
            f"Give one tuple for each, or None to leave its layout to the compiler.{strategy.origin}",
        )
    for k, (arg, entry) in enumerate(zip(args, entries)):
        if entry is not None:
            require_fit(f"entry {k} of {strategy}", entry, ndim(arg), devices, op.position, strategy.origin)
    return [(arg, entry) for arg, entry in zip(args, entries) if ndim(arg)]


def within(position: Position | None, call: Position | None) -> bool:
    """Whether an operation belongs to the call made at another position."""
    return call is None or (position is not None and call in position.chain())
