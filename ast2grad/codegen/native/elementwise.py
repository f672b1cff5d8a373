"""Arithmetic, comparisons and mathematical functions, of numbers and of arrays."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ... import runtime
from ...ir import inference, types
from ...ir.nodes import Op, Value, is_numeric, ndim, type_of
from ...ir.types import Holder, Kind, Numeric
from ...support.origin import public_name
from .code import packed
from .values import (
    BOOL,
    DOUBLE,
    INT,
    SINGLE,
    TAGS,
    Array,
    Deferred,
    Indices,
    Scalar,
    Stored,
    Unsupported,
    class_of,
    classes,
    literal,
    storage,
    widened,
)
from .writer import HANDLERS, Writer, translates

_MOST_COMBINATIONS = 64


class Formula(NamedTuple):
    """Templates by the dtype of the operands. `python` is for Python's floats, which raise where NumPy's do not."""

    real: str = ""
    integer: str = ""
    boolean: str = ""
    python: str = ""
    is_test: bool = False  # The operands are promoted among themselves, rather than to the result's dtype.


def _same(template: str, is_test: bool = False) -> Formula:
    return Formula(template, template, template, is_test=is_test)


_FORMULAS: dict[Any, Formula] = {
    target: formula
    for targets, formula in [
        ((operator.add, np.add), Formula("({0} + {1})", "nk.checked_add({0}, {1})", "({0} | {1})")),
        ((operator.sub, np.subtract), Formula("({0} - {1})", "nk.checked_sub({0}, {1})")),
        ((operator.mul, np.multiply), Formula("({0} * {1})", "nk.checked_mul({0}, {1})", "({0} & {1})")),
        ((operator.truediv, np.divide), Formula("({0} / {1})", python="({0} / nk.nonzero({1}))")),
        (
            (operator.floordiv, np.floor_divide),
            Formula("({0} // nk.nonzero({1}))", "({0} // nk.checked_divisor({0}, {1}))"),
        ),
        ((operator.mod, np.remainder), Formula("({0} % nk.nonzero({1}))", "({0} % nk.checked_divisor({0}, {1}))")),
        (
            (operator.pow, pow, np.power),
            Formula("math.pow({0}, {1})", "nk.checked_power({0}, {1})", python="nk.finite(math.pow({0}, {1}))"),
        ),
        ((operator.neg, np.negative), Formula("(-{0})", "nk.checked_sub(0, {0})")),
        ((operator.pos, np.positive, np.conjugate, float, np.float64, np.float32), Formula("{0}", "{0}")),
        ((int, np.int64, math.trunc), Formula(integer="{0}")),
        ((bool, np.bool_, operator.truth), Formula(boolean="{0}")),
        ((abs, operator.abs, np.absolute, np.fabs, math.fabs), Formula("abs({0})", "max({0}, nk.checked_sub(0, {0}))")),
        ((np.square,), Formula("nk.square({0})", "nk.checked_power({0}, 2)")),
        ((np.reciprocal,), Formula("({one} / {0})")),
        ((np.maximum,), Formula("nk.maximum({0}, {1})", "max({0}, {1})", "({0} | {1})")),
        ((np.minimum,), Formula("nk.minimum({0}, {1})", "min({0}, {1})", "({0} & {1})")),
        ((np.fmax,), Formula("nk.fmax({0}, {1})", "max({0}, {1})")),
        ((np.fmin,), Formula("nk.fmin({0}, {1})", "min({0}, {1})")),
        ((np.heaviside,), Formula("nk.where({0} == 0, {1}, nk.maximum(np.sign({0}), {one} - {one}))")),
        ((np.round, np.around, np.ndarray.round), Formula("np.rint({0})", "{0}")),
        ((operator.lshift, np.left_shift), Formula(integer="nk.checked_mul({0}, 1 << nk.checked_shift({1}))")),
        ((operator.rshift, np.right_shift), Formula(integer="({0} >> nk.checked_shift({1}))")),
        ((np.sign,), Formula("np.sign({0})", "np.sign({0})")),
        ((np.copysign, math.copysign), Formula("math.copysign({0}, {1})")),
        ((operator.and_, np.bitwise_and), Formula("", "({0} & {1})", "({0} & {1})")),
        ((operator.or_, np.bitwise_or), Formula("", "({0} | {1})", "({0} | {1})")),
        ((operator.xor, np.bitwise_xor), Formula("", "({0} ^ {1})", "({0} ^ {1})")),
        ((operator.invert, np.invert), Formula("", "(~{0})", "({0} ^ True)")),
        ((operator.not_, np.logical_not), Formula(boolean="({0} ^ True)")),
        ((np.logical_and,), Formula(boolean="({0} & {1})")),
        ((np.logical_or,), Formula(boolean="({0} | {1})")),
        ((operator.lt, np.less), _same("({0} < {1})", True)),
        ((operator.le, np.less_equal), _same("({0} <= {1})", True)),
        ((operator.gt, np.greater), _same("({0} > {1})", True)),
        ((operator.ge, np.greater_equal), _same("({0} >= {1})", True)),
        ((operator.eq, np.equal), _same("({0} == {1})", True)),
        ((operator.ne, np.not_equal), _same("({0} != {1})", True)),
        ((np.isnan, math.isnan), Formula("math.isnan({0})", is_test=True)),
        ((np.isinf, math.isinf), Formula("math.isinf({0})", is_test=True)),
        ((np.isfinite, math.isfinite), Formula("math.isfinite({0})", is_test=True)),
        ((math.floor,), Formula("nk.checked_int(np.floor({0}))", "{0}", is_test=True)),
        ((math.ceil,), Formula("nk.checked_int(np.ceil({0}))", "{0}", is_test=True)),
        ((round,), Formula("nk.checked_int(np.rint({0}))", "{0}", is_test=True)),
        ((runtime.gap,), Formula("nk.where({0} == {1}, {one} - {one}, {0} - {1})")),
        ((runtime.logistic,), Formula("({one} / ({one} + np.exp(-{0})))")),
        ((runtime.one_less_square,), Formula("(({one} - {0}) * ({one} + {0}))")),
        (
            (runtime.angle_slope,),
            Formula("nk.where({0} == 0, {0}, {one} / ({0} + nk.times({1}, nk.over({1}, {0}))))"),
        ),
        ((runtime.cosine,), Formula("nk.where(math.isinf({0}), np.sign({0}), nk.over({0}, {2}))")),
        ((runtime.is_kink,), Formula("({0} == 0)", is_test=True)),
        ((runtime.substitute, runtime.undefined_if), Formula("nk.where(True, {0}, {1})")),
        ((runtime.times,), Formula("nk.times({0}, {1})", "nk.checked_mul({0}, {1})")),
        ((runtime.over,), Formula("nk.over({0}, {1})", python="nk.over({0}, nk.nonzero({1}))")),
        ((runtime.over_pole,), Formula("nk.over({0}, {1})", python="nk.over({0}, {1} + 0.0)")),
        (
            (runtime.power_slope,),
            Formula(
                "nk.times({1}, math.pow({0}, {1} - {one}))",
                python="nk.times({1}, nk.finite(math.pow({0}, {1} - {one})))",
            ),
        ),
    ]
    for target in targets
}
_FORMULAS |= {
    f: Formula(f"np.{f.__name__}({{0}})")
    for f in (np.sqrt, np.deg2rad, np.rad2deg, np.radians, np.degrees, np.floor, np.ceil, np.trunc, np.rint)
}

# On arrays these are left to NumPy's vector loops, which are several times quicker than the C library.
_VECTOR_MATH = "exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh"
_VECTOR: dict[Any, Any] = {f: f for f in map(vars(np).get, f"{_VECTOR_MATH} arctanh arctan2 hypot logaddexp".split())}
_FORMULAS |= {f: Formula(f"np.{f.__name__}({'{0}, {1}' if f.nin == 2 else '{0}'})") for f in _VECTOR}
_VECTOR |= dict.fromkeys((operator.pow, pow, np.power), np.power)
_MATH = f"{_VECTOR_MATH.replace('arc', 'a').replace(' exp2', '')} atanh sqrt erf erfc degrees radians atan2 hypot pow"
for _name in _MATH.split():
    _operands = "{0}, {1}" if _name in ("atan2", "hypot", "pow") else "{0}"
    _FORMULAS[getattr(math, _name)] = Formula(f"nk.finite(math.{_name}({_operands}))")

_POWERS = {1: "{0}", 2: "nk.square({0})", 3: "nk.cube({0})", 4: "nk.square(nk.square({0}))", -1: "({one} / {0})"}
_EXACT = {operator.add: "+", operator.sub: "-", operator.mul: "*"}
_FUSED_MATH = (np.exp, np.tanh)  # These have forms that vectorise inside a loop.
CHAINED = frozenset(_FORMULAS.keys() - _VECTOR.keys() | {np.where, operator.pow, *_FUSED_MATH})


def _formula(op: Op) -> Formula:
    formula, last = _FORMULAS[op.target], op.args[-1]
    if _VECTOR.get(op.target) is np.power and type(last) in (int, float) and last in _POWERS:
        integer = "nk.checked_mul({0}, {0})" if last == 2 else formula.integer
        return formula._replace(real=_POWERS[last], integer=integer, python=f"nk.finite({_POWERS[last]})")
    if op.target in _FUSED_MATH and ndim(op.result) and op.result.type.dtype == DOUBLE:
        return Formula(f"nk.{op.target.__name__}({{0}})")
    if op.target is runtime.logistic and ndim(op.result) and op.result.type.dtype == DOUBLE:
        return Formula(formula.real.replace("np.exp", "nk.exp"))
    if op.target in (operator.truediv, runtime.over) and type(last) is not Value and last != 0:
        return formula._replace(python="")
    return formula


def _combinations(operands: Sequence[Any]) -> list[tuple[Kind, ...]]:
    options = [sorted(type_of(operand).kinds, key=str) for operand in operands]
    if math.prod(map(len, options)) > _MOST_COMBINATIONS:
        raise Unsupported("operands of too many types")
    return list(itertools.product(*options))


@functools.cache
def _promoted(kinds: tuple[Kind, ...]) -> np.dtype[Any]:
    return np.result_type(*[class_of(k)(0) if k.holder is Holder.PYTHON else k.dtype for k in kinds])


def _union(tags: Sequence[str]) -> str:
    return f"({' | '.join(dict.fromkeys(tags))})"


def _tag(w: Writer, op: Op) -> str:
    """The result's tag, as some bits of the union of the operands' and some fixed ones."""
    if len(options := classes(op.result.type)) == 1:
        return str(*options)
    outcomes = set()
    for kinds in _combinations(op.args):
        args = tuple(Value(Numeric(0, frozenset({k}))) if type(x) is Value else x for x, k in zip(op.args, kinds))
        union = functools.reduce(operator.or_, [TAGS[class_of(kind)] for kind in kinds])
        outcomes |= {(union, tag) for tag in classes(inference.result_type(op.target, args, {}))}
    tags = _union([w.get(x).tag for x in op.args])
    for fixed, mask in itertools.product(range(8), (15, 7, 3, 2, 1, 0)):
        if all(union & mask | fixed == tag and tag in options for union, tag in outcomes):
            return w.code.let("tag", tags if (fixed, mask) == (0, 15) else f"({tags} & {mask} | {fixed})")
    raise Unsupported("a result whose type depends on more than its operands' types")


def _applier(op: Op, formula: Formula) -> tuple[Callable[[Sequence[Scalar]], str], set[np.dtype[Any]]]:
    """What spells the operation on numbers, and the dtypes that Python might compute it in."""
    combinations = _combinations(op.args)
    dtypes = set(map(_promoted, combinations)) if formula.is_test else {k.dtype for k in op.result.type.kinds}
    wide = set(map(widened, dtypes))
    dtype = wide.pop() if len(wide) == 1 else DOUBLE
    template = {"f": formula.real, "i": formula.integer, "b": formula.boolean}.get(dtype.kind)
    if dtype.kind == "f" and any(all(kind.holder is Holder.PYTHON for kind in kinds) for kinds in combinations):
        template = formula.python or template
    if not formula.is_test and dtypes - {BOOL, INT, SINGLE, DOUBLE}:
        template = (template and dtypes <= {np.dtype(np.int32), INT} and f"nk.checked_int32({template})") or ""
    spelt = formula.real or formula.integer or formula.boolean
    arity = 3 if "{2}" in spelt else 2 if "{1}" in spelt else 1
    if not template or len(op.args) != (2 if _VECTOR.get(op.target) is np.power else arity):
        raise Unsupported(f"this operation on {dtype}")
    one = "np.float32(1.0)" if dtype == SINGLE else "1.0"
    return lambda numbers: template.format(*[number.cast(dtype) for number in numbers], one=one), dtypes


def _elementwise(w: Writer, op: Op, *operands: Any) -> Any:
    if not all(is_numeric(operand) and ndim(operand) <= ndim(op.result) for operand in operands):
        raise Unsupported("an operand that is not a number or an array")
    formula = _formula(op)
    apply, dtypes = _applier(op, formula)
    dtype = storage(op.result.type)
    if ndim(op.result):
        if len(dtypes) > 1 and SINGLE in dtypes:
            raise Unsupported("a comparison whose precision depends on the path taken")
        shape, arrays = broadcast(w, operands)
        if op.target in _VECTOR and formula is _FORMULAS[op.target] and dtype.kind == "f":
            return _by_numpy(w, op, _VECTOR[op.target], shape, arrays)
        return mapped(op.result.type.dtype, shape, arrays, lambda *numbers: Scalar(apply(numbers), dtype))
    numbers = [w.get(operand) for operand in operands]
    if op.target in (operator.pow, pow) and dtype == DOUBLE and all(type_of(x) == types.INT for x in operands):
        return _integer_power(w, op)
    tag = _tag(w, op)
    if op.target in _EXACT and dtypes == {INT} and (exact := _without_overflow(op, *numbers)):
        return replace(exact, tag=tag)
    if SINGLE in dtypes and len(dtypes) > 1:
        union = _union([number.tag for number in numbers])
        numbers = [Scalar(f"nk.narrowed({number.cast(DOUBLE)}, {union})", DOUBLE) for number in numbers]
        text = apply(numbers) if formula.is_test else f"nk.narrowed({apply(numbers)}, {tag})"
    else:
        text = apply(numbers)
    is_mixed = dtype == DOUBLE and op.result.type.may_be("iu")
    return Scalar(f"nk.checked_exact({text}, {tag})" if is_mixed else text, dtype, tag)


HANDLERS.update(dict.fromkeys(_FORMULAS, _elementwise))


def _integer_power(w: Writer, op: Op) -> Scalar:
    """A power of Python's integers is a float if the exponent is negative."""
    base, exponent = map(w.scalar, op.args)
    tag = w.code.let("tag", f"np.int64({exponent.text} < 0)")
    power = f"nk.finite(math.pow({base.cast(DOUBLE)}, {exponent.cast(DOUBLE)}))"
    return Scalar(f"nk.checked_exact({power}, {tag})", DOUBLE, tag)


def _without_overflow(op: Op, a: Scalar, b: Scalar) -> Scalar | None:
    bits = a.bits + b.bits if op.target is operator.mul else max(a.bits, b.bits) + 1
    if bits > 62:
        return None
    if a.value is not None and b.value is not None:
        return literal(op.target(int(a.value), int(b.value)))
    counter, (first, second) = None, (b, a) if op.target is operator.add and b.counter else (a, b)
    if first.counter and second.value is not None and op.target is not operator.mul:
        counter = first.counter[0], op.target(first.counter[1], int(second.value))
    return Scalar(f"({a.cast(INT)} {_EXACT[op.target]} {b.cast(INT)})", INT, bits=bits, counter=counter)


def broadcast(w: Writer, operands: Sequence[Any]) -> tuple[tuple[str, ...], list[Array]]:
    shape = w.common_shape([w.array(operand) for operand in operands])
    return shape, [spread(w, operand, shape) for operand in operands]


def spread(w: Writer, operand: Any, shape: Sequence[str]) -> Array:
    """An operand broadcast to `shape`. What is sure to be read many times is computed once."""
    own = w.array(operand).shape
    if own and (len(own) < len(shape) or own.count("1") > list(shape).count("1")):
        w.stored(operand)
    return w.stretched(w.array(operand), shape)


def mapped(dtype: Any, shape: Sequence[str], arrays: Sequence[Array], function: Callable[..., Scalar]) -> Deferred:
    def element(indices: Indices) -> Scalar:
        return function(*[array.element(indices) for array in arrays])

    reads = tuple(dict.fromkeys(read for array in arrays for read in array.reads))
    return Deferred(dtype, tuple(shape), element, reads, all(array.is_dense for array in arrays))


def _by_numpy(w: Writer, op: Op, ufunc: np.ufunc, shape: tuple[str, ...], arrays: list[Array]) -> Stored:
    dtype = op.result.type.dtype
    sources = [
        x if isinstance(x, Stored) and x.is_dense and x.dtype == dtype else w.copy(x, dtype=dtype) for x in arrays
    ]
    result = w.home(op.result, shape) if shape else w.allocate((), dtype)
    addresses = packed([f"nk.address({array.pointer})" for array in (*sources, result)])
    strides = packed([str(dtype.itemsize)] * (len(sources) + 1))
    loop = w.inner_loop(ufunc, dtype)
    w.code.line(f"nk.require(nk.run_loop({loop}, {addresses}, ({w.size(shape)},), {strides}) == 0)")
    return result


def any_ufunc(w: Writer, op: Op, *operands: Any) -> Any:
    """One with no formula here, such as SciPy's special functions, by its own loop for floats."""
    ufunc, kind = op.target, op.results[0].type
    is_plain = (
        ufunc.signature is None and (ufunc.nin, ufunc.nout) == (len(operands), 1) and all(map(is_numeric, operands))
    )
    if not is_plain or len(kind.kinds) > 1 or not kind.is_always("f"):
        raise Unsupported(public_name(ufunc))
    for kinds in _combinations(operands):
        given = [class_of(k) if k.holder is Holder.PYTHON and k.dtype != BOOL else k.dtype for k in kinds]
        if set(ufunc.resolve_dtypes((*given, None))) != {kind.dtype}:
            raise Unsupported(f"{public_name(ufunc)} of these types")
    result = _by_numpy(w, op, ufunc, *broadcast(w, operands))
    return result if result.shape else Scalar(w.code.assign("t", result.place(())), kind.dtype, str(*classes(kind)))


@translates(math.log)
def _logarithm(w: Writer, op: Op, x: Any, base: Any = None) -> Any:
    if base is None:
        return _elementwise(w, op, x)
    top, bottom = (f"nk.finite(math.log({w.scalar(operand).cast(DOUBLE)}))" for operand in (x, base))
    return Scalar(f"({top} / nk.nonzero({bottom}))", DOUBLE, str(TAGS[float]))


@translates(divmod)
def _divmod(w: Writer, op: Op, a: Any, b: Any) -> list[Scalar]:
    if not type_of(a) == type_of(b) == types.INT:
        raise Unsupported("divmod of anything but Python's integers")
    n, divisor = (w.scalar(operand).text for operand in (a, b))
    return [Scalar(f"({n} {symbol} nk.checked_divisor({n}, {divisor}))", INT) for symbol in ("//", "%")]


def as_type(number: Scalar, kind: Numeric) -> str:
    """A number as a variable of a wider type holds it."""
    dtype = storage(kind)
    is_mixed = dtype == DOUBLE and number.dtype == INT and number.bits > 52
    return f"nk.checked_exact({number.cast(dtype)}, 0)" if is_mixed else number.cast(dtype)


@translates(min, max)
def _extreme(w: Writer, op: Op, first: Any, second: Any, *others: Any) -> Scalar:
    kind, dtype = op.result.type, storage(op.result.type)
    numbers = [w.scalar(operand) for operand in (first, second, *others)]
    kinds = {each for operand in op.args for each in type_of(operand).kinds}
    if not kinds <= kind.kinds or (dtype != SINGLE and any(each.dtype == SINGLE for each in kinds)):
        raise Unsupported("the least or greatest of numbers of these types")
    best, tag = as_type(numbers[0], kind), numbers[0].tag
    for number in numbers[1:]:
        text = as_type(number, kind)
        wins = w.code.let("wins", f"({text} {'<' if op.target is min else '>'} {best})")
        best = w.code.let("best", f"nk.where({wins}, {text}, {best})")
        tag = tag if tag == number.tag else w.code.let("tag", f"nk.where({wins}, {number.tag}, {tag})")
    return Scalar(best, dtype, tag, max(number.bits for number in numbers))


def _pointwise(w: Writer, op: Op, operands: Sequence[Any], function: Callable[..., str]) -> Any:
    dtype = storage(op.result.type)
    if len(tags := classes(op.result.type)) > 1 or op.result.type.dtype != dtype:
        raise Unsupported(f"a result of type {op.result.type}")
    if not ndim(op.result):
        return Scalar(function(*map(w.get, operands)), dtype, str(*tags))
    return mapped(dtype, *broadcast(w, operands), lambda *numbers: Scalar(function(*numbers), dtype))


@translates(np.where)
def _where(w: Writer, op: Op, condition: Any, x: Any, y: Any) -> Any:
    dtype = storage(op.result.type)
    return _pointwise(w, op, op.args, lambda c, a, b: f"nk.where({c.cast(BOOL)}, {a.cast(dtype)}, {b.cast(dtype)})")


@translates(np.clip, np.ndarray.clip)
def _clip(w: Writer, op: Op, a: Any, low: Any, high: Any, /) -> Any:
    dtype = storage(op.result.type)
    template = "nk.minimum(nk.maximum({}, {}), {})" if dtype.kind == "f" else "min(max({}, {}), {})"
    return _pointwise(w, op, op.args, lambda *numbers: template.format(*[x.cast(dtype) for x in numbers]))


@translates(np.copy, np.ndarray.copy)
def copied(w: Writer, op: Op, a: Any) -> Any:
    dtype = storage(op.result.type)
    return _pointwise(w, op, [a], lambda x: x.cast(dtype))


@translates(np.ndarray.astype)
def _astype(w: Writer, op: Op, a: Any, dtype: Any) -> Any:
    return copied(w, op, a)
