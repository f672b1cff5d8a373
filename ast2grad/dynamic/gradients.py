"""`gradients(y, x)`: a sweep over what its caller has recorded so far."""

from __future__ import annotations

from typing import Any

from ..errors import Ast2GradError, UnsupportedError
from ..support import trees
from . import cotangents
from .frames import current_position
from .machine import Machine


def recorded(run: Machine, y: object, x: object, d_y: object = None, *, allow_unused: bool = False) -> object:
    variables = x if isinstance(x, list) else [x]
    tape = run.recordings[-1] if run.recordings else None
    leaves = [leaf for _, leaf in trees.walk(variables, split=trees.variable_children) if trees.is_number(leaf)]
    slots = [slot for leaf in leaves if tape and (slot := tape.slot(leaf))]
    if tape is None or len(slots) < len(leaves):
        raise UnsupportedError(
            "the x of gradients(y, x) is not a local variable of the function that calls it",
            current_position(),
            "Call gradients by name, on a parameter or a variable assigned in the same function.",
        )
    seeds = cotangents.ones(y) if d_y is None else cotangents.paired(y, d_y, "d_y")
    found: dict[int, Any] = {}
    starts = [tape.births.get(id(leaf), 0) for leaf in leaves]
    for start in dict.fromkeys(starts):
        wanted = {id(leaf): slot for leaf, slot, own in zip(leaves, slots, starts) if own == start}
        found.update(zip(wanted, tape.sweep(seeds, wanted.values(), start)))

    def gradient(_: trees.Path, leaf: object) -> object:
        return cotangents.finished(tape.derive, found[id(leaf)], leaf) if id(leaf) in found else None

    results = []
    for place, variable in enumerate(variables):
        is_used = any(found.get(id(leaf)) is not None for _, leaf in trees.walk(variable))
        if not is_used and not allow_unused:
            raise Ast2GradError(
                f"y does not depend on x{f'[{place}]' if isinstance(x, list) else ''} in gradients(y, x)",
                current_position(),
                "Pass allow_unused=True to get None for it.",
            )
        results.append(trees.mirror_variables(variable, gradient) if is_used else None)
    return results if isinstance(x, list) else results[0]
