"""`np.nditer`, which reads elements in compiled code, as a Python class that can be followed."""

from typing import Any

import numpy as np

from .registry import Composite, register, unsupported

_PLAIN_FLAGS = {"multi_index", "c_index", "f_index", "zerosize_ok", "refs_ok"}


class _Elements:
    """Stands for an `nditer` that visits one element at a time. A real one, over blanks, keeps the place."""

    def __init__(self, operands: Any, flags: Any, op_flags: Any, order: Any) -> None:
        self.operands = operands
        self._place = np.nditer([np.empty_like(x) for x in operands], [*flags, "multi_index"], op_flags, order=order)
        self._has_started = False

    def __getattr__(self, name: str) -> Any:
        if name not in ("multi_index", "index", "iterindex", "itersize", "finished", "shape", "iternext"):
            raise AttributeError(f"an nditer over differentiated arrays has no {name}")
        return getattr(self._place, name)

    def __getitem__(self, k: Any) -> Any:
        array = self.operands[k]
        index = self._place.multi_index[self._place.ndim - array.ndim :]
        return array[(*[i if n > 1 else 0 for i, n in zip(index, array.shape)], ...)]

    def __setitem__(self, k: Any, value: Any) -> None:
        self[k][...] = value

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        if self._has_started:
            self._place.iternext()
        self._has_started = True
        if self._place.finished:
            raise StopIteration
        return self[0] if len(self.operands) == 1 else tuple(self[k] for k in range(len(self.operands)))

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *details: Any) -> None:
        self._place.close()


def _in_compiled_code(*args: Any, **options: Any) -> Any:
    return np.nditer(*args, **options)


def _nditer(op: Any, flags: Any = None, op_flags: Any = None, *args: Any, order: Any = "K", **options: Any) -> Any:
    operands = op if isinstance(op, (list, tuple)) else [op]
    if args or options or not _PLAIN_FLAGS.issuperset(flags or ()) or any(x is None for x in operands):
        return _in_compiled_code(op, flags, op_flags, *args, **options, **({} if len(args) > 1 else {"order": order}))
    arrays = tuple(np.asarray(x) for x in operands)
    if any(stride <= 0 and n > 1 for array in arrays for stride, n in zip(array.strides, array.shape)):
        # A blank would be visited in another order.
        return _in_compiled_code(op, flags, op_flags, order=order)
    return _Elements(arrays, flags or (), op_flags, order)


unsupported(_in_compiled_code, reason="this form of nditer reads elements in compiled code; use numpy.ndindex")
register(np.nditer, Composite(_nditer, internal=True))
