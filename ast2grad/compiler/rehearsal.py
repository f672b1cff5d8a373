"""Running a call again, unnoticed: without its prints and logs, and on copies of what it changes."""

from __future__ import annotations

import copy
import time
from collections.abc import Iterable, Sequence

import numpy as np

from ..errors import NotStatic
from ..ir.nodes import HUSH, UNHUSH, Callee, Function, Op, Value, is_generator, is_list, routines_in
from ..optimize import optimize

_CLOCKS = (time.time, time.perf_counter, time.monotonic, time.process_time)


def silent(function: Function) -> Function:
    """A copy that shows nothing, and gives the same results for equal inputs."""
    function = function.clone()
    if not all(_is_repeatable(op) for routine in routines_in(function) for op in _effects(routine.function)):
        raise NotStatic("a recursive function prints, logs or reads the clock")
    effects = _effects(function)
    for op in effects:
        if not _is_repeatable(op):
            op.has_effect = op.is_users = False  # It goes, unless its result is needed.
    if effects:
        optimize(function)
    if any(map(_is_unrepeatable, function.body.walk())):
        raise NotStatic("its result depends on the clock, or on a generator with no seed")
    return function


def _effects(function: Function) -> list[Op]:
    return [op for op in function.body.walk() if op.has_effect and op.target not in (HUSH, UNHUSH)]


def _is_repeatable(effect: Op) -> bool:
    """Whether it acts only on a generator, of which a rehearsal has a copy. A call is judged by what it runs."""
    is_draw = effect.target is not print and any(map(is_generator, (*effect.args[:1], *effect.results)))
    return type(effect.target) is Callee or (is_draw and not _is_unrepeatable(effect))


def _is_unrepeatable(op: Op) -> bool:
    return op.target in _CLOCKS or (op.target is np.random.default_rng and op.args[0] is None)


def changed_inputs(function: Function, written: Iterable[int]) -> list[int]:
    """The places of the inputs that a run may leave otherwise than it found them."""
    params: list[Value] = function.body.params
    return sorted({*written, *(k for k, param in enumerate(params) if is_generator(param) or is_list(param))})


def spare(inputs: Sequence[object], places: Iterable[int]) -> list[object]:
    """The inputs, with copies at `places`. Two that are one object stay so."""
    own, memo = list(inputs), dict[int, object]()
    for k in places:
        own[k] = copy.deepcopy(inputs[k], memo)
    return own
