"""Calling a kernel from Python: choosing its program for the arguments at hand, and preparing to undo it."""

from __future__ import annotations

import ctypes
import functools
import operator
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..analysis import effects
from ..analysis.views import returned_memory
from ..codegen.module import Module
from ..errors import PerformanceWarning, Position
from ..ir.nodes import Function, is_list, ndim
from ..ir.types import Opaque
from ..loops.passes.journal import RECORD_WORDS
from ..loops.sizes import SMALL_BITS
from ..loops.statements import GIVE_UP
from ..support.generators import restorer
from ..support.locks import lock_that_survives_forks
from ..support.origin import is_own_file
from ..support.subscripts import overlaps_itself
from . import threads
from .callbacks import observe_once
from .frames import Frame, Program
from .layouts import Lengths
from .lowering import Layout, translate
from .memory import address_of, holder_of
from .messages import Scene, Word, crossing
from .signals import Assumption, GiveUp, Retry, Stopped, Unsupported, require_expected
from .stacks import Items, Stack
from .undoing import Attempt, Counts, current
from .variants import Draft, Form, Strategy

_MOST_PLANS = 256
_LEAST_JOURNALLED = 2**14  # Elements. Copying fewer takes no longer than the call itself.
_translating = lock_that_survives_forks()


class _Plan(NamedTuple):
    """How to make the calls that have the same lengths, strides and counts."""

    program: Program
    draft: Draft
    journal_rows: int
    threads: int  # The number that was allowed, or zero if that makes no difference.


class Kernel:
    """A function in SSA that runs as machine code. It must be called by a `Restartable`."""

    def __init__(self, function: Function) -> None:
        self.function, self.__name__ = function, function.name
        params, ops = function.body.params, list(function.body.walk())
        observe_once(function)
        self.assumed = frozenset(Assumption)
        self._usual = Form(tuple(Layout.usual(param) for param in params if ndim(param)), self.assumed)
        self._written = list(translate(function, self._usual.layouts, self.assumed).written)
        self._crossings = [crossing(param.type) for param in params]
        self._results = [crossing(value.type) for value in function.body.yields[0]]
        self._lists = {k: Items(param.type) for k, param in enumerate(params) if is_list(param)}
        if not all(items.classes for items in self._lists.values()):
            raise Unsupported("a tape of objects that is shared with Python")
        if any(value.type == Opaque(tuple) for value in (*params, *function.body.yields[0])):
            raise Unsupported("what a recursive function has saved")
        self._arrays = [k for k, param in enumerate(params) if ndim(param)]
        returned = returned_memory(function.body)
        self._viewed = [k for k in self._arrays if params[k] in returned]
        self._objects = [k for k, param in enumerate(params) if isinstance(param.type, Opaque)]
        uses = {k: [op for op in ops if params[k] in op.operands()] for k in self._lists}
        self._appended = {k for k in self._lists if all(op.target is list.append for op in uses[k])}
        self._changed = {k for k in self._lists if any(effects.written(op) is params[k] for op in uses[k])}

        starts = [sum(len(each.dtypes) for each in self._crossings[:k]) for k in self._arrays]
        self._extents = [(start + 1, ndim(params[k])) for start, k in zip(starts, self._arrays)]
        self._watch({start + j for start, rank in self._extents for j in range(2 * rank)})
        self._lengths = Lengths()
        self._drafts: dict[Form, Draft] = {}
        self._programs: dict[tuple[Form, Strategy], tuple[Program, Draft]] = {}
        self._plans: dict[object, _Plan] = {}
        self._failure, self._has_warned = "", False

    def _watch(self, places: set[int]) -> None:
        """Choose the words that a plan depends on."""
        self._watched = places
        self._situation = operator.itemgetter(*sorted(places)) if places else len

    @functools.cached_property
    def plain(self) -> Callable[..., Sequence[object]]:
        function: Callable[..., Sequence[object]] = Module([self.function]).functions[0]
        return function

    @functools.cached_property
    def text(self) -> str:
        """For arrays that are dense, and of any length."""
        with _translating:
            return Draft(self.function, self._usual).text()

    @property
    def position(self) -> Position | None:
        """The user's first loop in this kernel, or else their first line."""
        ops = sorted(self.function.body.walk(), key=lambda op: not op.is_loop)
        places = [each for op in ops if op.position for each in op.position.chain()]
        return next((each for each in places if not is_own_file(each.filename)), None)

    def failure(self) -> str:
        """Why this kernel cannot run, if it cannot. One that has not been called is compiled to find out."""
        if not self._programs and not self._failure:
            self._tried(lambda: self._program(self._usual, Strategy()))
        return self._failure

    # Planning

    def _tried(self, step: Callable[[], object]) -> None:
        try:
            with _translating:
                step()
        except Exception as error:
            require_expected(error)
            first_line = str(error).strip().partition("\n")[0]
            self._failure = f"a kernel that failed to compile ({type(error).__name__}: {first_line})"

    def _draft(self, form: Form) -> Draft:
        if form not in self._drafts:
            self._drafts[form] = Draft(self.function, form)
        return self._drafts[form]

    def _program(self, form: Form, strategy: Strategy) -> tuple[Program, Draft]:
        if (form, strategy) not in self._programs:
            is_used = any(own == form for own, _ in self._programs)
            draft = Draft(self.function, form) if is_used else self._draft(form)
            self._programs[form, strategy] = draft.program(strategy), draft
        return self._programs[form, strategy]

    def _make_plan(self, words: Sequence[Word], args: Sequence[np.ndarray], assumed: frozenset[Assumption]) -> None:
        arrays = [(words[at : at + rank], words[at + rank : at + 2 * rank]) for at, rank in self._extents]
        form, strategy = Form(self._lengths.layouts(arrays), assumed), Strategy()
        draft = self._draft(form)
        work, size = draft.evaluated(draft.work, words), sum(args[k].size for k in self._written)
        allowed = threads.thread_count() if work >= 2 * threads.SMALLEST_SHARE else 0
        if size >= max(8 * work, _LEAST_JOURNALLED) and draft.can_keep_journal and Assumption.FEW_WRITES in assumed:
            strategy = Strategy(keeps_journal=True)
        elif allowed > 1:
            counts = self._draft(shared := form._replace(is_threaded=True)).threads_for(words, allowed)
            if any(count > 1 for count in counts):
                form, strategy = shared, Strategy(counts)
        if len(self._plans) > _MOST_PLANS or not self._watched.issuperset(draft.sizes):
            self._plans = {}
            self._watch(self._watched.union(draft.sizes))
        plan = _Plan(*self._program(form, strategy), (work + 2) * strategy.keeps_journal, allowed)
        self._plans[self._situation(words), assumed] = plan

    def _plan(self, words: Sequence[Word], args: Sequence[np.ndarray]) -> _Plan:
        assumed = self._assumed_for(args) if self._written else self.assumed
        plan = self._plans.get((self._situation(words), assumed))
        while plan is None or (plan.threads and plan.threads != threads.thread_count()):
            if self._failure:
                self._warn()
                raise GiveUp
            if any(max(args[k].size, *args[k].shape) >> SMALL_BITS for k in self._arrays):  # Empty, or broadcast.
                raise GiveUp
            self._tried(lambda: self._make_plan(words, args, assumed))
            plan = self._plans.get((self._situation(words), assumed))
        return plan

    def _assumed_for(self, args: Sequence[np.ndarray]) -> frozenset[Assumption]:
        assumed = self.assumed
        for k in self._written:
            if not args[k].flags.writeable or overlaps_itself(args[k]):
                raise GiveUp
            if any(np.may_share_memory(args[k], args[other]) for other in self._arrays if other != k):
                assumed -= {Assumption.SEPARATE}
        return assumed

    def _warn(self) -> None:
        if self._has_warned:
            return
        self._has_warned = True
        place = self.position or Position("<ast2grad>", "", 0)
        message = (
            f"this runs in NumPy instead of machine code, because of {self._failure}. The result is the same. "
            'Check the installation of llvmlite, or use backend="numpy".'
        )
        warnings.warn_explicit(message, PerformanceWarning, place.filename, place.line)

    # Calling

    def __call__(self, *args: Word) -> tuple[object, ...]:
        scene, words = Scene(), list[Word]()
        stacks = {k: self._stack(k, args[k]) for k in self._lists}
        for k, (each, arg) in enumerate(zip(self._crossings, args)):
            if k in stacks:
                words += 0, *stacks[k].tops
            else:
                each.encode(arg, words, scene)
        self._require_known_sources(args)
        plan, attempt = self._plan(words, args), current.get()
        program, translation = plan.program, plan.draft.translation
        words += translation.addresses
        frame = program.frame()
        frame.objects, frame.arrays = scene.objects, [args[k] for k in self._arrays]
        is_undoable = self._prepare_undoing(attempt, plan, args, words, frame, stacks)
        slots = [(translation.lists[k] + j, stack.storage.blocks, j) for k, stack in stacks.items() for j in range(2)]
        for slot, blocks, j in slots:
            frame.put(slot, blocks[j])
        try:
            outcome = iter(program.runners[0](frame, words))
            frame.finish()
            results = tuple([each.decode(outcome, frame) for each in self._results])
            if any(stacks[k].items.is_shared for k in self._appended):
                self._hand_over(frame, stacks)
        except Stopped as stop:
            if stop.status == GIVE_UP:
                raise GiveUp from None
            self.assumed -= {Assumption(stop.status)}
            raise Retry from None
        except Exception as error:  # Memory has run out, or one of SciPy's loops has been told to raise.
            if is_undoable:
                raise GiveUp from error
            raise
        finally:
            for slot, blocks, j in slots:
                blocks[j] = frame.take(slot)
            program.release(frame)
        for k, stack in stacks.items():
            _, *stack.tops = next(outcome), next(outcome), next(outcome)
            if k in self._changed and stack is not args[k]:
                if attempt.may_be_rejected:
                    attempt.steps.append(functools.partial(args[k].__setitem__, slice(None), args[k].copy()))
                args[k][len(args[k]) if k in self._appended else 0 :] = stack.tolist()
        Counts.finished += 1
        return results

    def _require_known_sources(self, args: Sequence[np.ndarray]) -> None:
        """A result that shows an argument is traced to it by its address, which must then name just one."""
        for k in self._viewed:
            for other in (args[j] for j in self._arrays if j != k):
                if np.may_share_memory(args[k], other) and holder_of(args[k]) is not holder_of(other):
                    raise GiveUp

    def _stack(self, k: int, items: Stack | list[object]) -> Stack:
        stack = items if isinstance(items, Stack) else Stack(self._lists[k])
        if isinstance(items, list) and k not in self._appended:
            stack.extend(items)
        if stack.overflow:
            raise GiveUp
        return stack

    def _hand_over(self, frame: Frame, stacks: dict[int, Stack]) -> None:
        """A tape that holds addresses must keep their memory alive."""
        owners = [*frame.arrays, *frame.adopt_all()]
        for k in self._appended:
            if stacks[k].items.is_shared:
                stacks[k].owners.update({id(owner): owner for owner in owners})

    def _prepare_undoing(
        self,
        attempt: Attempt,
        plan: _Plan,
        args: Sequence[Word],
        words: list[Word],
        frame: Frame,
        stacks: dict[int, Stack],
    ) -> bool:
        """Whether the call can be undone at any point. If not, no check in it comes after a write."""
        written = [args[k] for k in self._written]
        for k in self._objects:
            _save_state(attempt, args[k])
        shared = {key: x for k, stack in stacks.items() if k not in self._appended for key, x in stack.owners.items()}
        frame.arrays += shared.values()
        copied = [array for array in shared.values() if array.flags.writeable]
        if plan.journal_rows:
            journal = np.empty((plan.journal_rows, RECORD_WORDS), np.int64)
            journal[0, 0] = 0
            words += address_of(journal), len(journal)
            frame.answers[self] = [journal]
            attempt.steps.append(functools.partial(_roll_back, journal, written))
        elif plan.draft.fails_late or attempt.may_be_rejected:
            copied += written
        attempt.steps += [functools.partial(np.copyto, array, array.copy()) for array in copied]
        return bool(plan.journal_rows) or plan.draft.fails_late or not written


def _save_state(attempt: Attempt, value: object) -> None:
    if isinstance(value, (np.random.RandomState, np.random.Generator, np.random.BitGenerator)):
        attempt.steps.append(restorer(value))


def _roll_back(journal: np.ndarray, arrays: Sequence[np.ndarray]) -> None:
    """The kernel's own arrays may be in the journal too, and are gone."""
    extents = [range(*byte_bounds(array)) for array in arrays]
    for record in journal[journal[0, 0] : 0 : -1]:
        address, size = record[:2].tolist()
        if any(address in extent for extent in extents):
            ctypes.memmove(address, address_of(record[2:]), size)
