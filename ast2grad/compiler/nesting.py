"""A gradient taken inside the function being compiled: its text is generated, parsed and inlined."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..analysis.aliases import Aliases
from ..analysis.effects import cannot_raise
from ..errors import NotStatic
from ..frontend.lowering import PYTHON, Args, Kwargs, Lowering, dicts, lower_call
from ..frontend.lowering.inlining import inline
from ..frontend.lowering.iteration import listed
from ..frontend.merging import map_numbers
from ..frontend.values import Abstract, Built, External, Recursive
from ..ir import types
from ..ir.nodes import (
    LIST,
    Block,
    Function,
    Value,
    calls_in,
    free_values,
    is_list,
    is_mutable,
    is_numeric,
    ndim,
    type_of,
    values_in,
)
from ..optimize import optimize
from ..runtime import is_differentiated
from ..support import trees
from . import ruled
from .derivatives import Pair

_BOOKKEEPING = (np.ndarray.copy, np.zeros, LIST)


@dataclass(frozen=True)
class Request:
    """What a gradient function returns. With no `argnums` it is just its function."""

    argnums: int | tuple[int, ...] | str | None = None
    with_value: bool = False
    has_aux: bool = False
    sum_outputs: bool = False
    checkpoint: bool = False

    def chosen(self, count: int) -> tuple[int, ...]:
        argnums = self.argnums
        chosen = tuple(range(count)) if argnums == "all" else argnums if isinstance(argnums, tuple) else (argnums,)
        if not all(type(i) is int and 0 <= i < count for i in chosen):
            raise NotStatic("argnums needs more than the positional arguments")
        return chosen  # type: ignore[return-value]

    def outputs(self, result: Any) -> list[int]:
        """The places, among the leaves of `result`, of those that are differentiated."""
        if self.has_aux and not (isinstance(result, (tuple, list)) and len(result) == 2):
            raise NotStatic("the function does not return a pair")
        value = result[0] if self.has_aux else result
        if not self.sum_outputs and (not is_numeric(value) or ndim(value) or not type_of(value).is_always("fiu")):
            raise NotStatic("the function does not return a real scalar")
        return [k for k, leaf in enumerate(trees.leaves(value)) if is_numeric(leaf) and type_of(leaf).may_be("fciu")]

    def packed(self, result: Any, gradients: tuple[Any, ...]) -> Any:
        return self.with_result(result, gradients[0] if isinstance(self.argnums, int) else gradients)

    def with_result(self, result: Any, gradient: Any) -> Any:
        if self.with_value:
            return result, gradient
        return (gradient, result[1]) if self.has_aux else gradient


class Nestable:
    """A transformed function that the compiler can see through, unless its `request` is None."""

    function: Any
    request: Request | None = None


@dataclass(eq=False)
class Derived(Abstract):
    """A gradient function made inside the code being lowered."""

    function: Any
    request: Request


def call(low: Lowering, function: Any, args: Args, kwargs: Kwargs) -> Any:
    if isinstance(function, External) and isinstance(value := function.value, Nestable):
        low.externals.require_no_rule(function)
        low.externals.require(f"{function.name}.request == {low.externals.constant(value.request)}")
        if value.request is None:
            raise NotStatic("a transform with these options does not compile")
        function = Derived(low.externals.read(f"{function.name}.function", value.function), value.request)
    if not isinstance(function, Derived):
        return ruled.call(low, function, args, kwargs)
    if function.request.argnums is None:
        return low.call(function.function, args, kwargs)
    return _gradient(low, function.function, function.request, args, kwargs)


WITH_TRANSFORMS = PYTHON._replace(call=call)


def keep_exceptions(low: Lowering) -> None:
    """A library's function may be called only to see if it raises. Its last operations must not go as dead."""
    needed: set[Value] = set()
    for op in reversed(list(Block(ops=list(low.watched)).walk())):
        if not op.blocks and op.target is not is_differentiated and not cannot_raise(op):
            op.is_users |= bool(op.results) and needed.isdisjoint(op.results)
            needed.update(op.operands())
    low.watched = ()


def _gradient(low: Lowering, function: Any, request: Request, args: Args, kwargs: Kwargs) -> Any:
    if kwargs and request.argnums == "all":
        raise NotStatic("argnums needs more than the positional arguments")
    body, actuals, given = Block(), [], list(args)

    def variable(leaf: Any, is_argument: bool) -> Any:
        kinds = "fciu" if is_argument else "fc"
        if not type_of(leaf).may_be(kinds):
            return leaf
        if not type_of(leaf).is_always(kinds):
            raise NotStatic("whether a number has a gradient depends on the path taken")
        actuals.append(leaf)
        return body.add_param(type_of(leaf), getattr(leaf, "name", ""), getattr(leaf, "known", None))

    chosen = request.chosen(len(args))
    for i in set(chosen):
        if not all(leaf is None or is_numeric(leaf) for leaf in trees.leaves(args[i])):
            raise NotStatic("a gradient is taken in more than numbers and arrays")
        given[i] = map_numbers(lambda leaf: variable(leaf, leaf is args[i]), args[i])  # noqa: B023
    variables = list(body.params)
    with low.inside(body), low.heap.unchanged():
        body.yields = [returnable(low, lower_call(low, function, tuple(given), kwargs))]
    outputs = request.outputs(body.yields[0])
    captured = {value: body.add_param(value.type, value.name) for value in free_values([body])}
    if any(map(is_list, captured)):
        raise NotStatic("a gradient is taken of a function that uses a list from outside")
    body.substitute(dict(captured))
    actuals += captured
    aliases = Aliases(body)
    arrays = [actual for actual in actuals if is_mutable(actual)]
    if written := [actual for actual, param in zip(actuals, body.params) if aliases.is_written(param)]:
        low.checks.append(functools.partial(_require_separate, written, arrays))

    keep_exceptions(
        low,
    )
    optimize(inner := Function("inner", body))
    if calls_in(inner):
        raise Recursive("a gradient is taken of a recursive function")
    module = Pair(inner, range(len(variables)), outputs, "numpy", is_nested=True).to_read_again()
    forward, backward = low.lessons.gradients.setdefault(module.text, module.functions)
    mark = len(low.block.ops)
    result, saved = listed(low, inline(low, forward, tuple(actuals), {}))
    for op in Block(ops=low.block.ops[mark:]).walk():  # It is the user's computation, and must raise as that does.
        op.is_users = op.target not in _BOOKKEEPING
    leaves = list(trees.leaves(result))
    seeds = [_one(low, leaves[k]) for k in outputs]
    gradients = dict(zip(variables, listed(low, inline(low, backward, (saved, *seeds), {}))))

    def gradient_of(leaf: Any) -> Any:
        return _like(low, gradients[leaf], leaf) if type(leaf) is Value and leaf in gradients else None

    return request.packed(result, tuple(_mirrored(gradient_of, given[i]) for i in chosen))


def _one(low: Lowering, value: Any) -> Any:
    kind = types.adjoint(type_of(value))
    return low.pure(np.ones, low.shape(value), kind.dtype) if kind.ndim else types.zero(kind) + 1


def _like(low: Lowering, d: Any, variable: Value) -> Any:
    """A scalar gradient is a Python float or NumPy's, as its variable is."""
    if ndim(d) or type_of(d) == variable.type:
        return d
    dtype = types.adjoint(variable.type).dtype
    if variable.type.held_by(types.Holder.ARRAY):
        return low.pure(np.array, d, dtype)
    return low.pure(float if variable.type.is_python and dtype.kind == "f" else dtype.type, d)


def _mirrored(function: Any, nest: Any) -> Any:
    if isinstance(nest, dict):
        return {key: _mirrored(function, item) for key, item in nest.items()}
    if not isinstance(nest, (tuple, list)):
        return function(nest)
    items = [_mirrored(function, item) for item in nest]
    return Built(items) if isinstance(nest, list) else trees.rebuild(nest, items)


def _require_separate(written: list[Value], arrays: list[Value], aliases: Aliases) -> None:
    """An inner gradient was compiled as if the arrays it writes to shared memory with no other it is given."""
    classes = list(map(aliases.class_of, arrays))
    if any(classes.count(aliases.class_of(array)) > 1 for array in written):
        raise NotStatic("a gradient is taken of a function that writes to shared memory")


def returnable(lowering: Lowering, result: Any) -> Any:
    """`result` as a nest that generated code can return."""

    def check(nest: Any) -> None:
        if isinstance(nest, (list, dict)) and lowering.externals.holds(nest):
            raise NotStatic("a list or dict from outside the function is returned")
        for item in nest.values() if isinstance(nest, dict) else nest if isinstance(nest, (tuple, list)) else ():
            check(item)

    check(lowering.concrete(result := dicts.finished(lowering, result)))
    if not all(map(is_numeric, values_in(result))):
        raise NotStatic("the function returns a list of unknown length, or text")
    return trees.map_leaves(lambda leaf: leaf, result)
