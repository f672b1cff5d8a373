"""Cofactors, cross products, contractions and convolutions, as the rules of the multilinear functions need them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .products import _has_nan, times

_WORTH_PLANNING = 4096  # Elements. Below this, choosing a BLAS call costs more than it saves.


def cofactors(a: Any) -> Any:
    """The derivative of the determinant, which a singular matrix has too."""
    if a.shape == (2, 2):
        return np.array([[a[1, 1], -a[1, 0]], [-a[0, 1], a[0, 0]]])
    if a.shape == (3, 3):
        (p, q, r), (s, t, u), (v, w, x) = a.tolist()
        rows = (
            (t * x - u * w, u * v - s * x, s * w - t * v),
            (r * w - q * x, p * x - r * v, q * v - p * w),
            (q * u - r * t, r * s - p * u, p * t - q * s),
        )
        return np.array(rows, a.dtype)
    determinant = np.linalg.det(a)
    singular = determinant == 0
    if not singular.any():
        return determinant[..., None, None] * np.linalg.inv(a).mT
    result = np.empty(a.shape, determinant.dtype)
    result[~singular] = cofactors(a[~singular])
    u, s, vh = np.linalg.svd(a[singular])
    others = np.prod(np.where(np.eye(a.shape[-1], dtype=bool), 1, s[..., None, :]), axis=-1)
    result[singular] = np.linalg.det(u @ vh)[..., None, None] * np.conj((u * others[..., None, :]) @ vh)
    return result


def cross_product(a: Any, b: Any) -> Any:
    """`np.cross(a, b)`, in which each term is a `times`. It always has three components."""
    if a.shape == b.shape == (3,):
        (p, q, r), (x, y, z) = a.tolist(), b.tolist()
        i, j, k = q * z - r * y, r * x - p * z, p * y - q * x
        if i == i and j == j and k == k:
            return np.array((i, j, k), np.promote_types(a.dtype, b.dtype))
    p, q, r = a[..., 0], a[..., 1], a[..., 2] if a.shape[-1] == 3 else np.zeros_like(a[..., 0])
    x, y, z = b[..., 0], b[..., 1], b[..., 2] if b.shape[-1] == 3 else np.zeros_like(b[..., 0])
    return np.stack([times(q, z) - times(r, y), times(r, x) - times(p, z), times(p, y) - times(q, x)], axis=-1)


def einsum_one(a: Any, subscripts: str) -> Any:
    """The array comes first, as it does wherever the result may be a view of it."""
    return np.einsum(subscripts, a)


def einsum_two(subscripts: str, a: Any, b: Any) -> Any:
    if max(np.size(a), np.size(b)) < _WORTH_PLANNING:
        return np.einsum(subscripts, a, b)
    return np.einsum(subscripts, a, b, optimize=True)[()]


def contraction(subscripts: str, a: Any, b: Any) -> Any:
    """`np.einsum(subscripts, a, b)`, in which each term is a `times`."""
    return with_strong_zeros(lambda x, y: einsum_two(subscripts, x, y), a, b)


def convolution(a: Any, v: Any, mode: Any) -> Any:
    """`np.convolve(a, v, mode)`, in which each term is a `times`."""
    return with_strong_zeros(lambda x, y: np.convolve(x, y, mode), a, v)


def with_strong_zeros(bilinear: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """A sum of products of the elements of `a` and `b`, less the terms in which a zero meets an infinity or NaN."""
    product = bilinear(a, b)
    if not _has_nan(product):
        return product
    finite_a, finite_b = np.isfinite(a), np.isfinite(b)
    spoilt = bilinear(1.0 * ~finite_a, 1.0 * (b != 0)) + bilinear(1.0 * (a != 0), 1.0 * ~finite_b) > 0.5
    return np.where(spoilt, product, bilinear(np.where(finite_a, a, 0), np.where(finite_b, b, 0)))[()]


def spread(d: Any, own: str, labels: str, shape: tuple[int, ...]) -> Any:
    """`d`, whose axes are labelled `own`, summed or repeated to `shape`. A repeated label puts it on a diagonal."""
    if own == labels and np.shape(d) == shape:
        return d
    d = np.asarray(d)
    lengths = dict(zip(labels, shape))
    d = d.sum(axis=tuple(i for i, label in enumerate(own) if lengths[label] == 1), keepdims=True)
    if not shape:
        return d
    result = np.zeros(shape, d.dtype)
    others = "".join(label for label in lengths if label not in own)
    np.einsum(f"{labels}->{others}{own}", result)[...] = d
    return result
