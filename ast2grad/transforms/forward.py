"""`jvp`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..dynamic import cotangents
from ..dynamic.interpreter import Interpreter, ambient
from ..dynamic.memory import Slot
from ..dynamic.tangents import Tangents
from ..errors import Ast2GradError
from ..support import trees
from ..support.interception import intercepted
from .options import Options, on_mesh
from .recorded import call_with_variables, plain
from .reverse import split_aux


@intercepted
def jvp(
    f: Callable[..., Any], args: Sequence[Any], tangents: Sequence[Any], *, has_aux: bool = False, **options: object
) -> tuple[Any, ...]:
    """`f(*args)` and its derivative along `tangents`, then `aux` if asked. A tangent of None marks a constant."""
    if not isinstance(args, (tuple, list)) or not isinstance(tangents, (tuple, list)) or len(args) != len(tangents):
        raise Ast2GradError(
            f"jvp needs one tangent per argument, but args is {cotangents.describe(args)} "
            f"and tangents is {cotangents.describe(tangents)}",
            remedy="Pass two tuples of equal length, with None for a constant.",
        )
    settings = Options.of(f, options)
    if parallel := on_mesh(settings):
        out, tangent = parallel.jvp(f, settings, args, tangents)
        return (split_aux(f, out)[0], tangent[0], out[1]) if has_aux else (out, tangent)
    run = ambient() or Interpreter()
    level = Tangents(run, settings.backend, settings.strict)
    call = level.derive

    def prepare(i: int, slots: dict[trees.Path, Slot]) -> None:
        for path, _, tangent in cotangents.matched(args[i], tangents[i], f"tangents[{i}]"):
            if path in slots:
                level.contribute(slots[path], cotangents.finished(call, tangent, slots[path].value))

    def tangent_of(_: trees.Path, leaf: Any) -> object:
        slot = level.slot(leaf)
        level.check(slot)
        if not trees.is_floating(leaf) and not (slot and trees.is_integer(leaf)):
            return np.zeros(np.shape(leaf))[()] if trees.is_integer(leaf) else None
        return cotangents.finished(call, slot and slot.read(call), leaf)

    chosen = tuple(i for i, tangent in enumerate(tangents) if tangent is not None)
    try:
        out = call_with_variables(run, level, f, tuple(args), {}, chosen, prepare, settings.mode)
        out, *aux = split_aux(f, out) if has_aux else (out,)
        return plain(level, out), trees.mirror(out, tangent_of), *plain(level, aux)
    finally:
        level.close()
