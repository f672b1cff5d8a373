"""Caches written by hand, such as `if x != self.last_x: recompute`.

When such a test finds that a differentiated value equals one remembered from an earlier call, the results kept beside
that one were computed from it, and not from the variable. So their derivative is unknown.
"""

from __future__ import annotations

import dis
import itertools
import sys
import traceback
import types
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import UnsupportedError
from ..rules.constants import SAME_IF
from ..support import trees
from ..support.codetable import CodeTable
from ..support.origin import is_own_file
from .frames import current_position
from .instrument import rewritten_codes
from .kinds import class_attribute, is_compiled_class
from .reach import keeps_no_state

if TYPE_CHECKING:
    from .interpreter import Interpreter

_CONSTRUCTORS = ("__init__", "__post_init__", "__new__")

_stores: CodeTable[dict[str, set[str]]] = CodeTable()


def check_comparison(run: Interpreter, test: Any, left: Any, right: Any, result: Any) -> None:
    """Mark what is kept beside a remembered operand of `test`, one of `SAME_IF`, if it has found a match."""
    same = SAME_IF[id(test)]
    if type(result) is np.ndarray:
        if not (result.all() if same else not result.any()):
            return
    elif result is not same and result is not np.bool_(same):
        return
    for new, old in zip(trees.leaves(left), trees.leaves(right)):
        new, old = (old, new) if run.tracks(old) else (new, old)
        if run.tracks(new) and not run.tracks(old) and (trees.is_floating(old) or type(old) is bytes):
            _mark_companions(run, old)
            return


def _mark_companions(run: Interpreter, key: Any) -> None:
    """The test is in the code that keeps the results, or in a helper of that."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()) if not is_own_file(frame.f_code.co_filename))
    for frame in itertools.islice(frames, 2):
        is_literal = any(key is constant for constant in trees.leaves(frame.f_code.co_consts))
        if is_literal or keeps_no_state(frame.f_globals):
            return
        _mark_in(run, frame, key)


def _mark_in(run: Interpreter, frame: types.FrameType, key: Any) -> None:
    for state in _states(frame, key):
        leaves = [leaf for _, leaf in trees.walk(state, split=_items)]
        stale = [x for x in leaves if trees.is_floating(x) and x is not key and not run.tracks(x)]
        if stale and any(leaf is key for leaf in leaves):
            error = UnsupportedError(
                "this test reuses a result kept from an earlier call, which has no derivative",
                current_position(),
                "Clear the cache before differentiating, or memoise with functools.lru_cache.",
            )
            if "_run_" not in frame.f_code.co_freevars:
                raise error  # Eager code would use the result unseen.
            for level in run.levels():
                level.refuse([], stale, error)


def _items(tree: Any) -> dict[Any, Any] | None:
    return trees.children(tree) if isinstance(tree, (list, tuple, dict)) else None


def _states(frame: types.FrameType, key: Any) -> Iterator[Any]:
    """Each group of values that the code of `frame` may keep from call to call."""
    code, stores = frame.f_code, _stored_by(frame.f_code)
    scope = {name: frame.f_globals[name] for name in code.co_names if name in frame.f_globals} | dict(frame.f_locals)
    yield [scope.get(name) for name in stores["STORE_GLOBAL"] | (stores["STORE_DEREF"] & set(code.co_freevars))]
    for name, owner in scope.items():
        if name == "_run_" or trees.is_number(owner):
            continue
        if issubclass(type(owner), dict):
            yield owner if stores["STORE_SUBSCR"] or "update" in (*code.co_names, *code.co_consts) else ()
        elif not _is_initial_value(type(owner), key):
            names = stores["STORE_ATTR"] | _stored_by_methods(type(owner))
            held = trees.attributes(owner)
            yield [value for attribute, value in held.items() if attribute in names]
            yield from (value for value in held.values() if type(value) is dict and stores["STORE_SUBSCR"])


def _is_initial_value(cls: type, key: Any) -> bool:
    """Whether `key` is the very literal that a constructor stores, as written or as rewritten."""
    written = [getattr(class_attribute(cls, name), "__code__", None) for name in _CONSTRUCTORS]
    codes = [each for code in written if code for each in (code, *rewritten_codes(code))]
    return any(key is constant for code in codes for constant in trees.leaves(code.co_consts))


def _stored_by_methods(cls: type) -> set[str]:
    members = [item for base in cls.__mro__ if not is_compiled_class(base) for item in vars(base).items()]
    methods = [x.fget if type(x) is property else x for name, x in members if name not in _CONSTRUCTORS]
    return set().union(*[_stored_by(x.__code__)["STORE_ATTR"] for x in methods if type(x) is types.FunctionType])


def _stored_by(code: types.CodeType) -> dict[str, set[str]]:
    found = _stores.get(code)
    if found is None:
        found = _stores[code] = {f"STORE_{kind}": set() for kind in ("ATTR", "GLOBAL", "DEREF", "SUBSCR")}
        for step in dis.get_instructions(code):
            if step.opname in found:
                found[step.opname].add(step.argval)
    return found
