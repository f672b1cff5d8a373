"""The `poly*` functions. Most are Python that can be followed as it stands."""

from typing import Any

import numpy as np

from ..runtime import matrix_product, over
from .registry import composite, define, followed, unsupported
from .results import OneOf, array_of
from .samples import Made, at, complex_, positive, real


def trimmed(coefficients: Any, keep: Any) -> Any:
    return np.array(coefficients[keep])


unsupported(trimmed, reason="NumPy drops a highest coefficient that is exactly zero; start it away from zero")


def _coefficients(p: Any) -> Any:
    return p.coeffs if isinstance(p, np.poly1d) else np.atleast_1d(p)


def _without_leading_zeros(c: Any) -> Any:
    if len(c) < 2 or c[0] != 0:
        return c if len(c) else np.zeros(1, c.dtype)
    return trimmed(c, slice(np.argmax(c != 0) if np.any(c) else -1, None))


def _blank_poly1d() -> Any:
    return np.poly1d([1.0])


@composite(np.poly1d.__init__, samples=[at(Made(_blank_poly1d), real(3))])
def _poly1d(self: Any, c_or_r: Any, r: Any = False, variable: Any = None) -> None:
    if isinstance(c_or_r, np.poly1d):
        vars(self).update(vars(c_or_r))
    else:
        coefficients = np.atleast_1d(np.poly(c_or_r) if r else c_or_r)
        if np.ndim(coefficients) > 1:
            raise ValueError("the coefficients of a poly1d must be a vector")
        self._coeffs, self._variable = _without_leading_zeros(coefficients), "x"
    if variable is not None:
        self._variable = variable


@composite(np.polyval, samples=[at(real(3), real(2, 2)), at([real(), 2.0], complex_()), at(real(3, 2), real(2))])
def _polyval(p: Any, x: Any) -> Any:
    coefficients = np.asarray(p.coeffs if isinstance(p, np.poly1d) else p)
    if isinstance(x, np.poly1d):
        y = np.poly1d(coefficients[:1])
    else:
        x = np.asarray(x)
        y = np.zeros_like(x)
        if len(coefficients) > 0:
            y = y * x + coefficients[0]
    for k in range(1, len(coefficients)):
        y = y * x + coefficients[k]
    return y


_PAIRS = [at(real(4), positive(2)), at(real(2), positive(3))]


@composite(np.polymul, samples=_PAIRS)
def _polymul(a1: Any, a2: Any) -> Any:
    product = np.convolve(_without_leading_zeros(_coefficients(a1)), _without_leading_zeros(_coefficients(a2)))
    return np.poly1d(product) if isinstance(a1, np.poly1d) or isinstance(a2, np.poly1d) else product


@composite(np.polyint, samples=[at(real(3)), at(real(3), 2, real(2)), at(real(2), 2, real())])
def _polyint(p: Any, m: Any = 1, k: Any = None) -> Any:
    constants = np.zeros(1) if k is None else np.atleast_1d(k)
    if m < 0 or 1 != len(constants) < m:
        raise ValueError("np.polyint needs an order that is not negative, and one constant or one for each order")
    c = _coefficients(p)
    for i in range(int(m)):
        c = np.concatenate([c / np.arange(len(c), 0, -1), [constants[i % len(constants)]]])
    return np.poly1d(c) if isinstance(p, np.poly1d) else c


def _roots(p: Any, out: Any, dout: Any) -> Any:
    exponents = np.arange(len(p) - 1, -1, -1)
    powers = out[:, None] ** exponents
    return -matrix_product(over(dout, powers[:, 1:] @ (p[:-1] * exponents[:-1])), powers)


def _type_of_roots(p: Any) -> OneOf:
    """They are real if all of them are, and an empty result is float64."""
    dtype = np.result_type(p, 1.0)
    return OneOf(array_of(dtype, 1), array_of(np.result_type(dtype, 1j), 1), array_of(float, 1))


define(np.roots, "p", {"p": _roots}, typed_as=_type_of_roots, samples=[at(positive(4)), at([1.0, real(), -2.0])])
followed(np.polyadd, np.polysub, np.polydiv, samples=_PAIRS)
followed(np.polyder, samples=[at(real(4)), at(real(4), 2)])
followed(np.poly, samples=[at(real(3)), at(complex_(2)), at(real(3, 3))])
followed(
    np.polyfit, samples=[at(real(5), real(5), 2), at(real(5), real(5, 2), 1, w=positive(5), cov=True)], costly=True
)
