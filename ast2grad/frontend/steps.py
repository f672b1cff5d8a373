"""Statements taken apart into steps of one operation each, so that compiled code can start or stop at any of them.

`y = a * f(x) + 1` becomes `_0_ = f(x)`, `_1_ = a * _0_` and `y = _1_ + 1`, in Python's own order of evaluation. A
conditional expression becomes an `if`, and a comprehension a function of its own.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Callable
from dataclasses import dataclass, field

import gast

from ..rules.shapes import ATTRIBUTES
from .liveness import captured_names
from .scopes import local_names, nonlocal_names
from .syntax import assign, constant, function_def, located, name

COMPREHENSIONS = {gast.ListComp: "listcomp", gast.SetComp: "setcomp", gast.DictComp: "dictcomp"}
COMPREHENSIONS[gast.GeneratorExp] = "genexpr"

is_temporary = re.compile(r"_\d+_").fullmatch


@dataclass(eq=False)
class Step:
    """`node` has only names and constants as operands. Its blocks are still as the user wrote them.

    A conditional expression or a `while` has `arms`: the steps of its parts, which do not always run, or run again.
    """

    node: gast.AST
    arms: list[list[Step]] = field(default_factory=list)


class Splitter:
    """Makes the steps of one function's statements."""

    def __init__(self, function: gast.AST) -> None:
        walruses = {node.target.id for node in gast.walk(function) if isinstance(node, gast.NamedExpr)}
        # No other part of an expression can rebind these, so they may be read late.
        self._stable = local_names(function) - captured_names(function) - walruses
        self._variables = local_names(function) | nonlocal_names(function)
        self._steps: list[Step] = []
        self._count = 0
        self.temporaries: set[str] = set()

    def steps(self, statement: gast.AST) -> list[Step]:
        self._count = 0
        return self._collected(lambda: self._statement(statement))

    def _collected(self, action: Callable[[], object]) -> list[Step]:
        outer, self._steps = self._steps, []
        action()
        steps, self._steps = self._steps, outer
        return steps

    def _emit(self, node: gast.AST, like: gast.AST, *arms: list[Step]) -> None:
        self._steps.append(Step(located(node, like), list(arms)))

    def _temporary(self) -> str:
        self.temporaries.add(new := f"_{self._count}_")
        self._count += 1
        return new

    # Statements

    def _statement(self, node: gast.AST) -> None:
        if isinstance(node, (gast.Assign, gast.AnnAssign)) and node.value:
            self._assignment(getattr(node, "targets", None) or [node.target], node.value)
        elif isinstance(node, gast.AugAssign):
            self._update(node)
        elif isinstance(node, gast.Expr):
            self._into(self._temporary(), node.value)
        elif isinstance(node, gast.Return) and node.value:
            self._emit(gast.Return(self._atom(node.value)), node)
        elif isinstance(node, gast.If):
            self._emit(_with(node, test=self._test(node.test)), node)
        elif isinstance(node, gast.For):
            self._emit(_with(node, iter=self._atom(node.iter)), node)
        elif isinstance(node, gast.While):
            self._emit(node, node, self._collected(lambda: self._into(self._temporary(), node.test, is_test=True)))
        else:
            self._emit(node, node)

    def _assignment(self, targets: list[gast.AST], value: gast.AST) -> None:
        if len(targets) == 1 and getattr(targets[0], "id", None) in self._variables:
            self._into(targets[0].id, value)
            return
        atom = self._atom(value) if len(targets) == 1 and self._is_stable(value) else self._kept(value)
        for target in targets:
            self._store(target, atom)

    def _store(self, target: gast.AST, atom: gast.AST) -> None:
        if isinstance(target, (gast.Attribute, gast.Subscript)):
            self._emit(assign(self._shallow(target), atom), target)
        elif isinstance(target, gast.Name) or all(isinstance(part, gast.Name) for part in target.elts):
            self._emit(assign(target, atom), target)
        else:
            parts = [(self._temporary(), part) for part in target.elts]
            names = [
                _with(part, value=name(own, gast.Store)) if _is_starred(part) else name(own, gast.Store)
                for own, part in parts
            ]
            self._emit(assign(_with(target, elts=names), atom), target)
            for own, part in parts:
                self._store(part.value if _is_starred(part) else part, name(own))

    def _update(self, node: gast.AST) -> None:
        if getattr(node.target, "id", None) in self._variables and (
            self._is_stable(node.target) or _is_atom(node.value)
        ):
            self._emit(_with(node, value=self._atom(node.value)), node)
            return
        place = node.target if isinstance(node.target, gast.Name) else self._shallow(node.target, is_reused=True)
        old = self._temporary()
        self._emit(assign(name(old, gast.Store), _with(place, ctx=gast.Load())), place)
        self._emit(_with(node, target=name(old, gast.Store), value=self._atom(node.value)), node)
        self._emit(assign(place, name(old)), place)

    # Expressions

    def _is_stable(self, node: gast.AST) -> bool:
        return node.id in self._stable or bool(is_temporary(node.id)) if isinstance(node, gast.Name) else _is_atom(node)

    def _atom(self, node: gast.AST) -> gast.AST:
        return node if _is_atom(node) else self._kept(node)

    def _kept(self, node: gast.AST, is_test: bool = False) -> gast.AST:
        self._into(own := self._temporary(), node, is_test)
        return located(name(own), node)

    def _test(self, node: gast.AST) -> gast.AST:
        return self._kept(node, is_test=True) if isinstance(node, gast.BoolOp) else self._atom(node)

    def _into(self, variable: str, node: gast.AST, is_test: bool = False) -> None:
        """The steps of `variable = node`. Of a test only the truth matters, which is then asked for just once."""
        target = name(variable, gast.Store)

        def arm(part: gast.AST) -> list[Step]:
            return self._collected(lambda: self._into(variable, part, is_test))

        if isinstance(node, gast.IfExp):
            choice = _with(node, test=self._test(node.test))
            self._emit(assign(target, choice), node, arm(node.body), arm(node.orelse))
        elif isinstance(node, gast.BoolOp):
            first, *others = node.values
            left = self._test(first) if is_test else self._atom(first)
            right = _with(node, values=others) if len(others) > 1 else others[0]
            is_and = isinstance(node.op, gast.And)
            arms = [right, located(constant(not is_and), node) if is_test else left]
            self._into(variable, located(gast.IfExp(left, *(arms if is_and else arms[::-1])), node), is_test)
        elif isinstance(node, gast.NamedExpr):
            self._into(node.target.id, node.value)
            self._emit(assign(target, name(node.target.id)), node)
        else:
            self._emit(assign(target, self._shallow(node)), node)

    def _shallow(self, node: gast.AST, is_reused: bool = False) -> gast.AST:
        """`node` with its operands evaluated by earlier steps."""
        if isinstance(node, gast.Attribute) and isinstance(node.ctx, gast.Load) and _is_plain_path(node):
            return node
        parts: list[gast.AST] = []
        _map_operands(node, lambda part: parts.append(part) or part)  # type: ignore[func-returns-value]
        last = len(parts) if is_reused else max((k for k, x in enumerate(parts) if not _is_atom(x)), default=-1)
        atoms = iter([self._operand(part, is_early=k < last) for k, part in enumerate(parts)])
        return _map_operands(node, lambda _: next(atoms))

    def _operand(self, node: gast.AST, is_early: bool) -> gast.AST:
        """An early operand is followed by others that run code, and so must be read at once."""
        if _is_starred(node):
            items = located(gast.Tuple([node], gast.Load()), node)
            return _with(node, value=self._kept(items) if is_early else self._atom(node.value))
        return self._kept(node) if is_early and not self._is_stable(node) else self._atom(node)


def _map_operands(node: gast.AST, function: Callable[[gast.AST], gast.AST]) -> gast.AST:
    """`node` with `function` applied, in order, to the operands that are always evaluated."""

    def index(part: gast.AST) -> gast.AST:
        if isinstance(part, gast.Tuple):
            return _with(part, elts=list(map(index, part.elts)))
        if not isinstance(part, gast.Slice):
            return function(part)
        bounds = {key: bound and function(bound) for key, bound in gast.iter_fields(part)}
        return _with(part, **bounds)

    if isinstance(node, gast.BinOp):
        return _with(node, left=function(node.left), right=function(node.right))
    if isinstance(node, gast.UnaryOp):
        return _with(node, operand=function(node.operand))
    if isinstance(node, gast.Compare):
        return _with(node, left=function(node.left), comparators=[function(node.comparators[0]), *node.comparators[1:]])
    if isinstance(node, gast.Call):
        callee, args = function(node.func), list(map(function, node.args))
        return _with(node, func=callee, args=args, keywords=[_with(k, value=function(k.value)) for k in node.keywords])
    if isinstance(node, gast.Subscript):
        return _with(node, value=function(node.value), slice=index(node.slice))
    if isinstance(node, (gast.Attribute, gast.Yield, gast.YieldFrom)) and node.value:
        return _with(node, value=function(node.value))
    if isinstance(node, (gast.Tuple, gast.List, gast.Set)):
        return _with(node, elts=list(map(function, node.elts)))
    if isinstance(node, gast.Dict):
        pairs = [(key and function(key), function(value)) for key, value in zip(node.keys, node.values)]
        return _with(node, keys=[key for key, _ in pairs], values=[value for _, value in pairs])
    if type(node) in COMPREHENSIONS:
        first, *others = node.generators
        return _with(node, generators=[_with(first, iter=function(first.iter)), *others])
    return node


def comprehension_function(node: gast.AST, label: str) -> gast.AST | None:
    """A comprehension as a function of its first iterable. None if it depends on the scope that it is written in."""
    for part in gast.walk(node):
        if isinstance(part, gast.NamedExpr) or (isinstance(part, gast.Name) and part.id == "super"):
            return None
    items = name("_items_")
    if isinstance(node, gast.GeneratorExp):
        start, body = None, [gast.Expr(gast.Yield(node.elt))]
    elif isinstance(node, gast.DictComp):
        start, entry = gast.Dict([], []), gast.Subscript(items, name("_key_"), gast.Store())
        body = [assign(name("_key_", gast.Store), node.key), assign(entry, node.value)]
    else:
        is_list = isinstance(node, gast.ListComp)
        nothing = gast.Starred(gast.Tuple([], gast.Load()), gast.Load())
        start = gast.List([], gast.Load()) if is_list else gast.Set([nothing])
        body = [
            gast.Expr(gast.Call(gast.Attribute(items, "append" if is_list else "add", gast.Load()), [node.elt], []))
        ]
    for clause in reversed(node.generators):
        for condition in reversed(clause.ifs):
            body = [gast.If(condition, body, [])]
        source = name("_source_") if clause is node.generators[0] else clause.iter
        body = [gast.For(clause.target, source, body, [], None)]
    if start:
        body = [assign(name("_items_", gast.Store), start), *body, gast.Return(items)]
    parameters = gast.arguments([name("_source_", gast.Param)], [], None, [], [], None, [])
    return located(function_def(label, parameters, body), node)


def _with(node: gast.AST, **fields: object) -> gast.AST:
    twin = copy.copy(node)
    vars(twin).update(fields)
    return twin


def _is_starred(node: gast.AST) -> bool:
    return isinstance(node, gast.Starred)


def _is_atom(node: gast.AST) -> bool:
    if isinstance(node, gast.Starred):
        return _is_atom(node.value)
    return isinstance(node, gast.Name) or _is_literal(node)


def _is_literal(node: gast.AST) -> bool:
    if isinstance(node, gast.Tuple):
        return all(map(_is_literal, node.elts))
    return isinstance(node.operand if isinstance(node, gast.UnaryOp) else node, gast.Constant)


def _is_plain_path(node: gast.AST) -> bool:
    """Whether `node` is a dotted name in which no attribute of a number is computed."""
    while isinstance(node, gast.Attribute) and node.attr not in ATTRIBUTES:
        node = node.value
    return isinstance(node, gast.Name)
