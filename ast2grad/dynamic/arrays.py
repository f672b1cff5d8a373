"""Reading and writing parts of an array, whatever its class and dtype."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ..frontend.operators import Operator
from ..support.subscripts import assignment_order, is_basic
from . import kinds, operands, records
from .machine import Machine
from .subclasses import plain, shaped_like


class Arrays(Machine):
    def read(self, array: np.ndarray, index: Any) -> object:
        if type(array) is not np.ndarray and kinds.is_array_subclass(array):
            like = np.ndarray.__getitem__(array, index)
            is_view = isinstance(like, np.ndarray) and np.may_share_memory(like, array)
            if is_view or isinstance(like, np.void):
                return like
            return shaped_like(self, self.read(plain(array), index), like)
        if self.level is None or array.dtype.kind not in "fciuV":
            return array[index] if not self.tracks(array) else self.opaque(operator.getitem, (array, index), {})
        if array.dtype.kind == "V" and (is_basic(index) or isinstance(index, str)):
            return array[index]  # A view, even if it is a single record.
        if array.dtype.kind == "V":
            return records.read(self, array, index)
        if self.singular.watches(self.level, operator.getitem):
            return self.singular.apply(self.level, operator.getitem, (array, index), {})
        return self.level.read(array, index)

    def write(self, array: np.ndarray, index: object, value: object, adding: bool = False) -> None:
        store: Any = np.add.at if adding else np.ndarray.__setitem__
        array, value = plain(array), plain(value)
        if array.dtype.kind == "V" and isinstance(index, str):
            array, index = array[index], ...
        if self.level is None or (array.dtype == object and not adding and not kinds.is_copied_by_element(value)):
            store(array, index, value)
        elif array.dtype.kind in "fciub" and kinds.is_operand(value := operands.as_array(self, value)):
            if type(value) is np.ndarray and value.base is not None and not adding and is_basic(index):
                if (order := assignment_order(np.asarray(array[index]), value)) is not None:
                    value = self.read(value, (..., order))
            self.level.write(array, index, value, adding)
            self.singular.after_write(self.level, array, None if adding else index, value)
        elif array.dtype == object and type(value) is np.ndarray and not adding and _is_part(array, index):
            store(array, index, self.call(np.asarray, value, object))
        elif adding or not kinds.is_structured(array) or not records.write(self, array, index, value):
            name = f"storing {operands.describe(value)} in {operands.describe(array)}"
            self.opaque(store, (array, index, value), {}, name)

    def update_array(self, array: np.ndarray, how: Operator, value: object) -> np.ndarray:
        assert how.in_place is not None
        if not self.tracks(array) and self.may_run_as_it_is(None, (array, value), {}):
            self.before_write(array)
        else:
            result = self.op(array, how.symbol, value)
            if np.shape(result) == array.shape and np.can_cast(np.result_type(result), array.dtype, "same_kind"):
                self.write(array, ..., result)
                return array
        updated: np.ndarray = how.in_place(array, value)  # With tracked operands, this raises NumPy's own error.
        return updated


def _is_part(array: np.ndarray, index: Any) -> bool:
    """Whether `index` chooses a subarray, and not one element, which could hold a whole array."""
    return isinstance(np.broadcast_to(0, array.shape)[index], np.ndarray)
