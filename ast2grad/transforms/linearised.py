"""The Jacobian of a call that compiles whole, as products with matrices that have a row for each element.

Derivatives come from rehearsals of the call, which nobody can notice. If it has effects, it is then made once for real.
"""

from __future__ import annotations

import contextlib
import functools
import math
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..analysis.activity import carries, number_type
from ..analysis.shapes import Shapes
from ..codegen.module import with_users_lines
from ..compiler import rehearsal, vectors
from ..compiler.derivatives import Pair
from ..compiler.nesting import Request
from ..compiler.program import Program
from ..compiler.vectors import Directions, Sizes, Sweep
from ..dynamic.variables import is_variable
from ..errors import NotStatic
from ..ir.nodes import type_of
from ..optimize import optimize
from ..runtime import adjoint_dtype
from ..runtime.jacobians import FEW_DIRECTIONS, by_chunks, chunk_width
from ..support import trees
from .compiled import matched
from .named import Named, origins_of, without_cycles
from .options import Options
from .taped import Call

T = TypeVar("T")

_MOST_SHAPES = 16  # For which something is remembered.


class Variable(NamedTuple):
    value: Any
    span: slice  # Of the Jacobian's columns.


class Setup:
    """What is generated for one program and choice of variables. Each part is made when it is first needed."""

    def __init__(
        self, program: Program, chosen: tuple[int, ...], named: Named, has_aux: bool, options: Options
    ) -> None:
        self.program, self.has_aux, self.options = program, has_aux, options
        self.origins = origins_of(program, chosen, named)
        self.function = rehearsal.silent(program.function)
        body = self.function.body
        if program.refusal:
            del body.yields[1:]
            optimize(self.function)
        self.outputs = Request(has_aux=has_aux, sum_outputs=True).outputs(body.yields[0])
        self.results = [list(trees.leaves(body.yields))[k] for k in self.outputs]
        kinds = [*map(type_of, self.results), *(number_type(body.params[k]) for k in self.origins)]
        if not self.origins or not self.outputs or any(kind and kind.may_be("c") for kind in kinds):
            raise NotStatic("the Jacobian is complex, or has no entries")
        self.changed = rehearsal.changed_inputs(self.function, program.written)
        self.is_noticeable = bool(program.refusal or program.written or not program.is_pure)
        # What is written to may come to hold a tangent.
        held = [k for k in program.written if any(carries(body.params[i], body.params[k]) for i in self.origins)]
        self.seeded = list(dict.fromkeys([*self.origins, *held]))
        lengths = list(map(Shapes(body).keys, self.results))
        self.height = sum(map(math.prod, lengths)) if all(type(n) is int for each in lengths for n in each) else None
        self.remembered: dict[Hashable, Any] = {}

    def made(self, name: Hashable, make: Callable[[], T]) -> T:
        if isinstance(found := self.program.product((self, name), make), NotStatic):
            raise NotStatic(found.reason, found.position)
        return found

    def remember(self, key: Hashable, thing: T) -> T:
        if len(self.remembered) >= _MOST_SHAPES:
            self.remembered.clear()
        self.remembered[key] = thing
        return thing

    @functools.cached_property
    def forward(self) -> Sweep | None:
        def kept(result: Any) -> object:
            return result[1] if self.has_aux and not self.is_noticeable else None

        backend = self.options.backend
        with contextlib.suppress(NotStatic):
            return self.made(
                "forward", lambda: vectors.forward_sweep(self.function, self.seeded, self.outputs, kept, backend)
            )
        return None

    @property
    def pair(self) -> Pair:
        def make() -> Pair:
            pair = Pair(
                self.function,
                list(self.origins),
                self.outputs,
                self.options.backend,
                checkpoint=self.options.checkpoint,
            )
            pair.running  # noqa: B018  Whatever goes wrong in making it is a refusal too.
            return pair

        return self.made("pair", make)

    def backward(self, is_wide: bool) -> Sweep:
        return self.made(("backward", is_wide), functools.partial(vectors.backward_sweep, self.pair, is_wide))

    @property
    def measure(self) -> Callable[..., Sizes]:
        return self.made(
            "sizes", lambda: vectors.measuring(self.function, self.seeded, self.outputs, self.options.backend)
        )


def _warnings_may_raise() -> bool:
    is_filtered = any(action == "error" and issubclass(RuntimeWarning, cls) for action, _, cls, *_ in warnings.filters)
    return is_filtered or not {"ignore", "warn"}.issuperset(np.geterr().values())


class Linearised:
    """Its methods raise `NotStatic` if the call has to be left to a tape after all. Nothing has happened by then."""

    def __init__(
        self, function: Callable[..., object], options: Options, call: Call, has_aux: bool, may_gather: bool = True
    ) -> None:
        chosen, args, kwargs = call
        if isinstance(found := matched(function, chosen, args, kwargs, may_gather=may_gather), NotStatic):
            raise NotStatic(found.reason, found.position)
        program, self.inputs, named = found
        self._plain_call = functools.partial(function, *args, **kwargs)
        key = Setup, chosen, named, has_aux, options.backend, options.checkpoint
        setup = program.product(key, lambda: Setup(program, chosen, named, has_aux, replace(options, mesh=None)))
        if isinstance(setup, NotStatic):
            raise NotStatic(setup.reason, setup.position)
        self.setup, self.variables = setup, variables_in(args, chosen)
        self.width = sum(span.stop - span.start for _, span in self.variables.values())
        self.dtype = np.result_type(*{adjoint_dtype(x) for x, _ in self.variables.values()})
        self._paths = {k: (i, *without_cycles(args[i], path)) for k, (i, *path) in setup.origins.items()}
        self.output_shapes: list[tuple[int, ...]] = []  # Known once something has run.
        self._aux: Any = None
        self._saved: Any = None
        self._has_warnings = "raise" in np.geterr().values()
        self._may_catch_warnings = program.is_speculative and _warnings_may_raise()
        if self._may_catch_warnings:  # Forward mode leaves out the values that no tangent needs.
            self.run_forward()

    @property
    def height(self) -> int:
        return sum(map(math.prod, self.output_shapes))

    def shapes(self) -> Hashable:
        """Of the inputs."""
        return tuple([tuple(map(np.shape, x)) if type(x) is list else getattr(x, "shape", ()) for x in self.inputs])

    def spare_inputs(self) -> Sequence[Any]:
        return rehearsal.spare(self.inputs, self.setup.changed) if self.setup.changed else self.inputs

    @contextlib.contextmanager
    def rehearsing(self) -> Iterator[None]:
        """Only the real call gives NumPy's warnings, since derivatives have many that mean nothing."""

        def note(*_: object) -> None:
            self._has_warnings = True
            if self._may_catch_warnings:
                raise NotStatic("it may catch a floating-point error")

        modes: dict[str, Any] = {kind: "call" for kind, mode in np.geterr().items() if mode != "ignore"}
        try:
            with np.errstate(call=note, **modes):
                yield
        except NotStatic:
            raise
        except Exception as error:
            if self.setup.is_noticeable:  # The function may catch it, or has to leave its effects first.
                raise NotStatic(f"it raises {type(error).__name__}") from error
            with_users_lines(error)
            raise

    def finish(self) -> object:
        """Make the real call if that could be noticed, and give `aux`."""
        if self.setup.is_noticeable or self._has_warnings:
            result = self.real_call()
            return result[1] if self.setup.has_aux else None
        return self._aux

    def real_call(self) -> Any:
        program = self.setup.program
        module = None if program.is_speculative else program.primal(self.setup.options.backend)
        if module is None or isinstance(module, NotStatic):
            return self._plain_call()
        try:
            return module.functions[0](*self.inputs)
        except Exception as error:
            with_users_lines(error)
            raise

    # Products

    def spans(self, place: int) -> Variable | list[Variable]:
        """The variable that an input is, or a list of those that its items are."""
        path = self._paths[place]
        if type(self.inputs[place]) is list:
            return [self.variables[*path, k] for k in range(len(self.inputs[place]))]
        return self.variables[path]

    def push(self, seeds: np.ndarray) -> np.ndarray:
        setup, count = self.setup, seeds.shape[1]

        def tangent(variable: Variable) -> np.ndarray:
            return _rows(seeds[variable.span], np.shape(variable.value), adjoint_dtype(variable.value))

        def run(function: Callable[..., Any], tangents: Sequence[Directions]) -> Sequence[Directions]:
            own = [
                trees.map_leaves(np.copy, d) if k in setup.program.written else d
                for k, d in zip(setup.seeded, tangents)
            ]
            self._aux, found = function(*self.spare_inputs(), *trees.map_leaves(lambda d: d[()], own))
            return found

        tangents = [
            list(map(tangent, own)) if isinstance(own, list) else tangent(own) for own in map(self.spans, setup.origins)
        ]
        tangents += [
            np.zeros((*self.inputs[k].shape, count), adjoint_dtype(self.inputs[k]))
            for k in setup.seeded[len(tangents) :]
        ]
        assert setup.forward is not None
        with self.rehearsing():
            found = setup.forward(run, tangents)
        self.output_shapes = [d.shape[:-1] for d in found]
        flat = [d.reshape(-1, count) for d in found]
        return flat[0] if len(flat) == 1 else np.concatenate(flat)

    def run_forward(self) -> None:
        """The forward half of reverse mode."""
        if self._saved is None:
            forward = self.setup.pair.running[0].functions[0]
            with self.rehearsing():
                result, self._saved = forward(*self.spare_inputs())
            leaves = list(trees.leaves(result))
            self.output_shapes = [np.shape(leaves[k]) for k in self.setup.outputs]
            self._aux = result[1] if self.setup.has_aux else None

    def require_compiled_path(self) -> None:
        """Decline if the call goes where the compiler has not followed, as into the handler of an exception."""
        if self.setup.program.is_speculative:
            self.run_forward()

    def pull(self, seeds: np.ndarray) -> np.ndarray:
        self.run_forward()
        setup, pair, count, start = self.setup, self.setup.pair, seeds.shape[1], 0
        cotangents = []
        for shape, result in zip(self.output_shapes, setup.results):
            stop = start + math.prod(shape)
            cotangents.append(_rows(seeds[start:stop], shape, adjoint_dtype(type_of(result).dtype)))
            start = stop
        sweep = setup.backward(is_wide=count > 1)
        with self.rehearsing(), np.errstate(all="ignore"):
            found = sweep(lambda function, own: function(pair.rewound(self._saved), *own), cotangents)
        if len(found) == 1 and type(found[0]) is not list and found[0].size == self.width * count:
            return found[0].reshape(-1, count)
        total = np.zeros((self.width, count), self.dtype)
        for own, ds in zip(map(self.spans, setup.origins), found):
            for variable, d in zip(own, ds) if isinstance(own, list) else [(own, ds)]:
                total[variable.span] += d.reshape(-1, count)
        return total

    # Many directions

    def _sizes(self) -> Sizes:
        key = Sizes, self.shapes(), tuple([x for x in self.inputs if type(x) is int])
        if (sizes := self.setup.remembered.get(key)) is None:
            measure = self.setup.measure
            with self.rehearsing():
                sizes = self.setup.remember(key, measure(*self.spare_inputs()))
        return sizes

    def shape(self) -> tuple[int, int]:
        """Of the Jacobian."""
        if self.setup.height is None:
            self.run_forward()
        return self.height if self.setup.height is None else self.setup.height, self.width

    def chunk_for(self, count: int) -> int:
        """How many of `count` directions to take at once."""
        return count if count <= FEW_DIRECTIONS else chunk_width(count, max(*self._sizes(), self.width))

    def is_tall(self) -> bool:
        """Whether a dense Jacobian is taken by columns. For a few, that is not worth a run to find out."""
        height = self.setup.height
        if height is None and self.width > FEW_DIRECTIONS:
            height = self._sizes().outputs
        return 0 < self.width <= (self.width if height is None else height) and self.setup.forward is not None

    def dense(self) -> np.ndarray:
        if self.is_tall():
            return by_chunks(self.push, self.width, self.chunk_for(self.width), self.dtype, axis=1)
        self.run_forward()
        if not self.height or not self.width:
            return np.zeros((self.height, self.width), self.dtype)
        return by_chunks(self.pull, self.height, self.chunk_for(self.height), self.dtype, axis=0)


def variables_in(args: Sequence[Any], chosen: tuple[int, ...]) -> dict[trees.Path, Variable]:
    """By the number of its argument and the keys from there, each number or array that is differentiated."""
    found, start = {}, 0
    for i in dict.fromkeys(chosen):
        for path, leaf in trees.walk(args[i], split=trees.variable_children):
            if is_variable(path, leaf):
                stop = start + getattr(leaf, "size", 1)
                found[i, *path] = Variable(leaf, slice(start, stop))
                start = stop
    return found


def _rows(seeds: np.ndarray, shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
    return np.ascontiguousarray(seeds, dtype).reshape(*shape, seeds.shape[1])
