"""Rewriting a function so that everything that can compute with a number goes through the interpreter.

`y = np.sin(x) * a[i]` becomes `y = _run.op(_run.callee(_run.attr(np, 'sin'))(x), '*', _run.item(a, i))`. Control
flow, scopes and source positions are untouched. Nested functions are left alone, and rewritten when they are called.
"""

from __future__ import annotations

import ast
import contextlib
import enum
import types
from collections.abc import Hashable
from typing import NamedTuple

import gast

from ..compiler.regions import Site
from ..frontend.branches import Branch, summary
from ..frontend.bytecode import nested_code
from ..frontend.operators import BINARY, COMPARISONS, UNARY
from ..frontend.source import define, room_to_recurse, syntax_tree
from ..frontend.syntax import assign, cloned, constant, function_def, located, name
from ..support.codetable import CodeTable
from .machine import Pattern
from .passes import count_passes, counting
from .sites import RUN, SITES, Sites, can_have_sites, helper
from .watched import watched_names

_NEED_THE_FRAME = ("super", "locals", "globals", "vars", "dir")


class Form(enum.Enum):
    WITH_SITES = enum.auto()
    PLAIN = enum.auto()  # For a level that must see each operation.
    COUNTING = enum.auto()  # Likewise, and each loop counts its passes.


class Rewritten(NamedTuple):
    code: types.CodeType
    sites: tuple[Site, ...]


_codes: dict[Form, CodeTable[Rewritten]] = {form: CodeTable() for form in Form}
branches_in: CodeTable[dict[tuple[int, int], Branch]] = CodeTable()  # By rewritten code.


def instrumented(function: types.FunctionType, run: types.CellType, with_sites: bool = False) -> types.FunctionType:
    """The rewritten function. It shares the original's globals, cells and defaults."""
    original = function.__code__
    form = Form.WITH_SITES if with_sites else Form.PLAIN
    if counting.get():
        form = Form.COUNTING
    found = _codes[form].get(original)
    if found is None:
        with room_to_recurse():
            found = _codes[form][original] = _rewrite(function, form)
        branches_in[found.code] = summary(function).branches
    cells = dict(zip(original.co_freevars, function.__closure__ or ()))
    cells[RUN], cells[SITES] = run, types.CellType(found.sites)
    closure = tuple([cells[each] for each in found.code.co_freevars])
    result = types.FunctionType(found.code, function.__globals__, function.__name__, function.__defaults__, closure)
    result.__kwdefaults__ = function.__kwdefaults__
    return result


def rewritten_codes(original: types.CodeType) -> list[types.CodeType]:
    return [found.code for codes in _codes.values() if (found := codes.get(original))]


def _rewrite(function: types.FunctionType, form: Form) -> Rewritten:
    original, tree = function.__code__, _as_definition(syntax_tree(function))
    if form is Form.WITH_SITES and not watched_names(function) and can_have_sites(tree):
        sites = Sites(tree, original)
        definition = _definition(tree, sites.body, frozenset())
        with contextlib.suppress(SyntaxError):  # The sites may nest it more deeply than Python allows.
            return Rewritten(_compile(definition, original, sites.comprehensions), tuple(sites.sites))
    definition = rewritten(function)
    return Rewritten(_compile(count_passes(definition) if form is Form.COUNTING else definition, original, {}), ())


def rewritten(function: types.FunctionType) -> ast.FunctionDef:
    tree = _as_definition(syntax_tree(function))
    return _definition(tree, cloned(tree.body), watched_names(function))


def _as_definition(node: gast.AST) -> gast.AST:
    if not isinstance(node, gast.Lambda):
        return node
    return located(function_def("<lambda>", node.args, [located(gast.Return(node.body), node.body)]), node)


def _definition(tree: gast.AST, body: list[gast.AST], watched: frozenset[str]) -> ast.FunctionDef:
    rewriter, spec = _Rewriter(watched), cloned(tree.args)
    body = rewriter.block(body)
    spec.defaults, spec.kw_defaults = [], [None] * len(spec.kwonlyargs)
    parameters = [part for part in gast.walk(spec) if isinstance(part, gast.Name) and isinstance(part.ctx, gast.Param)]
    if watched:
        scope = gast.withitem(helper("recording"), None)
        body = [gast.With([scope], rewriter.watch([part.id for part in parameters]) + body, None)]
    for part in parameters:
        part.annotation = None
    result: ast.FunctionDef = gast.gast_to_ast(gast.copy_location(function_def("followed", spec, body), tree))
    return ast.fix_missing_locations(result)


def _compile(
    definition: ast.FunctionDef, original: types.CodeType, comprehensions: dict[str, gast.AST]
) -> types.CodeType:
    module = ast.parse(f"def scope({', '.join([RUN, SITES, *original.co_freevars])}): pass")
    definition.name = "<followed>"
    module.body[0].body = [definition]  # type: ignore[attr-defined]
    future = original.co_flags & 0x1000000  # `from __future__ import annotations`
    compiled = compile(module, original.co_filename, "exec", future, dont_inherit=True)
    code = next(code for code in nested_code(compiled) if code.co_name == definition.name)
    # Nested functions keep their own code objects, and with them their names and what is cached about them.
    twins = {_identity(inner): inner for inner in nested_code(original) if inner is not original}
    code = _with_twins(code, twins)
    constants = tuple(_defined(item, comprehensions, original) for item in code.co_consts)
    return code.replace(co_name=original.co_name, co_qualname=original.co_qualname, co_consts=constants)


def _defined(code: object, comprehensions: dict[str, gast.AST], outer: types.CodeType) -> object:
    """A comprehension's code gets the name that Python would give it, and is told its tree."""
    if not isinstance(code, types.CodeType) or code.co_name not in comprehensions:
        return code
    tree, label = comprehensions[code.co_name], code.co_name.split()[0]
    code = code.replace(co_name=label, co_qualname=f"{outer.co_qualname}.<locals>.{label}")
    define(code, gast.copy_location(function_def(label, tree.args, tree.body), tree))
    return code


def _identity(code: types.CodeType) -> Hashable:
    return code.co_name, code.co_freevars, frozenset(code.co_positions())


def _with_twins(code: types.CodeType, twins: dict[Hashable, types.CodeType]) -> types.CodeType:
    constants = [
        twins.get(_identity(item)) or _with_twins(item, twins) if isinstance(item, types.CodeType) else item
        for item in code.co_consts
    ]
    return code.replace(co_consts=tuple(constants))


def _pattern(target: gast.AST) -> Pattern:
    if isinstance(target, (gast.Tuple, gast.List)):
        return tuple(_pattern(item) for item in target.elts)
    return ... if isinstance(target, gast.Starred) else None


def _tested(test: gast.AST, statement: gast.AST) -> gast.AST:
    return helper("tested", test, constant((statement.lineno, statement.col_offset)))


class _Rewriter(gast.NodeTransformer):
    def __init__(self, watched: frozenset[str]) -> None:
        self.watched = watched

    def visit(self, node: gast.AST) -> gast.AST | list[gast.AST]:
        if getattr(node, "is_rewritten", False):
            return node
        result = super().visit(node)
        for new in result if isinstance(result, list) else [result]:
            if new is not node:
                gast.copy_location(new, node)
        return result

    def block(self, statements: list[gast.AST]) -> list[gast.AST]:
        body: list[gast.AST] = self.generic_visit(gast.Module(statements, [])).body
        return body

    def watch(self, names: list[str]) -> list[gast.AST]:
        return [assign(name(n, gast.Store), helper("watch", name(n))) for n in names if n in self.watched]

    def watch_targets(self, *targets: gast.AST) -> list[gast.AST]:
        parts = [part for target in targets for part in gast.walk(target) if isinstance(part, gast.Name)]
        return self.watch([part.id for part in parts if isinstance(part.ctx, gast.Store)])

    # Expressions

    def visit_BinOp(self, node: gast.AST) -> gast.AST:
        return helper("op", self.visit(node.left), constant(BINARY[type(node.op)].symbol), self.visit(node.right))

    def visit_UnaryOp(self, node: gast.AST) -> gast.AST:
        if isinstance(node.op, gast.Not) or isinstance(node.operand, gast.Constant):
            return self.generic_visit(node)
        return helper("unary", constant(UNARY[type(node.op)].symbol), self.visit(node.operand))

    def visit_Compare(self, node: gast.AST) -> gast.AST:
        self.generic_visit(node)
        if len(node.ops) > 1 or type(node.ops[0]) not in COMPARISONS:
            return node
        return helper("op", node.left, constant(COMPARISONS[type(node.ops[0])].symbol), node.comparators[0])

    def visit_Call(self, node: gast.AST) -> gast.AST:
        if isinstance(node.func, gast.Name) and node.func.id in _NEED_THE_FRAME and not node.args + node.keywords:
            return node
        self.generic_visit(node)
        return gast.Call(helper("callee", node.func), node.args, node.keywords)

    def visit_keyword(self, node: gast.AST) -> gast.AST:
        node.value = self.visit(node.value) if node.arg else helper("mapping", self.visit(node.value))
        return node

    def visit_Dict(self, node: gast.AST) -> gast.AST:
        self.generic_visit(node)
        node.values = [value if key else helper("mapping", value) for key, value in zip(node.keys, node.values)]
        return node

    def visit_Starred(self, node: gast.AST) -> gast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, gast.Load):
            node.value = helper("iterate", node.value)
        return node

    def visit_Attribute(self, node: gast.AST) -> gast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, gast.Load):
            return helper("attr", node.value, constant(node.attr))
        node.value = helper("into", node.value)
        return node

    def visit_Subscript(self, node: gast.AST) -> gast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, gast.Load):
            return helper("item", node.value, self.index(node.slice))
        node.value = helper("into", node.value)
        return node

    def index(self, node: gast.AST) -> gast.AST:
        if any(isinstance(part, gast.Slice) for part in [node, *getattr(node, "elts", [])]):
            return gast.Subscript(gast.Attribute(name(RUN), "index", gast.Load()), node, gast.Load())
        return node

    def visit_JoinedStr(self, node: gast.AST) -> gast.AST:
        fields = [part for part in gast.walk(node) if isinstance(part, gast.FormattedValue)]
        own = [part for part in fields if any(part is value for value in node.values)]
        for field in own:
            field.value = helper("shown", self.visit(field.value))
        return helper("text", node)

    def visit_YieldFrom(self, node: gast.AST) -> gast.AST:
        return gast.YieldFrom(helper("iterate", self.visit(node.value)))

    def visit_comprehension(self, node: gast.AST) -> gast.AST:
        pattern = _pattern(node.target)
        self.generic_visit(node)
        node.iter = self.iterated(node.iter, pattern)
        return node

    def iterated(self, source: gast.AST, pattern: Pattern) -> gast.AST:
        call = helper("iterate", source) if pattern is None else helper("each", source, constant(pattern))
        return gast.copy_location(call, source)

    def visit_Lambda(self, node: gast.AST) -> gast.AST:
        node.args.defaults = [self.visit(default) for default in node.args.defaults]
        node.args.kw_defaults = [default and self.visit(default) for default in node.args.kw_defaults]
        return node

    # Statements

    def visit_FunctionDef(self, node: gast.AST) -> gast.AST:
        node.decorator_list = [
            gast.copy_location(helper("callback", self.visit(decorator)), decorator)
            for decorator in node.decorator_list
        ]
        return self.visit_Lambda(node)

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Assign(self, node: gast.AST) -> list[gast.AST]:
        watches = self.watch_targets(*node.targets)
        patterns = [_pattern(target) for target in node.targets]
        self.generic_visit(node)
        if all(pattern is None for pattern in patterns):
            return [node, *watches]
        if len(patterns) == 1:
            node.value = helper("unpack", node.value, constant(patterns[0]))
            return [node, *watches]
        each = [assign(t, helper("unpack", name("_value_"), constant(p))) for t, p in zip(node.targets, patterns)]
        return [assign(name("_value_", gast.Store), node.value), *each, *watches]

    def visit_AnnAssign(self, node: gast.AST) -> gast.AST | list[gast.AST]:
        if node.value is None:
            return node
        node.target, node.value = self.visit(node.target), self.visit(node.value)
        return [node, *self.watch_targets(node.target)]

    def visit_AugAssign(self, node: gast.AST) -> gast.AST | list[gast.AST]:
        target, symbol = node.target, constant(BINARY[type(node.op)].symbol + "=")
        value = self.visit(node.value)
        if isinstance(target, gast.Name):
            return [assign(target, helper("op", name(target.id), symbol, value)), *self.watch([target.id])]
        owner = self.visit(target.value)
        if isinstance(target, gast.Attribute):
            place = helper("attribute_place", owner, constant(target.attr))
        else:
            place = helper("item_place", owner, self.index(self.visit(target.slice)))
        return gast.Expr(helper("update", place, symbol, value))

    def visit_For(self, node: gast.AST) -> gast.AST:
        pattern, watches = _pattern(node.target), self.watch_targets(node.target)
        self.generic_visit(node)
        node.iter, node.body = self.iterated(node.iter, pattern), watches + node.body
        return node

    def visit_If(self, node: gast.AST) -> gast.AST:
        is_users = not getattr(node.test, "is_rewritten", False)
        self.generic_visit(node)
        if is_users:
            node.test = gast.copy_location(_tested(node.test, node), node.test)
        return node

    def visit_Try(self, node: gast.AST) -> list[gast.AST]:
        self.generic_visit(node)
        enter, leave = (gast.Expr(helper("catch", constant(change))) for change in (1, -1))
        node.finalbody.insert(0, gast.copy_location(leave, node))
        return [gast.Expr(_tested(constant(True), node)), enter, node]

    visit_TryStar = visit_Try

    def visit_withitem(self, node: gast.AST) -> gast.AST:
        pattern = _pattern(node.optional_vars)
        self.generic_visit(node)
        node.context_expr = helper("context", node.context_expr, constant(pattern))
        return node

    def visit_Match(self, node: gast.AST) -> gast.AST:
        parts = [part for case in node.cases for part in gast.walk(case.pattern) if isinstance(part, gast.MatchClass)]
        names = tuple(each for part in parts for each in part.kwd_attrs)
        node.subject = helper("subject", self.visit(node.subject), constant(names))
        for case in node.cases:
            case.guard, case.body = case.guard and self.visit(case.guard), self.block(case.body)
        return node
