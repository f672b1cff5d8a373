"""From a function of whole arrays to the function that one rank runs on its pieces."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..analysis import effects
from ..analysis.activity import Activity
from ..ir import types
from ..ir.builder import Builder
from ..ir.nodes import DIM, LIST, REPEAT, Block, Function, Op, Value, is_list, ndim, values_in
from ..optimize import optimize
from ..support import trees
from ..support.origin import public_name
from . import collectives, draws, routes
from .axes import Axes, Cuts, Length, Operand, Reshape
from .layouts import Layout, Pieces, Shape, Way, Ways, local_shape, pieces_of, size_of, ways_of, whole
from .preparation import PLACED, prepare
from .propagation import Propagation, is_list_access
from .routes import Place, Route
from .subscripts import positions

BUCKET_BYTES = 32 << 20  # Gradients are summed in messages of about this size.


class Partitioned(NamedTuple):
    function: Function
    layouts: dict[str, Pieces]
    integers: set[int]  # The integer inputs on whose values it depends.


def partition(
    function: Function,
    place: Place,
    inputs: Sequence[Any],
    layouts: Mapping[int, Layout],
    variables: Collection[int],
    outputs: Collection[int],
    unreturned: Collection[int] = (),
) -> Partitioned:
    """Of `inputs` only the arrays' shapes and the integers count. Those with `layouts` arrive in pieces.

    `variables` and `outputs` number the inputs and leaves of the result that are differentiated. The result is
    whole, but for the leaves that are `unreturned`.
    """
    function = function.clone()
    body = function.body
    shapes = {param: x.shape for param, x in zip(body.params, inputs) if ndim(param)}
    integers = {param: int(x) for param, x in zip(body.params, inputs) if isinstance(x, (int, np.integer))}
    differentiated = [body.params[k] for k in variables]
    facts, strategies = prepare(function, shapes, integers, differentiated, place.devices)
    results = list(trees.leaves(body.yields))
    active = Activity(facts.aliases, differentiated, values_in([results[k] for k in outputs]))
    given = {body.params[k]: layout for k, layout in layouts.items()}
    chosen = Propagation(body, facts, strategies, given, active, place.devices)
    local = Function(function.name, _Partitioner(chosen, place).function(body, unreturned))
    optimize(local)
    return Partitioned(local, _by_name(body, chosen), {k for k, param in enumerate(body.params) if param in facts.used})


def _by_name(body: Block, chosen: Propagation) -> dict[str, Pieces]:
    """A name that has several layouts is told apart by its line, and then by a number."""
    table: dict[str, Pieces] = {}
    for value in filter(ndim, [*body.params, *(result for op in body.walk() for result in op.results)]):
        pieces, op = pieces_of(chosen.layout(value)), value.op
        is_notable = op and (op in chosen.strategies or (op.is_users and max(pieces) > 1))
        if name := value.name or (op and is_notable and getattr(op.target, "__name__", "")):
            placed = f"{name} (line {op.position.line})" if op and op.position else name
            names = itertools.chain(filter(None, (value.name, placed)), (f"{placed} #{k}" for k in itertools.count(2)))
            table[next(each for each in names if table.get(each, pieces) == pieces)] = pieces
    return table


class _Scope(NamedTuple):
    block: Block
    is_loop: bool
    made: dict[Any, Any]  # The arrays moved here, for other operations that need them so.


class _Partitioner:
    def __init__(self, chosen: Propagation, place: Place) -> None:
        self.chosen, self.facts, self.aliases, self.place = chosen, chosen.facts, chosen.aliases, place
        self.builder = Builder(Block())
        self.local: dict[Value, Any] = {}
        self.scopes: list[_Scope] = []
        self.depths: dict[Block, int] = {}
        # For each way of sharing inputs, and each dtype: what stands for them until their one operation is made.
        self.buckets: dict[tuple[Ways, Any], dict[Value, Value]] = defaultdict(dict)
        self.reason = ""

    def function(self, body: Block, unreturned: Collection[int]) -> Block:
        builder, given = self.builder, self.chosen.given
        with self._scope(body, is_loop=False) as block:
            pieces = dict(zip(body.params, block.params))
            for param, piece in pieces.items():
                arrives = given.get(param, whole(ndim(param)))
                self._describe(piece, param, arrives)
                if ndim(param) and arrives != self.chosen.layout(param):
                    self.reason = "an input is written to" if any(arrives) else "a plain input is split"
                    steps = routes.moved(self.place, self.facts.shape(param), arrives, self.chosen.layout(param))
                    self.local[param] = self._along(piece, param, steps)
            self._operations(body)
            self.reason = "the result is returned whole"
            results = [
                self._local(x) if k in unreturned else self._whole(x) for k, x in enumerate(trees.leaves(body.yields))
            ]
            block.yields = trees.with_leaves(body.yields, results)
            for param, layout in given.items():
                if self.aliases.is_written(param) and layout != self.chosen.layout(param):
                    builder.emit(operator.setitem, (pieces[param], ..., self._fetch(param, layout)))
        self._share_inputs(block)
        return block

    @contextlib.contextmanager
    def _scope(self, block: Block, is_loop: bool) -> Iterator[Block]:
        local = Block()
        for param in block.params:
            self.local[param] = local.add_param(param.type, param.name)
        self.depths[block] = len(self.scopes)
        self.scopes.append(_Scope(local, is_loop, {}))
        with self.builder.inside(local):
            yield local
        self.scopes.pop()

    def _local(self, leaf: object) -> Any:
        return self.local[leaf] if type(leaf) is Value else leaf

    def _describe(self, local: Value, value: Value, layout: Layout) -> None:
        shape = local_shape(self.facts.shape(value), layout, self.place.rank)
        local.known = shape if ndim(value) and None not in shape else None

    # Moving values to where they are needed

    def _whole(self, leaf: object) -> Any:
        return self._fetch(leaf, whole(ndim(leaf)))

    def _fetch(self, value: object, layout: Layout, ways: Ways = ()) -> Any:
        """`value` in `layout`, for work that is split along `ways`."""
        if type(value) is not Value or is_list(value):
            return self._local(value)
        spreads = self._spreads(value, layout, ways)
        own, local = self.chosen.layout(value), self.local[value]
        steps = routes.moved(self.place, self.facts.shape(value), own, layout, spreads)
        if not steps:
            return local
        if self.aliases.is_written(value):
            return self._along(self.builder.pure(np.ndarray.copy, local) if steps[0].is_local else local, value, steps)
        depth = len(self.scopes) - 1
        while depth > self.depths[value.block] and self.scopes[depth].is_loop:
            depth -= 1
        key = value, layout, spreads
        if (known := next((scope.made[key] for scope in self.scopes if key in scope.made), None)) is None:
            with self.builder.inside(self.scopes[depth].block):
                is_shared = own == layout and self._shows_an_input(value)
                known = self._shared(value, spreads) if is_shared else self._along(local, value, steps)
            self.scopes[depth].made[key] = known
        return known

    def _spreads(self, value: Value, layout: Layout, ways: Ways) -> Ways:
        """The ways along which copies of a variable go into different work."""
        return tuple(way for way in ways if way not in ways_of(layout)) if value in self.chosen.active else ()

    def _along(self, local: Value, value: Value, steps: list[Route]) -> Value:
        for route in steps:
            is_shared = route.kind == routes.SHARE
            route.reason = f"{value.name or 'a value'} is read by several ranks" if is_shared else self.reason
            local = collectives.emit_step(self.builder, local, route)
            local.name = value.name or ("total" if route.adds else "shared" if is_shared else "")
            self._describe(local, value, route.target)
        return local

    def _shows_an_input(self, value: Value) -> bool:
        """Whether `value` is an input, or another arrangement of all its elements that took no moving."""
        if value.op is None:
            return value.block.parent is None and self.local[value].op is None
        axes, base = self.facts.axes.get(value.op), effects.base_of(value)
        if axes is None or base is None or size_of(axes.shape) != size_of(self.facts.shape(base)):
            return False
        cuts = self.chosen.cuts[value.op]
        is_unmoved = axes.operands[0].layout(cuts) == self.chosen.layout(base) and not axes.summed(cuts)
        return is_unmoved and self._shows_an_input(base)

    def _shared(self, value: Value, ways: Ways) -> Value:
        """An input is shared where the function starts, so that its gradient is summed last, along with others."""
        if (op := value.op) is not None:
            return self._split(op, self.facts.axes[op], ways).result
        local = self.local[value]
        bucket = self.buckets[ways, types.adjoint(value.type).dtype]
        return bucket.setdefault(local, local.twin())

    def _share_inputs(self, block: Block) -> None:
        builder, replacements = Builder(Block()), {}
        for (ways, dtype), bucket in self.buckets.items():
            messages: list[list[Value]] = []
            for param in filter(bucket.__contains__, block.params):
                if not messages or _elements([*messages[-1], param]) * dtype.itemsize > BUCKET_BYTES:
                    messages.append([])
                messages[-1].append(param)
            for params in messages:
                route = Route(self.place, (_elements(params),), whole(1), whole(1), spreads=ways)
                others = f" and {len(params) - 1} more inputs are" if params[1:] else " is"
                route.reason = f"{params[0].name}{others} read by several ranks"
                outcome = collectives.emit_step(builder, tuple(params) if params[1:] else params[0], route)
                for param, shared in zip(params, trees.leaves(outcome)):
                    shared.name, shared.known, replacements[bucket[param]] = param.name, param.known, shared
        block.set_ops(builder.block.ops + block.ops)
        block.substitute(dict(replacements))

    # Operations

    def _operations(self, block: Block) -> None:
        for op in block.ops:
            self.builder.position = op.position
            self.reason = f"{_name(op)} needs another layout"
            if op.blocks:
                self._merging(op)
            elif axes := self.facts.axes.get(op):
                self._operation(op, axes)
            elif is_list_access(op):
                self._list_access(op)
            elif op.target is np.random.default_rng and op.args == (None,) and self.place.devices > 1:
                route = Route(self.place, (), (), (), adds=(Way(1, self.place.devices),), reason="a common seed")
                seed = self.builder.emit(collectives.common_seed, (route,), results=[types.INT])
                seed.has_effect = True
                self._define(op, self._copy(op, (seed.result,), {}))
            else:
                self.reason = f"{_name(op)} is not split, so it gathers first"
                fetch = self._local if op.target is DIM else self._whole
                self._define(op, self._copy(op, *trees.map_leaves(fetch, (op.args, op.kwargs))))

    def _copy(self, op: Op, args: Sequence[object], kwargs: dict[str, Any], blocks: Sequence[Block] = ()) -> Op:
        results = [Value(result.type, result.name) for result in op.results]
        copy = dataclasses.replace(op, args=tuple(args), kwargs=kwargs, results=results, blocks=list(blocks))
        copy.is_users &= op.target is not np.arange or None in self.facts.shape(op.result)  # It may be of no use now.
        return self.builder.append(copy)

    def _define(self, op: Op, local: Op) -> None:
        self.local.update(zip(op.results, local.results))
        for result in op.results if not op.blocks else ():
            self._describe(self.local[result], result, self.chosen.layout(result))

    def _merging(self, op: Op) -> None:
        layouts, blocks = [self.chosen.layout(result) for result in op.results], []
        reason = "a variable has one layout on every path"
        self.reason = reason
        inits = [
            self.local[init] if ndim(init) and self.facts.is_placeholder(op, k) else self._fetch(init, layouts[k])
            for k, init in enumerate(op.inits)
        ]
        for block in op.blocks:
            with self._scope(block, op.is_loop) as local:
                self._operations(block)
                self.builder.position, self.reason = op.position, reason
                local.yields = [
                    *map(self._fetch, block.yields, layouts),
                    *map(self._local, block.yields[len(layouts) :]),
                ]
            blocks.append(local)
        self._define(op, self._copy(op, (*map(self._local, op.header), *inits), op.kwargs, blocks))

    def _list_access(self, op: Op) -> None:
        layout = self.chosen.layout(op.result if op.target in (LIST, REPEAT) else op.args[0])
        self.reason = "the arrays in a list have one layout"
        self._define(op, self._copy(op, [self._fetch(x, layout) if ndim(x) else self._local(x) for x in op.args], {}))

    def _operation(self, op: Op, axes: Axes) -> None:
        cuts = self.chosen.cuts[op]
        if any(
            cut and label in axes.whole
            for x in axes.operands
            for label, cut in zip(x.labels, self.chosen.layout(x.value))
        ):
            self.reason = f"{_name(op)} needs a whole axis, so it gathers first"
        if op.target is PLACED and op in self.chosen.strategies:
            self.reason = "a strategy asks for this layout"
            self.local[op.result] = self._fetch(op.args[0], self.chosen.layout(op.result))
            return
        local = self._split(op, axes)
        if not op.results:
            return
        result, layout, adds = local.result, axes.result_layout(cuts), axes.summed(cuts)
        if adds and axes.combine in ("max", "min"):
            adds = ()
        if steps := routes.summed(self.place, axes.shape, layout, adds, self.chosen.layout(op.result)):
            self.reason = f"{_name(op)} over a split axis" if adds else "an array that is written to is kept whole"
            result.name = ""
            result = self._along(result, op.result, steps)
        self.local[op.result] = result

    def _split(self, op: Op, axes: Axes, also: Ways = ()) -> Op:
        """This rank's part of the work. Its operands are `also` shared along further ways."""
        builder, cuts = self.builder, self.chosen.cuts[op]
        ways, layout = tuple(sorted((*ways_of(cuts.values()), *also))), axes.result_layout(cuts)
        shape = local_shape(axes.shape, layout, self.place.rank)

        def argument(leaf: object) -> object:
            if type(leaf) is Length:
                return self._local(leaf.given) if shape[leaf.axis] is None else shape[leaf.axis]
            if type(leaf) is Operand:
                return self._operand(leaf, axes, cuts, ways)
            return self._fetch(leaf, whole(ndim(leaf)), ways)

        args, kwargs = trees.map_leaves(argument, (axes.args, axes.kwargs))
        if (adds := axes.summed(cuts)) and axes.combine in ("max", "min"):
            route = Route(self.place, axes.shape, layout, layout, adds, reason=f"{_name(op)} over a split axis")
            target = collectives.all_max if axes.combine == "max" else collectives.all_min
            local = builder.emit(target, (args[0], *axes.reduction.values(), route), results=[op.result.type])
            local.result.name = op.result.name
        elif op.has_effect and cuts:
            route = Route(self.place, axes.shape, whole(len(layout)), layout)
            local = builder.emit(draws.random_piece, (args[0], route), results=[op.result.type])
            local.has_effect, local.result.name = True, op.result.name
        elif adds and axes.combine == "mean":
            count = math.prod(axes.lengths[label] or 1 for label in axes.operands[0].labels if label not in axes.result)
            options = {name: x for name, x in axes.reduction.items() if x is not None and x is not False}
            options |= {} if args[0].type.dtype == op.result.type.dtype else {"dtype": op.result.type.dtype}
            local = builder.pure(operator.truediv, builder.pure(np.sum, args[0], **options), count).op
        else:
            local = self._copy(op, args, kwargs)
            local.is_users &= not isinstance(axes, Reshape) and bool(axes.operands)  # These are known not to raise.
        for result in op.results:
            self._describe(local.result, result, layout)
        return local

    def _operand(self, operand: Operand, axes: Axes, cuts: Cuts, ways: Ways) -> object:
        value, layout = operand.value, operand.layout(cuts)
        if operand.is_positions and any(layout):
            axis, cut = next((axis, cut) for axis, cut in enumerate(layout) if cut)
            return positions(self.builder, operand, axis, cut.local_length(self.place.rank))
        unsure = [
            k
            for k, cut in enumerate(layout)
            if cut and operand.shape[k] is None and operand.labels[k] not in axes.exact
        ]
        if not unsure:
            return self._fetch(value, layout, ways)
        # A length known only at run time may turn out to be one.
        array = self._whole(value)
        shape: Shape = tuple(axes.lengths[operand.labels[k]] if k in unsure else n for k, n in enumerate(operand.shape))
        lengths = tuple(self.builder.dim(array, k) if n is None else n for k, n in enumerate(shape))
        array = self.builder.pure(np.ndarray.copy, self.builder.pure(np.broadcast_to, array, lengths))
        spreads = self._spreads(value, layout, ways)
        return self._along(array, value, routes.moved(self.place, shape, whole(len(shape)), layout, spreads))


def _elements(params: list[Value]) -> int:
    return sum(math.prod(param.known or ()) for param in params)


def _name(op: Op) -> str:
    if op.target is operator.getitem or effects.written(op):
        return "a subscript" if op.results else "a write"
    return public_name(op.target).rpartition(".")[2] if callable(op.target) else op.target.value
