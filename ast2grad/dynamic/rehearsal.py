"""Calls that a rule makes of a user's function beyond those that the plain program makes, and what they can show."""

from __future__ import annotations

import collections
import contextlib
import functools
import io
import math
import operator
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..frontend import randomness
from ..frontend.externals import is_empty
from ..rules import callbacks
from ..support import trees
from ..support.generators import restorer
from ..support.origin import is_foreign, is_library
from .frames import current_line, current_position
from .handlers import handles
from .machine import Machine
from .reach import named_globals, reachable

Undo = Callable[[], object]

_REMAINDERS = (operator.mod, np.mod, np.fmod, math.fmod, math.remainder)
_SIGNED = (abs, np.abs, np.fabs, math.fabs, np.heaviside)
_CHOOSING = (np.maximum, np.minimum, np.fmax, np.fmin)
JUMPING = (*_REMAINDERS, *_SIGNED, *_CHOOSING)  # Primitives, whose derivatives say nothing of their steps and kinks.


def _refilled(container: Any, items: Any) -> None:
    container.clear()
    (container.update if isinstance(container, (dict, set)) else container.extend)(items)


def _ways_back(run: Machine, thing: Any) -> Iterator[Undo]:
    if type(thing) in (list, dict, set, collections.deque):
        yield functools.partial(_refilled, thing, thing.copy())
    elif type(thing) is types.CellType and not is_empty(thing):
        yield functools.partial(setattr, thing, "cell_contents", thing.cell_contents)
    elif type(thing) is np.ndarray and thing.flags.writeable and not run.tracks(thing):
        yield functools.partial(_written_back, run, thing, thing.copy())
    elif randomness.is_generator(thing):
        yield restorer(thing)
    elif type(thing) is types.FunctionType and not is_library(thing):
        yield functools.partial(thing.__globals__.update, named_globals(thing))
    if type(getattr(thing, "__dict__", None)) is dict and (
        type(thing) in (types.FunctionType, types.SimpleNamespace) or not is_foreign(type(thing))
    ):
        yield functools.partial(_refilled, vars(thing), vars(thing).copy())


def _written_back(run: Machine, array: np.ndarray, contents: np.ndarray) -> None:
    if run.tracks(array) or array.tobytes() != contents.tobytes():
        run.write(array, ..., contents)


@handles(callbacks.rehearsed)
def _rehearsed(run: Machine, _: object, action: Callable[[], object], *functions: object) -> object:
    undoing = [undo for thing in reachable(*functions) for undo in _ways_back(run, thing)]
    if "numpy.random" in sys.modules:
        undoing.append(restorer(randomness.global_generator()))
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            return run.call(action)
    finally:
        for undo in undoing:
            undo()


def _label(operation: Any, operands: tuple[Any, ...], result: object) -> object:
    if operation in _REMAINDERS:
        return np.rint(np.divide(operands[0] - operation(*operands), operands[1]))
    if operation in _SIGNED:
        return np.sign(np.real(operands[0]))
    return np.less(*operands) if operation in _CHOOSING else result


@handles(callbacks.switches_in)
def _switches_in(run: Machine, _: object, function: Callable[..., object], *args: object) -> tuple[object, list[Any]]:
    labels: list[Any] = []

    def note(operation: Any, operands: tuple[Any, ...], result: Any) -> None:
        varied = [x for x in operands if trees.is_floating(x) and run.tracks(x)]
        if varied and operation not in callbacks.NO_SWITCHES:
            label = _label(operation, operands, result)
            if isinstance(label, (int, float, np.ndarray, np.generic)):
                labels.append(callbacks.Switch(current_line(), np.asarray(label).tobytes(), current_position(), varied))

    previous, run.switch_watcher = run.switch_watcher, note
    try:
        return run.call(function, *args), labels
    finally:
        run.switch_watcher = previous
