"""Functions of a matrix, and matrix equations, from `scipy.linalg`."""

from typing import Any

import numpy as np
from scipy import linalg

from ...runtime import matrix_product
from ..matrices import SQUARES, adjoint, regular, transposed
from ..registry import composite, constant, define
from ..samples import at, complex_, real


def _balance(direction: Any) -> Any:
    """A power of two that brings each matrix to about unit size, so that it does not upset a scaling step."""
    sizes = np.max(np.abs(direction), axis=(-2, -1), keepdims=True, initial=0)
    return np.ldexp(np.ones_like(sizes), np.frexp(sizes)[1])


def _along(function: Any, a: Any, direction: Any) -> Any:
    """The derivative of a matrix function is a corner of its value on a block triangular matrix."""
    n, scale = np.shape(a)[-1], _balance(direction)
    rows = [np.concatenate([a, direction / scale], axis=-1), np.concatenate([np.zeros_like(a), a], axis=-1)]
    return function(np.concatenate(rows, axis=-2))[..., :n, n:] * scale


def _matrix_function(function: Any, samples: Any, static: bool) -> None:
    define(
        function,
        "A",
        {"A": lambda A, dout: _along(function, transposed(A), dout)},
        tangents={"A": lambda A, tangent: _along(function, A, tangent)},
        static=static,
        samples=samples,
    )


constant(_balance)
_matrix_function(linalg.expm, [at(real(3, 3)), at(real(2, 2, 2)), at(complex_(2, 2))], True)
_matrix_function(linalg.logm, [at(SQUARES[0]), at(SQUARES[2])], False)


def _sylvester(a: Any, b: Any, q: Any) -> Any:
    """`solve_sylvester`, which goes wrong if only some of its arguments are complex."""
    dtype = np.result_type(a, b, q)
    return linalg.solve_sylvester(a.astype(dtype), b.astype(dtype), q.astype(dtype))


define(
    (linalg.solve_sylvester, _sylvester),
    "a, b, q",
    {
        "a": lambda a, b, out, dout: -matrix_product(_sylvester(transposed(a), transposed(b), dout), transposed(out)),
        "b": lambda a, b, out, dout: -matrix_product(transposed(out), _sylvester(transposed(a), transposed(b), dout)),
        "q": lambda a, b, dout: _sylvester(transposed(a), transposed(b), dout),
    },
    samples=[at(regular(3, 3), regular(2, 2), real(3, 2)), at(SQUARES[2], SQUARES[2], complex_(3, 3))],
)
define(
    linalg.sqrtm,
    "A",
    {"A": lambda out, dout: _sylvester(transposed(out), transposed(out), dout)},
    static=False,
    samples=[at(SQUARES[0]), at(SQUARES[2])],
)


@composite(linalg.solve_continuous_lyapunov, samples=[at(SQUARES[0], real(3, 3)), at(SQUARES[2], complex_(3, 3))])
def _solve_continuous_lyapunov(a: Any, q: Any) -> Any:
    a = np.atleast_2d(a)
    return _sylvester(a, adjoint(a), np.atleast_2d(q))
