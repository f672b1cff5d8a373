"""Running a function once, with a set of variables beside each number that has a derivative.

Where the variables decide a branch, the arm that is not taken runs first, and what it does is undone. Afterwards each
element has the sets that either arm left it with. If that cannot be done the branch is `uncovered`, and the pattern
holds only while it goes the same way.
"""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ...analysis import effects, views
from ...analysis.activity import carries
from ...ir import nodes
from ...ir.nodes import FOR, IF, Block, Callee, Op, Value, is_list, is_mutable, made_by, ndim, values_in
from ...support import trees
from . import operations
from .dependence import Dependence
from .sets import Set, Sets, as_array, empty, filled, incidence, union

Outcome = list[tuple[Any, Sets]]  # For each thing that a block yields, its value and its sets.
Parts = list[tuple[Sets, Any, Sets]]  # An array of sets, a subscript, and what that part held at some time.


def _add_to(array: np.ndarray, index: Any, value: Any) -> None:
    array[index] += value


def _subtract_from(array: np.ndarray, index: Any, value: Any) -> None:
    array[index] -= value


def _raise(error: Exception) -> None:
    raise error


_INTRINSICS: dict[object, Callable[..., Any]] = {
    nodes.ADD_TO: _add_to,
    nodes.SUBTRACT_FROM: _subtract_from,
    nodes.RAISE: _raise,
    nodes.DIM: lambda array, axis: array.shape[axis],
    nodes.LIST: lambda *items: list(items),
    nodes.REPEAT: lambda item, count: [item] * count,
    nodes.FORMAT: lambda *parts: "",  # Errors come from the real call.
    nodes.UNHUSH: lambda state: None,
    nodes.HUSH: lambda **options: None,
}


class Unexplorable(Exception):
    pass


class Detector:
    def __init__(self, dependence: Dependence, callees: Mapping[str, Callable[..., Any]], order: int) -> None:
        self.dependence, self.aliases, self.activity = dependence, dependence.aliases, dependence.activity
        self.callees, self.order = callees, order
        self.uncovered: set[Op] = set()
        self.values: dict[Value, Any] = {}
        self.sets: dict[Value, Sets] = {}
        self._pairs: dict[tuple[Set, Set], None] = {}
        self._choices = 0  # How many branches around the present operation may go either way.
        self._undo: list[Callable[[], None]] | None = None  # In an arm that is not taken.
        self._overwritten: Parts = []  # Since the outermost of those branches began.
        self._written_lists = functools.cache(self._lists_written_in)
        self._is_half = functools.cache(self._may_be_half)
        self._is_view = functools.cache(lambda value: views.shares_derivative(self.aliases, value))
        self._is_choice = functools.cache(dependence.is_choice)

    @np.errstate(all="ignore")
    def pattern(
        self, inputs: Sequence[object], seeds: Mapping[int, Sets], outputs: Sequence[int], count: int
    ) -> sparse.csr_array:
        """`seeds` has the sets of some inputs, and `outputs` numbers leaves of the result."""
        body = self.aliases.body
        self.values.update(zip(body.params, inputs))
        for k, param in enumerate(body.params):
            if param in self.activity:
                self.sets[param] = seeds[k] if k in seeds else self.sets_of(param)
        self._run(body)
        if self.order == 1:
            leaves = list(trees.leaves(body.yields))
            return incidence(
                [each for k in outputs for each in as_array(self.sets_of(leaves[k])).ravel().tolist()], count
            )
        both = incidence([each for pair in self._pairs for each in pair], count)
        half = both[::2].T @ both[1::2]
        return sparse.csr_array(half + half.T).sorted_indices()

    def value_of(self, nest: object) -> Any:
        if type(nest) is Value:
            return self.values[nest]
        return trees.map_leaves(self.value_of, nest) if isinstance(nest, (tuple, list, slice, dict)) else nest

    def sets_of(self, operand: object) -> Sets:
        if type(operand) is Value and operand in self.sets:
            return self.sets[operand]
        if isinstance(operand, (tuple, list)):
            return [self.sets_of(item) for item in operand]
        return _none_for(self.value_of(operand))

    def _run(self, block: Block) -> None:
        for op in block.ops:
            if op.is_loop:
                self._loop(op)
            elif op.target is IF:
                self._assign(op.results, self._both_arms(op) if self._is_choice(op) else self._taken_arm(op))
            elif (target := effects.written(op)) is None:
                self._pure(op)
            elif is_list(target):
                self._list_write(op, target)
            else:
                self._array_write(op, target)

    def _outcome(self, sources: Sequence[Any], merged: Sequence[Value]) -> Outcome:
        return [
            (self.value_of(x), self.sets_of(x) if own in self.activity else None) for x, own in zip(sources, merged)
        ]

    def _assign(self, merged: Sequence[Value], outcome: Outcome) -> None:
        for own, (value, sets) in zip(merged, outcome):
            self.values[own] = value
            if own in self.activity:
                self.sets[own] = sets

    # Control flow

    def _loop(self, op: Op) -> None:
        if self._undo is not None and self.dependence.is_varied(op.header if op.target is FOR else op.controls()):
            raise Unexplorable  # It might never end.
        body, state = op.blocks[0], self._outcome(op.inits, op.results)
        header = self.value_of(op.header)
        passes = range(*header) if op.target is FOR else range(2**62 if header[0] else 0)
        for index in reversed(passes) if op.kwargs else passes:
            if op.target is FOR:
                self._assign(body.params[:1], [(index, 0)])
            self._assign(op.carried, state)
            self._run(body)
            state = self._outcome(body.yields, op.results)
            if not self.value_of(body.yields[-1]):
                break
        self._assign(op.results, state)

    def _arm(self, op: Op, is_taken: bool) -> Block:
        return op.blocks[bool(self.value_of(op.args[0])) != is_taken]

    def _taken_arm(self, op: Op) -> Outcome:
        self._run(arm := self._arm(op, is_taken=True))
        return self._outcome(arm.yields, op.results)

    def _both_arms(self, op: Op) -> Outcome:
        other = self._arm(op, is_taken=False)
        if op in self.uncovered or any(inner.target is nodes.RAISE for inner in other.ops):
            return self._taken_arm(op)
        lists, start = self._written_lists(op), len(self._overwritten)
        lengths = [len(self.values[items]) for items in lists]
        self._choices += 1
        try:
            with self._uncovering(op), self._exploring():
                self._run(other)
                untaken = self._outcome(other.yields, op.results)
                tails = [self._tail(items, length) for items, length in zip(lists, lengths)]
            left, middle = _as_now(self._overwritten[start:]), len(self._overwritten)
            _restore(self._overwritten[start:])
            outcome = self._taken_arm(op)
        finally:
            self._choices -= 1
        with self._uncovering(op):
            if op not in self.uncovered:
                own = _as_now(self._overwritten[start:])
                _restore(left + self._overwritten[middle:])
                for sets, index, part in own:
                    sets[index] = union(sets[index], part)
                for items, length, tail in zip(lists, lengths, tails):
                    self._join_tails(items, length, tail)
                outcome = [self._joined(op, k, *pair) for k, pair in enumerate(zip(outcome, untaken))]
        if not self._choices:
            self._overwritten.clear()
        return outcome

    def _lists_written_in(self, op: Op) -> list[Value]:
        return [x for x in nodes.free_values(op.blocks) if is_list(x) and self.aliases.is_written(x)]

    @contextlib.contextmanager
    def _uncovering(self, op: Op) -> Iterator[None]:
        try:
            yield
        except Exception:
            self.uncovered.add(op)

    @contextlib.contextmanager
    def _exploring(self) -> Iterator[None]:
        outer, self._undo = self._undo, []
        try:
            yield
        finally:
            for step in reversed(self._undo):
                step()
            self._undo = outer

    def _tail(self, items: Value, length: int) -> Outcome:
        values = self.values[items][length:]
        return list(zip(values, self.sets[items][length:] if items in self.activity else [None] * len(values)))

    def _join_tails(self, items: Value, length: int, untaken: Outcome) -> None:
        for k, (own, other) in enumerate(zip(self._tail(items, length), untaken, strict=True)):
            if _shape_of(own[0]) != _shape_of(other[0]):
                raise Unexplorable
            if items in self.activity:
                self.sets[items][length + k] = union(own[1], other[1])

    def _joined(self, op: Op, k: int, taken: tuple[Any, Sets], untaken: tuple[Any, Sets]) -> tuple[Any, Sets]:
        arms = [self._arm(op, is_taken) for is_taken in (True, False)]
        own, other = (arm.yields[k] for arm in arms)
        if _is_unassigned(other, untaken[0]) or (taken[0] is untaken[0] and taken[1] is untaken[1]):
            return taken
        is_written = self.aliases.is_written(op.results[k])
        if is_written and not all(self._is_alone_in(x, arm) for x, arm in zip((own, other), arms)):
            raise Unexplorable  # What a later write reaches depends on the arm.
        if _is_unassigned(own, taken[0]):
            return untaken
        if _shape_of(taken[0]) != _shape_of(untaken[0]):
            raise Unexplorable
        if taken[1] is None:
            return taken
        both = list(map(union, taken[1], untaken[1])) if is_list(op.results[k]) else union(taken[1], untaken[1])
        if is_written:
            taken[1][:] = both
        return taken if is_written else (taken[0], both)

    def _is_alone_in(self, operand: object, arm: Block) -> bool:
        """Whether its memory is made in the arm, and leaves it under no other name."""
        root = _root(operand)
        is_made = type(root) is Value and bool(root.op and not root.op.blocks)
        is_new = is_made and any(outer is arm.parent for outer in root.block.enclosing())
        return is_new and (_is_unassigned(root, self.values[root]) or sum(_root(x) is root for x in arm.yields) == 1)

    # Writes

    def _array_write(self, op: Op, target: Value) -> None:
        array, index, value = self.value_of(op.args)
        if self._undo is not None:
            self._undo.append(functools.partial(operator.setitem, array, _frozen(index), np.copy(array[index])))
        if target in self.activity:
            sets, is_carried = self.sets[target], op.args[2] in self.activity and carries(op.args[2], target)
            new = _fitted(self.sets[op.args[2]], np.ndim(sets[index])) if is_carried else 0
            reached = ... if self._is_choice(op) else index
            if self._choices:
                self._overwritten += _as_now([(sets, _frozen(reached), None)])
            if op.target is operator.setitem and not self._is_choice(op) and not self._is_half(target):
                sets[index] = new
            elif is_carried:
                union.at(sets, reached, np.copy(new))
        _INTRINSICS.get(op.target, op.target)(array, index, value)

    def _may_be_half(self, array: Value) -> bool:
        """Whether it may be the real part of a complex array, which has one set for both parts."""
        members = self.aliases.members[self.aliases.class_of(array)]
        return not array.type.is_always("c") and any(member.type.may_be("c") for member in members)

    def _uncover_around(self, op: Op) -> None:
        self.uncovered.update(filter(self._is_choice, op.block.enclosing()))
        if self._undo is not None:
            raise Unexplorable

    def _list_write(self, op: Op, target: Value) -> None:
        items, *args = self.value_of(op.args)
        lists = [items, self.sets[target]] if target in self.activity else [items]
        if op.target is list.pop:
            self._uncover_around(op)
            self._assign(op.results, [(items.pop(), lists[1].pop() if len(lists) > 1 else None)])
            return
        is_resized = op.target is operator.setitem and _shape_of(args[1]) != _shape_of(items[args[0]])
        if is_resized:
            self._uncover_around(op)
        for own, new in zip(lists, (args[-1], self.sets_of(op.args[-1]))):
            if op.target is list.append:
                own.append(new)
                step = own.pop
            elif own is not items and self._choices and not is_resized:
                own[args[0]] = union(own[args[0]], new)
                continue
            else:
                step = functools.partial(operator.setitem, own, args[0], own[args[0]])
                own[args[0]] = new
            if self._undo is not None:
                self._undo.append(step)

    # Operations

    def _pure(self, op: Op) -> None:
        args, kwargs = self.value_of((op.args, op.kwargs))
        results = self._results(op, args, kwargs)
        self.values.update(zip(op.results, results))
        if any(result in self.activity for result in op.results):
            found = self._dependences(op, args, kwargs, results)
            self.sets.update({x: _unboxed(sets) for x, sets in zip(op.results, found) if x in self.activity})

    def _results(self, op: Op, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        target = op.target
        if self._undo is not None and (type(target) is Callee or (op.has_effect and target not in _INTRINSICS)):
            raise Unexplorable
        function = self.callees[target.name] if type(target) is Callee else _INTRINSICS.get(target, target)
        try:
            found = function(*args, **kwargs)
        except (ArithmeticError, ValueError):  # Such as the root of a negative number, which the branch avoids.
            if self._undo is None or not op.results or any(ndim(x) or not x.type.is_always("fc") for x in op.results):
                raise
            return [math.nan] * len(op.results)
        return [found] if op.layout is None else list(trees.leaves(found))

    def _dependences(self, op: Op, args: tuple[Any, ...], kwargs: dict[str, Any], results: list[Any]) -> list[Sets]:
        target, first = op.target, op.results[0]
        if target is nodes.LIST:
            return [self.sets_of(op.args)]
        if target is nodes.REPEAT:
            return [[self.sets_of(op.args[0])] * args[1]]
        is_view = not is_list(first) and self._is_view(first)
        if not is_view and not self.activity.flows_through(op):
            return list(map(_none_for, results))
        if target is operator.getitem:
            source = self.sets_of(op.args[0])
            return [(source if is_list(op.args[0]) else as_array(source))[args[1]]]
        record = effects.primitive_of(op)
        if record is None or (operands := record.parameters.bind(op.args, op.kwargs)) is None:
            return self._dense(op, results)
        sets = {name: self.sets_of(operands[name]) for name in record.derivatives if self._is_active(operands[name])}
        call = operations.Call(op, record, record.parameters.in_order(args, kwargs) or {}, sets, results)
        if is_view:
            return [operations.view(call, self.sets[op.args[0]])]
        found = operations.dependences(call)
        if self.order == 2:
            self._note(operations.interactions(call, found))
        return found

    def _is_active(self, nest: object) -> bool:
        return any(value in self.activity for value in values_in(nest))

    def _dense(self, op: Op, results: list[Any]) -> list[Sets]:
        every = operations.everything([self.sets[value] for value in op.operands() if value in self.activity])
        self._note([(every, every)])
        return [_none_for(x) if type(x) is list else filled(every, np.shape(x)) for x in results]

    def _note(self, pairs: Iterable[Iterable[Sets]]) -> None:
        for pair in pairs:
            first, second = np.broadcast_arrays(*map(as_array, pair))
            self._pairs.update(dict.fromkeys(each for each in zip(first.flat, second.flat) if all(each)))


def _none_for(value: object) -> Sets:
    if type(value) is list:
        return list(map(_none_for, value))
    return empty(value.shape) if isinstance(value, np.ndarray) and value.ndim else 0


def _unboxed(sets: Sets) -> Sets:
    return sets[()] if type(sets) is np.ndarray and not sets.ndim else sets


def _shape_of(value: object) -> object:
    return list(map(_shape_of, value)) if type(value) is list else getattr(value, "shape", ())


def _as_now(parts: Parts) -> Parts:
    return [(sets, index, np.copy(sets[index])[()]) for sets, index, _ in parts]


def _restore(parts: Parts) -> None:
    """Where two overlap, the earlier holds."""
    for sets, index, part in reversed(parts):
        sets[index] = part


def _fitted(sets: Sets, rank: int) -> Sets:
    """Assignment drops leading axes of length one from its source."""
    array = as_array(sets)
    return array.reshape(array.shape[max(array.ndim - rank, 0) :])[()]


def _frozen(index: object) -> object:
    return trees.map_leaves(lambda part: part.copy() if isinstance(part, np.ndarray) else part, index)


def _is_unassigned(operand: object, value: Any) -> bool:
    """Whether it is what the front end gives a variable on a path that does not read it."""
    made = made_by(operand, np.zeros)
    return made is not None and not made.is_users and not value.size


def _root(operand: Any) -> Any:
    while is_mutable(operand) and (base := effects.base_of(operand)):
        operand = base
    return operand
