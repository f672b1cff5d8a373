"""Functions of a matrix, and matrix equations, from `scipy.linalg`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg

from ...marks import stop_gradient
from ...runtime import matrix_product
from ..matrices import SQUARES, adjoint, regular, transposed
from ..registry import Function, composite, constant, define, without_record
from ..results import maybe_complex
from ..samples import Sample, at, complex_, positive, real
from .implicit import moving_like, search, settled


def _balance(direction: Any) -> Any:
    """A power of two that brings each matrix to about unit size, so that it does not upset a scaling step."""
    sizes = np.max(np.abs(direction), axis=(-2, -1), keepdims=True, initial=0)
    return np.ldexp(np.ones_like(sizes), np.frexp(sizes)[1])


def _along(function: Any, a: Any, direction: Any) -> Any:
    """The derivative of a matrix function is a corner of its value on a block triangular matrix."""
    n, scale = np.shape(a)[-1], _balance(direction)
    rows = [np.concatenate([a, direction / scale], axis=-1), np.concatenate([np.zeros_like(a), a], axis=-1)]
    return function(np.concatenate(rows, axis=-2))[..., :n, n:] * scale


def _matrix_function(function: Any, samples: Sequence[Sample], typed_as: Function | None = None) -> None:
    define(
        function,
        "A",
        {"A": lambda A, dout: _along(function, transposed(A), dout)},
        tangents={"A": lambda A, tangent: _along(function, A, tangent)},
        typed_as=typed_as,
        samples=samples,
    )


constant(_balance)
_matrix_function(linalg.expm, [at(real(3, 3)), at(real(2, 2, 2)), at(complex_(2, 2))])
_matrix_function(linalg.logm, [at(SQUARES[0]), at(SQUARES[2])], lambda A: maybe_complex(A, linalg.logm(A)))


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
    typed_as=lambda A: maybe_complex(A, linalg.sqrtm(A)),
    samples=[at(SQUARES[0]), at(SQUARES[2])],
)


@composite(linalg.solve_continuous_lyapunov, samples=[at(SQUARES[0], real(3, 3)), at(SQUARES[2], complex_(3, 3))])
def _solve_continuous_lyapunov(a: Any, q: Any) -> Any:
    a = np.atleast_2d(a)
    return _sylvester(a, adjoint(a), np.atleast_2d(q))


_as_written = without_record(linalg.fractional_matrix_power)


@composite(linalg.fractional_matrix_power, samples=[at(SQUARES[0], real()), at(SQUARES[2], -2)])
def _fractional_matrix_power(A: Any, t: Any) -> Any:
    found, a = search(linalg.fractional_matrix_power, A, t), np.asarray(A)
    values = np.linalg.eigvals(stop_gradient(a))
    if np.any((values.real <= 0) & (values.imag == 0)):  # On the logarithm's cut only whole powers are smooth.
        return _as_written(A, t)
    power = linalg.expm(t * linalg.logm(a))
    return moving_like(found, (power if np.iscomplexobj(found) else np.real(power)).astype(found.dtype))


def _riccati(solver: Any, is_discrete: bool) -> None:
    plain, full = (
        (real(2, 2), real(2, 1), np.eye(2), positive(1, 1)),
        {"e": SQUARES[0], "s": real(3, 1, high=0, low=-0.3)},
    )

    @composite(solver, samples=[at(*plain), at(real(3, 3), real(3, 1), np.eye(3), 2.0, **full)])
    def solve(a: Any, b: Any, q: Any, r: Any, e: Any = None, s: Any = None, balanced: Any = True) -> Any:
        found = search(solver, a, b, q, r, e, s, balanced)
        a, b, q, r = np.atleast_2d(a, b, q, r)
        e, s = np.eye(len(a)) if e is None else np.atleast_2d(e), np.zeros(b.shape) if s is None else np.atleast_2d(s)

        def gain(x: Any) -> Any:
            if is_discrete:
                return np.linalg.solve(r + adjoint(b) @ x @ b, adjoint(b) @ x @ a + adjoint(s))
            return np.linalg.solve(r, adjoint(b) @ x @ e + adjoint(s))

        def residual(x: Any) -> Any:
            if is_discrete:
                return adjoint(a) @ x @ a - adjoint(e) @ x @ e - (adjoint(a) @ x @ b + s) @ gain(x) + q
            return adjoint(a) @ x @ e + adjoint(e) @ x @ a - (adjoint(e) @ x @ b + s) @ gain(x) + q

        inverse = stop_gradient(np.linalg.inv(e))
        loop = adjoint(stop_gradient(a - b @ gain(found)) @ inverse)

        def undo(gap: Any) -> Any:
            gap = adjoint(inverse) @ (gap + adjoint(gap)) @ inverse / 2
            return linalg.solve_discrete_lyapunov(loop, -gap) if is_discrete else _sylvester(loop, adjoint(loop), gap)

        return settled(residual, found, undo)


_riccati(linalg.solve_continuous_are, False)
_riccati(linalg.solve_discrete_are, True)
