"""`np.matrix`. A derivative belongs to memory, so a matrix is computed with as the plain array that it is a view of."""

from __future__ import annotations

import types
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import nests, trees
from .kinds import is_operand

if TYPE_CHECKING:
    from .machine import Machine


def plain(value: Any) -> Any:
    return value.view(np.ndarray) if type(value) is np.matrix else value


def shaped_like(run: Machine, value: Any, like: Any) -> Any:
    if type(like) is np.matrix:
        return run.call(np.reshape, value, like.shape).view(np.matrix)
    return value if np.shape(value) == np.shape(like) else run.call(np.reshape, value, np.shape(like))


def as_arrays(run: Machine, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call a library function on plain arrays. A second call, on copies, shows which results are to be matrices.

    Gives NotImplemented if the call cannot be made twice, or if the function takes a matrix to mean something else.
    """
    given = list(nests.leaves((args, kwargs)))
    is_stateless = isinstance(getattr(function, "__self__", None), types.NoneType | types.ModuleType | np.ufunc)
    if not is_stateless or not all(is_operand(plain(x)) or isinstance(x, (str, type, np.dtype, slice)) for x in given):
        return NotImplemented
    copied_args, copied_kwargs = trees.map_numbers(trees.copy_number, (args, kwargs))
    expected = function(*copied_args, **copied_kwargs)
    if expected is None:  # It writes to an argument.
        return NotImplemented
    plain_args, plain_kwargs = nests.map_leaves(plain, (args, kwargs))
    result = run.call(function, *plain_args, **plain_kwargs)
    values, likes = list(nests.leaves(result)), list(nests.leaves(expected))
    if len(values) != len(likes) or not all(map(_agree, values, likes)):
        return NotImplemented
    return nests.with_leaves(result, [shaped_like(run, value, like) for value, like in zip(values, likes)])


def _agree(value: Any, like: Any) -> bool:
    if not trees.is_floating(like):
        return np.size(value) == np.size(like)
    a, b = np.ravel(value), np.ravel(like)
    precision = np.sqrt(np.finfo(b.dtype).eps) * np.max(np.abs(b), initial=0, where=np.isfinite(b))
    return a.size == b.size and np.allclose(a, b, 0, precision, equal_nan=True)
