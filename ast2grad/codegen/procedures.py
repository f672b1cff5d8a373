"""Printing procedures of the loop IR as Python: to read, and to run with every check on.

The text uses `native.checked` as `nk`. A procedure takes its frame there, and then its parameters.
"""

from __future__ import annotations

import ast
import builtins
import keyword
import math
from collections import Counter
from collections.abc import Sequence

from ..loops.expressions import ADDRESS, FALSE, INT, Apply, Const, DType, Expr, Var, is_apply, parts, terms_of
from ..loops.statements import (
    GIVE_UP,
    Allocate,
    Bind,
    Block,
    Buffer,
    Call,
    Check,
    For,
    If,
    Invoke,
    Let,
    Load,
    Peek,
    Place,
    Poll,
    Pop,
    Procedure,
    Product,
    Push,
    Request,
    Stack,
    Statement,
    Store,
    While,
    walk,
)

IMPORTS = ("import numpy as np", "from ast2grad.native import checked as nk")

_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|", "xor": "^", "advance": "+"}
_INFIX |= {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}
_NUMPY = {"max": "maximum", "min": "minimum", "pow": "power", "floordiv": "floor_divide", "abs": "abs"}
_OWN = {"times", "over", "erf", "erfc", "within", "sum_fits", "difference_fits", "product_fits"}
_LONGEST_INLINED = 90


def to_python(procedures: Sequence[Procedure]) -> str:
    # Parsing takes out the needless parentheses.
    return "\n\n".join(ast.unparse(ast.parse(_Printer(procedure).text())) + "\n" for procedure in procedures)


def _dtype(dtype: DType) -> str:
    return f"np.{dtype.name}"


def _tuple(items: Sequence[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"


class _Printer:
    def __init__(self, procedure: Procedure) -> None:
        self.procedure, self.depth = procedure, 1
        self.lines: list[str] = []
        self.names: dict[Expr, str] = {}
        self.taken = Counter(["np", "nk", "frame", *keyword.kwlist, *vars(builtins)])
        self.waiting: dict[Var, str] = {}  # What is used once, and may yet be printed there.
        uses, addressed = Counter(procedure.results), list(procedure.results)
        for statement in walk(procedure.body):
            inputs = statement.inputs()
            uses.update(inputs)
            if not isinstance(statement, (Load, While)):
                addressed += inputs[:1] if isinstance(statement, Store) else inputs
        for expr in sorted(parts(uses), key=lambda each: -each.serial):  # A part is printed as often as its wholes.
            for operand in expr.operands:
                uses[operand] += uses[expr]
        self.uses = uses
        made = {each.buffer for each in walk(procedure.body) if isinstance(each, Allocate) and not each.buffer.shape}
        self.cells = {each for each in made if not isinstance(each, Stack)}.difference(*[x.free for x in addressed])

    def text(self) -> str:
        params = ", ".join(["frame", *map(self._name, self.procedure.params)])
        self._block(self.procedure.body)
        self._line(f"return {_tuple(self._all(self.procedure.results))}")
        return "\n".join([f"def {self.procedure.name}({params}):", *self.lines])

    def _fresh(self, hint: str) -> str:
        name = hint = hint if hint.isidentifier() else "t"
        while self.taken[name]:
            name = f"{hint}_{self.taken[hint]}"
            self.taken[hint] += 1
        self.taken[name] += 1
        return name

    def _name(self, variable: Var) -> str:
        if variable not in self.names:
            self.names[variable] = self._fresh(variable.name)
        return self.names[variable]

    def _line(self, text: str) -> None:
        self._flush()
        self.lines.append(" " * self.depth + text)

    def _flush(self) -> None:
        self.lines += [f"{' ' * self.depth}{self._name(variable)} = {text}" for variable, text in self.waiting.items()]
        self.waiting.clear()

    # Expressions

    def _all(self, exprs: Sequence[Expr]) -> list[str]:
        """A large part that they use several times gets a name."""
        counts = Counter(operand for expr in parts(exprs) for operand in expr.operands)
        shared = [each for each, count in counts.items() if count > 1 and isinstance(each, Apply) and each.dtype != INT]
        for expr in sorted(shared, key=lambda each: each.serial):
            text, name = self._expr(expr), self._fresh("t")
            self._line(f"{name} = {text}")
            self.names[expr] = name
        texts = list(map(self._expr, exprs))
        for expr in shared:
            del self.names[expr]
        return texts

    def _expr(self, expr: Expr, is_weak: bool = False) -> str:
        """A constant `is_weak` beside another operand, whose dtype it takes."""
        if isinstance(expr, Const):
            is_finite = math.isfinite(abs(expr.value))
            text = f"({expr.value!r})" if is_finite else f"{type(expr.value).__name__}({str(expr.value)!r})"
            return text if is_weak or expr.dtype.kind not in "fc" else f"{_dtype(expr.dtype)}({text})"
        if isinstance(expr, Buffer):
            return f"{self._name(expr)}.address"
        if isinstance(expr, Var):
            return f"({self.waiting.pop(expr)})" if expr in self.waiting else self._name(expr)
        if expr in self.names:
            return self.names[expr]
        return self._applied(expr) if isinstance(expr, Apply) else self._polynomial(expr)

    def _polynomial(self, expr: Expr) -> str:
        text = ""
        for factors, coefficient in sorted(terms_of(expr).items(), key=lambda term: term[1] < 0):
            size = [] if factors and abs(coefficient) == 1 else [str(abs(coefficient))]
            text += f" {'+-'[coefficient < 0]} {' * '.join([*size, *map(self._expr, factors)])}"
        return f"({text.removeprefix(' +')})"

    def _applied(self, expr: Apply) -> str:
        name, dtype = expr.operator.removeprefix("vector_"), expr.operands[-1].dtype
        is_weak = name in _INFIX and not all(isinstance(operand, Const) for operand in expr.operands)
        args = [self._expr(operand, is_weak) for operand in expr.operands]
        if name == "add" and is_apply(expr.operands[1], "neg") and args[1].startswith("(-"):
            return f"({args[0]} - ({args[1][2:]})"
        if name in _INFIX:
            return f"({args[0]} {_INFIX[name]} {args[1]})"
        if name in ("neg", "not"):
            return f"({'-' if name == 'neg' else 'not '}{args[0]})"
        if name == "select":
            return f"({args[1]} if {args[0]} else {args[2]})"
        if name == "cast":
            is_integer = expr.dtype in (INT, ADDRESS)
            return (
                f"{('nk.truncated' if dtype.kind == 'f' else 'int') if is_integer else _dtype(expr.dtype)}({args[0]})"
            )
        if name in ("real", "imag"):
            return f"{args[0]}.{name}"
        if name in ("max", "min") and dtype == INT:
            return f"{name}({', '.join(args)})"
        is_own = name in _OWN or name == "complex" or dtype == INT
        return f"{f'nk.{name}' if is_own else f'np.{_NUMPY.get(name, name)}'}({', '.join(args)})"

    def _place(self, place: Place, subscripts: Sequence[str]) -> str:
        name = self._name(place.buffer)
        return name if place.buffer in self.cells else f"{name}[{', '.join(subscripts) or '()'}]"

    # Statements

    def _block(self, block: Block) -> None:
        count = len(self.lines)
        for statement in block:
            self._statement(statement)
        self._flush()
        if len(self.lines) == count:
            self._line("pass")

    def _nested(self, header: str, block: Block) -> None:
        self._line(f"{header}:")
        self.depth += 1
        self._block(block)
        self.depth -= 1

    def _define(self, variable: Var, text: str, is_plain: bool) -> None:
        if self.uses[variable] == 1 and len(text) < _LONGEST_INLINED and is_plain:
            self.waiting[variable] = text
        else:
            self._line(f"{self._name(variable)} = {text}")

    def _store(self, store: Store) -> None:
        is_negative = store.operator == "add" and is_apply(store.value, "neg")
        value, *subscripts = self._all(
            [store.value.operands[0] if is_negative else store.value, *store.place.subscripts]
        )
        place = self._place(store.place, subscripts)
        if store.operator in ("max", "min"):
            function = store.operator if store.value.dtype == INT else f"np.{_NUMPY[store.operator]}"
            self._line(f"{place} = {function}({place}, {value})")
        else:
            self._line(f"{place} {'-' if is_negative else _INFIX.get(store.operator, '')}= {value}")

    def _layout(self, buffer: Buffer) -> str:
        layout = [_tuple(self._all(each)) for each in (buffer.shape, buffer.strides) if each is not None]
        return ", ".join([_dtype(buffer.element), *layout])

    def _allocation(self, statement: Allocate) -> str:
        buffer = statement.buffer
        if isinstance(buffer, Stack):
            option = ", is_fixed=True" if buffer.is_fixed else ""
            return f"frame.stack({buffer.slot}{option})"
        if statement.slot is None:
            return f"frame.local({self._name(buffer)!r}, {self._layout(buffer)})"
        held = f", held={_tuple(self._all(statement.held))}" if statement.held else ""
        return f"frame.allocate({statement.slot}, {self._layout(buffer)}{held})"

    def _results(self, variables: Sequence[Var], call: str) -> None:
        self._line(f"{_tuple(list(map(self._name, variables)))} = {call}" if variables else call)

    def _statement(self, statement: Statement) -> None:
        match statement:
            case Let(variable, value):
                self._define(variable, self._all([value])[0], is_plain=variable.name == "t")
            case Load(variable, place):
                self._define(variable, self._place(place, self._all(place.subscripts)), is_plain=True)
            case Store():
                self._store(statement)
            case Check(condition, status, unless):
                test = " or ".join(self._all([condition] if unless is FALSE else [unless, condition]))
                self._line(
                    f"nk.require({test})"
                    if status == GIVE_UP
                    else f"nk.assume({test}, {getattr(status, 'name', status)!r})"
                )
            case For(index, body):
                count = self._expr(index.count)
                self._nested(f"for {self._name(index)} in range({count})", body)
            case While(going, body):
                self._nested(f"while {self._place(going[()], ())}", body)
            case If(condition, then, otherwise):
                self._nested(f"if {self._all([condition])[0]}", then)
                if otherwise:
                    self._nested("else", otherwise)
            case Allocate(buffer) if buffer not in self.cells:
                self._line(f"{self._name(buffer)} = {self._allocation(statement)}")
            case Bind(buffer, address):
                self._line(f"{self._name(buffer)} = frame.array({self._expr(address)}, {self._layout(buffer)})")
            case Push(buffer, stack) | Pop(buffer, stack):
                method = type(statement).__name__.lower()
                self._line(f"{self._name(buffer)} = {self._name(stack)}.{method}({self._layout(buffer)})")
            case Peek(buffer, stack, offset):
                self._line(
                    f"{self._name(buffer)} = {self._name(stack)}.peek({self._expr(offset)}, {self._layout(buffer)})"
                )
            case Call(args, results):
                kinds = _tuple([_dtype(result.dtype) for result in results])
                self._results(results, f"nk.call({kinds}, {', '.join(self._all(args))})")
            case Product(args, _, _, writes, rows, columns):
                self._line(
                    f"frame.product({_dtype(writes[0].element)}, {rows}, {columns}, {', '.join(self._all(args))})"
                )
            case Request(args, results, _, _, number):
                self._results(results, f"frame.request({', '.join([str(number), *self._all(args)])})")
            case Invoke(args, results, _, _, name):
                self._results(results, f"frame.call({', '.join([name, *self._all(args)])})")
            case Poll():
                pass  # Python handles signals itself.
