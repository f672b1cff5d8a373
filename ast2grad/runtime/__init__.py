"""The helpers that rules and generated code call. Each one is differentiable in turn."""

from .arrays import adjoint_dtype, is_differentiated, stored, unbroadcast, zeros_like_each
from .checkpoints import Checkpoint
from .multilinear import cofactors, contraction, convolution, cross_product, einsum_one, einsum_two, spread
from .products import matrix_product, over, over_pole, power_slope, sum_of_products, times

__all__ = [
    "Checkpoint",
    "adjoint_dtype",
    "cofactors",
    "contraction",
    "convolution",
    "cross_product",
    "einsum_one",
    "einsum_two",
    "is_differentiated",
    "matrix_product",
    "over",
    "over_pole",
    "power_slope",
    "spread",
    "stored",
    "sum_of_products",
    "times",
    "unbroadcast",
    "zeros_like_each",
]
