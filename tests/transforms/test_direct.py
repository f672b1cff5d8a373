"""Jacobians and products made without a tape are those made with one."""

import numpy as np
import pytest

import ast2grad as ag
from ast2grad.transforms import matrices, products
from tests.harness import settings


def path(x, k, steps):
    trail = np.zeros((steps, len(x)), x.dtype)
    for i in range(steps):
        x = np.where(x > 0, np.sqrt(np.abs(x)) * k, x * x[::-1])
        trail[i] = x
    return trail


def energy(x, k, steps):
    return np.sum(path(x, k, steps) ** 3)


CALLS = {
    "wide": lambda **options: (ag.jacobian(path, (1, 0), **options), 1),
    "tall": lambda **options: (ag.jacobian(path, (0, 1), **options), 9),
    "stacked": lambda **options: (ag.jacobian(path, (0, 1), stack=True, **options), 9),
    "empty": lambda **options: (ag.jacobian(path, **options), 0),
    "itself": lambda **options: (ag.jacobian(lambda x, k, steps: x, **options), 0),
    "constant": lambda **options: (ag.jacobian(lambda x, k, steps: np.ones(steps), (0, 1), **options), 20),
    "hessian": lambda **options: (ag.hessian(energy, **options), 2),
    "hvp": lambda **options: (lambda x, *rest: ag.hvp(energy, **options)(x, np.arange(3), *rest), 2),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("case", "dtype", "options"),
    [(case, dtype, {}) for case in CALLS for dtype in ("f8", "f4")]
    + [("tall", "f8", {"backend": "native"}), ("wide", "f8", {"checkpoint": True})],
    ids=str,
)
def test_agrees_with_the_tape(case, dtype, options, monkeypatch):
    (df, steps), x = CALLS[case](**options), np.array([0.5, 0.0, -0.7], dtype)
    with settings(compiling=False):
        want = df(x, 1.5, steps)
    for module, name in (matrices, "Taped"), (products, "jvp"), (products, "vjp"):
        monkeypatch.delattr(module, name)
    got = df(x, 1.5, steps)
    assert type(got) is type(want)
    for a, b in zip(*(each if type(each) is tuple else (each,) for each in (got, want)), strict=True):
        np.testing.assert_allclose(a, b, rtol=200 * np.finfo(dtype).eps, strict=True)
        assert a.flags.writeable and not np.shares_memory(a, x)
