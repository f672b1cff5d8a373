"""Second derivatives through the kink of a magnitude, a norm or a deviation.

Each is a root `r = sqrt(q)` of a smooth `q`, and its slope at zero is taken to be zero. For `g(r)` that leaves out the
term `g''(0) / 2 * q`, which is all the curvature of `r ** 2` or `cos(r)`. Here it is put back: `g''(0) / 2 * q` is the
mixed derivative of `g(r + s + t * q / 2)` in `s` and `t`.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ... import runtime
from ...runtime import is_kink, substitute, times, undefined_if
from ..matrices import conjugated
from ..registry import Form, Primitive, constant, define, lookup
from ..samples import at, real
from .engine import Call, Engine, Expression, Operand, evaluate

_DEEPEST_FORMULA = 32  # A recurrence would otherwise be computed again at each of its steps.

constant(is_kink)
define(
    substitute,
    "value, model",
    {"model": lambda dout: dout},
    form=Form.ELEMENTWISE,
    steps=("value",),
    internal=True,
)
define(
    undefined_if,
    "value, condition",
    {"value": lambda condition, dout: dout * np.where(condition, np.nan, 1.0)},
    form=Form.ELEMENTWISE,
    steps=("condition",),
    samples=[at(real(2), False)],
)


def _radicand(x: Any, exponent: Any = 0.5) -> Any:
    return x


def _squared(x: Any, sign: Any = None) -> Any:
    return np.real(x * conjugated(x))


def _squared_length(x: Any, y: Any = 0.0, z: Any = 0.0) -> Any:
    return x * x + y * y + z * z


def _squared_norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    return np.sum(_squared(x), axis, keepdims=keepdims)


# For each root, its square as a smooth function of the same arguments.
SQUARES: dict[Any, Any] = {np.linalg.norm: _squared_norm}
SQUARES |= dict.fromkeys((np.sqrt, math.sqrt), _radicand)
SQUARES |= dict.fromkeys((abs, operator.abs, np.abs, np.fabs, math.fabs, np.copysign, math.copysign), _squared)
SQUARES |= dict.fromkeys((np.hypot, math.hypot), _squared_length)
SQUARES |= dict.fromkeys((np.std, np.ndarray.std), np.var)
POWERS = (operator.pow, pow, np.power, np.float_power, math.pow)  # These are roots if the exponent is a half.
# A tie is a kink too, of half the size. It counts only beside a root, whose kink it may cancel as in a softplus.
EXTREMES = {np.maximum: 0.5, np.fmax: 0.5, np.minimum: -0.5, np.fmin: -0.5}
REARRANGEMENTS: list[Any] = [operator.getitem]  # Those whose records do not say that they are linear.

_SUMS = (operator.add, np.add, operator.sub, np.subtract, operator.neg, np.negative, operator.pos, np.where)
_PRODUCTS = (operator.mul, np.multiply, runtime.times)
_QUOTIENTS = (operator.truediv, np.divide, runtime.over, runtime.over_pole)
_TOTALS = (np.sum, np.ndarray.sum, np.mean, np.ndarray.mean)
_QUADRATIC = (np.var, np.ndarray.var)


class Bend(NamedTuple):
    """A value that is computed from roots, element by element."""

    formula: Expression
    is_pending: bool = False  # It still lacks its term, which a later result will get instead.
    is_multiple: bool = False  # It is no more than a root, scaled or rearranged.


_S, _T = Expression(), Expression()


def _nudged(root: Any, square: Any, s: Any, t: Any) -> Any:
    return times(root, root != 0) + times(s + times(t, 0.5 * square), root == 0)


class _Root(Expression):
    """A root, moved by `s + t * q / 2` where it is zero. `q` may itself be written through kinks."""

    def __init__(self, root: Any, square: Expression, has_kink: Operand) -> None:
        super().__init__(None, root)
        self.square, self.has_kink = square, has_kink

    def compute(self, engine: Engine, known: dict[Expression, Operand]) -> Operand:
        root = evaluate(engine, self.args[0], known)
        return engine.call(_nudged, root, _with_missing_term(engine, self.square), known[_S], known[_T])


def _nudged_extreme(extreme: Any, weight: float, a: Any, b: Any, s: Any, t: Any) -> Any:
    return extreme(a, b) + times(weight * (s + times(t, 0.5 * (a - b) * (a - b))), a == b)


def _with_missing_term(engine: Engine, formula: Expression) -> Operand:
    def at_nudge(s: Operand, t: Operand) -> Operand:
        return evaluate(engine, formula, {_S: s, _T: t})

    def slope_in_t(s: Operand) -> Operand:
        return engine.jvp(functools.partial(at_nudge, s), 0.0, 1.0)[1]

    value = at_nudge(0.0, 0.0)
    term = engine.jvp(slope_in_t, 0.0, 1.0)[1] if formula.parts else None
    return value if term is None else engine.call(operator.add, value, term)


def _passes_on(function: Any) -> bool:
    """Whether a root is followed through it. A sum over many has no kink that could cancel."""
    record = lookup(function)
    if function in REARRANGEMENTS or not isinstance(record, Primitive):
        return function in REARRANGEMENTS
    is_rearrangement = record.form is Form.LINEAR and len(record.derivatives) == 1 and function not in _TOTALS
    return record.form is Form.ELEMENTWISE or is_rearrangement


def _is_curved(call: Call) -> bool:
    """Whether the operation is nonlinear in those of its operands that come from roots."""
    record = lookup(call.function)
    if call.function in _SUMS or not isinstance(record, Primitive):
        return False
    if call.function in _QUOTIENTS:
        return call.fact(call.args[1]) is not None
    if call.function in _PRODUCTS or record.form is Form.LINEAR:
        return record.sequence is None and len(record.derivatives) > 1 and len(call.facts) > 1
    return record.form is Form.ELEMENTWISE or call.function in SQUARES or call.function in _QUADRATIC


class Kinks:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def after(self, call: Call, result: Operand) -> tuple[Operand, Bend | None]:
        engine = self.engine
        root = self._root(call, result) or self._tie(call)
        if not call.facts:
            return result, Bend(root, is_multiple=isinstance(root, _Root)) if root else None
        is_multiple = call.function not in _SUMS and not _is_curved(call) and all(x.is_multiple for x in call.facts)
        is_needed = _is_curved(call) or any(fact.is_pending for fact in call.facts)
        goes_on = root is not None or _passes_on(call.function)
        if not is_needed and not goes_on:
            return result, None
        formula = root or call.formula(engine)
        goes_on = goes_on and formula.depth < _DEEPEST_FORMULA
        users = engine.next_users(result)
        if is_needed and goes_on and users is not None and all(map(_passes_on, users)):
            return result, Bend(formula, is_pending=True)
        if is_needed:
            result = self._corrected(result, formula)
        return result, Bend(formula, is_multiple=is_multiple) if goes_on else None

    def _corrected(self, result: Operand, formula: Expression) -> Operand:
        return self._at_kinks(result, formula, lambda: _with_missing_term(self.engine, formula))

    def nudged(self, value: Operand, fact: Bend, s: Operand, t: Operand) -> Operand:
        """`value` as a function of `s` and `t`, for a caller that goes on to take the mixed derivative itself."""
        return self._at_kinks(value, fact.formula, lambda: evaluate(self.engine, fact.formula, {_S: s, _T: t}))

    def _at_kinks(self, value: Operand, formula: Expression, model: Callable[[], Operand]) -> Operand:
        engine = self.engine
        tests = [part.has_kink for part in (*formula.parts, formula) if isinstance(part, _Root)]
        if not tests:
            return value
        has_kink = functools.reduce(functools.partial(engine.call, operator.or_), tests)
        return engine.when(has_kink, lambda: engine.call(substitute, value, model()), value)

    def _root(self, call: Call, result: Operand) -> _Root | None:
        engine = self.engine
        square = SQUARES.get(call.function)
        if call.function in POWERS and isinstance(call.args[1], float) and call.args[1] == 0.5:
            square = _radicand
        if square is None or engine.is_complex(result) or engine.is_dealt_with(result):
            return None
        has_kink = engine.call(is_kink, result)
        if engine.lengths(result):
            has_kink = engine.call(np.any, has_kink)
        if not engine.may_hold(has_kink):
            return None
        plain = call.formula(engine)
        root = plain if call.facts else engine.keep(result)
        return _Root(root, Expression(square, *plain.args, **plain.kwargs), has_kink)

    def _tie(self, call: Call) -> Expression | None:
        engine = self.engine
        if call.function not in EXTREMES or any(map(engine.is_complex, call.args)):
            return None
        if not engine.may_hold(engine.call(np.any, engine.call(operator.eq, *call.args))):
            return None
        operands = call.deferred(engine, call.args)
        return Expression(_nudged_extreme, call.function, EXTREMES[call.function], *operands, _S, _T)

    def mixed(self, facts: Iterable[Bend]) -> None:
        return None

    def assigned(self, fact: Bend, shape: Any) -> Bend:
        return Bend(Expression(np.broadcast_to, fact.formula, shape))
