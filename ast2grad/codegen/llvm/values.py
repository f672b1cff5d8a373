"""Printing expressions as LLVM instructions."""

from __future__ import annotations

import contextlib
import itertools
import struct
from collections.abc import Iterator

from ...loops.expansions import expanded
from ...loops.expressions import (
    ADDRESS,
    BINARY_MATH,
    BOOL,
    COMPLEX,
    DOUBLE,
    INT,
    ONE,
    SINGLE,
    UNARY_MATH,
    ZERO,
    Apply,
    Const,
    DType,
    Expr,
    Var,
    terms_of,
)

TYPES = {BOOL: "i1", INT: "i64", SINGLE: "float", DOUBLE: "double", COMPLEX: "{double, double}", ADDRESS: "ptr"}
SUFFIXES = {INT: "i64", SINGLE: "f32", DOUBLE: "f64"}

_BINARY = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "and": "and", "or": "or", "xor": "xor"}
_FLOAT_TESTS = {"lt": "fcmp olt", "le": "fcmp ole", "eq": "fcmp oeq", "ne": "fcmp une"}
_INTEGER_TESTS = {"lt": "icmp slt", "le": "icmp sle", "eq": "icmp eq", "ne": "icmp ne", "within": "icmp ult"}
_OVERFLOWS = {"sum_fits": "sadd", "difference_fits": "ssub", "product_fits": "smul"}
_INTRINSICS = {"abs": "fabs", "multiply_add": "fmuladd", "max": "smax", "min": "smin"}
_INTRINSICS |= {name: name for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign", "sin", "cos")}
_CASTS = {
    (BOOL, INT): "zext",
    (BOOL, SINGLE): "uitofp",
    (BOOL, DOUBLE): "uitofp",
    (INT, SINGLE): "sitofp",
    (INT, DOUBLE): "sitofp",
    (SINGLE, INT): "fptosi",
    (DOUBLE, INT): "fptosi",
    (SINGLE, DOUBLE): "fpext",
    (DOUBLE, SINGLE): "fptrunc",
    (INT, ADDRESS): "inttoptr",
    (ADDRESS, INT): "ptrtoint",
}
# LLVM must not know these by name: it would rewrite some, such as a power of two, in ways that round differently.
_PURE = "nobuiltin nounwind willreturn memory(none)"


def literal(value: complex, dtype: DType) -> str:
    if dtype == COMPLEX:
        return f"{{double {literal(value.real, DOUBLE)}, double {literal(value.imag, DOUBLE)}}}"
    if dtype == ADDRESS:
        return f"inttoptr (i64 {value} to ptr)"
    if dtype == INT:
        return str((int(value.real) + 2**63) % 2**64 - 2**63)
    return f"0x{struct.pack('>d', value).hex()}" if dtype.kind == "f" else str(value).lower()


class Values:
    """The instructions of one function. `declarations` is its module's, and maps each name to its line."""

    def __init__(self, declarations: dict[str, str]) -> None:
        self.lines: list[str] = []
        self._declarations, self._numbers = declarations, itertools.count()
        self._known: dict[object, str] = {}

    def fresh(self, stem: str) -> str:
        return f"{stem}{next(self._numbers)}"

    def emit(self, instruction: str) -> str:
        self.lines.append(f"  {(name := self.fresh('%v'))} = {instruction}")
        return name

    def do(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}")

    def call(self, result: str, name: str, *args: tuple[str, str], flags: str = "", attributes: str = "") -> str:
        self._declarations[name] = f"declare {result} @{name}({', '.join(kind for kind, _ in args)}) {attributes}"
        return self.emit(f"call {flags} {result} @{name}({', '.join(map(' '.join, args))})")

    def define(self, variable: Var, name: str) -> None:
        self._known[variable] = name

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """What is evaluated inside does not dominate what follows."""
        count = len(self._known)
        yield
        while len(self._known) > count:
            self._known.popitem()

    def __call__(self, expr: Expr) -> str:
        if isinstance(expr, Const):
            return literal(expr.value, expr.dtype)
        if expr not in self._known:
            assert not isinstance(expr, Var), expr
            name = self._applied(expr) if isinstance(expr, Apply) else self._polynomial(expr)
            self._known[expr] = name
        return self._known[expr]

    def typed(self, expr: Expr) -> tuple[str, str]:
        return TYPES[expr.dtype], self(expr)

    def moved(self, address: str, kind: str, index: Expr, step: Expr) -> str:
        """The address `index * step` elements further on, which must be in the same array."""
        if index is ZERO:
            return address
        if (key := (address, kind, index, step)) not in self._known:
            offset = self(index) if step is ONE else self.emit(f"mul i64 {self(index)}, {self(step)}")
            self._known[key] = self.emit(f"getelementptr inbounds {kind}, ptr {address}, i64 {offset}")
        return self._known[key]

    def _polynomial(self, expr: Expr) -> str:
        """The oldest variables come first, so that what a loop does not change can be taken out of it."""
        total = ""
        for factors, coefficient in sorted(
            terms_of(expr).items(), key=lambda term: term[0][-1].serial if term[0] else -1
        ):
            operands = list(map(self, factors))
            if coefficient != 1 or not factors:
                operands.insert(0, literal(coefficient, INT))
            term, *others = operands
            for other in others:
                term = self.emit(f"mul i64 {term}, {other}")
            total = self.emit(f"add i64 {total}, {term}") if total else term
        return total

    def _applied(self, expr: Apply) -> str:
        if (simpler := expanded(expr)) is not None:
            return self(simpler)
        name, dtype = expr.operator, expr.operands[-1].dtype
        args = list(map(self.typed, expr.operands))
        (kind, first), last = args[0], args[-1][1]
        tests = _FLOAT_TESTS if dtype.kind == "f" else _INTEGER_TESTS
        if instruction := _BINARY.get(name) or tests.get(name):
            return self.emit(f"{instruction} {kind} {first}, {last}")
        if name in _INTRINSICS:
            return self.call(kind, f"llvm.{_INTRINSICS[name]}.{SUFFIXES[dtype]}", *args)
        if name in UNARY_MATH or name in BINARY_MATH:
            return self.call(kind, f"{name}f" if dtype == SINGLE else name, *args, attributes=_PURE)
        if name in _OVERFLOWS:
            outcome = self.call("{i64, i1}", f"llvm.{_OVERFLOWS[name]}.with.overflow.i64", *args)
            return self.emit(f"xor i1 {self.emit(f'extractvalue {{i64, i1}} {outcome}, 1')}, true")
        return self._special(expr, kind, first, last)

    def _special(self, expr: Apply, kind: str, first: str, last: str) -> str:
        emit, result = self.emit, TYPES[expr.dtype]
        match expr.operator:
            case "select":
                return emit(f"select i1 {first}, {result} {self(expr.operands[1])}, {result} {last}")
            case "cast":
                converted = emit(f"{_CASTS[expr.operands[0].dtype, expr.dtype]} {kind} {first} to {result}")
                return emit(f"freeze i64 {converted}") if expr.operands[0].dtype.kind + result == "fi64" else converted
            case "neg":
                return emit(f"fneg {kind} {first}")
            case "not":
                return emit(f"xor i1 {first}, true")
            case "bits" | "from_bits":
                return emit(f"bitcast {kind} {first} to {result}")
            case "shift_left" | "shift_right":
                instruction = "shl" if expr.operator == "shift_left" else "ashr"
                return emit(f"{instruction} i64 {first}, {emit(f'and i64 {last}, 63')}")
            case "quotient":  # The processor traps on dividing by 0, and the least integer by -1.
                is_safe = emit(f"icmp ugt i64 {emit(f'add i64 {last}, 1')}, 1")
                ratio = emit(f"sdiv i64 {first}, {emit(f'select i1 {is_safe}, i64 {last}, i64 1')}")
                return emit(f"select i1 {is_safe}, i64 {ratio}, i64 {emit(f'sub i64 0, {first}')}")
            case "advance":
                return emit(f"getelementptr i8, ptr {first}, i64 {last}")
            case "real" | "imag":
                return emit(f"extractvalue {kind} {first}, {int(expr.operator == 'imag')}")
            case "complex":
                half = emit(f"insertvalue {result} poison, double {first}, 0")
                return emit(f"insertvalue {result} {half}, double {last}, 1")
        raise NotImplementedError(expr.operator)
