"""Structured arrays. Whatever moves whole records is done again, a field at a time, for the derivatives."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..support import trees
from .kinds import is_structured
from .level import Args, Kwargs
from .machine import Machine
from .memory import root_of
from .subclasses import plain

# These choose records by position alone.
_MOVES = (
    *(np.array, np.copy, np.take, np.compress, np.concatenate, np.hstack, np.vstack, np.stack, np.append, np.delete),
    *(np.repeat, np.tile, np.roll, np.ndarray.copy, np.ndarray.take, np.ndarray.flatten, np.ndarray.repeat),
)


def read(run: Machine, array: np.ndarray, index: Any) -> object:
    """`array[index]`, for an index that copies."""
    result = array[index]
    if root_of(result) is not root_of(array):  # A list of names gives a view.
        for name in _inexact_fields(array):
            run.write(result[name], ..., run.read(array[name], index))
    return result


def write(run: Machine, array: np.ndarray, index: Any, value: Any) -> bool:
    """`array[index] = value`, for one record, a tuple, a list of tuples or a structured array. False for the rest."""
    names = array.dtype.names or ()
    value = np.asarray(value) if isinstance(value, np.void) else value
    if is_structured(value) and len(value.dtype) == len(names) and not _names_fields(index):
        columns = [
            run.call(np.copy, value[name]) if value[name].dtype.kind in "fc" else value[name].copy()
            for name in value.dtype.names
        ]
    elif isinstance(value, tuple) and len(value) == len(names) and not _names_fields(index):
        columns = list(value)
    elif type(value) is list and value and all(isinstance(row, tuple) and len(row) == len(names) for row in value):
        columns = [list(column) for column in zip(*value)]
    elif trees.is_number(value) and not np.ndim(value) and not _names_fields(index):
        columns = [value] * len(names)
    else:
        return False
    for name, column in zip(names, columns):
        if array[name].dtype.kind in "US" and not run.tracks(column):
            array[name][index] = column
        else:
            run.write(array[name], index, column)
    return bool(names)


def made(run: Machine, rows: Sequence[object], dtype: DTypeLike) -> object:
    """`np.array(rows, dtype)`, or NotImplemented."""
    result = np.array(rows, dtype)
    return result if result.ndim <= 1 and write(run, result, ..., rows) else NotImplemented


def moved(run: Machine, function: object, args: Args, kwargs: Kwargs) -> object:
    """The result of a function that copies or sorts records, or NotImplemented."""
    if function in (np.sort, np.ndarray.sort) and args and is_structured(args[0]) and args[0].ndim == 1:
        ordered = run.read(args[0], np.argsort(plain(args[0]), *args[1:], **kwargs))
        return ordered if function is np.sort else run.write(args[0], ..., ordered)
    arrays = [x for x in trees.leaves((args, kwargs)) if is_structured(x)]
    has_loose_records = any(isinstance(x, (np.void, float)) for x in trees.leaves(args))
    if function not in _MOVES or has_loose_records or "dtype" in kwargs or (function is np.array and len(args) > 1):
        return NotImplemented
    result = function(*args, **kwargs)
    if not all(x.dtype == result.dtype and not x.dtype[name].shape for x in arrays for name in _inexact_fields(x)):
        return NotImplemented
    if not any(root_of(result) is root_of(x) for x in arrays):
        for name in _inexact_fields(result):
            own, options = trees.map_leaves(functools.partial(_column, name), (args, kwargs))
            run.write(plain(result)[name], ..., run.call(function, *own, **options))
    return result


def _column(name: str, value: object) -> object:
    return plain(value)[name] if is_structured(value) else value


def _inexact_fields(array: np.ndarray) -> list[str]:
    return [name for name in array.dtype.names or () if array.dtype[name].base.kind in "fcV"]


def _names_fields(index: object) -> bool:
    return type(index) is list and any(isinstance(part, str) for part in index)
