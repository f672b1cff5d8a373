"""A function of a matrix, put together from its factors, with a derivative that holds where values repeat.

Off the diagonal that derivative is made of divided differences of the function, which tend to its slope at a tie
(the Daleckii-Krein formula). No derivative of the vectors enters it.
"""

from typing import Any

import numpy as np

from ...runtime import matrix_product, over, times, unbroadcast, undefined_if
from ..matrices import adjoint, conjugated, product_of_three, transposed
from ..registry import define


def probe(values: Any) -> Any:
    """A direction that moves each value by a different amount, so that it shows how the weights part at a tie."""
    return np.zeros_like(values) + np.arange(1, np.shape(values)[-1] + 1).astype(values.dtype)


def rebuilt(a: Any, weights: Any, slopes: Any, values: Any, left: Any, right: Any, kind: str) -> Any:
    """`left @ diag(weights) @ right`, where `slopes` is the derivative of the weights along `probe(values)`.

    `kind` says how the factors come from `a`: as "eigenvectors" and their inverse, as its "singular" vectors, or as the
    singular vectors on one side of a matrix whose product with its adjoint is `a`, which is "gram".
    """
    return (left * weights[..., None, :]) @ right


def _pairs(x: Any, sign: float) -> Any:
    return x[..., :, None] + sign * x[..., None, :]


def _quotients(weights: Any, slopes: Any, values: Any, sign: float) -> Any:
    """`(weights[i] + sign * weights[j]) / (values[i] + sign * values[j])`, or its limit where both round to zero."""
    rise, run = _pairs(weights, sign), _pairs(values, sign)
    steps = _pairs(probe(values), sign)
    limit = over(_pairs(slopes, sign), steps)
    eps = np.finfo(values.dtype).eps
    scale = np.max(np.abs(values), axis=-1, keepdims=True)[..., None]
    noise = 8 * eps * (_pairs(np.abs(weights), 1.0) + np.abs(limit) * scale)
    is_limit = (np.abs(run) <= eps**0.5 * scale) & (np.abs(rise - limit * run) <= noise)
    # The limit is only right to first order.
    quotients = np.where(is_limit, undefined_if(limit, is_limit & (steps != 0)), rise / run)
    return np.where(steps == 0, 0, quotients)


def _outside(basis: Any, d: Any) -> Any:
    """The part of a cotangent that the columns of `basis` do not span."""
    rest = d - product_of_three(conjugated(basis), transposed(basis), d)
    return times(rest, np.shape(basis)[-2] > np.shape(basis)[-1])


def _matrix(a: Any, weights: Any, slopes: Any, values: Any, left: Any, right: Any, kind: str, dout: Any) -> Any:
    inner = product_of_three(transposed(left), dout, transposed(right))
    differences = _quotients(weights, slopes, values, -1.0)
    if kind == "eigenvectors":
        return unbroadcast(product_of_three(transposed(right), times(inner, differences), transposed(left)), a.shape)
    sums = _quotients(weights, slopes, values, 1.0)
    ratios = np.diagonal(sums, 0, -2, -1)
    if kind == "gram":
        middle, ratios = times(inner, over(differences, _pairs(values, 1.0))), over(ratios, values)
    else:
        turned, stretched = times(inner, 0.5 * sums), times(inner, 0.5 * differences)
        middle = turned - adjoint(turned) + stretched + adjoint(stretched)
    columns = times(_outside(left, matrix_product(dout, transposed(right))), ratios[..., None, :])
    rows = times(_outside(transposed(right), matrix_product(transposed(dout), left)), ratios[..., None, :])
    d_a = matrix_product(matrix_product(conjugated(left), middle) + columns, conjugated(right))
    return unbroadcast(d_a + matrix_product(conjugated(left), transposed(rows)), a.shape)


def _weights(weights: Any, left: Any, right: Any, dout: Any) -> Any:
    return unbroadcast(np.sum(times(left, matrix_product(dout, transposed(right))), axis=-2), weights.shape)


define(
    rebuilt,
    "a, weights, slopes, values, left, right, kind",
    {"a": _matrix, "weights": _weights},
    steps=("slopes", "values", "left", "right"),
    internal=True,
)
