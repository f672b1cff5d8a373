"""The transform itself: which values gain the axis, and what becomes of blocks, writes and lists."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ... import runtime
from ...analysis import effects, views
from ...analysis.activity import reached
from ...analysis.aliases import Aliases
from ...analysis.structure import deciding_shapes, is_elementwise, read_operands
from ...errors import NotStatic
from ...ir import types
from ...ir.builder import Builder
from ...ir.nodes import (
    ARRAY_WRITES,
    DIM,
    FOR,
    HUSH,
    LIST,
    REPEAT,
    UNHUSH,
    Block,
    Callee,
    Function,
    Op,
    Role,
    Value,
    is_list,
    is_mutable,
    is_numeric,
    made_by,
    ndim,
    type_of,
    values_in,
)
from ...ir.types import Holder, ListOf, Numeric, Type
from ...support import trees
from ...support.origin import public_name

Nest = Any  # An argument of an operation: a value, a constant, or tuples, lists and slices of those.
Rule = Callable[["Batcher", Op], Nest]  # Gives the batched outcome, or None to have the operation looped over.
R = TypeVar("R", bound=Rule)

RULES: dict[object, Rule] = {}
GENERAL_RULES: list[Rule] = []  # Tried in turn for a function that has none of its own.
WHOLE = slice(None)
_ON_LISTS = (operator.getitem, operator.setitem, list.append, list.pop)
_LIKE = {np.zeros_like: np.zeros, np.ones_like: np.ones, np.empty_like: np.empty}
_SAME_ON_FLOATS = (operator.add, operator.sub, operator.mul, operator.neg, abs, *effects.COMPARISONS)


def batches(*functions: object) -> Callable[[R], R]:
    def decorate(rule: R) -> R:
        RULES.update(dict.fromkeys(functions, rule))
        return rule

    return decorate


def batched(function: Function, params: Sequence[Value], is_wanted: Sequence[bool]) -> Function:
    """`function` for a batch of each of `params`. The leaves of its result that are wanted have the axis too.

    It takes the width of the batch from the first of them, which must not be a list.
    """
    old, body = function.body, Block(equal_lengths=function.body.equal_lengths)
    builder, aliases = Builder(body), Aliases(old)
    batcher = Batcher(builder, aliases, params)
    width_key = params[0], "width"
    for param in old.params:
        if batcher.has(param) and param not in params:
            raise NotStatic("an array that all the items share would be written to by each")
        own = batcher.values[param] = body.add_param(batcher.type_for(param), param.name, param.known)
        own.shares = param.shares
        if param in params and not is_list(param):
            own.known = (*(param.known or [(param, k) for k in range(ndim(param))])[: ndim(param)], width_key)
    batcher.width = builder.dim(batcher[params[0]], ndim(params[0]))
    batcher.width.name = "width"
    batcher.run(old.ops)
    leaves = list(zip(trees.leaves(old.yields), is_wanted, strict=True))
    if any(batcher.has(leaf) and not wanted for leaf, wanted in leaves):
        raise NotStatic("a result that all the items should share differs between them")
    body.yields = trees.with_leaves(old.yields, [batcher.full(x) if wanted else batcher[x] for x, wanted in leaves])
    return replace(function, body=body)


def _spread(aliases: Aliases, starts: Iterable[Value]) -> Callable[[Value], bool]:
    """Whether a value may differ between items."""
    node = aliases.node_of
    onward: dict[Value, list[Value]] = defaultdict(list)
    for op in aliases.start:
        flows = [(own + values_in(sources), own) for own, sources in op.merges()]
        if not op.blocks:
            flows = [(read_operands(op), [*op.results, *values_in(effects.written(op))])]
        for sources, targets in flows:
            for source in sources:
                onward[node(source)] += map(node, targets)
    found = reached(map(node, starts), onward)
    return lambda value: node(value) in found


class Batcher:
    """Emits batched operations for the original ones. Its methods take operands of the original code."""

    width: Value

    def __init__(self, builder: Builder, aliases: Aliases, starts: Iterable[Value]) -> None:
        self.builder, self.aliases = builder, aliases
        self.pure = builder.pure
        self.values: dict[Value, Nest] = {}
        self._is_batched = _spread(aliases, starts)

    def has(self, nest: Nest) -> bool:
        """Whether any value in `nest` has the axis."""
        return any(map(self._is_batched, values_in(nest)))

    def __getitem__(self, nest: Nest) -> Nest:
        return trees.map_leaves(lambda leaf: self.values.get(leaf, leaf) if type(leaf) is Value else leaf, nest)

    def type_for(self, value: Value) -> Type:
        if not self.has(value):
            return value.type
        return ListOf(_with_axis(value.type.element)) if is_list(value) else _with_axis(value.type)

    def aligned(self, operand: Nest) -> Nest:
        """What broadcasts against batched values as `operand` did against theirs."""
        if self.has(operand) or not ndim(operand):
            return self[operand]
        return self.builder.item(self[operand], (..., None))

    def full(self, operand: Nest, kind: Type | None = None) -> Nest:
        """`operand` with the axis, whether or not it has one of its own. It may be a view that cannot be written to."""
        if is_list(operand) and self.has(operand):
            return self[operand]
        if not is_numeric(operand):
            raise NotStatic("something other than a number or array differs between items")
        if self.has(operand):
            own = self[operand]
        elif self._is_zero(operand):
            own = self.builder.zeros((*self.builder.shape(self[operand]), self.width), type_of(operand).dtype)
        else:
            own = self._repeated(self[operand])
        return self._as(own, kind) if isinstance(kind, Numeric) else own

    def _is_zero(self, operand: Nest) -> bool:
        if type(operand) is not Value:
            return bool(operand == 0) and not np.signbit(np.real(operand))
        return made_by(operand, np.zeros) is not None and not self.aliases.is_written(operand)

    def _repeated(self, shared: Nest) -> Nest:
        source = self.builder.item(shared, (..., None)) if ndim(shared) else shared
        return self.pure(np.broadcast_to, source, (*self.builder.shape(shared), self.width))

    def _as(self, array: Value, kind: Numeric) -> Value:
        return array if array.type is kind else self.pure(np.ndarray.astype, array, kind.dtype)

    def _kept(self, operand: Nest, kind: Type | None) -> Nest:
        """For a variable or list that goes on holding `operand`, whose memory may be written to meanwhile."""
        own = self.full(operand, kind)
        is_exposed = is_mutable(operand) and not self.has(operand) and self.aliases.is_written(operand)
        return self.pure(np.ndarray.copy, own) if is_exposed else own

    # Blocks

    def run(self, ops: Iterable[Op]) -> None:
        for op in ops:
            self.builder.position, self.builder.is_users = op.position, op.is_users
            if op.has_effect and op.target not in (HUSH, UNHUSH) and self.has((op.args, op.kwargs)):
                raise NotStatic(f"{public_name(op.target)} would be called for each item", op.position)
            if op.blocks:
                self._merging(op)
            elif op.target in (DIM, len) or not self.has((op.args, op.kwargs, op.results)):
                self._copied(op)
            elif op.target in ARRAY_WRITES and not is_list(op.args[0]):
                self._write(op)
            elif op.target in (LIST, REPEAT) or (op.target in _ON_LISTS and is_list(op.args[0])):
                self._on_list(op)
            else:
                self._pure(op)

    def _copied(self, op: Op, args: Nest = None) -> Op:
        results = [Value(self.type_for(x), x.name) if self.has(x) else x.twin() for x in op.results]
        self.values.update(zip(op.results, results))
        args = self[op.args] if args is None else args
        return self.builder.append(replace(op, args=args, kwargs=self[op.kwargs], results=results, blocks=[]))

    def _merging(self, op: Op) -> None:
        if self.has(op.controls()):
            raise NotStatic("the items take different paths", op.position)

        def merged(sources: Sequence[Nest]) -> list[Nest]:
            pairs = zip(sources, op.results)
            own = [self._kept(x, self.type_for(result)) if self.has(result) else self[x] for x, result in pairs]
            return own + list(self[sources[len(own) :]])

        args, blocks = (*self[op.header], *merged(op.inits)), []
        for old in op.blocks:
            with self.builder.inside(Block()) as block:
                for param in old.params:
                    self.values[param] = block.add_param(self.type_for(param), param.name)
                self.run(old.ops)
                block.yields = merged(old.yields)
            blocks.append(block)
        new = self._copied(op, args)
        new.blocks = blocks
        for block in blocks:
            block.parent = new

    def _write(self, op: Op) -> None:
        array, index, value = op.args
        if self.has(index) or not is_numeric(value):
            raise NotStatic("the items write to different places", op.position)
        self._copied(op, (self[array], with_last_axis(self[index]), self.aligned(value)))

    def _on_list(self, op: Op) -> None:
        items = op.args[0] if op.target in _ON_LISTS else op.result
        places = {LIST: range(len(op.args)), REPEAT: [0], list.append: [1], operator.setitem: [2]}.get(op.target, ())
        others = [arg for k, arg in enumerate(op.args) if k not in places and arg is not items]
        if self.has(others) or not self.has(items) or items.type.is_tape:
            raise NotStatic("the items use a list differently", op.position)
        element = _with_axis(items.type.element)
        self._copied(op, tuple(self._kept(x, element) if k in places else self[x] for k, x in enumerate(op.args)))

    # Operations

    def _pure(self, op: Op) -> None:
        if type(op.target) is Callee and op.target.role is not Role.PLAIN:
            raise NotStatic("it calls a recursive function", op.position)
        if not op.results:
            raise NotStatic(f"{public_name(op.target)} cannot be batched", op.position)
        kinds = [self.type_for(result) if self.has(result) else None for result in op.results]
        if self.has(deciding_shapes(op)):
            raise NotStatic("a shape may differ between items", op.position)
        # This also refuses a reshape for which it matters whether it is a view.
        is_view = views.shares_derivative(self.aliases, op.results[0])
        is_seen = is_view and views.can_be_told_from_a_copy(self.aliases, op.result)
        results: list[Nest] | None
        if not self.has(read_operands(op)):
            results = self._for_each_to_write_to(op)
        elif (results := self._by_rule(op)) is None:
            if is_seen:
                raise NotStatic("a view that is written through differs between items", op.position)
            results = self._looped(op)
        for old, new, kind in zip(op.results, results, kinds):
            if isinstance(kind, Numeric):
                new = self._as(new, kind)
                if self._is_exposed(op, old, new):
                    new = self.pure(np.ndarray.copy, new)
                    new.op.is_users = False
            if type(new) is Value and not new.name:
                new.name = old.name
            self.values[old] = new

    def _is_exposed(self, op: Op, old: Value, new: Value | None) -> bool:
        """Whether a write could show that the batch of a copy is a view, as that of a number or of its reshape is."""
        if effects.base_of(old) or not any(map(self.aliases.is_written, (old, *op.operands()))):
            return False
        operands = values_in(self[op.operands()])
        while new and new not in operands:
            new = effects.base_of(new)
        return new is not None

    def _for_each_to_write_to(self, op: Op) -> list[Nest]:
        """The operands are shared, or only their shapes are read."""
        if op.target in _LIKE and self.has(op.args[0]):
            if len(op.args) > 2 or op.kwargs.keys() - {"dtype"}:
                raise NotStatic(f"{public_name(op.target)} has options that cannot be batched", op.position)
            shape = self.builder.shape(self[op.args[0]])[: None if self.has(op.result) else -1]
            return [self.pure(_LIKE[op.target], shape, op.result.type.dtype)]
        if any(map(is_list, op.results)):
            if op.target is not runtime.zeros_like_each:
                raise NotStatic("a list differs between items", op.position)
            return [self._zeros_like_each(op)]
        if op.target in _LIKE.values() and len(op.args) < 3 and "order" not in op.kwargs:
            return [self.pure(op.target, (*as_tuple(self[op.args[0]]), self.width), op.result.type.dtype)]
        shared = replace(op, args=self[op.args], kwargs=self[op.kwargs], results=[x.twin() for x in op.results])
        self.builder.append(shared)
        pairs = zip(op.results, shared.results)
        return [self.pure(np.ndarray.copy, self._repeated(new)) if self.has(old) else new for old, new in pairs]

    def _zeros_like_each(self, op: Op) -> Value:
        builder, source = self.builder, self[op.args[0]]
        zeros = builder.emit(LIST, (), results=[self.type_for(op.result)]).result
        with builder.inside(Block(yields=[True])) as body:
            item = builder.emit(operator.getitem, (source, body.add_param(types.INT, "i")), {}, [source.type.element])
            shape = (*builder.shape(item.result)[: op.result.type.element.ndim], self.width)
            builder.emit(list.append, (zeros, builder.zeros(shape, op.result.type.element.dtype)))
        builder.emit(FOR, (0, builder.emit(len, (source,), results=[types.INT]).result, 1), blocks=[body])
        return zeros

    def _by_rule(self, op: Op) -> list[Nest] | None:
        if op.is_users and _is_pythons(op):
            return None
        ops = self.builder.block.ops
        mark = len(ops)
        for rule in [RULES[op.target]] if op.target in RULES else GENERAL_RULES:
            try:
                results = list(trees.leaves(rule(self, op)))
            except NotStatic:  # The function does not take such arrays.
                results = []
            if list(map(ndim, results)) == [ndim(result) + 1 for result in op.results]:
                return results
            del ops[mark:]
        return None

    def _looped(self, op: Op) -> list[Nest]:
        builder = self.builder
        if not all(map(is_numeric, op.results)) or self.has(list(filter(is_list, op.operands()))):
            raise NotStatic(f"{public_name(op.target)} cannot be batched", op.position)
        if any(isinstance(x, str) and x.upper() in ("A", "K") for x in trees.leaves((op.args, op.kwargs))):
            raise NotStatic("the order of memory matters", op.position)
        lists = [builder.emit(LIST, (), results=[ListOf(result.type)]).result for result in op.results]
        with builder.inside(Block(yields=[True])) as body:
            k = body.add_param(types.INT, "k")
            own = {value: self._item(value, k) for value in op.operands() if self.has(value)}
            args, kwargs = trees.map_leaves(lambda x: own[x] if self.has(x) else self[x], (op.args, op.kwargs))
            single = builder.append(replace(op, args=args, kwargs=kwargs, results=[Value(x.type) for x in op.results]))
            for items, result in zip(lists, single.results):
                builder.emit(list.append, (items, result))
        builder.emit(FOR, (0, self.width, 1), blocks=[body])
        stacks = [self.pure(np.array, items) for items in lists]
        stacks = [self.pure(np.moveaxis, x, 0, -1) if ndim(x) > 1 else x for x in stacks]
        pairs = zip(op.results, stacks)
        return [self.pure(np.ndarray.copy, x) if self.aliases.is_written(old) else x for old, x in pairs]

    def _item(self, value: Value, k: Value) -> Nest:
        item = self.builder.item(self[value], (..., k) if is_mutable(value) else k)
        return self.pure(np.ndarray.item, item) if value.type.is_python else item


def _is_pythons(op: Op) -> bool:
    """Whether it is arithmetic on Python's own numbers, which raises or promotes where NumPy's would not."""
    kinds = [type_of(arg) for arg in op.args]
    if not is_elementwise(op) or isinstance(op.target, np.ufunc) or not all(kind and kind.is_python for kind in kinds):
        return False
    return op.target not in _SAME_ON_FLOATS or not any(kind.is_always("f") for kind in kinds)


def _with_axis(kind: Type | None) -> Numeric:
    if not isinstance(kind, Numeric) or kind is types.INT:  # Python's integers have no bounds.
        raise NotStatic("something that no array can hold differs between items")
    if len({each.dtype for each in kind.kinds if each.holder is not Holder.PYTHON}) > 1:
        raise NotStatic("a dtype may differ between items")
    return types.array(kind.dtype, kind.ndim + 1)


def with_last_axis(index: Nest) -> Nest:
    """A subscript that leaves one more axis alone."""
    parts = index if type(index) is tuple else (index,)
    return (*parts, WHOLE) if any(part is ... for part in parts[:-1]) else index


def as_tuple(nest: Nest) -> tuple[Nest, ...]:
    return tuple(nest) if isinstance(nest, (tuple, list)) else (nest,)
