"""Rewriting a function so that everything that can compute with a number goes through the interpreter.

`y = np.sin(x) * a[i]` becomes `y = _run.op(_run.callee(_run.attr(np, 'sin'))(x), '*', _run.item(a, i))`. Control
flow, scopes and source positions are untouched. Nested functions are left alone, and rewritten when they are called.
"""

from __future__ import annotations

import ast
import types
from typing import Any

import gast

from ..frontend.bytecode import nested_code
from ..frontend.operators import BINARY, COMPARISONS, UNARY
from ..frontend.source import room_to_recurse, syntax_tree
from ..support.codetable import CodeTable
from .passes import count_passes, counting
from .watched import watched_names

RUN = "_run_"
_NEED_THE_FRAME = ("super", "locals", "globals", "vars", "dir")

_codes: CodeTable[types.CodeType] = CodeTable()
_counting_codes: CodeTable[types.CodeType] = CodeTable()


def instrumented(function: types.FunctionType, run: types.CellType) -> types.FunctionType:
    """The rewritten function. It shares the original's globals, cells and defaults."""
    original = function.__code__
    codes = _counting_codes if counting.get() else _codes
    code = codes.get(original)
    if code is None:
        with room_to_recurse():
            definition = rewritten(function)
            code = codes[original] = _compile(count_passes(definition) if counting.get() else definition, original)
    cells = dict(zip(original.co_freevars, function.__closure__ or ()))
    closure = tuple(run if name == RUN else cells[name] for name in code.co_freevars)
    result = types.FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    result.__kwdefaults__ = function.__kwdefaults__
    return result


def rewritten_codes(original: types.CodeType) -> list[types.CodeType]:
    return [code for codes in (_codes, _counting_codes) if (code := codes.get(original))]


def rewritten(function: types.FunctionType) -> ast.FunctionDef:
    node = _cloned(syntax_tree(function))
    watched = watched_names(function)
    rewriter = _Rewriter(watched)
    body = [gast.copy_location(gast.Return(node.body), node.body)] if isinstance(node, gast.Lambda) else node.body
    body = rewriter.block(body)
    parameters = [name for name in gast.walk(node.args) if isinstance(name, gast.Name) and _is_parameter(name)]
    if watched:
        scope = gast.withitem(_helper("recording"), None)
        body = [gast.With([scope], rewriter.watch([name.id for name in parameters]) + body, None)]
    for name in parameters:
        name.annotation = None
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    definition = gast.FunctionDef(name="followed", args=node.args, body=body, decorator_list=[], type_params=[])
    definition.returns = definition.type_comment = None
    result: ast.FunctionDef = gast.gast_to_ast(gast.copy_location(definition, node))
    return ast.fix_missing_locations(result)


def _cloned(node: Any) -> Any:
    """A copy of a syntax tree, several times as quick as `copy.deepcopy`."""
    if type(node) is list:
        return [_cloned(item) for item in node]
    if not isinstance(node, gast.AST):
        return node
    cls: Any = type(node)
    twin = cls.__new__(cls)
    vars(twin).update({name: _cloned(value) for name, value in vars(node).items()})
    return twin


def _is_parameter(name: Any) -> bool:
    return isinstance(name.ctx, gast.Param)


def _compile(definition: ast.FunctionDef, original: types.CodeType) -> types.CodeType:
    module = ast.parse(f"def scope({', '.join([RUN, *original.co_freevars])}): pass")
    definition.name = "<followed>"
    module.body[0].body = [definition]  # type: ignore[attr-defined]
    future = original.co_flags & 0x1000000  # `from __future__ import annotations`
    compiled = compile(module, original.co_filename, "exec", future, dont_inherit=True)
    code = next(code for code in nested_code(compiled) if code.co_name == definition.name)
    # Nested functions keep their own code objects, and with them their names and what is cached about them.
    twins = {_identity(inner): inner for inner in nested_code(original) if inner is not original}
    return _with_twins(code, twins).replace(co_name=original.co_name, co_qualname=original.co_qualname)


def _identity(code: types.CodeType) -> tuple[Any, ...]:
    return code.co_name, code.co_freevars, frozenset(code.co_positions())


def _with_twins(code: types.CodeType, twins: dict[Any, types.CodeType]) -> types.CodeType:
    constants = [
        twins.get(_identity(item)) or _with_twins(item, twins) if isinstance(item, types.CodeType) else item
        for item in code.co_consts
    ]
    return code.replace(co_consts=tuple(constants))


def _name(identifier: str, context: Any = gast.Load) -> Any:
    return gast.Name(identifier, context(), None, None)


def _constant(value: Any) -> Any:
    return gast.Constant(value, None)


def _helper(method: str, *args: Any) -> Any:
    return gast.Call(gast.Attribute(_name(RUN), method, gast.Load()), list(args), [])


def _assign(target: Any, value: Any) -> Any:
    return gast.Assign([target], value, None)


def _pattern(target: Any) -> Any:
    """The shape of an unpacking target: None for a plain one, `...` for a starred one."""
    if isinstance(target, (gast.Tuple, gast.List)):
        return tuple(_pattern(item) for item in target.elts)
    return ... if isinstance(target, gast.Starred) else None


class _Rewriter(gast.NodeTransformer):
    def __init__(self, watched: frozenset[str]) -> None:
        self.watched = watched

    def visit(self, node: Any) -> Any:
        result = super().visit(node)
        for new in result if isinstance(result, list) else [result]:
            if new is not node:
                gast.copy_location(new, node)
        return result

    def block(self, statements: list[Any]) -> list[Any]:
        body: list[Any] = self.generic_visit(gast.Module(statements, [])).body
        return body

    def watch(self, names: list[str]) -> list[Any]:
        return [_assign(_name(n, gast.Store), _helper("watch", _name(n))) for n in names if n in self.watched]

    def watch_targets(self, *targets: Any) -> list[Any]:
        parts = [part for target in targets for part in gast.walk(target) if isinstance(part, gast.Name)]
        return self.watch([part.id for part in parts if isinstance(part.ctx, gast.Store)])

    # Expressions

    def visit_BinOp(self, node: Any) -> Any:
        return _helper("op", self.visit(node.left), _constant(BINARY[type(node.op)].symbol), self.visit(node.right))

    def visit_UnaryOp(self, node: Any) -> Any:
        if isinstance(node.op, gast.Not) or isinstance(node.operand, gast.Constant):
            return self.generic_visit(node)
        return _helper("unary", _constant(UNARY[type(node.op)].symbol), self.visit(node.operand))

    def visit_Compare(self, node: Any) -> Any:
        self.generic_visit(node)
        if len(node.ops) > 1 or type(node.ops[0]) not in COMPARISONS:
            return node
        return _helper("op", node.left, _constant(COMPARISONS[type(node.ops[0])].symbol), node.comparators[0])

    def visit_Call(self, node: Any) -> Any:
        if isinstance(node.func, gast.Name) and node.func.id in _NEED_THE_FRAME and not node.args + node.keywords:
            return node
        self.generic_visit(node)
        return gast.Call(_helper("callee", node.func), node.args, node.keywords)

    def visit_keyword(self, node: Any) -> Any:
        node.value = self.visit(node.value) if node.arg else _helper("mapping", self.visit(node.value))
        return node

    def visit_Dict(self, node: Any) -> Any:
        self.generic_visit(node)
        node.values = [value if key else _helper("mapping", value) for key, value in zip(node.keys, node.values)]
        return node

    def visit_Starred(self, node: Any) -> Any:
        self.generic_visit(node)
        if isinstance(node.ctx, gast.Load):
            node.value = _helper("iterate", node.value)
        return node

    def visit_Attribute(self, node: Any) -> Any:
        self.generic_visit(node)
        if isinstance(node.ctx, gast.Load):
            return _helper("attr", node.value, _constant(node.attr))
        node.value = _helper("into", node.value)
        return node

    def visit_Subscript(self, node: Any) -> Any:
        self.generic_visit(node)
        if isinstance(node.ctx, gast.Load):
            return _helper("item", node.value, self.index(node.slice))
        node.value = _helper("into", node.value)
        return node

    def index(self, node: Any) -> Any:
        if any(isinstance(part, gast.Slice) for part in [node, *getattr(node, "elts", [])]):
            return gast.Subscript(gast.Attribute(_name(RUN), "index", gast.Load()), node, gast.Load())
        return node

    def visit_JoinedStr(self, node: Any) -> Any:
        fields = [part for part in gast.walk(node) if isinstance(part, gast.FormattedValue)]
        own = [part for part in fields if any(part is value for value in node.values)]
        for field in own:
            field.value = _helper("shown", self.visit(field.value))
        return _helper("text", node)

    def visit_YieldFrom(self, node: Any) -> Any:
        return gast.YieldFrom(_helper("iterate", self.visit(node.value)))

    def visit_comprehension(self, node: Any) -> Any:
        pattern = _pattern(node.target)
        self.generic_visit(node)
        node.iter = self.iterated(node.iter, pattern)
        return node

    def iterated(self, source: Any, pattern: Any) -> Any:
        call = _helper("iterate", source) if pattern is None else _helper("each", source, _constant(pattern))
        return gast.copy_location(call, source)

    def visit_Lambda(self, node: Any) -> Any:
        node.args.defaults = [self.visit(default) for default in node.args.defaults]
        node.args.kw_defaults = [default and self.visit(default) for default in node.args.kw_defaults]
        return node

    # Statements

    def visit_FunctionDef(self, node: Any) -> Any:
        node.decorator_list = [
            gast.copy_location(_helper("callback", self.visit(decorator)), decorator)
            for decorator in node.decorator_list
        ]
        return self.visit_Lambda(node)

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Assign(self, node: Any) -> Any:
        watches = self.watch_targets(*node.targets)
        patterns = [_pattern(target) for target in node.targets]
        self.generic_visit(node)
        if all(pattern is None for pattern in patterns):
            return [node, *watches]
        if len(patterns) == 1:
            node.value = _helper("unpack", node.value, _constant(patterns[0]))
            return [node, *watches]
        each = [_assign(t, _helper("unpack", _name("_value_"), _constant(p))) for t, p in zip(node.targets, patterns)]
        return [_assign(_name("_value_", gast.Store), node.value), *each, *watches]

    def visit_AnnAssign(self, node: Any) -> Any:
        if node.value is None:
            return node
        node.target, node.value = self.visit(node.target), self.visit(node.value)
        return [node, *self.watch_targets(node.target)]

    def visit_AugAssign(self, node: Any) -> Any:
        target, symbol = node.target, _constant(BINARY[type(node.op)].symbol + "=")
        value = self.visit(node.value)
        if isinstance(target, gast.Name):
            return [_assign(target, _helper("op", _name(target.id), symbol, value)), *self.watch([target.id])]
        owner = self.visit(target.value)
        if isinstance(target, gast.Attribute):
            place = _helper("attribute_place", owner, _constant(target.attr))
        else:
            place = _helper("item_place", owner, self.index(self.visit(target.slice)))
        return gast.Expr(_helper("update", place, symbol, value))

    def visit_For(self, node: Any) -> Any:
        pattern, watches = _pattern(node.target), self.watch_targets(node.target)
        self.generic_visit(node)
        node.iter, node.body = self.iterated(node.iter, pattern), watches + node.body
        return node

    def visit_withitem(self, node: Any) -> Any:
        pattern = _pattern(node.optional_vars)
        self.generic_visit(node)
        node.context_expr = _helper("context", node.context_expr, _constant(pattern))
        return node

    def visit_Match(self, node: Any) -> Any:
        parts = [part for case in node.cases for part in gast.walk(case.pattern) if isinstance(part, gast.MatchClass)]
        names = tuple(name for part in parts for name in part.kwd_attrs)
        node.subject = _helper("subject", self.visit(node.subject), _constant(names))
        for case in node.cases:
            case.guard, case.body = case.guard and self.visit(case.guard), self.block(case.body)
        return node
