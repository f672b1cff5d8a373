"""NumPy's own C functions. Kernels call them for vector mathematics, BLAS, LAPACK and draws, and get its results."""

import ctypes
import functools
import sys

import numpy as np

from ..loops.expressions import DType
from .signals import Unsupported

_LAYOUT = b"numpy_1.24_ufunc_call_info"  # The capsule's name promises its layout: loop, context, data, needs the GIL.
_capsules: list[object] = []
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@functools.cache
def inner_loop(ufunc: np.ufunc, dtype: DType) -> tuple[int, ...]:
    """The addresses of the loop for operands and results of one dtype, and of its first and its last argument."""
    try:
        dtypes, capsule = ufunc._resolve_dtypes_and_context((dtype,) * ufunc.nin + (None,) * ufunc.nout)  # type: ignore[attr-defined]
        ufunc._get_strided_loop(capsule)  # type: ignore[attr-defined]
        address = capsule_pointer(capsule, _LAYOUT)
    except (AttributeError, TypeError, ValueError):
        raise Unsupported(f"{ufunc.__name__}, whose loop this NumPy does not give out") from None
    if set(dtypes) != {dtype} or ctypes.c_bool.from_address(address + 24).value:
        raise Unsupported(f"{ufunc.__name__} of {dtype}")
    _capsules.append(capsule)
    return tuple((ctypes.c_size_t * 3).from_address(address))


@functools.cache
def distribution(name: str) -> int:
    """The address of a function in NumPy's C API for random draws, which its generators' module exports."""
    try:
        function = ctypes.CDLL(sys.modules[np.random.Generator.__module__].__file__)[name]
    except (AttributeError, OSError):
        raise Unsupported(f"{name}, which this NumPy does not export") from None
    return ctypes.cast(function, ctypes.c_void_p).value or 0
