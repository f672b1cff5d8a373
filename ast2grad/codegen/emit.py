"""SSA to a Python syntax tree, with nested expressions where the user had them and no chains of temporaries."""

from __future__ import annotations

import ast
import bisect
import operator
import types
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..analysis import effects
from ..analysis.aliases import Aliases
from ..errors import Position
from ..frontend.operators import BINARY, COMPARISONS, UNARY
from ..ir import nodes
from ..ir.nodes import (
    DIM,
    FOR,
    HUSH,
    IF,
    SHAPE,
    UNHUSH,
    Block,
    Function,
    Op,
    Value,
    is_mutable,
    is_numeric,
    made_by,
    ndim,
    values_in,
)
from ..ir.types import Opaque
from ..support import trees
from .namespace import Namespace
from .naming import Names
from .text import comment

_SYNTAX = {each.function: getattr(ast, each.node) for table in (BINARY, COMPARISONS, UNARY) for each in table.values()}
_UPDATES = {nodes.ADD_TO: ast.Add, nodes.SUBTRACT_FROM: ast.Sub}
_LARGEST_EXPRESSION = 24


def emit(function: Function, namespace: Namespace, commented: bool = False) -> ast.FunctionDef:
    """Each statement of the result has a `position`. With `commented`, they are headed by the user's lines."""
    function = function.clone()
    _gather_shapes(function.body)
    return _Emitter(function, namespace, commented).definition()


def _gather_shapes(body: Block) -> None:
    """Spell the tuple of all an array's dims as `a.shape`."""
    for block in body.all_blocks():
        ops = []
        for op in block.ops:
            args = list(op.args)
            for k, arg in enumerate(args):
                dims = [made_by(item, DIM) for item in arg] if type(arg) is tuple and callable(op.target) else []
                is_index = op.target in (operator.getitem, operator.setitem, nodes.ADD_AT)
                if dims and dims[0] and not is_index:
                    array = dims[0].args[0]
                    if [dim and dim.args for dim in dims] == [(array, axis) for axis in range(ndim(array))]:
                        ops.append(Op(SHAPE, (array,), results=[Value(Opaque(tuple))], position=op.position))
                        args[k] = ops[-1].result
            op.args = tuple(args)
            ops.append(op)
        block.set_ops(ops)
    used = {
        value
        for block in body.all_blocks()
        for value in values_in([block.yields, [(op.args, op.kwargs) for op in block.ops]])
    }
    for block in body.all_blocks():
        block.ops = [op for op in block.ops if op.target is not DIM or op.result in used]


def _inlined(body: Block) -> set[Op]:
    """The operations that are printed inside the expression that uses them."""
    users = Aliases(body).uses
    inlined: set[Op] = set()
    for block in body.all_blocks():
        places: dict[Op | Block, int] = {op: k for k, op in enumerate(block.ops)} | {block: len(block.ops)}
        barriers = [k for k, op in enumerate(block.ops) if op.blocks or effects.has_effect(op)]
        brackets = [k for k, op in enumerate(block.ops) if op.target is HUSH or op.target is UNHUSH]
        sizes: dict[int, int] = defaultdict(int)
        for k, op in reversed(list(enumerate(block.ops))):
            if op.target is list.pop and op.args[0].type.is_single:  # It is only a variable.
                inlined.add(op)
            if op.blocks or len(op.results) != 1 or op.layout is not None or effects.has_effect(op) or op.result.name:
                continue
            if len(users[op.result]) != 1 or (place := places.get(users[op.result][0])) is None:
                continue
            is_last_test = block.parent and block.parent.target is FOR and op.result is block.yields[-1]
            is_ordered = effects.read(op) or (op.is_users and not effects.cannot_raise(op))
            fixed = barriers if is_ordered else brackets
            if (
                bisect.bisect(fixed, k) >= bisect.bisect_left(fixed, place)
                and sizes[place] < _LARGEST_EXPRESSION
                and not (is_last_test and op.target is not operator.not_)
            ):
                inlined.add(op)
                places[op] = place
                sizes[place] += 1
    return inlined


class _Emitter:
    def __init__(self, function: Function, namespace: Namespace, commented: bool) -> None:
        self.function, self.namespace, self.commented = function, namespace, commented
        self.inlined = _inlined(function.body)
        self.last_line: Any = None
        for op in function.body.walk():  # So that the globals they take are known before variables are named.
            for leaf in trees.leaves((op.args, op.kwargs, op.target if self._is_spelt(op) else None)):
                if type(leaf) is not Value:
                    namespace.constant(leaf)
        reserved = namespace.reserved | {op.target.name for op in nodes.calls_in(function)}
        self.names = Names(function.body, self._statements, self._reads, reserved)

    def _statements(self, block: Block) -> list[Op]:
        return [op for op in block.ops if op not in self.inlined and op.target is not nodes.TOUCH]

    def _reads(self, nest: object) -> list[Value]:
        found = []
        for value in values_in(nest):
            found += self._reads((value.op.args, value.op.kwargs)) if value.op and value.op in self.inlined else [value]
        return found

    def definition(self) -> ast.FunctionDef:
        function = self.function
        params, head = [self.names[param] for param in function.body.params], []
        if function.saved is not None:
            packed, params = function.body.params[: function.saved], ["saved", *params[function.saved :]]
            head = (
                [self._assign(ast.Tuple([self._store(v) for v in packed]), ast.Name("saved"), None)] if packed else []
            )
        result = function.body.yields[0]
        last = next((value.op.position for value in values_in(result) if value.op in self.inlined), None)
        ending = [] if result is None and function.body.ops else [_at(ast.Return(self.expression(result)), last)]
        body = self._block(function.body, *ending) or [ast.Pass()]
        arguments = ast.arguments([], [ast.arg(name, None) for name in params], None, [], [], None, [])
        return ast.FunctionDef(function.name, arguments, head + body, [], None)

    # Statements

    def _block(self, block: Block, *ending: ast.stmt) -> list[ast.stmt]:
        whole: list[ast.stmt] = []
        bodies: dict[Op | None, list[ast.stmt]] = {None: whole}  # With that of each `with` that is still open.
        for op in self._statements(block):
            position, body = op.position, next(reversed(bodies.values()))
            if op.target is list.append and self._is_saved_already(*op.args):
                continue
            if op.target is HUSH:
                bodies[op] = []
                body.append(_at(ast.With([ast.withitem(self._operation(op))], bodies[op]), position))
                continue
            if op.target is UNHUSH:
                while op.args[0].op in bodies:
                    closed = bodies.popitem()[1]
                    closed += [] if closed else [_at(ast.Pass(), position)]
                continue
            if self.commented and position and not op.blocks and (position.filename, position.line) != self.last_line:
                self.last_line = position.filename, position.line
                body.append(comment(f"line {position.line}: {position.text.strip()}"))
            body += (
                self._if(op) if op.target is IF else self._loop(op) if op.is_loop else [_at(self._simple(op), position)]
            )
        next(reversed(bodies.values())).extend(ending)
        return whole

    def _is_saved_already(self, tape: Value, item: object) -> bool:
        if not tape.type.is_single or type(item) is not Value or item.op in self.inlined:
            return False
        return self.names[item] == self.names[tape]

    def _store(self, value: Value) -> ast.expr:
        return ast.Name(self.names[value])

    def _assign(self, target: ast.expr, value: ast.expr, position: Position | None, source: object = ()) -> ast.stmt:
        """`x = x + y` is spelt `x += y` if `x` was a number. `source` is the nest that `value` was made from."""
        left = value.left if isinstance(value, ast.BinOp) else None
        if isinstance(left, ast.Name) and isinstance(target, ast.Name) and left.id == target.id:
            if not any(is_mutable(read) for read in self._reads(source) if self.names[read] == left.id):
                return _at(ast.AugAssign(target, value.op, value.right), position)  # type: ignore[attr-defined]
        return _at(ast.Assign([target], value), position)

    def _moves(self, targets: list[Value], sources: Sequence[object], position: Position | None) -> list[ast.stmt]:
        """Assign all at once: one by one where some order allows that."""
        moves = {
            self.names[target]: source
            for target, source in zip(targets, sources)
            if type(source) is not Value or source.op in self.inlined or self.names[source] != self.names[target]
        }
        reads = {name: {self.names[value] for value in self._reads(source)} for name, source in moves.items()}
        readers = Counter(read for name in moves for read in reads[name] - {name})
        body = []
        while ready := [name for name in moves if not readers[name]]:
            for name in ready:
                source = moves.pop(name)
                readers.subtract(reads[name] - {name})
                place = source.op.position if type(source) is Value and source.op in self.inlined else position
                body.append(self._assign(ast.Name(name), self.expression(source), place, source))
        if moves:
            values = self.expression(tuple(moves.values()))
            body.append(self._assign(ast.Tuple(list(map(ast.Name, moves))), values, position))
        return body

    def _if(self, op: Op) -> list[ast.stmt]:
        test = self.expression(op.args[0])
        arms = []
        for arm in op.blocks:
            self.last_line = None
            arms.append(self._block(arm) + self._moves(op.results, arm.yields, op.position))
        self.last_line = None
        if not arms[0]:
            test, arms = _negated(test), arms[::-1]
        return [_at(ast.If(test, *arms), op.position)] if arms[0] else []

    def _loop(self, op: Op) -> list[ast.stmt]:
        block, position = op.blocks[0], op.position
        condition = [self.names.conditions[op]] if op in self.names.conditions else []
        before = self._moves(op.carried + condition, (*op.inits, *op.header), position)
        self.last_line = None
        body = self._block(block) + self._moves(op.carried + condition, block.yields, position)
        self.last_line = None
        if not condition and block.yields[-1] is not True:
            body.append(
                _at(ast.If(_negated(self.expression(block.yields[-1])), [_at(ast.Break(), position)], []), position)
            )
        body = body or [_at(ast.Pass(), position)]
        if op.target is not FOR:
            return [*before, _at(ast.While(self.expression(condition[0] if condition else True), body, []), position)]
        start, stop, step = op.header
        bounds = (start, stop, step) if step != 1 else (start, stop) if start != 0 else (stop,)
        over = ast.Call(ast.Name("range"), list(map(self.expression, bounds)), [])
        over = ast.Call(ast.Name("reversed"), [over], []) if op.kwargs else over
        return [*before, _at(ast.For(self._store(block.params[0]), over, body, []), position)]

    def _simple(self, op: Op) -> ast.stmt:
        if op.target is nodes.RAISE:
            return ast.Raise(self.expression(op.args[0]), None)
        if op.target is operator.setitem:
            return ast.Assign([self._subscript(*op.args[:2])], self.expression(op.args[2]))
        if op.target in _UPDATES:
            whole = self.expression(op.args[0])
            is_whole = op.args[1] is ... and (isinstance(whole, ast.Name) or effects.is_slice(op.args[0]))
            target: Any = whole if is_whole else self._subscript(*op.args[:2])
            return ast.AugAssign(target, _UPDATES[op.target](), self.expression(op.args[2]))
        if op.target is list.append and op.args[0].type.is_single:
            return ast.Assign([self._store(op.args[0])], self.expression(op.args[1]))
        if not op.results:
            return ast.Expr(self._operation(op))
        return self._assign(self.expression(op.outcome, store=True), self._operation(op), None, op.args)

    # Expressions

    def expression(self, item: object, store: bool = False) -> ast.expr:
        if type(item) is Value:
            return self._operation(item.op) if item.op and item.op in self.inlined else self._store(item)
        if isinstance(item, (tuple, list)):
            items = [self.expression(part, store) for part in item]
            if hasattr(item, "_fields") and not store:
                return ast.Call(self.namespace.constant(type(item)), items, [])
            return ast.List(items) if isinstance(item, list) else ast.Tuple(items)
        if type(item) is dict:
            return ast.Dict(list(map(self.expression, item)), list(map(self.expression, item.values())))
        if type(item) is slice:
            return ast.Call(ast.Name("slice"), list(map(self.expression, (item.start, item.stop, item.step))), [])
        return self.namespace.constant(item)

    def _subscript(self, owner: object, index: object) -> ast.expr:
        def part(item: object) -> ast.expr:
            if type(item) is not slice:
                return self.expression(item)
            return ast.Slice(*[None if x is None else self.expression(x) for x in (item.start, item.stop, item.step)])

        return ast.Subscript(
            self.expression(owner), ast.Tuple(list(map(part, index))) if type(index) is tuple else part(index)
        )

    def _is_spelt(self, op: Op) -> bool:
        """Whether the target appears by name, rather than as syntax or a method."""
        is_syntax = op.target in _SYNTAX or op.target in (operator.getitem, operator.setitem, operator.call, getattr)
        return callable(op.target) and not is_syntax and op.target is not UNHUSH and not _is_method(op.target)

    def _operation(self, op: Op) -> ast.expr:
        target = op.target
        if target is operator.getitem:
            return self._subscript(*op.args)
        if target is getattr:
            return ast.Attribute(self.expression(op.args[0]), op.args[1])
        if target is nodes.FORMAT:
            return ast.JoinedStr([self._field(part) for part in op.args])

        def argument(item: Any) -> ast.expr:
            # To NumPy, `np.float32` is as good as its dtype. To `print` or an exception it is not.
            is_for_numpy = isinstance(item, np.dtype) and item.isnative and any(map(is_numeric, op.results))
            return self.expression(item.type if is_for_numpy else item)

        args = list(map(argument, op.args))
        keywords = [ast.keyword(name, argument(value)) for name, value in op.kwargs.items()]
        if target in _SYNTAX:
            syntax = _SYNTAX[target]()
            if isinstance(syntax, ast.cmpop):
                return ast.Compare(args[0], [syntax], args[1:])
            return ast.BinOp(args[0], syntax, args[1]) if len(args) == 2 else ast.UnaryOp(syntax, args[0])
        if target in (DIM, SHAPE):
            shape = ast.Attribute(args[0], "shape")
            return shape if target is SHAPE else ast.Subscript(shape, args[1])
        if target is nodes.LIST:
            return ast.Constant(None) if op.result.type.is_single else ast.List(args)
        if target is list.pop and op.args[0].type.is_single:
            return args[0]
        if target is operator.call:
            return ast.Call(args[0], args[1:], keywords)
        if type(target) is nodes.Callee:
            return ast.Call(ast.Name(target.name), args, [])
        if target is nodes.REPEAT:
            return ast.BinOp(ast.List(args[:1]), ast.Mult(), args[1])
        if target is np.transpose and len(args) == 1 and not keywords and ndim(op.args[0]):
            return ast.Attribute(args[0], "T")
        if _is_method(target):
            return ast.Call(ast.Attribute(args[0], target.__name__), args[1:], keywords)
        return ast.Call(self.namespace.constant(target), args, keywords)

    def _field(self, part: str | tuple[object, int, str]) -> ast.expr:
        if isinstance(part, str):
            return ast.Constant(part)
        value, conversion, spec = part
        return ast.FormattedValue(
            self.expression(value), conversion, ast.JoinedStr([ast.Constant(spec)]) if spec else None
        )


def _is_method(target: object) -> bool:
    owner = getattr(target, "__qualname__", "").rpartition(".")[0]
    return isinstance(target, types.MethodDescriptorType) or owner in ("Generator", "RandomState", "Checkpoint")


def _negated(test: ast.expr) -> ast.expr:
    return (
        test.operand if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not) else ast.UnaryOp(ast.Not(), test)
    )


def _at(statement: ast.stmt, position: Position | None) -> ast.stmt:
    statement.position = position  # type: ignore[attr-defined]
    return statement
