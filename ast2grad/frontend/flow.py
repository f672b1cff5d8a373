"""Branches and loops over abstract variables: the construction of SSA itself.

`break`, `continue` and `return` set flags, which are variables like any other. Code after them runs under an `if`.
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterator
from typing import Any

from ..errors import NotStatic
from ..ir import types
from ..ir.builder import Builder
from ..ir.nodes import FOR, IF, RAISE, WHILE, Block, Op, Value, is_numeric, type_of
from ..support import trees
from . import limits
from .scopes import last_reads
from .values import UNSET, Abstract, Built, Frame, Maybe, NotYetAssigned, Range, Record, Unusable

# Not identifiers, so that they cannot clash with the user's names.
SKIP, STOP, RETURNED, RESULT = "skip?", "stop?", "returned?", "result?"


class Raised(Exception):
    """The code being lowered always raises from here on."""


class Unmergeable(Exception):
    pass


def is_same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if isinstance(a, (Value, Abstract, list, dict)) or type(a) is not type(b):
        return False
    return len(a) == len(b) and all(map(is_same, a, b)) if isinstance(a, tuple) else repr(a) == repr(b) and a == b


def zip_merge(a: Any, b: Any, merge: Callable[[Any, Any], Any]) -> Any:
    """Two nests of one shape as one, with `merge` applied to the numbers that differ."""
    if is_same(a, b):
        return a
    if isinstance(a, (tuple, list, dict)) and type(a) is type(b) and len(a) == len(b):
        if isinstance(a, dict):
            if list(a) != list(b):
                raise Unmergeable
            return {key: zip_merge(a[key], b[key], merge) for key in a}
        items = [zip_merge(x, y, merge) for x, y in zip(a, b)]
        if isinstance(a, Built) and isinstance(b, Built):
            b.block = None
            return a.merged(items)
        return trees.rebuild(a, items)
    if isinstance(a, Record) and a.is_like(b) and not a.keys | b.keys:
        b.block = None
        return a.merged(zip_merge(a.fields, b.fields, merge))
    if types.join(type_of(a), type_of(b)) is None:
        raise Unmergeable
    return merge(a, b)


def map_numbers(function: Callable[[Any], Any], nest: Any) -> Any:
    if isinstance(nest, Built):
        return nest.merged([map_numbers(function, item) for item in nest])
    if isinstance(nest, Record) and not nest.keys:
        return nest.merged(map_numbers(function, nest.fields))
    if isinstance(nest, dict):
        return {key: map_numbers(function, item) for key, item in nest.items()}
    if isinstance(nest, tuple):
        return trees.rebuild(nest, [map_numbers(function, item) for item in nest])
    return function(nest) if is_numeric(nest) else nest


def _parts(variable: Any) -> tuple[Any, Any]:
    """A variable's value, and whether it has one."""
    return (variable.value, variable.is_set) if isinstance(variable, Maybe) else (variable, variable is not UNSET)


def _joined(value: Any, is_set: Any) -> Any:
    return value if is_set is True else Maybe(value, is_set)


def _is_portable(nest: Any) -> bool:
    """Whether a nest made inside a block still means something outside, once its numbers are passed out."""
    return all(
        not leaf.keys and _is_portable(leaf.fields)
        if isinstance(leaf, Record)
        else is_numeric(leaf) or not isinstance(leaf, (Value, Abstract))
        for leaf in trees.leaves(nest)
    )


def _hint(name: str) -> str:
    return name.partition("?")[0]


def _mismatch(name: str, *values: Any) -> Unusable:
    kinds = [value.kind if isinstance(value, Unusable) else is_numeric(value) and type_of(value) for value in values]
    return Unusable(f"the type of {_hint(name)} depends on the path taken", next(filter(None, kinds), None))


class Flow(Builder):
    frame: Frame
    widths: dict[Any, Any]  # For each loop, the types that its variables were found to need.

    depth = loop_depth = 0
    outermost: Block  # The block around the branches and loops that are being lowered.

    @contextlib.contextmanager
    def _nested(self, block: Block, is_loop: bool) -> Iterator[Block]:
        if self.depth >= limits.DEEPEST_BLOCK:
            raise limits.TooLarge(f"its branches, exits and loops nest more than {limits.DEEPEST_BLOCK} deep")
        if self.loop_depth + is_loop > limits.DEEPEST_LOOP:
            raise limits.TooLarge(f"its loops nest more than {limits.DEEPEST_LOOP} deep")
        if not self.depth:
            self.outermost = self.block
        self.depth, self.loop_depth = self.depth + 1, self.loop_depth + is_loop
        try:
            with self.inside(block):
                yield block
        finally:
            self.depth, self.loop_depth = self.depth - 1, self.loop_depth - is_loop

    def way_back(self) -> Callable[[], None]:
        """A function that forgets what has been assigned since, so that a loop can be lowered in another way."""
        frame, variables, position = self.frame, dict(self.frame.variables), self.position

        def go_back() -> None:
            self.frame, frame.variables, self.position = frame, dict(variables), position

        return go_back

    def negated(self, flag: Any) -> Any:
        return self.pure(operator.not_, flag)

    def branch(self, condition: Value, *arms: Callable[[], Any]) -> Any:
        """Lower both arms of an `if`. Merges the frame's variables, and returns the merge of what the arms return."""
        frame, before, blocks, ends = self.frame, self.frame.variables, [Block(), Block()], []
        position = self.position
        for block, arm in zip(blocks, arms):
            frame.variables = dict(before)
            try:
                with self._nested(block, is_loop=False):
                    ends.append((block, arm(), frame.variables))
            except Raised:
                pass
            self.frame, self.position = frame, position
        if len(ends) < 2:
            return self._after_raising_arm(condition, blocks, ends)
        op = self.emit(IF, (condition,), blocks=blocks)
        (_, first, left), (_, second, right) = ends
        frame.variables = left | right
        for name in [name for name in frame.variables if left.get(name, UNSET) is not right.get(name, UNSET)]:
            frame.variables[name] = self._merge_variable(op, name, left.get(name, UNSET), right.get(name, UNSET))
        merged = self._merge_variable(op, "", first, second)
        if isinstance(merged, Unusable):
            raise NotStatic("the type of an expression depends on the path taken")
        return merged

    def _after_raising_arm(self, condition: Value, blocks: list[Block], ends: list[Any]) -> Any:
        """The arm that goes on needs no merge: it moves out, to follow the `if`."""
        self.emit(IF, (condition,), blocks=blocks)
        if not ends:
            raise Raised
        ((block, result, self.frame.variables),) = ends
        for op in block.ops:
            self.append(op)
        block.ops = []
        return result

    def _merge_variable(self, op: Op, name: str, a: Any, b: Any) -> Any:
        def merge(x: Any, y: Any, hint: str = _hint(name)) -> Value:
            result = Value(types.join(type_of(x), type_of(y)), hint)
            result.op = op
            op.results.append(result)
            op.blocks[0].yields.append(x)
            op.blocks[1].yields.append(y)
            return result

        if a is b:
            return a
        values, flags = map(list, zip(_parts(a), _parts(b)))
        for k in (0, 1):
            if values[k] is UNSET and _is_portable(values[1 - k]):
                with self.inside(op.blocks[k]):
                    values[k] = map_numbers(lambda leaf: self.placeholder(type_of(leaf)), values[1 - k])
        try:
            value = zip_merge(*values, merge)  # type: ignore[call-arg]
        except Unmergeable:
            return _mismatch(name, *values)
        if name == RESULT:
            return value
        return _joined(value, zip_merge(*flags, lambda x, y: merge(x, y, f"has_{_hint(name)}")))  # type: ignore[call-arg]

    def loop(self, site: Any, over: Range | Value | bool, assigned: list[str], body: Callable[[Any], Any]) -> Op:
        """Lower a loop, widening the types of its variables until they hold for every pass.

        `body` takes the index, and returns whether to go on.
        """
        frame, before, position = self.frame, self.frame.variables, self.position
        widths = self.widths.setdefault((site, frame.path), {})
        while True:
            for name in assigned:
                if (name, Maybe) in widths and before.get(name, UNSET) is UNSET:
                    before = {**before, name: Maybe(self.placeholder(widths[name, Maybe]), False)}
            op = self._loop_header(over)
            frame.variables = {**before, SKIP: False, STOP: False}
            slots: dict[Value, tuple[str, int]] = {}
            entries = {name: self._enter(op, name, before.get(name, UNSET), widths, slots) for name in assigned}
            frame.variables.update(entries)
            with self._nested(op.blocks[0], is_loop=True) as block:
                try:
                    block.yields[-1] = body(block.params[0] if op.target is FOR else None)
                except Raised:
                    raise NotStatic("a loop's body always raises") from None
            self.position = position
            if self._close(op, entries, widths, slots) and not self._learn_kept(site, before, widths):
                break
        ends, results = frame.variables, dict(zip(op.carried, op.results))
        frame.variables = dict(before)
        for name, entry in entries.items():
            if isinstance(entry, Unusable):
                frame.variables[name] = self._pass_out(op, name, before.get(name, UNSET), ends.get(name, UNSET))
            else:
                value, is_set = map_numbers(lambda leaf: results.get(leaf, leaf), _parts(entry))
                frame.variables[name] = _joined(value, is_set)
        for name in (RETURNED, RESULT):
            frame.variables[name] = self._pass_out(op, name, before.get(name, UNSET), ends.get(name, UNSET))
        frame.variables[STOP] = self._pass_out(op, STOP, False, ends[STOP])
        return self.append(op)

    def _loop_header(self, over: Range | Value | bool) -> Op:
        block = Block(yields=[True])
        if not isinstance(over, Range):
            return Op(WHILE, (over,), blocks=[block], position=self.position)
        block.add_param(types.INT)
        options = {"reverse": True} if over.reverse else {}
        return Op(FOR, (over.start, over.stop, over.step), options, blocks=[block], position=self.position)

    def _enter(self, op: Op, name: str, variable: Any, widths: dict[Any, Any], slots: dict[Value, Any]) -> Any:
        """What a variable holds at the top of the body."""
        if isinstance(variable, Unusable) or name in widths:
            return Unusable(f"{_hint(name)} changes its type in a loop, or is first assigned in an earlier pass")
        count = iter(range(1 << 30))

        def carry(leaf: Any, hint: str = _hint(name)) -> Value:
            key = name, next(count)
            kind = types.join(type_of(leaf), widths.get(key)) or type_of(leaf)
            param = op.carry(kind, leaf, hint)
            slots[param] = key
            return param

        value, is_set = _parts(variable)
        return _joined(map_numbers(carry, value), is_set is True or carry(is_set, f"has_{_hint(name)}"))

    def _close(self, op: Op, entries: dict[str, Any], widths: dict[Any, Any], slots: dict[Value, Any]) -> bool:
        """Feed each variable's last value back to the top. False if the types assumed there were too narrow."""
        holds, places = True, {param: k for k, param in enumerate(op.carried)}

        def feed(param: Any, last: Any) -> Any:
            nonlocal holds
            if type(param) is not Value or param not in places:
                raise Unmergeable
            op.blocks[0].yields[places[param]] = last
            if (wider := types.join(param.type, type_of(last))) != param.type:
                widths[slots[param]], holds = wider, False
            return param

        for name, entry in entries.items():
            if not isinstance(entry, Unusable):
                try:
                    zip_merge(_parts(entry), _parts(self.frame.variables.get(name, UNSET)), feed)
                except Unmergeable:
                    widths[name], holds = None, False
        return holds

    def _learn_kept(self, site: Any, before: dict[str, Any], widths: dict[Any, Any]) -> bool:
        """A new variable that only some passes assign must be carried from the start, if it is read after the loop."""
        frame, count = self.frame, len(widths)
        for name, last in frame.variables.items():
            if isinstance(last, Unusable) and last.kind and before.get(name, UNSET) is UNSET:
                if frame.node and last_reads(frame.node).get(name, 0) > site.end_lineno:
                    widths.setdefault((name, Maybe), last.kind)
        return len(widths) > count

    def _pass_out(self, op: Op, name: str, first: Any, last: Any) -> Any:
        """The value after a loop of a variable that its body assigns, but never reads from an earlier pass."""

        def carry(init: Any, end: Any, hint: str = _hint(name)) -> Value:
            op.carry(types.join(type_of(init), type_of(end)), init, hint)  # type: ignore[arg-type]
            op.blocks[0].yields[len(op.results) - 1] = end
            return op.results[-1]

        if is_same(first, last):
            return first
        if isinstance(last, Unusable) or not _is_portable(last):
            return last if isinstance(last, Unusable) else _mismatch(name)
        init, was_set = _parts(first)
        if init is UNSET:
            init = map_numbers(lambda leaf: self.placeholder(type_of(leaf)), last)
        try:
            value = zip_merge(init, last, carry)
        except Unmergeable:
            return _mismatch(name)
        return value if was_set is True or name == RESULT else Maybe(value, carry(was_set, True, f"has_{_hint(name)}"))

    def raise_(self, exception: Any) -> None:
        self.emit(RAISE, (exception,))
        raise Raised

    def exception(self, cls: Any, *args: Any) -> Value:
        return self.emit(cls, args, results=[types.Opaque(cls)]).result

    def raise_if(self, condition: Any, cls: type, message: str) -> None:
        with self.inside(Block()) as arm:
            self.emit(RAISE, (self.exception(cls, message),))
        self.emit(IF, (condition,), blocks=[arm, Block()])

    def assigned_value(self, name: str, variable: Any) -> Any:
        """The value of a variable that is being read."""
        if isinstance(variable, Maybe):
            message = f"cannot access local variable {name!r} where it is not associated with a value"
            self.raise_if(self.negated(variable.is_set), UnboundLocalError, message)
            variable = variable.value
        if isinstance(variable, Unusable):
            raise NotYetAssigned(variable.reason)
        return variable
