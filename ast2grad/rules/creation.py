"""Making, copying and converting arrays and numbers."""

from typing import Any

import numpy as np

from .registry import Aliasing, composite, linear
from .samples import at, real

_COPIES = [at(real(2, 3))]


def _array_by_options(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", subok: Any = False, ndmin: Any = 0
) -> Any:
    always = getattr(copy, "value", copy) in (True, 1)  # SciPy passes NumPy's own enumeration.
    array = np.array(object, dtype, order=order) if always else np.asarray(object, dtype, order)
    return array[(None,) * (ndmin - array.ndim)] if array.ndim < ndmin else array


linear(
    np.array,
    "object, dtype=None, *, order='K'",
    {"object": lambda dout: dout},
    otherwise=_array_by_options,
    samples=[at(real(3)), at([[real(), 1.0], real(2)], float), at(real(2), ndmin=2), at(real(2), copy=None)],
)
linear(
    (np.asarray, np.asanyarray),
    "a, dtype=None, order=None",
    {"a": lambda dout: dout},
    aliasing=Aliasing.MAYBE,
    otherwise=lambda a, dtype=None, order=None, *, copy=None: _array_by_options(a, dtype, copy=copy, order=order),
    samples=[at(real(3)), at([real(), real()], dtype=float), at(real(3), copy=True)],
)
linear(np.copy, "a, order='K', subok=False", {"a": lambda dout: dout}, samples=_COPIES)
linear(np.ndarray.copy, "a, order='C'", {"a": lambda dout: dout}, samples=_COPIES)
linear(
    np.ndarray.astype,
    "a, dtype, order='K', casting='unsafe'",
    {"a": lambda dout: dout},
    otherwise=lambda a, dtype, order="K", casting="unsafe", subok=True, copy=True: (
        a.astype(dtype, order, casting) if copy or a.dtype != dtype else np.asarray(a, order=order)
    ),
    samples=[at(real(3), float), at(real(3), complex), at(real(3), float, copy=False)],
)
linear(float, "x", {"x": lambda x, dout: _as_single_element(x, dout)}, samples=[at(real())])
linear(
    np.ndarray.item,
    "x",
    {"x": lambda x, dout: _as_single_element(x, dout)},
    otherwise=lambda x, *index: (np.ravel(x)[index[0]] if np.ndim(index[0]) + len(index) == 1 else x[index]).item(),
    samples=[at(real(1, 1)), at(real(2, 3), 4), at(real(2, 3), 1, 2)],
)
linear(
    (np.float16, np.float32, np.float64, np.longdouble, np.complex64, np.complex128, np.clongdouble),
    "x",
    {"x": lambda dout: dout},
    aliasing=Aliasing.MAYBE,
    samples=[at(real()), at(real(2))],
)


def _as_single_element(x: Any, dout: Any) -> Any:
    return dout if np.ndim(x) == 0 else np.reshape(dout, np.shape(x))


@composite(np.ndarray.tolist, samples=[at(real(2, 2))])
def _tolist(a: Any) -> Any:
    return a.item() if a.ndim == 0 else [row.tolist() for row in a]


@composite(np.full, samples=[at((2, 3), real()), at((2, 3), real(3), float)])
def _full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    filled = np.empty(shape, np.asarray(fill_value).dtype if dtype is None else dtype, order)
    filled[...] = fill_value
    return filled


@composite(np.full_like, samples=[at(real(2, 3), real())])
def _full_like(a: Any, fill_value: Any, *args: Any, **kwargs: Any) -> Any:
    filled = np.empty_like(a, *args, **kwargs)
    filled[...] = fill_value
    return filled
