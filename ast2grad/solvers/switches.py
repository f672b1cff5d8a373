"""The switches of a callback: the operations whose results change in steps, such as comparisons.

A switch's label is that result, and its margin is the smooth number whose crossing of a threshold changes it.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

import numpy as np

from ..analysis import effects
from ..analysis.activity import Activity
from ..analysis.aliases import Aliases
from ..autodiff.preparation import choose_forms
from ..compiler.callbacks import VECTOR, Callback
from ..errors import Position
from ..ir import types
from ..ir.builder import Builder
from ..ir.nodes import DIM, LIST, RAISE, Block, Function, Op, Operand, is_numeric
from ..optimize import optimize
from ..rules.callbacks import NO_SWITCHES
from ..rules.constants import members
from ..rules.registry import Constant, lookup

_ORDERINGS = (operator.lt, operator.le, operator.gt, operator.ge, np.less, np.less_equal, np.greater, np.greater_equal)
_ROUNDINGS = [int, round, np.ndarray.astype, *members(math, "floor ceil trunc")]
_ROUNDINGS += members(np, "floor ceil trunc rint fix round around sign signbit heaviside int32 int64")
_QUOTIENTS = (operator.floordiv, np.floor_divide)
_REMAINDERS = (operator.mod, np.mod, divmod, np.divmod, np.fmod, math.fmod, math.remainder)
_MAGNITUDES = (abs, np.abs, np.fabs, math.fabs)
_FRACTIONS = (np.modf, math.modf)
_SIGNED_BY = {np.copysign: 1, math.copysign: 1, np.arctan2: 0, math.atan2: 0}  # Which argument's sign it jumps with.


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
    if target in _MAGNITUDES and not op.operands()[0].type.may_be("c"):  # As in `x / abs(x)`.
        return pure(np.signbit, args[0]), args[0]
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


def _open_inner_callbacks(body: Block) -> None:
    """A solver inside the callback may jump with it. So its own callback is called once, for its switches alone."""
    for op in [op for op in body.walk() if isinstance(op.target, Callback) and op.args[2]]:
        builder = Builder(Block())
        builder.splice(op.target.function.body, [*op.args[0], *op.args[2]])
        _open_inner_callbacks(builder.block)
        for block in builder.block.all_blocks():
            block.set_ops([each for each in block.ops if each.target is not RAISE])
        place = op.block.ops.index(op)
        op.block.set_ops([*op.block.ops[:place], *builder.block.ops, *op.block.ops[place:]])


class Watch:
    """Functions of the callback's arguments that list something for each element of each switch that runs."""

    def __init__(self, callback: Callback, chosen: tuple[int, ...]) -> None:
        self.positions: list[Position | None] = []
        self._callback, self._chosen = callback, chosen
        self.moves: list[bool] = []  # For each switch, whether it depends on more than the time.
        self.labels = self._listing(lambda builder, site, label, margin: label)

    def _listing(self, entry: Callable[[Builder, int, Operand, Operand], Operand]) -> Callback:
        function = self._callback.function.clone()
        body, builder = function.body, Builder(Block())
        _open_inner_callbacks(body)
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
