"""Running the parts of a loop side by side. The threads last for one loop, so nothing can go wrong after a fork."""

from __future__ import annotations

import contextlib
import functools
import itertools
import operator
import os
import sys
import threading
from collections.abc import Callable, Sequence

import numpy as np

from ..loops.passes.threads import Share
from .frames import Frame
from .memory import address_of, window
from .messages import Word

SMALLEST_SHARE = 1_000_000  # Work. Starting a thread takes as long as a fifth of that.

_COMBINED: dict[str, Callable[[Word, Word], Word]] = {"add": operator.add, "max": np.maximum, "min": np.minimum}
_COMBINED |= {"or": operator.or_, "and": operator.and_}


def thread_count() -> int:
    """Asking Numba would start its own threads, so that is done only once they are running."""
    with contextlib.suppress(KeyError, ValueError):
        return int(os.environ["AST2GRAD_NUM_THREADS"])
    if numba := sys.modules.get("numba"):
        with contextlib.suppress(ValueError, AttributeError):
            numba.threading_layer()
            return int(numba.get_num_threads())
    with contextlib.suppress(KeyError, ValueError):
        return int(os.environ["NUMBA_NUM_THREADS"])
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Sharing:
    """Serves the request for a loop that is shared out, as the program's procedure of this `number`."""

    def __init__(self, share: Share, number: int, threads: int) -> None:
        self._operators, self._number, self._threads = share.operators, number, threads
        self._private = [(place, buffer.element) for place, buffer in share.private]

    def __call__(self, words: Sequence[Word], frame: Frame) -> list[Word]:
        count, *given = words[: len(words) - len(self._private)]
        sizes, parts = words[len(words) - len(self._private) :], max(min(self._threads, count), 1)
        ends = [max(count, 0) * k // parts for k in range(parts + 1)]
        tasks = [[first, last - first, *given] for first, last in itertools.pairwise(ends)]
        totals = [np.zeros((parts - 1, size), dtype) for (_, dtype), size in zip(self._private, sizes)]
        frame.arrays += totals
        for (place, _), rows in zip(self._private, totals):
            for task, row in zip(tasks[1:], rows):
                task[2 + place] = address_of(row)
        results = _Team(frame, self._number).run(tasks)
        del frame.arrays[len(frame.arrays) - len(totals) :]
        with np.errstate(all="ignore"):
            for (place, dtype), rows in zip(self._private, totals):
                shared = window(None, given[place], dtype, rows.shape[1:])
                for row in rows:
                    shared += row
            return [functools.reduce(_COMBINED[name], each) for name, each in zip(self._operators, zip(*results))]


class _Team:
    def __init__(self, parent: Frame, number: int) -> None:
        self._parent, self._number = parent, number
        self._changed = threading.Condition()
        self._running = 0
        self._outcomes: dict[int, Sequence[Word] | BaseException] = {}

    def run(self, tasks: Sequence[Sequence[Word]]) -> list[Sequence[Word]]:
        try:
            for k, task in enumerate(tasks[1:], 1):
                try:
                    threading.Thread(target=self._work, args=(k, task), daemon=True).start()
                except RuntimeError:  # No more threads can be had.
                    self._work(k, task)
            self._work(0, tasks[0])
            with self._changed:
                self._changed.wait_for(lambda: len(self._outcomes) == len(tasks) or self._parent.is_cancelled)
        except BaseException:
            self._parent.is_cancelled = True
            raise
        finally:
            self._wait()
        errors = [each for each in self._outcomes.values() if isinstance(each, BaseException)]
        if errors:  # The first to fail has stopped the others.
            raise next((each for each in errors if not isinstance(each, Exception)), errors[0])
        return [outcome for _, outcome in sorted(self._outcomes.items()) if not isinstance(outcome, BaseException)]

    def _wait(self) -> None:
        """No thread may outlive the memory that it works on, even if Ctrl-C is pressed again."""
        while True:
            with contextlib.suppress(KeyboardInterrupt), self._changed:
                self._changed.wait_for(lambda: not self._running)
                return

    def _work(self, k: int, task: Sequence[Word]) -> None:
        parent, is_helper = self._parent, bool(k)
        with self._changed:
            if parent.is_cancelled:
                return
            self._running += is_helper
        program = parent.program
        outcome: Sequence[Word] | BaseException
        try:
            frame = program.frame()
            frame.parent = parent
            outcome = program.runners[self._number](frame, task)
            program.release(frame)
        except BaseException as error:
            outcome = error
        with self._changed:
            self._outcomes[k] = outcome
            parent.is_cancelled |= isinstance(outcome, BaseException)
            self._running -= is_helper
            self._changed.notify_all()
