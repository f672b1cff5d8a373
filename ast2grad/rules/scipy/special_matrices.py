"""The structured matrices of `scipy.linalg`. SciPy builds them from strides, and here they are subscripts."""

from typing import Any

import numpy as np
from scipy import linalg

from ..matrices import conjugated
from ..registry import composite, without_record
from ..samples import at, complex_, real

_toeplitz_as_written, _hankel_as_written = without_record(linalg.toeplitz), without_record(linalg.hankel)
_circulant_as_written, _block_diag_as_written = without_record(linalg.circulant), without_record(linalg.block_diag)

# What a stack of inputs means depends on SciPy's version, so its own source is followed for those.


@composite(linalg.toeplitz, samples=[at(complex_(3)), at(real(2), [real(), 0, real()])])
def _toeplitz(c: Any, r: Any = None) -> Any:
    if np.ndim(c) != 1 or (r is not None and np.ndim(r) != 1):
        return _toeplitz_as_written(c, r)
    column = np.asarray(c)
    row = conjugated(column) if r is None else np.asarray(r)
    diagonals = np.concatenate([column[::-1], row[1:]])
    return diagonals[np.arange(len(column) - 1, -1, -1)[:, None] + np.arange(len(row))]


@composite(linalg.hankel, samples=[at(real(3)), at(real(2), real(3))])
def _hankel(c: Any, r: Any = None) -> Any:
    if np.ndim(c) != 1 or (r is not None and np.ndim(r) != 1):
        return _hankel_as_written(c, r)
    column = np.asarray(c)
    row = np.zeros_like(column) if r is None else np.asarray(r)
    return np.concatenate([column, row[1:]])[np.arange(len(column))[:, None] + np.arange(len(row))]


@composite(linalg.circulant, samples=[at(real(3))])
def _circulant(c: Any) -> Any:
    if np.ndim(c) != 1:
        return _circulant_as_written(c)
    places = np.arange(len(c))
    return np.asarray(c)[places[:, None] - places]


@composite(linalg.block_diag, samples=[at(real(2, 3), real(), complex_(2), [[1], [real()]])])
def _block_diag(*arrs: Any) -> Any:
    if not arrs or any([np.ndim(a) > 2 for a in arrs]):
        return _block_diag_as_written(*arrs)
    blocks = [np.atleast_2d(a) for a in arrs]
    shape = sum([block.shape[0] for block in blocks]), sum([block.shape[1] for block in blocks])
    matrix, row, column = np.zeros(shape, np.result_type(*blocks)), 0, 0
    for block in tuple(blocks):
        matrix[row : row + block.shape[0], column : column + block.shape[1]] = block
        row, column = row + block.shape[0], column + block.shape[1]
    return matrix
