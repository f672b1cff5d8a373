"""What NumPy offers that has no derivative, and why. Each is an error only if a gradient has to pass through it."""

import numpy as np

from .constants import members
from .registry import unsupported

unsupported(
    *members(np, "array2string array_repr array_str format_float_positional format_float_scientific"),
    *members(np, "fromstring str_ bytes_"),
    reason="numbers pass through text",
)
unsupported(
    *members(np, "save savez savez_compressed savetxt"),
    *members(np.ndarray, "dump tofile"),
    reason="numbers pass through a file",
)
unsupported(
    *members(np, "frombuffer from_dlpack void"),
    *members(np.ndarray, "byteswap dumps getfield setfield tobytes tostring"),
    reason="numbers are handled as raw bytes",
)
unsupported(np.ndarray.resize, reason="it moves the array's memory; use numpy.resize")
unsupported(np.nested_iters, np.broadcast, reason="it reads elements in compiled code; use numpy.ndindex")
unsupported(np.frompyfunc, reason="it calls back from compiled code; use numpy.vectorize")
unsupported(np.recarray, np.record, reason="fields are read as attributes; subscript a structured array instead")
