"""The special methods that Python and NumPy call behind the interpreter's back.

`sorted` calls `__lt__`, `print` calls `__repr__`, and `copy` calls `__setstate__`. Most such methods only look. One
that may leave a number behind is replaced on its class, while a transform runs, by a method that has it followed.
"""

import dis
import functools
import threading
import types
from collections.abc import Callable
from typing import Any

from ..frontend.bytecode import nested_code
from ..support.interception import interceptor
from ..support.origin import is_library
from .kinds import class_attribute, is_compiled_class
from .machine import ambient
from .reach import keeps_no_state

# What these return is no float, so only what they store matters.
_OBSERVING = "bool len lt le gt ge eq ne hash contains index int repr str format"
_COMPUTING = (
    "getstate setstate reduce reduce_ex getnewargs getnewargs_ex del delattr set_name floor ceil trunc "
    "array_finalize array_ufunc array_function"
)
_ORDERING = ("lt", "le", "gt", "ge")  # In a chain of comparisons, one may return a number.
_OF_DICTS = "getitem setitem missing"
_STORES = frozenset({"STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE", "STORE_GLOBAL", "STORE_DEREF"})

Place = tuple[type, str]

_lock = threading.RLock()
_replaced: dict[Place, tuple[types.FunctionType, int]] = {}  # Each original, and how many runs need it followed.


def follow_methods(cls: type) -> list[Place]:
    """Have the implicit methods of `cls` followed, until the result is given to `restore_methods`."""
    with _lock:
        places = _places(cls)
        for owner, name in places:
            original, count = _replaced.get((owner, name)) or (vars(owner)[name], 0)
            _replaced[owner, name] = original, count + 1
            if not count:
                type.__setattr__(owner, name, _followed(original))
        return places


def restore_methods(places: list[Place]) -> None:
    with _lock:
        for owner, name in places:
            original, count = _replaced.pop((owner, name))
            if count > 1:
                _replaced[owner, name] = original, count - 1
            elif getattr(vars(owner).get(name), "__wrapped__", None) is original:
                type.__setattr__(owner, name, original)


def _followed(method: types.FunctionType) -> Callable[..., object]:
    @functools.wraps(method)
    def followed(*args: object, **kwargs: object) -> Any:
        run = ambient()
        if run is None or run.level is None or interceptor.get():
            return method(*args, **kwargs)
        return run.callee(method)(*args, **kwargs)

    return followed


def _places(cls: type) -> list[Place]:
    places: list[Place] = []
    for owner in cls.__mro__:
        if not is_compiled_class(owner):
            for name, method in list(vars(owner).items()):
                if type(method) is types.FunctionType and name.startswith("__"):
                    if (owner, name) in _replaced or _needs_following(cls, name[2:-2], method):
                        places.append((owner, name))
    return places


def _needs_following(cls: type, name: str, method: types.FunctionType) -> bool:
    if keeps_no_state(method.__globals__) or "__create_fn__" in method.__code__.co_qualname:
        return False  # A dataclass's generated methods only hand on their fields.
    if name in _OBSERVING.split():
        is_arithmetic = name in _ORDERING and any(step.opname == "BINARY_OP" for step in dis.get_instructions(method))
        return is_arithmetic or _may_store(cls, method)
    return name in _COMPUTING.split() or (issubclass(cls, dict) and name in _OF_DICTS.split())


@functools.lru_cache(maxsize=1024)
def _may_store(cls: type, method: types.FunctionType) -> bool:
    """False only if `method` reads plain attributes of its arguments, and calls nothing but libraries."""
    members = [name for name in method.__code__.co_names if _computes(class_attribute(cls, name))]
    if members or method.__closure__:
        return True
    for code in nested_code(method.__code__):
        previous = None
        for step in dis.get_instructions(code):
            if step.opname in _STORES or (step.opname == "BINARY_OP" and "=" in step.argrepr):
                return True
            if step.opname == "LOAD_GLOBAL" and _is_users(method.__globals__.get(step.argval), cls):
                return True
            if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and not _is_direct(previous, method):
                return True
            previous = step
    return False


def _computes(member: object) -> bool:
    return hasattr(member, "__get__") and not _is_compiled_descriptor(member)


def _is_compiled_descriptor(member: object) -> bool:
    kinds = (types.FunctionType, property, classmethod, staticmethod)
    return is_compiled_class(type(member)) and not isinstance(member, kinds)


def _is_users(value: object, cls: type) -> bool:
    """Whether a global is anything that the user's code could keep a number in, or compute one with."""
    if isinstance(value, (type, types.ModuleType, types.FunctionType)):
        return value is not cls and not is_library(value)
    return not isinstance(value, (int, float, str, types.NoneType))


def _is_direct(owner: dis.Instruction | None, method: types.FunctionType) -> bool:
    """Whether an attribute is read straight from an argument, a constant or a library."""
    if owner is None or not owner.opname.startswith("LOAD_FAST"):
        return owner is not None and owner.opname in ("LOAD_GLOBAL", "LOAD_CONST")
    name = owner.argval[-1] if isinstance(owner.argval, tuple) else owner.argval
    return name in method.__code__.co_varnames[: method.__code__.co_argcount]
