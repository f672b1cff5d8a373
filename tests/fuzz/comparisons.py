"""Every way of running a program, held to plain Python, to finite differences and to each other.

A comparison returns True if it was made and agreed, False if it does not apply, and raises if it finds a fault.
"""

import contextlib
import functools
import io
import warnings
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from scipy import sparse

import ast2grad as ag
from ast2grad.autodiff.batching import maps
from ast2grad.compiler.cache import program_for
from ast2grad.errors import NotStatic
from ast2grad.support import trees
from ast2grad.transforms.linearised import Linearised
from ast2grad.transforms.options import Options
from ast2grad.transforms.taped import Taped
from tests.batches.comparing import looped
from tests.harness import STEP, checkpoints_from_the_start, flat, inner, moved, random_like, settings

TRIALS = range(4)
_LARGEST = 1e4  # Beyond this, a value's rounding swamps its finite differences.


class Outcome(NamedTuple):
    result: Any
    error: Exception | None
    effects: list


class Judge:
    """What is known about one program from plain Python, and the comparisons with that."""

    def __init__(self, program):
        self.program, self.function, self.argnums = program, program.function, program.argnums
        self.rounding = 1e-4 if program.is_single else 1e-10
        self.plain = [self.run(self.function, trial) for trial in TRIALS]
        # Overflow and NaN are left to the rules' own tests.
        self.trials = [k for k, plain in enumerate(self.plain) if np.all(np.abs(flat(plain)) < _LARGEST)]
        self.gradients = {}
        self.is_compiled = False
        self.paths = set()  # The quick ways that a batch was seen to take, which no result shows.

    def run(self, function, trial):
        args, text, space = self.program.start(trial), io.StringIO(), self.function.__globals__
        result = error = None
        with contextlib.redirect_stdout(text):
            try:
                result = function(*args)
            except Exception as raised:
                error = raised
        draw = space["RANDOM"].random() if "RANDOM" in space else None
        outsiders = [vars(each) for each in (space["STATE"], *space["ROWS"])]
        containers = [space["LOG"], space["LEVELS"], list(space["RECENT"]), space["TOTALS"]]
        return Outcome(result, error, [args, space["G"], containers, outsiders, text.getvalue(), draw])

    def faithful(self, function, trial, rounding=1e-13, may_refuse=False, want=None):
        """The derivative from a function that returns `(value, derivative)`, if it acts as the plain one does."""
        got, want = self.run(function, trial), want or self.plain[trial]
        is_shared = self.program.layout == "shared" and "shar" in str(got.error)
        if isinstance(got.error, ag.Ast2GradError) and (may_refuse or is_shared):
            return None
        if not isinstance(want.error, type(got.error)):  # NumPy raises private subclasses of its own.
            raise AssertionError(f"plain Python raises {want.error!r}, trial {trial}") from got.error
        value, derivative = got.result or (None, None)
        own, plain = (list(trees.leaves(each)) for each in ([value, got.effects], [want.result, want.effects]))
        for a, b in zip(own, plain, strict=True):
            assert (type(a), getattr(a, "dtype", None)) == (type(b), getattr(b, "dtype", None)), (a, b, trial)
            if isinstance(b, (float, np.floating, np.ndarray)):
                _agree(a, b, rounding, f"value or side effect, trial {trial}")
            else:
                assert a == b, (a, b, trial)
        return derivative

    def same_gradient(self, function, is_exact=True, may_refuse=False):
        compared = False
        for trial in self.trials:
            got = self.faithful(function, trial, 1e-13 if is_exact else self.rounding, may_refuse)
            if got is not None and trial in self.gradients:
                want = self.gradients[trial]
                assert _form(got) == _form(want), (got, want)
                _agree(flat(got), flat(want), self.rounding, f"gradient, trial {trial}")
                compared = True
        return compared

    def value_and_grad(self, **options):
        return ag.value_and_grad(self.function, self.argnums, **options)

    def direction(self, trial):
        args = self.program.start(trial)
        return random_like(tuple(args[i] for i in self.argnums), np.random.default_rng(trial))

    def tangents(self, trial):
        by_place = dict(zip(self.argnums, self.direction(trial)))
        return tuple(map(by_place.get, range(len(self.program.parameters))))

    def slope(self, function, trial):
        """By finite differences. None at a kink or a jump, where those of different steps and sides disagree."""
        if self.program.is_single and "copy=False" in self.program.text:  # The reference would alias differently.
            return None
        direction, values = self.direction(trial), []
        for k in (-2, -1, 0, 1, 2):
            args = moved(self.program.start(trial, is_reference=True), self.argnums, direction, k * STEP)
            with contextlib.redirect_stdout(io.StringIO()):
                try:
                    values.append(flat(function(*args)))
                except (AssertionError, IndexError, ValueError, ZeroDivisionError):
                    return None
        a, b, middle, c, d = values
        slope = (a - d + 8 * (c - b)) / (12 * STEP)
        bends = np.abs([(d - a) / 4 - (c - b) / 2, a + d - 4 * (b + c) + 6 * middle]) / STEP
        return slope if np.all(bends < 1e-6 * (1 + np.abs(slope).max())) else None

    # The comparisons

    def plain_python(self):
        function = self.value_and_grad()
        for trial in self.trials:
            if (gradient := self.faithful(function, trial)) is not None:
                args = self.program.start(trial)
                assert _form(gradient) == _form([args[i] for i in self.argnums]), gradient
                self.gradients[trial] = gradient
        found = program_for(self.function, tuple(self.program.start(1)), {})
        self.is_compiled = bool(found) and any(hasattr(each, "pair") for each in found[0]._products.values())
        return bool(self.trials)

    def finite_differences(self):
        compared = False
        for trial, gradient in self.gradients.items():
            if (want := self.slope(lambda *args: float(self.function(*args)), trial)) is not None:
                got, scale = inner(gradient, self.direction(trial)), np.abs(flat(gradient)).sum()
                _agree(got, want[0], max(1e-6, self.rounding), f"slope, trial {trial}", scale)
                compared = True
        return compared

    def eager(self):
        return self.same_gradient(self.value_and_grad(mode="eager"), may_refuse=True)

    def forward(self):
        compared = False
        for trial in self.trials:
            got = self.faithful(lambda *args: ag.jvp(self.function, args, self.tangents(trial)), trial)
            if got is not None and trial in self.gradients:
                gradient = self.gradients[trial]
                want, scale = inner(gradient, self.direction(trial)), np.abs(flat(gradient)).sum()
                _agree(got, want, self.rounding, f"tangent, trial {trial}", scale)
                compared = True
        return compared

    def interpreted(self):
        with settings(compiling=False):
            return self.same_gradient(self.value_and_grad())

    def interpreted_forward(self):
        with settings(compiling=False):
            return self.forward()

    def unoptimised(self):
        with settings(enabled=False):
            return self.same_gradient(self.value_and_grad())

    def checkpointed(self):
        with checkpoints_from_the_start():
            return self.same_gradient(self.value_and_grad(checkpoint=True))

    def native(self):
        return self.same_gradient(self.value_and_grad(backend="native"), is_exact=False)

    def pullback(self):
        """A pullback is one step of a tape, owns what it reads, and can be repeated."""

        def second_pull(*args):
            value, pullback = ag.vjp(self.function, *args, argnums=self.argnums)
            arrays = [leaf for leaf in trees.leaves(args) if isinstance(leaf, np.ndarray)]
            kept = [array.copy() for array in arrays]
            for array in arrays:
                array.fill(np.nan)
            pullback(0.5)
            gradient = pullback(1.0)
            for array, contents in zip(arrays, kept):
                array[...] = contents
            return value, gradient

        return self.same_gradient(second_pull)

    def second_order(self):
        """Reverse over reverse against finite differences of the gradient, and forward over reverse against that."""
        first, compared = ag.grad(self.function, self.argnums), False
        for trial in list(self.gradients)[:2]:
            direction = self.direction(trial)
            over_reverse = functools.partial(_pulled, first, self.argnums, direction)
            got, tangent = (
                self.run(each, trial) for each in (over_reverse, lambda *a: ag.jvp(first, a, self.tangents(trial))[1])
            )
            if error := got.error or tangent.error:
                raise error
            _agree(flat(tangent.result), flat(got.result), 10 * self.rounding, f"second tangent, trial {trial}")
            if (want := self.slope(first, trial)) is not None:
                _agree(flat(got.result), want, max(1e-5, 10 * self.rounding), f"second slope, trial {trial}")
                compared = True
        return compared

    def interpreted_second_order(self):
        with settings(compiling=False):
            return self.second_order()

    def vector_mode(self, **options):
        """A Jacobian has one call's effects, and batches of directions go through the function and its gradient."""
        df = ag.jacobian(_with_value(self.function), self.argnums, has_aux=True, **options)
        compared = self.same_gradient(lambda *args: df(*args)[::-1], is_exact=not options)
        for trial in list(self.gradients)[:2]:
            for function in (self.function, ag.grad(self.function, self.argnums))[: 2 - bool(options)]:
                want = self.by_tape(function, trial)
                if want is not None:
                    self.succeed(lambda *args: self._both_modes(function, args, want, options), trial)
        return compared

    def _both_modes(self, function, args, want, options):
        with contextlib.suppress(NotStatic):
            own = Linearised(function, Options(**options), (self.argnums, args, {}), has_aux=False)
            left, right = (np.cos(np.arange(3 * length)).reshape(-1, 3) for length in want.shape)
            _agree(own.pull(left), want.T @ left, 10 * self.rounding, "batch of cotangents")
            self.paths.update(["batched_backward"] * own.setup.backward(True).is_wide)
            if own.setup.forward:
                _agree(own.push(right), want @ right, 10 * self.rounding, "batch of tangents")
                self.paths.update(["batched_forward"] * own.setup.forward.is_wide)

    def native_vector_mode(self):
        return self.vector_mode(backend="native")

    def succeed(self, function, trial):
        result, error, _ = self.run(function, trial)
        if error:
            raise error
        return result

    def by_tape(self, function, trial, step=0.0):
        """None where the function raises, or the numbers are out of hand."""

        def matrix(*args):
            with contextlib.closing(Taped(function, Options(), (self.argnums, args, {}), has_aux=False)) as taped:
                return taped.pull(np.eye(taped.shape[0])).T

        want = self.run(self.after_step(matrix, trial, step), trial).result
        return want if want is not None and np.all(np.abs(want) < _LARGEST) else None

    def after_step(self, function, trial, step):
        return lambda *args: function(*(moved(args, self.argnums, self.direction(trial), step) if step else args))

    def sparse(self, order=1):
        """One function is called at points that take other paths, so a pattern that it keeps must cover them."""
        df = (ag.jacobian, ag.hessian)[order - 1](_with_value(self.function), self.argnums, has_aux=True, sparse=True)
        function, compared = (self.function, ag.grad(self.function, self.argnums))[order - 1], False

        def call(*args):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", ag.PerformanceWarning)
                blocks, value = df(*args)
            self.paths.update([f"pattern_{order}"] * (not any("no sparsity" in str(w) for w in caught)))
            return value, sparse.block_array([blocks] if order == 1 else blocks).toarray()

        for trial in self.trials:
            got = self.faithful(call, trial)
            for step in (0.0, 0.7, -0.7) if got is not None else ():
                if (want := self.by_tape(function, trial, step)) is not None:
                    got = self.succeed(self.after_step(call, trial, step), trial)[1] if step else got
                    _agree(got, want, 10 * self.rounding, f"sparse matrix, trial {trial}, step {step}")
                    compared = True
        return compared

    def sparse_hessian(self):
        return self.sparse(order=2)

    def mapped(self, function=None, **options):
        """`vmap` over the arrays and numbers that are chosen, with the results and effects of the loop."""
        function, compared = function or self.function, False
        in_axes = tuple(0 if name in self.program.chosen and name != "g" else None for name in self.program.parameters)
        quick = ag.vmap(function, in_axes, **options)

        def on_batch(mapping, *args):
            batch = [x if axis is None else np.array([x, -x, 0.5 * x]) for x, axis in zip(args, in_axes)]
            return mapping(*batch), batch

        for trial in self.trials:
            want = self.run(functools.partial(on_batch, lambda *args: looped(function, *args, in_axes=in_axes)), trial)
            if np.all(np.abs(flat(want)) < _LARGEST):
                with noting_whole_arrays(self.paths):
                    self.faithful(lambda *args: (on_batch(quick, *args), None), trial, self.rounding, want=want)
                compared |= want.error is None
        return compared

    def mapped_gradient(self):
        return self.mapped(ag.value_and_grad(self.function, self.argnums))

    def native_mapped(self):
        return self.mapped(backend="native")


CHEAP = ("plain_python", "finite_differences", "eager", "interpreted", "interpreted_forward")
NEED_A_LOOP = ("checkpointed", "native", "native_vector_mode")


def compare(program, costly=None):
    """Make the cheap comparisons and a costly one. Returns the names of those that applied, and "compiled"."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        judge = Judge(program)
        made = [name for name in (*CHEAP[:3], costly, *CHEAP[3:]) if name and getattr(judge, name)()]
    return made + ["compiled"] * judge.is_compiled + sorted(judge.paths)


@contextlib.contextmanager
def noting_whole_arrays(paths):
    """Notes whether a loop of `vmap` is compiled, and whether it is replaced."""
    vectorise, stacks = maps._vectorise, maps._stacks

    def vectorised(*args):
        vectorise(*args)
        paths.add("whole_arrays")

    def compiled(*args):
        paths.add("compiled_map")
        return stacks(*args)

    with mock.patch.multiple(maps, _vectorise=vectorised, _stacks=compiled):
        yield


def _with_value(function):
    def twice(*args):
        value = function(*args)
        return value, value

    return twice


def _pulled(function, argnums, cotangent, *args):
    return ag.vjp(function, *args, argnums=argnums)[1](cotangent)


def _form(tree):
    return [(np.shape(leaf), np.result_type(leaf)) for leaf in trees.leaves(tree)]


def _agree(got, want, tolerance, what, scale=0.0):
    scale = 1 + max(scale, np.abs(want).max(initial=0))
    assert np.shape(got) == np.shape(want) and np.all(np.abs(got - want) <= tolerance * scale), (what, got, want)
