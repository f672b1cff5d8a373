"""How a rule takes hold of the function that a solver calls back.

A callback reads differentiated values from its arguments, its closure, globals and attributes. Closing it finds them
all, keeps a copy, and lists those that are differentiated in one real vector, its variables. The compiler and the
interpreter each have handlers for `closed` and `frozen`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ..errors import Position
from ..marks import stop_gradient
from ..runtime import is_varied
from .constants import members
from .registry import Constant, constant, register
from .results import Passed
from .scipy.implicit import estimate

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., object])

NOT_CLOSED: tuple[Any, Any] = None, None
# They have no derivative, and yet their results do not change in steps that a callback could jump with.
NO_SWITCHES: tuple[object, ...] = (
    len,
    is_varied,
    stop_gradient,
    *members(np, "isnan isinf isfinite spacing shape size ndim"),
)
NO_SWITCHES += tuple(members(np, "zeros_like ones_like empty_like"))


def closed(function: Callable[..., np.ndarray], *examples: object) -> tuple[Any, Any]:
    """`function` as generated code for arguments like these, and its variables. Both are None if it does not compile.

    It must return a vector of floats. The last argument, its state, is one too.
    """
    return NOT_CLOSED


def frozen(function: Callable[..., object], *examples: object) -> Any:
    """Likewise for any function of which only the values are needed."""
    return None


def as_inexact(start: ArrayLike) -> np.ndarray:
    """A copy in float64 or complex128, which is what a solver makes of its start."""
    return np.array(start, complex if np.iscomplexobj(np.asarray(start)) else float)


def as_reals(value: Any) -> np.ndarray:
    """A number, an array or a list of either, as a vector. Imaginary parts come after the real ones."""
    if isinstance(value, list):
        pieces = [np.zeros(0)]
        for item in value:
            pieces.append(as_reals(item))
        return np.concatenate(pieces)
    numbers = np.ravel(value)
    return np.asarray(np.concatenate([numbers.real, numbers.imag]) if np.iscomplexobj(numbers) else numbers, float)


def count_of_reals(like: Any) -> int:
    return np.size(like) * (2 if np.iscomplexobj(like) else 1)


def from_reals(reals: np.ndarray, like: Any) -> Any:
    """The inverse of `as_reals`, for a number or array."""
    numbers = reals[: len(reals) // 2] + 1j * reals[len(reals) // 2 :] if np.iscomplexobj(like) else reals
    return numbers[0] if np.ndim(like) == 0 else numbers if np.ndim(like) == 1 else np.reshape(numbers, np.shape(like))


def variables_among(values: Sequence[object]) -> tuple[tuple[bool, ...], np.ndarray]:
    """Which of `values` are differentiated, and those as one vector."""
    flags = tuple([is_varied(value) for value in values])
    parts = tuple([as_reals(value) if flag else np.zeros(0) for value, flag in zip(values, flags)])
    return flags, np.concatenate(parts) if parts else np.zeros(0)


def apart(function: F) -> F:
    """Marks a function that runs on plain values, and makes an object that differentiated code only passes along."""
    register(function, Constant(typed_as=lambda *args, **options: Passed(object), takes_objects=True))
    return function


@apart
def part(holder: Any, key: str | int) -> Any:
    """An item or attribute of such an object, which is passed along in its turn."""
    return holder[key] if isinstance(key, int) or isinstance(holder, dict) else getattr(holder, key)


def entry(holder: Any, key: str | int | None, like: T) -> T:
    """A part of such an object, or with None the whole, as a constant of the type of `like`."""
    found = holder if key is None else part(holder, key)
    if isinstance(like, np.ndarray):
        return np.array(found, like.dtype)  # type: ignore[return-value]
    return type(like)(np.ravel(found)[0] if isinstance(found, np.ndarray) else found)  # type: ignore[call-arg]


def _entry_type(holder: object, key: object, like: object) -> object:
    return Passed(str) if isinstance(like, str) else like


constant(entry, typed_as=_entry_type)


def reported(report: Any, answer: object, answers: Mapping[str, object], facts: Mapping[str, object]) -> Any:
    """A solver's own result, a dict, in which `answers` are put because they have derivatives.

    `facts` has an example of each constant that compiled code may read. The other fields move with `answer` in a way
    that is not known.
    """
    for name in report.keys() - facts.keys() - answers.keys():
        report[name] = report[name] if isinstance(report[name], str) else estimate(report[name], answer)
    for name, value in answers.items():
        report[name] = _in_place_of(report[name], value)
    return report


def _in_place_of(old: Any, new: Any) -> Any:
    """Compiled code needs one type for each field. SciPy's may differ, as it does where there is nothing to hold."""
    if isinstance(new, np.ndarray) and not new.size:
        return old
    if type(old) is list:
        return [_in_place_of(*pair) for pair in zip(old, new)]
    return float(new) if type(old) is float else new


# For callbacks that do not compile. Only the interpreter has handlers for these.


def nesting_depth() -> int:
    """The highest order of derivative that may be asked for."""
    return 0


def rehearsed(action: Callable[[], T], *functions: object) -> T:
    """Runs `action` without its prints, and then takes back what it did to all that `functions` can reach."""
    return action()


class Switch(NamedTuple):
    """One run of an operation whose result changes in steps with a differentiated operand."""

    line: object
    label: bytes
    position: Position | None
    operands: list[object]  # Those that are differentiated.


def switches_in(function: Callable[..., T], *args: object) -> tuple[T, list[Switch]]:
    return function(*args), []
