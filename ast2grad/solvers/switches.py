"""Jumps in a callback, and how their places move.

A switch is an operation whose result changes in steps, such as a comparison. Its label is that result, and its margin
is the smooth number whose crossing of a threshold changes it. Where a label changes along a solution, the callback may
jump. If the place moves with the variables, the derivative has a term that no smooth integration sees.
"""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple, NoReturn

import numpy as np

from ..analysis import effects
from ..analysis.activity import Activity
from ..analysis.aliases import Aliases
from ..autodiff.preparation import choose_forms
from ..compiler.callbacks import VECTOR, Callback
from ..errors import Position
from ..ir import types
from ..ir.builder import Builder
from ..ir.nodes import DIM, LIST, Block, Function, Op, Operand, is_numeric
from ..optimize import optimize
from ..rules.callbacks import NO_SWITCHES
from ..rules.constants import members
from ..rules.registry import Constant, lookup
from .fields import Field
from .problems import Vector, refuse

Path = Callable[[float], Vector]
Sampler = Callable[[float], tuple[object, Vector]]  # Gives the labels and the value at a time.

JUMP = "a solver's callback jumps here, at a differentiated time or state"
JUMP_REMEDY = "End the integration at the switch, with an event or a limit, and start another. Or smooth the step."

_ORDERINGS = (operator.lt, operator.le, operator.gt, operator.ge, np.less, np.less_equal, np.greater, np.greater_equal)
_ROUNDINGS = [int, round, np.ndarray.astype, *members(math, "floor ceil trunc")]
_ROUNDINGS += members(np, "floor ceil trunc rint fix round around sign signbit heaviside int32 int64")
_QUOTIENTS = (operator.floordiv, np.floor_divide)
_REMAINDERS = (operator.mod, np.mod, divmod, np.divmod, np.fmod, math.fmod, math.remainder)
_FRACTIONS = (np.modf, math.modf)
_SIGNED_BY = {np.copysign: 1, math.copysign: 1, np.arctan2: 0, math.atan2: 0}  # Which argument's sign it jumps with.
_SPLIT = 0.4871  # Off centre, since switches like round numbers.
_SMALLEST_JUMP = 1e-7  # Relative to the callback's value nearby.


def _label_and_margin(builder: Builder, op: Op) -> tuple[Operand, Operand] | None:
    """The margin is 0.0 if it is not known."""
    target, args, pure = op.target, op.args, builder.pure
    if op.blocks or not op.results or not is_numeric(op.results[0]) or target is DIM or target in NO_SWITCHES:
        return None
    if target in _QUOTIENTS:
        return op.results[0], pure(np.divide, args[0], args[1])
    if target in _REMAINDERS:  # The rounded quotient would change a little before or after the remainder jumps.
        multiple = pure(np.subtract, args[0], op.results[-1])
        return pure(np.rint, pure(np.divide, multiple, args[1])), pure(np.divide, args[0], args[1])
    if target in _SIGNED_BY:
        return pure(np.signbit, args[_SIGNED_BY[target]]), args[_SIGNED_BY[target]]
    if target in _FRACTIONS:
        return pure(np.trunc, args[0]), args[0]
    if target is np.interp and len(args) + len(op.kwargs) > 3:  # It may have other values beyond its ends.
        x, ends = pure(np.array, args[0]), builder.item(pure(np.array, args[1]), [0, -1])
        is_inside = pure(
            np.logical_and, pure(np.less_equal, builder.item(ends, 0), x), pure(np.less_equal, x, builder.item(ends, 1))
        )
        return is_inside, pure(np.subtract, x, _crossed(builder, ends, x))
    if target is np.angle:
        return pure(np.signbit, margin := pure(np.imag, args[0])), margin
    record, result = lookup(target), op.results[0]
    is_step = isinstance(record, Constant) or target in (np.sign, np.heaviside) or not result.type.may_be("fc")
    if not is_step or effects.written(op) or result.type.may_be("c"):
        return None
    if target in _ORDERINGS:
        return result, pure(np.subtract, args[0], args[1])
    if target in (np.searchsorted, np.ndarray.searchsorted, np.digitize):
        table, x = (pure(np.array, each) for each in args[:2][:: -1 if target is np.digitize else 1])
        return result, pure(np.subtract, x, _crossed(builder, table, x))
    return result, args[0] if target in _ROUNDINGS else 0.0


def _crossed(builder: Builder, table: Operand, x: Operand) -> Operand:
    """The entry of a table that is nearest to each of `x`."""
    distances = builder.pure(np.abs, builder.pure(np.subtract, builder.pure(np.expand_dims, x, -1), table))
    return builder.item(table, builder.pure(np.argmin, distances, -1))


class _Watch:
    """Functions of the callback's arguments that list something for each element of each switch that runs."""

    def __init__(self, callback: Callback, chosen: tuple[int, ...]) -> None:
        self.positions: list[Position | None] = []
        self._callback, self._chosen = callback, chosen
        self.moves: list[bool] = []  # For each switch, whether it depends on more than the time.
        self.labels = self._listing(lambda builder, site, label, margin: label)

    def _listing(self, entry: Callable[[Builder, int, Operand, Operand], Operand]) -> Callback:
        function = self._callback.function.clone()
        body, builder = function.body, Builder(Block())
        choose_forms(body, is_spelt=True)
        variables, aliases = [*(body.params[k] for k in self._chosen), body.params[-1]], Aliases(body)
        moving, timed = Activity(aliases, variables, []), Activity(aliases, [*variables, body.params[-2]], [])
        found = builder.emit(LIST, (), results=[types.ListOf(VECTOR)]).result
        builder.emit(list.append, (found, builder.pure(np.zeros, 0)))
        body.set_ops(builder.block.ops + body.ops)
        self.positions, self.moves = [], []
        for block in body.all_blocks():
            ops, block.ops = block.ops, []
            with builder.inside(block):
                for op in ops:
                    builder.append(op).is_users = False
                    floats = [x for x in op.operands() if is_numeric(x) and x.type.may_be("fc")]
                    if any(map(timed.is_varied, floats)) and (switch := _label_and_margin(builder, op)):
                        listed = entry(builder, len(self.moves), *switch)
                        whole = builder.pure(np.add, listed, builder.pure(np.zeros, builder.shape(switch[0])))
                        builder.emit(list.append, (found, builder.pure(np.array, builder.pure(np.ravel, whole), float)))
                        self.positions.append(op.position)
                        self.moves.append(any(map(moving.is_varied, floats)))
        with builder.inside(body):
            body.yields = [builder.pure(np.concatenate, found)]
        optimize(function)
        return Callback(Function(f"{function.name}_switches", body), 2, self._callback.position)

    def sites(self) -> Callback:
        return self.labels.product("sites", lambda: self._listing(lambda builder, site, label, margin: site))

    def margins(self) -> Callback:
        """Its last argument is the time followed by the state, so that it can be differentiated in both."""

        def make() -> Callback:
            inner, body = self._listing(lambda builder, site, label, margin: margin).function.body, Block()
            captured = [body.add_param(param.type, param.name) for param in inner.params[:-2]]
            both, builder = body.add_param(VECTOR), Builder(body)
            time = builder.pure(float, builder.item(both, 0))
            body.yields = builder.splice(inner, [*captured, time, builder.item(both, slice(1, None))])
            return Callback(Function("margins", body), 1, self._callback.position)

        return self.labels.product("margins", make)


class Jump(NamedTuple):
    """From `time` on, the solution's derivative is larger by `change` times the derivative of that time."""

    time: float
    change: Vector  # The callback's value before, less that after.
    by_state: Vector
    by_variables: Vector
    position: Position | None


class Switches:
    """Those of a field whose arguments are a time and a state. A jump in one that `is_derived` has no term."""

    def __init__(self, field: Field, is_derived: bool) -> None:
        self._is_derived = is_derived
        self._field, callback, chosen = field, field.callback, field.bound.chosen
        self._watch = callback.product((_Watch, chosen), lambda: _Watch(callback, chosen))
        self._labels = replace(field.bound, callback=self._watch.labels).function

    def __bool__(self) -> bool:
        return any(self._watch.moves)

    def labels(self, t: float, y: Vector) -> bytes:
        labels: Vector = self._labels(t, y)
        return labels.tobytes()

    def jumps(self, path: Path, start: float, end: float, floor: Vector | float, is_first: bool) -> Iterator[Jump]:
        """Those between two times. A change of less than `floor` is taken for rounding."""

        def sample(t: float) -> tuple[bytes, Vector]:
            state = path(t)
            return self.labels(t, state), self._field.evaluate(t, state)

        for before, after in brackets(sample, start, end, floor):
            if jump := self._jump(path, before, after, is_first and abs(after - start) <= 1e-9 * abs(end - start)):
                yield jump._replace(time=_first_time_changed(sample, before, after))

    def _changed(self, path: Path, before: float, after: float) -> list[tuple[int, int]]:
        """The switch, and the place among those listed `before`, of each label that is different `after`."""
        sites = replace(self._field.bound, callback=self._watch.sites()).function

        def keyed(t: float) -> dict[tuple[int, int], tuple[int, float]]:
            counts, found = Counter[int](), {}
            for place, (site, label) in enumerate(zip(sites(t, path(t)).astype(int), self._labels(t, path(t)))):
                counts[site] += 1
                found[site, counts[site]] = place, label
            return found

        old, new = keyed(before), keyed(after)
        return [(key[0], place) for key, (place, label) in old.items() if key in new and new[key][1] != label]

    def _jump(self, path: Path, before: float, after: float, is_at_start: bool) -> Jump | None:
        watch, field = self._watch, self._field
        changed = self._changed(path, before, after)
        moving = [site for site, _ in changed if watch.moves[site]]
        if not moving or (self._is_derived and is_at_start):
            return None
        position, state = watch.positions[moving[0]] or field.position, path(before)
        if self._is_derived:
            refuse_jump("or has a kink there, and only the first derivative has a term for that", position)
        old, new = field.evaluate(before, state), field.evaluate(after, path(after))
        margins = Field(replace(field.bound, callback=watch.margins()))
        point = np.concatenate([[before], state])
        count, movements = len(margins.evaluate(point)), []
        for _, place in changed:
            gradient = margins.pull((point,), 1.0 * (np.arange(count) == place))
            speeds = [gradient[0] + gradient[1 : len(point)] @ rate[: len(state)] for rate in (old, new)]
            if not speeds[0] * speeds[1] > 0:
                if is_at_start:  # It starts on the switch, and does not cross it.
                    return None
                refuse_jump("and the solution stays on the switch, or how the switch moves is not known", position)
            movements.append(-gradient[1:] / speeds[0])
        if not all(np.allclose(each, movements[0], rtol=1e-6, atol=0) for each in movements):
            refuse_jump("just when another switch does that moves differently", position)
        return Jump(after, old - new, movements[0][: len(state)], movements[0][len(state) :], position)


def refuse_jump(circumstance: str, position: Position | None) -> NoReturn:
    refuse(f"{JUMP}, {circumstance}", position, JUMP_REMEDY)


def brackets(sample: Sampler, start: float, end: float, floor: Vector | float) -> Iterator[tuple[float, float]]:
    """Close times between which labels change and a value jumps, in order. A kink is passed over.

    They stay some way apart, since rounding may have the value jump just before or after the label.
    """
    first, last, length = (start, *sample(start)), (end, *sample(end)), abs(end - start)
    least = np.maximum(_SMALLEST_JUMP * np.maximum(np.abs(first[2]), np.abs(last[2])), floor)
    narrowest, pending = max(1e-13 * length, 1e-14 * max(abs(start), abs(end))), [(first, last)]
    while pending:
        low, high = pending.pop()
        width = abs(high[0] - low[0])
        is_narrow = width < 1e-3 * length  # In a wider one, two jumps might cancel.
        if low[1] == high[1] or (is_narrow and np.all(np.abs(high[2] - low[2]) <= least)):
            continue
        if width <= narrowest:
            yield low[0], high[0]
        else:
            middle = low[0] + _SPLIT * (high[0] - low[0])
            pending += [(centre := (middle, *sample(middle)), high), (low, centre)]


def _first_time_changed(sample: Sampler, before: float, after: float) -> float:
    """To the last bit, so that a reading at the very time of a switch is on the side that the callback takes."""
    labels = sample(before)[0]
    for _ in range(64):
        middle = before + (after - before) / 2
        if middle in (before, after):
            break
        before, after = (middle, after) if sample(middle)[0] == labels else (before, middle)
    return after
