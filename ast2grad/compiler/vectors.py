"""Vector mode: a function's derivatives in many directions at once, which lie along a last axis."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .. import marks
from ..analysis import effects
from ..analysis.activity import Activity
from ..analysis.aliases import Aliases
from ..autodiff.batching import batched, with_quick_maps
from ..codegen.module import Module
from ..errors import NotStatic
from ..ir.builder import Builder
from ..ir.nodes import HUSH, UNHUSH, Block, Function, Value, is_list, ndim
from ..optimize import optimize
from ..optimize.marks import holds_nan
from ..support import trees
from .attachments import has_attachments
from .derivatives import Pair, module_for, primal_module, runnable, with_tangents

Directions = Any  # An array whose last axis counts the directions, or a list of such arrays.


def wide_tangents(function: Function, count: int) -> Function:
    """A function that takes `count` tangents and gives `(result, tangents)`, for many directions."""
    result, tangents = function.body.yields[0]
    return _wide(
        function, function.body.params[-count:], [False] * len(list(trees.leaves(result))) + [True] * len(tangents)
    )


def wide_backward(function: Function) -> Function:
    if effect := next((op for op in function.body.walk() if op.has_effect and op.target not in (HUSH, UNHUSH)), None):
        raise NotStatic("the backward pass has a hook's effects, checkpoints or recursion", effect.position)
    return _wide(function, function.body.params[function.saved :], [True] * len(function.body.yields[0]))


def _wide(function: Function, seeds: list[Value], is_wanted: list[bool]) -> Function:
    if all(map(is_list, seeds)):
        raise NotStatic("no seed is an array")
    optimize(wide := batched(function, sorted(seeds, key=is_list), is_wanted))
    return wide


class Sweep:
    """One mode of differentiation as code that runs. Where it cannot be batched, it takes one direction at a time.

    Its products are plain ones, and the call is made again with guarded ones if a NaN comes out.
    """

    def __init__(self, single: Function, widen: Callable[[Function], Function] | None, backend: str) -> None:
        self.function, self._backend = single, backend
        self.obstacle: NotStatic | None = None
        try:
            self.function = widen(single) if widen else single
        except NotStatic as refusal:
            self.obstacle = NotStatic(refusal.reason, refusal.position)
        self.is_wide = self.function is not single
        hasty, self._lacks_guards = runnable(self.function, guarded=False)
        self.module = module_for(backend, hasty)

    @functools.cached_property
    def _guarded(self) -> Module:
        return module_for(self._backend, runnable(self.function)[0])

    def __call__(self, run: Callable[..., Sequence[Directions]], seeds: Sequence[Directions]) -> Sequence[Directions]:
        """`run(function, seeds)` makes one call of generated code, and gives the derivatives."""
        if self.is_wide:
            return self._once(run, seeds)
        width = next(trees.leaves(seeds)).shape[-1]
        each = [self._once(run, trees.map_leaves(operator.methodcaller("take", k, -1), seeds)) for k in range(width)]
        return trees.with_leaves(each[0], [np.stack(own, -1) for own in zip(*map(trees.leaves, each))])

    def _once(self, run: Callable[..., Sequence[Directions]], seeds: Sequence[Directions]) -> Sequence[Directions]:
        found = run(self.module.functions[0], seeds)
        return run(self._guarded.functions[0], seeds) if self._lacks_guards and holds_nan(found) else found


def forward_sweep(
    function: Function, inputs: Sequence[int], outputs: Sequence[int], kept: Callable[[Any], object], backend: str
) -> Sweep:
    """Its function gives the tangents, after what `kept` makes of the result."""
    if has_attachments(function.body):
        raise NotStatic("a user's rule has to be tried, to see that it is linear")
    single = with_tangents(with_quick_maps(function, backend == "numpy"), inputs, outputs)
    result, tangents = single.body.yields[0]
    stop = Builder(single.body).pure  # Nobody looks for a NaN in what is kept, so this keeps its guards.
    own = trees.map_leaves(lambda x: stop(marks.stop_gradient, x) if type(x) is Value else x, kept(result))
    single.body.yields = [(own, tangents)]
    optimize(single)
    return Sweep(single, lambda each: wide_tangents(each, len(inputs)), backend)


def backward_sweep(pair: Pair, is_wide: bool) -> Sweep:
    return Sweep(pair.functions[1], wide_backward if is_wide else None, pair.backend)


class Sizes(NamedTuple):
    outputs: int
    largest: int  # Of the arrays that have a derivative.


def sizes_function(function: Function, inputs: Sequence[int], outputs: Sequence[int], backend: str) -> Function:
    """A function of the same inputs, which computes only as much as it takes to tell the sizes."""
    function = replace(with_quick_maps(function, backend == "numpy"), name=f"{function.name}_sizes")
    body = function.body
    results = [list(trees.leaves(body.yields))[k] for k in outputs]
    activity = Activity(Aliases(body), [body.params[k] for k in inputs], [x for x in results if type(x) is Value])
    builder = Builder(Block())

    def size(value: object) -> Value | int:
        return functools.reduce(functools.partial(builder.pure, operator.mul), builder.shape(value), 1)

    largest = builder.pure(np.zeros, 1, np.dtype(np.int64))
    for block in body.all_blocks():
        ops, block.ops = [*builder.block.ops, *block.ops] if block is body else block.ops, []
        with builder.inside(block):
            for op in ops:
                builder.append(op).is_users = False
                for new in [
                    x for x in op.results if ndim(x) and x in activity and not op.blocks and not effects.base_of(x)
                ]:
                    builder.emit(
                        operator.setitem, (largest, 0, builder.pure(np.maximum, builder.item(largest, 0), size(new)))
                    )
    with builder.inside(body):
        body.yields = [(tuple(map(size, results)), builder.item(largest, 0))]
    optimize(function)
    return function


def measuring(function: Function, inputs: Sequence[int], outputs: Sequence[int], backend: str) -> Callable[..., Sizes]:
    run = primal_module(sizes_function(function, inputs, outputs, backend), backend).functions[0]

    def measure(*args: object) -> Sizes:
        sizes, most = run(*args)
        return Sizes(sum(sizes), int(most))

    return measure
