"""One call, lowered for the types it was made with, together with the guard that says which other calls fit."""

from __future__ import annotations

import inspect
import keyword
from collections.abc import Callable
from typing import Any, TypeVar

from ..analysis.activity import number_type
from ..analysis.aliases import Aliases
from ..analysis.effects import is_repeatable
from ..analysis.shapes import Shapes
from ..analysis.views import may_return_a_broadcast, returned_memory
from ..autodiff.singular import returns_vectors
from ..codegen.module import Module
from ..errors import NotStatic
from ..frontend.externals import Externals, Origin
from ..frontend.lessons import Lessons
from ..frontend.limits import TooLarge, collecting_rarely
from ..frontend.lowering import Args, Kwargs, Lowering, borrowing, lower_call
from ..frontend.values import MustBorrow, NotFixed, Recursive, Restart, Term, Unmerged
from ..ir.nodes import RAISE, Block, Function, Value, is_generator, is_list, is_mutable, routines_in
from ..optimize import Settings, optimize
from ..optimize.dead import remove_dead
from ..optimize.floats import widen_integers
from ..support import trees
from ..support.locks import lock_that_survives_forks
from ..support.subscripts import overlap, overlaps_itself
from .assembly import Assembly
from .attachments import has_attachments
from .derivatives import Pushforward, hasty_module, prepare_routine, primal_module, pushforward
from .nesting import WITH_TRANSFORMS, keep_exceptions, returnable

T = TypeVar("T")

compiling = lock_that_survives_forks()  # Compiling swaps the warning filters, which all threads share.


class Program:
    """If the call cannot be compiled, `obstacle` says why, and the guard matches the calls that fail alike.

    One that makes or changes objects needs the interpreter to put its results in their places, with `assemble`. It
    cannot stand alone, which `refusal` says, as it does where there is an obstacle.
    """

    is_part = False  # Of a function.
    has_plain_result = False  # Whether the first thing that its function yields is the call's result, as it stands.

    def __init__(
        self,
        function: object,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        may_gather: bool = True,
        is_final: bool = False,
    ) -> None:
        self.is_final = is_final
        self.obstacle: NotStatic | None = None
        self.refusal: NotStatic | None = None
        self.assembly: Assembly | NotStatic
        self.is_speculative = False  # If so, and it raises, its writes must be undone and the interpreter called.
        self.runs = self._failures = 0
        self.stop: NotStatic | None = None  # For a region: why it goes no further.
        self.history: object = None  # If it is refused: what the interpreter last made of such a call.
        self._products: dict[Any, Any] = {}
        self._externals = Externals(Block(), may_gather)
        outcome = _attempt(lambda: self._lower(function, args, kwargs))
        if isinstance(outcome, NotStatic) and self._externals.has_long_lists:  # Their items may compile one by one.
            self._externals = Externals(Block())
            outcome = _attempt(lambda: self._lower(function, args, kwargs))
        if isinstance(outcome, NotStatic):
            self.obstacle, self.refusal, self.has_plain_result = outcome, outcome, False
        externals = vars(self).pop("_externals")  # It holds this call's arguments, as does the assembly.
        assembly = vars(self).pop("assembly", None)
        inputs = [] if self.obstacle else self.function.body.params
        self.guard: Callable[[Any, tuple[Any, ...], dict[str, Any]], tuple[Any, ...] | None] = externals.guard(inputs)
        self.guard_lines, self.input_names = externals.lines, [externals.inputs[value][0] for value in inputs]
        self.origins: list[Origin | None] = [externals.origins.get(value) for value in inputs]
        # For each input inside an object that names its variables, the keys that lead to that object.
        self.holders = {k: path for k, origin in enumerate(self.origins) if origin and (path := _holder(args, origin))}
        self.entangled, self.gathered = externals.entangled, externals.gathered
        externals.let_go()
        self.link_refusal = self.obstacle or (assembly if isinstance(assembly, NotStatic) else None)
        if not self.link_refusal:
            self.classes, self.changes_objects = assembly.classes, assembly.changes_objects
            self.assemble = externals.function(assembly.lines, "values")
            self.texts = externals.function([f"return [{', '.join(externals.texts)}]"]) if externals.texts else None

    @property
    def is_one_step(self) -> bool:
        """Whether it is known to do nothing that could be seen before its last operation."""
        return False

    def _name(self, function: object) -> str:
        return identifier(function)

    def _run(self, lowering: Lowering, function: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Lower the call, and set what its block yields and the assembly of that."""
        externals, names = lowering.externals, _parameter_names(function, len(args))
        externals.require(
            f"len(args) == {len(args)} and " + (f"list(kwargs) == {list(kwargs)}" if kwargs else "not kwargs")
        )
        callee = externals.read("function", function)
        given = tuple(externals.read(f"args[{i}]", arg, names[i], (i,)) for i, arg in enumerate(args))
        named = {name: externals.read(f"kwargs[{name!r}]", arg, name) for name, arg in kwargs.items()}
        result = lower_call(lowering, callee, given, named)
        self.assembly = _attempt(lambda: _assembly_of(lowering, result))
        whole = _attempt(lambda: [returnable(lowering, result)])
        self.has_plain_result = not isinstance(whole, NotStatic)
        if lowering.outside.is_changed:
            self.refusal = NotStatic("an object from outside the function is changed", lowering.outside.first_position)
        elif isinstance(whole, NotStatic):
            self.refusal = whole
        lowering.block.yields = [] if isinstance(whole, NotStatic) else whole
        if self.refusal:
            if isinstance(self.assembly, NotStatic):
                raise self.assembly
            lowering.block.yields.append(tuple(self.assembly.values))

    def _lowered(self, function: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Lowering:
        changed = list(self._externals.changed)
        while True:
            self._externals = Externals(Block(), self._externals.may_gather, changed)
            try:
                return self._lowered_with(self._externals, function, args, kwargs)
            except MustBorrow as change:
                changed.append(change.container)

    def _lowered_with(self, externals: Externals, function: object, args: Args, kwargs: Kwargs) -> Lowering:
        lessons, body = Lessons(is_frugal=self.is_part), externals.body
        first_refusal = None
        while True:
            body.ops, lessons.are_new, self.refusal = [], False, None
            for kind in lessons.lists.values():
                kind.is_read = False
            try:
                lowering = Lowering(WITH_TRANSFORMS, body, externals, lessons)
                lowering.is_final = self.is_final
                borrowing.begin(lowering)
                self._run(lowering, function, args, kwargs)
                self._require_repeatable(lowering)
            except Restart:
                continue
            except NotStatic as refusal:
                if lessons.are_new or lessons.learn_from(refusal):
                    continue
                if not self._may_generalise(lessons, refusal):
                    raise refusal if refusal.position or not first_refusal else first_refusal from None
                lessons.is_general, lessons.is_frugal, first_refusal = True, True, refusal
                continue
            except Exception as error:
                if not lessons.are_new or isinstance(error, MustBorrow):
                    raise
            if not lessons.are_new:
                self.is_speculative, self.caveat = lowering.is_speculative, bare(first_refusal)
                return lowering

    def _may_generalise(self, lessons: Lessons, refusal: NotStatic) -> bool:
        may_help = refusal.is_conditional or isinstance(refusal, (Unmerged, NotFixed))
        may_help &= not self._externals.has_long_lists
        return may_help and not lessons.is_general and not isinstance(refusal, (Recursive, TooLarge))

    def _require_repeatable(self, lowering: Lowering) -> None:
        if lowering.is_speculative and not is_repeatable(lowering.externals.body):
            if lowering.lessons.must_be_repeatable:
                raise NotStatic("it prints, logs or draws, and also has a try or a branch that does not compile")
            lowering.lessons.is_general = lowering.lessons.must_be_repeatable = True
            raise Restart

    @property
    def standalone_refusal(self) -> NotStatic | None:
        """Why the code cannot run where there is no interpreter to fall back on."""
        if self.refusal or not self.is_speculative:
            return self.refusal
        return self.caveat or NotStatic("it may catch an exception")

    def note_failure(self) -> None:
        """A speculative program has raised. One that does so often is worse than none."""
        self._failures += 1
        if self._failures > self.runs // 4:
            self.refusal = self.link_refusal = self.caveat or NotStatic("it raises exceptions and catches them")

    def _lower(self, function: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        lowering = self._lowered(function, args, kwargs)
        body, externals = lowering.externals.body, lowering.externals
        places = {leaf: k for k, leaf in enumerate(trees.leaves(body.yields)) if type(leaf) is Value}
        # Where among the results each of the values that `assemble` takes is.
        self.assembled = [places[value] for value in getattr(self.assembly, "values", ())]
        if lowering.checks:
            aliases = Aliases(body)
            for check in lowering.checks:
                check(aliases)
        self.function = Function(self._name(function), body)
        Shapes(body, externals.assumes).require_vectors_in_space()
        keep_exceptions(lowering)
        remove_dead(body)
        widen_integers(body)
        optimize(self.function)
        self.has_calls = bool(routines := routines_in(self.function))
        for routine in routines:
            prepare_routine(routine)
        aliases = Aliases(body)
        body.params = [
            value
            for value in body.params
            if aliases.uses[value] or value in externals.pinned_inputs or len(externals.origins.get(value, ())) == 1
        ]
        self.pinned = {k for k, value in enumerate(body.params) if value in externals.pinned_inputs}
        aliases.require_supported_writes()
        self.written = [k for k, value in enumerate(body.params) if is_mutable(value) and aliases.is_written(value)]
        self.arrays = [k for k, value in enumerate(body.params) if is_mutable(value) and not is_list(value)]
        self.lists = [k for k, value in enumerate(body.params) if is_list(value)]
        self._lists_of_arrays = [k for k in self.lists if body.params[k].type.element.is_mutable]
        raised = [op.args[0].op for op in body.walk() if op.target is RAISE]
        self.raises_numbers = self.has_calls or any(
            op is None or op.blocks or any(map(number_type, op.operands())) for op in raised
        )
        self.raises = bool(raised) or self.has_calls
        self.has_effects = not is_repeatable(body)
        self.generators = [k for k, value in enumerate(body.params) if is_generator(value)]
        self.can_be_undone = is_repeatable(body, [body.params[k] for k in self.generators])
        self.is_pure = not any(op.has_effect for op in body.walk()) and not self.is_speculative
        self.has_loop = self.has_calls or any(op.is_loop for op in body.walk())
        self.is_one_operation = len(body.ops) == 1 and not self.has_loop
        self.has_rules = has_attachments(body)
        self.results = list(trees.leaves(body.yields))
        returned = returned_memory(body)
        self.viewed = [k for k in self.arrays if body.params[k] in returned]
        self.returns_vectors = returns_vectors(body)
        self.returns_a_broadcast = any(map(may_return_a_broadcast, [body, *(r.function.body for r in routines)]))

    def has_separate_memory(self, inputs: tuple[Any, ...]) -> bool:
        """Whether the arrays that are written to overlap nothing, not even themselves, as the compiler assumed."""
        for k in self.written:
            array = inputs[k]
            others = [inputs[j] for j in self.arrays if j != k]
            others += [item for j in self._lists_of_arrays for item in inputs[j]]
            if overlaps_itself(array) or any(overlap(array, other) for other in others):
                return False
        return True

    def primal(self, backend: str) -> Module | NotStatic:
        """The function itself, without any derivative."""
        return self.refusal or self.product(backend, lambda: primal_module(self.function, backend))

    def hasty_primal(self, backend: str) -> Module | None:
        """Without the guards of the derivatives in it, if it has any and can be run again when a NaN comes out."""
        if backend == "numpy":  # On whole arrays the guards cost about as much as looking for a NaN does.
            return None
        if self.refusal or not self.is_pure or self.written or self.has_calls:
            return None
        module = self.product(("hasty", backend), lambda: hasty_module(self.function, backend))
        return module if isinstance(module, Module) else None

    def pushforward(self, inputs: tuple[int, ...], backend: str) -> Pushforward | NotStatic:
        """Its forward derivative in some inputs, which must include each floating one that it writes to."""
        return self.refusal or self.product(
            ("tangents", inputs, backend), lambda: pushforward(self.function, inputs, backend)
        )

    def product(self, key: object, make: Callable[[], T]) -> T | NotStatic:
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
    """Nothing has run yet, so whatever goes wrong here costs only speed: the call does not compile instead."""
    try:
        with collecting_rarely():
            return step()
    except NotStatic as refusal:
        return bare(refusal)
    except RecursionError:
        return NotStatic("the function nests too deeply")
    except Exception as error:
        if Settings.verifying:
            raise
        return NotStatic(f"the compiler could not handle it ({type(error).__name__}: {error})")


def bare(refusal: NotStatic | None) -> Any:
    """A refusal without its traceback, which holds the call's arguments."""
    return refusal and NotStatic(refusal.reason, refusal.position)


def _assembly_of(lowering: Lowering, result: Term) -> Assembly:
    assembly = Assembly(lowering)
    assembly.result = assembly.spelt(result)
    return assembly


def _holder(tree: object, origin: Origin) -> Origin | None:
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


def identifier(function: object) -> str:
    name = str(getattr(function, "__name__", type(function).__name__)).strip("<>")
    return name if name.isidentifier() and not keyword.iskeyword(name) else "function"
