"""Expressions. They read no memory and cannot fail, so one may be evaluated wherever its variables are defined.

Equal expressions are one object. Sums and products of integers are kept as polynomials in a normal form, which is how
lengths and subscripts are compared.
"""

from __future__ import annotations

import itertools
import math
import operator
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[np.generic]
Number: TypeAlias = bool | int | float | complex

BOOL: DType = np.dtype(bool)
INT: DType = np.dtype(np.int64)
SINGLE: DType = np.dtype(np.float32)
DOUBLE: DType = np.dtype(np.float64)
COMPLEX: DType = np.dtype(np.complex128)
ADDRESS: DType = np.dtype(np.uint64)

# The functions of the C library, under its names.
_TRIGONOMETRY = [f"{inverse}{name}{h}" for inverse in ("", "a") for name in ("sin", "cos", "tan") for h in ("", "h")]
_EXPONENTIALS = ["exp", "exp2", "expm1", "log", "log2", "log10", "log1p"]
ELEMENTARY = (*_TRIGONOMETRY, *_EXPONENTIALS)
UNARY_MATH = frozenset({*ELEMENTARY, "sqrt", "erf", "erfc", "floor", "ceil", "trunc", "rint"})
BINARY_MATH = frozenset({"pow", "atan2", "hypot", "fmod", "copysign"})
# Forms of float64 functions that have no branch and no call, so that a loop around them vectorises.
VECTOR_MATH = frozenset({"vector_exp", "vector_log", "vector_tanh"})
TESTS = frozenset({"lt", "le", "eq", "ne", "within", "sum_fits", "difference_fits", "product_fits"})

# For each operator: how many operands it has, and the kinds of dtype that the last of them may be.
OPERATORS: dict[str, tuple[int, str]] = {
    **dict.fromkeys(UNARY_MATH | VECTOR_MATH | {"bits"}, (1, "f")),
    **dict.fromkeys(BINARY_MATH, (2, "f")),
    **dict.fromkeys(("add", "sub", "mul", "div"), (2, "fc")),
    **dict.fromkeys(("times", "over"), (2, "fc")),  # As in `runtime.products`.
    **dict.fromkeys(("floordiv", "mod", "max", "min"), (2, "if")),  # A NaN wins, and dividing by zero gives anything.
    **dict.fromkeys(("and", "or", "xor"), (2, "bi")),
    **dict.fromkeys(("quotient", "shift_left", "shift_right"), (2, "i")),
    **dict.fromkeys(("within", "sum_fits", "difference_fits", "product_fits"), (2, "i")),
    **dict.fromkeys(("lt", "le"), (2, "ifu")),
    **dict.fromkeys(("eq", "ne"), (2, "bifcu")),
    **dict.fromkeys(("real", "imag"), (1, "c")),
    "complex": (2, "f"),
    "neg": (1, "fc"),
    "abs": (1, "f"),
    "not": (1, "b"),
    "from_bits": (1, "i"),
    "multiply_add": (3, "f"),  # Rounded once where the processor can.
    "advance": (2, "i"),  # An address, moved by some bytes.
    "cast": (1, "bifcu"),
    "select": (3, "bifcu"),
}

_serials = itertools.count()
_interned: weakref.WeakValueDictionary[object, Expr] = weakref.WeakValueDictionary()


class Expr:
    __slots__ = ("__weakref__", "dtype", "free", "serial")

    def __init__(self, dtype: DType, operands: Iterable[Expr] = ()) -> None:
        self.dtype, self.serial = dtype, next(_serials)
        self.free: frozenset[Var] = frozenset().union(*[operand.free for operand in operands])

    @property
    def operands(self) -> tuple[Expr, ...]:
        return ()

    def like(self, other: Expr | Number) -> Expr:
        return other if isinstance(other, Expr) else const(other, self.dtype)

    def __add__(self, other: Expr | Number) -> Expr:
        return total([self, self.like(other)]) if self.dtype == INT else apply("add", self, self.like(other))

    def __sub__(self, other: Expr | Number) -> Expr:
        return self + -self.like(other) if self.dtype == INT else apply("sub", self, self.like(other))

    def __mul__(self, other: Expr | Number) -> Expr:
        return product([self, self.like(other)]) if self.dtype == INT else apply("mul", self, self.like(other))

    def __truediv__(self, other: Expr | Number) -> Expr:
        return apply("div", self, self.like(other))

    def __neg__(self) -> Expr:
        return self * -1 if self.dtype == INT else apply("neg", self)

    def __and__(self, other: Expr | Number) -> Expr:
        return apply("and", self, self.like(other))

    def __or__(self, other: Expr | Number) -> Expr:
        return apply("or", self, self.like(other))

    def __invert__(self) -> Expr:
        return apply("not", self)

    def __lt__(self, other: Expr | Number) -> Expr:
        return apply("lt", self, self.like(other))

    def __le__(self, other: Expr | Number) -> Expr:
        return apply("le", self, self.like(other))

    def __gt__(self, other: Expr | Number) -> Expr:
        return apply("lt", self.like(other), self)

    def __ge__(self, other: Expr | Number) -> Expr:
        return apply("le", self.like(other), self)

    def equals(self, other: Expr | Number) -> Expr:
        return apply("eq", self, self.like(other))

    def differs(self, other: Expr | Number) -> Expr:
        return apply("ne", self, self.like(other))


class Var(Expr):
    """Defined once, by a statement or as a parameter. `name` is only a hint. An integer is `least` or more."""

    __slots__ = ("least", "name")

    def __init__(self, name: str, dtype: DType, least: int | None = None) -> None:
        super().__init__(dtype)
        self.name, self.least, self.free = name, least, frozenset({self})


class Index(Var):
    """The variable of a loop, which takes each value in `range(count)`."""

    __slots__ = ("count",)

    def __init__(self, name: str, count: Expr) -> None:
        super().__init__(name, INT, least=0)
        self.count = count


class Const(Expr):
    __slots__ = ("value",)

    def __init__(self, value: Number, dtype: DType) -> None:
        super().__init__(dtype)
        self.value = value


class Apply(Expr):
    __slots__ = ("_operands", "operator")

    def __init__(self, operator: str, operands: tuple[Expr, ...], dtype: DType) -> None:
        super().__init__(dtype, operands)
        self.operator, self._operands = operator, operands

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self._operands


Terms: TypeAlias = Mapping[tuple[Expr, ...], int]  # The coefficient of each product. That of none is the constant.


class Polynomial(Expr):
    """Its arithmetic wraps around, so whoever makes one checks first that it fits."""

    __slots__ = ("terms",)

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        super().__init__(INT, self.operands)

    @property
    def operands(self) -> tuple[Expr, ...]:
        return tuple(factor for factors in self.terms for factor in factors)


def _intern(key: object, make: Callable[[], Expr]) -> Expr:
    found = _interned.get(key)
    return _interned.setdefault(key, make()) if found is None else found


def const(value: Number, dtype: DType = INT) -> Expr:
    with np.errstate(over="ignore"):
        number: Number = int(value.real) if dtype.kind in "iu" else np.array(value, dtype).item()
    return _intern((repr(number), dtype), lambda: Const(number, dtype))


ZERO, ONE, TRUE, FALSE = const(0), const(1), const(True, BOOL), const(False, BOOL)


def known(expr: Expr) -> int | None:
    """The value of an integer constant."""
    return expr.value if isinstance(expr, Const) and type(expr.value) is int else None


def terms_of(expr: Expr) -> Terms:
    if isinstance(expr, Polynomial):
        return expr.terms
    return {(expr,): 1} if (number := known(expr)) is None else {(): number}


def polynomial(terms: Terms) -> Expr:
    kept = [term for term in terms.items() if term[1]]
    if not kept or (len(kept) == 1 and not kept[0][0]):
        return const(terms.get((), 0))
    if len(kept) == 1 and len(kept[0][0]) == kept[0][1] == 1:
        return kept[0][0][0]
    kept.sort(key=lambda term: [factor.serial for factor in term[0]] or [math.inf])
    return _intern(tuple(kept), lambda: Polynomial(dict(kept)))


def total(exprs: Iterable[Expr]) -> Expr:
    terms: dict[tuple[Expr, ...], int] = {}
    for expr in exprs:
        for factors, coefficient in terms_of(expr).items():
            terms[factors] = terms.get(factors, 0) + coefficient
    return polynomial(terms)


def product(exprs: Iterable[Expr]) -> Expr:
    result = ONE
    for expr in exprs:
        if result is ONE or expr is ONE:
            result = expr if result is ONE else result
            continue
        terms: dict[tuple[Expr, ...], int] = {}
        for (left, a), (right, b) in itertools.product(terms_of(result).items(), terms_of(expr).items()):
            factors = tuple(sorted(left + right, key=operator.attrgetter("serial")))
            terms[factors] = terms.get(factors, 0) + a * b
        result = polynomial(terms)
    return result


def linear_in(expr: Expr, variable: Var) -> tuple[Expr, Expr] | None:
    """`a` and `b`, both free of the variable, if `expr` is `a * variable + b`."""
    if variable not in expr.free:
        return ZERO, expr
    slope, rest = {}, {}
    for factors, coefficient in terms_of(expr).items():
        moving = [factor for factor in factors if variable in factor.free]
        if not moving:
            rest[factors] = coefficient
        elif moving == [variable]:
            slope[tuple(factor for factor in factors if factor is not variable)] = coefficient
        else:
            return None
    return polynomial(slope), polynomial(rest)


def _fits(number: int) -> bool:
    return -(2**63) <= number < 2**63


# Only what is exact is folded. The rest is left to the processor.
_FOLDED: dict[str, Callable[..., Number]] = {
    **{name: getattr(operator, name) for name in ("lt", "le", "eq", "ne", "xor", "neg")},
    **{"and": operator.and_, "or": operator.or_, "not": operator.not_},
    "within": lambda place, length: 0 <= place < length,
    "sum_fits": lambda a, b: _fits(a + b),
    "difference_fits": lambda a, b: _fits(a - b),
    "product_fits": lambda a, b: _fits(a * b),
}
_FOLDED_FOR_INTEGERS: dict[str, Callable[..., Number]] = {
    "max": max,
    "min": min,
    "floordiv": lambda a, b: a // (b or 1),
    "mod": lambda a, b: a % (b or 1),
}
_RESULTS = dict.fromkeys(TESTS, BOOL) | {"advance": ADDRESS, "complex": COMPLEX, "bits": INT}
_RESULTS |= dict.fromkeys(("real", "imag", "from_bits"), DOUBLE)


def apply(name: str, *operands: Expr, dtype: DType | None = None) -> Expr:
    """`dtype` is given only for a cast."""
    result = _RESULTS.get(name, operands[-1].dtype) if dtype is None else dtype
    values = [operand.value for operand in operands if isinstance(operand, Const)]
    fold = _FOLDED.get(name) or (_FOLDED_FOR_INTEGERS.get(name) if result == INT else None)
    if fold and len(values) == len(operands):
        return const(fold(*values), result)
    return _simplified(name, operands) or _intern((name, result, *operands), lambda: Apply(name, operands, result))


def _simplified(name: str, operands: tuple[Expr, ...]) -> Expr | None:
    first, last = operands[0], operands[-1]
    if name == "select" and (first is TRUE or first is FALSE or operands[1] is last):
        return operands[1] if first is TRUE else last
    if name in ("and", "or") and first.dtype == BOOL:
        decisive, neutral = (FALSE, TRUE) if name == "and" else (TRUE, FALSE)
        if first is decisive or last is decisive:
            return decisive
        if first is neutral or last is neutral:
            return last if first is neutral else first
    if first is last and name in ("and", "or", "max", "min"):
        return first
    if first is last and name in ("eq", "le", "ne", "lt") and first.dtype.kind not in "fc":
        return TRUE if name in ("eq", "le") else FALSE
    if (name == "advance" and last is ZERO) or (name == "floordiv" and last is ONE):
        return first
    if name in ("not", "neg") and is_apply(first, name):
        return first.operands[0]
    if name in ("real", "imag") and is_apply(first, "complex"):
        return first.operands[name == "imag"]
    return None


def is_apply(expr: Expr, *names: str) -> bool:
    return isinstance(expr, Apply) and expr.operator in names


def select(condition: Expr, if_true: Expr, if_false: Expr | Number) -> Expr:
    return apply("select", condition, if_true, if_true.like(if_false))


def cast(expr: Expr, dtype: DType) -> Expr:
    """A float becomes an integer by truncation, or any integer if it is too large."""
    if expr.dtype == dtype:
        return expr
    if dtype == BOOL:
        return expr.differs(0)
    if isinstance(expr, Const) and expr.dtype != COMPLEX and not (dtype.kind in "iu" and expr.dtype.kind == "f"):
        return const(expr.value, dtype)
    if dtype == COMPLEX:
        return apply("complex", cast(expr, DOUBLE), const(0.0, DOUBLE))
    return cast(apply("real", expr), dtype) if expr.dtype == COMPLEX else apply("cast", expr, dtype=dtype)


def substituted(expr: Expr, values: Mapping[Var, Expr], done: dict[Expr, Expr] | None = None) -> Expr:
    if values.keys().isdisjoint(expr.free):
        return expr
    if isinstance(expr, Var):
        return values[expr]
    done = {} if done is None else done
    if expr not in done:
        if isinstance(expr, Apply):
            operands = [substituted(operand, values, done) for operand in expr.operands]
            is_cast = expr.operator == "cast"
            done[expr] = cast(operands[0], expr.dtype) if is_cast else apply(expr.operator, *operands)
        else:
            done[expr] = total(
                product([const(coefficient), *(substituted(factor, values, done) for factor in factors)])
                for factors, coefficient in terms_of(expr).items()
            )
    return done[expr]


def parts(exprs: Iterable[Expr]) -> list[Expr]:
    """The expressions and all that they are made of, once each."""
    found = list(seen := dict.fromkeys(exprs))
    for expr in found:
        for operand in expr.operands:
            if operand not in seen:
                seen[operand] = None
                found.append(operand)
    return found
