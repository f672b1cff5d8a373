"""Arithmetic, comparisons and mathematical functions, of numbers and of arrays."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ...analysis.effects import COMPARISONS
from ...ir import inference, types
from ...ir.nodes import Op, Value, is_numeric, ndim, type_of
from ...ir.types import Holder, Kind, Numeric
from ...loops.expressions import (
    BOOL,
    COMPLEX,
    DOUBLE,
    INT,
    SINGLE,
    ZERO,
    DType,
    Expr,
    apply,
    cast,
    const,
    known,
    product,
    select,
)
from ...loops.sizes import SHORT
from ...loops.statements import Bind, Buffer, held_as
from ...support.origin import public_name
from ..signals import Assumption, Unsupported
from ..tags import FLOATING, NARROW, TAGS, class_of, classes, only_tag, storage
from .code import Code
from .formulas import FORMULAS, LIBRARY_MATH, VECTORISED, Formula, Spelling, finite, nonzero, power_formula
from .ufuncs import run_loop
from .values import Array, Lowered, Scalar, Stored
from .writer import HANDLERS, Writer, dtype_of, numeric, translates

_MOST_COMBINATIONS = 64
_COSTLY = 8  # In the steps of `Deferred.cost`.
_CHEAP = {operator.add, operator.sub, operator.mul, operator.neg, operator.and_, operator.or_, np.maximum, np.minimum}
_EXACT = (operator.add, operator.sub, operator.mul)

# The functions that join a loop around them.
CHAINED = frozenset(FORMULAS.keys() - LIBRARY_MATH.keys() | {np.where, operator.pow, *VECTORISED})


def _formula(op: Op) -> Formula:
    if LIBRARY_MATH.get(op.target) is np.power and (power := power_formula(op.args[-1], bool(ndim(op.result)))):
        return power
    is_vector = ndim(op.result) and dtype_of(op) == DOUBLE
    return (VECTORISED.get(op.target) if is_vector else None) or FORMULAS[op.target]


def _combinations(operands: Sequence[object]) -> list[tuple[Kind, ...]]:
    options = [sorted(type_of(operand).kinds, key=str) for operand in operands]
    if math.prod(map(len, options)) > _MOST_COMBINATIONS:
        raise Unsupported("operands of too many types")
    return list(itertools.product(*options))


@functools.cache
def _promoted(kinds: tuple[Kind, ...]) -> DType:
    return np.result_type(*[class_of(k)(0) if k.holder is Holder.PYTHON else k.dtype for k in kinds])


@functools.cache
def _tag_rule(outcomes: frozenset[tuple[int, int]]) -> tuple[int, int]:
    """The bits that a result takes from the union of its operands' tags, and those that it always has."""
    for fixed, mask in itertools.product(range(32), reversed(range(32))):
        if all(union & mask | fixed == tag for union, tag in outcomes):
            return mask, fixed
    raise Unsupported("a result whose type depends on more than its operands' types")


def _tag(w: Writer, op: Op) -> Expr:
    if len(options := classes(op.result.type)) == 1:
        return only_tag(op.result.type)
    outcomes = set()
    for kinds in _combinations(op.args):
        args = tuple(Value(Numeric(0, frozenset({k}))) if type(x) is Value else x for x, k in zip(op.args, kinds))
        union = functools.reduce(operator.or_, [TAGS[class_of(kind)] for kind in kinds])
        outcomes |= {(union, tag) for tag in classes(inference.result_type(op.target, args, {}))}
    if not options.keys() >= {tag for _, tag in outcomes}:
        raise Unsupported("a result of another type than was inferred")
    mask, fixed = _tag_rule(frozenset(outcomes))
    tag = _union([w.scalar(operand) for operand in op.args])
    return w.code.let("tag", tag if (mask, fixed) == (31, 0) else tag & mask | fixed)


def _union(numbers: Sequence[Scalar]) -> Expr:
    return functools.reduce(operator.or_, [number.tag for number in numbers])


class _Applier:
    """Spells an operation on numbers. It computes in `dtype`, where Python might use any of `dtypes`."""

    def __init__(self, w: Writer, op: Op, formula: Formula) -> None:
        self.w, combinations = w, _combinations(op.args)
        results = {kind.dtype for kind in numeric(op.result).kinds}
        self.dtypes = set(map(_promoted, combinations)) if formula.is_test else results
        wide = set(map(held_as, self.dtypes))
        self.dtype: DType = wide.pop() if len(wide) == 1 else COMPLEX if COMPLEX in wide else DOUBLE
        spellings = {"f": formula.real, "i": formula.integer, "b": formula.boolean, "c": formula.complex}
        self.spelling: Spelling | None = spellings.get(self.dtype.kind)
        is_python = any(all(kind.holder is Holder.PYTHON for kind in kinds) for kinds in combinations)
        if self.dtype.kind == "f" and is_python:
            self.spelling = formula.python or self.spelling
        # Python's complex numbers raise on overflow, and a real one that is held as complex could get a NaN part.
        self.is_checked = self.dtype == COMPLEX and (is_python or len(self.dtypes) > 1)
        self.narrow = min(results, key=lambda each: each.itemsize) if storage(op.result.type) == INT else INT
        is_too_narrow = len(results) > 1 and not results <= {np.dtype(np.int32), INT, SINGLE, DOUBLE, COMPLEX}
        if len(op.args) != formula.arity or is_too_narrow:
            self.spelling = None

    def __call__(self, *numbers: Expr) -> Expr:
        assert self.spelling is not None
        w = self.w
        dtype = self.narrow if self.dtype == INT else self.dtype  # NumPy raises if a Python integer does not fit.
        result = self.spelling(w.code, *[w.converted(number, dtype) for number in numbers])
        if self.is_checked and result.dtype != BOOL:
            return finite(w.code, result)
        return w.converted(result, self.narrow) if result.dtype == INT else result


def _elementwise(w: Writer, op: Op, *operands: object) -> Lowered:
    if not all(is_numeric(operand) and ndim(operand) <= ndim(op.result) for operand in operands):
        raise Unsupported("an operand that is not a number or an array")
    formula = _formula(op)
    applier = _Applier(w, op, formula)
    is_library = op.target in LIBRARY_MATH and formula is FORMULAS[op.target] and applier.dtype.kind in "fc"
    if applier.spelling is None:
        if applier.dtype == COMPLEX and (is_library or isinstance(op.target, np.ufunc)):
            return any_ufunc(w, op, *operands)
        raise Unsupported(f"this operation on {applier.dtype}")
    if op.target is operator.truediv and applier.dtypes == {DOUBLE} and _is_worth_inverting(w, op):
        return _times_reciprocal(w, op, *operands)
    if not ndim(op.result):
        return _of_numbers(w, op, applier)
    if len(applier.dtypes) > 1 and SINGLE in applier.dtypes:
        raise Unsupported("a comparison whose precision depends on the path taken")
    arrays = w.broadcast(operands)
    if is_library and (known(product(arrays[0].shape)) or SHORT + 1) > SHORT:
        return _by_numpy(w, op, LIBRARY_MATH[op.target], arrays)
    is_cheap = op.target in _CHEAP or formula.is_test or (op.target is operator.pow and op.args[1] == 2)
    return w.mapped(dtype_of(op), arrays, applier, 1 if is_cheap else _COSTLY)


HANDLERS.update(dict.fromkeys(FORMULAS, _elementwise))


def _is_worth_inverting(w: Writer, op: Op) -> bool:
    """Whether a derivative divides many numbers by one."""
    divisor = op.args[1]
    if not op.is_slope or Assumption.RECIPROCALS not in w.assumed or ndim(divisor):
        return False
    depth = w.code.depth_of([w.scalar(divisor).expr])
    return bool(ndim(op.result)) or bool(w.loops and depth <= w.loops[-1].depth)


def _times_reciprocal(w: Writer, op: Op, dividend: object, divisor: object) -> Lowered:
    number, code = cast(w.scalar(divisor).expr, DOUBLE), w.code
    code.assume(~(apply("abs", number) < 1e-300) & ~(apply("abs", number) > 1e300), Assumption.RECIPROCALS)
    reciprocal = code.let("reciprocal", number.like(1) / number)
    if ndim(dividend):
        return w.mapped(DOUBLE, [w.array(dividend)], lambda x: cast(x, DOUBLE) * reciprocal)
    return Scalar(cast(w.scalar(dividend).expr, DOUBLE) * reciprocal, _tag(w, op))


def _of_numbers(w: Writer, op: Op, applier: _Applier) -> Scalar:
    numbers, dtype = [w.scalar(operand) for operand in op.args], storage(op.result.type)
    exprs = [number.expr for number in numbers]
    if op.target in (operator.pow, pow) and dtype == DOUBLE and all(type_of(x) == types.INT for x in op.args):
        tag = cast(exprs[1] < 0, INT)  # A power of Python's integers is a float if the exponent is negative.
        return Scalar(exactly(w.code, finite(w.code, apply("pow", *[cast(x, DOUBLE) for x in exprs])), tag), tag)
    tag = _tag(w, op)
    if op.target in COMPARISONS and applier.dtype != INT:  # Python compares an integer with a float exactly.
        for number in numbers:
            if number.expr.dtype == INT and number.bits > 53:
                w.code.require((number.expr >= -(2**53)) & (number.expr <= 2**53))
    if op.target in _EXACT and applier.dtypes == {INT}:
        a, b = (number.bits for number in numbers)
        if (bits := a + b if op.target is operator.mul else max(a, b) + 1) <= 62:
            return Scalar(op.target(*[cast(expr, INT) for expr in exprs]), tag, bits)
    if SINGLE in applier.dtypes and len(applier.dtypes) > 1:
        result = applier(*[_narrowed(cast(expr, DOUBLE), _union(numbers)) for expr in exprs])
        result = _narrowed(result, tag) if result.dtype == DOUBLE else result
    else:
        result = applier(*exprs)
    result = cast(result, dtype)
    return Scalar(
        exactly(w.code, result, tag) if dtype.kind in "fc" and numeric(op.result).may_be("iu") else result, tag
    )


def _narrowed(x: Expr, tag: Expr) -> Expr:
    """Rounded to single precision if the tag says so."""
    return select(tag.equals(TAGS[np.float32]), cast(cast(x, SINGLE), DOUBLE), x)


def exactly(code: Code, x: Expr, tag: Expr) -> Expr:
    """For an integer that is held in a float, because on another path it is one."""
    is_float, x = (tag & FLOATING).differs(0), code.let("t", x)
    size = apply("abs", cast(x, DOUBLE))
    code.require(is_float | ((size < 2.0**53) & ((tag & NARROW).equals(0) | (size < 2.0**31))))
    return select(is_float, x, x + 0.0)


def as_type(code: Code, number: Scalar, kind: types.Type | None) -> Expr:
    """A number as a variable of a wider type holds it."""
    expr = cast(number.expr, storage(kind))
    is_mixed = expr.dtype.kind in "fc" and number.expr.dtype == INT and number.bits > 52
    return exactly(code, expr, ZERO) if is_mixed else expr


def _by_numpy(w: Writer, op: Op, ufunc: np.ufunc, arrays: Sequence[Array]) -> Stored:
    dtype, shape = dtype_of(op), arrays[0].shape
    sources = [w.dense(array, dtype) for array in arrays]
    result = w.home(op.result, shape) if shape else w.allocate((), dtype)
    run_loop(w, ufunc, sources, [result], [product(shape)], [const(1)] * (len(sources) + 1))
    return result


def any_ufunc(w: Writer, op: Op, *operands: object) -> Lowered:
    """One with no formula here, such as SciPy's special functions, by its own loop."""
    ufunc, kind = LIBRARY_MATH.get(op.target, op.target), numeric(op.results[0])
    is_plain = ufunc.signature is None and (ufunc.nin, ufunc.nout) == (len(operands), 1)
    if not is_plain or not all(map(is_numeric, operands)) or len(kind.kinds) > 1 or kind.is_python:
        raise Unsupported(public_name(ufunc))
    for kinds in _combinations(operands):
        given = [class_of(k) if k.holder is Holder.PYTHON and k.dtype != BOOL else k.dtype for k in kinds]
        if not kind.is_always("fc") or set(ufunc.resolve_dtypes((*given, None))) != {kind.dtype}:
            raise Unsupported(f"{public_name(ufunc)} of these types")
    result = _by_numpy(w, op, ufunc, w.broadcast(operands))
    return result if result.shape else scalar_result(op, w.at(result, ()))


def scalar_result(op: Op, expr: Expr, bits: int = 63) -> Scalar:
    return Scalar(cast(expr, storage(op.results[0].type)), only_tag(op.results[0].type), bits)


@translates(math.log)
def _logarithm(w: Writer, op: Op, x: object, base: object = None) -> Lowered:
    if base is None:
        return _elementwise(w, op, x)
    top, bottom = (finite(w.code, apply("log", w.converted(w.scalar(each).expr, DOUBLE))) for each in (x, base))
    return scalar_result(op, top / nonzero(w.code, bottom))


@translates(divmod)
def _divmod(w: Writer, op: Op, a: object, b: object) -> list[Scalar]:
    if not type_of(a) == type_of(b) == types.INT:
        raise Unsupported("divmod of anything but Python's integers")
    spellings = (FORMULAS[target].integer for target in (operator.floordiv, operator.mod))
    return [Scalar(spelling(w.code, w.scalar(a).expr, w.scalar(b).expr)) for spelling in spellings if spelling]


@translates(min, max)
def _extreme(w: Writer, op: Op, first: object, second: object, *others: object) -> Scalar:
    kind, dtype, code = numeric(op.result), storage(op.result.type), w.code
    numbers = [w.scalar(operand) for operand in op.args]
    kinds = {each for operand in op.args for each in type_of(operand).kinds}
    if not kinds <= kind.kinds or dtype.kind in "bc" or (dtype != SINGLE and any(k.dtype == SINGLE for k in kinds)):
        raise Unsupported("the least or greatest of numbers of these types")
    best, tag = as_type(code, numbers[0], kind), numbers[0].tag
    for number in numbers[1:]:
        expr = as_type(code, number, kind)
        wins = code.let("wins", expr < best if op.target is min else expr > best)
        best = apply(op.target.__name__, best, expr) if dtype == INT else code.let("best", select(wins, expr, best))
        tag = select(wins, number.tag, tag)
    return Scalar(best, tag, max(number.bits for number in numbers))


def _pointwise(w: Writer, op: Op, operands: Sequence[object], function: Callable[..., Expr]) -> Lowered:
    if len(classes(op.result.type)) > 1:
        raise Unsupported(f"a result of type {op.result.type}")
    if not ndim(op.result):
        return scalar_result(op, function(*[w.scalar(operand).expr for operand in operands]))
    return w.mapped(dtype_of(op), w.broadcast(operands), function, len(operands) - 1)


@translates(np.where)
def _where(w: Writer, op: Op, condition: object, x: object, y: object) -> Lowered:
    dtype = dtype_of(op)
    return _pointwise(
        w, op, op.args, lambda c, a, b: select(cast(c, BOOL), w.converted(a, dtype), w.converted(b, dtype))
    )


@translates(np.clip, np.ndarray.clip)
def _clip(w: Writer, op: Op, a: object, low: object, high: object, /) -> Lowered:
    if (dtype := dtype_of(op)).kind not in "if":
        raise Unsupported(f"clipping of {dtype}")

    def clipped(*numbers: Expr) -> Expr:
        x, least, greatest = (w.converted(number, dtype) for number in numbers)
        return apply("min", apply("max", x, least), greatest)

    return _pointwise(w, op, op.args, clipped)


@translates(np.copy, np.ndarray.copy)
def copied(w: Writer, op: Op, a: object) -> Lowered:
    return _pointwise(w, op, [a], lambda x: w.converted(x, dtype_of(op)))


@translates(np.ndarray.astype)
def _astype(w: Writer, op: Op, a: object, dtype: object) -> Lowered:
    return copied(w, op, a)


@translates(np.real, np.imag)
def _part(w: Writer, op: Op, z: object) -> Lowered:
    is_real = op.target is np.real
    if storage(type_of(z)) != COMPLEX:
        if not is_real:
            raise Unsupported("the imaginary part of a real number")
        return w.stored(z) if ndim(z) else w.scalar(z)
    if not ndim(z):
        part = apply(op.target.__name__, w.scalar(z).expr)
        return Scalar(cast(part, storage(op.result.type)), _tag(w, op))
    array = w.stored(z)
    whole = array.buffer
    parts = Buffer(whole.name, DOUBLE, whole.shape, strides=[step * 2 for step in whole.steps], origin=whole)
    w.code.add(Bind(parts, apply("advance", whole, const(0 if is_real else DOUBLE.itemsize))))
    return replace(array, buffer=parts)
