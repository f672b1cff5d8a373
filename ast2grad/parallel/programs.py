"""One rank's compiled gradient, for the shapes and layouts of a call, and the cache of those."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from ..analysis.aliases import Aliases
from ..autodiff.forward import forward
from ..codegen.module import Module
from ..compiler.cache import program_for
from ..compiler.derivatives import module_for, runnable
from ..compiler.nesting import Request
from ..compiler.program import Counts, Program, compiling
from ..dynamic.nonfinite import is_detecting
from ..errors import Ast2GradError, NotStatic, Position
from ..ir.builder import Builder
from ..ir.nodes import Block, Function, Op, made_by
from ..optimize import Settings, optimize
from ..optimize.rewrite import rewrite
from ..support import trees
from ..transforms.base import definition_of
from ..transforms.compiled import CompiledGradient
from ..transforms.mapping import maps_on
from ..transforms.named import Named, Params, is_plain_variable, named_inputs
from ..transforms.options import Distributor, Options
from .arrays import Spec, stood_in
from .channel import Ranks, channel_of
from .collectives import COMMUNICATING, all_gather, all_reduce, all_to_all, reduce_scatter
from .layouts import Layout, Ways
from .partition import partition
from .routes import Place, Route

T = TypeVar("T", "RankGradient", "RankTangent")

_MOST_SHAPES = 64
_MOST_VALUES = 4  # An integer input that takes more values than this is no longer used to work out shapes.


class _Planned(Distributor):
    """Stands for the mesh of a call that is only planned, so that its maps are treated as they will be."""

    def _transforms(self) -> None:
        return None


@dataclasses.dataclass
class Call:
    """A call to differentiate. `match` finds the program for the whole arrays, and their inputs."""

    function: Callable[..., Any]
    request: Request
    options: Options
    chosen: tuple[int, ...]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    params: Params = None

    @property
    def mesh(self) -> Ranks:
        assert isinstance(self.options.mesh, Ranks)
        return self.options.mesh

    @property
    def place(self) -> Place:
        return Place(self.mesh.size, self.mesh.rank, channel_of(self.mesh))

    @property
    def position(self) -> Position | None:
        return definition_of(self.function)

    def match(self) -> Match | NotStatic:
        if self.options.mode != "source" or is_detecting():
            return NotStatic("detect_nan is on" if is_detecting() else 'mode="eager" makes no program')
        token = stood_in.set(seen := dict[int, Spec]())
        try:
            with maps_on(self.options.mesh or _Planned()):
                found = program_for(self.function, self.args, self.kwargs, may_gather=False)
            params = self.params and {
                name: x.__stand_in__() if isinstance(x, Spec) else x for name, x in self.params.items()
            }
        finally:
            stood_in.reset(token)
        if found is None:
            return NotStatic("the function is not plain Python, or has been called with too many different signatures")
        program, inputs = found
        if refusal := program.standalone_refusal:
            return refusal
        try:
            named = named_inputs(program, inputs, self.args, self.chosen, params) if program.holders or params else ()
        except NotStatic as refusal:
            return refusal
        return Match(self, program, inputs, {k: seen[id(x)] for k, x in enumerate(inputs) if id(x) in seen}, named)


@dataclasses.dataclass
class Match:
    call: Call
    program: Program
    inputs: tuple[Any, ...]  # With a blank array of the whole shape for each of `specs`.
    specs: dict[int, Spec]
    named: Named

    @property
    def variables(self) -> dict[int, Any]:
        """The inputs that are differentiated, each with the keys of its gradient."""
        program, chosen = self.program, self.call.chosen
        plain = {k: origin for k, origin in enumerate(program.origins) if is_plain_variable(program, k, chosen)}
        return dict(sorted({**plain, **dict(self.named)}.items()))

    def on(self, place: Place, kind: type[T]) -> T | NotStatic:
        call = self.call
        layouts = {k: spec._cuts(place.devices) for k, spec in self.specs.items() if not spec._is_plain}
        shapes = tuple(x.shape for x in self.inputs if type(x) is np.ndarray)
        cache: Any = self.program.product(kind, dict)
        key = call.request, call.chosen, self.named, call.options.backend, place, shapes, tuple(layouts.items())
        variants = cache[key] = cache.pop(key, [])  # The newest goes last.
        for integers, gradient in variants:
            if all(self.inputs[k] == n for k, n in integers.items()):
                return gradient
        values = [{integers[k] for integers, _ in variants if k in integers} for k in range(len(self.inputs))]
        inputs = [None if len(seen) >= _MOST_VALUES else x for x, seen in zip(self.inputs, values)]
        with compiling, place.channel.muted() if place.channel else contextlib.nullcontext():
            try:
                gradient = kind(self, place, inputs, layouts)
            except NotStatic as refusal:
                gradient = NotStatic(refusal.reason, refusal.position)
            except Exception as error:
                if Settings.verifying or isinstance(error, Ast2GradError):
                    raise
                gradient = NotStatic(f"the compiler could not split it ({type(error).__name__}: {error})")
        Counts.compiles += 1
        variants.append(({k: inputs[k] for k in getattr(gradient, "integers", ())}, gradient))
        del variants[:-_MOST_SHAPES]
        if len(cache) > _MOST_SHAPES:
            del cache[next(iter(cache))]
        return gradient


class _OnRank:
    """What is common to a rank's programs. `integers` numbers the integer inputs whose values it was made for."""

    def _partitioned(self, match: Match, place: Place, inputs: list[Any], layouts: dict[int, Layout]) -> Program:
        request, program = match.call.request, copy.copy(match.program)
        outputs = request.outputs(program.function.body.yields[0])
        program.function, self.layouts, self.integers = partition(
            program.function, place, inputs, layouts, match.variables, outputs, () if request.with_value else outputs
        )
        program.results = list(trees.leaves(program.function.body.yields))
        return program

    def _printed(self, functions: Iterable[Function], backend: str) -> Module:
        self.functions = [runnable(_in_order(function))[0] for function in functions]
        self.schedule = ", ".join(_schedule(function.body) or "nothing" for function in self.functions)
        return module_for(backend, *_with_fewer_names(self.functions))


class RankTangent(_OnRank):
    """`function` takes the inputs, then a tangent for each of `origins`."""

    def __init__(self, match: Match, place: Place, inputs: list[Any], layouts: dict[int, Layout]) -> None:
        if match.program.has_rules:
            raise NotStatic("a user's rule has to be tried, to see that it is linear")
        self.origins, program = match.variables, self._partitioned(match, place, inputs, layouts)
        if program.entangled.intersection(match.call.chosen) or program.pinned.intersection(self.origins):
            raise NotStatic("a differentiated argument holds a closure, or is needed at compile time")
        function = program.function
        self.params, self.outputs = list(function.body.params), match.call.request.outputs(function.body.yields[0])
        forward(function, [self.params[k] for k in self.origins], [program.results[k] for k in self.outputs])
        optimize(function)
        (self.function,) = self._printed([function], match.call.options.backend).functions


class RankGradient(_OnRank, CompiledGradient):
    """Its backward function keeps its guards, since one rank could not run it a second time alone."""

    def __init__(self, match: Match, place: Place, inputs: list[Any], layouts: dict[int, Layout]) -> None:
        call, program = match.call, self._partitioned(match, place, inputs, layouts)
        super().__init__(program, call.request, call.chosen, match.named, "numpy")  # Its text is replaced.
        self.module, self.is_hasty = self._printed(self.pair.functions, call.options.backend), False
        self.forward, self.backward = self.module.functions

    def gradients(self, saved: object, seeds: list[Any], args: tuple[Any, ...], params: Params) -> tuple[Any, Any]:
        """The gradient of each chosen argument, and those of the parameters, all in this rank's pieces."""
        ds = self.pull(saved, seeds)
        return self._mirrored(ds, args), None if params is None else self._by_name(ds, params)

    def ones(self, result: object) -> list[Any]:
        return self.seeds or self._ones(result)


def _in_order(function: Function) -> Function:
    """Each collective becomes a statement that stays in its place. What it receives is new, and needs no copy."""
    uses = Aliases(function.body).uses

    def visit(_: Builder, op: Op) -> list[Any] | None:
        op.has_effect |= op.target in COMMUNICATING
        is_copy = op.target is np.ndarray.copy and not op.is_users
        made = is_copy and made_by(op.args[0], all_reduce, all_gather, reduce_scatter, all_to_all)
        return [op.args[0]] if made and made.block is op.block and uses[op.args[0]] == [op] else None

    rewrite(function.body, visit)
    return function


def _with_fewer_names(functions: list[Function]) -> list[Function]:
    """Sums over the same ranks differ only in what the plan says of them, so the text has one name for all."""
    first: dict[Ways, Route] = {}
    functions = [function.clone() for function in functions]
    for op in (op for function in functions for op in function.body.walk()):
        if op.args and type(route := op.args[-1]) is Route and route.source == route.target:
            op.args = (*op.args[:-1], first.setdefault(route.ways, route))
    for function in functions:
        _name_after_readers(function.body)
    return functions


def _name_after_readers(body: Block) -> None:
    """What a collective receives takes the variable of its one reader, whose assignment then frees it."""
    uses = Aliases(body).uses
    for op in body.walk():
        if op.target in COMMUNICATING and op.layout is None:
            value = op.result
            while not value.name and len(readers := uses[value]) == 1:
                if not isinstance(reader := readers[0], Op) or reader.blocks or len(reader.results) != 1:
                    break
                value = reader.result
            op.result.name = value.name


def _schedule(block: Block) -> str:
    """The collectives in order, which must be the same on every rank."""
    steps = []
    for op in block.ops:
        if op.target in COMMUNICATING:
            steps.append(f"{op.target.__name__} {op.args[-1].__name__}")
        elif any(inner := [_schedule(each) for each in op.blocks]):
            steps.append(f"{op.target.value} ({' | '.join(inner)})")
    return "; ".join(steps)
