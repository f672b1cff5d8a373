"""A transform inside the function being compiled. For a gradient, its text is generated, parsed and inlined."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..analysis.aliases import Aliases
from ..analysis.effects import cannot_raise
from ..errors import NotStatic
from ..frontend.lowering import PYTHON, Args, Kwargs, Lowering, dicts, lower_call
from ..frontend.lowering.inlining import inline
from ..frontend.lowering.iteration import listed
from ..frontend.merging import map_numbers
from ..frontend.values import Abstract, Built, External, Recursive, Term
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
from .derivatives import Pair, callbacks_of, module_for
from .modules import another_way_to, is_module, parameters_of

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

    def packed(self, result: object, gradients: tuple[Any, ...]) -> Any:
        return self.with_result(result, gradients[0] if isinstance(self.argnums, int) else gradients)

    def with_result(self, result: Any, gradient: Any) -> Any:
        if self.with_value:
            return result, gradient
        return (gradient, result[1]) if self.has_aux else gradient

    def lower(self, low: Lowering, function: Term, args: Args, kwargs: Kwargs) -> Term:
        if self.argnums is None:
            return low.call(function, args, kwargs)
        return gradient_of(low, Inner(low, function, self, args, kwargs))


class Lowerable(Protocol):
    """All that decides what a transform makes of its function. The guard compares it."""

    def lower(self, low: Lowering, function: Term, args: Args, kwargs: Kwargs) -> Term: ...


class Nestable:
    """A transformed function that the compiler can see through, unless its `request` is None."""

    function: Any
    request: Lowerable | None = None


@dataclass(eq=False)
class Derived(Abstract):
    """A transformed function made inside the code being lowered."""

    function: Any
    request: Lowerable


def call(low: Lowering, function: Term, args: Args, kwargs: Kwargs) -> Any:
    if isinstance(function, External) and isinstance(value := function.value, Nestable):
        low.externals.require_no_rule(function)
        low.externals.require(f"{function.name}.request == {low.externals.constant(value.request)}")
        if value.request is None:
            raise NotStatic("a transform with these options does not compile")
        function = Derived(low.externals.read(f"{function.name}.function", value.function), value.request)
    if not isinstance(function, Derived):
        return ruled.call(low, function, args, kwargs)
    return function.request.lower(low, function.function, args, kwargs)


WITH_TRANSFORMS = PYTHON._replace(call=call)


def keep_exceptions(low: Lowering) -> None:
    """A library's function may be called only to see if it raises. Its last operations must not go as dead."""
    needed: set[Value] = set()
    for op in reversed(list(Block(ops=list(low.watched)).walk())):
        if not op.blocks and op.target is not is_differentiated and not cannot_raise(op):
            op.is_users |= bool(op.results) and needed.isdisjoint(op.results)
            needed.update(op.operands())
    low.watched = ()


class Inner:
    """A call that is to be differentiated, as a function of its own. Its first parameters are the `variables`."""

    def __init__(self, low: Lowering, function: Term, request: Request, args: Args, kwargs: Kwargs) -> None:
        if kwargs and request.argnums == "all":
            raise NotStatic("argnums needs more than the positional arguments")
        self.request, self.chosen = request, request.chosen(len(args))
        self.function = Function("inner", body := Block())
        self.actuals: list[Any] = []
        given: list[Any] = [self._variables_for(low, arg) if i in self.chosen else arg for i, arg in enumerate(args)]
        self.is_nested, low.is_final = not low.is_final, False
        try:
            with low.inside(body), low.heap.unchanged():
                body.yields = [returnable(low, lower_call(low, function, tuple(given), kwargs))]
        finally:
            low.is_final = not self.is_nested
        # For each chosen argument, a nest of its variables. A module's are found once it is known what is read of it.
        self.nests = {i: self._named(low, given[i]) if is_module(given[i]) else given[i] for i in set(self.chosen)}
        self.variables = list(body.params)
        self.outputs = request.outputs(body.yields[0])
        captured = {value: self._parameter(value) for value in free_values([body])}
        if any(map(is_list, captured)):
            raise NotStatic("a gradient is taken of a function that uses a list from outside")
        body.substitute(dict(captured))
        aliases = Aliases(body)
        self.written = [actual for actual, param in zip(self.actuals, body.params) if aliases.is_written(param)]
        if self.written:
            low.checks.append(
                functools.partial(_require_separate, self.written, list(filter(is_mutable, self.actuals)))
            )
        keep_exceptions(low)
        optimize(self.function)
        if calls_in(self.function):
            raise Recursive("a gradient is taken of a recursive function")

    def _parameter(self, actual: Term) -> Value:
        self.actuals.append(actual)
        return self.function.body.add_param(
            type_of(actual), getattr(actual, "name", ""), getattr(actual, "known", None)
        )

    def _variables_for(self, low: Lowering, argument: Term) -> Term:
        def variable(leaf: Term) -> Term:
            kinds = "fciu" if leaf is argument else "fc"
            if not type_of(leaf).may_be(kinds):
                return leaf
            if not type_of(leaf).is_always(kinds):
                raise NotStatic("whether a number has a gradient depends on the path taken")
            return self._parameter(leaf)

        if is_module(argument):
            return another_way_to(low, argument)
        if not all(leaf is None or is_numeric(leaf) for leaf in trees.leaves(argument)):
            raise NotStatic("a gradient is taken in more than numbers and arrays")
        return map_numbers(variable, argument)

    def _named(self, low: Lowering, module: External) -> dict[str, Value]:
        variables, replacements = {}, {}
        for name, inputs in parameters_of(low, module).items():
            variables[name] = self._parameter(inputs[0])
            replacements.update(dict.fromkeys(inputs, variables[name]))
        self.function.body.substitute(replacements)
        return variables

    def mirrored(self, derivatives: Sequence[Any]) -> Term:
        """What the transform returns for the chosen arguments, given something for each variable."""
        found = dict(zip(self.variables, derivatives))

        def derivative(leaf: Term) -> Term:
            return found.get(leaf) if type(leaf) is Value else None

        by_argument = tuple(mirrored(derivative, self.nests[i]) for i in self.chosen)
        return by_argument[0] if isinstance(self.request.argnums, int) else by_argument


def run_forward(low: Lowering, inner: Inner, functions: Sequence[Function]) -> tuple[Any, Callable[..., list[Any]]]:
    """Inline the first of a pair. Gives its result, and what inlines the second for some cotangents."""
    module = module_for("numpy", *functions)
    text = "".join([module.text, *(callback.marked.text for callback in callbacks_of(module))])
    forward, backward = low.lessons.gradients.setdefault(text, module.functions)
    mark = len(low.block.ops)
    result, saved = listed(low, inline(low, forward, tuple(inner.actuals), {}))
    for op in Block(ops=low.block.ops[mark:]).walk():  # It is the user's computation, and must raise as that does.
        op.is_users = op.target not in _BOOKKEEPING
    return result, lambda *seeds: listed(low, inline(low, backward, (saved, *seeds), {}))


def pair_of(inner: Inner) -> Pair:
    return Pair(inner.function, range(len(inner.variables)), inner.outputs, "numpy", is_nested=inner.is_nested)


def gradient_of(low: Lowering, inner: Inner) -> Term:
    result, pull = run_forward(low, inner, pair_of(inner).functions)
    leaves = list(trees.leaves(result))
    ds = pull(*[_one(low, leaves[k]) for k in inner.outputs])
    gradient = inner.mirrored([like_variable(low, d, variable) for d, variable in zip(ds, inner.variables)])
    return inner.request.with_result(result, gradient)


def _one(low: Lowering, value: Term) -> Term:
    kind = types.adjoint(type_of(value))
    return low.pure(np.ones, low.shape(value), kind.dtype) if kind.ndim else types.zero(kind) + 1


def like_variable(low: Lowering, d: Term, variable: Term) -> Term:
    """A scalar gradient is a Python float or NumPy's, as its variable is."""
    kind = type_of(variable)
    if ndim(d) or type_of(d) == kind:
        return d
    dtype = types.adjoint(kind).dtype
    if kind.held_by(types.Holder.ARRAY):
        return low.pure(np.array, d, dtype)
    return low.pure(float if kind.is_python and dtype.kind == "f" else dtype.type, d)


def mirrored(function: Callable[[Any], Term], nest: Term) -> Term:
    if isinstance(nest, dict):
        return {key: mirrored(function, item) for key, item in nest.items()}
    if not isinstance(nest, (tuple, list)):
        return function(nest)
    items = [mirrored(function, item) for item in nest]
    return Built(items) if isinstance(nest, list) else trees.rebuild(nest, items)


def _require_separate(written: list[Value], arrays: list[Value], aliases: Aliases) -> None:
    """An inner gradient was compiled as if the arrays it writes to shared memory with no other it is given."""
    classes = list(map(aliases.class_of, arrays))
    if any(classes.count(aliases.class_of(array)) > 1 for array in written):
        raise NotStatic("a gradient is taken of a function that writes to shared memory")


def returnable(lowering: Lowering, result: Term) -> Term:
    """`result` as a nest that generated code can return."""

    def check(nest: Term) -> None:
        if isinstance(nest, (list, dict)) and lowering.externals.holds(nest):
            raise NotStatic("a list or dict from outside the function is returned")
        for item in nest.values() if isinstance(nest, dict) else nest if isinstance(nest, (tuple, list)) else ():
            check(item)

    check(lowering.concrete(result := dicts.finished(lowering, result)))
    if not all(map(is_numeric, values_in(result))):
        raise NotStatic("the function returns a list of unknown length, or text")
    return trees.map_leaves(lambda leaf: leaf, result)
