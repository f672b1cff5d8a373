"""The parameters of a module as the variables of a gradient that is taken inside compiled code."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeGuard

import numpy as np

from ..errors import NotStatic
from ..frontend.lowering import Lowering
from ..frontend.values import External
from ..ir.nodes import Value, is_array
from ..support import trees


def is_module(term: object) -> TypeGuard[External]:
    return isinstance(term, External) and trees.names_its_variables(term.value)


def another_way_to(low: Lowering, module: External) -> External:
    """The function may also reach the module by a closure or another argument, and it is a constant there."""

    def require_unchanged(_: object) -> None:
        if low.outside.is_changed:
            raise NotStatic("a gradient is taken in a module, and an object is changed")

    low.checks.append(require_unchanged)
    return low.externals.again(module)


def parameters_of(low: Lowering, module: External) -> dict[str, list[Value]]:
    """By name, the inputs that are each parameter. The guard sees to it that they stay so."""
    externals, arrays = low.externals, module.value.__variables__()
    inputs = list(filter(is_array, externals.inputs_through(module)))
    names = _names_of(arrays, *[externals.inputs[value][1] for value in inputs])
    if names is None or not all(type(array) is np.ndarray and array.dtype.kind in "fc" for array in arrays.values()):
        raise NotStatic("a module holds a view of a parameter, or a parameter that is not a floating array")
    table = f"{module.name}.__variables__()"
    listed = "".join(f", {externals.inputs[value][0]}" for value in inputs)
    externals.require(f"{externals.constant(_names_of)}({table}{listed}) == {externals.constant(names)}")
    found = {name: [value for value, own in zip(inputs, names[1]) if own == name] for name in arrays}
    return {name: found[name] or [externals.read(f"{table}[{name!r}]", arrays[name], name)] for name in arrays}


def _names_of(arrays: Mapping[str, np.ndarray], *inputs: np.ndarray) -> tuple[list[str], list[str | None]] | None:
    """All the names, and that of each input. None if another input shares memory with a parameter."""
    by_identity = {id(array): name for name, array in arrays.items()}
    others = [x for x in inputs if id(x) not in by_identity]
    if any(np.may_share_memory(x, array) for x in others for array in arrays.values()):
        return None
    return list(arrays), [by_identity.get(id(x)) for x in inputs]
