"""What the items of a map share: all that their function can reach. Ranks cannot see each other's changes to it."""

from __future__ import annotations

import contextlib
import pickle
import random
import types
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..dynamic.reach import Unreachable, _referents, named_globals, referent
from ..support import trees
from ..support.origin import is_library
from ..transforms.base import Transformed
from .arrays import fingerprint
from .channel import Ranks
from .claims import spelt

Named = list[tuple[str, Any]]

_GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, np.random.SeedSequence)


def surroundings(roots: dict[str, Any]) -> Named:
    """Each object once, with a name for messages. Unlike that of `reachable`, the order is the same on every rank."""
    found: dict[int, tuple[str, Any]] = {}
    pending = list(roots.items())
    for name, thing in pending:
        if type(thing) in weakref.ProxyTypes:
            with contextlib.suppress(ReferenceError):
                pending.append((name, referent(thing)))
            continue
        if id(thing) in found or isinstance(thing, (Ranks, types.CodeType, types.FrameType, types.TracebackType)):
            continue
        found[id(thing)] = name, thing
        if isinstance(thing, Transformed):  # Without its caches, which differ between ranks.
            pending += [(name, part) for part in thing._state().values()]
        elif not isinstance(thing, Unreachable):
            pending += [(_part(name, thing, key), part) for key, part in _parts(thing).items()]
            pending += [(name, part) for part in _referents(thing)]
    return list(found.values())


def _parts(thing: object) -> dict[Any, Any]:
    """What can be assigned in `thing`."""
    if not isinstance(thing, (types.FunctionType, types.ModuleType, type)):
        is_kept = not isinstance(thing, (Transformed, Unreachable)) and type(thing).__module__ != "logging"
        return (is_kept and trees.children(thing)) or {}
    if is_library(thing):
        return {}
    if not isinstance(thing, types.FunctionType):
        return {key: value for key, value in vars(thing).items() if key != "__builtins__"}
    variables = dict(sorted(named_globals(thing).items()))
    for name, cell in zip(thing.__code__.co_freevars, thing.__closure__ or ()):
        with contextlib.suppress(ValueError):  # It is empty.
            variables[name] = cell.cell_contents
    return variables


def _part(name: str, thing: object, key: object) -> str:
    if isinstance(thing, types.FunctionType):
        return str(key)
    return spelt(name, (key,)) if isinstance(thing, (tuple, list, dict)) else f"{name}.{key}"


def _states(things: Named) -> Iterator[tuple[str, object]]:
    yield "draws from NumPy's global generator", pickle.dumps(np.random.get_state())
    yield "draws from Python's global generator", random.getstate()
    for name, thing in things:
        if isinstance(thing, np.ndarray) and not thing.dtype.hasobject:
            yield f"writes to {name}", thing.flags.writeable and fingerprint(thing)
        elif isinstance(thing, _GENERATORS) or type(thing) is random.Random:
            yield f"draws from {name}", pickle.dumps(thing)


class Snapshot:
    """New keys and appended items do not count as changes, so that caches and logs work."""

    def __init__(self, things: Named) -> None:
        self._things, self._states = things, list(_states(things))
        self._numbers = [
            (name, thing, numbers)
            for name, thing in things
            if (numbers := {key: part for key, part in _parts(thing).items() if trees.is_number(part)})
        ]

    def changes(self) -> Iterator[str]:
        """What has been done since."""
        yield from (deed for (deed, old), (_, new) in zip(self._states, _states(self._things)) if old != new)
        for name, thing, numbers in self._numbers:
            now = _parts(thing)
            yield from (f"assigns {_part(name, thing, key)}" for key, old in numbers.items() if now.get(key) is not old)
