"""Large calls are functions of their own in the generated source."""

import re
import traceback
from unittest import mock

import numpy as np
import pytest

import ast2grad as ag
from ast2grad.codegen import helpers
from ast2grad.errors import Position
from ast2grad.ir.nodes import HUSH, Op
from tests.harness import check, define, settings

X = np.linspace(0.2, 0.9, 5)
LARGE = "".join(f"    x = np.sin(x) * {1 + k / 10} + x * x\n" for k in range(8))


def program(name="relax", first="pass"):
    return define(
        f"def {name}(x):\n    {first}\n{LARGE}    return x\n\n"
        f"def f(x):\n    return np.sum({name}(x * 0.1) * {name}(x * 0.01))\n"
    )


def defined(function, *args):
    return re.findall(r"^def (\w+)", ag.source(ag.grad(function), *args), re.MULTILINE)


def test_calls_that_do_the_same_share_a_pair():
    assert defined(program(), X) == ["f_forward", "f_backward", "relax_forward", "relax_backward"]
    check(program(), X)


def test_a_small_call_is_inlined():
    function = define("def small(x):\n    return x * x\n\ndef f(x):\n    return np.sum(small(x) + small(2 * x))")
    assert defined(function, X) == ["f_forward", "f_backward"]


def test_a_helper_with_the_name_of_its_caller():
    inner = define(f"def f(x):\n{LARGE}    return x")
    function = define("def f(x):\n    return np.sum(inner(x * 0.1) * inner(x * 0.01))", inner=inner)
    assert defined(function, X) == ["f_forward", "f_backward", "f_2_forward", "f_2_backward"]
    check(function, X)


def test_an_error_in_a_helper_shows_each_of_the_users_lines_once():
    function = program(first="x = x * x[7]")
    assert "relax_forward" in defined(function, np.linspace(0.2, 0.9, 8))
    with pytest.raises(IndexError) as caught:
        ag.grad(function)(X)
    frames = [frame for frame in traceback.extract_tb(caught.tb) if frame.filename == function.__code__.co_filename]
    assert [(frame.name, frame.lineno) for frame in frames] == [("f", 14), ("relax", 2)]


def shift(u, k):
    inner = u[1:-1]
    if inner[0] > 0.3:
        inner += k * u[2:]
    for i in range(2):
        u[i] = np.sin(u[i + 1]) * k
    return inner, u[0] * k


def shifted(u, k):
    total = 0.0
    for _ in range(3):
        view, first = shift(u, k)
        view *= np.cos(first)
        total += np.sum(shift(view, first)[0]) + np.sqrt(u @ u)
    return total


@pytest.mark.parametrize("checkpoint", [False, True])
def test_any_call_can_be_a_helper(checkpoint):
    with mock.patch.multiple(helpers, _FEWEST_OPERATIONS=1, _FEWEST_ON_ARRAYS=0), settings():
        assert "shift_backward" in defined(shifted, X.copy(), 0.7)
        check(shifted, X, 0.7, checkpoint=checkpoint)


def test_the_two_directions_of_a_call_have_one_number():
    text = f"def relax(x):\n{LARGE}    return x\n\ndef f(x):\n    return np.sum(relax(x * 0.1)) * relax(x[0] * 0.01)"
    definitions = re.split(r"^def ", ag.source(ag.grad(define(text)), X), flags=re.MULTILINE)
    (main_forward,), (main_backward,) = (
        [d for d in definitions if d.startswith(f"f_{way}")] for way in ("for", "back")
    )
    forward, backward = (re.findall(r"(relax\w*)_\w+ward", each) for each in (main_forward, main_backward))
    assert forward == backward[::-1] == ["relax", "relax_2"]


def test_a_branch_is_not_named_after_the_call_in_its_test():
    arm = LARGE.replace("    x =", "        x =")
    function = define(f"def f(x):\n    if np.all(x > 0):\n{arm}{LARGE}    return np.sum(x)")
    assert defined(function, X) == ["f_forward", "f_backward"]


def test_an_errstate_with_no_position_is_not_moved_out():
    """The code of an inner gradient may have one. In a helper it would lack its end."""
    position = Position("model.py", "relax", 2, caller=Position("model.py", "f", 9))
    hush = Op(HUSH, ())
    stretches = helpers._stretches([Op(np.sin, (0.5,), position=position), hush], 0)
    assert stretches[-1] == (None, [hush])
