"""The statements with which an exported function calls its generated code and arranges what that returns."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from ..dynamic.cotangents import zeros_for
from ..dynamic.variables import is_variable
from ..errors import UnsupportedError
from ..ir import types
from ..ir.nodes import is_numeric, ndim, type_of
from ..support import trees
from ..transforms.compiled import CompiledGradient
from ..transforms.named import PARAMS, Params, without_cycles
from . import support
from .spelling import Standalone, is_name


class Results:
    """Each method gives the statements that follow `out, saved = forward(...)`."""

    def __init__(
        self, gradient: CompiledGradient, args: tuple[Any, ...], names: list[str], pullback: str, namespace: Standalone
    ) -> None:
        self.gradient, self.args, self.names = gradient, args, names
        self.pullback, self.namespace = pullback, namespace
        self.out = namespace.fresh("out")
        self._parts: dict[trees.Path, list[str]] = defaultdict(list)
        self._ds = []
        for k, (i, *path) in zip(gradient.pair.inputs, gradient.origins):
            self._ds.append(namespace.fresh(f"d_{gradient.program.function.body.params[k].name or 'x'}"))
            self._parts[i, *(path if i == PARAMS else without_cycles(args[i], path))].append(self._ds[-1])

    def of_gradient(self, params: Params) -> list[str]:
        request = self.gradient.request
        by_argument = [self._mirrored(self.args[i], (i,), self.names[i]) for i in self.gradient.chosen]
        gradient = by_argument[0] if isinstance(request.argnums, int) else tuple_of(by_argument)
        if params is not None:
            by_name = dict_of({name: self._parameter(name, array) for name, array in params.items()})
            gradient = by_name if request.argnums is None else tuple_of([gradient, by_name])
        aux = f"{gradient}, {self.out}[1]" if request.has_aux else gradient
        return [self._pulled(self._ones()), f"return {f'{self.out}, {gradient}' if request.with_value else aux}"]

    def of_product(self, vector: str) -> list[str]:
        out = self.gradient.program.function.body.yields[0]
        if self.gradient.direct is None or not is_numeric(out) or type_of(out).may_be("c"):
            raise not_plain()
        return [self._pulled([vector]), f"return {self._mirrored(self.args[0], (0,), self.names[0])}"]

    def _pulled(self, seeds: list[str]) -> str:
        call = f"{self.pullback}({', '.join(['saved', *seeds])})"
        return f"{tuple_of(self._ds)} = {call}" if self._ds else call

    def _ones(self) -> list[str]:
        places = list(places_in(self.gradient.program.function.body.yields[0], self.out))
        seeds = []
        for leaf, place in (places[k] for k in self.gradient.outputs):
            kind, spell = types.adjoint(type_of(leaf)), self.namespace.text
            ones = f"{spell(np.ones)}({place}.shape, {spell(kind.dtype.type)})" if ndim(leaf) else ""
            seeds.append(ones or spell(types.zero(kind) + 1))
        return seeds

    def _parameter(self, name: str, array: np.ndarray) -> str:
        spell = self.namespace.text
        return (
            " + ".join(self._parts.get((PARAMS, name), []))
            or f"{spell(np.zeros)}({array.shape}, {spell(array.dtype.type)})"
        )

    def _mirrored(self, tree: object, path: trees.Path, place: str, above: tuple[int, ...] = ()) -> str:
        """The gradient of the part of an argument that the expression `place` gives."""
        items, parts, spell = trees.variable_children(tree), self._parts.get(path), self.namespace.text
        if parts:
            return self._like(" + ".join(parts), tree, path[0])
        if items is None or id(tree) in above:
            return f"{spell(support.zeros_like)}({place})" if is_variable(path[1:], tree) else "None"
        if type(tree) is list and len(set(map(type, tree))) == 1 and np.isscalar(tree[0]) and types.of(tree[0]):
            return f"[{spell(zeros_for(tree[0]) if trees.is_floating(tree[0]) else None)}] * len({place})"
        is_keyed = isinstance(tree, (tuple, list, dict))

        def inside(key: Hashable) -> str:
            if trees.names_its_variables(tree):
                return f"{place}.__variables__()[{key!r}]"
            if is_keyed:
                return f"{place}[{spell(key)}]"
            return f"{place}.{key}" if is_name(key) else f"getattr({place}, {key!r})"

        each = {key: self._mirrored(item, (*path, key), inside(key), (*above, id(tree))) for key, item in items.items()}
        if type(tree) in (tuple, list):
            return tuple_of(list(each.values())) if type(tree) is tuple else f"[{', '.join(each.values())}]"
        if hasattr(tree, "_fields"):
            return f"type({place})._make({tuple_of(list(each.values()))})"
        if dataclasses.is_dataclass(tree) and not trees.names_its_variables(tree):
            return f"{spell(support.with_fields)}({place}, {', '.join(f'{key}={d}' for key, d in each.items())})"
        if type(tree) is dict or not hasattr(tree, "__len__") or trees.names_its_variables(tree):
            return dict_of(each)
        raise UnsupportedError(
            f"the gradient in a {type(tree).__name__} cannot be exported", remedy="Pass a plain one."
        )

    def _like(self, d: str, variable: object, argnum: int) -> str:
        spell = self.namespace.text
        if type(variable) is list:
            return f"list(map({spell(type(zeros_for(variable[0])))}, {d}))"
        zero = zeros_for(variable)
        if not isinstance(zero, np.ndarray):
            return f"{spell(type(zero))}({d})"
        is_ready = zero.ndim and self.gradient.chosen.count(argnum) == 1
        return d if is_ready else f"{spell(np.array)}({d}, {spell(zero.dtype.type)})"


def not_plain() -> UnsupportedError:
    return UnsupportedError(
        "a Jacobian or Hessian is exported only for real outputs, in real numbers and arrays",
        remedy="Pass the variables as arrays. ast2grad.flatten makes one of a container.",
    )


def places_in(nest: object, place: str) -> Iterator[tuple[Any, str]]:
    """Each leaf of a result, with the expression for it."""
    if isinstance(nest, (tuple, list, dict)):
        for key, item in nest.items() if isinstance(nest, dict) else enumerate(nest):
            yield from places_in(item, f"{place}[{key!r}]")
    else:
        yield from ((leaf, place) for leaf in trees.leaves(nest))


def tuple_of(items: list[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def dict_of(items: dict[Any, str]) -> str:
    return "{" + ", ".join(f"{key!r}: {item}" for key, item in items.items()) + "}"
