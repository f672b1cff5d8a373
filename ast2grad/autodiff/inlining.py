"""Reading a rule's Python with the ordinary front end, and bringing what it returns to a derivative's type."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import NotStatic
from ..frontend.externals import Externals
from ..frontend.lessons import Lessons
from ..frontend.lowering import PYTHON, Args, Kwargs, Lowering, lower_call
from ..frontend.values import Restart, Term
from ..ir import types
from ..ir.builder import Builder
from ..ir.nodes import Block, Op, is_list, type_of
from ..ir.types import ListOf, Numeric
from ..rules.registry import reads

# Far quicker on a Python float. They raise only where the `math` function being differentiated already has.
_ON_FLOATS = {np.sin: math.sin, np.cos: math.cos, np.sinh: math.sinh, np.cosh: math.cosh}


def _call_on_floats(low: Lowering, function: Term, args: Args, kwargs: Kwargs) -> Term:
    if isinstance(function, np.ufunc) and function in _ON_FLOATS and len(args) == 1 and not kwargs:
        function = _ON_FLOATS[function]
    return PYTHON.call(low, function, args, kwargs)


def inline_rule(builder: Builder, op: Op, rule: Callable[..., Any], argument: Callable[[str], Any]) -> Any:
    """Emit the body of `rule`, which belongs to `op`. `argument` gives the value of each name it asks for."""
    args = tuple(map(argument, reads(rule)))
    parts = PYTHON._replace(call=_call_on_floats) if getattr(op.target, "__module__", None) == "math" else PYTHON
    mark = len(builder.block.ops)
    lessons = Lessons()
    while True:
        externals = Externals(Block())
        lowering = Lowering(parts, builder.block, externals, lessons)
        lowering.position = builder.position
        try:
            result = lower_call(lowering, rule, args, {})
            if lessons.are_new:
                raise Restart
        except Restart:
            lessons.are_new = False
            del builder.block.ops[mark:]
            continue
        if externals.inputs:
            raise NotStatic("a rule reads a global array", op.position)
        return result


def converted(builder: Builder, d: object, primal: Numeric) -> Any:
    """`d`, of the right shape, in the type that a derivative of `primal` has."""
    wanted = types.adjoint(primal)
    if not isinstance(type_of(d), Numeric) or type_of(d).ndim != wanted.ndim:
        raise NotStatic("a rule's result has the wrong rank", builder.position)
    if type_of(d).may_be("c") and not wanted.may_be("c"):
        d = builder.pure(np.real, d)
    if type_of(d).kinds <= wanted.kinds:
        return d
    if wanted.ndim:
        return builder.pure(np.ndarray.astype, d, wanted.dtype)
    return (
        builder.pure(float, d)
        if wanted.dtype == np.float64
        else builder.pure(wanted.dtype.type, builder.pure(np.sum, d))
    )


def conjugated(builder: Builder, d: object) -> Any:
    return builder.pure(np.conj, d) if type_of(d).may_be("c") else d


def zeros_like(builder: Builder, value: object, kind: Numeric | None = None) -> Any:
    """The zero derivative of `value`, in the type for `kind` if that is given."""
    adjoint = types.adjoint(kind or type_of(value))
    return builder.zeros(builder.shape(value), adjoint.dtype) if adjoint.ndim else types.zero(adjoint)


def derivative_type(value: object) -> Numeric | ListOf:
    return ListOf(types.adjoint(value.type.element)) if is_list(value) else types.adjoint(type_of(value))


def derived_name(prefix: str, value: object) -> str:
    name = getattr(value, "name", "")
    return f"{prefix}_{name}" if name else ""
