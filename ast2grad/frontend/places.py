"""From the paths in a function's text to the places that they name now. None of this runs the user's code."""

from __future__ import annotations

import collections
import inspect
import itertools
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ..support import trees
from ..support.origin import is_foreign, is_trusted
from .branches import Branch, Effects, Path, summary, summary_of
from .values import External, Frame

_MISSING = object()
_DEEPEST_CALL = 3


class Scope(dict[object, object]):
    """A function's variables, with its globals behind them. An unknown name has the value `_MISSING`."""

    def __init__(self, variables: Mapping[str, object], namespace: dict[str, object]) -> None:
        super().__init__(variables.items())
        self.namespace = namespace

    def __missing__(self, name: str) -> object:
        return self.namespace.get(name, _MISSING)


class Place(NamedTuple):
    """A variable, attribute or entry, and what is in it."""

    holder: object
    key: object
    value: object

    def is_same(self, other: Place) -> bool:
        """Whether they are one place, or one is an entry of the other."""
        if self.holder is other.holder:
            return self.key is other.key or (type(self.key) is str and self.key == other.key)
        is_container = isinstance(self.value, (list, dict, collections.deque, np.ndarray))
        return self.holder is other.value or other.holder is self.value or (is_container and self.value is other.value)


_UNKNOWN = Place(_MISSING, None, _MISSING)


def leaves(value: object) -> Iterator[object]:
    """What is in nested containers, keys included."""
    pending, seen = [iter([value])], set()
    while pending:
        item = next(pending[-1], _MISSING)
        if item is _MISSING:
            pending.pop()
        elif not issubclass(type(item), (list, tuple, set, frozenset, dict, collections.deque)):
            yield item
        elif id(item) not in seen:
            seen.add(id(item))
            is_dict = isinstance(item, dict)
            pending.append(itertools.chain.from_iterable(dict.items(item)) if is_dict else iter(item))  # type: ignore[arg-type,call-overload]


def methods_of(cls: type) -> list[types.FunctionType]:
    members = [x for base in cls.__mro__ for x in vars(base).values()]
    members = [member.fget if type(member) is property else member for member in members]
    return [member for member in members if type(member) is types.FunctionType]


def variables_of(frame: types.FrameType) -> Scope:
    return Scope(frame.f_locals, frame.f_globals)


def _place(path: Path, scope: Scope) -> Place:
    (_, name), *steps = path
    place = Place(_MISSING, name, scope[name])
    for how, key in steps:
        holder, key = place.value, scope[key] if how == "?" else key
        if how == "." and not trees.is_number(holder) and type(holder) is not types.MethodType:
            place = Place(holder, key, _attribute(holder, str(key)))
        elif how != "." and issubclass(type(holder), dict) and _is_plain_key(key):
            place = Place(holder, key, dict.get(holder, key, _MISSING))  # type: ignore[call-overload]
            if place.value is _MISSING:
                return _UNKNOWN
        else:  # A part of an array or a list stands for the whole.
            break
    return place


def _is_plain_key(key: object) -> bool:
    if isinstance(key, tuple):
        return all(map(_is_plain_key, key))
    return key is None or isinstance(key, (int, float, complex, str, bytes, np.number))


def _attribute(holder: object, name: str) -> object:
    if holder is _MISSING:
        return _MISSING
    if type(holder) is types.ModuleType:
        return vars(holder).get(name, _MISSING)
    found = inspect.getattr_static(holder, name, _MISSING)
    if found is not inspect.getattr_static(type(holder), name, None):
        return found
    if type(found) is types.MemberDescriptorType:
        try:
            return found.__get__(holder)
        except AttributeError:
            return _MISSING
    method = found.fget if type(found) is property else found  # To read a property is to call it.
    return types.MethodType(method, holder) if type(method) is types.FunctionType else found


def places_of(paths: Iterable[Path], scope: Scope) -> list[Place]:
    return [place for path in paths if (place := _place(path, scope)).value is not _MISSING]


def _scope_of(function: types.FunctionType, args: list[object]) -> Scope:
    code = function.__code__
    cells = zip(code.co_freevars, function.__closure__ or ())
    names = {name: cell.cell_contents for name, cell in cells if cell != types.CellType()}
    names |= dict.fromkeys(code.co_varnames, _MISSING) | dict(zip(code.co_varnames[: code.co_argcount], args))
    return Scope(names, function.__globals__)


def callee(path: Path, scope: Scope) -> tuple[types.FunctionType, list[object]] | None:
    """The function called, and the object if it is a method. None if it cannot keep results."""
    found = scope[path[0][1]] if len(path) == 1 else _place(path, scope).value
    function, own = (found.__func__, [found.__self__]) if type(found) is types.MethodType else (found, [])
    if type(function) is not types.FunctionType or is_trusted(function) or (own and is_foreign(type(own[0]))):
        return None
    return function, own


def callees(effects: Effects, scope: Scope) -> Iterator[tuple[Effects, Scope]]:
    """The Python functions that some code calls, directly or not, each with what is known of its variables."""
    pending, seen = [(effects, scope, _DEEPEST_CALL)], set()
    for effects, scope, depth in pending:
        if not depth:
            continue
        loads = [(path, ()) for path in effects.loads if scope[path[0][1]] is not _MISSING]
        for path, given in (*effects.calls, *loads):
            if (found := callee(path, scope)) is None:
                continue
            function, own = found
            if (key := (function, *map(id, own))) not in seen:
                seen.add(key)
                args = [_place(each, scope).value if each else _MISSING for each in given]
                pending.append((summary(function).whole, _scope_of(function, own + args), depth - 1))
                yield pending[-1][:2]


def places_read(test: Effects, scope: Scope) -> list[Place]:
    codes = [(test, scope), *callees(test, scope)]
    return [place for effects, names in codes for place in places_of(effects.loads, names)]


def may_be_kept(branch: Branch, place: Place) -> bool:
    """Whether a place may hold a key from an earlier call. Local numbers, arrays and new lists are work space."""
    if place.holder is not _MISSING or place.key not in branch.summary.locals:
        return True
    return not trees.is_number(place.value) and not branch.summary.is_made_here(str(place.key))


def may_store_what_is_tested(branch: Branch, outcome: bool, scope: Scope) -> bool:
    """A quick look, which reads no other function."""
    skipped = branch.skipped[outcome]
    if any(may_be_kept(branch, place) for place in places_of(branch.shared[outcome], scope)):
        return True
    if any(callee(path, scope) for path, _ in skipped.calls):
        return True
    called = (*(path for path, _ in branch.test.calls), *branch.test.loads) if skipped.stores else ()
    return any(callee(path, scope) for path in called)


def stores_of(effects: Effects, scope: Scope, among: list[Place] | None = None) -> Iterator[tuple[Place, list[Place]]]:
    """The places that some code would store in, each with those that it would compute the value from."""
    for each, names in [(effects, scope), *callees(effects, scope)]:
        for path, sources in each.stores:
            place = _place(path, names)
            if place.value is not _MISSING and (among is None or any(map(place.is_same, among))):
                # The arguments of a call that has not been made may not have their values yet.
                yield place, [_place(x, names) if names is scope or len(x) > 1 else _UNKNOWN for x in sources]


def stored_on(flag: Place) -> Iterator[Place]:
    """What is stored on a test of a flag such as `self.is_stale`, by the methods of the object that holds it."""
    for method in methods_of(type(flag.holder)):
        scope = _scope_of(method, [flag.holder])
        for branch in summary(method).branches.values():
            if any(map(flag.is_same, places_of(branch.test.loads, scope))):
                yield from (place for arm in branch.skipped for place, _ in stores_of(arm, scope))


def tests_a_kept_key(frame: Frame, site: tuple[int, int]) -> bool:
    """Whether an `if` that is being lowered reads floats from outside, which the code that it skips would replace.

    A place whose new value is computed from its old one holds state, and not a key.
    """
    branch = summary_of(frame.node).branches.get(site) if frame.node else None
    if branch is None:
        return False
    scope = _outside_objects(frame)
    if not any(may_store_what_is_tested(branch, outcome, scope) for outcome in (False, True)):
        return False
    read = [place for place in places_read(branch.test, scope) if may_be_kept(branch, place)]
    read = [place for place in read if _may_hold_floats(place.value)]
    stores = (store for skipped in branch.skipped for store in stores_of(skipped, scope, among=read))
    return bool(read) and any(not any(map(place.is_same, sources)) for place, sources in stores)


def _may_hold_floats(value: object) -> bool:
    return (type(value) is list and not value) or any(map(trees.is_floating, leaves(value)))


def _outside_objects(frame: Frame) -> Scope:
    """The variables of a frame that is being lowered, as far as they hold real objects."""
    function = frame.real_function()
    names: dict[str, object] = {}
    while True:
        for name, value in frame.variables.items():
            names.setdefault(name, value.value if isinstance(value, External) else _MISSING)
        if frame.parent is None:
            scope = _scope_of(function, [])
            scope.update(names)
            return scope
        frame = frame.parent
