"""NumPy's own inner loops. Kernels call them for vector mathematics, BLAS and LAPACK, and so get NumPy's results."""

import ctypes
import functools
from typing import Any

import numpy as np

from .values import Unsupported

_LAYOUT = b"numpy_1.24_ufunc_call_info"  # The capsule's name promises its layout: loop, context, data, needs the GIL.
_capsules: list[object] = []


@functools.cache
def inner_loop(ufunc: Any, dtype: np.dtype[Any]) -> int:
    """The address of NumPy's record of how to call `ufunc` on operands and results of one dtype."""
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    try:
        dtypes, capsule = ufunc._resolve_dtypes_and_context((dtype,) * ufunc.nin + (None,) * ufunc.nout)
        ufunc._get_strided_loop(capsule)
        address: int = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, _LAYOUT)
    except (AttributeError, TypeError, ValueError):
        raise Unsupported(f"{ufunc.__name__}, whose loop this NumPy does not give out") from None
    if set(dtypes) != {dtype} or ctypes.c_bool.from_address(address + 24).value:
        raise Unsupported(f"{ufunc.__name__} of {dtype}")
    _capsules.append(capsule)
    return address
