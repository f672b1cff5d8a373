"""One call, lowered for the types it was made with, together with the guard that says which other calls fit."""

from __future__ import annotations

import inspect
import keyword
from collections.abc import Callable
from typing import Any, TypeVar

from ..analysis.activity import number_type
from ..analysis.aliases import Aliases
from ..analysis.shapes import Shapes
from ..analysis.views import is_broadcast
from ..codegen.module import Module
from ..errors import NotStatic
from ..frontend.externals import Externals, Origin
from ..frontend.lowering import lower_call
from ..frontend.values import Restart
from ..ir.nodes import RAISE, Block, Function, is_mutable, values_in
from ..optimize import Settings, optimize
from ..support import trees
from ..support.locks import lock_that_survives_forks
from ..support.subscripts import overlap, overlaps_itself
from .attachments import has_attachments
from .derivatives import Pushforward, primal_module, pushforward
from .nesting import Lessons, Nesting, returnable

T = TypeVar("T")

compiling = lock_that_survives_forks()  # Compiling swaps the warning filters, which all threads share.


class Program:
    """If the call cannot be compiled, `refusal` says why, and the guard matches the calls that fail alike."""

    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.refusal: NotStatic | None = None
        self._products: dict[Any, Any] = {}
        self._externals = Externals(Block())
        if isinstance(outcome := _attempt(lambda: self._lower(function, args, kwargs)), NotStatic):
            self.refusal = outcome
        externals = vars(self).pop("_externals")  # It holds this call's arguments.
        inputs = [] if self.refusal else self.function.body.params
        self.guard: Callable[[Any, tuple[Any, ...], dict[str, Any]], tuple[Any, ...] | None] = externals.guard(inputs)
        self.guard_lines, self.input_names = externals.lines, [externals.inputs[value][0] for value in inputs]
        self.origins: list[Origin | None] = [externals.origins.get(value) for value in inputs]
        # For each input inside an object that names its variables, the keys that lead to that object.
        self.holders = {k: path for k, origin in enumerate(self.origins) if origin and (path := _holder(args, origin))}
        self.entangled: set[int] = externals.entangled

    def _lower(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        lessons = Lessons()
        names = _parameter_names(function, len(args))
        while True:
            externals = self._externals = Externals(body := Block())
            externals.require(
                f"len(args) == {len(args)} and " + (f"list(kwargs) == {list(kwargs)}" if kwargs else "not kwargs")
            )
            lowering = Nesting(body, externals, lessons)
            callee = externals.read("function", function)
            given = tuple(externals.read(f"args[{i}]", arg, names[i], (i,)) for i, arg in enumerate(args))
            named = {name: externals.read(f"kwargs[{name!r}]", arg, name) for name, arg in kwargs.items()}
            try:
                body.yields = [returnable(lowering, lower_call(lowering, callee, given, named))]
                break
            except Restart:
                for kind in lessons.lists.values():
                    kind.is_read = False
        lowering.require_separate_variables(body)
        lowering.require_unwritten_copies(body)
        self.function = Function(identifier(function), body)
        Shapes(body, externals.assumes).require_vectors_in_space()
        optimize(self.function)
        aliases = Aliases(body)
        body.params = [
            value
            for value in body.params
            if aliases.uses[value] or value in externals.pinned_inputs or len(externals.origins.get(value, ())) == 1
        ]
        self.pinned = {k for k, value in enumerate(body.params) if value in externals.pinned_inputs}
        aliases.require_supported_writes()
        self.written = [k for k, value in enumerate(body.params) if is_mutable(value) and aliases.is_written(value)]
        self.arrays = [
            k
            for k, value in enumerate(body.params)
            if is_mutable(value) and not isinstance(externals.inputs[value][1], list)
        ]
        raised = [op.args[0].op for op in body.walk() if op.target is RAISE]
        self.raises_numbers = any(op is None or op.blocks or any(map(number_type, op.operands())) for op in raised)
        self.has_effects = any(op.has_effect for op in body.walk())
        self.has_rules = has_attachments(body)
        self.results = list(trees.leaves(body.yields))
        self.returns_a_broadcast = any(map(is_broadcast, values_in(self.results)))

    def has_separate_memory(self, inputs: tuple[Any, ...]) -> bool:
        """Whether the arrays that are written to overlap nothing, not even themselves, as the compiler assumed."""
        return not any(
            overlaps_itself(inputs[k]) if other == k else overlap(inputs[k], inputs[other])
            for k in self.written
            for other in self.arrays
        )

    def primal(self, backend: str) -> Module | NotStatic:
        """The function itself, without any derivative."""
        return self.refusal or self.product(backend, lambda: primal_module(self.function, backend))

    def pushforward(self, inputs: tuple[int, ...], backend: str) -> Pushforward | NotStatic:
        """Its forward derivative in some inputs, which must include each floating one that it writes to."""
        return self.refusal or self.product(
            ("tangents", inputs, backend), lambda: pushforward(self.function, inputs, backend)
        )

    def product(self, key: Any, make: Callable[[], T]) -> T | NotStatic:
        """Something generated from this program, made once."""
        if key not in self._products:
            with compiling:
                self._products[key] = _attempt(make)
            Counts.compiles += not isinstance(self._products[key], NotStatic)
        product: T | NotStatic = self._products[key]
        return product


class Counts:
    hits = 0
    compiles = 0


def _attempt(step: Callable[[], T]) -> T | NotStatic:
    """Nothing has run yet, so whatever goes wrong here costs only speed: the call is dispatched at run time instead."""
    try:
        return step()
    except NotStatic as refusal:
        return NotStatic(refusal.reason, refusal.position)  # Without the traceback, which holds the call's arguments.
    except RecursionError:
        return NotStatic("the function nests too deeply")
    except Exception as error:
        if Settings.verifying:
            raise
        return NotStatic(f"the compiler could not handle it ({type(error).__name__}: {error})")


def _holder(tree: Any, origin: Origin) -> Origin | None:
    for depth, key in enumerate(origin[:-1]):
        if trees.names_its_variables(tree := trees.child(tree, key)):
            return origin[: depth + 1]
    return None


def _parameter_names(function: Any, count: int) -> list[str]:
    try:
        names = [p.name for p in inspect.signature(function).parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    except (TypeError, ValueError):
        names = []
    return names + [f"arg_{i}" for i in range(len(names), count)]


def identifier(function: Any) -> str:
    name = str(getattr(function, "__name__", type(function).__name__)).strip("<>")
    return name if name.isidentifier() and not keyword.iskeyword(name) else "function"
