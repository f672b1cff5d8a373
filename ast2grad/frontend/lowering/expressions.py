"""Lowering expressions."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

import gast

from ...analysis.effects import writes_to_arrays
from ...errors import NotStatic
from ...ir.nodes import FORMAT, is_mutable, ndim, values_in
from ...ir.types import Opaque
from ...support import trees
from .. import sequences
from ..operators import BINARY
from ..syntax import construct
from ..values import Abstract, Borrowed, Closure, Generator, Items, Partial, Term
from . import arithmetic, comprehensions, dicts, generators, iteration, lists, variables
from .assignment import assign
from .attributes import attribute
from .comparisons import compare, short_circuit, test, truth
from .conditionals import choose, resolved
from .state import Kwargs, Lowering
from .subscripts import subscript

_FOLDS = {id(sum): (0, operator.add), id(math.prod): (1, operator.mul)}
_COLLECT = (tuple, list, dict, sorted)
_USE_EACH_IN_TURN = (sum, math.prod, min, max, math.fsum)


def evaluate(low: Lowering, node: gast.AST) -> Term:
    low.locate(node)
    low.budget.spend(node)
    if type(node) not in _EXPRESSIONS:
        raise NotStatic(f"it uses {construct(node)}")
    return _EXPRESSIONS[type(node)](low, node)


def evaluate_all(low: Lowering, nodes: list[gast.AST]) -> list[Term]:
    values = []
    for node in nodes:
        is_starred = isinstance(node, gast.Starred)
        values += iteration.listed(low, low.evaluate(node.value)) if is_starred else [low.evaluate(node)]
    return values


def _attribute(low: Lowering, node: gast.AST) -> Term:
    owner = low.evaluate(node.value)
    low.locate(node)
    return (
        attribute(low, owner, node.attr) if isinstance(owner, Borrowed) else resolved(low, attribute, owner, node.attr)
    )


def _subscript(low: Lowering, node: gast.AST) -> Term:
    owner, index = low.evaluate(node.value), low.evaluate(node.slice)
    low.locate(node)
    return resolved(low, subscript, owner, index)


def _named(low: Lowering, node: gast.AST) -> Term:
    value = low.evaluate(node.value)
    assign(low, node.target, value)
    return value


# Displays


def _tuple(low: Lowering, node: gast.AST) -> tuple[Term, ...]:
    return tuple(map(low.storable, evaluate_all(low, node.elts)))


def _list(low: Lowering, node: gast.AST) -> Term:
    items: list[Term] = []
    for k, part in enumerate(node.elts):
        value = low.evaluate(part.value if isinstance(part, gast.Starred) else part)
        if not isinstance(part, gast.Starred):
            items.append(low.storable(value))
        elif lists.is_real(value) and value not in low.externals.inputs:
            return _long_list(low, node, items, value, node.elts[k + 1 :])
        else:
            items += iteration.listed(low, value)
    low.locate(node)
    # Generated code's lists are all stacks, and finding that out one by one would take a pass for each.
    return lists.new_list(low, node, items, always_real=low.is_generated and not items)


def _long_list(low: Lowering, node: gast.AST, first: list[Term], starred: Term, rest: list[gast.AST]) -> Term:
    """A display that unpacks a list whose length is known only at run time."""
    low.locate(node)
    items = low.call(sequences.joined, (tuple(first), starred), {})
    for part in rest:
        more = low.evaluate(part.value) if isinstance(part, gast.Starred) else (low.evaluate(part),)
        low.locate(part)
        low.call(list.extend, (items, more), {})
    return items


def _dict(low: Lowering, node: gast.AST) -> Term:
    entries: dicts.Entries = {}
    for key, value in zip(node.keys, node.values):
        if key:
            entries |= {low.fixed(low.evaluate(key)): low.storable(low.evaluate(value))}
        else:
            entries |= dicts.unpacked(low, low.evaluate(value))
    return dicts.new_dict(low, node, entries)


def _slice(low: Lowering, node: gast.AST) -> Term:
    return slice(*[part and low.evaluate(part) for part in (node.lower, node.upper, node.step)])


def _text(low: Lowering, node: gast.AST) -> Term:
    parts = []
    for part in node.values:
        if isinstance(part, gast.Constant):
            parts.append(part.value)
            continue
        mark, value = len(low.block.ops), low.concrete(low.evaluate(part.value))
        if any(map(is_mutable, values_in(parts))) and writes_to_arrays(low.block.ops[mark:]):
            raise NotStatic("an f-string writes to an array after it has shown one")
        parts.append((value, part.conversion, low.fixed(low.evaluate(part.format_spec)) if part.format_spec else ""))
    if all(isinstance(part, str) for part in parts):
        return "".join(parts)
    return low.emit(FORMAT, parts, results=[Opaque(str)]).result


def closure(low: Lowering, node: gast.AST) -> Closure:
    spec = node.args
    named = [*zip((spec.posonlyargs + spec.args)[::-1], spec.defaults[::-1])][::-1]
    named += zip(spec.kwonlyargs, spec.kw_defaults)
    return Closure(node, low.frame, {name.id: low.evaluate(default) for name, default in named if default}, low.block)


# Operators


def _binary(low: Lowering, node: gast.AST) -> Term:
    spine = [node]  # A long sum nests to the left, deeper than Python lets a function recurse.
    while isinstance(spine[-1].left, gast.BinOp):
        spine.append(spine[-1].left)
    left = low.evaluate(spine[-1].left)
    for each in reversed(spine):
        right = low.evaluate(each.right)
        low.locate(each)
        left = resolved(low, arithmetic.binary, BINARY[type(each.op)].function, left, right)
    return left


def _unary(low: Lowering, node: gast.AST) -> Term:
    if isinstance(node.op, gast.Not):
        return low.negated(test(low, node.operand))
    value = low.evaluate(node.operand)
    low.locate(node)
    return resolved(low, arithmetic.unary, node, value)


def _conditional(low: Lowering, node: gast.AST) -> Term:
    return choose(low, test(low, node.test), lambda: low.evaluate(node.body), lambda: low.evaluate(node.orelse))


def _comparison(low: Lowering, node: gast.AST) -> Term:
    def chain(left: Term, k: int) -> Term:
        other = node.comparators[k]
        is_choice = isinstance(other, gast.Set) and isinstance(node.ops[k], (gast.In, gast.NotIn))
        right = _tuple(low, other) if is_choice and len(node.ops) == 1 and not ndim(left) else low.evaluate(other)
        low.locate(node)
        result = resolved(low, compare, type(node.ops[k]), left, right)
        if k + 1 == len(node.ops):
            return result
        return choose(low, truth(low, result), lambda: chain(right, k + 1), lambda: result)

    return chain(low.evaluate(node.left), 0)


# Calls


def _call(low: Lowering, node: gast.AST) -> Term:
    function, first = low.evaluate(node.func), node.args[0] if node.args else None
    if isinstance(first, gast.GeneratorExp) and not node.keywords:
        if len(node.args) == 1 and id(function) in _FOLDS:
            return comprehensions.folded(low, first, *_FOLDS[id(function)])
        if len(node.args) == 1 and (function is any or function is all):
            return comprehensions.searched(low, first, function is any)
        collects = any(function is each for each in _COLLECT)
        if collects or any(function is each for each in _USE_EACH_IN_TURN):
            rest = evaluate_all(low, node.args[1:])  # Python does so before the generator starts.
            items = comprehensions.list_of(low, first) if collects else comprehensions.all_at_once(low, first)
            return call_with(low, function, [items, *rest], node)
    return call_with(low, function, evaluate_all(low, node.args), node)


def call_with(low: Lowering, function: Term, args: list[Term], node: gast.AST) -> Term:
    """The call that `node` spells, once its positional arguments are evaluated."""
    kwargs: Kwargs = {}
    for keyword in node.keywords:
        value = low.evaluate(keyword.value)
        for name, each in ({keyword.arg: value} if keyword.arg else dicts.unpacked(low, value)).items():
            if not isinstance(name, str) or name in kwargs:
                raise NotStatic("a keyword argument is given twice, or its name is not a string")
            kwargs[name] = each
    low.locate(node)
    callee = function.function if isinstance(function, Partial) else function
    if isinstance(callee, Abstract) and any(isinstance(x, (Items, Generator)) for x in trees.leaves((args, kwargs))):
        raise NotStatic("an iterator is passed to a function")
    return resolved(low, Lowering.call, function, tuple(args), kwargs)


_EXPRESSIONS: dict[type, Callable[[Lowering, gast.AST], Term]] = {
    gast.Attribute: _attribute,
    gast.BinOp: _binary,
    gast.BoolOp: lambda low, node: short_circuit(low, node.values, isinstance(node.op, gast.And), low.evaluate),
    gast.Call: _call,
    gast.Compare: _comparison,
    gast.Constant: lambda low, node: node.value,
    gast.Dict: _dict,
    gast.DictComp: comprehensions.dict_of,
    gast.GeneratorExp: comprehensions.generator_of,
    gast.IfExp: _conditional,
    gast.JoinedStr: _text,
    gast.Lambda: closure,
    gast.List: _list,
    gast.ListComp: comprehensions.list_of,
    gast.Name: lambda low, node: variables.read(low, node.id),
    gast.NamedExpr: _named,
    gast.Slice: _slice,
    gast.Subscript: _subscript,
    gast.Tuple: _tuple,
    gast.UnaryOp: _unary,
    gast.Yield: generators.lower_yield,
    gast.YieldFrom: generators.lower_yield_from,
}
