"""A type checker sees through the transforms."""

import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """from typing import assert_type
import ast2grad as ag

@ag.differentiable
def energy(x: float, k: int = 2) -> float: return x * k

class Model:
    @ag.differentiable(backend="native")
    def loss(self, x: float) -> float: return x

assert_type(energy(1.0, k=3), float)
assert_type(energy.value_and_grad(1.0)[0], float)
assert_type(Model().loss(1.0), float)
assert_type(ag.value_and_grad(energy)(1.0)[0], float)
assert_type(ag.flatten([1.0])[1](ag.flatten([1.0])[0]), list[float])
ag.export(energy.grad, 1.0).splitlines()
energy("text")  # type: ignore[arg-type]
Model().loss.grad()  # type: ignore[call-arg]
ag.hessian(energy)(1.0, j=3)  # type: ignore[call-arg]
ag.gard  # type: ignore[attr-defined]
"""


def test_mypy_follows_signatures_and_results():
    pytest.importorskip("mypy")
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--config-file=",
        "--follow-imports=silent",
        "--warn-unused-ignores",
        "-c",
        PROGRAM,
    ]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
