"""Branches and loops over abstract variables: the construction of SSA itself.

`break`, `continue` and `return` set flags, which are variables like any other. Code after them runs under an `if`.
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterator
from typing import Any

from ..errors import GivenUp, NotStatic
from ..ir import types
from ..ir.builder import Builder
from ..ir.nodes import FOR, HUSH, IF, RAISE, UNHUSH, WHILE, Block, Op, Value, is_numeric, type_of
from . import limits
from .externals import Externals
from .merging import Unmergeable, can_merge, is_portable, is_same, map_numbers, options_of, shapes_among, zip_merge
from .scopes import last_reads
from .values import (
    UNSET,
    Choice,
    Frame,
    Lessons,
    Maybe,
    NotFixed,
    NotYetAssigned,
    Range,
    Recursive,
    Unmerged,
    Unusable,
    uncatchable,
)

# Not identifiers, so that they cannot clash with the user's names.
SKIP, STOP, RETURNED, RESULT = "skip?", "stop?", "returned?", "result?"
_MOST_OPTIONS = 4


class Raised(Exception):
    """The code being lowered always raises from here on."""


def _parts(variable: Any) -> tuple[Any, Any]:
    """A variable's value, and whether it has one."""
    return (variable.value, variable.is_set) if isinstance(variable, Maybe) else (variable, variable is not UNSET)


def _joined(value: Any, is_set: Any) -> Any:
    return value if is_set is True else Maybe(value, is_set)


def _hint(name: str) -> str:
    return name.partition("?")[0]


def _is_result(name: str) -> bool:
    """The result needs no flag of its own, even while it is on the heap."""
    return name == RESULT or name.startswith(f"{RESULT}?")


def _mismatch(name: str, *values: Any) -> Unusable:
    kinds = [value.kind if isinstance(value, Unusable) else is_numeric(value) and type_of(value) for value in values]
    return Unusable(f"the type of {_hint(name)} depends on the path taken", next(filter(None, kinds), None))


def is_repeatable(block: Block) -> bool:
    """Whether nobody could tell that a block had run twice, but for its writes to arrays."""
    effects = [op for op in block.walk() if op.has_effect and op.target not in (HUSH, UNHUSH)]
    return all(callable(op.target) and _uses_own_generator(op) for op in effects)


def _uses_own_generator(op: Op) -> bool:
    """Whether `op` makes a random generator, or draws from one that was made in the same call."""
    made = [value for value in (*op.operands()[:1], *op.results) if value.op and isinstance(value.type, types.Opaque)]
    return any(value.type.cls.__module__.startswith("numpy.random") and not value.op.blocks for value in made)


class Flow(Builder):
    frame: Frame
    lessons: Lessons
    externals: Externals
    is_speculative = False  # Whether the code is right only if it raises nothing.
    watched: tuple[Op, ...] = ()  # The operations whose exceptions may be caught.
    widths: dict[Any, Any]  # For each loop, the types that its variables were found to need.

    depth = loop_depth = try_depth = 0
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
            with self.inside(block), uncatchable():
                yield block
        except NotStatic as refusal:
            refusal.is_conditional |= not is_loop
            raise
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
                    result = arm()
                    if self.lessons.is_general and self.lessons.must_be_repeatable and not is_repeatable(block):
                        raise NotStatic("it prints, logs or draws in a call that may have to be made again")
                    ends.append((block, result, frame.variables))
            except Raised:
                pass
            except (NotFixed, NotYetAssigned, Recursive, limits.TooLarge):
                raise
            except NotStatic as refusal:
                if not self.lessons.is_general:
                    raise
                self._give_up(block, refusal)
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
            raise Unmerged("the type of an expression depends on the path taken")
        return merged

    def _give_up(self, arm: Block, refusal: NotStatic) -> None:
        arm.ops, self.is_speculative = [], True
        self.position = refusal.position or self.position
        with self.inside(arm):
            self.emit(RAISE, (self.exception(GivenUp, refusal.reason),))

    def give_up_if(self, condition: Value, reason: str) -> None:
        self.is_speculative = True
        self.raise_if(condition, GivenUp, reason)

    def choose(self, condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        if type(condition) is Value:
            return self.branch(condition, if_true, if_false)
        return if_true() if condition else if_false()

    def resolved(self, action: Callable[..., Any], *values: Any) -> Any:
        """`action(*values)`, lowered once for each option of those that are choices."""
        place = next((k for k, value in enumerate(values) if isinstance(value, Choice)), None)
        if place is None:
            return action(*values)

        def cases(options: list[tuple[int, Any]]) -> Any:
            (tag, option), *others = options
            is_it = self.pure(operator.eq, values[place].tag, tag) if others else True
            given = (*values[:place], option, *values[place + 1 :])
            return self.choose(is_it, lambda: self.resolved(action, *given), lambda: cases(others))

        return cases(list(options_of(values[place]).items()))

    def _shapes(self, *values: Any) -> list[Any] | None:
        """The options of a choice among values that cannot simply be merged."""
        is_needed = self.lessons.is_general and not can_merge(*values)
        return shapes_among(list(values)) if is_needed else None

    def _as_choice(self, value: Any, shapes: list[Any]) -> Choice:
        """`value` as a choice with one option of each shape."""
        options, tag = {}, 0
        for old, option in options_of(value).items():
            new = next(k for k, shape in enumerate(shapes) if can_merge(option, shape))
            options[new] = option
            is_it = self.pure(operator.eq, value.tag, old) if isinstance(value, Choice) else 1
            tag = self.pure(operator.add, tag, self.pure(operator.mul, is_it, new)) if new else tag
        return Choice(tag, tuple(options[k] if k in options else self._blank(x) for k, x in enumerate(shapes)))

    def _blank(self, like: Any) -> Any:
        return map_numbers(lambda leaf: self.placeholder(type_of(leaf)), like)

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
            if values[k] is UNSET and is_portable(values[1 - k]):
                with self.inside(op.blocks[k]):
                    values[k] = self._blank(values[1 - k])
        if shapes := self._shapes(*values):
            for k in (0, 1):
                with self.inside(op.blocks[k]):
                    values[k] = self._as_choice(values[k], shapes)
        try:
            value = zip_merge(*values, merge)  # type: ignore[call-arg]
        except Unmergeable:
            return _mismatch(name, *values)
        if _is_result(name):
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
        if variable is UNSET and _is_result(name):
            return UNSET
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
        if (name, Choice) in widths:
            widths[name, Choice] = shapes_among([*widths[name, Choice], value]) or []
            value = self._as_choice(value, widths[name, Choice]) if widths[name, Choice] else value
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
            if isinstance(entry, Unusable):
                continue
            (first, was_set), (last, is_set) = _parts(entry), _parts(self.frame.variables.get(name, UNSET))
            shapes = self._shapes(first, last)
            if shapes and len(shapes) > len(widths.get((name, Choice), ())) and len(shapes) <= _MOST_OPTIONS:
                for key in [key for key in widths if key[0] == name and type(key[-1]) is int]:
                    del widths[key]
                widths[name, Choice], holds = shapes, False
                continue
            if shapes and isinstance(first, Choice):
                with self.inside(op.blocks[0]):
                    last = self._as_choice(last, shapes)
            try:
                zip_merge((first, was_set), (last, is_set), feed)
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
        if isinstance(last, Unusable) or not is_portable(last):
            return last if isinstance(last, Unusable) else _mismatch(name)
        init, was_set = _parts(first)
        if init is UNSET:
            init = self._blank(last)
        if shapes := self._shapes(init, last):
            init = self._as_choice(init, shapes)
            with self.inside(op.blocks[0]):
                last = self._as_choice(last, shapes)
        try:
            value = zip_merge(init, last, carry)
        except Unmergeable:
            return _mismatch(name)
        return (
            value if was_set is True or _is_result(name) else Maybe(value, carry(was_set, True, f"has_{_hint(name)}"))
        )

    def raise_(self, exception: Any) -> None:
        self.emit(RAISE, (exception,))
        raise Raised

    def exception(self, cls: Any, /, *args: Any, **kwargs: Any) -> Value:
        return self.emit(cls, args, kwargs, results=[types.Opaque(cls)]).result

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
