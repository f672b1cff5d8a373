"""Starting again in NumPy when a kernel gives up, with nothing done twice."""

from __future__ import annotations

import contextvars
from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from .signals import GiveUp, Retry

T = TypeVar("T")


class Counts:
    """How many calls of kernels finished, and how many calls were made again in NumPy."""

    finished = 0
    abandoned = 0


class Attempt:
    """What has been done for one call: the steps that take it back, and the answers of effects that cannot be.

    With `may_be_rejected`, even a kernel that has finished may have to be taken back.
    """

    def __init__(self, may_be_rejected: bool) -> None:
        self.may_be_rejected = may_be_rejected
        self.steps: list[Callable[[], object]] = []
        self.answers: list[object] = []
        self.place = 0

    def take_back(self) -> None:
        while self.steps:
            self.steps.pop()()
        self.place = 0


current: contextvars.ContextVar[Attempt] = contextvars.ContextVar("attempt")


class Once:
    """A function with an effect, such as `print`. When a call starts again, those already made are only answered."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.function, self.__name__ = function, f"{function.__name__}_once"

    def __call__(self, *args: object, **kwargs: object) -> object:
        attempt = current.get()
        if attempt.place == len(attempt.answers):
            attempt.answers.append(self.function(*args, **kwargs))
        attempt.place += 1
        return attempt.answers[attempt.place - 1]


class Restartable(Generic[T]):
    """Calls `first`. If that gives up, takes back what it did and calls `second`.

    So whatever is unusual, from an IndexError to an integer of 100 bits, is handled by Python itself.
    """

    def __init__(
        self, name: str, first: Callable[..., T], second: Callable[..., T], may_be_rejected: bool = False
    ) -> None:
        self.__name__, self.first, self.second, self.may_be_rejected = name, first, second, may_be_rejected

    def __call__(self, *args: object) -> T:
        attempt = Attempt(self.may_be_rejected)
        token = current.set(attempt)
        try:
            is_trying = "raise" not in np.geterr().values()  # Kernels do not look at the floating-point flags.
            while is_trying:
                try:
                    return self.first(*args)
                except GiveUp as signal:
                    is_trying = isinstance(signal, Retry)
                attempt.take_back()
                Counts.abandoned += not is_trying
            return self.second(*args)
        finally:
            current.reset(token)
