import operator

import numpy as np
import pytest

from ast2grad.ir import types
from ast2grad.ir.builder import Builder
from ast2grad.ir.nodes import IF, Block, Function
from ast2grad.ir.printer import show
from ast2grad.ir.verify import MalformedError, verify


def absolute():
    body, arms = Block(), [Block(), Block()]
    x, builder = body.add_param(types.FLOAT, "x"), Builder(body)
    condition = builder.pure(operator.lt, x, 0.0)
    with builder.inside(arms[0]):
        arms[0].yields = [builder.pure(operator.neg, x)]
    arms[1].yields = [x]
    body.yields = builder.emit(IF, (condition,), results=[types.FLOAT], blocks=arms).results
    return Function("absolute", body), arms


def test_a_function_prints_with_its_types_and_blocks():
    function, _ = absolute()
    verify(function)
    assert show(function).splitlines() == [
        "function absolute",
        "block(%x.0: float):",
        "  %1: bool = operator.lt(%x.0, 0.0)",
        "  %2: float = if(%1)",
        "    block():",
        "      %3: float = operator.neg(%x.0)",
        "      yield %3",
        "    block():",
        "      yield %x.0",
        "  yield %2",
    ]


def test_a_value_used_outside_its_block_is_caught():
    function, arms = absolute()
    function.body.yields = arms[0].yields
    with pytest.raises(MalformedError, match="used where it is not defined"):
        verify(function)


def test_arms_that_disagree_are_caught():
    function, arms = absolute()
    arms[1].yields = []
    with pytest.raises(MalformedError, match="arms disagree"):
        verify(function)


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        (types.FLOAT, types.array(np.float32, 2), "np.float32[:, :]"),
        (types.scalar(float), types.array(np.float32, 1), "np.float64[:]"),
        (types.INT, types.FLOAT, "float"),
        (types.join(types.INT, types.scalar(np.float32)), types.INT, "int | np.float32"),
    ],
)
def test_types_follow_numpys_promotion(left, right, expected):
    body = Block()
    assert str(Builder(body).pure(operator.mul, body.add_param(left), body.add_param(right)).type) == expected
