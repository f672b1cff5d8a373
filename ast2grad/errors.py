"""The library's exceptions, and the source positions they point at."""

from __future__ import annotations

import contextlib
import linecache
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass

_refusals: ContextVar[list[Ast2GradError] | None] = ContextVar("refusals", default=None)


@dataclass(frozen=True)
class Position:
    """A span of the user's source, with the chain of calls that led to it. Columns count UTF-8 bytes."""

    filename: str
    function: str
    line: int
    start: int | None = None
    end: int | None = None
    caller: Position | None = None

    def chain(self) -> Iterator[Position]:
        """This position, then its callers from the inside out."""
        position: Position | None = self
        while position is not None:
            yield position
            position = position.caller

    @property
    def text(self) -> str:
        return linecache.getline(self.filename, self.line).rstrip()

    def render(self) -> str:
        lines = [f'  File "{self.filename}", line {self.line}, in {self.function}']
        if text := self.text:
            indent = len(text) - len(text.lstrip())
            start = indent if self.start is None else max(_characters(text, self.start), indent)
            end = len(text) if self.end is None else _characters(text, self.end)
            lines += [f"    {text[indent:]}", "    " + " " * (start - indent) + "^" * max(end - start, 1)]
        for caller in list(self.chain())[1:]:
            lines.append(f'  called from "{caller.filename}", line {caller.line}, in {caller.function}')
        return "\n".join(lines)


def _characters(text: str, byte_offset: int) -> int:
    return len(text.encode()[:byte_offset].decode(errors="replace"))


class Ast2GradError(RuntimeError):
    """Base of every error of the library's own. The message gives the reason, the place and a way out."""

    def __init__(self, reason: str, position: Position | None = None, remedy: str = "") -> None:
        self.reason, self.position, self.remedy = reason, position, remedy
        self.others: Sequence[Ast2GradError] = ()
        super().__init__(reason)

    def __str__(self) -> str:
        paragraphs, remedies = [], set()
        for error in (self, *self.others):
            remedy = "" if error.remedy in remedies else error.remedy
            remedies.add(remedy)
            parts = [error.reason, error.position.render() if error.position else "", remedy]
            paragraphs.append("\n".join(part for part in parts if part))
        return "\n\nAlso: ".join(paragraphs)


class Refusal(Ast2GradError):
    """Internal: an error that the function being differentiated cannot silence. See `refusals_stand`."""

    def __init__(self, reason: str, position: Position | None = None, remedy: str = "") -> None:
        super().__init__(reason, position, remedy)
        note_refusal(self)


class UnsupportedError(Refusal):
    """The function uses a construct that cannot be differentiated."""


class NoRuleError(UnsupportedError):
    """A gradient has to flow through a call that has no derivative."""


class RuleError(Refusal):
    """A user's derivative rule breaks its contract."""


class SourceError(Ast2GradError):
    """The text of a function is missing, or is not the text it was compiled from."""


class GradientMismatch(Ast2GradError, AssertionError):
    """`check_grad` found a gradient that disagrees with finite differences."""


class KinkWarning(UserWarning):
    """`check_grad` met a point with no derivative, where differences can only bound the gradient."""


class PerformanceWarning(UserWarning):
    """The gradient is right, but it runs more slowly than the options asked for."""


class NonFiniteGradient(Ast2GradError, FloatingPointError):
    """Under `detect_nan`, the backward pass made a NaN or an infinity."""


class NotStatic(Exception):
    """Internal: a function cannot be compiled ahead of its run, so the interpreter runs it."""

    def __init__(self, reason: str, position: Position | None = None) -> None:
        super().__init__(reason)
        self.reason, self.position = reason, position
        self.is_conditional = False  # It concerns code that only some paths reach.


class GivenUp(Exception):
    """Internal: compiled code has come to a branch that it has no code for. The call is made again without it."""


def note_refusal(error: Ast2GradError) -> None:
    if (noted := _refusals.get()) is not None:
        noted.append(error)


@contextlib.contextmanager
def refusals_stand() -> Iterator[None]:
    """A refusal that is raised in the block also ends it, even if the user's code catches it or raises another error.

    The plain function meets no such error, so whatever follows from catching one is not what it computes.
    """
    noted: list[Ast2GradError] = []
    token = _refusals.set(noted)
    try:
        yield
    except Exception as error:
        if error is _first_raised(noted) or _first_raised(noted) is None:
            raise
    finally:
        _refusals.reset(token)
        if refusal := _first_raised(noted):
            note_refusal(refusal)  # For the derivative around this one.
    if refusal:
        raise refusal


def _first_raised(errors: Sequence[Ast2GradError]) -> Ast2GradError | None:
    """Others are only kept, to be raised if the gradient turns out to depend on what they refuse."""
    return next((error for error in errors if error.__traceback__), None)


def combined(errors: Sequence[Ast2GradError]) -> Ast2GradError:
    """The first error, which also lists the others that point at a different line."""
    places: dict[object, Ast2GradError] = {}
    for error in errors:
        lines = [(each.filename, each.line) for each in (error.position.chain() if error.position else ())]
        places.setdefault((error.reason, *lines), error)
    first, *others = places.values()
    first.others = others
    return first
