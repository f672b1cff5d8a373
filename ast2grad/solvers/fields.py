"""A closed callback as a function of a state and a vector of variables, with its derivatives in both.

The state is its last argument. Any before that, such as a time, are held still.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from .. import runtime
from ..autodiff.taping import joined
from ..compiler.callbacks import VECTOR, Bound, Callback
from ..compiler.derivatives import Pair, module_for, runnable
from ..dynamic.machine import undisturbed
from ..errors import NotStatic
from ..ir import types
from ..ir.builder import Builder
from ..ir.nodes import Block, Function
from ..optimize import optimize
from ..rules.callbacks import as_reals, count_of_reals
from ..runtime import adjoint_dtype
from ..support import trees
from ..transforms.matrices import jacobian
from . import tangents
from .linear import SMALL
from .problems import Vector, refuse, scales_of

T = TypeVar("T")


class _Code:
    """A derivative as code that runs. Its products are plain, and guarded ones are tried if a NaN comes out."""

    def __init__(self, function: Function, backend: str) -> None:
        hasty, self.lacks_guards = runnable(function, guarded=False)
        self.run = module_for(backend, hasty).functions[0]
        self._function, self._backend = function, backend

    @functools.cached_property
    def guarded(self) -> Callable[..., Any]:
        return module_for(self._backend, runnable(self._function)[0]).functions[0] if self.lacks_guards else self.run


class Field:
    def __init__(self, bound: Bound) -> None:
        self.bound, self.callback, self.position = bound, bound.callback, bound.position
        self.evaluate = bound.function
        self._chosen = [bound.values[k] for k in bound.chosen]
        self.variables = np.concatenate([np.zeros(0), *map(as_reals, self._chosen)])
        self.scales = scales_of(self.variables)
        self._small_slope: tuple[Callable[..., Vector], Vector] | None = None

    @property
    def _state_argnum(self) -> int:
        return len(self.callback.function.body.params) - 1

    def _made(self, name: object, make: Callable[[], T]) -> T:
        try:
            return self.callback.product((name, self.bound.chosen), make)
        except NotStatic as refusal:
            reason, position = refusal.reason, refusal.position or self.position
        refuse(f"this derivative of a solver's callback does not compile: {reason}", position)

    def _tangents_of_variables(self, directions: np.ndarray) -> list[Any]:
        """`directions` has a row for each variable, or is one vector."""
        rest, start = directions.shape[1:], 0

        def tangent(like: Any) -> Any:
            nonlocal start
            rows = directions[start : (start := start + count_of_reals(like))]
            rows = rows[: len(rows) // 2] + 1j * rows[len(rows) // 2 :] if np.iscomplexobj(like) else rows
            return np.array(rows, adjoint_dtype(like), order="C").reshape((*np.shape(like), *rest))[()]

        return [trees.map_leaves(tangent, value) for value in self._chosen]

    def with_tangents(self, directions: np.ndarray) -> Callable[..., Vector]:
        """This field on a state that is followed by its tangents, a row for each number. So is its value."""
        callback, chosen, count = self.callback, self.bound.chosen, directions.shape[1]
        if count == 1 or (count <= tangents.MOST_UNROLLED and self._made("is scalar", self._is_scalar)):
            code = self._made(count, lambda: _Code(tangents.unrolled(callback, chosen, count), callback.backend))
            seeds = [seed for column in directions.T for seed in self._tangents_of_variables(column)]
        elif wide := self._made("wide", self._wide):
            code, seeds = wide, [*self._tangents_of_variables(directions), count]
        else:
            return functools.partial(_one_by_one, [self.with_tangents(column[:, None]) for column in directions.T])
        values = *self.bound.values, *seeds
        hasty = functools.partial(code.run, *values)

        def guarded_if_need_be(*args: object) -> Vector:
            found: Vector = hasty(*args)
            return code.guarded(*values, *args) if math.isnan(found.dot(found)) else found

        return guarded_if_need_be if code.lacks_guards else hasty

    def _is_scalar(self) -> bool:
        return tangents.is_scalar_code(self.callback)

    def _wide(self) -> _Code | None:
        with contextlib.suppress(NotStatic):
            return _Code(tangents.wide(self.callback, self.bound.chosen), self.callback.backend)
        return None

    def push(self, state: Vector, directions: np.ndarray) -> np.ndarray:
        """The tangents of the value, where the only argument is a state that stands still."""
        count = directions.shape[1]
        found = self.with_tangents(directions)(np.concatenate([state, np.zeros(len(state) * count)]))
        return found[len(found) // (count + 1) :].reshape(-1, count)

    @functools.cached_property
    def constant(self) -> Field:
        """The same function of the state, with no variables."""
        return Field(replace(self.bound, chosen=()))

    @functools.cached_property
    def pull(self) -> Callable[[Sequence[object], Vector], Vector]:
        """From the arguments and a cotangent, it gives the gradient in the state and then in the variables."""
        code = self._made("gradient", lambda: _Code(self._gradient_function(), self.callback.backend))
        hasty, values = code.run, self.bound.values
        are_real = not any(type(value) is list or np.iscomplexobj(value) for value in self._chosen)

        def as_vector(gradients: Sequence[Vector]) -> Vector:
            return np.concatenate(gradients if are_real else list(map(as_reals, gradients)), axis=None)

        def pull(args: Sequence[object], weights: Vector) -> Vector:
            found = as_vector(hasty(*values, *args, weights))
            return as_vector(code.guarded(*values, *args, weights)) if math.isnan(found.dot(found)) else found

        return pull

    def _gradient_function(self) -> Function:
        """Both passes in one, without what only the value needs."""
        inputs = [self._state_argnum, *self.bound.chosen]
        function = joined(*Pair(self.callback.function, inputs, [0], self.callback.backend).functions)
        function.body.yields = [function.body.yields[0][1]]
        for op in function.body.walk():
            op.is_users = False
        optimize(function)
        return function

    def slope(self, args: Sequence[Any], is_sparse: bool = False) -> Any:
        """The Jacobian in the state."""
        callback, size = self.callback, len(args[-1])
        if size <= SMALL and not is_sparse:
            if self._small_slope is None:
                self._small_slope = self.constant.with_tangents(np.zeros((0, size))), np.eye(size).ravel()
            function, identity = self._small_slope
            found = function(*args[:-1], np.concatenate((args[-1], identity)))
            return found[len(found) // (size + 1) :].reshape(-1, size)
        transformed = callback.product(
            ("slope", is_sparse),
            lambda: jacobian(
                callback.marked.functions[0], self._state_argnum, sparse=is_sparse, backend=callback.backend
            ),
        )
        with undisturbed():
            return transformed(*self.bound.values, *args)

    def is_sparse(self, args: Sequence[Any]) -> bool:
        """Whether a typical row of the slope is. Finding the pattern of a dense one could exhaust the memory."""
        size = len(args[-1])
        rows = [self.constant.pull(args, 1.0 * (np.arange(size) == size * k // 7))[:size] for k in (1, 3, 5)]
        return bool(np.median(np.count_nonzero(rows, axis=1)) <= min(size / 8, 300))

    @functools.cached_property
    def drift(self) -> Field:
        """Its state has a time, an interval, and a state of this field that crosses the interval in unit time."""
        return Field(replace(self.bound, callback=self.callback.product("drift", self._drift)))

    def _drift(self) -> Callback:
        function, body = self.callback.function, Block()
        captured = [body.add_param(param.type, param.name) for param in self.callback.captured]
        _, whole, builder = body.add_param(types.FLOAT), body.add_param(VECTOR), Builder(body)
        time, interval = (builder.pure(float, builder.item(whole, k)) for k in range(2))
        (rate,) = builder.splice(function.body, [*captured, time, builder.item(whole, slice(2, None))])
        rates = builder.pure(np.array, [interval, 0.0]), builder.pure(runtime.times, interval, rate)
        body.yields = [builder.pure(np.concatenate, rates)]
        return self.callback.like(Function(f"{function.name}_drift", body))

    def along(self, direction: Vector) -> Field:
        """The field whose state and value are this one's, each followed by its tangent."""
        callback = self._made(
            "along", lambda: self.callback.like(tangents.unrolled(self.callback, self.bound.chosen, 1, is_nested=True))
        )
        values = [*self.bound.values, *self._tangents_of_variables(direction)]
        return Field(replace(self.bound, callback=callback, values=values))


def _one_by_one(functions: Sequence[Callable[..., Vector]], *args: Any) -> Vector:
    *still, whole = args
    size, count = len(whole) // (len(functions) + 1), len(functions)
    pairs = [each(*still, np.concatenate((whole[:size], whole[size + k :: count]))) for k, each in enumerate(functions)]
    values, columns = np.split(np.transpose(pairs), 2)
    return np.concatenate((values[:, 0], columns), axis=None)
