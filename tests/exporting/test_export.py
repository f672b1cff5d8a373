"""An exported module stands alone, gives what the gradient gives, and checks its arguments."""

import collections
import dataclasses
import functools
import inspect
import math
import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.special

import ast2grad as ag
from ast2grad import nn
from ast2grad.support import trees
from tests.harness import define

GRID = np.linspace(0.0, 1.0, 200)
Pair = collections.namedtuple("Pair", "a b")


@dataclasses.dataclass(frozen=True)
class Spring:
    k: float
    rest: np.ndarray
    unused: float = 1.0
    label: str = "steel"

    def energy(self, x):
        return self.k * np.sum((x - self.rest) ** 2)


class TooLarge(ValueError):
    pass


def diffuse(u, k, steps=3, *, kind="heat"):
    for _ in range(steps):
        inner = u[1:-1]
        inner += k * (u[2:] - 2.0 * inner + u[:-2])
    return np.sum(u * u) * (2.0 if kind == "heat" else 1.0)


def newton(l):
    x = l
    if l > 1e6:
        raise TooLarge(f"{l} is too large")
    while abs(x * x - l) > 1e-12:
        x = 0.5 * (x + l / x)
    return x + math.lgamma(l)


def branching(x, n):
    if n > 3:
        y = 1.0
    elif n > 2:
        y = 2.0
    else:
        y = x
    return max(x * x, 0.5) * y


def masked(x):
    return np.sum(np.where(x > 0, np.sqrt(np.abs(x)), 0.0))


def nested(p, xs):
    total = 0.0
    for x in xs:
        total += x * p["pair"].a * p["w"][1][0]
    return total, Pair(total > 0, p["n"])


def cubic(x, c):
    return np.sum(c * x**3) * x[0]


def v(*values, dtype=float):
    return np.array(values, dtype)


NET = nn.Sequential(nn.Conv2d(1, 2, 2), nn.ReLU(), nn.Flatten(), nn.Linear(8, 1))
CASES = {
    "loop": (ag.value_and_grad(diffuse, (0, 1), backend="native"), lambda: (v(1, 4, 2, 3), 0.1)),
    "checkpointed": (ag.grad(diffuse, checkpoint=True), lambda: (v(1, 4, 2, 3), 0.1, 9)),
    "second": (ag.grad(ag.grad(lambda a: diffuse(a * GRID, a))), lambda: (0.3,)),
    "while": (ag.grad(newton), lambda: (2.0,)),
    "branches": (ag.grad(branching), lambda: (2.0, 1)),
    "integer": (ag.grad(lambda n, x: n * n * x, "all"), lambda: (3, np.float32(2))),
    "discarded": (ag.grad(masked), lambda: (v(4, 0, -1, dtype="f4"),)),
    "nests": (
        ag.grad(nested, (0, 1), has_aux=True),
        lambda: ({"pair": Pair(2.0, [1.0, 2.0]), "w": [None, v(3, 4)], "n": 3}, [1.0, 5.0]),
    ),
    "dataclass": (ag.grad(lambda s, x: s.energy(x)), lambda: (Spring(2.0, v(1, 2)), v(0, 1))),
    "bound": (ag.grad(Spring(2.0, v(1, 2)).energy), lambda: (v(0, 1),)),
    "partial": (ag.grad(functools.partial(cubic, c=v(1, 2))), lambda: (v(1, 2),)),
    "libraries": (
        ag.grad(lambda a, f: np.linalg.det(a) * f(scipy.special.gammaln(np.einsum("ij,ij", a, a)))),
        lambda: (np.eye(2) + 1, np.sin),
    ),
    "summed": (ag.grad(lambda z: (abs(z), z.real * 2), sum_outputs=True), lambda: (v(1j, 2 + 1j, dtype=complex),)),
    "network": (ag.grad(lambda x: NET(x).sum(), params=NET.parameters()), lambda: (np.ones((1, 1, 3, 3), "f4"),)),
    "jacobian": (ag.jacobian(lambda x, c: np.cumsum(c * x * x), (1, 0)), lambda: (v(1, 2, 3), 2.0)),
    "stacked": (ag.jacobian(lambda x, c: np.cumsum(c * x * x), (1, 0), stack=True), lambda: (v(1, 2, 3), 2.0)),
    "hessian": (ag.hessian(cubic), lambda: (v(1, 2), v(3, 4))),
    "hvp": (ag.hvp(cubic), lambda: (v(1, 2), v(1, -1), v(3, 4))),
    "value": (ag.differentiable(diffuse), lambda: (v(1, 4, 2, 3), 0.1)),
}


def exported(df, *args, **kwargs):
    namespace = {}
    exec(ag.export(df, *args, **kwargs), namespace)
    return namespace[df.__name__]


@pytest.mark.parametrize("case", CASES)
def test_gives_what_the_gradient_gives(case):
    df, make = CASES[case]
    example, ours, theirs = make(), make(), make()
    with np.errstate(all="ignore"):
        got, want = (exported(df, *example)(*ours), ours), (df(*theirs), theirs)
    assert repr(example) == repr(make())
    for (path, x), (its_path, y) in zip(trees.walk(got), trees.walk(want), strict=True):
        assert (path, type(x), getattr(x, "dtype", None)) == (its_path, type(y), getattr(y, "dtype", None))
        assert np.allclose(x, y, rtol=1e-6, atol=0) if trees.is_floating(y) else x == y


def test_stands_alone_and_passes_ruff(tmp_path):
    for case, (df, make) in CASES.items():
        ag.export(df, *make(), path=tmp_path / f"of_{case}.py")
    script = f"""import sys, numpy as np
sys.modules["ast2grad"] = sys.modules["llvmlite"] = None
import {", ".join(f"of_{case}" for case in CASES)}
print(of_hessian.cubic_hessian(np.ones(3), np.ones(3))[0].tolist())"""
    done = subprocess.run([sys.executable, "-Werror", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "[12.0, 3.0, 3.0]\n", done.stderr
    done = subprocess.run([sys.executable, "-m", "ruff", "check", "--isolated", tmp_path], capture_output=True)
    assert done.returncode == 0, done.stdout.decode()


def test_holds_only_the_helpers_it_uses():
    text = ag.export(ag.grad(lambda x: 2.0 * x), 1.0)
    assert [line.split("(")[0] for line in text.splitlines() if line.startswith("def _")] == [
        "def _require_type",
        "def _rewound",
    ]


def test_serves_other_values_lengths_and_keywords():
    gradient, u = exported(ag.grad(diffuse), v(1, 2, 3, 4), 0.1), GRID[:9] ** 2
    assert str(inspect.signature(gradient)) == "(u, k, steps=3, *, kind='heat')"
    assert gradient(u.copy(), k=np.float64(0.2), steps=7).tolist() == ag.grad(diffuse)(u.copy(), 0.2, 7).tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((v(1, 2, 3, dtype=int), 0.1), "u must be a 1-d float64 array, not a 1-d int64 array"),
        ((np.ones((3, 3)), 0.1), "not a 2-d float64 array"),
        (([1.0, 2.0, 3.0], 0.1), "not list"),
        ((v(1, 2, 3), v(1)), "k must be of type float, not ndarray"),
    ],
)
def test_checks_types(arguments, message):
    with pytest.raises(TypeError, match=message):
        exported(ag.grad(diffuse), v(1, 2, 3), 0.1)(*arguments)


def test_checks_all_else_that_was_assumed():
    with pytest.raises(TypeError, match="kind == 'heat'"):
        exported(ag.grad(diffuse), v(1, 2, 3), 0.1)(v(1, 2, 3), 0.1, kind="wave")
    with pytest.raises(TypeError, match="shape"):
        exported(ag.grad(cubic, 1), v(1, 2), v(3, 4))(v(1, 2), v(3))
    with pytest.raises(TypeError, match="Spring"):
        exported(CASES["dataclass"][0], Spring(2.0, v(1)), v(0))(Pair(1, 2), v(0))

    def add_into(a, b):
        a += b * b
        return a.sum()

    x = v(1, 2)
    with pytest.raises(ValueError, match="share memory"):
        exported(ag.grad(add_into), v(1, 2), v(1, 2))(x, x)


def test_keeps_the_users_exceptions_and_draws():
    with pytest.raises(ValueError, match="too large"):
        exported(ag.grad(newton), 2.0)(1e7)
    rng = np.random.default_rng(3)
    same = rng
    df = ag.grad(lambda x: x * rng.normal() * same.normal())
    twin = exported(df, 1.0)
    assert [twin(1.0), twin(1.0)] == [df(1.0), df(1.0)]


def test_strings_stay_data():
    text = "\"\"\" ''' \\ \n{import os}"
    f = define(f"def f(p):\n    return p[{text!r}] ** 2  # ''' \"\"\" \\\n")
    assert exported(ag.grad(f), {text: 3.0})({text: 4.0}) == {text: 8.0}


@pytest.mark.parametrize(
    ("function", "arguments"),
    [(lambda x, f: f(x), (1.0, newton)), (lambda x: [newton, masked][int(x)](x), (1.0,))],
)
def test_refuses_a_callee_known_only_at_run_time(function, arguments, tmp_path):
    with pytest.raises(ag.UnsupportedError, match="known only at run time"):
        ag.export(ag.grad(function), *arguments, path=tmp_path / "never.py")
    assert not os.listdir(tmp_path)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "gradient.py").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space.*gradient\.py'"):
        ag.export(ag.grad(newton), 2.0, path=path)
    assert (path.read_text(), os.listdir(tmp_path)) == ("old", ["gradient.py"])


@pytest.mark.parametrize("df", [ag.hvp(newton), ag.grad(cubic), 3])
def test_example_arguments_must_fit(df):
    with pytest.raises(ag.Ast2GradError, match="arguments that fit"):
        ag.export(df, 1.0)
