"""Finding the loops whose passes can be made side by side, in the lanes of a vector."""

from __future__ import annotations

from ..dependence import Effects, carried
from ..expressions import known, linear_in
from ..sizes import calls_math, is_short
from ..statements import Check, External, For, Load, OnStack, Procedure, Store, substitute, walk


def is_plain(loop: For) -> bool:
    """Whether nothing but a dependence could keep it from being vectorised."""
    statements = list(walk(loop.body))
    if any(isinstance(statement, (Check, External, OnStack)) for statement in statements):
        return False
    return all(map(is_short, loop.body)) and not calls_math(expr for each in statements for expr in each.inputs())


def mark_independent(procedure: Procedure) -> None:
    for loop in walk(procedure.body):
        if isinstance(loop, For) and all(map(is_short, loop.body)):
            # Through an address that it is handed, a pass may read what the one before it has made.
            loop.is_independent = not any(
                a.buffer.shape or a.subscripts is None or a.buffer.holds_addresses
                for a, _ in carried(loop, Effects([loop]))
            )


def run_forwards(procedure: Procedure) -> None:
    """Turn round each loop that goes down through memory, as those of a backward pass do, if the order is free."""
    for loop in walk(procedure.body):
        if isinstance(loop, For) and _direction(loop) < 0 and runs_in_any_order(loop):
            substitute(loop.body, {loop.index: loop.index.count - 1 - loop.index})


def runs_in_any_order(loop: For) -> bool:
    effects = Effects([loop])
    is_free = all(a.commutes and b.commutes and a.operator == b.operator for a, b in carried(loop, effects))
    return is_free and not effects.is_barrier


def _direction(loop: For) -> int:
    places = [each.place for each in walk(loop.body) if isinstance(each, (Load, Store))]
    lines = [linear_in(at, loop.index) for place in places for at in place.subscripts]
    slopes = [known(line[0]) or 0 for line in lines if line]
    return sum((slope > 0) - (slope < 0) for slope in slopes)
