"""Whole jobs: the sample, and those in which one rank fails."""

import pytest

from tests.parallel.ranks import ROOT, launch

SCRIPT = """
import sys
import numpy as np
import ast2grad as ag
from ast2grad import parallel

parallel.channel.GRACE_SECONDS = 0.5
mesh = parallel.Mesh()

def loss(table, tokens):
    return np.sum(table[tokens] ** 2)

def step(token):
    return ag.grad(loss, mesh=mesh)(np.ones(3), parallel.Sharded([token], (2,), mesh))

step(0)
"""
FAILURES = {
    "inside a call": ("step(7 * mesh.rank)", ["IndexError: index 7", "return np.sum(table[tokens] ** 2)", "in step"]),
    "caught": ("try:\n    step(7 * mesh.rank)\nexcept IndexError:\n    pass\nstep(0)", ["Rank 1 failed", "IndexError"]),
    "between calls": ("1 / mesh.rank\nmesh.comm.Barrier()", ["ZeroDivisionError", "1 / mesh.rank"]),
    "by exiting": ("if mesh.rank:\n    sys.exit(0)\nstep(0)", ["another rank has exited"]),
}


@pytest.mark.parametrize("name", FAILURES)
@pytest.mark.slow
def test_a_failure_on_one_rank_ends_the_job(name, tmp_path):
    ending, expected = FAILURES[name]
    (script := tmp_path / "script.py").write_text(f"{SCRIPT}{ending}\nprint('went on')\n")
    done = launch(2, script)
    assert done.returncode and "went on" not in done.stdout and "TIMED OUT" not in done.stdout + done.stderr
    assert all(text in done.stderr for text in expected), done.stderr


@pytest.mark.slow
def test_the_sample_follows_the_loss_curve_of_one_process():
    done = launch(3, ROOT / "samples" / "data_parallel.py")
    assert done.returncode == 0, done.stderr
    assert "on 3 ranks" in done.stdout
