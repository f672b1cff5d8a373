"""`PerformanceWarning`: an option that had no effect on a slow loop, or lines that are slow because not compiled."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from types import CodeType

from ..analysis.aliases import Aliases
from ..autodiff.checkpointing import obstacle
from ..codegen.module import Module
from ..compiler.derivatives import Pair
from ..dynamic.history import History
from ..errors import PerformanceWarning, Position
from ..ir.nodes import Function
from ..support.codetable import CodeTable
from ..support.origin import is_library_file
from .base import definition_of, layers
from .options import Options

NOTICEABLE = 0.5  # Seconds in one call.
_MANY_RUNS = 100  # Of one region in one call, which is then in a loop that the interpreter runs.
_MOST_STEPS = 100_000  # Over all calls. Each takes the interpreter some tens of microseconds.

Advice = tuple[Position, str]

_steps: CodeTable[int] = CodeTable()
_warned: CodeTable[bool] = CodeTable()


def for_compiled(primal: Function, module: Module, pair: Pair) -> Advice | None:
    """What to say if a call that compiles whole turns out to be slow."""
    loops = [op for op in primal.body.walk() if op.is_loop and op.position]
    innermost = [loop for loop in loops if not any(op.is_loop for op in loop.blocks[0].walk())]
    inside = {op.position for loop in innermost for op in (loop, *loop.blocks[0].walk())}
    for position, why in module.obstacles:
        if position in inside:
            return position, f"this loop is not machine code, because of {why}. Move that out of the loop"
    aliases = Aliases(primal.body)
    outermost = [loop for loop in loops if not any(op.is_loop for op in loop.block.enclosing())]
    for loop in outermost if pair.checkpoint else ():
        if loop.position and (reason := obstacle(loop, aliases)):
            return loop.position, f"checkpoint=True has no effect on this loop, because {reason}. See ast2grad.explain"
    return None


def after_linked(function: Callable[..., object], options: Options, history: History, seconds: float) -> None:
    """Warn if a call that the interpreter held together was slow for that reason."""
    if (code := _code_of(function)) is None or options.mode != "source":
        return
    link, runs = max(history.runs.items(), key=lambda item: item[1], default=(None, 0))
    key, count = max(history.counts.items(), key=lambda item: item[1], default=(None, 0))
    _steps[code] = steps = (_steps.get(code) or 0) + count + (runs if runs >= _MANY_RUNS else 0)
    is_wasted = (
        seconds > NOTICEABLE and runs + count >= _MANY_RUNS and (options.backend != "numpy" or options.checkpoint)
    )
    if not runs + count or (not is_wasted and steps <= _MOST_STEPS):
        return
    if link and runs > count:
        cause = link.stop
        position, reason = (cause.position, cause.reason) if cause else (None, "part of it does not compile")
    else:
        position, reason = history.interpreted[key]
    effect = "gets neither machine code nor checkpoints" if is_wasted else "is slow"
    remedy = "Move that out of the loop, or the rest into a function of its own. ast2grad.explain lists each such line"
    if position := position or definition_of(function):
        warn(function, (position, f"the interpreter runs this loop, which {effect}, because {reason}. {remedy}"))


def warn(function: Callable[..., object], advice: Advice) -> None:
    position, message = advice
    if (code := _code_of(function)) is not None and not _warned.get(code):
        _warned[code] = True
        position = next((each for each in position.chain() if not is_library_file(each.filename)), position)
        warnings.warn_explicit(f"ast2grad: {message}.", PerformanceWarning, position.filename, position.line)


def _code_of(function: Callable[..., object]) -> CodeType | None:
    *_, innermost = layers(function)
    return getattr(innermost, "__code__", None)
