"""The helpers that rules and generated code call. Each one is differentiable in turn."""

from .arrays import adjoint_dtype, stored, unbroadcast, zeros_like_each
from .products import matrix_product, over, over_pole, power_slope, times

__all__ = [
    "adjoint_dtype",
    "matrix_product",
    "over",
    "over_pole",
    "power_slope",
    "stored",
    "times",
    "unbroadcast",
    "zeros_like_each",
]
