"""Lowering a call that has a user's rule.

Only the plain case compiles: a function and a rule that both lower, and that have no effects. The interpreter takes
the rest, and so reports every breach of a rule's contract but a wrong length.
"""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from ..analysis.aliases import Aliases
from ..codegen.module import Module
from ..errors import NotStatic, RuleError
from ..frontend.lowering import PYTHON, Args, Kwargs, Lowering, dicts, lower_call
from ..frontend.lowering.attributes import attribute
from ..frontend.lowering.conditionals import branch
from ..frontend.lowering.inlining import bound_arguments
from ..frontend.source import syntax_tree
from ..frontend.values import External, Partial, Term
from ..ir import types as ir_types
from ..ir.nodes import FORMAT, Block, Function, Value, free_values, is_mutable, is_numeric, ndim, type_of, values_in
from ..optimize import optimize
from ..rules.registry import Custom, lookup, reads
from ..support.interception import is_intercepted
from ..support.origin import is_library, public_name
from .attachments import attachment


def call(low: Lowering, function: Any, args: Args, kwargs: Kwargs) -> Any:
    if isinstance(function, (types.FunctionType, np.ufunc)) and isinstance(record := lookup(function), Custom):
        rule = record.bprop and low.externals.read(low.externals.constant(record.bprop), record.bprop)
        return _ruled(low, function, *_opened(low, function, args, kwargs), rule)
    value = function.value if isinstance(function, External) else None
    methods: list[Any] = [getattr(type(value), name, None) for name in ("forward", "__call__", "bprop")]
    if not kwargs and all(isinstance(method, types.FunctionType) for method in methods[1:]):
        low.externals.require_no_rule(function)
        is_layer = methods[0] is not None and is_library(methods[1])
        body = attribute(low, function, "forward" if is_layer else "__call__")
        return _ruled(low, value, body, args, attribute(low, function, "bprop"))
    return PYTHON.call(low, function, args, kwargs)


def _opened(low: Lowering, function: Any, args: Args, kwargs: Kwargs) -> tuple[Any, Args]:
    """What lowers the body of `function`, and the arguments as its rule takes them."""
    while is_intercepted(function):
        function = function.__wrapped__
    if isinstance(function, np.ufunc) and len(args) == function.nin and not kwargs:
        return _Lowered(functools.partial(low.typed, function)), args
    if not isinstance(function, types.FunctionType) or is_library(function):
        raise NotStatic(f"{public_name(function)} has a rule of its own, and is not the user's Python")
    opened = External(function, low.externals.constant(function))
    low.externals.require(f"{opened.name}.__code__ is {low.externals.constant(function.__code__)}")
    node = syntax_tree(function)
    if node.args.vararg or node.args.kwarg or node.args.kwonlyargs:
        raise NotStatic(f"{public_name(function)} has a rule of its own, and more than positional parameters")
    bound = bound_arguments(low, node, opened, args, kwargs)
    return opened, tuple(bound[arg.id] for arg in node.args.posonlyargs + node.args.args)


def _ruled(low: Lowering, function: Term, body: Term, args: Args, rule: Term) -> Term:
    name = public_name(function)
    if not all(_is_real(arg) or arg is None or type(arg) is str for arg in args):
        raise NotStatic(f"{name} has a rule of its own, and takes more than real numbers and arrays")
    block, result = _without_effects(low, name, body, args)
    outputs = list(result) if type(result) is tuple else [result]
    if not all(type(x) is Value and _is_real(x) and x.type.is_always("f") for x in outputs):
        raise NotStatic(f"{name} has a rule of its own, and returns more than floats")
    hidden = [value for value in free_values([block]) if not any(value is arg for arg in args)]
    probe = _closed(block)
    aliases = Aliases(probe)
    classes = [aliases.class_of(value) for value in (*probe.params, *probe.yields) if is_mutable(value)]
    shared = [*filter(is_mutable, free_values([block]))] if len(set(classes)) < len(classes) else None
    for op in block.ops:
        low.append(op)
    operands = {f"arg{k}": arg for k, arg in enumerate(args) if type(arg) is Value}
    derivatives, unread = _derivatives(low, name, rule, args, result, operands) if rule else ({}, [])
    operands |= {f"hidden{k}": value for k, value in enumerate(hidden)}
    short = getattr(function, "__name__", type(function).__name__)
    target = attachment(short if short.isidentifier() else "function", list(operands), derivatives, unread)
    op = low.emit(target, (result, *operands.values()), results=[x.type for x in outputs])
    op.layout, op.is_users = tuple(x.type for x in outputs) if type(result) is tuple else None, False
    if shared is not None:
        low.checks.append(functools.partial(_require_unwritten, [*shared, *op.results]))
    return op.outcome


def _without_effects(low: Lowering, name: str, function: Term, args: Args) -> tuple[Block, Any]:
    """A call's operations in a block of their own, and its result."""
    with low.inside(Block()) as block, low.heap.unchanged():
        result = function.lower(*args) if type(function) is _Lowered else lower_call(low, function, args, {})
        result = dicts.finished(low, result)
    block.yields = values_in(low.concrete(result))
    probe = _closed(block)
    aliases = Aliases(probe)
    if any(op.has_effect for op in block.walk()) or any(map(aliases.is_written, probe.params)):
        raise NotStatic(f"{name} has a rule of its own, and one of them has an effect")
    if not all(map(is_numeric, probe.params)):
        raise NotStatic(f"{name} has a rule of its own, and one of them reads a list")
    return block, result


def _derivatives(
    low: Lowering, name: str, rule: Term, args: Args, result: Term, operands: dict[str, Value]
) -> tuple[dict[str, Any], list[str]]:
    """For each operand its part of the rule, as generated text, or else its name. Adds what else the rule reads."""
    if not isinstance(rule, Partial) and not isinstance(getattr(rule, "value", None), types.FunctionType):
        raise NotStatic(f"the rule of {name} is not a plain function")
    with low.inside(Block()) as whole:
        given = {key: whole.add_param(value.type, key) for key, value in operands.items()}
        out = _parameter(low, whole, "out", result, lambda kind: kind)
        dout = _parameter(low, whole, "dout", result, ir_types.adjoint)
        own = tuple(given.get(f"arg{k}", arg) for k, arg in enumerate(args))
        block, gradients = _without_effects(low, name, rule, (*own, out, dout))
        for op in block.ops:
            low.append(op)
    if len(args) == 1 and not (isinstance(gradients, tuple) and len(gradients) == 1):
        gradients = (gradients,)
    if not isinstance(gradients, (tuple, list)) or len(gradients) != len(args):
        raise NotStatic(f"the rule of {name} does not return a gradient for each argument")
    whole.yields = values_in(gradients)
    for k, value in enumerate(free_values([whole])):
        operands[f"read{k}"] = value
        whole.substitute({value: whole.add_param(value.type, f"read{k}")})
    pulled, derivatives, unread = iter(range(len(whole.yields))), {}, []
    for k, d in enumerate(gradients):
        place = next(pulled) if type(d) is Value else None
        if d is not None and (not _is_real(d) or ndim(d) != ndim(args[k])):
            raise NotStatic(f"the rule of {name} returns something other than its argument's gradient")
        if f"arg{k}" in given and d is None:
            unread.append(f"arg{k}")
        elif f"arg{k}" in given:
            twins: dict[Value, Value] = {}
            part = whole.clone(twins)
            part.yields = [d if place is None else part.yields[place]]
            derivatives[f"arg{k}"] = _part_of_rule(low, name, k, part, twins[given[f"arg{k}"]])
    return derivatives, unread


def _parameter(low: Lowering, block: Block, name: str, like: Any, kind_of: Callable[[Any], Any]) -> Any:
    if type(like) is not tuple:
        return block.add_param(kind_of(like.type), name)
    whole = block.add_param(ir_types.Opaque(tuple), name)
    ops = [low.emit(operator.getitem, (whole, k), results=[kind_of(x.type)]) for k, x in enumerate(like)]
    for op in ops:
        op.is_users = False
    return tuple(op.result for op in ops)


def _part_of_rule(low: Lowering, name: str, k: int, body: Block, argument: Value) -> Callable[..., Any]:
    (d,), was_users, low.is_users = body.yields, low.is_users, False
    with low.inside(body):
        for got, wanted in zip(shapes := low.shape(d), shape := low.shape(argument)):
            parts = [f"{name} got a gradient of shape ", (shapes, -1, "")]
            parts += [f" from the rule for argument {k}, of shape ", (shape, -1, "")]
            branch(low, low.pure(operator.ne, got, wanted), functools.partial(_refuse, low, parts), lambda: None)
    low.is_users = was_users
    optimize(function := Function("rule", body))
    uses = Aliases(body).uses
    body.params = [param for param in body.params if uses[param]]
    generated: Callable[..., Any] = Module([function]).functions[0]
    if list(reads(generated)) != [param.name for param in body.params]:
        raise NotStatic(f"the rule of {name} uses a name that generated code needs")
    return generated


def _refuse(low: Lowering, parts: list[Any]) -> None:
    low.raise_(low.exception(RuleError, low.emit(FORMAT, parts, results=[ir_types.Opaque(str)]).result))


def _require_unwritten(copies: list[Value], aliases: Aliases) -> None:
    """The plain function would have shared these arrays with others."""
    if any(map(aliases.is_written, copies)):
        raise NotStatic("a function with a rule returns an array that it shares, and that is written to")


class _Lowered:
    def __init__(self, lower: Callable[..., Any]) -> None:
        self.lower = lower


def _is_real(operand: object) -> bool:
    return is_numeric(operand) and not type_of(operand).may_be("c")


def _closed(block: Block) -> Block:
    """A copy of `block` that takes as parameters what it uses from outside."""
    outside = Block()
    twins = {value: outside.add_param(value.type) for value in free_values([block])}
    copy = block.clone(twins)
    for param in outside.params:
        param.owner = copy
    copy.params = outside.params
    return copy
