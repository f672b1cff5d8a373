"""Reading and assigning attributes: of numbers, containers, objects made in the function, and those from outside."""

from __future__ import annotations

import collections
import enum
import operator
import types

import numpy as np

from ...errors import NotStatic
from ...ir import inference
from ...ir.nodes import Value, is_list, is_numeric, type_of
from ...ir.types import Holder
from ...rules.shapes import ATTRIBUTES
from .. import sequences
from ..layouts import Columns
from ..logs import is_logger
from ..values import (
    UNSET,
    Abstract,
    Borrowed,
    Built,
    Choice,
    Closure,
    External,
    Instance,
    Partial,
    Raises,
    Report,
    Row,
    Table,
    Term,
    describe,
    evaluated,
)
from . import borrowing, classes, lists, observers, records, rows
from .state import Args, Lowering

_MISSING = object()
_CHANGE_A_CONTAINER = ("append", "extend", "pop", "clear", "update", "setdefault")
_PLAIN_MEMBERS = (types.FunctionType, types.MemberDescriptorType, staticmethod, classmethod)


def attribute(low: Lowering, owner: Term, name: str) -> Term:
    if is_numeric(owner):
        return _of_number(low, owner, name)
    if isinstance(owner, External):
        assigned = low.outside.get(owner, name)
        return _of_external(low, owner, name) if assigned is UNSET else assigned
    if isinstance(owner, Borrowed):
        return attribute(low, borrowing.receiver(low, owner, name), name)
    if isinstance(owner, Instance):
        return _of_instance(low, owner, name)
    if isinstance(owner, Report):
        return owner.read(name)
    if isinstance(owner, Closure) and not hasattr(types.FunctionType, name):
        if name not in owner.attributes:
            raise Raises(AttributeError(f"a function has no attribute {name}"))
        return owner.attributes[name]
    if isinstance(owner, Row):
        low.outside.note_read_of_all(owner.cls, name)
        is_own = rows.holds(low, owner, name)
        return rows.attribute_of(low, owner, name) if is_own else classes.bound(low, owner, owner.cls.__mro__, name)
    if isinstance(owner, classes.Super):
        if name == "__init__" and not classes.home_of(owner.classes, name):
            return Partial(sequences.nothing, ())
        return classes.bound(low, owner.instance, owner.classes, name)
    return _of_builtin(low, owner, name)


def _of_builtin(low: Lowering, owner: Term, name: str) -> Term:
    if isinstance(owner, Table) and callable(method := vars(dict).get(name)):
        return Partial(method, (owner,))
    if isinstance(owner, tuple) and hasattr(owner, "_fields"):
        if name in owner._fields or name == "_fields":
            return getattr(owner, name)
        if name == "_replace":
            return Partial(sequences.replace_fields, (owner,))
    if isinstance(owner, (Value, Columns, tuple, list, dict, str, frozenset)):
        cls = list if lists.is_real(owner) or isinstance(owner, list) else getattr(type_of(owner), "cls", type(owner))
        if callable(method := evaluated(getattr, cls, name)):
            return Partial(method, (owner,))
    is_computed = isinstance(owner, enum.Enum) and name not in ("name", "value")
    if is_computed or isinstance(owner, (Abstract, slice, Value, tuple, list, dict, str)):
        raise NotStatic(f"the attribute {name} of {describe(owner)} is read")
    return low.externals.library(evaluated(getattr, owner, name), name)


def _of_number(low: Lowering, number: Term, name: str) -> Term:
    kind = type_of(number)
    if name in ("real", "imag") or (name in ATTRIBUTES and kind.ndim):
        return low.call(ATTRIBUTES[name], (number,), {})
    have_it = [hasattr(each, name) for each in inference.instances(number)]
    if not any(have_it):
        raise Raises(AttributeError(f"{describe(number)} has no attribute {name}"))
    if low.try_depth and not all(have_it):
        low.raise_if(low.negated(low.call(hasattr, (number, name), {})), AttributeError, name)
    if name == "conjugate" and not kind.ndim:
        return Partial(sequences.conjugate if kind.held_by(Holder.PYTHON) else np.conj, (number,))
    if kind.is_python:
        raise NotStatic(f"the attribute {name} of a Python number is read")
    if name in ("shape", "size", "ndim"):
        return low.call(getattr(np, name), (number,), {})
    if name in ("dtype", "itemsize"):
        return _of_dtype(low, number, name)
    method = getattr(np.ndarray, name, None)
    if callable(method) and kind.ndim:
        return Partial(method, (number,))
    if name == "astype" and not kind.held_by(Holder.PYTHON) and len({each.holder for each in kind.kinds}) == 1:
        return Partial(method if kind.is_mutable else sequences.converted_scalar, (number,))
    if name == "reshape" and not kind.held_by(Holder.PYTHON):
        return Partial(sequences.reshaped, (number,))
    if name in ("ravel", "flatten") and not kind.held_by(Holder.PYTHON):
        return Partial(method, (low.pure(np.reshape, number, (1,)),))
    if name in ("item", "tolist") and kind.is_always("f"):
        return Partial(float, (number,))
    if name == "copy" and not kind.held_by(Holder.ARRAY):
        return Partial(operator.pos, (number,))
    if name in ("sum", "mean", "max", "min", "conj", "any", "all"):
        return Partial(getattr(np, name), (number,))
    raise NotStatic(f"the attribute {name} of {describe(number)} is read")


def _of_dtype(low: Lowering, number: Term, name: str) -> Term:
    """The path taken may decide whether a number is complex, as it does for eigenvalues, and nothing more."""
    dtypes = sorted({each.dtype for each in type_of(number).kinds}, key=lambda dtype: dtype.kind == "c")
    answers = tuple(dtype if name == "dtype" else dtype.itemsize for dtype in dtypes)
    if len(dtypes) == 1:
        return answers[0]
    if [dtype.kind == "c" for dtype in dtypes] != [False, True]:
        raise NotStatic(f"the {name} of {describe(number)} depends on the path taken")
    return Choice(low.pure(int, low.pure(np.iscomplexobj, number)), answers)


def _of_instance(low: Lowering, owner: Instance, name: str) -> Term:
    if (name in owner.keys or name in owner.fields) and records.variable(low, owner, name) is not UNSET:
        return records.field(low, owner, name)
    if name == "__class__":
        return owner.cls
    if classes.defines(owner, name) or hasattr(object, name) or name == "__dict__":
        return classes.bound(low, owner, classes.bases_of(owner), name)
    if classes.is_queue(owner):
        raise NotStatic(f"the attribute {name} of a deque is read")
    low.externals.require(f"not hasattr({owner.cls.name}, {name!r})")
    if classes.defines(owner, "__getattr__"):
        return classes.special(low, owner, "__getattr__", name)
    raise Raises(AttributeError(f"a {owner.cls.value.__name__} has no attribute {name}"))


def _of_external(low: Lowering, owner: External, name: str) -> Term:
    value = owner.value
    if name == "__class__" and not classes.defines(owner, name):
        return low.call(type, (owner,), {})
    if is_logger(value):
        return observers.logger_method(low, owner, name)
    if type(value) is dict and name == "get":
        return Partial(dict.get, (owner,))
    if type(value) is collections.deque or name in _CHANGE_A_CONTAINER:
        low.externals.require_unchanged(owner)
    bases = (*value.__mro__, *type(value).__mro__) if isinstance(value, type) else type(value).__mro__
    member = next((vars(cls)[name] for cls in bases if name in vars(cls)), _MISSING)
    if type(member) is property and member.fget and not isinstance(value, type):
        getter = low.externals.read(f"getattr(type({owner.name}), {name!r}).fget", member.fget)
        return low.call(getter, (owner,), {})
    own = getattr(value, "__dict__", {}) if not isinstance(value, type) else {}
    is_hidden = name in own and not hasattr(member, "__set__")
    computes = hasattr(member, "__get__") and not isinstance(member, _PLAIN_MEMBERS) and not is_hidden
    is_hooked = not isinstance(type(value).__getattribute__, types.WrapperDescriptorType)
    if is_hooked or (computes and name not in ("__name__", "__qualname__")):
        raise NotStatic(f"the attribute {name} of {describe(owner)} is computed")
    if member is _MISSING and name not in own:
        return _through_getattr(low, owner, name)
    try:
        return low.externals.attribute(owner, name, getattr(value, name))
    except AttributeError:
        raise NotStatic(f"{describe(owner)} has no attribute {name}") from None


def _through_getattr(low: Lowering, owner: External, name: str) -> Term:
    externals, value, spelling = low.externals, owner.value, owner.name
    hook = getattr(type(value), "__getattr__", None)
    args: Args
    if isinstance(value, types.ModuleType) and "__getattr__" in vars(value):
        hook, args = externals.read(f"{spelling}.__getattr__", value.__getattr__), (name,)
    elif type(hook) is types.FunctionType:
        hook, args = externals.read(f"type({spelling}).__getattr__", hook), (owner, name)
    elif hook is not None or hasattr(value, name):
        raise NotStatic(f"the attribute {name} of {describe(owner)} is computed")
    else:
        externals.require(f"not hasattr({spelling}, {name!r})")
        raise Raises(AttributeError(f"{describe(owner)} has no attribute {name}"))
    externals.require(f"{name!r} not in getattr({spelling}, '__dict__', ())")
    externals.require(f"not hasattr(type({spelling}), {name!r})")
    return low.call(hook, args, {})


def assign(low: Lowering, owner: Term, name: str, value: Term) -> None:
    cls = classes.class_of(owner)
    if isinstance(owner, External) and type(owner.value) is types.SimpleNamespace:
        low.outside.set(low, owner, name, low.storable(value))
    elif isinstance(owner, Closure) and owner.block is low.block and not hasattr(types.FunctionType, name):
        owner.attributes[name] = low.storable(value)
    elif cls is None or issubclass(cls, (type, types.ModuleType)) or classes.defines(owner, "__setattr__"):
        is_closed = is_numeric(owner) or is_list(owner) or owner is None or type(owner) in (tuple, Built, dict, str)
        if is_closed and not hasattr(np.ndarray, name):
            raise Raises(AttributeError(f"{describe(owner)} has no attribute {name}"))
        raise NotStatic(f"an attribute of {describe(owner)} is assigned")
    elif type(member := classes.member(cls.__mro__, name)) is property and member.fset:
        setter = low.externals.read(f"getattr({low.externals.constant(cls)}, {name!r}).fset", member.fset)
        low.call(setter, (owner, value), {})
    else:
        set_plainly(low, owner, name, low.storable(value))


def set_plainly(low: Lowering, owner: Term, name: str, value: Term) -> None:
    """As `object.__setattr__` does."""
    bases = classes.bases_of(owner)
    member = classes.member(bases, name)
    is_slot = isinstance(member, types.MemberDescriptorType)
    if name == "__class__" or (not is_slot and (hasattr(member, "__set__") or not bases[0].__dictoffset__)):
        raise NotStatic(f"the attribute {name} is assigned through a descriptor, or has no slot")
    if isinstance(owner, Instance):
        records.set_field(low, owner, name, value)
    elif isinstance(owner, External):
        low.outside.set(low, owner, name, value)
    else:
        raise NotStatic("an attribute of an item of a list is assigned")
