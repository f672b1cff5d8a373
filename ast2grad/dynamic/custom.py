"""A call that has a user's rule, and the checks on what that rule returns."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .. import marks
from ..errors import RuleError
from ..rules.registry import Custom
from ..runtime import adjoint_dtype
from ..support import trees
from ..support.origin import public_name
from .frames import current_position
from .level import Arguments, Level
from .memory import Call, Slot
from .reach import Unreachable, reachable


class Hooked(Unreachable):
    """`on_grad` as a function of the value alone. Calling it puts the hook on the enclosing level too."""

    def __init__(self, hook: Callable[[Any], Any]) -> None:
        self.hook = hook
        self.__name__ = "on_grad"

    def __call__(self, value: object) -> Any:
        return marks.on_grad(value, self.hook)


def hook_rule(hook: Callable[[Any], Any]) -> Callable[..., Any]:
    def run_hook(value: object, out: object, dout: object) -> object:
        replacement = hook(dout)
        return (dout if replacement is None else replacement,)

    return run_hook


class RuledCall:
    """Runs `function` without following it, and remembers which of its arguments and results are tracked."""

    def __init__(self, level: Level, record: Custom, function: Callable[..., object], call: Arguments) -> None:
        self.rule, self.name = record.bprop, public_name(function)
        self.position = current_position()
        self.arguments = self._positional(function, call)
        given = list(trees.walk(self.arguments, split=trees.variable_children))
        self.inputs = [(path, slot) for path, leaf in given if (slot := level.slot(leaf))]
        passed = {id(leaf) for _, leaf in given}
        things = list(reachable(function, call))
        self.unreturnable = any(id(thing) not in passed and level.slot(thing) for thing in things)
        self.is_active = bool(self.inputs) or self.unreturnable
        arrays = [thing for thing in things if isinstance(thing, np.ndarray)]
        for array in arrays:
            level.release(array)
        before = [(leaf, leaf.copy()) for _, leaf in trees.walk(self.arguments) if isinstance(leaf, np.ndarray)]
        self.result = level.below(function, *call[0], **call[1])
        if self.is_active:
            if any(array.tobytes() != old.tobytes() for array, old in before):
                raise self._error("writes to its arguments", "Have it work on a copy and return that.")
            self._refuse_leftovers(level, things, reachable(function, call))
            self.result = trees.map_numbers(lambda x: level.distinct(x) if trees.is_floating(x) else x, self.result)
            leaves = [leaf for _, leaf in trees.walk(self.result)]
            self.outputs = [level.track(leaf) if trees.is_floating(leaf) else None for leaf in leaves]
            level.run.singular.after_rule(level, self.result, function, call)

    def _refuse_leftovers(self, level: Level, before: list[Any], after: Iterator[Any]) -> None:
        """What the call stores in its surroundings may depend on its arguments, and the rule does not say how."""
        known = set(map(id, before))
        if left := [x for x in after if id(x) not in known and trees.is_floating(x) and not level.slot(x)]:
            error = self._error("stores a value that is then differentiated", "Return that value as another output.")
            level.refuse([slot for _, slot in self.inputs], left, error)

    def _positional(self, function: Any, call: Arguments) -> tuple[Any, ...]:
        """The arguments as the rule takes them: in order, with defaults bound."""
        args, kwargs = call
        is_layer = hasattr(function, "bprop") and hasattr(function, "forward")
        for signed in (function.forward, function) if is_layer else (function,):
            try:
                bound = inspect.signature(signed).bind(*args, **kwargs)
            except (TypeError, ValueError):
                continue
            if not isinstance(function, np.ufunc):
                bound.apply_defaults()
            return (*bound.args, *bound.kwargs.values())
        return (*args, *kwargs.values())

    def _error(self, what: str, remedy: str) -> RuleError:
        return RuleError(f"{self.name}, which has a rule of its own, {what}", self.position, remedy)

    def snapshot(self) -> list[Any]:
        """The leaves of the arguments and the result. Their containers are frozen as they are now."""
        self._structure = trees.frozen((self.arguments, self.result))
        return [leaf for _, leaf in trees.walk(self._structure)]

    def pull_back(self, call: Call, saved: list[Any], ds: list[Any]) -> Iterator[tuple[Slot, Any]]:
        """Run the rule on a snapshot, given a cotangent or None for each leaf of the result."""
        assert self.rule is not None
        if getattr(self.rule, "is_differentiable", False):
            raise self._error("has a rule that is decorated with differentiable", "Remove the decorator.")
        if self.unreturnable:
            raise self._error(
                "reads a differentiated value that is not one of its arguments, so the rule cannot return its gradient",
                "Pass that value as an argument, or wrap it in ast2grad.stop_gradient.",
            )
        now = {id(old): new for (_, old), new in zip(trees.walk(self._structure), saved)}
        arguments, out = trees.map_numbers(lambda leaf: now[id(leaf)], self._structure)
        remaining = iter(ds)
        dout = trees.mirror(out, lambda _, leaf: _cotangent(call, leaf, next(remaining)))
        try:
            inspect.signature(self.rule).bind(*arguments, out, dout)
        except TypeError:
            raise self._error(
                f"has a rule that cannot take its {len(arguments)} arguments, then out and dout",
                "Give the rule a parameter for each, those with defaults included.",
            ) from None
        gradients = call(self.rule, *arguments, out, dout)
        if len(arguments) == 1 and not (isinstance(gradients, tuple) and len(gradients) == 1):
            gradients = (gradients,)
        if not isinstance(gradients, (tuple, list)) or len(gradients) != len(arguments):
            count = len(gradients) if isinstance(gradients, (tuple, list)) else 1
            raise self._error(
                f"takes {len(arguments)} arguments, but the rule returned {count}",
                "Return one gradient per argument, with None for no gradient.",
            )
        for path, slot in self.inputs:
            if (d := self._entry(gradients, path, slot.value)) is not None:
                yield slot, d

    def require_linear(self, saved: list[Any]) -> None:
        """Forward mode transposes the rule, which is right only if the rule is linear in its cotangent."""
        rng = np.random.default_rng(0)
        shapes: list[Any] = [slot and np.shape(slot.value) for slot in self.outputs]
        u, v = ([None if shape is None else rng.normal(size=shape)[()] for shape in shapes] for _ in range(2))
        mixed = [None if a is None or b is None else 1e3 * a - 3e3 * b for a, b in zip(u, v)]
        pulled = [[d for _, d in self.pull_back(operator.call, saved, ds)] for ds in (u, v, mixed)]
        for a, b, both in zip(*pulled):
            scale = 1e3 * (np.abs(a) + 3 * np.abs(b))
            if np.any(np.abs(1e3 * a - 3e3 * b - both) > 1e-4 * np.max(scale, initial=0.0)):
                raise self._error("has a rule that is not linear in dout, as forward mode needs", "Use vjp or grad.")

    def _entry(self, gradients: Any, path: trees.Path, value: Any) -> object:
        place = f"argument {path[0]}" + trees.subscripts(path[1:])
        for key in path:
            if gradients is None:
                return None
            items = trees.children(gradients) or {}
            if key not in items:
                raise self._error(f"got no gradient from the rule for {place}", "Mirror the argument's structure.")
            gradients = items[key]
        if gradients is not None and (not trees.is_number(gradients) or np.shape(gradients) != np.shape(value)):
            got = f"shape {np.shape(gradients)}" if trees.is_number(gradients) else f"type {type(gradients).__name__}"
            raise self._error(
                f"got a gradient of {got} from the rule for {place}, of shape {np.shape(value)}",
                "Give each gradient its argument's shape, summing over broadcast axes.",
            )
        return gradients


def _cotangent(call: Call, value: Any, d: object) -> object:
    """A cotangent that the rule may write to."""
    if not trees.is_floating(value):
        return None
    if d is None:
        return np.zeros(np.shape(value), adjoint_dtype(value))[()]
    return call(np.array, d) if isinstance(d, np.ndarray) else d
