"""A solver's callback as a function of its own, whose first parameters are all the values that it captures."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import numpy as np

from .. import runtime
from ..analysis.activity import number_type
from ..analysis.aliases import Aliases
from ..analysis.shapes import shapes_behind
from ..autodiff.batching import with_quick_maps
from ..codegen.module import Module
from ..errors import NotStatic, Position
from ..frontend.lowering import Lowering, dicts, lower_call
from ..frontend.lowering.handlers import handles
from ..frontend.lowering.inlining import inline
from ..frontend.lowering.iteration import listed
from ..frontend.values import Report, Term
from ..ir import types
from ..ir.nodes import HUSH, UNHUSH, Block, Function, Value, calls_in, free_values, is_mutable, ndim, type_of
from ..optimize import optimize
from ..rules import callbacks, registry
from ..rules.results import Passed
from ..rules.scipy.implicit import as_followed
from ..support import trees
from .derivatives import Generating, primal_module, with_tangents
from .nesting import keep_exceptions, returnable
from .program import compiling

T = TypeVar("T")

VECTOR = types.array(float, 1)


class Callback(Generating):
    """Generated code calls it with the captured values, and which of them are differentiated."""

    def __init__(self, function: Function, arity: int, position: Position | None, backend: str = "numpy") -> None:
        self.function, self.arity, self.position, self.backend = function, arity, position, backend
        self.__name__ = function.name
        self._products: dict[Hashable, Any] = {("on", backend): self}
        registry.register_while_alive(self, registry.Constant(typed_as=lambda *args: Passed(Bound)))

    def __call__(self, values: Sequence[object], flags: Sequence[bool], examples: Sequence[object] = ()) -> Bound:
        """`examples` of its arguments let an enclosing callback look for switches in this one."""
        places = [k for k, param in enumerate(self.captured) if may_vary(param)]
        kept = [trees.map_leaves(_kept, value) for value in values]
        return Bound(self, kept, tuple(k for k, flag in zip(places, flags) if flag), self.position)

    @property
    def captured(self) -> list[Value]:
        params = self.function.body.params
        return params[: len(params) - self.arity]

    def product(self, key: Hashable, make: Callable[[], T]) -> T:
        """Something generated from this callback, made once."""
        if key not in self._products:
            with compiling:
                self._products[key] = make()
        product: T = self._products[key]
        return product

    def like(self, function: Function) -> Callback:
        """Another function of the same arguments."""
        return Callback(function, self.arity, self.position, self.backend)

    def on(self, backend: str) -> Callback:
        return self.product(("on", backend), lambda: Callback(self.function, self.arity, self.position, backend))

    @property
    def module(self) -> Module:
        return self.product("primal", lambda: primal_module(self.function, self.backend))

    @property
    def marked(self) -> Module:
        return self.product("marked", lambda: Module([self.function]))

    def require_derivatives(self, chosen: Iterable[int]) -> None:
        """In the state, and the captured values at `chosen`. It is too late to be refused when they are needed."""
        body = self.function.body
        if type_of(body.yields[0]) is not VECTOR:
            raise NotStatic("a solver's callback does not always return the same kind of result", self.position)
        own = range(len(self.captured), len(body.params))
        with_tangents(with_quick_maps(self.function, vectorises=True), [*chosen, *own], [0], is_nested=True)


def _kept(leaf: object) -> object:
    return copy.copy(leaf) if isinstance(leaf, np.ndarray) else leaf


def may_vary(value: Value) -> bool:
    return (kind := number_type(value)) is not None and kind.may_be("fciu")


@dataclass(frozen=True, eq=False)
class Bound:
    """A callback with the values that it captured at one call. Those at `chosen` are its variables."""

    callback: Callback
    values: list[Any]
    chosen: tuple[int, ...]
    position: Position | None

    @property
    def function(self) -> Callable[..., Any]:
        return functools.partial(self.callback.module.functions[0], *self.values)


def require_pure(function: Function) -> None:
    """A solver calls it at other points for the derivatives than for the value, so nothing may show its calls."""
    body = function.body
    if effect := next((op for op in body.walk() if op.has_effect and op.target not in (HUSH, UNHUSH)), None):
        raise NotStatic("a solver's callback prints, logs or draws", effect.position)
    aliases = Aliases(body)
    aliases.require_supported_writes()
    if any(is_mutable(param) and aliases.is_written(param) for param in body.params):
        raise NotStatic("a solver's callback writes to an array or list from outside it")
    if calls_in(function):
        raise NotStatic("a solver's callback is recursive")


# Lowering


def _lowered(low: Lowering, function: Term, examples: Sequence[Term]) -> tuple[Callback, list[Value]]:
    body, name = Block(), getattr(getattr(function, "node", None), "name", "callback")
    for example in examples:
        param = body.add_param(type_of(example))
        if type(example) is Value and ndim(example):
            param.known = shapes_behind(example, low.externals.assumes).keys(example)
    was_final, watched, low.is_final, low.watched = low.is_final, low.watched, False, ()
    try:
        with low.inside(body), low.heap.unchanged():
            body.yields = [returnable(low, lower_call(low, function, tuple(body.params), {}))]
        keep_exceptions(low)
    finally:
        low.is_final, low.watched = was_final, watched
    own, body.params, actuals = body.params, [], free_values([body])
    body.substitute({value: body.add_param(value.type, value.name) for value in actuals})
    body.params += own
    optimize(lowered := Function(name, body))
    require_pure(lowered)
    return Callback(lowered, len(own), low.position), actuals


@handles(callbacks.closed)
def _closed(low: Lowering, _: object, function: Term, *examples: Term) -> Term:
    callback, actuals = _lowered(low, function, examples)
    callback.require_derivatives(k for k, value in enumerate(actuals) if may_vary(value))
    flags, variables = listed(low, inline(low, callbacks.variables_among, (tuple(filter(may_vary, actuals)),), {}))
    return low.emit(callback, (tuple(actuals), flags, tuple(examples)), results=[types.Opaque(Bound)]).result, variables


@handles(callbacks.frozen)
def _frozen(low: Lowering, _: object, function: Term, *examples: Term) -> Term:
    callback, actuals = _lowered(low, function, examples)
    return low.emit(callback, (tuple(actuals), (), ()), results=[types.Opaque(Bound)]).result


@handles(runtime.is_varied)
def _is_varied(low: Lowering, function: Term, value: Term) -> Term:
    return type(value) is Value and low.emit(function, (value,), results=[types.BOOL]).result


@handles(callbacks.reported)
def _reported(low: Lowering, _: object, report: Term, answer: Term, answers: Term, facts: Term) -> Report:
    fields = {
        name: low.call(callbacks.entry, (report, name, like), {}) for name, like in dicts.unpacked(low, facts).items()
    }
    return Report(fields | dicts.unpacked(low, answers))


@handles(callbacks.nesting_depth, callbacks.rehearsed, callbacks.switches_in, as_followed)
def _left_to_the_interpreter(low: Lowering, _: object, *args: Term) -> NoReturn:
    raise NotStatic("a solver's callback does not compile")
