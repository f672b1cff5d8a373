"""The smallest program for each kind of fault that has been found, held to every comparison that is cheap."""

import textwrap

import numpy as np
import pytest

import ast2grad as ag
from tests.fuzz.comparisons import compare
from tests.fuzz.programs import Program

BODIES = {
    "a float is stored in an array that holds integers on one path": """
        u = np.full(4, n if n > 1 else s)
        u[0] = x[0] * 3
        return u @ c
    """,
    "a float fills an array that holds integers on one path": """
        return np.full_like(K * (n if n > 1 else s), x[0] * 3) @ c
    """,
    "a complex number is stored in an array that is real on one path": """
        u = x * (s if n > 1 else 1j)
        u[:2] = c[:2] * (1 + 2j)
        return (u * (1 + 1j)).real @ c
    """,
    "an empty list of integers makes an array of floats": """
        u = np.concatenate([np.array([i for i in range(n)]), K])
        u[-1] = s * 3
        return np.sum(u**2)
    """,
    "an empty list of vectors makes a vector": """
        return np.sum(np.array([x * i for i in range(n)]).sum(axis=0) + c) * s
    """,
    "a scan accumulates in the dtype of its output": """
        np.cumsum(x.astype(single), out=x)
        return A @ (x * c) * s
    """,
    "a broadcast number stays read-only": """
        u = np.broadcast_to(x[-1], (4,))
        if n > 2:
            u.reshape(2, 2)[0] *= s
        return u @ c
    """,
    "a masked copy crosses its own source": """
        m = np.outer(x, c)
        np.copyto(m[-1], m[:, 2], where=A > 0)
        return A @ m @ B * s
    """,
    "an operation raises after a draw and a change to an outside list": """
        LOG.append(n)
        return x.sum() * RANDOM.normal() * (1 / n)
    """,
    "a filter may leave a list of vectors empty": """
        return np.sum(np.sum([x * t for t in c if n > 2], axis=0) + c) * s
    """,
}


@pytest.mark.parametrize("name", BODIES)
def test_a_fault_stays_fixed(name):
    body = textwrap.indent(textwrap.dedent(BODIES[name]), "    ")
    assert "finite_differences" in compare(Program(f"def generated(x, c, s, n):{body}", "xcs"), "forward")


def test_an_empty_list_that_no_guard_foresees_is_refused():
    def halve(x):
        frames = []
        while x[0] > 1:
            frames.append(x := x / 2)
        return np.sum(np.array(frames).sum(axis=0))

    np.testing.assert_allclose(ag.grad(halve)(np.array([3.0, 1.0])), 0.75)
    with pytest.raises(ag.UnsupportedError, match="empty list"):
        ag.grad(halve)(np.array([0.5, 1.0]))
