"""Differentiating a call to a routine: it becomes a call to one of the routine's derivatives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..analysis.activity import Activity
from ..errors import NotStatic
from ..ir import types
from ..ir.nodes import TOUCH, Callee, Op, Role, Value, ndim
from .adjoints import Adjoints
from .inlining import derived_name, zeros_like


def floating(values: list[Value]) -> list[Value]:
    return [value for value in values if value.type.may_be("fc")]


def _active_places(op: Op, activity: Activity) -> tuple[int, ...]:
    params = op.target.routine.function.body.params
    places = tuple(k for k, arg in enumerate(op.args) if arg in activity)
    is_exact = all(types.adjoint(op.args[k].type) is types.adjoint(params[k].type) for k in places)
    if not is_exact or any(result in activity and not result.type.may_be("fc") for result in op.results):
        raise NotStatic("a recursive function changes the dtype of a differentiated value", op.position)
    return places


def _add_result(op: Op, value: Value) -> Value:
    value.op = op
    op.results.append(value)
    return value


def reverse_call(op: Op, adjoints: Adjoints, ds: list[Any]) -> None:
    """Have `op` also return what its backward function needs, and call that. It adds to the arrays' shadows itself."""
    builder, places = adjoints.builder, _active_places(op, adjoints.activity)
    outputs = floating(op.results)
    seeds = [zeros_like(builder, out) if d is None else d for out, d in zip(op.results, ds) if out in outputs]
    shadows = [adjoints.shadow(op.args[k]) for k in places if ndim(op.args[k])]
    numbers = [op.args[k] for k in places if not ndim(op.args[k])]
    op.target, op.layout = replace(op.target, role=Role.FORWARD, active=places), (op.layout, None)
    saved = _add_result(op, Value(types.Opaque(tuple), f"{op.target.routine.name.partition('_')[0]}_saved"))
    callee: Callee = replace(op.target, role=Role.BACKWARD)
    call = builder.emit(callee, (saved, *seeds, *shadows), results=[types.adjoint(x.type) for x in numbers])
    call.layout, call.has_effect = (None,) * len(numbers) if len(numbers) > 1 else None, True
    for shadow in shadows:
        builder.emit(TOUCH, (shadow, ..., 0.0))
    for number, d in zip(numbers, call.results):
        adjoints.add(number, d)


def forward_call(op: Op, activity: Activity, tangent: Callable[[Any], Any]) -> dict[Value, Value]:
    """Have `op` also take and return tangents. Gives those of its results."""
    places, outputs = _active_places(op, activity), floating(op.results)
    op.args = (*op.args, *[tangent(op.args[k]) for k in places])
    op.target, op.layout = replace(op.target, role=Role.TANGENT, active=places), (op.layout, (None,) * len(outputs))
    return {out: _add_result(op, Value(types.adjoint(out.type), derived_name("d", out))) for out in outputs}
