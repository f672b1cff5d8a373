"""`copy.copy` and `copy.deepcopy`, of what the compiler can see into."""

from __future__ import annotations

import copy
import operator

import numpy as np

from ...errors import NotStatic
from ...ir.nodes import Value, is_list, is_mutable, is_numeric, ndim
from ...support import trees
from ..values import Built, Instance, Record, Term, describe, is_constant
from . import dicts, lists, records
from .classes import is_queue
from .handlers import handles
from .state import Lowering

_HOOKS = ("__copy__", "__deepcopy__", "__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__getnewargs__")


@handles(copy.copy, copy.deepcopy)
def _copy(low: Lowering, function: object, x: Term) -> Term:
    return _Copier(low, function is copy.deepcopy).copy(x)


class _Copier:
    def __init__(self, low: Lowering, is_deep: bool) -> None:
        self._low, self._is_deep = low, is_deep
        self._copies: dict[int, Term] = {}
        self._arrays: list[Value] = []
        self._are_distinct: dict[type, bool] = {}  # For each class, whether the objects so far are known to be.

    def copy(self, value: Term) -> Term:
        if id(value) not in self._copies:
            self._copies[id(value)] = self._new(value)
        return self._copies[id(value)]

    def _part(self, value: Term) -> Term:
        return self.copy(value) if self._is_deep else value

    def _new(self, value: Term) -> Term:
        low, site = self._low, (self._low.site, len(self._copies))
        if is_queue(value):
            raise NotStatic("a deque is copied")
        if is_numeric(value):
            return self._array(value) if type(value) is Value and is_mutable(value) else value
        self._require_distinct(value)
        if is_list(value) and not (self._is_deep and lists.element_type(value).is_mutable):
            return low.call(list, (value,), {})
        if isinstance(value, Instance) and not any(
            hook in vars(cls) for cls in value.cls.value.__mro__[:-1] for hook in _HOOKS
        ):
            twin = self._copies[id(value)] = Instance(*records.parts(low, (site, low.frame.path)), value.cls)
            for name in value.fields:
                records.set_field(low, twin, name, self._part(records.field(low, value, name)))
            return twin
        if isinstance(entries := dicts.contents(low, value), dict):
            return dicts.new_dict(low, site, {key: self._part(item) for key, item in entries.items()})
        if isinstance(value, (tuple, list)):
            items = list(map(self._part, value))
            if type(value) is tuple and all(map(operator.is_, items, value)):
                return value
            return lists.new_list(low, site, items) if isinstance(value, list) else trees.rebuild(value, items)
        if not is_constant(value):
            raise NotStatic(f"{describe(value)} is copied")
        return value

    def _require_distinct(self, value: Term) -> None:
        """What comes from outside, or from where paths meet, may be another name for an object of its class."""
        cls: type
        if is_list(value):
            cls, is_distinct = list, _is_new(value)
        elif isinstance(value, (Built, Record)):
            cls = value.cls.value if isinstance(value, Instance) else list if isinstance(value, Built) else dict
            is_distinct = value.block is not None
        elif isinstance(value, dict):
            cls, is_distinct = dict, not dicts.was_merged(self._low, value)
        else:
            return
        if cls in self._are_distinct and not (is_distinct and self._are_distinct[cls]):
            raise NotStatic(f"an object is copied that may hold one {cls.__name__} twice")
        self._are_distinct[cls] = is_distinct

    def _array(self, array: Value) -> Value:
        """One array that is found twice is copied once, so the compiler must know whether two are the same."""
        for other in self._arrays:
            if other.type is array.type and not all(map(_is_new, (array, other))):
                raise NotStatic("an object is copied that may hold one array twice")
        if not ndim(array) and len(array.type.kinds) > 1:
            raise NotStatic("whether a number is an array depends on the path taken")
        self._arrays.append(array)
        return self._low.pure(np.copy, array)


def _is_new(array: Value) -> bool:
    return array.op is not None and not array.op.blocks and not any(map(is_list, array.op.operands()))
