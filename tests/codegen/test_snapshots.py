"""Generated text, as reviewed. After a change on purpose, run this file as a module and read the difference."""

import math
import re
from pathlib import Path

import numpy as np
import pytest

import ast2grad as ag
from tests.codegen import inversion
from tests.harness import check

SNAPSHOTS = Path(__file__).parent / "snapshots"


def diffuse(u, k, steps):
    for _ in range(steps):
        inner = u[1:-1]
        lap = u[2:] - 2.0 * inner + u[:-2]
        inner += k * lap
    return np.sum(u * u)


def newton_root(a):
    root = a
    while abs(root * root - a) > 1e-9:
        root = 0.5 * (root + a / root)
    return math.log(root)


def logistic_loss(w, b, x, y):
    margin = y * (x @ w + b)
    return np.sum(np.log1p(np.exp(-margin)))


def relax(u, sweeps):
    for _ in range(sweeps):
        for i in range(1, len(u) - 1):
            u[i] = 0.5 * (u[i - 1] + u[i + 1])
    return u[2] ** 3


VECTOR = np.linspace(0.1, 1.0, 6) ** 2
SURVEY = {"nz": 6, "nx": 22, "nb": 3, "nt": 5}
CASES = [
    (diffuse, (0, 1), (VECTOR, 0.1, 3)),
    (newton_root, (0,), (3.0,)),
    (logistic_loss, (0, 1), (VECTOR[:2], 0.3, VECTOR.reshape(3, 2), VECTOR[3:])),
    (relax, (0,), (VECTOR, 2)),
    (inversion.objective, (0,), inversion.make_args(20, **SURVEY)),
]


def text_of(function, argnums, args):
    """With line numbers counted from the function's own first line, so that edits to this file do not show."""
    first = function.__code__.co_firstlineno - 1
    return re.sub(
        r"# line (\d+)", lambda m: f"# line {int(m[1]) - first}", ag.source(ag.grad(function, argnums), *args)
    )


@pytest.mark.parametrize(("function", "argnums", "args"), CASES, ids=[case[0].__name__ for case in CASES])
def test_text_is_as_reviewed_and_right(function, argnums, args):
    assert text_of(function, argnums, args) == (SNAPSHOTS / f"{function.__name__}.txt").read_text()
    check(function, *args, argnums=argnums)


def test_text_does_not_depend_on_the_length_of_a_list():
    text = text_of(inversion.objective, (0,), inversion.make_args(200, **SURVEY))
    assert text == (SNAPSHOTS / "objective.txt").read_text()


if __name__ == "__main__":
    for case in CASES:
        (SNAPSHOTS / f"{case[0].__name__}.txt").write_text(text_of(*case))
