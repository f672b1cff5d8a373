"""Small differentiable pieces shared by the rules for matrices. Each takes a matrix or a stack of them."""

from typing import Any

import numpy as np

from ..runtime import matrix_product, times
from .samples import Drawn


def conjugated(a: Any) -> Any:
    return np.conj(a) if np.iscomplexobj(a) else a


def transposed(a: Any) -> Any:
    return a.T if np.ndim(a) == 2 else a.mT


def adjoint(a: Any) -> Any:
    return conjugated(transposed(a))


def as_matrices(number: Any) -> Any:
    """One number per matrix, made to broadcast against the matrices."""
    return number if np.ndim(number) == 0 else number[..., None, None]


def product_of_three(a: Any, b: Any, c: Any) -> Any:
    return matrix_product(matrix_product(a, b), c)


def identity_like(a: Any) -> Any:
    return np.eye(np.shape(a)[-1], dtype=a.dtype)


def lower_half(a: Any) -> Any:
    """The lower triangle with half of the diagonal, so that it and its adjoint add up to a Hermitian `a`."""
    return times(a, np.tri(np.shape(a)[-1], dtype=a.dtype) - 0.5 * identity_like(a))


def hermitian_from(a: Any, lower: Any) -> Any:
    """The Hermitian matrix that one triangle of `a` stands for."""
    half = lower_half(a if lower else adjoint(a))
    return half + adjoint(half)


def onto_triangle(d: Any, lower: Any) -> Any:
    """The cotangent of the triangle that was read, given that of the Hermitian matrix it stands for."""
    half = lower_half(d + adjoint(d))
    return half if lower else adjoint(half)


def regular(*shape: int, imaginary: bool = False) -> Drawn:
    """Sample matrices with a dominant, uneven diagonal. Either triangle stands for a positive definite matrix."""

    def draw(rng: Any) -> Any:
        a = rng.uniform(-0.6, 0.6, shape) + np.eye(shape[-2], shape[-1]) * (2.0 + np.arange(shape[-1]))
        return a + 1j * rng.uniform(-0.5, 0.5, shape) if imaginary else a

    return Drawn(draw)


SQUARES = [regular(3, 3), regular(2, 2, 2), regular(3, 3, imaginary=True)]
