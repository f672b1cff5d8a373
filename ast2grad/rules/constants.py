"""Functions whose derivative is zero wherever it exists: shapes, comparisons, rounding, indices and constructors."""

import cmath
import math
import operator
from typing import Any

import numpy as np

from .. import runtime
from .registry import constant
from .results import array_of, subscripted


def members(namespace: Any, names: str) -> list[Any]:
    """The named attributes, less those that this version of the library lacks."""
    return [getattr(namespace, name) for name in names.split() if hasattr(namespace, name)]


_EQUAL = (operator.eq, np.equal, np.array_equal, np.array_equiv, np.allclose, np.isclose, math.isclose, cmath.isclose)
# For each test of equality, by identity, the result that means "the same".
SAME_IF = {id(test): True for test in _EQUAL} | {id(operator.ne): False, id(np.not_equal): False}


def decided(condition: Any) -> bool:
    """A comparison of lengths. The compiler makes it a constant, and guards that, if the inputs' shapes decide it."""
    return bool(condition)


def slice_bounds(part: slice) -> tuple[Any, Any, Any]:
    """A slice's start, stop and step. The compiler keeps them as the values that they are."""
    return part.start, part.stop, part.step


constant(int, bool, round, issubclass, decided)
constant(runtime.adjoint_dtype, runtime.zeros_like_each, runtime.is_differentiated)
constant(runtime.stored, typed_as=lambda shape, index: subscripted(array_of(bool, len(shape)), index))
constant(*members(operator, "lt le gt ge eq ne not_ truth index floordiv and_ or_ xor invert lshift rshift"))
constant(*members(math, "floor ceil trunc isnan isinf isfinite isclose ulp comb perm factorial gcd lcm isqrt"))
constant(*members(cmath, "isnan isinf isfinite isclose"))
constant(
    *members(np, "shape ndim size iscomplexobj isrealobj isscalar result_type can_cast shares_memory may_share_memory"),
    *members(np, "zeros ones empty zeros_like ones_like empty_like eye identity tri"),
    *members(np, "floor ceil trunc rint fix round around floor_divide"),
    *members(np, "equal not_equal less less_equal greater greater_equal isnan isinf isfinite isclose allclose"),
    *members(np, "logical_and logical_or logical_not logical_xor all any array_equal count_nonzero"),
    *members(np, "argmax argmin argsort searchsorted nonzero flatnonzero argwhere"),
    *members(np, "int8 int16 int32 int64 uint8 uint16 uint32 uint64 intp bool_"),
    *members(
        np, "signbit spacing isposinf isneginf iscomplex isreal isin in1d array_equiv digitize isfortran iterable"
    ),
    *members(np, "nanargmax nanargmin argpartition lexsort unravel_index ravel_multi_index indices broadcast_shapes"),
    *members(np, "diag_indices diag_indices_from tril_indices tril_indices_from triu_indices triu_indices_from"),
    *members(np, "bitwise_and bitwise_or bitwise_xor bitwise_count invert left_shift right_shift gcd lcm"),
    *members(np, "promote_types issubdtype isdtype common_type finfo iinfo longlong ulonglong packbits unpackbits"),
    *members(np, "bartlett blackman hamming hanning"),
    *members(np.lib.array_utils, "normalize_axis_index normalize_axis_tuple"),
    *members(np.ndarray, "all any argmax argmin argpartition argsort nonzero round searchsorted"),
)
constant(np.min_scalar_type, np.einsum_path, np.ndarray.setflags, static=False)
