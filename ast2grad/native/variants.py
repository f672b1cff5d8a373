"""From a kernel's SSA to a program, for one layout of its arguments and one way to use threads and to be undone."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..codegen.llvm.printer import to_llvm
from ..codegen.procedures import to_python
from ..ir.nodes import Function
from ..loops import passes
from ..loops.expressions import Expr, Var, const, known, substituted
from ..loops.passes import journal
from ..loops.passes.threads import candidates, share_out
from ..loops.sizes import in_parameters, work
from ..loops.statements import Procedure
from ..optimize import Settings
from . import checked, threads
from .frames import Handler, Program, extend_arena
from .lowering import Layout, translate
from .messages import Word
from .reversal import shorten_tapes
from .signals import Assumption


class Form(NamedTuple):
    """What the translation depends on. With `is_threaded`, tapes give way to threads where they conflict."""

    layouts: tuple[Layout, ...]
    assumed: frozenset[Assumption]
    is_threaded: bool = False


class Strategy(NamedTuple):
    """How many threads share each loop that could be shared, and whether writes to arguments go into a journal."""

    threads: tuple[int, ...] = ()
    keeps_journal: bool = False


class Draft:
    """A procedure that is arranged but not finished, and what can be told from it."""

    def __init__(self, function: Function, form: Form) -> None:
        function = function.clone()
        shorten_tapes(function.body, form.is_threaded)
        self.translation = translate(function, form.layouts, form.assumed)
        self.procedure = procedure = self.translation.procedure
        procedure.is_for_threads = form.is_threaded
        for each in (procedure, *self.translation.routines):
            passes.arrange(each)
        self.regions = {buffer.region for buffer in self.translation.written.values()}
        self.fails_late = bool(self.regions) and journal.may_fail_after_writing(procedure.body, self.regions)
        self.can_keep_journal = journal.can_keep_journal(procedure.body, self.regions)
        self.work = work(procedure.body, in_parameters(procedure))
        self._candidates = candidates(procedure) if form.is_threaded else []
        self.sizes = {k: param for k, param in enumerate(procedure.params) if param in self.work.free}

    def evaluated(self, amount: Expr, words: Sequence[Word]) -> int:
        values: dict[Var, Expr] = {param: const(words[k]) for k, param in self.sizes.items()}
        return known(substituted(amount, values)) or 0

    def threads_for(self, words: Sequence[Word], most: int) -> tuple[int, ...]:
        counts = [self.evaluated(each.work, words) // threads.SMALLEST_SHARE for each in self._candidates]
        # Powers of two, so that few programs serve all sizes.
        return tuple(min(most, 2 ** (max(count, 1).bit_length() - 1)) for count in counts)

    def finished(self, strategy: Strategy) -> tuple[list[Procedure], int, list[Handler]]:
        """The procedures, the slots that they need, and what serves their requests. This uses the draft up."""
        main, handlers = self.procedure, list[Handler]([extend_arena, *self.translation.callbacks])
        procedures = [main, *self.translation.routines]
        for candidate, count in zip(self._candidates, strategy.threads):
            if count > 1:
                share = share_out(main, candidate, f"{main.name}_share_{len(procedures)}", len(handlers))
                handlers.append(threads.Sharing(share, len(procedures), count))
                procedures.append(share.procedure)
        if strategy.keeps_journal:
            journal.keep_journal(main, self.regions, Assumption.FEW_WRITES)
        slot_count = self.translation.slot_count
        # The main one last, as it changes the regions of buffers that they share.
        for procedure in reversed(procedures):
            slot_count = passes.finish(procedure, slot_count)
        return procedures, slot_count, handlers

    def text(self) -> str:
        return to_python(self.finished(Strategy())[0])

    def program(self, strategy: Strategy) -> Program:
        procedures, slot_count, handlers = self.finished(strategy)
        program = Program(procedures, slot_count, handlers)
        if Settings.checks_kernels:
            program.runners = checked.runners(procedures, to_python(procedures))
        else:
            program.run_machine_code(load(to_llvm(procedures, slot_count), len(procedures)))
        return program


def load(text: str, count: int) -> Sequence[Callable[[int], int]]:
    from ..codegen.llvm import machine

    return machine.load(text, count)
