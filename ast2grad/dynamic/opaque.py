"""Calls that cannot be followed. They run as written; what they make from tracked values has an unknown derivative."""

from __future__ import annotations

import io
import struct
import types
from array import ArrayType
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import Ast2GradError, note_refusal
from ..support import trees
from ..support.origin import is_library
from . import digests, pointers
from .frames import refuse
from .kinds import CONTAINERS, is_compiled_class
from .level import Args, Kwargs
from .machine import Machine
from .reach import reachable

_FROM_BYTES = (struct.unpack, struct.unpack_from, np.frombuffer)
_WITHOUT_NUMBERS = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.CellType, np.dtype)


def run(
    run: Machine,
    function: Callable[..., Any],
    args: Args,
    kwargs: Kwargs,
    error: Callable[[], Ast2GradError],
    passes_through: bool = True,
    reads_back: bool = False,
) -> object:
    """With `passes_through`, a tracked value that the call merely hands back keeps its derivative.

    With `reads_back`, the call may find tracked values outside the process.
    """
    given = (*args, *kwargs.values())
    before = list(reachable(*given, function))
    holders = [thing for thing in before if pointers.holds_tracked(run, thing)]
    if holders:  # They may pass it on to the others, and write to any array that they point into.
        holders = list(filter(pointers.is_extension, before))
        before += pointers.held_arrays(run, holders)
    arrays = [thing for thing in before if isinstance(thing, np.ndarray)]
    if function is np.ndarray.resize and run.tracks(args[0]):
        refuse("a differentiated array is resized in place", "Use numpy.resize.")
    run.release(arrays)
    aliases = [(array, array.tobytes()) for array in run.aliases(arrays)]
    reads_back = reads_back or run.files.any_among(before)
    if not reads_back and not any(map(run.tracks, before)):
        result = function(*args, **kwargs)
        _require_unchanged(aliases)
        return result

    # A callback is followed, so that what it leaves in its surroundings keeps its derivative.
    args = tuple(
        run.callback(arg) if isinstance(arg, types.FunctionType) and not is_library(arg) else arg for arg in args
    )
    writable = [array for array in arrays if array.flags.writeable and array.dtype.kind in "fcV"]
    contents = [array.tobytes() for array in writable]
    inputs = [(level, [slot for thing in before if (slot := level.slot(thing))]) for level in run.levels()]
    inputs = [(level, slots) for level, slots in inputs if slots or reads_back]
    result = None
    try:
        result = function(*args, **kwargs)
        if not passes_through:
            result = trees.map_numbers(lambda x: trees.copy_number(x) if run.tracks(x) else x, result)
    finally:
        # An output buffer may get the very values it held, so a procedure is taken to have filled any it was given.
        filled = [
            x for x in given if isinstance(x, np.ndarray) and (x is result or result is None) and not run.tracks(x)
        ]
        written = [a for a, old in zip(writable, contents) if a.tobytes() != old or any(a is x for x in filled)]
        known = set(map(id, before))
        made = [thing for thing in reachable(result, *given, function) if id(thing) not in known]
        made = [thing for thing in made if _may_carry_a_derivative(thing) and not run.tracks(thing)]
        made += holders
        if result is None:  # Cython and pybind11 pass the object of a method as a plain first argument.
            made += filter(pointers.is_extension, (function, *args[:1]))
        run.digests.seen.update(hash(thing) for thing in made if type(thing) in (str, bytes))
        owner = getattr(function, "__self__", None) if not isinstance(function, types.MethodType) else None
        if owner is not None and not trees.is_number(owner) and _may_carry_a_derivative(owner):
            made.append(owner)  # A compiled object may keep what its methods are given.
        streams = [x for x in before if _is_writable_stream(x) and not run.files.is_console(x)]
        made += streams + [x for x in given if issubclass(type(x), (bytearray, ArrayType))]
        run.files.note([*given, *streams, owner])
        if made or written:
            _mark(run, inputs, made, written, error())
    _require_unchanged(aliases)
    if any(type(x) is bytes and run.tracks(x) for x in given) and any(map(trees.is_integer, trees.leaves(result))):
        if function in _FROM_BYTES or getattr(function, "__name__", "") == "from_bytes":
            refuse("the bytes of a differentiated number are read as integers", "Wrap it in ast2grad.stop_gradient.")
    is_digest = type(result) is int and abs(result) >= digests.SMALLEST
    return digests.noted(run, result) if is_digest else result


def _is_writable_stream(thing: Any) -> bool:
    try:
        return issubclass(type(thing), io.IOBase) and thing.writable()
    except ValueError:  # It is closed.
        return False


def _require_unchanged(aliases: list[tuple[np.ndarray, bytes]]) -> None:
    if any(array.tobytes() != contents for array, contents in aliases):
        refuse(
            "this call changes memory that a differentiated argument shares with another argument or a global",
            "Pass a copy, so that each variable has memory of its own.",
        )


def _mark(run: Machine, inputs: list[Any], made: list[Any], written: list[np.ndarray], error: Ast2GradError) -> None:
    if any(array.dtype.kind == "V" for array in written):
        note_refusal(error)  # It may be a SourceError, which is not always a refusal.
        raise error
    contents = [np.array(array) for array in written]
    for level, slots in inputs:
        level.refuse(slots, made + contents, error)
    for array, new in zip(written, contents):
        run.write(array, ..., new)


def _may_carry_a_derivative(thing: object) -> bool:
    """Floats do, and so may text, bytes and compiled objects. Containers only hold things, which are seen apart."""
    if isinstance(thing, (np.ndarray, np.generic)):
        return thing.dtype.kind not in "biuO"
    if isinstance(thing, (str, bytes)):
        return len(thing) > 1  # Shorter ones are shared by the whole process.
    if thing is None or isinstance(thing, (int, BaseException, *CONTAINERS, *_WITHOUT_NUMBERS)):
        return False
    is_compiled = any(map(is_compiled_class, type(thing).__mro__[:-1])) or pointers.is_extension(thing)
    return is_compiled and type(thing) is not types.SimpleNamespace
