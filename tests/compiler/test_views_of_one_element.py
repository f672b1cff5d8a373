"""`x[..., k]` of a vector is an array of no dimensions that shares the vector's memory, and not a number."""

import numpy as np
import pytest

from tests.harness import check, define

BODIES = [
    "y[..., 1] = np.sin(x[0])",
    "y[..., 1] = np.sin(y[..., 1]) * y[..., 2]",
    "y[..., 1] += np.sin(x[0])",
    "y[..., 1] *= y[2, ...]",
    "v = y[..., 0]; y[0] = 5 * y[1]; y[2] = v * v",
    "v = y[..., 0]; w = v * v; y[0] = 5 * y[1]; y[2] = v * w",
    "v = y[..., 0]; v[...] = y[1] ** 2",
    "v = y[..., 0]; v += y[1] ** 2",
    "v = y[..., 0]; v[()] = y[1] ** 2; y[2] *= v",
    "v = y[:1].reshape(()); y[0] = 5 * y[1]; y[2] = v * v",
    "v = y[:1].squeeze(); y *= y; y[2] = v * v",
    "v = np.asarray(y[..., 1]); y[1] = y[0]; y[2] = np.exp(v)",
    "v = y[..., 0] if x[0] > 0 else 1.0; y[0] = y[1] ** 2; y[2] = v * v",
    "v = [y[..., k] for k in range(len(y))]; y *= y; y[2] = v[0] * v[1]",
    "v = y[..., 0]\n    for k in range(len(y)):\n        y[0] = y[k] * v + 1\n        v = y[..., k]",
    "y[..., 0], y[..., 1] = y[..., 1], y[..., 0] * 2",
]


@pytest.mark.parametrize("barrier", ["pass", "set()"])
@pytest.mark.parametrize("body", BODIES)
def test_it_follows_writes_to_its_base(body, barrier):
    function = define(f"def f(x):\n    y = x * x\n    {barrier}\n    {body}\n    {barrier}\n    return y @ np.cos(y)\n")
    check(function, np.array([0.7, 1.3, 0.4]))
