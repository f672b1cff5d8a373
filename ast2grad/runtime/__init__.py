"""The helpers that rules and generated code call. Each one is differentiable in turn."""

from .arrays import adjoint_dtype, is_differentiated, is_varied, stacked, stored, unbroadcast, zeros_like_each
from .checkpoints import Checkpoint
from .multilinear import cofactors, contraction, convolution, cross_product, einsum_one, einsum_two, spread
from .products import matrix_product, over, over_pole, power_slope, sum_of_products, times
from .singular import has_close_values, is_kink, repeated, substitute, tied, undefined_if
from .slopes import angle_slope, cosine, gap, logistic, one_less_square

__all__ = [
    "Checkpoint",
    "adjoint_dtype",
    "angle_slope",
    "cofactors",
    "contraction",
    "convolution",
    "cosine",
    "cross_product",
    "einsum_one",
    "einsum_two",
    "gap",
    "has_close_values",
    "is_differentiated",
    "is_kink",
    "is_varied",
    "logistic",
    "matrix_product",
    "one_less_square",
    "over",
    "over_pole",
    "power_slope",
    "repeated",
    "spread",
    "stacked",
    "stored",
    "substitute",
    "sum_of_products",
    "tied",
    "times",
    "unbroadcast",
    "undefined_if",
    "zeros_like_each",
]
